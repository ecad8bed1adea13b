"""What a person sees while waiting for an answer: typing while Claude has the message, and one notice if not."""

import contextlib
from typing import cast

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Types
from channelkit.api.errors import Unavailable
from channelkit.delivery.waits import Kind, Wait, Waits
from channelkit.outbound.outbox import Outbox
from channelkit.store.event_rows import Attention, EventRow
from channelkit.store.store import Store
from channelkit.tasks import Tasks

WAITING_S = 3
UNSEEN_S = 30
UNANSWERED_S = 120
LONGEST_TYPING_S = 600
TICK_S = 0.25


class WaitNotices:
    def __init__(self, store: Store, bridges: Bridges, waits: Waits, outbox: Outbox, tasks: Tasks) -> None:
        self._store = store
        self._clock = store.clock
        self._bridges = bridges
        self._waits = waits
        self._outbox = outbox
        self._tasks = tasks
        self._typing_until: dict[tuple[str, str], float] = {}

    async def run(self) -> None:
        while True:
            busy = True
            with contextlib.suppress(Unavailable):
                busy = await self._store.commit(self._look)
            if not busy:
                await self._store.committed.wait(30)
            await self._clock.sleep(TICK_S)

    def _look(self) -> bool:
        """Returns whether anything may fall due without a change in the store."""
        chats = self._store.events.watched_chats()
        busy = False
        watched = {(chat.bridge, chat.chat) for chat in chats}
        self._typing_until = {key: until for key, until in self._typing_until.items() if key in watched}
        for chat in chats:
            if (handle := self._bridges.get(chat.bridge)) and handle.bound:
                if (last := self._store.events.get(chat.last_abandoned)) and (why := self._waits.why(last)):
                    how = f"did not reach Claude: {why.reason}" if last.given_up else "expired before Claude saw them"
                    given_up = f"{chat.abandoned} of your messages {how}."
                    self._outbox.notify(handle, chat.chat, f"{given_up} Send again what still matters.")
                    self._store.events.stop_watching_chat(chat.bridge, chat.chat, ["expired", "unconfirmed"])
                for seq, attend in ((chat.unseen, self._attend_unseen), (chat.seen, self._attend_seen)):
                    if event := self._store.events.get(seq):
                        busy |= attend(handle, event)
        return busy

    def _attend_unseen(self, handle: BridgeHandle, event: EventRow) -> bool:
        now = self._clock.steady()
        if event.state == "stored" and event.attention is Attention.TOLD:
            return False
        why = self._waits.why(event)
        assert why
        if event.state == "stored":
            if now - event.queued_at >= (UNSEEN_S if why.kind is Kind.PASSING else WAITING_S):
                self._tell(handle, event, _waiting(why, may_stop=event.sender in gate.last_known_approvers(handle)))
            return True
        if now - (event.pushed_at or 0) < UNSEEN_S:
            self._type(handle, event.chat)
            return True
        if why.kind is Kind.UNREAD:
            self._tell(handle, event, f"Claude has not seen your message yet: {why.reason}. The message is kept.")
        return False

    def _attend_seen(self, handle: BridgeHandle, event: EventRow) -> bool:
        if reason := self._waits.why_unanswered(event, UNANSWERED_S):
            self._outbox.notify(handle, event.chat, f"Your message was seen, but not replied to here: {reason}.")
            self._store.events.stop_watching_chat(event.bridge, event.chat, ["seen"])
        elif self._clock.steady() - (event.seen_at or 0) < LONGEST_TYPING_S:
            self._type(handle, event.chat)
            return True
        return False

    def _tell(self, handle: BridgeHandle, event: EventRow, text: str) -> None:
        if event.attention is Attention.AWAITED:
            self._store.events.mark_told(event.bridge, event.chat)
            self._outbox.notify(handle, event.chat, text)

    def _type(self, handle: BridgeHandle, chat: str) -> None:
        now = self._clock.steady()
        if handle.has(Types) and handle.phase == "running" and now >= self._typing_until.get((handle.name, chat), 0):
            self._typing_until[handle.name, chat] = now + handle.bridge.limits.typing_s * 0.7
            self._tasks.spawn(self._show_typing(handle, chat))

    async def _show_typing(self, handle: BridgeHandle, chat: str) -> None:
        with contextlib.suppress(Exception):
            async with self._clock.timeout(handle.bridge.limits.typing_s):
                await cast(Types, handle.bridge).typing(chat)


def _waiting(why: Wait, *, may_stop: bool) -> str:
    if why.kind is not Kind.BUSY:
        return (
            f"Your message is waiting: {why if may_stop else why.reason}. It is kept, and goes to Claude once it can."
        )
    ways = "/now puts it into the running turn" + ", and /stop ends that turn" * may_stop
    return f"{why.reason}. Your message is waiting, and goes when this turn ends. {ways}."
