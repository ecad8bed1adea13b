"""`Core`, as the hub implements it for one bridge."""

import json
from pathlib import Path
from typing import Any

from channelkit.access import gate
from channelkit.access.access_file import section
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.errors import Misconfigured
from channelkit.api.messages import Event, Message, Receipt, Room, Tap
from channelkit.api.redaction import redact
from channelkit.hub.status import status
from channelkit.hub.wiring import Engine
from channelkit.inbound import taps
from channelkit.store import events

MOST_READ = 1000


class BridgeCore:
    def __init__(self, engine: Engine, handle: BridgeHandle) -> None:
        self._engine = engine
        self._db = engine.db
        self._slot = handle

    async def receive(self, message: Message) -> Receipt:
        return await self._engine.intake.receive(self._slot, message)

    async def tap(self, tap: Tap) -> str:
        return await taps.handle(self._engine.intake, self._engine.sessions, self._slot, tap)

    def admits(self, sender: str, room: Room | None = None, *, bot: bool = False) -> bool:
        return gate.admits(self._slot, sender, room, bot=bot)

    def approves(self, sender: str) -> bool:
        return sender in gate.approvers(self._slot)

    def rooms(self) -> list[str]:
        return list(self._slot.policy().groups)

    def contacts(self) -> list[str]:
        named = (*self._slot.bridge.trusted_senders(), *self._slot.policy().allow_from)
        return [sender for sender in dict.fromkeys(named) if self.admits(sender)]

    async def move_room(self, old: str, new: str) -> None:
        access = self._slot.access
        if access and old in self.rooms() and new not in self.rooms():
            if access.static:
                raise Misconfigured(
                    f"the group {old} is now {new}: change its key in {access.path}, and restart the hub"
                )
            with access.changing() as keys:
                groups = section(keys, "groups")
                if old in groups:
                    groups.setdefault(new, groups.pop(old))
        # Claude still holds the old chat's ID, and `/use` must carry over.
        self._db.write("UPDATE chats SET room = ? WHERE bridge = ? AND room = ?", new, self._slot.name, old)
        self._db.write(
            """INSERT OR IGNORE INTO chats SELECT bridge, ?, sender, room, parent, last_session, bound_session
               FROM chats WHERE bridge = ? AND chat = ?""",
            *(new, self._slot.name, old),
        )
        await self._db.durable()

    def report(self, problem: str | None) -> None:
        if (shown := redact(problem or "")) != self._slot.reported:
            self._slot.reported = shown
            self._db.changed.fire()

    def recall(self, key: str, default: Any = None) -> Any:
        saved = self._db.value("SELECT value FROM notes WHERE bridge = ? AND key = ?", self._slot.name, key)
        return default if saved is None else json.loads(saved)

    async def remember(self, key: str, value: object) -> None:
        if value is None:
            self._db.write("DELETE FROM notes WHERE bridge = ? AND key = ?", self._slot.name, key)
        else:
            self._db.write("REPLACE INTO notes VALUES (?, ?, ?)", self._slot.name, key, json.dumps(value))
        await self._db.durable()

    async def append(self, feed: str, entry: dict[str, Any], key: str = "") -> int:
        query = "SELECT seq FROM feeds WHERE key != '' AND bridge = ? AND feed = ? AND key = ?"
        if not (seq := self._db.value(query, self._slot.name, feed, key)):
            seq = self._db.next_seq()
            self._db.write(
                "INSERT INTO feeds VALUES (?, ?, ?, ?, ?)", seq, self._slot.name, feed, key, json.dumps(entry)
            )
        await self._db.durable()
        return int(seq)

    def read(
        self, feed: str, *, after: int | None = None, before: int | None = None, limit: int = 100
    ) -> list[tuple[int, dict[str, Any]]]:
        rows = self._db.rows(
            f"""SELECT seq, entry FROM feeds WHERE bridge = ? AND feed = ? AND seq > ? AND seq < ?
                ORDER BY seq {"DESC" if after is None else "ASC"} LIMIT ?""",
            *(self._slot.name, feed, _as_seq(after or 0), _as_seq(before or 1 << 62), min(max(limit, 0), MOST_READ)),
        )
        return [(row["seq"], json.loads(row["entry"])) for row in sorted(rows, key=lambda row: row["seq"])]

    def attachment_path(self, name: str) -> Path:
        return self._engine.intake.inbox.fresh_path(name)

    def event(self, event_id: str, *, whole: bool = True) -> Event | None:
        row = events.find(self._db, event_id)
        return events.as_event(self._db, row, whole=whole) if row else None

    def events(self, *, before: str = "", limit: int = 50) -> list[Event]:
        rows = events.newest(self._db, before, min(max(limit, 0), MOST_READ))
        return [events.as_event(self._db, row, whole=False) for row in rows]

    async def replay(self, event_id: str) -> None:
        await self._engine.replay(event_id)

    def status(self) -> dict[str, Any]:
        return status(self._engine)

    def metrics(self) -> bytes:
        from channelkit.hub.metrics import exposition

        return exposition(self._engine)

    async def changed(self, timeout_s: float) -> None:
        await self._db.changed.wait(timeout_s)

    def now(self) -> float:
        return self._engine.clock.now()

    async def sleep(self, seconds: float) -> None:
        await self._engine.clock.sleep(seconds)


def _as_seq(number: int) -> int:
    """A client may send any number, and SQLite takes 64 bits."""
    return min(max(number, 0), 1 << 62)
