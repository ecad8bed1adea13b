"""The fault run's rules about outcomes and notices must each be seen to fail."""

import math

import pytest

from devtools.chaos.ledger import (
    HookedTurn,
    Host,
    Ledger,
    Notice,
    Push,
    Reply,
    Sent,
    alerts_given_up_by,
    messages_given_up_by,
)

CHAT = "telegram:1"
OUTCOMES, NOTICES = "every event has one true outcome", "every event that went unanswered is in a notice"


@pytest.fixture
def ledger():
    """Events 0 and 1 are messages in one chat, and 2 and 3 are alerts that are answered there."""
    sent = [Sent(CHAT, True, True, position=10 + number) for number in range(2)]
    sent += [Sent("webhook:1", True, True, reply_to=CHAT, position=12) for _ in range(2)]
    return Ledger(sent, hosts={"host1": Host("shop"), "host2": Host("blog")})


def show(ledger, *numbers, **fields):
    for number in numbers:
        ledger.pushes.append(push := Push(f"e{number}", False, [number], host="host1", **fields))
        ledger.turns.append(push)


def answer(ledger, *, host="host1", acknowledged=True, alert=None):
    marks = {"turns_before_call": len(ledger.turns), "pushes_before_result": len(ledger.pushes)}
    ledger.replies.append(Reply(CHAT, acknowledged, host=host, alert=alert, **marks))


def end_turn(ledger, ending, **fields):
    turn = HookedTurn("host1", list(ledger.turns), ending, replies_before_end=len(ledger.replies), **fields)
    ledger.hooked_turns.append(turn)


def list_as(ledger, number, *outcomes, event_id=""):
    for outcome in outcomes:
        event = {"event_id": event_id or f"e{number}", "content": f"event #{number}", "chat_id": CHAT, "meta": {}}
        ledger.note_listed(event | {"outcome": outcome})


def complaint(ledger, number, rule=OUTCOMES):
    return "".join(each for each in ledger.violations()[rule] if each.startswith(f"#{number} "))


def test_every_event_needs_an_outcome_and_not_only_the_last(ledger):
    list_as(ledger, 0, None)
    list_as(ledger, 1, None, "unconfirmed")
    assert [complaint(ledger, number).endswith("has no outcome") for number in range(3)] == [True, False, True]


def test_an_event_that_is_stored_twice_has_two_outcomes(ledger):
    list_as(ledger, 0, "expired")
    list_as(ledger, 0, "expired", event_id="another")
    assert "more than once" in complaint(ledger, 0)


@pytest.mark.parametrize(
    ("history", "allowed"),
    [
        ("", {"expired", "unconfirmed"}),
        ("shown", {"unanswered"}),
        ("shown killed", {"unanswered"}),
        ("shown_after_end", {"unanswered", "expired", "unconfirmed"}),
        ("shown answered", {"answered"}),
        ("shown answered killed", {"answered"}),
        ("shown unacknowledged", {"unanswered"}),
        ("shown unacknowledged delivered", {"answered", "unanswered"}),
        ("shown failure gap", {"failed", "unanswered", "interrupted"}),
        ("answered shown", {"unanswered"}),
        ("shown answered_by_another", {"unanswered"}),
        ("shown silence", {"unanswered"}),
        ("shown silence killed", {"unanswered", "interrupted"}),
        ("shown silence answered_elsewhere killed", {"unanswered"}),
        ("shown unfinished killed", {"unanswered", "interrupted"}),
        ("shown answered silence", {"answered"}),
        ("shown failure", {"failed"}),
        ("shown failure killed", {"failed", "unanswered", "interrupted"}),
        ("shown failure answered", {"failed", "answered"}),
        ("shown text forwarded", {"answered"}),
        ("shown text", set()),
        ("shown text others_waited", {"unanswered"}),
        ("shown text forwarded killed", {"answered", "unanswered", "interrupted"}),
    ],
)
@pytest.mark.parametrize(
    "outcome",
    [
        *("answered", "unanswered", "read", "failed", "stopped", "interrupted", "cancelled", "expired"),
        *("unconfirmed", "blocked", "superseded", "revoked", "seen"),
    ],
)
def test_an_outcome_must_agree_with_what_the_sessions_did(ledger, history, allowed, outcome):
    steps = {
        "shown": lambda: show(ledger, 0),
        "shown_after_end": lambda: show(ledger, 0, shown_after_end=True),
        "answered": lambda: answer(ledger),
        "unacknowledged": lambda: answer(ledger, acknowledged=False),
        "delivered": lambda: ledger.replies[-1].shown_in.append(CHAT),
        "gap": lambda: ledger.note_gap(1),
        "answered_by_another": lambda: answer(ledger, host="host2"),
        "killed": lambda: setattr(ledger.hosts["host1"], "was_killed", True),
        "answered_elsewhere": lambda: answer(ledger, alert=2),
        "silence": lambda: end_turn(ledger, "silence"),
        "unfinished": lambda: end_turn(ledger, None),
        "failure": lambda: end_turn(ledger, "a failure"),
        "text": lambda: end_turn(ledger, "a final text", final_text=Reply(CHAT)),
        "forwarded": lambda: ledger.hooked_turns[-1].final_text.shown_in.append(CHAT),
        "others_waited": lambda: setattr(ledger.hooked_turns[-1], "others_waited", True),
    }
    for step in history.split():
        steps[step]()
    list_as(ledger, 0, outcome)
    assert bool(complaint(ledger, 0)) == (outcome not in allowed)


