"""Turns what a session shows into the states of its events, and finds the sessions that show nothing."""

import asyncio
import contextlib
import glob
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from channelkit.api.errors import Unavailable
from channelkit.claude import transcript
from channelkit.hub.wiring import Engine
from channelkit.ipc.locations import claude_folder
from channelkit.sessions.session import Session
from channelkit.store.database import Row

UNRESPONSIVE_S = 30
EAGER_POLL_S = 0.2
POLL_S = 2
# How long after a push, and how far back in each file, a transcript that has moved is looked for.
SEARCH_FOR_S = 300
SEARCH_TAIL_BYTES = 1024 * 1024


class Receipts:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._ledger = engine.ledger
        self._clock = engine.clock
        self._searched_at: dict[int, float] = {}

    def expect_transcript(self, session: Session, env: Mapping[str, str]) -> None:
        memory, session_id = session.memory, env.get("CLAUDE_CODE_SESSION_ID", "")
        if re.fullmatch(r"[\w-]+", session_id) and not memory.transcript_pattern:
            memory.transcript_pattern = f"{glob.escape(claude_folder(env))}/projects/*/{session_id}.jsonl"
            self._locate(session)
            with contextlib.suppress(OSError):  # A resumed session's past is no evidence of anything new.
                memory.transcript_offset = os.path.getsize(memory.transcript)

    def follow(self, session: Session, path: str) -> None:
        """Switch to another transcript, as after `/clear`. Only writes."""
        if path and path != session.memory.transcript:
            self.read(session)
            session.memory.transcript, session.memory.transcript_offset = path, 0
            self._engine.sessions.save(session)

    def witness(self, session: Session, tag_ids: Collection[str]) -> list[int]:
        """Note that these tags entered a turn, and return the events behind the ones that we pushed. Only writes."""
        if seqs := self._ledger.pushed_as(session, tag_ids):
            self._ledger.mark_seen(session, seqs)
            self._note_channel_on(session)
        if session.turn:
            session.turn.queued = session.turn.queued.difference(tag_ids)
        return seqs

    def note_queued(self, session: Session, tag_ids: Collection[str]) -> None:
        """For tags that a hook has shown waiting behind a turn. Only writes."""
        if seqs := self._ledger.pushed_as(session, tag_ids):
            self._ledger.mark_queued(session, seqs)
            self._note_channel_on(session)

    def _note_channel_on(self, session: Session) -> None:
        if session.unresponsive or not (session.memory.responsive and session.memory.channel_on):
            session.memory.responsive = session.memory.channel_on = True
            session.unresponsive = False
            self._engine.sessions.save(session)
            self._engine.stir()

    def read(self, session: Session) -> bool:
        """Take in the transcript's next lines, and return whether there are more. Only writes."""
        memory = session.memory
        self._locate(session)
        if not memory.transcript:
            return False
        reading = transcript.read(memory.transcript, memory.transcript_offset)
        memory.transcript_offset = reading.offset
        if session.turn and reading.interrupted_at > session.turn.active_at:
            session.turn = None
        if not session.turn and session.next_turn and session.next_turn.queued.intersection(reading.entered):
            session.turn, session.next_turn = session.next_turn, None
        if reading.queued or reading.entered:
            self._ledger.mark_queued(session, self._ledger.pushed_as(session, reading.queued))
            self.witness(session, reading.entered)
            self._engine.sessions.save(session)
        return reading.more

    async def sync(self, session: Session) -> None:
        """Catch up with the transcript."""
        more = True
        while more:
            offset = session.memory.transcript_offset
            try:
                more = self.read(session)
                await self._engine.db.durable()
            except Unavailable:
                session.memory.transcript_offset = min(offset, session.memory.transcript_offset)
                raise
            if more:
                await asyncio.sleep(0)

    async def run(self) -> None:
        while True:
            eager = False
            for session in self._engine.sessions:
                with contextlib.suppress(Unavailable):
                    eager |= await self._watch(session)
            if not eager:
                await self._engine.router.pushed.wait(POLL_S)
            await self._clock.sleep(EAGER_POLL_S)

    async def _watch(self, session: Session) -> bool:
        """Returns whether evidence is expected soon."""
        if session.pushed_at or self._ledger.oldest_held(session):
            await self.sync(session)
        if not (held := self._ledger.oldest_held(session)):
            return False
        now = self._clock.now()
        if not held["queued"]:
            self._search_after_clear(session, held)
        silent = not (session.memory.responsive or held["queued"] or session.in_turn(now))
        unresponsive = silent and (session.unresponsive or now - held["pushed_at"] >= UNRESPONSIVE_S)
        if unresponsive != session.unresponsive:
            session.unresponsive = unresponsive
            self._engine.stir()
        if unresponsive:
            others = [each for each in self._engine.sessions if each.connections and not each.unresponsive]
            bridges = sorted({bridge for each in others for bridge in each.memory.listens})
            if bridges and self._ledger.give_up(session, bridges):
                self._engine.router.wake()
        return now - session.pushed_at < UNRESPONSIVE_S

    def _locate(self, session: Session) -> None:
        if session.memory.transcript_pattern and not session.memory.transcript:
            session.memory.transcript = next(glob.iglob(session.memory.transcript_pattern), "")

    def _search_after_clear(self, session: Session, held: Row) -> None:
        """`/clear` starts a new file, and only a hook would say which. It is the one that holds our pushes."""
        memory, now = session.memory, self._clock.now()
        due = now - max(held["pushed_at"], self._searched_at.get(session.seq, 0)) >= POLL_S
        if memory.has_hooks or not memory.transcript or not due or now - session.pushed_at > SEARCH_FOR_S:
            return
        self._searched_at = {seq: at for seq, at in self._searched_at.items() if now - at < POLL_S} | {session.seq: now}
        known = {each.memory.transcript for each in self._engine.sessions}
        with contextlib.suppress(OSError):
            last_written = os.path.getmtime(memory.transcript)
            for path in Path(memory.transcript).parent.glob("*.jsonl"):
                if str(path) in known or (found := path.stat()).st_mtime < last_written:
                    continue
                tail = transcript.read(str(path), max(found.st_size - SEARCH_TAIL_BYTES, 0))
                if self._ledger.pushed_only_to(session, tail.queued + tail.entered):
                    self.follow(session, str(path))
                    return
