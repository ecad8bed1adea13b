"""Summarises a body whose layout no provider knows, so that what went wrong is the first thing on a phone's screen.

A summary has four parts. The title is a headline, which names what has failed and why, with the state after it. The
passages are the body's own messages. Then come one link, and the facts, which are other values with their labels.
IDs, avatars, times and settings are left out, since the `inbox` tool has the whole body.
"""

import re
from functools import cached_property

from channelkit_bridges.webhook.providers.body_values import FAILING, BodyValue, says_all_is_well, values_in
from channelkit_bridges.webhook.providers.fields import LONGEST_LINK, Fields, bracketed, join_words, one_line
from channelkit_bridges.webhook.providers.value_names import PEOPLE, SECRET, Role, as_words

LONGEST_TITLE = 160
"""The hub cuts a longer title."""
LONGEST_NAME_IN_A_TITLE = 50
"""A name or a heading is cut to this if it would crowd the problem out of the title."""
MOST_PASSAGES = 3
LINES_OF_A_MESSAGE = 10
"""A text with more lines is taken for a log."""
FEW_FACTS = 6
"""A body with no more other values than this has them all shown."""
MOST_FACTS = 15
FEW_VALUES = 8
"""A body with no more values than this is probably from a script, so its short IDs are shown."""
LONGEST_SHOWN_ID = 16
MORE_IN_INBOX = "… (inbox has the rest)"

_IMAGE = re.compile(r"!\[[^]\[]{0,200}\]\([^()\s]{0,2000}\)")
_LINKS_IN_TEXT = (
    re.compile(r"\[(?P<words>[^]\[]{0,500})\]\((?P<address>https?://[^()\s]{0,2000})\)"),
    re.compile(r"<(?P<address>https?://[^|<>\s]{0,2000})\|(?P<words>[^<>]{0,500})>"),
)
"""Links as Markdown writes them, and as Slack does."""
_RECOVERIES = ("resolved", "recovered", "fixed")
_NO_FAILURES = re.compile(r"\b(?:0|no|without) (?:\w+ )?(?:fail|error|warn|problem)\w*", re.IGNORECASE)
_RULE = re.compile(r"([%*=_~-])( ?\1){2,}")
"""Matches a line that only divides a text, such as `- - -`."""


class _ShownText:
    """Text that the summary already shows. `in` finds a phrase there, ignoring case and punctuation."""

    def __init__(self, *texts: str) -> None:
        self._text = " ".join(texts)
        self._words = _plain_words(self._text)

    def __contains__(self, text: str) -> bool:
        words = _plain_words(text)
        return words in self._words if words.strip() else text in self._text


