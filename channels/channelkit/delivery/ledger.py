"""Every change of an event's state after it is stored. Methods only write: the caller awaits `Database.durable`."""

import json
from collections.abc import Collection, Sequence

from channelkit.api.errors import Rejected
from channelkit.counters import Counters
from channelkit.sessions.session import Session
from channelkit.store import events
from channelkit.store.admission import storable
from channelkit.store.database import IN_LIST, Database, Row, seq_at
from channelkit.store.events import OPEN

MOST_SESSIONS = 3
EXPIRED_AT_ONCE = 10_000
BOUND_SESSION = (
    "coalesce((SELECT bound_session FROM chats WHERE chats.bridge = events.bridge AND chats.chat = events.chat), '')"
)


class Ledger:
    def __init__(self, db: Database, counters: Counters) -> None:
        self._db = db
        self._counters = counters

    def hold(self, session: Session, seqs: Sequence[int]) -> None:
        self._db.write(
            f"UPDATE events SET state = 'pushed', holder = ?, pushed_at = ? WHERE seq {IN_LIST}",
            *(session.seq, self._db.clock.now(), json.dumps(seqs)),
        )
        session.pushed_at = self._db.clock.now()

    def record_push(self, session: Session, seqs: Sequence[int], digest: int | None = None) -> None:
        self._db.write(
            "REPLACE INTO pushes (seq, session, digest) SELECT value, ?, ? FROM json_each(?)",
            *(session.seq, digest, json.dumps(seqs)),
        )

    def pushed_as(self, session: Session, tag_ids: Collection[str]) -> list[int]:
        """The events behind those tags that we did push to this session."""
        seqs: list[int] = []
        for tag_id in tag_ids:
            column, seq = (
                ("digest", digest) if (digest := events.digest_seq(tag_id)) else ("seq", events.event_seq(tag_id))
            )
            seqs += self._db.column(f"SELECT seq FROM pushes WHERE {column} = ? AND session = ?", seq, session.seq)
        return seqs

    def pushed_only_to(self, session: Session, tag_ids: Collection[str]) -> bool:
        """Whether any of these is an unseen event that no other session has had."""
        query = f"""SELECT 1 FROM events WHERE seq {IN_LIST} AND state = 'pushed'
                    AND (SELECT count(*) FROM pushes WHERE pushes.seq = events.seq) = 1 LIMIT 1"""
        return bool(self._db.value(query, json.dumps(self.pushed_as(session, tag_ids))))

    def mark_queued(self, session: Session, seqs: Sequence[int]) -> None:
        self._db.write(
            f"UPDATE pushes SET queued = 1 WHERE seq {IN_LIST} AND session = ?", json.dumps(seqs), session.seq
        )

    def mark_seen(self, session: Session, seqs: Sequence[int]) -> None:
        now = self._db.clock.now()
        unseen = self._db.rows(
            f"SELECT seq, bridge, chat, queued_at, pushed_at FROM events WHERE seq {IN_LIST} AND {OPEN}",
            json.dumps(seqs),
        )
        fresh = [event["seq"] for event in unseen]
        self._db.write(
            f"UPDATE events SET state = 'seen', holder = ?, seen_at = ? WHERE seq {IN_LIST}",
            *(session.seq, now, json.dumps(fresh)),
        )
        for event in unseen:
            self._counters.seen_after(now - event["queued_at"])
        if session.turn:
            session.turn.events.update(fresh)
            session.turn.awaited.update(self.awaited(fresh))
        self._credit_early_replies(session, [event for event in unseen if event["chat"]])

    def awaited(self, seqs: Sequence[int]) -> list[int]:
        """Those whose answer someone waits for in a chat."""
        query = f"SELECT seq FROM events WHERE seq {IN_LIST} AND (attention OR answer_in != '')"
        return self._db.column(query, json.dumps(seqs))

    def record_reply(self, session: Session, seqs: Sequence[int], text: str) -> int:
        """Mark events answered, with the reply that answers them."""
        reply = self._db.next_seq()
        self._db.write("INSERT INTO replies VALUES (?, ?)", reply, storable(text))
        self.mark_seen(session, seqs)
        self._mark_answered(seqs, reply)
        return reply

    def record_reply_in_chat(self, session: Session, bridge: str, chat: str, quoted: str, text: str) -> None:
        unanswered = self._db.rows(
            """SELECT seq, state, message_id FROM events
               WHERE chat != '' AND state IN ('pushed', 'seen') AND bridge = ? AND chat = ? AND holder = ?
               ORDER BY seq""",
            *(bridge, chat, session.seq),
        )
        answered = [e["seq"] for e in unanswered if e["state"] == "seen" or (quoted and e["message_id"] == quoted)]
        if unanswered and not answered and not session.memory.transcript and not session.memory.has_hooks:
            answered = [unanswered[0]["seq"]]
            session.memory.responsive, session.unresponsive = True, False
        if unanswered and not answered and not session.memory.has_hooks:
            # The transcript is written late, so the evidence may be yet to come.
            reply = self.record_reply(session, [], text)
            session.early_replies[f"{bridge}:{chat}"] = (self._db.clock.now(), reply)
            return
        self.record_reply(session, answered or self._last_answered(session, bridge, chat), text)

    def release(self, session: Session, condition: str = "1", *values: object) -> int:
        """Put a session's unseen events back, except those that enough sessions have now had."""
        tries = "(SELECT count(*) FROM pushes WHERE pushes.seq = events.seq)"
        return self._db.write(
            f"""UPDATE events SET state = iif({tries} >= {MOST_SESSIONS}, 'unconfirmed', 'stored')
                WHERE state = 'pushed' AND holder = ? AND {condition}""",
            *(session.seq, *values),
        )

    def give_up(self, session: Session, bridges: Sequence[str]) -> int:
        """Release what other sessions can take, and was not addressed to this one by name."""
        return self.release(
            session, f"bridge {IN_LIST} AND addressed = '' AND {BOUND_SESSION} = ''", json.dumps(bridges)
        )

    def allow_second_push(self, session: Session) -> None:
        """After a break in the connection, a push that left no trace may never have arrived."""
        untraced = """SELECT seq FROM events JOIN pushes USING (seq) WHERE state NOT IN ('seen', 'answered')
                      AND state IN ('stored', 'pushed') AND session = ?1 AND holder = ?1 AND NOT queued"""
        self._db.write(f"UPDATE pushes SET lapsed = 1 WHERE session = ?1 AND seq IN ({untraced})", session.seq)
        self._db.write(
            f"UPDATE events SET state = 'stored' WHERE state = 'pushed' AND seq IN ({untraced})", session.seq
        )

    def expire(self, lane: str, cutoff: float) -> int:
        return self._db.write(
            f"""UPDATE events SET state = 'expired' WHERE seq IN (
                    SELECT seq FROM events WHERE {OPEN} AND state = 'stored' AND lane = ? AND seq < ? AND queued_at < ?
                    LIMIT {EXPIRED_AT_ONCE})""",
            *(lane, seq_at(cutoff), cutoff),
        )

    def set_aside(self, seq: int) -> None:
        self._db.write("UPDATE events SET state = 'expired', attention = 0 WHERE seq = ?", seq)

    def replay(self, event_id: str) -> None:
        if not (seqs := events.covered_by(self._db, event_id)):
            raise Rejected(f"there is no event {event_id}")
        self._db.write(f"DELETE FROM pushes WHERE seq {IN_LIST}", json.dumps(seqs))
        self._db.write(
            f"UPDATE events SET state = 'stored', queued_at = ? WHERE seq {IN_LIST}",
            self._db.clock.now(),
            json.dumps(seqs),
        )

    def oldest_held(self, session: Session) -> Row | None:
        return self._db.row(
            """SELECT pushed_at, queued FROM events JOIN pushes USING (seq)
               WHERE state = 'pushed' AND holder = ?1 AND session = ?1 ORDER BY pushed_at LIMIT 1""",
            session.seq,
        )

    def _mark_answered(self, seqs: Sequence[int], reply: int) -> None:
        listed = json.dumps(seqs)
        self._db.write(f"UPDATE events SET state = 'answered', attention = 0 WHERE seq {IN_LIST}", listed)
        self._db.write(f"INSERT OR IGNORE INTO answers SELECT seq, ? FROM events WHERE seq {IN_LIST}", reply, listed)

    def _last_answered(self, session: Session, bridge: str, chat: str) -> list[int]:
        return self._db.column(
            """SELECT seq FROM
               (SELECT * FROM events WHERE chat != '' AND bridge = ? AND chat = ? ORDER BY seq DESC LIMIT 50)
               WHERE state = 'answered' AND holder = ? LIMIT 1""",
            *(bridge, chat, session.seq),
        )

    def _credit_early_replies(self, session: Session, seen: Sequence[Row]) -> None:
        for chat in {events.chat_id(event) for event in seen} & session.early_replies.keys():
            replied_at, reply = session.early_replies.pop(chat)
            before = [e["seq"] for e in seen if events.chat_id(e) == chat and 0 < (e["pushed_at"] or 0) <= replied_at]
            self._mark_answered(before, reply)
