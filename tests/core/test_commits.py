"""A change is whole or absent, fails alone, and has its effects only once it is on disk."""

import asyncio
import contextlib
import itertools
import sqlite3

import pytest

from channelkit import Rejected, Unavailable
from channelkit.store import schema
from channelkit.testing import SkippingClock
from tests.support.disk import failing_commits


@pytest.fixture
async def store(rig):
    with contextlib.closing(schema.open_for_writing(rig.home / schema.FILE_NAME, rig.clock)) as store:
        yield store


def on_disk(rig):
    with contextlib.closing(sqlite3.connect(rig.home / schema.FILE_NAME)) as other:
        return [key for (key,) in other.execute("SELECT key FROM notes WHERE bridge = 'test'")]


def writing(store, key, heard, then=lambda: None):
    def change():
        store.after_commit(lambda: heard.append(key))
        store.on_rollback(lambda: heard.append(f"undo {key}"))
        store.notes.put("test", key, 1)
        return then()

    return store.commit(change)


async def test_writers_that_keep_coming_share_a_commit_and_cannot_put_it_off(rig, store):
    commits, acknowledged = [], []
    store.committed.watchers.append(lambda: commits.append(1))

    async def write(key):
        await writing(store, key, [])
        assert key in on_disk(rig)
        acknowledged.append(key)

    async with asyncio.TaskGroup() as writers:
        for number in itertools.takewhile(lambda _: not acknowledged, range(1000)):
            writers.create_task(write(str(number)))
            await asyncio.sleep(0)

    assert 5 < len(acknowledged) < 20
    assert len(commits) in (1, 2)


@pytest.mark.parametrize("failure", [ZeroDivisionError, Rejected])
async def test_a_change_that_fails_takes_back_its_own_writes_only(rig, store, failure):
    def fail():
        if failure is ZeroDivisionError:
            return 1 / 0
        with contextlib.suppress(Rejected):  # Catching it must not let half a change through.
            return store.notes.put("test", None, 1)

    heard = []
    changes = [writing(store, "a", heard), writing(store, "b", heard, fail), writing(store, "c", heard, lambda: 7)]
    first, second, third = await asyncio.gather(*changes, return_exceptions=True)
    assert (first, type(second), third) == (None, failure, 7)
    assert (on_disk(rig), heard, store.problem) == (["a", "c"], ["undo b", "a", "c"], "")


async def test_effects_run_after_the_commit_even_if_the_caller_has_gone_or_another_effect_fails(rig, store):
    seen = []

    def change():
        store.notes.put("test", "a", 1)
        store.after_commit(lambda: 1 / 0)
        store.after_commit(lambda: seen.append(on_disk(rig)))

    store.commit(change).cancel()
    assert not seen
    await store.commit(lambda: None)
    assert seen == [["a"]]


async def test_the_changes_of_a_failed_commit_are_undone_newest_first(rig, store):
    heard = []
    async with failing_commits(rig, "INSERT ON notes"):
        await asyncio.gather(writing(store, "a", heard), writing(store, "b", heard), return_exceptions=True)
    assert heard == ["undo b", "undo a"]


async def test_a_failed_commit_fails_those_who_only_read_its_writes_too(rig, store):
    heard = []
    async with failing_commits(rig, "INSERT ON notes"):
        changes = [writing(store, "a", heard), store.commit(lambda: store.notes.get("test", "a", None))]
        assert list(map(type, await asyncio.gather(*changes, return_exceptions=True))) == [Unavailable] * 2
    assert (on_disk(rig), heard, bool(store.problem)) == ([], ["undo a"], True)
    await writing(store, "b", heard)
    assert (on_disk(rig), store.problem) == (["b"], "")


@pytest.mark.parametrize(("trouble", "kept"), [("the group is lost", []), ("one read fails", ["a"])])
async def test_a_change_is_acknowledged_exactly_if_a_neighbours_trouble_leaves_it_on_disk(rig, store, trouble, kept):
    def neighbour():
        if trouble == "one read fails":
            raise store.failed(sqlite3.OperationalError("disk I/O error"))
        store.notes.put("test", "b", "x" * 100_000)

    store.run_alone("PRAGMA max_page_count = 1")
    first, second = await asyncio.gather(writing(store, "a", []), store.commit(neighbour), return_exceptions=True)
    assert (on_disk(rig), first is None, type(second)) == (kept, bool(kept), Unavailable)
    await writing(store, "c", [])
    assert on_disk(rig) == [*kept, "c"]


