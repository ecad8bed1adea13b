"""The Prometheus metrics that the edge serves at `/metrics`.

A metric that means the same as one of a hub's has the same name. docs/reference/operations.md lists them all.
"""

import asyncio
import contextlib
import time

from nats.js import JetStreamContext, api
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, generate_latest

from channelkit_bridges.edge.connection import StreamConnection
from channelkit_bridges.edge.stream import find_message
from channelkit_bridges.nats.envelope import STREAM
from channelkit_bridges.nats.link import NATS_FAILURES

BRIDGE = "edge"
"""The value of the `bridge` label."""
REFUSAL_REASONS = ("refused", "invalid", "too_large", "duplicate", "unavailable")
STORE_BUCKETS_S = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 2, 5, 10)
STREAM_QUERY_TIMEOUT_S = 5
"""How long a scrape waits for NATS. Prometheus gives up on a scrape after 10 s."""


class EdgeMetrics:
    """Counts the edge's requests as they happen, and asks NATS about the stream at each scrape."""

    def __init__(self, connection: StreamConnection) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._connection = connection
        self._totals = CollectorRegistry()
        accepted = Counter("channelkit_events_accepted", "Events stored.", ["bridge"], registry=self._totals)
        self.accepted = accepted.labels(BRIDGE)
        self._refused = Counter(
            "channelkit_events_refused", "Messages that were not stored.", ["bridge", "reason"], registry=self._totals
        )
        # Every series is created at 0, because Prometheus sees no increase in one that first appears as 1.
        for reason in REFUSAL_REASONS:
            self._refused.labels(BRIDGE, reason)
        self.time_to_store = Histogram(
            "channelkit_time_to_store_seconds",
            "Time from verifying an event until JetStream answers.",
            buckets=STORE_BUCKETS_S,
            registry=self._totals,
        )

    def count_refusal(self, reason: str) -> None:
        self._refused.labels(BRIDGE, reason).inc()

    async def exposition(self) -> bytes:
        """Returns every metric in Prometheus's text format."""
        # The gauges are built anew for each scrape, so a figure that NATS fails to give is left out, not shown as 0.
        gauges = CollectorRegistry()
        ready = self._connection.ready
        state = _gauge(gauges, "bridge_state", "1 for each bridge's present state.", "bridge", "state")
        state.labels(BRIDGE, "running").set(ready)
        state.labels(BRIDGE, "failed").set(not ready)
        if ready:
            with contextlib.suppress(*NATS_FAILURES):
                async with asyncio.timeout(STREAM_QUERY_TIMEOUT_S):
                    await _add_stream_gauges(self._connection.link.js, gauges)
        return generate_latest(self._totals) + generate_latest(gauges)


def _gauge(registry: CollectorRegistry, name: str, help_text: str, *labels: str) -> Gauge:
    return Gauge(f"channelkit_{name}", help_text, labels, registry=registry)


async def _add_stream_gauges(js: JetStreamContext, registry: CollectorRegistry) -> None:
    """Adds gauges for the size of the stream, and for the backlog of each consumer."""
    stream = await js.stream_info(STREAM)
    messages = _gauge(registry, "stream_messages", "Messages in the stream. A large event takes several.")
    messages.set(stream.state.messages)
    _gauge(registry, "stream_bytes", "Size of the stream.").set(stream.state.bytes)
    limit_bytes = stream.config.max_bytes or 0
    if limit_bytes > 0:
        _gauge(registry, "stream_limit_bytes", "Size at which the stream refuses events.").set(limit_bytes)
    consumers: list[api.ConsumerInfo] = []
    while len(consumers) < stream.state.consumer_count:
        page = await js.consumers_info(STREAM, offset=len(consumers))
        if not page:
            break
        consumers += page
    waiting = _gauge(registry, "events_waiting", "Events that no hub of this consumer has stored.", "consumer")
    oldest = _gauge(registry, "oldest_waiting_seconds", "Age of the oldest waiting event.", "consumer")
    counts = {consumer.name: (consumer.num_pending or 0) + (consumer.num_ack_pending or 0) for consumer in consumers}
    # The counts are all set first, because each age takes another request, and the time may run out.
    for name, count in counts.items():
        waiting.labels(name).set(count)
    for consumer in consumers:
        age_s = await _oldest_age_s(js, consumer) if counts[consumer.name] else 0
        oldest.labels(consumer.name).set(age_s)


async def _oldest_age_s(js: JetStreamContext, consumer: api.ConsumerInfo) -> float:
    """Returns the age of the oldest event that the consumer has not acknowledged, or 0 if there is none."""
    acknowledged_through = consumer.ack_floor.stream_seq if consumer.ack_floor else 0
    subjects = consumer.config.filter_subject or ">"
    oldest = await find_message(js, seq=acknowledged_through + 1, subject=subjects, next=True)
    return max(time.time() - oldest.time.timestamp(), 0) if oldest and oldest.time else 0
