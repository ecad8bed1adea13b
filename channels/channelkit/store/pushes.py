"""The `pushes` table, which records each event that has been written to a session, alone or in an overview.

The queries name a push by its tag, which is the ID of the event or of the overview. The column `overview` holds the
overview's `seq`, and `part` the number of the event's group in it.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from channelkit.store import ids
from channelkit.store.event_rows import EventRow
from channelkit.store.table import IN_LIST, DatabaseTable

_UNDER_TAG = "session = ?1 AND (seq = ?2 OR digest = ?3)"
_HELD = "FROM events JOIN pushes USING (seq) WHERE state = 'pushed' AND holder = ?1 AND session = ?1"


@dataclass(frozen=True, slots=True)
class HeldPush:
    """A push that Claude has not been seen to read."""

    pushed_at: float
    queued: bool
    """True if the session has shown that the event is in its queue, behind a running turn."""


class PushTable(DatabaseTable[HeldPush]):
    """The queries on pushes. Its `watchers` are given the session that has gained or lost a push."""

    def went_to(self, session: int, tag: str) -> bool:
        return bool(self._value(f"SELECT 1 FROM pushes WHERE {_UNDER_TAG} LIMIT 1", *_key(session, tag)))

    def went_only_to(self, session: int, tag: str) -> bool:
        """Returns whether the tag stands for an unseen event that no other session has been sent."""
        alone = "(SELECT count(*) FROM pushes AS others WHERE others.seq = events.seq) = 1"
        return bool(self._value(f"SELECT 1 {_HELD} AND {_UNDER_TAG} AND {alone} LIMIT 1", *_key(session, tag)))

    def already_with(self, session: int, seqs: Sequence[int]) -> set[int]:
        """Returns those of the events that this session has been sent, and must not be sent again."""
        query = f"SELECT seq FROM pushes WHERE seq {IN_LIST} AND session = ? AND NOT lapsed"
        return set(self._column(query, json.dumps(seqs), session)) if seqs else set()

    def is_queued(self, seq: int, session: int | None) -> bool:
        return bool(self._value("SELECT queued FROM pushes WHERE seq = ? AND session = ?", seq, session))

    def went_to_a_channel_never_on(self, seq: int) -> bool:
        """Returns whether the event was pushed to a terminal session that has never shown its channel to be on."""
        off = "NOT json_extract(memory, '$.channel_on') AND ifnull(json_extract(memory, '$.worker'), '') = ''"
        query = f"SELECT 1 FROM pushes JOIN sessions ON sessions.seq = session WHERE pushes.seq = ? AND {off}"
        return bool(self._value(query, seq))

    def was_read_by_another(self, seq: int, session: int) -> bool:
        """Returns whether some other session has begun a turn with the event."""
        return bool(self._value("SELECT 1 FROM pushes WHERE seq = ? AND session != ? AND queued", seq, session))

    def forget_held(self, session: int) -> None:
        """Forgets the pushes that the session has not read, so that they do not count as attempts to deliver their
        events.
        """
        self._write(f"DELETE FROM pushes WHERE session = ?1 AND seq IN (SELECT seq {_HELD})", session, key=session)

    def overview_of(self, event: EventRow) -> int | None:
        """Returns the `seq` of the overview in which the event went to the session that has it, if it went in one."""
        overview: int | None = self._value(
            "SELECT digest FROM pushes WHERE seq = ? AND session = ?", event.seq, event.holder
        )
        return overview

    def first_of_overview(self, overview: int, limit: int) -> list[int]:
        """Returns the `seq` of some of an overview's alerts."""
        return self._column("SELECT seq FROM pushes WHERE digest = ? LIMIT ?", overview, limit)

    def oldest_unseen(self, session: int) -> HeldPush | None:
        oldest = self._query(HeldPush, f"SELECT pushed_at, queued {_HELD} ORDER BY pushed_at LIMIT 1", session)
        return next(iter(oldest), None)

    def unseen_tags(self, session: int, since: float) -> list[str]:
        """Returns the tags that were pushed to the session since that time, and that it has not been seen to read."""
        query = f"SELECT DISTINCT digest, iif(digest, NULL, seq) {_HELD} AND pushed_at >= ?2"
        return [
            ids.overview_id(overview) if overview else ids.event_id(seq)
            for overview, seq in self._run(query, [session, since])[1]
        ]

    def add(self, session: int, seqs: Sequence[int], overview: int | None = None) -> None:
        query = "REPLACE INTO pushes (seq, session, digest) SELECT value, ?, ? FROM json_each(?)"
        self._write(query, session, overview, json.dumps(seqs), key=session)

    def number_groups(self, session: int, numbered: Sequence[tuple[int, Sequence[int]]]) -> None:
        """Records which group of its overview each event is in. It takes each group's number with its events."""
        for number, seqs in numbered:
            self._write(
                f"UPDATE pushes SET part = ? WHERE session = ? AND seq {IN_LIST}", number, session, json.dumps(seqs)
            )

    def in_overview(self, tag: str, group: int | None) -> list[int]:
        """Returns the events of an overview, or of one of its groups."""
        query = "SELECT seq FROM pushes WHERE digest = ? AND part = coalesce(?, part) ORDER BY seq"
        return self._column(query, ids.overview_seq(tag), group)

    def worst_of_overview(self, event: EventRow) -> int | None:
        """Returns an alert from the first and worst group of the overview that this one went in, if it went in one."""
        query = "SELECT seq FROM pushes WHERE digest = ? AND part = 1 LIMIT 1"
        worst: int | None = self._value(query, self.overview_of(event))
        return worst

    def mark_queued(self, session: int, tag: str) -> None:
        self._write(f"UPDATE pushes SET queued = 1 WHERE {_UNDER_TAG} AND NOT queued", *_key(session, tag))

    def release_untraced(self, session: int) -> list[int]:
        """Allows a second push of whatever left no trace in the session. Returns those of the events that it still
        holds.

        The others have gone on to another session, and may yet come back to this one.
        """
        _, untraced = self._run(
            """SELECT seq, holder FROM events JOIN pushes USING (seq) WHERE state NOT IN ('seen', 'answered')
               AND state IN ('stored', 'pushed') AND session = ? AND NOT queued""",
            [session],
        )
        seqs = json.dumps([seq for seq, _ in untraced])
        self._write(f"UPDATE pushes SET lapsed = 1 WHERE session = ? AND seq {IN_LIST}", session, seqs)
        return [seq for seq, holder in untraced if holder == session]


def _key(session: int, tag: str) -> tuple[int, int | None, int | None]:
    return session, ids.event_seq(tag), ids.overview_seq(tag)
