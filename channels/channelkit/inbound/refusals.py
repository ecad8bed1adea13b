"""Counts posts that a bridge refused, and messages that a platform refused. What is sent never makes it grow."""

from dataclasses import asdict, dataclass
from typing import Any

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.api.redaction import redact
from channelkit.clock import iso, moment
from channelkit.outbound.outbox import Outbox
from channelkit.store.outbox import OutboxRow
from channelkit.store.store import Store

KEPT_S = 86400
MOST_PER_BRIDGE = 100
LONGEST_TEXT = 300
SAVED_EVERY_S = 5
GATHERED_S = 60
BETWEEN_NOTICES_S = 3600
MOST_IN_A_NOTICE = 5
_NOTE = "", "refusals"


@dataclass(slots=True)
class _Tally:
    bridge: str
    what: str
    remedy: str
    first: float
    last: float
    count: int = 0
    told_at: float = 0


def _stored(store: Store) -> list[_Tally]:
    return [_Tally(**each) for each in store.notes.get(*_NOTE, [])]


def _listed(store: Store, tallies: list[_Tally]) -> list[dict[str, Any]]:
    def described(tally: _Tally) -> dict[str, Any]:
        first, last = store.clock.wall(tally.first), store.clock.wall(tally.last)
        text = f"{tally.bridge} refused {tally.count:,} × {tally.what}, last on {moment(last)}"
        fields = {"bridge": tally.bridge, "count": tally.count, "first": iso(first), "last": iso(last)}
        return fields | {"text": text, "remedy": tally.remedy}

    recent = (each for each in tallies if store.clock.steady() - each.last < KEPT_S)
    return list(map(described, sorted(recent, key=lambda each: -each.last)))


def as_stored(store: Store) -> list[dict[str, Any]]:
    """For when no hub runs."""
    return _listed(store, _stored(store))


class Refusals:
    def __init__(self, store: Store, bridges: Bridges, outbox: Outbox) -> None:
        self._store = store
        self._bridges = bridges
        self._outbox = outbox
        self._tallies = {(each.bridge, each.what): each for each in _stored(store)}
        self._unsaved, self._saved_at = False, 0.0

    def count(self, bridge: str, what: str, remedy: str) -> None:
        now, key = self._store.clock.steady(), (bridge, redact(what)[:LONGEST_TEXT])
        if key not in self._tallies or now - self._tallies[key].last >= KEPT_S:
            if len(own := [each for each in self._tallies if each[0] == bridge]) >= MOST_PER_BRIDGE:
                del self._tallies[min(own, key=lambda each: self._tallies[each].last)]
            self._tallies[key] = _Tally(*key, "", now, now)
        tally, self._unsaved = self._tallies[key], True
        tally.count, tally.last, tally.remedy = tally.count + 1, now, redact(remedy)[:LONGEST_TEXT]

    def count_lost(self, row: OutboxRow, problem: str) -> None:
        if row.audience in ("chat", "approvers_chat", "public") and row.kind != "progress":
            self.count(row.bridge, f"a message to {row.bridge}:{row.address}", problem)

    def listed(self) -> list[dict[str, Any]]:
        return _listed(self._store, list(self._tallies.values()))

    def review(self) -> None:
        """Within a change. Approvers hear of each kind once a day, and get at most one notice an hour."""
        now, tallies = self._store.clock.steady(), self._tallies.values()
        news = [e for e in tallies if e.last >= e.told_at + KEPT_S and e.first + GATHERED_S <= now < e.last + KEPT_S]
        if news and now - max(each.told_at for each in tallies) >= BETWEEN_NOTICES_S:
            self._tell(news[:MOST_IN_A_NOTICE], now)
        if self._unsaved and now - self._saved_at >= SAVED_EVERY_S:
            self._store.on_rollback(lambda: setattr(self, "_unsaved", True))
            self._unsaved, self._saved_at = False, now
            self._store.notes.put(*_NOTE, list(map(asdict, tallies)))

    def _tell(self, news: list[_Tally], now: float) -> None:
        text = "\n".join(f"{each['text']}; {each['remedy']}." for each in _listed(self._store, news))
        for handle in self._bridges.values():
            for approver in gate.approvers(handle) if handle.is_for_people else ():
                self._outbox.notify(handle, approver, text, "sender")
        for tally in news:
            tally.told_at = now
        self._unsaved, self._saved_at = True, 0
