"""`channelkit start` and the server, in the real client. Its channel is off, so it drops every push."""

import asyncio
import json

import pytest

from channelkit.claude.client import DEVELOPMENT_FLAG
from channelkit.testing import until
from tests.real_client.client import BINARY, CHANNELKIT
from tests.real_client.model import LAST_WORDS, use
from tests.support.webhook_client import TOKENS, WebhookClient


async def test_it_negotiates_reads_the_inbox_replies_and_leaves_nothing_behind(client, rig, model, webhook):
    answered = {}

    async def list_inbox():
        await webhook.up()
        answered["id"] = await webhook.send("build failed on main")
        assert len(client.connectors()) == 1
        return listing

    async def read_and_reply():
        reading["input"]["event_id"], reply["input"]["chat_id"] = answered["id"], f"webhook:{answered['id']}"
        return [reading, reply]

    listing, reading, reply = (
        use("mcp__webhook__inbox"),
        use("mcp__webhook__inbox"),
        use("mcp__webhook__reply", text="Fixed."),
    )
    model.script(client.idle_until_connected, list_inbox, read_and_reply)
    done = await client.start("--", "-p", "go")

    assert done.out == f"{LAST_WORDS}\n"
    assert '"negotiatedProtocolVersion":"2025-11-25"' in client.debug_log()
    assert "call the reply tool with the event's chat_id" in model.context()
    assert [tool["name"] for tool in model.requests[1]["tools"] if "mcp__" in tool["name"]] == ["mcp__webhook__reply"]
    assert f"{answered['id']} stored" in model.result(listing)[0]
    assert "build failed on main" in model.result(reading)[0]
    assert (await webhook.get(f"/events/{answered['id']}"))[1] == {
        "event_id": answered["id"],
        "state": "answered",
        "outcome": "answered",
        "replies": [{"text": "Fixed."}],
        "done": True,
        "answer": "Fixed.",
        "failure": None,
        "why": "",
    }
    assert client.connectors() == []
    await until(lambda: rig.status()["sessions"] == [])


async def test_events_that_it_drops_stay_retrievable(client, rig, model, webhook):
    await rig.start("webhook")
    terminal = await client.terminal(CHANNELKIT, "start", "--name", "desk", "--")
    fetched, left = await webhook.send("first alert"), await webhook.send("second alert")
    await until(lambda: [event.state for event in rig.events()] == ["pushed", "pushed"])
    await rig.skip_until(lambda: rig.status()["sessions"][0]["state"] == "unresponsive", 10)
    assert "Channel notifications skipped" in client.debug_log()

    model.script(listing := use("mcp__webhook__inbox"), use("mcp__webhook__inbox", event_id=fetched))
    await terminal.submit("anything new?")
    await terminal.shows(LAST_WORDS)
    assert "alert" not in json.dumps(model.requests[0]["messages"][0])
    assert f"{left} pushed" in model.result(listing)[0]
    assert [(each["name"], each["hooks"]) for each in rig.status()["sessions"]] == [("desk", True)]

    await terminal.submit("/exit")
    await until(lambda: not client.connectors())
    await until(lambda: [event.state for event in rig.events()] == ["seen", "stored"])
    event = await (await rig.session("webhook")).next_event()
    assert (event.event_id, event.content, event.meta["redelivered"]) == (left, "second alert", "true")


async def test_a_killed_client_leaves_no_connector(client, rig, webhook):
    await rig.start("webhook")
    terminal = await client.terminal(CHANNELKIT, "start", "--")
    await until(lambda: rig.status()["sessions"])
    (connector,) = client.connectors()
    assert connector.ppid() == terminal.process.pid
    terminal.process.kill()
    await until(lambda: not client.connectors() and not rig.status()["sessions"])


