"""Splits a formatted text into parts that fit a platform's limit.

It cuts at a paragraph, a line or a space where it can. It never cuts inside a grapheme cluster, such as an emoji that
is made of several code points.
"""

from collections.abc import Callable, Iterator

import regex

from channelkit.outbound.rich_text import RichText

LONGEST_CLUSTER = 200
_CLUSTER = regex.compile(r"\X")
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
Measure = Callable[[RichText], int]


def split(rich: RichText, limit: int, measure: Measure, *, at_breaks: bool = True) -> Iterator[RichText]:
    """Yields the parts. Their texts add up to the input, except that a part of only white space is left out.

    A span that crosses a cut is closed and opened again, so each part of a code block is a block of its own.
    """
    start = 0
    while start < len(rich.text):
        # `measure` is never less than the text's length, so no more than this can fit.
        window = rich.cut(start, start + limit + 1)
        length = _longest_fit(window, limit, measure)
        if length == 0 and window.spans:
            # The markup alone is too long, as with an enormous link address, so it is dropped.
            window = RichText(window.text)
            length = _longest_fit(window, limit, measure)
        if start + length < len(rich.text):
            length = _best_cut(window.text, max(length, 1), at_breaks)
        part = window.cut(0, length)
        if part.text.strip():
            yield part if measure(part) <= limit else RichText(part.text)
        start += length


def _longest_fit(window: RichText, limit: int, measure: Measure) -> int:
    """Returns the length of the longest start of the text that fits, by binary search."""
    low = 0
    high = min(len(window.text), limit)
    if measure(window.cut(0, high)) <= limit:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if measure(window.cut(0, middle)) <= limit else (low, middle)
    return low


def _best_cut(text: str, length: int, at_breaks: bool) -> int:
    """Returns where to cut, at or before `length`. A break in the second half is preferred."""
    for separator in ("\n\n", "\n", " ") if at_breaks else ():
        found = text.rfind(separator, length // 2, length)
        end = found + len(separator)
        if found >= 0 and _last_boundary(text, end) == end:
            return end
    return _last_boundary(text, length)


def _last_boundary(text: str, position: int) -> int:
    """Returns the last boundary between grapheme clusters, at or before `position`."""
    start = max(position - LONGEST_CLUSTER, 0)
    # A flag is a pair of letters, and pairs are counted from the start of a run. So the search must not start in the
    # middle of one.
    start -= (start - len(text[:start].rstrip(_FLAG_LETTERS))) % 2
    ends = (start + cluster.end() for cluster in _CLUSTER.finditer(text[start : position + 1]))
    return max((end for end in ends if end <= position), default=position)
