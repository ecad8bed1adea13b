import pytest

from tests.fakechat.browser import browsing
from tests.fakechat.client import Client
from tests.support.crowd import crowd  # noqa: F401


@pytest.fixture
async def client(rig, http):
    """The bridge is configured on a free port, and not started."""
    client = Client(rig, http)
    yield client
    await client.close()


@pytest.fixture
async def running(rig, client):
    await rig.start("fakechat")
    return client


@pytest.fixture
async def host(rig, running):
    """A session on the running bridge."""
    return await rig.session("fakechat")


@pytest.fixture
def size():
    """Parametrize it to try another."""
    return "phone"


@pytest.fixture
async def tabs(running, size):
    async with browsing(running, size) as tabs:
        yield tabs
