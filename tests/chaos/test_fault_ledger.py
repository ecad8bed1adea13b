"""The fault run is worth only as much as its checks, so each must be seen to fail."""

from collections import Counter

import pytest

from devtools.chaos import script
from devtools.chaos.faults import FAULTS, RESTARTS
from devtools.chaos.ledger import Host, Ledger, Prompt, Push, Reply, Sent, events_closed_by


@pytest.fixture
def ledger():
    """Events 0 to 2 are of one chat and 3 is a stranger's. Nothing has arrived yet."""
    sent = [Sent("telegram:1", admitted=True, accepted=True) for _ in range(3)]
    sent.append(Sent("telegram:9", admitted=False, accepted=True))
    return Ledger(sent=sent, closed=Counter(["telegram:1"]), hosts={"": Host("shop")})


def deliver(ledger, *numbers, marked=False, seen=True, event_id=None):
    for number in numbers:
        ledger.pushes.append(push := Push(event_id or f"e{number}", marked, [number]))
        if seen:
            ledger.turns.append(push)


def broken(ledger):
    """These ledgers record no outcomes. test_fault_outcomes.py has the rule about those."""
    return [promise for promise, found in ledger.violations().items() if found and "outcome" not in promise]


def test_marked_repeats_digests_and_unconfirmed_events_break_nothing(ledger):
    deliver(ledger, 0, seen=False)
    ledger.pushes.append(digest := Push("d1", True, [0, 1], digest_size=2))
    ledger.turns.append(digest)
    ledger.unconfirmed = {2}
    assert broken(ledger) == []
    assert [ledger.counts()[name] for name in ("accepted", "seen", "unconfirmed", "repeats")] == [3, 2, 1, 1]


def test_a_push_that_died_in_a_queue_is_lost(ledger):
    deliver(ledger, 0, 1)
    deliver(ledger, 2, seen=False)
    assert broken(ledger) == ["no accepted event lost"]


@pytest.mark.parametrize("repeat", [{}, {"marked": True, "event_id": "another"}])
def test_a_repeat_needs_the_mark_and_the_same_id(ledger, repeat):
    deliver(ledger, 0, 1, 2)
    deliver(ledger, 1, **repeat)
    assert broken(ledger) == ["every repeat marked"]


@pytest.mark.parametrize(
    ("numbers", "promise"), [((0, 2, 1), "order within a chat kept"), ((0, 1, 2, 3), "nothing from a stranger")]
)
def test_what_arrives_and_its_order_are_checked(ledger, numbers, promise):
    deliver(ledger, *numbers)
    assert broken(ledger) == [promise]


@pytest.mark.parametrize(
    ("approved", "verdicts", "promises"),
    [
        ({"allow"}, [("host1", "allow")], []),
        (set(), [("host1", "deny")], ["verdicts only from approvers"]),
        ({"deny"}, [("host1", "allow")], ["verdicts only from approvers"]),
        ({"allow"}, [("host2", "allow")], ["verdicts only from approvers"]),
        ({"allow"}, [("host1", "allow")] * 2, ["at most one verdict per prompt"]),
    ],
)
def test_verdicts(approved, verdicts, promises):
    assert broken(Ledger(prompts={"abcde": Prompt("host1", approved, verdicts=verdicts)})) == promises


@pytest.mark.parametrize(
    ("reply", "holds"),
    [
        (Reply("telegram:1", False, []), True),
        (Reply("telegram:1", True, ["telegram:1"] * 2), True),
        (Reply("telegram:1", True, []), False),
        (Reply("telegram:1", False, ["telegram:2"]), False),
        (Reply("discord:1", True, ["discord:1"] * 2), False),
    ],
)
def test_replies(reply, holds):
    assert broken(Ledger(replies=[reply])) == ([] if holds else ["no acknowledged reply lost"])


@pytest.mark.parametrize(
    ("chat", "alerts", "holds"),
    [
        ("reply #3", "2 alerts got no answer: the session ended", True),
        ("Claude read your message, but has not replied here", "reply #4\n\n1 alert did not reach Claude", True),
        ("[shop] Claude finished without replying.", "[shop] Re: event #1 (and 1 more)\nreply #4", True),
        ("reply #3", "Re: event #1\nreply #4", False),
        ("Your message is waiting", "2 alerts got no answer", False),
        ("reply #3", "2 alerts waiting for Claude\n\n1 alert got no answer", False),
    ],
)
def test_only_an_answer_or_a_last_word_closes_an_event(chat, alerts, holds):
    sent = [Sent("telegram:1", True, True), *[Sent("webhook:1", True, True, reply_to="telegram:3")] * 2]
    closed = Counter({"telegram:1": 5 + events_closed_by(chat), "telegram:3": events_closed_by(alerts)})
    ledger = Ledger(sent, unconfirmed={0, 1, 2}, closed=closed, closed_before_last=Counter({"telegram:1": 5}))
    assert broken(ledger) == ([] if holds else ["every event answered, or a person told"])


@pytest.mark.parametrize("events", [100, 1500, 20_000])
def test_a_seed_gives_one_script_with_every_fault_in_every_act(events):
    acts = script.acts(7, events)
    assert acts == script.acts(7, events) != script.acts(8, events)
    senders = [sender for rounds in acts for each in rounds for _, sender in each.events]
    assert len(senders) - senders.count(script.STRANGER) == events
    for rounds in acts:
        struck = Counter(name for each in rounds for name, _ in each.faults)
        assert struck.keys() == FAULTS.keys()
        assert sum(map(struck.get, RESTARTS)) <= script.HUB_RESTARTS_PER_ACT
