"""Records how far each channel has been read, so that the receiver can fetch missed messages after an outage.

A position is a message ID. Discord's IDs, which it calls snowflakes, contain a timestamp, so they rise with time across
all channels.
"""

import asyncio
from typing import NoReturn

from channelkit import Core, Unavailable

EPOCH_MS = 1_420_070_400_000  # These two values come from "Snowflakes" in Discord's documentation.
TIME_SHIFT = 22
SAVE_EVERY_S = 1


def time_of(snowflake: int) -> float:
    """Returns the Unix time at which an ID was created."""
    return ((snowflake >> TIME_SHIFT) + EPOCH_MS) / 1000


class ChannelCursors:
    """Holds a read position, or cursor, for each channel, and one default position, `floor`, for all other channels.

    Every message up to a channel's position has been handled. The floor makes it possible to find a thread that was
    started, or a first direct message that was sent, while the bridge was offline.

    The cursors and the floor are saved as one value, so any saved copy is consistent. An out-of-date copy only causes a
    few messages to be fetched again.
    """

    def __init__(self, core: Core, bot: str) -> None:
        self._core = core
        self._key = f"cursors:{bot}"
        saved = core.recall(self._key)
        self.first_start = saved is None
        """True if this bot had no saved positions. `ChannelScan` clears it once it has set the first ones."""
        self.floor: int = saved["floor"] if saved else (int(core.now() * 1000) - EPOCH_MS) << TIME_SHIFT
        self._positions: dict[str, int] = saved["channels"] if saved else {}
        self._changed = asyncio.Event()
        self._changed.set()

    def __contains__(self, channel: str) -> bool:
        return channel in self._positions

    def channels(self) -> list[str]:
        return list(self._positions)

    def position(self, channel: str) -> int:
        return self._positions.get(channel, self.floor)

    def set_if_missing(self, channel: str, position: int) -> None:
        """Gives a channel a cursor unless it has one, so that the floor can rise past the channel's unread messages."""
        self._positions.setdefault(channel, position)
        self._changed.set()

    def advance(self, channel: str, message: int) -> None:
        """Moves a channel's cursor up to a message that has been handled. It never moves a cursor back."""
        self._positions[channel] = max(self._positions.get(channel, 0), message)
        self._changed.set()

    def drop(self, channel: str) -> None:
        """Removes a channel's cursor, so that the floor applies to it."""
        self._positions.pop(channel, None)
        self._changed.set()

    def set_floor(self, message: int) -> None:
        self.floor = message
        self._changed.set()

    async def keep_saved(self) -> NoReturn:
        """Saves the positions whenever they change, at most once in `SAVE_EVERY_S`. It runs until it is cancelled."""
        while True:
            await self._changed.wait()
            await self.save()
            await self._core.sleep(SAVE_EVERY_S)

    async def save(self) -> None:
        """Saves the positions. If the store is unavailable, `keep_saved` tries again."""
        self._changed.clear()
        try:
            await self._core.remember(self._key, {"floor": self.floor, "channels": self._positions})
        except Unavailable:
            self._changed.set()
