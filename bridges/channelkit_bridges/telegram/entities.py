"""Text and spans as Telegram's text and entities, whose offsets count UTF-16 units."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from channelkit import Outgoing, Span
from channelkit_bridges.telegram import autolinks
from channelkit_bridges.telegram.settings import Json

LONGEST_TEXT_UNITS = 4096  # core.telegram.org/bots/api#sendmessage
# Further ones are ignored, and a link's address with them (tdlib/telegram-bot-api, issue 820).
MOST_ENTITIES = 100
_TYPES = {"strike": "strikethrough", "link": "text_link", "quote": "blockquote"}
_DETAILS = {"link": "url", "pre": "language"}
_EMPHASIS = ("bold", "italic", "strikethrough")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def measure(message: Outgoing) -> int:
    """A message with too many entities counts as too long, so that the core splits it."""
    text, entities = lay_out(message)
    return units(text) + LONGEST_TEXT_UNITS * (count(entities) > MOST_ENTITIES)


def lay_out(message: Outgoing) -> tuple[str, list[Json]]:
    if message.markup:
        return message.text, []
    text, spans = _without_refused_links(message)
    spans = _with_code(text, spans, keep_commands=message.kind == "notice")
    astral = [found.start() for found in _ASTRAL.finditer(text)]
    entities = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        start, end = (position + bisect_left(astral, position) for position in (span.start, span.end))
        detail = {_DETAILS[span.style]: span.detail} if span.detail else {}
        entities.append({"type": _TYPES.get(span.style, span.style), "offset": start, "length": end - start, **detail})
    return text, entities


def count(entities: list[Json]) -> int:
    """TDLib cuts emphasis at both ends of other entities and where more emphasis starts, and takes it off code."""

    def ranges(*kinds: str) -> list[tuple[int, int]]:
        return [(each["offset"], each["offset"] + each["length"]) for each in entities if each["type"] in kinds]

    runs = [run for kind in _EMPHASIS for run in _joined(ranges(kind))]
    others, code = ranges("code", "pre", "text_link", "blockquote"), sorted(ranges("code", "pre"))
    cuts = sorted({start for start, _ in runs}.union(*others))
    pieces = (
        piece
        for start, end in runs
        for piece in pairwise((start, *cuts[bisect_right(cuts, start) : bisect_left(cuts, end)], end))
    )
    # Between these borders, every other stretch is code.
    borders = [border for stretch in code for border in stretch]
    return len(others) + sum(bisect_right(borders, start) % 2 == 0 for start, _ in pieces)


def _joined(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _without_refused_links(message: Outgoing) -> tuple[str, list[Span]]:
    """Such a link's address is written out after it."""
    text, spans = message.text, list(message.spans)
    for link in reversed(message.spans):
        if link.style == "link" and not autolinks.is_linkable(link.detail):
            spans.remove(link)
            at = link.end
            added = "" if text[link.start : at] == link.detail else f" ({link.detail})"
            text = text[:at] + added + text[at:]
            spans = [
                replace(
                    each,
                    start=each.start + len(added) * (each.start >= at),
                    end=each.end + len(added) * (each.end > at),
                )
                for each in spans
            ]
    return text, spans


def _with_code(text: str, spans: list[Span], *, keep_commands: bool) -> list[Span]:
    """Adds code over what Telegram would make a link of. Code cannot be struck through, so there it gives way."""
    struck, taken, kept = bytearray(len(text)), bytearray(len(text)), []
    for span in spans:
        here = slice(span.start, span.end)
        if span.style == "strike":
            struck[here] = b"\1" * (span.end - span.start)
        elif span.style in ("link", "code", "pre"):
            # These three cannot hold one another. The outer one stays, so a link keeps its address.
            if 1 in taken[here] or (span.style == "code" and 1 in struck[here]):
                continue
            taken[here] = b"\1" * (span.end - span.start)
        kept.append(span)

    def covers() -> Iterator[tuple[int, int]]:
        for at, start, end in autolinks.find(text, keep_commands=keep_commands):
            if not taken[at]:
                is_free = 1 not in taken[start:end] and 1 not in struck[start:end]
                yield (start, end) if is_free else (at, at + 1)

    return [*kept, *(Span("code", *cover) for cover in _joined(covers()))]
