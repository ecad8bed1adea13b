"""The IDs that events and digests have in a tag: a letter, and their `seq` in hexadecimal."""

import re

_ID = re.compile(r"([ed])([0-9a-f]{1,15})")


def event_id(seq: int) -> str:
    return f"e{seq:x}"


def digest_id(seq: int) -> str:
    return f"d{seq:x}"


def event_seq(text: str) -> int | None:
    return _seq(text, "e")


def digest_seq(text: str) -> int | None:
    return _seq(text, "d")


def tag_seq(text: str) -> int:
    """Of an event or a digest alike."""
    return event_seq(text) or digest_seq(text) or 0


def _seq(text: str, prefix: str) -> int | None:
    found = _ID.fullmatch(text)
    return int(found[2], 16) if found and found[1] == prefix else None
