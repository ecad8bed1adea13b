"""`channelkit service`, against a stand-in for each manager. No real manager is ever asked anything."""

import json
import os
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from channelkit.testing import until
from tests.support import warm_order

SYSTEMD_ANALYZE = shutil.which("systemd-analyze")
HUB = [sys.executable, "-P", "-m", "channelkit", "hub", "--takeover"]
FILES = {
    "systemctl": ".config/systemd/user/channelkit.service",
    "launchctl": "Library/LaunchAgents/local.channelkit.plist",
}
AWKWARD = 'Zoë\'s "state" 100%h $HOME <a&b> \\n'


class Manager:
    def __init__(self, rig, program):
        self.program = program
        self.folder = Path(rig.env["PATH"])
        self.file = Path(rig.env["HOME"], FILES[program])
        source = Path(__file__).with_name("stand_in.py").read_text()
        (self.folder / program).write_text(f"#!{sys.executable}\n{source}")
        (self.folder / program).chmod(0o700)
        (self.folder / "warm_start.json").write_text(json.dumps([warm_order.__file__, rig.warm.address]))

    def take_calls(self):
        calls = [" ".join(json.loads(line)) for line in (self.folder / "calls.jsonl").read_text().splitlines()]
        (self.folder / "calls.jsonl").unlink()
        return [call for call in calls if not call.startswith("print")]

    def pid(self):
        return int((self.folder / "service.pid").read_text())

    def refuse(self, words):
        (self.folder / "refusal").write_text(words)


@pytest.fixture(params=FILES)
def manager(rig, request, webhook):
    return Manager(rig, request.param)


async def succeed(rig, *arguments):
    done = await rig.cli("service", *arguments)
    assert (done.code, done.err) == (0, "")
    return done.out


async def test_it_takes_over_a_running_hub_and_gives_it_back(rig, manager, webhook):
    host = await rig.session("webhook")
    await webhook.up()

    said = await succeed(rig, "install")
    assert (str(manager.file) in said, "Warning" in said) == (True, False)
    assert rig.status()["hub"]["pid"] == manager.pid()
    await webhook.up()
    await webhook.send("under the service")
    assert (await host.next_event()).content == "under the service"
    installing = manager.take_calls()

    await succeed(rig, "uninstall")
    assert not manager.file.exists()
    await webhook.up()
    await webhook.send("after it")
    assert (await host.next_event()).content == "after it"
    assert rig.status()["hub"]["pid"] != manager.pid()

    unit, job = "channelkit.service", f"gui/{os.getuid()}/local.channelkit"
    assert [installing, manager.take_calls()] == {
        "systemctl": [
            ["--user daemon-reload", f"--user enable {unit}", f"--user restart {unit}"],
            [f"--user disable --now {unit}", "--user daemon-reload"],
        ],
        "launchctl": [[f"enable {job}", f"bootstrap gui/{os.getuid()} {manager.file}"], [f"bootout {job}"]],
    }[manager.program]


async def test_installing_again_restarts_it_and_it_stores_with_no_session(rig, manager, webhook):
    await succeed(rig, "install")
    first = manager.pid()
    await succeed(rig, "install")
    assert first != manager.pid() == rig.status()["hub"]["pid"]
    await webhook.up()
    await webhook.send("nobody is here")
    await until(lambda: [event.state for event in rig.events()] == ["stored"])


async def test_a_refusal_is_passed_on_and_leaves_the_file_as_it_was(rig, manager):
    manager.refuse("Failed to connect to bus")
    done = await rig.cli("service", "install")
    assert (done.code, "Failed to connect to bus" in done.err, manager.file.exists()) == (1, True, False)
    manager.file.write_text("an earlier one")
    assert (await rig.cli("service", "install")).code == 1
    assert manager.file.read_text() == "an earlier one"


