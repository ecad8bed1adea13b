"""What a user or a script can do to a stored event: replay it, cancel it, or say that it waits for the answer."""

from dataclasses import dataclass
from functools import partial

from channelkit.api.errors import Rejected
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

# An event that a script waits for is held back this long at most for a turn to end. Claude may itself be waiting for
# that script.
BLOCKED_CALLER_S = 60
CALLER_NOTED_EVERY_S = 20
"""How often a waiting script's presence is written to the database."""


@dataclass(frozen=True, slots=True)
class EventActions:
    """Carries out those requests, for the `channelkit` command and for bridges. Each raises `Rejected` if it cannot."""

    _store: Store

    async def replay(self, event_id: str, *, only_if_needed: bool = False) -> None:
        """Queues an event for delivery again. The ID of an overview stands for all its alerts.

        With `only_if_needed`, it must be a failed event, so a request that arrives twice delivers it once.
        """
        seqs = self._covered_by(event_id)

        def queue_again() -> None:
            if only_if_needed and not all(map(self._store.failed_events.get, seqs)):
                raise Rejected(f"{event_id} has not failed, or has been dealt with since")
            self._store.events.replay(seqs, self._store.clock.steady())

        await self._store.commit(queue_again)

    async def cancel(self, event_id: str) -> bool:
        """Gives up on an event that Claude has not seen. Returns True if a session already has it, and may still read
        it.
        """
        seqs = self._covered_by(event_id)
        event = self._store.events.get(seqs[0])
        assert event
        if not await self._store.commit(lambda: self._store.events.give_up(seqs, "cancelled")):
            raise Rejected(f"{event_id} is not waiting: it is {event.outcome or event.state}")
        return event.state != "stored"

    async def hurry(self, event_id: str) -> None:
        """Records that a script waits for the event's answer, so that it gets a turn of its own, and soon.

        Call this each time that the script looks at the event. It writes to the database only now and then.
        """
        event = self._store.events.find(event_id)

        def note(event: EventRow) -> None:
            self._store.events.note_waiting_caller(event.seq)
            if not event.push_by:
                self._store.events.hurry([event.seq], event.queued_at + BLOCKED_CALLER_S)

        if not event:
            return
        if event.outcome:
            is_news = event.caller_seen_at < event.ended_at
        else:
            is_news = event.caller_seen_at < self._store.clock.steady() - CALLER_NOTED_EVERY_S
        if is_news:
            await self._store.commit(partial(note, event))

    def _covered_by(self, event_id: str) -> list[int]:
        seqs = self._store.events.covered_by(event_id)
        if not seqs:
            raise Rejected(f"there is no event {event_id}")
        return seqs
