"""Discord's rules for the messages that a bot creates and edits."""

import re
from collections import defaultdict, deque

from channelkit.testing.discord.world import CATEGORY, FORUM, Json, Refusal, World

LONGEST_CONTENT = 2000
LARGEST_FILE = 20 << 20
NONCE_MEMORY_S = 180
BUCKET_SIZE, BUCKET_S = 5, 5


def invalid(where: str, why: str) -> Refusal:
    return Refusal(400, 50035, "Invalid Form Body", errors={where: {"_errors": [{"code": "INVALID", "message": why}]}})


def rate_limited(wait_s: float, *, everywhere: bool = False) -> Refusal:
    return Refusal(429, 0, "You are being rate limited.", retry_after=wait_s, **{"global": everywhere})


class Posting:
    def __init__(self, world: World) -> None:
        self.pings: list[str] = []
        """Each mention that would have notified someone."""
        self._world = world
        self._nonces: dict[str, tuple[float, Json]] = {}
        self._recent: defaultdict[str, deque[float]] = defaultdict(deque)

    def bucket(self, channel: str) -> tuple[int, float]:
        """How many more messages the channel takes, and when that rises."""
        recent, now = self._recent[channel], self._world.now()
        while recent and recent[0] <= now - BUCKET_S:
            recent.popleft()
        return BUCKET_SIZE - len(recent), recent[0] + BUCKET_S - now if recent else BUCKET_S

    def create(self, channel_id: str, body: Json, uploads: list[tuple[str, bytes]]) -> tuple[Json, bool]:
        """The message, and whether it is new."""
        world = self._world
        self._admit(channel := world.channel(channel_id))
        self.check(body, has_files=bool(uploads))
        if any(len(content) > LARGEST_FILE for _, content in uploads):
            raise Refusal(413, 40005, "Request entity too large")
        if len(nonce := str(body.get("nonce", ""))) > 25:
            raise invalid("nonce", "Must be 25 or fewer in length.")
        at, earlier = self._nonces.get(nonce, (0, {}))
        if body.get("enforce_nonce") and at > world.now() - NONCE_MEMORY_S:
            return earlier, False
        fields = self._reference(channel_id, body) | {key: body[key] for key in ("components", "flags") if key in body}
        fields["attachments"] = [world.add_file(*upload, "application/octet-stream") for upload in uploads]
        message = world.add_message(channel_id, world.bot, body.get("content", "").strip(), **fields)
        channel.get("thread_metadata", {})["archived"] = False
        if nonce:
            self._nonces[nonce] = world.now(), message
        return message, True

    def edit(self, channel_id: str, message_id: str, body: Json) -> Json:
        message = self._world.message(channel_id, message_id)
        if message["author"] is not self._world.bot:
            raise Refusal(403, 50005, "Cannot edit a message authored by another user")
        if self._world.channels[channel_id].get("thread_metadata", {}).get("archived"):
            raise Refusal(400, 50083, "Thread is archived")
        self.check({"content": message["content"], **body}, has_files=bool(message["attachments"]))
        message |= {key: body[key] for key in ("content", "components", "flags") if key in body}
        message["edited_timestamp"] = self._world.timestamp()
        return message

    def check(self, body: Json, *, has_files: bool = False) -> None:
        content, rows = body.get("content") or "", body.get("components") or []
        if len(content) > LONGEST_CONTENT:
            raise invalid("content", f"Must be {LONGEST_CONTENT} or fewer in length.")
        if not (content.strip() or has_files or rows):
            raise Refusal(400, 50006, "Cannot send an empty message")
        buttons = [button for row in rows for button in row["components"]]
        if len(rows) > 5 or any(not 1 <= len(row["components"]) <= 5 for row in rows):
            raise invalid("components", "Must be between 1 and 5 in length.")
        if any(not 1 <= len(button["label"]) <= 80 or not 1 <= len(button["custom_id"]) <= 100 for button in buttons):
            raise invalid("components", "A label or a custom ID has the wrong length.")
        if len({button["custom_id"] for button in buttons}) < len(buttons):
            raise invalid("components", "Component custom id cannot be duplicated")
        if body.get("allowed_mentions", {"parse": ["everyone"]}).get("parse"):
            self.pings += re.findall(r"@everyone|@here|<@[!&]?\d+>", content)

    def _admit(self, channel: Json) -> None:
        if channel["type"] in (FORUM, CATEGORY):
            raise Refusal(400, 50008, "Cannot send messages in a non-text channel")
        if channel.get("thread_metadata", {}).get("locked"):
            raise Refusal(403, 160005, "Thread is locked")
        left, reset_s = self.bucket(channel["id"])
        if not left:
            raise rate_limited(reset_s)
        self._recent[channel["id"]].append(self._world.now())

    def _reference(self, channel: str, body: Json) -> Json:
        if not (reference := body.get("message_reference")):
            return {}
        if not str(reference["message_id"]).isdecimal():
            raise invalid("message_reference", "Value is not snowflake.")
        if not (quoted := self._world.messages[channel].get(str(reference["message_id"]))):
            if reference.get("fail_if_not_exists", True):
                raise invalid("message_reference", "Unknown message")
            return {}
        if body.get("allowed_mentions", {"replied_user": True}).get("replied_user"):
            self.pings.append(f"<@{quoted['author']['id']}>")
        return {"type": 19, "message_reference": {"type": 0, "message_id": quoted["id"], "channel_id": channel}}
