"""Turns the columns of Messages' database into objects: `MessageRow` for a message, and `IMessageChat` for a chat.

`chat_db.py` calls it for every row that it reads. Apple does not document the schema, so a missing column is treated as
empty.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from channelkit import Attachment, Room
from channelkit_bridges.imessage import attributed_body
from channelkit_bridges.unreadable import placeholder_for

Columns = dict[str, Any]
"""One row of a query's result, by column name."""

APPLE_EPOCH = 978_307_200
"""The Unix time of the start of 2001, from which the database's dates count."""
DIRECT, GROUP = 45, 43
"""The values of `chat.style` for a one-to-one chat and for a group."""
# Since macOS 26, a chat's GUID starts with this instead of the name of its service.
ANY_SERVICE = "any"

_ATTACHMENT_MARK = "\ufffc"
"""Messages puts this character in a text where an attachment belongs."""
_LINK_PREVIEW = "com.apple.messages.URLBalloonProvider"
"""The `balloon_bundle_id` of a row that holds a link's preview."""


@dataclass(frozen=True, slots=True)
class IMessageChat:
    """A direct chat or a group in Messages."""

    guid: str
    """The chat's ID, such as `iMessage;-;+15550100001` for a direct chat or `iMessage;+;chat123` for a group."""
    style: int | None
    """This is `DIRECT`, `GROUP`, or a value that the bridge does not know."""
    members: tuple[str, ...]
    """The handles (phone numbers or e-mail addresses) of the people whom the chat reaches."""
    service: str
    """How messages travel in the chat, such as `iMessage` or `SMS`."""

    @property
    def room(self) -> Room | None:
        """Returns the chat as a room, or None if it is a direct chat.

        A chat of an unknown style counts as a room, so it is allowed only if access.json lists it.
        """
        return None if self.style == DIRECT else Room(self.guid)

    @property
    def partner(self) -> str:
        """Returns the handle of the other person in a direct chat."""
        return self.members[0] if self.members else ""

    @property
    def is_sms(self) -> bool:
        return self.service in ("SMS", "RCS")

    def matches_guid(self, guid: str) -> bool:
        """Returns whether `guid` is this chat's GUID, or the one that it had before macOS 26.

        For a direct chat, the service in an older GUID must match too, because it says how a reply would travel.
        """
        service, _, rest = guid.partition(";")
        renamed = self.guid == f"{ANY_SERVICE};{rest}" and (self.style != DIRECT or service == self.service)
        return guid == self.guid or renamed


@dataclass(frozen=True, slots=True, kw_only=True)
class MessageRow:
    """One row of the `message` table, with its chat and its attachments."""

    number: int
    """The row's ROWID, which rises with each new row."""
    guid: str
    text: str | None
    """The plain text, or None if it cannot be decoded."""
    shown: str
    """The text that Claude gets. It includes the subject, and any formatting that changes the meaning."""
    at: float
    """The message's date, as Unix time."""
    edited_at: float
    """The Unix time of the latest edit, or 0 if there was none."""
    from_me: bool
    is_imessage: bool
    is_written: bool
    """False for a tapback, a sticker on a message, or a system message such as a group's change of name."""
    handle: str
    """The phone number or e-mail address of the sender of an incoming row."""
    chat: IMessageChat | None
    """None until Messages has linked the row to its chat."""
    files: tuple[Attachment, ...]
    lacks_files: bool
    """True if the message has attachments that Messages has not linked to it yet."""
    replies_to: str
    """The GUID of the message that this one replies to, if any."""
    is_link_preview: bool
    sent_as: str
    """The address from which the owner sent this iMessage. It is empty for every other row."""


def read_row(columns: Columns, files: list[Columns], chat: IMessageChat | None) -> MessageRow:
    """Builds a `MessageRow` from the columns of a message and those of its attachments."""
    text = columns.get("text")
    blob = columns.get("attributedBody")
    blob = blob if isinstance(blob, bytes) else b""
    if not (text and isinstance(text, str)):
        text = attributed_body.text_of(blob) if blob else ""
    body = attributed_body.read_formatting(text or "", blob)
    app = str(columns.get("balloon_bundle_id") or "")
    attachments = tuple(_attachment(file) for file in files if not _is_link_preview(file))
    if len(attachments) == 1 and (columns.get("is_audio_message") or body.transcript):
        attachments = (replace(attachments[0], kind="voice", transcript=body.transcript),)
    return MessageRow(
        number=columns["row_id"],
        guid=columns["guid"],
        text=None if text is None else text.replace(_ATTACHMENT_MARK, ""),
        shown=_shown_text(body.text, columns.get("subject"), app),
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


def _shown_text(text: str, subject: object, app: str) -> str:
    """Returns the subject and the text. If an iMessage app made the message, a note names that app."""
    text = text.replace(_ATTACHMENT_MARK, "")
    if app not in ("", _LINK_PREVIEW):
        # The app's content, such as a poll or a drawing, appears in the text as U+FFFD.
        text = placeholder_for(f"made with {app.rpartition(':')[2]}") + " " + text.replace("\ufffd", "")
    return "\n".join(part for part in (str(subject or ""), text) if part.strip())


def _is_link_preview(file: Columns) -> bool:
    return str(file.get("transfer_name")).endswith(".pluginPayloadAttachment")


def _attachment(file: Columns) -> Attachment:
    mime = file.get("mime_type") or ""
    size = file.get("total_bytes") or 0
    kind = Attachment.kind_of(mime)
    name = file.get("transfer_name") or Path(file.get("filename") or "").name
    return Attachment(file_id=str(file["row_id"]), kind=kind, name=name, mime=mime, size=size)


def _unix_time(date: Any) -> float:
    """Converts a date from the database, which counts nanoseconds since 2001, or seconds before macOS 10.13."""
    if not isinstance(date, int | float):
        return APPLE_EPOCH
    return APPLE_EPOCH + (date / 1e9 if date > 1e11 else date)


def addresses_in(written: Iterable[str]) -> tuple[str, ...]:
    """Returns the distinct e-mail addresses and phone numbers in these values, without prefixes such as `tel:`."""
    bare = (re.sub(r"^([a-z]|tel|mailto):", "", each.lower()) for each in written)
    return tuple(dict.fromkeys(address for address in bare if "@" in address or address.startswith("+")))


def sending_address(columns: Columns) -> str:
    """Returns the address from which the owner sent an iMessage, or an empty string for any other row."""
    is_sent_imessage = columns.get("is_from_me") and columns.get("service") == "iMessage"
    return "".join(addresses_in([str(columns.get("destination_caller_id"))])) if is_sent_imessage else ""
