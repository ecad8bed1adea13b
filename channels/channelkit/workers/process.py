"""One worker's process, as the hub holds it."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from channelkit import __version__
from channelkit.access.bridge_handle import Bridges
from channelkit.claude.connection import Connection, Handlers, Hello
from channelkit.claude.wire import Wire
from channelkit.config.registry import LOCAL
from channelkit.ipc.socket import LONGEST_LINE_BYTES, encode
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session
from channelkit.workers.user_rules import Rules

LEAVING_S = 5
COMMAND = sys.executable, "-P", "-m", "channelkit.workers.agent"

Report = dict[str, Any]


@dataclass(slots=True, eq=False)
class WorkerProcess:
    project: Project
    started_at: float
    user_rules: Rules
    """The user's own deny and ask rules, as they were when it started."""
    cost_usd: float = 0
    forgets: bool = False
    """Its conversation is not to be resumed."""
    has_begun: bool = False
    leaves_because: str = ""
    error: str = "it ended by itself"
    _connection: Connection | None = None
    _child: asyncio.subprocess.Process | None = None
    _dismissed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def session(self) -> Session | None:
        return self._connection.session if self._connection else None

    @property
    def is_dismissed(self) -> bool:
        return self._dismissed.is_set()

    def dismiss(self) -> None:
        self._dismissed.set()

    def interrupt(self) -> None:
        if self._child and self._child.stdin and not self._child.stdin.is_closing():
            self._child.stdin.write(b"interrupt\n")

    async def run(
        self,
        handlers: Handlers,
        bridges: Bridges,
        env: Mapping[str, str],
        job: Mapping[str, object],
        on_report: Callable[[Report], Awaitable[object]],
    ) -> None:
        """Until it and all that it started have gone."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._child = child = await asyncio.create_subprocess_exec(
                *COMMAND,
                env=env,
                cwd=self.project.folder,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            try:
                assert child.stdin
                child.stdin.write(encode({"socket": theirs.fileno(), **job}))
                theirs.close()
                hello = Hello(
                    version=__version__,
                    pid=child.pid,
                    folder=self.project.folder,
                    env=dict(env),
                    name=self.project.name,
                )
                wire = Wire(*(streams := await asyncio.open_unix_connection(sock=ours, limit=LONGEST_LINE_BYTES + 1)))
                served = {name: "" for name, handle in bridges.items() if name != LOCAL and handle.phase != "removed"}
                self._connection = Connection(handlers, wire, hello, bridges, served, True, worker=self.project.name)
                with contextlib.closing(streams[1]):
                    await self._serve(self._connection, child, on_report)
            finally:
                await _end(child)

    async def _serve(
        self,
        connection: Connection,
        child: asyncio.subprocess.Process,
        on_report: Callable[[Report], Awaitable[object]],
    ) -> None:
        async def read_reports() -> None:
            assert child.stdout
            while line := await child.stdout.readline():
                await on_report(json.loads(line))

        async with asyncio.TaskGroup() as tasks:
            serving, *ends = map(tasks.create_task, (connection.serve(), read_reports(), self._dismissed.wait()))
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for task in (serving, *ends):
                task.cancel()


async def _end(child: asyncio.subprocess.Process) -> None:
    """On SIGTERM the client ends the commands that it runs, which are in groups of their own."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        try:
            os.killpg(child.pid, signal.SIGTERM)
            for _ in range(LEAVING_S * 20):
                await asyncio.sleep(0.05)
                os.killpg(child.pid, 0)
        finally:
            os.killpg(child.pid, signal.SIGKILL)
    await child.wait()
