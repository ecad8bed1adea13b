"""Keeps one bridge's sends within its platform's rate limits."""

from collections import Counter, deque

from channelkit.api.bridge import Limits, Rate
from channelkit.clock import Clock

_EVERY_CHAT = ""


class SendPacer:
    """Delays one bridge's messages, by its declared rate limits and by any pause that its platform has asked for."""

    def __init__(self, clock: Clock, limits: Limits) -> None:
        self._clock = clock
        self._limits = limits
        self._sent: dict[tuple[str, Rate], deque[float]] = {}
        """For each chat, room or the whole bridge, when its latest messages were sent."""
        self._paused_until: dict[str, float] = {}
        self._urgent_waiting: Counter[str] = Counter()

    def pause(self, chat: str | None, until: float) -> None:
        """Stops sending to a chat until that time. None stops every chat."""
        key = chat or _EVERY_CHAT
        self._paused_until[key] = max(until, self._paused_until.get(key, 0))

    def paused_until(self, chat: str) -> float:
        return max(self._paused_until.get(chat, 0), self._paused_until.get(_EVERY_CHAT, 0))

    async def take_turn(self, chat: str, *, room: str, urgent: bool) -> None:
        """Waits until one message may be sent. An urgent one goes before any ordinary one in its chat."""
        rates = (
            (_EVERY_CHAT, self._limits.overall),
            (chat, self._limits.per_chat),
            (room, self._limits.per_room if room else None),
        )
        windows = {
            (key, rate): self._sent.setdefault((key, rate), deque(maxlen=rate.count)) for key, rate in rates if rate
        }
        if urgent:
            self._urgent_waiting[chat] += 1
        try:
            while True:
                free_at = [sent[0] + rate.per_s for (_, rate), sent in windows.items() if len(sent) == rate.count]
                wait_s = max([self.paused_until(chat), *free_at]) - self._clock.steady()
                if wait_s <= 0 and (urgent or not self._urgent_waiting[chat]):
                    break
                await self._clock.sleep(max(wait_s, 0.005))
        finally:
            if urgent:
                self._urgent_waiting[chat] -= 1
        for sent in windows.values():
            sent.append(self._clock.steady())
