"""An app's tools, as Claude gets them in a terminal session."""

import asyncio
import json
import time
from datetime import date
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from channelkit import Context, Rejected, Room
from channelkit.testing import until


class Window(BaseModel):
    since: date


async def test_the_schema_comes_from_the_signature(rig, chat, app):
    @app.tool(read_only=True)
    async def pods(
        ctx: Context,
        namespace: Annotated[str, Field(description="Where to look.")],
        window: Window | None = None,
        state: Literal["up", "down"] = "up",
        limit: int = Field(10, le=50),
    ) -> dict:
        """List the pods in a namespace."""
        return {"in": namespace, "since": window and window.since, "state": state, "limit": limit}

    rig.add(app)
    host = await rig.session("chat")
    tool = (await host.tools())["pods"]
    schema = tool["inputSchema"]
    assert (tool["description"], tool["annotations"]) == ("List the pods in a namespace.", {"readOnlyHint": True})
    assert (list(schema["properties"]), schema["required"]) == (
        ["namespace", "window", "state", "limit"],
        ["namespace"],
    )
    assert schema["properties"]["namespace"] == {"type": "string", "description": "Where to look."}
    assert schema["properties"]["limit"] == {"type": "integer", "default": 10, "maximum": 50}

    result = await host.call("pods", namespace="prod", window={"since": "2026-03-01"})
    assert json.loads(result.text) == {"in": "prod", "since": "2026-03-01", "state": "up", "limit": 10}
    for wrong, named in [
        ({}, "namespace"),
        ({"namespace": "a", "limit": 51}, "limit"),
        ({"namespace": "a", "ctx": 1}, "ctx"),
    ]:
        result = await host.call("pods", **wrong)
        assert result.is_error
        assert result.text.startswith(f"pods failed: {named}: ")
    assert rig.app_status("ops")["state"] == "running"


@pytest.mark.parametrize(
    "name", ["schema", "json", "copy", "model_config", "_hidden", "function", "self", "argument_0"]
)
async def test_a_parameter_can_have_any_name(rig, chat, app, name):
    scope = {}
    exec(f"def echo(first: int, {name}: str) -> str:\n    return f'{{first}} {{{name}}}'", scope)
    app.tool(scope["echo"])
    rig.add(app)
    host = await rig.session("chat")
    assert (await host.call("echo", first=1, **{name: "two"})).text == "1 two"


async def test_results_refusals_and_faults(rig, chat, app):
    @app.tool("try")
    async def attempt(how: str):
        if how == "refuse":
            raise Rejected("there is no such ticket")
        if how == "crash":
            raise ConnectionError("postgres://ops:hunter2hunter2@db/prod refused")
        if how == "exit":
            raise SystemExit(3)

    rig.add(app)
    host = await rig.session("chat")
    assert (await host.call("try", how="well")).text == "Done."
    assert (await host.call("try", how="refuse")).text == "try failed: there is no such ticket"
    assert rig.app_status("ops")["state"] == "running"
    assert "SystemExit: 3" in (await host.call("try", how="exit")).text
    crashed = await host.call("try", how="crash")
    status = rig.app_status("ops")
    assert (crashed.is_error, status["state"]) == (True, "degraded")
    assert "the tool try failed: ConnectionError" in status["detail"]
    assert "(test_tools.py, line " in status["detail"]
    assert "2 times" in status["detail"]
    assert "hunter2" not in crashed.text + status["detail"] + rig.log()


async def test_a_tool_that_blocks_holds_up_neither_the_hub_nor_the_app(rig, chat, app, released):
    @app.tool
    async def stuck():
        released.wait()

    @app.tool
    async def quick():
        return "fine"

    rig.add(app)
    host = await rig.session("chat")
    calling = asyncio.create_task(host.call("stuck"))
    await chat.say("hello")
    await host.next_event()
    assert (await host.call("quick")).text == "fine"
    assert "the tool stuck blocks the app's event loop" in rig.app_status("ops")["detail"]
    await rig.clock.advance(31)
    assert "the tool stuck of the app ops did not finish in 30 s, and blocks" in (await calling).text


