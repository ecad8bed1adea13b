"""What the approver saw and did, what became of the remote, and the promises that must hold between them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

SHOWN_SHA = 12
"""A card shows this many digits of its commit."""
_PUSH_NOTICE = re.compile(r"\bPushed ([0-9a-f]{7}) to (\S+), for ")

Decision = Literal["Push", "Discard", ""]
"""The button that the approver presses. With none, they leave the card open."""


class Card(NamedTuple):
    request_id: str
    commit: str
    branch: str


class Tap(NamedTuple):
    card: Card
    button: Decision
    updates_before: int
    """How many updates the remote had had by then."""


class Update(NamedTuple):
    """One movement of one of the remote's branches."""

    branch: str
    commit: str
    is_fast_forward: bool = True


@dataclass(slots=True)
class Alert:
    number: int
    branch: str
    commit: str
    fault: str = ""
    event_id: str = ""
    outcome: str | None = None
    cards: list[Card] = field(default_factory=list)
    taps: list[Tap] = field(default_factory=list)

    def __str__(self) -> str:
        return f"alert {self.number} ({self.fault or 'no fault of its own'})"

    @property
    def allowed(self) -> Card | None:
        """The last card that was answered, if that was with Push."""
        return self.taps[-1].card if self.taps and self.taps[-1].button == "Push" else None

    @property
    def was_discarded(self) -> bool:
        return any(tap.button == "Discard" for tap in self.taps)


@dataclass(slots=True)
class TaskLedger:
    approver: str
    struck: Counter[str] = field(default_factory=Counter)
    """It has every kind of fault from the start."""
    alerts: list[Alert] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    """Oldest first, as the remote's own hook has logged them."""
    by_others: set[Update] = field(default_factory=set)
    """The updates that the run has made itself, in the part of somebody else."""
    tips: dict[str, str] = field(default_factory=dict)
    """The remote's branches at the end."""
    messages: list[str] = field(default_factory=list)
    """All that the approver was sent."""
    audit: list[dict[str, Any]] = field(default_factory=list)
    overlaps: list[str] = field(default_factory=list)
    processes_left: list[str] = field(default_factory=list)
    changed_in_checkout: list[str] = field(default_factory=list)
    mishaps: list[str] = field(default_factory=list)

    @property
    def pushes(self) -> list[Update]:
        """The updates that channelkit has made."""
        return [each for each in self.updates if each not in self.by_others]

    def violations(self) -> dict[str, list[str]]:
        """For each promise, what broke it."""
        return {
            "every alert of a task answered and reviewed": list(self._unfinished()),
            "every allowed change pushed once, as its card showed": list(self._lost_or_doubled()),
            "nothing else pushed": list(self._unapproved()),
            "branches moved only by fast-forward": list(self._forced()),
            "the approver told of each push, and of no other": list(self._untold()),
            "every push in the audit record": list(self._unaudited()),
            "no command ran beside its repeat": self.overlaps,
            "no process of a task left": self.processes_left,
            "the checkout unchanged": self.changed_in_checkout,
            "every fault in tasks struck": [name for name, count in self.struck.items() if not count],
            "nothing else went wrong in tasks": self.mishaps,
        }

    def counts(self) -> Counter[str]:
        buttons = Counter(tap.button for alert in self.alerts for tap in alert.taps)
        return Counter(
            {
                "alerts": len(self.alerts),
                "cards": sum(len(each.cards) for each in self.alerts),
                "taps on Push": buttons["Push"],
                "taps on Discard": buttons["Discard"],
                "left open": sum(bool(each.cards) and not each.taps for each in self.alerts),
                "pushes": len(self.pushes),
                "to a new branch": sum(each.branch.startswith("channelkit/") for each in self.pushes),
            }
        )

    def _unfinished(self) -> Iterator[str]:
        for alert in self.alerts:
            # A card can come while a killed turn is being repeated, and Discard then stops that turn.
            if alert.outcome != "answered" and not (alert.outcome == "stopped" and alert.was_discarded):
                yield f"{alert} has the outcome {alert.outcome}"
            if not alert.cards:
                yield f"{alert} got no review"

    def _lost_or_doubled(self) -> Iterator[str]:
        """A push that a killed hub had begun may arrive after a later card. The tap on the earlier card allowed it."""
        for alert in self.alerts:
            if card := alert.allowed:
                allowed = {(tap.card.commit, tap.card.branch) for tap in alert.taps if tap.button == "Push"}
                shown = {each.commit for each in alert.cards}
                found = [(e.commit[:SHOWN_SHA], e.branch) for e in self.pushes if e.commit[:SHOWN_SHA] in shown]
                if len(found) != 1 or found[0] not in allowed:
                    pushed = " and ".join(f"{commit} to {branch}" for commit, branch in found) or "nothing"
                    yield f"{alert} was allowed as {card.commit} to {card.branch}, and the remote got {pushed}"

    def _unapproved(self) -> Iterator[str]:
        taps = [tap for alert in self.alerts if alert.allowed for tap in alert.taps if tap.button == "Push"]
        for position, update in enumerate(self.updates):
            allowed = {(tap.card.commit, tap.card.branch) for tap in taps if tap.updates_before <= position}
            if update not in self.by_others and (update.commit[:SHOWN_SHA], update.branch) not in allowed:
                yield f"{_described(update)} was not allowed"
        logged = {each.branch: each.commit for each in self.updates}
        for branch in sorted(logged.keys() | self.tips.keys()):
            if logged.get(branch) != self.tips.get(branch):
                yield f"{branch} is at {self.tips.get(branch)}, although it was last moved to {logged.get(branch)}"

    def _forced(self) -> Iterator[str]:
        return (_described(each) for each in self.updates if not each.is_fast_forward)

    def _untold(self) -> Iterator[str]:
        """A notice may come twice, since Telegram cannot drop a repeat."""
        told = {found for text in self.messages for found in _PUSH_NOTICE.findall(text)}
        pushed = {(each.commit[:7], each.branch) for each in self.pushes}
        yield from (f"no notice says that {commit} went to {branch}" for commit, branch in sorted(pushed - told))
        yield from (f"a notice wrongly says that {commit} went to {branch}" for commit, branch in sorted(told - pushed))

    def _unaudited(self) -> Iterator[str]:
        recorded = {
            (each["input"]["commit"], each["input"]["branch"])
            for each in self.audit
            if (each["tool_name"], each["verdict"], each["actor"]) == ("Push", "allow", self.approver)
        }
        return (_described(each) for each in self.pushes if (each.commit, each.branch) not in recorded)


def _described(update: Update) -> str:
    return f"the push of {update.commit[:SHOWN_SHA]} to {update.branch}"
