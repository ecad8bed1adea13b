"""What Claude Code is told about a task's sandbox. tests/real_client/test_copies.py shows that it obeys."""

import asyncio
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path

import pytest

from channelkit.api.errors import Misconfigured
from channelkit.copies.dependencies import Dependencies
from channelkit.testing import until
from channelkit.workers import process, sandbox
from tests.support.origin import write
from tests.tasks.conftest import PATIENCE_S


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "find_spec", lambda _: None)
    (home := tmp_path.resolve() / "home").mkdir()
    return home


def boundaries(home, **paths):
    return sandbox.boundaries(home=home, **{"private": [], "own": [], "writable": [], "read_only": []} | paths)


async def test_a_worker_starts_in_a_sandbox_with_no_credentials_and_only_the_listed_hosts(night, rig, monkeypatch):
    jobs = []

    async def run(worker, handlers, bridges, env, prepare, on_report):
        jobs.append(asyncio.create_task(prepare()))
        await jobs[-1]

    monkeypatch.setattr(process.WorkerProcess, "run", run)
    home = Path(rig.env["HOME"]).resolve()
    write(home, {"notes/a.md": ""})
    night.place.write_env(AWS_REGION="eu-central-1", DEPLOY_TOKEN="opensesame")
    await night.listed(network=["packages.example.test"], read_paths=["~/notes"])
    await night.alert("look")
    job = await (await until(lambda: jobs, PATIENCE_S))[0]
    settings = job.settings["sandbox"]
    files, denied = settings.pop("filesystem"), settings.pop("credentials")["envVars"]
    assert settings == {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": True,
        "network": {"allowedDomains": ["packages.example.test"], "strictAllowlist": True},
    }
    assert {"name": "ANTHROPIC_API_KEY", "mode": "deny"} in denied and {
        "name": "DEPLOY_TOKEN",
        "mode": "deny",
    } in denied
    assert "AWS_REGION" not in str(denied)
    private = home, rig.home, night.place.folder, night.place.env_file
    assert set(map(os.path.realpath, private)) <= set(files["denyRead"])
    assert {job.folder, str(home / "notes")} <= set(files["allowRead"])
    assert not any(each.resolve().is_relative_to(opened) for each in private for opened in files["allowRead"])
    copy, temporary = job.folder, job.env["CLAUDE_CODE_TMPDIR"]
    assert (files["allowWrite"], files["denyWrite"]) == ([copy, temporary], [f"{copy}/.git"])


def test_of_the_home_folder_only_toolchains_are_opened_less_their_logins(home):
    logins = ".nvm/.npmrc", ".nvm/versions/node/v22/etc/npmrc"
    write(home, dict.fromkeys((*logins, ".cargo/bin/cargo", ".cargo/credentials.toml", ".ssh/id_ed25519"), ""))
    found = boundaries(home)
    assert found.readable == [str(home / ".nvm"), str(home / ".cargo/bin")]
    assert found.hidden == [str(home / each) for each in logins]


@pytest.mark.parametrize("target", [".", "..", "project", "project/tools"])
def test_a_toolchain_that_is_a_link_opens_neither_the_home_folder_nor_anything_private(home, target):
    write(home, {"project/tools/x": "", ".pyenv": home / target})
    assert boundaries(home, private=[home / "project"]).readable == []


def test_the_sandbox_gets_the_real_path_behind_a_link(home):
    write(home, {"real/x": "", "link": home / "real"})
    found = boundaries(home, **{kind: [home / "link" / kind] for kind in ("private", "own", "writable", "read_only")})
    assert found == sandbox.Boundaries(
        hidden=[f"{home}/real/private"],
        readable=[f"{home}/real/own", f"{home}/real/writable"],
        writable=[f"{home}/real/writable"],
        read_only=[f"{home}/real/read_only"],
    )


def test_the_agent_sdks_own_folder_can_be_read(home, monkeypatch):
    installed = {"claude_agent_sdk": ModuleSpec("claude_agent_sdk", None, origin=f"{home}/sdk_1/__init__.py")}
    monkeypatch.setattr(sandbox, "find_spec", installed.get)
    assert boundaries(home).readable == [f"{home}/sdk_1"]


@pytest.mark.parametrize("name", ["a*", "a?", "[a]"])
def test_a_path_that_the_sandbox_would_take_for_a_pattern_is_refused(home, name):
    for paths in ({"home": home / name}, *({"home": home, kind: [home / name]} for kind in ("private", "own"))):
        with pytest.raises(Misconfigured, match="as a pattern"):
            boundaries(**paths)


@pytest.mark.parametrize(
    ("path", "is_refused"),
    [("/code", True), ("/code/data", False), ("/state", True), ("/state/inbox", True), ("/notes", False)],
)
def test_read_paths_may_open_a_part_of_the_checkout_and_of_nothing_else_that_is_private(path, is_refused):
    arguments = [Path("/usr"), Path(path)], Path("/code"), [Path("/code"), Path("/state")]
    if is_refused:
        with pytest.raises(Misconfigured, match=f"read_paths has {path},"):
            sandbox.check_read_paths(*arguments)
    else:
        sandbox.check_read_paths(*arguments)


def test_commands_find_the_copys_code_and_the_checkouts_dependencies_and_install_nothing():
    bare = {"PATH": "/bin", "PYTHONDONTWRITEBYTECODE": "1"}
    assert sandbox.variables_for_commands(Dependencies(), "/bin") == bare
    imports = [Path("/copy/src"), Path("/copy"), Path("/copy/src")]
    found = Dependencies(programs=[Path("/venv/bin")], imports=imports, virtual_environment=Path("/venv"))
    assert sandbox.variables_for_commands(found, "/bin") == bare | {
        "PATH": "/venv/bin:/bin",
        "PYTHONPATH": "/copy/src:/copy",
        "VIRTUAL_ENV": "/venv",
        "UV_NO_SYNC": "1",
        "UV_NO_CACHE": "1",
    }


@pytest.mark.parametrize("missing", ["bwrap", "socat", ""])
async def test_on_linux_both_programs_are_needed_and_the_probe_gets_no_key(tmp_path, monkeypatch, missing):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("DEPLOY_TOKEN", "opensesame")
    for name in {"bwrap", "socat"} - {missing}:
        write(tmp_path, {name: f'#!/bin/sh\necho "$DEPLOY_TOKEN$*" > "{tmp_path}/probe"'})
        (tmp_path / name).chmod(0o755)
    if missing:
        with pytest.raises(Misconfigured, match="apt install"):
            await sandbox.check_machine({"PATH": str(tmp_path)})
    else:
        await sandbox.check_machine({"PATH": str(tmp_path)})
        assert (tmp_path / "probe").read_text() == "--unshare-all --ro-bind / / --proc /proc /bin/sh -c :\n"


async def test_a_probe_that_fails_is_quoted_whatever_it_prints(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    for name in ("bwrap", "socat"):
        write(tmp_path, {name: "#!/bin/sh\nprintf 'no \\377 map\\n' >&2; exit 1"})
        (tmp_path / name).chmod(0o755)
    with pytest.raises(Misconfigured, match=r"need a sandbox, and bubblewrap cannot run here \(no . map\)"):
        await sandbox.check_machine({"PATH": str(tmp_path)})


async def test_macos_needs_no_program(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    await sandbox.check_machine({"PATH": str(tmp_path)})
