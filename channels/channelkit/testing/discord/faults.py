"""Makes requests to the fake Discord's REST API and file server fail.

A test adds faults through `FakeDiscord.faults`, and the server passes every authenticated request through `apply`.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web

from channelkit.testing.discord.posting import rate_limited
from channelkit.testing.discord.state import DiscordRefusal

SEND = r"POST .*/messages$"
"""Matches the request that sends a message. Faults apply to it by default."""

Proceed = Callable[[], Awaitable[web.StreamResponse]]
"""Handles the request as if there were no fault."""
Effect = Callable[[web.Request, Proceed], Awaitable[web.StreamResponse]]
"""Produces the response in place of the handler, which it may call."""


@dataclass
class _PendingFault:
    """A fault that is waiting for requests. `times` and `skip` count down as requests match `on`."""

    on: str
    effect: Effect
    times: int
    skip: int


class DiscordFaults:
    """Holds the faults that a test has asked for.

    `on` is a regular expression that is searched for in "METHOD /path". A fault lets `skip` matching requests pass, and
    then applies to the next `times` of them.
    """

    def __init__(self) -> None:
        self._pending: list[_PendingFault] = []

    def refuse(
        self, status: int = 500, code: int = 0, message: str = "Error", *, on: str = SEND, times: int = 1, skip: int = 0
    ) -> None:
        """Answers with this HTTP status, and with Discord's JSON error `code` and `message`."""
        self._pending.append(_PendingFault(on, _raising(lambda: DiscordRefusal(status, code, message)), times, skip))

    def rate_limit(
        self, wait_s: float = 1, *, everywhere: bool = False, on: str = SEND, times: int = 1, skip: int = 0
    ) -> None:
        """Answers with 429, and asks the client to wait. `everywhere` marks the limit as global."""
        self._pending.append(
            _PendingFault(on, _raising(lambda: rate_limited(wait_s, everywhere=everywhere)), times, skip)
        )

    def web_page(self, status: int, *, on: str = SEND, **headers: str) -> None:
        """Answers once with HTML, as a proxy in front of Discord would. In a header's name, `_` becomes `-`."""

        async def effect(_request: web.Request, _proceed: Proceed) -> web.StreamResponse:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            return web.Response(status=status, text="<html>Blocked</html>", content_type="text/html", headers=named)

        self._pending.append(_PendingFault(on, effect, 1, 0))

    def lose_answer(self, *, on: str = SEND, times: int = 1) -> None:
        """Lets the request take effect, and then breaks the connection before the answer is sent."""

        async def effect(request: web.Request, proceed: Proceed) -> web.StreamResponse:
            response = await proceed()
            if request.transport:
                request.transport.abort()
            return response

        self._pending.append(_PendingFault(on, effect, times, 0))

    def hold(self, *, on: str, skip: int = 0) -> tuple[asyncio.Event, asyncio.Event]:
        """Delays one answer, and returns two events.

        The first is set when the answer is ready. The test sets the second to let it be sent.
        """
        reached = asyncio.Event()
        release = asyncio.Event()

        async def effect(_request: web.Request, proceed: Proceed) -> web.StreamResponse:
            response = await proceed()
            reached.set()
            await release.wait()
            return response

        self._pending.append(_PendingFault(on, effect, 1, skip))
        return reached, release

    def clear(self) -> None:
        self._pending.clear()

    async def apply(self, request: web.Request, proceed: Proceed) -> web.StreamResponse:
        """Answers a request through the first fault that applies to it, or normally if none does."""
        for fault in self._pending:
            if not re.search(fault.on, f"{request.method} {request.path}"):
                continue
            if fault.skip:
                fault.skip -= 1
                continue
            fault.times -= 1
            self._pending = [each for each in self._pending if each.times]
            return await fault.effect(request, proceed)
        return await proceed()


def _raising(refusal: Callable[[], DiscordRefusal]) -> Effect:
    async def effect(_request: web.Request, _proceed: Proceed) -> web.StreamResponse:
        raise refusal()

    return effect
