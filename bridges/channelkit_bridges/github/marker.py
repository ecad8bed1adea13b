"""The hidden first line of our posts. They carry the name of the token's owner, whose own comments do trigger."""

import re

_MARKER = re.compile(r"<!-- channelkit (\S+) -->")


def marked(text: str, key: str) -> str:
    """First, since a code block that is left open would show whatever follows it."""
    return f"<!-- channelkit {key} -->\n\n{text}"


def key_of(text: str) -> str:
    """Empty for a comment that is not one of our posts."""
    return found[1] if (found := _MARKER.match(text)) else ""
