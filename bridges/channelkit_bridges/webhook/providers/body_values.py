"""Lists the values in a body of unknown layout, and judges from each one's name and shape what it is for.

`guessing.py` builds a summary from the result. Nothing here knows any one service. A name is compared as plain words,
so `errorMessage`, `error_message` and `{"error": {"message": …}}` are all "error message".
"""

import re
from collections import deque
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from channelkit_bridges.webhook.providers.fields import LONGEST_LINE, LONGEST_READ, MOST_LISTED, Fields

# These limit how much of a body is read.
MOST_VALUES = 2000
MOST_SEARCHED_ITEMS = 1000
"""How many of a list's items are searched for failures, which are then read before its other items."""
LONGEST_KEY = 60
LONGEST_STATE = 30
"""A longer text is a sentence, whatever its name says."""

FAILING = re.compile(
    r"(?<![a-z])(fail(s|ed|ing|ures?)?|error(s|ed)?|down|broken|crash(ed)?|alarm|alerting|firing|triggered|critical"
    r"|fatal|unhealthy|degraded|offline|timed?.?out|outage|problem|warn(ing)?)(?![a-z])",
    re.IGNORECASE,
)
"""Finds a word that says that something is wrong."""
WORKING = re.compile(
    r"ok|up|success(ful)?|succeeded|pass(ed)?|fixed|resolved|recovered|closed|healthy|operational", re.IGNORECASE
)
"""Matches a state which says that all is well."""


class Role(Enum):
    """What a value is for."""

    PROBLEM = auto()
    """It says what went wrong."""
    TITLE = auto()
    MESSAGE = auto()
    NAME = auto()
    """It names the thing that the body is about, such as a job or a monitor."""
    STATE = auto()
    SEVERITY = auto()
    LINK = auto()
    PLACE = auto()
    """It says where something happened, such as on which host or branch."""
    OTHER = auto()
    NOISE = auto()


class BodyValue(NamedTuple):
    """One string, number or boolean of a body, or one list of them."""

    label: str
    """Its path, such as `build.status`."""
    text: str
    role: Role
    rank: int
    """Among values with one role, those with a lower rank have a name that suits the role better."""
    level: int
    """How many objects and lists it is inside, apart from mere wrappers."""
    about: str
    """The path of the object that it describes, which for `job.error.message` is `job.`."""

    @property
    def is_a_sentence(self) -> bool:
        return self.text.count(" ") >= 3


