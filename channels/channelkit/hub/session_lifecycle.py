"""Handles a session's arrival, its return after a restart of the hub, and its end.

When a session ends, its prompts are closed, the end of its transcript is read, and the events that it never read are
queued again for another session.
"""

import asyncio

import structlog

from channelkit.access.bridge_handle import Bridges
from channelkit.approvals.calls import PendingCalls
from channelkit.approvals.questions import Questions
from channelkit.approvals.states import CloseCause
from channelkit.background import Background
from channelkit.claude.client import started_at
from channelkit.claude.connection import McpConnection
from channelkit.claude.transcript_watcher import TranscriptWatcher
from channelkit.clock import iso
from channelkit.config.registry import LOCAL
from channelkit.delivery.choosing import choose_for
from channelkit.inbound.away_mode import AwayMode
from channelkit.outbound import choices
from channelkit.schedule import NEVER
from channelkit.sessions.observations import HooksMissed
from channelkit.sessions.session import Session, SessionConnection, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store import ids
from channelkit.store.store import Store

log = structlog.get_logger()

# Claude Code drops whatever is pushed in the first 1.4 s of a connection.
WARM_UP_S = 2
RECONNECT_S = 60
"""After the hub has restarted, a session has this long to reconnect."""
LATE_TRANSCRIPT_S = 1
STILL_ALIVE_S = 1
LAST_ANSWER_S = 10
"""An ending session waits this long for its last final text to be forwarded."""


