"""Events, with their bodies and the replies that answer them."""

import json
import math
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import NamedTuple

from channelkit.api.messages import Event, State
from channelkit.clock import iso
from channelkit.store import ids
from channelkit.store.event_rows import Attention, EventRow, FollowUp, GivenUp, Headline, WatchedChat
from channelkit.store.table import IN_LIST, LAST_SEQ, Table, seq_at, storable

PUSHED_CHARACTERS = 8000
MOST_SESSIONS = 3
CHANGED_AT_ONCE = 2000
"""A change of state rewrites a page for each event, and holds up the hub meanwhile."""
MOST_HURRIED = 200
# SQLite uses a partial index only for a query that repeats its condition. With `state = ?` it plans anew each time.
OPEN = "state NOT IN ('seen', 'answered')"
_IN_CHAT = "chat != '' AND bridge = ? AND chat = ?"
_WAITING_IN_CHAT = f"{OPEN} AND state = 'stored' AND lane > ? AND lane < ?"
_WATCHED_IN_CHAT = "attention > 0 AND bridge = ? AND chat = ?"
_BEHIND_TAG = "seq IN (SELECT ? UNION ALL SELECT seq FROM pushes WHERE digest = ?)"
_UNSET = ("state", "holder", "pushed_at", "seen_at", "given_up", "trouble")
_GIVEN = [name for name in EventRow._fields if name not in _UNSET]
_INSERT = f"INSERT INTO events ({', '.join(_GIVEN)}) VALUES ({', '.join('?' * len(_GIVEN))})"
_given_values = itemgetter(*map(EventRow._fields.index, _GIVEN))
_MATCHES = """state = coalesce(?1, state) AND bridge = coalesce(?2, bridge)
              AND (?3 = '' OR instr(lower(head), lower(?3))
              OR EXISTS (SELECT 1 FROM bodies WHERE bodies.seq = events.seq AND instr(lower(tail), lower(?3))))"""


class Which(NamedTuple):
    state: str | None = None
    bridge: str | None = None
    search: str = ""


