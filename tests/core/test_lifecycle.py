"""Real hub processes: how they start, die, are replaced and leave."""

import asyncio
import re
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import psutil
import pytest

import channelkit
from channelkit.ipc.lock import is_claimed
from channelkit.testing import until
from tests.support.files import read_each
from tests.support.processes import gone, hub_pid
from tests.support.webhook_client import TOKENS


async def test_a_thousand_dropped_events_survive_sigkill_and_reach_the_next_session_only(rig, webhook):
    rig.configure(webhook={"digest": False})
    deaf = await rig.session("webhook", drops=True)
    await webhook.up()
    accepted = set()

    async def post(number):
        while True:
            with suppress(aiohttp.ClientError):
                _, answer = await webhook.post(f"event {number}", headers={"Idempotency-Key": str(number)})
                return accepted.add(answer["event_id"])
            await asyncio.sleep(0.05)

    async def post_all(numbers):
        for number in numbers:
            await post(number)

    posting = asyncio.gather(*(post_all(range(first, 1000, 4)) for first in range(4)))
    await until(lambda: len(accepted) >= 500)
    await rig.kill_hub()
    await posting
    assert len(accepted) == 1000
    await until(lambda: deaf.dropped)
    assert not (await deaf.call("inbox")).is_error
    await deaf.close()

    second = await rig.session("webhook")
    await until(lambda: len(second.events) >= 1000)
    await second.close()
    third = await rig.session("webhook")
    marker = await webhook.send("the only new one")
    await third.next_event()
    assert sorted(event.event_id for event in second.events) == sorted(accepted)
    assert [event.event_id for event in third.events] == [marker]


async def test_a_call_in_flight_fails_and_an_open_prompt_survives_when_the_hub_dies(rig, webhook):
    host = await rig.session("webhook")
    request_id = host.ask_permission("make deploy")
    await until(lambda: rig.status()["open_prompts"])
    held = asyncio.create_task(host.hook("PermissionRequest", tool_name="Bash", tool_input={"command": "make deploy"}))
    psutil.Process(pid := hub_pid(rig)).suspend()
    in_flight = asyncio.create_task(host.call("inbox"))
    await asyncio.sleep(0.5)
    psutil.Process(pid).kill()
    assert await held is None
    assert "went away" in (await in_flight).text or not (await in_flight).is_error
    await webhook.up()
    assert (await webhook.post(f"yes {request_id}", "me"))[1]["status"] == "verdict"
    assert await host.verdict(request_id) == "allow"
    assert not host.unsolicited


@pytest.mark.parametrize("ending", ["stdin", "client", "sigint"])
async def test_no_process_or_port_outlives_the_client(rig, webhook, ending):
    rig.configure(hub={"linger_s": 0.2})
    host = await rig.session("webhook")
    await webhook.up()
    (connector,) = psutil.Process(host.process.pid).children()
    hub = psutil.Process(hub_pid(rig))
    if ending == "sigint":
        connector.send_signal(signal.SIGINT)
    else:
        if ending == "client":
            host.process.kill()
        host.process.stdin.close()
    await until(lambda: gone(connector) and gone(hub))
    assert not is_claimed(str(rig.home))
    assert not await webhook.is_up()


async def test_the_server_outlives_a_wrapper_that_exits(rig, chat):
    wrapper = "import subprocess, sys; subprocess.Popen(sys.argv[1:])"
    keeps_client = ["/bin/sh", "-c", '"$@"; exec /bin/sleep 100 >/dev/null', "sh"]
    host = await rig.host([*keeps_client, sys.executable, "-c", wrapper, *rig.program, "serve", "chat", "--listen"])
    await chat.say("still there?")
    await rig.skip_until(lambda: host.events)
    host.process.stdin.close()


async def test_sessions_that_start_together_share_one_hub(rig, webhook):
    await asyncio.gather(*(rig.session("webhook") for _ in range(3)))
    assert len(rig.status()["sessions"]) == 3
    assert rig.log().count("hub started") == 1


async def test_after_stop_connectors_start_no_hub_but_rejoin_one(rig, webhook):
    host = await rig.session("webhook")
    assert (await rig.cli("stop")).code == 0
    assert "channelkit stop" in (await host.call("inbox")).text
    assert await host.hook("Stop") is None
    assert not is_claimed(str(rig.home))
    hub = await rig.spawn("hub")
    await webhook.up()
    await webhook.send("back again")
    assert (await host.next_event()).content == "back again"
    assert hub_pid(rig) == hub.pid
    second = await rig.cli("hub")
    assert (second.code, "already running" in second.err) == (1, True)


async def test_a_foreground_hub_takes_over_and_sessions_carry_on(rig, webhook):
    host = await rig.session("webhook")
    hub = await rig.spawn("hub", "--takeover")
    await until(lambda: "hub left" in rig.log())
    await webhook.up()
    assert hub_pid(rig) == hub.pid
    await webhook.send("hello")
    assert (await host.next_event()).content == "hello"


