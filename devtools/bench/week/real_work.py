"""Finds out when the hub has finished all that takes real time, such as git, so that the clock never skips past it."""

import asyncio
import runpy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from channelkit.testing import until
from channelkit.workers import process
from devtools.bench.stage import ROOT

PATIENCE_S = 120

try:
    from channelkit.testing.idleness import until_idle, watch_threads
except ImportError:  # 0.2 lacks this module, which needs nothing else of its version.
    _idleness = runpy.run_path(str(ROOT / "channels/channelkit/testing/idleness.py"))
    until_idle, watch_threads = _idleness["until_idle"], _idleness["watch_threads"]


class RealWork:
    def __init__(self) -> None:
        self._children: dict[int, asyncio.subprocess.Process] = {}
        """The runs of git, and the workers that are still starting, by their process IDs."""
        self._in_transit = 0
        """How many processes the hub is launching or ending at this moment."""
        watch_threads()

    @contextmanager
    def watching_processes(self) -> Iterator[None]:
        launch, end = asyncio.create_subprocess_exec, process._end

        async def watched_launch(*command: str, **options: Any) -> asyncio.subprocess.Process:
            with self._transit():
                child = await launch(*command, **options)
            if Path(command[0]).name == "git" or command == process.COMMAND:
                self._children[child.pid] = child
            return child

        async def watched_end(child: asyncio.subprocess.Process) -> None:
            with self._transit():
                await end(child)

        with (
            patch.object(asyncio, "create_subprocess_exec", watched_launch),
            patch.object(process, "_end", watched_end),
        ):
            yield

    def note_ready(self, worker_pid: int) -> None:
        self._children.pop(worker_pid, None)

    async def finish(self) -> bool:
        """Waits until nothing is under way. Returns whether it had to wait for a process."""
        has_waited = False
        await until_idle()
        while not self._is_done():
            has_waited = True
            await until(self._is_done, PATIENCE_S)
            await until_idle()
        return has_waited

    def _is_done(self) -> bool:
        self._children = {pid: child for pid, child in self._children.items() if child.returncode is None}
        return not (self._children or self._in_transit)

    @contextmanager
    def _transit(self) -> Iterator[None]:
        self._in_transit += 1
        try:
            yield
        finally:
            self._in_transit -= 1
