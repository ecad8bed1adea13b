"""A hub that hangs is replaced, even with no session open."""

import asyncio
import socket
import tempfile
from pathlib import Path

import pytest

from channelkit.testing import until

HANGING_BRIDGE = """
import pathlib, time
import channelkit

class Hanging(channelkit.Bridge):
    async def run(self):
        while not pathlib.Path(__file__).with_name("hang").exists():
            await self.core.sleep(0.05)
        time.sleep(600)
"""


@pytest.fixture
def systemd(rig):
    """The socket on which systemd listens for a service's reports."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(address := str(Path(folder, "notify")))
        listener.setblocking(False)
        rig.env |= {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "6000000"}
        yield listener


async def test_it_reports_while_it_runs_and_fails_once_it_hangs(rig, systemd):
    (rig.home / "hanging.py").write_text(HANGING_BRIDGE)
    rig.configure(bridges={"hanging": {"factory": "hanging:Hanging"}})
    hub = await rig.spawn("hub")
    await until(lambda: rig.bridge_status("hanging")["state"] == "running")
    for _ in range(10):  # That is longer than the silence that it allows itself.
        assert await asyncio.get_running_loop().sock_recv(systemd, 100) == b"WATCHDOG=1"
    assert hub.returncode is None

    (rig.home / "hang").touch()
    _, said = await hub.communicate()
    assert (hub.returncode, b"the hub has hung" in said) == (1, True)
    (rig.home / "hang").unlink()
    await rig.spawn("hub", "--takeover")
    await until(lambda: rig.bridge_status("hanging")["state"] == "running")
