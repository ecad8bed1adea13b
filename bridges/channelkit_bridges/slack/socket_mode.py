"""Holds one Socket Mode connection, the WebSocket over which Slack delivers events.

Slack wraps each event or button press in an envelope, and expects the envelope to be acknowledged. The SDK's client
carries the frames and the pings. Its own reconnecting is off: `SlackListener` opens a new `SlackSocket` when one is
lost.
"""

import asyncio
import contextlib
import json
import logging
from collections.abc import Callable
from typing import Any

import aiohttp
from slack_sdk.socket_mode.aiohttp import SocketModeClient

from channelkit import ChannelError, Misconfigured, Retry, Unreachable
from channelkit_bridges.slack.api import TIMEOUT_S, SlackApi
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.failures import UNREACHABLE

# A ping is sent this often. The connection counts as dead when a ping has had no answer for half this long.
PING_S = 10.0
# Closing waits this long for Slack to answer.
CLOSE_S = 2
# A condition that nothing signals, such as a socket having been cut, is checked this often.
RECHECK_S = 0.5


class _SdkErrorHandler(logging.Handler):
    """Passes each error that the SDK logs to a callback.

    The SDK does not raise a failure to connect. It logs it, and keeps trying the same single-use address for ever.
    """

    def __init__(self, on_error: Callable[[ChannelError], None]) -> None:
        super().__init__()
        self._on_error = on_error

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        self._on_error(Unreachable(UNREACHABLE, error or ConnectionError()))


class SlackSocket(SocketModeClient):
    """One connection, which is never reopened. `on_envelope` is called with each envelope, in the order of arrival."""

    def __init__(self, api: SlackApi, url: str, on_envelope: Callable[["SlackSocket", Json], None]) -> None:
        proxy = api.proxy(url)
        logger = logging.Logger("slack", logging.ERROR)
        logger.addHandler(_SdkErrorHandler(self._end))
        super().__init__("", logger, api.client, auto_reconnect_enabled=False, ping_interval=PING_S)
        self.wss_uri = url
        self.proxy = proxy
        self._on_envelope = on_envelope
        self._hello: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._ended: asyncio.Future[ChannelError] = asyncio.get_running_loop().create_future()

    async def open(self) -> int:
        """Connects, waits for Slack's greeting, and returns how many connections the app now has.

        Raises a `ChannelError` if the connection fails, or if no greeting comes in time.
        """
        connecting = asyncio.create_task(self.connect())  # type: ignore[no-untyped-call]
        outcomes: list[asyncio.Future[Any]] = [self._hello, self._ended]
        try:
            await asyncio.wait(outcomes, timeout=TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED)
        finally:
            connecting.cancel()
        if self._hello.done():
            return int(self._hello.result().get("num_connections", 1))
        raise self._ended.result() if self._ended.done() else Unreachable(UNREACHABLE, TimeoutError())

    async def wait_until_lost(self) -> None:
        """Returns when the connection has ended. Raises `Misconfigured` if a new one would not help."""
        # The state is polled, because the SDK calls no listener when a connection is cut without a close frame.
        while not self._ended.done() and self.current_session and not self.current_session.closed:
            await asyncio.wait([self._ended], timeout=RECHECK_S)
        if self._ended.done() and isinstance(self._ended.result(), Misconfigured):
            raise self._ended.result()

    async def acknowledge(self, envelope: Json) -> None:
        """Tells Slack that the envelope was handled.

        On a dead connection this does nothing, and Slack sends the envelope again.
        """
        with contextlib.suppress(OSError, aiohttp.ClientError):
            await self.send_socket_mode_response({"envelope_id": envelope["envelope_id"]})

    async def hang_up(self) -> None:
        """Closes the connection, without waiting long for Slack, and stops the SDK's background tasks."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_S):
                    await self.disconnect()  # type: ignore[no-untyped-call]
        finally:
            await self.close()  # type: ignore[no-untyped-call]

    async def enqueue_message(self, message: str) -> None:
        """Handles one frame, in place of the SDK's method, which handles them concurrently and so out of order."""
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
                self._on_envelope(self, frame)

    def _end(self, cause: ChannelError) -> None:
        if not self._ended.done():
            self._ended.set_result(cause)
