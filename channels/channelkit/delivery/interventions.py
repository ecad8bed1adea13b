"""What a user or a caller may change about an event's delivery."""

from dataclasses import dataclass
from functools import partial

from channelkit.api.errors import Rejected
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

# Claude may itself be waiting for that caller.
BLOCKED_CALLER_S = 60
CALLER_NOTED_EVERY_S = 20


@dataclass(frozen=True, slots=True)
class Interventions:
    _store: Store

    async def replay(self, event_id: str) -> None:
        seqs = self._covered_by(event_id)
        await self._store.commit(lambda: self._store.events.replay(seqs, self._store.clock.steady()))

    async def cancel(self, event_id: str) -> bool:
        """Returns whether a session has it already, and so may still read it."""
        first, *_ = seqs = self._covered_by(event_id)
        event = self._store.events.get(first)
        assert event
        if not await self._store.commit(lambda: self._store.events.give_up(seqs, "cancelled")):
            raise Rejected(f"{event_id} is not waiting: it is {event.state}")
        return event.state != "stored"

    async def hurry(self, event_id: str) -> None:
        """A caller waits for the event's answer, so it gets a turn of its own, and waits only so long for one.

        Call this each time that the caller looks at the event. It stores only what is news.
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
        if not (seqs := self._store.events.covered_by(event_id)):
            raise Rejected(f"there is no event {event_id}")
        return seqs
