"""Chooses the heading for Claude's answer to alerts, and whether that answer should make the phone ring.

During a storm, Claude answers one overview after another. Only an answer about a new title is worth a notification.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from channelkit.claude.addresses import AlertTarget, ChatTarget
from channelkit.delivery.overview import Overview
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store

RINGS_AGAIN_S = 900
"""An answer about the same titles is sent silently for this long after one that rang."""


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
        overview.add(self._store.events.summaries_among(alerts.seqs[:CHANGED_AT_ONCE]))
        titles = [group.title for group in overview.worst_first(lambda _: True)] or [alerts.first.title]
        rang_at = {key: at for key, at in self._rang_at.items() if now - at < RINGS_AGAIN_S}
        about = {(str(chat), title): now for title in titles}
        is_a_whole_overview = len(alerts.seqs) > 1 and len(alerts.seqs) == overview.size
        silent = is_a_whole_overview and about.keys() <= rang_at.keys()
        self._store.on_rollback(lambda: setattr(self, "_rang_at", rang_at))
        self._rang_at = rang_at if silent else rang_at | about
        others = f" (and {len(alerts.seqs) - 1:,} more)" if len(alerts.seqs) > 1 else ""
        return AnswerLayout(f"Re: {titles[0]}{others}", silent)
