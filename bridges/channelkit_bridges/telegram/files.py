"""Describes the files in an incoming Telegram message as attachments, which the core can later download.

The functions also take a part of a message, such as a poll's option or a rich message's block, since those keep their
files in fields of the same names.
"""

from collections.abc import Iterator

from channelkit import Attachment
from channelkit_bridges.telegram.api import TOO_BIG
from channelkit_bridges.telegram.settings import Json

LARGEST_DOWNLOAD_BYTES = 20 * 2**20  # core.telegram.org/bots/api#getfile
# These are the fields that can hold a file.
FILE_FIELDS = (
    *("photo", "live_photo", "animation", "document", "voice", "voice_note"),
    *("audio", "video", "video_note", "sticker"),
)
# An attachment's kind is the name of its field, except for these.
_KINDS = {"live_photo": "video", "voice_note": "voice"}
_DEFAULT_NAMES = {"voice": "voice.ogg", "video": "video.mp4", "video_note": "note.mp4", "animation": "animation.mp4"}


def attachments_in(holder: Json) -> Iterator[Attachment]:
    """Yields the files that are directly in a message or a part of one. Of a photo's sizes, it takes the largest."""
    for field in FILE_FIELDS:
        if field == "document" and "animation" in holder:  # Telegram lists an animation under both names.
            continue
        file = holder.get(field)
        if file:
            largest = max(file, key=lambda size: size["width"]) if field == "photo" else file
            yield _attachment(_KINDS.get(field, field), largest)


def placeholders(holder: Json) -> str:
    """Returns a word for each file, such as `(photo)`, to stand for it in a text."""
    return " ".join(f"({file.kind})" for file in attachments_in(holder))


def _attachment(kind: str, file: Json) -> Attachment:
    name = file.get("file_name") or file.get("title") or _DEFAULT_NAMES.get(kind, "")
    if kind == "sticker":
        name = _sticker_name(file)
    size = file.get("file_size", 0)
    return Attachment(
        file_id=file["file_id"],
        kind=kind,
        name=name,
        mime="image/jpeg" if kind == "photo" else file.get("mime_type", ""),
        size=size,
        problem=TOO_BIG if size > LARGEST_DOWNLOAD_BYTES else "",
    )


def _sticker_name(sticker: Json) -> str:
    if sticker["is_animated"]:
        return "sticker.tgs"
    return "sticker.webm" if sticker["is_video"] else "sticker.webp"
