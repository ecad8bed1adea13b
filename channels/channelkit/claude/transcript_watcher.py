"""Follows each session's transcript, to learn which events Claude has read.

Claude Code never acknowledges an event, and a session may have no hooks, so the transcript is often the only evidence.
This module also finds the sessions that show no sign of what they were sent, and gives their events to other sessions.
It polls only while something could turn up.
"""

import asyncio
import contextlib
import glob
import math
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from channelkit.api.errors import Unavailable
from channelkit.background import Background
from channelkit.claude import transcript
from channelkit.clock import Signal
from channelkit.ipc.locations import claude_folder
from channelkit.schedule import NEVER
from channelkit.sessions.evidence import EvidenceRecorder
from channelkit.sessions.observations import Interrupted, TurnContinued
from channelkit.sessions.session import Session, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store.store import Store

UNRESPONSIVE_S = 30
"""A session that has never responded counts as unresponsive once a push has gone unseen for this long."""
EAGER_POLL_S = 0.2
POLL_S = 2
# A transcript that has moved is searched for until this long after a push, in this much of the end of each file.
SEARCH_FOR_S = 300
SEARCH_TAIL_BYTES = 1024 * 1024


class TranscriptWatcher:
    """Reads the transcripts of all sessions. The hub keeps `run` going."""

    def __init__(self, store: Store, sessions: Sessions, evidence: EvidenceRecorder, background: Background) -> None:
        self._store = store
        self._clock = store.clock
        self._sessions = sessions
        self._evidence = evidence
        self._background = background
        self._woken = Signal(store.clock)
        self._has_news = self._is_idle = False
        self._pushed_at: dict[int, float] = {}
        self._searched_at: dict[int, float] = {}
        store.pushes.watchers.append(self._note_push)

    def expect(self, session: Session, env: Mapping[str, str]) -> None:
        """Works out where a session that has just joined will keep its transcript."""
        saved = session.saved
        session_id = env.get("CLAUDE_CODE_SESSION_ID", "")
        if re.fullmatch(r"[\w-]+", session_id) and not saved.transcript_pattern:
            session.expect_transcript(f"{glob.escape(claude_folder(env))}/projects/*/{session_id}.jsonl")
            self._locate(session)
            # A resumed session's past is no evidence of anything new, so reading starts at the file's end.
            with contextlib.suppress(OSError):
                session.note_place_in_transcript(saved.transcript, os.path.getsize(saved.transcript))

    def follow(self, session: Session, path: str) -> None:
        """Switches to another transcript, as after `/clear`. Call this inside `Store.commit`."""
        if path and path != session.saved.transcript:
            self.read(session)
            session.note_place_in_transcript(path, 0)
            self._sessions.save(session)

    def read(self, session: Session, *, at_first_stop: bool = False) -> bool:
        """Takes in the transcript's next lines, and returns whether there are more. Call this inside `Store.commit`.

        Pass `at_first_stop` while handling a turn's first `Stop` hook. Another hook's feedback on that very `Stop` may
        be in the file already, and is then left for later, since it must be observed after the `Stop`.
        """
        saved = session.saved
        self._locate(session)
        path = saved.transcript
        if not path:
            session.note_transcript_read(has_failed=bool(saved.transcript_pattern) and _is_out_of_descriptors())
            return False
        # The transcript's times are the machine's. Adding `skew_s` converts them to steady time.
        skew_s = self._clock.steady() - self._clock.now()
        start = saved.transcript_offset
        reading = transcript.read(path, start, session.turn.began_at - skew_s if at_first_stop else math.inf)
        session.note_place_in_transcript(path, reading.offset)
        session.note_transcript_read(has_failed=reading.has_failed)

        def read_again() -> None:
            # An earlier reading may have been undone by the same failure, so the lowest offset is kept.
            if saved.transcript == path:
                session.note_place_in_transcript(path, min(start, saved.transcript_offset))

        if reading.continued_at > reading.interrupted_at:
            self._evidence.observe(session, TurnContinued(reading.continued_at + skew_s))
        if reading.interrupted_at:
            self._evidence.observe(session, Interrupted(reading.interrupted_at + skew_s))
        if reading.queued or reading.entered or reading.blocked:
            self._store.on_rollback(read_again)
            for tag in reading.queued:
                self._store.pushes.mark_queued(session.seq, tag)
            for tags, at in reading.blocked:
                self._evidence.note_blocked(session, self._evidence.pushed(session, tags), at + skew_s)
            entered = self._evidence.pushed(session, reading.entered)
            if entered:
                self._evidence.note_entered(session, entered, {tag: reading.entered[tag] + skew_s for tag in entered})
                self._evidence.note_responsive(session, channel_on=True)
            self._sessions.save(session)
        return reading.more

    async def catch_up(self, session: Session) -> None:
        """Reads the transcript to its end."""
        while await self._store.commit(lambda: self.read(session)):
            await asyncio.sleep(0)

    def catch_up_later(self, session: Session, in_s: float) -> None:
        async def later() -> None:
            await self._clock.sleep(in_s)
            with contextlib.suppress(Unavailable):
                await self.catch_up(session)

        self._background.spawn(later())

    async def run(self) -> None:
        while True:
            self._pushed_at = {seq: at for seq, at in self._pushed_at.items() if self._sessions.get(seq)}
            self._has_news = eager = False
            watched = list(filter(self._is_watched, self._sessions))
            for session in watched:
                with contextlib.suppress(Unavailable):
                    await self.catch_up(session)
                    eager |= await self._store.commit(partial(self._judge, session))
            self._is_idle = not watched
            if not eager:
                await self._woken.until(lambda: self._has_news, POLL_S if watched else NEVER)
            await self._clock.sleep(EAGER_POLL_S)

    def review(self) -> float:
        """Wakes `run` if it is resting and a session now needs watching. The hub's schedule calls this."""
        if self._is_idle and any(map(self._is_watched, self._sessions)):
            self._has_news = True
            self._woken.fire()
        return NEVER

    def _is_watched(self, session: Session) -> bool:
        """Returns whether the transcript could show anything that matters: a read event, an Esc, or a turn that goes
        on.
        """
        turn = session.turn
        now = self._clock.steady()
        if turn.phase is not Phase.IDLE or now < turn.ended_at + UNRESPONSIVE_S:
            return True
        if self._store.pushes.oldest_unseen(session.seq) or now < self._pushed_at.get(session.seq, 0) + SEARCH_FOR_S:
            return True
        return any(prompt.blocks_a_turn for prompt in self._store.prompts.unclosed(session.seq))

    def _note_push(self, session: int | None) -> None:
        if session:
            self._pushed_at[session] = self._clock.steady()
            self._has_news = True
            self._woken.fire()

    def _judge(self, session: Session) -> bool:
        """Decides whether a session with unseen pushes is unresponsive, and if so releases its events to other
        sessions.

        Returns whether evidence is expected soon, so that the transcript is worth polling quickly.
        """
        held = self._store.pushes.oldest_unseen(session.seq)
        if not held:
            return False
        now = self._clock.steady()
        since_push_s = now - self._pushed_at.get(session.seq, 0)
        if not held.queued and since_push_s <= SEARCH_FOR_S:
            self._search_after_clear(session, held.pushed_at)
        silent = not (session.saved.responsive or held.queued or session.turn.is_running(now))
        self._sessions.mark_silent(session, silent and (session.silent or now - held.pushed_at >= UNRESPONSIVE_S))
        others = [each for each in self._sessions if each.connections and not each.unresponsive]
        bridges = sorted({name for each in others for name in each.saved.listens})
        if session.unresponsive and bridges:
            self._store.events.release_unaddressed(session.seq, bridges)
        return since_push_s < UNRESPONSIVE_S

    def _locate(self, session: Session) -> None:
        """Looks for the transcript's file, if it has not been found yet."""
        if session.saved.transcript_pattern and not session.saved.transcript:
            path = next(glob.iglob(session.saved.transcript_pattern), "")
            session.note_place_in_transcript(path, session.saved.transcript_offset)

    def _search_after_clear(self, session: Session, pushed_at: float) -> None:
        """Looks for a session's new transcript, if it has no hooks.

        `/clear` starts a new file, and only a hook would say which. Without one, it is the file that holds what we
        pushed to this session.
        """
        saved = session.saved
        now = self._clock.steady()
        if (
            saved.has_hooks
            or not saved.transcript
            or now - max(pushed_at, self._searched_at.get(session.seq, 0)) < POLL_S
        ):
            return
        self._searched_at = {seq: at for seq, at in self._searched_at.items() if now - at < POLL_S} | {session.seq: now}
        known = {each.saved.transcript for each in self._sessions}
        with contextlib.suppress(OSError):
            last_written = os.path.getmtime(saved.transcript)
            for path in Path(saved.transcript).parent.glob("*.jsonl"):
                if str(path) in known:
                    continue
                found = path.stat()
                if found.st_mtime < last_written:
                    continue
                tail = transcript.read(str(path), max(found.st_size - SEARCH_TAIL_BYTES, 0))
                if any(self._store.pushes.went_only_to(session.seq, tag) for tag in (*tail.queued, *tail.entered)):
                    self.follow(session, str(path))
                    return


def _is_out_of_descriptors() -> bool:
    """Returns whether no file descriptor is left. `glob` then finds nothing, and raises no error."""
    try:
        os.scandir(os.sep).close()
    except OSError:
        return True
    return False
