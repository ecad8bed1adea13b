"""A real hub whose files are moved, deleted or damaged: no 202 for what is not on disk."""

import shutil
import sqlite3
from contextlib import closing, suppress

import aiohttp
import psutil
import pytest

from channelkit.ipc.lock import is_claimed
from channelkit.testing import until
from tests.support.disk import leaves_of, zero_page
from tests.support.processes import gone

DATABASE = ("channelkit.db", "channelkit.db-wal", "channelkit.db-shm")


async def accepted(webhook, text):
    """Post as a patient sender does, and return the event's ID."""

    async def attempt():
        with suppress(aiohttp.ClientError):
            status, answer = await webhook.post(text)
            assert status in (202, 503)
            return answer.get("event_id")

    return await until(attempt)


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        return [head for (head,) in connection.execute("SELECT head FROM events ORDER BY seq")]


@pytest.fixture
async def host(rig, webhook):
    host = await rig.session("webhook")
    await accepted(webhook, "before")
    return host


MISHAPS = {
    "the database is deleted": lambda home: [(home / name).unlink() for name in DATABASE],
    "its main file is moved": lambda home: (home / DATABASE[0]).rename(home.parent / "moved.db"),
    "its log is deleted": lambda home: (home / DATABASE[1]).unlink(),
    "run/ is deleted": lambda home: shutil.rmtree(home / "run"),
}


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_the_hub_recovers_and_loses_nothing(rig, webhook, host, mishap):
    MISHAPS[mishap](rig.home)
    await accepted(webhook, "after")
    await until(lambda: "after" in [event.content for event in host.events])
    assert "was moved" in rig.log()
    assert "stopped" in (await rig.cli("stop")).out
    assert [event.content for event in rig.events()] == ["before", "after"]
    assert not await webhook.is_up()


async def test_a_database_that_is_put_in_its_place_stands_and_the_former_is_kept(rig, webhook, host):
    with closing(sqlite3.connect(rig.home / DATABASE[0])) as live:
        live.execute("VACUUM INTO ?", [str(backup := rig.home.parent / "backup.db")])
    await accepted(webhook, "since the backup")
    backup.rename(rig.home / DATABASE[0])
    await accepted(webhook, "after")
    assert [event.content for event in rig.events()] == ["before", "after"]
    (kept,) = rig.home.glob("channelkit.db.replaced-*[0-9]")
    assert contents(kept) == ["before", "since the backup"]
    assert kept.name in rig.status()["hub"]["problem"]


async def test_a_hub_leaves_a_state_folder_that_has_moved_whole(rig, webhook):
    hub = await rig.spawn("hub")
    await accepted(webhook, "before")
    moved = (home := rig.home).rename(home.with_name("moved"))
    with suppress(aiohttp.ClientError):
        assert (await webhook.post("after"))[0] == 503
    assert b"was moved" in (await hub.communicate())[1]
    assert (contents(moved / DATABASE[0]), home.exists()) == (["before"], False)


async def test_a_hub_with_no_session_recovers_its_socket(rig, webhook):
    await rig.cli("send", "hello")
    hub = psutil.Process(rig.status()["hub"]["pid"])
    (rig.home / "run" / "hub.sock").unlink(missing_ok=True)
    shutil.rmtree(rig.home / "run")
    await until(lambda: (rig.home / "run" / "hub.lock").exists() and rig.status()["hub"])
    await rig.cli("stop")
    await until(lambda: gone(hub))
    assert not is_claimed(str(rig.home))


async def backlog(rig, webhook, count, size):
    """Waiting events in a stopped hub's database, by their IDs."""
    await rig.start("webhook")
    texts = [f"alert {number} ".ljust(size, "x") for number in range(count)]
    sent = {await webhook.send(text): text for text in texts}
    await rig.stop()
    return sent


async def test_a_running_hub_delivers_all_but_what_a_damaged_page_held(rig, webhook):
    sent = await backlog(rig, webhook, 40, 1000)
    with closing(sqlite3.connect(path := rig.home / DATABASE[0])) as connection:
        # Large enough that the hub does not check every page at its start.
        connection.executescript("INSERT INTO notes VALUES ('x', 'x', zeroblob(23 << 20))")
    page, held = leaves_of(path, "events")[1]
    zero_page(path, page)
    host = await rig.session("webhook")
    await until(lambda: "damaged" in ((rig.status()["hub"] or {}).get("problem") or ""))
    await accepted(webhook, "after")
    await until(lambda: [event.state for event in rig.events()] == ["seen"] * (len(sent) - len(held) + 1))
    assert host.events
    (report,) = rig.home.glob("channelkit.db.damaged-*.txt")
    lost = sent.keys() - {event.event_id for event in rig.events()}
    assert lost == {f"e{seq:x}" for seq in held} == {word for word in report.read_text().split() if word in sent}
    assert f"{len(held)} event(s) that Claude had not seen were lost" in (await rig.cli("doctor")).out
    report.unlink()
    assert rig.status()["hub"]["problem"] == ""


async def test_the_salvage_command_keeps_the_old_file(rig, webhook):
    sent = await backlog(rig, webhook, 20, 1000)
    page, held = leaves_of(path := rig.home / DATABASE[0], "events")[2]
    assert "no damage" in (await rig.cli("salvage")).out
    zero_page(path, page)
    damaged = path.read_bytes()
    for command in (["doctor"], ["events", "list"]):
        result = await rig.cli(*command)
        assert (result.code, "channelkit salvage" in result.out + result.err) == (1, True)
    result = await rig.cli("salvage")
    (kept,) = rig.home.glob("channelkit.db.damaged-*[0-9]")
    assert (result.code, kept.name in result.out, kept.read_bytes() == damaged) == (0, True, True)
    assert len(rig.events()) == len(sent) - len(held)
    assert path.stat().st_mode & 0o777 == 0o600
