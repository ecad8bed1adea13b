"""Acknowledging, muting and escalating."""

from dataclasses import replace

import pytest

from channelkit import Room
from channelkit.testing import FakeChat
from tests.support.alerts import alert, firing, group, resolved, run

ROOM = Room("room")
CHAIN = {"escalate_to": ["chat:2", "chat:room", "chat:3"], "escalate_after_s": 300}


def told(on_call):
    return [each for each in ("2", "room", "3") if on_call.messages(each)]


async def test_each_chat_is_told_in_turn_until_someone_acknowledges(on_call):
    await on_call.answered(firing(), **CHAIN)
    await on_call.settle(280)
    assert told(on_call) == []
    await on_call.settle(30)
    [card] = on_call.messages("2")
    assert "Nobody has acknowledged it." in card.text and not card.silent
    assert "I restarted it." not in card.text
    await on_call.restart()
    await on_call.settle(300)
    assert told(on_call) == ["2", "room"]
    assert await on_call.chat.tap(card.buttons[0], "2") == "Only an approver can do that."
    assert await on_call.command("/ack", "3", room=ROOM) == "Acknowledged i1 DatabaseDown (critical)."
    await on_call.restart()
    await on_call.settle(3000)
    assert (told(on_call), await on_call.states()) == (["2", "room"], ["acknowledged"])
    for chat in ("1", "2", "room"):
        card = on_call.messages(chat)[0]
        assert ("Acknowledged by user3." in card.text, [each.label for each in card.buttons]) == (True, ["Mute 1 h"])


async def test_after_a_long_sleep_the_chats_are_still_told_one_by_one(rig, on_call):
    await on_call.answered(firing(), **CHAIN)
    rig.clock.suspend(8 * 3600)
    await on_call.settle(5)
    assert told(on_call) == ["2"]
    await on_call.settle(300)
    assert told(on_call) == ["2", "room"]


async def test_only_the_time_for_which_it_fails_counts_towards_an_escalation(on_call):
    await on_call.answered(firing(), **CHAIN)
    await on_call.settle(200)
    await on_call.post(resolved())
    await on_call.settle(600)
    await on_call.post(firing(began=15))
    await on_call.settle(60)
    assert told(on_call) == []
    await on_call.settle(60)
    assert told(on_call) == ["2"]
    await on_call.post(resolved(began=15))
    await on_call.settle()
    assert on_call.headings("2")[-1].startswith("Recovered")


async def test_with_no_reply_to_the_approvers_get_a_chance_before_anyone_else_is_woken(on_call):
    await on_call.start(reply_to=None, escalate_to="chat:2")
    await on_call.session()
    await on_call.post(firing())
    await on_call.answer()
    assert [(each.chat, each.silent) for each in on_call.chat.open_cards()] == [("1", False), ("3", False)]


async def test_a_mute_holds_everything_back_and_its_end_is_told(rig, on_call):
    await on_call.answered(firing(), **CHAIN)
    assert "is muted by user1 until" in await on_call.chat.tap(on_call.messages()[0].buttons[1])
    await on_call.restart()
    await on_call.settle(1700)
    assert [each.label for each in on_call.messages()[0].buttons] == ["Acknowledge", "Unmute"]
    assert (len(on_call.chat.sent), await on_call.states()) == (1, ["muted"])
    rig.clock.suspend(2000)
    await on_call.settle(5)
    assert on_call.headings()[1:] == ["The mute has ended, and it is still failing: DatabaseDown (critical)"]
    assert (told(on_call), await on_call.states()) == ([], ["open"])
    await on_call.settle(300)
    assert told(on_call) == ["2"]


async def test_a_mute_outlasts_a_recovery(on_call):
    await on_call.answered(firing())
    await on_call.command("/mute 2h")
    await on_call.post(resolved())
    await on_call.settle(3000)
    await on_call.post(firing(began=60))
    assert await on_call.states() == ["muted"]
    assert await on_call.command("/unmute") == "i1 DatabaseDown (critical) is no longer muted."
    assert await on_call.states() == ["open"]


