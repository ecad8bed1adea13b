"""Gives each new event to the apps' `on_event` handlers, which may change its text and title or drop it.

The event is already stored by then, and its incident updated. It is marked as `awaits_apps`, which puts it in a lane
that the router leaves alone. Each chat, and each source of alerts, has its events filtered one at a time and in order,
and does not wait for any other. Whatever a handler does wrong, the event goes on.
"""

import asyncio
import json
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from channelkit.api.app_handlers import AppHandler
from channelkit.api.app_values import Incoming
from channelkit.api.errors import ChannelError
from channelkit.api.messages import Outcome
from channelkit.apps.host import MOST_TRIES, AppHost
from channelkit.apps.threads import AppThreads
from channelkit.background import Background
from channelkit.clock import Signal
from channelkit.delivery.ranking import Rank, rank_of
from channelkit.delivery.titles import title_of
from channelkit.masking import masked, shorten
from channelkit.outbound.literal import one_line
from channelkit.schedule import NEVER, RETRY_S
from channelkit.store.event_rows import EventRow
from channelkit.store.events import PUSHED_CHARACTERS
from channelkit.store.store import Store
from channelkit.store.table import storable

LONGEST_BACKLOG_S = 30
"""An event that has waited this long behind others goes on unfiltered, so that a slow filter cannot hide an outage."""
MOST_ADDED_CHARACTERS = 1_000_000
LONGEST_REASON = 200
TAKEN_AT_ONCE = 100
SAVED_EVERY_S = 0.02
"""Results are gathered for this long, so that the alerts of a storm share their commits."""
VOICE_CHECKED_EVERY_S = 0.5

SourceKey = tuple[str, str, str]


class _Filtered(NamedTuple):
    """What the filters have made of an event. A text or a title of None is unchanged."""

    event: EventRow
    """The event as it was before this try began."""
    text: str | None = None
    title: str | None = None
    dropped_because: str = ""


