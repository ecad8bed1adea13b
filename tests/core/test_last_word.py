"""A chat gets Claude's last word, however late it comes, and nobody else's."""

import pytest

from channelkit import Message
from channelkit.clock import iso
from channelkit.testing import until
from tests.support.steps import held, settle, typed_turn

RUNNING = [{"id": "b1", "type": "shell", "status": "running"}]
REPORT = "<task-notification>\n<task-id>b1</task-id>\n<status>failed</status>\n</task-notification>"


@pytest.fixture
async def host(rig, chat):
    """In a turn that user 1 started."""
    host = await rig.session("chat", hooks=True)
    await chat.say("fix the build")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    return host


@pytest.mark.parametrize("first_word", ["final text", "reply"])
@pytest.mark.parametrize("calls_a_tool", [False, True])
async def test_a_continued_turn_sends_its_correction(rig, chat, host, first_word, calls_a_tool):
    if first_word == "reply":
        await host.reply(host.events[0], "All fixed.")
    await host.hook("Stop", last_assistant_message="All fixed.")
    await chat.shown("All fixed.")
    if calls_a_tool:
        await host.hook("PreToolUse", tool_name="Bash")
    await host.hook("Stop", last_assistant_message="One test still fails.", stop_hook_active=True)
    await chat.shown("One test still fails.")
    assert rig.events()[0].replies == ("All fixed.", "One test still fails.")


async def test_a_continued_turn_that_has_replied_sends_no_more(rig, chat, host):
    await host.hook("Stop", last_assistant_message="All fixed.")
    await chat.shown("All fixed.")
    await host.hook("PreToolUse", tool_name="reply")
    await host.reply(host.events[0], "Not quite.")
    await host.hook("Stop", last_assistant_message="I replied.", stop_hook_active=True)
    await settle(rig)
    assert chat.texts() == ["All fixed.", "Not quite."]


async def test_a_background_tasks_result_reaches_the_chat_that_started_it(chat, host):
    await host.hook("Stop", last_assistant_message="Started.", background_tasks=RUNNING)
    await chat.say("thanks")
    assert not (await host.next_event()).mid_turn
    await host.hook("Stop", last_assistant_message="Welcome.", background_tasks=RUNNING)
    await host.hook("UserPromptSubmit", prompt=REPORT)
    await host.hook("Stop", last_assistant_message="The build failed.")
    await chat.shown("The build failed.")


@pytest.mark.parametrize("between", ["another chat", "the terminal"])
async def test_after_another_audience_a_tasks_result_goes_to_nobody(rig, chat, host, between):
    await host.hook("Stop", last_assistant_message="Started.", background_tasks=RUNNING)
    if between == "the terminal":
        await typed_turn(host)
    else:
        await chat.say("hello", sender="2")
        await host.next_event()
    await host.hook("Stop", last_assistant_message="Hello.", background_tasks=RUNNING)
    await host.hook("UserPromptSubmit", prompt=REPORT)
    await host.hook("Stop", last_assistant_message="PRIVATE")
    await settle(rig)
    assert "PRIVATE" not in str(chat.sent)


async def test_a_task_from_the_terminal_does_not_report_to_a_later_chat(rig, chat, host):
    await host.hook("Stop")
    await typed_turn(host)
    await host.hook("Stop", background_tasks=RUNNING)
    await chat.say("hello")
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Hello.", background_tasks=RUNNING)
    await host.hook("UserPromptSubmit", prompt=REPORT)
    await host.hook("Stop", last_assistant_message="PRIVATE")
    await chat.shown("Hello.")
    await settle(rig)
    assert "PRIVATE" not in str(chat.sent)


async def test_an_event_that_another_hook_blocks_is_not_seen_and_says_why(rig, chat, host):
    await host.hook("Stop")
    host.busy = True
    receipt = await chat.say("my password is hunter2", sender="2")
    await host.hook("UserPromptSubmit", prompt=(tag := host.tag(await host.next_event())))
    await rig.clock.advance(1)
    content = f"UserPromptSubmit operation blocked by hook:\nno passwords\n\nOriginal prompt: {tag}"
    host.record({"type": "system", "preventContinuation": True, "timestamp": iso(rig.clock.now()), "content": content})
    await rig.skip_until(lambda: "UserPromptSubmit hooks blocked it" in str(chat.texts("2")))
    event = chat.core.event(receipt.event_id)
    assert (event.state, "blocked it" in event.why) == ("unconfirmed", True)
    await chat.say("next")
    await until(lambda: host.events[-1].content == "next")


