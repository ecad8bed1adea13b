"""The durable outbox. Methods only write: the caller awaits `Database.durable`."""

from collections.abc import Sequence
from typing import Literal

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Sends
from channelkit.api.messages import Button, Message, Outgoing
from channelkit.config.config_file import ConfigFile
from channelkit.outbound import payloads
from channelkit.outbound.composing import parts
from channelkit.outbound.rich_text import RichText
from channelkit.outbound.sender import Lane, OutboxSender
from channelkit.store.database import Database, Row
from channelkit.tasks import Tasks

Audience = Literal["chat", "sender", "approver", "anyone"]
"""The gate that a message passes when it is sent. `sender` and `approver` go to that person's direct chat."""

MOST_QUEUED_NOTICES = 20


class Outbox:
    def __init__(self, db: Database, slots: dict[str, BridgeHandle], config_file: ConfigFile, tasks: Tasks) -> None:
        self.courier = OutboxSender(db, slots, config_file, tasks)
        self._db = db
        self._bridges = slots

    def add(
        self,
        handle: BridgeHandle,
        messages: Sequence[Outgoing],
        audience: Audience = "chat",
        *,
        session: int | None = None,
        topic: str = "",
        batch: int | None = None,
    ) -> int:
        """Queue the parts of one message, and return their batch. Only replies wait behind other replies."""
        batch = batch or self._db.next_seq()
        for message in messages:
            lane = Lane(handle.name, message.kind != "reply", message.chat)
            self._db.write(
                """INSERT INTO outbox (seq, bridge, urgent, address, audience, batch, kind, topic, session, payload)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
                *(self._db.next_seq(), *lane, audience, batch, message.kind, topic, session, payloads.dump(message)),
            )
            self.courier.wake(lane)
        return batch

    def notify(
        self, handle: BridgeHandle, chat: str, text: str, audience: Audience = "chat", buttons: tuple[Button, ...] = ()
    ) -> None:
        """Say something in the core's own voice, as literal text. Does nothing where nobody could read it."""
        if not chat or not handle.bound or not handle.has(Sends):
            return
        # Notices share the prompts' lane, so someone who provokes them must not be able to fill it.
        queued = "SELECT count(*) FROM outbox WHERE state = 'queued' AND bridge = ? AND urgent = 1 AND address = ?"
        if self._db.value(f"{queued} AND kind = 'notice'", handle.name, chat) >= MOST_QUEUED_NOTICES:
            return
        *first, last = parts(handle, RichText(text), Outgoing(chat, kind="notice"))
        self.add(handle, [*first, Outgoing(chat, last.text, kind="notice", buttons=buttons)], audience)

    def revise(self, row: Row, message: Outgoing) -> None:
        """Replace a part: before it is sent if possible, else by an edit. Edits that pile up become one."""
        self._db.write(
            "UPDATE outbox SET payload = ?, revision = revision + 1, state = 'queued', problem = '' WHERE seq = ?",
            *(payloads.dump(message), row["seq"]),
        )
        self.courier.wake(Lane(row["bridge"], bool(row["urgent"]), row["address"]))

    def batch(self, batch: int) -> list[Row]:
        return self._db.rows("SELECT * FROM outbox WHERE batch = ? ORDER BY seq", batch)

    def sent_as(self, bridge: str, chat: str, message_id: str) -> Row | None:
        query = "SELECT * FROM outbox WHERE bridge = ? AND chat = ? AND message_id = ? ORDER BY seq DESC LIMIT 1"
        return self._db.row(query, bridge, chat, message_id) if message_id else None

    def quoted_by(self, bridge: str, message: Message) -> Row | None:
        return self.sent_as(bridge, message.reply_to_chat or message.chat, message.reply_to)

    def withdraw(self, rows: Sequence[Row]) -> bool:
        """Drop a batch if none of it has left."""
        if any(row["message_id"] is not None or row["seq"] in self.courier.in_flight for row in rows):
            return False
        self._db.write("DELETE FROM outbox WHERE batch = ?", rows[0]["batch"])
        return True

    async def settle(self, batch: int, patience_s: float) -> list[Row]:
        """The batch's rows once all have left, or as soon as it is clear that they will not in time."""
        deadline = self._db.clock.now() + patience_s

        def nothing_to_wait_for() -> bool:
            head = next((row for row in self.batch(batch) if row["state"] == "queued"), None)
            return head is None or self._bridges[head["bridge"]].phase == "failed" or self.earliest(head) > deadline

        await self._db.changed.until(nothing_to_wait_for, patience_s)
        return self.batch(batch)

    def earliest(self, row: Row) -> float:
        """The soonest that a queued row can go."""
        ahead = self._db.value(
            """SELECT not_before FROM outbox WHERE state = 'queued' AND bridge = ? AND urgent = ? AND address = ?
               ORDER BY seq LIMIT 1""",
            *(row["bridge"], row["urgent"], row["address"]),
        )
        return max(float(ahead or 0), self.courier.paused_until(row["bridge"], row["address"]))
