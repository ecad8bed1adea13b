"""One connection to NATS, for a hub or the edge, with failures put in a user's words."""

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
# After sleep or a change of network, a connection is dead without having closed.
PING_INTERVAL_S = 10
AFTER_REFUSAL_S = 30
FAILURES = (NatsError, OSError, aiohttp.ClientError)
# nats-server's errors.json.
_STREAM_NOT_FOUND = 10059


@dataclass
class _Incoming(Msg):
    def __post_init__(self) -> None:
        # nats-py would take a stored message with this header for the server's own word, and drop its batch.
        if self.reply and self.headers:
            self.headers.pop(api.Header.STATUS, None)


class Link:
    """nats-py moves to another node when one is lost. If it reaches none, the link closes, and its owner makes anew."""

    def __init__(self, settings: NatsSettings, role: str, on_denial: Callable[[str], None] | None = None) -> None:
        """`on_denial` hears of each missing right. Nothing else shows that an acknowledgement or a pull was refused."""
        self.client = Client()
        self.client.msg_class = _Incoming
        self.js = self.client.jetstream(timeout=REQUEST_TIMEOUT_S)
        self._settings = settings
        self._role = role
        self._on_denial = on_denial
        self._cause: BaseException | None = None

    async def open(self) -> None:
        settings = self._settings
        options = connect_options(settings)
        with self.explained():
            connecting = self.client.connect(
                [server._replace(netloc=server.netloc.rpartition("@")[2]).geturl() for server in settings.servers],
                name=f"channelkit {self._role}",
                # Lets the server keep hubs from reading the answers to the edge.
                inbox_prefix=f"_INBOX.{self._role}",
                error_cb=self._note,
                connect_timeout=CONNECT_TIMEOUT_S,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=PING_INTERVAL_S,
                **options,
            )
            # nats-py tries each server twice, and does not time a WebSocket's handshake.
            async with asyncio.timeout(2 * CONNECT_TIMEOUT_S * len(settings.servers)):
                await connecting
        self._cause = None

    async def close(self) -> None:
        with contextlib.suppress(*FAILURES):
            async with asyncio.timeout(1):
                await self.client.close()

    async def call(self, operation: str, **request: object) -> dict[str, Any]:
        """JetStream's API, for options that nats-py does not pass on."""
        subject, body = f"{api.DEFAULT_PREFIX}.{operation}", json.dumps(request).encode()
        answer: dict[str, Any] = json.loads((await self.client.request(subject, body, REQUEST_TIMEOUT_S)).data)
        if "error" in answer:
            raise APIError.from_error(answer["error"])
        return answer

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turns any failure of NATS into `Retry`, since the remedy may be on the server."""
        try:
            yield
        except FAILURES as error:
            cause, self._cause = self._cause, None
            # A request that the user may not make only times out. The reason comes apart from it.
            hidden = cause and (not self.client.is_connected or "permissions violation" in str(cause).lower())
            raise self._failure(cause if cause and hidden else error) from None

    def _failure(self, error: BaseException) -> Retry:
        nats, text = f"NATS at {self._settings.where}", explain(error)
        if "authorization violation" in text.lower():
            return Retry(f"{nats} refused the credentials; check the user and password under [nats]", AFTER_REFUSAL_S)
        if "permissions violation" in text.lower():
            lacking = text.rpartition("nats: ")[2]
            return Retry(f"{nats}: {lacking}; give this user the {self._role}'s rights, as in deploy/nats.conf")
        if isinstance(error, ssl.SSLCertVerificationError):
            reason = getattr(error, "certificate_error", error).verify_message
            return Retry(f"the certificate of {nats} is not trusted ({reason}); for a private CA, set nats.ca_file")
        if isinstance(error, SecureConnWantedError):
            return Retry(f"{nats} does not offer TLS")
        if isinstance(error, APIError):
            return Retry(f"{nats}: {error.description or 'JetStream does not answer; check that it is enabled'}")
        if isinstance(error, TimeoutError):
            return Retry(f"{nats} did not answer in time")
        if isinstance(error, ConnectionError) and error.errno:
            text = os.strerror(error.errno)
        return Retry(f"cannot reach {nats}: {text}")

    async def _note(self, error: Exception) -> None:
        if self._on_denial and "permissions violation" in str(error).lower():
            self._on_denial(str(self._failure(error)))
        # A refusal is followed by the noise of the connection's end.
        if "violation" not in str(self._cause).lower():
            self._cause = error


def is_cancelled() -> bool:
    """nats-py swallows a cancellation that comes together with an answer."""
    return bool((task := asyncio.current_task()) and task.cancelling())


def is_stream_missing(error: Exception) -> bool:
    return isinstance(error, APIError) and error.err_code == _STREAM_NOT_FOUND
