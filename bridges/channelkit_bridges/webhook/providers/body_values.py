"""Lists the values in a body of unknown layout, each with the role that its name and its shape suggest.

`guessing.py` builds a summary from the result.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from channelkit_bridges.webhook.providers import value_names as names
from channelkit_bridges.webhook.providers.fields import LONGEST_LINE, LONGEST_READ, MOST_LISTED, Fields
from channelkit_bridges.webhook.providers.value_names import RankedRole, Role

# These limit how much of a body is read.
MOST_VALUES = 2000
MOST_SEARCHED_ITEMS = 1000
"""How many of a list's items are searched for failures, which are then read before its other items."""
MOST_READ_ITEMS = 30
LONGEST_KEY = 60
LONGEST_STATE = 30
"""A longer text is a sentence, whatever its name says."""

FAILING = re.compile(
    r"(?<![a-z])(fail(s|ed|ing|ures?)?|error(s|ed)?|down|broken|crash(ed)?|alarm|alerting|firing|triggered|critical"
    r"|fatal|un(healthy|reachable|available)|degraded|offline|aborted|timed?.?out|outage|problem|warn(ing)?)(?![a-z])",
    re.IGNORECASE,
)
"""Finds a word that says that something is wrong."""
WORKING = re.compile(
    r"ok|up|success(ful)?|succeeded|pass(ed)?|fixed|resolved|recovered|closed|healthy|operational", re.IGNORECASE
)
"""Matches a state which says that all is well."""

_COUNT_OF_FAILURES = re.compile("(.* )?(errors?|failures?|failed)( count)?")
_NOT_FOR_PEOPLE = re.compile(
    r"//api[.-]|/(api|rest)/|\.(git|png|jpe?g|gif|svg|pem|zip)(\?|$)|\.tar\.gz|signature=|unsubscribe", re.IGNORECASE
)
_NOISE_TEXT = re.compile(
    r"""[{]?[0-9a-f-]{24,}[}]? | [au]rn:\S+ | \W+ | (?=\D*\d)[\w+/=]{60,}  # IDs, and encoded data.
    | \d{10,}(\.\d+)? | \d{4}-\d\d-\d\d[T\ ]\d\d:\d\d[\d:.+Z\ -]*(UTC)?  # Times.
    | none | null | n/a""",
    re.IGNORECASE | re.VERBOSE,
)
_FOR_A_MACHINE = re.compile(r"https?://|\?\w+=|[0-9a-f]{8}-[0-9a-f]{4}-")
"""Finds an address, a query or a UUID inside a longer word."""
_FORMAT_VERSION = re.compile(r"\d+(\.\d+)?|.*json.*")
"""Matches a `version` that is more likely that of the body's layout than that of a release."""
_COMMIT_HASH = re.compile("[0-9a-f]{40}")
_LABEL_KEYS = ("name", "title", "label", "key")
_NOISE = RankedRole(Role.NOISE)


class BodyValue(NamedTuple):
    """One string, number or boolean of a body, or one list of them."""

    label: str
    """Its path, such as `build.status`."""
    text: str
    role: Role
    rank: int = 0
    """Among values with one role, those with a lower rank have a name that suits the role better."""
    level: int = 0
    """How many objects and lists it is inside, apart from mere wrappers."""
    about: tuple[str | int, ...] = ()
    """The keys and positions that lead to the object that it describes. For `job.error.message`, that is `job`."""
    is_good: bool | None = None
    """For a state, whether it says that all is well. It is None if the state says neither, as "completed" does."""

    @property
    def reports_a_failure(self) -> bool:
        """Whether it is an error, a failing state, or like `"errors": 3` or `"checks": {"db": "down"}`."""
        if self.role is not Role.OTHER:
            return self.role is Role.PROBLEM or self.is_good is False
        name = names.as_words(self.label)
        if _COUNT_OF_FAILURES.fullmatch(name):
            return self.text not in ("0", "false")
        # A value with a name such as `from_state` is not the thing's own state, or it would have that role.
        return self.level > 0 and bool(FAILING.fullmatch(self.text)) and not name.endswith(("state", "status"))

    @property
    def is_a_sentence(self) -> bool:
        return self.text.count(" ") >= 3

    @property
    def is_a_number(self) -> bool:
        return not any(map(str.isalpha, self.text))