class GuessedSummary:
    """What can be made of a body from the names and the shapes of its values."""

    def __init__(self, body: Fields) -> None:
        self._values = values_in(body.value)

    @cached_property
    def headline(self) -> str:
        """What has failed and why, as one line. It is empty if no name or message is found."""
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
    def subjects(self) -> list[str]:
        """The names and the places that the body mentions, which distinguish failures that share a title."""
        return [each.text for each in self._with_role(Role.NAME, Role.DETAIL) if not each.is_a_number]

    @property
    def claims_all_is_well(self) -> bool:
        return bool(self._state and self._state.is_good)

    @property
    def has_a_failing_field(self) -> bool:
        """Whether any field holds an error or a failing state. One in a recovery is only the old failure, quoted."""
        return self.status.lower() not in _RECOVERIES and any(each.reports_a_failure for each in self._values)

    def is_good_news(self, event: str) -> bool:
        """Returns whether the state is good and nothing disagrees. It is strict, since good news is never escalated."""
        if self.status.lower() in _RECOVERIES:
            return True
        texts = event, self.headline, *(each.text for each in self._passages)
        has_failing_words = any(FAILING.search(_NO_FAILURES.sub("", each)) for each in texts)
        return self.claims_all_is_well and not self.has_a_failing_field and not has_failing_words

    def title(self, source: str = "", event: str = "") -> str:
        """Returns `source event: headline (status, severity)`, without the parts that are missing or repeated.

        A body with a title of its own needs no event in front, unless the `source` is named too.
        """
        status = self.status
        has_its_own_title = any(each.role is Role.TITLE and each.level == 0 for each in self._values)
        if has_its_own_title and not source:
            # Some services give the state as the kind of event, as in `"type": "failure"`.
            has_a_clear_state = self._state is not None and self._state.is_good is not None
            is_a_good_event = says_all_is_well(event)
            if not has_a_clear_state and (is_a_good_event is False or (is_a_good_event and not status)):
                status = event
            event = ""
        prefix = one_line(join_words(source, event), LONGEST_NAME_IN_A_TITLE + 20)
        said = _ShownText(prefix, self.headline)
        unsaid = dict.fromkeys(each for each in (status, self.severity) if each not in said)
        ending = bracketed(one_line(", ".join(unsaid), LONGEST_NAME_IN_A_TITLE))
        headline = self._headline_within(LONGEST_TITLE - len(f"{prefix}:  {ending}"))
        return join_words(": ".join(filter(None, (prefix, "" if headline in _ShownText(prefix) else headline))), ending)

    def lines(self, title: str) -> list[str]:
        """Returns the lines that follow this title. None repeats what an earlier one has said."""
        lines: list[str] = []
        used = set()
        for passage in self._passages:
            text = _without_markup(passage.text)
            if text in _ShownText(title, *lines):
                used.add(passage)
            elif len(lines) < MOST_PASSAGES:
                used.add(passage)
                lines.append(_as_a_passage(passage, text))
        # On a phone, a long text would push the link out of sight.
        lines.insert(len(lines) if len("".join(lines)) < 2 * LONGEST_TITLE else min(len(lines), 1), self.link)
        facts = self._facts(_ShownText(title, *lines), used)
        return [*filter(None, lines), *facts]

    def _with_role(self, *roles: Role) -> list[BodyValue]:
        return [each for each in self._values if each.role in roles]

    @cached_property
    def _state(self) -> BodyValue | None:
        """The state to show. A failing one wins, unless a good one is less deeply nested and so probably newer."""
        worst_first = {False: 0, None: 1, True: 2}
        states = sorted(
            self._with_role(Role.STATE), key=lambda each: (each.level, each.rank, worst_first[each.is_good])
        )
        failure = next((each for each in states if each.is_good is False), None)
        if not states or not failure:
            return next(iter(states), None)
        return states[0] if states[0].is_good and states[0].level < failure.level else failure

    def _ranked(self, role: Role) -> list[BodyValue]:
        """Returns the values with this role, best first. Those about the thing whose state is given come first."""
        subject = self._state.about if self._state else ()

        def is_about_something_else(value: BodyValue) -> bool:
            shared = min(len(subject), len(value.about))
            return value.about[:shared] != subject[:shared]

        return sorted(self._with_role(role), key=lambda each: (is_about_something_else(each), each.rank))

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
        heading = one_line(_without_markup(title.text)) if title else _main_line(name)
        detail = _main_line(problem or (None if title else message))
        if not heading and detail in _ShownText(_main_line(message)):
            detail = _main_line(message)  # The message holds the problem, and probably names what has failed.
        if not heading and not detail:
            sentences = [each for each in self._with_role(Role.OTHER) if each.is_a_sentence]
            detail = _main_line(max(sentences, key=lambda each: len(each.text), default=None))
        if not heading and not detail and self._state and len(self._state.about) > 1:
            key = self._state.about[-1]  # As in `{"services": {"api": {"status": "down"}}}`.
            heading = one_line(key) if isinstance(key, str) else ""
        if detail in _ShownText(heading):
            return heading, ""
        return "" if heading in _ShownText(detail) else heading, detail

    def _facts(self, said: _ShownText, used: set[BodyValue]) -> list[str]:
        """Returns `label: value` for the other values that are worth a line."""
        is_small = len(self._values) <= FEW_VALUES
        shown = (each for each in self._values if each.role is not Role.NOISE or (is_small and _is_a_short_id(each)))
        remaining = [each for each in shown if each not in used and each.role is not Role.LINK]
        if not remaining and not used:
            # IDs are better than nothing.
            remaining = [each for each in self._values if not SECRET.fullmatch(as_words(each.label))]
        by_text: dict[str, BodyValue] = {}
        for value in remaining:
            if value.is_a_number or value.text not in said:
                by_text.setdefault(f"{value.label} {value.text}" if value.is_a_number else value.text, value)
        facts = list(by_text.values())
        chosen = facts
        if len(facts) > FEW_FACTS:
            # In a large body, a nested value with a name that we do not know is usually a setting.
            telling = [each for each in facts if each.role is not Role.OTHER or not each.level or each.is_a_sentence]
            chosen = telling if telling or used else facts
            chosen = sorted(chosen, key=lambda each: (each.role is Role.OTHER, each.level))[:MOST_FACTS]
        lines = [_as_a_fact(each) for each in chosen]
        return lines if len(chosen) == len(facts) else [*lines, MORE_IN_INBOX]


def _plain_words(text: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+", text.lower()))
    return f" {words} "


def _is_a_short_id(value: BodyValue) -> bool:
    """Returns whether a value is like `"order_id": "8812"`, which says which thing is meant. A user's ID does not."""
    thing, _, last_word = as_words(value.label).rpartition(" ")
    is_short = value.level == 0 and len(value.text) <= LONGEST_SHOWN_ID
    return is_short and last_word == "id" and bool(thing) and not PEOPLE.fullmatch(thing)


def _without_markup(text: str) -> str:
    """Returns a text without its images, the addresses of its links, and its blank and dividing lines."""
    text = _IMAGE.sub("", text)
    for pattern in _LINKS_IN_TEXT:
        text = pattern.sub(r"\g<words>", text)
    return "\n".join(line for line in text.splitlines() if line.strip() and not _RULE.fullmatch(line.strip()))


def _main_line(value: BodyValue | None) -> str:
    """Returns the line that stands for a text. In an error's output or a log, it is one that reports a failure."""
    lines = _without_markup(value.text).splitlines() if value else []
    if not value or not lines:
        return ""
    if lines[0].startswith("Traceback"):
        return one_line(lines[-1])
    if value.role is Role.PROBLEM:
        if lines[0].lower().startswith("warning"):  # A tool warns first, and gives its reason last.
            lines = [lines[-1], *lines[1:]]
    elif len(lines) <= LINES_OF_A_MESSAGE:
        return one_line(lines[0])
    return one_line(next(filter(FAILING.search, lines), lines[0]))


def _as_a_passage(value: BodyValue, text: str) -> str:
    if "\n" in text or len(text) > LONGEST_LINK:
        return Fields(text).quote()
    # A word or two, such as an error's code, may make no sense without their label.
    stands_alone = text.count(" ") > 1 or (value.role is Role.MESSAGE and value.level == 0)
    return one_line(text, LONGEST_LINK) if stands_alone else _as_a_fact(value._replace(text=text))


def _as_a_fact(value: BodyValue) -> str:
    label = ".".join(one_line(value.label).split(".")[-2:])
    return join_words(f"{label}:" if label else "", one_line(value.text, LONGEST_TITLE))
