"""Finds the Telegram messages that a person sent as one, so that Claude gets them as one event.

Telegram delivers three things as several messages: a paste that is too long for one, an album, and a comment with the
messages that it forwards. `UpdateReader` passes each batch of new messages through `PartJoiner`, which gives such parts
the same `part_of` key. The core then merges them.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from channelkit import BoundedDict, Message
from channelkit_bridges.telegram import formatting
from channelkit_bridges.telegram.entities import LONGEST_TEXT_UNITS, utf16_length
from channelkit_bridges.telegram.settings import Json

# Clients cut a long paste at a break in the text, so even a piece well short of the limit may have more after it.
SHORTEST_PIECE_UNITS = LONGEST_TEXT_UNITS // 2
# These are the longest gaps between two parts. They are measured by Telegram's own dates, which are whole seconds, so
# that a backlog is grouped as it was written.
PASTE_GAP_S = 2
FORWARD_GAP_S = 1
MOST_SERIES_KEPT = 1000

# A series is looked up by its album, or else by its kind, its chat and its sender.
_SeriesId = tuple[str, ...]


class _Series(NamedTuple):
    """A paste, an album or a comment that later messages may still be part of."""

    key: str
    """The `part_of` value that its messages share."""
    last_at: float
    """The time from which the gap to the next part is measured."""
    first_id: int
    mentioned: bool = False


def may_be_comment(update: Json) -> bool:
    """Returns whether the update is a text that could turn out to be the comment on a forward.

    A client sends the comment before the forward, as an ordinary message. A command with nothing after it does not
    count, so that it is never delayed.
    """
    message = update.get("message")
    if not isinstance(message, dict) or "forward_origin" in message or "via_bot" in message:
        return False
    text = message.get("text")
    return isinstance(text, str) and not re.fullmatch(r"/\w+(@\w+)?", text)


class PartJoiner:
    """Marks the messages that belong together. It remembers recent series, since one can span several polls."""

    def __init__(self) -> None:
        self._series = BoundedDict[_SeriesId, _Series](MOST_SERIES_KEPT)

    def join(self, batch: Sequence[tuple[Json, Message]]) -> list[Message]:
        """Takes each new message with its raw update, and returns the messages in order, with `part_of` set."""
        messages = [self._join_album_or_paste(update["message"], message) for update, message in batch]
        # A mention in one part counts for all. An album of documents has its caption, and so its mention, on the last.
        mentioning = {each.part_of for each in messages if each.mentioned} - {""}
        messages = [replace(each, mentioned=True) if each.part_of in mentioning else each for each in messages]
        # For each chat and sender, this holds the index of their latest message if a forward could still follow it.
        possible_comments: dict[_SeriesId, int] = {}
        for index, (update, message) in enumerate(batch):
            series_id = ("comment", message.chat, message.sender)
            comment_index = possible_comments.pop(series_id, None)
            if "forward_origin" not in update["message"]:
                self._series.pop(series_id, None)
                if may_be_comment(update):
                    possible_comments[series_id] = index
                continue
            if comment_index is not None and _gap_s(messages[comment_index], message) <= FORWARD_GAP_S:
                comment = messages[comment_index]
                key = comment.part_of or f"comment {comment.id}"
                messages[comment_index] = replace(comment, part_of=key)
                self._save(series_id, key, comment)
            messages[index] = self._join_forward(series_id, messages[index])
        return messages

    def _join_album_or_paste(self, raw: Json, message: Message) -> Message:
        """Returns the message with `part_of` set if it is in an album or a long paste, and unchanged otherwise."""
        series = None
        album = raw.get("media_group_id")
        if album:
            key = f"album {album}"
            series = self._series.get((key,)) or self._save((key,), key, message)
        elif "text" in raw:
            series_id = ("paste", message.chat, message.sender, str("forward_origin" in raw))
            series = self._continued_by(series_id, message, PASTE_GAP_S)
            if utf16_length(raw["text"]) >= SHORTEST_PIECE_UNITS:
                series = self._save(series_id, series.key if series else f"paste {message.id}", message, series)
        if not series:
            return message
        # In a reply, every part quotes the same message. Only the first part keeps that message's files.
        quoted_files = message.reply_to_attachments if series.first_id == int(message.id) else ()
        return replace(message, part_of=series.key, reply_to_attachments=quoted_files)

    def _join_forward(self, series_id: _SeriesId, forward: Message) -> Message:
        """Returns the forward as a part of the comment that came just before it, or unchanged if none did.

        The merged event will not be marked as forwarded, so the forwarded text is quoted under a line that says so.
        """
        comment = self._continued_by(series_id, forward, FORWARD_GAP_S)
        if not comment or comment.first_id > int(forward.id):
            return forward
        self._series[series_id] = comment._replace(last_at=forward.sent_at or 0)
        origin = " ".join(str(forward.meta.get("forwarded_from") or "someone").split())
        text = f"(forwarded from {origin})\n{formatting.quoted(forward.text)}".rstrip()
        return replace(forward, text=text, part_of=comment.key, mentioned=forward.mentioned or comment.mentioned)

    def _continued_by(self, series_id: _SeriesId, message: Message, gap_s: float) -> _Series | None:
        """Returns the series if the message was sent within `gap_s` of it, and None otherwise."""
        series = self._series.get(series_id)
        return series if series and abs((message.sent_at or 0) - series.last_at) <= gap_s else None

    def _save(self, series_id: _SeriesId, key: str, message: Message, earlier: _Series | None = None) -> _Series:
        """Saves and returns a series that starts with the message, or that extends `earlier` by it."""
        first_id = earlier.first_id if earlier else int(message.id)
        self._series[series_id] = _Series(key, message.sent_at or 0, first_id, message.mentioned)
        return self._series[series_id]


def _gap_s(earlier: Message, later: Message) -> float:
    return abs((later.sent_at or 0) - (earlier.sent_at or 0))
