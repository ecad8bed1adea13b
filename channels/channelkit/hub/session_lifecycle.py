"""Sessions as they come, reconnect and go."""

import os

import structlog

from channelkit.api.errors import Unavailable
from channelkit.claude.client import started_at
from channelkit.claude.connection import Connection
from channelkit.claude.hooks import Hooks
from channelkit.claude.transcript_watcher import Receipts
from channelkit.clock import iso
from channelkit.config.registry import LOCAL
from channelkit.hub.supervisor import Supervisor
from channelkit.hub.wiring import Engine
from channelkit.sessions.session import Session
from channelkit.store import events

log = structlog.get_logger()

# Claude Code drops what is pushed in the first 1.4 s.
WARM_UP_S = 2
RECONNECT_S = 60
LATE_TRANSCRIPT_S = 1


class SessionLifecycle:
    def __init__(self, engine: Engine, supervisor: Supervisor) -> None:
        self.receipts = Receipts(engine)
        self.hooks = Hooks(engine, self.receipts)
        self._engine = engine
        self._supervisor = supervisor
        self._joined: set[Connection] = set()
        self._ending: set[Session] = set()

    def join(self, connection: Connection) -> Session:
        engine, hello = self._engine, connection.hello
        self.review()
        session = engine.sessions.open(
            connection.client.identity, hello.name or os.path.basename(hello.folder), hello.folder
        )
        returning = not session.connections
        if hello.missed_turn:
            session.assume_turn(engine.clock.now())
        self._joined.add(connection)
        session.connections.append(connection)
        self.receipts.expect_transcript(session, hello.env)
        self._note_connections(session)
        engine.tasks.spawn(self._warm_up(session, connection, returning))
        # The client's next request is `tools/list`, which should not wait for a bridge's imports.
        engine.clock.call_later(0.05, self._supervisor.start_due)
        log.info("session joined", session=session.name, state=session.state)
        return session

    def leave(self, connection: Connection) -> None:
        if connection not in self._joined or not (session := connection.session):
            return
        self._joined.remove(connection)
        session.connections.remove(connection)
        if session.connections:
            self._note_connections(session)
        else:
            self._end(session)

    def suspend(self) -> None:
        """The hub is leaving, which ends no session, and must not look like Esc to a held call."""
        self._joined.clear()
        for session in self._engine.sessions:
            session.connections.clear()

    def review(self) -> None:
        """End the sessions that were here before a restart and will not be back."""
        now = self._engine.clock.now()
        for session in self._engine.sessions:
            if not session.connections:
                alive = any(abs(started_at(pid) - started) < 2 for pid, started in session.memory.connectors)
                if not alive or now - session.alone_since > RECONNECT_S:
                    self._end(session)

    def tell_of_failures(self) -> None:
        for connection in self._joined:
            session = connection.session
            if not session or not connection.enabled or connection.ready_at > self._engine.clock.now():
                continue
            failed = {handle.name: handle.detail for handle in connection.slots if handle.phase == "failed"}
            for bridge, problem in (failed | connection.refusals).items():
                if bridge not in session.told_of:
                    session.told_of.add(bridge)
                    connection.push(*self._failure_notice(bridge, problem))

    def _failure_notice(self, bridge: str, problem: str) -> tuple[str, dict[str, str]]:
        notice_id = events.event_id(self._engine.db.next_seq())
        content = (
            f"channelkit's {bridge} bridge is not working: {problem}\nTell the user in the terminal. Do not reply."
        )
        return content, {
            "event_id": notice_id,
            "bridge": LOCAL,
            "chat_id": f"{LOCAL}:{notice_id}",
            "user": "channelkit",
            "user_id": "channelkit",
            "ts": iso(self._engine.clock.now()),
            "event": "bridge_failed",
        }

    def _note_connections(self, session: Session) -> None:
        ours = [connection for connection in self._joined if connection.session in (session, None)]
        session.note_connections()
        session.memory.connectors = [(connection.pid, started_at(connection.pid)) for connection in ours]
        problems = [text for each in ours for text in (each.off_because, *each.refusals.values()) if text]
        session.detail = "; ".join(dict.fromkeys(problems))
        self._engine.tasks.spawn(self._engine.db.insist(lambda: self._engine.sessions.save(session)))
        self._engine.stir()

    async def _warm_up(self, session: Session, connection: Connection, returning: bool) -> None:
        engine = self._engine
        await engine.clock.sleep(WARM_UP_S)
        if returning and connection in self._joined:
            await self._read_transcript(session)
            await engine.db.insist(lambda: engine.ledger.allow_second_push(session))
        connection.ready_at = 0
        self.tell_of_failures()
        engine.stir()

    def _end(self, session: Session) -> None:
        if session not in self._ending:
            self._ending.add(session)
            session.memory.connectors = []
            self._engine.tasks.spawn(self._settle_accounts(session))
            self._engine.stir()

    async def _settle_accounts(self, session: Session) -> None:
        """Until its last evidence is in, the session keeps its place in routing, and so each chat keeps its order."""
        engine = self._engine

        def close_prompts() -> None:
            engine.relay.close_all(session, "closed: the session has ended")
            engine.questions.close_all(session, "closed: the session has ended")

        def release() -> None:
            if not session.connections:
                engine.sessions.forget(session)
                engine.ledger.release(session)
                engine.sessions.save(session)

        try:
            await engine.db.insist(close_prompts)
            await self._read_transcript(session)
            if session.memory.transcript and engine.ledger.oldest_held(session):
                await engine.clock.sleep(LATE_TRANSCRIPT_S)
                await self._read_transcript(session)
            await engine.db.insist(release)
            log.info("session ended", session=session.name)
        finally:
            self._ending.discard(session)
            engine.stir()

    async def _read_transcript(self, session: Session) -> None:
        while True:
            try:
                return await self.receipts.sync(session)
            except Unavailable:
                await self._engine.clock.sleep(1)
