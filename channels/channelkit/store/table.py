"""The base class of every table, which runs SQL and converts between rows and typed values."""

import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from enum import EnumType
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, Generic, TypeVar

from channelkit.api.errors import Rejected
from channelkit.store.commits import Commits

R = TypeVar("R")
T = TypeVar("T")
IN_LIST = "IN (SELECT value FROM json_each(?))"
"""SQL that matches any value in a list of any length. The list is passed as one JSON parameter."""
LAST_SEQ = 1 << 62


def seq_at(moment: float) -> int:
    """Returns the `seq` that a row made at this `Clock.steady` time would have."""
    return int(moment * 1e6)


def time_of(seq: int) -> float:
    """Returns when a row was made, in `Clock.steady` time."""
    return seq / 1e6


def storable(text: str) -> str:
    """Replaces any half of a surrogate pair. JSON can carry one, but SQLite refuses it."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class DatabaseTable(Generic[R]):
    """One table. A subclass sets `name` and `row`, and adds a public method for each query.

    `row` is a dataclass or a named tuple whose fields have the names of the columns.
    """

    name: ClassVar[str]
    row: type[R]
    json_columns: ClassVar[tuple[str, ...]] = ()
    """The fields of `row` that are lists or dicts, and are stored as JSON."""

    def __init__(self, connection: sqlite3.Connection, commits: Commits) -> None:
        self.watchers: list[Callable[[Any], object]] = []
        """These are called at each write, with a key that the table chooses, or None. They may wake a task, but must
        not write.
        """
        self._connection = connection
        self._commits = commits

    def _where(self, condition: str, *values: object) -> list[R]:
        return self._query(self.row, f"SELECT * FROM {self.name} WHERE {condition}", *values)

    def _first(self, condition: str, *values: object) -> R | None:
        return next(iter(self._where(f"{condition} LIMIT 1", *values)), None)

    def _query(self, kind: type[T], sql: str, *values: object) -> list[T]:
        cursor, rows = self._run(sql, values)
        if not rows:
            return []
        return list(map(_builder(kind, cursor.description, self.json_columns), rows))  # type: ignore[arg-type]

    def _column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self._run(sql, values)[1]]

    def _value(self, sql: str, *values: object) -> Any:
        return next(iter(self._column(sql, *values)), None)

    def _insert(self, row: R, verb: str = "INSERT", key: object = None) -> None:
        columns, values_of = _columns(type(row), self.json_columns)  # type: ignore[arg-type]
        self._write(f"{verb} INTO {self.name} {columns}", *values_of(row), key=key)

    def _update(self, seq: int, fields: Mapping[str, object]) -> None:
        """Changes some fields of the row with this `seq`."""
        values = (json.dumps(value) if name in self.json_columns else value for name, value in fields.items())
        self._write(f"UPDATE {self.name} SET {' = ?, '.join(fields)} = ? WHERE seq = ?", *values, seq)

    def _write(self, sql: str, *values: object, key: object = None) -> int:
        """Runs a statement that writes, and returns how many rows it changed. `key` is passed to the `watchers`."""
        count = self._run(sql, values, writes=True)[0].rowcount
        if count:
            self._commits.writing().wrote = True
            for watcher in self.watchers:
                watcher(key)
        return count

    def _run(self, sql: str, values: Sequence[object], *, writes: bool = False) -> tuple[sqlite3.Cursor, list[Any]]:
        try:
            if writes:
                self._commits.writing()
            cursor = self._connection.execute(sql, values)
            return cursor, cursor.fetchall()
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError, sqlite3.DataError, OverflowError) as error:
            raise self._commits.fail_change(Rejected(f"a value cannot be stored: {error}")) from None
        except sqlite3.DatabaseError as error:
            raise self._commits.fail_change(self._commits.failed(error)) from None


@cache
def _builder(
    kind: type[T], description: tuple[tuple[str, ...], ...], json_columns: tuple[str, ...]
) -> Callable[[Sequence[Any]], T]:
    """Returns a function that builds a `kind` from a row. Columns are matched to fields by name."""
    names = [column[0] for column in description]
    wanted = kind.__annotations__
    positions = list(map(names.index, wanted))
    casts: list[tuple[int, Callable[[Any], Any]]] = []
    for at, (name, annotation) in enumerate(wanted.items()):
        if name in json_columns:
            casts.append((at, json.loads))
        elif annotation is bool or isinstance(annotation, EnumType):
            casts.append((at, annotation))

    def build(row: Sequence[Any]) -> T:
        values = [row[position] for position in positions]
        for at, cast in casts:
            values[at] = cast(values[at])
        return kind(*values)

    return build


@cache
def _columns(kind: type, json_columns: tuple[str, ...]) -> tuple[str, Callable[[Any], Sequence[object]]]:
    """Returns the end of an INSERT statement for this kind of row, and a function that gives its values."""
    names = list(kind.__annotations__)
    fields_of = attrgetter(*names)
    json_positions = list(map(names.index, json_columns))

    def values_of(row: Any) -> list[object]:
        values = list(fields_of(row))
        for at in json_positions:
            values[at] = json.dumps(values[at])
        return values

    return f"({', '.join(names)}) VALUES ({', '.join('?' * len(names))})", values_of
