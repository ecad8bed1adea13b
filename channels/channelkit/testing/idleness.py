"""Finds out when this process has nothing left to do, so that a clock can skip on without a fixed pause."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

# A write to a local socket wakes its reader one turn later, so a single quiet turn proves nothing.
QUIET_TURNS = 2
# Work that never pauses, or a thread that a test holds up on purpose, must not stop the clock.
MOST_TURNS = 200
THREAD_PATIENCE_S = 1


class _WatchedThreads(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(thread_name_prefix="asyncio")
        self._jobs: list[tuple[Future[Any], float]] = []

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        job = super().submit(fn, *args, **kwargs)
        self._jobs = [*self.recent_jobs(), (job, time.monotonic())]
        return job

    def recent_jobs(self) -> list[tuple[Future[Any], float]]:
        """Those that are still running and still worth waiting for, each with its start."""
        since = time.monotonic() - THREAD_PATIENCE_S
        return [(job, began) for job, began in self._jobs if began > since and not job.done()]


_threads: WeakKeyDictionary[asyncio.AbstractEventLoop, _WatchedThreads] = WeakKeyDictionary()


def watch_threads() -> None:
    """From now on, `until_idle` also waits for what `asyncio.to_thread` runs for this event loop."""
    loop = asyncio.get_running_loop()
    if loop not in _threads:
        _threads[loop] = _WatchedThreads()
        loop.set_default_executor(_threads[loop])


async def until_idle() -> None:
    """Let the event loop run until it would sleep. Other processes may still be busy."""
    loop = asyncio.get_running_loop()
    quiet_turns = 0
    for _ in range(MOST_TURNS):
        await asyncio.sleep(0)
        while loop in _threads and _threads[loop].recent_jobs():
            quiet_turns = 0
            await asyncio.sleep(0.001)
        # asyncio has no public way to ask. A loop that lacks this queue gets all of the turns.
        quiet_turns = 0 if getattr(loop, "_ready", True) else quiet_turns + 1
        if quiet_turns > QUIET_TURNS:
            return
