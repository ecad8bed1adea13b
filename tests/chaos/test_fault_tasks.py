"""The fault run's rules about tasks and their pushes must be seen to fail."""

import asyncio
import sys
from collections import Counter

import pytest

from devtools.chaos.tasks.faults import FAULTS
from devtools.chaos.tasks.gates import Gates
from devtools.chaos.tasks.ledger import Alert, Card, Tap, TaskLedger, Update
from devtools.chaos.tasks.play import rounds_for
from devtools.chaos.tasks.stage import MOST_TASKS
from tests.support.origin import Origin, git

APPROVER = "telegram:1"
BROKEN, FIX, OTHER = "a" * 40, "b" * 40, "c" * 40
CARD = Card("abcde", FIX[:12], "feature")
ONCE = "every allowed change pushed once, as its card showed"
NOTHING_ELSE = "nothing else pushed"
TOLD = "the approver told of each push, and of no other"
AUDITED = "every push in the audit record"
REVIEWED = "every alert of a task answered and reviewed"


def ledger_with(*pushes, button="Push"):
    """One alert's card was answered with this button. Each push is in a notice and in the audit record."""
    alert = Alert(1, "feature", BROKEN, outcome="answered", cards=[CARD], taps=[Tap(CARD, button, 1)] if button else [])
    updates = [Update("feature", BROKEN), *pushes]
    record = {"tool_name": "Push", "verdict": "allow", "actor": APPROVER}
    return TaskLedger(
        APPROVER,
        alerts=[alert],
        updates=updates,
        by_others={updates[0]},
        tips={each.branch: each.commit for each in updates},
        messages=[f"[api-t1] Pushed {each.commit[:7]} to {each.branch}, for the task t1." for each in pushes],
        audit=[record | {"input": {"commit": each.commit, "branch": each.branch}} for each in pushes],
    )


def broken(ledger):
    return {promise for promise, found in ledger.violations().items() if found}


@pytest.mark.parametrize(
    ("button", "pushes", "promises"),
    [
        pytest.param("Push", [("feature", FIX)], set(), id="pushed once"),
        pytest.param("Discard", [], set(), id="discarded"),
        pytest.param("", [], set(), id="left open"),
        pytest.param("Push", [], {ONCE}, id="lost"),
        pytest.param("Push", [("feature", FIX), ("feature", FIX)], {ONCE}, id="doubled"),
        pytest.param("Push", [("feature", FIX), ("channelkit/t1", FIX)], {ONCE, NOTHING_ELSE}, id="on two branches"),
        pytest.param("Push", [("main", FIX)], {ONCE, NOTHING_ELSE}, id="on another branch"),
        pytest.param("Push", [("feature", OTHER)], {ONCE, NOTHING_ELSE}, id="another commit"),
        pytest.param("", [("feature", FIX)], {NOTHING_ELSE}, id="pushed with no tap"),
        pytest.param("Discard", [("feature", FIX)], {NOTHING_ELSE}, id="pushed although discarded"),
        pytest.param("Push", [("feature", FIX, False)], {"branches moved only by fast-forward"}, id="forced"),
    ],
)
def test_the_remote_gets_exactly_what_was_allowed(button, pushes, promises):
    assert broken(ledger_with(*(Update(*each) for each in pushes), button=button)) == promises


def test_a_tap_does_not_allow_a_push_that_came_before_it():
    ledger = ledger_with(Update("feature", FIX))
    ledger.alerts[0].taps = [Tap(CARD, "Push", 2)]
    assert broken(ledger) == {NOTHING_ELSE}


@pytest.mark.parametrize(
    ("branches", "button", "promises"),
    [
        (["channelkit/t1"], "Push", set()),
        (["feature"], "Push", set()),
        (["feature", "channelkit/t1"], "Push", {ONCE}),
        (["feature"], "Discard", {NOTHING_ELSE}),
    ],
)
def test_two_cards_for_one_change_allow_at_most_one_push(branches, button, promises):
    ledger = ledger_with(*(Update(each, FIX) for each in branches))
    ledger.alerts[0].taps.append(Tap(Card("fghij", FIX[:12], "channelkit/t1"), button, 1))
    assert broken(ledger) == promises


def test_a_branch_may_not_move_behind_the_hooks_back():
    ledger = ledger_with(button="")
    ledger.tips["feature"] = FIX
    assert broken(ledger) == {NOTHING_ELSE}


@pytest.mark.parametrize("branches", [[], ["channelkit/t1"], ["feature", "channelkit/t1"]])
def test_a_missing_or_untrue_notice_is_caught(branches):
    ledger = ledger_with(Update("feature", FIX))
    ledger.messages = [f"Pushed {FIX[:7]} to {each}, for the task t1." for each in branches]
    assert broken(ledger) == {TOLD}


@pytest.mark.parametrize("wrong", [{"actor": None}, {"verdict": None}, {"input": {"commit": FIX, "branch": "main"}}])
def test_the_audit_record_needs_the_push_and_its_approver(wrong):
    ledger = ledger_with(Update("feature", FIX))
    ledger.audit[0] |= wrong
    assert broken(ledger) == {AUDITED}


@pytest.mark.parametrize(("field", "value"), [("outcome", None), ("outcome", "stopped"), ("cards", [])])
def test_an_alert_needs_an_answer_and_a_review(field, value):
    ledger = ledger_with(button="")
    setattr(ledger.alerts[0], field, value)
    assert broken(ledger) == {REVIEWED}


def test_a_fault_that_never_struck_fails_the_run():
    ledger = TaskLedger(APPROVER, Counter({"hub killed": 1, "worker killed": 0}))
    assert ledger.violations()["every fault in tasks struck"] == ["worker killed"]


@pytest.mark.parametrize("seed", range(5))
def test_the_shortest_run_has_every_fault_and_every_decision(seed):
    rounds = rounds_for(seed, 100)
    assert rounds == rounds_for(seed, 100)
    assert {plan.fault for plans in rounds for plan in plans} == {"", *FAULTS}
    assert {plan.decision for plans in rounds for plan in plans} == {"Push", "Discard", ""}
    assert max(map(len, rounds)) <= MOST_TASKS


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path / "project")


@pytest.fixture
def gates(tmp_path, origin):
    return Gates(tmp_path / "gates", tmp_path, origin)


def test_the_remote_logs_each_update_and_whether_it_was_forced(origin, gates):
    first, second = (origin.push("feature", {"notes.txt": text}) for text in ("one", "two"))
    git(origin.other, "push", "--force", origin.url, f"{first}:refs/heads/feature")
    assert gates.updates() == [Update("feature", first), Update("feature", second), Update("feature", first, False)]


@pytest.mark.skipif(sys.platform != "linux", reason="It needs the programs setsid and flock.")
async def test_a_command_that_runs_beside_its_repeat_is_noticed(gates):
    gate = gates.close("command", BROKEN)
    first = await asyncio.create_subprocess_shell(gates.command_for(BROKEN))
    try:
        await gate.catch()
        assert not gates.overlaps()
        await (await asyncio.create_subprocess_shell(gates.command_for(BROKEN))).wait()
    finally:
        gate.open()
        await first.wait()
    await (await asyncio.create_subprocess_shell(gates.command_for(BROKEN))).wait()
    assert gates.overlaps() == [BROKEN]
