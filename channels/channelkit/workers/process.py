"""Starts one worker's process, serves it as a session, and ends it again. This is the hub's side of `agent.py`."""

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
from channelkit.claude.connection import Handlers, Hello, McpConnection
from channelkit.claude.connector_stream import ConnectorStream
from channelkit.config.registry import LOCAL
from channelkit.ipc.socket import LONGEST_LINE_BYTES, encode
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session
from channelkit.workers.user_rules import Rules

LEAVING_S = 5
COMMAND = sys.executable, "-P", "-m", "channelkit.workers.agent"

WorkerReport = dict[str, Any]
"""One line that a worker has printed, as JSON."""


@dataclass(slots=True, eq=False)
class WorkerProcess:
    """One running worker."""

    project: Project
    started_at: float
    user_rules: Rules
    """The user's own deny and ask rules, as they were when it started."""
    cost_usd: float = 0
    """What this run has cost so far."""
    forgets: bool = False
    """True if its conversation must not be resumed, as after `/clear`."""
    has_begun: bool = False
    """True once Claude Code has started a conversation in it."""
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
    def is_dismissed(self) -> bool:
        return self._dismissed.is_set()

    def dismiss(self) -> None:
        """Makes `run` end the process."""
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
        on_report: Callable[[WorkerReport], Awaitable[object]],
    ) -> None:
        """Runs the worker, and returns once it and everything that it started have gone."""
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
                reader, writer = await asyncio.open_unix_connection(sock=ours, limit=LONGEST_LINE_BYTES + 1)
                with contextlib.closing(writer):
                    served = [name for name, handle in bridges.items() if name != LOCAL and handle.phase != "removed"]
                    self._connection = McpConnection(
                        handlers,
                        stream=ConnectorStream(reader, writer),
                        hello=hello,
                        bridges=bridges,
                        refusals=dict.fromkeys(served, ""),
                        two_way=True,
                        worker=self.project.name,
                    )
                    await self._serve(self._connection, child, on_report)
            finally:
                await _end(child)

    async def _serve(
        self,
        connection: McpConnection,
        child: asyncio.subprocess.Process,
        on_report: Callable[[WorkerReport], Awaitable[object]],
    ) -> None:
        """Serves the worker's session until its output ends or it is dismissed."""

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