@pytest.mark.parametrize(
    ("in_gaps", "turns", "may_have_failed"),
    [
        (set(), [("host1", "silence"), ("host1", "a failure")], False),
        ({0}, [("host1", "silence"), ("host1", "a failure")], True),
        ({0}, [("host1", "silence"), ("host2", "a failure")], False),
        ({0}, [("host1", "silence"), ("host1", "silence"), ("host1", "a failure")], False),
        ({0, 1}, [("host1", "silence"), ("host1", "silence"), ("host1", "a failure")], True),
    ],
)
def test_only_a_turn_that_ended_in_a_gap_may_share_the_next_ones_failure(ledger, in_gaps, turns, may_have_failed):
    for number, (host, ending) in enumerate(turns):
        show(ledger, number)
        ledger.hooked_turns.append(HookedTurn(host, ledger.turns[-1:], ending))
    ledger.in_gaps.update(in_gaps)
    list_as(ledger, 0, "failed")
    assert (not complaint(ledger, 0)) == may_have_failed


def test_a_reply_to_an_alert_answers_that_alert_alone(ledger):
    show(ledger, 0, 2, 3)
    answer(ledger, alert=2)
    for number in (0, 2, 3):
        list_as(ledger, number, "answered")
    assert [bool(complaint(ledger, number)) for number in (0, 2, 3)] == [True, False, True]


@pytest.mark.parametrize(
    ("is_answered", "samples", "holds"),
    [
        (False, [None, None, "unanswered", "unanswered"], True),
        (False, ["unconfirmed", None, "unanswered"], True),
        (True, ["unanswered", "answered"], True),
        (False, ["unanswered", None, "unanswered"], False),
        (False, ["answered", "unanswered"], False),
        (False, ["expired", "unconfirmed", "unanswered"], False),
        (True, ["answered", "interrupted", "answered"], False),
    ],
)
def test_an_outcome_changes_only_when_claude_reads_or_answers_after_all(ledger, is_answered, samples, holds):
    show(ledger, 0)
    if is_answered:
        answer(ledger)
    list_as(ledger, 0, *samples)
    assert ("changed from" not in complaint(ledger, 0)) == holds


@pytest.mark.parametrize(
    ("notices", "untold"),
    [
        ([], [0, 1, 2]),
        ([Notice(20, 2), Notice(20, 1, is_about_alerts=True)], []),
        ([Notice(20, math.inf)], [2]),
        ([Notice(20, 3, is_about_alerts=True)], [0, 1]),
        ([Notice(20, 1)], [0, 2]),
        ([Notice(11, 3), Notice(11, 3, is_about_alerts=True)], [1, 2]),
        ([Notice(11, 1), Notice(20, 1)], [2]),
    ],
)
def test_each_unanswered_event_needs_room_in_a_later_notice(ledger, notices, untold):
    for number, outcome in enumerate(["unanswered", "unconfirmed", "interrupted", "answered"]):
        list_as(ledger, number, outcome)
    ledger.notices = {CHAT: notices, "telegram:2": [Notice(99, 99)]}
    assert [number for number in range(4) if complaint(ledger, number, NOTICES)] == untold


@pytest.mark.parametrize(("outcome", "is_owed"), [("unanswered", False), ("failed", True), ("unconfirmed", True)])
def test_an_approver_hears_of_an_alert_with_no_chat_that_went_wrong(outcome, is_owed):
    ledger = Ledger([Sent("webhook:1", True, True, approver_in=CHAT)])
    list_as(ledger, 0, outcome)
    assert bool(complaint(ledger, 0, NOTICES)) == is_owed
    ledger.notices = {CHAT: [Notice(1, 1, is_about_alerts=True)]}
    assert not complaint(ledger, 0, NOTICES)


@pytest.mark.parametrize(
    ("text", "alerts", "messages"),
    [
        ("[shop] 1,200 alerts got no final answer. Claude stopped before it finished: overloaded.", 1200, 0),
        ("[shop] Claude stopped before it finished: overloaded.", 0, math.inf),
        ("Claude finished without replying.", 0, math.inf),
        ("3 of your messages did not reach Claude", 0, 3),
        ("2 alerts waiting for Claude", 0, 0),
    ],
)
def test_what_a_notice_stands_for(text, alerts, messages):
    assert (alerts_given_up_by(text), messages_given_up_by(text)) == (alerts, messages)
