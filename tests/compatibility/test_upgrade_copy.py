"""A new version copies the database before it changes it, and that copy is the way back."""

import asyncio
import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

import channelkit
from channelkit import Misconfigured
from channelkit.clock import Clock
from channelkit.store import schema, upgrade_copies
from tests.compatibility import version_1, version_8
from tests.support.shared import ROOT

MIB = 2**20
COPY = f"channelkit.db.before-{channelkit.__version__}"


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], list(db.iterdump())


def names(rig):
    return sorted(path.name for path in rig.home.glob("channelkit.db*") if not path.name.endswith(("-wal", "-shm")))


def open_and_close(rig):
    schema.open_for_writing(rig.home / "channelkit.db", Clock()).close()


def write_large(rig, release, mib):
    release.write(path := rig.home / "channelkit.db")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO replies SELECT max(seq) + 1000, ? FROM events", ["x" * mib * MIB])
    return path


@pytest.fixture
def small_disk(rig):
    """Call it with a size in MiB to put the state folder on a disk of that size, or to resize that disk."""

    def mount(mib):
        options = f"remount,size={mib}m" if os.path.ismount(rig.home) else f"size={mib}m,mode=700"
        if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", rig.home], check=False).returncode:
            pytest.skip("mounting a small disk needs root")

    yield mount
    if os.path.ismount(rig.home):
        subprocess.run(["umount", "--lazy", rig.home], check=True)


@pytest.mark.parametrize("release", [version_1, version_8])
async def test_the_copy_is_made_once_and_is_private_and_goes_after_keep_days(rig, release):
    release.write(rig.home / "channelkit.db")
    before = dump(rig.home / "channelkit.db")
    rig.configure(hub={"keep_days": 2})
    for _ in range(2):
        await rig.start()
        await rig.clock.advance(86400 * 0.9)
        await rig.stop()
        assert (dump(rig.home / COPY), (rig.home / COPY).stat().st_mode & 0o777) == (before, 0o600)
    await rig.start()
    await rig.skip_until(lambda: names(rig) == ["channelkit.db"], 7200)


async def test_a_new_database_gets_no_copy_and_a_new_version_with_no_migration_does(rig):
    for _ in range(2):
        open_and_close(rig)
    assert names(rig) == ["channelkit.db"]
    with closing(sqlite3.connect(rig.home / "channelkit.db")) as db, db:
        db.execute("UPDATE notes SET value = '\"0.2.9\"' WHERE key = 'version'")
    open_and_close(rig)
    assert names(rig) == ["channelkit.db", COPY]


@pytest.mark.parametrize("release", [version_1, version_8])
async def test_with_no_room_nothing_is_migrated_until_what_it_asks_for_is_freed(rig, small_disk, release):
    small_disk(30)
    before = dump(path := write_large(rig, release, 20))
    for command in ("hub", "doctor"):
        done = await rig.cli(command)
        asked = re.search(rf"free (\d+) MiB on the disk that holds {rig.home}", done.out + done.err)
        assert (done.code, bool(asked)) == (1, True)
    assert (dump(path), names(rig), shutil.disk_usage(rig.home).free > 9 * MIB) == (before, ["channelkit.db"], True)
    small_disk(30 + int(asked[1]))
    open_and_close(rig)
    assert (dump(path)[0], dump(rig.home / COPY)) == (len(schema.MIGRATIONS), before)
    assert shutil.disk_usage(rig.home).free > 3 * MIB


async def test_a_disk_that_fills_during_the_copy_gets_its_space_back(rig, small_disk, monkeypatch):
    small_disk(30)
    before = dump(path := write_large(rig, version_8, 20))
    monkeypatch.setattr(upgrade_copies, "free_bytes", lambda _: 2**40)  # Another program takes it after the check.
    with pytest.raises(Misconfigured, match="free space on the disk"):
        open_and_close(rig)
    assert (dump(path), names(rig), shutil.disk_usage(rig.home).free > 9 * MIB) == (before, ["channelkit.db"], True)


async def test_a_disk_that_fills_during_the_rewrite_gets_its_space_back(rig, small_disk, monkeypatch):
    small_disk(50)
    path = write_large(rig, version_1, 20)
    monkeypatch.setattr(upgrade_copies, "free_bytes", lambda _: 2**40)
    with closing(schema.open_for_writing(path, Clock())):
        assert shutil.disk_usage(rig.home).free > 9 * MIB


async def test_a_migration_that_fails_leaves_the_database_as_it_was(rig, tmp_path, monkeypatch):
    version_1.write(path := rig.home / "channelkit.db")
    before = dump(path)
    (failing := tmp_path / "failing.sql").write_text("SELECT * FROM nowhere")
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, failing])
    with pytest.raises(Misconfigured, match="nowhere"):
        open_and_close(rig)
    assert (dump(path), names(rig)) == (before, ["channelkit.db"])


@pytest.mark.full
@pytest.mark.parametrize(("folder", "old_version"), [("release-1", "0.1.0"), ("release-2", "0.2.0")])
async def test_the_documented_way_back_works(rig, webhook, folder, old_version):
    if not (release := ROOT / ".tools" / folder).is_dir():
        pytest.skip(f"run `make .tools/{folder}`")

    async def run_hub_and_post(text):
        """Returns the hub's version, and the text of every event."""
        await rig.spawn("hub")
        await webhook.up()
        await webhook.send(text)
        events = json.loads((await rig.cli("events", "list", "--json")).out)
        return rig.status()["hub"]["version"], [event["content"] for event in events]

    rig.env["PYTHONPATH"] = str(release)
    assert await run_hub_and_post("before") == (old_version, ["before"])
    await rig.kill_hub()  # So the event is still in the write-ahead log.
    del rig.env["PYTHONPATH"]
    assert await run_hub_and_post("after") == (channelkit.__version__, ["before", "after"])

    steps = re.search(
        r"## Going back.*?```sh\n(.*?)```", (ROOT / "docs/reference/upgrading.md").read_text(), re.DOTALL
    )[1]
    script = f'channelkit() {{ {" ".join(rig.program)} "$@"; }}\n{steps}'
    shell = await asyncio.create_subprocess_exec("/bin/sh", "-ec", script, env=rig.env | {"PATH": os.defpath})
    assert await shell.wait() == 0

    rig.env["PYTHONPATH"] = str(release)
    assert await run_hub_and_post("back again") == (old_version, ["before", "back again"])


async def test_half_a_copy_from_a_start_that_was_killed_does_not_use_up_the_room(rig, small_disk):
    small_disk(66)
    write_large(rig, version_8, 20)
    (rig.home / f"{COPY}.partial").write_bytes(bytes(15 * MIB))
    open_and_close(rig)
    assert names(rig) == ["channelkit.db", COPY]
