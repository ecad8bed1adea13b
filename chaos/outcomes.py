"""The rule that each event ends with exactly one outcome, which is true, and of which a person hears."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chaos.ledger import Ledger, Sent

CUT_SHORT = {"failed", "stopped", "interrupted"}
SEEN = {"answered", "unanswered", "read", *CUT_SHORT}
NEVER_SEEN = {"cancelled", "expired", "unconfirmed", "blocked", "superseded", "revoked"}
NEED_NO_NOTICE = {"answered", "read", "cancelled", "superseded", "revoked"}
# Nobody in the run cancels an event, resolves an alert or loses the right to chat.
WITHOUT_CAUSE = {"cancelled", "superseded", "revoked"}


@dataclass(slots=True)
class _Witnessed:
    """What the sessions did with events, by number. A fault can leave it open whether the hub learnt of something."""

    surely_shown: set[int] = field(default_factory=set)
    perhaps_shown: set[int] = field(default_factory=set)
    surely_answered: set[int] = field(default_factory=set)
    perhaps_answered: set[int] = field(default_factory=set)
    perhaps_cut_short: set[int] = field(default_factory=set)


def untrue(ledger: "Ledger") -> Iterator[str]:
    witnessed = _witness(ledger)
    for number, sent in enumerate(ledger.sent):
        is_owed = (sent.accepted and sent.admitted) or sent.stored_as or number in witnessed.perhaps_shown
        if is_owed and (mistake := _mistake(number, sent, witnessed) or _wrong_change(number, sent, witnessed)):
            yield f"#{number} in {sent.chat} ({', '.join(sorted(sent.stored_as)) or 'not stored'}) {mistake}"


def untold(ledger: "Ledger", *, alerts: bool = True) -> Iterator[str]:
    """A notice stands for as many events as it counts, and only for those that came before it."""
    owed: defaultdict[str, list[int]] = defaultdict(list)
    for number, sent in enumerate(ledger.sent):
        if sent.outcome and sent.outcome not in NEED_NO_NOTICE and sent.person_in and (alerts or not sent.reply_to):
            owed[sent.person_in].append(number)
    for chat, numbers in owed.items():
        notices = sorted(ledger.notices.get(chat, ()))
        room = 0.0
        for number in reversed(numbers):
            sent = ledger.sent[number]
            while notices and notices[-1].position > sent.position:
                room += notices.pop().events
            if room:
                room -= 1
            else:
                yield f"#{number} in {sent.chat} ended {sent.outcome}, and no notice in {chat} accounts for it"


def _mistake(number: int, sent: "Sent", witnessed: _Witnessed) -> str:
    outcome = sent.outcome
    if len(sent.stored_as) > 1:
        return "was stored more than once"
    if outcome is None:
        return "has no outcome"
    was_cut_short = outcome in CUT_SHORT and number in witnessed.perhaps_cut_short
    contradictions = {
        "that is no outcome": outcome not in SEEN | NEVER_SEEN,
        "nothing in the run causes that": outcome in WITHOUT_CAUSE,
        "a session showed it": outcome in NEVER_SEEN and number in witnessed.surely_shown,
        "no session showed it": outcome in SEEN and number not in witnessed.perhaps_shown,
        "no session answered it": outcome == "answered" and number not in witnessed.perhaps_answered,
        "its answer was recorded": outcome != "answered" and number in witnessed.surely_answered and not was_cut_short,
        "no session that had it was cut short": outcome in CUT_SHORT and not was_cut_short,
        "a person expected an answer": outcome == "read" and bool(sent.person_in),
    }
    return next((f"ended {outcome}, but {fact}" for fact, holds in contradictions.items() if holds), "")


def _wrong_change(number: int, sent: "Sent", witnessed: _Witnessed) -> str:
    """Nothing is replayed, so an outcome may change only because Claude has read or answered the event after all."""
    for before, after in pairwise(sent.outcomes):
        read_late = before in NEVER_SEEN and after not in NEVER_SEEN and number in witnessed.perhaps_shown
        answered_late = after == "answered" and number in witnessed.perhaps_answered
        if before is not None and not (read_late or answered_late):
            return f"changed from {before} to {after or 'no outcome'}"
    return ""


def _witness(ledger: "Ledger") -> _Witnessed:
    """A reply to an alert answers that alert. One in a chat answers all that its session had shown from that chat."""
    found = _Witnessed()
    turns_answered: dict[tuple[str, str | int], int] = {}
    pushes_answered: dict[tuple[str, str | int], float] = {}
    for reply in ledger.replies:
        key = reply.host, reply.chat if reply.alert is None else reply.alert
        pushes_answered[key] = max(pushes_answered.get(key, 0), reply.pushes_before_result)
        if reply.acknowledged:
            turns_answered[key] = max(turns_answered.get(key, 0), reply.turns_before_call)
    positions = {push: position for position, push in enumerate(ledger.pushes)}
    for turn, push in enumerate(ledger.turns):
        for number in push.numbers:
            keys = (push.host, number), (push.host, ledger.sent[number].chat)
            found.perhaps_shown.add(number)
            if not push.shown_after_end:
                found.surely_shown.add(number)
            if any(turn < turns_answered.get(key, 0) for key in keys):
                found.surely_answered.add(number)
            # Claude Code writes its transcript late, so a reply also counts for what was only in the queue.
            if any(positions[push] < pushes_answered.get(key, 0) for key in keys):
                found.perhaps_answered.add(number)
            if ledger.hosts[push.host].was_killed:
                found.perhaps_cut_short.add(number)
    return found
