"""Which topic each recent message is in. Telegram does not say when it reports a reaction, or a reply from outside."""

import contextlib

from channelkit import BoundedDict, Core, Unavailable
from channelkit_bridges.telegram.chats import Address

MOST_KEPT = 5000


class Topics:
    """Saved in a feed, since the core finds a message by its chat and ID, and a topic is part of the chat."""

    def __init__(self, core: Core, bot_id: int) -> None:
        self._core = core
        self._feed = f"topics:{bot_id}"  # A new bot numbers a private chat's messages from 1 again.
        self._topics = BoundedDict[tuple[int, int], int](MOST_KEPT)
        for _, entry in core.read(self._feed, limit=MOST_KEPT):
            self._topics[entry["chat"], entry["message"]] = entry["topic"]

    def address_of(self, chat: int, message_id: int) -> Address:
        return Address(chat, self._topics.get((chat, message_id)))

    async def note(self, address: Address, message_id: int) -> None:
        if not address.topic or (address.chat, message_id) in self._topics:
            return
        self._topics[address.chat, message_id] = address.topic
        # By now the message is stored or sent, and must not be repeated over this.
        with contextlib.suppress(Unavailable):
            await self._core.append(self._feed, {"chat": address.chat, "message": message_id, "topic": address.topic})
