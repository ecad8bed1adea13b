"""A forward and its comment. Discord's apps send the comment after it, as a message of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from channelkit import Message
from channelkit_bridges.discord.contents import as_forwarded
from channelkit_bridges.discord.cursors import time_of
from channelkit_bridges.discord.settings import Json

FORWARD = 1  # "Message Reference Types", in Discord's documentation
# Too short for a person to have typed another message.
COMMENT_GAP_S = 1.5


def is_forward(raw: Json) -> bool:
    return _inner(raw, "message_reference", "type") == FORWARD or bool(raw.get("message_snapshots"))


def first_bundle(upcoming: Iterable[Json]) -> list[Json] | None:
    """The first message, or the forwards that start there with their comment. None if that may yet come."""
    run: list[Json] = []
    for raw in upcoming:
        if run and not _follows(run[-1], raw):
            return run[:1]
        run.append(raw)
        if not is_forward(raw):
            return run
    return None


def as_parts(messages: Sequence[Message]) -> list[Message]:
    """The comment goes first, since it has the mention. Each part is judged alone, so a forward commands nothing."""
    if len(messages) < 2 or messages[-1].forwarded:
        return list(messages)
    *forwards, comment = messages
    key = f"comment {comment.id}"
    marked = (replace(each, text=as_forwarded(each.text), mentioned=comment.mentioned) for each in forwards)
    return [replace(each, part_of=key) for each in (comment, *marked)]


def _follows(earlier: Json, later: Json) -> bool:
    same_author = _inner(earlier, "author", "id") == _inner(later, "author", "id")
    return same_author and time_of(int(later["id"])) - time_of(int(earlier["id"])) <= COMMENT_GAP_S


def _inner(raw: Json, outer: str, key: str) -> object:
    """These messages have not been read yet, and one of an odd shape must not stop its channel."""
    return raw[outer].get(key) if isinstance(raw.get(outer), dict) else None
