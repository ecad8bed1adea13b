"""Converts between a row's `seq` and the ID that Claude and people see.

An event's ID is `e` and its `seq` in hexadecimal. The ID of an overview of many alerts starts with `d` instead. A tag
is either kind of ID. People type the IDs of incidents and tasks, so those are `i` or `t` and a short number. The
functions that read an ID return None if the text is not one.
"""

import re

_ID = re.compile(r"([ed])([0-9a-f]{1,15})")
_TASK_ID = re.compile(r"[tT]([0-9]{1,15})")
_INCIDENT_ID = re.compile(r"[iI]([0-9]{1,15})")


def event_id(seq: int) -> str:
    return f"e{seq:x}"


def overview_id(seq: int) -> str:
    return f"d{seq:x}"


def incident_id(number: int) -> str:
    return f"i{number}"


def incident_number(text: str) -> int | None:
    found = _INCIDENT_ID.fullmatch(text)
    return int(found[1]) if found else None


def task_id(number: int) -> str:
    return f"t{number}"


def task_number(text: str) -> int | None:
    found = _TASK_ID.fullmatch(text)
    return int(found[1]) if found else None


def event_seq(text: str) -> int | None:
    return _seq(text, "e")


def overview_seq(text: str) -> int | None:
    return _seq(text, "d")


def tag_seq(text: str) -> int:
    """Returns the `seq` in either kind of ID, or 0 if the text is neither."""
    return event_seq(text) or overview_seq(text) or 0


def _seq(text: str, prefix: str) -> int | None:
    found = _ID.fullmatch(text)
    return int(found[2], 16) if found and found[1] == prefix else None
