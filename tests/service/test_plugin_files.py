"""The plugin is a copy that cannot import anything, so these hold it to the code. They need no client."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from channelkit import __version__
from channelkit.claude.permissions import ASKED_FIRST
from tests.support.shared import ROOT

PLUGIN = ROOT / "deploy/plugin"
MANIFEST = json.loads((PLUGIN / ".claude-plugin/plugin.json").read_text())


def launch(rig, *arguments):
    command = ["/bin/sh", PLUGIN / "scripts/channelkit.sh", *arguments]
    return subprocess.run(command, env=rig.env, capture_output=True, text=True, check=False)


async def test_its_hooks_are_what_the_command_prints(rig):
    ((key, server),) = MANIFEST["mcpServers"].items()
    name = f"plugin:{MANIFEST['name']}:{key}"
    assert (server["args"][1:], MANIFEST["channels"]) == (["serve", "--server", name], [{"server": key}])
    printed = await rig.cli("hooks", "--server", name)
    assert json.loads((PLUGIN / "hooks/hooks.json").read_text()) == json.loads(printed.out)


def test_its_version_is_the_packages():
    assert MANIFEST["version"] == __version__


def test_only_the_user_can_invoke_its_skills():
    headers = [path.read_text().split("---\n")[1].splitlines() for path in PLUGIN.glob("skills/*/SKILL.md")]
    assert headers
    assert all("disable-model-invocation: true" in header for header in headers)


@pytest.mark.parametrize("folder", ["bin", "home/.local/bin"])
async def test_the_launcher_runs_the_installed_command(rig, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / folder / "channelkit").write_text('#!/bin/sh\nprintf "%s|" "$PATH" "$@"\n')
    (tmp_path / folder / "channelkit").chmod(0o700)
    assert launch(rig, "send", "two words").stdout == f"{rig.env['PATH']}|send|two words|"
    assert (launch(rig).returncode, launch(rig).stdout) == (0, "")


async def test_without_the_command_the_launcher_explains_and_fetches_nothing(rig, tmp_path):
    for name in ("uv", "uvx", "pip", "pipx", "python3"):
        Path(rig.env["PATH"], name).write_text(f"#!/bin/sh\n: > '{tmp_path}/fetched'\n")
        Path(rig.env["PATH"], name).chmod(0o700)
    served = launch(rig, "serve")
    assert (served.returncode, served.stdout, "channelkit is not installed" in served.stderr) == (127, "", True)
    assert "pipx install ." in json.loads(launch(rig).stdout)["systemMessage"]
    assert not (tmp_path / "fetched").exists()


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        *((f"channelkit {name} x", True) for name in ASKED_FIRST),
        ('cd /; "$HOME/bin/channelkit" \\\n  "setup" webhook', True),
        ("python -m channelkit\taccess", True),
        ("uvx channelkit@latest -- audit", True),
        ('"$(which channelkit)" setup webhook', True),
        ("channelkit status", False),
    ],
)
async def test_it_asks_first_for_the_same_commands_as_start(rig, command, asks):
    Path(rig.env["PATH"], "grep").symlink_to(shutil.which("grep"))
    given = json.dumps(
        {"cwd": "/channelkit demo", "tool_input": {"command": command, "description": "channelkit start"}}
    )
    script = ["/bin/sh", PLUGIN / "scripts/ask-first.sh"]
    output = subprocess.run(script, input=given, env=rig.env, capture_output=True, text=True, check=True).stdout
    assert (output and json.loads(output)["hookSpecificOutput"]["permissionDecision"]) == "ask" * asks
