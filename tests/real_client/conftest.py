"""Tests against the real Claude Code client, which reaches nothing but a scripted model on loopback."""

import shutil
import tempfile
from pathlib import Path

import pytest
from aiohttp.test_utils import TestServer

from tests.real_client import isolation
from tests.real_client.client import BINARY, Client
from tests.real_client.desk import Desk
from tests.real_client.model import Model


@pytest.fixture(autouse=True)
def namespace(full_install):
    if not BINARY.exists():
        pytest.skip("Claude Code is not in .tools/claude")
    if not isolation.is_possible():
        pytest.skip("`unshare -n` and `ip` are needed to isolate Claude Code")
    with isolation.loopback_only():
        yield


@pytest.fixture
def warm_start():
    """None, since its forks would run outside the namespace."""


@pytest.fixture
def folder_on_disk():
    """Use it as `tmp_path` for the sandbox, which has a /dev of its own, and so cannot see /dev/shm."""
    folder = Path(tempfile.mkdtemp(prefix="channelkit-test-", dir="/tmp"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def model():
    return Model()


@pytest.fixture
async def client(namespace, rig, model):
    async with TestServer(model.app) as server:
        client = Client(rig, f"http://127.0.0.1:{server.port}")
        yield client
        await client.close()


@pytest.fixture
def own_hooks():
    return {}


@pytest.fixture
async def desk(client, http, own_hooks):
    """A session in a terminal, behind the pipe, and its owner on the fakechat page."""
    desk = Desk(client)
    await desk.open(http, **own_hooks)
    yield desk
    await desk.close()
