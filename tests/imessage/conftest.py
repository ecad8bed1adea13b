import contextlib
from pathlib import Path

import pytest

from channelkit.store import schema
from channelkit.testing.imessage import FakeMessages

FRIEND = "+15550100001"


@pytest.fixture
async def mac(rig):
    """Messages, where the owner and `FRIEND` may chat. The bridge is not started."""
    with contextlib.closing(FakeMessages(Path(rig.env["HOME"]), Path(rig.env["PATH"]), rig.clock.now)) as fake:
        rig.write_access("imessage", allowFrom=[FRIEND])
        yield fake
        await rig.stop()


@pytest.fixture
async def host(rig, mac):
    await rig.start("imessage")
    return await rig.session("imessage")


@pytest.fixture
def settled(rig, mac):
    """Waits until every row so far has been read and the cursor saved, and returns the events."""

    def cursor():
        with schema.reading(rig.home / schema.FILE_NAME) as store:
            return store.notes.get("imessage", "reading", None)["place"]["cursor"]

    async def wait():
        guid = mac.say(FRIEND, "the end")
        await rig.skip_until(lambda: any(event.message_id == guid for event in rig.events()))
        [(row,)] = mac.db.execute("SELECT ROWID FROM message WHERE guid = ?", [guid])
        await rig.skip_until(lambda: cursor() >= row)
        return [event for event in rig.events() if event.content != "the end"]

    return wait
