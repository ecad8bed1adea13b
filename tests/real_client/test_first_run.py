"""`channelkit setup`, and then a plain `claude` with the flag, in the real client. Its channel is off."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from channelkit.claude.client import DEVELOPMENT_FLAG
from channelkit.cli import registrations
from channelkit.testing import until
from tests.real_client.client import BINARY, CHANNELKIT, PATIENCE_S
from tests.real_client.desk import PROCEED
from tests.real_client.model import LAST_WORDS, say, use

THEIRS = {"permissions": {"allow": ["Bash(touch mine)"]}}


@pytest.fixture
def file(rig):
    (rig.project / ".claude").mkdir()
    (file := rig.project / ".claude/settings.local.json").write_text(json.dumps(THEIRS))
    return file


async def test_the_headline_has_hooks_and_rules_and_uninstall_undoes_it(client, rig, model, webhook, file):
    await rig.start("webhook")
    for _ in range(2):
        await client.run(CHANNELKIT, "setup", "--yes")
    assert list(client.local_servers()) == ["webhook"]
    terminal = await client.terminal(BINARY, DEVELOPMENT_FLAG, "server:webhook")
    event_id = await webhook.send("build failed on main")
    await until(lambda: [event.state for event in rig.events()] == ["pushed"], PATIENCE_S)

    model.script(
        use("mcp__webhook__inbox", event_id=event_id),
        use("mcp__webhook__reply", chat_id=f"webhook:{event_id}", text="Fixed."),
        secret := use("Read", file_path=str(rig.home / "config.toml")),
        use("Bash", command="touch mine"),
        use("Bash", command="touch made-by-claude"),
    )
    await terminal.submit("anything new?")
    await terminal.shows("touch made-by-claude")
    assert "error" not in (await terminal.screen()).lower().replace("error reading file", "")
    await terminal.answer(PROCEED, "2")  # "Don't ask again", so Claude Code may save the file too.
    await terminal.shows(LAST_WORDS)
    assert (await webhook.get(f"/events/{event_id}"))[1]["answer"] == "Fixed."
    assert (model.result(secret)[1], (rig.project / "mine").exists()) == (True, True)
    assert [(each["name"], each["hooks"]) for each in rig.status()["sessions"]] == [("project", True)]

    model.script(use("Bash", command="git tag v1"))
    await terminal.submit("tag it")
    await terminal.answer(PROCEED, "2")
    await until(lambda: "git tag" in file.read_text(), PATIENCE_S)
    await terminal.submit("/exit")
    await until(lambda: not client.connectors())
    await rig.stop()
    await client.run(CHANNELKIT, "uninstall")
    (mine, *added) = json.loads(file.read_text())["permissions"]["allow"]
    assert json.loads(file.read_text()) == {"permissions": {"allow": [mine, *added]}}
    assert (mine, [rule for rule in added if "git tag" not in rule and "touch" not in rule]) == ("Bash(touch mine)", [])
    assert client.local_servers() == {}


@pytest.mark.parametrize("folder", ["project/docs", "worktree"])
async def test_they_apply_in_a_subfolder_and_a_worktree(client, rig, model, webhook, folder):
    for arguments in (("init",), ("commit", "--allow-empty", "-m", "First"), ("worktree", "add", "../worktree")):
        identity = ("-c", "user.name=Ada", "-c", "user.email=ada@example.org")
        subprocess.run(["git", *identity, *arguments], cwd=rig.project, env=rig.env, capture_output=True, check=True)
    (place := rig.project.parent / folder).mkdir(exist_ok=True)
    await client.run(CHANNELKIT, "setup", "--yes", cwd=place)
    client.trust_project()
    has_hooks = []

    async def list_inbox():
        has_hooks.extend(each["hooks"] for each in rig.status()["sessions"])
        return listing

    listing = use("mcp__webhook__inbox")
    model.script(client.idle_until_connected, list_inbox)
    await client.run(BINARY, "-p", "go", *client.options, cwd=place)
    assert (has_hooks, model.result(listing)[1]) == ([True], False)


@pytest.mark.parametrize("repository", ["the home folder", "another user's"])
async def test_where_setup_says_that_they_apply_only_at_the_top_that_is_so(client, rig, model, webhook, repository):
    if repository == "the home folder":
        rig.project = Path(rig.env["HOME"])
    subprocess.run(["git", "init"], cwd=rig.project, env=rig.env, capture_output=True, check=True)
    if repository == "another user's":
        os.chown(rig.project / ".git", 1234, 1234)
    (rig.project / "docs").mkdir()
    assert "only when you start it in" in (await client.run(CHANNELKIT, "setup", "--yes")).err
    client.trust_project()
    has_hooks = []

    async def look():
        has_hooks.extend(each["hooks"] for each in rig.status()["sessions"])
        return say("Done.")

    for place in (rig.project, rig.project / "docs"):
        model.script(client.idle_until_connected, look)
        await client.run(BINARY, "-p", "go", *client.options, cwd=place)
        await until(lambda: not rig.status()["sessions"], PATIENCE_S)
    assert has_hooks == [True, False]


@pytest.mark.parametrize("secret", ["named by the entry", "named by the settings", "linked after the set-up"])
async def test_grep_finds_no_token_in_the_project(client, rig, model, webhook, secret):
    await rig.start("webhook")
    (folder := rig.project / "bot").mkdir()
    (folder / ".env").write_text("TELEGRAM_BOT_TOKEN=not-for-claude\n")
    (folder / "notes.txt").write_text("The TOKEN is elsewhere.\n")
    is_known = secret != "linked after the set-up"
    if is_known:  # An entry's variable wins over this one.
        named = folder if secret == "named by the settings" else rig.project / "unused"
        (rig.project / ".claude").mkdir()
        (rig.project / ".claude/settings.local.json").write_text(
            json.dumps({"env": {"TELEGRAM_STATE_DIR": str(named)}})
        )
    if secret == "named by the entry":
        rig.env["PLACE"] = str(rig.project)
        await client.claude("mcp", "add", "webhook", "--env=TELEGRAM_STATE_DIR=${PLACE}/bot", "--", CHANNELKIT, "serve")
    await client.run(CHANNELKIT, "setup", "--yes")
    if not is_known:
        (rig.home.parent / "telegram").mkdir()
        (rig.home.parent / "telegram/.env").symlink_to(folder / ".env")
    client.trust_project()
    search = use("Grep", pattern="TOKEN", output_mode="content")
    folders = set()

    async def note_folder_and_search():
        folders.update(each.environ().get("TELEGRAM_STATE_DIR") for each in client.connectors())
        return search

    model.script(client.idle_until_connected, note_folder_and_search)
    await client.run(BINARY, "-p", "go", *client.options, "--tools", "Bash,Grep")
    assert ("elsewhere" if is_known else "Access is denied") in model.result(search)[0]
    assert "not-for-claude" not in model.context()
    assert folders == {str(folder) if is_known else None}


async def test_a_token_in_the_servers_entry_cannot_be_read(client, rig, model, webhook):
    await client.claude("mcp", "add", "webhook", "--env=TELEGRAM_BOT_TOKEN=not-for-claude", "--", CHANNELKIT, "serve")
    await client.run(CHANNELKIT, "setup", "--yes")
    client.trust_project()
    account = registrations.account_file(rig.env)
    assert "not-for-claude" in account.read_text()
    model.script(reading := use("Read", file_path=str(account)), use("Bash", command=f"cat {account}"))
    await client.run(BINARY, "-p", "go", *client.options, "--allowedTools", "Read,Bash")
    assert ("denied" in model.result(reading)[0], "not-for-claude" in model.context()) == (True, False)


async def test_hooks_that_are_saved_and_also_passed_as_start_does_fire_once(client, rig, model, webhook):
    record = rig.project.parent / "pipe.jsonl"
    pipe = [sys.executable, Path(__file__).with_name("pipe.py"), record, rig.project / "no-switch"]
    await client.claude("mcp", "add", "webhook", "--", *pipe, CHANNELKIT, "serve", "webhook")
    await client.run(CHANNELKIT, "setup", "--yes")
    client.trust_project()
    model.script(client.idle_until_connected, use("Bash", command="echo again"))
    hooks = (await rig.cli("hooks", "--server", "webhook")).out
    await client.claude("-p", "go", "--settings", hooks, *client.options)
    calls = [json.loads(line)["params"]["arguments"] for line in record.read_text().splitlines() if '"_hook"' in line]
    assert [each["event"] for each in calls if "again" in each.get("tool_input", "")] == ["PreToolUse", "PostToolUse"]
