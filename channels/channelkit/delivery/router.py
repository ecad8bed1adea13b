"""Pushes stored events to sessions. A push is on disk before it is written, so a repeat is always marked."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import structlog

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.api.errors import Rejected, Unavailable
from channelkit.api.messages import Room
from channelkit.clock import Signal
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.choosing import choose_for
from channelkit.delivery.digests import MOST_IN_DIGEST, Flood, present_digest
from channelkit.delivery.presentation import present
from channelkit.sessions.session import Connection, Session, Sessions
from channelkit.store.events import EventRow, Headline
from channelkit.store.store import Store
from channelkit.store.table import time_of

log = structlog.get_logger()

PUSHED_AT_ONCE = 50
IDLE_S = 60
RETRY_S = 1
CONGESTION_RECHECK_S = 0.1
Waiting = TypeVar("Waiting", EventRow, Headline)


class Router:
    def __init__(self, store: Store, bridges: Bridges, sessions: Sessions, config_file: ConfigFile) -> None:
        self._store = store
        self._clock = store.clock
        self._bridges = bridges
        self._sessions = sessions
        self._config_file = config_file
        self._floods: defaultdict[str, Flood] = defaultdict(Flood)
        self._woken = Signal(store.clock)
        self._next_at = 0.0
        self._resting: dict[str, float] = {}
        self._held_up: set[str] = set()
        """Lanes whose head cannot go yet, so that a new event behind it changes nothing."""
        # At the write and not at its commit, so that an event and its push share one.
        store.events.watchers.append(self._wake)
        store.chats.watchers.append(self._wake)
        store.rolled_back.watchers.append(self._wake)
        sessions.changed.watchers.append(self._wake)

    async def replay(self, event_id: str) -> None:
        if not (seqs := self._store.events.covered_by(event_id)):
            raise Rejected(f"there is no event {event_id}")
        await self._store.commit(lambda: self._store.events.replay(seqs, self._clock.steady()))

    async def run(self) -> None:
        while True:
            now = self._clock.steady()
            self._resting = {lane: until for lane, until in self._resting.items() if until > now}
            self._next_at, self._held_up = min(self._resting.values(), default=now + IDLE_S), set(self._resting)
            heads = [head for head in self._store.events.lane_heads("stored") if head.lane not in self._resting]
            for head, change in [(head, self._store.commit(partial(self._route, head))) for head in heads]:
                try:
                    await change
                except Exception as error:
                    self._rest(head, error)
            wait_s = self._next_at - self._clock.steady()
            await (self._woken.wait(wait_s) if wait_s > 0 else asyncio.sleep(0))

    def _rest(self, head: EventRow, error: Exception) -> None:
        """A lane that fails holds up no other."""
        if not isinstance(error, Unavailable):
            log.error("an event cannot be routed", event_id=head.event_id, exc_info=error)
        self._resting[head.lane] = self._clock.steady() + (RETRY_S if isinstance(error, Unavailable) else IDLE_S)
        self._again_at(self._resting[head.lane])

    def _wake(self, new_in_lane: str | None = None) -> None:
        if new_in_lane not in self._held_up:
            self._next_at = 0
            self._woken.fire()

    def _again_at(self, moment: float) -> None:
        self._next_at = min(self._next_at, moment)

    def _route(self, head: EventRow) -> None:
        now, max_age_s = self._clock.steady(), self._config_file.hub.max_age_s
        # By `seq`, since a replayed head is fresh while the events behind it may not be.
        overdue = now > max(time_of(head.seq) + max_age_s, head.kept_until)
        if overdue and self._store.events.expire(head.lane, now - max_age_s, now):
            return
        self._again_at(max(head.queued_at + max_age_s, head.kept_until, now) + 0.01)
        if not (target := self._target(head)):
            self._held_up.add(head.lane)
        elif not head.digest_key:
            self._push_in_order(head.lane, PUSHED_AT_ONCE)
        elif allowed := (flood := self._floods[head.lane]).singles_allowed(now, head.queued_at):
            flood.count_singles(now, self._push_in_order(head.lane, allowed))
        elif (due := flood.digest_due(now)) > now:
            self._again_at(due)
            self._held_up.add(head.lane)
        elif size := self._push_digest(head, *target):
            flood.count_digest(now, size)

    def _target(self, event: EventRow) -> tuple[Session, Connection] | None:
        session = choose_for(self._store, self._sessions, event)
        if not session or (connection := session.connection_for(event.bridge)) not in session.ready:
            return None
        now = self._clock.steady()
        if (due := max(event.parts_until, event.files_until, now + CONGESTION_RECHECK_S * connection.congested)) > now:
            self._again_at(due)
            return None
        return session, connection

    def _push_in_order(self, lane: str, most: int) -> int:
        """Returns how many were written."""
        written = 0
        for event in self._store.events.in_lane(lane, "stored", most):
            if not (target := self._target(event)):
                break
            written += self._push_one(event, *target)
        return written

    def _push_one(self, event: EventRow, session: Session, connection: Connection) -> bool:
        if self._sender_was_removed(event):
            self._store.events.expire_silently(event.seq)
            return False
        if event.chat:
            self._store.chats.note_session(event.bridge, event.chat, session.seq)
        if fresh := self._hand_over([event], session, None):
            self._write(connection, fresh, *present(self._store, event))
        return bool(fresh)

    def _push_digest(self, head: EventRow, session: Session, connection: Connection) -> int:
        """Returns how many events it covers."""
        if len(waiting := self._store.events.headlines(head.lane, MOST_IN_DIGEST)) == 1:
            return self._push_one(head, session, connection)
        if members := self._hand_over(waiting, session, digest := self._store.next_seq()):
            self._write(connection, members, *present_digest(digest, head, members))
        return len(members)

    def _hand_over(self, events: Sequence[Waiting], session: Session, digest: int | None) -> list[Waiting]:
        """Make them the session's, and return those that it has not been sent already."""
        self._store.events.mark_pushed([each.seq for each in events], session.seq, self._clock.steady())
        sent = self._store.pushes.already_with(session.seq, [each.seq for each in events if each.holder])
        fresh = [each for each in events if each.seq not in sent]
        self._store.pushes.add(session.seq, [each.seq for each in fresh], digest)
        return fresh

    def _write(self, connection: Connection, events: Sequence[Waiting], content: str, meta: dict[str, str]) -> None:
        repeat = {"redelivered": "true"} if any(each.holder for each in events) else {}
        self._store.after_commit(partial(connection.push, content, meta | repeat))

    def _sender_was_removed(self, event: EventRow) -> bool:
        """What a stolen account sent must not arrive after its removal, unless the user replays it."""
        handle, replayed = self._bridges.get(event.bridge), event.queued_at > time_of(event.seq) + 1
        if not event.chat or not handle or not handle.bound or replayed:
            return False
        known = self._store.chats.get(handle.name, event.chat)
        room = known.owner if known and isinstance(known.owner, Room) else None
        return not gate.admits(handle, event.sender, room, bot=event.bot) and not (
            handle.access and handle.access.problem
        )
