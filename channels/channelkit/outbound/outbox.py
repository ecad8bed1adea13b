"""Puts messages into the outbox, which is a table that keeps them until a bridge has sent them.

A message is queued in the same commit as whatever caused it, so a crash never loses one without the other. `sender.py`
does the sending.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.messages import Button, Message, Outgoing
from channelkit.outbound.composing import parts
from channelkit.outbound.file_rules import discard
from channelkit.outbound.rich_text import RichText
from channelkit.outbound.sender import OutboxSender
from channelkit.store.outbox import Lane, OutboxRow, SendGate, payload_of
from channelkit.store.store import Store

MOST_QUEUED_NOTICES = 20


class Outbox:
    """Queues messages for every bridge. Each method that writes must be called inside `Store.commit`."""

    def __init__(self, store: Store, bridges: Bridges, sender: OutboxSender) -> None:
        self._store = store
        self._bridges = bridges
        self._sender = sender

    def add(
        self,
        handle: BridgeHandle,
        messages: Sequence[Outgoing],
        audience: SendGate = "chat",
        *,
        session: int | None = None,
        topic: str = "",
        batch: int | None = None,
    ) -> int:
        """Queues the parts of one message, and returns the number of their batch.

        `audience` is the check that they must pass when they are sent.
        """
        batch = batch or self._store.next_seq()
        for each in messages:
            seq = self._store.next_seq()
            lane = Lane(handle.name, each.kind != "reply", each.chat)
            self._store.outbox.add(OutboxRow(seq, *lane, audience, batch, each.kind, topic, session, payload_of(each)))
        return batch

    def add_notice(
        self,
        handle: BridgeHandle,
        chat: str,
        text: str,
        audience: SendGate,
        *,
        buttons: tuple[Button, ...],
        session: int | None,
        topic: str,
        silent: bool,
    ) -> None:
        """Queues a notice, whose text is literal. Only `notices/dispatcher.py` calls this."""
        *first, last = parts(handle, RichText(text), Outgoing(chat, kind="notice", silent=silent))
        messages = [*first, replace(last, buttons=buttons)]
        self.add(handle, messages, audience, session=session, topic=topic)

    def has_room_for_a_notice(self, handle: BridgeHandle, chat: str) -> bool:
        """Returns whether a chat's queue can take another notice.

        Notices share a queue with cards, so someone who provokes notices must not be able to fill it.
        """
        return self._store.outbox.count_notices(Lane(handle.name, True, chat)) < MOST_QUEUED_NOTICES

    def quoted_by(self, bridge: str, message: Message) -> OutboxRow | None:
        """Returns the message of ours that an incoming message replies to, if there is one."""
        return self._store.outbox.sent_as(bridge, message.reply_to_chat or message.chat, message.reply_to)

    def withdraw(self, rows: Sequence[OutboxRow]) -> bool:
        """Deletes a batch if none of it has been sent or is being sent. Returns whether it did."""
        if any(row.message_id is not None or self._sender.in_flight.get(row.lane) == row.seq for row in rows):
            return False
        self._store.outbox.delete_batch(rows[0].batch)
        self._store.after_commit(partial(discard, rows[0].message.file))
        return True

    async def settle(self, batch: int, patience_s: float) -> list[OutboxRow]:
        """Waits until a batch has been sent, or until it is clear that it will not be in time. Returns its rows."""
        deadline = self._store.clock.steady() + patience_s

        def nothing_to_wait_for() -> bool:
            head = next((row for row in self._store.outbox.batch(batch) if row.state == "queued"), None)
            return head is None or self._bridges[head.bridge].is_down or self.earliest(head) > deadline

        await self._sender.changed.until(nothing_to_wait_for, patience_s)
        return self._store.outbox.batch(batch)

    def earliest(self, row: OutboxRow) -> float:
        """Returns the earliest time at which a queued message can be sent."""
        ahead = self._store.outbox.next_in(row.lane)
        return max(ahead.not_before if ahead else 0, self._sender.paused_until(row.bridge, row.address))
