"""What an alert says about a problem's health, in the form that the core needs to follow that problem as an incident.

A bridge or a webhook provider sets `Message.cause` to say which problem an alert is about, and `Message.report` to say
how that problem stands. docs/reference/incidents.md describes what the core then does.
"""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

_UNKNOWN = ""
# Each row holds synonyms, and the worst come first. Severity names are only a convention, so one that is not listed
# ranks as `_UNKNOWN`, ahead of the harmless ones.
_SEVERITIES = (
    ("emergency", "disaster", "fatal", "p0", "sev0"),
    ("critical", "crit", "page", "p1", "sev1"),
    ("error", "high", "major", "p2", "sev2"),
    ("warning", "warn", "medium", "moderate", "average", "p3", "sev3"),
    (_UNKNOWN,),
    ("minor", "low", "ticket", "p4", "sev4"),
    ("info", "informational", "debug", "none", "p5", "sev5"),
)
_RANKS = {name: rank for rank, names in enumerate(_SEVERITIES) for name in names}


def severity_rank(severity: str) -> int:
    """Returns a number by which to sort severities, such as "critical" or "P3". The worst is 0."""
    return _RANKS.get(severity.strip().lower().replace("-", ""), _RANKS[_UNKNOWN])


@dataclass(frozen=True, slots=True)
class Part:
    """One thing that can fail and recover by itself, such as one server. Most problems have only one part."""

    failing: bool
    """True if it is failing, and False if it has recovered. Leave out a part about which the alert says neither."""
    key: str = ""
    """Tells this part from the other parts of the same cause."""
    _: KW_ONLY
    label: str = ""
    """A few words that name it on a card, such as "instance=db1"."""
    severity: str = ""
    """By default, it is the alert's `severity` attribute."""
    order: tuple[float, ...] = ()
    """Numbers that are higher for later news, such as a run's number and its attempt.

    News that is older than what the core already knows of this part changes nothing. With no `order`, the news that
    arrives last counts.
    """
    revision: str = ""
    """The version that the news is about, such as a commit's hash. Give it if `order` can rank two versions wrongly."""
    head: str = ""
    """The `revision` that was the newest at the time of the news. `order` must then end in that time.

    Of two pieces of news about different revisions, the later one says which is the head. If it is either of the two,
    the news about that one counts, whatever the rest of `order` says. Otherwise `order` decides, but good news never
    overrules later news.
    """
    occurrence: str = ""
    """Identifies this failure, such as by a run's ID. A part that is already failing has failed anew if it changes."""
    since: float | None = None
    """The Unix time at which it began to fail. By default, it is when the alert was sent."""


@dataclass(frozen=True, slots=True)
class Report:
    """What one alert says about its cause. A report with no parts, as for a skipped run, changes nothing."""

    MOST_PARTS: ClassVar[int] = 5000
    """The core refuses a report with more parts than this."""

    parts: tuple[Part, ...] = ()
    _: KW_ONLY
    name: str = ""
    """Names the problem without its state, such as "DatabaseDown". By default, it is the alert's title."""
    detail: str = ""
    """A line or two about the failure, for its card. With no `name`, it can be the alert's whole text."""
    link: str = ""
    is_run: bool = False
    """True for the result of a run, such as a build, and False for a monitor's alert.

    Claude hears of each run that fails, and of each that passes, since every run is a new piece of work.
    """
    workflow: str = ""
    """Identifies what was run, whichever branch it ran on. A pushed fix is followed to its next run by this."""
    reminds: bool = False
    """True if the source repeats its alerts for as long as the failure lasts, as Alertmanager does.

    A failure then counts whatever its `order` is, since a reminder is newer than it looks. If the reminders stop, the
    incident becomes "no longer reported".
    """
