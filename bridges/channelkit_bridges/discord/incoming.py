"""Discord's messages and reactions as the core's."""

import re
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from channelkit import Attachment, Author, Core, Message
from channelkit_bridges.discord.cursors import time_of
from channelkit_bridges.discord.directory import Channel
from channelkit_bridges.discord.settings import Json

UNREADABLE = (AttributeError, KeyError, TypeError, ValueError)
"""What an object of an unexpected shape raises."""

# "Message Types", in Discord's documentation: plain, reply, and a bot's two answers to commands. The rest are notices.
SPOKEN = (0, 19, 20, 23)
FORWARD = 1
VOICE_MESSAGE_FLAG = 1 << 13
TEXT_DISPLAY = 10
# What Discord's apps call a paste that is too long for a message.
LONG_PASTE = "message.txt"
LARGEST_DOWNLOAD_BYTES = 100 << 20

_MENTION = re.compile(r"<@[!&]?(\d+)>")


class Translator:
    def __init__(self, me: Json, core: Core, own_roles: Collection[str]) -> None:
        self._me, self._core, self._own_roles = me, core, own_roles

    def message(self, raw: Json, channel: Channel) -> Message | None:
        """None for a notice, or a message with nothing in it. The bot's own has no sender."""
        if raw.get("type", 0) not in SPOKEN:
            return None
        text, files = self._text(raw), tuple(_attachments(raw, channel))
        if not text and not files:
            return None
        sender, edited_at = self._sender(raw), raw.get("edited_timestamp")
        reference, quoted = raw.get("message_reference") or {}, raw.get("referenced_message")
        forwarded = reference.get("type") == FORWARD or bool(raw.get("message_snapshots"))
        return Message(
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
            reply_to_text=self._quotation(quoted, channel) if quoted and not forwarded else "",
            reply_to_author=self._author(quoted) if quoted and not forwarded else None,
        )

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

    def _author(self, quoted: Json) -> Author:
        sender = self._sender(quoted)
        return Author(sender, name=quoted["author"].get("username", ""), bot=_is_program(quoted), own=not sender)

    def _quotation(self, quoted: Json, channel: Channel) -> str:
        return self._text(quoted) or ", ".join(file.name for file in _attachments(quoted, channel))

    def _text(self, raw: Json) -> str:
        content = raw.get("content") or ""
        # Without it, "@bot /status" is a command.
        if (opening := _MENTION.match(content)) and self._is_me(opening[1]):
            content = content[opening.end() :].lstrip() or content
        names = {user["id"]: user["username"] for user in raw.get("mentions", ())}
        names |= dict.fromkeys((self._me["id"], *self._own_roles), self._me["username"])
        pieces = [_MENTION.sub(lambda found: f"@{names[found[1]]}" if found[1] in names else found[0], content)]
        # A person's embeds are previews of their links: some web page's words, not theirs.
        pieces += _extras(raw, embeds=_is_program(raw))
        for forwarded in _snapshots(raw):
            pieces += [forwarded.get("content", ""), *_extras(forwarded, embeds=True)]
        return "\n".join(filter(None, pieces))


def files_of(raw: Json) -> list[Json]:
    return [file for part in (raw, *_snapshots(raw)) for file in part.get("attachments", ())]


def _snapshots(raw: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in raw.get("message_snapshots") or ()]


def _is_program(raw: Json) -> bool:
    return bool(raw.get("webhook_id") or raw["author"].get("bot") or raw["author"].get("system"))


def _time(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def _extras(raw: Json, *, embeds: bool) -> Iterator[str]:
    for embed in raw.get("embeds", ()) if embeds else ():
        if embed.get("type", "rich") == "rich":
            yield from (embed.get("author", {}).get("name", ""), embed.get("title", ""), embed.get("url", ""))
            yield embed.get("description", "")
            yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields", ()))
            yield from (embed.get("image", {}).get("url", ""), embed.get("footer", {}).get("text", ""))
    yield from _displayed(raw.get("components", ()))
    yield from (f"(sticker {sticker['name']})" for sticker in raw.get("sticker_items", ()))
    if poll := raw.get("poll"):
        answers = " / ".join(answer["poll_media"].get("text", "") for answer in poll["answers"])
        yield f"(poll) {poll['question'].get('text', '')}: {answers}"


def _displayed(components: Iterable[Json]) -> Iterator[str]:
    for component in components:
        if component["type"] == TEXT_DISPLAY:
            yield component["content"]
        yield from _displayed(component.get("components", ()))


def _attachments(raw: Json, channel: Channel) -> Iterator[Attachment]:
    for file in files_of(raw):
        name, size, mime = file["filename"], file["size"], (file.get("content_type") or "").partition(";")[0]
        kind = {"image": "photo", "audio": "audio", "video": "video"}.get(mime.partition("/")[0], "document")
        if raw.get("flags", 0) & VOICE_MESSAGE_FLAG:
            kind = "voice"
        yield Attachment(
            # Not the link, which expires.
            file_id=f"{channel.id}-{raw['id']}-{file['id']}" if size <= LARGEST_DOWNLOAD_BYTES else "",
            kind=kind,
            name=name,
            mime=mime,
            size=size,
            pasted=name == LONG_PASTE,
            problem=f"it is larger than {LARGEST_DOWNLOAD_BYTES >> 20} MiB" if size > LARGEST_DOWNLOAD_BYTES else "",
        )
