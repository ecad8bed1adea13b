"""The rule that each event ends with exactly one outcome, which is true, and of which a person hears."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from devtools.chaos.ledger import HookedTurn, Ledger, Sent

CUT_SHORT = {"failed", "stopped", "interrupted"}
SEEN = {"answered", "unanswered", "read", *CUT_SHORT}
NEVER_SEEN = {"cancelled", "expired", "unconfirmed", "blocked", "superseded", "folded", "revoked"}
NEED_NO_NOTICE = {"answered", "read", "cancelled", "superseded", "folded", "revoked"}
# Nobody in the run cancels or blocks an event, stops a turn, resolves an alert or loses the right to chat.
WITHOUT_CAUSE = {"cancelled", "blocked", "stopped", "superseded", "folded", "revoked"}


@dataclass(slots=True)
class _Witnessed:
    """What the sessions did with events, by number. A fault can leave it open whether the hub learnt of something."""

    surely_shown: set[int] = field(default_factory=set)
    perhaps_shown: set[int] = field(default_factory=set)
    surely_answered: set[int] = field(default_factory=set)
    perhaps_answered: set[int] = field(default_factory=set)
    surely_failed: set[int] = field(default_factory=set)
    perhaps_failed: set[int] = field(default_factory=set)
    perhaps_interrupted: set[int] = field(default_factory=set)


def untrue(ledger: "Ledger") -> Iterator[str]:
    witnessed = _witness(ledger)
    for number, sent in enumerate(ledger.sent):
        is_owed = (sent.accepted and sent.admitted) or sent.stored_as or number in witnessed.perhaps_shown
        if is_owed and (mistake := _mistake(number, sent, witnessed) or _wrong_change(number, sent, witnessed)):
            yield f"#{number} in {sent.chat} ({', '.join(sorted(sent.stored_as)) or 'not stored'}) {mistake}"


def untold(ledger: "Ledger", *, alerts: bool = True) -> Iterator[str]:
    """A notice stands for as many events as it counts, and only for those that came before it."""
    owed: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
    for number, sent in enumerate(ledger.sent):
        if (chat := _must_hear(sent)) and (alerts or not sent.is_alert):
            owed[chat, sent.is_alert].append(number)
    for (chat, are_alerts), numbers in owed.items():
        notices = sorted(each for each in ledger.notices.get(chat, ()) if each.is_about_alerts == are_alerts)
        room = 0.0
        for number in reversed(numbers):
            sent = ledger.sent[number]
            while notices and notices[-1].position > sent.position:
                room += notices.pop().events
            if room:
                room -= 1
            else:
                yield f"#{number} in {sent.chat} ended {sent.outcome}, and no notice in {chat} accounts for it"


def _must_hear(sent: "Sent") -> str:
    """The chat that is owed a notice, if any. An alert with no `reply_to` needs no answer once Claude has read it."""
    if not sent.outcome or sent.outcome in NEED_NO_NOTICE:
        return ""
    return sent.person_in if sent.outcome == "unanswered" else sent.person_in or sent.approver_in


def _mistake(number: int, sent: "Sent", witnessed: _Witnessed) -> str:
    outcome = sent.outcome
    if len(sent.stored_as) > 1:
        return "was stored more than once"
    if outcome is None:
        return "has no outcome"
    contradictions = {
        "that is no outcome": outcome not in SEEN | NEVER_SEEN,
        "nothing in the run causes that": outcome in WITHOUT_CAUSE,
        "a session showed it": outcome in NEVER_SEEN and number in witnessed.surely_shown,
        "no session showed it": outcome in SEEN and number not in witnessed.perhaps_shown,
        "no session answered it": outcome == "answered" and number not in witnessed.perhaps_answered,
        "it was answered": outcome not in ("answered", *CUT_SHORT) and number in witnessed.surely_answered,
        "no turn that had it failed": outcome == "failed" and number not in witnessed.perhaps_failed,
        "its turn failed": outcome == "unanswered" and number in witnessed.surely_failed,
        "no turn that had it was cut short": outcome == "interrupted" and number not in witnessed.perhaps_interrupted,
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
        if not reply.host or not (reply.acknowledged or reply.shown_in):
            continue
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
    last_acknowledged = {reply.host: index for index, reply in enumerate(ledger.replies) if reply.acknowledged}
    # If a turn's end fell in a gap, the hub cannot tell it from the session's next turn, and ends the two together.
    carried_over: dict[str, list[int]] = {}
    for index, hooked in enumerate(ledger.hooked_turns):
        earlier = carried_over.pop(hooked.host, [])
        if hooked.ending == "a failure":
            found.perhaps_failed.update(earlier)
        if index in ledger.in_gaps:
            carried_over[hooked.host] = [*earlier, *hooked.numbers]
        # A connector keeps the hooks that no hub has taken, and sends them on ahead of any later call.
        was_passed_on = last_acknowledged.get(hooked.host, -1) >= hooked.replies_before_end
        was_heard = bool(hooked.ending) and (was_passed_on or not ledger.hosts[hooked.host].was_killed)
        _witness_ending(ledger, hooked, found, was_heard=was_heard and index not in ledger.in_gaps)
    return found


def _witness_ending(ledger: "Ledger", turn: "HookedTurn", found: _Witnessed, *, was_heard: bool) -> None:
    """A final text answers a chat only if it is shown there. For an alert with no chat, it is kept with the event."""
    if not was_heard:
        found.perhaps_interrupted.update(turn.numbers)
    if turn.ending == "a failure":
        found.perhaps_failed.update(turn.numbers)
        if was_heard:
            found.surely_failed.update(turn.numbers)
    if not turn.final_text:
        return
    senders = {ledger.sent[number].chat for number in turn.numbers}
    for number in turn.numbers:
        sent = ledger.sent[number]
        if sent.destination:
            is_due, is_given = sent.destination == turn.final_text.chat, sent.destination in turn.final_text.shown_in
        else:
            is_due, is_given = len(senders) == 1 and not turn.unnumbered_for, len(senders) == 1
        if is_given:
            found.perhaps_answered.add(number)
        if is_due and sent.expects_answer and was_heard and not turn.others_waited:
            found.surely_answered.add(number)