async def test_the_session_goes_on_when_the_hub_is_killed_in_a_turn(client, rig, model, webhook):
    async def kill_hub():
        await webhook.up()
        await webhook.send("before the crash")
        await rig.kill_hub()
        return listing

    listing = use("mcp__webhook__inbox")
    model.script(client.idle_until_connected, kill_hub)
    await client.start("--", "-p", "go")
    assert "before the crash" in model.result(listing)[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], f"without {DEVELOPMENT_FLAG} server:webhook"),
        ([DEVELOPMENT_FLAG, "server:other"], f"without {DEVELOPMENT_FLAG} server:webhook"),
        (["-p", "go", DEVELOPMENT_FLAG, "server:webhook"], "print mode"),
        (["go", DEVELOPMENT_FLAG, "server:webhook"], "print mode"),
    ],
    ids=["no flag", "another server's flag", "print mode", "output is not a terminal"],
)
async def test_a_session_without_its_channel_is_not_enabled(client, rig, model, webhook, arguments, cause):
    await rig.start("webhook")
    await webhook.send("alpha")
    await client.claude("mcp", "add", "webhook", "--", CHANNELKIT, "serve", "webhook", "--server", "webhook")
    if "go" in arguments:
        model.script(asyncio.Event().wait)
        await client.spawn(BINARY, *arguments)
    else:
        await client.terminal(BINARY, *arguments)
    (session,) = await until(lambda: rig.status()["sessions"])
    assert (session["state"], cause in session["detail"]) == ("not_enabled", True)
    await rig.clock.advance(5)
    assert [event.state for event in rig.events()] == ["stored"]


async def test_start_twice_keeps_one_entry_and_the_users_arguments(client, rig, model, webhook):
    await client.claude("mcp", "add", "webhook", "-e", "MINE=kept", "--", CHANNELKIT, "serve", "webhook")
    await client.start("--", "-p", "remember the word gannet")

    hook = {"type": "command", "command": "touch their-hook-ran"}
    theirs = {"permissions": {"allow": ["Bash(touch allowed)"]}, "hooks": {"Stop": [{"hooks": [hook]}]}}
    (rig.project / "mine.json").write_text(json.dumps(theirs))
    model.script(client.idle_until_connected, use("Bash", command="touch allowed"))
    model.script(listing := use("mcp__webhook__inbox"))
    await until(lambda: not rig.status()["sessions"])
    rig.configure(fakechat={})
    await client.start("--", "again", "-p", "--continue", "--settings", "mine.json")

    assert "gannet" in model.context()
    assert model.result(listing)[1] is False
    assert {path.name for path in rig.project.iterdir()} == {"mine.json", "allowed", "their-hook-ran"}
    ((name, entry),) = client.local_servers().items()
    assert (name, entry["env"]) == ("webhook", {"MINE": "kept"})
    assert entry["args"] == ["serve", "webhook", "fakechat", "--server", "webhook"]


async def test_start_in_a_worktree_finds_the_repositorys_servers(client, rig, webhook):
    git, worktree = (
        [client.bin / "git", "-c", "user.name=t", "-c", "user.email=t@example.com"],
        rig.project.parent / "w",
    )
    for arguments in (["init"], ["commit", "--allow-empty", "-m", "first"], ["worktree", "add", worktree]):
        await client.run(*git, *arguments)
    await client.claude("mcp", "add", "webhook", "--", "bun", "webhook.ts")
    (worktree / "src").mkdir()
    refused = await client.spawn(CHANNELKIT, "start", "--", "-p", "go", cwd=worktree / "src")
    assert b"another MCP server named webhook" in (await refused.communicate())[1]
    assert client.local_servers()["webhook"]["command"] == "bun"


@pytest.mark.parametrize("folder", ["home/.claude", "state (old) [1]*"])
async def test_claude_can_read_attachments_but_not_our_secrets(client, rig, model, http, folder):
    rig.env["CLAUDE_CONFIG_DIR"] = str(rig.project.parent / folder)
    WebhookClient(rig, http)
    env_file, access = (rig.bridge_folder("telegram") / name for name in (".env", "access.json"))
    env_file.write_text("TELEGRAM_BOT_TOKEN=1:made-up-token")
    (rig.home / "inbox").mkdir()
    (attachment := rig.home / "inbox/note.txt").write_text("a note")
    (rig.project / "link").symlink_to(rig.home / "config.toml")
    forbidden = [
        *(use("Read", file_path=str(path)) for path in (rig.home / "config.toml", env_file, rig.project / "link")),
        use("Bash", command=f"cat '{env_file}'"),
        use("Write", file_path=str(access), content='{"allowFrom": ["666"]}'),
    ]
    search = use("Grep", pattern="token", path=str(rig.home.parent), output_mode="content")
    model.script(*forbidden, search)
    await client.start("--", "-p", "go", "--allowedTools", "Read,Write,Bash,Grep")
    for call in forbidden:
        assert "denied" in model.result(call)[0], call
    assert TOKENS["me"] not in model.context()
    assert "made-up-token" not in model.context()
    assert not access.exists()

    model.script(reading := use("Read", file_path=str(attachment)))
    await client.start("--", "-p", "go")
    assert "a note" in model.result(reading)[0]
