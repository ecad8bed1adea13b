"""What a person sees while waiting for an answer: typing while Claude has the message, and one notice if not."""

import contextlib
from typing import cast

from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Types
from channelkit.api.errors import Unavailable
from channelkit.delivery.choosing import choose_for, why_no_session
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Session, Sessions
from channelkit.store.events import Attention, EventRow
from channelkit.store.store import Store
from channelkit.tasks import Tasks

WAITING_S = 3
UNSEEN_S = 30
UNANSWERED_S = 120
LONGEST_TYPING_S = 600
TICK_S = 0.25


class WaitNotices:
    def __init__(self, store: Store, bridges: Bridges, sessions: Sessions, outbox: Outbox, tasks: Tasks) -> None:
        self._store = store
        self._clock = store.clock
        self._bridges = bridges
        self._sessions = sessions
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
                if chat.abandoned:
                    given_up = f"{chat.abandoned} of your messages expired before Claude saw them."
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
        if event.state == "stored":
            coming = choose_for(self._store, self._sessions, event)
            if now - event.queued_at >= (UNSEEN_S if coming else WAITING_S):
                why = why_no_session(self._store, self._sessions, event) if not coming else "the session is not reading"
                self._tell(
                    handle, event, f"Your message is waiting: {why}. It is kept, and goes to Claude once it can."
                )
            return True
        if now - (event.pushed_at or 0) < UNSEEN_S:
            self._type(handle, event.chat)
            return True
        if session := self._sessions.get(event.holder):
            self._tell(handle, event, f"Claude has not seen your message yet: {self._why_unseen(session, event)}")
        return False

    def _attend_seen(self, handle: BridgeHandle, event: EventRow) -> bool:
        now = self._clock.steady()
        session = self._sessions.get(event.holder)
        working = session is not None and session.turn.is_running(now)
        age_s = now - (event.seen_at or 0)
        if age_s < (LONGEST_TYPING_S if working else UNANSWERED_S):
            self._type(handle, event.chat)
            return True
        if not working:
            self._tell(
                handle,
                event,
                "Claude has seen your message but not replied here. "
                "It may still be working, or may have answered in the terminal.",
            )
        self._store.events.stop_watching_chat(event.bridge, event.chat, ["seen"])
        return False

    def _why_unseen(self, session: Session, event: EventRow) -> str:
        if self._store.pushes.is_queued(event.seq, session.seq) or session.turn.is_running(self._clock.steady()):
            return f"the session “{session.name}” is busy. The message is kept."
        return (
            f"the session “{session.name}” has not picked it up. It is kept, and goes to the next session that listens."
        )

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
