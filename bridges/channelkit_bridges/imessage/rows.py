"""What the database's rows mean. Apple does not document them, so a column that is missing counts as empty."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from channelkit import Attachment, Room
from channelkit_bridges.imessage import attributes, typedstream
from channelkit_bridges.unreadable import placeholder_for

Columns = dict[str, Any]

APPLE_EPOCH = 978_307_200
DIRECT, GROUP = 45, 43
# Since macOS 26, a chat's GUID starts with this instead of its service.
ANY_SERVICE = "any"

_ATTACHMENT_MARK = "\ufffc"
_LINK_PREVIEW = "com.apple.messages.URLBalloonProvider"


@dataclass(frozen=True, slots=True)
class Conversation:
    guid: str
    style: int | None
    members: tuple[str, ...]
    service: str

    @property
    def room(self) -> Room | None:
        """A chat of an unknown kind is a room, which needs a listing of its own."""
        return None if self.style == DIRECT else Room(self.guid)

    @property
    def partner(self) -> str:
        return self.members[0] if self.members else ""

    @property
    def is_sms(self) -> bool:
        return self.service in ("SMS", "RCS")

    def is_called(self, guid: str) -> bool:
        """Also by the GUID that it had before macOS 26. A direct chat's service says how a reply would travel."""
        service, _, rest = guid.partition(";")
        renamed = self.guid == f"{ANY_SERVICE};{rest}" and (self.style != DIRECT or service == self.service)
        return guid == self.guid or renamed


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    number: int
    guid: str
    text: str | None
    """None when it cannot be decoded."""
    shown: str
    """`text` for Claude, with its subject and the formatting that changes its meaning."""
    at: float
    edited_at: float
    from_me: bool
    is_imessage: bool
    is_written: bool
    """False for a tapback, a sticker on a message, or a notice such as a change of name."""
    handle: str
    chat: Conversation | None
    """None until Messages has linked the row to its chat."""
    files: tuple[Attachment, ...]
    lacks_files: bool
    """It has attachments that Messages has not linked yet."""
    replies_to: str
    is_link_preview: bool
    sent_as: str
    """For an iMessage of the owner's: which of their addresses it went out from."""


def read_row(columns: Columns, files: list[Columns], chat: Conversation | None) -> Row:
    text, blob = columns.get("text"), columns.get("attributedBody")
    blob = blob if isinstance(blob, bytes) else b""
    if not (text and isinstance(text, str)):
        text = typedstream.text_of(blob) if blob else ""
    body, app = attributes.read(text or "", blob), str(columns.get("balloon_bundle_id") or "")
    attachments = tuple(_attachment(file) for file in files if not _is_link_preview(file))
    if len(attachments) == 1 and (columns.get("is_audio_message") or body.transcript):
        attachments = (replace(attachments[0], kind="voice", transcript=body.transcript),)
    return Row(
        number=columns["row_id"],
        guid=columns["guid"],
        text=text and text.replace(_ATTACHMENT_MARK, ""),
        shown=_shown(body.marked, columns.get("subject"), app),
        at=_unix_time(columns.get("date")),
        edited_at=_unix_time(columns["date_edited"]) if columns.get("date_edited") else 0,
        from_me=bool(columns.get("is_from_me")),
        is_imessage=columns.get("service") == "iMessage",
        is_written=not (columns.get("associated_message_type") or columns.get("item_type")),
        handle=columns["sender_handle"] or "",
        chat=chat,
        files=attachments,
        lacks_files=bool(columns.get("cache_has_attachments") and not files and app != _LINK_PREVIEW),
        replies_to=columns.get("thread_originator_guid") or "",
        is_link_preview=app == _LINK_PREVIEW,
        sent_as=sending_address(columns),
    )


def _shown(text: str, subject: object, app: str) -> str:
    text = text.replace(_ATTACHMENT_MARK, "")
    if app not in ("", _LINK_PREVIEW):  # Such as a poll or a drawing. U+FFFD stands for it in the text.
        text = placeholder_for(f"made with {app.rpartition(':')[2]}") + " " + text.replace("\ufffd", "")
    return "\n".join(part for part in (str(subject or ""), text) if part.strip())


def _is_link_preview(file: Columns) -> bool:
    return str(file.get("transfer_name")).endswith(".pluginPayloadAttachment")


def _attachment(file: Columns) -> Attachment:
    mime, size = file.get("mime_type") or "", file.get("total_bytes") or 0
    kind = Attachment.kind_of(mime)
    name = file.get("transfer_name") or Path(file.get("filename") or "").name
    return Attachment(file_id=str(file["row_id"]), kind=kind, name=name, mime=mime, size=size)


def _unix_time(date: Any) -> float:
    """Nanoseconds since 2001, or seconds before macOS 10.13."""
    return APPLE_EPOCH + (date / 1e9 if date > 1e11 else date) if isinstance(date, int | float) else APPLE_EPOCH


def addresses_in(written: Iterable[str]) -> tuple[str, ...]:
    bare = (re.sub(r"^([a-z]|tel|mailto):", "", each.lower()) for each in written)
    return tuple(dict.fromkeys(address for address in bare if "@" in address or address.startswith("+")))


def sending_address(columns: Columns) -> str:
    is_vouched = columns.get("is_from_me") and columns.get("service") == "iMessage"
    return "".join(addresses_in([str(columns.get("destination_caller_id"))])) if is_vouched else ""
