"""Decides which waiting alerts a session gets one by one, and which it gets together in an overview.

Claude's context is scarce, so there are two limits. Each source may send only so many single alerts in a short window
(`SourcePace`). Each session takes only so many characters of alerts in a turn or a minute (`AlertBudget`).
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

WINDOW_S = 10
SINGLES_PER_WINDOW = 10
# The first overview of a burst waits this long, so that it holds more than the burst's first few alerts.
SETTLE_S = 1
BUDGET_WINDOW_S = 60
TAG_CHARACTERS = 300
"""An allowance for the tag around an alert, with the core's attributes, and for the line that says where it was cut."""


def cost(alert: EventRow) -> int:
    """Returns about how many characters of Claude's context the alert takes."""
    return len(alert.head) + len(alert.meta) + len(alert.user) + len(alert.sender) + TAG_CHARACTERS


class SourcePace:
    """Limits how quickly one source's alerts are pushed one by one. Past the limit, it gets an overview in each
    window.
    """

    def __init__(self) -> None:
        self._singles: deque[float] = deque(maxlen=SINGLES_PER_WINDOW)
        self._overview_at: float | None = None
        """When its next overview is due. It is None while its alerts go one by one."""

    def singles_allowed(self, now: float, oldest_queued_at: float) -> int:
        """Returns how many of its alerts may go one by one now."""
        if self._overview_at is not None and oldest_queued_at > self._overview_at:
            self._overview_at = None  # Nothing came for a whole window, so the flood is over.
        if self._overview_at is not None:
            return 0
        return SINGLES_PER_WINDOW - sum(now - pushed_at < WINDOW_S for pushed_at in self._singles)

    def count_singles(self, now: float, count: int) -> None:
        self._singles.extend([now] * count)

    def overview_due(self, now: float) -> float:
        """Switches the source to overviews, if it is not so already, and returns when the next one is due."""
        if self._overview_at is None:
            self._overview_at = now + SETTLE_S
        return self._overview_at

    def count_overview(self, now: float, size: int) -> None:
        """Records that `size` of its alerts have gone into an overview, and decides whether the flood is over."""
        follows_singles = bool(self._singles) and now - self._singles[-1] < WINDOW_S
        self._overview_at = now + WINDOW_S if follows_singles or size > SINGLES_PER_WINDOW else None


class AlertBudget:
    """Counts the characters of alerts that one session has had in the last minute, or since its last turn.

    An overview may overdraw the budget. The next overview then waits until that has been paid back.
    """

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
        if overview:
            self._overview_at = now

    def overview_due(self, now: float, limit: int) -> float:
        """Returns the earliest time for the session's next overview."""
        due = self._overview_at + WINDOW_S
        left = self.left(now, limit)
        for moment, size in self._spent:
            if left < 0:
                due = max(due, moment + BUDGET_WINDOW_S)
                left += size
        return due


class AlertPlan(NamedTuple):
    """What to do with the alerts that wait for one session."""

    singles: list[list[EventRow]]
    """The alerts to push one by one now, as a list for each lane."""
    folded: list[EventRow]
    """The oldest alert of each lane that goes into an overview."""
    due: float
    """When that overview is due."""


class AlertPacer:
    """Applies both limits."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._source_paces: defaultdict[tuple[str, ...], SourcePace] = defaultdict(SourcePace)

    def source_pace(self, alert: EventRow) -> SourcePace:
        return self._source_paces[alert.bridge, alert.digest_key, alert.addressed]

    def plan(self, heads: Sequence[EventRow], budget: AlertBudget, limit: int, *, for_a_turn: bool) -> AlertPlan:
        """Plans what to do with some lanes of alerts. A lane is a queue, and `heads` has the oldest alert of each.

        With `for_a_turn`, the session gets one batch for each turn, so a lane goes either wholly one by one or wholly
        into the overview. Otherwise the first alerts of a flood go ahead of its overview. If the single alerts would
        overdraw the budget, every lane goes into the overview.
        """
        now = self._store.clock.steady()
        left = budget.left(now, limit)
        earliest = budget.overview_due(now, limit)
        singles: list[list[EventRow]] = []
        folded: list[EventRow] = []
        due = math.inf
        planned = defaultdict[SourcePace, int](int)
        for head in heads:
            source_pace = self.source_pace(head)
            allowed = max(source_pace.singles_allowed(now, head.queued_at) - planned[source_pace], 0)
            waiting = self._store.events.in_lane(head.lane, "stored", max(allowed, 1) + 1)
            lane_due = head.queued_at + SETTLE_S if allowed else source_pace.overview_due(now)
            # An overview of a single alert would be pointless.
            if not allowed and len(waiting) == 1 and lane_due <= now:
                allowed = 1
                source_pace.count_overview(now, 1)
            if not allowed or (for_a_turn and len(waiting) > allowed):
                folded.append(head)
                due = min(due, lane_due)
                continue
            left -= sum(map(cost, waiting[:allowed]))
            if left < 0:
                return AlertPlan([], list(heads), max(earliest, min(each.queued_at for each in heads) + SETTLE_S))
            singles.append(waiting[:allowed])
            planned[source_pace] += len(singles[-1])
        return AlertPlan(singles, folded, max(earliest, due))
