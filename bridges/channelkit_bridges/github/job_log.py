"""Finds the step that failed a job in the job's log, and returns that step's lines as plain text.

A log can have errors in several steps. One that is allowed to fail may come before the real failure, and an upload
that always runs may fail after it. The log does not say which was which, so GitHub's record of the steps decides.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

LONGEST_READ = 3000
"""How many characters of a line are read."""
MOST_LINES_OF_AN_ERROR = 30
ERROR_MARK = "##[error]"
"""The runner writes this at the start of each line that it takes for an error."""
EXIT_CODE = "Process completed with exit code"

_STEP_MARK = "##[group]Run "
_LAST_STEPS = ("Post job cleanup.", "Cleaning up orphan processes")
_SETTINGS = ("shell: ", "with:", "env:")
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
    """The part of a log from one `Run …` heading to the next. A step has one, or several if it runs others."""

    lines: list[str]
    """Its lines, as far as its last error if it has one."""
    has_an_error: bool
    began_at: str
    ended_at: str
    """These two times are to the second, like those of the API. They are empty if the log has none."""


def lines_of_the_failed_step(log: str, failed_steps: list[FailedStep]) -> list[str]:
    """Returns the step's heading and its output, as the log has them. `failed_steps` are in the order that they ran."""
    sections = list(_sections(log.removeprefix("\ufeff").rstrip().split("\n")))
    step = next(iter(failed_steps), FailedStep())
    began_at = step.started_at[:_TO_THE_SECOND]
    ended_at = step.completed_at[:_TO_THE_SECOND]
    within = [each for each in sections if began_at and began_at <= each.ended_at <= ended_at]
    # A section that lies wholly in the step's first or last second could be that of the step before or after.
    certain = [each for each in within if each.ended_at > began_at and each.began_at < ended_at]
    if certain and not any(each.has_an_error for each in certain):
        # A script may open a group of its own in its last second, and then the step's error is in that.
        certain += [each for each in within if each.began_at == ended_at and each.has_an_error][:1]
    if any(each.has_an_error for each in within) and not any(each.has_an_error for each in certain):
        certain = [_likeliest(within, failed_steps)]
    if not certain:
        certain = [_likeliest(sections, failed_steps)]
    return [line for section in certain for line in _without_its_settings(section.lines)]


def plain_text(line: str) -> str:
    """Returns a line as printable text, without timestamps, terminal escapes or the marks of groups."""
    text = _TIMESTAMP.sub("", line).rstrip()
    # A progress bar redraws its line after each carriage return, so only the last version is kept.
    text = text.rpartition("\r")[2][:LONGEST_READ]
    text = _TIMESTAMP.sub("", _ANSI_ESCAPE.sub("", text)).expandtabs(4)
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return _WIDE_GAP.sub(" " * 8, _RUNNER_MARK.sub("", text)).rstrip()


def _likeliest(sections: list[_Section], failed_steps: list[FailedStep]) -> _Section:
    """Picks the failed step's section where its times do not settle that."""
    step = next(iter(failed_steps), FailedStep())
    # Each test narrows the choice, unless it would leave none.
    for test in (
        lambda section: section.has_an_error,
        lambda section: not plain_text(section.lines[0]).startswith(_LAST_STEPS),
        lambda section: plain_text(section.lines[0]) == step.name,
        lambda section: EXIT_CODE in section.lines[-1],
    ):
        sections = list(filter(test, sections)) or sections
    # An error before the first failed step was tolerated. So of those that are left, the last belong to failed steps.
    failed_count = sum(each.completed_at == step.completed_at for each in failed_steps) or 1
    return sections[-failed_count:][0]


def _sections(lines: list[str]) -> Iterator[_Section]:
    starts = (
        number
        for number, line in enumerate(lines)
        if number == 0 or _STEP_MARK in line[:_MARK_ENDS_BY] or line.rstrip().endswith(_LAST_STEPS)
    )
    for start, end in pairwise([*starts, len(lines)]):
        errors = (number for number in range(end - 1, start - 1, -1) if ERROR_MARK in lines[number][:_MARK_ENDS_BY])
        last_error = next(errors, None)
        last = end - 1 if last_error is None else last_error
        # An action's error may go on for several lines.
        more = 0 if EXIT_CODE in lines[last] else MOST_LINES_OF_AN_ERROR
        up_to_the_error = lines[start : last + 1]
        began_at = _first_time_in(up_to_the_error)
        ended_at = _first_time_in(reversed(up_to_the_error))
        yield _Section(lines[start : min(last + 1 + more, end)], last_error is not None, began_at, ended_at)


def _first_time_in(lines: Iterable[str]) -> str:
    return next((line[:_TO_THE_SECOND] for line in lines if _TIMESTAMP.match(line)), "")


def _without_its_settings(lines: list[str]) -> list[str]:
    """Leaves out the group in which the runner repeats a step's script and lists its environment."""
    if _STEP_MARK not in lines[0][:_MARK_ENDS_BY]:
        return lines
    group_end = next((number for number, line in enumerate(lines) if number and "##[" in line[:_MARK_ENDS_BY]), 0)
    # A script can open a group with such a name too, and print its own output there.
    has_settings = any(_TIMESTAMP.sub("", line).startswith(_SETTINGS) for line in lines[1:group_end])
    return [lines[0], *lines[group_end:]] if has_settings else lines
