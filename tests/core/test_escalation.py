"""An event with a chat or a `reply_to` ends answered, or with a person told."""

import asyncio

import pytest

from channelkit import Message, Rejected
from channelkit.testing import until
from channelkit.testing.telegram import FakeTelegram
from tests.support.steps import settle, typed_turn

SECRET = "secret-of-the-route-0123456789"


async def alert(chat, text="disk full on db1\nat 99%", **fields):
    return (await chat.core.receive(Message(text, "1", answer_in="chat:2", **fields))).event_id


def notices(chat):
    return chat.texts("2", "notice")


def told_of(chat):
    return sum(int(each.split()[0].replace(",", "")) for each in notices(chat))


async def test_an_alert_that_no_session_takes_reaches_the_chat_and_again_when_it_expires(rig, chat):
    await alert(chat)
    await rig.clock.advance(50)
    assert not chat.sent
    await rig.skip_until(lambda: notices(chat))
    assert all(
        each in notices(chat)[0] for each in ("disk full on db1\nat 99%", "no Claude Code session", "channelkit start")
    )
    await rig.stop()
    await rig.start("chat")
    await rig.clock.advance(25 * 3600)
    await rig.skip_until(lambda: len(notices(chat)) > 1, 60)
    await settle(rig)
    assert ["expired" in each for each in notices(chat)] == [False, True]


@pytest.mark.parametrize("notify", ["unhandled", "always", "never"])
async def test_an_alert_that_is_answered(rig, chat, notify):
    host = await rig.session("chat")
    await alert(chat, notify=notify)
    await host.reply(await host.next_event(), "Cleaned up.")
    await rig.clock.advance(2000)
    await settle(rig)
    assert (len(notices(chat)), len(chat.texts("2", "reply"))) == (notify == "always", 1)


async def test_never_and_a_cancelled_alert_tell_nobody(rig, chat):
    await alert(chat, notify="never")
    await rig.cli("events", "cancel", await alert(chat))
    await rig.clock.advance(25 * 3600)
    await rig.skip_until(lambda: rig.status()["events"]["expired"] == 2, 60)
    await settle(rig)
    assert not chat.sent


@pytest.mark.parametrize(
    ("fate", "words"),
    [
        ("dropped", "has not picked it up"),
        ("held", "Claude is busy"),
        ("failed", "rate or usage limit"),
        ("silent", "without replying"),
        ("ignored", "has not answered"),
        ("quit", "ended before"),
    ],
)
async def test_whatever_else_becomes_of_it_the_chat_hears_once(rig, chat, fate, words):
    host = await rig.session("chat", hooks=fate != "ignored", drops=fate == "dropped")
    if fate == "held":
        await typed_turn(host)
    await alert(chat)
    if fate in ("failed", "silent", "quit"):
        await host.next_event()
        await host.hook("PreToolUse", tool_name="Bash")
        await (
            host.close()
            if fate == "quit"
            else host.hook("StopFailure" if fate == "failed" else "Stop", error="rate_limit")
        )
    await rig.skip_until(lambda: notices(chat), 20)
    await rig.clock.advance(200)
    await settle(rig)
    [notice] = notices(chat)
    assert (words in notice, "disk full" in notice) == (True, True), notice


@pytest.mark.parametrize("notify", ["unhandled", "always"])
async def test_a_storm_is_a_few_messages_with_the_worst_first(rig, chat, notify):
    for wave in range(20):
        await asyncio.gather(
            *(alert(chat, f"slow query {wave}-{n}", notify=notify, digest_key="db") for n in range(120))
        )
        if wave == 10:
            await alert(chat, "db1 is gone", notify=notify, digest_key="db", meta={"severity": "critical"})
        await rig.clock.advance(1)
    await rig.clock.advance(200)
    await settle(rig)
    assert 0 < len(notices(chat)) <= 5
    assert told_of(chat) == 2401
    assert ["db1 is gone" in each.splitlines()[1] for each in notices(chat) if "db1" in each] == [True]


async def test_a_session_that_keeps_failing_is_a_few_messages(rig, chat):
    host = await rig.session("chat", hooks=True)
    for number in range(12):
        await alert(chat, f"alert {number}")
        await host.next_event()
        await host.hook("StopFailure", error="rate_limit")
        await rig.clock.advance(1)
    await rig.skip_until(lambda: told_of(chat) == 12, 10)
    assert len(notices(chat)) <= 5


async def test_a_reply_to_the_notice_asks_the_alerts_session_about_it(rig, chat):
    event_id = await alert(chat, session="ops")
    await rig.skip_until(lambda: notices(chat), 20)
    message_id, _ = await chat.shown("disk full", "2")
    other, ops = await rig.session("chat", name="docs"), await rig.session("chat", name="ops")
    await ops.next_event()
    await chat.say("is this serious?", sender="2", reply_to=message_id)
    asked = await ops.next_event()
    assert (asked.meta["reply_to_event_id"], "disk full" in asked.meta["reply_to_text"]) == (event_id, True)
    assert not other.events


async def test_a_person_whose_session_ends_in_a_long_turn_is_told_even_after_a_first_notice(rig, chat):
    await chat.say("are you there?")
    await rig.skip_until(chat.texts)
    host = await rig.session("chat", hooks=True)
    await host.next_event()
    for _ in range(3):
        await host.hook("PreToolUse", tool_name="Bash")
        await rig.clock.advance(300)
    await host.close()
    await rig.skip_until(lambda: any("ended before" in each for each in chat.texts()), 10)


