"""A clock for tests. It runs in real time, so that sockets and subprocesses work, and can also skip ahead."""

import asyncio
from collections.abc import Callable

from channelkit.clock import Clock
from channelkit.testing.idleness import until_idle

# An alarm that is set again and again rings at most this often in one skip. Otherwise skipping a day would run every
# heartbeat of that day.
MOST_REPEATS = 40
# Alarms that are this close together ring in one jump.
SHORTEST_JUMP_S = 0.01


class _Alarm:
    """One scheduled call, which rings either in real time or when the clock skips past it."""

    def __init__(self, clock: "SkippingClock", seconds: float, callback: Callable[[], object]) -> None:
        self.set_at = clock.elapsed()
        self.due = self.set_at + seconds
        self._clock = clock
        self._callback = callback
        self._handle: asyncio.TimerHandle | None = None
        self.arm()

    def arm(self) -> None:
        """Sets the event loop's timer for however long is now left."""
        self.cancel()
        self._handle = asyncio.get_running_loop().call_later(self.due - self._clock.elapsed(), self._ring)
        self._clock.alarms.add(self)

    def cancel(self) -> None:
        self._clock.alarms.discard(self)
        if self._handle:
            self._handle.cancel()

    def _ring(self) -> None:
        self.cancel()
        self._callback()


class SkippingClock(Clock):
    """A `Clock` with `advance`, which skips time, and `suspend`, which acts as if the machine had slept."""

    def __init__(self) -> None:
        self.alarms: set[_Alarm] = set()
        self._skipped_s = self._slept_s = 0.0

    def now(self) -> float:
        return super().now() + self._skipped_s

    def elapsed(self) -> float:
        return super().elapsed() + self._skipped_s

    def asleep_s(self) -> float:
        return super().asleep_s() + self._slept_s

    def suspend(self, seconds: float) -> None:
        """Acts as a laptop with its lid closed: the time passes, but nothing runs, and no alarm comes any nearer."""
        self._skipped_s += seconds
        self._slept_s += seconds
        for alarm in self.alarms:
            alarm.due += seconds

    def call_later(self, seconds: float, callback: Callable[[], object]) -> _Alarm:
        return _Alarm(self, seconds, callback)

    async def advance(self, seconds: float) -> None:
        """Skips ahead from alarm to alarm, and lets this process finish what each one starts before the next jump.

        An alarm that is set during the skip, for less than a fortieth of it, may ring up to that much late.
        """
        await until_idle()
        set_before = set(self.alarms)
        shortest_s = seconds / MOST_REPEATS

        def latest_ring(alarm: _Alarm) -> float:
            return alarm.due if alarm in set_before else max(alarm.due, alarm.set_at + shortest_s)

        try:
            while seconds > 0:
                now = self.elapsed()
                next_ring = min(map(latest_ring, self.alarms), default=now + seconds)
                jump_s = min(max(next_ring - now, SHORTEST_JUMP_S), seconds)
                self._skipped_s += jump_s
                seconds -= jump_s
                for alarm in [each for each in self.alarms if each.due <= self.elapsed()]:
                    alarm.arm()
                await until_idle()
        finally:
            for alarm in list(self.alarms):
                alarm.arm()
