"""The connection to NATS that both the nats bridge and the edge use.

It wraps the nats-py client, and turns that library's failures into messages that tell the user what to do.
"""

import asyncio
import contextlib
import json
import os
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import aiohttp
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.errors import SecureConnWantedError
from nats.js import api
from nats.js.errors import APIError

from channelkit import Retry, explain
from channelkit_bridges.nats.credentials import connect_options
from channelkit_bridges.nats.settings import NatsSettings

CONNECT_TIMEOUT_S = 5
REQUEST_TIMEOUT_S = 3
PING_INTERVAL_S = 10
"""Pings reveal a connection that died without closing, as happens after sleep or a change of network."""
RETRY_AFTER_BAD_LOGIN_S = 30
NATS_FAILURES = (NatsError, OSError, aiohttp.ClientError)
"""The errors that a call to nats-py can raise. It uses aiohttp for WebSocket connections."""
_STREAM_NOT_FOUND = 10059
"""JetStream's error code, from errors.json in nats-server's source."""


@dataclass
class _MsgWithoutStatusHeader(Msg):
    """A received message, from which the `Status` header is removed if the message came out of the stream.

    nats-py takes any message with that header for a status report from the server, and would drop its whole batch.
    """

    def __post_init__(self) -> None:
        # A message from the stream has a reply subject, for its acknowledgement. A status report has none.
        if self.reply and self.headers:
            self.headers.pop(api.Header.STATUS, None)


class NatsLink:
    """One connection to a NATS server or cluster.

    If a node is lost, nats-py moves to another. If it reaches none, the link stays closed, and its owner has to create
    a new one.
    """

    def __init__(
        self, settings: NatsSettings, role: str, on_missing_right: Callable[[str], None] | None = None
    ) -> None:
        """Prepares a connection for `role`, which is "hub" or "edge".

        `on_missing_right` is called with a message whenever the server refuses something that the user has no right to
        do. That is the only sign that an acknowledgement or a pull was refused.
        """
        self.client = Client()
        self.client.msg_class = _MsgWithoutStatusHeader
        self.js = self.client.jetstream(timeout=REQUEST_TIMEOUT_S)
        self._settings = settings
        self._role = role
        self._on_missing_right = on_missing_right
        self._background_error: BaseException | None = None
        """An error that nats-py passed to its callback. It often explains why a request failed."""

    async def open(self) -> None:
        """Connects. Raises `Retry` if that fails, or `Misconfigured` if a file named in the settings is unusable."""
        settings = self._settings
        options = connect_options(settings)
        # Any credentials in the URLs are already in `options`.
        urls = [server._replace(netloc=server.netloc.rpartition("@")[2]).geturl() for server in settings.servers]
        with self.failures_as_retry():
            connecting = self.client.connect(
                urls,
                name=f"channelkit {self._role}",
                # Each role gets its replies under its own prefix, so the server can keep hubs from reading the edge's.
                inbox_prefix=f"_INBOX.{self._role}",
                error_cb=self._on_background_error,
                connect_timeout=CONNECT_TIMEOUT_S,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=PING_INTERVAL_S,
                **options,
            )
            # nats-py tries each server twice, and puts no time limit on a WebSocket handshake.
            async with asyncio.timeout(2 * CONNECT_TIMEOUT_S * len(settings.servers)):
                await connecting
        self._background_error = None

    async def close(self) -> None:
        with contextlib.suppress(*NATS_FAILURES):
            async with asyncio.timeout(1):
                await self.client.close()

    async def request_api(self, operation: str, **request: object) -> dict[str, Any]:
        """Calls JetStream's API directly, for options that nats-py does not pass on. Raises `APIError` if refused."""
        subject = f"{api.DEFAULT_PREFIX}.{operation}"
        reply = await self.client.request(subject, json.dumps(request).encode(), REQUEST_TIMEOUT_S)
        answer: dict[str, Any] = json.loads(reply.data)
        if "error" in answer:
            raise APIError.from_error(answer["error"])
        return answer

    @contextlib.contextmanager
    def failures_as_retry(self) -> Iterator[None]:
        """Turns any failure of NATS inside the `with` block into a `Retry` whose message is fit for the user.

        Even a refused login is retried, because someone may fix it on the server.
        """
        try:
            yield
        except NATS_FAILURES as error:
            cause = self._background_error
            self._background_error = None
            # When the connection is lost, or the user lacks a right, the request itself fails with a vague error such
            # as a timeout. The real reason reaches the error callback.
            if cause and (not self.client.is_connected or _is_missing_right(cause)):
                raise self._retry_for(cause) from None
            raise self._retry_for(error) from None

    def _retry_for(self, error: BaseException) -> Retry:
        nats = f"NATS at {self._settings.hosts}"
        text = explain(error)
        if "authorization violation" in text.lower():
            message = f"{nats} refused the credentials; check the user and password under [nats]"
            return Retry(message, RETRY_AFTER_BAD_LOGIN_S)
        if "permissions violation" in text.lower():
            violation = text.rpartition("nats: ")[2]
            return Retry(f"{nats}: {violation}; give this user the {self._role}'s rights, as in deploy/nats.conf")
        if isinstance(error, ssl.SSLCertVerificationError):
            # Over a WebSocket, aiohttp wraps the original error.
            reason = getattr(error, "certificate_error", error).verify_message
            return Retry(f"the certificate of {nats} is not trusted ({reason}); for a private CA, set nats.ca_file")
        if isinstance(error, SecureConnWantedError):
            return Retry(f"{nats} does not offer TLS; enable TLS on the server, or check nats.url")
        if isinstance(error, APIError):
            return Retry(f"{nats}: {error.description or 'JetStream does not answer; check that it is enabled'}")
        if isinstance(error, TimeoutError):
            return Retry(f"{nats} did not answer in time")
        if isinstance(error, ConnectionError) and error.errno:
            text = os.strerror(error.errno)
        return Retry(f"cannot reach {nats}: {text}")

    async def _on_background_error(self, error: Exception) -> None:
        if self._on_missing_right and _is_missing_right(error):
            self._on_missing_right(str(self._retry_for(error)))
        # A refused login or right is kept, because the errors that follow it only say that the connection has ended.
        if "violation" not in str(self._background_error).lower():
            self._background_error = error


def _is_missing_right(error: BaseException) -> bool:
    return "permissions violation" in str(error).lower()


def is_cancelled() -> bool:
    """Returns whether the current task has been asked to stop.

    nats-py swallows a cancellation that arrives together with a reply, so a loop that calls it has to check this.
    """
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def is_stream_missing(error: Exception) -> bool:
    return isinstance(error, APIError) and error.err_code == _STREAM_NOT_FOUND
