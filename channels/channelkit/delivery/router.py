"""Pushes stored events to sessions. A push is on disk before it is written, so a repeat is always marked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import structlog

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.errors import Unavailable
from channelkit.api.messages import Message, Room
from channelkit.clock import Signal
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.choosing import choose_for
from channelkit.delivery.digests import MOST_IN_DIGEST, Flood, present_digest
from channelkit.delivery.ledger import Ledger
from channelkit.delivery.presentation import present
from channelkit.sessions.session import Connection, Session, Sessions
from channelkit.store import events
from channelkit.store.database import Database, Row, time_of

log = structlog.get_logger()

PUSHED_AT_ONCE = 50
IDLE_S = 60
CONGESTION_RECHECK_S = 0.1

_IN_LANE = f"FROM events WHERE {events.OPEN} AND state = 'stored' AND lane = ? ORDER BY seq LIMIT ?"
_ALREADY_THERE = "EXISTS (SELECT 1 FROM pushes WHERE pushes.seq = events.seq AND session = ? AND NOT lapsed)"


@dataclass(slots=True)
class _Round:
    now: float
    next_at: float
    pushes: list[tuple[Connection, str, dict[str, str]]] = field(default_factory=list)

    def again_at(self, moment: float) -> None:
        self.next_at = min(self.next_at, moment)


class Router:
    def __init__(
        self, db: Database, slots: dict[str, BridgeHandle], sessions: Sessions, ledger: Ledger, config_file: ConfigFile
    ) -> None:
        self.pushed = Signal(db.clock)
        self._db = db
        self._bridges = slots
        self._sessions = sessions
        self._ledger = ledger
        self._config_file = config_file
        self._floods: defaultdict[str, Flood] = defaultdict(Flood)
        self._woken = Signal(db.clock)
        self._dirty = False
        self._held_up: set[tuple[str, str, str]] = set()

    def wake(self) -> None:
        self._dirty = True
        self._woken.fire()

    def wake_for(self, bridge: str, message: Message) -> None:
        """A new event changes nothing while nobody listens, or behind a digest that is not yet due."""
        held_up = not message.chat and (bridge, message.session, message.digest_key) in self._held_up
        if not held_up and any(session.listens_to(bridge) for session in self._sessions):
            self.wake()

    async def run(self) -> None:
        clock = self._db.clock
        while True:
            self._dirty = False
            self._held_up.clear()
            this = _Round(clock.now(), clock.now() + min(IDLE_S, self._config_file.hub.max_age_s))
            try:
                for head in events.lane_heads(self._db, "stored"):
                    self._route_or_skip(head, this)
                await self._db.durable()
            except Unavailable:
                await clock.sleep(1)
                continue
            for connection, content, meta in this.pushes:
                connection.push(content, meta)
            if this.pushes:
                self.pushed.fire()
            if not self._dirty and this.next_at > clock.now():
                await self._woken.wait(this.next_at - clock.now())

    def _route_or_skip(self, head: Row, this: _Round) -> None:
        try:
            self._route(head, this)
        except Unavailable:
            raise
        except Exception:
            log.exception("an event cannot be routed", event_id=events.event_id(head["seq"]))

    def _route(self, head: Row, this: _Round) -> None:
        max_age_s = self._config_file.hub.max_age_s
        cutoff = this.now - max_age_s
        # By `seq`, since a replayed head is fresh while the events behind it may not be.
        if time_of(head["seq"]) < cutoff and self._ledger.expire(head["lane"], cutoff):
            this.again_at(this.now)
            return
        this.again_at(max(head["queued_at"] + max_age_s, this.now) + 0.01)
        if not (target := self._target(head, this)):
            return
        if not head["digest_key"]:
            self._push_in_order(head["lane"], PUSHED_AT_ONCE, this)
            return
        flood = self._floods[head["lane"]]
        if allowed := flood.singles_allowed(this.now, head["queued_at"]):
            flood.count_singles(this.now, self._push_in_order(head["lane"], allowed, this))
        elif (due := flood.digest_due(this.now)) > this.now:
            this.again_at(due)
            self._held_up.add((head["bridge"], head["addressed"], head["digest_key"]))
        elif size := self._push_digest(head, *target, this):
            flood.count_digest(this.now, size)

    def _target(self, event: Row, this: _Round) -> tuple[Session, Connection] | None:
        session = choose_for(self._db, self._sessions, event)
        if not session or not (connection := session.connection_for(event["bridge"])):
            return None
        ready_at = max(connection.ready_at, event["parts_until"], event["files_until"])
        if ready_at > this.now or connection.congested:
            this.again_at(max(ready_at, this.now + CONGESTION_RECHECK_S * connection.congested))
            return None
        return session, connection

    def _push_in_order(self, lane: str, most: int, this: _Round) -> int:
        """Returns how many were written."""
        written = 0
        for event in self._db.rows(f"SELECT * {_IN_LANE}", lane, most):
            if not (target := self._target(event, this)):
                break
            written += self._push_one(event, *target, this)
        return written

    def _push_one(self, event: Row, session: Session, connection: Connection, this: _Round) -> bool:
        seq = event["seq"]
        content, meta = present(self._db, event)
        this.again_at(this.now)
        if self._sender_was_removed(event):
            self._ledger.set_aside(seq)
            return False
        self._ledger.hold(session, [seq])
        if event["chat"]:
            self._db.write(
                "UPDATE chats SET last_session = ? WHERE bridge = ? AND chat = ?",
                *(session.seq, event["bridge"], event["chat"]),
            )
        if event["holder"] and self._db.value(f"SELECT {_ALREADY_THERE} FROM events WHERE seq = ?", session.seq, seq):
            return False
        self._ledger.record_push(session, [seq])
        this.pushes.append((connection, content, meta | _repeat_mark([event])))
        return True

    def _sender_was_removed(self, event: Row) -> bool:
        """What a stolen account sent must not arrive after its removal, unless the user replays it."""
        handle = self._bridges.get(event["bridge"])
        replayed = event["queued_at"] > time_of(event["seq"]) + 1
        if not event["chat"] or not handle or not handle.bound or replayed:
            return False
        whose = gate.known_owner(self._db, handle.name, event["chat"])
        admitted = gate.admits(handle, event["sender"], whose if isinstance(whose, Room) else None, bot=event["bot"])
        return not admitted and not (handle.access and handle.access.problem)

    def _push_digest(self, head: Row, session: Session, connection: Connection, this: _Round) -> int:
        """Returns how many events it covers."""
        waiting = self._db.rows(
            f"SELECT seq, title, holder, holder AND {_ALREADY_THERE} AS there {_IN_LANE}",
            *(session.seq, head["lane"], MOST_IN_DIGEST),
        )
        members = [event for event in waiting if not event["there"]]
        if len(waiting) == 1:
            return self._push_one(head, session, connection, this)
        self._ledger.hold(session, [event["seq"] for event in waiting])
        this.again_at(this.now)
        if members:
            digest = self._db.next_seq()
            self._ledger.record_push(session, [event["seq"] for event in members], digest)
            content, meta = present_digest(digest, head, members)
            this.pushes.append((connection, content, meta | _repeat_mark(members)))
        return len(members)


def _repeat_mark(members: Sequence[Row]) -> dict[str, str]:
    return {"redelivered": "true"} if any(event["holder"] for event in members) else {}
