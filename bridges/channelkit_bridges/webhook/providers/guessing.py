"""Summarises a body whose layout no provider knows, so that what went wrong is the first thing on a phone's screen.

The title names the thing, its problem and its state. Then come the body's own sentences, one link, and a few more
values. IDs, avatars, times and settings are left out, since the `inbox` tool has the whole body.
"""

import re
from functools import cached_property

from channelkit_bridges.webhook.providers.body_values import FAILING, WORKING, BodyValue, Role, values_in
from channelkit_bridges.webhook.providers.fields import LONGEST_LINK, Fields, bracketed, join_words, one_line

LONGEST_TITLE = 160
"""The hub cuts a longer title."""
LONGEST_NAME_IN_A_TITLE = 50
"""A name or a heading is cut to this if it would crowd the problem out of the title."""
MOST_PASSAGES = 3
FEW_FACTS = 6
"""A body with no more other values than this has them all shown."""
MOST_FACTS = 15
MORE_IN_INBOX = "… (inbox has the rest)"

_IMAGE = re.compile(r"!\[[^]\[]{0,200}\]\([^()\s]{0,2000}\)")
_LINKS_IN_TEXT = (
    re.compile(r"\[(?P<words>[^]\[]{0,500})\]\((?P<address>https?://[^()\s]{0,2000})\)"),
    re.compile(r"<(?P<address>https?://[^|<>\s]{0,2000})\|(?P<words>[^<>]{0,500})>"),
)
"""Links as Markdown writes them, and as Slack does."""
_RULE = re.compile(r"([%*=_~-])( ?\1){2,}")
"""Matches a line that only divides a text, such as `- - -`."""


class GuessedSummary:
    """What can be made of a body from the names and the shapes of its values."""

    def __init__(self, body: Fields) -> None:
        self._values = values_in(body.value)

    @cached_property
    def headline(self) -> str:
        """The thing and its problem, as one line. It is empty if the body has no words at all."""
        return self._headline_within(LONGEST_TITLE)

    @property
    def status(self) -> str:
        """The state that the body gives, such as "failed", or else an empty string."""
        return one_line(self._state.text) if self._state else ""

    @cached_property
    def severity(self) -> str:
        return next((one_line(each.text) for each in self._ranked(Role.SEVERITY)), "")

    @cached_property
    def link(self) -> str:
        """The address that a person would most likely open."""
        in_texts = (
            found["address"]
            for passage in self._passages
            for pattern in _LINKS_IN_TEXT
            for found in pattern.finditer(_IMAGE.sub("", passage.text))
        )
        addresses = *(each.text for each in self._ranked(Role.LINK)), *in_texts
        return next(filter(None, (Fields(each).link() for each in addresses)), "")

    @property
    def is_good_news(self) -> bool:
        return _is_good(self.status)

    def title(self, source: str = "", event: str = "") -> str:
        """Returns `source event: headline (status, severity)`, without the parts that are missing or repeated.

        A body with a title of its own needs no event in front, unless the `source` is named too.
        """
        status = self.status
        has_its_own_title = any(each.role is Role.TITLE and each.level == 0 for each in self._values)
        if has_its_own_title and not source:
            if _is_bad(event) or (_is_good(event) and not status):
                status = status if _is_bad(status) or _is_good(status) else event
            event = ""
        prefix = one_line(join_words(source, event), LONGEST_NAME_IN_A_TITLE + 20)
        said = f"{prefix} {self.headline}"
        unsaid = dict.fromkeys(each for each in (status, self.severity) if not _mentions(said, each))
        ending = bracketed(one_line(", ".join(unsaid), LONGEST_NAME_IN_A_TITLE))
        headline = self._headline_within(LONGEST_TITLE - len(f"{prefix}:  {ending}"))
        return join_words(": ".join(filter(None, (prefix, "" if _mentions(prefix, headline) else headline))), ending)

    def lines(self, title: str) -> list[str]:
        """Returns the lines that follow this title. None repeats what an earlier one has said."""
        lines: list[str] = []
        used = set()
        for passage in self._passages:
            text = _without_markup(passage.text)
            if _mentions(" ".join([title, *lines]), text):
                used.add(passage)
            elif len(lines) < MOST_PASSAGES:
                used.add(passage)
                lines.append(_as_a_passage(passage, text))
        # On a phone, a long text would push the link out of sight.
        lines.insert(len(lines) if len("".join(lines)) < 2 * LONGEST_TITLE else min(len(lines), 1), self.link)
        facts = self._facts(" ".join([title, *lines]), used)
        return [*filter(None, lines), *facts]

    def _with_role(self, *roles: Role) -> list[BodyValue]:
        return [each for each in self._values if each.role in roles]

    @cached_property
    def _state(self) -> BodyValue | None:
        """The outermost state. One that says little, such as "completed", gives way to a failure further in."""
        states = sorted(self._with_role(Role.STATE), key=lambda each: (each.level, not _is_good(each.text), each.rank))
        failure = next((each for each in states if _is_bad(each.text)), None)
        if not states or not failure:
            return next(iter(states), None)
        # A failure that is further in than a recovery is usually its history.
        return states[0] if _is_good(states[0].text) and states[0].level < failure.level else failure

    def _ranked(self, role: Role) -> list[BodyValue]:
        """Returns the values with this role, best first. Those about the thing whose state is given come first."""
        subject = self._state.about if self._state else ""
        return sorted(
            self._with_role(role), key=lambda each: (each.level > 0 and not each.about.startswith(subject), each.rank)
        )

    @cached_property
    def _passages(self) -> list[BodyValue]:
        """The body's own sentences, the most telling first."""
        others = sorted(self._with_role(Role.TITLE, Role.MESSAGE), key=lambda each: (each.level, each.rank))
        return [*self._ranked(Role.PROBLEM), *others][: 4 * MOST_PASSAGES]

    def _headline_within(self, longest: int) -> str:
        name, detail = self._name_and_detail
        if len(f"{name}: {detail}") > longest and detail:
            name = one_line(name, LONGEST_NAME_IN_A_TITLE)
        return one_line(": ".join(filter(None, (name, detail))), longest)

    @cached_property
    def _name_and_detail(self) -> tuple[str, str]:
        """The words that say what the body is about, and those that say what has happened to it."""
        problem, title, message, name = (
            next(iter(self._ranked(role)), None) for role in (Role.PROBLEM, Role.TITLE, Role.MESSAGE, Role.NAME)
        )
        # The title of something far inside the body, such as a linked ticket, does not stand for the whole.
        if title and any(each and each.level < title.level - 2 for each in (message, name)):
            title = None
        heading = one_line(_without_markup(title.text)) if title else _first_line(name)
        detail = _first_line(problem or (None if title else message))
        if not heading and _mentions(_first_line(message), detail):
            detail = _first_line(message)  # It has the problem, and probably says what has it.
        if not heading and not detail:
            sentences = [each for each in self._with_role(Role.OTHER) if each.is_a_sentence]
            detail = _first_line(max(sentences, key=lambda each: len(each.text), default=None))
        if _mentions(heading, detail):
            return heading, ""
        return "" if _mentions(detail, heading) else heading, detail

    def _facts(self, said: str, used: set[BodyValue]) -> list[str]:
        """Returns `label: value` for the other values that are worth a line."""
        left = [each for each in self._values if each not in used and each.role not in (Role.LINK, Role.NOISE)]
        if not left and not used:
            left = self._values  # IDs are better than nothing.
        by_text: dict[str, BodyValue] = {}
        for value in left:
            is_a_number = not any(map(str.isalpha, value.text))
            if is_a_number or not _mentions(said, value.text):
                by_text.setdefault(_as_a_fact(value) if is_a_number else value.text, value)
        facts = list(by_text.values())
        chosen = facts
        if len(facts) > FEW_FACTS:
            # In a large body, a nested value with a name that we do not know is usually a setting.
            telling = [each for each in facts if each.role is not Role.OTHER or not each.level or each.is_a_sentence]
            chosen = telling if telling or used else facts
            chosen = sorted(chosen, key=lambda each: (each.role is Role.OTHER, each.level))[:MOST_FACTS]
        lines = [_as_a_fact(each) for each in chosen]
        return lines if len(chosen) == len(facts) else [*lines, MORE_IN_INBOX]


