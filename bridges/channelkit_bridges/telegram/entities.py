"""Turns an outgoing message into the text and entities that Telegram takes.

An entity is Telegram's record of one piece of formatting: a type, an offset and a length, counted in UTF-16 units.
`TelegramSender` calls `lay_out` for each message, and the core calls `measure` to decide where to split a long one.

Telegram also makes links, commands, mentions and tags out of plain text such as `NOTES.md` or `/tmp`. It makes none
that touches code, so `lay_out` marks such text as code. TDLib, the library that Telegram's Bot API server is built on,
is the source of these rules.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from channelkit import Outgoing, Span, chat_commands
from channelkit_bridges.telegram.settings import Json

LONGEST_TEXT_UNITS = 4096  # core.telegram.org/bots/api#sendmessage
# Telegram ignores any further entities, so a link among them would lose its address. The source is
# tdlib/telegram-bot-api, issue 820.
MOST_ENTITIES = 100
# These styles of a `Span` have another name in Telegram.
_ENTITY_TYPES = {"strike": "strikethrough", "link": "text_link", "quote": "blockquote"}
# For these styles, `Span.detail` goes into this field of the entity.
_DETAIL_FIELDS = {"link": "url", "pre": "language"}
_EMPHASIS = ("bold", "italic", "strikethrough")
# These characters, which include most emoji, take two UTF-16 units each.
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")

_COMMAND = re.compile(r"/([a-z]+)(?![\w/@-]|\.\w)")
_HOST = r"(?:[^\W_][\w-]*\.)+[^\W\d_]{2,}|(?:\d{1,3}\.){3}\d{1,3}"
_ADDRESS = re.compile(rf"https?://(?:{_HOST})(?::(?P<port>\d{{1,5}}))?(?:[/?#]\S*)?", re.IGNORECASE)
# The path of a web address ends at a closing bracket that the path itself did not open.
_PATH = r"""(?:[/?\#](?:\([^\s<>"«»()\[\]]*\)|\[[^\s<>"«»()\[\]]*\]|[^\s<>"«»)\]])*)?"""
# The group `address` matches a web address that is meant as one. Every other branch matches a trigger: the one
# character without which TDLib (MessageEntity.cpp) would make no link there. Letters after a dot are always taken
# for a top-level domain.
_TRIGGER = re.compile(
    rf"""(?P<address>(?:(?<![a-zA-Z\d@])https?://|(?<![\w@./~-])www\.)(?:{_HOST})(?::\d+)?(?![\w@-]|\.\w){_PATH})
      | (?<=[\w~\x80-\U0010ffff-])\.(?=[a-zA-Z]{{2}}|[^\W\d_a-zA-Z])    # NOTES.md, git@github.com
      | (?<=\d)\.(?=\d+\.\d+\.\d)                                       # 10.0.0.1
      | (?<![\w/<>])/(?=[a-zA-Z\d_])                                    # /tmp
      | (?<!\w)(?:@(?=\w\w)|\#(?=\d*[^\W\d])|\$(?=1?[A-Z]))             # @property, #include, $HOME
      | (?i:(?<=tg)|(?<=ton)|(?<=tonsite)):(?=//)
      | \d(?=(?:[ -]*\d){{12}})                                         # a bank card
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[\w./\\@#$~*:+-]+", re.ASCII)


class _Autolink(NamedTuple):
    """A piece of plain text that Telegram would turn into a link, a command, a mention or a tag."""

    trigger: int
    """The position of the character that makes Telegram do so, such as the dot in `NOTES.md`."""
    start: int
    """Where the name or path around that character starts."""
    end: int


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def measure(message: Outgoing) -> int:
    """Returns the message's length in UTF-16 units.

    A message with too many entities is reported as too long, so that the core splits it.
    """
    text, entities = lay_out(message)
    length = utf16_length(text)
    return length + LONGEST_TEXT_UNITS if count_after_splitting(entities) > MOST_ENTITIES else length


def lay_out(message: Outgoing) -> tuple[str, list[Json]]:
    """Returns the text and entities to send. A text that is written in Telegram's own markup is left as it is."""
    if message.markup:
        return message.text, []
    text, spans = _write_out_refused_links(message)
    spans = _mark_autolinks_as_code(text, spans, keep_commands=message.kind == "notice")
    two_unit_positions = [found.start() for found in _TWO_UNITS.finditer(text)]
    entities = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        start, end = (position + bisect_left(two_unit_positions, position) for position in (span.start, span.end))
        kind = _ENTITY_TYPES.get(span.style, span.style)
        detail = {_DETAIL_FIELDS[span.style]: span.detail} if span.detail else {}
        entities.append({"type": kind, "offset": start, "length": end - start, **detail})
    return text, entities


def count_after_splitting(entities: list[Json]) -> int:
    """Returns how many entities there will be once TDLib has split them, which is the number that Telegram limits.

    TDLib splits emphasis at both ends of every other kind of entity, and wherever more emphasis starts. It also
    removes emphasis from code.
    """

    def ranges(*kinds: str) -> list[tuple[int, int]]:
        return [(each["offset"], each["offset"] + each["length"]) for each in entities if each["type"] in kinds]

    emphasised = [run for kind in _EMPHASIS for run in _merged(ranges(kind))]
    others = ranges("code", "pre", "text_link", "blockquote")
    cuts = sorted({start for start, _ in emphasised}.union(*others))
    piece_starts = []
    for start, end in emphasised:
        piece_starts += [start, *cuts[bisect_right(cuts, start) : bisect_left(cuts, end)]]
    # A piece is outside code if an even number of these borders lie at or before its start.
    code_borders = [border for stretch in sorted(ranges("code", "pre")) for border in stretch]
    outside_code = [start for start in piece_starts if bisect_right(code_borders, start) % 2 == 0]
    return len(others) + len(outside_code)


def _merged(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Returns the ranges in order, with those that touch or overlap merged into one."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _write_out_refused_links(message: Outgoing) -> tuple[str, list[Span]]:
    """Returns the text and spans without the links that Telegram would refuse. Their addresses follow in brackets."""
    text = message.text
    spans = list(message.spans)
    for link in reversed(message.spans):
        if link.style == "link" and not _is_linkable(link.detail):
            spans.remove(link)
            at = link.end
            added = "" if text[link.start : at] == link.detail else f" ({link.detail})"
            text = text[:at] + added + text[at:]
            spans = [
                replace(
                    each,
                    start=each.start + len(added) if each.start >= at else each.start,
                    end=each.end + len(added) if each.end > at else each.end,
                )
                for each in spans
            ]
    return text, spans


def _is_linkable(address: str) -> bool:
    """Returns whether the address is safe to send as a link.

    Telegram refuses a whole message if it does not accept one link in it, such as a link to a host without a dot.
    """
    found = _ADDRESS.fullmatch(address)
    return bool(found and 0 < int(found["port"] or 1) < 2**16)


def _mark_autolinks_as_code(text: str, spans: list[Span], *, keep_commands: bool) -> list[Span]:
    """Returns the spans, with code added over whatever Telegram would turn into a link.

    Telegram cannot strike through code. So in struck text, existing code spans are dropped, and only the one character
    that triggers a link becomes code.
    """
    # These hold a 1 for each character that is struck through, and for each that is in a link or code.
    struck = bytearray(len(text))
    in_link_or_code = bytearray(len(text))
    kept = []
    for span in spans:
        here = slice(span.start, span.end)
        if span.style == "strike":
            struck[here] = b"\1" * (span.end - span.start)
        elif span.style in ("link", "code", "pre"):
            # Telegram cannot nest these three in one another. The outer one stays, so that a link keeps its address.
            if 1 in in_link_or_code[here] or (span.style == "code" and 1 in struck[here]):
                continue
            in_link_or_code[here] = b"\1" * (span.end - span.start)
        kept.append(span)

    new_code = []
    for trigger, start, end in _find_autolinks(text, keep_commands=keep_commands):
        if not in_link_or_code[trigger]:
            can_cover_word = 1 not in in_link_or_code[start:end] and 1 not in struck[start:end]
            new_code.append((start, end) if can_cover_word else (trigger, trigger + 1))
    return [*kept, *(Span("code", start, end) for start, end in _merged(new_code))]


def _find_autolinks(text: str, *, keep_commands: bool) -> Iterator[_Autolink]:
    """Yields what Telegram would turn into a link, apart from addresses that start with `http(s)://` or `www.`.

    With `keep_commands`, channelkit's own chat commands are left out too, so that a person can tap them in a notice.
    """
    words = _WORD.finditer(text)
    start = end = 0  # These bound the word that was last looked up for a trigger.
    for found in _TRIGGER.finditer(text):
        at = found.start()
        # An address that starts inside that word, as in `#https://…`, is treated as the rest of the word.
        if found["address"] and start < at < end:
            yield _Autolink(at, start, found.end())
        if found["address"] or (keep_commands and _is_menu_command(text, at)):
            continue
        while end <= at:
            word = next(words, None)
            if not word:
                break
            start = word.start()
            end = word.start() + len(word[0].rstrip(".:"))
        yield _Autolink(at, start, end) if start <= at < end else _Autolink(at, at, at + 1)


def _is_menu_command(text: str, at: int) -> bool:
    """Returns whether one of the chat commands that `/help` lists starts at that position."""
    found = _COMMAND.match(text, at)
    return found is not None and any(each.name == found[1] and each.help for each in chat_commands())
