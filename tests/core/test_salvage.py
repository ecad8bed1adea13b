"""Whichever page is damaged, only the rows that it held or led to are lost."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from channelkit import ChannelError
from channelkit.store.salvage import salvage
from tests.support.disk import leaves_of, zero_page

EVENTS = 60


@pytest.fixture
async def database(rig, chat):
    dice = random.Random(1)
    for number in range(EVENTS):
        await rig.clock.advance(dice.choice([0, 0, 0.25]))
        await chat.say(f"{number} " + "x" * dice.choice([10, 900, 900, 12_000]))
    await rig.stop()
    return rig.home / "channelkit.db"


def rows(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert not connection.execute("PRAGMA foreign_key_check").fetchall()
        found = dict(connection.execute("SELECT seq, head FROM events"))
        assert connection.execute("SELECT sum(n) FROM counts").fetchone() == (len(found),)
        return found


def salvaged(database, folder, pages):
    folder.mkdir()
    copy = shutil.copy(database, folder / database.name)
    for page in pages:
        zero_page(copy, page)
    salvage(copy)
    return rows(copy)


async def test_any_one_page(database, tmp_path):
    whole, leaves = rows(database), dict(leaves_of(database, "events"))
    with closing(sqlite3.connect(database)) as connection:
        listed = "SELECT pageno, name, pagetype FROM dbstat WHERE name != 'sqlite_schema'"
        pages = connection.execute(listed).fetchall()
    for page, name, kind in random.Random(2).sample(pages, 40):
        lost = whole.keys() - salvaged(database, tmp_path / str(page), [page]).keys()
        if name != "events" or kind == "leaf":
            assert lost == set(leaves.get(page, ())), (name, kind)
        elif kind == "overflow":
            assert len(lost) <= 1


@pytest.mark.parametrize("seed", range(3))
async def test_several_pages(database, tmp_path, seed):
    chosen = dict(random.Random(seed).sample(leaves_of(database, "events"), 5))
    lost = rows(database).keys() - salvaged(database, tmp_path / "copy", chosen).keys()
    assert lost == {seq for held in chosen.values() for seq in held}


async def test_without_its_first_page_nothing_is_touched(database):
    zero_page(database, 1)
    before = database.read_bytes()
    with pytest.raises(ChannelError, match="restore a backup"):
        salvage(database)
    assert (database.read_bytes(), list(database.parent.glob("*.db.*"))) == (before, [])
