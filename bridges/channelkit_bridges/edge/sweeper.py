"""Removes the parts of bodies that no event stands for, since they would take room until they aged out."""

import asyncio
import contextlib
import logging

from nats.js.errors import APIError

from channelkit import Retry, explain
from channelkit_bridges.edge import stream
from channelkit_bridges.edge.connection import Connection
from channelkit_bridges.nats.envelope import PARTS_PREFIX, REMOVED_PREFIX, STREAM
from channelkit_bridges.nats.link import NatsLink, is_cancelled

log = logging.getLogger(__name__)

RETRY_S = 10
DRAIN_S = 3


class Sweeper:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._digests: asyncio.Queue[str] = asyncio.Queue()
        self._announced = 0
        self._task = asyncio.create_task(self._run())

    def add(self, digest: str) -> None:
        self._digests.put_nowait(digest)

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self._digests.join(), DRAIN_S)
        except TimeoutError:
            log.error("the parts of a body that was not stored stay in the stream until they age out")
        self._task.cancel()

    async def _run(self) -> None:
        digest = problem = ""
        while not is_cancelled():
            digest, link = digest or await self._digests.get(), self._connection.link
            try:
                with link.failures_as_retry():
                    while part := await stream.find(link.js, seq=1, subject=f"{PARTS_PREFIX}.{digest}.*", next=True):
                        await self._remove(link, part.seq or 0)
            except Retry as error:
                if explain(error) != problem:
                    problem = explain(error)
                    log.error("the parts of a body that was not stored cannot be removed yet: %s", problem)
                await asyncio.sleep(RETRY_S)
            else:
                digest = problem = ""
                self._digests.task_done()

    async def _remove(self, link: NatsLink, seq: int) -> None:
        """Hubs are told first, or they would report a gap. A full stream has room for that only afterwards."""
        with contextlib.suppress(APIError):
            await self._announce(link, seq)
        # Not a purge, whose right would let one request empty the stream. Erasing would rewrite a whole block.
        await link.request_api(f"STREAM.MSG.DELETE.{STREAM}", seq=seq, no_erase=True)
        await self._announce(link, seq)

    async def _announce(self, link: NatsLink, seq: int) -> None:
        if self._announced != seq:
            await link.js.publish(f"{REMOVED_PREFIX}.{seq}")
            self._announced = seq