_THINGS = (
    "alert|alarm|rule|check|monitor|incident|issue|condition|job|task|test|pipeline|workflow|build|deployment|resource"
    "|service|app|application|site|project|repo|repository"
)
_ERRORS = "errors?|err|exceptions?|failures?|fault"
_WATCHERS = "alert|alarm|rule|check|monitor|incident|condition|search"
# A value has the role of the first pattern that matches its whole name. So within a role, the best come first.
_ROLES = [
    (role, re.compile(pattern))
    for role, pattern in (
        (Role.PROBLEM, f"(.* )?({_ERRORS}) (message|msg|text|details?|description|reason)"),
        (Role.PROBLEM, f"(.* )?({_ERRORS}|problem|reason|stderr)( summary| title)?|root cause"),
        (Role.TITLE, f"(({_THINGS}|event) )?(title|subject|headline)"),
        (Role.TITLE, f"(({_THINGS}|event) )?summary"),
        (Role.STATE, "(.* )?(conclusion|outcome|result)( message| text| name)?"),
        (Role.STATE, "(.* )?(status|state|transition)( value| message| text| name| label)?"),
        (Role.STATE, "phase|(monitor|alert) condition|(is )?(ok|up|success|healthy|passed|failed)"),
        (Role.SEVERITY, "(.* )?severity( name| label| level)?"),
        (Role.SEVERITY, "(alert |log )?(level|priority|urgency)( name| label)?"),
        (Role.MESSAGE, "message|msg|text|content|body"),
        (Role.MESSAGE, "pretext|fallback|description|details?"),
        (Role.OTHER, "(status|state|priority) description"),  # This explains the word, and not the event.
        (Role.PLACE, "(.* )?(commit|sha|revision)( sha| hash| ref| message)?"),
        (Role.MESSAGE, ".* (message|msg|text|body|title|summary|description|details)|output|log"),
        (Role.NAME, f"(.* )?({_WATCHERS}) ?(friendly |display )?names?"),
        (Role.NAME, f"({_THINGS}) (full |display )?name|name|display name"),
        (Role.NAME, f"(({_WATCHERS}) )?({_THINGS})"),
        (Role.PLACE, "(.* )?(host|hostname|instance|node|pod|container|cluster|namespace|region|zone)( name)?"),
        (Role.PLACE, "(.* )?(environment|env|stage|context|target|branch|ref|tags?|release)( name)?"),
        (Role.PLACE, "(.* )?(metric|threshold|value|count|code|number|identifier|entity|file|path)( name)?"),
        (Role.PLACE, f"(server|component)( name)?|({_THINGS}) (key|version)|({_ERRORS}) (type|class|name)"),
    )
]
_LINKS = [
    re.compile(pattern)
    for pattern in (
        "(.* )?(html|web) (url|href)|permalink",
        f"(.* )?({_THINGS}|admin|dashboard|details?|inspector|logs?|results?|view) (url|link|href)",
        "(.* )?(full url|shortlink)|url|link|href",
        ".*(url|uri|link|href)",
    )
]
_NOISE_NAME = re.compile(
    r"(.* )?(ids?|sid|uuid|guid|arn|hash|digest|checksum|fingerprint|nonce|token|secret|password|signature( version)?"
    r"|colou?r|emoji|email( address)?|timestamp|date( time)?|timezone( offset)?"
    r"|(sort|board) order|schema|schema version)"
    r"|(.* )?(old|prev|previous|avatar|icon|image|thumb|logo|photo|unsubscribe|mrkdwn|markdown|webhook)( .*)?"
    r"|integration .*|version|api version|specversion|self|style|documentation|header"
)
_NOISE_OBJECT = re.compile(
    r"(.* )?(old|prev|previous|avatars?|icons?|images?|(web)?hooks?)( .*)?|self|actions|potential action"
    r"|headers|cookies|env|config|configuration|settings|options|permissions|notifier|sdk|artifacts|issuetype"
    r"|history|changelog"
)
_PEOPLE = re.compile(
    r"(.* )?(user|actor|sender|author|owner|creator|assignee|reporter|committer|account|organi[sz]ation|org|by)s?"
)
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
_MEANS_LITTLE_ALONE = re.compile(
    "message|msg|text|body|details?|description|title|summary|(full |display )?name"
    "|value|label|href|code|class|type|key"
)
"""Matches the names that get their meaning from the object that holds them, as in `error.message`."""
_WRAPPERS = re.compile("data|payload|details?|fields|attributes|properties|labels|annotations|message|text")
"""Matches the names of the objects that only wrap what they hold, and add nothing to its meaning."""
_CHAT_PARTS = ("attachments", "embeds", "blocks", "sections", "elements")
"""The lists that hold the parts of a message that was laid out for a chat. They add no meaning either."""
_WORD = re.compile(r"[A-Z]++(?![a-z])|[A-Z]?[a-z]++|\d++")
_LABEL_KEYS = ("name", "title", "label", "key")
_COMMIT_HASH = re.compile("[0-9a-f]{40}")


class _Place(NamedTuple):
    """Where an object or a list is in the body."""

    path: str
    words: str
    """Its own name as plain words, or "" if that adds no meaning."""
    level: int
    outer_path: str = ""
    """The path of the object that holds it."""


def values_in(body: object) -> list[BodyValue]:
    """Returns the values that are not empty, the least deeply nested first."""
    return list(filter(None, islice(_walk(body), MOST_VALUES)))


def _walk(body: object) -> Iterator[BodyValue | None]:
    """Yields each value, and None for anything else that it looks at, so that the caller can limit the work."""
    pending = deque([(body, _Place("", "", 0))])
    while pending:
        node, place = pending.popleft()
        for key, label, child in _children(node, place):
            words = _as_words(key) if key else place.words
            if not isinstance(child, dict) and not _holds_containers(child):
                yield _judged(label, words, child, place)
            elif _PEOPLE.fullmatch(words):
                name = Fields(child).line("displayName", "display_name", "name", "login", "username")
                yield BodyValue(label, name, Role.OTHER, 0, place.level + 1, label) if name else None
            else:
                if not _NOISE_OBJECT.fullmatch(words):
                    pending.append((child, _place_inside(place, label, words, child) if key else place))
                yield None


def _place_inside(outer: _Place, label: str, words: str, container: object) -> _Place:
    is_a_wrapper = bool(_WRAPPERS.fullmatch(words))
    # In `{"status": {"name": "Open"}}` the name is the status. It is not if the object has a state of its own.
    has_a_state = words.endswith(("status", "state")) and bool(Fields(container).text("state", "status"))
    adds_meaning = not (is_a_wrapper or has_a_state or words in _CHAT_PARTS)
    path = f"{label[-LONGEST_LINE:]}."
    return _Place(path, words if adds_meaning else "", outer.level if is_a_wrapper else outer.level + 1, outer.path)


