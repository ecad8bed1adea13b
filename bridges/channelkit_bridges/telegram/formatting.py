"""Writes the formatting of an incoming Telegram message back into its text, for Claude to read.

A Telegram client removes marks such as `**` from what a person types, and sends entities beside the text instead. An
entity has a type, an offset and a length, counted in UTF-16 units. Without the marks, Claude would miss that a word was
struck out, or where a link leads.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from channelkit import REQUEST_ID_PATTERN, VERDICT_WORD_PATTERN
from channelkit_bridges.telegram.entities import utf16_length
from channelkit_bridges.telegram.settings import Json

# These are the marks as a person types them in Telegram, so that `__init__.py` and `a || b || c` come back whole.
_MARKS = {"bold": "**", "italic": "__", "spoiler": "||", "strikethrough": "~~", "code": "`"}
_QUOTES = ("blockquote", "expandable_blockquote")
# Entities of these types need no marks, because the text that they cover says everything.
_NEED_NO_MARKS = (
    *("mention", "text_mention", "hashtag", "cashtag", "bot_command", "url", "email"),
    *("phone_number", "bank_card_number", "custom_emoji"),
)
# The core must still recognise a command or a verdict that was typed in bold or as code, so formatting is left out at
# the opening of a message. These types are written out even there, because they change what the words mean.
_ALWAYS_WRITTEN = ("strikethrough", "text_link", *_QUOTES)
# This matches the opening of a message: an optional mention, then an optional command or verdict such as `yes abcde`.
_OPENING = re.compile(
    rf"""\s*(?:@\w+[,:]?\s+)?
    (?: /[a-z]\w*(?:@\w+)?(?:\ +\S+\s*$|(?!\S)) | {VERDICT_WORD_PATTERN}\W+{REQUEST_ID_PATTERN}\b(?:@\S+)? )?""",
    re.VERBOSE | re.IGNORECASE,
)


def write_out(text: str, entities: Iterable[Json] = ()) -> str:
    """Returns the text with its entities as marks, and with the address of each link in brackets after it."""
    opening = _OPENING.match(text)
    opening_end = utf16_length(opening[0]) if opening else 0
    encoded = text.encode("utf-16-le", "replace")

    def between(start: int, end: int | None) -> str:
        return encoded[2 * start : None if end is None else 2 * end].decode("utf-16-le", "replace")

    # Each insertion is an offset, a sort key and a mark. The key makes inner entities close first at one offset, and
    # outer ones open first.
    insertions: list[tuple[int, int, str]] = []
    for depth, (start, end, entity) in enumerate(_rejoined(entities), 1):
        kind = entity["type"]
        # A code block keeps its fences unless all of it lies within the opening.
        is_past_opening = end > opening_end if kind == "pre" else start >= opening_end
        if kind in _QUOTES:
            line_starts = (at for at in range(start + 1, end) if encoded[2 * at - 2 : 2 * at] == b"\n\0")
            insertions += [(at, 0, "> ") for at in (start, *line_starts)]
        elif kind in _ALWAYS_WRITTEN or is_past_opening:
            before, after = _marks(entity, between(start, end))
            insertions += [(start, depth, before), (end, -depth, after)]
    pieces = []
    position = 0
    for offset, _, inserted in sorted(insertions):
        pieces += [between(position, offset), inserted]
        position = offset
    return "".join([*pieces, between(position, None)])


def quoted(text: str) -> str:
    """Returns the text as a Markdown quote."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def _rejoined(entities: Iterable[Json]) -> Iterator[tuple[int, int, Json]]:
    """Yields the start, end and entity of each piece of formatting, with outer ones before those inside them.

    Telegram splits a style wherever another one starts. Those pieces are joined again here.
    """
    joined: list[tuple[int, int, Json]] = []
    for entity in sorted(entities, key=lambda each: (each["type"], each["offset"])):
        start = entity["offset"]
        end = entity["offset"] + entity["length"]
        if entity["type"] in _MARKS and joined:
            previous_start, previous_end, previous = joined[-1]
            if previous["type"] == entity["type"] and previous_end == start:
                joined.pop()
                start = previous_start
        joined.append((start, end, entity))
    # Where two entities cover the same text, code counts as the inner one.
    return iter(sorted(joined, key=lambda each: (each[0], -each[1], each[2]["type"] in ("code", "pre"))))


def _marks(entity: Json, inside: str) -> tuple[str, str]:
    """Returns what to write before and after the text `inside` an entity. An unknown type becomes a tag of its name."""
    kind = entity["type"]
    match kind:
        case "text_link":
            return "", f" ({entity['url']})"
        case "date_time":
            return "", f" ({datetime.fromtimestamp(entity['unix_time'], UTC):%Y-%m-%d %H:%M:%S} UTC)"
        case "pre":
            longest_run = max(map(len, re.findall("`+", inside)), default=0)
            fence = "`" * max(3, longest_run + 1)
            return f"{fence}{entity.get('language', '')}\n", f"\n{fence}"
    if kind in _NEED_NO_MARKS:
        return "", ""
    if kind in _MARKS:
        return _MARKS[kind], _MARKS[kind]
    return f"<{kind}>", f"</{kind}>"
