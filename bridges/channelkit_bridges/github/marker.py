"""The hidden marker that starts each comment that the github bridge posts.

The bridge posts under the name of the token's owner, so only the marker tells its posts from that person's own
comments. It keeps a post from triggering Claude again, and its key lets a retry find a post that was already made.
"""

import re

_MARKER = re.compile(r"<!-- channelkit (\S+) -->")


def with_marker(text: str, key: str) -> str:
    # The marker goes first, because it would be visible if it came after a code block that is never closed.
    return f"<!-- channelkit {key} -->\n\n{text}"


def marker_key(text: str) -> str:
    """Returns the key in a comment's marker, or "" if the comment is not one of the bridge's posts."""
    match = _MARKER.match(text)
    return match[1] if match else ""
