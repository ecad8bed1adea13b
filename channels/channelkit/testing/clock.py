"""A clock that runs in real time, so that sockets and subprocesses work, and can also skip ahead."""

import asyncio
from collections.abc import Callable

from channelkit.clock import Clock

MOST_STEPS = 40
SHORTEST_STEP_S = 0.25
BETWEEN_STEPS_S = 0.004


class _Alarm:
    def __init__(self, clock: "SkippingClock", due: float, callback: Callable[[], object]) -> None:
        self._clock = clock
        self._due = due
        self._callback = callback
        self._handle: asyncio.TimerHandle | None = None
        self.arm()

    def arm(self) -> None:
        self.cancel()
        self._handle = asyncio.get_running_loop().call_later(self._due - self._clock.elapsed(), self._ring)
        self._clock.alarms.add(self)

    def cancel(self) -> None:
        self._clock.alarms.discard(self)
        if self._handle:
            self._handle.cancel()

    def _ring(self) -> None:
        self.cancel()
        self._callback()


class SkippingClock(Clock):
    def __init__(self) -> None:
        self.alarms: set[_Alarm] = set()
        self._skipped_s = 0.0

    def now(self) -> float:
        return super().now() + self._skipped_s

    def elapsed(self) -> float:
        return super().elapsed() + self._skipped_s

    def call_later(self, seconds: float, callback: Callable[[], object]) -> _Alarm:
        return _Alarm(self, self.elapsed() + seconds, callback)

    async def advance(self, seconds: float) -> None:
        """Skip ahead in up to 40 steps, letting whatever falls due run after each."""
        step_s = max(seconds / MOST_STEPS, SHORTEST_STEP_S)
        while seconds > 0:
            self._skipped_s += min(step_s, seconds)
            seconds -= step_s
            for alarm in list(self.alarms):
                alarm.arm()
            await asyncio.sleep(BETWEEN_STEPS_S)
