"""Writes the hub's metrics as Prometheus text. They are worked out from its counters and its status each time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from channelkit.counters import SEEN_BUCKETS_S, Counters

BRIDGE_STATES = ("starting", "running", "degraded", "failed")
SESSION_STATES = ("listening", "unresponsive", "not_enabled")


def exposition(counters: Counters, status: Mapping[str, Any]) -> bytes:
    return generate_latest(_Collector(counters, status))


@dataclass(frozen=True, slots=True)
class _Collector:
    """Gives `prometheus_client` the metrics of one moment."""

    _counters: Counters
    _status: Mapping[str, Any]

    def collect(self) -> Iterator[Metric]:
        counters = self._counters
        now = self._status
        counter = CounterMetricFamily
        gauge = GaugeMetricFamily
        waiting = now["events"]["stored"] + now["events"]["pushed"]
        bridges = {(each["name"], state): each["state"] == state for each in now["bridges"] for state in BRIDGE_STATES}
        sessions = {state: sum(each["state"] == state for each in now["sessions"]) for state in SESSION_STATES}
        yield _family(counter, "events_accepted", "Events stored.", counters.accepted, "bridge")
        yield _family(counter, "events_refused", "Messages that were not stored.", counters.refused, "bridge", "reason")
        yield _family(gauge, "events", "Events in the store.", now["events"], "state")
        yield _family(gauge, "events_waiting", "Events that are stored or pushed, and not seen.", {(): waiting})
        yield _family(
            gauge, "oldest_waiting_seconds", "Age of the oldest waiting event.", {(): now["oldest_waiting_s"]}
        )
        yield _family(counter, "prompts", "Prompts opened, and answers given.", counters.prompts, "outcome")
        yield _family(gauge, "prompts_open", "Prompts that await an answer.", {(): now["open_prompts"]})
        yield _family(gauge, "incidents_open", "Incidents that are still failing.", {(): now["open_incidents"]})
        yield _family(gauge, "outbox_queued", "Messages that wait to be sent.", {(): now["queued_messages"]})
        yield _family(gauge, "bridge_state", "1 for each bridge's present state.", bridges, "bridge", "state")
        yield _family(gauge, "sessions", "Sessions by state.", sessions, "state")
        buckets = list(zip(map(floatToGoString, SEEN_BUCKETS_S), accumulate(counters.seen_within), strict=True))
        yield HistogramMetricFamily(
            "channelkit_time_to_seen_seconds", "From stored to seen.", buckets=buckets, sum_value=counters.seen_total_s
        )


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, text: str, values: Mapping[Any, float], *labels: str
) -> Metric:
    """Returns one metric, with a sample for each key of `values`. A key holds the values of the labels."""
    family = kind(f"channelkit_{name}", text, labels=labels)
    for key, value in values.items():
        family.add_metric(key if isinstance(key, tuple) else [key], float(value))
    return family
