"""A chat's address: `111`, `-1001234` or, with a topic, `-1001234/55`."""

import re
from typing import NamedTuple

from channelkit import Core, Misconfigured, Rejected, Room

# Telegram refuses this ID, and posts to General when there is none (tdlib/telegram-bot-api, issue 447).
GENERAL_TOPIC = 1


class Address(NamedTuple):
    chat: int
    topic: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Address":
        if not (found := re.fullmatch(r"(-?[1-9]\d{0,15})(?:/([1-9]\d{0,9}))?", text, re.ASCII)):
            raise Rejected(f"{text[:40]!r} is not a Telegram chat: use its number, then /TOPIC for a topic")
        topic = int(found[2] or GENERAL_TOPIC)
        return cls(int(found[1]), None if topic == GENERAL_TOPIC else topic)

    def __str__(self) -> str:
        return f"{self.chat}/{self.topic}" if self.topic else str(self.chat)

    @property
    def room(self) -> Room | None:
        """A private chat has its user's ID, and only those are positive."""
        return Room(str(self), str(self.chat) if self.topic else "") if self.chat < 0 else None

    def current(self, core: Core) -> "Address":
        """Where the chat is now, if the group has become a supergroup."""
        return self._replace(chat=core.recall(f"moved:{self.chat}", self.chat))


async def follow_upgrade(core: Core, old: int, new: int) -> None:
    """Raises `Rejected`, and tells `status`, when access.json cannot be changed."""
    if str(old) in core.rooms():
        await core.remember(f"moved:{old}", new)
        try:
            await core.move_room(str(old), str(new))
        except Misconfigured as failure:
            core.report(str(failure), topic=f"unlisted {new}")
            raise Rejected(str(failure)) from None
