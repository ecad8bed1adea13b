"""The client's own dialogs, answered from the fakechat page through hooks. See pipe.py for what is stood in for."""

import asyncio
import re

from channelkit.testing import until
from tests.real_client.desk import PROCEED
from tests.real_client.model import say, use


def question(text, *labels, several=False):
    options = [{"label": label, "description": f"Use {label}"} for label in labels]
    return {"question": text, "header": "Choice", "multiSelect": several, "options": options}


def ask(*questions):
    return use("AskUserQuestion", questions=list(questions))


async def test_hooks_send_and_decide_nothing_while_the_channel_is_off(client, rig, model, desk):
    await desk.write("anyone there?")
    await until(lambda: desk.notifications("claude/channel"))
    command, asked = use("Bash", command="touch made"), ask(question("Which database?", "Postgres", "SQLite"))
    model.script(command, asked, say("A private answer."))
    await desk.terminal.submit("go")
    await until(lambda: ("PermissionRequest", "") in desk.hooks())
    await desk.write("/stop")
    await desk.page_shows("has not shown that its channel is on")
    assert not (rig.project / "made").exists()
    await desk.terminal.answer(PROCEED, "Enter")
    await until(lambda: desk.hooks().count(("PermissionRequest", "")) == 2)
    await desk.terminal.answer("enter to select", "Enter")
    await until(lambda: ("Stop", "") in desk.hooks())
    await desk.write("/status")
    await desk.page_shows("This chat goes to")
    assert [event.state for event in client.rig.events()] == ["pushed"]

    assert "Channel notifications skipped" in client.debug_log()
    assert (rig.project / "made").exists()
    assert "Postgres" in model.result(asked)[0]
    assert {output for _, output in desk.hooks()} == {""}
    assert desk.notifications("claude/channel/permission") == []
    assert {message["kind"] for message in desk.messages.values()} == {"notice"}
    assert not re.search("private|made|database", str(desk.messages))
    assert "anyone there?" not in model.context()


async def test_questions_are_answered_from_the_page_or_closed_by_the_terminal(model, desk):
    desk.add_permission_requests()
    from_page = ask(
        question("Which database?", "Postgres", "SQLite"),
        question("Which regions?", "eu", "us", "asia", several=True),
        question("Which name?", "api", "web"),
    )
    at_terminal, dismissed = ask(question("Ship it?", "Now", "Later")), ask(question("Really?", "Sure", "Hardly"))
    model.script(from_page, at_terminal, dismissed)
    await desk.terminal.submit("go")
    await desk.terminal.shows("Which database?")
    await desk.tap(await desk.page_shows("Which database?"), "SQLite")
    regions = await desk.page_shows("Which regions?")
    for label in ("eu", "asia", "Done"):
        await desk.tap(regions, label)
    name = await desk.page_shows("Which name?")
    await desk.write(f"answer {name['prompt']['request_id']} call it “gateway”")
    told, failed = await model.outcome(from_page)
    assert not failed
    assert re.search("database.*SQLite.*regions.*eu, asia.*name.*call it “gateway”", told)

    await desk.page_shows("Ship it?")
    await desk.terminal.answer("Use Later", "Enter")
    assert "Now" in (await model.outcome(at_terminal))[0]
    closed = await desk.page_shows("answered at the terminal")
    assert ("Ship it?" in closed["text"], closed["buttons"]) == (True, [])

    await desk.page_shows("Really?")
    await desk.terminal.answer("Use Hardly", "Escape")
    assert "Really?" in (await desk.page_shows("dismissed at the terminal"))["text"]


