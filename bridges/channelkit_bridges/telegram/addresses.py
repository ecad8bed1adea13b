"""Parses and writes the addresses of Telegram chats, and follows a group that becomes a supergroup.

An address is the part of a `chat_id` after `telegram:`. It is `111` for a private chat, `-1001234` for a group, and
`-1001234/55` for a topic in that group.
"""

import re
from typing import NamedTuple

from channelkit import Core, Misconfigured, Rejected, Room

# This is the ID of a forum's General topic. Telegram refuses it in a request, and posts to General when no topic is
# given (tdlib/telegram-bot-api, issue 447).
GENERAL_TOPIC = 1


class TelegramAddress(NamedTuple):
    """A chat's ID, with a topic's ID if the address is that of a topic other than General."""

    chat: int
    topic: int | None = None

    @classmethod
    def parse(cls, text: str) -> "TelegramAddress":
        """Reads an address such as `-1001234/55`. Raises `Rejected` if the text is not one."""
        found = re.fullmatch(r"(-?[1-9]\d{0,15})(?:/([1-9]\d{0,9}))?", text, re.ASCII)
        if not found:
            raise Rejected(f"{text[:40]!r} is not a Telegram chat: give an ID such as 111, or -1001234/55 for a topic")
        topic = int(found[2] or GENERAL_TOPIC)
        return cls(int(found[1]), None if topic == GENERAL_TOPIC else topic)

    def __str__(self) -> str:
        return f"{self.chat}/{self.topic}" if self.topic else str(self.chat)

    @property
    def room(self) -> Room | None:
        """Returns the group or topic as access.json names it, or None for a private chat."""
        if self.chat >= 0:  # A private chat has its user's ID. The IDs of groups are negative.
            return None
        return Room(str(self), parent=str(self.chat) if self.topic else "")

    def current(self, core: Core) -> "TelegramAddress":
        """Returns the address of the supergroup that this group has become, or the same address if it has not."""
        return self._replace(chat=core.recall(f"moved:{self.chat}", self.chat))


async def follow_upgrade(core: Core, old: int, new: int) -> None:
    """Moves an allowed group's access rules to the supergroup that it has become, and saves the new ID.

    Nothing happens if the old group is not allowed. If access.json cannot be changed, this shows the problem in
    `channelkit status` and raises `Rejected`.
    """
    if str(old) in core.rooms():
        await core.remember(f"moved:{old}", new)
        try:
            await core.move_room(str(old), str(new))
        except Misconfigured as failure:
            core.report(str(failure), topic=f"unlisted {new}")
            raise Rejected(str(failure)) from None
