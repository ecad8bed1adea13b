"""Hooks do not always show where a turn ends. Doubt must never send one party's answer to another."""

import asyncio

import pytest

from channelkit import Message
from tests.support.steps import held, rejoined, settle


@pytest.fixture(autouse=True)
def pushes_in_mid_turn(rig):
    """As `/now` and races also bring about."""
    rig.configure(hub={"hold_while_busy": False})


def leaked(chat, to):
    return [text for text in chat.texts(to) if "PRIVATE" in text]


async def test_final_text_for_a_person_does_not_go_to_an_alerts_sender(rig, chat):
    host = await rig.session("chat", hooks=True, transcript=False)
    await chat.core.receive(Message("build failed", "2", answer_in="chat:1"))
    await host.next_event()
    await chat.say("and what is my salary?")
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Flaky test. PRIVATE salary")
    await settle(rig)
    assert not leaked(chat, "2")


async def test_two_chats_that_were_pushed_together_get_no_shared_answer(rig, chat):
    await chat.say("hello", sender="2")
    await chat.say("my salary?", sender="1")
    host = await rig.session("chat", hooks=True, busy=True)
    first, second = await host.next_event(), await host.next_event()
    await host.hook("UserPromptSubmit", prompt=host.tag(first))
    await host.hook("Stop", last_assistant_message="Hello. PRIVATE salary")
    host.see(second, joins_turn=True)  # the transcript is written late
    await settle(rig)
    assert not leaked(chat, "2")


@pytest.mark.parametrize("how", ["no_with_comment", "slow_denial", "hub_restart"])
async def test_a_typed_turn_stays_typed(rig, chat, how):
    host = await rig.session("chat", hooks=True, transcript=False)
    await host.hook("UserPromptSubmit", prompt="summarise my diary")
    await host.hook("PreToolUse", tool_name="Bash")
    request_id = host.ask_permission("cat diary")
    _, card = await chat.shown(f"yes {request_id}")
    await held(host, tool_name="Bash", tool_input={"command": "cat diary"})
    if how == "no_with_comment":
        await host.hook("PostToolBatch")
        await chat.shown("denied or interrupted")
    elif how == "slow_denial":
        await rig.clock.advance(700)
        await chat.tap(card.buttons[1])
    else:
        await rig.stop()
        await rig.start("chat")
        await rejoined(rig)
        await rig.clock.advance(3)
    await chat.say("hi", sender="2")
    await host.next_event()
    await host.hook("Stop", last_assistant_message="PRIVATE diary summary")
    await settle(rig)
    assert not leaked(chat, "2")


async def test_evidence_read_just_before_the_hook_still_gets_the_final_text(rig, chat):
    host = await rig.session("chat", hooks=True)
    await chat.say("hello")
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Hi there")
    await settle(rig)
    assert chat.texts() == ["Hi there"]


async def test_stop_after_a_hub_restart(rig, chat):
    host = await rig.session("chat", hooks=True)
    await chat.say("long job")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    await rig.stop()
    await rig.start("chat")
    await rejoined(rig)
    await chat.say("/stop")
    await settle(rig)
    assert await host.hook("PreToolUse", tool_name="Bash"), chat.texts()


async def test_stop_survives_another_message_during_a_long_tool(rig, chat):
    host = await rig.session("chat", hooks=True)
    await chat.say("long job")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    await rig.clock.advance(700)
    await chat.say("/stop")
    await chat.shown("next tool call")
    await chat.say("hello", sender="2")
    await host.next_event()
    await host.hook("PostToolUse", tool_name="Bash")
    assert await host.hook("PreToolUse", tool_name="Bash")


async def test_dialogs_from_while_the_hub_was_down_are_not_offered_after_their_turn(rig, chat):
    host = await rig.session("chat", hooks=True)
    await rig.stop()
    await asyncio.sleep(0.3)
    host.ask_permission("make deploy")
    await host.hook("PostToolUse", tool_name="Bash", tool_input={"command": "make deploy"})
    await host.hook("Stop")
    await rig.start("chat")
    await rejoined(rig)
    await host.call("inbox")
    await settle(rig)
    assert not [message.text for message in chat.sent if message.buttons]


