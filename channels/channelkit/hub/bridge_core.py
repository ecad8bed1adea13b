"""The object that a bridge gets as `self.core`.

It implements the protocol `Core` in `api/core.py`, which documents each method. Most of them only pass the call on to
another part of the hub, together with the bridge that made it.
"""

import asyncio
import json
import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

from channelkit.access import gate
from channelkit.access.access_file import section
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.backoff import backoff_s
from channelkit.api.errors import Misconfigured
from channelkit.api.messages import Command, Conversation, Event, Message, Receipt, Room, Tap
from channelkit.api.needs import Need
from channelkit.approvals import audit
from channelkit.delivery import destinations
from channelkit.delivery.choosing import choose
from channelkit.delivery.event_actions import EventActions
from channelkit.delivery.outcomes import Outcomes
from channelkit.delivery.overview import group_of
from channelkit.delivery.ranking import reports_a_failure
from channelkit.hub.status import Status
from channelkit.inbound.attachments import AttachmentStore
from channelkit.inbound.intake import Intake
from channelkit.inbound.taps import Taps
from channelkit.incidents.summary import PeriodSummary
from channelkit.notices.refusals import Refusals
from channelkit.sessions.session import Sessions
from channelkit.store import ids
from channelkit.store.event_history import EventFilter
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store
from channelkit.store.table import LAST_SEQ, storable
from channelkit.views.needs import Needs
from channelkit.views.timelines import Timelines

MOST_READ = 1000
MOST_SUMMARISED = 50
SEARCHED_AT_ONCE = 500


