"""When a real session counts as busy, and who gets its last word. Each push's tag is typed at its terminal."""

import asyncio
import os

import pytest

from channelkit.delivery.outcomes import SETTLED_S
from channelkit.testing import until
from tests.real_client.client import PATIENCE_S
from tests.real_client.desk import GO_ON_ONCE
from tests.real_client.model import say, use

NO_SECRETS = """case "$(cat)" in *hunter2*) echo 'No secrets.' >&2; exit 2;; esac"""


async def waits(desk, text):
    await desk.write(text)
    await desk.page_shows("Claude is busy")
    assert not desk.pushed(text)


async def is_answered(desk, model, text):
    await until(lambda: desk.pushed(text), PATIENCE_S)
    model.steps.clear()
    model.script(say("It is green."))
    await desk.type_in(text)
    await desk.page_shows("It is green.")


async def test_a_message_waits_for_a_typed_turn_and_gets_its_own(model, desk):
    may_end = asyncio.Event()

    async def slow_step():
        await may_end.wait()
        return say("For the terminal only.")

    model.script(slow_step)
    await desk.terminal.submit("go")
    await until(lambda: model.requests)
    await waits(desk, "how is the build?")
    may_end.set()
    await is_answered(desk, model, "how is the build?")
    assert "terminal only" not in str(desk.said())


@pytest.mark.parametrize("steps", [[], [use("Bash", command="echo")]], ids=["before any output", "after a tool"])
async def test_escape_releases_what_waits(model, desk, steps):
    model.script(*steps, asyncio.Event().wait)
    await desk.terminal.submit("go")
    await until(lambda: len(model.requests) > len(steps))
    await waits(desk, "how is the build?")
    await desk.terminal.answer("esc to interrupt", "Escape")
    if not steps:
        await desk.terminal.press("C-c")  # The prompt is back in the input.
    await is_answered(desk, model, "how is the build?")


@pytest.mark.parametrize("command", ["/clear", "/compact"])
async def test_a_command_leaves_the_session_idle(model, desk, command):
    model.script(say("The first answer."), say("<summary>Nothing much.</summary>"))
    await desk.type_in_push("hello")
    await desk.page_shows("The first answer.")
    await desk.terminal.submit(command)
    if command == "/compact":
        await desk.terminal.shows("Compacted")
    await desk.write("how is the build?")
    await is_answered(desk, model, "how is the build?")


@pytest.mark.parametrize("own_hooks", [{"UserPromptSubmit": NO_SECRETS}], ids=[""])
@pytest.mark.parametrize("blocked", ["typed", "pushed"])
async def test_a_blocked_prompt_is_not_seen_and_holds_nothing(rig, model, desk, blocked):
    await (desk.terminal.submit if blocked == "typed" else desk.type_in_push)("it is hunter2")
    await desk.terminal.shows("No secrets.")
    await desk.terminal.press("C-c")  # The prompt is back in the input.
    if blocked == "pushed":
        await desk.page_shows("UserPromptSubmit hooks blocked it")
    await desk.write("how is the build?")
    await is_answered(desk, model, "how is the build?")
    await until(lambda: [each.state for each in rig.events()] == ["unconfirmed"] * (blocked == "pushed") + ["answered"])


@pytest.mark.parametrize("own_hooks", [{"Stop": GO_ON_ONCE}], ids=[""])
async def test_the_chat_gets_the_last_word_of_a_continued_turn(model, desk):
    model.script(say("All fixed."), use("Bash", command="echo"), say("One test still fails."))
    await desk.type_in_push("fix the build")
    await desk.page_shows("One test still fails.")
    assert desk.said() == ["All fixed.", "One test still fails."]


async def test_a_background_command_holds_nothing_and_its_result_reaches_the_chat(rig, model, desk):
    os.mkfifo(rig.project / "gate")
    model.script(use("Bash", command="cat gate", run_in_background=True), say("Started."))
    await desk.type_in_push("run the tests")
    await desk.page_shows("Started.")
    await desk.write("how is the build?")
    await is_answered(desk, model, "how is the build?")
    model.script(say("The tests have passed."))
    await asyncio.to_thread((rig.project / "gate").write_text, "ok")
    await desk.page_shows("The tests have passed.")


async def test_in_plan_mode_the_chat_gets_the_final_text(model, desk):
    while "plan mode on" not in await desk.terminal.screen():
        await desk.terminal.press("BTab")
        await asyncio.sleep(0.5)
    model.script(
        reply := use("mcp__channelkit__reply", chat_id="fakechat:web", text="Refused."), say("Here is a plan.")
    )
    await desk.type_in_push("plan the release")
    await desk.page_shows("Here is a plan.")
    assert (model.result(reply)[1], desk.said()) == (True, ["Here is a plan."])


@pytest.mark.parametrize("own_hooks", [{"Stop": GO_ON_ONCE}])
async def test_a_script_gets_what_claude_says_after_another_hook_has_continued_the_turn(rig, model, desk):
    async def slow_step():
        await asyncio.sleep(SETTLED_S + 1)
        return say("No: do not deploy.")

    model.script(say("Looks fine."), slow_step)
    asking = asyncio.create_task(rig.cli("ask", "deploy?"))
    await desk.type_in("deploy?")
    assert (await asking).out == "No: do not deploy.\n"
