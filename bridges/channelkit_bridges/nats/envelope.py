"""An event as it lies in the stream: one line of JSON, then its text, then its original body.

Edges and hubs upgrade at different times. A reader ignores keys that it does not know, and any other change to this
format needs new subjects.
"""

import contextlib
import hashlib
import json
import re
import secrets
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from channelkit import Message, Rejected
from channelkit_bridges.nats.settings import NatsSettings, Source

STREAM = "channelkit"
EVENTS = "channelkit.events"
PARTS = "channelkit.parts"
SUBJECTS = (f"{EVENTS}.*", f"{PARTS}.>")
STORED = f"{PARTS}.stored"
"""`.<event ID>` holds the sequence of an event that came in parts."""
REMOVED = f"{PARTS}.removed"
"""`.<sequence>` says that the message there was a part that no event stood for."""
PARTS_HEADER = "Channelkit-Parts"
"""`<SHA-256> <count>`, on an empty message that stands for an envelope too large for one."""
ROUTE_PREFIX = "route:"
# A 25 MiB body can triple as UTF-8, and be both the text and the original.
LARGEST_ENVELOPE_BYTES = 160 * 1024 * 1024


def token(name: str) -> str:
    """A name as one part of a subject, or of a consumer's name."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"={found[0].encode().hex()}", name) or "="


def subject_of(sender: str) -> str:
    return f"{EVENTS}.{token(sender.removeprefix(ROUTE_PREFIX))}"


class Head(BaseModel):
    """All that the stream can say about an event. It names no chat, session or instruction."""

    id: str = Field(pattern=r"^[0-9a-f]{32}$")
    sender: str = Field(min_length=1, max_length=1000)
    sender_name: str = ""
    title: str = ""
    cause: str = ""
    meta: dict[str, Any] = Field(default_factory=dict)
    other_ids: tuple[str, ...] = Field((), max_length=100)
    text_bytes: int = Field(ge=0)


@dataclass(frozen=True, slots=True)
class Envelope:
    id: str
    subject: str
    data: bytes

    @classmethod
    def of(cls, message: Message) -> Self:
        """Raises `Rejected` for what `read` would not take."""
        keys = message.dedupe_keys or (message.id or secrets.token_hex(),)
        first, *others = (hashlib.sha256(_utf8(f"{message.sender}\x1f{key}")).hexdigest()[:32] for key in keys)
        text = _utf8(message.text)
        head = {
            "id": first,
            "sender": message.sender,
            "sender_name": message.sender_name,
            "title": message.title,
            "cause": message.cause,
            "meta": dict(message.meta),
            "other_ids": others,
            "text_bytes": len(text),
            # Parts are named by their body's digest. So no two requests share any, and each may remove its own.
            "nonce": secrets.token_hex(8),
        }
        line = _utf8(json.dumps(head, ensure_ascii=False, separators=(",", ":"), default=str))
        data = b"".join((line, b"\n", text, _utf8(message.original)))
        with contextlib.suppress(ValidationError):
            if len(data) <= LARGEST_ENVELOPE_BYTES and Head.model_validate_json(line):
                return cls(first, subject_of(message.sender), data)
        raise Rejected("the event, or a field of it, is larger than a hub accepts")


def read(subject: str, data: bytes, sent_at: float, settings: NatsSettings) -> Message:
    """An alert, handled as this hub's own settings say. Raises `Rejected` if the edge did not write it."""
    line, _, body = data.partition(b"\n")
    try:
        head = Head.model_validate_json(line)
        text, original = body[: head.text_bytes].decode(), body[head.text_bytes :].decode()
    except (ValidationError, UnicodeDecodeError):
        raise Rejected("it is not in the edge's format") from None
    if subject != subject_of(head.sender) or head.text_bytes > len(body):
        raise Rejected("it does not match its subject or its length")
    route = head.sender.removeprefix(ROUTE_PREFIX) if head.sender.startswith(ROUTE_PREFIX) else None
    handling = (settings.routes.get(route) if route else settings.senders.get(head.sender)) or Source()
    message = Message(
        text,
        head.sender,
        id=head.id,
        dedupe_keys=(head.id, *head.other_ids),
        sender_name=head.sender_name,
        sent_at=sent_at,
        meta=head.meta | {"route": route},
        title=head.title,
        cause=head.cause,
        original=original,
        bot=True,
        digest_key=head.sender if (settings.digest if handling.digest is None else handling.digest) else "",
    )
    return handling.applied_to(message)


def _utf8(text: str) -> bytes:
    # A JSON body can hold half a surrogate pair.
    return text.encode(errors="replace")
