"""Commands that look for a hub while it is leaving, restarting itself or starting."""

import asyncio
import json
import sys
import threading

import pytest

import channelkit
from channelkit.ipc.lock import claim, is_claimed
from channelkit.ipc.socket import HubConnection
from channelkit.testing import until
from tests.support.processes import hub_pid
from tests.support.shared import ROOT

# Holds a hub between its two lives for as long as the file `hold` exists, and notes when a command has looked for it.
SITE = """
import os, pathlib, sys, time

here = pathlib.Path(__file__).parent

def watch(event, arguments):
    if event == "os.exec":
        (here / "between").touch()
        while (here / "hold").exists():
            time.sleep(0.01)
        os.environ["PYTHONPATH"] = str(here)
    elif event == "socket.connect" and (here / "between").exists():
        with open(here / "looks", "a") as looks:
            looks.write(".")

sys.addaudithook(watch)
"""


class Gap:
    def __init__(self, rig, folder):
        self._rig, self._folder = rig, folder
        (folder / "sitecustomize.py").write_text(SITE)
        (folder / "hold").touch()
        rig.env["PYTHONPATH"] = str(folder)

    async def opens(self):
        await until((self._folder / "between").exists, 30)

    async def run(self, *command):
        """The hub goes on once the command has ended, or has looked for it several times in vain."""
        running, looks = asyncio.create_task(self._rig.cli(*command)), self._folder / "looks"
        await until(lambda: running.done() or (looks.exists() and len(looks.read_text()) > 5), 30)
        self.close()
        return await running

    def close(self):
        (self._folder / "hold").unlink(missing_ok=True)


@pytest.fixture
def gap(rig, webhook, tmp_path):
    (folder := tmp_path / "gap").mkdir()
    yield (held := Gap(rig, folder))
    held.close()


async def announce_a_newer_version(rig):
    link = await asyncio.to_thread(HubConnection, str(rig.home), {"version": "99", "replace_older": True}, 30)
    link.close()


@pytest.fixture
async def upgrading(rig, webhook, gap):
    hub = await rig.spawn("hub")
    await webhook.up()
    await announce_a_newer_version(rig)
    await gap.opens()
    return hub


async def test_stop_ends_a_resident_hub_that_restarts_after_an_upgrade(rig, gap, upgrading):
    assert (await gap.run("stop")).out == "The hub has stopped.\n"
    assert await upgrading.wait() == 0
    assert (await rig.cli("stop")).out == "No hub is running.\n"


@pytest.mark.full
async def test_stop_ends_the_last_release_as_it_becomes_this_one(rig, webhook, gap):
    if not (release := ROOT / ".tools" / "release-2").is_dir():
        pytest.skip("run `make .tools/release-2`")
    ours = rig.env["PYTHONPATH"]
    rig.env["PYTHONPATH"] = f"{ours}:{release}"
    hub = await rig.spawn("hub")
    await webhook.up()
    rig.env["PYTHONPATH"] = ours
    await announce_a_newer_version(rig)
    await gap.opens()
    assert (await gap.run("stop")).out == "The hub has stopped.\n"
    assert await hub.wait() == 0


async def test_stop_ends_a_hub_that_is_recovering_its_database(rig, gap):
    await rig.cli("send", "hello")
    (rig.home / "channelkit.db").rename(rig.project / "moved.db")
    await gap.opens()
    assert (await gap.run("stop")).out == "The hub has stopped.\n"
    assert not is_claimed(str(rig.home))


async def test_status_shows_the_hub_that_comes_back(gap, upgrading):
    hub = json.loads((await gap.run("status", "--json")).out)["hub"]
    assert hub
    assert (hub["pid"], hub["version"]) == (upgrading.pid, channelkit.__version__)


async def test_send_waits_for_it_and_starts_no_other(rig, gap, upgrading):
    assert (await gap.run("send", "hello")).code == 0
    assert (hub_pid(rig), rig.log().count("hub started")) == (upgrading.pid, 2)


async def test_a_second_hub_does_not_slip_in(rig, upgrading):
    second = await asyncio.wait_for(rig.cli("hub"), 30)
    assert (second.code, "already running" in second.err) == (1, True)


async def test_stop_ends_the_hub_that_a_newer_session_starts_in_place_of_the_old(rig):
    """The old hub is played here, so that the time in which there is no hub can be made certain."""
    held = claim(str(rig.home))
    held.announce_serving()
    stopping = asyncio.create_task(rig.cli("stop"))
    (await asyncio.to_thread(held.listener.accept))[0].close()
    held.release(successor_expected=True)
    hub = await asyncio.create_subprocess_exec(sys.executable, "-Pm", "channelkit.hub.launch", rig.home, env=rig.env)
    assert (await stopping).out == "The hub has stopped.\n"
    assert await hub.wait() == 0


async def test_a_hub_that_was_killed_is_not_waited_for(rig):
    await rig.cli("send", "hello")
    await rig.kill_hub()
    assert (await rig.cli("stop")).out == "No hub is running.\n"


async def test_looking_at_the_lock_never_keeps_a_hub_from_taking_it(rig):
    done = threading.Event()

    def look():
        while not done.wait(0.0001):
            is_claimed(home)

    home = str(rig.home)
    looking = asyncio.get_running_loop().run_in_executor(None, look)
    try:
        for _ in range(2000):
            held = claim(home, guest=True)
            assert held
            held.release()
    finally:
        done.set()
        await looking
