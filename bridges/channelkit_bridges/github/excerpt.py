"""The lines of a job's log that are nearest to its errors, as plain quoted text."""

import re
from collections.abc import Iterator
from itertools import islice

LONGEST_LINE = 300
MOST_ERRORS = 10
MOST_HINTS = 5
LINES_BEFORE = 40
LINES_AROUND_HINT = 3
GAP = "> …"

# What the runner writes before an error, and before each step.
_ERROR, _STEP = "##[error]", "##[group]Run "
_STAMP = re.compile(r"^\ufeff?(\d{4}-\d\d-\d\dT[\d:.]+Z ?)+")
_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)?|[ -/]*[0-~])")
_COMMAND = re.compile(r"^##\[(group|endgroup|section|command|debug)\]")
_HINT = re.compile(r"(?i:\b(error|fatal|panic)(:|\[| TS))|\b(FAIL|FAILED|ERROR|Traceback|\w{1,40}(Error|Exception):)")


def excerpt(log: str, most: int) -> str:
    """At most `most` characters."""
    lines = log.rstrip().split("\n")
    chosen: dict[int, str] = {}
    for number in _by_importance(lines):
        if number in chosen or not (text := _plain(lines[number])):
            continue
        # A line that stands alone may need a gap before it.
        is_alone = number - 1 not in chosen and number + 1 not in chosen
        if (most := most - len(f"> {text}\n") - is_alone * len(f"{GAP}\n")) < 0:
            break
        chosen[number] = f"> {text}"
    shown, numbers = [], sorted(chosen)
    for previous, number in zip([None, *numbers], numbers, strict=False):
        if previous is not None and any(_plain(lines[between]) for between in range(previous + 1, number)):
            shown.append(GAP)
        shown.append(chosen[number])
    return "\n".join(shown)


def _by_importance(lines: list[str]) -> Iterator[int]:
    errors = [number for number, line in enumerate(lines) if _ERROR in line[:50]] or [len(lines) - 1]
    errors = [*errors[: MOST_ERRORS - 1], errors[-1]]
    step = next((number for number in range(errors[0], -1, -1) if _STEP in lines[number][:50]), 0)
    # The runner's own error is often just an exit code, far below the tool's.
    hinted = (number for number in range(step, errors[0]) if _HINT.search(_plain(lines[number])))
    hints = list(islice(hinted, MOST_HINTS))
    yield from errors
    for distance in range(1, LINES_BEFORE + 1):
        yield from (error - distance for error in errors if error - distance >= step)
        if distance <= LINES_AROUND_HINT + 1:
            near = (hint + side * (distance - 1) for hint in hints for side in (1, -1))
            yield from (number for number in near if step <= number < errors[0])


def _plain(line: str) -> str:
    # A progress bar redraws its line after each carriage return.
    text = _STAMP.sub("", line).rstrip().rpartition("\r")[2][: LONGEST_LINE * 10]
    text = _STAMP.sub("", _ESCAPE.sub("", text)).expandtabs(4)
    if not text.isprintable():
        text = "".join(each if each.isprintable() else " " for each in text)
    text = _COMMAND.sub("", text).replace(_ERROR, "Error: ", 1).rstrip()
    return text if len(text) <= LONGEST_LINE else f"{text[: LONGEST_LINE - 1]}…"
