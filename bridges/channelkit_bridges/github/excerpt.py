"""Picks the lines of a job's log that best explain its failure, for an alert to quote.

Each line of the step that failed gets a score, and the highest are quoted until the room is used up. So a short excerpt
holds the assertion, and a longer one adds what surrounds it.
"""

import re
from itertools import islice

from channelkit import shorten
from channelkit_bridges.github.job_log import ERROR_MARK, FailedStep, lines_of_the_failed_step, plain_text
from channelkit_bridges.github.log_lines import LineKind, kind_of, kinds_of, without_its_level
from channelkit_bridges.github.log_scores import CAUSE_SCORE, NEVER_CONTEXT, scores_of

LONGEST_LINE = 300
"""Only this many characters of a line are judged, and quoted."""
GAP = "> …"
"""The line that stands for lines that are left out."""
# Of a step with more lines than `MOST_LINES`, that many are read at its end, and some around its first failures.
MOST_LINES = 3000
MOST_EARLY_FAILURES = 30
LINES_AROUND_A_FAILURE = 50
MOST_SUSPECTS = 20_000
"""How many of the earlier lines that sound bad are looked at, in search of those failures."""

_SOUNDS_BAD = re.compile(r"FAIL|rror|ERROR|panic|fatal|[●✕✗✖×✘]|___ |not ok|^\S*\s+\d+\) ")
"""A quick test for the lines of a long step that may be about a failure."""
NEXT_TO_A_CAUSE = 45
"""The lines just below one about the cause have at least this score. They often hold the message itself."""
_ABOUT_THE_MACHINE = re.compile(
    r"""0x[0-9a-f]{8,} | goroutine\ \d+ | '\ \(\d+\) | \[gw\d+\] | id='\d+' | \(\d+\ MB\ heap\ size\)
    | (/(home|Users)/runner/work|[A-Z]:/a)/[^/]+/[^/]+/ | \S*/(hostedtoolcache|site-packages)/\S*/ | /tmp/[^/\s]+""",
    re.VERBOSE,
)
"""Matches addresses in memory, the numbers of threads, and the folders that differ between runners."""
_ABOUT_THE_RUN = re.compile(
    r"""\ ?\(?\b(\d+m\ )?[\d.]+\ ?(ms|s|secs?|seconds)\b\)? | \ ?\(?[\d/-]{0,10}T?\d\d?:\d\d:\d\d[\d.,]*\)?
    | ,?\ \d+\ (passed|skipped|warnings?) | \[\ *\d+%\] | ={2,}""",
    re.VERBOSE,
)
"""Matches durations, times, and counts of passing tests. In an assertion, these may be the very thing that differs."""


class FailureLog:
    """The part of one job's log that shows why it failed."""

    def __init__(self, log: str, failed_steps: list[FailedStep]) -> None:
        step = lines_of_the_failed_step(log, failed_steps)
        self._whole_lines = [plain_text(step[number]) for number in _lines_worth_reading(step)]
        self._texts = [line[:LONGEST_LINE] for line in self._whole_lines]
        """The start of each line, which is all that is judged."""
        self._kinds = kinds_of(self._texts)
        self._scores = scores_of(self._texts, self._kinds)

    @property
    def fingerprint(self) -> frozenset[str]:
        """What the log says about its failure. Two jobs that have failed in the same way have equal fingerprints."""
        lines = [position for position, kind in enumerate(self._kinds) if position and kind not in NEVER_CONTEXT]
        # The last lines count whatever their score, since a script may give its reason in any words.
        compared = {*lines[-4:], *(position for position in lines if self._scores[position] >= NEXT_TO_A_CAUSE)}
        if not any(self._scores[each] >= CAUSE_SCORE and self._kinds[each] is not LineKind.EXIT for each in lines):
            compared.add(0)  # It has not said why it failed, so its command is all that there is to go by.
        return frozenset(_without_what_varies(self._texts[each], self._kinds[each]) for each in compared)

    def excerpt(self, most_characters: int) -> str:
        """Returns the lines with the highest scores that fit, in their order, each quoted with `>`."""
        chosen: dict[int, str] = {}
        room = most_characters
        for position in sorted(range(len(self._texts)), key=lambda each: -self._scores[each]):
            if self._scores[position] <= 0:
                break
            has_a_neighbour = position - 1 in chosen or position + 1 in chosen
            cost = len(f"> {self._texts[position]}\n") + (0 if has_a_neighbour else len(f"{GAP}\n"))
            if cost <= room:
                room -= cost
                line = self._whole_lines[position].replace(ERROR_MARK, "Error: ", 1)
                chosen[position] = f"> {shorten(line, len(self._texts[position]))}"
        shown = []
        previous = None
        for position in sorted(chosen):
            if previous is not None and any(self._texts[previous + 1 : position]):
                shown.append(GAP)
            shown.append(chosen[position])
            previous = position
        return "\n".join(shown)


def _without_what_varies(text: str, kind: LineKind) -> str:
    text = _ABOUT_THE_MACHINE.sub("", without_its_level(text).replace("\\", "/"))
    return " ".join((text if kind in (LineKind.COMPARISON, LineKind.CHANGE) else _ABOUT_THE_RUN.sub("", text)).split())


def _lines_worth_reading(step: list[str]) -> list[int]:
    """Returns the numbers of the lines to score, which for a short step are all of them."""
    end_begins = max(len(step) - MOST_LINES, 0)
    numbers = {0, *range(end_begins, len(step))}
    suspects = (number for number in range(end_begins) if _SOUNDS_BAD.search(step[number], 0, LONGEST_LINE))
    kinds = {number: kind_of(plain_text(step[number])[:LONGEST_LINE]) for number in islice(suspects, MOST_SUSPECTS)}
    for wanted in (LineKind.HEADING, LineKind.ERROR):
        for number in islice((each for each, kind in kinds.items() if kind is wanted), MOST_EARLY_FAILURES):
            numbers.update(
                range(max(number - LINES_AROUND_A_FAILURE, 0), min(number + LINES_AROUND_A_FAILURE, len(step)))
            )
    return sorted(numbers)
