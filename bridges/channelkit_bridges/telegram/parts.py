"""Finds the messages that a person sent as one: a long paste, an album, a comment and what it forwards."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from channelkit import BoundedDict, Message
from channelkit_bridges.telegram import formatting
from channelkit_bridges.telegram.entities import LONGEST_TEXT_UNITS, units
from channelkit_bridges.telegram.settings import Json

# Clients cut a long paste at a break, so a piece with more behind it can be well short of the limit.
SHORTEST_PIECE_UNITS = LONGEST_TEXT_UNITS // 2
# By Telegram's own dates, which are whole seconds, so that a backlog is grouped as it was written.
PASTE_GAP_S = 2
FORWARD_GAP_S = 1
MOST_KEPT = 1000


class _Lead(NamedTuple):
    """A message that later ones may continue."""

    key: str
    at: float
    id: int
    mentioned: bool = False


def may_be_comment(update: Json) -> bool:
    """A client sends the comment first, as a message like any other. A bare command is not worth waiting for."""
    message = update.get("message")
    if not isinstance(message, dict) or "forward_origin" in message or "via_bot" in message:
        return False
    return isinstance(text := message.get("text"), str) and not re.fullmatch(r"/\w+(@\w+)?", text)


class Parts:
    def __init__(self) -> None:
        self._leads = BoundedDict[tuple[str, ...], _Lead](MOST_KEPT)

    def join(self, batch: Sequence[tuple[Json, Message]]) -> list[Message]:
        """Takes each new message with its update, and sets `part_of`."""
        messages = [self._as_piece(update["message"], message) for update, message in batch]
        # An album of documents has its caption, and so its mention, on the last part.
        called = {each.part_of for each in messages if each.mentioned} - {""}
        messages = [replace(each, mentioned=True) if each.part_of in called else each for each in messages]
        comments: dict[tuple[str, ...], int] = {}
        for index, (update, message) in enumerate(batch):
            writer = ("comment", message.chat, message.sender)
            if "forward_origin" not in update["message"]:
                comments.pop(writer, None)
                self._leads.pop(writer, None)
                comments |= {writer: index} if may_be_comment(update) else {}
                continue
            if (at := comments.pop(writer, None)) is not None and _gap_s(messages[at], message) <= FORWARD_GAP_S:
                key = messages[at].part_of or f"comment {messages[at].id}"
                messages[at] = replace(messages[at], part_of=key)
                self._lead(writer, key, messages[at])
            messages[index] = self._under_comment(writer, messages[index])
        return messages

    def _as_piece(self, raw: Json, message: Message) -> Message:
        if album := raw.get("media_group_id"):
            key = f"album {album}"
            first = self._leads.get((key,)) or self._lead((key,), key, message)
        else:
            if "text" not in raw:
                return message
            writer = ("paste", message.chat, message.sender, str("forward_origin" in raw))
            lead = self._recent(writer, message, PASTE_GAP_S)
            if units(raw["text"]) >= SHORTEST_PIECE_UNITS:
                lead = self._lead(writer, lead.key if lead else f"paste {message.id}", message, lead)
            if not lead:
                return message
            first = lead
        # Every part repeats the quote.
        quoted = message.reply_to_attachments if first.id == int(message.id) else ()
        return replace(message, part_of=first.key, reply_to_attachments=quoted)

    def _under_comment(self, writer: tuple[str, ...], forward: Message) -> Message:
        """The event will not be marked as forwarded, so its text shows which part is."""
        comment = self._recent(writer, forward, FORWARD_GAP_S)
        if not comment or comment.id > int(forward.id):
            return forward
        self._leads[writer] = comment._replace(at=forward.sent_at or 0)
        origin = " ".join(str(forward.meta.get("forwarded_from") or "someone").split())
        text = f"(forwarded from {origin})\n{formatting.quoted(forward.text)}".rstrip()
        return replace(forward, text=text, part_of=comment.key, mentioned=forward.mentioned or comment.mentioned)

    def _recent(self, writer: tuple[str, ...], message: Message, gap_s: float) -> _Lead | None:
        lead = self._leads.get(writer)
        return lead if lead and abs((message.sent_at or 0) - lead.at) <= gap_s else None

    def _lead(self, writer: tuple[str, ...], key: str, message: Message, earlier: _Lead | None = None) -> _Lead:
        first = earlier.id if earlier else int(message.id)
        self._leads[writer] = _Lead(key, message.sent_at or 0, first, message.mentioned)
        return self._leads[writer]


def _gap_s(earlier: Message, later: Message) -> float:
    return abs((later.sent_at or 0) - (earlier.sent_at or 0))
