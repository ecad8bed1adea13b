import hashlib

from channelkit.testing import FakeChat
from tests.compatibility import version_1


def test_the_released_migration_is_unchanged():
    digest = hashlib.sha256(version_1.SCHEMA.read_bytes()).hexdigest()
    assert digest == "71e6d424eb6ce0bdb65b8f92d10ea3cda16313d33b64503897c8ff88ab58fbbe"


async def test_a_version_1_database_opens_whole(rig):
    seqs = version_1.write(rig.home / "channelkit.db")
    chat = FakeChat()
    rig.configure(bridges={"chat": {"approvers": ["1"]}})
    rig.write_access("chat", allowFrom=["1"])
    await rig.start(rig.add(chat))

    events = {event.content: event for event in rig.events()}
    assert {text: event.event_id for text, event in events.items()} == {text: f"e{seq:x}" for text, seq in seqs.items()}
    assert all(events[state].state == state for state in version_1.STATES if state != "pushed")
    assert events["answered"].replies == ("the answer",)
    assert (await chat.shown("queued reply"))[1].spans[0].style == "bold"
    assert (chat.core.recall("cursor"), chat.core.read("log")[0][1]) == (41, {"text": "kept"})
    assert (await chat.say("again", id="seen")).status == "duplicate"

    other, bound = await rig.session("chat", name="docs"), await rig.session("chat", name="api")
    stored, pushed, long = [await bound.next_event() for _ in range(3)]
    assert (stored.meta["user"], stored.meta["job"], pushed.meta["redelivered"]) == ("Zoë", "nightly", "true")
    assert long.meta["attachment_name"] == "a.log"
    assert '{"the": "original"}' in (await bound.call("inbox", event_id=long.event_id)).text
    assert (await chat.say("yes abcde")).status == "stale"
    assert not other.events