ANY = Which()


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
        query = "SELECT seq FROM events WHERE seq = ? UNION SELECT seq FROM pushes WHERE digest = ? ORDER BY seq"
        return self._column(query, *_seqs(tag))

    def among(self, seqs: Sequence[int]) -> list[EventRow]:
        return self._where(f"seq {IN_LIST} ORDER BY seq", json.dumps(seqs))

    def origins(self, tag: str) -> list[EventRow]:
        """The first event behind the tag for each sender and destination."""
        firsts = f"SELECT min(seq) FROM events WHERE {_BEHIND_TAG} GROUP BY bridge, sender, answer_in, addressed"
        return self._where(f"seq IN ({firsts}) ORDER BY seq", *_seqs(tag))

    def body(self, event: EventRow) -> tuple[str, str]:
        """The whole content, and the original that it summarises."""
        rest = event.has_body and self._run("SELECT tail, original FROM bodies WHERE seq = ?", [event.seq])[1]
        return (event.head + rest[0][0], rest[0][1]) if rest else (event.head, "")

    def public(self, event: EventRow, *, whole: bool, why: str = "") -> Event:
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
            why=why,
        )

    def newest(self, before: int | None, limit: int) -> list[EventRow]:
        return self._where("seq < ? ORDER BY seq DESC LIMIT ?", before or LAST_SEQ, limit)

    def after(self, seq: int, limit: int, which: Which = ANY) -> list[EventRow]:
        return self._where(f"{_MATCHES} AND seq > ?4 ORDER BY seq LIMIT ?5", *which, seq, limit)

    def search(self, which: Which, route: str, below: int, window: int, limit: int) -> tuple[list[EventRow], int]:
        """Those that match among the next events below a `seq`; and where to go on, or 0 at the end."""
        last = (
            self._value("SELECT seq FROM events WHERE seq < ? ORDER BY seq DESC LIMIT 1 OFFSET ?", below, window - 1)
            or 0
        )
        query = f"{_MATCHES} AND (?4 = '' OR json_extract(meta, '$.route') = ?4) AND seq < ?5 AND seq >= ?6"
        return self._where(f"{query} ORDER BY seq DESC LIMIT ?7", *which, route, below, last, limit), last

    def last_reply_is_shared(self, seq: int) -> bool:
        last = "SELECT max(reply) FROM answers WHERE seq = ?1"
        return bool(self._value(f"SELECT 1 FROM answers WHERE reply = ({last}) AND seq != ?1 LIMIT 1", seq))

    def before_newest(self, count: int, which: Which = ANY) -> int:
        """The `seq` after which the newest `count` events lie."""
        query = f"SELECT seq FROM events WHERE {_MATCHES} ORDER BY seq DESC LIMIT 1 OFFSET ?4"
        return int(self._value(query, *which, min(count, LAST_SEQ)) or 0)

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
        query = f"SELECT {', '.join(Headline._fields)} FROM events WHERE {OPEN} AND state = 'stored' AND lane = ?"
        return self._query(Headline, f"{query} ORDER BY seq LIMIT ?", lane, limit)

    def headlines_among(self, seqs: Sequence[int]) -> list[Headline]:
        query = f"SELECT {', '.join(Headline._fields)} FROM events WHERE seq {IN_LIST} ORDER BY seq"
        return self._query(Headline, query, json.dumps(seqs))

    def hurried(self) -> list[EventRow]:
        """Those that the budget may refuse come last."""
        order = "digest_key != '' AND push_by > queued_at, push_by, seq"
        return self._where(f"push_by > 0 AND state = 'stored' ORDER BY {order} LIMIT {MOST_HURRIED}")

    def waiting_in_chat(self, bridge: str, chat: str) -> list[EventRow]:
        return self._where(f"{_WAITING_IN_CHAT} ORDER BY seq LIMIT {CHANGED_AT_ONCE}", *_lanes_of(bridge, chat))

    def waiting_with_cause(self, like: EventRow) -> list[int]:
        query = f"SELECT seq FROM events WHERE {OPEN} AND state = 'stored' AND lane = ? AND sender = ? AND cause = ?"
        return self._column(query, like.lane, like.sender, like.cause) if like.cause else []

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
               max(seq) FILTER (WHERE state = 'seen') AS seen, sum(state IN ('expired', 'unconfirmed')) AS abandoned,
               max(seq) FILTER (WHERE state IN ('expired', 'unconfirmed')) AS last_abandoned
               FROM events WHERE attention > 0 GROUP BY bridge, chat""",
        )

    def add(self, event: EventRow, tail: str, original: str) -> None:
        self._write(_INSERT, *_given_values(event), key=None if event.push_by else event.lane)
        self._waiting_at_most += 1
        if event.has_body:
            self._write("INSERT INTO bodies VALUES (?, ?, ?)", event.seq, tail, original, key=event.lane)

    def extend(self, event: EventRow, text: str, parts_until: float, files_until: float, has_files: bool) -> None:
        """Add a further part to an event."""
        self.rewrite(event, "\n".join(filter(None, (self.body(event)[0], text))))
        query = "UPDATE events SET has_files = has_files OR ?, parts_until = ?, files_until = max(files_until, ?)"
        self._write(f"{query} WHERE seq = ?", has_files, parts_until, files_until, event.seq)

    def rewrite(self, event: EventRow, text: str) -> None:
        head, tail, original = text[:PUSHED_CHARACTERS], text[PUSHED_CHARACTERS:], self.body(event)[1]
        self._write("UPDATE events SET head = ?, length = ?, has_body = 1 WHERE seq = ?", head, len(text), event.seq)
        self._write("REPLACE INTO bodies VALUES (?, ?, ?)", event.seq, tail, original)

    def hurry(self, seqs: Sequence[int], by: float) -> None:
        sooner = "state = 'stored' AND push_by NOT BETWEEN 1 AND ?1 AND seq IN (SELECT value FROM json_each(?2))"
        self._write(f"UPDATE events SET push_by = ?1 WHERE {sooner}", by, json.dumps(seqs))

    def keep_for(self, seqs: Sequence[int], session: int) -> None:
        self._write(f"UPDATE events SET wanted = ? WHERE seq {IN_LIST}", session, json.dumps(seqs))

    def stop_waiting_for_files(self, seq: int) -> None:
        self._write("UPDATE events SET files_until = 0 WHERE seq = ?", seq)

    def mark_pushed(self, seqs: Sequence[int], session: int, now: float) -> None:
        query = f"UPDATE events SET state = 'pushed', holder = ?, pushed_at = ? WHERE seq {IN_LIST}"
        self._write(query, session, now, json.dumps(seqs))

    def mark_seen(self, seqs: Sequence[int], session: int, now: float) -> list[float]:
        """Returns when each event was queued that had not been seen before."""
        unseen, listed = f"seq {IN_LIST} AND {OPEN}", json.dumps(seqs)
        if queued_at := self._column(f"SELECT queued_at FROM events WHERE {unseen}", listed):
            self._write(
                f"UPDATE events SET state = 'seen', holder = ?, seen_at = ? WHERE {unseen}", session, now, listed
            )
        return queued_at

    def add_reply(self, reply: int, text: str) -> None:
        self._write("INSERT INTO replies VALUES (?, ?)", reply, storable(text))

    def revise_reply(self, reply: int, text: str) -> None:
        self._write("UPDATE replies SET text = ? WHERE seq = ?", storable(text), reply)

    def mark_answered(self, seqs: Sequence[int], reply: int) -> None:
        listed = json.dumps(seqs)
        owed = f"attention = 0, follow_up = iif(follow_up > {FollowUp.ANNOUNCE:d}, {FollowUp.DONE:d}, follow_up)"
        self._write(f"UPDATE events SET state = 'answered', {owed} WHERE seq {IN_LIST}", listed)
        self._write(f"INSERT OR IGNORE INTO answers SELECT seq, ? FROM events WHERE seq {IN_LIST}", reply, listed)

    def release(self, session: int) -> None:
        """Put a session's unseen events back, except those that enough sessions have now had."""
        self._release(session, "1")

    def release_unaddressed(self, session: int, bridges: Sequence[str]) -> None:
        """`release`, for those of some bridges, and not for one that waits for this session by name."""
        self._release(session, f"bridge {IN_LIST} AND addressed || tie_folder || tie_name = ''", json.dumps(bridges))

    def unsee(self, seqs: Sequence[int]) -> None:
        """Also after a reply, which may only have said that work has begun."""
        read = f"state IN ('seen', 'answered') AND seq {IN_LIST}"
        awaited = f"attention = iif(chat != '' AND state = 'answered', {Attention.AWAITED:d}, attention)"
        self._write(f"UPDATE events SET state = 'pushed', {awaited} WHERE {read}", json.dumps(seqs))

    def put_back(self, seqs: Sequence[int]) -> None:
        self._write(f"UPDATE events SET state = 'stored' WHERE state = 'pushed' AND seq {IN_LIST}", json.dumps(seqs))

    def replay(self, seqs: Sequence[int], now: float) -> None:
        self._waiting_at_most += len(seqs)
        self._write(f"DELETE FROM pushes WHERE seq {IN_LIST}", json.dumps(seqs))
        afresh = f"push_by = 0, given_up = '', trouble = '', follow_up = iif(follow_up, {FollowUp.WATCHED:d}, 0)"
        query = f"UPDATE events SET state = 'stored', queued_at = ?, {afresh} WHERE seq {IN_LIST}"
        self._write(query, now, json.dumps(seqs))

    def expire(self, lane: str, cutoff: float, now: float) -> int:
        old = f"SELECT seq FROM events WHERE {OPEN} AND state = 'stored' AND lane = ? AND seq < ? AND queued_at < ?"
        which = f"seq IN ({old} AND kept_until < ? LIMIT {CHANGED_AT_ONCE})"
        query = f"UPDATE events SET state = 'expired', ended_at = ? WHERE {which}"
        return self._write(query, now, lane, seq_at(cutoff), cutoff, now)

    def give_up(self, seqs: Sequence[int], why: GivenUp) -> int:
        """On those that are still to be seen. Returns how many."""
        state, told = "unconfirmed" if why is GivenUp.BLOCKED else "expired", why is not GivenUp.SENDER_REMOVED
        changes = "state = ?, given_up = ?, attention = attention * ?, ended_at = ?"
        query = f"UPDATE events SET {changes} WHERE seq {IN_LIST} AND state IN ('stored', 'pushed')"
        return self._write(query, state, why, told, self._commits.clock.steady(), json.dumps(seqs))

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
            f"""UPDATE events SET state = iif({tries} >= {MOST_SESSIONS}, 'unconfirmed', 'stored'), ended_at = ?
                WHERE state = 'pushed' AND holder = ? AND {condition}""",
            *(self._commits.clock.steady(), session, *values),
        )


def _in_lane(state: State) -> str:
    return f"{OPEN} AND state = '{state}' AND lane = ? AND NOT (state = 'pushed' AND holder {IN_LIST}) ORDER BY seq"


def _lanes_of(bridge: str, chat: str) -> tuple[str, str]:
    return f"{bridge}\x1f{chat}\x1f", f"{bridge}\x1f{chat}\x20"


def _seqs(tag: str) -> tuple[int | None, int | None]:
    return ids.event_seq(tag), ids.digest_seq(tag)
