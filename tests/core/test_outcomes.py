"""Each event ends with one outcome, which scripts, `status` and the command line all read."""

import asyncio
import json

import pytest

from channelkit import Message
from channelkit.clock import iso
from channelkit.testing import until
from tests.support.steps import finished, settle, typed_turn


def outcomes(rig):
    return [each.outcome for each in rig.events()]


async def send(chat, kind, text="deploy", **fields):
    if kind == "message":
        return (await chat.say(text, **fields)).event_id
    return (await chat.core.receive(Message(text, "1", **fields))).event_id


def escape(rig, host):
    message = {"content": [{"type": "text", "text": "[Request interrupted by user]"}]}
    host.record({"type": "user", "timestamp": iso(rig.clock.now() + 2), "message": message})


@pytest.mark.parametrize("kind", ["message", "alert"])
@pytest.mark.parametrize(
    ("end", "outcome"),
    [
        ("reply", "answered"),
        ("final text", "answered"),
        ("silence", "unanswered"),
        ("typed", "unanswered"),
        ("rate limit", "failed"),
        ("stop", "stopped"),
        ("escape", "interrupted"),
        ("quit", "interrupted"),
    ],
)
async def test_the_end_of_its_turn_gives_an_event_its_outcome(rig, chat, kind, end, outcome):
    host = await rig.session("chat", hooks=True)
    event_id = await send(chat, kind)
    event = await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    if end == "reply":
        await host.reply(event, "Done.")
    await settle(rig)
    assert outcomes(rig) == [None]
    if end == "typed":
        await host.hook("UserPromptSubmit", prompt="and my diary?")
    if end == "escape":
        escape(rig, host)
    elif end == "quit":
        await host.close()
    elif end == "stop":
        await chat.say("/stop")
        await host.hook("PreToolUse", tool_name="Bash")
    elif end == "rate limit":
        await host.hook("StopFailure", error="rate_limit")
    else:
        await host.hook("Stop", last_assistant_message="" if end == "silence" else "The final text.")
    await rig.skip_until(lambda: chat.core.event(event_id).done)
    assert (outcomes(rig), chat.core.event(event_id).outcome) == ([outcome], outcome)
    assert bool(chat.core.event(event_id).failure) is (outcome != "answered")
    assert {name: count for name, count in rig.status()["outcomes"].items() if count} == {outcome: 1}


async def test_a_final_text_answers_an_alert_for_every_reader(rig, webhook):
    await rig.start("webhook")
    host = await rig.session("webhook", hooks=True)
    event_id = await webhook.send("build failed")
    await host.next_event()
    assert (await webhook.get(f"/events/{event_id}"))[1]["outcome"] is None
    await host.hook("Stop", last_assistant_message="A flaky test.")
    await settle(rig)
    got = (await webhook.get(f"/events/{event_id}"))[1]
    assert (got["outcome"], got["state"], got["replies"]) == ("answered", "answered", [{"text": "A flaky test."}])
    await rig.stop()
    assert [each["outcome"] for each in json.loads((await rig.cli("events", "list", "--json")).out)] == ["answered"]


async def test_without_hooks_a_reply_or_the_end_of_the_session_gives_it(rig, chat):
    host = await rig.session("chat")
    for text in ("first", "second"):
        await send(chat, "alert", text)
    await chat.say("👍", expects_answer=False)
    await until(lambda: len(host.events) == 3)
    await host.reply(next(each for each in host.events if each.content == "first"), "Done.")
    await rig.skip_until(lambda: outcomes(rig) == ["answered", None, "read"])
    await host.close()
    await rig.skip_until(lambda: outcomes(rig) == ["answered", "unanswered", "read"])


async def test_an_event_that_a_session_keeps_for_ever_is_unanswered_until_a_late_reply(rig, chat):
    host = await rig.session("chat")
    await send(chat, "alert")
    event = await host.next_event()
    await rig.skip_until(lambda: rig.events()[0].state == "seen")
    await rig.clock.advance(86_500)
    await rig.skip_until(lambda: outcomes(rig) == ["unanswered"])
    await host.reply(event, "At last.")
    assert outcomes(rig) == ["answered"]


