"""What hooks tell of a real turn. The client drops pushes, so each one's tag is typed at its terminal."""

import asyncio
import json
from pathlib import Path

import pytest
from aiohttp import web

from channelkit.testing import until
from tests.real_client.desk import GO_ON_ONCE, PROCEED
from tests.real_client.model import say, use
from tests.support.steps import rejoined


async def test_final_text_reaches_the_chat_that_asked_also_after_clear(rig, model, desk):
    model.script(say("It is **green**."), say("For the terminal only."), say("Still green."))
    await desk.type_in_push("how is the build?")
    await desk.page_shows("green")
    await desk.terminal.submit("a private question")
    await desk.terminal.shows("For the terminal only.")
    await until(lambda: desk.hooks().count(("Stop", "")) == 2)
    await desk.terminal.submit("/clear")
    await desk.type_in_push("and now?")
    await desk.page_shows("Still green.")
    assert "a private question" not in model.context()
    assert desk.said() == ["It is **green**.", "Still green."]
    await until(lambda: [event.state for event in rig.events()] == ["answered", "answered"])


@pytest.mark.parametrize(
    ("step", "answers"),
    [
        (say("The first answer."), ["The first answer.", "The last answer."]),
        (use("Bash", command="echo"), ["The last answer."]),
    ],
    ids=["it starts the next turn", "it joins this turn at a tool call"],
)
async def test_a_message_that_arrives_during_a_turn_is_answered(rig, model, desk, step, answers):
    rig.configure(hub={"hold_while_busy": False})
    queued = asyncio.Event()

    async def slow_step():
        await queued.wait()
        return step

    model.script(slow_step, say("The last answer."))
    await desk.type_in_push("one")
    # The transcript is written late, and without one the hub has to take a queued message as seen.
    await until(lambda: model.requests and list(Path(rig.env["HOME"]).glob(".claude/projects/*/*.jsonl")))
    await desk.type_in_push("two")
    await until(lambda: desk.hooks().count(("UserPromptSubmit", "")) == 2)
    assert rig.events()[1].state == "pushed"
    queued.set()
    await desk.page_shows("The last answer.")
    await until(lambda: [event.state for event in rig.events()] == ["answered", "answered"])
    assert desk.said() == answers


@pytest.mark.parametrize("turn_ends", ["while there is no hub", "once it is back"])
async def test_a_turn_that_spans_a_restart_of_the_hub_sends_its_final_text(rig, model, desk, turn_ends):
    may_end = asyncio.Event()

    async def slow_step():
        await may_end.wait()
        return use("Bash", command="echo")

    model.script(slow_step, say("It is green."))
    await desk.type_in_push("how is the build?")
    await until(lambda: model.requests)
    await rig.stop()
    if turn_ends == "while there is no hub":
        may_end.set()
        await until(lambda: ("Stop", "") in desk.hooks())
    await rig.start("fakechat")
    await rejoined(rig)
    may_end.set()
    await until(lambda: rig.events()[0].replies == ("It is green.",))


async def test_the_sender_is_told_when_the_model_refuses(model, desk):
    async def refusal():
        error = {"type": "invalid_request_error", "message": "Your credit balance is too low to access the API."}
        return web.json_response({"type": "error", "error": error}, status=400)

    model.script(*[refusal] * 5)
    await desk.type_in_push("how is the build?")
    await desk.page_shows("billing problem")


async def test_a_chat_is_answered_after_a_turn_that_escape_ended(model, desk):
    model.script(use("Bash", command="echo hello"), asyncio.Event().wait, say("It is green."))
    await desk.terminal.submit("go")
    await until(lambda: len(model.requests) == 2)
    await desk.terminal.answer("esc to interrupt", "Escape")
    await desk.type_in_push("how is the build?")
    await desk.page_shows("It is green.")


async def test_a_chat_is_answered_after_a_dialog_that_escape_ended(model, desk):
    desk.add_permission_requests()
    model.script(use("Bash", command="touch made"), say("It is green."))
    await desk.terminal.submit("go")
    await desk.page_shows("touch made")
    await desk.terminal.answer(PROCEED, "Escape")
    await desk.page_shows("at the terminal")
    await desk.type_in_push("how is the build?")
    await desk.page_shows("It is green.")


@pytest.mark.parametrize("own_hooks", [{"Stop": GO_ON_ONCE}], ids=[""])
async def test_a_typed_turn_that_another_stop_hook_continues_stays_private(rig, model, desk):
    rig.configure(hub={"hold_while_busy": False})
    queued = asyncio.Event()

    async def slow_step():
        await queued.wait()
        return say("A private draft.")

    model.script(slow_step, say("A private correction."), say("It is green."))
    await desk.terminal.submit("summarise my diary")
    await until(lambda: model.requests and list(Path(rig.env["HOME"]).glob(".claude/projects/*/*.jsonl")))
    await desk.type_in_push("how is the build?")
    await until(lambda: desk.hooks().count(("UserPromptSubmit", "")) == 2)
    queued.set()
    await desk.page_shows("It is green.")
    assert desk.said() == ["It is green."]


async def test_a_subagents_prompt_is_shown_at_both_ends_and_outlives_the_turn(rig, model, desk):
    desk.add_permission_requests()
    shown, commands = asyncio.Event(), [use("Bash", command="touch made")]

    async def either_conversation():
        if "the subtask" in json.dumps(model.requests[-1]["messages"][0]):
            return commands.pop() if commands else say("The subtask is done.")
        await shown.wait()
        return say("The main turn is done.")

    model.script(use("Agent", description="Helper", prompt="the subtask"), *[either_conversation] * 4)
    await desk.terminal.submit("go")
    prompt = await desk.page_shows("touch made")
    await desk.terminal.shows(PROCEED)
    shown.set()
    await until(lambda: ("Stop", "") in desk.hooks())

    await desk.tap(prompt, "Allow")
    verdict = {"request_id": prompt["prompt"]["request_id"], "behavior": "allow"}
    assert await until(lambda: desk.notifications("claude/channel/permission")) == [verdict]
    await desk.terminal.answer(PROCEED, "Enter")  # The client ignores the verdict, since its channel is off.
    assert (await desk.page_shows(", done"))["id"] == prompt["id"]
    assert (rig.project / "made").exists()
