"""The real Apprise posts to a sender's path and to a `token` route, with the addresses that the docs give."""

import asyncio
import sys
from pathlib import Path

import pytest

from tests.support.webhook_client import TOKENS

SECRET = "0123456789abcdef0123456789abcdef"
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
MESSAGE = "No space left on /dev/sda1 & 100% of café"


@pytest.fixture
async def apprise(rig, webhook):
    """Runs Apprise's command with an address, in which HOST stands for the bridge. Returns its exit status."""
    rig.configure(webhook={"routes": {"alerts": {"provider": "token", "secret": SECRET, "digest": False}}})
    await rig.start("webhook")

    async def run(address, *options):
        command = Path(sys.executable).with_name("apprise"), "--title", "Backup", "--body", MESSAGE, *options
        target = address.replace("HOST", f"127.0.0.1:{webhook.port}")
        return await (await asyncio.create_subprocess_exec(*command, "-n", "failure", target, env=rig.env)).wait()

    return run


async def test_a_sender_takes_its_basic_password(chat, apprise):
    assert await apprise("json://ci:wrong@HOST/") == 1
    assert await apprise(f"json://ci:{TOKENS['ci']}@HOST/") == 0
    (event,) = chat.core.events()
    assert (event.sender, event.title, "No space left on /dev/sda1" in event.content) == ("ci", "Backup", True)


@pytest.mark.parametrize("scheme", ["json", "form"])
async def test_a_token_route_gives_its_words_and_its_picture(rig, apprise, tmp_path, scheme):
    (tmp_path / "graph.png").write_bytes(PICTURE)
    host = await rig.session("webhook")
    assert await apprise(f"{scheme}://HOST/alerts?-token={SECRET}") == 0
    assert (await host.next_event()).content == f"Backup (failure)\n{MESSAGE}"
    assert await apprise(f"{scheme}://apprise:{SECRET}@HOST/alerts", "--attach", tmp_path / "graph.png") == 0
    event = await host.next_event()
    assert (event.content, Path(event.meta["image_path"]).read_bytes()) == (f"Backup (failure)\n{MESSAGE}", PICTURE)
