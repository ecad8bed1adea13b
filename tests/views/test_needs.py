"""What needs a person: each kind is listed, worst first, until somebody has dealt with it."""

import asyncio
import socket

import pytest

from channelkit import Message, Rejected
from channelkit.inbound import failed_events
from channelkit.testing import until
from tests.support.steps import open_dialog


async def alert(chat, text, **fields):
    return (await chat.core.receive(Message(text, "1", **fields))).event_id


def titles(chat, kind=None):
    return [need.title for need in chat.core.needs() if kind in (None, need.kind)]


async def press(chat, need, label, **fields):
    return await chat.tap(next(each for each in need.buttons if each.label == label), **fields)


async def fail(rig, chat, host, text, **fields):
    """Claude's turn for a new alert hits a rate limit."""
    event_id = await alert(chat, text, **fields)
    await rig.skip_until(lambda: host.events and host.events[-1].event_id == event_id)
    await host.hook("StopFailure", error="rate_limit")
    await until(lambda: chat.core.event(event_id).outcome == "failed")
    return event_id


async def expired(rig, chat, count):
    await asyncio.gather(*(alert(chat, f"Disk {number} is full") for number in range(count)))
    await rig.skip_until(lambda: rig.status()["outcomes"]["expired"] == count, step_s=20_000)


async def test_nothing_is_listed_while_claude_is_only_busy(rig, chat):
    host = await rig.session("chat", hooks=True, transcript=False)
    await chat.say("one")
    await host.next_event()
    await chat.say("two")
    await until(lambda: rig.status()["waiting"])
    assert chat.core.needs() == []


async def test_a_broken_bridge_a_critical_failure_a_prompt_and_a_warning_come_in_that_order(rig, chat, webhook):
    host = await rig.session("chat", hooks=True, transcript=False)
    await alert(chat, "Disk is filling", cause="disk", meta={"severity": "warning"})
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Noted.")
    await fail(rig, chat, host, "Checkout is down", meta={"severity": "critical"})
    call, _ = await open_dialog(host, "make deploy")
    await until(chat.open_cards)
    with socket.create_server(("127.0.0.1", webhook.port)):
        await rig.start("webhook")
        needs = chat.core.needs()
    assert [(need.kind, need.title) for need in needs] == [
        ("problem", "The bridge webhook is not running"),
        ("event", "Checkout is down"),
        ("prompt", "Claude asks to use Bash"),
        ("incident", "Disk is filling (warning)"),
    ]
    assert "in use" in needs[0].lines[0] and "rate or usage limit" in needs[1].lines[0]
    assert [need.notifies for need in needs] == [False, False, True, False]
    call.cancel()


async def test_an_event_that_no_session_can_take_is_listed_with_its_remedy(rig, chat):
    await rig.start("chat")
    await alert(chat, "Disk is full")
    [need] = chat.core.needs()
    assert need.kind == "problem" and "`channelkit start`" in need.lines[1]


async def test_a_dismissed_event_is_gone_from_the_summary_too_and_comes_back_if_it_fails_again(rig, chat):
    host = await rig.session("chat", hooks=True, transcript=False)
    event_id = await fail(rig, chat, host, "Checkout is down")
    [need] = chat.core.needs()
    rig.write_access("chat", allowFrom=["1", "2"])
    assert "approver" in await press(chat, need, "Dismiss", sender="2")
    assert await press(chat, need, "Dismiss") == "Dismissed 1 event."
    await rig.stop()
    await rig.start("chat")
    assert (chat.core.needs(), chat.core.summary(0)["unhandled"]) == ([], [])
    await chat.core.replay(event_id)
    await rig.skip_until(lambda: len(host.events) == 2)
    await host.hook("StopFailure", error="rate_limit")
    await until(lambda: titles(chat) == ["Checkout is down"])


async def test_two_presses_of_replay_deliver_once(rig, chat):
    host = await rig.session("chat", hooks=True, transcript=False)
    event_id = await fail(rig, chat, host, "Checkout is down")
    [need] = chat.core.needs()
    answers = await asyncio.gather(press(chat, need, "Replay"), press(chat, need, "Replay"))
    assert answers == ["Replayed 1 event.", "That has been dealt with already."]
    await rig.skip_until(lambda: len(host.events) == 2)
    with pytest.raises(Rejected, match="has not failed"):
        await chat.core.replay(event_id, only_if_needed=True)


async def test_many_alike_share_an_item_whose_buttons_leave_later_failures_alone(rig, chat, monkeypatch):
    await rig.start("chat")
    await expired(rig, chat, 7)
    [need] = chat.core.needs()
    assert need.title == "7 events have failed in the same way" and "expired" in need.lines[0]
    await alert(chat, "A later one")
    await rig.skip_until(lambda: titles(chat) == ["8 events have failed in the same way"], step_s=20_000)
    monkeypatch.setattr(failed_events, "CHANGED_AT_ONCE", 5)
    assert await press(chat, need, "Dismiss all") == "Dismissed 5 events. Press again for more."
    assert await press(chat, need, "Dismiss all") == "Dismissed 2 events."
    assert titles(chat) == ["A later one"]


