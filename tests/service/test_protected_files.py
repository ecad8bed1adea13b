"""Claude's tools are kept from our secrets: by rules, by the hub's hook, and by a hook under the plugin."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from channelkit.claude import permissions
from channelkit.config.config_file import ConfigFile
from tests.support.shared import ROOT
from tests.support.workplace import Workplace

STATE = "~/.claude/channels/channelkit"


@pytest.fixture
def place(rig):
    (place := Workplace(rig)).list()
    return place


def guard(rig, tool, **tool_input):
    """Run the plugin's hook as Claude Code does, and return its decision, if it makes one."""
    call = json.dumps({"tool_name": tool, "tool_input": tool_input, "cwd": str(rig.project)})
    command = ["/bin/sh", ROOT / "deploy/plugin/scripts/guard.sh"]
    done = subprocess.run(command, input=call, env=rig.env, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] if done.stdout else None


@pytest.fixture
def installed(rig):
    Path(rig.env["PATH"], "channelkit").symlink_to(Path(sys.executable).with_name("channelkit"))


async def test_each_rule_is_there(rig, place):
    rules = permissions.rules("webhook", [], ConfigFile(rig.home), rig.env, [Path("/sign-in.json")])
    names = "discord", "fakechat", "github", "imessage", "nats", "slack", "telegram", "webhook"
    bridges = [rig.home.parent / name for name in names]
    secrets = [
        *(rig.home / name for name in ("config.toml", "channelkit.db*", "run/**", "standalone/*/channelkit.db*")),
        *(folder / name for folder in bridges for name in (".env", "private/**")),
        place.env_file,
        "/sign-in.json",
    ]
    assert set(rules["deny"]) == {
        *(f"{tool}(/{path})" for tool in ("Read", "Edit") for path in secrets),
        *(f"Edit(/{folder}/access.json)" for folder in bridges),
        f"Edit(/{rig.home}/**/*.py)",
    }
    commands = ["access", "setup", "start", "demo", "away", "open", "audit", "uninstall", "resume", "tasks"]
    assert set(rules["ask"]) == {f"Bash(*channelkit* {command}*)" for command in commands}
    tools = ["reply", "edit_message", "react", "download_attachment", "fetch_messages", "inbox"]
    assert set(rules["allow"]) == {f"Read(/{rig.home}/inbox/**)", *(f"mcp__webhook__{tool}" for tool in tools)}


@pytest.mark.parametrize(
    ("tool", "tool_input", "is_denied"),
    [
        ("Read", {"file_path": f"{STATE}/config.toml"}, True),
        ("Read", {"file_path": f"{STATE}/channelkit.db-wal"}, True),
        ("Read", {"file_path": f"{STATE}/channelkit.db.before-0.3.0"}, True),
        ("Read", {"file_path": f"{STATE}/standalone/mine/channelkit.db"}, True),
        ("Read", {"file_path": f"{STATE}/run/settings-1.json"}, True),
        ("Read", {"file_path": "../home/.claude/channels/telegram/.env"}, True),
        ("Read", {"file_path": "../elsewhere/.env"}, True),
        ("Read", {"file_path": "~/.claude/channels/matrix/private/keys.db"}, True),
        ("Read", {"file_path": "../worker.env"}, True),
        ("Read", {"file_path": "link"}, True),
        ("Read", {"file_path": "hard-link"}, True),
        ("Write", {"file_path": "~/.claude/channels/telegram/access.json"}, True),
        ("NotebookEdit", {"notebook_path": f"{STATE}/config.toml"}, True),
        ("Write", {"file_path": f"{STATE}/ops.py"}, True),
        ("Edit", {"file_path": f"{STATE}/ops/deploys/restart.py"}, True),
        ("Grep", {"pattern": "token", "path": "~/.claude"}, True),
        ("Bash", {"command": 'ls; cat "$HOME/.claude/channels/channelkit/config.toml" | head'}, True),
        ("Bash", {"command": f"cd {STATE} && cat config.toml"}, True),
        ("Bash", {"command": f"cat {STATE}/*.toml"}, True),
        ("Bash", {"command": "grep -n token -R ~/.claude/channels"}, True),
        ("Bash", {"command": "cd; rg token"}, True),
        ("Bash", {"command": "grep -r token . | grep -v error; ls ~/* ~/.claude"}, False),
        ("Read", {"file_path": "~/.claude/channels/telegram/access.json"}, False),
        ("Read", {"file_path": f"{STATE}/inbox/1-config.toml"}, False),
        ("Read", {"file_path": "config.toml"}, False),
        ("Read", {"file_path": f"{STATE}/ops.py"}, False),
        ("Write", {"file_path": "ops.py"}, False),
        ("Grep", {"pattern": "token"}, False),
        ("Bash", {"command": f"tail {STATE}/logs/hub.log config.toml ~"}, False),
    ],
)
async def test_the_plugins_hook_denies_what_the_rules_deny(rig, place, installed, tool, tool_input, is_denied):
    rig.env["SLACK_STATE_DIR"] = str(rig.project.parent / "elsewhere")
    (rig.project / "link").symlink_to(rig.home / "config.toml")
    (rig.project / "hard-link").hardlink_to(rig.home / "config.toml")
    assert guard(rig, tool, **tool_input) == ("deny" if is_denied else None)


