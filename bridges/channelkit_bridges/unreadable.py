"""Stand-ins for what a bridge cannot translate. Claude reads them, and the core tells the sender."""

import re
from dataclasses import replace

from channelkit import Message

PARTLY_UNREADABLE = "(part of this message could not be read)"
_STAND_IN = re.compile(rf"\(([^()\n]{{1,100}}), which this channel cannot show\)|{re.escape(PARTLY_UNREADABLE)}")


def placeholder_for(kind: str) -> str:
    return f"({kind.replace('_', ' ')}, which this channel cannot show)"


def mark_unreadable(message: Message) -> Message:
    kinds = dict.fromkeys(each or "a part of it" for each in _STAND_IN.findall(message.text))
    return replace(message, unreadable=", ".join(kinds)) if kinds else message
