"""Makes a copy of the database before a new version of channelkit changes it, so that the user can go back."""

import os
import shutil
import sqlite3
from contextlib import closing
from math import ceil
from pathlib import Path

from channelkit import __version__
from channelkit.api.errors import Misconfigured

# This much more is needed for the migration itself, and for the hub to go on storing events afterwards.
SPARE_BYTES = 4 * 2**20
# The migrations up to this one rewrite every event, which takes as much room again as the database has.
LAST_REWRITING_FORMAT = 10


class NoRoomToUpgrade(Misconfigured):
    """The disk is too full for the upgrade. Nothing has been changed."""


def path_of_copy(database: Path) -> Path:
    return database.with_name(f"{database.name}.before-{__version__}")


def size_of(connection: sqlite3.Connection) -> int:
    """Returns the database's size in bytes, including whatever is still in the write-ahead log."""
    pages, page_bytes = (connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
    return int(pages * page_bytes)


def free_bytes(database: Path) -> int:
    return shutil.disk_usage(database.parent).free


def check_room(database: Path, connection: sqlite3.Connection, stored_format: int) -> None:
    """Raises `NoRoomToUpgrade`, saying how much to free, unless both the copy and the migration will fit."""
    size = size_of(connection)
    needed = SPARE_BYTES + (2 * size if stored_format < LAST_REWRITING_FORMAT else size)
    missing = needed - free_bytes(database)
    if missing > 0:
        raise NoRoomToUpgrade(
            f"there is no room to upgrade the database to channelkit {__version__}, which copies it first; "
            f"free {ceil(missing / 2**20):,} MiB on the disk that holds {database.parent}, and start again. "
            f"Nothing was changed{_older_copies_hint(database)}"
        )


def make_copy(database: Path, connection: sqlite3.Connection, stored_format: int) -> None:
    """Makes the copy, which gets its name only once it is complete and on disk.

    Raises `NoRoomToUpgrade` if the upgrade would not fit.
    """
    copy = path_of_copy(database)
    partial = copy.with_name(f"{copy.name}.partial")
    partial.unlink(missing_ok=True)  # A start that was killed may have left it, and it must not count as used space.
    check_room(database, connection, stored_format)
    try:
        partial.touch(0o600)
        with closing(sqlite3.connect(partial)) as target:
            target.execute("PRAGMA journal_mode = OFF")
            connection.backup(target)
        _sync(partial)
        partial.replace(copy)
        _sync(database.parent)
    finally:
        partial.unlink(missing_ok=True)


def delete_copies(database: Path, *, made_before: float) -> None:
    for copy in _existing_copies(database):
        if copy.stat().st_mtime < made_before:
            copy.unlink()


def _existing_copies(database: Path) -> list[Path]:
    return sorted(database.parent.glob(f"{database.name}.before-*"))


def _older_copies_hint(database: Path) -> str:
    names = ", ".join(copy.name for copy in _existing_copies(database))
    return f". If you no longer need them, you can delete these copies from earlier upgrades: {names}" if names else ""


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
