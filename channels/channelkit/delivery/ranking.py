"""Works out how bad an alert is. Overviews list the worst first, and critical alerts skip the pacing of notices."""

import re
from collections.abc import Mapping
from enum import IntEnum, auto
from functools import lru_cache

from channelkit.api.reports import severity_rank


class Rank(IntEnum):
    """How bad an alert is, worst first."""

    CRITICAL = auto()
    FAILING = auto()
    WARNING = auto()
    OTHER = auto()
    RESOLVED = auto()


_MILDEST_SEVERITIES = {Rank.CRITICAL: "critical", Rank.FAILING: "error", Rank.WARNING: "warning", Rank.OTHER: "info"}
_BAD_EXIT = "exit(?:ed)?(?: with)?[ _](?:code|status)[ :=]{1,3}-?[1-9][0-9]*"
_WORDS = {
    rank: re.compile(rf"\b(?:{words})\b", re.IGNORECASE)
    for rank, words in {
        Rank.CRITICAL: "crit|critical|fatal|emergency|disaster|sev-?[01]|p[01]",
        Rank.FAILING: f"fail(?:s|ed|ing|ures?)?|errors?|firing|alarm|broken|down|timed.out|triggered|{_BAD_EXIT}",
        Rank.WARNING: "warn|warning",
    }.items()
}
_GOOD_NEWS = frozenset(("resolved", "success", "succeeded", "passed", "fixed"))


def rank_of(title: str, meta: Mapping[str, object]) -> Rank:
    """Returns an alert's rank, from the first of its severity, its status and its title that says how bad it is."""
    severity, status, kind = (str(meta.get(key) or "") for key in ("severity", "status", "event"))
    is_a_good_kind = kind.rpartition(".")[2].lower() in _GOOD_NEWS
    if status.lower() in _GOOD_NEWS or (is_a_good_kind and not _WORDS[Rank.FAILING].search(status)):
        return Rank.RESOLVED
    texts = filter(None, (severity, status, title))
    return next(filter(None, map(_rank_named_in, texts)), Rank.OTHER)


def reports_a_failure(title: str, meta: Mapping[str, object]) -> bool:
    return rank_of(title, meta) <= Rank.FAILING


@lru_cache(maxsize=256)  # The cache helps because a storm repeats a few titles.
def _rank_named_in(text: str) -> Rank | None:
    as_a_severity = severity_rank(text)
    if as_a_severity != severity_rank(""):
        return next(rank for rank, mildest in _MILDEST_SEVERITIES.items() if as_a_severity <= severity_rank(mildest))
    return next((rank for rank, words in _WORDS.items() if words.search(text)), None)