@pytest.mark.parametrize("older", ["0.0.10", f"{channelkit.__version__}rc1", f"{channelkit.__version__}.dev3"])
async def test_a_newer_connector_replaces_an_older_hub(rig, webhook, tmp_path, older):
    old = tmp_path / "old" / "channelkit"
    shutil.copytree(Path(channelkit.__file__).parent, old, ignore=shutil.ignore_patterns("__pycache__"))
    (old / "__init__.py").write_text(
        re.sub(r'__version__ = ".*"', f'__version__ = "{older}"', (old / "__init__.py").read_text())
    )
    veteran = await rig.session("webhook", env={"PYTHONPATH": str(old.parent)})
    assert rig.status()["hub"]["version"] == older
    await rig.session("webhook")
    assert rig.status()["hub"]["version"] == channelkit.__version__
    assert not (await veteran.call("inbox")).is_error
    assert len(rig.status()["sessions"]) == 2


async def test_a_long_state_path_works_and_state_is_private(rig, http):
    rig.env["CHANNELKIT_HOME"] = str(rig.project / ("long" * 40) / "state")
    assert (await rig.cli("send", "hello")).code == 0
    assert [event.content for event in rig.events()] == ["hello"]
    found = {rig.home: rig.home.stat(), **read_each(rig.home, Path.stat)}
    assert not [path for path, stat in found.items() if stat.st_mode & 0o077]


async def test_a_port_in_use_stops_neither_the_handshake_nor_a_later_bind(rig, webhook):
    with socket.create_server(("127.0.0.1", webhook.port)):
        await rig.start()
        host = await rig.session("webhook")
        assert f"port {webhook.port} is in use" in (await host.next_event()).content
        await rig.clock.advance(10)
        assert rig.bridge_status("webhook")["state"] == "failed"
    await rig.skip_until(webhook.is_up)
    assert len(host.events) == 1


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
async def test_a_full_disk_gives_503_and_never_202(rig, webhook):
    await rig.session("webhook")
    await webhook.up()
    pid, unlimited = hub_pid(rig), resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (600_000, unlimited))
    answers = await asyncio.gather(*(webhook.post(f"{number} " + "x" * 20_000) for number in range(60)))
    assert 503 in {status for status, _ in answers} <= {202, 503}
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    accepted = {answer["event_id"] for status, answer in answers if status == 202} | {await webhook.send("room again")}
    await rig.kill_hub()
    assert {event.event_id for event in rig.events()} == accepted


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
async def test_a_hub_that_dies_with_a_full_disk_does_not_make_the_next_wait_for_hooks(rig, webhook):
    host = await rig.session("webhook")
    await webhook.up()
    resource.prlimit(hub_pid(rig), resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    host.ask_permission()
    await until(lambda: rig.status()["hub"]["problem"])
    await host.call("inbox")
    await rig.kill_hub()
    await webhook.up()
    await webhook.send("after the restart")
    await host.next_event()
    assert [each["hooks"] for each in rig.status()["sessions"]] == [False]


@pytest.mark.parametrize(("damage", "cause"), [("garbage", "damaged"), ("newer", "newer channelkit")])
async def test_a_damaged_or_newer_database_is_reported_and_left_untouched(rig, webhook, damage, cause):
    path = rig.home / "channelkit.db"
    if damage == "garbage":
        path.write_bytes(b"not a database at all" * 500)
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    for command in (["hub"], ["send", "x"], ["events", "list"]):
        result = await rig.cli(*command)
        assert (result.code, cause in result.err, "Traceback" in result.err) == (1, True, False)
    host = await rig.session("webhook", handshake=False)
    assert cause in (await host.request("initialize"))["error"]["message"]
    assert path.read_bytes() == before


async def test_a_broken_config_is_explained_and_mending_it_is_enough(rig, webhook):
    path = rig.home / "config.toml"
    good = path.read_text()
    path.write_text(good.replace("port", "prot"))
    assert "did you mean 'port'" in (await rig.cli("hub")).err
    await rig.start()
    await rig.session("webhook")
    assert "unknown key 'prot'" in rig.bridge_status("webhook")["detail"]
    path.write_text(good)
    await rig.skip_until(webhook.is_up)
    path.write_text(good + "\n[[[")
    await rig.skip_until(lambda: "not valid TOML" in rig.status()["hub"]["problem"])
    await webhook.send("the last good settings apply")


async def test_a_bridge_starts_with_its_sessions_environment_and_refuses_another_token(rig, webhook):
    rig.configure(webhook={"senders": {"ci": {"token": None, "token_env": "CI_TOKEN"}}})
    await rig.start()
    await rig.session("webhook")
    assert "CI_TOKEN is not set" in rig.bridge_status("webhook")["detail"]
    await rig.session("webhook", env={"CI_TOKEN": TOKENS["ci"]})
    await webhook.up()
    rival = await rig.session("webhook", env={"CI_TOKEN": "another-token-0123456789"})
    assert "CHANNELKIT_HOME" in (await rival.next_event()).content
    assert (await webhook.post("x", "another-token-0123456789"))[0] == 401
    await webhook.send("the first token still works")


def test_the_connector_imports_only_the_standard_library(tmp_path):
    code = "import sys; before = set(sys.modules); import channelkit.ipc.connector; print(*set(sys.modules) - before)"
    imported = subprocess.run(
        [sys.executable, "-c", code], env={}, cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert {name.partition(".")[0] for name in imported.stdout.split()} - sys.stdlib_module_names == {"channelkit"}
