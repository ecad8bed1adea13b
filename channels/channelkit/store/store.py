"""The database: its tables, the commit that changes them, and the time that they are kept in."""

import sqlite3

from channelkit.clock import Clock
from channelkit.store import attachments, calls, chats, dedupe, events, feeds, notes, outbox, prompts, pushes, sessions
from channelkit.store.commits import Commits
from channelkit.store.notices import Notices
from channelkit.store.retention import Retention
from channelkit.store.table import seq_at, time_of

_LAST_TIMES = ("", "clock")


class Store(Commits):
    def __init__(self, connection: sqlite3.Connection, clock: Clock) -> None:
        """Also sets the clock's steady time, to go on from the last write."""
        super().__init__(connection, clock)
        self.attachments = attachments.Attachments(connection, self)
        self.calls = calls.Calls(connection, self)
        self.chats = chats.Chats(connection, self)
        self.dedupe = dedupe.Dedupe(connection, self)
        self.events = events.Events(connection, self)
        self.feeds = feeds.Feeds(connection, self)
        self.notes = notes.Notes(connection, self)
        self.notices = Notices(connection, self)
        self.outbox = outbox.Outbox(connection, self)
        self.prompts = prompts.Prompts(connection, self)
        self.pushes = pushes.Pushes(connection, self)
        self.sessions = sessions.Sessions(connection, self)
        self.retention = Retention(connection, self)
        self._last_seq = self.retention.highest_seq()
        self._last_times: list[float] = self.notes.get(*_LAST_TIMES, default=[0, 0])
        steady, wall = self._last_times
        # Only the machine's clock can say how long no hub ran. Where it has been set, the shorter reading counts.
        clock.resume_at(max(steady, time_of(self._last_seq), clock.now() + min(steady - wall, 0)))

    def next_seq(self) -> int:
        self._last_seq = max(self._last_seq + 1, seq_at(self.clock.steady()))
        return self._last_seq

    def _before_commit(self) -> None:
        steady, wall = self.clock.steady(), self.clock.now()
        if steady - self._last_times[0] > 1 or abs(wall - self._last_times[1]) > 1:
            self._last_times = [steady, wall]
            self._connection.execute("REPLACE INTO notes VALUES (?, ?, ?)", (*_LAST_TIMES, str(self._last_times)))
