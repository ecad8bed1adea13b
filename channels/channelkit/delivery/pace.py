"""How many alerts a session gets one by one, since Claude's context is the scarce resource."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

WINDOW_S = 10
SINGLES_PER_WINDOW = 10
# A burst's first overview waits this long, so that it holds more than its first few events.
SETTLE_S = 1
BUDGET_WINDOW_S = 60
TAG_CHARACTERS = 300
"""The tag around an alert, with the core's own attributes, and the line that says where it was cut."""


def cost(alert: EventRow) -> int:
    return len(alert.head) + len(alert.meta) + len(alert.user) + len(alert.sender) + TAG_CHARACTERS


class Flood:
    """The pace of one source of alerts."""

    def __init__(self) -> None:
        self._singles: deque[float] = deque(maxlen=SINGLES_PER_WINDOW)
        self._digest_at: float | None = None

    def singles_allowed(self, now: float, oldest_queued_at: float) -> int:
        if self._digest_at is not None and oldest_queued_at > self._digest_at:
            self._digest_at = None  # Nothing came for a whole window.
        if self._digest_at is not None:
            return 0
        return SINGLES_PER_WINDOW - sum(now - pushed_at < WINDOW_S for pushed_at in self._singles)

    def count_singles(self, now: float, count: int) -> None:
        self._singles.extend([now] * count)

    def digest_due(self, now: float) -> float:
        if self._digest_at is None:
            self._digest_at = now + SETTLE_S
        return self._digest_at

    def count_digest(self, now: float, size: int) -> None:
        first = bool(self._singles) and now - self._singles[-1] < WINDOW_S
        self._digest_at = now + WINDOW_S if first or size > SINGLES_PER_WINDOW else None


class Budget:
    """What one session has had of alerts, in the last minute or since its last turn. An overview may overdraw it."""

    def __init__(self) -> None:
        self._spent: deque[tuple[float, int]] = deque()
        self._overview_at = -math.inf

    def renew(self) -> None:
        self._spent.clear()
        self._overview_at = -math.inf

    def left(self, now: float, limit: int) -> int:
        while self._spent and self._spent[0][0] <= now - BUDGET_WINDOW_S:
            self._spent.popleft()
        return limit - sum(size for _, size in self._spent)

    def spend(self, now: float, size: int, *, overview: bool = False) -> None:
        self._spent.append((now, size))
        self._overview_at = now if overview else self._overview_at

    def overview_due(self, now: float, limit: int) -> float:
        due, left = self._overview_at + WINDOW_S, self.left(now, limit)
        for moment, size in self._spent:
            if left < 0:
                due, left = max(due, moment + BUDGET_WINDOW_S), left + size
        return due


class Plan(NamedTuple):
    singles: list[list[EventRow]]
    """Lane by lane."""
    folded: list[EventRow]
    """The heads of the lanes that go into an overview."""
    due: float


class Pace:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._floods: defaultdict[tuple[str, ...], Flood] = defaultdict(Flood)

    def flood(self, alert: EventRow) -> Flood:
        return self._floods[alert.bridge, alert.digest_key, alert.addressed]

    def plan(self, heads: Sequence[EventRow], budget: Budget, limit: int, *, for_a_turn: bool) -> Plan:
        """A turn gets a lane whole or in the overview. Otherwise a flood's first alerts go ahead of it."""
        now = self._store.clock.steady()
        left, earliest = budget.left(now, limit), budget.overview_due(now, limit)
        singles, folded, due, planned = [], [], math.inf, defaultdict[Flood, int](int)
        for head in heads:
            flood = self.flood(head)
            allowed = max(flood.singles_allowed(now, head.queued_at) - planned[flood], 0)
            waiting = self._store.events.in_lane(head.lane, "stored", max(allowed, 1) + 1)
            lane_due = head.queued_at + SETTLE_S if allowed else flood.digest_due(now)
            if not allowed and len(waiting) == 1 and lane_due <= now:
                allowed = 1
                flood.count_digest(now, 1)
            if not allowed or (for_a_turn and len(waiting) > allowed):
                folded.append(head)
                due = min(due, lane_due)
            elif (left := left - sum(map(cost, waiting[:allowed]))) >= 0:
                singles.append(waiting[:allowed])
                planned[flood] += len(singles[-1])
            else:
                return Plan([], list(heads), max(earliest, min(each.queued_at for each in heads) + SETTLE_S))
        return Plan(singles, folded, max(earliest, due))
