"""Scores each line of a failed step, from 0 to 100, by how much it says about the cause.

A line scores by its kind, and by whether it stands in the report of a failure or among passing tests. One that is
similar to an earlier line scores less, and an exact repeat scores nothing. Two lines are similar if they have as many
words, and begin or end alike. A line that says nothing by itself scores by being close to one that does.
"""

import re
from collections import Counter
from itertools import islice

from channelkit_bridges.github.log_lines import LineKind, is_a_compilers_error, is_in_a_library, without_its_level

CAUSE_SCORE = 55
"""A line with this score or more says something about the cause. No line gets that for only being close to one."""
HARMLESS_SCORE = 20
"""A message with no more than this score was probably printed by a passing test."""
NEVER_CONTEXT = (LineKind.FILLER, LineKind.PASS, LineKind.FRAME, LineKind.WARNING)
"""The kinds of line that are not worth quoting for being close to another, apart from `MOST_FRAMES` frames."""
MOST_LINES_OF_CONTEXT = 50
MOST_FRAMES = 2
"""How many of the project's own stack frames count as a failure's context. They say where it happened."""
ROUTINE_REPEATS = 5
"""Lines are routine if this many are similar, as when a script names each file that it deletes."""

_SCORES = {
    LineKind.EXIT: 100,
    LineKind.COMPARISON: 90,
    LineKind.CHANGE: 88,
    LineKind.ERROR: 85,
    LineKind.HEADING: 75,
    LineKind.TROUBLE: 62,
    LineKind.LOGGED: 58,
    LineKind.TOTAL: 35,
    LineKind.WARNING: 3,
}
_MESSAGES = (LineKind.COMPARISON, LineKind.CHANGE, LineKind.ERROR, LineKind.TROUBLE, LineKind.LOGGED)
_NUMBER = re.compile(r"\d+")


def scores_of(texts: list[str], kinds: list[LineKind]) -> list[float]:
    """Returns each line's score. Lines are compared without their level, and without the `E` that pytest puts first."""
    messages = [without_its_level(text).removeprefix("E ").strip() for text in texts]
    words = [_NUMBER.sub("0", message).split() for message in messages]
    own = _own_scores(texts, kinds, words)
    context = _context_scores(texts, kinds, own, _routine(words))
    # Tools repeat a failure in a summary, and many tests can fail with one message. A repeat scores nothing,
    # unless the earlier copy was too weak to be sure of being quoted and this one is stronger.
    scores = []
    best: dict[object, float] = {}
    for position, score in enumerate(map(max, own, context)):
        # A value such as "Received: 2" means something only together with its neighbours.
        is_a_value = kinds[position] in (LineKind.COMPARISON, LineKind.CHANGE) and len(messages[position]) < 40
        key = tuple(messages[max(position - 1, 0) : position + 2]) if is_a_value else messages[position]
        earlier = best.get(key, 0)
        scores.append(0 if earlier >= min(score, CAUSE_SCORE) and kinds[position] is not LineKind.EXIT else score)
        best[key] = max(earlier, score)
    return scores


def _own_scores(texts: list[str], kinds: list[LineKind], words: list[list[str]]) -> list[float]:
    """Scores each line by its kind and its place. The first failure counts for more than later ones."""
    before = _nearest_results(kinds)
    after = _nearest_results(kinds[::-1])[::-1]
    scores: list[float] = []
    by_kind: Counter[LineKind] = Counter()
    in_a_row: Counter[LineKind] = Counter()
    by_pattern: Counter[tuple[object, ...]] = Counter()
    for position, kind in enumerate(kinds):
        score: float = _SCORES.get(kind, 0)
        if kind in _MESSAGES:
            score *= _trust_in(texts[position], kind, before[position], after[position])
        elif kind is not LineKind.FILLER:
            in_a_row.clear()
        if score >= CAUSE_SCORE and kind is not LineKind.EXIT:
            line = words[position]
            patterns = [] if kind is LineKind.CHANGE else [(len(line), *line[-2:]), (len(line), *line[:2])]
            repeats = max((by_pattern[each] for each in patterns), default=0)
            # It loses a little for each earlier line of its kind, more for one just above, and most for a similar one.
            score -= min(by_kind[kind], 15) + min(4 * in_a_row[kind], 40) + min(12 * repeats, 40)
            score = max(score, 5)
            if not repeats and in_a_row[kind] < 3:  # One long diff must not use up the credit of the next failure.
                by_kind[kind] += 1
            in_a_row[kind] += 1
            by_pattern.update(set(patterns))
        scores.append(score)
    return scores


