"""Opens the database file: checks it without touching it, then migrates it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from channelkit.api.errors import Misconfigured
from channelkit.clock import Clock
from channelkit.store.commits import Damaged, is_damage
from channelkit.store.rescue import SIDE_FILES
from channelkit.store.store import Store

FILE_NAME = "channelkit.db"
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
# Checking every page of a larger file would slow each start; `doctor` does it.
LARGEST_CHECKED_BYTES = 16 * 1024 * 1024
KEPT_LOG_BYTES = 8 * 1024 * 1024


def connect_for_reading(path: Path) -> sqlite3.Connection:
    """Raises `Misconfigured` if the file is no database of ours, or was written by a newer version."""
    try:
        connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
    except sqlite3.Error as error:
        raise Misconfigured(f"{path} cannot be opened: {error}") from None
    try:
        if (found := version(connection)) > len(MIGRATIONS):
            raise Misconfigured(f"{path} was written by a newer channelkit (format {found}); upgrade channelkit")
        if connection.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0] and not found:
            raise sqlite3.DatabaseError("it holds another program's tables")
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


def connect_for_writing(path: Path, wanted_version: int, *, journal: str = "WAL") -> sqlite3.Connection:
    os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite gives its side files the same mode.
    connection = sqlite3.connect(path, isolation_level=None, cached_statements=256)
    try:
        connection.executescript(
            f"""PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = {journal}; PRAGMA synchronous = FULL;
                PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = {KEPT_LOG_BYTES}"""
        )
        for number, script in list(enumerate(MIGRATIONS, 1))[version(connection) : wanted_version]:
            connection.executescript(f"BEGIN; {script.read_text()}; PRAGMA user_version = {number}; COMMIT")
        if not connection.execute("PRAGMA auto_vacuum").fetchone()[0]:
            # A file of format 1 can shrink only once it has been rewritten. With no room for that, a later start tries.
            with suppress(sqlite3.OperationalError):
                connection.execute("VACUUM")
        connection.execute("PRAGMA temp_store = MEMORY")  # Or each savepoint's pages go to a file.
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def open_for_writing(path: Path, clock: Clock) -> Store:
    if path.exists():
        with closing(connect_for_reading(path)) as connection:
            if path.stat().st_size <= LARGEST_CHECKED_BYTES:
                _check_pages(connection)
    try:
        connection = connect_for_writing(path, len(MIGRATIONS))
    except (OSError, sqlite3.Error) as error:
        if isinstance(error, sqlite3.Error) and is_damage(error):
            raise Damaged(error) from None
        raise Misconfigured(f"{path} cannot be opened for writing: {error}") from None
    store = Store(connection, clock)
    store.ground.add(path.parent, path, *(f"{path}{suffix}" for suffix in SIDE_FILES))
    return store


@contextmanager
def reading(path: Path, *, check_pages: bool = False) -> Iterator[Store | None]:
    """For a command that needs no hub. None if nothing has been stored yet. The format may be an earlier one."""
    if not path.exists():
        yield None
        return
    with closing(connect_for_reading(path)) as connection:
        if check_pages:
            _check_pages(connection)
        yield Store(connection, Clock()) if version(connection) else None


def version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _check_pages(connection: sqlite3.Connection) -> None:
    try:
        report = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise (Damaged(error) if is_damage(error) else Misconfigured(f"the database cannot be read: {error}")) from None
    if report != "ok":
        raise Damaged(report.rpartition("\n")[2])
