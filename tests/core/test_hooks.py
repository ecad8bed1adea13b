"""What hooks add: a reply every time, true approval status, questions, `/stop` and progress."""

import pytest

from channelkit import Message
from channelkit.clock import iso
from tests.support.steps import decision, held, settle

DEPLOY = {"tool_name": "Bash", "tool_input": {"command": "make deploy"}}
QUESTIONS = [
    {"question": "Where?", "header": "Target", "multiSelect": False, "options": [{"label": "A"}, {"label": "B"}]},
    {"question": "Which?", "header": "Parts", "multiSelect": True, "options": [{"label": "X"}, {"label": "Y"}]},
    {"question": "Name?", "header": "Name", "multiSelect": False, "options": [{"label": "P"}, {"label": "Q"}]},
]


@pytest.fixture
async def host(rig, chat):
    return await rig.session("chat", hooks=True, transcript=False)


@pytest.fixture
async def turn(chat, host):
    """A running turn that a message from user 1 started."""
    await chat.say("please deploy")
    event = await host.next_event()
    await host.call("inbox")
    return event


async def dialog(chat, host, command="make deploy"):
    call = await held(host, tool_name="Bash", tool_input={"command": command})
    request_id = host.ask_permission(command)
    message_id, card = await chat.shown(f"yes {request_id}")
    return call, request_id, message_id, card


async def test_until_the_channel_has_shown_itself_hooks_send_and_decide_nothing(rig, chat, host):
    host.drops = True
    receipt = await chat.say("dropped", expects_answer=False)
    await host.call("inbox", event_id=receipt.event_id)
    await host.hook("UserPromptSubmit", prompt='<channel source="x" event_id="e123">made up</channel>')
    question = await held(host, tool_name="AskUserQuestion", tool_input={"questions": QUESTIONS})
    await rig.skip_until(question.done)
    assert (question.result(), await host.hook("PreToolUse", tool_name="Bash")) == (None, None)
    await rig.clock.advance(20)
    await host.hook("Stop", last_assistant_message="private")
    await settle(rig)
    assert not chat.sent


async def test_a_turn_with_no_reply_sends_its_final_text_once(rig, chat, host, turn):
    for _ in range(2):
        await host.hook("Stop", last_assistant_message="**Deployed**.")
    await settle(rig)
    assert (chat.texts(), rig.events()[0].state) == (["Deployed."], "answered")


async def test_nothing_more_is_sent_after_a_reply_or_a_typed_turn(rig, chat, host, turn):
    await host.reply(turn, "done")
    await host.hook("Stop", last_assistant_message="I replied.")
    await host.hook("UserPromptSubmit", prompt="what is in my diary?")
    await host.hook("Stop", last_assistant_message="private")
    await settle(rig)
    assert chat.texts() == ["done"]


@pytest.mark.parametrize("joined_by", ["chat", "terminal", "unseen push"])
async def test_a_mixed_turn_shows_nobody_the_final_text(rig, chat, host, turn, joined_by):
    rig.configure(hub={"hold_while_busy": False})
    if joined_by == "terminal":
        await host.hook("UserPromptSubmit", prompt="and my salary?")
    else:
        host.busy = joined_by == "unseen push"
        await chat.say("and my salary?", sender="2")
        await host.next_event()
    await host.hook("Stop", last_assistant_message="private")
    await settle(rig)
    await chat.shown("without replying")
    assert not any("private" in message.text for message in chat.sent)


async def test_an_alerts_final_text_goes_to_its_answer_chat_under_a_heading(rig, chat, host):
    await chat.core.receive(Message("build failed\ndetails", "1", answer_in="chat:2"))
    await host.next_event()
    await host.hook("Stop", last_assistant_message="A flaky test.")
    await chat.shown("Re: build failed\nA flaky test.", "2")


async def test_a_failed_turn_tells_the_sender_why(chat, host, turn):
    await host.hook("StopFailure", error="rate_limit")
    await chat.shown("rate or usage limit")


async def test_after_clear_the_hook_names_the_transcript(rig, chat):
    host = await rig.session("chat", busy=True)
    host.clear()
    await host.hook("UserPromptSubmit", prompt="typed")
    await host.hook("Stop")
    await chat.say("hello")
    host.see(await host.next_event(), joins_turn=True)
    await rig.skip_until(lambda: rig.events()[0].state == "seen")


async def test_a_prompt_says_allowed_at_the_terminal(chat, host, turn):
    call, *_ = await dialog(chat, host)
    await host.hook("PostToolUse", **DEPLOY)
    assert not (await chat.shown("allowed at the terminal"))[1].buttons
    assert await call is None


async def test_a_prompt_says_denied_at_the_terminal(chat, host, turn):
    call, *_ = await dialog(chat, host)
    call.cancel()
    await chat.shown("denied or interrupted at the terminal")


async def test_a_verdict_is_sent_until_the_tool_has_run(chat, host, turn):
    call, *_, card = await dialog(chat, host)
    await chat.tap(card.buttons[0])
    await chat.shown("allow sent by user1")
    await host.hook("PostToolUse", **DEPLOY)
    await chat.shown("allowed by user1, done")
    assert (await decision(call), host.verdicts) == ({"behavior": "allow"}, [])


async def test_identical_parallel_calls_leave_their_prompts_open_until_the_turn_ends(rig, chat, host, turn):
    await dialog(chat, host)
    await dialog(chat, host)
    await host.hook("PostToolUse", **DEPLOY)
    assert rig.status()["open_prompts"] == 2
    await host.hook("Stop")
    assert rig.status()["open_prompts"] == 0


