import hashlib
import json
import sqlite3
from contextlib import closing

from channelkit.testing import FakeChat
from tests.compatibility import version_8


def test_the_released_migrations_are_unchanged():
    digest = hashlib.sha256(b"".join(each.read_bytes() for each in version_8.MIGRATIONS)).hexdigest()
    assert digest == "1f5cc9b93d53176e1877504cf602d12d403adc7f5df74787b669e3ed908ebbea"


def test_the_generator_fills_every_table(tmp_path):
    version_8.write(path := tmp_path / "channelkit.db")
    with closing(sqlite3.connect(path)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        assert [name for name in tables if not db.execute(f"SELECT * FROM {name}").fetchone()] == []


async def test_a_version_8_database_opens_whole(rig):
    seqs = version_8.write(rig.home / "channelkit.db")
    chat = FakeChat()
    rig.configure(bridges={"chat": {"approvers": ["1"]}})
    rig.write_access("chat", allowFrom=["1"])
    await rig.start(rig.add(chat))

    events = {event.content: chat.core.event(event.event_id) for event in rig.events()}
    assert {text: event.event_id for text, event in events.items()} == {text: f"e{seq:x}" for text, seq in seqs.items()}
    assert (events["answered"].replies, events[version_8.ASKED].answer) == (("the answer",), "Not yet.")
    assert "cancelled" in events[version_8.CANCELLED].why
    assert (await chat.shown("queued reply"))[1].silent
    await chat.shown("Done.")
    await chat.shown("away mode is off")
    assert (chat.core.recall("cursor"), chat.core.read("log")[0][1]) == (41, {"text": "kept"})
    assert rig.status()["refused"][0]["count"] == 3
    assert (await chat.say("again", id="seen")).status == "duplicate"
    decided, _ = json.loads((await rig.cli("audit", "--json")).out)
    assert (decided["actor"], decided["rule"], decided["input"]) == ("chat:1", "Bash(make *)", {"command": "make all"})

    other, bound = await rig.session("chat", name="docs"), await rig.session("chat", name="api")
    stored, pushed, long = [await bound.next_event() for _ in range(3)]
    assert (stored.meta["user"], pushed.meta["redelivered"], long.meta["transcript"]) == ("Zoë", "true", "true")
    assert (await chat.say("yes fghij")).status == "stale"
    await rig.skip_until(lambda: any(version_8.ALERT in each for each in chat.texts()), 10)
    assert not other.events
