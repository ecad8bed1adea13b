"""Events, with their bodies and the replies that answer them."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from channelkit.api.messages import Event, State
from channelkit.clock import iso
from channelkit.store import ids
from channelkit.store.table import IN_LIST, LAST_SEQ, Table, seq_at, storable

PUSHED_CHARACTERS = 8000
MOST_SESSIONS = 3
EXPIRED_AT_ONCE = 10_000
# SQLite uses a partial index only for a query that repeats its condition. With `state = ?` it plans anew each time.
OPEN = "state NOT IN ('seen', 'answered')"
_IN_CHAT = "chat != '' AND bridge = ? AND chat = ?"
_WATCHED_IN_CHAT = "attention > 0 AND bridge = ? AND chat = ?"
_BEHIND_TAG = "seq IN (SELECT ? UNION ALL SELECT seq FROM pushes WHERE digest = ?)"


class Attention(IntEnum):
    NONE = 0
    AWAITED = 1
    """A person waits for the answer."""
    TOLD = 2
    """They still wait, and have had a notice."""


class EventRow(NamedTuple):
    """001_initial.sql explains the columns. As a frozen dataclass, it would take a tenth of the time of ingest."""

    seq: int
    bridge: str
    chat: str
    addressed: str
    digest_key: str
    wanted: int | None
    queued_at: float
    attention: Attention
    parts_until: float
    files_until: float
    part_of: str
    sender: str
    user: str
    message_id: str
    sent_at: float
    bot: bool
    answer_in: str
    title: str
    length: int
    has_body: bool
    has_files: bool
    meta: str
    head: str
    state: State = "stored"
    holder: int | None = None
    pushed_at: float | None = None
    seen_at: float | None = None
    kept_until: float = 0

    @property
    def lane(self) -> str:
        return f"{self.bridge}\x1f{self.chat}\x1f{self.addressed}\x1f{self.digest_key}"

    @property
    def event_id(self) -> str:
        return ids.event_id(self.seq)

    @property
    def chat_id(self) -> str:
        return f"{self.bridge}:{self.chat or self.event_id}"

    @property
    def source(self) -> str:
        return f"{self.bridge}:{self.sender}:{self.chat}"

    @property
    def destination(self) -> str:
        """Where its answer goes."""
        return self.answer_in or self.chat_id


_GIVEN = [name for name in EventRow._fields if name not in EventRow._field_defaults]
_INSERT = f"INSERT INTO events ({', '.join(_GIVEN)}, kept_until) VALUES ({'?, ' * len(_GIVEN)}?)"


@dataclass(frozen=True, slots=True)
class Headline:
    """As much of a waiting alert as a digest needs."""

    seq: int
    title: str
    holder: int | None


@dataclass(frozen=True, slots=True)
class WatchedChat:
    """A chat where someone waits: for their oldest unseen event, their newest seen one, and how many were given up."""

    bridge: str
    chat: str
    unseen: int | None
    seen: int | None
    abandoned: int


class Events(Table[EventRow]):
    """A write's key is the lane of a new event."""

    name, row = "events", EventRow
    _waiting_at_most = math.inf

    def get(self, seq: int | None) -> EventRow | None:
        return self._first("seq = ?", seq)

    def find(self, event_id: str) -> EventRow | None:
        return self.get(ids.event_seq(event_id))

    def covered_by(self, tag: str) -> list[int]:
        """The events that an event's or a digest's ID stands for."""
        return self._column(f"SELECT seq FROM events WHERE {_BEHIND_TAG} ORDER BY seq", *_seqs(tag))

    def behind(self, tag: str, offset: int = 0, limit: int = -1) -> list[EventRow]:
        return self._where(f"{_BEHIND_TAG} ORDER BY seq LIMIT ? OFFSET ?", *_seqs(tag), limit, min(offset, LAST_SEQ))

    def origins(self, tag: str) -> list[EventRow]:
        """One event behind the tag for each sender and destination."""
        return self._where(f"{_BEHIND_TAG} GROUP BY sender, answer_in", *_seqs(tag))

    def body(self, event: EventRow) -> tuple[str, str]:
        """The whole content, and the original that it summarises."""
        rest = event.has_body and self._run("SELECT tail, original FROM bodies WHERE seq = ?", [event.seq])[1]
        return (event.head + rest[0][0], rest[0][1]) if rest else (event.head, "")

    def public(self, event: EventRow, *, whole: bool) -> Event:
        replies = "SELECT text FROM answers JOIN replies ON replies.seq = reply WHERE answers.seq = ? ORDER BY reply"
        return Event(
            event_id=event.event_id,
            bridge=event.bridge,
            chat_id=event.chat_id,
            sender=event.sender,
            user=event.user,
            message_id=event.message_id,
            content=self.body(event)[0] if whole else event.head,
            state=event.state,
            ts=iso(event.sent_at),
            meta=json.loads(event.meta),
            replies=tuple(self._column(replies, event.seq)),
        )

    def newest(self, before: int | None, limit: int) -> list[EventRow]:
        return self._where("seq < ? ORDER BY seq DESC LIMIT ?", before or LAST_SEQ, limit)

    def after(self, seq: int, limit: int, state: str | None = None) -> list[EventRow]:
        return self._where("seq > ? AND state = coalesce(?, state) ORDER BY seq LIMIT ?", seq, state, limit)

    def before_newest(self, count: int, state: str | None = None) -> int:
        """The `seq` after which the newest `count` events lie."""
        query = "SELECT seq FROM events WHERE state = coalesce(?, state) ORDER BY seq DESC LIMIT 1 OFFSET ?"
        return int(self._value(query, state, min(count, LAST_SEQ)) or 0)

    def counts(self) -> dict[str, int]:
        return dict(self._run("SELECT state, n FROM counts", ())[1])

    def are_waiting(self, count: int) -> bool:
        """Whether that many are stored or pushed. This runs for every event, so it counts only near the limit."""
        if self._waiting_at_most >= count:
            self._waiting_at_most = self._value("SELECT sum(n) FROM counts WHERE state IN ('stored', 'pushed')")
        return self._waiting_at_most >= count

    def lane_heads(self, state: State) -> list[EventRow]:
        """The oldest event of each lane that has any in an open state. It costs one seek a lane, however long."""
        heads: list[EventRow] = []
        query = f"{OPEN} AND state = '{state}' AND lane > ? ORDER BY lane, seq"
        while head := self._first(query, heads[-1].lane if heads else ""):
            heads.append(head)
        return sorted(heads, key=lambda head: head.seq)

    def in_lane(
        self, lane: str, state: State, limit: int, offset: int = 0, *, not_held_by: Sequence[int] = ()
    ) -> list[EventRow]:
        return self._where(f"{_in_lane(state)} LIMIT ? OFFSET ?", lane, json.dumps(not_held_by), limit, offset)

    def count_in_lane(self, lane: str, state: State, most: int, *, not_held_by: Sequence[int]) -> int:
        query = f"SELECT count(*) FROM (SELECT 1 FROM events WHERE {_in_lane(state)} LIMIT ?)"
        return int(self._value(query, lane, json.dumps(not_held_by), min(most, LAST_SEQ)))

    def headlines(self, lane: str, limit: int) -> list[Headline]:
        query = f"SELECT seq, title, holder FROM events WHERE {OPEN} AND state = 'stored' AND lane = ?"
        return self._query(Headline, f"{query} ORDER BY seq LIMIT ?", lane, limit)

    def latest_in_chat(self, bridge: str, chat: str, limit: int) -> list[EventRow]:
        return self._where(f"{_IN_CHAT} ORDER BY seq DESC LIMIT ?", bridge, chat, limit)

    def count_unseen_in_chat(self, bridge: str, chat: str) -> int:
        query = f"SELECT count(*) FROM events WHERE {_IN_CHAT} AND state IN ('stored', 'pushed')"
        return int(self._value(query, bridge, chat))

    def unanswered_in_chat(self, bridge: str, chat: str, holder: int) -> list[EventRow]:
        return self._where(
            f"{_IN_CHAT} AND state IN ('pushed', 'seen') AND holder = ? ORDER BY seq", bridge, chat, holder
        )

    def watched_chats(self) -> list[WatchedChat]:
        return self._query(
            WatchedChat,
            """SELECT bridge, chat, min(seq) FILTER (WHERE state IN ('stored', 'pushed')) AS unseen,
               max(seq) FILTER (WHERE state = 'seen') AS seen, sum(state IN ('expired', 'unconfirmed')) AS abandoned
               FROM events WHERE attention > 0 GROUP BY bridge, chat""",
        )

    def add(self, event: EventRow, tail: str, original: str) -> None:
        self._write(_INSERT, *event[: len(_GIVEN)], event.kept_until, key=event.lane)
        self._waiting_at_most += 1
        if event.has_body:
            self._write("INSERT INTO bodies VALUES (?, ?, ?)", event.seq, tail, original, key=event.lane)

    def extend(self, event: EventRow, text: str, parts_until: float, files_until: float, has_files: bool) -> None:
        """Add a further part to an event."""
        earlier, original = self.body(event)
        whole = "\n".join(filter(None, (earlier, text)))
        self._write(
            """UPDATE events SET head = ?, length = ?, has_body = 1, has_files = has_files OR ?, parts_until = ?,
               files_until = max(files_until, ?) WHERE seq = ?""",
            *(whole[:PUSHED_CHARACTERS], len(whole), has_files, parts_until, files_until, event.seq),
        )
        self._write("REPLACE INTO bodies VALUES (?, ?, ?)", event.seq, whole[PUSHED_CHARACTERS:], original)

    def stop_waiting_for_files(self, seq: int) -> None:
        self._write("UPDATE events SET files_until = 0 WHERE seq = ?", seq)

    def mark_pushed(self, seqs: Sequence[int], session: int, now: float) -> None:
        query = f"UPDATE events SET state = 'pushed', holder = ?, pushed_at = ? WHERE seq {IN_LIST}"
        self._write(query, session, now, json.dumps(seqs))

    def mark_seen(self, tag: str, session: int, now: float) -> list[float]:
        """Returns when each event was queued that had not been seen before."""
        queued_at = self._column(f"SELECT queued_at FROM events WHERE {_BEHIND_TAG} AND {OPEN}", *_seqs(tag))
        if queued_at:
            query = f"UPDATE events SET state = 'seen', holder = ?, seen_at = ? WHERE {_BEHIND_TAG} AND {OPEN}"
            self._write(query, session, now, *_seqs(tag))
        return queued_at

    def add_reply(self, reply: int, text: str) -> None:
        self._write("INSERT INTO replies VALUES (?, ?)", reply, storable(text))

    def mark_answered(self, seqs: Sequence[int], reply: int) -> None:
        listed = json.dumps(seqs)
        self._write(f"UPDATE events SET state = 'answered', attention = 0 WHERE seq {IN_LIST}", listed)
        self._write(f"INSERT OR IGNORE INTO answers SELECT seq, ? FROM events WHERE seq {IN_LIST}", reply, listed)

    def release(self, session: int) -> None:
        """Put a session's unseen events back, except those that enough sessions have now had."""
        self._release(session, "1")

    def release_unaddressed(self, session: int, bridges: Sequence[str]) -> None:
        """`release`, for those of some bridges, and not for one that waits for this session by name."""
        tie = "SELECT 1 FROM chats c WHERE c.bridge = events.bridge AND c.chat = events.chat AND bound_session != ''"
        self._release(session, f"bridge {IN_LIST} AND addressed = '' AND NOT EXISTS ({tie})", json.dumps(bridges))

    def put_back(self, seqs: Sequence[int]) -> None:
        self._write(f"UPDATE events SET state = 'stored' WHERE state = 'pushed' AND seq {IN_LIST}", json.dumps(seqs))

    def replay(self, seqs: Sequence[int], now: float) -> None:
        self._waiting_at_most += len(seqs)
        self._write(f"DELETE FROM pushes WHERE seq {IN_LIST}", json.dumps(seqs))
        self._write(f"UPDATE events SET state = 'stored', queued_at = ? WHERE seq {IN_LIST}", now, json.dumps(seqs))

    def expire(self, lane: str, cutoff: float, now: float) -> int:
        old = f"SELECT seq FROM events WHERE {OPEN} AND state = 'stored' AND lane = ? AND seq < ? AND queued_at < ?"
        query = f"UPDATE events SET state = 'expired' WHERE seq IN ({old} AND kept_until < ? LIMIT {EXPIRED_AT_ONCE})"
        return self._write(query, lane, seq_at(cutoff), cutoff, now)

    def expire_silently(self, seq: int) -> None:
        self._write("UPDATE events SET state = 'expired', attention = 0 WHERE seq = ?", seq)

    def delete_unseen(self, event_id: str, bridge: str) -> None:
        self._write(f"DELETE FROM events WHERE seq = ? AND bridge = ? AND {OPEN}", ids.event_seq(event_id), bridge)

    def mark_told(self, bridge: str, chat: str) -> None:
        self._write(f"UPDATE events SET attention = ? WHERE {_WATCHED_IN_CHAT}", Attention.TOLD, bridge, chat)

    def stop_watching_chat(self, bridge: str, chat: str, states: Collection[State]) -> None:
        query = f"UPDATE events SET attention = 0 WHERE {_WATCHED_IN_CHAT} AND state {IN_LIST}"
        self._write(query, bridge, chat, json.dumps(list(states)))

    def stop_watching(self, seqs: Sequence[int]) -> None:
        self._write(f"UPDATE events SET attention = 0 WHERE attention > 0 AND seq {IN_LIST}", json.dumps(seqs))

    def _release(self, session: int, condition: str, *values: object) -> None:
        tries = "(SELECT count(*) FROM pushes WHERE pushes.seq = events.seq)"
        self._write(
            f"""UPDATE events SET state = iif({tries} >= {MOST_SESSIONS}, 'unconfirmed', 'stored')
                WHERE state = 'pushed' AND holder = ? AND {condition}""",
            *(session, *values),
        )


def _in_lane(state: State) -> str:
    return f"{OPEN} AND state = '{state}' AND lane = ? AND NOT (state = 'pushed' AND holder {IN_LIST}) ORDER BY seq"


def _seqs(tag: str) -> tuple[int | None, int | None]:
    return ids.event_seq(tag), ids.digest_seq(tag)
