"""Builds the summary: what needs a person, what was fixed, what recovered by itself, and what workers have cost.

It reads only stored incidents, prompts and outcomes. No model writes any of it. `channelkit summary`, `/summary` and
schedules all show it.
"""

from dataclasses import dataclass
from typing import Any

from channelkit.api.redaction import redact
from channelkit.clock import dated, iso, with_local_times
from channelkit.incidents import wording
from channelkit.masking import masked
from channelkit.outbound.literal import one_line
from channelkit.store.event_rows import EventRow
from channelkit.store.incidents import IncidentRow
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store

DEFAULT_PERIOD_S = 86400
MOST_LISTED = 8
"""How many items a section of the text lists. It only counts the rest."""
MOST_IN_JSON = 1000
LONGEST_TITLE = 100

Listed = tuple[int, list[IncidentRow]]
"""How many incidents a section has, and the first of them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PeriodSummary:
    """What is open now, and what has happened since a time."""

    store: Store
    since: float
    unacknowledged: Listed
    in_hand: Listed
    """The incidents that still fail, and that someone has acknowledged or muted."""
    stale: Listed
    fixed: Listed
    """The incidents that have resolved after a task's change was pushed."""
    answered: Listed
    """The others that have resolved after Claude answered. Its work may or may not have been the reason."""
    recovered: Listed
    prompts: list[PromptRow]
    unhandled: tuple[int, list[EventRow]]
    waiting: int
    outcomes: dict[str, int]
    cost_usd: float

    @classmethod
    def of(cls, store: Store, since: float, most: int = MOST_LISTED) -> "PeriodSummary":
        """Reads the summary since a `Clock.steady` time, with at most `most` items in each section."""
        now = store.clock.steady()
        incidents = store.incidents
        counts = store.events.counts()
        return cls(
            store=store,
            since=since,
            unacknowledged=incidents.unresolved(now, most, states=["open"]),
            in_hand=incidents.unresolved(now, most, states=["acknowledged", "muted"]),
            stale=incidents.ended_since(since, most, "stale"),
            fixed=incidents.ended_since(since, most, "fixed"),
            answered=incidents.ended_since(since, most, "answered"),
            recovered=incidents.ended_since(since, most, "recovered"),
            prompts=[each for each in store.prompts.unclosed() if each.is_open],
            unhandled=store.failed_events.since(since, most),
            waiting=counts["stored"] + counts["pushed"],
            outcomes=store.events.outcomes_since(since),
            cost_usd=store.costs.total_since(since),
        )

    def text(self, *, is_private: bool = True) -> str:
        """Returns the summary in words. Unless it `is_private` to an approver, it quotes nothing that a person sent."""
        store = self.store
        needs_you = [*wording.lines(store, *self.unacknowledged), *self._other_needs(is_private)]
        sections = {
            "Needs you:": needs_you,
            "Still failing, and acknowledged or muted:": wording.lines(store, *self.in_hand),
            "No longer reported:": wording.lines(store, *self.stale),
            "Recovered after Claude's fix was pushed:": wording.lines(store, *self.fixed),
            "Recovered after Claude looked into it:": wording.lines(store, *self.answered),
            "Recovered by itself:": wording.lines(store, *self.recovered),
        }
        paragraphs = [f"Summary since {dated(store.clock.wall(self.since))}"]
        if not needs_you:
            paragraphs.append("Nothing needs you.")
        paragraphs += ("\n".join([heading, *lines]) for heading, lines in sections.items() if lines)
        answered = _count(self.outcomes.get("answered", 0), "event")
        paragraphs.append(f"Claude answered {answered}. Workers cost ${self.cost_usd:,.2f}.")
        return "\n\n".join(paragraphs)

    def fields(self) -> dict[str, Any]:
        """Returns the summary as `channelkit summary --json` prints it."""
        sections = {
            "open": self.unacknowledged,
            "acknowledged": self.in_hand,
            "stale": self.stale,
            "fixed": self.fixed,
            "answered": self.answered,
            "recovered": self.recovered,
        }
        unhandled_count, unhandled = self.unhandled
        return {
            "since": iso(self.store.clock.wall(self.since)),
            **{name: [wording.fields(self.store, each) for each in listed] for name, (_, listed) in sections.items()},
            "prompts": [
                {"request_id": each.request_id, "session": each.session_name, "tool_name": each.tool_name}
                for each in self.prompts
            ],
            "unhandled": [
                {"event_id": each.event_id, "title": _title(each), "outcome": each.outcome} for each in unhandled
            ],
            "counts": {name: count for name, (count, _) in sections.items()}
            | {"prompts": len(self.prompts), "unhandled": unhandled_count, "waiting": self.waiting},
            "outcomes": self.outcomes,
            "cost_usd": round(self.cost_usd, 4),
        }

    def _other_needs(self, is_private: bool) -> list[str]:
        """Returns the lines about prompts and events. They hold no command, and no text of a chat message."""
        lines = []
        reviews = sum(each.kind == "review" for each in self.prompts)
        if reviews:
            lines.append(f"• {_count(reviews, 'change')} waiting for a review. An approver can send /pending.")
        if len(self.prompts) > reviews:
            others = _count(len(self.prompts) - reviews, "prompt")
            lines.append(f"• {others} waiting for an answer. An approver can send /pending.")
        count, events = self.unhandled
        for event in events:
            title = _title(event) if is_private or event.bot else f"A message on {event.bridge}"
            lines.append(f"• {with_local_times(title)}: {event.outcome} ({event.event_id})")
        if count > len(events):
            lines.append(f"• and {count - len(events):,} more that Claude did not deal with")
        if self.waiting:
            lines.append(
                f"• {_count(self.waiting, 'event')} waiting for Claude. /status or `channelkit status` says why."
            )
        return lines


def _title(event: EventRow) -> str:
    if event.chat:
        return f"A message on {event.bridge}"
    return one_line(masked(redact(event.title)), LONGEST_TITLE) or "An alert"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def since_last_one(store: Store, audience: str) -> PeriodSummary:
    """Returns the summary since the last one that this audience had, and records that it has had this one.

    Call this inside `Store.commit`.
    """
    key = f"summary for {audience}"
    now = store.clock.steady()
    summary = PeriodSummary.of(store, store.notes.get("", key, now - DEFAULT_PERIOD_S))
    store.notes.put("", key, now)
    return summary