def _children(node: object, place: _Place) -> Iterator[tuple[str, str, object]]:
    """Yields the name, the label and the value of everything that is directly in an object or a list."""
    if isinstance(node, dict):
        for key, child in node.items():
            # A key such as `@type` says how to read the body, and nothing about the event.
            yield key[:LONGEST_KEY], place.path + key[:LONGEST_KEY], None if key.startswith(("@", "$")) else child
    elif isinstance(node, list):
        items = sorted(node[:MOST_SEARCHED_ITEMS], key=lambda item: not _reports_a_failure(item))
        for item in items[: 3 * MOST_LISTED]:
            if _is_a_labelled_value(item):
                label = Fields(item).line(*_LABEL_KEYS, most=LONGEST_KEY)
                yield label or "unlabelled", label, item["value"]
            else:
                yield "", place.path.removesuffix("."), item


def _holds_containers(items: object) -> bool:
    return isinstance(items, list) and any(isinstance(each, dict | list) for each in items[:MOST_LISTED])


def _is_a_labelled_value(item: object) -> bool:
    """Returns whether a list's item is like `{"title": "Host", "value": "db1"}`, in which the title is only a label."""
    return isinstance(item, dict) and "value" in item and len(item) <= 4 and not item.keys().isdisjoint(_LABEL_KEYS)


def _reports_a_failure(item: object) -> bool:
    state = Fields(item).text("status", "state", "result", "conclusion")
    return bool(Fields(item)["error"] or FAILING.search(state[:LONGEST_STATE]))


@lru_cache(maxsize=4096)
def _as_words(key: str) -> str:
    return " ".join(_WORD.findall(key)).lower()


def _judged(label: str, name: str, value: object, place: _Place) -> BodyValue | None:
    """Returns a value with its role, or None if it is empty. `name` is its own key, as plain words."""
    if isinstance(value, list):
        more = [f"… and {len(value) - MOST_LISTED:,} more"] if len(value) > MOST_LISTED else []
        text = ", ".join(filter(None, [*(Fields(each).text() for each in value[:MOST_LISTED]), *more]))
    else:
        text = Fields(value).text()
    text = text[:LONGEST_READ].strip()
    if not text:
        return None
    about = place.path
    if place.words in ("links", "urls"):
        name = f"{name} link"
    elif place.words and _MEANS_LITTLE_ALONE.fullmatch(name):
        name = f"{place.words} {name}"
        if _role_by_name(place.words)[0] in (Role.PROBLEM, Role.STATE):
            about = place.outer_path
    role, rank, text = _role_of(name, text, is_a_boolean=isinstance(value, bool))
    is_a_type = role is Role.OTHER and name.endswith("type")
    if place.level and role is not Role.STATE and (isinstance(value, bool) or is_a_type):
        role = Role.NOISE  # Inside a body, these are mostly switches and layout.
    if role is Role.STATE and isinstance(value, bool):
        label = ""  # Its text has its name.
    return BodyValue(label, text, role, rank, place.level, about)


def _role_of(name: str, text: str, *, is_a_boolean: bool) -> tuple[Role, int, str]:
    """Returns a value's role, its rank, and its text as a summary shows it."""
    role, rank = _role_by_name(name)
    if text.startswith(("https://", "http://")) and " " not in text:
        role, rank = _role_of_a_link(name, text)
    elif _COMMIT_HASH.fullmatch(text) and (role is Role.PLACE or "commit" in name):
        role, text = Role.PLACE, text[:12]
    elif _NOISE_TEXT.fullmatch(text) or (role is Role.OTHER and " " not in text and _FOR_A_MACHINE.search(text)):
        role = Role.NOISE
    elif is_a_boolean and role is Role.STATE:
        text = f"{name}: {text}"
    elif role in (Role.STATE, Role.SEVERITY) and len(text) > LONGEST_STATE:
        role, rank = _role_by_name("long description")
    elif role not in (Role.PLACE, Role.NOISE) and (is_a_boolean or not any(map(str.isalpha, text))):
        role = Role.OTHER  # A bare number is no title, and as a state only its sender knows what it means.
    return role, rank, text


@lru_cache(maxsize=4096)
def _role_by_name(name: str) -> tuple[Role, int]:
    if _NOISE_NAME.fullmatch(name):
        return Role.NOISE, 0
    found = ((role, rank) for rank, (role, pattern) in enumerate(_ROLES) if pattern.fullmatch(name))
    return next(found, (Role.OTHER, 0))


def _role_of_a_link(name: str, address: str) -> tuple[Role, int]:
    """An address whose name does not say that it is a link, such as a monitor's `target`, says where a problem is."""
    if _NOISE_NAME.fullmatch(name):
        return Role.NOISE, 0
    for rank, pattern in enumerate(_LINKS):
        if pattern.fullmatch(name):
            return Role.NOISE if _NOT_FOR_PEOPLE.search(address) else Role.LINK, rank
    role, rank = _role_by_name(name)
    return Role.OTHER if role is Role.OTHER else Role.PLACE, rank
