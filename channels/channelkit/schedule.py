"""Runs each part of the hub when it says that it is due, and after any change. An idle hub runs none of them."""

import math
from collections.abc import Callable

import structlog

from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain
from channelkit.clock import Clock, Signal

log = structlog.get_logger()

NEVER = math.inf
# Changes come in bursts, and this keeps the reviews off the path of each event and each verdict.
AFTER_A_CHANGE_S = 0.25
RETRY_S = 1

Review = Callable[[], float]
"""Brings one part up to date. It returns when it is next due if nothing changes: a `Clock.steady` time, or `NEVER`."""


class Schedule:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._due_at: dict[Review, float] = {}
        self._all_due_at = 0.0
        self._woken = Signal(clock)

    def add(self, *reviews: Review) -> None:
        self._due_at |= dict.fromkeys(reviews, 0.0)

    def note_change(self) -> None:
        if self._all_due_at == NEVER:
            self._all_due_at = self._clock.steady() + AFTER_A_CHANGE_S
            self._woken.fire()

    async def run(self) -> None:
        while True:
            now = self._clock.steady()
            if self._all_due_at <= now:
                self._all_due_at, self._due_at = NEVER, dict.fromkeys(self._due_at, now)
            for review in [review for review, due_at in self._due_at.items() if due_at <= now]:
                self._due_at[review] = self._run(review)
            await self._woken.wait(min(self._all_due_at, *self._due_at.values()) - self._clock.steady())

    def _run(self, review: Review) -> float:
        try:
            return review()
        except Exception as error:
            is_unexpected = not isinstance(error, ChannelError | OSError)
            log.warning("a review failed", problem=explain(error), exc_info=is_unexpected)
            return self._clock.steady() + RETRY_S
