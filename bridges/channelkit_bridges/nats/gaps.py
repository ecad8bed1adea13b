"""Detects gaps: messages that left the NATS stream before this hub had fetched them.

NATS moves a consumer past any message that is purged or ages out, and keeps no trace of that. So the hub saves its own
record of how far each consumer has come, and the nats bridge compares that record with the stream between pulls.
Messages are identified by their sequence numbers in the stream.
"""

import contextlib
import logging
from collections.abc import Iterable
from itertools import chain

from nats.js import api
from pydantic import BaseModel

from channelkit import Core, Unavailable
from channelkit_bridges.nats.envelope import REMOVED_PREFIX, STREAM
from channelkit_bridges.nats.link import NatsLink

log = logging.getLogger(__name__)

LOSS_SHOWN_S = 7 * 86400
"""How long `status` shows a loss. Someone who is away for a week should still see it."""
_REMEDY = "so events may be lost; redeliver them from their senders"


class _ConsumerProgress(BaseModel):
    """What the hub saves about one consumer. The names of the fields are keys in the hub's database."""

    known_at: float = 0
    """A time, on the server's clock, at which the stream existed. A stream created later must be a replacement."""
    through: int = 0
    """Every message up to this sequence number has been fetched, was reported as lost, or is not for this hub."""
    gap_from: int = 0
    """The sequence number at which the last reported gap starts."""
    losses: dict[str, tuple[str, float]] = {}
    """For each kind of loss, the latest message about it and the time until which `status` shows that."""


class GapTracker:
    """Follows the progress of one consumer, and reports lost events in the log and in `status`."""

    def __init__(self, consumer_name: str, link: NatsLink, core: Core) -> None:
        self._key = f"place:{consumer_name}"
        self._link = link
        self._core = core
        self._progress = _ConsumerProgress.model_validate(core.recall(self._key, {}))
        self._saved = self._progress.model_dump()
        self._accounted_for: set[int] = set()
        """The messages after `_progress.through` that have been fetched, or whose deletion has been examined."""
        self._deleted_count = 0
        """How many messages were missing from the middle of the stream when it was last examined."""
        self._show_losses()

    def mark_fetched(self, seq: int) -> None:
        self._accounted_for.add(seq)

    def report_loss(self, kind: str, text: str) -> None:
        """Logs a loss, and shows it in `status` in place of any earlier loss of the same kind."""
        log.warning(text)
        self._progress.losses[kind] = text, self._core.monotonic() + LOSS_SHOWN_S
        self._show_losses()

    async def update(self, stream: api.StreamInfo, consumer: api.ConsumerInfo) -> None:
        """Reports a gap or a replaced stream, and then advances and saves the consumer's progress.

        `stream` must have been read before `consumer`. Otherwise a message that arrived between the two would count as
        fetched.
        """
        progress = self._progress
        created_at = stream.created.timestamp() if stream.created else 0
        # In a cluster this proves nothing, because a new leader can be behind for a moment.
        went_back = stream.state.last_seq < progress.through and stream.config.num_replicas == 1
        if created_at > progress.known_at or went_back:
            if progress.known_at:
                self.report_loss("replaced", f"the stream was replaced, or went back to an earlier copy, {_REMEDY}")
            # This stream is new to the hub, so whatever has already left it does not count as a gap.
            progress.known_at = max(created_at, consumer.created.timestamp())
            progress.through = max(stream.state.first_seq - 1, 0)
            self._accounted_for = set()
            self._deleted_count = stream.state.num_deleted or 0
        if progress.through < stream.state.last_seq:
            # This reads the stream again, because a purge just before `consumer` was read makes that look caught up.
            await self._look_for_gap()
            acknowledged_through = consumer.ack_floor.stream_seq if consumer.ack_floor else 0
            is_caught_up = not (consumer.num_pending or consumer.num_ack_pending)
            progress.through = max(progress.through, stream.state.last_seq if is_caught_up else acknowledged_through)
        await self.save()

    async def save(self) -> None:
        """Advances the progress past the messages that are accounted for, and saves it if it has changed."""
        progress = self._progress
        while progress.through + 1 in self._accounted_for:
            progress.through += 1
        self._accounted_for = {seq for seq in self._accounted_for if seq > progress.through}
        current = progress.model_dump()
        if current != self._saved:
            with contextlib.suppress(Unavailable):  # The next `update` tries again.
                await self._core.remember(self._key, current)
                self._saved = current

    async def _look_for_gap(self) -> None:
        """Reports messages that have left the stream unfetched, whether from its start or from its middle."""
        progress = self._progress
        state = (await self._link.js.stream_info(STREAM)).state
        if state.first_seq > progress.through + 1 or (state.num_deleted or 0) > self._deleted_count:
            info = await self._link.request_api(
                f"STREAM.INFO.{STREAM}", deleted_details=True, subjects_filter=f"{REMOVED_PREFIX}.*"
            )
            state = api.StreamState.from_response(info["state"])
            gone_from_start = range(progress.through + 1, state.first_seq)
            gone_from_middle = sorted(seq for seq in state.deleted or () if seq > progress.through)
            # When the edge deletes an unused part of a large event, it says so on one of these subjects.
            removal_subjects = state.subjects or {}

            def first_lost(gone: Iterable[int]) -> int:
                """Returns the first of these messages that was neither fetched nor deleted by the edge, or 0."""
                for seq in gone:
                    if seq not in self._accounted_for and f"{REMOVED_PREFIX}.{seq}" not in removal_subjects:
                        return seq
                return 0

            first = first_lost(chain(gone_from_start, gone_from_middle))
            if first:
                last = first_lost(chain(reversed(gone_from_middle), reversed(gone_from_start)))
                self._report_gap(first, last)
            progress.through = max(progress.through, state.first_seq - 1)
            self._accounted_for.update(gone_from_middle)
        self._deleted_count = state.num_deleted or 0

    def _report_gap(self, first: int, last: int) -> None:
        progress = self._progress
        # A backlog ages out a little at a time, so a gap that is still being shown is extended, not replaced.
        _, shown_until = progress.losses.get("gap", ("", 0))
        if shown_until > self._core.monotonic():
            first = min(first, progress.gap_from)
        progress.gap_from = first
        gap = f"messages were purged or aged out before this hub fetched them (first {first}, last {last})"
        self.report_loss("gap", f"{gap}, {_REMEDY}")

    def _show_losses(self) -> None:
        for kind, (text, shown_until) in self._progress.losses.items():
            left_s = shown_until - self._core.monotonic()
            if left_s > 0:
                self._core.report(text, topic=f"{self._key} {kind}", for_s=left_s)