@pytest.mark.parametrize("command", ["/ack", "/mute 1d"])
@pytest.mark.parametrize(
    ("worse", "why"),
    [
        (firing(instance="c", severity="warning"), "a new part is failing"),
        (firing(instance="a"), "its severity has risen"),
    ],
)
async def test_something_new_ends_an_acknowledgement_or_a_mute_and_says_so(on_call, command, worse, why):
    await on_call.answered(firing(instance="a", severity="warning"), **CHAIN)
    await on_call.post(firing(instance="b", severity="warning"))
    await on_call.command(command)
    await on_call.post(resolved(instance="b", severity="warning"))
    await on_call.post(firing(instance="b", severity="warning", began=2))
    assert await on_call.states() != ["open"]
    await on_call.post(worse)
    await on_call.settle()
    assert await on_call.states() == ["open"]
    assert f"No longer acknowledged or muted, because {why}" in on_call.headings()[-1]
    await on_call.settle(300)
    assert told(on_call) == ["2"]


async def test_a_part_that_had_recovered_before_the_acknowledgement_is_not_covered(on_call):
    await on_call.answered(firing(instance="a"))
    await on_call.post(firing(instance="b"))
    await on_call.post(resolved(instance="b"))
    await on_call.command("/ack")
    await on_call.post(firing(instance="b", began=2))
    assert await on_call.states() == ["open"]


async def test_a_command_means_the_incident_replied_to_or_named_or_the_only_one(on_call):
    card_id = await on_call.answered(firing())
    for body in (firing("Slow"), run(1, "failure")):
        await on_call.post(body)
        await on_call.answer()
    assert (await on_call.command("/ack")).startswith("Which incident? Nothing was done.")
    assert await on_call.states() == ["open"] * 3
    await on_call.command("/ack", reply_to=card_id)
    await on_call.command("/mute i3 1h30m")
    assert await on_call.command("/ack") == "Acknowledged i2 Slow (critical)."
    assert await on_call.states() == ["acknowledged", "acknowledged", "muted"]
    await on_call.post(resolved())
    assert "is over, so nothing was done" in await on_call.command("/mute", reply_to=card_id)
    assert await on_call.command("/ack i9") == "There is no incident i9 here. /incidents lists them."
    assert len(on_call.host.events) == 3


@pytest.mark.parametrize("time", ["30", "forever", "0m", "8d", "-1h", "1e9h", "nanh", "i1 i2"])
async def test_a_mute_needs_a_clear_end(on_call, time):
    await on_call.answered(firing())
    assert "/mute" in (answer := await on_call.command(f"/mute {time}")) or "Nothing was muted" in answer
    assert await on_call.states() == ["open"]


@pytest.mark.parametrize("text", ["/ack", "/mute 1h", "/unmute", "/incidents", "/summary"])
async def test_only_an_approver_may(on_call, text):
    await on_call.answered(firing())
    assert await on_call.command(text, "2") == "Only an approver can do that."
    for field in ("forwarded", "bot"):
        await on_call.chat.say(text, **{field: True})
    assert await on_call.states() == ["open"]


async def test_nobody_acknowledges_while_a_file_has_a_mistake(rig, on_call):
    await on_call.answered(firing())
    rig.configure(hub={"flap": 1})
    assert "Nobody can approve for now" in await on_call.chat.tap(on_call.messages()[0].buttons[0])
    assert await on_call.states() == ["open"]


async def test_incidents_lists_them_with_buttons_and_a_group_learns_of_none_by_it(on_call):
    await on_call.answered(firing("Slow", severity="warning"))
    await on_call.post(firing())
    listing = await on_call.command("/incidents")
    assert [line.partition(":")[0] for line in listing.splitlines()[1:]] == [
        "• i2 DatabaseDown (critical)",
        "• i1 Slow (warning)",
    ]
    buttons = on_call.messages()[-1].buttons
    assert [each.label for each in buttons] == ["i2: Acknowledge", "i2: Mute 1 h", "i1: Acknowledge", "i1: Mute 1 h"]
    for text in ("/incidents", "/ack", "/ack i2", "/summary"):
        answer = await on_call.command(text, room=ROOM)
        assert "DatabaseDown" not in answer and "Slow" not in answer
    await on_call.chat.tap(buttons[0])
    assert await on_call.states() == ["open", "acknowledged"]


async def test_an_approver_of_the_webhook_types_it_and_another_senders_words_are_an_alert(on_call, webhook):
    await on_call.start(reply_to="webhook:me", notify="always")
    async with webhook.stream("me") as entries:
        await on_call.post(firing())
        await on_call.rig.skip_until(lambda: entries)
    assert entries[0]["text"].endswith("An approver can send “/ack i1” or “/mute 1h i1”.")
    assert (await webhook.post("/ack i1", "ci"))[1]["status"] == "accepted"
    assert await on_call.states() == ["open"]
    assert (await webhook.post("/ack i1", "me"))[1]["detail"] == "Acknowledged i1 DatabaseDown (critical)."


