"""What a Telegram message holds, as text and attachments."""

from typing import Any

import telegram
from telegram import MessageEntity

from channelkit import Attachment
from channelkit_bridges.telegram.api import TOO_BIG

LARGEST_DOWNLOAD_BYTES = 20 * 2**20  # core.telegram.org/bots/api#getfile
# An animation also fills `document`, so it comes first.
_FILE_KINDS = ("photo", "animation", "document", "voice", "audio", "video", "video_note", "sticker")
_DEFAULT_NAMES = {"voice": "voice.ogg", "video": "video.mp4", "video_note": "note.mp4", "animation": "animation.mp4"}
_UNSUPPORTED_KINDS = ("story", "game", "paid_media", "checklist", "invoice", "giveaway", "rich_message")


def text(message: telegram.Message) -> str:
    """Empty for a file without a caption, and for a service message."""
    if written := message.text or message.caption:
        return _with_hidden_parts(written, message.entities or message.caption_entities)
    return _described(message)


def attachments(message: telegram.Message) -> tuple[Attachment, ...]:
    if not (kind := next((kind for kind in _FILE_KINDS if getattr(message, kind)), None)):
        return ()
    file: Any = max(message.photo, key=lambda size: size.width) if kind == "photo" else getattr(message, kind)
    name = getattr(file, "file_name", None) or getattr(file, "title", None) or _DEFAULT_NAMES.get(kind, "")
    if kind == "sticker":
        name = "sticker" + (".tgs" if file.is_animated else ".webm" if file.is_video else ".webp")
    size = file.file_size or 0
    attachment = Attachment(
        file_id=file.file_id,
        kind=kind,
        name=name,
        mime="image/jpeg" if kind == "photo" else getattr(file, "mime_type", None) or "",
        size=size,
        problem=TOO_BIG if size > LARGEST_DOWNLOAD_BYTES else "",
    )
    return (attachment,)


def _with_hidden_parts(written: str, entities: tuple[MessageEntity, ...]) -> str:
    """Write out what the client took out of the text: a link's address, the fence around code, a quote's mark."""
    insertions: list[tuple[int, float, str]] = []
    encoded = written.encode("utf-16-le", "replace")
    for entity in entities:
        end = entity.offset + entity.length
        if entity.type == MessageEntity.TEXT_LINK:
            insertions.append((end, 0, f" ({entity.url})"))
        elif entity.type == MessageEntity.PRE:
            insertions += [(entity.offset, 1, f"```{entity.language or ''}\n"), (end, 0, "\n```")]
        elif entity.type in (MessageEntity.BLOCKQUOTE, MessageEntity.EXPANDABLE_BLOCKQUOTE):
            lines = (at for at in range(entity.offset + 1, end) if encoded[2 * at - 2 : 2 * at] == b"\n\0")
            insertions += [(at, 0.5, "> ") for at in (entity.offset, *lines)]
    pieces, position = [], 0
    for offset, _, inserted in sorted(insertions):
        pieces += [encoded[position : 2 * offset].decode("utf-16-le", "replace"), inserted]
        position = 2 * offset
    return "".join([*pieces, encoded[position:].decode("utf-16-le", "replace")])


def _described(message: telegram.Message) -> str:
    if sticker := message.sticker:
        return f"(sticker {sticker.emoji})" if sticker.emoji else "(sticker)"
    if place := message.location:
        venue = f"{message.venue.title}, {message.venue.address}, " if message.venue else ""
        return f"(location: {venue}{place.latitude}, {place.longitude})"
    if contact := message.contact:
        name = " ".join(filter(None, (contact.first_name, contact.last_name)))
        return f"(contact: {name}, {contact.phone_number})"
    if poll := message.poll:
        return f"(poll: {poll.question} {' / '.join(option.text for option in poll.options)})"
    if dice := message.dice:
        return f"(dice {dice.emoji}: {dice.value})"
    for kind in _UNSUPPORTED_KINDS:
        if getattr(message, kind, None) or kind in message.api_kwargs:
            return f"({kind.replace('_', ' ')}, which this channel cannot show)"
    return ""
