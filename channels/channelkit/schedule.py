"""Runs the hub's timed work, such as expiring prompts and sending reminders.

Each part of the hub that acts on time has a review: a function that brings the part up to date, and returns when it is
next due. The schedule calls a review at that time. It also calls every review shortly after any change in the hub, so
that no part has to list what it depends on. While nothing changes and nothing is due, none is called.
"""

import math
from collections.abc import Callable

import structlog

from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain
from channelkit.clock import Clock, Signal

log = structlog.get_logger()

NEVER = math.inf
# Changes come in bursts. This delay lets one round of reviews cover a burst, and keeps reviews from slowing down each
# event and each verdict.
AFTER_A_CHANGE_S = 0.25
RETRY_S = 1

Review = Callable[[], float]
"""A function that brings one part up to date. It returns when it is next due: a `Clock.steady` time, or `NEVER`."""


class Schedule:
    """Calls each review when it is due. A review that raises an error is called again a second later."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._due_at: dict[Review, float] = {}
        self._all_due_at = 0.0
        """When every review is next called, because of a change. It is `NEVER` if no change is waiting."""
        self._woken = Signal(clock)

    def add(self, *reviews: Review) -> None:
        """Adds reviews, each of which is due at once. Call this before `run`."""
        self._due_at |= dict.fromkeys(reviews, 0.0)

    def note_change(self) -> None:
        """Makes every review due shortly."""
        if self._all_due_at == NEVER:
            self._all_due_at = self._clock.steady() + AFTER_A_CHANGE_S
            self._woken.fire()

    async def run(self) -> None:
        while True:
            now = self._clock.steady()
            if self._all_due_at <= now:
                self._all_due_at = NEVER
                self._due_at = dict.fromkeys(self._due_at, now)
            for review in [review for review, due_at in self._due_at.items() if due_at <= now]:
                self._due_at[review] = self._call(review)
            await self._woken.wait(min(self._all_due_at, *self._due_at.values()) - self._clock.steady())

    def _call(self, review: Review) -> float:
        try:
            return review()
        except Exception as error:
            is_unexpected = not isinstance(error, ChannelError | OSError)
            log.warning("a review failed", problem=explain(error), exc_info=is_unexpected)
            return self._clock.steady() + RETRY_S
