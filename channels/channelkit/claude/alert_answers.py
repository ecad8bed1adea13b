"""How an answer to alerts looks in a chat: what heads it, and whether the phone need ring."""

from dataclasses import dataclass, field
from typing import NamedTuple

from channelkit.claude.addresses import Alerts, Chat
from channelkit.delivery.overview import Overview
from channelkit.store.events import CHANGED_AT_ONCE
from channelkit.store.store import Store

RINGS_AGAIN_S = 900


class Look(NamedTuple):
    heading: str
    silent: bool


@dataclass(slots=True)
class AlertAnswers:
    _store: Store
    _rang_at: dict[tuple[str, str], float] = field(default_factory=dict)
    """By chat and title."""

    def look(self, chat: Chat, alerts: Alerts) -> Look:
        """Within a change. In a storm each overview gets an answer, and only one that has a new title is news."""
        overview, now = Overview(0, alerts.first), self._store.clock.steady()
        overview.add(self._store.events.headlines_among(alerts.seqs[:CHANGED_AT_ONCE]))
        titles = [group.title for group in overview.worst_first(lambda _: True)] or [alerts.first.title]
        rang_at = {key: at for key, at in self._rang_at.items() if now - at < RINGS_AGAIN_S}
        about = {(str(chat), title): now for title in titles}
        silent = 1 < len(alerts.seqs) == overview.size and about.keys() <= rang_at.keys()
        self._store.on_rollback(lambda: setattr(self, "_rang_at", rang_at))
        self._rang_at = rang_at if silent else rang_at | about
        others = f" (and {len(alerts.seqs) - 1:,} more)" * (len(alerts.seqs) > 1)
        return Look(f"Re: {titles[0]}{others}", silent)
