"""Moves events from the NATS stream into the hub's database, for as long as the nats bridge runs.

The hub pulls events through durable consumers, which are JetStream's named records of what a reader has acknowledged.
An event is acknowledged only once it is on the hub's disk, so NATS delivers it again if the hub dies before that.
"""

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
from channelkit_bridges.nats.envelope import (
    EVENTS_PREFIX,
    LARGEST_ENVELOPE_BYTES,
    PARTS_HEADER,
    PARTS_PREFIX,
    STREAM,
    subject_token,
)
from channelkit_bridges.nats.gaps import GapTracker
from channelkit_bridges.nats.hazards import consumer_hazard
from channelkit_bridges.nats.link import NATS_FAILURES, NatsLink, is_cancelled
from channelkit_bridges.nats.settings import NatsSettings

BATCH = 64
"""The largest number of events that one pull asks for."""
PULL_S = 5
"""How long a pull waits for events. The stream and the consumer are checked about this often too."""
ACK_WAIT_S = 10
"""How long NATS waits for an acknowledgement before it delivers an event again, perhaps to another hub."""
MOST_UNACKNOWLEDGED = 100 * BATCH
"""How many events may await acknowledgement at once, across all the hubs that share a consumer."""
DRAIN_S = 2.5
"""How long a bridge that is closing waits for the batches that it has already fetched to be stored."""
FINAL_CHECK_TIMEOUT_S = 1
"""How long a bridge that is closing may spend on its last check of the stream."""
UNLIMITED_KEEP_S = 3650 * 86400
"""How long an event may wait for a session if the stream has no age limit."""
NO_STREAM_MESSAGE = f"the stream `{STREAM}` does not exist yet; `channelkit edge` creates it when it starts"
UNSAFE_CONSUMER_REMEDY = "delete it on the server, or give nats.consumer another name"


def consumer_subjects(settings: NatsSettings) -> dict[str, str]:
    """Returns the name of each durable consumer that this hub uses, with the subjects that it receives.

    Each name in `nats.subscribe` gets a consumer of its own. If a hub read every subject and skipped the unwanted
    events, another hub that shares the consumer would never get them.
    """
    chosen = {
        f"{settings.consumer}@{subject_token(name)}": f"{EVENTS_PREFIX}.{subject_token(name)}"
        for name in settings.subscribe
    }
    return chosen or {settings.consumer: f"{EVENTS_PREFIX}.*"}


class _DurableConsumer(NamedTuple):
    """One of this hub's consumers on the server, with the hub's own record of its progress."""

    name: str
    subjects: str
    gaps: GapTracker


