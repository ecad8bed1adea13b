"""Rebuilds a damaged database. It copies every row that can still be read into a new file, and keeps the old one."""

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
# These statements remove whatever refers to a row that was lost.
_TIDYING = """
    DELETE FROM bodies WHERE seq NOT IN (SELECT seq FROM events);
    DELETE FROM pushes WHERE seq NOT IN (SELECT seq FROM events);
    DELETE FROM owed_outcomes WHERE event NOT IN (SELECT seq FROM events);
    DELETE FROM undecided_alerts WHERE seq NOT IN (SELECT seq FROM events);
    DELETE FROM answers WHERE seq NOT IN (SELECT seq FROM events);
    UPDATE events SET state = 'stored'
    WHERE state = 'pushed' AND holder NOT IN (SELECT seq FROM sessions WHERE NOT ended);
"""


def salvage(path: Path) -> str:
    """Replaces the damaged file with a rebuilt one. Returns a text that says what was lost, and where the old file is.

    The caller must hold the hub's lock.
    """
    fresh = Path(f"{path}.salvaging")
    kept = rescue.set_aside_name(path, "damaged")
    try:
        with closing(schema.connect_for_reading(path)) as old:
            fresh.unlink(missing_ok=True)
            with closing(schema.connect_for_writing(fresh, schema.version(old), journal="OFF")) as new:
                torn, lost = _copy(old, new)
        summary = (
            f"the database was damaged, and has been rebuilt: {len(lost):,} event(s) that Claude had not seen were lost"
        )
        details = [
            f"The damaged file is kept as {kept.name}.",
            f"Tables that lost rows: {', '.join(torn) or 'none'}.",
        ]
        if lost:
            details += ["Lost events, which their senders can send again:", *map(ids.event_id, lost)]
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
    """Copies every table. Returns the names of those that were damaged, and the unseen events that are known to be
    lost.
    """
    # The tables of counts are not copied, since triggers fill them as the events are inserted.
    names = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE '%counts'"
    tables = {name: _TableCopier(old, new, name) for (name,) in new.execute(names).fetchall()}
    new.executescript("PRAGMA foreign_keys = OFF; BEGIN")
    for table in tables.values():
        table.copy()
    lost = []
    # An index may still list unseen events whose rows were skipped. Each of those is tried by itself.
    with contextlib.suppress(sqlite3.DatabaseError):
        for (seq,) in old.execute(f"SELECT seq FROM events INDEXED BY events_open WHERE {OPEN}"):
            if tables["events"].is_torn and not tables["events"].copy_one(seq):
                lost.append(seq)
    # A lost event must not count as a duplicate when its sender sends it again.
    new.executemany("DELETE FROM dedupe WHERE seq = ?", zip(lost))
    new.executescript(_TIDYING)
    return [name for name, table in tables.items() if table.is_torn], sorted(lost)


class _TableCopier:
    """Copies what can be read of one table. It reads in the order of the key, which touches only the table's
    own pages.
    """

    def __init__(self, old: sqlite3.Connection, new: sqlite3.Connection, name: str) -> None:
        columns = new.execute("SELECT name, pk, type FROM pragma_table_info(?) ORDER BY pk = 0, pk", [name]).fetchall()
        listed = ", ".join(column for column, _, _ in columns)
        self.is_torn = False
        self._old = old
        self._new = new
        self._name = name
        self._key = [column for column, position, _ in columns if position]
        self._is_numbered = columns[0][2] == "INTEGER"
        self._select = f"SELECT {listed} FROM {name} NOT INDEXED"
        self._insert = f"INSERT OR IGNORE INTO {name} ({listed}) VALUES ({', '.join('?' * len(columns))})"

    def copy(self) -> None:
        """Reads forwards until it meets damage, jumps past that, reads backwards to the damage, and then goes on
        forwards.
        """
        reached: Row | None = [-1]
        while (stuck := self._copy_from(reached, "ASC")) is not None:
            self.is_torn = True
            reached = self._beyond(stuck)
            self._copy_from(reached, "DESC")
            if not reached:
                return

    def copy_one(self, seq: int) -> bool:
        """Copies one row, and returns whether the new table has it."""
        if self._new.execute(f"SELECT 1 FROM {self._name} WHERE seq = ?", [seq]).fetchone():
            return True
        try:
            row = self._old.execute(f"{self._select} WHERE seq = ?", [seq]).fetchone()
        except sqlite3.DatabaseError:
            return False
        return bool(row and self._new.execute(self._insert, row).rowcount)

    def _copy_from(self, start: Row | None, order: str) -> Row | None:
        """Copies rows in one direction. Returns the last row before any damage, or None if it met none."""
        last = start or []
        rows = self._rows(start, order)
        while True:
            try:
                last = next(rows)
            except StopIteration:
                return None
            except sqlite3.DatabaseError:
                return last
            self._new.execute(self._insert, last)

    def _rows(self, start: Row | None, order: str) -> Iterator[Row]:
        # A cursor reads one row ahead, and loses the current row if that fails. So after an error, the last rows are
        # read one at a time.
        with contextlib.suppress(sqlite3.DatabaseError):
            for row in self._read(start, order, -1):
                start = row
                yield row
            return
        while start := self._read(start, order, 1).fetchone():
            yield start

    def _beyond(self, stuck: Row) -> Row | None:
        """Copies and returns a row past the damage, which it finds in ever longer jumps. Returns None if there
        is none.
        """
        leap = 1
        while self._is_numbered and stuck[0] + leap < LAST_SEQ:
            with contextlib.suppress(sqlite3.DatabaseError):
                row = self._read([stuck[0] + leap], "ASC", 1).fetchone()
                if row:
                    self._new.execute(self._insert, row)
                return row  # type: ignore[no-any-return]
            leap *= 2
        return None

    def _read(self, start: Row | None, order: str, limit: int) -> sqlite3.Cursor:
        """Reads the rows past `start`, which may be only the first column of a key."""
        values = (start or ())[: len(self._key)]
        key = ", ".join(self._key[: len(values)])
        marks = ", ".join("?" * len(values))
        past = f"({key}) {'>' if order == 'ASC' else '<'} ({marks})" if values else "1"
        ordered = ", ".join(f"{column} {order}" for column in self._key)
        return self._old.execute(f"{self._select} WHERE {past} ORDER BY {ordered} LIMIT {limit}", values)
