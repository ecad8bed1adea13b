"""Finds our tags in a transcript. Its format is undocumented, so a line that is not understood is skipped."""

import json
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from channelkit.claude.tags import event_ids

READ_AT_ONCE_BYTES = 4 * 1024 * 1024
_INTERRUPTED = "[Request interrupted by user"
_CONTINUED = "Stop hook feedback:"
_BLOCKED = "UserPromptSubmit operation "
_OF_INTEREST = re.compile(
    b"|".join(re.escape(each.encode()) for each in ("event_id=", _INTERRUPTED, _CONTINUED, _BLOCKED))
)


@dataclass(slots=True)
class Reading:
    offset: int
    more: bool = False
    has_failed: bool = False
    """The file may have news that could not be read, as when no descriptor is left."""
    queued: list[str] = field(default_factory=list)
    entered: dict[str, float] = field(default_factory=dict)
    """With the time of each."""
    blocked: list[tuple[list[str], float]] = field(default_factory=list)
    """The tags in each prompt that a hook has blocked, with its time."""
    interrupted_at: float = 0
    continued_at: float = 0


def read(path: str, offset: int, feedback_ends_it_from: float = math.inf) -> Reading:
    """Whole lines only, from `offset` on. A file that cannot be read has no news.

    A `Stop` hook's feedback of that time or later is left, with what follows it, for the next reading.
    """
    reading = Reading(offset)
    try:
        if (size := os.stat(path).st_size) == offset or not os.path.isfile(path):
            return reading
        with open(path, "rb") as file:
            start = reading.offset = file.seek(offset if offset < size else 0)
            # A longer line, such as an image, is taken in pieces, none of which parses.
            while not reading.more and _is_finished(line := file.readline(READ_AT_ONCE_BYTES)):
                if _OF_INTEREST.search(line):
                    _note(line, reading)
                if reading.continued_at >= feedback_ends_it_from:
                    reading.continued_at = 0
                    break
                reading.offset += len(line)
                reading.more = reading.offset - start >= READ_AT_ONCE_BYTES
    except OSError as error:
        reading.has_failed = not isinstance(error, FileNotFoundError)
    return reading


def _is_finished(line: bytes) -> bool:
    return line.endswith(b"\n") or len(line) == READ_AT_ONCE_BYTES


def _note(line: bytes, reading: Reading) -> None:
    try:
        match entry := json.loads(line):
            case {"isSidechain": True} | {"isCompactSummary": True}:
                pass
            case {"type": "queue-operation", "operation": "enqueue", "content": content}:
                reading.queued += _tags(content)
            case {"type": "user", "timestamp": str(), "message": {"content": [{"text": str(text)}]}} if text.startswith(
                _INTERRUPTED
            ):
                reading.interrupted_at = _time_of(entry)
            case {"type": "user", "isMeta": True, "timestamp": str(), "message": {"content": str(text)}} if (
                text.startswith(_CONTINUED)
            ):
                reading.continued_at = _time_of(entry)
            case {"type": "system", "preventContinuation": True, "content": str(text)} if text.startswith(_BLOCKED):
                reading.blocked.append((event_ids(text), _time_of(entry)))
            case {"type": "user", "message": {"content": content}} | {
                "type": "attachment",
                "attachment": {"type": "queued_command", "prompt": content},
            }:
                reading.entered |= dict.fromkeys(_tags(content), _time_of(entry))
    except (ValueError, RecursionError):
        pass


def _time_of(entry: dict[str, Any]) -> float:
    return datetime.fromisoformat(str(entry["timestamp"])).timestamp() if "timestamp" in entry else math.inf


def _tags(content: Any) -> Iterator[str]:
    """Text blocks only: a tag inside a tool result is no evidence."""
    for block in content if isinstance(content, list) else [content]:
        match block:
            case str(text) | {"type": "text", "text": str(text)}:
                yield from event_ids(text)
