"""The edge's figures as Prometheus text, under the hub's names where they mean the same."""

import asyncio
import contextlib
import time

from nats.js import JetStreamContext, api
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, generate_latest

from channelkit_bridges.edge.connection import Connection
from channelkit_bridges.edge.stream import find
from channelkit_bridges.nats.envelope import STREAM
from channelkit_bridges.nats.link import NATS_FAILURES

BRIDGE = "edge"
REASONS = ("refused", "invalid", "too_large", "duplicate", "unavailable")
STORE_BUCKETS_S = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 2, 5, 10)
# Prometheus gives up on a scrape after 10 s.
SURVEY_TIMEOUT_S = 5


class Metrics:
    def __init__(self, connection: Connection) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._connection = connection
        self._kept = kept = CollectorRegistry()
        accepted = Counter("channelkit_events_accepted", "Events stored.", ["bridge"], registry=kept)
        self.accepted = accepted.labels(BRIDGE)
        self._refused = Counter(
            "channelkit_events_refused", "Messages that were not stored.", ["bridge", "reason"], registry=kept
        )
        for reason in REASONS:  # A series that starts at 1 shows no increase.
            self._refused.labels(BRIDGE, reason)
        self.time_to_store = Histogram(
            "channelkit_time_to_store_seconds", "From verified to acknowledged.", buckets=STORE_BUCKETS_S, registry=kept
        )

    def refused(self, reason: str) -> None:
        self._refused.labels(BRIDGE, reason).inc()

    async def exposition(self) -> bytes:
        present, ready = CollectorRegistry(), self._connection.ready
        state = _gauge(present, "bridge_state", "1 for each bridge's present state.", "bridge", "state")
        state.labels(BRIDGE, "running").set(ready)
        state.labels(BRIDGE, "failed").set(not ready)
        if ready:
            with contextlib.suppress(*NATS_FAILURES):  # What NATS does not tell is left out, not shown as 0.
                async with asyncio.timeout(SURVEY_TIMEOUT_S):
                    await _survey(self._connection.link.js, present)
        return generate_latest(self._kept) + generate_latest(present)


def _gauge(registry: CollectorRegistry, name: str, text: str, *labels: str) -> Gauge:
    return Gauge(f"channelkit_{name}", text, labels, registry=registry)


async def _survey(js: JetStreamContext, registry: CollectorRegistry) -> None:
    stream = await js.stream_info(STREAM)
    _gauge(registry, "stream_messages", "Events, and parts and notes of large ones.").set(stream.state.messages)
    _gauge(registry, "stream_bytes", "Size of the stream.").set(stream.state.bytes)
    if (limit := stream.config.max_bytes or 0) > 0:
        _gauge(registry, "stream_limit_bytes", "Size at which the stream refuses events.").set(limit)
    consumers: list[api.ConsumerInfo] = []
    while len(consumers) < stream.state.consumer_count and (page := await js.consumers_info(STREAM, len(consumers))):
        consumers += page
    waiting = _gauge(registry, "events_waiting", "Events that no hub of this consumer has stored.", "consumer")
    oldest = _gauge(registry, "oldest_waiting_seconds", "Age of the oldest waiting event.", "consumer")
    counts = {each.name: (each.num_pending or 0) + (each.num_ack_pending or 0) for each in consumers}
    for name, count in counts.items():
        waiting.labels(name).set(count)
    for consumer in consumers:
        age_s = await _oldest_age_s(js, consumer) if counts[consumer.name] else 0
        oldest.labels(consumer.name).set(age_s)


async def _oldest_age_s(js: JetStreamContext, consumer: api.ConsumerInfo) -> float:
    floor = consumer.ack_floor.stream_seq if consumer.ack_floor else 0
    first = await find(js, seq=floor + 1, subject=consumer.config.filter_subject or ">", next=True)
    return max(time.time() - first.time.timestamp(), 0) if first and first.time else 0
