"""The `events` table, which holds every message and alert, and the tables of their bodies and of Claude's replies.

An event is `stored`, then `pushed` to a session, then `seen` by Claude, and perhaps `answered`. If it is given up
before Claude sees it, it is `expired` or `unconfirmed`. Apart from its state, it gets an outcome when it ends. The
queries use these words:

- An event is open until Claude has seen it.
- An event is in progress once Claude has seen it, until it has an outcome.
- Its holder is the session that it was last pushed to.
- A lane is a queue of events that are routed alike. Its oldest event is its head.
- A tag is the ID that something was pushed under: an event's, or that of an overview of many alerts.
"""

import json
import math
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Protocol, get_args

from channelkit.api.messages import Event, Outcome, State
from channelkit.clock import iso
from channelkit.store import ids
from channelkit.store.event_rows import AlertSummary, EventRow, EventSource, NoticeTarget
from channelkit.store.table import IN_LIST, LAST_SEQ, DatabaseTable, seq_at, storable

PUSHED_CHARACTERS = 8000
"""Content past this length is not pushed. Claude can read it with the `inbox` tool."""
MOST_SESSIONS = 3
"""An event is given up once this many sessions have been sent it, and none has read it."""
CHANGED_AT_ONCE = 1000
"""The most events to change in one commit. Each rewrites a page of the file, and the hub waits meanwhile."""
MOST_HURRIED = 200
NOT_MISSED = "folded", "superseded", "dropped"
"""The outcomes of events that Claude never saw, and did not need to."""
# SQLite uses a partial index only for a query that repeats the index's condition, so queries include these texts. They
# also spell out the state, since with `state = ?` SQLite would plan the query again each time.
OPEN = "state NOT IN ('seen', 'answered')"
_IN_CHAT = "chat != '' AND bridge = ? AND chat = ?"
_WAITING_IN_CHAT = f"{OPEN} AND state = 'stored' AND lane > ? AND lane < ?"
_IN_PROGRESS = "outcome = '' AND state IN ('seen', 'answered')"
_BEHIND_TAG = "seq IN (SELECT ? UNION ALL SELECT seq FROM pushes WHERE digest = ?)"
# A new event leaves these columns at their defaults.
_UNSET = ("state", "holder", "pushed_at", "seen_at", "outcome", "outcome_detail", "ended_at")
_GIVEN = [name for name in EventRow._fields if name not in _UNSET]
_INSERT = f"INSERT INTO events ({', '.join(_GIVEN)}) VALUES ({', '.join('?' * len(_GIVEN))})"
_given_values = itemgetter(*map(EventRow._fields.index, _GIVEN))


class EventListener(Protocol):
    """Is told whenever events move on, inside the same commit. Unlike a table's `watchers`, it may write."""

    def queued_again(self, seqs: Sequence[int]) -> None: ...

    def seen(self, seqs: Sequence[int]) -> None: ...

    def ended(self, seqs: Sequence[int], outcome: Outcome, detail: str) -> None: ...