@pytest.mark.full
@pytest.mark.skipif(not SYSTEMD_ANALYZE, reason="systemd-analyze is not installed")
async def test_systemd_reads_the_unit_as_it_was_meant(rig, webhook, tmp_path):
    manager, config = Manager(rig, "systemctl"), rig.home / "config.toml"
    rig.env["CHANNELKIT_HOME"] = str(tmp_path / AWKWARD)
    config.rename(rig.home / "config.toml")
    await succeed(rig, "install")
    (unit,) = manager.file.parent.glob("channelkit-*.service")

    def verify(level):
        env = {"HOME": rig.env["HOME"], "XDG_RUNTIME_DIR": rig.env["TMPDIR"], "SYSTEMD_LOG_LEVEL": level}
        command = [SYSTEMD_ANALYZE, "--user", "verify", unit]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True)

    assert "channelkit" not in verify("info").stderr
    understood = verify("debug").stdout
    assert f"Environment: CHANNELKIT_HOME={rig.home}\n" in understood
    assert f"Command Line: {' '.join(HUB)}\n" in understood
    assert "Restart: on-failure" in understood


async def test_the_unit_has_a_watchdog_that_leaves_no_core_dump(rig, webhook):
    manager = Manager(rig, "systemctl")
    await succeed(rig, "install")
    assert {"WatchdogSec=60", "WatchdogSignal=SIGKILL"} <= set(manager.file.read_text().splitlines())
    assert {"OOMPolicy=continue", f'Environment="PATH={rig.env["PATH"]}"'} <= set(manager.file.read_text().splitlines())


def new_folders_mode(parent):
    (parent / "new").mkdir()
    return (parent / "new").stat().st_mode


async def test_the_property_list_holds_locations_and_no_secret(rig, webhook, tmp_path):
    manager = Manager(rig, "launchctl")
    rig.env |= {"WEBHOOK_STATE_DIR": str(tmp_path / AWKWARD), "SOME_KEY": "hush"}
    await succeed(rig, "install")
    job = plistlib.loads(manager.file.read_bytes())
    assert (job["Label"], job["ProgramArguments"]) == (manager.file.stem, HUB)
    assert (job["RunAtLoad"], job["KeepAlive"]) == (True, {"SuccessfulExit": False})
    assert job["EnvironmentVariables"].pop("CHANNELKIT_UMASK") == f"{0o777 & ~new_folders_mode(tmp_path):04o}"
    assert job["EnvironmentVariables"] == {
        "PATH": rig.env["PATH"],
        "CHANNELKIT_HOME": str(rig.home),
        "CLAUDE_CONFIG_DIR": f"{rig.env['HOME']}/.claude",
        "WEBHOOK_STATE_DIR": str(tmp_path / AWKWARD),
    }


@pytest.mark.parametrize("variable", ["DEPLOY_TOKEN", "WEBHOOK_DEPLOY_TOKEN"])
async def test_a_secret_that_only_the_shell_has_is_named_and_not_copied(rig, webhook, variable):
    manager, secret = Manager(rig, "systemctl"), "made-up-secret-0123456789"
    rig.configure(webhook={"senders": {"deploy": {"token_env": variable}}})
    rig.env[variable] = secret
    said = await succeed(rig, "install")
    env_file = rig.bridge_folder("webhook") / ".env"
    assert (variable in said, str(env_file) in said) == (True, True)
    assert secret not in said + manager.file.read_text()

    env_file.write_text(f"{variable}=another-secret-0123456789\n")
    differs = f"will not get {variable}" in await succeed(rig, "install")
    assert differs == variable.startswith("WEBHOOK_")
    await until(lambda: rig.bridge_status("webhook")["state"] == "running")


async def test_nothing_is_installed_with_a_broken_config(rig):
    manager = Manager(rig, "systemctl")
    rig.configure(hub={"lingr_s": 1})
    done = await rig.cli("service", "install")
    assert (done.code, "lingr_s" in done.err, manager.file.exists()) == (1, True, False)
    assert "No service is installed" in await succeed(rig, "uninstall")


async def test_with_neither_manager_it_says_what_to_run(rig):
    done = await rig.cli("service", "install")
    assert (done.code, "`channelkit hub`" in done.err) == (1, True)


async def test_set_up_offers_it_and_uninstall_removes_it(rig, manager):
    offered = (await rig.cli("setup", "webhook")).out
    assert ("refused" in offered, "channelkit service install" in offered, manager.file.exists()) == (True, True, False)
    assert (await rig.cli("setup", "webhook", "--service")).code == 0
    assert (rig.status()["hub"]["pid"], rig.status()["hub"]["leaves"]) == (manager.pid(), "")
    assert "refused" not in (await rig.cli("setup", "webhook")).out
    assert (await rig.cli("uninstall")).code == 0
    assert (manager.file.exists(), rig.status()["hub"]) == (False, None)