@pytest.mark.parametrize("quoting", [False, True])
async def test_a_denial_carries_its_reason_to_the_right_call(chat, host, turn, quoting):
    other, *_ = await dialog(chat, host, "ls")
    call, request_id, message_id, _ = await dialog(chat, host)
    await (chat.say("no, use staging", reply_to=message_id) if quoting else chat.say(f"no {request_id} use staging"))
    assert await decision(call) == {"behavior": "deny", "message": "no, use staging" if quoting else "use staging"}
    assert not other.done()


async def test_without_hooks_a_reason_arrives_as_a_message(chat, host):
    request_id = host.ask_permission()
    await chat.shown(request_id)
    await chat.say(f"no {request_id} use staging")
    assert await host.verdict(request_id) == "deny"
    assert "use staging" in (await host.next_event()).content


async def test_questions_are_answered_by_an_approver(chat, host, turn):
    call = await held(host, tool_name="AskUserQuestion", tool_input={"questions": QUESTIONS})
    (_, where), (_, which), (name_id, _) = [await chat.shown(each["question"]) for each in QUESTIONS]
    assert "Only an approver" in await chat.tap(where.buttons[0], sender="2")
    for button in (where.buttons[1], which.buttons[0], which.buttons[1], which.buttons[-1]):
        await chat.tap(button)
    await chat.say("my own words", reply_to=name_id)
    answers = {"Where?": "B", "Which?": "X, Y", "Name?": "my own words"}
    assert await decision(call) == {"behavior": "allow", "updatedInput": {"questions": QUESTIONS, "answers": answers}}


async def test_a_question_answered_at_the_terminal_closes_in_the_chat(chat, host, turn):
    asked = {"tool_name": "AskUserQuestion", "tool_input": {"questions": QUESTIONS[:1]}}
    call = await held(host, **asked)
    _, card = await chat.shown("Where?")
    await host.hook("PostToolUse", **asked)
    await chat.shown("answered at the terminal")
    assert "no longer open" in await chat.tap(card.buttons[0])
    assert await call is None


async def test_a_question_closes_when_the_hub_restarts(rig, chat, host, turn):
    call = await held(host, tool_name="AskUserQuestion", tool_input={"questions": QUESTIONS[:1]})
    await chat.shown("Where?")
    await rig.stop()
    assert await call is None
    await rig.start("chat")
    assert not (await chat.shown("closed"))[1].buttons


async def test_a_plan_is_approved_from_chat(chat, host, turn):
    call = await held(host, tool_name="ExitPlanMode", tool_input={"plan": "1. Rewrite it"})
    host.ask_permission(tool="ExitPlanMode")
    _, card = await chat.shown("Rewrite it")
    await chat.tap(card.buttons[0])
    assert await decision(call) == {"behavior": "allow", "updatedInput": {"plan": "1. Rewrite it"}}
    assert len(chat.sent) == 1


async def test_stop_ends_the_turn_at_the_next_tool_call_and_no_later_one(chat, host, turn):
    await chat.say("/stop", sender="2")
    assert await host.hook("PreToolUse", tool_name="Bash") is None
    await chat.say("/stop")
    await chat.shown("next tool call")
    for _ in range(2):
        output = await host.hook("PreToolUse", tool_name="Bash")
        assert (output["continue"], output["hookSpecificOutput"]["permissionDecision"]) == (False, "deny")
    await chat.shown("has stopped")
    await chat.say("something else")
    await host.next_event()
    assert await host.hook("PreToolUse", tool_name="Bash") is None


@pytest.mark.parametrize("wanted", [True, False])
async def test_a_long_turn_keeps_one_progress_message_with_tool_names_only(rig, chat, host, wanted):
    rig.configure(hub={"progress": wanted})
    await rig.clock.advance(1.1)
    await chat.say("please deploy")
    event = await host.next_event()
    began = rig.clock.now()
    for _ in range(30):
        await host.hook("PreToolUse", **DEPLOY)
        await rig.clock.advance(1)
    await host.reply(event, "done")
    await host.hook("Stop")
    await settle(rig)
    assert chat.texts(kind="progress") == ["Finished: Bash ×30"] * wanted
    assert chat.edits <= (rig.clock.now() - began) / 5


async def test_a_subagents_prompt_is_not_held_and_outlives_the_turn(rig, chat, host, turn):
    await dialog(chat, host, "ls")
    assert await host.hook("PermissionRequest", agent_id="a1", **DEPLOY) is None
    request_id = host.ask_permission("make deploy")
    await chat.shown(request_id)
    await host.hook("Stop", last_assistant_message="An agent is on it.", background_tasks=[{"type": "subagent"}])
    assert rig.status()["open_prompts"] == 1
    await chat.say(f"yes {request_id}")
    await host.hook("PostToolUse", **DEPLOY)
    await chat.shown("allowed by user1, done")

    await host.hook("PreToolUse", tool_name="Bash", agent_id="a1")
    await chat.say("and now?")
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Still at it.")
    await chat.shown("Still at it.")


async def test_a_typed_turn_that_esc_ended_does_not_hold_back_the_next_answer(rig, chat):
    host = await rig.session("chat", hooks=True)
    await host.hook("UserPromptSubmit", prompt="typed")
    message = {"content": [{"type": "text", "text": "[Request interrupted by user]"}]}
    host.record({"type": "user", "timestamp": iso(rig.clock.now() + 1), "message": message})
    await chat.say("hello")
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Hello there.")
    await chat.shown("Hello there.")
