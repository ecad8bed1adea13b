"""Shows a chat that Claude is typing, for as long as Claude has its message and an answer may be coming."""

import contextlib
from typing import cast

from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Types
from channelkit.background import Background
from channelkit.delivery.waits import MESSAGE_UNANSWERED_S, UNSEEN_S, Waits
from channelkit.schedule import NEVER
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store

LONGEST_TYPING_S = 600
RENEWED_AFTER = 0.7
"""The indicator is shown again once this share of its lifetime has passed."""


class TypingIndicator:
    """Keeps the typing indicator going in each chat whose bridge has one."""

    def __init__(self, store: Store, bridges: Bridges, waits: Waits, background: Background) -> None:
        self._store = store
        self._bridges = bridges
        self._waits = waits
        self._background = background
        self._renew_at: dict[str, float] = {}
        """For each chat that shows the indicator, when to show it again."""

    def review(self) -> float:
        """Shows the indicator wherever that is due. The hub's schedule calls this, and it returns when it is
        next due.
        """
        now = self._store.clock.steady()
        earlier = self._renew_at
        self._renew_at = {}
        for message in filter(self._is_being_answered, self._store.events.awaited_in_chats()):
            handle = self._bridges.get(message.bridge)
            if handle and handle.has(Types) and handle.phase == "running" and message.chat_id not in self._renew_at:
                self._renew_at[message.chat_id] = earlier.get(message.chat_id, now)
                if self._renew_at[message.chat_id] <= now:
                    self._renew_at[message.chat_id] = now + handle.bridge.limits.typing_s * RENEWED_AFTER
                    self._background.spawn(self._show(handle, message.chat))
        return min(self._renew_at.values(), default=NEVER)

    def _is_being_answered(self, message: EventRow) -> bool:
        now = self._store.clock.steady()
        if message.state == "pushed":
            return now < (message.pushed_at or 0) + UNSEEN_S
        gives_up_at = min(
            self._waits.answer_due_by(message, MESSAGE_UNANSWERED_S), (message.seen_at or 0) + LONGEST_TYPING_S
        )
        return now < gives_up_at

    async def _show(self, handle: BridgeHandle, chat: str) -> None:
        with contextlib.suppress(Exception):
            async with self._store.clock.timeout(handle.bridge.limits.typing_s):
                await cast(Types, handle.bridge).typing(chat)
