"""A notice stays owed until the outbox has accepted it."""

import asyncio

import pytest

from channelkit import Message, Retry
from channelkit.testing import until
from tests.support.steps import finished, rejoined, settle

CRITICAL = {"severity": "critical"}


async def alert(chat, text="disk full", **fields):
    return (await chat.core.receive(Message(text, "2", **fields))).event_id


def saying(chat, words, where="1"):
    return [each for each in chat.texts(where) if words in each]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_full_queue_delays_the_news_of_a_failed_turn(rig, chat, hooked, restarts):
    chat.failures = [Retry("slow down", after_s=300)]
    for _ in range(60):
        await chat.say("/status")
    await hooked.hook("StopFailure", error="rate_limit")
    await rig.clock.advance(10)
    assert not chat.sent
    if restarts:
        await rig.stop()
        await rig.start("chat")
        await rejoined(rig)
    await rig.skip_until(lambda: saying(chat, "rate or usage limit"), 30)
    await settle(rig)
    assert len(saying(chat, "rate or usage limit")) == 1
    assert len(saying(chat, "can chat")) <= 25


async def test_a_full_queue_delays_a_denial_and_the_end_of_away_mode_and_keeps_their_order(rig, chat, hooked):
    await chat.say("/away")
    await chat.shown("Away mode is on")
    chat.failures = [Retry("slow down", after_s=300)]
    for _ in range(20):
        await chat.say("/help")
    await hooked.hook("PermissionDenied", tool_name="Bash", tool_input={"command": "make"}, reason="risky")
    await chat.say("/back")
    await rig.skip_until(lambda: saying(chat, "Away mode is off"), 30)
    [denial], [end] = saying(chat, "Auto mode denied"), saying(chat, "Away mode is off")
    assert chat.texts().index(denial) < chat.texts().index(end)


async def test_a_notice_for_a_bridge_that_is_not_running_waits_for_it(rig, chat):
    await alert(chat, answer_in="chat:1")
    await rig.stop()
    await rig.start()
    await rig.clock.advance(600)
    await rig.start("chat")
    await chat.shown("disk full")


async def test_critical_news_skips_the_rest_that_other_notices_have_earned(rig, chat):
    for number in range(1, 10):
        await alert(chat, f"warning {number}", answer_in="chat:1")
        await rig.skip_until(lambda number=number: len(chat.sent) == number, 100)
    await alert(chat, "db1 is gone", answer_in="chat:1", meta=CRITICAL)
    await rig.clock.advance(61)
    await chat.shown("db1 is gone")


async def test_a_storm_of_critical_alerts_is_still_few_messages(rig, chat):
    for number in range(120):
        await alert(chat, f"db{number} is gone", answer_in="chat:1", meta=CRITICAL, notify="always")
        await rig.clock.advance(1)
    await rig.skip_until(lambda: sum(int(each.split()[0]) for each in chat.texts()) == 120, 20)
    assert len(chat.sent) <= 15


async def test_an_alert_with_no_reply_to_falls_back_to_the_approvers(rig, chat):
    await alert(chat, meta=CRITICAL)
    await rig.skip_until(chat.texts, 20)
    await rig.clock.advance(86_500)
    await rig.skip_until(lambda: len(chat.texts()) == 2)
    assert ["disk full" in each for each in chat.texts()] == [True, True]
    assert ("expired" in chat.texts()[1], chat.texts("2")) == (True, [])


async def test_the_approvers_hear_nothing_if_it_is_quiet_or_claude_has_read_it(rig, chat):
    await alert(chat, notify="never", session="nobody")
    host = await rig.session("chat")
    await alert(chat)
    await host.next_event()
    await rig.skip_until(lambda: rig.events()[1].state == "seen")
    await rig.clock.advance(86_500)
    await rig.skip_until(lambda: all(each.outcome for each in rig.events()))
    await settle(rig)
    assert not chat.sent


@pytest.mark.parametrize("stays", [True, False])
async def test_the_approvers_hear_that_an_alert_waits_only_once_its_caller_has_gone(rig, chat, stays):
    event_id = await alert(chat)
    for _ in range(20):
        await chat.core.hurry(event_id)
        await rig.clock.advance(15)
    await settle(rig)
    assert not chat.sent
    if stays:
        host = await rig.session("chat", hooks=True)
        await host.next_event()
        await host.hook("StopFailure", error="rate_limit")
        await until(lambda: rig.events()[0].outcome == "failed")
        await chat.core.hurry(event_id)
    await rig.clock.advance(120)
    await settle(rig)
    assert len(saying(chat, "disk full")) == (0 if stays else 1)


@pytest.mark.parametrize(("wait_s", "is_told"), [(0.01, True), (300, False)])
async def test_the_approvers_hear_of_a_failure_unless_its_caller_was_there_to_see_it(
    rig, chat, webhook, wait_s, is_told
):
    await rig.start("webhook")
    host = await rig.session("webhook", hooks=True)
    event_id = await webhook.send("db1 is gone")
    await host.next_event()
    waiting = asyncio.create_task(webhook.get(f"/events/{event_id}?wait={wait_s}"))
    await until(lambda: rig._hub._parts.store.events.find(event_id).caller_waits)
    if is_told:
        await finished(rig, waiting)
    await host.hook("StopFailure", error="rate_limit")
    await finished(rig, waiting)
    await rig.clock.advance(120)
    await settle(rig)
    assert len(saying(chat, "db1 is gone")) == is_told


async def test_a_backlog_in_many_repositories_is_marked_as_told_in_few_commits(rig, chat):
    await asyncio.gather(*(alert(chat, answer_in="chat:1", meta={"repo": f"acme/r{n}"}) for n in range(300)))
    commits = []
    rig._hub._parts.store.committed.watchers.append(lambda: commits.append(1))
    await rig.clock.advance(61)
    await chat.shown("300 alerts")
    await settle(rig)
    assert len(chat.sent) == 1
    assert len(commits) < 50


async def test_away_mode_is_announced_once_however_long_it_lasts(rig, chat, hooked):
    await hooked.hook("Stop", last_assistant_message="Done.")
    await chat.say("/away")
    await chat.shown("Away mode is on")
    for _ in range(3):
        await rig.clock.advance(15 * 86_400)
        await settle(rig)
    assert len(saying(chat, "Away mode is on")) == 1


async def test_an_alerts_text_waits_while_the_list_of_approvers_is_in_doubt(rig, chat):
    await alert(chat)
    good = (path := rig.home / "config.toml").read_text()
    path.write_text(good + "\n[broken")
    await rig.clock.advance(200)
    await settle(rig)
    assert not chat.sent
    path.write_text(good)
    await rig.skip_until(lambda: saying(chat, "disk full"))


async def test_many_commands_at_once_each_get_their_answer(rig, chat):
    await asyncio.gather(*(chat.say("/help") for _ in range(15)))
    await until(lambda: len(chat.sent) == 15)
