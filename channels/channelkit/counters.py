"""Counts what has happened since the hub started, for the Prometheus metrics in `hub/metrics.py`.

These are plain numbers and not Prometheus objects, so that counting adds almost nothing to the cost of an event.
"""

from bisect import bisect_left
from collections import Counter

SEEN_BUCKETS_S = (0.1, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200, float("inf"))


class Counters:
    """The counts of one hub process."""

    def __init__(self) -> None:
        self.accepted: Counter[str] = Counter()
        """The events that were stored, by bridge."""
        self.refused: Counter[tuple[str, str]] = Counter()
        """The messages that were not stored, by bridge and reason."""
        self.prompts: Counter[str] = Counter()
        """The prompts that were opened, and the answers that were given, by kind."""
        self.seen_within = [0] * len(SEEN_BUCKETS_S)
        """A histogram of the time from storing an event to Claude's seeing it, with a count for each bucket."""
        self.seen_total_s = 0.0

    def seen_after(self, waits_s: list[float]) -> None:
        """Adds to the histogram how long some events waited before Claude saw them."""
        for seconds in waits_s:
            self.seen_within[bisect_left(SEEN_BUCKETS_S, seconds)] += 1
            self.seen_total_s += seconds
