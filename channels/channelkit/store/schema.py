"""Opens the database file: checks it without touching it, then migrates it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from channelkit.api.errors import Misconfigured
from channelkit.clock import Clock
from channelkit.store.store import Store

FILE_NAME = "channelkit.db"
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
# Checking every page of a larger file would slow each start; `doctor` does it.
LARGEST_CHECKED_BYTES = 16 * 1024 * 1024


def _connect_for_reading(path: Path, *, check_pages: bool = False) -> sqlite3.Connection:
    """Raises `Misconfigured` if the file is damaged or was written by a newer version."""
    try:
        connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
    except sqlite3.Error as error:
        raise Misconfigured(f"{path} cannot be opened: {error}") from None
    try:
        if (found := _version(connection)) > len(MIGRATIONS):
            raise Misconfigured(f"{path} was written by a newer channelkit (format {found}); upgrade channelkit")
        if connection.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0] and not found:
            raise sqlite3.DatabaseError("it holds another program's tables")
        if check_pages and (report := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(report.rpartition("\n")[2])
    except sqlite3.OperationalError as error:
        connection.close()
        raise Misconfigured(f"{path} cannot be read: {error}") from None
    except sqlite3.DatabaseError as error:
        connection.close()
        raise Misconfigured(
            f"{path} is damaged ({error}) and was left untouched; restore a backup, or move it away to start afresh"
        ) from None
    except Misconfigured:
        connection.close()
        raise
    return connection


def open_for_writing(path: Path, clock: Clock) -> Store:
    if path.exists():
        _connect_for_reading(path, check_pages=path.stat().st_size <= LARGEST_CHECKED_BYTES).close()
    try:
        os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite gives its side files the same mode.
        connection = sqlite3.connect(path, isolation_level=None, cached_statements=256)
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA temp_store = MEMORY")  # Or each savepoint's pages go to a file.
        for number, script in list(enumerate(MIGRATIONS, 1))[_version(connection) :]:
            connection.executescript(f"BEGIN; {script.read_text()}; PRAGMA user_version = {number}; COMMIT")
    except (OSError, sqlite3.Error) as error:
        raise Misconfigured(f"{path} cannot be opened for writing: {error}") from None
    return Store(connection, clock)


@contextmanager
def reading(path: Path, *, check_pages: bool = False) -> Iterator[Store | None]:
    """For a command that needs no hub. None if nothing has been stored yet. The format may be an earlier one."""
    if not path.exists():
        yield None
        return
    with closing(_connect_for_reading(path, check_pages=check_pages)) as connection:
        yield Store(connection, Clock()) if _version(connection) else None


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
