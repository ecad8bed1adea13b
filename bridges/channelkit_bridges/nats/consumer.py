"""Moves events from the stream to the hub's store, and acknowledges each only once it is on disk."""

import asyncio
import contextlib
import hashlib
import logging
import re

from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError

from channelkit import Core, Rejected, Retry, Unavailable
from channelkit_bridges.nats import envelope
from channelkit_bridges.nats.envelope import EVENTS, LARGEST_ENVELOPE_BYTES, PARTS, PARTS_HEADER, STREAM, token
from channelkit_bridges.nats.link import FAILURES, Link
from channelkit_bridges.nats.settings import NatsSettings

log = logging.getLogger(__name__)

BATCH = 64
PULL_S = 5
# How long the events of a hub that died wait before another gets them.
ACK_WAIT_S = 10
MOST_UNACKNOWLEDGED = 100 * BATCH
STORE_RETRY_S = 2
DRAIN_S = 3
NO_STREAM = f"the stream `{STREAM}` does not exist yet; `channelkit edge` creates it when it starts"
# nats-server's errors.json.
_STREAM_NOT_FOUND = 10059


def durables(settings: NatsSettings) -> dict[str, str]:
    """Each durable consumer's name, and its subjects.

    There is one for each chosen route. Were a hub to skip events instead, a hub that shares its name would lose them.
    """
    chosen = {f"{settings.consumer}@{token(name)}": f"{EVENTS}.{token(name)}" for name in settings.subscribe}
    return chosen or {settings.consumer: f"{EVENTS}.*"}


class Consumer:
    def __init__(self, link: Link, settings: NatsSettings, core: Core) -> None:
        self._link = link
        self._settings = settings
        self._core = core
        self._settling: set[asyncio.Task[bool]] = set()

    async def register(self) -> None:
        with self._link.explained():
            for name, subjects in durables(self._settings).items():
                await self._ensure(name, subjects)

    async def run(self) -> None:
        pulls = [asyncio.create_task(self._pull(*durable)) for durable in durables(self._settings).items()]
        try:
            with self._link.explained():
                await asyncio.gather(*pulls)
        finally:
            for pull in pulls:
                pull.cancel()

    async def drain(self) -> None:
        """Finish the batches in hand. One that is stored and not acknowledged would also go to another hub."""
        if self._settling:
            await asyncio.wait(self._settling, timeout=DRAIN_S)
        for batch in self._settling:
            batch.cancel()

    async def _ensure(self, name: str, subjects: str) -> None:
        try:
            await self._link.js.consumer_info(STREAM, name)
        except NotFoundError as error:
            if error.err_code == _STREAM_NOT_FOUND:
                raise Retry(NO_STREAM, 2) from None
            config = api.ConsumerConfig(
                durable_name=name,
                filter_subject=subjects,
                deliver_policy=api.DeliverPolicy.ALL,
                ack_policy=api.AckPolicy.EXPLICIT,
                ack_wait=ACK_WAIT_S,
                max_ack_pending=MOST_UNACKNOWLEDGED,
            )
            await self._link.js.add_consumer(STREAM, config)

    async def _pull(self, name: str, subjects: str) -> None:
        subscription = await self._link.js.pull_subscribe_bind(name, STREAM)
        this = asyncio.current_task()
        # nats-py can swallow a cancellation.
        while this and not this.cancelling():
            try:
                batch = await subscription.fetch(BATCH, PULL_S)
            except TimeoutError:
                # A consumer that was deleted is as silent as one with nothing to give.
                await self._ensure(name, subjects)
                continue
            settling = asyncio.create_task(self._settle(batch))
            self._settling.add(settling)
            settling.add_done_callback(self._settling.discard)
            if not await asyncio.shield(settling):
                await self._core.sleep(STORE_RETRY_S)

    async def _settle(self, batch: list[Msg]) -> bool:
        """Returns whether the store took them all."""
        holding = asyncio.create_task(self._hold(batch))
        try:
            # Started in order, and so stored in order, but under one commit.
            stores = []
            for delivery in batch:
                stores.append(store := asyncio.create_task(self._store(delivery)))
                if PARTS_HEADER in (delivery.headers or {}):
                    await store
            problems = list(filter(None, await asyncio.gather(*stores)))
        finally:
            holding.cancel()
        self._core.report(f"events wait in the stream: {problems[0]}" if problems else None)
        return not problems

    async def _hold(self, batch: list[Msg]) -> None:
        """A slow network or disk must not look like a hub that died."""
        with contextlib.suppress(*FAILURES):
            while True:
                await asyncio.sleep(ACK_WAIT_S / 3)
                for delivery in batch:
                    if not delivery.is_acked:
                        await delivery.in_progress()

    async def _store(self, delivery: Msg) -> str:
        """Returns why it stays in the stream, if it does."""
        place = delivery.metadata
        try:
            with self._link.explained():
                data = await self._whole(delivery)
            await self._core.receive(envelope.read(delivery.subject, data, place.timestamp.timestamp(), self._settings))
        except Rejected as error:
            log.warning(skipped := f"message {place.sequence.stream} of the stream was skipped: {error}")
            self._core.report(skipped, topic="skipped")
        except (Unavailable, Retry) as error:
            with contextlib.suppress(*FAILURES):
                await delivery.nak()
            return str(error)
        with contextlib.suppress(*FAILURES):  # It then comes again, and is a duplicate.
            await delivery.ack()
        return ""

    async def _whole(self, delivery: Msg) -> bytes:
        if (parts := (delivery.headers or {}).get(PARTS_HEADER)) is None:
            return delivery.data
        if not (named := re.fullmatch(r"([0-9a-f]{64}) ([0-9]{1,6})", parts)):
            raise Rejected("it is not in the edge's format")
        data = bytearray()
        for number in range(int(named[2])):
            try:
                data += (await self._link.js.get_last_msg(STREAM, f"{PARTS}.{named[1]}.{number}")).data or b""
            except NotFoundError:
                raise Rejected("a part of its body is no longer in the stream") from None
            if len(data) > LARGEST_ENVELOPE_BYTES:
                raise Rejected("it is larger than any that the edge accepts")
        if hashlib.sha256(data).hexdigest() != named[1]:
            raise Rejected("its parts do not add up to its body")
        return bytes(data)