async def test_events_that_claude_never_saw_say_why_and_a_replay_starts_afresh(rig, chat):
    cancelled = await send(chat, "alert")
    await send(chat, "alert", cause="disk")
    await send(chat, "alert", cause="disk", resolves=True)
    await send(chat, "alert")
    await chat.core.cancel(cancelled)
    await rig.clock.advance(86_500)
    await rig.skip_until(lambda: outcomes(rig) == ["cancelled", "superseded", "expired"])
    await chat.core.replay(cancelled)
    assert outcomes(rig) == [None, "superseded", "expired"]


async def test_the_sender_of_a_message_that_three_sessions_dropped_is_told_that(rig, chat):
    await chat.say("hello")
    for _ in range(3):
        host = await rig.session("chat", drops=True)
        await until(lambda host=host: host.dropped)
        await host.close()
        await rig.skip_until(lambda: rig.events()[0].state != "pushed", 0.5)
    [notice] = await rig.skip_until(lambda: [each for each in chat.texts() if "Please send again" in each])
    assert ("three sessions" in notice, "expired" in notice, outcomes(rig)) == (True, False, ["unconfirmed"])


async def two_questions(rig, host):
    await typed_turn(host)
    asking = []
    for count, text in enumerate(("api?", "web?"), 1):
        asking.append(asyncio.create_task(rig.cli("ask", text, "--choices", "deploy,hold")))
        await until(lambda count=count: len(rig.events()) == count)
    return asking


@pytest.mark.parametrize("first_turn_s", [0, 200])
async def test_each_question_that_a_script_waits_for_gets_a_turn_of_its_own(rig, chat, first_turn_s):
    host = await rig.session("chat", hooks=True)
    asking = await two_questions(rig, host)
    await host.hook("Stop")
    for number, answer in enumerate(("deploy", "hold"), 1):
        assert not (await host.next_event()).mid_turn
        await host.hook("PreToolUse", tool_name="Bash")
        await rig.clock.advance(first_turn_s)
        await host.call("inbox")
        assert len(host.events) == number
        await host.hook("Stop", last_assistant_message=answer)
    assert [(await finished(rig, each)).out for each in asking] == ["deploy\n", "hold\n"]


async def test_a_turn_is_not_taken_for_interrupted_when_its_transcript_is_read_before_its_first_hook(rig, chat):
    host = await rig.session("chat", busy=True)
    await host.hook("Stop")
    asking = asyncio.create_task(rig.cli("ask", "api?"))
    event = await host.next_event()
    host.see(event)
    await until(lambda: rig.events()[0].state == "seen")
    await rig.clock.advance(1)
    await host.hook("UserPromptSubmit", prompt=host.tag(event))
    await host.hook("Stop", last_assistant_message="deploy")
    answer = await finished(rig, asking)
    assert answer.out == "deploy\n", answer


async def test_an_event_that_only_the_transcript_shows_is_interrupted_if_no_hook_follows(rig, chat):
    host = await rig.session("chat", busy=True)
    await host.hook("Stop")
    await chat.say("api?")
    host.see(await host.next_event())
    await rig.skip_until(lambda: outcomes(rig) == ["interrupted"])


async def test_only_one_question_goes_into_a_turn_that_may_be_waiting_for_its_caller(rig, chat):
    host = await rig.session("chat", hooks=True)
    asking = await two_questions(rig, host)
    await rig.clock.advance(100)
    await host.reply(await host.next_event(), "deploy")
    await host.hook("PostToolBatch")
    assert len(host.events) == 1
    await host.hook("Stop", last_assistant_message="deploy")
    assert (await host.next_event()).content == "web?"
    await host.hook("Stop", last_assistant_message="hold")
    assert [(await finished(rig, each)).out for each in asking] == ["deploy\n", "hold\n"]


async def test_a_caller_never_gets_a_final_text_that_is_also_about_another_event(rig, webhook):
    await rig.start("webhook")
    host = await typed_turn(await rig.session("webhook", hooks=True))
    event_ids = [await webhook.send(text) for text in ("api?", "web?")]
    await host.hook("Stop")
    await until(lambda: len(host.events) == 2)
    await host.hook("PostToolBatch")
    for event_id in event_ids:
        await webhook.get(f"/events/{event_id}?wait=0.01")
    await host.hook("Stop", last_assistant_message="deploy")
    await settle(rig)
    got = [(await webhook.get(f"/events/{each}"))[1] for each in event_ids]
    assert [(each["outcome"], each["answer"]) for each in got] == [("unanswered", None)] * 2


