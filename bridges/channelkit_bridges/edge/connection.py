"""Keeps the edge connected to NATS, and retries the edge's requests through a short outage.

A background task reconnects whenever the connection is lost, and creates the stream if it is missing.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

from nats.js import JetStreamContext
from nats.js.errors import APIError, NoStreamResponseError

from channelkit import Retry, Unavailable, explain
from channelkit_bridges.edge import stream
from channelkit_bridges.nats.hazards import stream_hazard
from channelkit_bridges.nats.link import NATS_FAILURES, NatsLink, is_cancelled, is_stream_missing
from channelkit_bridges.nats.settings import NatsSettings

log = logging.getLogger(__name__)
T = TypeVar("T")

PATIENCE_S = 8
"""How long a request to NATS is retried before the sender gets a 503.

GitHub waits 10 s for an answer and never tries again, so it is worth waiting out a restart of NATS or an election.
"""
ATTEMPT_S = 2
"""How long one attempt waits for NATS to answer."""
PAUSE_S = 0.25
"""The pause between two attempts, and between two checks of the connection."""
_STORE_FAILED = 10077
"""JetStream's code for a failure to store, such as in a full stream. It is from errors.json in nats-server's source."""


class StreamConnection:
    """The edge's connection to its stream, which all requests share."""

    def __init__(self, settings: NatsSettings) -> None:
        self.link = NatsLink(settings, "edge")
        """The current link. Reconnecting can replace it, so do not keep a reference to it."""
        self._settings = settings
        self._has_stream = False
        self._logged_problem = ""
        self._last_ready_at = time.monotonic()
        self._reconnect_task: asyncio.Task[None] | None = None

    @property
    def ready(self) -> bool:
        return self._has_stream and self.link.client.is_connected

    async def start(self) -> None:
        """Tries to connect once, and then keeps the connection up in the background, even if that attempt failed.

        Raises `Misconfigured` if a file that the settings name cannot be used.
        """
        try:
            await self._connect_to_stream()
        except Retry as error:
            self._log_once(explain(error))
        self._reconnect_task = asyncio.create_task(self._stay_connected())

    async def close(self) -> None:
        if self._reconnect_task:
            self._reconnect_task.cancel()
        await self.link.close()

    async def retry(self, attempt: Callable[[JetStreamContext], Awaitable[T | None]]) -> T:
        """Calls `attempt` until it neither fails nor returns None, and returns its result.

        Raises `Unavailable` if the stream is full, or if no attempt succeeds within `PATIENCE_S`.
        """
        deadline = time.monotonic() + PATIENCE_S
        while (now := time.monotonic()) < deadline:
            if self.ready:
                try:
                    answer = await attempt(self.link.client.jetstream(timeout=min(ATTEMPT_S, deadline - now)))
                    if answer is not None:
                        self._logged_problem = ""
                        return answer
                except NATS_FAILURES as error:
                    self._handle_failure(error)
            elif now >= self._last_ready_at + PATIENCE_S:
                break  # The outage has already lasted so long that there is no point in keeping the sender waiting.
            await asyncio.sleep(PAUSE_S)
        # The cause goes only to the log, because it can name internal hosts.
        raise Unavailable("the event could not be stored, since NATS is not available; send it again")

    def refuse_as_full(self, cause: str | None) -> NoReturn:
        """Logs why the stream has no room, and raises `Unavailable`."""
        self._log_once(f"the stream accepts no more events ({cause}); raise nats.max_mib or lower nats.keep_days")
        raise Unavailable("the event could not be stored, since the stream is full") from None

    def _handle_failure(self, error: Exception) -> None:
        """Logs why an attempt failed. Raises `Unavailable` if the stream is full, since retrying would not help."""
        if isinstance(error, APIError) and error.err_code == _STORE_FAILED:
            self.refuse_as_full(error.description)
        if isinstance(error, NoStreamResponseError) or is_stream_missing(error):
            self._has_stream = False  # The background task then creates it again.
        # The error is raised again only so that the link puts it into words for the user.
        try:
            with self.link.failures_as_retry():
                raise error
        except Retry as failure:
            self._log_once(explain(failure))

    async def _stay_connected(self) -> None:
        while not is_cancelled():
            pause_s = PAUSE_S
            if self.ready:
                self._last_ready_at = time.monotonic()
            elif not self.link.client.is_reconnecting:
                try:
                    await self._connect_to_stream()
                except Exception as error:
                    self._log_once(explain(error))
                    pause_s = 1
            await asyncio.sleep(pause_s)

    async def _connect_to_stream(self) -> None:
        """Opens a new link if the current one is down, and then creates or updates the stream."""
        self._has_stream = False
        if not self.link.client.is_connected:
            await self.link.close()
            self.link = NatsLink(self._settings, "edge")
            await self.link.open()
        with self.link.failures_as_retry():
            config = await stream.create_or_update(self.link.js, self._settings)
        self._has_stream = True
        self._logged_problem = ""
        log.info("connected to NATS at %s; %s", self._settings.hosts, stream.describe(config))
        hazard = stream_hazard(config)
        if hazard:
            log.error(hazard)

    def _log_once(self, problem: str) -> None:
        """Logs a problem, unless it is the one that was logged last and nothing has succeeded since."""
        if problem != self._logged_problem:
            self._logged_problem = problem
            log.error(problem)