async def test_in_plan_mode_the_chat_gets_the_plan_and_the_final_text(chat, host):
    reply = {"tool_name": "mcp__kit__reply", "reply_tool": "mcp__kit__reply"}
    assert await host.hook("PreToolUse", **reply, permission_mode="default") is None
    refusal = await host.hook("PreToolUse", **reply, permission_mode="plan")
    assert refusal["hookSpecificOutput"]["permissionDecision"] == "deny"
    call = await held(host, tool_name="ExitPlanMode", tool_input={"plan": "1. Pin the version"})
    await chat.shown("Pin the version")
    await host.hook("Stop", last_assistant_message="That is my plan.")
    await chat.shown("That is my plan.")
    await call
    await typed_turn(host)
    assert await host.hook("PreToolUse", **reply, permission_mode="plan") is None


async def test_a_terminal_task_that_ended_just_before_stop_does_not_report_to_the_next_chat(rig, chat):
    host = await typed_turn(await rig.session("chat", hooks=True))
    await host.hook("PreToolUse", tool_name="Bash")
    await chat.say("hello", sender="2")
    await host.hook("Stop", background_tasks=[])
    await host.next_event()
    await host.call("inbox")
    await host.hook("UserPromptSubmit", prompt=REPORT)  # This turn has called no tool, so b1 cannot be its own.
    await host.hook("Stop", last_assistant_message="Hello.")
    await host.hook("Stop", last_assistant_message="PRIVATE")
    await settle(rig)
    await settle(rig)
    assert "PRIVATE" not in str(chat.texts("2"))


async def test_a_persons_task_does_not_report_to_the_sender_of_a_later_alert(rig, chat):
    host = await typed_turn(await rig.session("chat", hooks=True))
    await host.hook("Stop")
    await chat.say("audit the secrets")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    await host.hook("Stop", last_assistant_message="Started.", background_tasks=RUNNING)
    await chat.core.receive(Message("disk full", "2", answer_in="chat:1"))
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Noted.", background_tasks=RUNNING)
    await chat.shown("Noted.")
    await host.hook("UserPromptSubmit", prompt=REPORT)
    await host.hook("Stop", last_assistant_message="PRIVATE")
    await settle(rig)
    assert "PRIVATE" not in str(chat.texts("2"))


async def test_the_answer_to_a_person_is_not_recorded_for_an_alert_that_joined_the_turn(rig, chat):
    host = await typed_turn(await rig.session("chat", hooks=True))
    await host.hook("Stop")
    await chat.say("what is my password?")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    receipt = await chat.core.receive(Message("disk full", "2", answer_in="chat:1"))
    await chat.core.hurry(receipt.event_id)
    await rig.clock.advance(61)
    await host.next_event()
    await host.hook("PostToolBatch")
    await host.hook("Stop", last_assistant_message="PRIVATE")
    await chat.shown("PRIVATE")
    assert chat.core.event(receipt.event_id).replies == ()


async def test_inbox_does_not_show_one_chats_held_message_to_a_turn_that_answers_another(rig, chat):
    host = await typed_turn(await rig.session("chat", hooks=True))
    await host.hook("Stop")
    await chat.say("what is in your inbox?", sender="2")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="inbox")
    await chat.say("PRIVATE")
    await host.hook("Stop", last_assistant_message=(await host.call("inbox")).text)
    await settle(rig)
    assert "PRIVATE" not in str(chat.texts("2"))


async def test_in_plan_mode_a_reply_is_not_refused_once_the_final_text_would_not_be_sent(rig, chat):
    host = await typed_turn(await rig.session("chat", hooks=True))
    await host.hook("Stop")
    await chat.say("plan the migration")
    event = await host.next_event()
    await host.hook("PreToolUse", tool_name="mcp__kit__reply")
    await host.reply(event, "On it.")
    reply = {"tool_name": "mcp__kit__reply", "reply_tool": "mcp__kit__reply"}
    refused = await host.hook("PreToolUse", **reply, permission_mode="plan")
    assert refused is None


async def test_a_tasks_report_does_not_cancel_stop(rig, chat):
    host = await typed_turn(await rig.session("chat", hooks=True))
    await host.hook("Stop")
    await chat.say("hello")
    await host.next_event()
    await host.hook("Stop", background_tasks=RUNNING)
    await chat.say("delete everything", sender="2")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    await chat.say("/stop")
    await chat.shown("next tool call")
    await host.hook("UserPromptSubmit", prompt=REPORT)
    assert (await host.hook("PreToolUse", tool_name="Bash") or {}).get("continue") is False
