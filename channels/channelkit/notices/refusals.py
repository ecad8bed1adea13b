"""Counts refusals, and tells approvers of them, so that a wrong token or a blocked bot does not go unnoticed.

A refusal is a post that a bridge turned away, or a message of ours that a platform would not take. Nothing that a
sender wrote is kept, so no flood can make the counts take more room.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from channelkit.api.redaction import redact
from channelkit.clock import Signal, iso, moment
from channelkit.notices.draft import NoticeContext, NoticeDraft, NoticeText
from channelkit.notices.pacing import NoticePacing
from channelkit.schedule import NEVER
from channelkit.store.notices import EVERY_APPROVER
from channelkit.store.outbox import OutboxRow
from channelkit.store.store import Store

REFUSAL = "refusal"
KEPT_S = 86400
MOST_PER_BRIDGE = 100
LONGEST_TEXT = 300
SAVED_EVERY_S = 5
GATHERED_S = 60
MOST_IN_A_NOTICE = 5
_NOTE = "", "refusals"


@dataclass(slots=True)
class _Tally:
    """How often one bridge has had one kind of refusal, and when that first and last happened."""

    bridge: str
    what: str
    remedy: str
    first: float
    last: float
    count: int = 0

    @property
    def subject(self) -> str:
        return f"{self.bridge} {self.what}"


def _stored(store: Store) -> list[_Tally]:
    return [_Tally(**each) for each in store.notes.get(*_NOTE, [])]


def _listed(store: Store, tallies: list[_Tally]) -> list[dict[str, Any]]:
    """Describes the tallies of the last day, newest first, as `status` shows them."""

    def described(tally: _Tally) -> dict[str, Any]:
        first = store.clock.wall(tally.first)
        last = store.clock.wall(tally.last)
        how_often = "once, on" if tally.count == 1 else f"{tally.count:,} times, most recently on"
        text = f"{tally.bridge} refused {tally.what} ({how_often} {moment(last)})"
        fields = {"bridge": tally.bridge, "count": tally.count, "first": iso(first), "last": iso(last)}
        return fields | {"text": text, "remedy": tally.remedy}

    recent = (each for each in tallies if store.clock.steady() - each.last < KEPT_S)
    return list(map(described, sorted(recent, key=lambda each: -each.last)))


def as_stored(store: Store) -> list[dict[str, Any]]:
    """Describes the saved tallies, for a command that runs while there is no hub."""
    return _listed(store, _stored(store))


class Refusals:
    """The running hub's tallies. They are counted in memory, and saved every few seconds."""

    def __init__(self, store: Store) -> None:
        self.counted = Signal(store.clock)
        self._store = store
        self._tallies = {(each.bridge, each.what): each for each in _stored(store)}
        self._unsaved: set[tuple[str, str]] = set()
        self._saved_at = 0.0

    def count(self, bridge: str, what: str, remedy: str) -> None:
        """Counts one refusal. `what` describes it, as in "a post with a wrong token"."""
        now = self._store.clock.steady()
        key = (bridge, redact(what)[:LONGEST_TEXT])
        if key not in self._tallies or now - self._tallies[key].last >= KEPT_S:
            own = [each for each in self._tallies if each[0] == bridge]
            if len(own) >= MOST_PER_BRIDGE:
                del self._tallies[min(own, key=lambda each: self._tallies[each].last)]
            self._tallies[key] = _Tally(*key, "", now, now)
        tally = self._tallies[key]
        tally.count += 1
        tally.last = now
        tally.remedy = redact(remedy)[:LONGEST_TEXT]
        self._unsaved.add(key)
        self.counted.fire()

    def count_lost(self, row: OutboxRow, problem: str) -> None:
        """Counts an outgoing message that will never arrive."""
        if row.audience in ("chat", "approvers_chat", "public") and row.kind != "progress":
            self.count(row.bridge, f"a message to {row.bridge}:{row.address}", problem)

    def listed(self) -> list[dict[str, Any]]:
        return _listed(self._store, list(self._tallies.values()))

    def review(self) -> float:
        """Saves the tallies, and owes approvers a notice about each kind of refusal, at most once a day.

        The hub's schedule calls this inside `Store.commit`. It returns when it is next due.
        """
        now = self._store.clock.steady()
        notices = self._store.notices
        if not self._unsaved:
            return NEVER
        if now < self._saved_at + SAVED_EVERY_S:
            return self._saved_at + SAVED_EVERY_S
        self._store.on_rollback(partial(self._count_as_unsaved, self._unsaved))
        self._store.notes.put(*_NOTE, list(map(asdict, self._tallies.values())))
        for tally in filter(None, map(self._tallies.get, self._unsaved)):
            notices.forget_if_sent_before(tally.subject, REFUSAL, now - KEPT_S)
            notices.owe([tally.subject], REFUSAL, EVERY_APPROVER, tally.first + GATHERED_S, is_critical=False)
        self._unsaved = set()
        self._saved_at = now
        return NEVER

    def _count_as_unsaved(self, keys: set[tuple[str, str]]) -> None:
        self._unsaved |= keys


class RefusalNotices(NoticeDraft):
    """Gathers the refusals that approvers are due to hear of into one message."""

    reasons = (REFUSAL,)
    pacing = NoticePacing("refusals", at_once=1, first_pause_s=3600, longest_pause_s=3600)
    group_gate = "sender"

    def __init__(self, context: NoticeContext, audience: str, *, is_last_chance: bool) -> None:
        super().__init__(context, audience, is_last_chance=is_last_chance)
        self._news: list[_Tally] = []

    def read(self, reason: str, subjects: Sequence[str], *, is_early: bool) -> None:
        """Takes in as many refusals as fit one message. The rest stay due for the next."""
        now = self.context.store.clock.steady()
        recent = {each.subject: each for each in _stored(self.context.store) if now < each.last + KEPT_S}
        self.drop(reason, [subject for subject in subjects if subject not in recent])
        fitting = [subject for subject in subjects if subject in recent][: MOST_IN_A_NOTICE - len(self._news)]
        self._news += (recent[subject] for subject in fitting)
        self.told(reason, fitting)

    def wordings(self) -> list[NoticeText]:
        lines = [f"{each['text']}; {each['remedy']}." for each in _listed(self.context.store, self._news)]
        return [NoticeText("\n".join(lines))] if lines else []