async def test_nothing_is_written_outside_a_change(store):
    with pytest.raises(AssertionError, match="within `commit`"):
        store.notes.put("test", "a", 1)


@pytest.mark.parametrize("finish", ["close", "empty_log"])
async def test_what_is_gathered_is_committed_before_the_store_closes_or_does_upkeep(rig, finish):
    heard, store = [], schema.open_for_writing(rig.home / schema.FILE_NAME, rig.clock)
    change = writing(store, "a", heard)
    getattr(store, finish)()
    assert (change.done(), heard, on_disk(rig)) == (True, ["a"], ["a"])
    if finish != "close":
        store.close()


async def test_an_emptied_log_leaves_the_main_file_whole_and_a_copy_is_whole_and_private(rig, store):
    await writing(store, "a", [])
    store.empty_log()
    assert not (rig.home / f"{schema.FILE_NAME}-wal").stat().st_size
    store.copy_to(copy := rig.home / "copy.db")
    with schema.reading(copy) as copied:
        assert (copied.notes.get("test", "a", None), copy.stat().st_mode & 0o077) == (1, 0)


@pytest.mark.parametrize("trouble", ["moved", "damaged"])
async def test_nothing_is_acknowledged_on_ground_that_has_moved_or_is_damaged(rig, store, trouble):
    heard, fired = [], []
    store.committed.watchers.append(lambda: fired.append("committed"))
    store.rolled_back.watchers.append(lambda: fired.append("rolled back"))
    if trouble == "moved":
        (rig.home / schema.FILE_NAME).rename(rig.home / "elsewhere.db")
    else:
        assert "salvage" in str(store.failed(sqlite3.OperationalError("Could not decode to UTF-8")))
    reading = store.commit(lambda: None)
    outcomes = await asyncio.gather(writing(store, "a", heard), store.commit(lambda: None), return_exceptions=True)
    assert (reading.result(), type(outcomes[0]), heard, fired[-1]) == (None, Unavailable, ["undo a"], "rolled back")
    assert trouble in store.problem and "committed" in fired


async def test_a_change_cannot_write_on_after_it_has_caught_a_failure(rig, store):
    def write_on():
        with contextlib.suppress(Rejected):
            store.notes.put("test", None, 1)
        store.notes.put("test", "b", 1)
        heard.append("went on")

    heard = []
    with pytest.raises(Rejected):
        await writing(store, "a", heard, write_on)
    assert (heard, on_disk(rig)) == (["undo a"], [])


async def test_each_seq_is_new_even_after_a_restart_with_the_clock_set_back(rig, store):
    await rig.clock.advance(1000)
    await writing(store, "a", [])
    seqs = [store.next_seq() for _ in range(50)]
    with contextlib.closing(schema.open_for_writing(rig.home / schema.FILE_NAME, SkippingClock())) as later:
        assert seqs == sorted(set(seqs)) and later.next_seq() > seqs[0] - 100_000_000


async def test_a_change_whose_savepoint_is_gone_takes_its_group_with_it(rig, store):
    changes = writing(store, "a", []), writing(store, "b", [], lambda: store._connection.execute("RELEASE change"))
    assert list(map(type, await asyncio.gather(*changes, return_exceptions=True))) == [Unavailable] * 2
    await writing(store, "c", [])
    assert on_disk(rig) == ["c"]


@pytest.mark.parametrize(
    ("code", "is_damage"),
    [(sqlite3.SQLITE_CORRUPT_INDEX, True), (sqlite3.SQLITE_NOTADB, True), (sqlite3.SQLITE_FULL, False)],
)
async def test_only_damage_stops_later_writes(rig, store, code, is_damage):
    (error := sqlite3.DatabaseError("it failed")).sqlite_errorcode = code
    store.failed(error)
    await asyncio.gather(writing(store, "a", []), return_exceptions=True)
    assert on_disk(rig) == ["a"] * (not is_damage)


@pytest.mark.parametrize("step_s", [1000, -1000])
async def test_a_step_of_the_machines_clock_is_on_disk_and_is_no_time_after_a_restart(rig, store, step_s):
    await writing(store, "a", [])
    (later := SkippingClock()).now = rig.clock.now = lambda now=rig.clock.now: now() + step_s
    await writing(store, "b", [])
    with contextlib.closing(schema.open_for_writing(rig.home / schema.FILE_NAME, later)):
        assert later.steady() == pytest.approx(rig.clock.steady(), abs=500)
