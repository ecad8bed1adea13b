"""Parses and writes the addresses of Slack chats. An address is the part of a `chat_id` after `slack:`.

`C123` is a channel, `D123` is a direct conversation, and `C123/1700000000.000100` is the thread under the message with
that timestamp. A member's ID, such as `U123`, stands for the direct conversation with them.
"""

import re
from typing import NamedTuple, Self

from channelkit import Rejected, Room

_CHAT = re.compile(r"([CDG][A-Z0-9]+)(?:/(\d+\.\d+))?", re.ASCII)
_USER = re.compile(r"[UW][A-Z0-9]+(@[A-Z0-9]+)?")


def is_user(address: str) -> bool:
    """Returns whether the text is a member's ID: `U123`, or `U123@T456` for a member of another workspace."""
    return bool(_USER.fullmatch(address))


class SlackAddress(NamedTuple):
    """A conversation's ID, with the timestamp of a thread's first message if the address is that of a thread."""

    channel: str
    thread: str = ""

    @classmethod
    def parse(cls, address: str) -> Self:
        """Reads the address of a conversation or a thread. Raises `Rejected` for anything else, even a member's ID."""
        found = _CHAT.fullmatch(address)
        if not found:
            raise Rejected(f"{address} is not a Slack chat: give an ID such as C0123ABC, or C0123ABC/TS for a thread")
        return cls(found[1], found[2] or "")

    @property
    def room(self) -> Room | None:
        """Returns the channel whose rules in access.json apply here and in its threads, or None for a direct chat."""
        return None if self.channel.startswith("D") else Room(self.channel)

    def __str__(self) -> str:
        return f"{self.channel}/{self.thread}" if self.thread else self.channel
