"""Says what a value in a body of unknown layout is for, judging by its name alone.

Nothing here knows any one service. A name is compared as plain words, so `errorMessage`, `error_message` and
`{"error": {"message": …}}` are all "error message".
"""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple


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
    DETAIL = auto()
    """It is of a kind that helps whoever is on call, such as a host, a branch or a threshold."""
    OTHER = auto()
    NOISE = auto()


class RankedRole(NamedTuple):
    """A role, and how well a name suits it. A lower rank is better."""

    role: Role
    rank: int = 0


_THINGS = (
    "alert|alarm|rule|check|monitor|incident|issue|condition|job|task|test|pipeline|workflow|build|deployment|resource"
    "|service|app|application|site|project|repo|repository"
)
_ERRORS = "errors?|err|exceptions?|failures?|fault"
_WATCHERS = "alert|alarm|rule|check|monitor|incident|condition|search"
_STATES = "status|state|result|conclusion|outcome"
_SECRETS = "token|secret|password|signature"
_NEVER_SHOWN = (
    f"(.* )?(ids?|sid|uuid|guid|arn|hash|digest|checksum|fingerprint|nonce|{_SECRETS}|signature version"
    "|colou?r|emoji|email( address)?|timestamp|date( time)?|timezone( offset)?|(sort|board) order|schema( version)?)"
    "|(.* )?(avatar|icon|image|thumb|logo|photo|unsubscribe|mrkdwn|markdown|webhook)( .*)?"
    "|integration .*|api version|specversion|self|style|documentation|header"
)
# A value has the role of the first pattern that matches its whole name. So within a role, the best come first.
_ROLES = [
    (role, re.compile(pattern))
    for role, pattern in (
        (Role.NOISE, "(.* )?(old|prev|previous)( .*)?"),
        (Role.PROBLEM, f"(.* )?({_ERRORS}) (message|msg|text|details?|description|reason)"),
        (Role.PROBLEM, f"(.* )?({_ERRORS}|problem|reason|stderr|traceback)( summary| title)?|root cause"),
        (Role.NOISE, _NEVER_SHOWN),
        (Role.TITLE, f"(({_THINGS}|event) )?(title|subject|headline)"),
        (Role.TITLE, f"(({_THINGS}|event) )?summary"),
        (Role.OTHER, f"(.* )?(last|from|desired|expected|http|response) ({_STATES})"),  # It is not the thing's state.
        (Role.STATE, f"((current|new|to|{_THINGS}) )?({_STATES})( value| message| text| name| label)?"),
        (Role.STATE, f"(.* )?({_STATES}|transition)( value| message| text| name| label)?"),
        (Role.STATE, "phase|(monitor|alert) condition|(is )?(ok|up|success|healthy|passed|failed)|exit code"),
        (Role.SEVERITY, "(.* )?severity( name| label| level)?"),
        (Role.SEVERITY, "(alert |log )?(level|priority|urgency)( name| label)?"),
        (Role.MESSAGE, "message|msg|text|content|body"),
        (Role.MESSAGE, "pretext|fallback|description|details?"),
        (Role.OTHER, "(status|state|priority) description"),  # It defines a state, such as what "Open" means.
        (Role.DETAIL, "(.* )?(commit|sha|revision)( sha| hash| ref| message)?"),
        (Role.MESSAGE, ".* (message|msg|text|body|title|summary|description|details)|output|logs?"),
        (Role.NAME, f"(.* )?({_WATCHERS}) ?(friendly |display )?names?"),
        (Role.NAME, f"({_THINGS}) (full |display )?name|name|display name"),
        (Role.NAME, f"(({_WATCHERS}) )?({_THINGS})"),
        (Role.DETAIL, "(.* )?(host|hostname|instance|node|pod|container|cluster|namespace|region|zone)( name)?"),
        (Role.DETAIL, "(.* )?(environment|env|stage|context|target|branch|ref|tags?|release)( name)?"),
        (Role.DETAIL, "(.* )?(metric|threshold|value|count|code|number|identifier|entity|file|path)( name)?"),
        (Role.DETAIL, f"(server|component)( name)?|({_THINGS}) (key|version)|({_ERRORS}) (type|class|name)"),
    )
]
LAST_MESSAGE = RankedRole(Role.MESSAGE, len(_ROLES))
"""The role of a sentence whose name does not say that it is a message."""
_LINKS = [
    re.compile(pattern)
    for pattern in (
        "(.* )?(html|web) (url|href)|permalink",
        f"(.* )?({_THINGS}|admin|dashboard|details?|inspector|logs?|results?|view) (url|link|href)",
        "(.* )?(full url|shortlink)|url|link|href",
        ".*(url|uri|link|href)",
    )
]

NOISE_OBJECT = re.compile(
    r"(.* )?(avatars?|icons?|images?|(web)?hooks?)( .*)?|self|actions|potential action"
    r"|headers|cookies|env|config|configuration|settings|options|permissions|notifier|sdk|artifacts|issuetype"
)
"""Matches the names of the objects and lists that hold settings and the like."""
SECRET = re.compile(f"(.* )?({_SECRETS})")
THE_PAST = re.compile("(.* )?(old|prev|previous)( .*)?|history|changelog")
PEOPLE = re.compile(
    r"(.* )?(user|actor|sender|author|owner|creator|assignee|reporter|committer|account|organi[sz]ation|org|by)s?"
)
MEANS_LITTLE_ALONE = re.compile(
    "message|msg|text|body|details?|description|title|summary|(full |display )?name"
    "|value|label|href|code|class|type|key"
)
"""Matches the names that get their meaning from the object that holds them, as in `error.message`."""
WRAPPERS = re.compile("data|payload|details?|fields|attributes|properties|labels|annotations|message|text")
"""Matches the names of the objects that only wrap what they hold, and add nothing to its meaning."""
CHAT_PARTS = ("attachments", "embeds", "blocks", "sections", "elements")
"""The lists that hold the parts of a message that was laid out for a chat. They add no meaning either."""
_WORD = re.compile(r"[A-Z]++(?![a-z])|[A-Z]?[a-z]++|\d++")


@lru_cache(maxsize=4096)
def as_words(key: str) -> str:
    return " ".join(_WORD.findall(key)).lower()


@lru_cache(maxsize=4096)
def role_of(name: str) -> RankedRole:
    found = (RankedRole(role, rank) for rank, (role, pattern) in enumerate(_ROLES) if pattern.fullmatch(name))
    return next(found, RankedRole(Role.OTHER))


def role_of_an_address(name: str) -> RankedRole:
    """An address whose name does not say that it is a link, such as a monitor's `target`, says where a problem is."""
    by_name = role_of(name)
    if by_name.role is Role.NOISE:
        return by_name
    as_a_link = (RankedRole(Role.LINK, rank) for rank, pattern in enumerate(_LINKS) if pattern.fullmatch(name))
    return next(as_a_link, RankedRole(Role.OTHER if by_name.role is Role.OTHER else Role.DETAIL))
