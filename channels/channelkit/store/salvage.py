"""Copies every row that can still be read from a damaged database into a new one, and keeps the old file."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from channelkit.api.errors import Misconfigured
from channelkit.store import ids, rescue, schema
from channelkit.store.events import OPEN
from channelkit.store.table import LAST_SEQ

Row = Sequence[Any]
_TIDYING = """
    DELETE FROM bodies WHERE seq NOT IN (SELECT seq FROM events);
    DELETE FROM pushes WHERE seq NOT IN (SELECT seq FROM events);
    DELETE FROM answers WHERE seq NOT IN (SELECT seq FROM events);
    UPDATE events SET state = 'stored'
    WHERE state = 'pushed' AND holder NOT IN (SELECT seq FROM sessions WHERE NOT ended);
"""


def salvage(path: Path) -> str:
    """The caller holds the hub's lock. Returns what was lost, and where the old file is."""
    fresh, kept = Path(f"{path}.salvaging"), rescue.set_aside_name(path, "damaged")
    try:
        with closing(schema.connect_for_reading(path)) as old:
            fresh.unlink(missing_ok=True)
            with closing(schema.connect_for_writing(fresh, schema.version(old), journal="OFF")) as new:
                torn, lost = _copy(old, new)
        summary = f"the database was damaged, and has been rebuilt: {len(lost):,} unseen event(s) were lost"
        details = [
            f"The damaged file is kept as {kept.name}.",
            f"Tables that lost rows: {', '.join(torn) or 'none'}.",
            *["Lost events, which their senders can send again:", *map(ids.event_id, lost)] * bool(lost),
        ]
        rescue.write_report(kept, summary, "\n".join([*details, ""]))
        os.link(path, kept)
        for suffix in rescue.SIDE_FILES:
            with contextlib.suppress(FileNotFoundError):
                os.rename(f"{path}{suffix}", f"{kept}{suffix}")
        fresh.replace(path)
    except (OSError, sqlite3.Error) as error:
        raise Misconfigured(f"{path} is damaged, and could not be salvaged: {error}") from None
    finally:
        fresh.unlink(missing_ok=True)
    return "\n".join([summary, *details[:2]])


def _copy(old: sqlite3.Connection, new: sqlite3.Connection) -> tuple[list[str], list[int]]:
    """Returns the tables that were torn, and the unseen events that are known to be lost."""
    names = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE '%counts'"  # Triggers count anew.
    tables = {name: _Table(old, new, name) for (name,) in new.execute(names).fetchall()}
    new.executescript("PRAGMA foreign_keys = OFF; BEGIN")
    for table in tables.values():
        table.copy()
    lost = []
    with contextlib.suppress(sqlite3.DatabaseError):
        for (seq,) in old.execute(f"SELECT seq FROM events INDEXED BY events_open WHERE {OPEN}"):
            if tables["events"].is_torn and not tables["events"].copy_one(seq):
                lost.append(seq)
    new.executemany("DELETE FROM dedupe WHERE seq = ?", zip(lost))
    new.executescript(_TIDYING)
    return [name for name, table in tables.items() if table.is_torn], sorted(lost)


class _Table:
    """Read in the order of its key, which meets only the table's own pages."""

    def __init__(self, old: sqlite3.Connection, new: sqlite3.Connection, name: str) -> None:
        columns = new.execute("SELECT name, pk, type FROM pragma_table_info(?) ORDER BY pk = 0, pk", [name]).fetchall()
        listed = ", ".join(column for column, _, _ in columns)
        self.is_torn = False
        self._old, self._new, self._name = old, new, name
        self._key = [column for column, position, _ in columns if position]
        self._is_numbered = columns[0][2] == "INTEGER"
        self._select = f"SELECT {listed} FROM {name} NOT INDEXED"
        self._insert = f"INSERT OR IGNORE INTO {name} ({listed}) VALUES ({', '.join('?' * len(columns))})"

    def copy(self) -> None:
        reached: Row | None = [-1]
        while (stuck := self._copy_from(reached, "ASC")) is not None:
            self.is_torn, reached = True, self._beyond(stuck)
            self._copy_from(reached, "DESC")
            if not reached:
                return

    def copy_one(self, seq: int) -> bool:
        if self._new.execute(f"SELECT 1 FROM {self._name} WHERE seq = ?", [seq]).fetchone():
            return True
        try:
            row = self._old.execute(f"{self._select} WHERE seq = ?", [seq]).fetchone()
        except sqlite3.DatabaseError:
            return False
        return bool(row and self._new.execute(self._insert, row).rowcount)

    def _copy_from(self, start: Row | None, order: str) -> Row | None:
        """Returns the last row before the damage, or None if it met none."""
        last, rows = start or [], self._rows(start, order)
        while True:
            try:
                last = next(rows)
            except StopIteration:
                return None
            except sqlite3.DatabaseError:
                return last
            self._new.execute(self._insert, last)

    def _rows(self, start: Row | None, order: str) -> Iterator[Row]:
        # A cursor reads one row ahead, and drops the row in hand if that fails. So the last step is taken singly.
        with contextlib.suppress(sqlite3.DatabaseError):
            for row in self._read(start, order, -1):
                yield (start := row)
            return
        while start := self._read(start, order, 1).fetchone():
            yield start

    def _beyond(self, stuck: Row) -> Row | None:
        """A place past the damage, found in ever longer leaps."""
        leap = 1
        while self._is_numbered and stuck[0] + leap < LAST_SEQ:
            with contextlib.suppress(sqlite3.DatabaseError):
                if row := self._read([stuck[0] + leap], "ASC", 1).fetchone():
                    self._new.execute(self._insert, row)
                return row  # type: ignore[no-any-return]
            leap *= 2
        return None

    def _read(self, start: Row | None, order: str, limit: int) -> sqlite3.Cursor:
        """The rows past `start`, which may be just the first column of a key."""
        values = (start or ())[: len(self._key)]
        key, marks = ", ".join(self._key[: len(values)]), ", ".join("?" * len(values))
        past = f"({key}) {'>' if order == 'ASC' else '<'} ({marks})" if values else "1"
        ordered = ", ".join(f"{column} {order}" for column in self._key)
        return self._old.execute(f"{self._select} WHERE {past} ORDER BY {ordered} LIMIT {limit}", values)
