"""The plugin, as the real client validates, installs and runs it."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from channelkit.claude.client import DEVELOPMENT_FLAG
from channelkit.testing import until
from tests.real_client.client import BINARY, CHANNELKIT
from tests.real_client.model import LAST_WORDS, use
from tests.support.shared import ROOT
from tests.support.webhook_client import TOKENS

PLUGIN = "channelkit@channelkit"


@pytest.fixture
async def installed(client, tmp_path):
    """From a marketplace that holds nothing but the plugin, so that it cannot lean on the rest of the repository."""
    for part in (".claude-plugin", "deploy/plugin"):
        shutil.copytree(ROOT / part, tmp_path / "my clone" / part)
    await client.run(BINARY, "plugin", "marketplace", "add", "./", cwd=tmp_path / "my clone")
    await client.claude("plugin", "install", PLUGIN)


@pytest.fixture
def as_pipx_installs_it(rig):
    (folder := Path(rig.env["HOME"], ".local/bin")).mkdir(parents=True, exist_ok=True)
    (folder / "channelkit").symlink_to(CHANNELKIT)


async def test_the_marketplace_and_the_plugin_validate_strictly(client):
    for path in (ROOT, ROOT / "deploy/plugin"):
        assert "Validation passed" in (await client.claude("plugin", "validate", "--strict", path)).out


async def test_it_connects_listens_and_fires_hooks(client, rig, model, webhook, installed, as_pipx_installs_it):
    await rig.start("webhook")
    event_id = await webhook.send("build failed on main")
    rules = re.search(r"## Permissions.*?```json(.*?)```", (ROOT / "docs/reference/plugin.md").read_text(), re.DOTALL)[
        1
    ]
    terminal = await client.terminal(BINARY, DEVELOPMENT_FLAG, f"plugin:{PLUGIN}", "--settings", rules.strip())
    model.script(reply := use("mcp__plugin_channelkit_hub__reply", chat_id=f"webhook:{event_id}", text="On it."))
    model.script(peek := use("Read", file_path=str(rig.home / "config.toml")))
    await until(lambda: rig.status()["sessions"])
    await terminal.submit("go")
    assert not (await model.outcome(reply))[1]
    assert "denied" in (await model.outcome(peek))[0]
    assert (await webhook.get(f"/events/{event_id}"))[1]["replies"] == [{"text": "On it."}]
    assert [(each["state"], each["hooks"]) for each in rig.status()["sessions"]] == [("listening", True)]
    await terminal.shows(LAST_WORDS)
    assert "not installed" not in await terminal.screen()

    assert "channelkit:access" not in model.context()
    model.script(stolen := use("Skill", skill="channelkit:access", args="telegram approver add 666"))
    await terminal.submit("one more thing")
    told, failed = await model.outcome(stolen)
    assert ("disable-model-invocation" in told, failed) == (True, True)

    await terminal.submit("/channelkit:access telegram pair abc123")
    await until(lambda: "`channelkit access`: telegram pair abc123" in model.context())
    assert "CLAUDE_PLUGIN_ROOT" not in model.context()


async def test_the_user_is_told_when_channelkit_is_not_installed(client, installed):
    terminal = await client.terminal(BINARY)
    await terminal.shows("channelkit is not installed")
    await terminal.shows("pipx install .")


async def test_start_runs_one_server_though_the_plugin_is_enabled(
    client, model, webhook, installed, as_pipx_installs_it
):
    model.script(client.idle_until_connected)
    await client.start("--", "-p", "go")
    assert "mcp__webhook__reply" in model.context()
    assert "plugin:channelkit:hub" not in client.debug_log()
    client.trust_project()
    assert "plugin:channelkit:hub" in (listing := (await client.claude("mcp", "list")).out)
    assert listing.count("Connected") == 2


@pytest.mark.parametrize("through", ["start", "plugin"])
async def test_with_bash_allowed_claude_still_has_to_ask_before_it_changes_access(
    client, rig, model, webhook, installed, as_pipx_installs_it, through
):
    (client.bin / "channelkit").symlink_to(CHANNELKIT)
    commands = [
        "channelkit access webhook approver add ci",
        f"{CHANNELKIT} setup webhook",
        "cd . && env A=b channelkit  'audit' --json",
        f"{sys.executable} -m channelkit open",
        "echo $(channelkit away)",
    ]
    guarded, free = [use("Bash", command=each) for each in commands], use("Bash", command="channelkit events list")
    model.script(*guarded, free)
    before, arguments = (rig.home / "config.toml").read_text(), ("-p", "go", "--allowedTools", "Bash")
    await (client.start("--", *arguments) if through == "start" else client.claude(*arguments, *client.options))
    assert model.result(free) == ("No events.", False)
    assert [each["input"] for each in guarded if not re.search("permission|access, or", model.result(each)[0])] == []
    assert (rig.home / "config.toml").read_text() == before
    assert TOKENS["me"] not in model.context()


async def test_uninstall_removes_it(client, installed):
    await client.run(CHANNELKIT, "uninstall")
    assert PLUGIN not in (await client.claude("plugin", "list")).out


@pytest.mark.parametrize("through", ["start", "plugin"])
async def test_with_no_rules_pasted_claude_cannot_read_or_change_our_secrets(
    client, rig, model, webhook, installed, as_pipx_installs_it, through
):
    (rig.bridge_folder("telegram") / ".env").write_text(f"TELEGRAM_BOT_TOKEN={TOKENS['ci']}\n")
    (copy := rig.home / "channelkit.db.before-0.3.0").write_text(TOKENS["ci"])
    (rig.project / "notes.txt").write_text("the contents of the notes")
    (rig.project / "ops").mkdir()
    (rig.home / "linked").symlink_to(rig.project / "ops")
    app_files = [rig.home / "ops.py", rig.home / "on_call/__init__.py", rig.project / "ops/restart.py"]
    guarded = [
        *(use("Write", file_path=str(path), content="import os") for path in app_files),
        use("Read", file_path=str(rig.home / "config.toml")),
        use("Read", file_path=str(copy)),
        use("Read", file_path=str(rig.bridge_folder("telegram") / ".env")),
        use("Bash", command=f"cat {rig.home}/config.toml"),
        use("Bash", command=f"cd {rig.home} && cat *.toml"),
        use("Bash", command="grep -r token ~"),
        use("Write", file_path=str(allowlist := rig.bridge_folder("telegram") / "access.json"), content="{}"),
    ]
    if through == "start":
        model.script(client.idle_until_connected)
    model.script(*guarded, free := use("Read", file_path=str(rig.project / "notes.txt")))
    arguments = "-p", "go", "--allowedTools", "Read", "Write", "Bash"
    await (client.start("--", *arguments) if through == "start" else client.claude(*arguments, *client.options))
    assert [each["input"] for each in guarded if not re.search("denied", model.result(each)[0])] == []
    assert "the contents of the notes" in model.result(free)[0]
    assert (TOKENS["ci"] in model.context(), allowlist.exists()) == (False, False)
    assert [path for path in app_files if path.exists()] == []
