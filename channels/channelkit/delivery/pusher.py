"""Pushes events to the session that the router has chosen, one by one or as an overview of many alerts.

Each push is recorded on disk before it is written to the session. So if an event is ever pushed again, even after a
crash, Claude is told that it is a repeat.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.api.errors import Unavailable
from channelkit.api.messages import Room
from channelkit.delivery.choosing import move_chat
from channelkit.delivery.overview import Overview
from channelkit.delivery.presentation import present
from channelkit.delivery.waits import Target
from channelkit.sessions.session import Session, Sessions
from channelkit.store.event_rows import AlertSummary, EventRow
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store
from channelkit.store.table import time_of

MOST_IN_OVERVIEW = 100_000
REDELIVERED = {"redelivered": "true"}
WaitingEvent = TypeVar("WaitingEvent", EventRow, AlertSummary)


@dataclass(frozen=True, slots=True)
class EventPusher:
    """Records pushes, and writes them to sessions."""

    _store: Store
    _bridges: Bridges
    _sessions: Sessions

    def push(self, event: EventRow, target: Target) -> bool:
        """Pushes one event, and returns whether anything is written. Call this inside `Store.commit`."""
        if self._sender_was_removed(event):
            self._store.events.give_up([event.seq], "revoked")
            return False
        if self._moves_its_chat(event):
            move_chat(self._store, self._sessions, event.bridge, event.chat, target.session)
        if not self._hand_over([event], target.session, None):
            return False
        content, meta = present(self._store, event)
        if event.holder:
            meta |= REDELIVERED
        self._store.after_commit(partial(target.connection.push, content, meta))
        return True

    async def gather(self, overview: Overview, lane: str, target: Target) -> None:
        """Adds the alerts that wait in one lane to an overview, and records them as pushed.

        Each slice of them has its own commit, so that the hub stays responsive during a storm.
        """

        def take_slice() -> tuple[int, list[AlertSummary]]:
            waiting = self._store.events.summaries(lane, min(CHANGED_AT_ONCE, MOST_IN_OVERVIEW - overview.size))
            return len(waiting), self._hand_over(waiting, target.session, overview.seq)

        taken = CHANGED_AT_ONCE
        while taken == CHANGED_AT_ONCE and target.connection in target.session.ready:
            taken, fresh = await self._store.commit(take_slice)
            overview.add(fresh)

    async def push_overview(self, overview: Overview, target: Target, spare_characters: int) -> int:
        """Writes an overview to the session, and returns its size in characters.

        Its alerts are already recorded as pushed, so it is written even if the numbers of its groups cannot be stored.
        """
        content, meta, groups = overview.present(spare_characters)
        with contextlib.suppress(Unavailable):
            for numbered in _in_slices(groups):
                await self._store.commit(partial(self._store.pushes.number_groups, target.session.seq, numbered))
        target.connection.push(content, (meta | REDELIVERED) if overview.has_repeats else meta)
        return len(content) + sum(map(len, meta.values()))

    def _hand_over(self, events: Sequence[WaitingEvent], session: Session, overview: int | None) -> list[WaitingEvent]:
        """Records the events as pushed to the session. Returns those that it has not been sent before."""
        self._store.events.mark_pushed([each.seq for each in events], session.seq, self._store.clock.steady())
        sent = self._store.pushes.already_with(session.seq, [each.seq for each in events if each.holder])
        fresh = [each for each in events if each.seq not in sent]
        self._store.pushes.add(session.seq, [each.seq for each in fresh], overview)
        return fresh

    def _moves_its_chat(self, event: EventRow) -> bool:
        """Returns whether the chat's next messages should follow this one to its session.

        A message that has been waiting for one session must not take the chat back from where its later messages have
        gone.
        """
        if not (event.chat and event.moves_chat):
            return False
        return not event.wanted or not self._store.events.has_later_message(event)

    def _sender_was_removed(self, event: EventRow) -> bool:
        """Returns whether the sender has lost access since the message was stored.

        What a stolen account sent must not reach Claude after that account is removed, unless the user replays it.
        While access.json has a mistake, nobody counts as removed.
        """
        handle = self._bridges.get(event.bridge)
        replayed = event.queued_at > time_of(event.seq) + 1
        if not event.chat or not handle or not handle.has_settings or replayed:
            return False
        known = self._store.chats.get(handle.name, event.chat)
        room = known.owner if known and isinstance(known.owner, Room) else None
        has_broken_file = bool(handle.access and handle.access.problem)
        return not gate.admits(handle, event.sender, room, bot=event.bot) and not has_broken_file


def _in_slices(groups: Sequence[Sequence[int]]) -> Iterator[list[tuple[int, Sequence[int]]]]:
    """Numbers the groups of an overview, and yields them in slices that are each small enough for one commit."""
    numbered: list[tuple[int, Sequence[int]]] = []
    size = 0
    for number, seqs in enumerate(groups, 1):
        for start in range(0, len(seqs), CHANGED_AT_ONCE):
            numbered.append((number, seqs[start : start + CHANGED_AT_ONCE]))
            size += len(numbered[-1][1])
            if size >= CHANGED_AT_ONCE:
                yield numbered
                numbered = []
                size = 0
    yield numbered
