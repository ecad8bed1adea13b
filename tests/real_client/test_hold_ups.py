"""What the real client shows of a turn that is held up, or that goes on where no hook of the main thread says so."""

import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from aiohttp import web

from channelkit.testing import until
from tests.real_client.desk import PROCEED, Desk
from tests.real_client.model import say, use
from tests.support.steps import rejoined


async def open_desk(client, http, **settings):
    """With these among the project's settings."""
    (folder := client.rig.project / ".claude").mkdir()
    (folder / "settings.local.json").write_text(json.dumps(settings))
    desk = Desk(client)
    await desk.open(http)
    return desk


@pytest.fixture
def folder_on_disk():
    """The sandbox has a /dev of its own, which hides the tests' usual folder and so its programs and sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield folder


def doing(rig):
    return rig.status()["sessions"][0]["doing"]


async def test_the_chat_is_told_of_an_mcp_servers_question(client, rig, model, http):
    await client.claude("mcp", "add", "jira", "--", sys.executable, Path(__file__).with_name("asking_server.py"))
    desk = await open_desk(client, http, permissions={"allow": ["mcp__jira__file_ticket"]})
    may_end = asyncio.Event()

    async def last_step():
        await may_end.wait()
        return say("It is filed.")

    model.script(use("mcp__jira__file_ticket"), last_step)
    await desk.type_in_push("file a ticket")
    assert "Which board?" in (await desk.page_shows("an answer to the MCP server jira"))["text"]
    assert doing(rig).startswith("waiting at the terminal")
    await desk.terminal.answer("Which board?", "Enter")
    await until(lambda: doing(rig) == "in a turn")
    may_end.set()
    await desk.page_shows("It is filed.")
    await desk.close()


@pytest.mark.skipif(not (shutil.which("bwrap") and shutil.which("socat")), reason="the sandbox needs bwrap and socat")
async def test_the_chat_is_told_of_the_sandboxs_network_question(client, rig, model, http, folder_on_disk):
    """The namespace has only loopback, so the command could reach nothing even if it were allowed to.

    This client refuses the connection, lets the turn end, and only then asks.
    """
    rig.env |= {"PATH": f"{rig.env['PATH']}:/usr/bin", "TMPDIR": folder_on_disk}
    desk = await open_desk(client, http, sandbox={"enabled": True, "autoAllowBashIfSandboxed": True})
    model.script(use("Bash", command="curl -sS http://packages.invalid/"))
    await desk.type_in_push("install it")
    await desk.page_shows("A sandboxed command needs network access")
    await desk.terminal.shows("packages.invalid")
    await desk.close()


async def test_a_subagents_failed_request_does_not_lose_the_answer(rig, model, desk):
    async def either_conversation():
        if "the subtask" in json.dumps(model.requests[-1]["messages"][0]):
            error = {"type": "invalid_request_error", "message": "This request is malformed."}
            return web.json_response({"type": "error", "error": error}, status=400)
        await until(lambda: ("StopFailure", "") in desk.hooks())
        return say("I did it myself.")

    model.script(use("Agent", description="Helper", prompt="the subtask"), *[either_conversation] * 8)
    await desk.type_in_push("how is the build?")
    await desk.page_shows("I did it myself.")
    assert "stopped before" not in str(desk.said())
    await until(lambda: rig.events()[0].outcome == "answered")


async def test_a_prompt_that_is_denied_while_the_hub_is_down_does_not_come_back(rig, model, desk):
    desk.add_permission_requests()
    model.script(use("Bash", command="touch made"))
    await desk.terminal.submit("go")
    await desk.page_shows("touch made")
    await rig.stop()
    await desk.terminal.answer(PROCEED, "Escape")
    transcripts = Path(rig.env["HOME"], ".claude/projects")
    await until(lambda: any("Request interrupted" in each.read_text() for each in transcripts.glob("*/*.jsonl")))
    await rig.start("fakechat")
    await rejoined(rig)
    await until(lambda: not rig.status()["open_prompts"])
    [record] = json.loads((await rig.cli("audit", "--json")).out)
    assert (record["actor"], record["outcome"]) == ("terminal", "denied or interrupted at the terminal")


async def test_diff_shows_an_edit_in_the_worktree_that_claude_entered(client, rig, model, http):
    (rig.project / "a.py").write_text("one\n")
    for arguments in (
        ["init"],
        ["add", "a.py"],
        ["-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "-mx"],
    ):
        subprocess.run([shutil.which("git"), *arguments], cwd=rig.project, env=rig.env, check=True, capture_output=True)
    desk = await open_desk(client, http, permissions={"allow": ["EnterWorktree", "Bash(sed *)", "Edit"]})
    model.script(use("EnterWorktree", name="fix"), use("Bash", command="sed -i s/one/ONE/ a.py"), say("Edited."))
    await desk.type_in_push("fix it in a worktree")
    await desk.page_shows("Edited.")
    await desk.write("/diff")
    assert "a.py  +1 −1" in (await desk.page_shows("in the worktree fix"))["text"]
    await desk.close()
