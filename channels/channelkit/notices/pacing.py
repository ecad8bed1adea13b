"""Keeps a run of notices from becoming a flood. After a few in a row, an audience gets longer and longer pauses."""

from dataclasses import dataclass

from channelkit.store.store import Store


@dataclass(frozen=True, slots=True)
class NoticePacing:
    """The pacing of one sort of notice. Each audience's count is stored, so a restart of the hub does not end a
    pause.
    """

    name: str
    at_once: int
    """How many notices may go in a row before the first pause."""
    first_pause_s: float
    """The first pause. Each one after it is twice as long."""
    longest_pause_s: float
    """The longest pause. An audience that has had no notice for this long after a pause starts afresh."""

    def paused_until(self, store: Store, audience: str) -> float:
        """Returns when the audience's present pause ends."""
        return self._stored(store, audience)[1]

    def count(self, store: Store, audience: str) -> None:
        """Records that a notice goes to the audience now. Call this inside `Store.commit`."""
        now = store.clock.steady()
        in_a_row, paused_until = self._stored(store, audience)
        in_a_row = in_a_row + 1 if now < paused_until + self.longest_pause_s else 1
        rest_s = 0.0
        if in_a_row >= self.at_once:
            rest_s = min(self.first_pause_s * 2 ** min(in_a_row - self.at_once, 10), self.longest_pause_s)
        store.notes.put("", self._key(audience), [in_a_row, now + rest_s])

    def _stored(self, store: Store, audience: str) -> tuple[int, float]:
        in_a_row, paused_until = store.notes.get("", self._key(audience), [0, 0])
        return in_a_row, paused_until

    def _key(self, audience: str) -> str:
        return f"pace of {self.name} for {audience}"


CRITICAL = NoticePacing("critical news", at_once=10, first_pause_s=15, longest_pause_s=60)
"""Critical news skips every other pacing. This lighter one only keeps a storm of it from burying a phone."""