class AppFilters:
    """Filters the events that wait. The hub keeps `run` going."""

    def __init__(self, store: Store, host: AppHost, background: Background) -> None:
        self.are_needed = False
        """True if a new event must wait, because an app has a filter or may prove to have one."""
        self._store = store
        self._clock = store.clock
        self._host = host
        self._background = background
        self._woken = Signal(store.clock)
        self._next_at = 0.0
        self._busy: set[SourceKey] = set()
        host.changed.watchers.append(self._follow_apps)
        store.rolled_back.watchers.append(self.wake)

    def wake(self) -> None:
        self._next_at = 0
        self._woken.fire()

    async def run(self) -> None:
        while True:
            self._next_at = NEVER
            for source, heads in self._waiting().items():
                whole_at = self._whole_at(heads[0])
                if whole_at > self._clock.steady():
                    self._next_at = min(self._next_at, whole_at)
                elif source not in self._busy and not self._host.is_loading:
                    self._busy.add(source)
                    self._background.spawn(self._drain(source))
            await self._woken.wait(self._next_at - self._clock.steady())
            # The pause keeps a storm from having every lane looked at for each new alert.
            if self._busy:
                await asyncio.sleep(SAVED_EVERY_S)

    # These three make this an `EventListener`. An alert that was folded or cancelled is filtered if it is replayed.

    def queued_again(self, seqs: Sequence[int]) -> None:
        self.wake()

    def seen(self, seqs: Sequence[int]) -> None:
        pass

    def ended(self, seqs: Sequence[int], outcome: Outcome, detail: str) -> None:
        pass

    def _follow_apps(self) -> None:
        self.are_needed = self._host.is_loading or bool(self._host.catalog.filters)
        self.wake()

    def _waiting(self) -> dict[SourceKey, list[EventRow]]:
        """Returns the heads of the lanes that wait for the filters, oldest first, by their chat or source of alerts."""
        waiting: dict[SourceKey, list[EventRow]] = {}
        for head in self._store.events.lane_heads("stored"):
            if head.awaits_apps:
                waiting.setdefault((head.bridge, head.chat, head.digest_key), []).append(head)
        return waiting

    def _whole_at(self, event: EventRow) -> float:
        """Returns when an event's text may be complete. More parts may come, or the words of a voice note."""
        if event.has_files and self._store.attachments.await_hearing(event.seq):
            return self._clock.steady() + VOICE_CHECKED_EVERY_S
        return event.parts_until

    async def _drain(self, source: SourceKey) -> None:
        """Filters a source's events until none is ready."""
        began_at = self._clock.steady()
        try:
            while events := await self._store.commit_with_retries(partial(self._take, source)):
                await self._filter_in_order(events, began_at)
        except Exception:
            await self._clock.sleep(RETRY_S)
            raise
        finally:
            self._busy.discard(source)
            self.wake()

    def _take(self, source: SourceKey) -> list[EventRow]:
        """Returns a source's next events that are ready, and counts a try for each. This runs inside `Store.commit`."""
        table = self._store.events
        heads = [] if self._host.is_loading else self._waiting().get(source, [])
        waiting = sorted(each for head in heads for each in table.in_lane(head.lane, "stored", TAKEN_AT_ONCE))
        taken = []
        for event in waiting[:TAKEN_AT_ONCE]:
            if self._whole_at(event) > self._clock.steady():
                break
            table.set_awaits_apps(event.seq, event.awaits_apps + 1)
            taken.append(event)
        return taken

    async def _filter_in_order(self, events: list[EventRow], began_at: float) -> None:
        unsaved: list[_Filtered] = []
        results: list[_Filtered] = []

        def save_so_far() -> None:
            self._store.commit_soon(partial(self._save, unsaved[:]))
            unsaved.clear()

        timer = None
        try:
            for event in events:
                results.append(await self._filtered(event, began_at))
                if not unsaved:
                    timer = self._clock.call_later(SAVED_EVERY_S, save_so_far)
                unsaved.append(results[-1])
        except asyncio.CancelledError:
            # The hub is leaving in good order, so this try does not count against the events that it has not reached.
            self._store.commit_soon(partial(self._save, results, untried=events[len(results) :]))
            raise
        finally:
            if timer:
                timer.cancel()
        await self._store.commit_with_retries(partial(self._save, results))

    async def _filtered(self, event: EventRow, began_at: float) -> _Filtered:
        """Passes one event through every filter. A filter that fails loses only its own changes."""
        filters = self._host.catalog.filters
        if not filters or not self._is_unchanged(event):
            return _Filtered(event)
        problem = self._why_skipped(event, began_at)
        if problem:
            for handler in filters:
                self._host.fail(handler, problem)
            return _Filtered(event)
        received = self._store.events.body(event)[0]
        text = received
        title = event.title
        for handler in filters:
            incoming = _incoming(event, text, title)
            try:
                await self._host.call(handler, partial(_call, handler, incoming, has_files=event.has_files))
            except ChannelError:
                continue
            if incoming.dropped:
                reason = one_line(masked(shorten(incoming.dropped, LONGEST_REASON)), LONGEST_REASON)
                return _Filtered(event, dropped_because=f"the app {handler.app} dropped it: {reason}")
            # A title that was only the first line of the text follows that text, so that it keeps nothing of the old.
            follows_text = incoming.title == title == title_of("", text[:PUSHED_CHARACTERS])
            text = storable(incoming.text)
            if event.title and (follows_text or incoming.title != title):
                title = storable(title_of("" if follows_text else incoming.title.strip(), text[:PUSHED_CHARACTERS]))
        return _Filtered(event, None if text == received else text, None if title == event.title else title)

    def _why_skipped(self, event: EventRow, began_at: float) -> str:
        if event.awaits_apps > MOST_TRIES:
            return f"was skipped for {event.event_id}, since the hub died {MOST_TRIES} times while filtering it"
        if self._clock.steady() > max(began_at, event.queued_at) + LONGEST_BACKLOG_S:
            return f"was skipped for an event that had waited {LONGEST_BACKLOG_S} s; the filters are too slow"
        return ""

    def _is_unchanged(self, event: EventRow) -> bool:
        """Returns whether the event still waits for this try. An edit starts it afresh, and it may have been ended."""
        now = self._store.events.get(event.seq)
        return now is not None and now.state == "stored" and now.awaits_apps == event.awaits_apps + 1

    def _save(self, results: list[_Filtered], untried: Sequence[EventRow] = ()) -> None:
        """Stores results, and lets their events go on. One that is stored already is skipped."""
        table = self._store.events
        for event in filter(self._is_unchanged, untried):
            table.set_awaits_apps(event.seq, event.awaits_apps)
        for event, text, title, dropped_because in results:
            if not self._is_unchanged(event):
                continue
            table.set_awaits_apps(event.seq, 0)
            if dropped_because:
                table.give_up([event.seq], "dropped", dropped_because)
            if text is not None:
                table.rewrite(event, text)
            if title is not None:
                table.retitle(event.seq, title, is_critical=rank_of(title, json.loads(event.meta)) is Rank.CRITICAL)


def _incoming(event: EventRow, text: str, title: str) -> Incoming:
    return Incoming(
        text,
        title=title,
        event_id=event.event_id,
        bridge=event.bridge,
        chat_id=event.chat_id,
        sender=event.sender,
        user=event.user,
        is_alert=not event.chat,
        meta=json.loads(event.meta),
    )


async def _call(handler: AppHandler, incoming: Incoming, threads: AppThreads, *, has_files: bool) -> None:
    """Calls a filter in its app's thread, and raises an error if what it has done cannot be meant."""
    received = incoming.text
    returned = await threads.call(handler.function, incoming)
    if incoming.dropped:
        return
    if returned is not None and returned is not incoming:
        raise TypeError("a filter returns nothing; set event.text, or call event.drop()")
    if received.strip() and not incoming.text.strip() and not has_files:
        raise ValueError("it left the event with no text; to keep an event from Claude, call event.drop()")
    if len(incoming.text) > len(received) + MOST_ADDED_CHARACTERS:
        raise ValueError(f"a filter can add at most {MOST_ADDED_CHARACTERS:,} characters")