class EventFetcher:
    """Pulls events through each of the hub's consumers, stores them, and acknowledges them.

    The bridge calls `register`, then `run`, and `drain` when it closes.
    """

    def __init__(self, link: NatsLink, settings: NatsSettings, core: Core) -> None:
        self._link = link
        self._settings = settings
        self._core = core
        self._batch_tasks: set[asyncio.Task[str]] = set()
        """The tasks that are storing a fetched batch. They outlive a cancelled `run`, so `drain` can wait for them."""
        self._durables: list[_DurableConsumer] = []
        self._keep_s = 0.0
        """How long the stream keeps an event, which is also how long a fetched event may wait for a session."""

    async def register(self) -> None:
        """Creates any consumer that does not exist yet. Raises `Retry` if the stream or a consumer is unusable."""
        with self._link.failures_as_retry():
            for name, subjects in consumer_subjects(self._settings).items():
                durable = _DurableConsumer(name, subjects, GapTracker(name, self._link, self._core))
                self._durables.append(durable)
                await self._check(durable)

    async def run(self) -> None:
        """Fetches events until it is cancelled. Raises `Retry` if NATS fails."""
        # nats-py may have swallowed a cancellation while the bridge was connecting.
        if is_cancelled():
            raise asyncio.CancelledError
        pulls = [asyncio.create_task(self._pull(durable)) for durable in self._durables]
        try:
            with self._link.failures_as_retry():
                await asyncio.gather(*pulls)
        finally:
            for pull in pulls:
                pull.cancel()

    async def drain(self) -> None:
        """Finishes the batches that are already fetched, and saves each consumer's progress.

        An event that is stored but not acknowledged would also go to another hub that shares the consumer.
        """
        if self._batch_tasks:
            await asyncio.wait(self._batch_tasks, timeout=DRAIN_S)
        for task in self._batch_tasks:
            task.cancel()
        # A last check records what was fetched since the previous one, so that it is not reported as a gap later.
        if self._link.client.is_connected:
            with contextlib.suppress(Retry, *NATS_FAILURES):
                async with asyncio.timeout(FINAL_CHECK_TIMEOUT_S):
                    for durable in self._durables:
                        await self._check(durable)
        for durable in self._durables:
            await durable.gaps.save()

    async def _check(self, durable: _DurableConsumer) -> None:
        """Makes sure that the consumer exists, and looks for messages that left the stream before it fetched them.

        Raises `Retry` if there is no stream, or if the consumer has a setting that can lose events.
        """
        try:
            stream = await self._link.js.stream_info(STREAM)
        except NotFoundError:
            raise Retry(NO_STREAM_MESSAGE, after_s=2) from None
        self._keep_s = stream.config.max_age or UNLIMITED_KEEP_S
        consumer = await self._find_or_create(durable)
        hazard = consumer_hazard(consumer.config, durable.subjects)
        if hazard:
            raise Retry(f"{hazard}; {UNSAFE_CONSUMER_REMEDY}")
        await durable.gaps.update(stream, consumer)

    async def _find_or_create(self, durable: _DurableConsumer) -> api.ConsumerInfo:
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

    async def _pull(self, durable: _DurableConsumer) -> None:
        """Fetches and stores one batch after another, and backs off while the hub cannot store them."""
        subscription = await self._link.js.pull_subscribe_bind(durable.name, STREAM)
        failures = 0
        checked_at = time.monotonic()
        while not is_cancelled():
            batch = []
            problem = ""
            started_at = time.monotonic()
            try:
                batch = await subscription.fetch(BATCH, PULL_S)
            except TimeoutError:
                # nats-py also raises this when the server refuses a pull at once. The pause prevents a busy loop.
                await asyncio.sleep(started_at + PULL_S / 5 - time.monotonic())
            else:
                task = asyncio.create_task(self._store_batch(batch, durable.gaps))
                self._batch_tasks.add(task)
                task.add_done_callback(self._batch_tasks.discard)
                problem = await asyncio.shield(task)
            shown = f"events wait in the stream: {problem}" if problem else None
            self._core.report(shown, topic=f"waiting {durable.name}")
            # An empty pull may mean that there are no events, but also that someone deleted the consumer.
            if not batch or time.monotonic() > checked_at + PULL_S:
                await self._check(durable)
                checked_at = time.monotonic()
            if problem:
                failures += 1
                await self._core.back_off(failures)
            else:
                failures = 0

    async def _store_batch(self, batch: list[Msg], gaps: GapTracker) -> str:
        """Stores a batch in order. Returns the first reason why an event was left in the stream, or "" if none was."""
        extending = asyncio.create_task(self._extend_ack_deadlines(batch))
        try:
            # The tasks start in order, so the events are stored in order. They run together, to share one commit.
            stores = []
            for delivery in batch:
                store = asyncio.create_task(self._store(delivery, gaps))
                stores.append(store)
                # A large event has to fetch its parts first, and later events must not overtake it meanwhile.
                if PARTS_HEADER in (delivery.headers or {}):
                    await store
            problems = await asyncio.gather(*stores)
            return next((problem for problem in problems if problem), "")
        finally:
            extending.cancel()

    async def _extend_ack_deadlines(self, batch: list[Msg]) -> None:
        """Keeps telling NATS that the batch is in progress, so that a slow network or disk causes no redelivery."""
        with contextlib.suppress(*NATS_FAILURES):
            while True:
                await asyncio.sleep(ACK_WAIT_S / 3)
                for delivery in batch:
                    if not delivery.is_acked:
                        await delivery.in_progress()

    async def _store(self, delivery: Msg, gaps: GapTracker) -> str:
        """Stores and acknowledges one event, and returns "". If it has to be left in the stream, returns the reason.

        A message that can never be read is reported and acknowledged, so that it does not hold up the others.
        """
        seq = delivery.metadata.sequence.stream
        sent_at = delivery.metadata.timestamp.timestamp()
        try:
            with self._link.failures_as_retry():
                data = await self._envelope_bytes(delivery)
            message = envelope.read(delivery.subject, data, sent_at, self._settings)
            # The event may wait for the stream's whole age limit. Subtracting the time that it has already spent in
            # the stream would mean comparing the clocks of two machines.
            await self._core.receive(replace(message, keep_s=self._keep_s))
        except Rejected as error:
            gaps.report_loss("skipped", f"message {seq} of the stream was skipped: {error}")
        except (Unavailable, Retry) as error:
            with contextlib.suppress(*NATS_FAILURES):
                await delivery.nak()
            return str(error)
        gaps.mark_fetched(seq)
        # If the acknowledgement fails, NATS delivers the event again, and the hub drops it as a duplicate.
        with contextlib.suppress(*NATS_FAILURES):
            await delivery.ack()
        return ""

    async def _envelope_bytes(self, delivery: Msg) -> bytes:
        """Returns the event's data, which is joined from its parts if it was too large for one message.

        Raises `Rejected` if the parts are missing, too large or damaged.
        """
        parts_header = (delivery.headers or {}).get(PARTS_HEADER)
        if parts_header is None:
            return delivery.data
        match = re.fullmatch(r"([0-9a-f]{64}) ([0-9]{1,6})", parts_header)
        if not match:
            raise Rejected("it is not in the edge's format")
        digest = match[1]
        part_count = int(match[2])
        data = bytearray()
        for number in range(part_count):
            try:
                part = await self._link.js.get_last_msg(STREAM, f"{PARTS_PREFIX}.{digest}.{number}")
            except NotFoundError:
                raise Rejected("a part of its body is no longer in the stream") from None
            data += part.data or b""
            if len(data) > LARGEST_ENVELOPE_BYTES:
                raise Rejected("it is larger than any event that the edge accepts")
        if hashlib.sha256(data).hexdigest() != digest:
            raise Rejected("the parts of its body do not match its checksum")
        return bytes(data)
