"""Away mode, and the commands around `start`, on the real client."""

import json

from aiohttp import web

from channelkit.testing import until
from tests.real_client.client import CHANNELKIT, PATIENCE_S
from tests.real_client.desk import PROCEED
from tests.real_client.model import say, use
from tests.support.webhook_client import TOKENS


async def turn(desk, model, *steps):
    ended = sum(event == "Stop" and output is not None for event, output in desk.hooks())
    model.script(*steps)
    await desk.terminal.submit(f"task {ended}")
    await until(lambda: sum(e == "Stop" and output is not None for e, output in desk.hooks()) > ended, PATIENCE_S)


async def test_a_typed_turn_reaches_the_page_only_between_away_and_back(rig, model, desk):
    await desk.write("/away")
    await until(lambda: desk.notifications("claude/channel"))
    await rig.clock.advance(10)
    await desk.page_shows("seems to be off")
    await turn(desk, model, say("Private, since the channel is off."))
    assert {output for _, output in desk.hooks()} == {""}
    await desk.write("/back")
    await desk.page_shows("Away mode is off")

    desk.add_permission_requests()
    model.script(use("Bash", command="touch made"), say("Private, before away."))
    await desk.terminal.submit("go")
    await desk.page_shows("touch made")
    await desk.write("/status")
    await desk.page_shows("waiting for an answer to")
    await desk.terminal.answer(PROCEED, "Enter")
    await until(lambda: desk.hooks().count(("Stop", "")) == 2, PATIENCE_S)

    assert "fakechat:web" in (await rig.cli("away")).out
    await turn(desk, model, say("The result."))
    await desk.page_shows("The result.")
    await desk.terminal.shows("Away mode is on")
    error = {"type": "error", "error": {"type": "billing_error", "message": "Your credit balance is too low"}}
    model.script(web.json_response(error, status=400))
    await desk.terminal.submit("fail")
    await desk.page_shows("Claude stopped before it finished")
    assert "Away mode" not in model.context()

    await rig.cli("back")
    await turn(desk, model, say("Private, after back."))
    await desk.write("/help")
    await desk.page_shows("/diff")
    assert "Private" not in str(desk.messages)


async def test_the_tokens_can_be_read_and_doctor_knows_the_sessions_switches(client, rig, webhook):
    await rig.start("webhook")
    terminal = await client.terminal(CHANNELKIT, "start", "--")
    assert all(each in terminal.welcome for each in (TOKENS["ci"], "NONESSENTIAL_TRAFFIC is set", "channelkit open"))
    await until(lambda: rig.status()["sessions"], PATIENCE_S)
    del rig.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]
    said = (await rig.cli("doctor")).out
    rig.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    assert "NONESSENTIAL_TRAFFIC is set in the session project" in said


async def test_doctor_agrees_with_the_client_on_an_entry_that_awaits_approval(client, rig, webhook):
    await client.claude("mcp", "add", "--scope", "project", "webhook", "--", CHANNELKIT, "serve", "webhook")
    client.trust_project()

    async def is_pending():
        listed, checked = await client.claude("mcp", "list"), await rig.cli("doctor")
        return "pending approval" in listed.out.lower(), "pending approval" in checked.out

    assert await is_pending() == (True, True)
    (rig.project / ".claude").mkdir(exist_ok=True)
    (rig.project / ".claude/settings.local.json").write_text(json.dumps({"enabledMcpjsonServers": ["webhook"]}))
    assert await is_pending() == (False, False)


async def test_uninstall_removes_our_servers_from_every_project_and_no_other(client, rig, webhook, tmp_path):
    (other := tmp_path / "other project").mkdir()
    for folder in (rig.project, other):
        await client.start("--", "-p", "go", cwd=folder)
    await client.claude("mcp", "add", "--scope", "user", "everywhere", "--", CHANNELKIT, "serve")
    await client.claude("mcp", "add", "theirs", "--", "cat")
    await client.claude("mcp", "add", "second", f"--env=CHANNELKIT_HOME={other}", "--", CHANNELKIT, "serve")
    assert (await client.run(CHANNELKIT, "uninstall")).out.count("Ran ") == 3
    assert sorted(client.local_servers()) == ["second", "theirs"]
