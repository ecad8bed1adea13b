"""Decides how long to wait before trying something again."""

import random
from collections.abc import Awaitable, Callable

from channelkit.api.errors import Retry

LONGEST_S = 30


def backoff_s(failures: int, error: BaseException | None = None) -> float:
    """Returns how long to wait after this many failures in a row.

    If the error is a `Retry` that gives a time, that is the answer. Otherwise the wait doubles with each failure. It is
    partly random, so that things that failed together do not all try again together.
    """
    if isinstance(error, Retry) and error.after_s:
        return error.after_s
    return min(0.5 * 2.0 ** min(failures, 10), LONGEST_S) * random.uniform(0.5, 1)


class Reconnection:
    """Paces a loop that keeps a connection up. Call `connected` when one is made, and `pause` after each failure.

    The pause grows with each failure in a row. A connection that has lasted `healthy_s` starts the count afresh. With
    `first_at_once`, there is no pause after the first failure, since platforms routinely close healthy sockets.
    """

    def __init__(
        self,
        monotonic: Callable[[], float],
        sleep: Callable[[float], Awaitable[None]],
        *,
        healthy_s: float = 60,
        first_at_once: bool = True,
    ) -> None:
        self.failures = 0
        self._monotonic = monotonic
        self._sleep = sleep
        self._healthy_s = healthy_s
        self._first_at_once = first_at_once
        self._connected_at: float | None = None

    def connected(self) -> None:
        self._connected_at = self._monotonic()

    async def pause(self, error: BaseException | None = None) -> None:
        """Counts a failure, and sleeps until the next try. If the error is a `Retry`, it may say how long that is."""
        was_healthy = self._connected_at is not None and self._monotonic() - self._connected_at > self._healthy_s
        self._connected_at = None
        self.failures = 1 if was_healthy else self.failures + 1
        if self.failures > 1 or not self._first_at_once:
            await self._sleep(backoff_s(self.failures, error))
