"""Turns, as hooks show them. When one ends, whoever waits in a chat gets its final text, or is told why not."""

import contextlib
import json
import os
from collections.abc import Sequence

from channelkit.api.errors import ChannelError
from channelkit.approvals.cards import one_line
from channelkit.claude.addresses import Alerts, Chat, answer_chat
from channelkit.claude.progress import show_progress
from channelkit.claude.replies import Answer, Replies
from channelkit.claude.transcript_watcher import Receipts
from channelkit.hub.wiring import Engine
from channelkit.sessions.session import Session, Turn
from channelkit.store import events
from channelkit.store.database import IN_LIST, Row

# The transcript is written late: this is how long a push may take to show whether it joined the turn.
LATE_EVIDENCE_S = 1
NO_REPLY = (
    "Claude finished without replying here. The turn also dealt with other things, so its answer stays in the terminal."
)
_FAILURES = {
    "rate_limit": "it hit a rate or usage limit (rate_limit)",
    "billing_error": "there is a billing problem (billing_error)",
    "authentication_failed": "it must be signed in again at the terminal (authentication_failed)",
}


class Turns:
    def __init__(self, engine: Engine, receipts: Receipts) -> None:
        self._engine = engine
        self._db = engine.db
        self._receipts = receipts
        self._replies = Replies(engine)

    def submit(self, session: Session, tag_ids: Sequence[str], *, typed: bool) -> None:
        """A prompt was submitted. The client says so when it queues one, which may be long before Claude reads it.

        A turn that has gone quiet is never taken for ended, or what was typed in it could be sent to a chat.
        """
        if session.turn or session.next_turn:
            self._receipts.read(session)  # Only the transcript shows Esc, or the start of a queued turn.
        if turn := session.turn:
            turn.typed_in_queue |= typed
            turn.queued.update(tag_ids)
            self._receipts.note_queued(session, tag_ids)
            if not os.path.exists(session.memory.transcript):  # No better evidence will come.
                self._take_in(session, turn, tag_ids)
        else:
            now, unannounced = self._engine.clock.now(), session.next_turn
            turn = session.turn = Turn(now, now, typed=bool(unannounced and unannounced.typed))
            session.next_turn, session.stop_asked_by = None, ""
            self._engine.sessions.save(session)
            self._take_in(session, turn, tag_ids)
        turn.typed |= typed

    def current(self, session: Session) -> Turn:
        """The turn that some activity belongs to. One that nothing explains counts as typed."""
        now = self._engine.clock.now()
        if not (turn := session.turn):
            turn = session.turn = session.next_turn or Turn(now, now, typed=True)
            session.next_turn = None
            self._engine.sessions.save(session)
            self._take_in(session, turn, list(turn.queued))
        turn.active_at, turn.interrupted = now, False
        return turn

    def absorb_queue(self, session: Session) -> None:
        """Claude reads whatever is queued along with a tool's result."""
        if turn := session.turn:
            turn.typed_in_queue = False
            self._take_in(session, turn, list(turn.queued))

    def _take_in(self, session: Session, turn: Turn, tag_ids: Sequence[str]) -> None:
        if seqs := self._receipts.witness(session, tag_ids):
            # The transcript may have shown them before there was a turn.
            turn.events.update(seqs)
            turn.awaited.update(self._engine.ledger.awaited(seqs))
            self.follow(session, turn)

    def follow(self, session: Session, turn: Turn) -> None:
        if turn.awaited and not turn.followed and self._engine.config_file.hub.progress:
            turn.followed = True
            self._engine.tasks.spawn(show_progress(self._engine, session, turn))

    def end(
        self,
        session: Session,
        *,
        final_text: str = "",
        failure: str = "",
        stopped_by: str = "",
        subagents_run: bool = True,
    ) -> None:
        """Only writes, and leaves the rest to a task, so that the hook returns at once."""
        engine, now = self._engine, self._engine.clock.now()
        turn = self.current(session)
        self._receipts.read(session)
        session.turn = None
        if turn.queued or turn.typed_in_queue:
            session.next_turn = Turn(now, now, typed=turn.typed_in_queue, queued=turn.queued)
        engine.sessions.save(session)
        if not stopped_by:  # Parallel calls of the stopped turn must be denied too.
            session.stop_asked_by = ""
        engine.relay.end_turn(session, subagents_run=subagents_run)
        engine.questions.close_all(session, "closed: the turn has ended")
        if not session.memory.channel_on:
            return
        turn.ended.set()
        since, session.last_turn = session.last_turn.began_at if session.last_turn else 0, turn
        notice = f"Claude has stopped, as {one_line(stopped_by, 40)} asked." if stopped_by else ""
        if failure:
            notice = f"Claude stopped before it finished: {_FAILURES.get(failure) or one_line(failure, 200)}."
        if turn.awaited:
            engine.tasks.spawn(self._conclude(session, turn, since, final_text, notice))

    async def _conclude(self, session: Session, turn: Turn, since: float, final_text: str, notice: str) -> None:
        async with session.concluding:
            with contextlib.suppress(ChannelError):
                joined = [] if notice else await self._may_have_joined(session, turn, since)
                await self._answer(session, turn, joined, final_text, notice)

    async def _answer(self, session: Session, turn: Turn, joined: list[int], final_text: str, notice: str) -> None:
        rows = self._events([*turn.events, *joined])
        origins = {row["answer_in"] or events.chat_id(row) for row in rows}
        waiting: dict[str, list[Row]] = {}
        for row in rows:
            if row["seq"] in turn.awaited and (row["state"] == "seen" or notice):
                waiting.setdefault(row["answer_in"] or events.chat_id(row), []).append(row)
        done = json.dumps(list(turn.awaited))
        self._db.write(f"UPDATE events SET attention = 0 WHERE attention > 0 AND seq {IN_LIST}", done)
        forward = bool(final_text.strip()) and len(origins) == 1 and not (turn.typed or notice)
        one_source = len({(row["bridge"], row["chat"], row["sender"]) for row in rows}) == 1
        for destination, unanswered in waiting.items():
            if notice or destination not in turn.replied_in:
                silent = NO_REPLY if final_text.strip() else "Claude finished without replying."
                await self._tell(session, unanswered, final_text if forward else "", notice or silent, one_source)

    async def _tell(
        self, session: Session, unanswered: Sequence[Row], answer: str, notice: str, one_source: bool
    ) -> None:
        first = unanswered[0]
        handle = self._engine.slots.get(first["bridge"])
        chat = Chat(handle, first["chat"]) if handle and first["chat"] else answer_chat(self._engine, first)
        if chat and answer:
            # An alert's sender reads its answer too, and so must not get one that is also about something else.
            seqs = [row["seq"] for row in unanswered]
            alerts = one_source and not first["chat"] and Alerts(first, seqs)
            await self._replies.queue(
                session, alerts or chat, Answer(answer, ends_turn_of=seqs if first["chat"] else [])
            )
        elif chat:
            about = f"Re: {first['title']}\n" if first["title"] else ""
            label = f"[{session.name}] " if self._engine.sessions.several() else ""
            self._engine.outbox.notify(chat.handle, chat.address, label + about + notice)

    async def _may_have_joined(self, session: Session, turn: Turn, since: float) -> list[int]:
        """Unseen events that do not start the next turn. One that has sat through a whole earlier turn was dropped."""
        query = "SELECT seq FROM events WHERE state = 'pushed' AND holder = ? AND pushed_at >= ?"
        if not (pushed := set(self._db.column(query, session.seq, since))):
            return []
        later: set[int] = set()

        def all_began_later() -> bool:
            later.update(*(each.events for each in (session.turn, session.last_turn) if each and each is not turn))
            return pushed <= later

        await self._db.changed.until(all_began_later, LATE_EVIDENCE_S)
        return list(pushed - later)

    def _events(self, seqs: Sequence[int]) -> list[Row]:
        return self._db.rows(f"SELECT * FROM events WHERE seq {IN_LIST} ORDER BY seq", json.dumps(seqs))