async def test_a_plain_function_may_block_and_async_ones_share_a_loop(rig, chat, app):
    loops = set()

    @app.tool
    def slow():
        time.sleep(1.5)

    @app.tool
    async def note():
        loops.add(asyncio.get_running_loop())

    rig.add(app)
    host = await rig.session("chat")
    await host.call("note")
    await asyncio.gather(host.call("slow"), host.call("note"))
    assert len(loops - {asyncio.get_running_loop()}) == 1
    assert rig.app_status("ops")["state"] == "running"


@pytest.fixture
def where(rig, chat, app):
    @app.tool(read_only=True)
    async def where(ctx):
        await ctx.reply("Looking *now*.")
        return [ctx.session, ctx.project, str(ctx.folder), ctx.chat_id, ctx.sender, ctx.user]

    rig.add(app)


@pytest.mark.parametrize("hooks", [True, False])
async def test_the_context_names_the_session_the_project_and_the_chat(rig, chat, where, hooks):
    host = await rig.session("chat", name="api", hooks=hooks)
    await chat.say("where are you?", "2")
    await host.next_event()
    await host.call("inbox")
    result = await host.call("where")
    assert json.loads(result.text) == ["api", "project", str(rig.project), "chat:2", "2", "user2"]
    await chat.shown("Looking *now*.", "2")
    if hooks:
        await host.hook("Stop", last_assistant_message="In api.")
        await chat.shown("In api.", "2")


async def test_a_turn_that_was_typed_at_the_terminal_stays_there(rig, chat, where, hooked):
    await hooked.hook("UserPromptSubmit", prompt="and something private")
    await hooked.hook("PostToolBatch")
    said, facts = (await hooked.call("where")).text.split("\n")
    assert (said, json.loads(facts)[3:]) == ("Looking *now*.", ["", "", ""])
    assert not [text for text in chat.texts() if "Looking" in text]


async def test_a_turn_with_two_chats_replies_to_neither(rig, chat, where):
    rig.write_access("chat", allowFrom=["1", "2"], groups={"room1": {"requireMention": False}})
    host = await rig.session("chat")
    await chat.say("one", "1")
    await chat.say("two", "2", room=Room("room1"))
    await until(lambda: len(host.events) == 2)
    await host.call("inbox")
    assert (await host.call("where")).text.startswith("Looking *now*.\n")


async def test_an_alerts_tool_replies_where_the_alert_is_answered(rig, chat, where):
    host = await rig.session("chat", hooks=True)
    assert (await rig.cli("send", "the disk is full", "--reply-to", "chat:1")).code == 0
    await host.next_event()
    await host.call("inbox")
    assert json.loads((await host.call("where")).text)[3] == "chat:1"


async def test_a_reply_with_no_chat_is_masked_and_outlives_an_error(rig, chat, app):
    @app.tool
    async def migrate(ctx):
        await ctx.reply("Step 1 ran on postgres://ops:hunter2hunter2@db")
        raise Rejected("step 2 was refused")

    rig.add(app)
    result = await (await rig.session("chat")).call("migrate")
    assert result.text == "migrate failed: Step 1 ran on postgres://ops:[REDACTED]@db\nstep 2 was refused"


async def test_aliases_strict_models_and_a_context_of_any_type(rig, chat, app):
    class Strict(BaseModel, strict=True):
        since: date

    @app.tool
    def count(ctx: Any, window: Strict, size: int = Field(3, alias="number")):
        return [ctx.project, window.since, size]

    rig.add(app)
    host = await rig.session("chat")
    assert (await host.call("count", window={"since": "2026-03-01"}, number=4)).text == '["project","2026-03-01",4]'


async def test_an_error_in_a_task_that_nobody_awaits_is_shown_and_masked(rig, chat, app):
    async def stray():
        raise ConnectionError("postgres://ops:hunter2hunter2@db refused")

    @app.tool
    async def start():
        asyncio.create_task(stray())  # noqa: RUF006

    rig.add(app)
    await (await rig.session("chat")).call("start")
    await until(lambda: "a task that a handler started failed: ConnectionError" in rig.app_status("ops")["detail"])
    assert "hunter2" not in rig.log()