class _Holder(NamedTuple):
    """An object or a list, as the values in it need to know it."""

    label: str = ""
    words: str = ""
    """Its own name as plain words, or "" if that adds no meaning."""
    level: int = 0
    path: tuple[str | int, ...] = ()


def values_in(body: object) -> list[BodyValue]:
    """Returns the values that are not empty, the least deeply nested first."""
    return list(filter(None, islice(_walk(body), MOST_VALUES)))


def says_all_is_well(state: str) -> bool | None:
    """Returns True for a state such as "passed", False for one such as "failed", and None for any other."""
    if WORKING.fullmatch(state):
        return True
    return False if FAILING.search(state) else None


def _walk(body: object) -> Iterator[BodyValue | None]:
    """Yields each value, and None for anything else that it looks at, so that the caller can limit the work."""
    pending = deque([(body, _Holder())])
    while pending:
        node, holder = pending.popleft()
        for key, label, child in _children(node, holder):
            words = names.as_words(key) if isinstance(key, str) else holder.words
            if not isinstance(child, dict) and not _holds_containers(child):
                yield _value(label, words, child, holder)
            elif names.PEOPLE.fullmatch(words) and not Fields(child)["error"]:
                name = Fields(child).line("displayName", "display_name", "name", "login", "username")
                yield BodyValue(label, name, Role.OTHER, level=holder.level + 1) if name else None
            else:
                if _is_worth_reading(words, Fields(child)):
                    pending.append((child, _holder_inside(holder, key, label, child)))
                yield None


def _children(node: object, holder: _Holder) -> Iterator[tuple[str | int, str, object]]:
    """Yields the key or the position, the label and the value of everything that is directly in an object or a list."""
    if isinstance(node, dict):
        for whole_key, child in node.items():
            key = whole_key[:LONGEST_KEY]
            # A key such as `@type` says how to read the body, and nothing about the event.
            yield key, f"{holder.label}.{key}".lstrip("."), None if key.startswith(("@", "$")) else child
    elif isinstance(node, list):
        items = sorted(node[:MOST_SEARCHED_ITEMS], key=lambda item: not _reports_a_failure(item))
        for position, item in enumerate(items[:MOST_READ_ITEMS]):
            if _is_a_labelled_value(item):
                label = Fields(item).line(*_LABEL_KEYS, most=LONGEST_KEY)
                yield label, label, item["value"]
            else:
                yield position, holder.label, item


def _is_worth_reading(words: str, container: Fields) -> bool:
    if names.THE_PAST.fullmatch(words):
        return False
    names_an_environment = words == "env" and "name" in container
    return not names.NOISE_OBJECT.fullmatch(words) or bool(container["error"]) or names_an_environment


def _holder_inside(outer: _Holder, key: str | int, label: str, container: object) -> _Holder:
    if isinstance(key, int):
        return outer._replace(path=(*outer.path, key))
    words = names.as_words(key)
    is_a_wrapper = bool(names.WRAPPERS.fullmatch(words))
    # In `{"status": {"name": "Open"}}` the name is the status. It is not if the object has a state of its own.
    has_a_state = words.endswith(("status", "state")) and bool(Fields(container).text("state", "status"))
    adds_meaning = not (is_a_wrapper or has_a_state or words in names.CHAT_PARTS)
    level = outer.level if is_a_wrapper else outer.level + 1
    return _Holder(label[-LONGEST_LINE:], words if adds_meaning else "", level, (*outer.path, key))


def _holds_containers(items: object) -> bool:
    return isinstance(items, list) and any(isinstance(each, dict | list) for each in items[:MOST_LISTED])


