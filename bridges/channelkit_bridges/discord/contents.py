"""What a Discord message holds, as text and attachments."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from channelkit import Attachment
from channelkit_bridges.discord.settings import Json
from channelkit_bridges.unreadable import placeholder_for

VOICE_MESSAGE_FLAG = 1 << 13
# "Component Types", in Discord's documentation
BUTTON, TEXT_DISPLAY, SEPARATOR = 2, 10, 14
LAYOUTS = (1, 9, 17)
MEDIA = (11, 12, 13)
# What Discord's apps call a paste that is too long for a message.
LONG_PASTE = "message.txt"
LARGEST_DOWNLOAD_BYTES = 100 << 20

MENTION = re.compile(r"<@[!&]?(\d+)>")
_ONLY_NAMED = ("activity", "call", "shared_client_theme", "role_subscription_data", "purchase_notification")


def text(raw: Json, names: Mapping[str, str], *, embeds: bool) -> str:
    """`names` are for mentions, by ID. Beside the sender's own words, forwarded ones are marked."""
    own = _words(raw, names, embeds=embeds)
    forwarded = [_words(each, names, embeds=True) for each in _snapshots(raw)]
    return "\n".join([own, *map(as_forwarded, forwarded)] if own else forwarded)


def as_forwarded(words: str) -> str:
    return "\n".join(("(forwarded)", *(f"> {line}" for line in words.splitlines())))


def files_of(raw: Json) -> list[Json]:
    return [file for part in (raw, *_snapshots(raw)) for file in part.get("attachments", ())]


def attachments(raw: Json) -> Iterator[Attachment]:
    is_voice = any(part.get("flags", 0) & VOICE_MESSAGE_FLAG for part in (raw, *_snapshots(raw)))
    for file in files_of(raw):
        size, mime = file["size"], (file.get("content_type") or "").partition(";")[0]
        kind = Attachment.kind_of(mime)
        yield Attachment(
            # Not the link, which expires.
            file_id=f"{raw['channel_id']}-{raw['id']}-{file['id']}" if size <= LARGEST_DOWNLOAD_BYTES else "",
            kind="voice" if is_voice else kind,
            name=_name(file),
            mime=mime,
            size=size,
            pasted=file["filename"] == LONG_PASTE,
            problem=f"it is larger than {LARGEST_DOWNLOAD_BYTES >> 20} MiB" if size > LARGEST_DOWNLOAD_BYTES else "",
        )


def _name(file: Json) -> str:
    """When Discord takes characters out of a name, it keeps the original as the title."""
    suffix = PurePath(file["filename"]).suffix
    return str(file["title"].removesuffix(suffix) + suffix if file.get("title") else file["filename"])


def _snapshots(raw: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in raw.get("message_snapshots") or ()]


def _words(raw: Json, names: Mapping[str, str], *, embeds: bool) -> str:
    known = {user["id"]: user["username"] for user in raw.get("mentions", ())} | dict(names)
    content = MENTION.sub(
        lambda found: f"@{known[found[1]]}" if found[1] in known else found[0], raw.get("content") or ""
    )
    return "\n".join(filter(None, (content, *_embedded(raw.get("embeds", ()) if embeds else ()), *_extras(raw))))


def _embedded(embeds: Iterable[Json]) -> Iterator[str]:
    for embed in embeds:
        if embed.get("type", "rich") == "rich":
            yield from (embed.get("author", {}).get("name", ""), embed.get("title", ""), embed.get("url", ""))
            yield embed.get("description", "")
            yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields", ()))
            yield from (embed.get(part, {}).get("url", "") for part in ("image", "thumbnail", "video"))
            yield embed.get("footer", {}).get("text", "")


def _extras(raw: Json) -> Iterator[str]:
    yield from _displayed(raw.get("components", ()))
    yield from (f"(sticker {sticker['name']})" for sticker in raw.get("sticker_items", ()))
    if poll := raw.get("poll"):
        answers = " / ".join(_label(answer["poll_media"]) for answer in poll["answers"])
        yield f"(poll) {_label(poll['question'])}: {answers}"
    described = (file for file in raw.get("attachments", ()) if file.get("description"))
    yield from (f"({_name(file)}: {file['description']})" for file in described)
    yield from (placeholder_for(field) for field in _ONLY_NAMED if raw.get(field))


def _label(part: Json) -> str:
    emoji = (part.get("emoji") or {}).get("name")
    return " ".join(filter(None, (emoji, *map(part.get, ("text", "label", "description", "url")))))


def _displayed(components: Iterable[Json]) -> Iterator[str]:
    for component in components:
        if (kind := component["type"]) in LAYOUTS:
            yield from _displayed(filter(None, (*component.get("components", ()), component.get("accessory"))))
        elif kind == TEXT_DISPLAY:
            yield component["content"]
        elif kind == SEPARATOR:
            yield "---"
        elif kind == BUTTON:
            yield f"(button: {_label(component)})"
        elif kind in MEDIA:
            for item in component.get("items", [component]):
                yield f"(file: {_label(item | (item.get('media') or item.get('file') or {}))})"
        else:
            yield placeholder_for("a menu or another control")
