"""Finds the step that failed a job in the job's log, and returns that step's lines as plain text.

A log can have errors in several steps. One that is allowed to fail may come before the real failure, and an upload
that always runs may fail after it. The log does not say which was which, so GitHub's record of the steps decides.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

LONGEST_READ = 3000
"""How many characters of a line are read."""
ERROR_MARK = "##[error]"
"""The runner writes this at the start of each line that it takes for an error."""
EXIT_CODE = "Process completed with exit code"

_STEP_MARK = "##[group]Run "
_LAST_STEPS = ("Post job cleanup.", "Cleaning up orphan processes")
_MARK_ENDS_BY = 60
"""A mark follows the line's timestamp, so it is looked for only in this many characters."""
_TIMESTAMP = re.compile(r"^\ufeff?(\d{4}-\d\d-\d\dT[\d:.]+Z ?)+")
_ANSI_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)?|[ -/]*[0-~])")
_RUNNER_MARK = re.compile(r"^##\[(group|endgroup|section|command|debug)\]")
_WIDE_GAP = re.compile(" {9,}")
_TO_THE_SECOND = len("2026-03-01T10:00:00")


class FailedStep(NamedTuple):
    """A step that GitHub's API lists as failed. Its times are as the API writes them, in UTC, and may be empty."""

    name: str = ""
    started_at: str = ""
    completed_at: str = ""


class _Section(NamedTuple):
    """The part of a log that one step wrote, as line numbers."""

    start: int
    end: int
    """The line after its last error, or after its last line if it has no error."""
    has_an_error: bool


def lines_of_the_failed_step(log: str, failed_steps: list[FailedStep]) -> list[str]:
    """Returns the step's heading and its output, as the log has them. `failed_steps` are in the order that they ran."""
    lines = log.removeprefix("\ufeff").rstrip().split("\n")
    section = _failed_section(lines, failed_steps)
    return _without_its_settings(lines[section.start : section.end])


def plain_text(line: str) -> str:
    """Returns a line as printable text, without timestamps, terminal escapes or the marks of groups."""
    text = _TIMESTAMP.sub("", line).rstrip()
    # A progress bar redraws its line after each carriage return, so only the last version is kept.
    text = text.rpartition("\r")[2][:LONGEST_READ]
    text = _TIMESTAMP.sub("", _ANSI_ESCAPE.sub("", text)).expandtabs(4)
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return _WIDE_GAP.sub(" " * 8, _RUNNER_MARK.sub("", text)).rstrip()


def _failed_section(lines: list[str], failed_steps: list[FailedStep]) -> _Section:
    step = next(iter(failed_steps), FailedStep())
    sections = list(_sections(lines))

    def is_within_the_step(section: _Section) -> bool:
        ended_at = lines[section.end - 1][:_TO_THE_SECOND]
        return step.started_at[:_TO_THE_SECOND] <= ended_at <= step.completed_at[:_TO_THE_SECOND]

    # Each test narrows the choice, unless it would leave none. The API's times are whole seconds, so they can tie.
    for test in (
        lambda section: section.has_an_error,
        lambda section: not plain_text(lines[section.start]).startswith(_LAST_STEPS),
        is_within_the_step,
        lambda section: plain_text(lines[section.start]) == step.name,
        lambda section: EXIT_CODE in lines[section.end - 1],
    ):
        sections = list(filter(test, sections)) or sections
    # A step's failure skips the later steps, so any error before it was tolerated.
    ties = sum(each.completed_at == step.completed_at for each in failed_steps)
    return sections[-min(max(ties, 1), len(sections))]


def _sections(lines: list[str]) -> Iterator[_Section]:
    starts = (
        number
        for number, line in enumerate(lines)
        if number == 0 or _STEP_MARK in line[:_MARK_ENDS_BY] or line.rstrip().endswith(_LAST_STEPS)
    )
    for start, end in pairwise([*starts, len(lines)]):
        errors = (number for number in range(end - 1, start - 1, -1) if ERROR_MARK in lines[number][:_MARK_ENDS_BY])
        last_error = next(errors, None)
        yield _Section(start, end if last_error is None else last_error + 1, last_error is not None)


def _without_its_settings(lines: list[str]) -> list[str]:
    """Leaves out the group in which the runner repeats a step's script and lists its environment."""
    if _STEP_MARK not in lines[0][:_MARK_ENDS_BY]:
        return lines
    for number, line in enumerate(lines[1:], 1):
        if "##[endgroup]" in line[:_MARK_ENDS_BY]:
            return [lines[0], *lines[number + 1 :]]
        if "##[" in line[:_MARK_ENDS_BY]:
            break
    return lines
