"""Stores a message in JetStream, and returns only once JetStream has acknowledged it."""

import contextlib
import hashlib
import secrets
import time
from dataclasses import dataclass, field

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NoStreamResponseError

from channelkit import Message, Receipt
from channelkit_bridges.edge import stream
from channelkit_bridges.edge.connection import ATTEMPT_S, Connection
from channelkit_bridges.edge.sweeper import Sweeper
from channelkit_bridges.nats.envelope import PARTS_HEADER, PARTS_PREFIX, STORED_PREFIX, STREAM, Envelope
from channelkit_bridges.nats.link import NATS_FAILURES

# Small enough that a hub on a slow line gets a whole batch in time.
LARGEST_PART_BYTES = 128 * 1024
# Headers count towards the server's max_payload, and towards the stream's size.
HEADER_ROOM_BYTES = 256


@dataclass(slots=True)
class _Publication:
    """One message for the stream. Its attempts share an ID, so it is stored once."""

    subject: str
    data: bytes
    id: str
    headers: dict[str, str] = field(default_factory=dict)
    may_be_stored: bool = False
    """By one of these attempts, as opposed to an earlier request."""
    uncommitted_since: float = 0

    async def attempt(self, js: JetStreamContext) -> int | None:
        """Returns the sequence of this message, or of the one that it repeats."""
        headers = self.headers | {api.Header.MSG_ID.value: self.id}
        earlier, self.may_be_stored = self.may_be_stored, True
        try:
            ack = await js.publish(self.subject, self.data, stream=STREAM, headers=headers)
        except (APIError, NoStreamResponseError):
            self.may_be_stored = earlier
            raise
        self.may_be_stored = earlier or not ack.duplicate
        if not ack.duplicate or (ack.seq and await stream.find(js, seq=ack.seq)):
            return ack.seq
        # The server remembers the ID of a message that was purged. A cluster gives no sequence for one that is not
        # yet committed, and 2.10 does so for good if it was refused. Hubs go by the ID inside the envelope.
        self.uncommitted_since = self.uncommitted_since or time.monotonic()
        if ack.seq or time.monotonic() > self.uncommitted_since + ATTEMPT_S:
            self.id, self.uncommitted_since = secrets.token_hex(16), 0
        return None


class Publisher:
    def __init__(self, connection: Connection, sweeper: Sweeper) -> None:
        self._connection = connection
        self._sweeper = sweeper

    async def store(self, message: Message) -> Receipt:
        """Raises `Unavailable`, or `Rejected` for what no hub would read."""
        envelope = Envelope.of(message)
        size = min(LARGEST_PART_BYTES, self._connection.link.client.max_payload - HEADER_ROOM_BYTES)
        if len(envelope.data) <= size:
            event = _Publication(envelope.subject, envelope.data, envelope.id)
            await self._connection.ask(event.attempt)
            is_new = event.may_be_stored
        else:
            is_new = await self._store_in_parts(envelope, size)
        return Receipt("accepted" if is_new else "duplicate", envelope.id)

    async def _store_in_parts(self, envelope: Envelope, size: int) -> bool:
        """Returns whether it is new. The event comes last, so no hub learns of a body that is not all there."""
        ask, data, starts = self._connection.ask, envelope.data, range(0, len(envelope.data), size)
        if await ask(lambda js: _is_stored(js, envelope)):
            return False
        if len(data) + (len(starts) + 1) * HEADER_ROOM_BYTES > await ask(stream.room_bytes):
            self._connection.refuse_as_full(f"no room for a body of {len(data):,} bytes")
        digest = hashlib.sha256(data).hexdigest()
        event = _Publication(envelope.subject, b"", envelope.id, {PARTS_HEADER: f"{digest} {len(starts)}"})
        try:
            for number, start in enumerate(starts):
                part = f"{digest}.{number}"
                await ask(_Publication(f"{PARTS_PREFIX}.{part}", data[start : start + size], part).attempt)
            seq = await ask(event.attempt)
        finally:
            if not event.may_be_stored:
                self._sweeper.add(digest)
        with contextlib.suppress(*NATS_FAILURES):  # It only spares a repeat the work.
            await self._connection.link.js.publish(f"{STORED_PREFIX}.{envelope.id}", b"%d" % seq, ATTEMPT_S)
        return event.may_be_stored


async def _is_stored(js: JetStreamContext, envelope: Envelope) -> bool:
    """JetStream itself recognises a repeat only at the event, when all the parts have taken their room."""
    note = await stream.find(js, subject=f"{STORED_PREFIX}.{envelope.id}")
    return bool(note and note.data and note.data.isdigit() and await stream.find(js, seq=int(note.data)))