async def test_a_denial_brings_claude_its_reason(rig, model, desk):
    desk.add_permission_requests()
    model.script(command := use("Bash", command="touch production"), say("Staging it is."))
    await desk.terminal.submit("go")
    await desk.terminal.shows(PROCEED)
    prompt = await desk.page_shows("touch production")
    await desk.write(f"no {prompt['prompt']['request_id']} use staging")
    told, failed = await model.outcome(command)
    assert ("use staging" in told, failed) == (True, True)
    await desk.terminal.shows("Staging it is.")
    assert (await desk.page_shows("denied by "))["buttons"] == []
    assert not (rig.project / "production").exists()


async def test_prompts_close_with_what_the_terminal_answered(rig, model, desk):
    desk.add_permission_requests()
    model.script(use("Bash", command="touch first"), use("Write", file_path=str(rig.project / "second"), content="x"))
    await desk.terminal.submit("go")
    first = await desk.page_shows("touch first")
    await desk.terminal.answer(PROCEED, "Enter")
    assert (await desk.page_shows("allowed at the terminal"))["id"] == first["id"]

    second = await desk.page_shows("to use Write")
    await desk.terminal.answer("Do you want to create", "Escape")
    assert (await desk.page_shows("denied or interrupted at the terminal"))["id"] == second["id"]

    await desk.write(f"yes {second['prompt']['request_id']}")
    await desk.page_shows("is not open")
    assert desk.notifications("claude/channel/permission") == []
    assert [path.name for path in rig.project.iterdir()] == ["first"]


async def test_a_no_with_a_comment_at_the_terminal_closes_the_prompt(model, desk):
    desk.add_permission_requests()
    model.script(command := use("Bash", command="touch production"), asyncio.Event().wait)
    await desk.terminal.submit("go")
    prompt = await desk.page_shows("touch production")
    await desk.terminal.answer("❯ 1. Yes", "Up")
    await desk.terminal.answer("tab to amend", "Tab")
    await desk.terminal.submit("use staging")
    assert "use staging" in (await model.outcome(command))[0]
    assert (await desk.page_shows("denied or interrupted at the terminal"))["id"] == prompt["id"]


async def test_stop_ends_the_turn_at_the_next_tool_call(rig, model, desk):
    desk.add_permission_requests()
    thinking, stop_sent = asyncio.Event(), asyncio.Event()

    async def two_more_calls():
        thinking.set()
        await stop_sent.wait()
        return [use("Bash", command="touch second"), use("Bash", command="touch third")]

    model.script(use("Bash", command="touch first"), two_more_calls, again := use("Bash", command="echo again"))
    await desk.terminal.submit("go")
    await desk.terminal.answer(PROCEED, "Enter")
    await until(thinking.is_set)
    await desk.write("/stop")
    await desk.page_shows("will stop at its next tool call")
    stop_sent.set()
    await desk.terminal.shows("Stopped from chat by")
    assert len(model.requests) == 2

    await desk.terminal.submit("carry on")
    assert await model.outcome(again) == ("again", False)
    assert "carry on" in str(model.requests[2])
    assert [path.name for path in rig.project.iterdir()] == ["first"]


async def test_a_plan_is_sent_back_and_then_approved(model, desk):
    desk.add_permission_requests()

    def write_plan(text):
        async def step():
            return use("Write", file_path=re.search(r"/[^\s\"]+/plans/[\w-]+\.md", model.context())[0], content=text)

        return step

    first, second = use("ExitPlanMode"), use("ExitPlanMode")
    model.script(use("EnterPlanMode"), write_plan("Drop the table"), first, write_plan("Back it up"), second)
    await desk.terminal.submit("go")
    plan = await desk.page_shows("Drop the table")
    await desk.write(f"no {plan['prompt']['request_id']} keep a copy")
    told, failed = await model.outcome(first)
    assert ("keep a copy" in told, failed) == (True, True)

    await desk.tap(await desk.page_shows("Back it up"), "Approve")
    told, failed = await model.outcome(second)
    assert ("approved" in told, failed) == (True, False)
    assert "Back it up" in (await desk.page_shows(", done"))["text"]
    await desk.terminal.shows("manual mode on")
