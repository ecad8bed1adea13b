import pytest

from channelkit.testing import until
from channelkit.testing.slack import APP_TOKEN, BOT_TOKEN, FakeSlack
from channelkit.testing.waiting import PATIENCE_S
from channelkit_bridges.slack import listener, socket_mode, workspace


@pytest.fixture
async def slack(rig, monkeypatch):
    """A workspace where U1 and U2 may chat, also in C1, and U1 approves. The bridge is not started."""
    # These pass in real time. A busy machine must not cut a look-up short, and no test need wait for the next look.
    monkeypatch.setattr(workspace, "LOOKUP_S", PATIENCE_S)
    for module in (socket_mode, listener):
        monkeypatch.setattr(module, "RECHECK_S", 0.05)
    async with FakeSlack(rig.clock.now) as fake:
        rig.env |= {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}
        rig.configure(slack={"api_url": fake.api_url, "approvers": ["U1"]})
        rig.write_access("slack", dmPolicy="allowlist", allowFrom=["U1", "U2"], groups={"C1": {}})
        yield fake
        await rig.stop()


@pytest.fixture
async def running(rig, slack):
    """The bridge, past its first reading of history, which ends before any event is acknowledged."""
    await rig.start("slack")
    event = slack.emit({"type": "app_home_opened"})
    await until(lambda: slack.confirmed(event))


@pytest.fixture
async def host(rig, running):
    return await rig.session("slack")


@pytest.fixture
def stored(rig):
    """Waits for the event with this text, and returns the text of every event."""

    async def wait(text):
        await rig.skip_until(lambda: any(event.content == text for event in rig.events()))
        return [event.content for event in rig.events()]

    return wait
