"""Starts one worker's process, serves it as a session, and ends it again. This is the hub's side of `agent.py`."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import psutil

from channelkit import __version__
from channelkit.access.bridge_handle import Bridges
from channelkit.claude.connection import Handlers, Hello, McpConnection
from channelkit.claude.connector_stream import ConnectorStream
from channelkit.config.registry import LOCAL
from channelkit.copies.copy import Copy, delete_folder
from channelkit.copies.snapshots import Snapshot
from channelkit.ipc.socket import LONGEST_LINE_BYTES, encode
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session
from channelkit.sessions.turn import Phase
from channelkit.store.tasks import TaskRow
from channelkit.workers.job import Job
from channelkit.workers.user_rules import Rules

LEAVING_S = 5
COMMAND = sys.executable, "-P", "-m", "channelkit.workers.agent"
WORKER_MARK = "CHANNELKIT_WORKER"
"""Every process that a worker starts inherits this variable, by which it can be found after the worker has died."""

WorkerReport = dict[str, Any]
"""One line that a worker has printed, as JSON."""
ReportTaker = Callable[[WorkerReport], Awaitable[Mapping[str, object]]]
"""A function that acts on a report. If the report `asks` something, the worker is sent what it returns."""


@dataclass(slots=True, eq=False)
class WorkerProcess:
    """One running worker."""

    project: Project
    task: TaskRow
    """Its task, as that was when the worker started."""
    started_at: float
    user_rules: Rules
    """The user's own rules, as they were when it started."""
    waits_for_work: bool = False
    """True if `/new` has started it, so that it stays although no event waits for it."""
    copy: Copy | None = None
    before_check: dict[str, Snapshot | None] = field(default_factory=dict)
    """For each run of the check that is under way, by the ID of its call, the files that it began on."""
    tree_when_asked: str = ""
    """The tree that it had when Claude was last asked to run the check."""
    cost_usd: float = 0
    """What this run has cost so far."""
    forgets: bool = False
    """True if its conversation must not be resumed, as after `/clear`."""
    has_begun: bool = False
    """True once Claude Code has started a conversation in it."""
    stop_asked_at: float = 0
    was_cut_short: bool = False
    """True if it was ended in the middle of a turn. Whatever it has started is then ended too."""
    leaves_because: str = ""
    """Why it should leave after its turn. This is empty while it may stay."""
    error: str = "it ended by itself"
    """What to report if it ends without having been dismissed."""
    _connection: McpConnection | None = None
    _child: asyncio.subprocess.Process | None = None
    _dismissed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def session(self) -> Session | None:
        return self._connection.session if self._connection else None

    @property
    def is_in_a_turn(self) -> bool:
        return self.session is not None and self.session.turn.phase is not Phase.IDLE

    @property
    def is_dismissed(self) -> bool:
        return self._dismissed.is_set()

    def leave_after_its_turn(self, because: str) -> None:
        self.leaves_because = self.leaves_because or because
        if self.session:
            self.session.take_no_more_turns()

    def dismiss(self) -> None:
        """Makes `run` end the process."""
        self._dismissed.set()

    def interrupt(self, now: float) -> None:
        self.stop_asked_at = self.stop_asked_at or now
        self._tell({"interrupt": True})

    async def run(
        self,
        handlers: Handlers,
        bridges: Bridges,
        env: Mapping[str, str],
        prepare: Callable[[], Awaitable[Job]],
        on_report: ReportTaker,
    ) -> None:
        """Runs the worker, and returns once it has gone. `prepare` makes the task's copy while the process loads."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._child = child = await asyncio.create_subprocess_exec(
                *COMMAND,
                env=env,
                cwd=env["CLAUDE_CONFIG_DIR"] if self.task.works_in_a_copy else self.project.folder,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                limit=LONGEST_LINE_BYTES,
            )
            descriptor = theirs.fileno()
            theirs.close()

            async def work() -> None:
                job = await prepare()
                self._tell({"socket": descriptor, **asdict(job)})
                hello = Hello(
                    version=__version__, pid=child.pid, folder=job.folder, env={**env, **job.env}, name=self.task.name
                )
                await self._serve(handlers, bridges, hello, ours, on_report)

            try:
                await _until_the_first_ends(work(), self._dismissed.wait())
            finally:
                self.was_cut_short |= self.is_in_a_turn
                await _end(child)
                if self.was_cut_short:
                    await end_leftovers(env[WORKER_MARK])
                if self.copy:
                    await delete_folder(self.copy.temporary)

    def _tell(self, order: Mapping[str, object]) -> None:
        if self._child and self._child.stdin and not self._child.stdin.is_closing():
            self._child.stdin.write(encode(order))

    async def _serve(
        self, handlers: Handlers, bridges: Bridges, hello: Hello, connected: socket.socket, on_report: ReportTaker
    ) -> None:
        """Serves the worker's session until its output ends."""
        reader, writer = await asyncio.open_unix_connection(sock=connected, limit=LONGEST_LINE_BYTES + 1)
        with contextlib.closing(writer):
            served = [name for name, handle in bridges.items() if name != LOCAL and handle.phase != "removed"]
            self._connection = McpConnection(
                handlers,
                stream=ConnectorStream(reader, writer),
                hello=hello,
                bridges=bridges,
                refusals=dict.fromkeys(served, ""),
                two_way=True,
                task=self.task,
            )
            async with asyncio.TaskGroup() as group:
                serving = group.create_task(self._connection.serve())
                assert self._child and self._child.stdout
                while line := await self._child.stdout.readline():
                    report = json.loads(line)
                    answer = await on_report(report)
                    if "asks" in report:
                        self._tell({"answer": answer})
                serving.cancel()


async def _until_the_first_ends(*work: Awaitable[object]) -> None:
    """Runs several things at once. When one ends, it cancels the others, and raises the error of that one, if any."""
    running = list(map(asyncio.ensure_future, work))
    try:
        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for each in running:
            each.cancel()
        await asyncio.wait(running)
    for each in done:
        each.result()


async def _end(child: asyncio.subprocess.Process) -> None:
    """Ends the worker's process group, first with SIGTERM and, after a few seconds, with SIGKILL.

    SIGTERM lets Claude Code end the commands that it is running, which are in process groups of their own.
    """
    with contextlib.suppress(ProcessLookupError, PermissionError):
        try:
            os.killpg(child.pid, signal.SIGTERM)
            for _ in range(LEAVING_S * 20):
                await asyncio.sleep(0.05)
                # Signal 0 does nothing, but raises an error once the group is gone.
                os.killpg(child.pid, 0)
        finally:
            os.killpg(child.pid, signal.SIGKILL)
    await child.wait()


async def end_leftovers(mark: str) -> None:
    """Ends whatever a task's workers have started and left running, so that a repeat of its turn does not run beside
    it.

    It gives each process a moment to end by itself.
    """

    def marked() -> list[psutil.Process]:
        found = []
        # This runs in a thread. psutil shares each process's `info` among all its callers, so that is not used.
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.environ().get(WORKER_MARK) == mark and process.pid != os.getpid():
                    found.append(process)
        return found

    def end_all() -> None:
        for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
            left = marked()
            if not left:
                return
            for process in left:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
            psutil.wait_procs(left, timeout=1)

    await asyncio.to_thread(end_all)
