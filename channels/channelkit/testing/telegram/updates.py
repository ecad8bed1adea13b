"""Holds the queue of updates that the fake Telegram hands out through `getUpdates`.

As in Telegram, an update stays queued until it expires or a poll passes an offset above its ID.
"""

from collections import deque
from itertools import islice

from channelkit.clock import Clock, Signal
from channelkit.testing.telegram.faults import Json, TelegramFault, TelegramRefusal

LONGEST_POLL_S = 50
MOST_PER_POLL = 100
MESSAGES_KEPT_S = 86400
TAPS_KEPT_S = 150
# A bot gets these kinds of update only if it names them in `allowed_updates`.
ON_REQUEST_ONLY = ("message_reaction", "message_reaction_count", "chat_member")


class UpdateQueue:
    """One bot's unconfirmed updates. Its length is their number."""

    def __init__(self, clock: Clock) -> None:
        self.next_id = 5000
        """The ID of the next update. Telegram picks it at random after a week without updates, and so may a test."""
        self.polls = 0
        self.waiting = 0
        """How many polls are open now."""
        self.overlaps = 0
        """How many polls began while another was open, and so ended that one with an HTTP 409."""
        self._clock = clock
        self._changed = Signal(clock)
        self._pending: deque[tuple[Json, float]] = deque()
        """Each unconfirmed update, with the time at which it expires."""
        self._allowed: list[str] = []

    def __len__(self) -> int:
        return len(self._pending)

    def add(self, kind: str, body: object) -> Json:
        """Returns a new update, which is queued only if the bot wants updates of its kind."""
        update = {"update_id": self.next_id, kind: body}
        is_wanted = kind in self._allowed if self._allowed else kind not in ON_REQUEST_ONLY
        if is_wanted:
            self.next_id += 1
            kept_s = TAPS_KEPT_S if kind == "callback_query" else MESSAGES_KEPT_S
            self._pending.append((update, self._clock.now() + kept_s))
            self._changed.fire()
        return update

    def is_pending(self, update: Json) -> bool:
        return any(each is update for each, _ in self._pending)

    async def poll(self, fields: Json) -> list[Json]:
        """Drops the updates below the request's offset, and returns the rest, waiting for one if there is none.

        A newer poll ends this one with an HTTP 409.
        """
        self.polls += 1
        if self.waiting:
            self.overlaps += 1
        this_poll = self.polls
        self._changed.fire()
        self._allowed = fields.get("allowed_updates", self._allowed)
        offset = int(fields.get("offset", 0))
        now = self._clock.now()
        kept = [(update, expiry) for update, expiry in self._pending if update["update_id"] >= offset and expiry > now]
        self._pending = deque(kept[offset:] if offset < 0 else kept)
        self.waiting += 1
        try:
            timeout_s = min(float(fields.get("timeout", 0)), LONGEST_POLL_S)
            await self._changed.until(lambda: self._pending or self.polls != this_poll, timeout_s)
        finally:
            self.waiting -= 1
        if self.polls != this_poll:
            raise TelegramRefusal(TelegramFault.conflict())
        limit = min(max(int(fields.get("limit", MOST_PER_POLL)), 1), MOST_PER_POLL)
        return [update for update, _ in islice(self._pending, limit)]
