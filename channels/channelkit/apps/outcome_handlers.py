"""Gives each event that has ended to the apps' `on_outcome` handlers, one at a time, in the order of their ending.

That an outcome is owed is stored in the same commit as the outcome itself, so a restart loses none. If the hub dies in
the middle, a handler may get the same event again.
"""

import contextlib
from collections.abc import Sequence
from functools import partial

from channelkit.api.app_handlers import AppHandler
from channelkit.api.errors import ChannelError
from channelkit.api.messages import Event, Outcome
from channelkit.apps.host import MOST_TRIES, AppHost
from channelkit.apps.threads import AppThreads
from channelkit.clock import Signal
from channelkit.delivery.outcomes import Outcomes
from channelkit.schedule import NEVER
from channelkit.store.owed_outcomes import OwedOutcome
from channelkit.store.store import Store

TAKEN_AT_ONCE = 100
SAVED_EVERY_S = 0.02
"""Outcomes that are dealt with within this time share a commit."""
UNSETTLED_CHECKED_EVERY_S = 0.5


class OutcomeHandlers:
    """Listens to the table of events. The hub keeps `run` going."""

    def __init__(self, store: Store, host: AppHost, outcomes: Outcomes) -> None:
        self._store = store
        self._host = host
        self._outcomes = outcomes
        self._woken = Signal(store.clock)
        self._has_news = False
        store.owed_outcomes.watchers.append(self._wake)
        host.changed.watchers.append(self._wake)

    def queued_again(self, seqs: Sequence[int]) -> None:
        pass

    def seen(self, seqs: Sequence[int]) -> None:
        pass

    def ended(self, seqs: Sequence[int], outcome: Outcome, detail: str) -> None:
        if self._host.catalog.outcome_handlers or self._host.lacks_an_app:
            for seq in seqs:
                self._store.owed_outcomes.add(OwedOutcome(self._store.next_seq(), seq))

    async def run(self) -> None:
        while True:
            await self._host.loaded()
            self._has_news = False
            taken, is_any_left = await self._store.commit_with_retries(self._take)
            if taken:
                await self._give(taken)
            elif not self._has_news:
                await self._woken.wait(UNSETTLED_CHECKED_EVERY_S if is_any_left else NEVER)

    def _wake(self, _key: object = None) -> None:
        self._has_news = True
        self._woken.fire()

    def _take(self) -> tuple[list[OwedOutcome], bool]:
        """Returns the oldest outcomes that are settled, and counts a try for each. Also returns whether any is left."""
        if self._host.lacks_an_app and not self._host.catalog.outcome_handlers:
            return [], False  # They are kept for the app that has failed to load.
        owed = self._store.owed_outcomes.oldest(TAKEN_AT_ONCE)
        taken = [each for each in owed if self._is_settled(each)]
        # After a try that was cut short, they go one at a time, so that only one which kills the hub again is blamed.
        if any(each.tries for each in taken):
            taken = taken[:1]
        if taken:
            self._store.owed_outcomes.count_tries([each.seq for each in taken], 1)
        return taken, len(taken) < len(owed)

    def _is_settled(self, owed: OwedOutcome) -> bool:
        """Returns False while a filter may yet drop the event, or the turn that has just answered it may go on."""
        row = self._store.events.get(owed.event)
        if not row or not row.outcome:
            return True
        return not row.awaits_apps and self._outcomes.public(row, whole=False).done

    async def _give(self, taken: list[OwedOutcome]) -> None:
        table = self._store.owed_outcomes
        left = [each.seq for each in taken]
        done = []
        saved_at = self._store.clock.steady()
        try:
            for owed in taken:
                await self._give_one(owed)
                done.append(left.pop(0))
                if self._store.clock.steady() > saved_at + SAVED_EVERY_S:
                    self._store.commit_soon(partial(table.delete, done))
                    saved_at = self._store.clock.steady()
        finally:
            # If the hub is leaving in good order, this try does not count against those that it has not reached.
            self._store.commit_soon(partial(table.count_tries, left, -1))
            self._store.commit_soon(partial(table.delete, done))

    async def _give_one(self, owed: OwedOutcome) -> None:
        row = self._store.events.get(owed.event)
        handlers = self._host.catalog.outcome_handlers
        event = self._outcomes.public(row, whole=True) if row and handlers else None
        # With no outcome, it has been queued again meanwhile. It is owed afresh when it next ends.
        if not event or not event.outcome:
            return
        for handler in handlers:
            if owed.tries >= MOST_TRIES:
                cause = f"was skipped for {event.event_id}, since the hub died {MOST_TRIES} times while handling it"
                self._host.fail(handler, cause)
                continue
            with contextlib.suppress(ChannelError):
                await self._host.call(handler, partial(_call, handler, event))


async def _call(handler: AppHandler, event: Event, threads: AppThreads) -> None:
    await threads.call(handler.function, event)
