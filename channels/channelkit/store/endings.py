"""How the turn that took an alert ended."""

from dataclasses import dataclass

from channelkit.store.event_rows import EventRow
from channelkit.store.table import Table


@dataclass(frozen=True, slots=True)
class EndingRow:
    """007_endings.sql explains the columns."""

    seq: int
    at: float
    text: str
    failure: str
    silence: str

    @property
    def is_missing(self) -> bool:
        """A turn with hooks has read the alert, and has not come to a `Stop` since."""
        return not self.silence


class Endings(Table[EndingRow]):
    name, row = "endings", EndingRow

    def of(self, event: EventRow, digest: int | None) -> EndingRow | None:
        """The latest since it was queued, which a replay renews."""
        return self._first("seq IN (?, ?) AND at >= ? ORDER BY at DESC", event.seq, digest, event.queued_at)

    def put(self, ending: EndingRow) -> None:
        self._insert(ending, "REPLACE")

    def expect(self, seq: int, now: float) -> None:
        self.put(EndingRow(seq, now, "", "", ""))

    def delete_orphans(self) -> None:
        self._write(
            """DELETE FROM endings WHERE NOT EXISTS (SELECT 1 FROM events WHERE events.seq = endings.seq)
               AND NOT EXISTS (SELECT 1 FROM pushes WHERE digest = endings.seq)"""
        )
