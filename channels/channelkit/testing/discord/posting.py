"""Applies Discord's rules to the messages that a bot creates and edits in the fake.

The REST handlers call it. It checks sizes, buttons and each channel's rate limit, and drops a repeated nonce.
"""

import re
from collections import defaultdict, deque

from channelkit.testing.discord.state import CATEGORY, FORUM, DiscordRefusal, DiscordState, Json

LONGEST_CONTENT = 2000
LARGEST_FILE = 20 << 20
NONCE_MEMORY_S = 180
"""A repeated nonce returns the earlier message for this long."""
BUCKET_SIZE, BUCKET_S = 5, 5
"""A channel takes `BUCKET_SIZE` messages in `BUCKET_S` seconds."""


def invalid_field(where: str, why: str) -> DiscordRefusal:
    """Returns Discord's error for a field of a request that has an invalid value."""
    return DiscordRefusal(
        400, 50035, "Invalid Form Body", errors={where: {"_errors": [{"code": "INVALID", "message": why}]}}
    )


def rate_limited(wait_s: float, *, everywhere: bool = False) -> DiscordRefusal:
    """Returns Discord's 429 error. `everywhere` marks the limit as global."""
    return DiscordRefusal(429, 0, "You are being rate limited.", retry_after=wait_s, **{"global": everywhere})


class DiscordPosting:
    """Creates and edits the bot's messages. Raises `DiscordRefusal` wherever Discord would refuse."""

    def __init__(self, state: DiscordState) -> None:
        self.pings: list[str] = []
        """The mentions in the bot's messages that would have notified someone."""
        self._state = state
        self._nonces: dict[str, tuple[float, Json]] = {}
        self._recent: defaultdict[str, deque[float]] = defaultdict(deque)

    def bucket(self, channel: str) -> tuple[int, float]:
        """Returns how many more messages a channel takes now, and the seconds until that number rises."""
        recent = self._recent[channel]
        now = self._state.now()
        while recent and recent[0] <= now - BUCKET_S:
            recent.popleft()
        return BUCKET_SIZE - len(recent), recent[0] + BUCKET_S - now if recent else BUCKET_S

    def create(self, channel_id: str, body: Json, uploads: list[tuple[str, bytes]]) -> tuple[Json, bool]:
        """Creates a message from a request's body and its files, each a name and its content.

        Returns the message and whether it is new, which it is not if its nonce is a repeat.
        """
        state = self._state
        channel = state.channel(channel_id)
        self._count_send(channel)
        self.check(body, has_files=bool(uploads))
        if any(len(content) > LARGEST_FILE for _, content in uploads):
            raise DiscordRefusal(413, 40005, "Request entity too large")
        nonce = str(body.get("nonce", ""))
        if len(nonce) > 25:
            raise invalid_field("nonce", "Must be 25 or fewer in length.")
        at, earlier = self._nonces.get(nonce, (0, {}))
        if body.get("enforce_nonce") and at > state.now() - NONCE_MEMORY_S:
            return earlier, False
        fields = self._reference(channel_id, body) | {key: body[key] for key in ("components", "flags") if key in body}
        fields["attachments"] = [state.add_file(*upload, "application/octet-stream") for upload in uploads]
        message = state.add_message(channel_id, state.bot, body.get("content", "").strip(), **fields)
        channel.get("thread_metadata", {})["archived"] = False
        if nonce:
            self._nonces[nonce] = state.now(), message
        return message, True

    def edit(self, channel_id: str, message_id: str, body: Json) -> Json:
        message = self._state.message(channel_id, message_id)
        if message["author"] is not self._state.bot:
            raise DiscordRefusal(403, 50005, "Cannot edit a message authored by another user")
        if self._state.channels[channel_id].get("thread_metadata", {}).get("archived"):
            raise DiscordRefusal(400, 50083, "Thread is archived")
        self.check({"content": message["content"], **body}, has_files=bool(message["attachments"]))
        message |= {key: body[key] for key in ("content", "components", "flags") if key in body}
        message["edited_timestamp"] = self._state.timestamp()
        return message

    def check(self, body: Json, *, has_files: bool = False) -> None:
        """Refuses a body whose text or buttons are invalid, and adds any mentions that it allows to `pings`."""
        content = body.get("content") or ""
        rows = body.get("components") or []
        if len(content) > LONGEST_CONTENT:
            raise invalid_field("content", f"Must be {LONGEST_CONTENT} or fewer in length.")
        if not (content.strip() or has_files or rows):
            raise DiscordRefusal(400, 50006, "Cannot send an empty message")
        buttons = [button for row in rows for button in row["components"]]
        if len(rows) > 5 or any(not 1 <= len(row["components"]) <= 5 for row in rows):
            raise invalid_field("components", "Must be between 1 and 5 in length.")
        if any(not 1 <= len(button["label"]) <= 80 or not 1 <= len(button["custom_id"]) <= 100 for button in buttons):
            raise invalid_field("components", "A label or a custom ID has the wrong length.")
        if len({button["custom_id"] for button in buttons}) < len(buttons):
            raise invalid_field("components", "Component custom id cannot be duplicated")
        if body.get("allowed_mentions", {"parse": ["everyone"]}).get("parse"):
            self.pings += re.findall(r"@everyone|@here|<@[!&]?\d+>", content)

    def _count_send(self, channel: Json) -> None:
        """Counts a message against a channel's rate limit, or refuses it if the channel cannot take it."""
        if channel["type"] in (FORUM, CATEGORY):
            raise DiscordRefusal(400, 50008, "Cannot send messages in a non-text channel")
        if channel.get("thread_metadata", {}).get("locked"):
            raise DiscordRefusal(403, 160005, "Thread is locked")
        left, reset_s = self.bucket(channel["id"])
        if not left:
            raise rate_limited(reset_s)
        self._recent[channel["id"]].append(self._state.now())

    def _reference(self, channel: str, body: Json) -> Json:
        """Returns the fields that make a new message a reply, or no fields if it is not one."""
        reference = body.get("message_reference")
        if not reference:
            return {}
        if not str(reference["message_id"]).isdecimal():
            raise invalid_field("message_reference", "Value is not snowflake.")
        quoted = self._state.messages[channel].get(str(reference["message_id"]))
        if not quoted:
            if reference.get("fail_if_not_exists", True):
                raise invalid_field("message_reference", "Unknown message")
            return {}
        if body.get("allowed_mentions", {"replied_user": True}).get("replied_user"):
            self.pings.append(f"<@{quoted['author']['id']}>")
        return {"type": 19, "message_reference": {"type": 0, "message_id": quoted["id"], "channel_id": channel}}
