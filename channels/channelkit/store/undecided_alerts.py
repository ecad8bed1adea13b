"""The `undecided_alerts` table, which has the bad news in each alert that the apps' filters have yet to pass.

An incident is updated as its alert is stored, but whether Claude gets that alert is decided after the filters, and
perhaps after a restart. By then the incident no longer shows what was new in it.
"""

from typing import NamedTuple

from channelkit.store.table import DatabaseTable


class UndecidedAlert(NamedTuple):
    """An alert that has updated its incident, and that Claude may or may not get."""

    seq: int
    """The `seq` of its event."""
    failure: str
    """The fields of its `incidents.states.Failure`, as JSON."""


class UndecidedAlertTable(DatabaseTable[UndecidedAlert]):
    """The queries on undecided alerts."""

    name = "undecided_alerts"
    row = UndecidedAlert

    def add(self, alert: UndecidedAlert) -> None:
        self._insert(alert)

    def take(self, seq: int) -> UndecidedAlert | None:
        """Removes an alert from the table, and returns it if it was there."""
        alert = self._first("seq = ?", seq)
        if alert:
            self._write("DELETE FROM undecided_alerts WHERE seq = ?", seq)
        return alert
