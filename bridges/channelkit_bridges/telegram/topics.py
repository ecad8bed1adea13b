"""Remembers which topic each recent message is in. A topic is a named thread within a Telegram chat.

The core finds a message by its chat and its ID, and to the core a topic is part of the chat's address. Telegram does
not name the topic when it reports a reaction, or a reply from another topic. So the bridge records the topic of each
message that it receives or sends, and looks it up in those cases.
"""

import contextlib

from channelkit import BoundedDict, Core, Unavailable
from channelkit_bridges.telegram.addresses import TelegramAddress

MOST_KEPT = 5000


class MessageTopics:
    """Maps each recent message to its topic. The entries are saved with `Core.append`, so they survive a restart."""

    def __init__(self, core: Core, bot_id: int) -> None:
        self._core = core
        # Each bot has its own feed, because a new bot numbers a private chat's messages from 1 again.
        self._feed = f"topics:{bot_id}"
        self._topics = BoundedDict[tuple[int, int], int](MOST_KEPT)
        for _, entry in core.read(self._feed, limit=MOST_KEPT):
            self._topics[entry["chat"], entry["message"]] = entry["topic"]

    def address_of(self, chat: int, message_id: int) -> TelegramAddress:
        """Returns the address of a message's chat. It has no topic if none is remembered for the message."""
        return TelegramAddress(chat, self._topics.get((chat, message_id)))

    async def remember(self, address: TelegramAddress, message_id: int) -> None:
        if not address.topic or (address.chat, message_id) in self._topics:
            return
        self._topics[address.chat, message_id] = address.topic
        # By now the message has been stored or sent. A failure to save its topic must not cause it to be repeated.
        with contextlib.suppress(Unavailable):
            await self._core.append(self._feed, {"chat": address.chat, "message": message_id, "topic": address.topic})
