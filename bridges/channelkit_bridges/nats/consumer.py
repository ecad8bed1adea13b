"""Moves events from the stream to the hub's store, and acknowledges each only once it is on disk."""

import asyncio
import contextlib
import hashlib
import re
import time
from dataclasses import replace
from typing import NamedTuple

from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError

from channelkit import Core, Rejected, Retry, Unavailable
from channelkit_bridges.nats import envelope
from channelkit_bridges.nats.envelope import EVENTS, LARGEST_ENVELOPE_BYTES, PARTS, PARTS_HEADER, STREAM, token
from channelkit_bridges.nats.hazards import consumer_hazard
from channelkit_bridges.nats.link import FAILURES, Link, is_cancelled
from channelkit_bridges.nats.place import Place
from channelkit_bridges.nats.settings import NatsSettings

BATCH = 64
PULL_S = 5
# How long the events of a hub that died wait before another gets them.
ACK_WAIT_S = 10
MOST_UNACKNOWLEDGED = 100 * BATCH
DRAIN_S = 2.5
LAST_REVIEW_S = 1
FOR_GOOD_S = 3650 * 86400
NO_STREAM = f"the stream `{STREAM}` does not exist yet; `channelkit edge` creates it when it starts"
NEW_CONSUMER = "delete it on the server, or give nats.consumer another name"


def durables(settings: NatsSettings) -> dict[str, str]:
    """Each durable consumer's name, and its subjects.

    There is one for each chosen route. Were a hub to skip events instead, a hub that shares its name would lose them.
    """
    chosen = {f"{settings.consumer}@{token(name)}": f"{EVENTS}.{token(name)}" for name in settings.subscribe}
    return chosen or {settings.consumer: f"{EVENTS}.*"}


class _Durable(NamedTuple):
    name: str
    subjects: str
    place: Place


class Consumer:
    def __init__(self, link: Link, settings: NatsSettings, core: Core) -> None:
        self._link = link
        self._settings = settings
        self._core = core
        self._settling: set[asyncio.Task[str]] = set()
        self._durables: list[_Durable] = []
        self._keep_s = 0.0

    async def register(self) -> None:
        with self._link.explained():
            for name, subjects in durables(self._settings).items():
                self._durables.append(durable := _Durable(name, subjects, Place(name, self._link, self._core)))
                await self._review(durable)

    async def run(self) -> None:
        if is_cancelled():
            raise asyncio.CancelledError
        pulls = [asyncio.create_task(self._pull(durable)) for durable in self._durables]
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
        # What has been fetched since the last review must not look like a gap later.
        with contextlib.suppress(Retry, *FAILURES):
            async with asyncio.timeout(LAST_REVIEW_S):
                for durable in self._durables if self._link.client.is_connected else ():
                    await self._review(durable)
        for durable in self._durables:
            await durable.place.save()

    async def _review(self, durable: _Durable) -> None:
        try:
            stream = await self._link.js.stream_info(STREAM)
        except NotFoundError:
            raise Retry(NO_STREAM, 2) from None
        self._keep_s = stream.config.max_age or FOR_GOOD_S
        consumer = await self._ensure(durable)
        if hazard := consumer_hazard(consumer.config, durable.subjects):
            raise Retry(f"{hazard}; {NEW_CONSUMER}")
        await durable.place.review(stream, consumer)

    async def _ensure(self, durable: _Durable) -> api.ConsumerInfo:
        with contextlib.suppress(NotFoundError):
            existing: api.ConsumerInfo = await self._link.js.consumer_info(STREAM, durable.name)
            return existing
        config = api.ConsumerConfig(
            durable_name=durable.name,
            filter_subject=durable.subjects,
            deliver_policy=api.DeliverPolicy.ALL,
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=ACK_WAIT_S,
            max_ack_pending=MOST_UNACKNOWLEDGED,
        )
        return await self._link.js.add_consumer(STREAM, config)

    async def _pull(self, durable: _Durable) -> None:
        subscription = await self._link.js.pull_subscribe_bind(durable.name, STREAM)
        failures, reviewed_at = 0, time.monotonic()
        while not is_cancelled():
            batch, problem, began = [], "", time.monotonic()
            try:
                batch = await subscription.fetch(BATCH, PULL_S)
            except TimeoutError:
                # nats-py also calls it a timeout when the server turns a pull down at once.
                await asyncio.sleep(began + PULL_S / 5 - time.monotonic())
            else:
                settling = asyncio.create_task(self._settle(batch, durable.place))
                self._settling.add(settling)
                settling.add_done_callback(self._settling.discard)
                problem = await asyncio.shield(settling)
            self._core.report(problem and f"events wait in the stream: {problem}", topic=f"waiting {durable.name}")
            # A consumer that was deleted is as silent as one with nothing to give.
            if not batch or time.monotonic() > reviewed_at + PULL_S:
                await self._review(durable)
                reviewed_at = time.monotonic()
            if failures := failures + 1 if problem else 0:
                await self._core.back_off(failures)

    async def _settle(self, batch: list[Msg], place: Place) -> str:
        """Returns why some stay in the stream, if any do."""
        holding = asyncio.create_task(self._hold(batch))
        try:
            # Started in order, and so stored in order, but under one commit.
            stores = []
            for delivery in batch:
                stores.append(store := asyncio.create_task(self._store(delivery, place)))
                if PARTS_HEADER in (delivery.headers or {}):
                    await store
            return next(filter(None, await asyncio.gather(*stores)), "")
        finally:
            holding.cancel()

    async def _hold(self, batch: list[Msg]) -> None:
        """A slow network or disk must not look like a hub that died."""
        with contextlib.suppress(*FAILURES):
            while True:
                await asyncio.sleep(ACK_WAIT_S / 3)
                for delivery in batch:
                    if not delivery.is_acked:
                        await delivery.in_progress()

    async def _store(self, delivery: Msg, place: Place) -> str:
        """Returns why it stays in the stream, if it does."""
        seq, sent_at = delivery.metadata.sequence.stream, delivery.metadata.timestamp.timestamp()
        try:
            with self._link.explained():
                data = await self._whole(delivery)
            message = envelope.read(delivery.subject, data, sent_at, self._settings)
            # The stream's whole time, since what is left of it would depend on two machines' clocks.
            await self._core.receive(replace(message, keep_s=self._keep_s))
        except Rejected as error:
            place.note_loss("skipped", f"message {seq} of the stream was skipped: {error}")
        except (Unavailable, Retry) as error:
            with contextlib.suppress(*FAILURES):
                await delivery.nak()
            return str(error)
        place.took(seq)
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
