"""Draws the change that an Edit tool call would make as a unified diff, for its card.

A changed line is always shown whole. Only unchanged text is ever left out or cut.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from channelkit.masking import masked
from channelkit.outbound.literal import with_trailing_spaces_marked

CONTEXT_LINES = 2
LONGEST_CONTEXT_LINE = 200
# Matching lines takes quadratic time or worse. Past this many pairs of lines, everything that differs is shown as one
# removal and one addition.
MOST_PAIRS = 100_000

Opcode = tuple[str, int, int, int, int]


def unified(old: str, new: str) -> str:
    """Returns the diff, with credentials masked. It has no line numbers, since an edit does not say where in the file
    it is.
    """
    # The lines are compared unmasked, so that a changed credential still shows as a change.
    old_lines = _lines(masked(old))
    new_lines = _lines(masked(new))
    diff: list[str] = []
    for tag, old_start, old_end, new_start, new_end in _opcodes(_lines(old), _lines(new)):
        if tag == "equal":
            is_last = (old_end, new_end) == (len(old_lines), len(new_lines))
            diff += _context(new_lines[new_start:new_end], follows_a_change=bool(diff), precedes_a_change=not is_last)
        else:
            diff += (f"-{with_trailing_spaces_marked(line)}" for line in old_lines[old_start:old_end])
            diff += (f"+{with_trailing_spaces_marked(line)}" for line in new_lines[new_start:new_end])
    return "\n".join(diff)


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def _opcodes(before: list[str], after: list[str]) -> Iterator[Opcode]:
    """Works like `SequenceMatcher.get_opcodes`, but takes a bounded time."""
    head, tail = _same_at_the_ends(before, after)
    old = before[head : len(before) - tail]
    new = after[head : len(after) - tail]
    middle: Sequence[Opcode] = [("replace", 0, len(old), 0, len(new))]
    if len(old) * len(new) <= MOST_PAIRS:
        middle = SequenceMatcher(None, old, new).get_opcodes()
    yield "equal", 0, head, 0, head
    yield from ((tag, a + head, b + head, c + head, d + head) for tag, a, b, c, d in middle)
    yield "equal", len(before) - tail, len(before), len(after) - tail, len(after)


def _context(lines: list[str], *, follows_a_change: bool, precedes_a_change: bool) -> list[str]:
    """Returns the few unchanged lines to show next to the changes."""
    shown = [f" {line}" if len(line) <= LONGEST_CONTEXT_LINE else f" {line[:LONGEST_CONTEXT_LINE]}…" for line in lines]
    if follows_a_change and precedes_a_change:
        return shown if len(shown) <= 2 * CONTEXT_LINES else [*shown[:CONTEXT_LINES], "@@", *shown[-CONTEXT_LINES:]]
    if follows_a_change:
        return shown[:CONTEXT_LINES]
    return shown[-CONTEXT_LINES:] if precedes_a_change else []


def _same_at_the_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """Returns how many lines are the same at the start, and how many of the rest are the same at the end."""
    head = sum(takewhile(bool, map(eq, old, new)))
    return head, sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))
