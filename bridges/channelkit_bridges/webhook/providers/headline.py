"""Guesses the title, status and link of a webhook from the names of its keys.

Providers use it for a body whose layout they do not know.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from channelkit_bridges.webhook.providers.fields import Fields, bracketed, join_words

# These limit how much of a body is searched.
DEEPEST_LEVEL = 4
MOST_VALUES = 2000


def _patterns(*patterns: str) -> tuple[re.Pattern[str], ...]:
    return tuple(map(re.compile, patterns))


# In each of these lists, the best pattern comes first. A pattern must match a whole key, after the key has been
# put in lower case and has lost its separators.
_TITLES = _patterns(
    "title|subject|headline|summary",
    "message|msg|text",
    "(alert|rule|check|monitor|incident|job|task|pipeline|workflow)(title|name)",
    "name|displayname",
    "description",
)
_STATES = _patterns("conclusion|outcome|result", "(current|new|alert|build|job)?(status|state)", "severity|level")
_SEVERITIES = _patterns("severity", "(alert|log)?level", "priority|urgency")
_LINKS = _patterns(
    "htmlurl|weburl|permalink",
    "url|link|href",
    "(?!.*(avatar|icon|im(a?)ge?|logo|photo|callback|response|hook|api|git|clone|ssh)).*(url|link)",
)
# Objects under these keys are not searched. Their names and links belong to something else, such as a user.
_UNRELATED_KEYS = re.compile(
    ".*(user|actor|sender|author|owner|creator|assignee|committer|account|organi[sz]ation|hook|edby)s?|org|previous"
)
_SEPARATORS = re.compile("[ _-]")


@dataclass(frozen=True, slots=True)
class GuessedHeadline:
    """The title text, status, severity and link that were found in a body. Each is "" if no key suggested one."""

    text: str
    status: str
    link: str
    severity: str

    @classmethod
    def of(cls, body: Fields) -> "GuessedHeadline":
        """Searches a body for its title text, status, link and severity."""
        values = [(key, value) for key, value in islice(_keys_and_values(body), MOST_VALUES) if isinstance(value, str)]
        links = [(key, Fields(value).link()) for key, value in values if value.startswith(("https://", "http://"))]
        texts = [(key, Fields(value).line()) for key, value in values]
        # Only a short text can be a status. A key such as `result` may hold a whole sentence.
        states = [(key, text) for key, text in texts if len(text) <= 30]
        return cls(
            _best_match(_TITLES, texts),
            _best_match(_STATES, states),
            _best_match(_LINKS, links),
            _best_match(_SEVERITIES, states),
        )

    def title(self, event: str) -> str:
        """Returns `event: text (status)`, without the parts that are missing or that would be repeated."""
        title = ": ".join(dict.fromkeys(filter(None, (event, self.text))))
        if self.status.lower() in re.split(r"[\W_]+", title.lower()):
            return title
        return join_words(title, bracketed(self.status))

    def link_and_outline(self, outline: Sequence[str]) -> list[str]:
        """Returns the link, followed by the lines of the outline that do not repeat it."""
        return [self.link, *(line for line in outline if not (self.link and line.endswith(f": {self.link}")))]


def _best_match(patterns: Sequence[re.Pattern[str]], values: Sequence[tuple[str, str]]) -> str:
    """Returns the first text whose key matches the earliest pattern that any key matches, or ""."""
    return next((text for pattern in patterns for key, text in values if text and pattern.fullmatch(key)), "")


def _keys_and_values(body: Fields) -> Iterator[tuple[str, object]]:
    """Yields each key, in lower case and without separators, with its value.

    The least deeply nested come first. Of a list, only the first item is searched.
    """
    pending = deque([(body.value, 1)])
    while pending:
        node, level = pending.popleft()
        if isinstance(node, list) and node:
            node = node[0]
        for name, value in node.items() if isinstance(node, dict) else ():
            key = _SEPARATORS.sub("", name[:60].lower())
            yield key, value
            if isinstance(value, dict | list) and level < DEEPEST_LEVEL and not _UNRELATED_KEYS.fullmatch(key):
                pending.append((value, level + 1))
