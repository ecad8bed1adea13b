"""Events, with their bodies and the replies that answer them."""

import json
import math
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import NamedTuple, Protocol, get_args

from channelkit.api.messages import Event, Outcome, State
from channelkit.clock import iso
from channelkit.store import ids
from channelkit.store.event_rows import Concern, EventRow, Headline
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
_IN_HAND = "outcome = '' AND state IN ('seen', 'answered')"
_BEHIND_TAG = "seq IN (SELECT ? UNION ALL SELECT seq FROM pushes WHERE digest = ?)"
_UNSET = ("state", "holder", "pushed_at", "seen_at", "outcome", "outcome_detail", "ended_at")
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


class Follower(Protocol):
    """Is told, within the same change, as events move on. Unlike a table's watchers, it may write."""

    def queued_again(self, seqs: Sequence[int]) -> None: ...

    def seen(self, seqs: Sequence[int]) -> None: ...

    def ended(self, seqs: Sequence[int], outcome: Outcome, detail: str) -> None: ...


class Events(Table[EventRow]):
    """A write's key is the lane of a new event."""

    name, row = "events", EventRow
    followers: Sequence[Follower] = ()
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
            outcome=event.outcome or None,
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

    def outcome_counts(self) -> dict[str, int]:
        return dict.fromkeys(get_args(Outcome), 0) | dict(self._run("SELECT outcome, n FROM outcome_counts", ())[1])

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

    def concerns(self, seqs: Sequence[int]) -> list[Concern]:
        """For those of the events that have an audience."""
        query = "SELECT seq, audience, is_critical, audience = bridge || ':' || chat AS is_message FROM events"
        return self._query(Concern, f"{query} WHERE seq {IN_LIST} AND audience != ''", json.dumps(seqs))

    def alike(self, seqs: Sequence[int], audience: str) -> list[list[int]]:
        """Those of the events that have this audience, in groups that wait for the same thing or ended the same way."""
        query = f"""SELECT json_group_array(seq) FROM events WHERE seq {IN_LIST} AND audience = ?
                    GROUP BY state, holder, lane, outcome, outcome_detail, caller_seen_at ORDER BY min(seq)"""
        return [sorted(json.loads(group)) for group in self._column(query, json.dumps(seqs), audience)]

    def holders(self) -> list[int]:
        """The sessions that have read an event which has no outcome yet. It costs one seek for each."""
        query = f"SELECT holder FROM events WHERE {_IN_HAND} AND holder > ? ORDER BY holder LIMIT 1"
        holders: list[int] = []
        while holder := self._value(query, holders[-1] if holders else 0):
            holders.append(holder)
        return holders

    def in_hand(self, holder: int, seen_before: float, but_for_tags: Collection[str] = ()) -> list[EventRow]:
        """A slice of the events that the session has read, and that have no outcome yet."""
        tags = json.dumps(list(map(ids.tag_seq, but_for_tags)))
        in_no_digest = f"NOT EXISTS (SELECT 1 FROM pushes WHERE pushes.seq = events.seq AND digest {IN_LIST})"
        condition = f"{_IN_HAND} AND holder = ? AND seen_at < ? AND seq NOT {IN_LIST} AND {in_no_digest}"
        return self._where(f"{condition} LIMIT {CHANGED_AT_ONCE}", holder, seen_before, tags, tags)

    def alerts_in_hand(self, holder: int, answer_in: str) -> list[int]:
        query = f"SELECT seq FROM events WHERE {_IN_HAND} AND holder = ? AND answer_in = ?"
        return self._column(query, holder, answer_in)

    def first_seen_at(self, holder: int) -> float | None:
        """When the session read the oldest event that has no outcome yet."""
        seen_at: float | None = self._value(f"SELECT min(seen_at) FROM events WHERE {_IN_HAND} AND holder = ?", holder)
        return seen_at

    def has_a_question(self, holder: int) -> bool:
        """Whether the session has been sent an event that a script still waits for."""
        query = "SELECT 1 FROM events WHERE caller_waits AND outcome = '' AND state != 'stored' AND holder = ?"
        return bool(self._value(f"{query} LIMIT 1", holder))

    def unanswered_among(self, seqs: Sequence[int], holder: int) -> list[int]:
        query = (
            f"SELECT seq FROM events WHERE seq {IN_LIST} AND holder = ? AND state IN ('pushed', 'seen') ORDER BY seq"
        )
        return self._column(query, json.dumps(seqs), holder)

    def held_among(self, seqs: Sequence[int], holder: int) -> list[EventRow]:
        condition = f"seq {IN_LIST} AND holder = ? AND state IN ('pushed', 'seen', 'answered') ORDER BY seq"
        return self._where(condition, json.dumps(seqs), holder)

    def awaiting_final_text(self, seqs: Sequence[int], holder: int, text: str) -> list[int]:
        """The alerts that have no chat for their answer, no reply from the `reply` tool, and not yet this text."""
        has_it = """SELECT 1 FROM answers JOIN replies ON replies.seq = reply
                    WHERE answers.seq = events.seq AND (NOT is_final_text OR text = ?)"""
        held = "holder = ? AND state IN ('pushed', 'seen', 'answered') AND answer_in = '' AND expects_answer"
        query = f"SELECT seq FROM events WHERE seq {IN_LIST} AND {held} AND NOT EXISTS ({has_it})"
        return self._column(query, json.dumps(seqs), holder, text)

    def with_message_id(self, bridge: str, chat: str, message_id: str) -> EventRow | None:
        """The message or, if it has been edited since it went, its last edit."""
        return self._first(f"{_IN_CHAT} AND message_id = ? ORDER BY seq DESC", bridge, chat, message_id)

    def oldest_unseen_in_chat(self, bridge: str, chat: str) -> list[int]:
        """The oldest message that someone waits on in each of the chat's lanes and open states."""
        in_chat = f"{OPEN} AND state IN ('stored', 'pushed') AND lane > ? AND lane < ? AND audience != ''"
        return self._column(
            f"SELECT min(seq) FROM events WHERE {in_chat} GROUP BY state, lane", *_lanes_of(bridge, chat)
        )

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

    def has_later_message(self, event: EventRow) -> bool:
        """Whether its chat has since sent anything besides edits and reactions."""
        query = f"SELECT 1 FROM events WHERE {_IN_CHAT} AND seq > ? AND moves_chat LIMIT 1"
        return bool(self._value(query, event.bridge, event.chat, event.seq))

    def count_unseen_in_chat(self, bridge: str, chat: str) -> int:
        query = f"SELECT count(*) FROM events WHERE {_IN_CHAT} AND state IN ('stored', 'pushed')"
        return int(self._value(query, bridge, chat))

    def unanswered_in_chat(self, bridge: str, chat: str, holder: int) -> list[EventRow]:
        return self._where(
            f"{_IN_CHAT} AND state IN ('pushed', 'seen') AND holder = ? ORDER BY seq", bridge, chat, holder
        )

    def awaited_in_chats(self) -> list[EventRow]:
        """Of the messages that Claude has been sent and has yet to answer, the newest in each chat and state."""
        awaited = "chat != '' AND expects_answer AND outcome = '' AND state IN ('pushed', 'seen')"
        return self._where(f"seq IN (SELECT max(seq) FROM events WHERE {awaited} GROUP BY bridge, chat, state)")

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

    def note_waiting_caller(self, seq: int) -> None:
        query = "UPDATE events SET caller_waits = chat = '', caller_seen_at = ? WHERE seq = ?"
        self._write(query, self._commits.clock.steady(), seq)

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
        """Returns when each event was queued that had not been seen before. One that had ended unseen goes on."""
        query = f"SELECT seq, queued_at, expects_answer FROM events WHERE seq {IN_LIST} AND {OPEN}"
        fresh = self._run(query, [json.dumps(seqs)])[1]
        if fresh:
            seqs = [seq for seq, _, _ in fresh]
            changes = "state = 'seen', holder = ?, seen_at = ?, outcome = iif(state = 'pushed', outcome, '')"
            self._write(f"UPDATE events SET {changes} WHERE seq {IN_LIST}", session, now, json.dumps(seqs))
            for follower in self.followers:
                follower.seen(seqs)
            self.end([seq for seq, _, expects_answer in fresh if not expects_answer], "read")
        return [queued_at for _, queued_at, _ in fresh]

    def add_reply(self, reply: int, text: str) -> None:
        self._write("INSERT INTO replies VALUES (?, ?)", reply, storable(text))

    def revise_reply(self, reply: int, text: str) -> None:
        self._write("UPDATE replies SET text = ? WHERE seq = ?", storable(text), reply)

    def mark_answered(self, seqs: Sequence[int], reply: int, *, is_final_text: bool = False) -> None:
        listed, now = json.dumps(seqs), self._commits.clock.steady()
        self._write(
            f"UPDATE events SET state = 'answered', seen_at = ifnull(seen_at, ?) WHERE seq {IN_LIST}", now, listed
        )
        query = f"INSERT OR IGNORE INTO answers SELECT seq, ?, ? FROM events WHERE seq {IN_LIST}"
        self._write(query, reply, is_final_text, listed)
        self.end(self._column(f"SELECT seq FROM events WHERE seq {IN_LIST} AND outcome = 'read'", listed), "answered")

    def end(self, seqs: Sequence[int], outcome: Outcome, detail: str = "") -> None:
        """The only way in which an event gets an outcome."""
        query = f"SELECT seq FROM events WHERE seq {IN_LIST} AND (outcome, outcome_detail) != (?, ?)"
        detail = storable(detail)
        if changed := seqs and self._column(query, json.dumps(seqs), outcome, detail):
            query = f"UPDATE events SET outcome = ?, outcome_detail = ?, ended_at = ? WHERE seq {IN_LIST}"
            self._write(query, outcome, detail, self._commits.clock.steady(), json.dumps(changed))
            for follower in self.followers:
                follower.ended(changed, outcome, detail)

    def reopen(self, seqs: Sequence[int]) -> None:
        """The turn that had given these their outcomes has gone on after all."""
        query = (
            f"UPDATE events SET outcome = '' WHERE seq {IN_LIST} AND outcome != '' AND state IN ('seen', 'answered')"
        )
        self._write(query, json.dumps(seqs))

    def release(self, session: int) -> None:
        """Put a session's unseen events back, except those that enough sessions have now had."""
        self._release(session, "1")

    def release_unaddressed(self, session: int, bridges: Sequence[str]) -> None:
        """`release`, for those of some bridges, and not for one that waits for this session by name."""
        self._release(session, f"bridge {IN_LIST} AND addressed || tie_folder || tie_name = ''", json.dumps(bridges))

    def unsee(self, seqs: Sequence[int]) -> None:
        """Also after a reply, which may only have said that work has begun."""
        query = (
            f"UPDATE events SET state = 'pushed', outcome = '' WHERE state IN ('seen', 'answered') AND seq {IN_LIST}"
        )
        self._write(query, json.dumps(seqs))
        for follower in self.followers:
            follower.queued_again(seqs)

    def note_new_wait(self, seqs: Sequence[int]) -> None:
        """These still wait, but no longer for what their senders may have been told."""
        for follower in self.followers:
            follower.queued_again(seqs)

    def put_back(self, seqs: Sequence[int]) -> None:
        self._write(f"UPDATE events SET state = 'stored' WHERE state = 'pushed' AND seq {IN_LIST}", json.dumps(seqs))

    def replay(self, seqs: Sequence[int], now: float) -> None:
        self._waiting_at_most += len(seqs)
        self._write(f"DELETE FROM pushes WHERE seq {IN_LIST}", json.dumps(seqs))
        afresh = "state = 'stored', queued_at = ?, push_by = 0, outcome = '', outcome_detail = ''"
        self._write(f"UPDATE events SET {afresh} WHERE seq {IN_LIST}", now, json.dumps(seqs))
        for follower in self.followers:
            follower.queued_again(seqs)

    def expire(self, lane: str, cutoff: float, now: float) -> int:
        old = f"SELECT seq FROM events WHERE {OPEN} AND state = 'stored' AND lane = ? AND seq < ? AND queued_at < ?"
        seqs = self._column(f"{old} AND kept_until < ? LIMIT {CHANGED_AT_ONCE}", lane, seq_at(cutoff), cutoff, now)
        return self.give_up(seqs, "expired")

    def give_up(self, seqs: Sequence[int], outcome: Outcome) -> int:
        """End those of the events that are still to be seen. Returns how many there were."""
        query = f"SELECT seq FROM events WHERE seq {IN_LIST} AND state IN ('stored', 'pushed')"
        if waiting := self._column(query, json.dumps(seqs)):
            state = "unconfirmed" if outcome in ("unconfirmed", "blocked") else "expired"
            self._write(f"UPDATE events SET state = ? WHERE seq {IN_LIST}", state, json.dumps(waiting))
            self.end(waiting, outcome)
        return len(waiting)

    def delete_unseen(self, event_id: str, bridge: str) -> None:
        self._write(f"DELETE FROM events WHERE seq = ? AND bridge = ? AND {OPEN}", ids.event_seq(event_id), bridge)

    def _release(self, session: int, condition: str, *values: object) -> None:
        held = f"state = 'pushed' AND holder = ? AND {condition}"
        tried_enough = f"(SELECT count(*) FROM pushes WHERE pushes.seq = events.seq) >= {MOST_SESSIONS}"
        self.give_up(
            self._column(f"SELECT seq FROM events WHERE {held} AND {tried_enough}", session, *values), "unconfirmed"
        )
        self._write(f"UPDATE events SET state = 'stored', outcome = '' WHERE {held}", session, *values)


def _in_lane(state: State) -> str:
    return f"{OPEN} AND state = '{state}' AND lane = ? AND NOT (state = 'pushed' AND holder {IN_LIST}) ORDER BY seq"


def _lanes_of(bridge: str, chat: str) -> tuple[str, str]:
    return f"{bridge}\x1f{chat}\x1f", f"{bridge}\x1f{chat}\x20"


def _seqs(tag: str) -> tuple[int | None, int | None]:
    return ids.event_seq(tag), ids.digest_seq(tag)
