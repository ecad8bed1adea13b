import pytest

from channelkit.testing.discord import FakeDiscord, server
from channelkit.testing.discord.rest import PREFIX
from channelkit.testing.waiting import PATIENCE_S
from tests.discord import spec
from tests.discord.people import FRIEND, OWNER


@pytest.fixture
async def fake(rig, monkeypatch):
    """Discord, and a configured bridge that is not started. OWNER and FRIEND may chat, and OWNER approves.

    Afterwards, every request that it got is checked against Discord's description of its API.
    """
    monkeypatch.setattr(server, "ACKNOWLEDGE_WITHIN_S", PATIENCE_S)  # A busy machine can miss the real 3 s.
    async with FakeDiscord(rig.clock.now) as fake:
        fake.rest.announces_buckets = False
        rig.env["DISCORD_BOT_TOKEN"] = fake.token
        rig.configure(discord={**fake.settings, "approvers": [OWNER]})
        rig.write_access("discord", allowFrom=[OWNER, FRIEND])
        yield fake
        await rig.stop()
    for request, *arguments in fake.rest.received:
        if spec.API and PREFIX in request:
            assert spec.faults_of_request(request.replace(PREFIX, "", 1), *arguments) == []


@pytest.fixture
def room(rig, fake):
    """A server's channel, where the allowlist may speak if it mentions the bot."""
    channel = fake.add_channel()
    rig.write_access("discord", allowFrom=[OWNER, FRIEND], groups={channel: {}})
    return channel


@pytest.fixture
async def host(rig, fake, room):
    await rig.start("discord")
    return await rig.session("discord")
