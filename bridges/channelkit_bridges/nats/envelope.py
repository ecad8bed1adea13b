"""The format in which the edge writes events to the NATS stream, and in which hubs read them.

An event is stored as an envelope: one line of JSON (the header), then the event's text, then the original request body.
It is published on `channelkit.events.<route or sender>`.

An envelope that is too large for one NATS message is split into parts, which are published on
`channelkit.parts.<SHA-256 of the envelope>.<number from 0>`. The event itself is then an empty message, whose
`Channelkit-Parts` header names the parts.

Edges and hubs are upgraded at different times. A reader therefore ignores keys that it does not know, and any other
change to this format needs new subjects.
"""

import hashlib
import json
import re
import secrets
from base64 import b64encode
from dataclasses import asdict, dataclass
from typing import Any, Self

from pydantic import Base64Bytes, BaseModel, Field, ValidationError

from channelkit import Attachment, Message, Rejected, Report
from channelkit_bridges.nats.settings import NatsSettings, NatsSourceSettings

STREAM = "channelkit"
EVENTS_PREFIX = "channelkit.events"
PARTS_PREFIX = "channelkit.parts"
SUBJECTS = (f"{EVENTS_PREFIX}.*", f"{PARTS_PREFIX}.>")
STORED_PREFIX = f"{PARTS_PREFIX}.stored"
"""`<this prefix>.<event ID>` holds the sequence number of an event that was stored in parts.

The edge looks there to recognise a repeat before it stores the parts again.
"""
REMOVED_PREFIX = f"{PARTS_PREFIX}.removed"
"""`<this prefix>.<sequence number>` says that the edge deleted that message, a part whose event was never stored.

Hubs look there so that they do not report the deletion as a gap.
"""
PARTS_HEADER = "Channelkit-Parts"
"""The NATS header of an event that is stored in parts. It holds `<SHA-256 of the envelope> <number of parts>`."""
ROUTE_PREFIX = "route:"
"""An event that came in on a webhook route has the sender `route:<name>`."""
LARGEST_ENVELOPE_BYTES = 160 * 1024 * 1024
"""A request body of 25 MiB can triple in size as UTF-8, and be stored twice: as the text and as the original."""


def subject_token(name: str) -> str:
    """Escapes a name so that it can be one token of a NATS subject, or a part of a consumer's name.

    Each unsafe character becomes `=` and its bytes in hex, so different names never give the same token.
    """
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"={found[0].encode().hex()}", name) or "="


def subject_of(sender: str) -> str:
    """Returns the subject on which the events of a sender or route are published."""
    return f"{EVENTS_PREFIX}.{subject_token(sender.removeprefix(ROUTE_PREFIX))}"


class EnvelopeFile(BaseModel):
    """A file that was posted with an event. It has no path, so the stream cannot name a file on a hub."""

    name: str
    mime: str
    base64: Base64Bytes


class EnvelopeHeader(BaseModel):
    """The line of JSON that starts an envelope.

    It has no field for a chat, a session or an instruction, so whoever writes to the stream cannot choose them.
    """

    id: str = Field(pattern=r"^[0-9a-f]{32}$")
    """A hash of the sender and the event's first deduplication key."""
    sender: str = Field(min_length=1, max_length=1000)
    sender_name: str = ""
    title: str = ""
    repo_id: str = ""
    cause: str = ""
    report: Report | None = None
    resolves: bool = False
    confirm_url: str = ""
    files: tuple[EnvelopeFile, ...] = Field((), max_length=100)
    meta: dict[str, Any] = Field(default_factory=dict)
    other_ids: tuple[str, ...] = Field((), max_length=100)
    """The same hashes for the event's other deduplication keys."""
    text_bytes: int = Field(ge=0)
    """The size in UTF-8 of the text that follows the header. Whatever comes after the text is the original body."""


@dataclass(frozen=True, slots=True)
class Envelope:
    """An event that is encoded for the stream, with its ID and the subject to publish it on."""

    id: str
    subject: str
    data: bytes

    @classmethod
    def of(cls, message: Message) -> Self:
        """Encodes a message. Raises `Rejected` if it is so large that a hub would not read it."""
        keys = message.dedupe_keys or (message.id or secrets.token_hex(),)
        # The sender is hashed with each key, so one sender's event is never taken for a repeat of another's.
        event_id, *other_ids = (hashlib.sha256(_utf8(f"{message.sender}\x1f{key}")).hexdigest()[:32] for key in keys)
        text = _utf8(message.text)
        header = {
            "id": event_id,
            "sender": message.sender,
            "sender_name": message.sender_name,
            "title": message.title,
            "repo_id": message.repo_id,
            "cause": message.cause,
            "report": asdict(message.report) if message.report else None,
            "resolves": message.resolves,
            "confirm_url": message.confirm_url,
            "files": [
                {"name": file.name, "mime": file.mime, "base64": b64encode(file.content or b"").decode()}
                for file in message.attachments
            ],
            "meta": dict(message.meta),
            "other_ids": other_ids,
            "text_bytes": len(text),
            # Parts are named by the digest of their envelope. The nonce gives each request a different digest, so the
            # edge can delete the parts of a failed request without touching those of an identical one.
            "nonce": secrets.token_hex(8),
        }
        line = _utf8(json.dumps(header, ensure_ascii=False, separators=(",", ":"), default=str))
        data = b"".join((line, b"\n", text, _utf8(message.original)))
        if len(data) > LARGEST_ENVELOPE_BYTES or not _is_valid_header(line):
            raise Rejected("the event, or a field of it, is larger than a hub accepts")
        return cls(event_id, subject_of(message.sender), data)


def read(subject: str, data: bytes, sent_at: float, settings: NatsSettings) -> Message:
    """Decodes an envelope into an alert, and applies this hub's own settings for its route or sender.

    Raises `Rejected` if the data is not in the format that the edge writes.
    """
    line, _, body = data.partition(b"\n")
    try:
        header = EnvelopeHeader.model_validate_json(line)
        text = body[: header.text_bytes].decode()
        original = body[header.text_bytes :].decode()
    except (ValidationError, UnicodeDecodeError):
        raise Rejected("it is not in the edge's format") from None
    if subject != subject_of(header.sender) or header.text_bytes > len(body):
        raise Rejected("its header does not match its subject or its length")
    route = header.sender.removeprefix(ROUTE_PREFIX) if header.sender.startswith(ROUTE_PREFIX) else None
    configured = settings.routes.get(route) if route else settings.senders.get(header.sender)
    handling = configured or NatsSourceSettings()
    may_digest = settings.digest if handling.digest is None else handling.digest
    message = Message(
        text,
        header.sender,
        id=header.id,
        dedupe_keys=(header.id, *header.other_ids),
        sender_name=header.sender_name,
        sent_at=sent_at,
        meta=header.meta | {"route": route},
        title=header.title,
        repo_id=header.repo_id,
        cause=header.cause,
        report=header.report,
        resolves=header.resolves,
        confirm_url=header.confirm_url,
        attachments=tuple(
            Attachment(kind=Attachment.kind_of(file.mime), name=file.name, mime=file.mime, content=file.base64)
            for file in header.files
        ),
        original=original,
        bot=True,
        digest_key=header.sender if may_digest else "",
    )
    return handling.applied_to(message)


def _is_valid_header(line: bytes) -> bool:
    try:
        EnvelopeHeader.model_validate_json(line)
    except ValidationError:
        return False
    return True


def _utf8(text: str) -> bytes:
    # Text that came from a JSON body can hold half of a surrogate pair, which UTF-8 cannot encode.
    return text.encode(errors="replace")