async def test_a_bridge_for_escalations_is_started_but_gets_no_prompts(rig, webhook):
    rig.add(pager := FakeChat())
    rig.configure(bridges={"chat": {"approvers": ["1"]}})
    rig.write_access("chat", allowFrom=["1"])
    rig.configure(webhook={"senders": {"ci": {"escalate_to": ["chat:1"], "notify": "never"}}})
    await rig.start("webhook")
    host = await rig.session("webhook")
    await webhook.send("the disk is full")
    request_id = host.ask_permission()
    await rig.clock.advance(901)
    await pager.shown("the disk is full")
    assert (await pager.say(f"yes {request_id}")).status == "stale"
    assert not pager.texts(kind="prompt") and not host.verdicts


@pytest.mark.parametrize(
    ("chat_id", "finding"),
    [
        ("telegram:111", "ok       escalate_to names telegram:111, where an approver can acknowledge"),
        ("telegram:-100/7", "ok       escalate_to names telegram:-100/7, where an approver can acknowledge"),
        ("telegram:222", "warning  escalate_to names telegram:222, where nobody can acknowledge"),
        ("telegram:-200", "warning  escalate_to names telegram:-200, where nobody can acknowledge"),
        ("telegram:11", "warning  escalate_to names telegram:11, which cannot be told: it is neither an allowed"),
        ("telegrm:111", "warning  escalate_to names telegrm:111, which cannot be told: there is no bridge named"),
        ("111", 'escalate_to: write it as "<bridge>:<chat>"'),
    ],
)
async def test_doctor_checks_each_chat(rig, webhook, chat_id, finding):
    rig.configure(telegram={"approvers": ["111"], "api_url": "http://127.0.0.1:9"})
    rig.write_access("telegram", allowFrom=["111", "222"], groups={"-100": {}, "-200": {"allowFrom": ["222"]}})
    rig.configure(webhook={"senders": {"ci": {"escalate_to": [chat_id]}}})
    assert finding in (await rig.cli("doctor")).out


async def test_someone_who_mutes_before_any_card_is_told_when_the_mute_ends(on_call):
    await on_call.start()
    await on_call.post(firing())
    await on_call.command("/mute 5m", "3")
    await on_call.settle(301)
    await on_call.chat.shown("The mute has ended", "3")


async def test_someone_who_acknowledges_with_no_card_is_told_when_that_no_longer_holds(on_call):
    await on_call.start(reply_to=None)
    await on_call.session()
    await on_call.post(firing(instance="a"))
    await on_call.answer()
    await on_call.command("/ack")
    await on_call.post(firing(instance="b"))
    await on_call.settle()
    await on_call.chat.shown("because a new part is failing")


async def test_someone_who_acknowledged_hears_no_more_once_they_are_not_an_approver(rig, on_call):
    await on_call.start(notify="always")
    await on_call.post(firing(instance="a"))
    await on_call.command("/ack", "3")
    rig.configure(bridges={"chat": {"approvers": ["1"]}})
    await on_call.restart()
    await on_call.post(firing(instance="payroll"))
    await on_call.settle(5)
    await on_call.chat.shown("because a new part is failing")
    assert "payroll" not in str(on_call.chat.texts("3"))


@pytest.mark.parametrize(
    "first_heard_of",
    [
        [group(alert("resolved", instance="a"), alert(instance="b"))],
        [group(alert("resolved", instance="a"), alert(instance="b")), firing(instance="a"), resolved(instance="b")],
        [resolved(instance="b")],
    ],
    ids=["in a filtered failure", "in a filtered failure that recovers", "in good news"],
)
async def test_an_acknowledgement_does_not_cover_a_part_that_nobody_saw_failing(on_call, first_heard_of):
    await on_call.answered(firing(instance="a"), when="length(alerts) == `1`")
    await on_call.command("/ack")
    for body in first_heard_of:
        await on_call.post(body)
    assert await on_call.states() == ["acknowledged"]
    await on_call.post(firing(instance="b", began=5))
    await on_call.settle(5)
    await on_call.chat.shown("because a new part is failing")
    assert await on_call.states() == ["open"]