async def test_a_hub_that_leaves_first_tells_of_what_waits(rig, webhook, http):
    async with FakeTelegram() as telegram:
        telegram.configure(rig, allow=["111"], approvers=["111"])
        route = {"provider": "alertmanager", "secret": SECRET, "reply_to": "telegram:111", "session": "ops"}
        rig.configure(hub={"linger_s": 0.1}, webhook={"routes": {"alerts": route}})
        host = await rig.session("webhook", "telegram")
        await webhook.up()
        await http.post(f"{webhook.url}/alerts", data="disk full", headers={"Authorization": f"Bearer {SECRET}"})
        await until(lambda: rig.bridge_status("telegram")["state"] == "running")
        await host.close()
        await until(lambda: telegram.chat(111).find("disk full"))


async def test_when_the_chat_itself_cannot_be_told_the_approvers_are(rig, chat):
    chat.failures = [Rejected("the user must press Start")]
    await alert(chat, notify="always")
    await rig.skip_until(chat.texts, 10)
    assert all(
        "a message to chat:2" in each and "press Start" in each
        for each in (chat.texts()[0], (await rig.cli("status")).out)
    )


async def test_a_person_hears_of_a_failed_turn_that_began_with_a_quiet_alert(rig, chat):
    session = await rig.session("chat", hooks=True)
    await alert(chat, notify="never")
    await session.next_event()
    await chat.say("what is going on?", sender="2")
    await chat.say("/now", sender="2")
    await session.next_event()
    await session.hook("PostToolBatch")
    await settle(rig)
    before = len(chat.texts("2"))
    await session.hook("StopFailure", error="rate_limit")
    for _ in range(3):
        await rig.clock.advance(400)
        await settle(rig)
    assert chat.texts("2")[before:]


async def test_somebody_hears_when_an_alerts_answer_cannot_go_to_its_chat(rig, chat, webhook):
    rig.configure(webhook={"routes": {"alerts": {"provider": "alertmanager", "secret": SECRET, "reply_to": "chat:9"}}})
    session = await rig.session("chat", "webhook", hooks=True)
    await webhook.up()
    await webhook.post("disk full", SECRET, "/alerts")
    await session.next_event()
    await session.hook("Stop", last_assistant_message="I cannot fix this: somebody must look.")
    for _ in range(3):
        await rig.clock.advance(400)
        await settle(rig)
    assert chat.sent or rig.status()["refused"], [each.state for each in rig.events()]


async def test_a_reply_from_before_an_alert_came_does_not_stand_for_its_answer(rig, chat):
    rig.configure(hub={"hold_while_busy": False})
    session = await rig.session("chat", hooks=True)
    await chat.say("hello", sender="2")
    await session.reply(await session.next_event(), "Hello.")
    await alert(chat)
    await session.next_event()
    await session.hook("PostToolBatch")
    await session.hook("Stop", last_assistant_message="The disk on db1 is full.")
    for _ in range(3):
        await rig.clock.advance(400)
        await settle(rig)
    assert any("db1" in each for each in chat.texts("2")), [each.state for each in rig.events()]


async def test_answered_alerts_of_an_overview_are_not_reported_as_unanswered(rig, chat):
    ids = {}
    for sender in "12":
        for number in range(30):
            message = Message(f"alert {number} " + "x" * 2000, sender, answer_in=f"chat:{sender}", digest_key="db")
            ids.setdefault(sender, []).append((await chat.core.receive(message)).event_id)
    session = await rig.session("chat", hooks=True)
    await session.next_event()
    await session.hook("PreToolUse", tool_name="Bash")
    for event_id in ids["1"]:
        await session.call("reply", chat_id=f"chat:{event_id}", text="Fixed.")
    await session.hook("Stop", last_assistant_message="Done.")
    await rig.skip_until(lambda: notices(chat))
    await settle(rig)
    assert not chat.texts("1", "notice")


async def test_an_alert_seen_a_moment_ago_is_not_reported_as_unanswered(rig, chat):
    session = await rig.session("chat")
    await alert(chat, "the old one")
    await session.next_event()
    await rig.clock.advance(590)
    await alert(chat, "the fresh one")
    await session.next_event()
    await rig.skip_until(lambda: notices(chat), 5)
    assert "fresh" not in notices(chat)[0]


async def test_answers_to_a_storm_name_the_worst_and_ring_only_for_news(rig, chat):
    host = await rig.session("chat", hooks=True)

    async def answer(*titles):
        await typed_turn(host)
        for title in titles * 12:
            await alert(chat, title, digest_key="monitor")
        await host.hook("Stop")
        pushes = len(chat.texts("2", "reply"))
        await rig.skip_until(lambda: len(host.events) > pushes)
        await host.reply(await host.next_event(), "Noted.")
        await host.hook("Stop")
        return next((each.text.partition("\n")[0], each.silent) for each in chat.sent[::-1] if each.chat == "2")

    assert await answer("warning: slow", "critical: down") == ("Re: critical: down (and 23 more)", False)
    assert await answer("warning: slow") == ("Re: warning: slow (and 11 more)", True)
    assert await answer("warning: slow", "warning: full") == ("Re: warning: slow (and 23 more)", False)
    await rig.clock.advance(900)
    assert await answer("warning: slow") == ("Re: warning: slow (and 11 more)", False)
