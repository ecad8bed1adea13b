"""Picks the lines of a GitHub Actions log that best explain a failure, for an alert to quote.

An error is a line that the Actions runner marked as one. That is often just an exit code, so the excerpt also looks for
hints: earlier lines of the same step that look like a tool's own error message.
"""

import re
from collections.abc import Iterator
from itertools import islice

from channelkit import shorten

LONGEST_LINE = 300
"""A line with more characters than this is cut."""
MOST_ERRORS = 10
MOST_HINTS = 5
LINES_BEFORE_ERROR = 40
LINES_AROUND_HINT = 3
GAP = "> …"
"""The line that stands for lines that are left out."""

# The runner writes these at the start of an error, and at the start of each step.
_ERROR_MARK = "##[error]"
_STEP_MARK = "##[group]Run "
_TIMESTAMP = re.compile(r"^\ufeff?(\d{4}-\d\d-\d\dT[\d:.]+Z ?)+")
_ANSI_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)?|[ -/]*[0-~])")
_RUNNER_MARK = re.compile(r"^##\[(group|endgroup|section|command|debug)\]")
_HINT = re.compile(r"(?i:\b(error|fatal|panic)(:|\[| TS))|\b(FAIL|FAILED|ERROR|Traceback|\w{1,40}(Error|Exception):)")


def excerpt(log: str, most_characters: int) -> str:
    """Returns the most important lines that fit in `most_characters`, in their order, each quoted with `>`."""
    lines = log.rstrip().split("\n")
    chosen: dict[int, str] = {}
    room = most_characters
    for number in _by_importance(lines):
        if number in chosen:
            continue
        text = _plain_text(lines[number])
        if not text:
            continue
        room -= len(f"> {text}\n")
        if number - 1 not in chosen and number + 1 not in chosen:
            room -= len(f"{GAP}\n")  # A line with no chosen neighbour may add a gap to the excerpt.
        if room < 0:
            break
        chosen[number] = f"> {text}"
    shown = []
    previous = None
    for number in sorted(chosen):
        if previous is not None and any(_plain_text(line) for line in lines[previous + 1 : number]):
            shown.append(GAP)
        shown.append(chosen[number])
        previous = number
    return "\n".join(shown)


def _by_importance(lines: list[str]) -> Iterator[int]:
    """Yields line numbers: first the errors, then lines ever further from an error or a hint. Some may repeat.

    If the runner marked no error, the last line counts as one. No line comes from before the first step that failed.
    """
    errors = [number for number, line in enumerate(lines) if _ERROR_MARK in line[:50]] or [len(lines) - 1]
    errors = [*errors[: MOST_ERRORS - 1], errors[-1]]
    first_error = errors[0]
    step_start = next((number for number in range(first_error, -1, -1) if _STEP_MARK in lines[number][:50]), 0)
    all_hints = (number for number in range(step_start, first_error) if _HINT.search(_plain_text(lines[number])))
    hints = list(islice(all_hints, MOST_HINTS))
    yield from errors
    for distance in range(1, LINES_BEFORE_ERROR + 1):
        yield from (error - distance for error in errors if error - distance >= step_start)
        offset = distance - 1  # At 0, this gives the hints themselves.
        if offset <= LINES_AROUND_HINT:
            for hint in hints:
                yield from (number for number in (hint + offset, hint - offset) if step_start <= number < first_error)


def _plain_text(line: str) -> str:
    """Returns a line as short, printable text, without timestamps, terminal escapes or the runner's marks."""
    text = _TIMESTAMP.sub("", line).rstrip()
    # A progress bar redraws its line after each carriage return, so only the last version is kept.
    text = text.rpartition("\r")[2][: LONGEST_LINE * 10]
    text = _TIMESTAMP.sub("", _ANSI_ESCAPE.sub("", text)).expandtabs(4)
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    text = _RUNNER_MARK.sub("", text).replace(_ERROR_MARK, "Error: ", 1).rstrip()
    return shorten(text, LONGEST_LINE)
