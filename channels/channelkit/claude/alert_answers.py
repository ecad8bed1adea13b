"""Chooses the heading for Claude's answer to alerts, and whether that answer should make the phone ring.

During a storm, Claude answers one overview after another. Only an answer about a new title is worth a notification.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from channelkit.claude.addresses import AlertTarget, ChatTarget
from channelkit.clock import with_local_times
from channelkit.delivery.overview import Overview
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store

RINGS_AGAIN_S = 900
"""An answer about the same titles is sent silently for this long after one that rang."""
MOST_CHECKED_FOR_A_MUTE = 100


class AnswerLayout(NamedTuple):
    """How an answer is presented in a chat."""

    heading: str
    silent: bool


@dataclass(slots=True)
class AlertAnswers:
    """Remembers which alerts' answers have made each chat ring."""

    _store: Store
    _rang_at: dict[tuple[str, str], float] = field(default_factory=dict)
    """When an answer last rang, by chat and title."""

    def look(self, chat: ChatTarget, alerts: AlertTarget) -> AnswerLayout:
        """Returns how to present an answer to these alerts. Call this inside `Store.commit`."""
        overview = Overview(0, alerts.first)
        now = self._store.clock.steady()
        overview.add(self._store.events.summaries_among(self._likely_worst(alerts)))
        titles = [group.title for group in overview.worst_first(lambda _: True)] or [alerts.first.title]
        rang_at = {key: at for key, at in self._rang_at.items() if now - at < RINGS_AGAIN_S}
        about = {(str(chat), title): now for title in titles}
        is_a_whole_overview = len(alerts.seqs) > 1 and len(alerts.seqs) == overview.size
        silent = is_a_whole_overview and about.keys() <= rang_at.keys()
        self._store.on_rollback(lambda: setattr(self, "_rang_at", rang_at))
        self._rang_at = rang_at if silent else rang_at | about
        others = f" (and {len(alerts.seqs) - 1:,} more)" if len(alerts.seqs) > 1 else ""
        return AnswerLayout(f"Re: {with_local_times(titles[0])}{others}", silent or self._are_muted(alerts, now))

    def _likely_worst(self, alerts: AlertTarget) -> list[int]:
        """Returns the alerts to choose a heading from. Of very many, it returns the first and the worst."""
        if len(alerts.seqs) <= CHANGED_AT_ONCE:
            return alerts.seqs
        # A turn can have read single alerts besides its overview, but only a few. So the middle one is in the overview.
        middle = self._store.events.get(alerts.seqs[len(alerts.seqs) // 2])
        worst = self._store.pushes.worst_of_overview(middle) if middle else None
        return alerts.seqs[:CHANGED_AT_ONCE] + ([worst] if worst and worst in alerts.seqs else [])

    def _are_muted(self, alerts: AlertTarget, now: float) -> bool:
        """Returns whether each of the alerts belongs to an incident that is muted."""
        if len(alerts.seqs) > MOST_CHECKED_FOR_A_MUTE:
            return False
        by_alert = self._store.incidents.of_events(alerts.seqs)
        incidents = self._store.incidents.among(set(by_alert.values()))
        return len(by_alert) == len(alerts.seqs) and all(each.state(now) == "muted" for each in incidents)
