import pytest
from playwright.async_api import async_playwright

from tests.fakechat.browser import PROGRAM, SIZES, Tabs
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
    if not PROGRAM:
        pytest.skip("Chromium is not installed")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=PROGRAM, args=["--disable-gpu"])
        tabs = Tabs(await browser.new_context(**SIZES[size], reduced_motion="reduce"), running)
        yield tabs
        await browser.close()
    assert tabs.problems == []
