"""Counters since the hub started. Plain numbers, so that the ingest path pays almost nothing for metrics."""

from bisect import bisect_left
from collections import Counter

SEEN_BUCKETS_S = (0.1, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200, float("inf"))


class Counters:
    def __init__(self) -> None:
        self.accepted: Counter[str] = Counter()
        self.refused: Counter[tuple[str, str]] = Counter()
        self.prompts: Counter[str] = Counter()
        self.seen_within = [0] * len(SEEN_BUCKETS_S)
        self.seen_total_s = 0.0

    def seen_after(self, waits_s: list[float]) -> None:
        for seconds in waits_s:
            self.seen_within[bisect_left(SEEN_BUCKETS_S, seconds)] += 1
            self.seen_total_s += seconds