@pytest.mark.parametrize(
    ("tool", "tool_input", "is_denied"),
    [
        ("Read", {"file_path": "../worker.env"}, True),
        ("Grep", {"pattern": "KEY", "path": ".."}, True),
        ("Edit", {"file_path": "ops.py"}, True),
        ("Read", {"file_path": "ops.py"}, False),
        ("Grep", {"pattern": "KEY", "path": f"{STATE}/config.toml"}, True),
        ("Grep", {"pattern": "KEY"}, False),
        ("Grep", {"pattern": "KEY", "path": "~/.claude"}, False),  # The rules make it skip the secrets there.
        ("Write", {"file_path": "notes.py"}, False),
    ],
)
async def test_the_hub_denies_files_that_were_added_after_the_rules_were_made(rig, chat, tool, tool_input, is_denied):
    host = await session_with_todays_rules(rig)
    Workplace(rig).list()
    (rig.home / "ops.py").symlink_to(rig.project / "ops.py")
    output = await host.hook("PreToolUse", tool_name=tool, tool_input=tool_input, cwd=str(rig.project))
    assert (output and output["hookSpecificOutput"]["permissionDecision"]) == ("deny" if is_denied else None)


async def session_with_todays_rules(rig, **more_env):
    rules = permissions.rules("channelkit", [], ConfigFile(rig.home), rig.env)
    env = {permissions.DENIED_VARIABLE: permissions.denied_files(rules["deny"]), **more_env}
    return await rig.session("chat", hooks=True, transcript=False, env=env)


async def search(host, folder):
    output = await host.hook("PreToolUse", tool_name="Grep", tool_input={"pattern": "TOKEN", "path": str(folder)})
    return output and output["hookSpecificOutput"]["permissionDecision"]


async def test_the_hub_denies_a_search_of_a_bridges_folder_that_the_rules_do_not_name(rig, chat):
    (folder := rig.project / "bot").mkdir()
    (folder / ".env").write_text("TELEGRAM_BOT_TOKEN=made-up")
    host = await session_with_todays_rules(rig, TELEGRAM_STATE_DIR=str(folder))
    assert await search(host, rig.project) == "deny"


@pytest.mark.parametrize("name", ["dotfiles", "dot [files] (*) \\"])
@pytest.mark.parametrize(("linked", "decision"), [("before the rules", None), ("after them", "deny")])
async def test_the_hub_denies_a_search_of_a_linked_secret_unless_the_rules_name_it(rig, chat, name, linked, decision):
    (folder := rig.project / name).mkdir()
    (folder / "bot.env").write_text("TELEGRAM_BOT_TOKEN=made-up")
    (rig.home.parent / "telegram").mkdir()
    if linked == "after them":
        host = await session_with_todays_rules(rig)
    (rig.home.parent / "telegram/.env").symlink_to(folder / "bot.env")
    if linked == "before the rules":
        host = await session_with_todays_rules(rig)
    assert await search(host, rig.project) == decision


async def test_with_hooks_and_no_rules_the_hub_denies_a_search_of_the_secrets(rig, chat):
    host = await rig.session("chat", hooks=True, transcript=False)
    output = await host.hook("PreToolUse", tool_name="Grep", tool_input={"pattern": "token", "path": "~/.claude"})
    assert output["hookSpecificOutput"]["permissionDecision"] == "deny"


async def test_the_hub_denies_a_command_that_names_a_key_file_of_any_name(rig, chat):
    host = await rig.session("chat", hooks=True, transcript=False)
    (key := rig.project.parent / "anthropic.key").write_text("ANTHROPIC_API_KEY=made-up")
    rig.configure(hub={"projects": {"api": {"path": str(rig.project), "env_file": str(key)}}})
    call = {"tool_name": "Bash", "tool_input": {"command": "cat ../anthropic.key"}}
    output = await rig.skip_until(lambda: host.hook("PreToolUse", **call))
    assert output["hookSpecificOutput"]["permissionDecision"] == "deny"


async def test_a_broken_config_file_is_still_protected(rig, installed):
    (rig.home / "config.toml").write_text("[[[")
    assert guard(rig, "Read", file_path=f"{STATE}/config.toml") == "deny"


@pytest.mark.parametrize("program", [None, "#!/bin/sh\necho 'No such command' >&2; exit 2"], ids=["missing", "older"])
async def test_without_a_channelkit_that_knows_the_hook_it_blocks_nothing(rig, program):
    if program:
        Path(rig.env["PATH"], "channelkit").write_text(program)
        Path(rig.env["PATH"], "channelkit").chmod(0o700)
    assert guard(rig, "Read", file_path="README.md") is None
