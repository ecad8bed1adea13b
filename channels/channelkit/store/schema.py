"""Opens the database file, and brings it up to this version's format.

The format's number is how many of the scripts in `migrations/` have been applied. Before it writes anything, this
module checks the file, and copies it if another version of channelkit used it last.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from channelkit import __version__
from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.clock import Clock
from channelkit.store import upgrade_copies
from channelkit.store.commits import DatabaseDamaged, is_damage
from channelkit.store.rescue import SIDE_FILES
from channelkit.store.store import Store

FILE_NAME = "channelkit.db"
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
# Checking every page of a larger file would slow each start. `channelkit doctor` checks those.
LARGEST_CHECKED_BYTES = 16 * 1024 * 1024
KEPT_LOG_BYTES = 8 * 1024 * 1024
_NOTE_VERSION = f"REPLACE INTO notes VALUES ('', 'version', json_quote('{__version__}'))"


def connect_for_reading(path: Path) -> sqlite3.Connection:
    """Opens the file read-only. Raises `Misconfigured` if it is not channelkit's, or was written by a newer version."""
    try:
        connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
    except sqlite3.Error as error:
        raise Misconfigured(f"{path} cannot be opened: {error}") from None
    try:
        found = version(connection)
        if found > len(MIGRATIONS):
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
    """Opens the file and migrates it. All migrations share one transaction, so a failure leaves the file as it was."""
    os.close(os.open(path, os.O_CREAT, 0o600))  # SQLite gives its side files the same mode.
    connection = sqlite3.connect(path, isolation_level=None, cached_statements=256)
    try:
        connection.executescript(
            f"""PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = {journal}; PRAGMA synchronous = FULL;
                PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = {KEPT_LOG_BYTES}; PRAGMA secure_delete = ON"""
        )
        scripts = [script.read_text() for script in MIGRATIONS[version(connection) : wanted_version]]
        if scripts:
            # The version is noted in the same transaction. Otherwise a start after a crash would replace the copy with
            # the migrated database.
            steps = ["BEGIN", *scripts, _NOTE_VERSION, f"PRAGMA user_version = {wanted_version}", "COMMIT"]
            connection.executescript(";\n".join(steps))
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if not connection.execute("PRAGMA auto_vacuum").fetchone()[0]:
            _rewrite_if_there_is_room(path, connection)
        # Otherwise SQLite would write each savepoint's pages to a file.
        connection.execute("PRAGMA temp_store = MEMORY")
    except sqlite3.Error:
        connection.close()  # This also deletes the write-ahead log, which a failed migration may have made large.
        raise
    return connection


def _rewrite_if_there_is_room(path: Path, connection: sqlite3.Connection) -> None:
    """Rewrites a file of format 1, which cannot shrink until then. If there is no room for that, a later start tries
    again.
    """
    if upgrade_copies.free_bytes(path) >= 2 * upgrade_copies.size_of(connection) + upgrade_copies.SPARE_BYTES:
        with suppress(sqlite3.OperationalError):
            connection.execute("VACUUM")
        # This is done even after a failure, to give the space back.
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def open_for_writing(path: Path, clock: Clock) -> Store:
    """Opens the database for the hub. At the first start of a new version, it copies the file before changing
    anything.
    """
    try:
        if path.exists():
            _check_and_copy(path)
        connection = connect_for_writing(path, len(MIGRATIONS))
        if _last_opened_by(connection) != __version__:
            connection.execute(_NOTE_VERSION)
    except (OSError, sqlite3.Error) as error:
        if isinstance(error, sqlite3.Error) and is_damage(error):
            raise DatabaseDamaged(error) from None
        _delete_copy_if_nothing_changed(path)
        is_full = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL
        remedy = f"; free space on the disk that holds {path.parent}, and start again" if is_full else ""
        raise Misconfigured(f"{path} cannot be opened for writing: {error}{remedy}") from None
    store = Store(connection, clock)
    store.state_files.add(path.parent, path, *(f"{path}{suffix}" for suffix in SIDE_FILES))
    return store


def check_room_to_upgrade(path: Path) -> None:
    """Raises `NoRoomToUpgrade` if this version has yet to copy the database, and there is no room for the copy."""
    with closing(connect_for_reading(path)) as connection, suppress(sqlite3.Error):
        if _is_from_another_version(connection):
            upgrade_copies.check_room(path, connection, version(connection))


def _check_and_copy(path: Path) -> None:
    with closing(connect_for_reading(path)) as connection:
        if path.stat().st_size <= LARGEST_CHECKED_BYTES:
            _check_pages(connection)
        if _is_from_another_version(connection):
            upgrade_copies.make_copy(path, connection, version(connection))


def _delete_copy_if_nothing_changed(path: Path) -> None:
    """Deletes the copy after a migration has failed. The database is then as it was, and the copy would only fill the
    disk.
    """
    with suppress(ChannelError, OSError), closing(connect_for_reading(path)) as connection:
        if version(connection) < len(MIGRATIONS):
            upgrade_copies.path_of_copy(path).unlink(missing_ok=True)


def _is_from_another_version(connection: sqlite3.Connection) -> bool:
    stored_format = version(connection)
    return 0 < stored_format < len(MIGRATIONS) or (stored_format > 0 and _last_opened_by(connection) != __version__)


def _last_opened_by(connection: sqlite3.Connection) -> str:
    query = "SELECT json_extract(value, '$') FROM notes WHERE bridge = '' AND key = 'version'"
    found = connection.execute(query).fetchone()
    return str(found[0]) if found else ""


def needs_migration(path: Path) -> bool:
    if not path.exists():
        return False
    with closing(connect_for_reading(path)) as connection:
        return 0 < version(connection) < len(MIGRATIONS)


@contextmanager
def reading(path: Path) -> Iterator[Store | None]:
    """Opens the database read-only, for a command that needs no hub. Yields None if nothing has been stored yet.

    Raises `Misconfigured` if the file has an earlier format.
    """
    if not path.exists():
        yield None
        return
    with closing(connect_for_reading(path)) as connection:
        stored_format = version(connection)
        if 0 < stored_format < len(MIGRATIONS):
            raise Misconfigured(f"{path} has not been migrated from format {stored_format}; run `channelkit stop`")
        yield Store(connection, Clock()) if stored_format else None


@contextmanager
def empty() -> Iterator[Store]:
    """Yields a store with nothing in it, for a command that reports the same way before anything has been stored."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.executescript(";\n".join(script.read_text() for script in MIGRATIONS))
        yield Store(connection, Clock())


def check_pages(path: Path) -> None:
    """Raises `DatabaseDamaged` unless every page can be read, whatever the format."""
    if path.exists():
        with closing(connect_for_reading(path)) as connection:
            _check_pages(connection)


def version(connection: sqlite3.Connection) -> int:
    """Returns the number of the file's format."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _check_pages(connection: sqlite3.Connection) -> None:
    try:
        report = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise (
            DatabaseDamaged(error) if is_damage(error) else Misconfigured(f"the database cannot be read: {error}")
        ) from None
    if report != "ok":
        raise DatabaseDamaged(report.rpartition("\n")[2])
