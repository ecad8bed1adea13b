"""`doctor` tells a port that this state folder's hub holds from one that anyone else does."""

import asyncio

import pytest

from channelkit import load_bridge
from channelkit.testing import Rig, free_port
from tests.support.warm_start import WarmStart

TOKEN = "a-token-that-is-long-enough"
SETTINGS = {"webhook": {"senders": {"ci": {"token": TOKEN}}}, "fakechat": {"token": TOKEN}}
ANSWERS = {"webhook": "it answers at", "fakechat": "the page is at"}
pytestmark = pytest.mark.parametrize("name", SETTINGS)


@pytest.fixture
def port(rig, name):
    rig.configure(**{name: {"port": (chosen := free_port()), **SETTINGS[name]}})
    return chosen


@pytest.fixture
async def other(name, port, tmp_path, warm_start, connector_timeouts):
    """The hub of another state folder, with the very same settings."""
    other = Rig(tmp_path / "other")
    WarmStart(other, warm_start, connector_timeouts)
    other.configure(**{name: {"port": port, **SETTINGS[name]}})
    await other.start(name)
    yield other
    await other.close()


@pytest.mark.parametrize("ours_runs", [True, False])
async def test_another_hub_is_named(rig, name, port, other, ours_runs):
    if ours_runs:
        await rig.start(name)
    report = (await rig.cli("doctor")).out
    assert ANSWERS[name] not in report
    assert f"another program has port {port}, and it answers like the hub of another state folder" in report
    assert ANSWERS[name] in (await other.cli("doctor")).out


async def test_our_hub_on_another_port_does_not_hide_the_clash(rig, name, port, other):
    rig.configure(**{name: {"port": free_port()}})
    await rig.start(name)
    (bridge := load_bridge(name, rig.env)).settings = load_bridge(name, other.env).settings
    assert (await bridge.check())[0].level == "problem"


async def test_a_free_port_and_another_program(rig, name, port):
    assert f"port {port} is free" in (await rig.cli("doctor")).out
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", port):
        assert f"another program has port {port}\n" in (await rig.cli("doctor")).out
