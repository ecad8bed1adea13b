"""An app's tools on the real client: in a terminal session, and in a task of each mode."""

import json
import shutil

import pytest

from channelkit import App
from channelkit.testing import until
from tests.real_client.client import CHANNELKIT, PATIENCE_S
from tests.real_client.desk import PROCEED
from tests.real_client.model import say, use
from tests.real_client.test_copies import fail, files, origin, place, tmp_path  # noqa: F401
from tests.real_client.test_workers import button, card, heard, write_rules

OPS = """
import channelkit

app = channelkit.App("ops")

@app.tool(read_only=True)
async def pods(namespace: str) -> str:
    "List the pods."
    return f"2 pods in {namespace}"

@app.tool
async def restart(service: str) -> str:
    "Restart a service."
    return f"restarted {service}"
"""


async def test_at_the_terminal_only_a_read_only_tool_needs_no_yes(client, rig, model, webhook):
    (rig.home / "ops.py").write_text(OPS)
    rig.configure(hub={"apps": ["ops:app"]})
    (rig.home.parents[1] / "settings.json").write_text(json.dumps({"permissions": {"allow": ["mcp__webhook"]}}))
    terminal = await client.terminal(CHANNELKIT, "start", "--")
    await until(lambda: rig.status()["sessions"], PATIENCE_S)
    calls = use("mcp__webhook__pods", namespace="prod"), use("mcp__webhook__restart", service="api")
    model.script(*calls)
    await terminal.submit("go")
    await terminal.shows(PROCEED)
    assert ("2 pods in prod" in model.result(calls[0])[0], model.result(calls[1])) == (True, None)
    await terminal.answer(PROCEED, "1")
    assert "restarted api" in (await model.outcome(calls[1]))[0]

    # The session still allows `pods`, which is now no longer read-only.
    (rig.home / "ops.py").write_text(OPS.replace("(read_only=True)", ""))
    await rig.kill_hub()
    await until(lambda: rig.status()["sessions"], PATIENCE_S)
    model.script(again := use("mcp__webhook__pods", namespace="again"))
    await terminal.submit("once more")
    assert "permission rules were made for" in (await model.outcome(again))[0]


@pytest.mark.skipif(not (shutil.which("bwrap") and shutil.which("socat")), reason="no sandbox is installed")
@pytest.mark.parametrize("mode", ["ask", "investigate", "fix"])
async def test_in_a_task_a_tool_prompts_unless_it_is_read_only_or_named(rig, place, origin, chat, model, mode):  # noqa: F811
    app = App("ops")

    @app.tool(read_only=True)
    async def where(ctx) -> list:
        await ctx.reply("Looking.")
        return [ctx.project, ctx.session, ctx.chat_id, await ctx.approve("Read the production logs?")]

    app.tool("named")(lambda: "ran unasked")
    app.tool("restart")(lambda: "restarted")
    rig.add(app)
    write_rules(rig.home.parents[1] / "settings.json", allow=["mcp__channelkit"])
    place.list(mode=mode, allow=["mcp__channelkit__named"])
    calls = [use(f"mcp__channelkit__{name}") for name in ("where", "named", "restart")]
    model.script(*calls, say("All done."))
    await fail(chat, origin.push("feature", {}))

    question = await card(chat)
    assert "Read the production logs?" in question.text
    await chat.tap(button(question, "Allow"))
    await model.outcome(calls[1])
    permission = (await until(lambda: [e for e in chat.open_cards() if "restart" in e.text], PATIENCE_S))[0]
    assert [each.label for each in permission.buttons] == ["Allow", "Deny"]
    assert model.result(calls[2]) is None
    await chat.tap(button(permission, "Allow"))
    await heard(chat, "All done.")
    results = [model.result(each)[0] for each in calls]
    assert '["api","api-t1","chat:1",true]' in results[0]
    assert ("ran unasked" in results[1], "restarted" in results[2]) == (True, True)
    assert any("Looking." in text for text in chat.texts())
