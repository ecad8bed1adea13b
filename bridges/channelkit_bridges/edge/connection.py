"""Keeps the edge connected to its stream, and repeats a request through a short outage."""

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

# GitHub waits 10 s and never tries again, so a request rides out a restart of NATS or an election if it can.
PATIENCE_S = 8
ATTEMPT_S = 2
PAUSE_S = 0.25
# nats-server's errors.json. It stands for a stream that is full, among other failures to store.
_STORE_FAILED = 10077


class Connection:
    def __init__(self, settings: NatsSettings) -> None:
        self.link = NatsLink(settings, "edge")
        self._settings = settings
        self._has_stream = False
        self._problem = ""
        self._ready_at = time.monotonic()
        self._keeper: asyncio.Task[None] | None = None

    @property
    def ready(self) -> bool:
        return self._has_stream and self.link.client.is_connected

    async def start(self) -> None:
        """Makes a first attempt, and goes on trying whatever comes of it. Raises `Misconfigured`."""
        try:
            await self._prepare()
        except Retry as error:
            self._note(explain(error))
        self._keeper = asyncio.create_task(self._keep())

    async def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()
        await self.link.close()

    async def ask(self, attempt: Callable[[JetStreamContext], Awaitable[T | None]]) -> T:
        """Repeats `attempt` while it fails or gives None. Raises `Unavailable`."""
        deadline = time.monotonic() + PATIENCE_S
        # Once an outage has lasted, there is no point in keeping senders waiting.
        while (now := time.monotonic()) < deadline and (self.ready or now < self._ready_at + PATIENCE_S):
            if self.ready:
                try:
                    answer = await attempt(self.link.client.jetstream(timeout=min(ATTEMPT_S, deadline - now)))
                    if answer is not None:
                        self._problem = ""
                        return answer
                except NATS_FAILURES as error:
                    self._judge(error)
            await asyncio.sleep(PAUSE_S)
        # The cause is for the log. A sender has no need of the names of internal hosts.
        raise Unavailable("the event could not be stored, since NATS is not available; send it again")

    def refuse_as_full(self, cause: str | None) -> NoReturn:
        self._note(f"the stream takes no more ({cause}); raise nats.max_mib or lower nats.keep_days")
        raise Unavailable("the event could not be stored, since the stream is full") from None

    def _judge(self, error: Exception) -> None:
        if isinstance(error, APIError) and error.err_code == _STORE_FAILED:
            self.refuse_as_full(error.description)
        if isinstance(error, NoStreamResponseError) or is_stream_missing(error):
            self._has_stream = False
        try:
            with self.link.failures_as_retry():
                raise error
        except Retry as failure:
            self._note(explain(failure))

    async def _keep(self) -> None:
        while not is_cancelled():
            pause_s = PAUSE_S
            if self.ready:
                self._ready_at = time.monotonic()
            elif not self.link.client.is_reconnecting:
                try:
                    await self._prepare()
                except Exception as error:
                    self._note(explain(error))
                    pause_s = 1
            await asyncio.sleep(pause_s)

    async def _prepare(self) -> None:
        self._has_stream = False
        if not self.link.client.is_connected:
            await self.link.close()
            self.link = NatsLink(self._settings, "edge")
            await self.link.open()
        with self.link.failures_as_retry():
            config = await stream.ensure(self.link.js, self._settings)
        self._has_stream, self._problem = True, ""
        log.info("connected to NATS at %s; %s", self._settings.hosts, stream.describe(config))
        if hazard := stream_hazard(config):
            log.error(hazard)

    def _note(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            log.error(problem)
