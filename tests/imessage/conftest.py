import contextlib
from pathlib import Path

import pytest

from channelkit.outbound import sender
from channelkit.store import schema
from channelkit.testing.imessage import FakeMessages

FRIEND = "+15550100001"


@pytest.fixture
async def mac(rig, monkeypatch):
    """Messages, where the owner and `FRIEND` may chat. The bridge is not started."""
    monkeypatch.setattr(sender, "SEND_TIMEOUT_S", 3600)  # Or the skipping clock can outrun a slow `osascript`.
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

    def is_passed_on(guid, row):
        with schema.reading(rig.home / schema.FILE_NAME) as store:
            reading = store.notes.get("imessage", "reading", None)
        is_read = reading["place"]["cursor"] >= row and guid not in reading["held"]
        return is_read and any(event.message_id == guid for event in rig.events())

    async def wait():
        guid = mac.say(FRIEND, "the end")
        [(row,)] = mac.db.execute("SELECT ROWID FROM message WHERE guid = ?", [guid])
        await rig.skip_until(lambda: is_passed_on(guid, row))
        return [event for event in rig.events() if event.content != "the end"]

    return wait
