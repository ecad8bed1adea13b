"""Decides whether a person was told of something, by reading what their phone showed at the time."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from devtools.bench.week.phone import ChatEntry
from devtools.bench.week.times import HOUR_S, written

FAILS = r"fail|firing|did not work"
RECOVERS = r"recovered|resolved|success|worked"


@dataclass(frozen=True, slots=True)
class OwedNews:
    """It is told if, in time, one paragraph of a message or of an edit names the subject and matches `words`."""

    kind: str
    subject: str
    words: str
    since: float
    within_s: float = HOUR_S

    def __str__(self) -> str:
        return f"{written(self.since)} {self.kind} {self.subject}".rstrip()

    def is_told(self, entries: Iterable[ChatEntry]) -> bool:
        """A paragraph that an edit has left as it was tells nothing new."""
        earlier: dict[int, list[str]] = {}
        for entry in (each for each in entries if each.is_from_the_bot):
            paragraphs = entry.text.split("\n\n")
            fresh = [each for each in paragraphs if each not in earlier.get(entry.message_id, ())]
            earlier[entry.message_id] = paragraphs
            if self.since <= entry.at <= self.since + self.within_s and any(map(self._is_in, fresh)):
                return True
        return False

    def _is_in(self, paragraph: str) -> bool:
        return self.subject in paragraph and bool(re.search(self.words, paragraph, re.IGNORECASE))
