"""Reads a Claude Code transcript, which is a file with one line of JSON for each step of a session.

It looks for channelkit's events, to learn which ones Claude has read. It also looks for three things that no hook
reports: an Esc, a prompt that another hook blocked, and a turn that another hook made go on. The format is
undocumented, so a line that is not understood is skipped.
"""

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
class TranscriptFindings:
    """What was found in one stretch of a transcript. A tag is an event's or an overview's ID, and times are the
    machine's.
    """

    offset: int
    """Where the next reading should start."""
    more: bool = False
    """True if the reading stopped at its size limit, so there may be more."""
    has_failed: bool = False
    """True if the file could not be read, as when no file descriptor is left."""
    queued: list[str] = field(default_factory=list)
    """The tags that Claude Code has put into its queue of prompts."""
    entered: dict[str, float] = field(default_factory=dict)
    """The tags that Claude has read, each with its time."""
    blocked: list[tuple[list[str], float]] = field(default_factory=list)
    """The tags in each prompt that a hook has blocked, with its time."""
    interrupted_at: float = 0
    """When the user last pressed Esc."""
    continued_at: float = 0
    """When a `Stop` hook last made the turn go on."""


def read(path: str, offset: int, feedback_ends_it_from: float = math.inf) -> TranscriptFindings:
    """Reads whole lines from `offset` on. A file that cannot be read gives an empty reading.

    If a `Stop` hook's feedback is dated `feedback_ends_it_from` or later, the reading stops before it. That line and
    all that follows are left for the next reading.
    """
    reading = TranscriptFindings(offset)
    try:
        size = os.stat(path).st_size
        if size == offset or not os.path.isfile(path):
            return reading
        with open(path, "rb") as file:
            # A file that is shorter than the offset has been replaced, and is read from its start.
            start = reading.offset = file.seek(offset if offset < size else 0)
            while not reading.more:
                # A longer line, such as one with an image, is taken in pieces. None of those parses.
                line = file.readline(READ_AT_ONCE_BYTES)
                if not _is_finished(line):
                    break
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


def _note(line: bytes, reading: TranscriptFindings) -> None:
    """Adds whatever one line shows to the reading."""
    try:
        entry = json.loads(line)
        match entry:
            # These lines are a subagent's, or a summary of earlier turns.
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
    """Yields the tags in a message's text blocks. A tag inside a tool's result is no evidence that it was pushed."""
    for block in content if isinstance(content, list) else [content]:
        match block:
            case str(text) | {"type": "text", "text": str(text)}:
                yield from event_ids(text)