@pytest.mark.parametrize("only", ["all", "failures"])
async def test_a_higher_priority_in_pagerduty_ends_a_mute(on_call, only):
    def body(kind, priority):
        data = {"id": "Q1", "title": "Down", "status": "triggered", "priority": {"summary": priority}}
        return {"event": {"event_type": f"incident.{kind}", "data": data}}

    await on_call.routes.start(pagerduty={"reply_to": "chat:1", "only": only})
    await on_call.routes.post("pagerduty", body("triggered", "P4"), delivery="1")
    await on_call.command("/mute 1d")
    await on_call.routes.post("pagerduty", body("priority_updated", "P1"), delivery="2")
    assert [(each["state"], each["severity"]) for each in await on_call.listed()] == [("open", "P1")]


async def test_an_acknowledgement_does_not_cover_a_filtered_part_that_fell_silent(rig, on_call):
    rig.configure(hub={"max_age_s": 3600})
    await on_call.start(when="length(alerts) == `1`")
    await on_call.post(firing(instance="a"))
    await on_call.command("/ack")
    await on_call.post(group(alert("resolved", instance="a"), alert(instance="b")))
    for _ in range(4):
        await on_call.post(firing(instance="a"))
        await on_call.settle(1500)
    assert await on_call.states() == ["acknowledged"]
    await on_call.post(firing(instance="b", began=5))
    assert await on_call.states() == ["open"]


async def test_a_new_part_starts_the_escalation_again_from_its_first_chat(on_call):
    await on_call.start(**CHAIN)
    await on_call.post(firing(instance="a"))
    await on_call.settle(310)
    await on_call.command("/ack")
    await on_call.post(firing(instance="b"))
    await on_call.settle(310)
    assert on_call.headings("2")[-1].startswith("Nobody has acknowledged")
    assert told(on_call) == ["2"]


async def test_an_escalation_also_tells_the_reply_to_chat_if_it_has_heard_nothing_yet(rig, on_call):
    rig.configure(hub={"escalate_s": 3600})
    await on_call.start(**CHAIN)
    await on_call.session(busy=True)
    await on_call.post(firing())
    await on_call.settle(310)
    assert "Nobody has acknowledged it." in on_call.messages("1")[0].text


async def test_claude_hears_of_a_relapse_during_a_mute_but_not_before_flap_s(on_call):
    await on_call.answered(firing(), escalate_after_s=300)
    await on_call.post(resolved())
    await on_call.post(firing(began=5))
    await on_call.settle(400)
    await on_call.command("/mute 1d")
    assert len(on_call.host.events) == 1
    await on_call.settle(600)
    assert "DatabaseDown" in (await on_call.host.next_event()).content


async def test_a_mute_that_ran_out_while_all_was_well_is_not_mentioned_at_a_relapse(on_call):
    await on_call.answered(firing())
    assert "muted" in await on_call.command("/mute 1m")
    await on_call.post(resolved())
    await on_call.settle(120)
    await on_call.post(firing(began=5))
    await on_call.settle(10)
    assert await on_call.states() == ["open"]
    assert "The mute has ended" not in str(on_call.chat.texts())


async def test_with_two_incidents_a_command_asks_which_unless_it_replies_to_a_notice_about_one(on_call):
    await on_call.answered(firing())
    await on_call.settle(910)
    notice, _ = await on_call.chat.shown("Still failing")
    await on_call.post(firing("DiskFull", severity="warning"))
    assert "Nothing was done. Reply to its card, or add its ID, as in “/mute 2h i1”." in await on_call.command(
        "/mute 1h"
    )
    assert await on_call.command("/ack", reply_to=notice) == "Acknowledged i1 DatabaseDown (critical)."


async def test_incidents_says_what_to_type_for_those_that_have_no_buttons(on_call):
    await on_call.start()
    for number in range(6):
        await on_call.post(firing(f"Down{number}"))
    assert "To act on one, send “/ack i" in await on_call.command("/incidents")


async def test_a_button_of_an_incident_that_is_not_kept_does_nothing(on_call):
    await on_call.answered(firing())
    acknowledge = on_call.messages()[0].buttons[0]
    for data in ("i:1:ack", acknowledge.data.replace("ack", "odd")):
        assert await on_call.chat.tap(replace(acknowledge, data=data)) == "That incident is no longer kept."
    assert await on_call.states() == ["open"]