def _nearest_results(kinds: list[LineKind]) -> list[LineKind | None]:
    """Returns, for each line, the kind of the last line before it that was a pass or the heading of a failure."""
    results: list[LineKind | None] = []
    last = None
    for kind in kinds:
        results.append(last)
        if kind in (LineKind.PASS, LineKind.HEADING):
            last = kind
    return results


def _trust_in(text: str, kind: LineKind, before: LineKind | None, after: LineKind | None) -> float:
    """Returns how far to trust a message, from 0 to 1, given the results of the tests before and after it."""
    if before is LineKind.HEADING:
        return 1
    if kind is LineKind.CHANGE:  # Outside a failure's report, it is a list's item or a command that `set -x` prints.
        return 0
    if after is None or is_a_compilers_error(text):
        return 1
    if after is LineKind.HEADING:  # Go prints a test's messages before its result.
        return 0.9
    if kind is LineKind.COMPARISON:  # Tests that run side by side print their failures among the others' passes.
        return 0.8
    return 0.2 if before is LineKind.PASS else 0.5  # Passing tests print errors too.


def _routine(words: list[list[str]]) -> list[bool]:
    """Returns, for each line, whether many others have as many words and begin or end with the same one."""
    patterns = [((len(line), "first", *line[:1]), (len(line), "last", *line[-1:])) for line in words]
    counts = Counter(each for pair in patterns for each in pair)
    return [max(counts[first], counts[last]) >= ROUTINE_REPEATS for first, last in patterns]


def _context_scores(texts: list[str], kinds: list[LineKind], own: list[float], routine: list[bool]) -> list[float]:
    """Scores each line by how close it is to a line about the cause, or to the step's end."""
    scores = [0.0] * len(texts)

    def spread(positions: range, score: float, decay: float) -> None:
        """Gives falling scores to the lines at these positions, as far as the next passing test or warning."""
        frames = 0
        for position in positions:
            kind = kinds[position]
            if score <= 0 or kind in (LineKind.PASS, LineKind.WARNING):
                return
            is_the_projects_frame = kind is LineKind.FRAME and not is_in_a_library(texts[position])
            frames += is_the_projects_frame
            if kind not in NEVER_CONTEXT or (is_the_projects_frame and frames <= MOST_FRAMES):
                scores[position] = max(scores[position], min(score, CAUSE_SCORE - 1))
                score -= decay

    for position, score in enumerate(own):
        if score >= CAUSE_SCORE and kinds[position] is not LineKind.EXIT:
            spread(range(position + 1, min(position + MOST_LINES_OF_CONTEXT, len(texts))), score - 25, 4)
            spread(range(position - 1, max(position - 5, -1), -1), score - 45, 10)
            if texts[position].endswith(":"):  # What it has to say is in the next lines.
                spread(range(position + 1, min(position + 4, len(texts))), score, 8)
    # A hung or crashed program may print nothing but its stack.
    frames = (each for each, kind in enumerate(kinds) if kind is LineKind.FRAME and not is_in_a_library(texts[each]))
    for position in islice(frames, MOST_FRAMES):
        scores[position] = max(scores[position], 40)
    # A script may give its reason in any words. So its last lines count, and above all those that are not routine.
    last_lines = [position for position in reversed(range(len(texts))) if kinds[position] not in NEVER_CONTEXT]
    unusual = [position for position in last_lines if not routine[position] and not 0 < own[position] <= HARMLESS_SCORE]
    for positions, top_score in ((last_lines, 30), (unusual, 48)):
        for distance, position in enumerate(positions[:MOST_LINES_OF_CONTEXT]):
            scores[position] = max(scores[position], top_score / (1 + distance / 5))
    if texts[0].startswith("Run "):  # The runner's heading shows the step's command.
        scores[0] = 45
    return scores