def _is_a_labelled_value(item: object) -> bool:
    """Returns whether a list's item is like `{"title": "Host", "value": "db1"}`, in which the title is only a label."""
    return isinstance(item, dict) and "value" in item and len(item) <= 4 and not item.keys().isdisjoint(_LABEL_KEYS)


def _reports_a_failure(item: object) -> bool:
    fields = Fields(item)
    state = fields.text("status", "state", "result", "conclusion")[:LONGEST_STATE]
    return bool(fields["error"] or FAILING.search(state)) or fields.text("ok", "success", "healthy") == "false"


def _value(label: str, name: str, raw: object, holder: _Holder) -> BodyValue | None:
    """Returns a value with its role, or None if it is empty. `name` is its own key, as plain words."""
    text = _text_of(raw)
    if not text:
        return None
    about = holder.path
    if holder.words in ("links", "urls"):
        name = f"{name} link"
    elif holder.words and names.MEANS_LITTLE_ALONE.fullmatch(name):
        name = f"{holder.words} {name}"
        if names.role_of(holder.words).role in (Role.PROBLEM, Role.STATE):
            about = about[:-1]
    if _COMMIT_HASH.fullmatch(text) and (names.role_of(name).role is Role.DETAIL or "commit" in name):
        return BodyValue(label, text[:12], Role.DETAIL, 0, holder.level, about)
    role, rank = _role_of(name, text, holder.level)
    value = BodyValue(label, text, role, rank, holder.level, about)
    if role is Role.STATE:
        return _as_a_state(value, name)
    return value._replace(role=Role.OTHER) if value.is_a_number and role not in (Role.DETAIL, Role.NOISE) else value


def _text_of(raw: object) -> str:
    if isinstance(raw, list):
        more = [f"… and {len(raw) - MOST_LISTED:,} more"] if len(raw) > MOST_LISTED else []
        text = ", ".join(filter(None, [*(Fields(each).text() for each in raw[:MOST_LISTED]), *more]))
    else:
        text = Fields(raw).text()
    if len(text) <= LONGEST_READ:
        return text.strip()
    # A log has its failure at the end. Only whole lines are kept, since half a credential is not masked.
    half = LONGEST_READ // 2
    start = text[:half].rpartition("\n")[0] or text[:half]
    return "\n".join((start, text[-half:].partition("\n")[2])).strip()


def _role_of(name: str, text: str, level: int) -> RankedRole:
    """Returns the role that a value's name suggests, unless its text shows that to be wrong."""
    if text.startswith(("https://", "http://")) and " " not in text:
        ranked = names.role_of_an_address(name)
        return _NOISE if ranked.role is Role.LINK and _NOT_FOR_PEOPLE.search(text) else ranked
    ranked = names.role_of(name)
    if _NOISE_TEXT.fullmatch(text) or (name == "version" and _FORMAT_VERSION.fullmatch(text)):
        return _NOISE
    if ranked.role in (Role.STATE, Role.SEVERITY):
        return names.LAST_MESSAGE if len(text) > LONGEST_STATE else ranked
    if text in ("true", "false"):
        return _NOISE if level or ranked.role is Role.NOISE else RankedRole(Role.OTHER)  # Most are switches.
    is_layout = level > 0 and name.endswith("type")
    if ranked.role is Role.OTHER and (is_layout or (" " not in text and _FOR_A_MACHINE.search(text))):
        return _NOISE
    return ranked


def _as_a_state(value: BodyValue, name: str) -> BodyValue:
    """Works out what a state says. One that means nothing without its name, such as `false`, gets that in its text."""
    if value.text in ("true", "false"):
        is_good = (value.text == "true") != (name == "failed")
    elif name == "exit code":
        is_good = value.text == "0"
    elif value.is_a_number:
        return value._replace(role=Role.OTHER)  # Only its sender knows what the number means.
    else:
        return value._replace(is_good=says_all_is_well(value.text))
    return value._replace(label="", text=f"{name}: {value.text}", is_good=is_good)
