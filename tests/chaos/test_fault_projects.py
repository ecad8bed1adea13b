"""The fault run's rule about projects must be seen to fail."""

import pytest

from devtools.chaos.ledger import Host, Ledger, Push, Reference, Sent, reaction_to

CHAT = "telegram:1"


def ledger_with(reference):
    """Event 0 went to `first`, and event 1 refers to it, or to a message that `first` wrote."""
    hosts = {"first": Host("shop"), "second": Host("shop"), "other": Host("blog")}
    sent = [Sent(CHAT, True), Sent(CHAT, True, reference=reference)]
    return Ledger(sent, pushes=[Push("e0", False, [0], host="first")], hosts=hosts)


def strays(ledger):
    return ledger.violations()["no reply, tap, edit or reaction in another project"]


@pytest.mark.parametrize("reference", [Reference("a reply", writer="first"), Reference("an edit", own_message=0)])
@pytest.mark.parametrize(
    ("first_ends", "reaches", "holds"),
    [
        ("afterwards", "first", True),
        ("afterwards", "second", False),
        ("afterwards", "other", False),
        ("before", "second", True),
        ("before", "other", False),
    ],
)
def test_it_reaches_its_session_or_later_that_folder(reference, first_ends, reaches, holds):
    ledger = ledger_with(reference)
    ledger.pushes.append(Push("e1", False, [1], host=reaches))
    ledger.hosts["first"].pushes_before_end = 1 if first_ends == "before" else 2
    assert bool(strays(ledger)) != holds


def test_a_repeat_may_not_stray_either():
    ledger = ledger_with(Reference("a reply", writer="first"))
    ledger.pushes += [Push("e1", False, [1], host="first"), Push("e1", True, [1], host="other")]
    assert strays(ledger) == ["#1, a reply for first in shop, reached other in blog"]


@pytest.mark.parametrize("fate", ["refused", "stored", "pushed"])
def test_a_tap_on_an_ended_sessions_choice_makes_no_event(fate):
    ledger = ledger_with(Reference("a tap", writer="first", must_be_refused=True))
    ledger.hosts["first"].pushes_before_end = 1
    ledger.unnumbered["Go on"] = 1
    if fate == "stored":
        ledger.note_listed({"event_id": "e1", "content": "Go on", "chat_id": CHAT, "meta": {}, "outcome": None})
    if fate == "pushed":
        ledger.pushes.append(Push("e1", False, [1], host="second"))
    assert bool(strays(ledger)) == (fate != "refused")


def test_a_reaction_is_known_by_its_message():
    ledger = Ledger(unnumbered={reaction_to(CHAT, "7"): 3})
    assert ledger.numbers_of("(reacted with 👍)", CHAT, {"reaction": "👍", "reply_to_message_id": "7"}) == [3]
    assert ledger.numbers_of("event #4", CHAT, {"reply_to_message_id": "7"}) == [4]
