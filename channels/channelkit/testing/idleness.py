"""Finds out when this process has nothing left to do, so that a test's clock can skip on without a fixed pause."""

import asyncio
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

# A write to a local socket wakes its reader one pass of the event loop later, so a single quiet pass proves nothing.
QUIET_TURNS = 2
# Work that never pauses, or a thread that a test holds up on purpose, must not stop the clock.
MOST_TURNS = 200
THREAD_PATIENCE_S = 1


class _WatchedThreads(ThreadPoolExecutor):
    """A thread pool that knows which of its jobs are still running."""

    def __init__(self) -> None:
        super().__init__(thread_name_prefix="asyncio")
        self._jobs: list[tuple[Future[Any], float]] = []
        self.calls: Collection[object] = ()
        """The calls of apps' handlers that are running now, which have threads of their own."""
        self._calls_seen_at: dict[object, float] = {}

    def has_recent_work(self) -> bool:
        now = time.monotonic()
        self._calls_seen_at = {call: self._calls_seen_at.get(call, now) for call in self.calls}
        return bool(self.recent_jobs()) or any(at > now - THREAD_PATIENCE_S for at in self._calls_seen_at.values())

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        job = super().submit(fn, *args, **kwargs)
        self._jobs = [*self.recent_jobs(), (job, time.monotonic())]
        return job

    def recent_jobs(self) -> list[tuple[Future[Any], float]]:
        """Returns the jobs that are still running and still worth waiting for, each with when it began."""
        since = time.monotonic() - THREAD_PATIENCE_S
        return [(job, began) for job, began in self._jobs if began > since and not job.done()]


_threads: WeakKeyDictionary[asyncio.AbstractEventLoop, _WatchedThreads] = WeakKeyDictionary()


def watch_threads() -> None:
    """Makes `until_idle` also wait for whatever `asyncio.to_thread` runs for this event loop from now on."""
    loop = asyncio.get_running_loop()
    if loop not in _threads:
        _threads[loop] = _WatchedThreads()
        loop.set_default_executor(_threads[loop])


def watch_calls(calls: Collection[object]) -> None:
    """Makes `until_idle` also wait while this collection has a new member. Call `watch_threads` first."""
    _threads[asyncio.get_running_loop()].calls = calls


async def until_idle() -> None:
    """Lets the event loop run until it would sleep. Other processes may still be busy."""
    loop = asyncio.get_running_loop()
    quiet_turns = 0
    for _ in range(MOST_TURNS):
        await asyncio.sleep(0)
        while loop in _threads and _threads[loop].has_recent_work():
            quiet_turns = 0
            await asyncio.sleep(0.001)
        # asyncio has no public way to ask whether callbacks are ready. A loop that lacks this private queue is given
        # all the passes.
        quiet_turns = 0 if getattr(loop, "_ready", True) else quiet_turns + 1
        if quiet_turns > QUIET_TURNS:
            return
