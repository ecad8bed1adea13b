"""One Socket Mode connection. The SDK carries frames and pings; reconnecting is left to the listener."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Callable
from typing import Any

import aiohttp
from slack_sdk.socket_mode.aiohttp import SocketModeClient

from channelkit import ChannelError, Misconfigured, Retry, Unreachable
from channelkit_bridges.slack.api import SILENCE_S, Api
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.failures import UNREACHABLE

# A link counts as dead when a ping has had no answer for half this long.
PING_S = 10.0
CLOSE_S = 2
LOOK_S = 0.5


class _Failures(logging.Handler):
    """The SDK only logs a failure to connect, and then tries the same spent address for ever."""

    def __init__(self, tell: Callable[[ChannelError], None]) -> None:
        super().__init__()
        self._tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        self._tell(Unreachable(UNREACHABLE, error or ConnectionError()))


class Link(SocketModeClient):
    def __init__(self, api: Api, url: str, take: Callable[["Link", Json], None]) -> None:
        """`take` gets each envelope, in order."""
        proxy = api.proxy(url)
        logger = logging.Logger("slack", logging.ERROR)
        logger.addHandler(_Failures(self._end))
        super().__init__("", logger, api.client, auto_reconnect_enabled=False, ping_interval=PING_S)
        self.wss_uri, self.proxy = url, proxy
        self._take = take
        self._hello: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._ended: asyncio.Future[ChannelError] = asyncio.get_running_loop().create_future()

    async def open(self) -> int:
        """Returns how many sockets the app now has."""
        connecting = asyncio.create_task(self.connect())  # type: ignore[no-untyped-call]
        outcomes: list[asyncio.Future[Any]] = [self._hello, self._ended]
        try:
            await asyncio.wait(outcomes, timeout=SILENCE_S, return_when=asyncio.FIRST_COMPLETED)
        finally:
            connecting.cancel()
        if self._hello.done():
            return int(self._hello.result().get("num_connections", 1))
        raise self._ended.result() if self._ended.done() else Unreachable(UNREACHABLE, TimeoutError())

    async def wait_until_lost(self) -> None:
        """Raises `Misconfigured` if another connection would not help."""
        # The SDK calls no listener when a connection is cut without a close frame.
        while not self._ended.done() and self.current_session and not self.current_session.closed:
            await asyncio.wait([self._ended], timeout=LOOK_S)
        if self._ended.done() and isinstance(self._ended.result(), Misconfigured):
            raise self._ended.result()

    async def acknowledge(self, envelope: Json) -> None:
        """On a link that has died this does nothing, and Slack sends the envelope again."""
        with contextlib.suppress(OSError, aiohttp.ClientError):
            await self.send_socket_mode_response({"envelope_id": envelope["envelope_id"]})

    async def hang_up(self) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_S):
                    await self.disconnect()  # type: ignore[no-untyped-call]
        finally:
            await self.close()  # type: ignore[no-untyped-call]

    async def enqueue_message(self, message: str) -> None:
        """Replaces the SDK's dispatch, which runs envelopes side by side and so loses their order."""
        try:
            frame = json.loads(message)
        except ValueError:
            return
        match frame:
            case {"type": "hello"} if not self._hello.done():
                self._hello.set_result(frame)
            case {"type": "disconnect", "reason": "link_disabled"}:
                self._end(Misconfigured("Socket Mode is off: turn it on in the app's settings, and restart the hub"))
            case {"type": "disconnect"}:
                self._end(Retry(f"Slack closed the socket ({frame.get('reason')})"))
            case {"envelope_id": str(), "payload": dict()}:
                self._take(self, frame)

    def _end(self, cause: ChannelError) -> None:
        if not self._ended.done():
            self._ended.set_result(cause)
