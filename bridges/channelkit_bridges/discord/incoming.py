"""Discord's messages and reactions as the core's."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from channelkit import Author, Core, Message
from channelkit_bridges.discord import contents
from channelkit_bridges.discord.cursors import time_of
from channelkit_bridges.discord.directory import Channel
from channelkit_bridges.discord.forwards import is_forward
from channelkit_bridges.discord.settings import Json
from channelkit_bridges.unreadable import PARTLY_UNREADABLE, placeholder_for

UNREADABLE = (AttributeError, KeyError, TypeError, ValueError)
"""What an object of an unexpected shape raises."""

# "Message Types", in Discord's documentation: plain, reply, and a bot's two answers to commands.
SPOKEN = (0, 19, 20, 23)
THREAD_STARTER = 21
NOTICES = (*range(1, 19), THREAD_STARTER, 22, *range(24, 33), *range(36, 40), 44, 46, 55)
"""Discord's own, about a channel or a server. A type that is in neither list is named."""
_ESSENTIALS = (
    *("id", "channel_id", "type", "author", "webhook_id", "content", "timestamp", "edited_timestamp"),
    *("mentions", "mention_roles", "message_reference"),
)


class Translator:
    def __init__(self, me: Json, core: Core, own_roles: Collection[str]) -> None:
        self._me, self._core, self._own_roles = me, core, own_roles

    def message(self, raw: Json, channel: Channel) -> Message | None:
        """None for a notice, or a program's empty message. The bot's own has no sender."""
        try:
            return self._message(raw, channel)
        except UNREADABLE:
            bare = {key: raw[key] for key in _ESSENTIALS if key in raw}
            return self._message(bare | {"content": f"{raw.get('content', '')}\n{PARTLY_UNREADABLE}".strip()}, channel)

    def quoting(self, message: Message, quoted: Json) -> Message:
        sender, files = self._sender(quoted), tuple(contents.attachments(quoted))
        author = Author(sender, name=quoted["author"].get("username", ""), bot=_is_program(quoted), own=not sender)
        text = self._text(quoted) or ", ".join(file.name for file in files)
        return replace(message, reply_to_text=text, reply_to_author=author, reply_to_attachments=files)

    def _message(self, raw: Json, channel: Channel) -> Message | None:
        if (kind := raw.get("type", 0)) in NOTICES:
            return None
        text, files = self._text(raw), tuple(contents.attachments(raw))
        # A program may post an empty message and fill it in later.
        if kind not in SPOKEN or not (text or files or _is_program(raw)):
            text = f"{placeholder_for(f'message of type {kind}')}\n{text}".strip()
        if not text and not files:
            return None
        sender, edited_at = self._sender(raw), raw.get("edited_timestamp")
        reference, quoted = raw.get("message_reference") or {}, raw.get("referenced_message")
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

    def reaction(self, raw: Json, channel: Channel) -> Message | None:
        """In a server, only a reaction to one of the bot's messages is meant for it."""
        sender, user = raw["user_id"], (raw.get("member") or {}).get("user", {})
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
        """Whoever calls a webhook chooses its name and picture, so its ID is all that identifies it."""
        return "" if raw["author"]["id"] == self._me["id"] else str(raw.get("webhook_id") or raw["author"]["id"])

    def _mentions_me(self, raw: Json) -> bool:
        named = (*(user["id"] for user in raw.get("mentions", ())), *raw.get("mention_roles", ()))
        return any(map(self._is_me, named))

    def _is_me(self, mentioned: str) -> bool:
        return mentioned == self._me["id"] or mentioned in self._own_roles

    def _text(self, raw: Json) -> str:
        content = raw.get("content") or ""
        # Without it, "@bot /status" is a command.
        if (opening := contents.MENTION.match(content)) and self._is_me(opening[1]):
            content = content[opening.end() :].lstrip() or content
        names = dict.fromkeys((self._me["id"], *self._own_roles), str(self._me["username"]))
        # A person's embeds are previews of their links: some web page's words, not theirs.
        return contents.text(raw | {"content": content}, names, embeds=_is_program(raw))


def shown_by(raw: Json) -> Json:
    """A thread's history starts with a notice that stands for the message on which it was opened."""
    return (raw.get("type") == THREAD_STARTER and raw.get("referenced_message")) or raw


def _is_program(raw: Json) -> bool:
    return bool(raw.get("webhook_id") or raw["author"].get("bot") or raw["author"].get("system"))


def _time(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp).timestamp() if stamp else None
