"""What a user or a caller may change about an event's delivery."""

from dataclasses import dataclass

from channelkit.api.errors import Rejected
from channelkit.store.event_rows import GivenUp
from channelkit.store.store import Store

# Claude may itself be waiting for that caller.
BLOCKED_CALLER_S = 60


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
        if not await self._store.commit(lambda: self._store.events.give_up(seqs, GivenUp.CANCELLED)):
            raise Rejected(f"{event_id} is not waiting: it is {event.state}")
        return event.state != "stored"

    async def hurry(self, event_id: str) -> None:
        if (event := self._store.events.find(event_id)) and event.state == "stored" and not event.push_by:
            await self._store.commit(lambda: self._store.events.hurry([event.seq], event.queued_at + BLOCKED_CALLER_S))

    def _covered_by(self, event_id: str) -> list[int]:
        if not (seqs := self._store.events.covered_by(event_id)):
            raise Rejected(f"there is no event {event_id}")
        return seqs
