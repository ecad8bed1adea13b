"""How long to wait before trying again."""

import random
from collections.abc import Awaitable, Callable

from channelkit.api.errors import Retry

LONGEST_S = 30


def backoff_s(failures: int, error: BaseException | None = None) -> float:
    """What the platform asked for. Otherwise it doubles, with jitter, so that what failed together parts."""
    if isinstance(error, Retry) and error.after_s:
        return error.after_s
    return min(0.5 * 2.0 ** min(failures, 10), LONGEST_S) * random.uniform(0.5, 1)


class Reconnection:
    """Paces a loop that keeps a connection up. Call `connected` when one is made, and `pause` after each failure.

    The pause grows with each failure in a row. A connection that has lasted `healthy_s` starts the count afresh.
    With `first_at_once`, there is no pause after the first failure, since platforms close sockets as a routine.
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
        self._monotonic, self._sleep = monotonic, sleep
        self._healthy_s, self._first_at_once = healthy_s, first_at_once
        self._connected_at: float | None = None

    def connected(self) -> None:
        self._connected_at = self._monotonic()

    async def pause(self, error: BaseException | None = None) -> None:
        """Count a failure, and sleep until the next try. A `Retry` may say how long that is."""
        was_healthy = self._connected_at is not None and self._monotonic() - self._connected_at > self._healthy_s
        self._connected_at = None
        self.failures = 1 if was_healthy else self.failures + 1
        if self.failures > 1 or not self._first_at_once:
            await self._sleep(backoff_s(self.failures, error))
