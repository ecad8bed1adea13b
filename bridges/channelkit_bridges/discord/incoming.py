"""Translates Discord's message and reaction objects into the core's `Message`.

The receiver uses it for messages that arrive, and the bridge's `history` for those that Claude asks to read.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from channelkit import Author, Core, Message
from channelkit_bridges.discord import contents
from channelkit_bridges.discord.cursors import time_of
from channelkit_bridges.discord.directory import DiscordChannel
from channelkit_bridges.discord.forwards import is_forward
from channelkit_bridges.discord.settings import Json
from channelkit_bridges.unreadable import PARTLY_UNREADABLE, placeholder_for

PARSE_ERRORS = (AttributeError, KeyError, TypeError, ValueError)
"""The exceptions that parsing raises when one of Discord's objects has an unexpected shape."""

# These values come from "Message Types" in Discord's documentation. A message whose type is in neither list reaches
# Claude with a note that names the type.
THREAD_STARTER = 21
WRITTEN_TYPES = (0, 19, 20, 23)
"""The types that an author writes: a plain message, a reply, and a bot's two kinds of answer to a command."""
SYSTEM_TYPES = (*range(1, 19), THREAD_STARTER, 22, *range(24, 33), *range(36, 40), 44, 46, 55)
"""The types that Discord itself writes about a channel or a server, such as pins and joins. They are dropped."""
_ESSENTIAL_FIELDS = (
    *("id", "channel_id", "type", "author", "webhook_id", "content", "timestamp", "edited_timestamp"),
    *("mentions", "mention_roles", "message_reference"),
)
"""If a message cannot be parsed whole, it is parsed again with only these fields."""


class DiscordTranslator:
    """Builds the core's messages for one bot. `me` is the bot's user object, and `own_roles` are its roles' IDs."""

    def __init__(self, me: Json, core: Core, own_roles: Collection[str]) -> None:
        self._me = me
        self._core = core
        self._own_roles = own_roles

    def message(self, raw: Json, channel: DiscordChannel) -> Message | None:
        """Translates a message. If the bot itself wrote it, its `sender` is empty.

        Returns None for one of Discord's system messages, and for an empty message from a bot or a webhook.
        """
        try:
            return self._message(raw, channel)
        except PARSE_ERRORS:
            bare = {key: raw[key] for key in _ESSENTIAL_FIELDS if key in raw}
            return self._message(bare | {"content": f"{raw.get('content', '')}\n{PARTLY_UNREADABLE}".strip()}, channel)

    def quoting(self, message: Message, quoted: Json) -> Message:
        """Returns `message` with the text, author and files of the message that it replies to."""
        sender = self._sender(quoted)
        files = tuple(contents.attachments(quoted))
        author = Author(sender, name=quoted["author"].get("username", ""), bot=_is_program(quoted), own=not sender)
        text = self._text(quoted) or ", ".join(file.name for file in files)
        return replace(message, reply_to_text=text, reply_to_author=author, reply_to_attachments=files)

    def _message(self, raw: Json, channel: DiscordChannel) -> Message | None:
        kind = raw.get("type", 0)
        if kind in SYSTEM_TYPES:
            return None
        text = self._text(raw)
        files = tuple(contents.attachments(raw))
        # A person's message that looks empty holds something that the bridge cannot read, so Claude is told its type. A
        # program's is dropped, because a program may post an empty message and fill it in later.
        if kind not in WRITTEN_TYPES or not (text or files or _is_program(raw)):
            text = f"{placeholder_for(f'message of type {kind}')}\n{text}".strip()
        if not text and not files:
            return None
        sender = self._sender(raw)
        edited_at = raw.get("edited_timestamp")
        reference = raw.get("message_reference") or {}
        quoted = raw.get("referenced_message")
        forwarded = is_forward(raw)
        message = Message(
            text,
            sender,
            channel.id,
            id=raw["id"],
            sender_name=raw["author"].get("username", ""),
            sent_at=_time(edited_at or raw.get("timestamp")) or time_of(int(raw["id"])),
            meta={"thread_of": channel.room.parent} if channel.room and channel.room.parent else {},
            attachments=files,
            room=channel.room,
            mentioned=self._mentions_me(raw) or bool(quoted and not self._sender(quoted)),
            forwarded=forwarded,
            edited=bool(edited_at),
            bot=_is_program(raw),
            reply_to="" if forwarded else reference.get("message_id", ""),
        )
        return self.quoting(message, quoted) if quoted and not forwarded else message

    def reaction(self, raw: Json, channel: DiscordChannel) -> Message | None:
        """Translates a reaction, or returns None if Claude should not get it.

        Reactions from bots and from senders who are not admitted are dropped. In a server, so are reactions to anything
        but the bot's own messages.
        """
        sender = raw["user_id"]
        user = (raw.get("member") or {}).get("user", {})
        if sender == self._me["id"] or user.get("bot") or not self._core.admits(sender, channel.room):
            return None
        if channel.room and raw.get("message_author_id") != self._me["id"]:
            return None
        emoji = f":{raw['emoji']['name']}:" if raw["emoji"].get("id") else raw["emoji"]["name"]
        return Message(
            f"(reacted with {emoji})",
            sender,
            channel.id,
            sender_name=user.get("username") or channel.user_name,
            meta={"reaction": emoji},
            dedupe_keys=(f"reaction {raw['message_id']} {sender} {emoji}",),
            room=channel.room,
            mentioned=True,
            expects_answer=False,
            reply_to=raw["message_id"],
        )

    def _sender(self, raw: Json) -> str:
        """Returns the sender's ID, or an empty string for the bot itself.

        Whoever calls a webhook chooses the name and picture that it shows, so only the webhook's ID identifies it.
        """
        return "" if raw["author"]["id"] == self._me["id"] else str(raw.get("webhook_id") or raw["author"]["id"])

    def _mentions_me(self, raw: Json) -> bool:
        named = (*(user["id"] for user in raw.get("mentions", ())), *raw.get("mention_roles", ()))
        return any(map(self._is_me, named))

    def _is_me(self, mentioned: str) -> bool:
        """Returns whether an ID is that of the bot or of one of its roles."""
        return mentioned == self._me["id"] or mentioned in self._own_roles

    def _text(self, raw: Json) -> str:
        content = raw.get("content") or ""
        # A mention of the bot at the start is removed, so that "@bot /status" is recognized as a command.
        opening = contents.MENTION.match(content)
        if opening and self._is_me(opening[1]):
            content = content[opening.end() :].lstrip() or content
        names = dict.fromkeys((self._me["id"], *self._own_roles), str(self._me["username"]))
        # The embeds in a person's message are link previews. Their words come from a web page, so they are left out.
        return contents.text(raw | {"content": content}, names, embeds=_is_program(raw))


def resolve_thread_starter(raw: Json) -> Json:
    """Returns the message that a thread was opened on, if `raw` is its placeholder. Otherwise returns `raw`.

    Discord puts such a placeholder, a system message, at the start of the thread's history.
    """
    if raw.get("type") == THREAD_STARTER:
        return raw.get("referenced_message") or raw
    return raw


def _is_program(raw: Json) -> bool:
    """Returns whether a webhook, a bot or Discord's system account wrote the message."""
    return bool(raw.get("webhook_id") or raw["author"].get("bot") or raw["author"].get("system"))


def _time(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp).timestamp() if stamp else None