def _is_good(state: str) -> bool:
    name, _, value = state.partition(": ")  # A boolean is written with its name, as in "healthy: false".
    return bool(WORKING.fullmatch(name.removeprefix("is "))) != (value == "false")


def _is_bad(state: str) -> bool:
    return not _is_good(state) and bool(FAILING.search(state) or state.endswith(": false"))


def _mentions(text: str, part: str) -> bool:
    """Returns whether the words of `part` stand in the text, whatever their case and the marks between them."""
    whole, wanted = (" ".join(re.findall(r"[^\W_]+", each.lower())) for each in (text, part))
    return f" {wanted} " in f" {whole} " if wanted else part in text


def _without_markup(text: str) -> str:
    """Returns a text without its images, the addresses of its links, and its blank and dividing lines."""
    text = _IMAGE.sub("", text)
    for pattern in _LINKS_IN_TEXT:
        text = pattern.sub(r"\g<words>", text)
    return "\n".join(line for line in text.splitlines() if line.strip() and not _RULE.fullmatch(line.strip()))


def _first_line(value: BodyValue | None) -> str:
    return Fields(_without_markup(value.text)).subject() if value else ""


def _as_a_passage(value: BodyValue, text: str) -> str:
    if "\n" in text or len(text) > LONGEST_LINK:
        return Fields(text).quote()
    # A word or two, such as an error's code, may make no sense without their label.
    stands_alone = text.count(" ") > 1 or (value.role is Role.MESSAGE and value.level == 0)
    return one_line(text, LONGEST_LINK) if stands_alone else _as_a_fact(value._replace(text=text))


def _as_a_fact(value: BodyValue) -> str:
    label = ".".join(one_line(value.label).split(".")[-2:])
    return join_words(f"{label}:" if label else "", one_line(value.text, LONGEST_TITLE))