class EventTable(DatabaseTable[EventRow]):
    """The queries on events. Its `watchers` get the lane of an event that is new or being filtered, or else None."""

    name = "events"
    row = EventRow
    listeners: Sequence[EventListener] = ()
    _waiting_at_most = math.inf
    """An upper bound on how many events are waiting, which saves counting them for each new one."""
    _last_origins: tuple[str, Sequence[int]] = "", ()
    """What `origins` last found for an overview. That reads all of its alerts, and a turn asks for it several times."""

    def get(self, seq: int | None) -> EventRow | None:
        return self._first("seq = ?", seq)

    def find(self, event_id: str) -> EventRow | None:
        return self.get(ids.event_seq(event_id))

    def covered_by(self, tag: str) -> list[int]:
        """Returns the `seq` of each event that a tag stands for."""
        query = "SELECT seq FROM events WHERE seq = ? UNION ALL SELECT seq FROM pushes WHERE digest = ?"
        # One JSON array is several times quicker to fetch than a row for each of a large overview's events.
        return sorted(json.loads(self._value(f"SELECT json_group_array(seq) FROM ({query})", *_seqs(tag))))

    def incidents_behind(self, tag: str, limit: int) -> list[int]:
        """Returns the incident of each event that a tag stands for, up to a limit. It is 0 for an event with none."""
        behind = "SELECT ? UNION ALL SELECT seq FROM pushes WHERE digest = ? LIMIT ?"
        return self._column(f"SELECT incident FROM events WHERE seq IN ({behind})", *_seqs(tag), limit + 1)

    def among(self, seqs: Sequence[int]) -> list[EventRow]:
        return self._where(f"seq {IN_LIST} ORDER BY seq", json.dumps(seqs))

    def origins(self, tag: str) -> list[EventRow]:
        """Returns the first of a tag's events for each sender and destination."""
        known_tag, known_seqs = self._last_origins
        origins = self.among(known_seqs) if tag == known_tag else []
        if origins and len(origins) == len(known_seqs):
            return origins
        firsts = f"SELECT min(seq) FROM events WHERE {_BEHIND_TAG} GROUP BY bridge, sender, answer_in, addressed"
        origins = self._where(f"seq IN ({firsts}) ORDER BY seq", *_seqs(tag))
        if ids.overview_seq(tag):
            self._last_origins = tag, [each.seq for each in origins]
        return origins

    def forget_origins(self) -> None:
        """Call this whenever an event may have joined or left an overview."""
        self._last_origins = "", []

    def body(self, event: EventRow) -> tuple[str, str]:
        """Returns the whole content, and the original that it summarises."""
        rows = self._run("SELECT tail, original FROM bodies WHERE seq = ?", [event.seq])[1] if event.has_body else []
        tail, original = rows[0] if rows else ("", "")
        return event.head + tail, original

    def public(self, event: EventRow, *, whole: bool, why: str = "") -> Event:
        """Returns the event as a public `Event`, with the fields that the database alone can fill in."""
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

    def last_reply_is_shared(self, seq: int) -> bool:
        """Returns whether the event's last reply also answers another event."""
        last = "SELECT max(reply) FROM answers WHERE seq = ?1"
        return bool(self._value(f"SELECT 1 FROM answers WHERE reply = ({last}) AND seq != ?1 LIMIT 1", seq))

    def counts(self) -> dict[str, int]:
        return dict(self._run("SELECT state, n FROM counts", ())[1])

    def outcome_counts(self) -> dict[str, int]:
        return dict.fromkeys(get_args(Outcome), 0) | dict(self._run("SELECT outcome, n FROM outcome_counts", ())[1])

    def are_waiting(self, count: int) -> bool:
        """Returns whether at least `count` events are stored or pushed. It is called for each new event, so it is
        cheap.
        """
        if self._waiting_at_most >= count:
            self._waiting_at_most = self._value("SELECT sum(n) FROM counts WHERE state IN ('stored', 'pushed')")
        return self._waiting_at_most >= count

    def lane_heads(self, state: State) -> list[EventRow]:
        """Returns the oldest event in this open state from each lane. That costs one index seek a lane, however long it
        is.
        """
        heads: list[EventRow] = []
        query = f"{OPEN} AND state = '{state}' AND lane > ? ORDER BY lane, seq"
        while head := self._first(query, heads[-1].lane if heads else ""):
            heads.append(head)
        return sorted(heads, key=lambda head: head.seq)

    def in_lane(
        self, lane: str, state: State, limit: int, offset: int = 0, *, not_held_by: Sequence[int] = ()
    ) -> list[EventRow]:
        """Returns a lane's events in one state, oldest first. It leaves out those that were pushed to the given
        sessions, and those that were folded or dropped.
        """
        return self._where(f"{_in_lane(state)} LIMIT ? OFFSET ?", lane, json.dumps(not_held_by), limit, offset)

    def count_in_lane(self, lane: str, state: State, most: int, *, not_held_by: Sequence[int]) -> int:
        query = f"SELECT count(*) FROM (SELECT 1 FROM events WHERE {_in_lane(state)} LIMIT ?)"
        return int(self._value(query, lane, json.dumps(not_held_by), min(most, LAST_SEQ)))

    def summaries(self, lane: str, limit: int) -> list[AlertSummary]:
        query = f"SELECT {', '.join(AlertSummary._fields)} FROM events WHERE {OPEN} AND state = 'stored' AND lane = ?"
        return self._query(AlertSummary, f"{query} ORDER BY seq LIMIT ?", lane, limit)

    def summaries_among(self, seqs: Sequence[int]) -> list[AlertSummary]:
        query = f"SELECT {', '.join(AlertSummary._fields)} FROM events WHERE seq {IN_LIST} ORDER BY seq"
        return self._query(AlertSummary, query, json.dumps(seqs))

    def notice_targets(self, seqs: Sequence[int]) -> list[NoticeTarget]:
        """Returns who gets notices about each of these events, leaving out those for which nobody does."""
        query = "SELECT seq, audience, is_critical, audience = bridge || ':' || chat AS is_message FROM events"
        return self._query(NoticeTarget, f"{query} WHERE seq {IN_LIST} AND audience != ''", json.dumps(seqs))

    def alike(self, seqs: Sequence[int], audience: str) -> list[list[int]]:
        """Groups the events that have this audience, so that each group waits for the same thing or ended the
        same way.
        """
        query = f"""SELECT json_group_array(seq) FROM events WHERE seq {IN_LIST} AND audience = ?
                    GROUP BY state, holder, lane, incident = 0, outcome, outcome_detail, caller_seen_at,
                    outcome = 'cancelled' AND pushed_at >= queued_at
                    ORDER BY min(seq)"""
        return [sorted(json.loads(group)) for group in self._column(query, json.dumps(seqs), audience)]

    def holders(self) -> list[int]:
        """Returns the sessions that have an event in progress. That costs one index seek for each."""
        query = f"SELECT holder FROM events WHERE {_IN_PROGRESS} AND holder > ? ORDER BY holder LIMIT 1"
        holders: list[int] = []
        while holder := self._value(query, holders[-1] if holders else 0):
            holders.append(holder)
        return holders

    def in_progress(self, holder: int, seen_before: float, but_for_tags: Collection[str] = ()) -> list[EventRow]:
        """Returns one slice of the session's events that are in progress, leaving out those behind the given tags."""
        tags = json.dumps(list(map(ids.tag_seq, but_for_tags)))
        in_no_overview = f"NOT EXISTS (SELECT 1 FROM pushes WHERE pushes.seq = events.seq AND digest {IN_LIST})"
        condition = f"{_IN_PROGRESS} AND holder = ? AND seen_at < ? AND seq NOT {IN_LIST} AND {in_no_overview}"
        return self._where(f"{condition} LIMIT {CHANGED_AT_ONCE}", holder, seen_before, tags, tags)

    def alerts_in_progress(self, holder: int, answer_in: str) -> list[int]:
        """Returns the session's alerts that are in progress, and whose answers go to this chat."""
        query = f"SELECT seq FROM events WHERE {_IN_PROGRESS} AND holder = ? AND answer_in = ?"
        return self._column(query, holder, answer_in)

    def first_seen_at(self, holder: int) -> float | None:
        """Returns when the session read the oldest of its events that are in progress."""
        seen_at: float | None = self._value(
            f"SELECT min(seen_at) FROM events WHERE {_IN_PROGRESS} AND holder = ?", holder
        )
        return seen_at

    def has_a_question(self, holder: int) -> bool:
        """Returns whether the session has been sent an event that a script still waits for."""
        query = "SELECT 1 FROM events WHERE caller_waits AND outcome = '' AND state != 'stored' AND holder = ?"
        return bool(self._value(f"{query} LIMIT 1", holder))

    def unanswered_among(self, seqs: Sequence[int], holder: int) -> list[int]:
        unanswered = f"seq {IN_LIST} AND holder = ? AND state IN ('pushed', 'seen')"
        query = f"SELECT json_group_array(seq) FROM events WHERE {unanswered}"
        return sorted(json.loads(self._value(query, json.dumps(seqs), holder)))

    def held_among(self, seqs: Sequence[int], holder: int) -> list[EventRow]:
        condition = f"seq {IN_LIST} AND holder = ? AND state IN ('pushed', 'seen', 'answered') ORDER BY seq"
        return self._where(condition, json.dumps(seqs), holder)

    def awaiting_final_text(self, seqs: Sequence[int], holder: int, text: str) -> list[int]:
        """Returns those of the alerts that a turn's final text should be stored for.

        They have no chat for their answer, no reply from the `reply` tool, and do not have this text yet.
        """
        has_it = """SELECT 1 FROM answers JOIN replies ON replies.seq = reply
                    WHERE answers.seq = events.seq AND (NOT is_final_text OR text = ?)"""
        held = "holder = ? AND state IN ('pushed', 'seen', 'answered') AND answer_in = '' AND expects_answer"
        query = f"SELECT seq FROM events WHERE seq {IN_LIST} AND {held} AND NOT EXISTS ({has_it})"
        return self._column(query, json.dumps(seqs), holder, text)

    def with_message_id(self, bridge: str, chat: str, message_id: str) -> EventRow | None:
        """Returns a message's event or, if the message was edited after it was pushed, the event of its last edit."""
        return self._first(f"{_IN_CHAT} AND message_id = ? ORDER BY seq DESC", bridge, chat, message_id)

    def oldest_unseen_in_chat(self, bridge: str, chat: str) -> list[int]:
        """Returns the oldest unseen message that someone waits on, for each of the chat's lanes and states."""
        in_chat = f"{OPEN} AND state IN ('stored', 'pushed') AND lane > ? AND lane < ? AND audience != ''"
        return self._column(
            f"SELECT min(seq) FROM events WHERE {in_chat} GROUP BY state, lane", *_lanes_of(bridge, chat)
        )

    def hurried(self) -> list[EventRow]:
        """Returns the stored events that have a `push_by` time. Those that the alert budget may refuse come last."""
        order = "digest_key != '' AND push_by > queued_at, push_by, seq"
        return self._where(f"push_by > 0 AND state = 'stored' ORDER BY {order} LIMIT {MOST_HURRIED}")

    def waiting_in_chat(self, bridge: str, chat: str) -> list[EventRow]:
        return self._where(f"{_WAITING_IN_CHAT} ORDER BY seq LIMIT {CHANGED_AT_ONCE}", *_lanes_of(bridge, chat))

    def waiting_in_incident(self, incident: int) -> list[int]:
        """Returns an incident's alerts that Claude has yet to see."""
        waiting = "incident != 0 AND state IN ('stored', 'pushed') AND incident = ?"
        return self._column(f"SELECT seq FROM events WHERE {waiting}", incident)

    def waiting_for_task(self, task: int, limit: int = CHANGED_AT_ONCE) -> list[EventRow]:
        """Returns the oldest of a task's events that Claude has yet to see."""
        return self._where("task != 0 AND state IN ('stored', 'pushed') AND task = ? ORDER BY seq LIMIT ?", task, limit)

    def awaiting_apps(self, source: EventSource, limit: int) -> list[EventRow]:
        """Returns the oldest events of a source that the apps' filters have yet to see, whatever their state."""
        return self._where(
            "awaits_apps > 0 AND bridge = ? AND chat = ? AND digest_key = ? ORDER BY seq LIMIT ?", *source, limit
        )

    def sources_awaiting_apps(self) -> list[EventSource]:
        return self._query(EventSource, "SELECT DISTINCT bridge, chat, digest_key FROM events WHERE awaits_apps > 0")

    def outcomes_since(self, since: float) -> dict[str, int]:
        """Returns how many events have ended with each outcome since that time."""
        query = "SELECT outcome, count(*) FROM events WHERE outcome != '' AND ended_at >= ? GROUP BY outcome"
        return dict(self._run(query, [since])[1])

    def latest_in_chat(self, bridge: str, chat: str, limit: int) -> list[EventRow]:
        return self._where(f"{_IN_CHAT} ORDER BY seq DESC LIMIT ?", bridge, chat, limit)

    def has_later_message(self, event: EventRow) -> bool:
        """Returns whether the event's chat has since sent anything besides edits and reactions."""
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
        """Returns the newest message in each chat and state, among those that Claude has been sent and has yet to
        answer.
        """
        awaited = "chat != '' AND expects_answer AND outcome = '' AND state IN ('pushed', 'seen')"
        return self._where(f"seq IN (SELECT max(seq) FROM events WHERE {awaited} GROUP BY bridge, chat, state)")

    def add(self, event: EventRow, tail: str, original: str) -> None:
        # A hurried event names no lane, so that it wakes the router even if its lane is held up.
        self._write(_INSERT, *_given_values(event), key=None if event.push_by else event.lane)
        self._waiting_at_most += 1
        if event.has_body:
            self._write("INSERT INTO bodies VALUES (?, ?, ?)", event.seq, tail, original, key=event.lane)

    def extend(self, event: EventRow, text: str, parts_until: float, files_until: float, has_files: bool) -> None:
        """Adds a further part of a message to its event."""
        self.rewrite(event, "\n".join(filter(None, (self.body(event)[0], text))))
        query = "UPDATE events SET has_files = has_files OR ?, parts_until = ?, files_until = max(files_until, ?)"
        self._write(f"{query} WHERE seq = ?", has_files, parts_until, files_until, event.seq)

    def rewrite(self, event: EventRow, text: str) -> None:
        """Replaces an event's content."""
        head = text[:PUSHED_CHARACTERS]
        tail = text[PUSHED_CHARACTERS:]
        original = self.body(event)[1]
        lane = event.lane if event.awaits_apps else None
        query = "UPDATE events SET head = ?, length = ?, has_body = 1 WHERE seq = ?"
        self._write(query, head, len(text), event.seq, key=lane)
        self._write("REPLACE INTO bodies VALUES (?, ?, ?)", event.seq, tail, original, key=lane)

    def retitle(self, event: EventRow, title: str, *, is_critical: bool) -> None:
        query = "UPDATE events SET title = ?, is_critical = ? WHERE seq = ?"
        self._write(query, title, is_critical, event.seq, key=event.lane)

    def set_awaits_apps(self, event: EventRow, value: int) -> None:
        """Sets the column that `EventRow.awaits_apps` explains."""
        # A message may be holding up its chat's later ones, so only an alert counts as new in its lane.
        lane = None if event.chat or event.push_by else event._replace(awaits_apps=value).lane
        self._write("UPDATE events SET awaits_apps = ? WHERE seq = ?", value, event.seq, key=lane)

    def note_waiting_caller(self, seq: int) -> None:
        query = "UPDATE events SET caller_waits = chat = '', caller_seen_at = ? WHERE seq = ?"
        self._write(query, self._commits.clock.steady(), seq)

    def hurry(self, seqs: Sequence[int], by: float) -> None:
        """Makes stored events stop waiting for a turn to end at the time `by`, unless they already stop sooner."""
        sooner = "state = 'stored' AND push_by NOT BETWEEN 1 AND ?1 AND seq IN (SELECT value FROM json_each(?2))"
        self._write(f"UPDATE events SET push_by = ?1 WHERE {sooner}", by, json.dumps(seqs))

    def keep_for(self, seqs: Sequence[int], session: int) -> None:
        """Reserves waiting events for a session."""
        self._write(f"UPDATE events SET wanted = ? WHERE seq {IN_LIST}", session, json.dumps(seqs))

    def assign(self, seqs: Sequence[int], task: int) -> None:
        self._write(f"UPDATE events SET task = ? WHERE seq {IN_LIST}", task, json.dumps(seqs))

    def cancel_unsent_of_task(self, task: int) -> int:
        """Cancels the events that wait for a task, and that no worker has been sent. Returns how many there were."""
        return self.give_up([each.seq for each in self.waiting_for_task(task) if each.state == "stored"], "cancelled")

    def stop_waiting_for_files(self, seq: int) -> None:
        self._write("UPDATE events SET files_until = 0 WHERE seq = ?", seq)

    def mark_pushed(self, seqs: Sequence[int], session: int, now: float) -> None:
        query = f"UPDATE events SET state = 'pushed', holder = ?, pushed_at = ? WHERE seq {IN_LIST}"
        self._write(query, session, now, json.dumps(seqs))

    def mark_seen(self, seqs: Sequence[int], session: int, now: float) -> list[float]:
        """Marks events as seen, even those that had been given up. Returns `queued_at` for each that was not seen
        before.
        """
        query = f"SELECT seq, queued_at, expects_answer FROM events WHERE seq {IN_LIST} AND {OPEN}"
        fresh = self._run(query, [json.dumps(seqs)])[1]
        if fresh:
            seqs = [seq for seq, _, _ in fresh]
            changes = "state = 'seen', holder = ?, seen_at = ?, outcome = iif(state = 'pushed', outcome, '')"
            changes += ", is_dismissed = 0"
            self._write(f"UPDATE events SET {changes} WHERE seq {IN_LIST}", session, now, json.dumps(seqs))
            for listener in self.listeners:
                listener.seen(seqs)
            self.end([seq for seq, _, expects_answer in fresh if not expects_answer], "read")
        return [queued_at for _, queued_at, _ in fresh]

    def add_reply(self, reply: int, text: str) -> None:
        self._write("INSERT INTO replies VALUES (?, ?)", reply, storable(text))

    def revise_reply(self, reply: int, text: str) -> None:
        self._write("UPDATE replies SET text = ? WHERE seq = ?", storable(text), reply)

    def mark_answered(self, seqs: Sequence[int], reply: int, *, is_final_text: bool = False) -> None:
        listed = json.dumps(seqs)
        now = self._commits.clock.steady()
        self._write(
            f"UPDATE events SET state = 'answered', seen_at = ifnull(seen_at, ?) WHERE seq {IN_LIST}", now, listed
        )
        query = f"INSERT OR IGNORE INTO answers SELECT seq, ?, ? FROM events WHERE seq {IN_LIST}"
        self._write(query, reply, is_final_text, listed)
        self.end(self._column(f"SELECT seq FROM events WHERE seq {IN_LIST} AND outcome = 'read'", listed), "answered")

    def end(self, seqs: Sequence[int], outcome: Outcome, detail: str = "") -> None:
        """Gives events an outcome, and tells the `listeners`. No other code sets one."""
        query = f"SELECT seq FROM events WHERE seq {IN_LIST} AND (outcome, outcome_detail) != (?, ?)"
        detail = storable(detail)
        changed = self._column(query, json.dumps(seqs), outcome, detail) if seqs else []
        if changed:
            query = f"UPDATE events SET outcome = ?, outcome_detail = ?, ended_at = ? WHERE seq {IN_LIST}"
            self._write(query, outcome, detail, self._commits.clock.steady(), json.dumps(changed))
            if outcome == "failed":  # That is news to whoever dismissed the event while it was merely unanswered.
                self._write(f"UPDATE events SET is_dismissed = 0 WHERE seq {IN_LIST}", json.dumps(changed))
            for listener in self.listeners:
                listener.ended(changed, outcome, detail)

    def reopen(self, seqs: Sequence[int]) -> None:
        """Takes back the outcomes of events whose turn has gone on after all."""
        query = (
            f"UPDATE events SET outcome = '' WHERE seq {IN_LIST} AND outcome != '' AND state IN ('seen', 'answered')"
        )
        self._write(query, json.dumps(seqs))

    def release(self, session: int) -> None:
        """Queues again what a session was sent and has not read. An event that enough sessions have had is given up."""
        self._release(session, "1")

    def release_unaddressed(self, session: int, bridges: Sequence[str]) -> None:
        """Works like `release`, but only for these bridges, and not for an event that was meant for a particular
        session.
        """
        self._release(session, f"bridge {IN_LIST} AND addressed || tie_folder || tie_name = ''", json.dumps(bridges))

    def unsee(self, seqs: Sequence[int]) -> None:
        """Returns events to the state `pushed`, even if they have a reply, which may only have said that work had
        begun.
        """
        query = (
            f"UPDATE events SET state = 'pushed', outcome = '' WHERE state IN ('seen', 'answered') AND seq {IN_LIST}"
        )
        self._write(query, json.dumps(seqs))
        for listener in self.listeners:
            listener.queued_again(seqs)

    def note_new_wait(self, seqs: Sequence[int]) -> None:
        """Tells the `listeners` that these events now wait for something other than what their senders may have been
        told.
        """
        for listener in self.listeners:
            listener.queued_again(seqs)

    def put_back(self, seqs: Sequence[int]) -> None:
        """Returns pushed events to the state `stored`."""
        self._write(f"UPDATE events SET state = 'stored' WHERE state = 'pushed' AND seq {IN_LIST}", json.dumps(seqs))

    def replay(self, seqs: Sequence[int], now: float) -> None:
        """Queues events again as if they were new, whatever has happened to them."""
        self._waiting_at_most += len(seqs)
        self._write(f"DELETE FROM pushes WHERE seq {IN_LIST}", json.dumps(seqs))
        self.forget_origins()
        afresh = "state = 'stored', queued_at = ?, push_by = 0, outcome = '', outcome_detail = '', is_dismissed = 0"
        afresh += ", task = CASE WHEN pinned_at THEN task ELSE 0 END"
        self._write(f"UPDATE events SET {afresh} WHERE seq {IN_LIST}", now, json.dumps(seqs))
        for listener in self.listeners:
            listener.queued_again(seqs)

    def expire(self, lane: str, cutoff: float, now: float) -> int:
        """Gives up one slice of a lane's events that were queued before the cutoff. Returns how many there were."""
        old = f"SELECT seq FROM events WHERE {OPEN} AND state = 'stored' AND lane = ? AND seq < ? AND queued_at < ?"
        seqs = self._column(f"{old} AND kept_until < ? LIMIT {CHANGED_AT_ONCE}", lane, seq_at(cutoff), cutoff, now)
        return self.give_up(seqs, "expired")

    def give_up(self, seqs: Sequence[int], outcome: Outcome, detail: str = "") -> int:
        """Ends those of the events that Claude has yet to see. Returns how many there were."""
        query = f"SELECT seq FROM events WHERE seq {IN_LIST} AND state IN ('stored', 'pushed')"
        waiting = self._column(query, json.dumps(seqs))
        if waiting:
            state = "unconfirmed" if outcome in ("unconfirmed", "blocked") else "expired"
            self._write(f"UPDATE events SET state = ? WHERE seq {IN_LIST}", state, json.dumps(waiting))
            self.end(waiting, outcome, detail)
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
    wanted = (
        f"NOT (state = 'pushed' AND holder {IN_LIST}) AND NOT (state = 'expired' AND outcome IN ('folded', 'dropped'))"
    )
    return f"{OPEN} AND state = '{state}' AND lane = ? AND {wanted} ORDER BY seq"


def _lanes_of(bridge: str, chat: str) -> tuple[str, str]:
    """Returns two keys between which all of a chat's lanes sort."""
    return f"{bridge}\x1f{chat}\x1f", f"{bridge}\x1f{chat}\x20"


def _seqs(tag: str) -> tuple[int | None, int | None]:
    return ids.event_seq(tag), ids.overview_seq(tag)
