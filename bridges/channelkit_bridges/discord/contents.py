"""Extracts the text and the attachments from one of Discord's message objects, which is called `raw` here.

Embeds, stickers, polls and components become text. `incoming.py` uses the results to build the core's `Message`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from channelkit import Attachment
from channelkit_bridges.discord.settings import Json
from channelkit_bridges.unreadable import placeholder_for

VOICE_MESSAGE_FLAG = 1 << 13
# These values come from "Component Types" in Discord's documentation.
BUTTON = 2
TEXT_DISPLAY = 10
SEPARATOR = 14
LAYOUTS = (1, 9, 17)  # These are the action row, the section and the container.
MEDIA = (11, 12, 13)  # These are the thumbnail, the media gallery and the file.
# Discord's apps turn a paste that is too long for a message into a file with this name.
LONG_PASTE = "message.txt"
LARGEST_DOWNLOAD_BYTES = 100 << 20

MENTION = re.compile(r"<@[!&]?(\d+)>")
"""Matches a mention of a user or a role, and captures its ID."""
_UNSHOWN_FIELDS = ("activity", "call", "shared_client_theme", "role_subscription_data", "purchase_notification")
"""Claude is told that a message has one of these fields, but not what the field holds."""


def text(raw: Json, names: Mapping[str, str], *, embeds: bool) -> str:
    """Returns a message's text, followed by the text of any messages that it forwards.

    Forwarded text is marked as such only if the sender added words of their own. `names` maps IDs to the names that
    replace their mentions. `embeds` says whether to include the message's own embeds.
    """
    own = _words(raw, names, embeds=embeds)
    forwarded = [_words(each, names, embeds=True) for each in _snapshots(raw)]
    return "\n".join([own, *map(as_forwarded, forwarded)] if own else forwarded)


def as_forwarded(words: str) -> str:
    """Returns the words as a quotation under the line "(forwarded)"."""
    return "\n".join(("(forwarded)", *(f"> {line}" for line in words.splitlines())))


def files_of(raw: Json) -> list[Json]:
    """Returns Discord's attachment objects for a message and for the messages that it forwards."""
    return [file for part in (raw, *_snapshots(raw)) for file in part.get("attachments", ())]


def attachments(raw: Json) -> Iterator[Attachment]:
    """Yields the core's `Attachment` for each file. One that is too large to download has no `file_id`."""
    is_voice = any(part.get("flags", 0) & VOICE_MESSAGE_FLAG for part in (raw, *_snapshots(raw)))
    for file in files_of(raw):
        size = file["size"]
        mime = (file.get("content_type") or "").partition(";")[0]
        too_large = size > LARGEST_DOWNLOAD_BYTES
        yield Attachment(
            # The link expires, so `file_id` holds the IDs that are needed to fetch a fresh one.
            file_id="" if too_large else f"{raw['channel_id']}-{raw['id']}-{file['id']}",
            kind="voice" if is_voice else Attachment.kind_of(mime),
            name=_file_name(file),
            mime=mime,
            size=size,
            pasted=file["filename"] == LONG_PASTE,
            problem=f"it is larger than {LARGEST_DOWNLOAD_BYTES >> 20} MiB" if too_large else "",
        )


def _file_name(file: Json) -> str:
    """Returns a file's original name. When Discord removes characters from a name, it keeps the original in `title`."""
    suffix = PurePath(file["filename"]).suffix
    return str(file["title"].removesuffix(suffix) + suffix if file.get("title") else file["filename"])


def _snapshots(raw: Json) -> list[Json]:
    """Returns the messages that a message forwards. Discord calls them snapshots."""
    return [snapshot["message"] for snapshot in raw.get("message_snapshots") or ()]


def _words(raw: Json, names: Mapping[str, str], *, embeds: bool) -> str:
    """Returns the text of a single message, with mentions replaced by names."""
    known = {user["id"]: user["username"] for user in raw.get("mentions", ())} | dict(names)
    content = MENTION.sub(
        lambda found: f"@{known[found[1]]}" if found[1] in known else found[0], raw.get("content") or ""
    )
    embed_lines = _embed_lines(raw.get("embeds", ()) if embeds else ())
    return "\n".join(filter(None, (content, *embed_lines, *_extra_lines(raw))))


def _embed_lines(embeds: Iterable[Json]) -> Iterator[str]:
    """Yields the text of each embed of the type `rich`, and skips the other types. Some of the lines are empty."""
    for embed in embeds:
        if embed.get("type", "rich") == "rich":
            yield from (embed.get("author", {}).get("name", ""), embed.get("title", ""), embed.get("url", ""))
            yield embed.get("description", "")
            yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields", ()))
            yield from (embed.get(part, {}).get("url", "") for part in ("image", "thumbnail", "video"))
            yield embed.get("footer", {}).get("text", "")


def _extra_lines(raw: Json) -> Iterator[str]:
    """Yields lines for a message's components, stickers, poll and file descriptions, and names what cannot be shown."""
    yield from _component_lines(raw.get("components", ()))
    yield from (f"(sticker {sticker['name']})" for sticker in raw.get("sticker_items", ()))
    poll = raw.get("poll")
    if poll:
        answers = " / ".join(_label(answer["poll_media"]) for answer in poll["answers"])
        yield f"(poll) {_label(poll['question'])}: {answers}"
    described = (file for file in raw.get("attachments", ()) if file.get("description"))
    yield from (f"({_file_name(file)}: {file['description']})" for file in described)
    yield from (placeholder_for(field) for field in _UNSHOWN_FIELDS if raw.get(field))


def _label(part: Json) -> str:
    """Returns the emoji and the words of a button, a media item, or a poll's question or answer."""
    emoji = (part.get("emoji") or {}).get("name")
    return " ".join(filter(None, (emoji, *map(part.get, ("text", "label", "description", "url")))))


def _component_lines(components: Iterable[Json]) -> Iterator[str]:
    for component in components:
        kind = component["type"]
        if kind in LAYOUTS:
            children = (*component.get("components", ()), component.get("accessory"))
            yield from _component_lines(filter(None, children))
        elif kind == TEXT_DISPLAY:
            yield component["content"]
        elif kind == SEPARATOR:
            yield "---"
        elif kind == BUTTON:
            yield f"(button: {_label(component)})"
        elif kind in MEDIA:
            for item in component.get("items", [component]):
                media = item.get("media") or item.get("file") or {}
                yield f"(file: {_label(item | media)})"
        else:
            yield placeholder_for("a menu or another control")
