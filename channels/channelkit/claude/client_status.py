"""Looks at each Claude Code process from outside, to learn two things that no hook reports.

One is that the process has been suspended, as with Ctrl-Z. The other is that it is idle because someone pressed Esc,
which `claude agents --json` shows. In both cases, events would otherwise wait for it without end.
"""

import asyncio
import contextlib
import json
import tempfile

import psutil

from channelkit.api.errors import Unavailable
from channelkit.claude.transcript_watcher import TranscriptWatcher
from channelkit.delivery.router import Router
from channelkit.schedule import NEVER
from channelkit.sessions.observations import Interrupted, StillBusy
from channelkit.sessions.session import ClientProcess, Session, Sessions
from channelkit.sessions.turn import Phase
from channelkit.store.store import Store

LOOK_EVERY_S = 1
# With no event waiting, looking at processes more often than this would be most of what the hub does.
IDLE_LOOK_EVERY_S = 30
GIVES_WAY_AFTER_S = 10
"""A session that has been suspended for this long lets another one take its events."""
# Each question about a session's status starts Claude Code's program once. So the questions grow rarer while one turn
# goes on.
FIRST_QUESTION_S = 3
RAREST_QUESTION_S = 30
ANSWER_TIMEOUT_S = 10
_HALTED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)


class ClientStatus:
    """Watches the sessions' processes."""

    def __init__(
        self,
        store: Store,
        sessions: Sessions,
        transcripts: TranscriptWatcher,
        router: Router,
    ) -> None:
        self._store = store
        self._clock = store.clock
        self._sessions = sessions
        self._transcripts = transcripts
        self._router = router
        self._asked_at: dict[Session, float] = {}
        self._looked_at = 0.0

    def look_for_suspended(self) -> float:
        """Marks the sessions whose process is suspended or dead. No signal reports that, so it has to be polled.

        The hub's schedule calls this, and it returns when it is next due.
        """
        now = self._clock.steady()
        every_s = LOOK_EVERY_S if self._store.events.are_waiting(1) else IDLE_LOOK_EVERY_S
        if now < self._looked_at + every_s:
            return self._looked_at + every_s
        self._looked_at = now
        for session in self._sessions:
            halted = any(_is_halted(pid) for each in session.connections for pid in (each.process[0], each.client.pid))
            since = (session.suspended_at or now) if halted else 0
            self._sessions.mark_suspended(session, since, gives_way=halted and now - since >= GIVES_WAY_AFTER_S)
        return now + every_s if list(self._sessions) else NEVER

    async def run(self) -> None:
        """Checks whether a turn has really ended, for each session for which the router is holding events back."""
        while True:
            await self._router.began_holding.until(lambda: self._router.held_for, NEVER)
            await self._clock.sleep(LOOK_EVERY_S)
            self._asked_at = {session: at for session, at in self._asked_at.items() if session.present}
            for session in list(self._router.held_for):
                with contextlib.suppress(Unavailable):
                    await self._transcripts.catch_up(session)
                    await self._ask_if_due(session)

    async def _ask_if_due(self, session: Session) -> None:
        """Asks Claude Code for the session's status, if its turn has shown no activity for a while."""
        turn = session.turn
        now = self._clock.steady()
        asked_at = self._asked_at.get(session, 0)
        pause_s = min(max(asked_at - turn.began_at, FIRST_QUESTION_S), RAREST_QUESTION_S)
        last_sign_at = max(turn.active_at, turn.submitted_at, asked_at)
        if turn.phase is not Phase.RUNNING or now < last_sign_at + pause_s or not session.connections:
            return
        self._asked_at[session] = now
        status = ""
        with contextlib.suppress(OSError, ValueError):
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                status = await _status_of(session.connections[0].client)
        if status in ("idle", "busy", "waiting"):
            observed = Interrupted(now) if status == "idle" else StillBusy(waits_for_a_person=status == "waiting")
            await self._store.commit(lambda: self._sessions.observe(session, observed))


async def _status_of(client: ClientProcess) -> str:
    """Returns the status that `claude agents --json` gives for this process, or an empty string if that cannot be
    known.
    """
    if not client.program:
        return ""
    nothing = asyncio.subprocess.DEVNULL
    pipe = asyncio.subprocess.PIPE
    # It runs in an empty folder, so that no project's settings apply to it.
    with tempfile.TemporaryDirectory() as empty:
        child = await asyncio.create_subprocess_exec(
            client.program, "agents", "--json", env=client.env, cwd=empty, stdin=nothing, stdout=pipe, stderr=nothing
        )
        try:
            listed = json.loads((await child.communicate())[0])
        finally:
            if child.returncode is None:
                child.kill()
    for each in listed if isinstance(listed, list) else ():
        if isinstance(each, dict) and each.get("pid") == client.pid:
            return str(each.get("status"))
    return ""


def _is_halted(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() in _HALTED
    except psutil.NoSuchProcess:
        return True
    except psutil.Error:
        return False
