"""The queries by which people look back at events: searches, and the events and replies of a timeline."""

import json
import sqlite3
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from channelkit.api.search import Search
from channelkit.store.commits import Commits
from channelkit.store.event_rows import EventRow
from channelkit.store.table import IN_LIST, LAST_SEQ, DatabaseTable

_SEARCHED = """printf('e%x', seq), title, head, user, (SELECT group_concat(value, ' ') FROM json_each(meta)),
    iif(has_body, (SELECT tail FROM bodies WHERE bodies.seq = events.seq), NULL),
    (SELECT group_concat(text, ' ') FROM answers JOIN replies ON replies.seq = reply WHERE answers.seq = events.seq)"""
_MATCHES = f"""state = coalesce(?1, state) AND bridge = coalesce(?2, bridge)
    AND (?4 = '' OR json_extract(meta, '$.route') = ?4) AND ?5 IN ('', iif(outcome = '', state, outcome))
    AND (?3 = '' OR matches_search(?3, {_SEARCHED}))"""


class EventFilter(NamedTuple):
    """Which events to list. A field that is not set matches all."""

    state: str | None = None
    bridge: str | None = None
    search: str = ""
    """Words to find in an event's ID, title, content, sender's name, attributes or replies."""
    route: str = ""
    outcome: str = ""
    """An outcome or, for the events that have none yet, a state."""


ANY = EventFilter()


class ReplyRow(NamedTuple):
    """One of Claude's replies."""

    seq: int
    text: str


class EventHistory(DatabaseTable[EventRow]):
    """Reads the `events` table, and never writes."""

    name = "events"
    row = EventRow

    def __init__(self, connection: sqlite3.Connection, commits: Commits) -> None:
        super().__init__(connection, commits)
        connection.create_function("matches_search", -1, _matches_search, deterministic=True)

    def after(self, seq: int, limit: int, which: EventFilter = ANY) -> list[EventRow]:
        return self._where(f"seq > ?6 AND {_MATCHES} ORDER BY seq LIMIT ?7", *which, seq, limit)

    def before_newest(self, count: int, which: EventFilter = ANY) -> int:
        """Returns the `seq` after which the newest `count` events lie."""
        query = f"SELECT seq FROM events WHERE {_MATCHES} ORDER BY seq DESC LIMIT 1 OFFSET ?6"
        return int(self._value(query, *which, min(count, LAST_SEQ)) or 0)

    def search(self, which: EventFilter, below: int, window: int, limit: int) -> tuple[list[EventRow], int]:
        """Searches the next `window` events below a `seq`. Returns the matches, and where to go on, or 0 at the end."""
        end_of_window = "SELECT seq FROM events WHERE seq < ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
        last = self._value(end_of_window, below, window - 1) or 0
        query = f"seq < ?6 AND seq >= ?7 AND {_MATCHES} ORDER BY seq DESC LIMIT ?8"
        return self._where(query, *which, below, last, limit), last

    def of_timeline(self, tasks: Collection[int], incident: int, limit: int) -> list[EventRow]:
        """Returns the first event of these tasks and this incident, and the newest of the others, oldest first.

        Folded alerts are limited separately, so that a flood of them cannot push out those that Claude worked on.
        """
        everything = f"""SELECT seq, outcome = 'folded' AS is_folded FROM events WHERE task != 0 AND task {IN_LIST}
            UNION SELECT seq, outcome = 'folded' FROM events WHERE incident != 0 AND incident = ?"""
        newest = "SELECT * FROM (SELECT seq FROM everything WHERE is_folded = ? ORDER BY seq DESC LIMIT ?)"
        query = f"WITH everything AS ({everything}) SELECT min(seq) FROM everything UNION {newest} UNION {newest}"
        seqs = self._column(query, json.dumps(list(tasks)), incident, False, limit, True, limit)
        return self._where(f"seq {IN_LIST} ORDER BY seq", json.dumps(seqs))

    def replies_to(self, events: Collection[int], limit: int, longest: int) -> list[ReplyRow]:
        """Returns the newest replies to any of these events, each cut to at most `longest` characters."""
        answers = f"SELECT reply FROM answers WHERE seq {IN_LIST}"
        query = f"SELECT seq, substr(text, 1, ?) AS text FROM replies WHERE seq IN ({answers}) ORDER BY seq DESC"
        return self._query(ReplyRow, f"{query} LIMIT ?", longest, json.dumps(list(events)), limit)


_search_for = lru_cache(maxsize=8)(Search)


def _matches_search(search: str, event_id: str, *texts: str | None) -> bool:
    return _search_for(search).matches(*filter(None, texts), id=event_id)
