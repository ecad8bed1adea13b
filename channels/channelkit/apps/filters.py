"""Gives each new event to the apps' `on_event` handlers, which may change its text and title or drop it.

The event is already stored by then, and its incident updated. It is marked as `awaits_apps`, which puts it in a lane
that the router leaves alone. Each chat, and each source of alerts, has its events filtered one at a time and in order,
and does not wait for any other. An alert that its incident has folded is filtered too, since Claude can ask for it.
Whatever a handler does wrong, the event goes on.
"""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from channelkit.api.app_handlers import AppHandler
from channelkit.api.app_values import Incoming
from channelkit.api.errors import ChannelError
from channelkit.apps.host import MOST_TRIES, AppHost
from channelkit.apps.threads import AppThreads
from channelkit.background import Background
from channelkit.clock import Signal
from channelkit.delivery.ranking import Rank, rank_of
from channelkit.delivery.titles import title_of
from channelkit.incidents.tracker import IncidentTracker
from channelkit.masking import masked, shorten
from channelkit.outbound.literal import one_line
from channelkit.schedule import NEVER, RETRY_S
from channelkit.store.event_rows import EventRow, EventSource
from channelkit.store.events import PUSHED_CHARACTERS
from channelkit.store.store import Store
from channelkit.store.table import storable

# A slow filter must not hide an outage. So an event that has waited this long behind others goes on unfiltered, if
# those took the filters more than `SLOW_S` each.
LONGEST_BACKLOG_S = 30
SLOW_S = 0.05
AVERAGED_OVER = 200
"""About this many of the latest events count, so that a long run of quick ones cannot hide a hang."""
MOST_ADDED_CHARACTERS = 1_000_000
LONGEST_REASON = 200
TAKEN_AT_ONCE = 100
SAVED_EVERY_S = 0.02
"""Results are gathered for this long, so that the alerts of a storm share their commits."""
VOICE_CHECKED_EVERY_S = 0.5


@dataclass(slots=True)
class _Pace:
    """How quickly one source's events have been filtered, since it last had none waiting."""

    began_at: float
    events: int = 0
    average_s: float = 0

    def note(self, spent_s: float) -> None:
        self.events += 1
        self.average_s += (spent_s - self.average_s) / min(self.events, AVERAGED_OVER)


class _Filtered(NamedTuple):
    """What the filters have made of an event. A text or a title of None is unchanged."""

    event: EventRow
    """The event as it was before this try began."""
    text: str | None = None
    title: str | None = None
    dropped_because: str = ""


