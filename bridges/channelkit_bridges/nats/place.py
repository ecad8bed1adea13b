"""A hub's own record of how far a consumer has come, and of what it has missed.

NATS moves a consumer past whatever is purged or ages out, and keeps no trace of that.
"""

import contextlib
import logging
from collections.abc import Iterable
from itertools import chain

from nats.js import api
from pydantic import BaseModel

from channelkit import Core, Unavailable
from channelkit_bridges.nats.envelope import REMOVED, STREAM
from channelkit_bridges.nats.link import Link

log = logging.getLogger(__name__)

# Long enough for someone who is away for a week.
LOSS_SHOWN_S = 7 * 86400
_REMEDY = "so events may be lost; redeliver them from their senders"


class _Record(BaseModel):
    known_at: float = 0
    """On the server's clock. A stream that was created later is another one."""
    through: int = 0
    """Each message up to this one is fetched, reported, or not for this hub."""
    gap_from: int = 0
    losses: dict[str, tuple[str, float]] = {}
    """By kind: the text, and until when it is shown."""


class Place:
    def __init__(self, name: str, link: Link, core: Core) -> None:
        self._key = f"place:{name}"
        self._link = link
        self._core = core
        self._record = _Record.model_validate(core.recall(self._key, {}))
        self._saved = self._record.model_dump()
        self._accounted: set[int] = set()
        """Like `through`, for single messages past it."""
        self._holes = 0
        self._show()

    def took(self, seq: int) -> None:
        self._accounted.add(seq)

    def note_loss(self, kind: str, text: str) -> None:
        log.warning(text)
        self._record.losses[kind] = text, self._core.monotonic() + LOSS_SHOWN_S
        self._show()

    async def review(self, stream: api.StreamInfo, consumer: api.ConsumerInfo) -> None:
        """`stream` must have been read before `consumer`."""
        record, created = self._record, stream.created.timestamp() if stream.created else 0
        # A cluster's new leader can be behind for a moment.
        went_back = stream.state.last_seq < record.through and stream.config.num_replicas == 1
        if created > record.known_at or went_back:
            if record.known_at:
                self.note_loss("replaced", f"the stream was replaced, or went back to an earlier copy, {_REMEDY}")
            record.known_at = max(created, consumer.created.timestamp())
            record.through = max(stream.state.first_seq - 1, 0)
            self._accounted, self._holes = set(), stream.state.num_deleted or 0
        if record.through < stream.state.last_seq:
            # After `consumer` was read, since a purge also makes it look caught up.
            await self._look_for_gap()
            floor = consumer.ack_floor.stream_seq if consumer.ack_floor else 0
            waiting = consumer.num_pending or consumer.num_ack_pending
            record.through = max(record.through, floor if waiting else stream.state.last_seq)
        await self.save()

    async def save(self) -> None:
        record = self._record
        while record.through + 1 in self._accounted:
            record.through += 1
        self._accounted = {seq for seq in self._accounted if seq > record.through}
        if (changed := record.model_dump()) != self._saved:
            with contextlib.suppress(Unavailable):  # The next review tries again.
                await self._core.remember(self._key, changed)
                self._saved = changed

    async def _look_for_gap(self) -> None:
        record, state = self._record, (await self._link.js.stream_info(STREAM)).state
        if state.first_seq > record.through + 1 or (state.num_deleted or 0) > self._holes:
            info = await self._link.call(f"STREAM.INFO.{STREAM}", deleted_details=True, subjects_filter=f"{REMOVED}.*")
            state = api.StreamState.from_response(info["state"])
            head = range(record.through + 1, state.first_seq)
            holes = sorted(seq for seq in state.deleted or () if seq > record.through)

            def first_missed(gone: Iterable[int]) -> int:
                swept = state.subjects or {}
                return next((seq for seq in gone if seq not in self._accounted and f"{REMOVED}.{seq}" not in swept), 0)

            if first := first_missed(chain(head, holes)):
                self._note_gap(first, first_missed(chain(reversed(holes), reversed(head))))
            record.through = max(record.through, state.first_seq - 1)
            self._accounted.update(holes)
        self._holes = state.num_deleted or 0

    def _note_gap(self, first: int, last: int) -> None:
        record = self._record
        # A backlog ages out bit by bit, and is still one gap.
        if record.losses.get("gap", ("", 0))[1] > self._core.monotonic():
            first = min(first, record.gap_from)
        record.gap_from = first
        gap = f"messages were purged or aged out before this hub fetched them (first {first}, last {last})"
        self.note_loss("gap", f"{gap}, {_REMEDY}")

    def _show(self) -> None:
        for kind, (text, until) in self._record.losses.items():
            if (left_s := until - self._core.monotonic()) > 0:
                self._core.report(text, topic=f"{self._key} {kind}", for_s=left_s)
