import pytest

from channelkit.testing import Rig
from channelkit_bridges.edge import connection
from channelkit_bridges.nats import fetcher
from tests.nats.servers import NATS_SERVER, Edge, Nats


@pytest.fixture
async def own():
    """Hands back what it is given, and kills it when the test ends."""
    owned = []
    yield lambda each: owned.append(each) or each
    for each in reversed(owned):
        await each.kill()


@pytest.fixture
def server(full_install, tmp_path, own):
    """A NATS server that is not started yet."""
    if not NATS_SERVER:
        pytest.skip("nats-server is not installed")
    return own(Nats(tmp_path / "nats"))


@pytest.fixture
def idle_edge(server, rig, tmp_path, http, own):
    """An edge on `server`, with `rig` as a hub of the consumer `laptop`. None of the three is started."""
    rig.configure(nats={"url": server.url, "consumer": "laptop"})
    return own(Edge(tmp_path / "edge", http, server.url))


@pytest.fixture
async def edge(server, idle_edge):
    await server.start()
    await idle_edge.start()
    return idle_edge


@pytest.fixture
async def other_hub(tmp_path, server):
    rig = Rig(tmp_path / "other")
    rig.configure(nats={"url": server.url})
    yield rig
    await rig.close()


@pytest.fixture(autouse=True)
def short_pulls(monkeypatch):
    """A hub in this process looks at the stream and its consumer between two pulls."""
    monkeypatch.setattr(fetcher, "PULL_S", 0.3)


@pytest.fixture(autouse=True)
def patient_edge(monkeypatch):
    """An edge in this process does not take a busy machine for an outage."""
    monkeypatch.setattr(connection, "PATIENCE_S", 30)
