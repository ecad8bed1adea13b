"""An edit as a unified diff. Only text that stays as it is may be left out."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from channelkit.approvals.masking import MASK, masked

CONTEXT_LINES = 2
LONG_LINE = 200
CONTEXT_CHARACTERS = 40
# Matching is quadratic or worse. Past this many pairs of lines, all that differs is one removal and one addition.
MOST_PAIRS = 100_000

Opcode = tuple[str, int, int, int, int]


def unified(old: str, new: str) -> str:
    """It has no line numbers, since an edit does not say where in the file it is."""
    before, after = old.split("\n") if old else [], new.split("\n") if new else []
    lines: list[str] = []
    for tag, *ranges in _opcodes(before, after):
        # Masked only now, so that a changed credential still shows as a change.
        removed = list(map(masked, before[ranges[0] : ranges[1]]))
        if tag == "equal":
            lines += _context(removed, follows=bool(lines), leads=(ranges[1], ranges[3]) != (len(before), len(after)))
            continue
        added = list(map(masked, after[ranges[2] : ranges[3]]))
        if len(removed) == len(added) and not any(MASK in line for line in removed):
            removed, added = map(list, zip(*map(_around_the_change, removed, added), strict=True))
        lines += [*(f"-{line}" for line in removed), *(f"+{line}" for line in added)]
    return "\n".join(lines)


def _opcodes(before: list[str], after: list[str]) -> Iterator[Opcode]:
    head, tail = _same_at_the_ends(before, after)
    old, new = before[head : len(before) - tail], after[head : len(after) - tail]
    middle: Sequence[Opcode] = [("replace", 0, len(old), 0, len(new))]
    if len(old) * len(new) <= MOST_PAIRS:
        middle = SequenceMatcher(None, old, new).get_opcodes()
    yield "equal", 0, head, 0, head
    yield from ((tag, a + head, b + head, c + head, d + head) for tag, a, b, c, d in middle)
    yield "equal", len(before) - tail, len(before), len(after) - tail, len(after)


def _context(lines: list[str], *, follows: bool, leads: bool) -> list[str]:
    shown = [f" {line}" if len(line) <= LONG_LINE else f" {line[:LONG_LINE]}…" for line in lines]
    if follows and leads and len(shown) <= 2 * CONTEXT_LINES:
        return shown
    return [*shown[:CONTEXT_LINES] * follows, *["@@"] * (follows and leads), *shown[-CONTEXT_LINES:] * leads]


def _around_the_change(old: str, new: str) -> tuple[str, str]:
    if max(len(old), len(new)) <= LONG_LINE or old == new:
        return old, new
    same_start, same_end = _same_at_the_ends(old, new)
    start, end = max(same_start - CONTEXT_CHARACTERS, 0), max(same_end - CONTEXT_CHARACTERS, 0)

    def cut(line: str) -> str:
        return "…" * bool(start) + line[start : len(line) - end] + "…" * bool(end)

    return cut(old), cut(new)


def _same_at_the_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    head = sum(takewhile(bool, map(eq, old, new)))
    return head, sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))