class BridgeCore:
    """The core, as one bridge sees it."""

    def __init__(
        self,
        *,
        store: Store,
        sessions: Sessions,
        intake: Intake,
        taps: Taps,
        attachments: AttachmentStore,
        outcomes: Outcomes,
        event_actions: EventActions,
        refusals: Refusals,
        status: Status,
        needs: Needs,
        timelines: Timelines,
        handle: BridgeHandle,
    ) -> None:
        self._store = store
        self._sessions = sessions
        self._intake = intake
        self._taps = taps
        self._attachments = attachments
        self._outcomes = outcomes
        self._event_actions = event_actions
        self._refusals = refusals
        self._status = status
        self._needs = needs
        self._timelines = timelines
        self._handle = handle

    async def receive(self, message: Message) -> Receipt:
        return await self._intake.receive(self._handle, message)

    async def tap(self, tap: Tap) -> str:
        return await self._taps.receive(self._handle, tap)

    def admits(self, sender: str, room: Room | None = None, *, bot: bool = False) -> bool:
        return gate.admits(self._handle, sender, room, bot=bot)

    def approves(self, sender: str) -> bool:
        return sender in gate.approvers(self._handle)

    def rooms(self) -> list[str]:
        return list(self._handle.policy().groups)

    def contacts(self) -> list[str]:
        named = (*self._handle.bridge.trusted_senders(), *self._handle.policy().allow_from)
        return [sender for sender in dict.fromkeys(named) if self.admits(sender)]

    def private_chats(self, sender: str) -> list[str]:
        return self._store.chats.private_chats(self._handle.name, sender)

    async def move_room(self, old: str, new: str) -> None:
        access = self._handle.access
        if access and old in self.rooms() and new not in self.rooms():
            if access.static:
                raise Misconfigured(
                    f"the group {old} is now {new}: change its key in {access.path}, and restart the hub"
                )
            with access.changing() as keys:
                groups = section(keys, "groups")
                if old in groups:
                    groups.setdefault(new, groups.pop(old))
        await self._store.commit(lambda: self._store.chats.move_room(self._handle.name, old, new))

    def report(self, problem: str | None, *, topic: str = "", for_s: float | None = None) -> None:
        self._handle.report(problem, topic=topic, for_s=for_s)

    def refused(self, what: str, remedy: str) -> None:
        self._refusals.count(self._handle.name, what, remedy)

    async def back_off(self, failures: int, error: BaseException | None = None) -> None:
        await self.sleep(backoff_s(failures, error))

    def recall(self, key: str, default: Any = None) -> Any:
        return self._store.notes.get(self._handle.name, key, default)

    async def remember(self, key: str, value: object) -> None:
        await self._store.commit(lambda: self._store.notes.put(self._handle.name, key, value))

    async def append(self, feed: str, entry: dict[str, Any], key: str = "") -> int:
        store = self._store
        return await store.commit(lambda: store.feeds.append(store.next_seq(), self._handle.name, feed, key, entry))

    def read(
        self, feed: str, *, after: int | None = None, before: int | None = None, limit: int = 100
    ) -> list[tuple[int, dict[str, Any]]]:
        return self._store.feeds.read(self._handle.name, feed, after, before, min(max(limit, 0), MOST_READ))

    def attachment_path(self, name: str) -> Path:
        return self._attachments.fresh_path(name)

    def event(self, event_id: str, *, whole: bool = True) -> Event | None:
        row = self._store.events.find(event_id)
        return self._outcomes.public(row, whole=whole) if row else None

    def events(self, *, before: str = "", limit: int = 50) -> list[Event]:
        rows = self._store.events.newest(ids.event_seq(before), min(max(limit, 0), MOST_READ))
        return [self._outcomes.public(row, whole=False) for row in rows]

    async def search(
        self,
        text: str = "",
        *,
        state: str = "",
        outcome: str = "",
        bridge: str = "",
        route: str = "",
        failures_of: Collection[str] = (),
        before: str = "",
        limit: int = 50,
    ) -> list[Event]:
        which = EventFilter(state or None, bridge or None, storable(text).strip(), storable(route), outcome)
        limit = min(max(limit, 0), len(set(failures_of)) or MOST_READ, MOST_READ)
        groups_left = set(failures_of)
        found = list[Event]()
        below = ids.event_seq(before) or LAST_SEQ
        while below and len(found) < limit:
            wanted = SEARCHED_AT_ONCE if failures_of else limit - len(found)
            rows, below = self._store.event_history.search(which, below, SEARCHED_AT_ONCE, wanted)
            if failures_of:
                rows = _take_failures(rows, groups_left)
            found += (self._outcomes.public(row, whole=False) for row in rows)
            await asyncio.sleep(0)
        return found[:limit]

    async def audit(
        self,
        text: str = "",
        *,
        person: str = "",
        since: float = 0,
        until: float = math.inf,
        before: int = 0,
        limit: int = 50,
    ) -> list[dict[str, Any]]:
        which = audit.AuditFilter(text, person, since, until)
        return await audit.search(self._store, which, min(before or LAST_SEQ, LAST_SEQ), min(max(limit, 0), MOST_READ))

    def needs(self) -> list[Need]:
        return self._needs.listed(self._handle, self._status.now())

    def summary(self, since: float) -> dict[str, Any]:
        return PeriodSummary.of(self._store, self._store.clock.steady_at(since), MOST_SUMMARISED).fields()

    def timelines(self) -> dict[str, Any]:
        return self._timelines.listed()

    def timeline(self, subject_id: str) -> dict[str, Any] | None:
        return self._timelines.of(subject_id)

    async def commands(self) -> list[Command]:
        return await self._intake.commands.listed()

    def session_of(self, chat: str) -> str:
        session = choose(self._store, self._sessions, self._handle.name, chat)
        return session.name if session else ""

    def conversation_of(self, chat: str) -> Conversation | None:
        return destinations.conversation_of_chat(self._store, self._sessions, self._handle.name, chat)

    def conversations(self, chat: str) -> list[Conversation]:
        return destinations.open_to(self._store, self._sessions, self._handle.name, chat)

    async def cancel(self, event_id: str) -> bool:
        return await self._event_actions.cancel(event_id)

    async def replay(self, event_id: str, *, only_if_needed: bool = False) -> None:
        await self._event_actions.replay(event_id, only_if_needed=only_if_needed)

    async def hurry(self, event_id: str) -> None:
        await self._event_actions.hurry(event_id)

    def status(self) -> dict[str, Any]:
        return self._status.now()

    def metrics(self) -> bytes:
        return self._status.metrics()

    async def changed(self, timeout_s: float) -> None:
        await self._status.changed.wait(timeout_s)

    def now(self) -> float:
        return self._store.clock.now()

    def monotonic(self) -> float:
        return self._store.clock.steady()

    async def sleep(self, seconds: float) -> None:
        await self._store.clock.sleep(seconds)


def _take_failures(rows: list[EventRow], groups: set[str]) -> list[EventRow]:
    """Returns the first alert that reports a failure for each of these groups, and removes the groups that have one."""
    failures = []
    for row in rows:
        group = "" if row.chat else group_of(row)
        if group in groups and reports_a_failure(row.title, json.loads(row.meta)):
            groups.remove(group)
            failures.append(row)
    return failures
