"""Publishes the events that the edge has accepted to the NATS stream.

A sender is told that its event is accepted only after JetStream has acknowledged it. An event that is too large for one
NATS message is stored in parts. nats/envelope.py describes the format.
"""

import contextlib
import hashlib
import secrets
import time
from dataclasses import dataclass, field

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NoStreamResponseError

from channelkit import Message, Receipt
from channelkit_bridges.edge import stream
from channelkit_bridges.edge.connection import ATTEMPT_S, StreamConnection
from channelkit_bridges.edge.sweeper import PartSweeper
from channelkit_bridges.nats.envelope import PARTS_HEADER, PARTS_PREFIX, STORED_PREFIX, STREAM, Envelope
from channelkit_bridges.nats.link import NATS_FAILURES

LARGEST_PART_BYTES = 128 * 1024
"""The size above which an event is split. It is small enough that a hub on a slow line gets a whole batch in time."""
HEADER_ROOM_BYTES = 256
"""The allowance for a message's NATS headers, which count towards the server's `max_payload` and the stream's size."""


@dataclass(slots=True)
class _Publication:
    """One NATS message to be published. Every attempt carries the same ID, so JetStream stores it only once."""

    subject: str
    data: bytes
    id: str
    headers: dict[str, str] = field(default_factory=dict)
    may_be_stored: bool = False
    """Whether one of these attempts stored the message, or may have. A copy from an earlier request does not count."""
    unconfirmed_since: float = 0
    """When JetStream first called this ID a duplicate of a message that is not in the stream, or 0."""

    async def attempt(self, js: JetStreamContext) -> int | None:
        """Publishes once, and returns the sequence number of this message or of the one that it repeats.

        Returns None if it has to be tried again.
        """
        headers = self.headers | {api.Header.MSG_ID.value: self.id}
        # If no answer comes, the message may have been stored all the same. Only an answer can rule that out.
        may_be_stored_already = self.may_be_stored
        self.may_be_stored = True
        try:
            ack = await js.publish(self.subject, self.data, stream=STREAM, headers=headers)
        except (APIError, NoStreamResponseError):
            self.may_be_stored = may_be_stored_already
            raise
        if not ack.duplicate:
            return ack.seq
        self.may_be_stored = may_be_stored_already
        if ack.seq and await stream.find_message(js, seq=ack.seq):
            return ack.seq
        # JetStream calls this a duplicate, but the original is not in the stream. If the answer has a sequence number,
        # the original was purged. If it has none, a cluster has yet to commit the original, or never will: nats-server
        # 2.10 keeps answering so for a message that it refused. So a purge, or a long enough wait, calls for a new ID.
        # A second copy does no harm, because hubs recognise repeats by the ID inside the envelope.
        self.unconfirmed_since = self.unconfirmed_since or time.monotonic()
        if ack.seq or time.monotonic() > self.unconfirmed_since + ATTEMPT_S:
            self.id = secrets.token_hex(16)
            self.unconfirmed_since = 0
        return None


class EventPublisher:
    """Stores each message in the stream, whole or in parts, and says whether it was new or a repeat."""

    def __init__(self, connection: StreamConnection, sweeper: PartSweeper) -> None:
        self._connection = connection
        self._sweeper = sweeper

    async def store(self, message: Message) -> Receipt:
        """Returns once JetStream has the message.

        Raises `Unavailable` if NATS is down or the stream is full, and `Rejected` if the message is too large.
        """
        envelope = Envelope.of(message)
        part_bytes = min(LARGEST_PART_BYTES, self._connection.link.client.max_payload - HEADER_ROOM_BYTES)
        if len(envelope.data) <= part_bytes:
            event = _Publication(envelope.subject, envelope.data, envelope.id)
            await self._connection.retry(event.attempt)
            is_new = event.may_be_stored
        else:
            is_new = await self._store_in_parts(envelope, part_bytes)
        return Receipt("accepted" if is_new else "duplicate", envelope.id)

    async def _store_in_parts(self, envelope: Envelope, part_bytes: int) -> bool:
        """Publishes the parts of a large envelope, then the event that names them. Returns whether the event is new.

        The event comes last so that no hub learns of it before all its parts are there.
        """
        connection = self._connection
        data = envelope.data
        offsets = range(0, len(data), part_bytes)
        if await connection.retry(lambda js: _is_already_stored(js, envelope)):
            return False
        needed_bytes = len(data) + (len(offsets) + 1) * HEADER_ROOM_BYTES
        if needed_bytes > await connection.retry(stream.free_bytes):
            connection.refuse_as_full(f"no room for a body of {len(data):,} bytes")
        digest = hashlib.sha256(data).hexdigest()
        event = _Publication(envelope.subject, b"", envelope.id, {PARTS_HEADER: f"{digest} {len(offsets)}"})
        try:
            for number, offset in enumerate(offsets):
                part_id = f"{digest}.{number}"
                part = _Publication(f"{PARTS_PREFIX}.{part_id}", data[offset : offset + part_bytes], part_id)
                await connection.retry(part.attempt)
            seq = await connection.retry(event.attempt)
        finally:
            # If the event failed, or turned out to be a repeat, nothing refers to these parts.
            if not event.may_be_stored:
                self._sweeper.add(digest)
        # This marker is for `_is_already_stored`. If it is lost, a repeat of the event only costs more work.
        with contextlib.suppress(*NATS_FAILURES):
            await connection.link.js.publish(f"{STORED_PREFIX}.{envelope.id}", b"%d" % seq, ATTEMPT_S)
        return event.may_be_stored


async def _is_already_stored(js: JetStreamContext, envelope: Envelope) -> bool:
    """Returns whether an earlier request stored this event in parts, and it is still in the stream.

    JetStream itself would recognise the repeat only at its last message, after all the parts had taken up room.
    """
    marker = await stream.find_message(js, subject=f"{STORED_PREFIX}.{envelope.id}")
    if not (marker and marker.data and marker.data.isdigit()):
        return False
    return await stream.find_message(js, seq=int(marker.data)) is not None
