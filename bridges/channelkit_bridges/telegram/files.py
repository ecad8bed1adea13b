"""The files in a message, or in any of the Bot API's objects that name theirs as a message does."""

from collections.abc import Iterator

from channelkit import Attachment
from channelkit_bridges.telegram.api import TOO_BIG
from channelkit_bridges.telegram.settings import Json

LARGEST_DOWNLOAD_BYTES = 20 * 2**20  # core.telegram.org/bots/api#getfile
FIELDS = (
    *("photo", "live_photo", "animation", "document", "voice", "voice_note"),
    *("audio", "video", "video_note", "sticker"),
)
_KINDS = {"live_photo": "video", "voice_note": "voice"}
_DEFAULT_NAMES = {"voice": "voice.ogg", "video": "video.mp4", "video_note": "note.mp4", "animation": "animation.mp4"}


def held_by(holder: Json) -> Iterator[Attachment]:
    for field in FIELDS:
        # An animation fills `document` too.
        if (file := holder.get(field)) and not (field == "document" and "animation" in holder):
            largest = max(file, key=lambda size: size["width"]) if field == "photo" else file
            yield _attachment(_KINDS.get(field, field), largest)


def named(holder: Json) -> str:
    return " ".join(f"({file.kind})" for file in held_by(holder))


def _attachment(kind: str, file: Json) -> Attachment:
    name = file.get("file_name") or file.get("title") or _DEFAULT_NAMES.get(kind, "")
    if kind == "sticker":
        name = "sticker" + (".tgs" if file["is_animated"] else ".webm" if file["is_video"] else ".webp")
    size = file.get("file_size", 0)
    return Attachment(
        file_id=file["file_id"],
        kind=kind,
        name=name,
        mime="image/jpeg" if kind == "photo" else file.get("mime_type", ""),
        size=size,
        problem=TOO_BIG if size > LARGEST_DOWNLOAD_BYTES else "",
    )
