"""Event IDs, and reading events back. Works on a read-only connection too."""

import json
import re

from channelkit.api.messages import Event
from channelkit.clock import iso
from channelkit.store.database import Reader, Row

PUSHED_CHARACTERS = 8000
OPEN = "state NOT IN ('seen', 'answered')"
"""Repeat this in a query, and SQLite can use the index of open events."""

_ID = re.compile(r"([ed])([0-9a-f]{1,15})")


def event_id(seq: int) -> str:
    return f"e{seq:x}"


def digest_id(seq: int) -> str:
    return f"d{seq:x}"


def event_seq(text: str) -> int | None:
    return _seq(text, "e")


def digest_seq(text: str) -> int | None:
    return _seq(text, "d")


def _seq(text: str, prefix: str) -> int | None:
    found = _ID.fullmatch(text)
    return int(found[2], 16) if found and found[1] == prefix else None


def chat_id(event: Row) -> str:
    return f"{event['bridge']}:{event['chat'] or event_id(event['seq'])}"


def find(reader: Reader, text: str) -> Row | None:
    return reader.row("SELECT * FROM events WHERE seq = ?", event_seq(text))


def covered_by(reader: Reader, text: str) -> list[int]:
    """The events that an event's or a digest's ID stands for."""
    if seq := event_seq(text):
        return reader.column("SELECT seq FROM events WHERE seq = ?", seq)
    return reader.column("SELECT seq FROM pushes WHERE digest = ? ORDER BY seq", digest_seq(text))


def body(reader: Reader, event: Row) -> tuple[str, str]:
    """The whole content, and the original that it summarises."""
    rest = reader.row("SELECT * FROM bodies WHERE seq = ?", event["seq"]) if event["has_body"] else None
    return (event["head"] + rest["tail"], rest["original"]) if rest else (event["head"], "")


def as_event(reader: Reader, event: Row, *, whole: bool) -> Event:
    replies = reader.column(
        "SELECT text FROM answers JOIN replies ON replies.seq = reply WHERE answers.seq = ? ORDER BY reply",
        event["seq"],
    )
    return Event(
        event_id=event_id(event["seq"]),
        bridge=event["bridge"],
        chat_id=chat_id(event),
        sender=event["sender"],
        user=event["user"],
        message_id=event["message_id"],
        content=body(reader, event)[0] if whole else event["head"],
        state=event["state"],
        ts=iso(event["sent_at"]),
        meta=json.loads(event["meta"]),
        replies=tuple(replies),
    )


def newest(reader: Reader, before: str, limit: int) -> list[Row]:
    below = event_seq(before) or 1 << 62
    return reader.rows("SELECT * FROM events WHERE seq < ? ORDER BY seq DESC LIMIT ?", below, limit)


def counts(reader: Reader) -> dict[str, int]:
    return {row["state"]: row["n"] for row in reader.rows("SELECT * FROM counts")}


def lane_heads(reader: Reader, state: str) -> list[Row]:
    """The oldest event of each lane that has any in an open state. Costs one seek a lane, however long they are."""
    heads: list[Row] = []
    query = f"SELECT * FROM events WHERE {OPEN} AND state = ? AND lane > ? ORDER BY lane, seq LIMIT 1"
    while head := reader.row(query, state, heads[-1]["lane"] if heads else ""):
        heads.append(head)
    return sorted(heads, key=lambda head: head["seq"])


def oldest_waiting_since(reader: Reader) -> float | None:
    heads = lane_heads(reader, "stored") + lane_heads(reader, "pushed")
    return min((head["queued_at"] for head in heads), default=None)
