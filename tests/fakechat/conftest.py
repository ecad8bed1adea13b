import asyncio
from contextlib import closing

import pytest

from tests.fakechat.browser import browsing
from tests.fakechat.chromium import SharedChromium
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
def time_zone():
    """The browser's. Parametrize it to try another."""
    return "UTC"


@pytest.fixture(scope="session")
def chromium():
    with closing(SharedChromium()) as chromium:
        yield chromium


@pytest.fixture
def _function_scoped_runner(_function_scoped_runner, request, chromium):
    """Overrides pytest-asyncio's fixture, so that a browser test runs on the browser's loop.

    Its `loop_scope` would do that only with a second copy of `rig` and of every other async fixture.
    """
    if "tabs" not in request.fixturenames:
        return _function_scoped_runner
    chromium.start()
    return chromium.runner


@pytest.fixture
async def tabs(full_install, chromium, running, size, time_zone):
    assert asyncio.get_running_loop() is chromium.runner.get_loop(), "pytest-asyncio has renamed its runner fixture"
    async with browsing(running, size, chromium.browser, timezone_id=time_zone) as tabs:
        yield tabs


@pytest.fixture
async def push_service(tmp_path, monkeypatch):
    """The hub trusts its certificate, and takes its loopback address for a public one."""
    from channelkit_bridges.fakechat import push_service as sending
    from tests.fakechat.push_service import HOST, PushService

    async def look_up(host):
        assert host == HOST
        return ["127.0.0.1"]

    service = PushService(tmp_path / "push.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(service.certificate))
    monkeypatch.setattr(sending, "look_up", look_up)
    monkeypatch.setattr(sending, "is_public", lambda address: address == "127.0.0.1")
    await service.start()
    yield service
    await service.close()