class AppFilters:
    """Filters the events that wait. The hub keeps `run` going."""

    def __init__(self, store: Store, host: AppHost, incidents: IncidentTracker, background: Background) -> None:
        self.are_needed = False
        """True if a new event must wait, because an app has a filter or may prove to have one."""
        self._store = store
        self._clock = store.clock
        self._host = host
        self._incidents = incidents
        self._background = background
        self._woken = Signal(store.clock)
        self._due_at: dict[EventSource, float] = {}
        """When to look at each source that may have events waiting, and is not being filtered now."""
        self._busy: set[EventSource] = set()
        self._knows_all_sources = False
        self._retrying = asyncio.Lock()
        host.changed.watchers.append(self._follow_apps)
        store.rolled_back.watchers.append(self._look_afresh)

    def wake(self, event: EventRow) -> None:
        self._look_at(EventSource(event.bridge, event.chat, event.digest_key), 0)

    async def run(self) -> None:
        while True:
            await self._host.loaded()
            if not self._knows_all_sources:
                self._due_at |= dict.fromkeys(self._store.events.sources_awaiting_apps(), 0)
                self._knows_all_sources = True
            now = self._clock.steady()
            for source in [each for each, due_at in self._due_at.items() if due_at <= now and each not in self._busy]:
                del self._due_at[source]
                self._busy.add(source)
                self._background.spawn(self._drain(source))
            later = (due_at for source, due_at in self._due_at.items() if source not in self._busy)
            await self._woken.wait(min(later, default=NEVER) - now)

    def _look_at(self, source: EventSource, when: float) -> None:
        self._due_at[source] = min(when, self._due_at.get(source, NEVER))
        if source not in self._busy:
            self._woken.fire()

    def _look_afresh(self) -> None:
        self._knows_all_sources = False
        self._woken.fire()

    def _follow_apps(self) -> None:
        self.are_needed = self._host.is_loading or bool(self._host.catalog.filters)

    def _whole_at(self, event: EventRow) -> float:
        """Returns when an event's text may be complete. More parts may come, or the words of a voice note."""
        if event.has_files and self._store.attachments.await_hearing(event.seq):
            return self._clock.steady() + VOICE_CHECKED_EVERY_S
        return event.parts_until if event.part_of else 0

    async def _drain(self, source: EventSource) -> None:
        """Filters a source's events until none is ready."""
        pace = _Pace(self._clock.steady())
        try:
            while first := self._store.events.awaiting_apps(source, 1):
                await self._host.loaded()
                whole_at = self._whole_at(first[0])
                if whole_at > self._clock.steady():
                    self._look_at(source, whole_at)
                    break
                # An earlier try was cut short, perhaps by a filter that killed the hub. Such events now go one at a
                # time, so that only the one which does it again is blamed.
                is_a_retry = first[0].awaits_apps > 1
                async with self._retrying if is_a_retry else contextlib.nullcontext():
                    take = partial(self._take, source, 1 if is_a_retry else TAKEN_AT_ONCE)
                    await self._filter_in_order(await self._store.commit_with_retries(take), pace)
        except Exception:
            self._due_at[source] = self._clock.steady() + RETRY_S
            raise
        finally:
            self._busy.discard(source)
            self._woken.fire()

    def _take(self, source: EventSource, most: int) -> list[EventRow]:
        """Returns a source's next events that are ready, and counts a try for each. This runs inside `Store.commit`."""
        taken: list[EventRow] = []
        for event in self._store.events.awaiting_apps(source, most):
            if self._whole_at(event) > self._clock.steady() or (taken and event.awaits_apps > 1):
                break
            self._store.events.set_awaits_apps(event, event.awaits_apps + 1)
            taken.append(event)
        return taken

    async def _filter_in_order(self, events: list[EventRow], pace: _Pace) -> None:
        unsaved: list[_Filtered] = []
        results: list[_Filtered] = []

        def save_so_far() -> None:
            self._store.commit_soon(partial(self._save, unsaved[:]))
            unsaved.clear()

        timer = None
        try:
            for event in events:
                results.append(await self._filtered(event, pace))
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

    async def _filtered(self, event: EventRow, pace: _Pace) -> _Filtered:
        """Passes one event through the filters, unless it has to skip them."""
        filters = self._host.catalog.filters
        if not filters or not self._if_unchanged(event):
            return _Filtered(event)
        problem = self._why_skipped(event, pace)
        if problem:
            for handler in filters:
                self._host.fail(handler, problem)
            return _Filtered(event)
        began_at = self._clock.steady()
        result = await self._pass_through(filters, event)
        pace.note(self._clock.steady() - began_at)
        return result

    async def _pass_through(self, filters: Sequence[AppHandler], event: EventRow) -> _Filtered:
        """Calls each filter in turn. One that fails loses only its own changes."""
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

    def _why_skipped(self, event: EventRow, pace: _Pace) -> str:
        if event.awaits_apps > MOST_TRIES:
            return f"was skipped for {event.event_id}, since the hub died {MOST_TRIES} times while filtering it"
        is_overdue = self._clock.steady() > max(pace.began_at, event.queued_at) + LONGEST_BACKLOG_S
        if is_overdue and pace.average_s > SLOW_S:
            return f"was skipped for an event that had waited {LONGEST_BACKLOG_S} s; the filters are too slow"
        return ""

    def _if_unchanged(self, event: EventRow) -> EventRow | None:
        """Returns the event as it now is, if it still waits for this try. An edit starts it afresh."""
        now = self._store.events.get(event.seq)
        return now if now and now.awaits_apps == event.awaits_apps + 1 else None

    def _save(self, results: list[_Filtered], untried: Sequence[EventRow] = ()) -> None:
        """Stores results, and lets their events go on. One that is stored already is skipped."""
        table = self._store.events
        for event in filter(None, map(self._if_unchanged, untried)):
            table.set_awaits_apps(event, event.awaits_apps - 1)
        for before, text, title, dropped_because in results:
            current = self._if_unchanged(before)
            if not current:
                continue
            if text is not None:
                table.rewrite(current, text)
            if title is not None:
                is_critical = rank_of(title, json.loads(current.meta)) is Rank.CRITICAL
                table.retitle(current, title, is_critical=is_critical)
            table.set_awaits_apps(current, 0)
            if current.incident:
                self._incidents.filtered(current, is_dropped=bool(dropped_because))
            if dropped_because and current.state == "stored":
                table.give_up([current.seq], "dropped", dropped_because)
            elif dropped_because and current.outcome in ("folded", "expired"):
                table.end([current.seq], "dropped", dropped_because)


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