class SessionLifecycle:
    """Each connection calls `join` and `leave` on this."""

    def __init__(
        self,
        *,
        store: Store,
        bridges: Bridges,
        sessions: Sessions,
        transcripts: TranscriptWatcher,
        calls: PendingCalls,
        questions: Questions,
        away: AwayMode,
        background: Background,
    ) -> None:
        self._store = store
        self._clock = store.clock
        self._bridges = bridges
        self._sessions = sessions
        self._transcripts = transcripts
        self._calls = calls
        self._questions = questions
        self._away = away
        self._background = background
        self._started_at = store.clock.steady()
        self._joined: dict[McpConnection, set[str]] = {}
        """The open connections, each with the failed bridges that its session has been told of."""
        self._ending: set[Session] = set()
        """The sessions that are being ended."""

    def join(self, connection: McpConnection) -> Session:
        """Adds a connection to its session, which may be new or may be returning, and returns that session."""
        hello = connection.hello
        self.review()
        session = self._sessions.open(connection.client.identity, hello.name, hello.folder)
        if connection.task:
            self._sessions.mark_worker(session, connection.task)
        returning = not session.connections
        # Only a connector that was there throughout can report the hooks that the hub missed. With a new one, a running
        # turn is no longer certain.
        replaced = returning and hello.pid not in dict(session.saved.connectors)
        under_way = session.turn.phase is not Phase.IDLE or bool(session.turn.queued)
        self._joined[connection] = set()
        self._transcripts.expect(session, hello.env)
        if under_way and replaced:
            self._store.commit_soon(lambda: self._sessions.observe(session, HooksMissed()))
        # Someone at the terminal may have answered a prompt while no hub was running.
        if self._store.prompts.unclosed(session.seq):
            self._store.commit_soon(lambda: self._transcripts.read(session))
        self._connect(session, [*session.connections, connection])
        self._background.spawn(self._warm_up(session, connection, returning))
        log.info("session joined", session=session.name, state=session.state)
        return session

    def leave(self, connection: McpConnection) -> None:
        had_joined = self._joined.pop(connection, None) is not None
        session = connection.session
        if had_joined and session:
            self._connect(session, [each for each in session.connections if each is not connection])

    def suspend(self) -> None:
        """Drops every connection as the hub leaves. That ends no session, and must not look like Esc to a held hook."""
        self._joined.clear()
        self._sessions.disconnect_all()

    def review(self) -> float:
        """Ends the sessions from before a restart that will not be back. The hub's schedule calls this."""
        for session in self._sessions:
            if session.connections or session in self._ending:
                continue
            if not _may_be_alive(session) or self._clock.steady() - self._started_at > RECONNECT_S:
                self._connect(session, [])
        is_awaited = any(not each.connections and each not in self._ending for each in self._sessions)
        return self._clock.steady() + STILL_ALIVE_S if is_awaited else NEVER

    def tell_of_failures(self) -> float:
        """Tells each terminal session, once, of each of its bridges that has failed, so that Claude can tell
        the user.
        """
        for connection, told in self._joined.items():
            if (
                connection.enabled
                and not connection.task
                and connection.session
                and connection in connection.session.ready
            ):
                failed = {handle.name: handle.detail for handle in connection.handles if handle.phase == "failed"}
                for bridge, problem in (failed | connection.refusals).items():
                    if bridge not in told:
                        told.add(bridge)
                        connection.push(*self._failure_notice(bridge, problem))
        return NEVER

    def _failure_notice(self, bridge: str, problem: str) -> tuple[str, dict[str, str]]:
        notice_id = ids.event_id(self._store.next_seq())
        content = (
            f"channelkit's {bridge} bridge is not working: {problem}\nTell the user in the terminal. Do not reply."
        )
        return content, {
            "event_id": notice_id,
            "bridge": LOCAL,
            "chat_id": f"{LOCAL}:{notice_id}",
            "user": "channelkit",
            "user_id": "channelkit",
            "ts": iso(self._clock.now()),
            "event": "bridge_failed",
        }

    def _connect(self, session: Session, connections: list[SessionConnection]) -> None:
        self._store.commit_soon(lambda: self._sessions.connect(session, connections))
        if not connections and session not in self._ending:
            self._ending.add(session)
            self._background.spawn(self._end(session))

    async def _warm_up(self, session: Session, connection: McpConnection, returning: bool) -> None:
        """Lets events be pushed to a connection, once Claude Code will no longer drop them."""
        await self._clock.sleep(0 if connection.task else WARM_UP_S)
        if returning and connection in self._joined:
            # After a break in the connection, a push that left no trace may never have arrived. So it is queued again.
            await self._read_transcript(session)
            await self._store.commit_with_retries(
                lambda: self._store.events.put_back(self._store.pushes.release_untraced(session.seq))
            )
        self._sessions.mark_ready(session, connection)
        self.tell_of_failures()

    async def _end(self, session: Session) -> None:
        """Ends a session that has no connection left, unless it gets one back meanwhile.

        Until the end of its transcript has been read, new events still wait for this session. That keeps each chat's
        messages in order.
        """

        def close_prompts() -> None:
            self._questions.close(session, CloseCause.SESSION_ENDED)
            self._calls.close_all(session, CloseCause.SESSION_ENDED)

        def release() -> None:
            if not session.connections:
                self._away.end_with(session)
                self._close_choices(session)
                self._take_back_from_worker(session)
                self._store.events.release(session.seq)
                self._store.events.note_new_wait(self._messages_waiting_for(session))
                self._sessions.forget(session)

        try:
            await self._store.commit_with_retries(close_prompts)
            await self._read_transcript(session)
            if session.saved.transcript and self._store.pushes.oldest_unseen(session.seq):
                await self._clock.sleep(LATE_TRANSCRIPT_S)
                await self._read_transcript(session)
            await self._store.committed.until(lambda: not session.turn.endings, LAST_ANSWER_S)
            await self._store.commit_with_retries(release)
            log.info("session ended", session=session.name)
        finally:
            self._ending.discard(session)

    def _close_choices(self, session: Session) -> None:
        """Takes the buttons off the choices that a session offered. A worker's stay, since a tap resumes its
        conversation.
        """
        if session.saved.worker:
            return
        for row in self._store.outbox.open_choices(session.seq):
            if row.bridge in self._bridges:
                choices.close(self._store, self._bridges[row.bridge], row, "(The session has ended.)")

    def _messages_waiting_for(self, session: Session) -> list[int]:
        events = self._store.events
        chats = {(head.bridge, head.chat) for head in events.lane_heads("stored") if head.chat}
        waiting = (each for bridge, chat in chats for each in events.waiting_in_chat(bridge, chat))
        return [each.seq for each in waiting if choose_for(self._store, self._sessions, each) is session]

    def _take_back_from_worker(self, session: Session) -> None:
        """Queues again the events of a worker that ended in the middle of a turn, since no person saw how far
        it got.
        """
        if session.saved.worker and session.turn.phase is not Phase.IDLE:
            for each in session.turn.inputs:
                self._store.events.unsee(self._store.events.covered_by(each.tag))
        if session.spares_attempts:
            self._store.pushes.forget_held(session.seq)

    async def _read_transcript(self, session: Session) -> None:
        while await self._store.commit_with_retries(lambda: self._transcripts.read(session)):
            await asyncio.sleep(0)


def _may_be_alive(session: Session) -> bool:
    """Returns whether any of the session's connectors is still running."""
    try:
        return any(abs(started_at(pid) - started) < 2 for pid, started in session.saved.connectors)
    except OSError:  # With no file descriptor left, that cannot be known. The next review looks again.
        return True
