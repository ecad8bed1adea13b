"""Tests of examples/matrix.py against a real Synapse. Each test has accounts of its own on one shared server."""

import shutil
import sys

import pytest

from channelkit.testing import until
from tests.matrix.people import Person, register
from tests.matrix.synapse import PYTHON, Proxy, Synapse
from tests.support.shared import ROOT


@pytest.fixture(scope="session")
def synapse(full_install, tmp_path_factory):
    pytest.importorskip("nio", reason="matrix-nio is not installed")
    if not PYTHON.exists():
        pytest.skip("Synapse is missing; run `make .tools/synapse`")
    with Synapse(tmp_path_factory.mktemp("synapse")) as server:
        yield server


@pytest.fixture
def network(synapse):
    with synapse.network():
        yield


@pytest.fixture
def warm_start(network):
    """None, since its forks would run outside the namespace. `rig` asks for this, so it is made inside."""


@pytest.fixture
async def proxy(synapse, network):
    async with Proxy(synapse.url) as proxy:
        yield proxy


@pytest.fixture
async def bot(synapse, proxy, rig, http, monkeypatch):
    """The bot's login. The example is installed as its docstring says, and is not started."""
    login = await register(http, synapse.url, "bot")
    shutil.copy(ROOT / "examples/matrix.py", rig.home)
    (rig.bridge_folder("matrix") / ".env").write_text(f"MATRIX_URL={proxy.url}\nMATRIX_TOKEN={login['access_token']}\n")
    rig.configure(bridges={"matrix": {"factory": "matrix:MatrixBridge"}})
    monkeypatch.setattr(sys, "path", list(sys.path))  # The hub adds its state folder to this.
    yield login
    await rig.close()  # The hub must stop before the proxy does.
    sys.modules.pop("matrix", None)


@pytest.fixture
async def new_person(synapse, bot, http):
    people = []

    async def make(name):
        people.append(Person(synapse.url, await register(http, synapse.url, name), bot["user_id"]))
        await people[-1].sync()
        return people[-1]

    yield make
    for person in people:
        await person.client.close()


@pytest.fixture
async def alice(rig, new_person):
    """She may chat and approve."""
    person = await new_person("alice")
    rig.configure(bridges={"matrix": {"approvers": [person.id]}})
    rig.write_access("matrix", allowFrom=[person.id])
    return person


@pytest.fixture
async def mallory(new_person):
    """He is not admitted."""
    return await new_person("mallory")


@pytest.fixture
async def chat(rig, alice):
    """Alice's encrypted private chat with the bot, which is running."""
    await rig.start("matrix")
    return await alice.open_chat()


@pytest.fixture
async def host(rig, alice, chat):
    """A session that has had a greeting from Alice."""
    host = await rig.session("matrix")
    await alice.say(chat, "hello")
    await host.next_event()
    return host


@pytest.fixture
async def group(rig, alice, mallory, chat):
    """An encrypted group of Alice, Mallory and the bot, in which the bot must be mentioned."""
    room = await alice.open_chat(mallory)
    rig.write_access("matrix", allowFrom=[alice.id], groups={room: {"requireMention": True}})
    return room


@pytest.fixture
def stored(rig):
    """Waits for the event that has this text, and returns it."""

    async def wait(text):
        return await until(lambda: next((event for event in rig.events() if event.content == text), None))

    return wait
