import gc
import time

import aiohttp
import pytest

from channelkit.cli import hub_client
from channelkit.clock import Clock
from tests.support import memory_disk, quick_database
from tests.support.warm_start import PATIENT, WarmServer, WarmStart
from tests.support.webhook_client import WebhookClient

WARM_ADDRESS = pytest.StashKey[str]()


def pytest_configure(config):
    memory_disk.use_if_possible()
    gc.set_threshold(200_000)  # Imports make many objects and little garbage.
    quick_database.install()
    if hasattr(config, "workerinput"):
        config.stash[WARM_ADDRESS] = config.workerinput["warm_address"]
    else:
        server = WarmServer()
        config.add_cleanup(server.close)
        config.stash[WARM_ADDRESS] = server.address


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["warm_address"] = node.config.stash[WARM_ADDRESS]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "full_install" in item.fixturenames:
            item.add_marker(pytest.mark.full)


def pytest_collection_finish():
    # Or each full collection walks every library that any test has imported.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def full_install():
    """A fixture asks for this one to give all of its tests the marker `full`, which a fixture cannot carry itself."""


@pytest.fixture
def warm_start(pytestconfig):
    """The address of the server that forks commands and hubs. Override it with None to start each from nothing."""
    return pytestconfig.stash[WARM_ADDRESS]


@pytest.fixture
def connector_timeouts():
    """The `Timeouts` of each real connector. A command also gives up on a silent hub after `replaced_after_s`."""
    return dict(PATIENT)


@pytest.fixture
def rig(rig, warm_start, connector_timeouts, monkeypatch):
    monkeypatch.setattr(hub_client, "PATIENCE_S", PATIENT["replaced_after_s"])  # For `rig.status`.
    if warm_start:
        rig.warm = WarmStart(rig, warm_start, connector_timeouts)
    return rig


@pytest.fixture
def still_clock(monkeypatch):
    """The date moves only when time is skipped, so that a slow machine cannot widen a gap."""
    began = time.time()
    monkeypatch.setattr(Clock, "now", lambda _: began)


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
def webhook(rig, http):
    """The webhook bridge, configured on a free port with the senders `ci` and `me`. Not started."""
    return WebhookClient(rig, http)


@pytest.fixture
async def chat(rig):
    """A running chat bridge with every ability. Users 1 and 2 may chat, and 1 approves."""
    return await rig.chat()


@pytest.fixture
async def hooked(rig, chat):
    """A session named api, with hooks, in a turn that user 1's message started."""
    host = await rig.session("chat", name="api", hooks=True, transcript=False)
    await chat.say("please deploy")
    await host.next_event()
    await host.call("inbox")
    return host


@pytest.fixture
def open_in(rig, chat):
    root = rig.project

    async def open_session(folder, remote="", **options):
        rig.project = root / folder
        (rig.project / ".git").mkdir(parents=True, exist_ok=True)
        (rig.project / ".git/config").write_text(f'[remote "origin"]\n\turl = {remote}\n')
        return await rig.session("chat", **options)

    return open_session
