"""Tells the time, and waits. The core is handed a `Clock`, so that tests can replace it with one that they move.

The module also has `Signal`, with which one part of the hub wakes another, and ways to write a time for people.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Protocol

# Unlike `time.monotonic`, this clock counts the time for which the machine sleeps. On Linux that takes CLOCK_BOOTTIME.
# On macOS, CLOCK_MONOTONIC does it.
_ELAPSED = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
LONGEST_WAIT_S = 1e9
"""A timer cannot be set to infinity, so an endless wait lasts this long."""
# This matches a date and time that has a zone, unless it is a part of an address, a path or a longer word.
_ZONED_TIME = re.compile(
    r"(?<![\w/=.-])(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)"
    r"(Z| UTC| ?[+-]\d\d:?\d\d(?: UTC)?)(?![\w/-]|\.\w)"
)


class Timer(Protocol):
    """A scheduled call that can be cancelled."""

    def cancel(self) -> None: ...


class Clock:
    """The real time. Use `steady` to measure intervals, and `now` only for a time that people will read."""

    _origin = 0.0

    def now(self) -> float:
        """Returns the machine's time. The user can set that, so show it, but never measure an interval with it."""
        return time.time()

    def steady(self) -> float:
        """Returns the time that every deadline and age is measured in, including those in the database.

        Setting the machine's clock does not move it, and it counts the time for which the machine sleeps.
        """
        return self.elapsed() + self._origin

    def wall(self, steady: float) -> float:
        """Converts a `steady` time to the machine's time, as its clock is now set."""
        return steady + self.now() - self.steady()

    def steady_at(self, wall: float) -> float:
        """Converts the machine's time to a `steady` time. It is the reverse of `wall`."""
        return wall - self.now() + self.steady()

    def resume_at(self, moment: float) -> None:
        """Makes `steady` go on from this value. The store calls it, so that steady time continues across a restart."""
        self._origin = moment - self.elapsed()

    def elapsed(self) -> float:
        """Returns seconds since some fixed moment, including the time for which the machine has slept."""
        return time.clock_gettime(_ELAPSED)

    def asleep_s(self) -> float:
        """Returns how long the machine has slept in all. `steady` counts that time, but `call_later` does not."""
        return time.clock_gettime(_ELAPSED) - time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        await Signal(self).wait(seconds)

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        """Works like `asyncio.timeout`, but on this clock."""
        async with asyncio.timeout(None) as scope:
            timer = self.call_later(seconds, lambda: scope.reschedule(0))
            try:
                yield
            finally:
                timer.cancel()


class Signal:
    """Announces that some state has changed. Its owner calls `fire`, which calls `watchers` and wakes all who wait."""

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
        """Waits until the signal fires, or the time is up."""
        waiter = asyncio.get_running_loop().create_future()
        timer = self._clock.call_later(min(timeout_s, LONGEST_WAIT_S), lambda: _release(waiter))
        self._waiters.add(waiter)
        try:
            await waiter
        finally:
            timer.cancel()
            self._waiters.discard(waiter)

    async def until(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Waits for a condition that can change only when the signal fires. Returns False if the time ran out."""
        deadline = self._clock.elapsed() + timeout_s
        while not condition():
            left_s = deadline - self._clock.elapsed()
            if left_s <= 0:
                return False
            await self.wait(left_s)
        return True


def _release(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def moment(timestamp: float) -> str:
    """Writes a time for a person, in this machine's time zone, such as "Tue 09:30 CET"."""
    return time.strftime("%a %H:%M %Z", time.localtime(timestamp))


def dated(timestamp: float) -> str:
    """Works like `moment`, for a time that may be read days later, such as "Tue 3 Mar 09:30 CET"."""
    local = time.localtime(timestamp)
    return time.strftime(f"%a {local.tm_mday} %b %H:%M %Z", local)


def in_a_listing(iso_time: str) -> str:
    """Converts an ISO time to this machine's time zone, in a form of fixed width, such as "2026-03-03 09:30:00"."""
    return datetime.fromisoformat(iso_time).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def with_local_times(text: str) -> str:
    """Rewrites each time in an alert's text, such as 2026-03-01T21:10:04.123Z, in this machine's time zone."""

    def local(found: re.Match[str]) -> str:
        zone = found[2].removesuffix(" UTC").strip() or "Z"
        try:
            return datetime.fromisoformat(found[1] + zone).astimezone().strftime("%Y-%m-%d %H:%M %Z")
        except (ValueError, OverflowError):
            return found[0]

    return _ZONED_TIME.sub(local, text)


def span(seconds: float) -> str:
    """Writes a duration for a person, such as "5 min"."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} s"


def iso(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