@pytest.mark.parametrize("count", [2, 30], ids=["one by one", "in an overview"])
async def test_a_reply_to_one_alert_settles_only_that_alert(rig, chat, count):
    host = await typed_turn(await rig.session("chat", hooks=True))
    first = await send(chat, "alert", "warning: slow", answer_in="chat:1", digest_key="db")
    for _ in range(count - 1):
        await send(chat, "alert", "critical: db1 is gone", answer_in="chat:1", digest_key="db")
    await host.hook("Stop")
    await rig.skip_until(lambda: len(host.events) == (2 if count == 2 else 1))
    await host.hook("PreToolUse", tool_name="Bash")
    await host.hook("PostToolBatch")
    await host.call("reply", chat_id=f"chat:{first}", text="It is only slow.")
    await host.hook("Stop", last_assistant_message="db1 must be restored.")
    _, final = await chat.shown("db1 must be restored.")
    await settle(rig)
    assert final.text.startswith("Re: critical: db1 is gone")
    assert (set(outcomes(rig)), rig.events()[0].replies) == ({"answered"}, ("It is only slow.",))


@pytest.mark.parametrize("kind", ["message", "alert"])
async def test_a_failure_is_told_once_although_the_transcript_shows_the_event_only_after_it(rig, chat, kind):
    rig.configure(hub={"hold_while_busy": False})
    host = await typed_turn(await rig.session("chat", busy=True))
    await send(chat, kind, **({"answer_in": "chat:1"} if kind == "alert" else {}))
    event = await host.next_event()
    await host.hook("UserPromptSubmit", prompt=host.tag(event))
    await host.hook("Stop")
    await host.hook("UserPromptSubmit", prompt="typed while the queued event has its turn")
    await host.hook("StopFailure", error="rate_limit")
    await until(lambda: [(each.state, each.outcome) for each in rig.events()] == [("pushed", "failed")])
    host.see(event)
    await host.hook("Stop")
    await until(lambda: rig.events()[0].state == "seen")
    await rig.clock.advance(3600)
    await settle(rig)
    assert sum("rate or usage limit" in each for each in chat.texts()) == 1


async def test_every_alert_of_a_large_overview_gets_its_outcome(rig, chat, monkeypatch):
    for module in ("sessions.evidence", "claude.final_answers"):
        monkeypatch.setattr(f"channelkit.{module}.CHANGED_AT_ONCE", 7)
    host = await typed_turn(await rig.session("chat", hooks=True))
    await asyncio.gather(*(send(chat, "alert", digest_key="db") for _ in range(50)))
    await host.hook("Stop")
    await rig.skip_until(lambda: host.events)
    await host.hook("StopFailure", error="rate_limit")
    await rig.skip_until(lambda: outcomes(rig) == ["failed"] * 50)
    await settle(rig)
    await rig.skip_until(lambda: sum(int(each.split()[0]) for each in chat.texts()) == 50, 10)


@pytest.mark.parametrize("kind", ["message", "alert"])
async def test_a_hub_that_leaves_first_tells_of_a_turn_that_esc_cut_short(rig, chat, kind):
    host = await rig.session("chat", hooks=True)
    await send(chat, kind, **({"answer_in": "chat:1"} if kind == "alert" else {}))
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    escape(rig, host)
    await rig.skip_until(lambda: outcomes(rig) == ["interrupted"])
    await host.close()
    await settle(rig)
    await rig._hub._parts.dispatcher.send_before_leaving()
    await chat.shown("The turn was interrupted.")


@pytest.mark.parametrize(("quotes_it", "outcome"), [(False, "failed"), (True, "answered")])
async def test_an_answer_to_a_later_message_is_no_answer_to_one_whose_turn_failed(rig, chat, quotes_it, outcome):
    host = await rig.session("chat", hooks=True)
    await chat.say("deploy", id="first")
    await host.next_event()
    await host.hook("StopFailure", error="rate_limit")
    await chat.shown("rate or usage limit")
    await chat.say("what time is it?")
    event = await host.next_event()
    await host.hook("PreToolUse", tool_name="reply")
    await host.reply(event, "Noon.", reply_to="first" if quotes_it else "")
    await host.hook("Stop", last_assistant_message="")
    await until(lambda: outcomes(rig)[1] == "answered")
    assert outcomes(rig)[0] == outcome
