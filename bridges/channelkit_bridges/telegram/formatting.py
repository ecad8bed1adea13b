"""Writes out what a Telegram client took out of the text that a person typed."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from channelkit import REQUEST_ID_PATTERN, VERDICT_WORD_PATTERN
from channelkit_bridges.telegram.entities import units
from channelkit_bridges.telegram.settings import Json

# As they are typed, so `__init__.py` and `a || b || c` come back whole.
_MARKS = {"bold": "**", "italic": "__", "spoiler": "||", "strikethrough": "~~", "code": "`"}
_QUOTES = ("blockquote", "expandable_blockquote")
_IN_THE_TEXT = (
    *("mention", "text_mention", "hashtag", "cashtag", "bot_command", "url", "email"),
    *("phone_number", "bank_card_number", "custom_emoji"),
)
# Whatever else covers a mention, a command or a verdict leaves it one.
_NEVER_DRESSING = ("strikethrough", "text_link", *_QUOTES)
_OPENING = re.compile(
    rf"""\s*(?:@\w+[,:]?\s+)?
    (?: /[a-z]+(?:@\w+)?(?:\ +\S+\s*$|(?!\S)) | {VERDICT_WORD_PATTERN}\W+{REQUEST_ID_PATTERN}\b(?:@\S+)? )?""",
    re.VERBOSE | re.IGNORECASE,
)


def written(text: str, entities: Iterable[Json] = ()) -> str:
    opening = units(found[0]) if (found := _OPENING.match(text)) else 0
    encoded = text.encode("utf-16-le", "replace")

    def between(start: int, end: int | None) -> str:
        return encoded[2 * start : None if end is None else 2 * end].decode("utf-16-le", "replace")

    # At one position, inner entities close first and outer ones open first.
    insertions: list[tuple[int, int, str]] = []
    for depth, (start, end, entity) in enumerate(_whole(entities), 1):
        kind = entity["type"]
        if kind in _QUOTES:
            lines = (at for at in range(start + 1, end) if encoded[2 * at - 2 : 2 * at] == b"\n\0")
            insertions += [(at, 0, "> ") for at in (start, *lines)]
        elif kind in _NEVER_DRESSING or (end > opening if kind == "pre" else start >= opening):
            before, after = _marks(entity, between(start, end))
            insertions += [(start, depth, before), (end, -depth, after)]
    pieces, position = [], 0
    for offset, _, inserted in sorted(insertions):
        pieces += [between(position, offset), inserted]
        position = offset
    return "".join([*pieces, between(position, None)])


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def _whole(entities: Iterable[Json]) -> Iterator[tuple[int, int, Json]]:
    """Outer ones first. Telegram cuts a style wherever another starts, and the pieces are joined here."""
    joined: list[tuple[int, int, Json]] = []
    for entity in sorted(entities, key=lambda each: (each["type"], each["offset"])):
        start, end = entity["offset"], entity["offset"] + entity["length"]
        if entity["type"] in _MARKS and joined and (joined[-1][2]["type"], joined[-1][1]) == (entity["type"], start):
            start = joined.pop()[0]
        joined.append((start, end, entity))
    return iter(sorted(joined, key=lambda each: (each[0], -each[1], each[2]["type"] in ("code", "pre"))))


def _marks(entity: Json, inside: str) -> tuple[str, str]:
    match kind := entity["type"]:
        case "text_link":
            return "", f" ({entity['url']})"
        case "date_time":
            return "", f" ({datetime.fromtimestamp(entity['unix_time'], UTC):%Y-%m-%d %H:%M:%S} UTC)"
        case "pre":
            fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", inside))])
            return f"{fence}{entity.get('language', '')}\n", f"\n{fence}"
    if kind in _IN_THE_TEXT:
        return "", ""
    return (_MARKS[kind],) * 2 if kind in _MARKS else (f"<{kind}>", f"</{kind}>")