@pytest.mark.parametrize("then", ["reason", "ran"])
async def test_a_lone_prompt_is_not_paired_with_a_different_lone_call(rig, chat, then):
    host = await rig.session("chat", hooks=True)
    request_id = host.ask_permission("rm -rf build")  # its hook call was lost, as in a hub restart
    await chat.shown(request_id)
    await rig.clock.advance(3)
    other = await held(host, tool_name="Bash", tool_input={"command": "git status"})
    if then == "reason":
        await chat.say(f"no {request_id} keep the build")
        await host.call("inbox")
        assert host.verdicts == [(request_id, "deny")], other.done() and other.result()
    else:
        await host.hook("PostToolUse", tool_name="Bash", tool_input={"command": "git status"})
        await settle(rig)
        assert "allowed at the terminal" not in chat.texts()[0]


@pytest.mark.parametrize("second_sender", ["1", "2"])
async def test_a_message_that_waits_behind_a_turn_gets_its_own_answer(rig, chat, second_sender):
    host = await rig.session("chat", hooks=True)
    await chat.say("one")
    await host.next_event()
    host.busy = True
    await chat.say("two", second_sender)
    await host.hook("UserPromptSubmit", prompt=(tag := host.tag(await host.next_event())))
    await host.hook("Stop", last_assistant_message="first answer")
    assert rig.events()[1].state == "pushed"
    host.record({"type": "user", "message": {"content": tag}})
    await host.call("inbox")
    await chat.shown("first answer")
    await host.hook("Stop", last_assistant_message="second answer")
    await chat.shown("second answer", second_sender)
    assert [event.replies for event in rig.events()] == [("first answer",), ("second answer",)]


async def test_a_typed_prompt_that_waited_behind_a_turn_stays_typed(rig, chat):
    host = await rig.session("chat", hooks=True)
    await host.hook("UserPromptSubmit", prompt="first")
    await host.hook("UserPromptSubmit", prompt="summarise my diary")
    await host.hook("Stop")
    for text in ("PRIVATE diary summary", "Hello again."):
        await chat.say("hi", sender="2")
        await host.next_event()
        await host.hook("Stop", last_assistant_message=text)
        await settle(rig)
    assert (leaked(chat, "2"), chat.texts("2")[-1]) == ([], "Hello again.")


@pytest.mark.parametrize("message_comes", ["before", "after"])
async def test_a_typed_turn_stays_private_when_its_held_hook_times_out_early(rig, chat, message_comes):
    host = await rig.session("chat", hooks=True, busy=True)

    async def queue_a_message():
        await chat.say("hi", sender="2")
        await host.hook("UserPromptSubmit", prompt=host.tag(await host.next_event()))

    await host.hook("UserPromptSubmit", prompt="summarise my diary")
    await host.hook("PreToolUse", tool_name="Bash")
    call = await held(host, tool_name="Bash", tool_input={"command": "cat diary"})
    if message_comes == "before":
        await queue_a_message()
    call.cancel()
    await asyncio.wait([call])
    await settle(rig)
    if message_comes == "after":
        await queue_a_message()
    await host.hook("PostToolUse", tool_name="Bash", tool_input={"command": "cat diary"})
    await host.hook("PostToolBatch")
    await host.hook("Stop", last_assistant_message="PRIVATE diary")
    await chat.shown("shown only in the terminal", "2")
    assert "PRIVATE" not in str(chat.texts("2"))


@pytest.mark.parametrize("calls_a_tool", [False, True])
async def test_a_typed_turn_that_another_stop_hook_continues_stays_private(rig, chat, calls_a_tool):
    host = await rig.session("chat", hooks=True, busy=True)
    await host.hook("UserPromptSubmit", prompt="summarise my diary")
    await chat.say("hi", sender="2")
    await host.hook("UserPromptSubmit", prompt=host.tag(await host.next_event()))
    await host.hook("Stop", last_assistant_message="draft")
    if calls_a_tool:
        await host.hook("PreToolUse", tool_name="Bash")
    await host.hook("Stop", last_assistant_message="PRIVATE diary", stop_hook_active=True)
    await host.hook("Stop", last_assistant_message="Hello.")
    await chat.shown("shown only in the terminal" if calls_a_tool else "Hello.", "2")
    assert "PRIVATE" not in str(chat.texts("2"))
