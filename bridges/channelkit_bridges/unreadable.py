"""Provides placeholders for the parts of a chat message that a bridge cannot turn into text.

A chat bridge puts a placeholder in the message's text, where Claude reads it. It then passes the message through
`mark_unreadable`, so that the hub tells the sender what Claude could not see.
"""

import re
from dataclasses import replace

from channelkit import Message

PARTLY_UNREADABLE = "(part of this message could not be read)"
"""The placeholder for content that could not be parsed, so that even its kind is unknown."""
_PLACEHOLDER = re.compile(rf"\(([^()\n]{{1,100}}), which this channel cannot show\)|{re.escape(PARTLY_UNREADABLE)}")


def placeholder_for(kind: str) -> str:
    """Returns the placeholder for one kind of content, such as "paid media"."""
    return f"({kind.replace('_', ' ')}, which this channel cannot show)"


def mark_unreadable(message: Message) -> Message:
    """Returns the message with `unreadable` set to the kinds of content that the placeholders in its text name."""
    # The pattern captures no kind for `PARTLY_UNREADABLE`.
    kinds = dict.fromkeys(kind or "a part of it" for kind in _PLACEHOLDER.findall(message.text))
    return replace(message, unreadable=", ".join(kinds)) if kinds else message
