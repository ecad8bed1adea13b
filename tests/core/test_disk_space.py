"""The disk is bounded, can be had back, and can move."""

import os
import shutil
from pathlib import Path

import pytest

from channelkit import Attachment, Retry, Unavailable
from channelkit.testing import FakeChat, Rig, until
from tests.compatibility import version_1
from tests.support.files import read_each

MIB = 2**20


def size(rig):
    return sum(read_each(rig.home, os.path.getsize, "channelkit.db*").values())


def states(rig):
    return [event.state for event in rig.events()]


def on_disk(chat, content=b"a photo"):
    (path := chat.core.attachment_path("photo.jpg")).write_bytes(content)
    return Attachment(kind="photo", path=str(path), size=len(content))


async def test_purge_deletes_only_what_it_is_told_to_and_gives_the_space_back(rig, chat):
    rig.configure(hub={"max_age_s": 100, "keep_days": 500})
    photo = on_disk(chat)
    await chat.say("x" * 8 * MIB, attachments=(photo,))
    await rig.clock.advance(400 * 86400)
    await chat.say("expired today")
    await rig.skip_until(lambda: states(rig) == ["expired"] * 2, step_s=50)
    rig.configure(hub={"max_age_s": 1000})
    await rig.clock.advance(1)
    await chat.say("waiting")
    assert size(rig) > 8 * MIB
    assert (await rig.cli("events", "purge")).code == 2
    assert "Deleted 1 " in (await rig.cli("events", "purge", "--state", "expired", "--older-than", "30")).out
    assert (states(rig), size(rig) < MIB, Path(photo.path).exists()) == (["expired", "stored"], True, False)
    assert "Deleted 2 " in (await rig.cli("events", "purge", "--state", "expired", "--state", "stored")).out
    assert not any(rig.status()["events"].values())


async def test_a_database_of_the_first_release_shrinks_as_seen_events_age(rig):
    version_1.write(rig.home / "channelkit.db")
    rig.configure(hub={"keep_days": 1})
    rig.write_access("chat", allowFrom=["9"])
    await rig.start(rig.add(chat := FakeChat()))
    await rig.session("chat")
    await chat.say("x" * 8 * MIB, "9")
    await until(lambda: states(rig)[-1] == "seen")
    await rig.skip_until(lambda: size(rig) < MIB, step_s=86400)


@pytest.mark.parametrize("as_file", [False, True])
async def test_past_the_disk_limit_events_are_refused_until_there_is_room(rig, chat, as_file):
    rig.configure(hub={"max_disk_mib": 3})
    await rig.clock.advance(2)
    await (chat.say("", attachments=(on_disk(chat, bytes(4 * MIB)),)) if as_file else chat.say("x" * 4 * MIB))
    with pytest.raises(Unavailable, match=r"hub\.max_disk_mib.*events purge"):
        await chat.say("one more")
    assert "hub.max_disk_mib" in rig.status()["hub"]["problem"]
    await rig.cli("events", "purge", "--state", "stored")
    assert (await chat.say("one more")).status == "accepted"
    assert rig.status()["hub"]["problem"] == ""


async def test_files_open_after_a_backup_is_restored_under_another_home(rig, chat, tmp_path):
    (rig.project / "report.txt").write_text("the report")
    host = await rig.session("chat", flags=[])
    chat.failures = [Retry("down", after_s=40)]
    await host.call("reply", chat_id="chat:1", text="", files=["report.txt"])
    await chat.say("look", attachments=(on_disk(chat),))
    await rig.close()
    restored = Rig(tmp_path / "new")
    shutil.move(rig.home.parents[1], restored.env["HOME"])
    try:
        await restored.start(restored.add(again := FakeChat()))
        event = await (await restored.session("chat")).next_event()
        assert Path(event.meta["image_path"]).read_bytes() == b"a photo"
        assert await restored.skip_until(lambda: again.files, step_s=20) == {"report.txt": b"the report"}
    finally:
        await restored.close()


async def test_expired_events_age_out_and_are_counted_so_that_new_ones_have_room(rig, chat):
    rig.configure(hub={"max_disk_mib": 3, "max_age_s": 100})
    await rig.clock.advance(2)
    await chat.say("x" * 4 * MIB)
    # However long ago it arrived, a person has keep_days from its expiry to find out what they missed.
    await rig.stop()
    await rig.clock.advance(400 * 86400)
    await rig.start("chat")
    await rig.skip_until(lambda: states(rig) == ["expired"], step_s=50)
    for _ in range(13):
        await rig.clock.advance(86400)
    with pytest.raises(Unavailable):
        await chat.say("too early")
    await rig.skip_until(lambda: rig.status()["aged_out"] == 1, step_s=86400)
    assert (await chat.say("now there is room")).status == "accepted"
    assert "1 that Claude never saw" in (await rig.cli("status")).out


async def test_what_is_deleted_cannot_be_read_from_the_file(rig, chat):
    await chat.say("a private matter")
    await rig.cli("events", "purge", "--state", "stored")
    await rig.stop()
    assert not [path for path in rig.home.glob("channelkit.db*") if b"a private matter" in path.read_bytes()]
