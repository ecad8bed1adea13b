"""The database as the rest of the hub sees it: one object with all the tables, and `commit` to change them.

The store also keeps the hub's steady time going across restarts. Every stored time and every `seq` is in that time, so
it must never run backwards.
"""

import sqlite3

from channelkit.clock import Clock
from channelkit.store import attachments, bridge_data, calls, chats, events, outbox, prompts, pushes, sessions
from channelkit.store.commits import Commits
from channelkit.store.costs import CostTable
from channelkit.store.event_history import EventHistory
from channelkit.store.failed_events import FailedEventTable
from channelkit.store.incidents import CardTable, IncidentTable, PartTable
from channelkit.store.notices import NoticeTable
from channelkit.store.owed_outcomes import OwedOutcomeTable
from channelkit.store.repo_names import RepoNames
from channelkit.store.retention import Retention
from channelkit.store.steps import StepTable
from channelkit.store.table import seq_at, time_of
from channelkit.store.tasks import ChangeTable, TaskTable
from channelkit.store.undecided_alerts import UndecidedAlertTable

# This note holds the steady time and the machine's time at the last write.
_LAST_TIMES = ("", "clock")


class Store(Commits):
    """Read through a table at any time, as in `store.events.get(seq)`. Write only inside `commit`."""

    def __init__(self, connection: sqlite3.Connection, clock: Clock) -> None:
        """This also sets the clock's steady time, so that it goes on from the last write."""
        super().__init__(connection, clock)
        self.attachments = attachments.AttachmentTable(connection, self)
        self.calls = calls.CallTable(connection, self)
        self.changes = ChangeTable(connection, self)
        self.chats = chats.ChatTable(connection, self)
        self.costs = CostTable(connection, self)
        self.dedupe = bridge_data.DedupeTable(connection, self)
        self.event_history = EventHistory(connection, self)
        self.events = events.EventTable(connection, self)
        self.failed_events = FailedEventTable(connection, self)
        self.feeds = bridge_data.FeedTable(connection, self)
        self.incidents = IncidentTable(connection, self)
        self.incident_cards = CardTable(connection, self)
        self.incident_parts = PartTable(connection, self)
        self.notes = bridge_data.NoteTable(connection, self)
        self.notices = NoticeTable(connection, self)
        self.outbox = outbox.OutboxTable(connection, self)
        self.owed_outcomes = OwedOutcomeTable(connection, self)
        self.prompts = prompts.PromptTable(connection, self)
        self.pushes = pushes.PushTable(connection, self)
        self.repo_names = RepoNames(self.notes, self)
        self.sessions = sessions.SessionTable(connection, self)
        self.steps = StepTable(connection, self)
        self.tasks = TaskTable(connection, self)
        self.undecided_alerts = UndecidedAlertTable(connection, self)
        self.retention = Retention(connection, self)
        self.pushes.watchers.append(self._note_push)
        self.rolled_back.watchers.append(self.events.forget_origins)
        self._last_seq = self.retention.highest_seq()
        self._last_times: list[float] = self.notes.get(*_LAST_TIMES, default=[0, 0])
        steady, wall = self._last_times
        # Only the machine's clock can say how long no hub was running. If that clock had been set while a hub ran, the
        # shorter of the two possible answers is used.
        clock.resume_at(max(steady, time_of(self._last_seq), clock.now() + min(steady - wall, 0)))

    def next_seq(self) -> int:
        """Returns a number for a new row: the present time in microseconds, raised if needed to keep it unique."""
        self._last_seq = max(self._last_seq + 1, seq_at(self.clock.steady()))
        return self._last_seq

    def _note_push(self, session: int | None) -> None:
        if session:
            self.events.forget_origins()

    def _before_commit(self) -> None:
        """Saves both clocks, about once a second."""
        steady = self.clock.steady()
        wall = self.clock.now()
        if steady - self._last_times[0] > 1 or abs(wall - self._last_times[1]) > 1:
            self._last_times = [steady, wall]
            self._connection.execute("REPLACE INTO notes VALUES (?, ?, ?)", (*_LAST_TIMES, str(self._last_times)))
