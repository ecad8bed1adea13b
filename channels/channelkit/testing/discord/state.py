"""The state of the fake Discord: its bot, users, channels, messages and files.

The fake's REST API and gateway share one `DiscordState`. `FakeDiscord` inherits from it, so tests use these methods
too.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

EPOCH_MS = 1_420_070_400_000
"""The Unix time in milliseconds from which Discord's IDs count."""
TEXT, DIRECT, CATEGORY, THREAD, FORUM = 0, 1, 4, 11, 15
"""These are Discord's numbers for the types of channel."""
CONTENT_INTENT_FLAG = 1 << 19
"""This flag of an application says that Message Content Intent is turned on."""


class DiscordRefusal(Exception):
    """An error that a handler raises, and that the REST API sends as Discord's JSON error response."""

    def __init__(self, status: int, code: int, message: str, **fields: object) -> None:
        super().__init__(message)
        self.status = status
        self.body: Json = {"message": message, "code": code, **fields}


class DiscordState:
    """Stores Discord's objects for one bot and one server, which Discord calls a guild. It sends no events."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        self._last_id = 0
        self.token = f"fake.{secrets.token_urlsafe(24)}"
        self.bot: Json = {**self.user(self.next_id()), "username": "claude", "bot": True}
        self.bot_role = self.next_id()
        self.guild = self.next_id()
        self.in_guild = True
        """If false, the bot has not been added to the server."""
        self.application: Json = {
            "id": self.bot["id"],
            "name": "claude",
            "description": "",
            "icon": None,
            "verify_key": "",
            "bot_public": False,
            "bot_require_code_grant": False,
            "flags": CONTENT_INTENT_FLAG,
            "owner": self.user("1"),
        }
        """The bot's application object. Set its `flags` to 0 to turn Message Content Intent off."""
        self.channels: dict[str, Json] = {}
        self.messages: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        """The messages by channel ID and then by message ID, oldest first."""
        self.hidden: set[str] = set()
        """The IDs of the channels that the bot may not view."""
        self.files: dict[str, bytes] = {}
        """The content of each file, by attachment ID."""
        self._direct: dict[str, str] = {}

    def next_id(self) -> str:
        """Returns a new ID, which holds the current time as Discord's do and is higher than every earlier one."""
        self._last_id = max(self._last_id + 1, (int(self.now() * 1000) - EPOCH_MS) << 22)
        return str(self._last_id)

    def timestamp(self) -> str:
        return datetime.fromtimestamp(self.now(), UTC).isoformat()

    def user(self, user_id: str) -> Json:
        return {"id": user_id, "username": f"user{user_id}", "discriminator": "0", "avatar": None}

    def add_channel(self, kind: int = TEXT, *, channel_id: str = "", **fields: object) -> str:
        """Creates a channel and returns its ID. It belongs to the server unless it is a private chat."""
        channel = channel_id or self.next_id()
        place = {} if kind == DIRECT else {"guild_id": self.guild, "name": f"channel-{channel}", "parent_id": None}
        self.channels[channel] = {"id": channel, "type": kind, "last_message_id": None, **place, **fields}
        return channel

    def direct(self, user_id: str, channel_id: str = "") -> str:
        """Returns the ID of the bot's private chat with a user, and creates that chat if necessary."""
        if user_id not in self._direct:
            self._direct[user_id] = self.add_channel(DIRECT, channel_id=channel_id, recipients=[self.user(user_id)])
        return self._direct[user_id]

    def threads(self, *, archived: bool) -> list[Json]:
        found = (channel for channel in self.channels.values() if channel["type"] == THREAD)
        return [thread for thread in found if thread["thread_metadata"]["archived"] == archived]

    def channel(self, channel_id: str) -> Json:
        """Returns a channel. Raises `DiscordRefusal` if it does not exist or is hidden from the bot."""
        if channel_id not in self.channels:
            raise DiscordRefusal(404, 10003, "Unknown Channel")
        if channel_id in self.hidden:
            raise DiscordRefusal(403, 50001, "Missing Access")
        return self.channels[channel_id]

    def message(self, channel_id: str, message_id: str) -> Json:
        """Returns a message. Raises `DiscordRefusal` if it does not exist or its channel is hidden from the bot."""
        channel = self.channel(channel_id)
        message = self.messages[channel["id"]].get(message_id)
        if not message:
            raise DiscordRefusal(404, 10008, "Unknown Message")
        return message

    def add_message(self, channel: str, author: Json, content: str, **fields: object) -> Json:
        """Adds a message to a channel's history without announcing it on the gateway, and returns it."""
        message: Json = {
            "id": self.next_id(),
            "channel_id": channel,
            "author": author,
            "content": content,
            "type": 0,
            "timestamp": self.timestamp(),
            "edited_timestamp": None,
            "flags": 0,
            "mention_everyone": False,
            "mentions": [],
            "mention_roles": [],
            "attachments": [],
            "embeds": [],
            "components": [],
            **fields,
        }
        self.messages[channel][message["id"]] = message
        self.channels[channel]["last_message_id"] = message["id"]
        return message

    def add_file(self, name: str, content: bytes, mime: str) -> Json:
        """Stores a file, and returns its attachment object. The REST API adds a fresh link each time that it
        sends one.
        """
        attachment = self.next_id()
        self.files[attachment] = content
        return {"id": attachment, "filename": name, "size": len(content), "content_type": mime}

    def sent(self, channel: str) -> list[Json]:
        """Returns the bot's messages in a channel, with any edits applied."""
        return [message for message in self.messages[channel].values() if message["author"] is self.bot]
