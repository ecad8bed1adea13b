"""The queries on failed events, which are those that ended badly and still need a person.

Such an event needs nobody once it has been replayed or dismissed, or once its incident has resolved. An alert that has
no chat for its answer has not failed just because it got none. An event that Claude has read and never answered has
no outcome for a long time, so there is a separate query for those.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from channelkit.store.event_rows import EventRow
from channelkit.store.table import IN_LIST, DatabaseTable

MOST_COUNTED = 2000
"""Only this many of the worst and latest failed events are grouped and counted."""
_NOT_RESOLVED = "NOT EXISTS (SELECT 1 FROM incidents WHERE incidents.seq = incident AND ending = 'resolved')"
# SQLite uses the partial index only for a query that repeats the index's condition, which is the first two lines.
_FAILED = f"""outcome IN ('unanswered', 'failed', 'interrupted', 'expired', 'unconfirmed', 'blocked')
    AND expects_answer AND (outcome != 'unanswered' OR chat != '' OR answer_in != '') AND NOT is_dismissed
    AND {_NOT_RESOLVED}"""
_FROM = f"FROM events INDEXED BY events_failed WHERE {_FAILED}"
_WORST_FIRST = "ORDER BY is_critical DESC, ended_at DESC, seq DESC"


class FailedGroup(NamedTuple):
    """Failed events that came over one bridge, are equally critical, and ended in the same way."""

    size: int
    latest: int
    """The `seq` of the one that ended last."""
    seqs: Sequence[int]


class FailedEventTable(DatabaseTable[EventRow]):
    """Reads and dismisses the failed events in the `events` table."""

    name = "events"
    row = EventRow
    json_columns = ("seqs",)

    def get(self, seq: int) -> EventRow | None:
        """Returns the event, if it is a failed one."""
        return self._first(f"seq = ? AND {_FAILED}", seq)

    def since(self, since: float, limit: int) -> tuple[int, list[EventRow]]:
        """Returns how many events have failed since that time, and the worst and latest of them."""
        count = self._value(f"SELECT count(*) {_FROM} AND ended_at >= ?", since)
        return count, self._query(EventRow, f"SELECT * {_FROM} AND ended_at >= ? {_WORST_FIRST} LIMIT ?", since, limit)

    def groups(self) -> list[FailedGroup]:
        """Returns the groups, worst and latest first."""
        columns = "is_critical, bridge, outcome, outcome_detail"
        worst = f"SELECT seq, ended_at, {columns} {_FROM} {_WORST_FIRST} LIMIT {MOST_COUNTED}"
        # With `max`, SQLite takes `seq` from the row that has the highest value.
        fields = "count(*) AS size, seq AS latest, max(ended_at) AS at, json_group_array(seq) AS seqs"
        query = f"SELECT {fields} FROM ({worst}) GROUP BY {columns}"
        return self._query(FailedGroup, f"{query} ORDER BY is_critical DESC, at DESC")

    def alike(self, latest: EventRow, limit: int) -> list[EventRow]:
        """Returns the events of this one's group, leaving out any that have ended since it did.

        The event itself comes last, so that it still stands for the rest if the limit cuts them off.
        """
        same = "is_critical = ? AND ended_at <= ? AND bridge = ? AND outcome = ? AND outcome_detail = ? AND seq != ?"
        values = latest.is_critical, latest.ended_at, latest.bridge, latest.outcome, latest.outcome_detail, latest.seq
        others = self._query(EventRow, f"SELECT * {_FROM} AND {same} ORDER BY ended_at LIMIT ?", *values, limit)
        return [*others, latest][:limit]

    def unanswered(self, holder: int, seen_by: float) -> list[int]:
        """Returns the latest events that a session had read by that time, and whose chats still wait for an answer."""
        latest = f"""SELECT seq, state, answer_in, chat, incident, expects_answer, is_dismissed FROM events
            WHERE outcome = '' AND state IN ('seen', 'answered') AND holder = ? AND seen_at <= ?
            ORDER BY seen_at DESC LIMIT {MOST_COUNTED}"""
        awaited = f"state = 'seen' AND expects_answer AND (chat != '' OR answer_in != '') AND {_NOT_RESOLVED}"
        return self._column(f"SELECT seq FROM ({latest}) WHERE {awaited} AND NOT is_dismissed", holder, seen_by)

    def dismiss(self, seqs: Sequence[int]) -> None:
        self._write(f"UPDATE events SET is_dismissed = 1 WHERE seq {IN_LIST}", json.dumps(seqs))
