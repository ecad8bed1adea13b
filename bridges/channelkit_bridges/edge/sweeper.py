"""Deletes the leftover parts of large events from the NATS stream.

The edge publishes a large event's parts first, and the event itself last. If the event then fails or turns out to be a
repeat, nothing refers to those parts, and they would take up room until they aged out.
"""

import asyncio
import contextlib
import logging

from nats.js.errors import APIError

from channelkit import Retry, explain
from channelkit_bridges.edge import stream
from channelkit_bridges.edge.connection import StreamConnection
from channelkit_bridges.nats.envelope import PARTS_PREFIX, REMOVED_PREFIX, STREAM
from channelkit_bridges.nats.link import NatsLink, is_cancelled

log = logging.getLogger(__name__)

RETRY_S = 10
DRAIN_S = 3
"""How long an edge that is stopping waits for the remaining parts to be deleted."""


class PartSweeper:
    """Deletes unused parts in a background task, and keeps trying while NATS fails or refuses."""

    def __init__(self, connection: StreamConnection) -> None:
        self._connection = connection
        self._digests: asyncio.Queue[str] = asyncio.Queue()
        self._last_announced_seq = 0
        self._task = asyncio.create_task(self._run())

    def add(self, digest: str) -> None:
        """Queues the parts of the envelope with this SHA-256 digest for deletion."""
        self._digests.put_nowait(digest)

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self._digests.join(), DRAIN_S)
        except TimeoutError:
            log.error("the parts of a large event that was not stored will stay in the stream until they age out")
        self._task.cancel()

    async def _run(self) -> None:
        while not is_cancelled():
            digest = await self._digests.get()
            logged_problem = ""
            while problem := await self._delete_parts(digest):
                if problem != logged_problem:
                    logged_problem = problem
                    log.error("the parts of a large event that was not stored cannot be removed yet: %s", problem)
                await asyncio.sleep(RETRY_S)
                if is_cancelled():
                    return
            self._digests.task_done()

    async def _delete_parts(self, digest: str) -> str:
        """Deletes every part of one envelope. Returns "" if that worked, or else the reason why it failed."""
        link = self._connection.link
        subjects = f"{PARTS_PREFIX}.{digest}.*"
        try:
            with link.failures_as_retry():
                while part := await stream.find_message(link.js, seq=1, subject=subjects, next=True):
                    await self._delete(link, part.seq or 0)
        except Retry as error:
            return explain(error)
        return ""

    async def _delete(self, link: NatsLink, seq: int) -> None:
        # The deletion is announced beforehand, or a hub could report it as a gap. If the stream is too full even for
        # the announcement, that has to wait until the deletion has made room.
        with contextlib.suppress(APIError):
            await self._announce(link, seq)
        # A purge by subject would need a right with which one request could empty the whole stream. Without
        # `no_erase`, the server would overwrite the data, which means rewriting a whole block of its storage.
        await link.request_api(f"STREAM.MSG.DELETE.{STREAM}", seq=seq, no_erase=True)
        await self._announce(link, seq)

    async def _announce(self, link: NatsLink, seq: int) -> None:
        """Publishes the marker that tells hubs that this message is deleted on purpose, unless it has just done so."""
        if self._last_announced_seq != seq:
            await link.js.publish(f"{REMOVED_PREFIX}.{seq}")
            self._last_announced_seq = seq
