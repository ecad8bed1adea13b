"""Keeps a post that was only asked for its password from being reported to the user as a refusal.

Some services, such as Amazon SNS, send every alert first with no password, and again with one when they get a 401.
"""

import asyncio
from collections import Counter

from channelkit import Core

ANSWERED_WITHIN_S = 10


class OpenChallenges:
    """Counts the posts to each route that have been asked for a password, and have not come back with one."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._counts: Counter[str] = Counter()
        self._timers: dict[str, asyncio.Task[None]] = {}

    def add(self, route: str, what: str, remedy: str) -> None:
        """Reports a refusal in these words in a few seconds, unless an accepted post has answered it by then."""
        self._counts[route] += 1
        if route not in self._timers:
            self._timers[route] = asyncio.create_task(self._report_later(route, what, remedy))

    def answer(self, route: str) -> None:
        """Takes an accepted post for the answer to one of the route's open challenges, if it has any."""
        if route in self._timers:
            self._counts[route] -= 1
            if not self._counts[route]:
                self._timers.pop(route).cancel()

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    async def _report_later(self, route: str, what: str, remedy: str) -> None:
        await self._core.sleep(ANSWERED_WITHIN_S)
        del self._timers[route]
        for _ in range(self._counts.pop(route)):
            self._core.refused(what, remedy)
