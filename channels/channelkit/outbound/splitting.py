"""Cuts rich text into parts that fit a platform, without breaking a grapheme cluster."""

from collections.abc import Callable, Iterator

import regex

from channelkit.outbound.rich_text import RichText

LONGEST_CLUSTER = 200
_CLUSTER = regex.compile(r"\X")
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
Measure = Callable[[RichText], int]


def split(rich: RichText, limit: int, measure: Measure, *, at_breaks: bool = True) -> Iterator[RichText]:
    """The parts' texts join to the input, less any part that would be only white space.

    A span that crosses a cut is closed and reopened, so each part of a code block is a block of its own.
    """
    start = 0
    while start < len(rich.text):
        # `measure` is never less than the length, which bounds the search.
        window = rich.cut(start, start + limit + 1)
        length = _longest_fit(window, limit, measure)
        if length == 0 and window.spans:
            window = RichText(window.text)  # The markup alone is too long, as with an enormous link address.
            length = _longest_fit(window, limit, measure)
        if start + length < len(rich.text):
            length = _best_cut(window.text, max(length, 1), at_breaks)
        part = window.cut(0, length)
        if part.text.strip():
            yield part if measure(part) <= limit else RichText(part.text)
        start += length


def _longest_fit(window: RichText, limit: int, measure: Measure) -> int:
    low, high = 0, min(len(window.text), limit)
    if measure(window.cut(0, high)) <= limit:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if measure(window.cut(0, middle)) <= limit else (low, middle)
    return low


def _best_cut(text: str, length: int, at_breaks: bool) -> int:
    for separator in ("\n\n", "\n", " ") if at_breaks else ():
        end = (found := text.rfind(separator, length // 2, length)) + len(separator)
        if found >= 0 and _last_boundary(text, end) == end:
            return end
    return _last_boundary(text, length)


def _last_boundary(text: str, position: int) -> int:
    start = max(position - LONGEST_CLUSTER, 0)
    start -= (start - len(text[:start].rstrip(_FLAG_LETTERS))) % 2  # A flag is two letters, counted from the first.
    ends = (start + cluster.end() for cluster in _CLUSTER.finditer(text[start : position + 1]))
    return max((end for end in ends if end <= position), default=position)
