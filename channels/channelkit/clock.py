"""Time, handed to the core so that tests can move it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Protocol

# Unlike `time.monotonic`, these count the time for which the machine sleeps. The second is macOS's.
_ELAPSED = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
LONGEST_WAIT_S = 1e9
"""It stands for an endless wait, which a timer cannot be set to."""


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    _origin = 0.0

    def now(self) -> float:
        """The machine's time, which can be set. It is for showing, never for an interval."""
        return time.time()

    def steady(self) -> float:
        """The time of every deadline and age, stored ones too. Setting the machine's clock does not move it."""
        return self.elapsed() + self._origin

    def wall(self, steady: float) -> float:
        """What the machine's clock, as it is now set, said at that steady time."""
        return steady + self.now() - self.steady()

    def resume_at(self, moment: float) -> None:
        self._origin = moment - self.elapsed()

    def elapsed(self) -> float:
        return time.clock_gettime(_ELAPSED)

    def asleep_s(self) -> float:
        """How long the machine has slept in all. `steady` counts that time, but `call_later` does not."""
        return time.clock_gettime(_ELAPSED) - time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        await Signal(self).wait(seconds)

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        async with asyncio.timeout(None) as scope:
            timer = self.call_later(seconds, lambda: scope.reschedule(0))
            try:
                yield
            finally:
                timer.cancel()


class Signal:
    """Fired by the owner of some state when it changes. It calls its watchers, and wakes whoever is waiting."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiters: set[asyncio.Future[None]] = set()
        self.watchers: list[Callable[[], object]] = []

    def fire(self) -> None:
        for watcher in self.watchers:
            watcher()
        for waiter in self._waiters:
            _release(waiter)

    async def wait(self, timeout_s: float) -> None:
        waiter = asyncio.get_running_loop().create_future()
        timer = self._clock.call_later(min(timeout_s, LONGEST_WAIT_S), lambda: _release(waiter))
        self._waiters.add(waiter)
        try:
            await waiter
        finally:
            timer.cancel()
            self._waiters.discard(waiter)

    async def until(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Wait for a condition that changes only when the signal fires. False if time ran out."""
        deadline = self._clock.elapsed() + timeout_s
        while not condition():
            if (left_s := deadline - self._clock.elapsed()) <= 0:
                return False
            await self.wait(left_s)
        return True


def _release(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def moment(timestamp: float) -> str:
    """For a person, in this machine's zone."""
    return time.strftime("%a %H:%M %Z", time.localtime(timestamp))


def span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} s"


def iso(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