async def test_a_few_alike_are_listed_singly(rig, chat):
    await rig.start("chat")
    await expired(rig, chat, 3)
    assert sorted(titles(chat)) == [f"Disk {number} is full" for number in range(3)]


async def test_an_incident_is_listed_until_it_is_acknowledged_and_its_failed_alert_until_it_resolves(rig, chat):
    host = await rig.session("chat", hooks=True, transcript=False)
    await fail(rig, chat, host, "DatabaseDown", cause="db", meta={"severity": "critical"})
    incident = next(need for need in chat.core.needs() if need.kind == "incident")
    assert (incident.timeline, incident.is_critical, incident.notifies) == ("i1", True, True)
    await press(chat, incident, "Acknowledge")
    assert [need.kind for need in chat.core.needs()] == ["event"]
    await alert(chat, "DatabaseDown", cause="db", meta={"status": "resolved"})
    assert chat.core.needs() == []


async def test_an_incident_whose_source_must_never_notify_is_listed_and_does_not_notify(rig, chat):
    await rig.start("chat")
    await alert(chat, "DatabaseDown", cause="db", meta={"severity": "critical"}, notify="never")
    assert [need.notifies for need in chat.core.needs() if need.kind == "incident"] == [False]


async def test_a_critical_incident_is_not_hidden_by_many_that_once_were(rig, chat):
    await rig.start("chat")
    await alert(chat, "Still critical", cause="db", meta={"severity": "critical"})
    for number in range(35):
        for severity in ("critical", "warning"):
            await alert(chat, f"Disk {number}", cause=f"disk {number}", meta={"severity": severity})
    assert titles(chat)[0] == "Still critical" and "6 more incidents have not been acknowledged" in titles(chat)


async def test_a_title_has_no_secret(rig, chat):
    host = await rig.session("chat", hooks=True, transcript=False)
    await fail(rig, chat, host, "Cannot reach postgres://app:hunter2secret@db/shop")
    assert titles(chat) == ["Cannot reach postgres://app:[REDACTED]@db/shop"]


async def test_a_session_that_waits_at_its_terminal_is_listed(rig, chat):
    host = await rig.session("chat", name="api", hooks=True, transcript=False)
    await chat.say("deploy")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="mcp__cloud__deploy")
    await host.hook("Elicitation", mcp_server_name="cloud", message="Which region?")
    assert titles(chat) == ["The session “api” is waiting at its terminal"]


@pytest.mark.parametrize("hooks", [False, True])
async def test_what_claude_read_and_never_answered_is_listed_until_it_is_dismissed(rig, chat, hooks):
    host = await rig.session("chat", name="api", hooks=hooks)
    await alert(chat, "Needs no answer")
    await host.next_event()
    if hooks:
        await host.hook("Stop")
    event_id = await alert(chat, "Checkout is down", answer_in="chat:1", meta={"severity": "critical"})
    await rig.skip_until(lambda: chat.core.event(event_id).state == "seen")
    assert chat.core.needs() == []
    [need] = await rig.skip_until(chat.core.needs, step_s=200)
    assert (need.title, need.is_critical, need.event_id) == ("Checkout is down", True, event_id)
    await press(chat, need, "Dismiss")
    await host.close()
    await rig.skip_until(lambda: chat.core.event(event_id).outcome)
    assert chat.core.needs() == []


async def test_refusals_share_an_item_that_comes_back_after_a_further_one(rig, chat):
    for what in ("a post with a wrong token", "a post that is too large"):
        chat.core.refused(what, "check the sender")
    [need] = chat.core.needs()
    assert len(need.lines) == 2
    await press(chat, need, "Dismiss")
    assert chat.core.needs() == []
    await rig.clock.advance(2)
    chat.core.refused("a post that is too large", "check the sender")
    assert ["too large" in line for line in chat.core.needs()[0].lines] == [True]


async def test_past_the_limit_a_count_says_that_it_is_not_all(rig, chat, monkeypatch):
    for module in ("channelkit.store.failed_events", "channelkit.views.needs"):
        monkeypatch.setattr(f"{module}.MOST_COUNTED", 5)
    await expired(rig, chat, 7)
    assert titles(chat) == ["5 or more events have failed in the same way", "More events have failed"]


async def test_an_old_dismiss_button_does_not_bring_refusals_back(rig, chat):
    chat.core.refused("a", "b")
    [old] = chat.core.needs()
    await rig.clock.advance(5)
    chat.core.refused("a", "b")
    await press(chat, chat.core.needs()[0], "Dismiss")
    await press(chat, old, "Dismiss")
    assert chat.core.needs() == []


async def test_an_event_that_was_dismissed_as_unanswered_is_listed_again_if_its_turn_fails(rig, chat):
    host = await rig.session("chat", name="api", hooks=True, transcript=False)
    receipt = await chat.say("run the long migration")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash", tool_input={"command": "migrate"})
    [need] = await rig.skip_until(chat.core.needs, step_s=100)
    await press(chat, need, "Dismiss")
    await host.hook("PostToolUse", tool_name="Bash", tool_input={"command": "migrate"})
    await host.hook("StopFailure", error="rate_limit")
    await until(lambda: chat.core.event(receipt.event_id).outcome == "failed")
    assert titles(chat, "event") == ["run the long migration"]
