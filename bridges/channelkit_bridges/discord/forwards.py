"""Pairs forwarded messages with the comment that was typed along with them.

Discord's apps send the comment after the forward, as a separate message. The receiver uses this module to give both to
the core as one event.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from channelkit import Message
from channelkit_bridges.discord.contents import as_forwarded
from channelkit_bridges.discord.cursors import time_of
from channelkit_bridges.discord.settings import Json

FORWARD = 1  # This value comes from "Message Reference Types" in Discord's documentation.
# A message counts as the comment if it follows within this time, which is too short to type a new message.
COMMENT_GAP_S = 1.5


def is_forward(raw: Json) -> bool:
    return _nested_field(raw, "message_reference", "type") == FORWARD or bool(raw.get("message_snapshots"))


def first_bundle(upcoming: Iterable[Json]) -> list[Json] | None:
    """Returns the first of the upcoming messages, together with any that must be delivered with it.

    If the first messages are forwards that a comment follows, the result is those forwards and the comment. Otherwise
    it is the first message alone. It is None if the messages run out first, since a comment may still arrive.
    """
    bundle: list[Json] = []
    for raw in upcoming:
        if bundle and not _sent_together(bundle[-1], raw):
            return bundle[:1]
        bundle.append(raw)
        if not is_forward(raw):
            return bundle
    return None


def as_parts(messages: Sequence[Message]) -> list[Message]:
    """Marks forwards and their comment as parts of one event. Any other list of messages is returned unchanged.

    The comment goes first, because it has the mention of the bot. The core examines each part separately, so forwarded
    text can never act as a command.
    """
    if len(messages) < 2 or messages[-1].forwarded:
        return list(messages)
    *forwards, comment = messages
    key = f"comment {comment.id}"
    marked = (replace(each, text=as_forwarded(each.text), mentioned=comment.mentioned) for each in forwards)
    return [replace(each, part_of=key) for each in (comment, *marked)]


def _sent_together(earlier: Json, later: Json) -> bool:
    """Returns whether one author sent both messages, at most `COMMENT_GAP_S` apart."""
    same_author = _nested_field(earlier, "author", "id") == _nested_field(later, "author", "id")
    return same_author and time_of(int(later["id"])) - time_of(int(earlier["id"])) <= COMMENT_GAP_S


def _nested_field(raw: Json, outer: str, key: str) -> object:
    """Returns `raw[outer][key]`, or None if it is missing.

    The message has not been parsed yet, and a malformed one must not stop delivery in its channel.
    """
    return raw[outer].get(key) if isinstance(raw.get(outer), dict) else None
