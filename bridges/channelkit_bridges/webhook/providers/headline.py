"""Finds the title, status and link in a body whose layout no provider knows."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from channelkit_bridges.webhook.providers.fields import Fields, bracketed, words

DEEPEST_LEVEL = 4
MOST_VALUES = 2000


def _patterns(*patterns: str) -> tuple[re.Pattern[str], ...]:
    return tuple(map(re.compile, patterns))


# Best first. They match a whole key, in lower case and without its separators.
_TITLES = _patterns(
    "title|subject|headline|summary",
    "message|msg|text",
    "(alert|rule|check|monitor|incident|job|task|pipeline|workflow)(title|name)",
    "name|displayname",
    "description",
)
_STATES = _patterns("conclusion|outcome|result", "(current|new|alert|build|job)?(status|state)", "severity|level")
_LINKS = _patterns(
    "htmlurl|weburl|permalink",
    "url|link|href",
    "(?!.*(avatar|icon|im(a?)ge?|logo|photo|callback|response|hook|api|git|clone|ssh)).*(url|link)",
)
# Their names and links are not the event's.
_BYSTANDERS = re.compile(
    ".*(user|actor|sender|author|owner|creator|assignee|committer|account|organi[sz]ation|hook|edby)s?|org|previous"
)
_SEPARATORS = re.compile("[ _-]")


@dataclass(frozen=True, slots=True)
class Headline:
    text: str
    status: str
    link: str

    @classmethod
    def of(cls, body: Fields) -> "Headline":
        values = [(key, value) for key, value in islice(_values(body), MOST_VALUES) if isinstance(value, str)]
        links = [(key, Fields(value).link()) for key, value in values if value.startswith(("https://", "http://"))]
        texts = [(key, Fields(value).line()) for key, value in values]
        # A sentence under `result` is no status.
        states = [(key, text) for key, text in texts if len(text) <= 30]
        return cls(_best(_TITLES, texts), _best(_STATES, states), _best(_LINKS, links))

    def after(self, event: str) -> str:
        """`event: text (status)`, less what is missing or said already."""
        title = ": ".join(dict.fromkeys(filter(None, (event, self.text))))
        return words(title, "" if self.status.lower() in re.split(r"[\W_]+", title.lower()) else bracketed(self.status))

    def above(self, outline: Sequence[str]) -> list[str]:
        """The link, and then an outline that does not repeat it."""
        return [self.link, *(line for line in outline if not (self.link and line.endswith(f": {self.link}")))]


def _best(patterns: Sequence[re.Pattern[str]], values: Sequence[tuple[str, str]]) -> str:
    return next((text for pattern in patterns for key, text in values if text and pattern.fullmatch(key)), "")


def _values(body: Fields) -> Iterator[tuple[str, object]]:
    """Keys and their values, nearest the top first. A list's first item stands for it."""
    pending = deque([(body.value, 1)])
    while pending:
        node, level = pending.popleft()
        if isinstance(node, list) and node:
            node = node[0]
        for name, value in node.items() if isinstance(node, dict) else ():
            key = _SEPARATORS.sub("", name[:60].lower())
            yield key, value
            if isinstance(value, dict | list) and level < DEEPEST_LEVEL and not _BYSTANDERS.fullmatch(key):
                pending.append((value, level + 1))
