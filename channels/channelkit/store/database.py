"""One SQLite connection on the event loop, with group commit.

Writes join an open transaction, which is committed once the loop has run the other writers that were ready.
Await `durable()` straight after writing, with no other `await` in between: a failure rolls back the whole group.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import Any, TypeVar

import structlog

from channelkit.api.errors import Unavailable
from channelkit.clock import Clock, Signal

log = structlog.get_logger()

Row = sqlite3.Row
T = TypeVar("T")
IN_LIST = "IN (SELECT value FROM json_each(?))"
"""SQL that matches a list of any length, passed as JSON."""
MOST_GATHERING_ROUNDS = 4


def seq_at(timestamp: float) -> int:
    return int(timestamp * 1e6)


def time_of(seq: int) -> float:
    return seq / 1e6


class Reader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def rows(self, sql: str, *values: object) -> list[Row]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._failed(error) from None

    def row(self, sql: str, *values: object) -> Row | None:
        found = self.rows(sql, *values)
        return found[0] if found else None

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        found = self.rows(sql, *values)
        return found[0][0] if found else None

    def close(self) -> None:
        self._connection.close()

    def _failed(self, error: Exception) -> Unavailable:
        return Unavailable(f"the database cannot be read: {error}")


class Database(Reader):
    def __init__(self, connection: sqlite3.Connection, clock: Clock) -> None:
        super().__init__(connection)
        self.clock = clock
        self.changed = Signal(clock)
        """Fires after each commit, and when anything else in `status` changes."""
        self.problem = ""
        self._waiters: list[asyncio.Future[None]] = []
        self._uncommitted = False
        self._changes = connection.total_changes
        tables = ("events", "sessions", "replies", "outbox", "prompts", "feeds")
        self._last_seq = max(int(self.value(f"SELECT max(seq) FROM {table}") or 0) for table in tables)

    def next_seq(self) -> int:
        self._last_seq = max(self._last_seq + 1, seq_at(self.clock.now()))
        return self._last_seq

    def write(self, sql: str, *values: object) -> int:
        """Returns how many rows changed."""
        try:
            return self._begun().execute(sql, values).rowcount
        except sqlite3.DatabaseError as error:
            raise self._failed(error) from None

    async def durable(self) -> None:
        """Wait until everything written so far is on disk. Raises `Unavailable` if it was rolled back."""
        if self._uncommitted:
            await self.committed()

    def committed(self) -> asyncio.Future[None]:
        """`durable`, for another task to wait on. Call it straight after a write."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        return waiter

    async def insist(self, change: Callable[[], T]) -> T:
        """Repeat `change` until it is on disk: for recording what has already happened outside."""
        while True:
            try:
                result = change()
                await self.durable()
            except Unavailable:
                await self.clock.sleep(1)
            else:
                return result

    def close(self) -> None:
        self._commit()
        super().close()

    def _begun(self) -> sqlite3.Connection:
        if not self._uncommitted:
            self._connection.execute("BEGIN IMMEDIATE")
            self._uncommitted = True
            self._gather(waiting=1, rounds_left=MOST_GATHERING_ROUNDS)
        return self._connection

    def _gather(self, *, waiting: int, rounds_left: int) -> None:
        """Commit once a round brings no more writers. A lone writer waits for no second round."""

        def end_round() -> None:
            if len(self._waiters) > waiting and rounds_left > 1:
                self._gather(waiting=len(self._waiters), rounds_left=rounds_left - 1)
            else:
                self._commit()

        # Two hops let requests that are already being parsed, and the router, join this commit.
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, end_round)

    def _commit(self) -> None:
        if not self._uncommitted:
            return
        try:
            self._connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            self._failed(error)
            return
        self._settle(None)
        if (changes := self._connection.total_changes) != self._changes:
            self._changes, self.problem = changes, ""
            self.changed.fire()

    def _failed(self, error: Exception) -> Unavailable:
        problem = f"nothing can be stored: {error}"
        if problem != self.problem:
            log.error("database failed", error=str(error))
        self._changes, self.problem = self._connection.total_changes, problem
        self._connection.rollback()
        self._settle(problem)
        return Unavailable(problem)

    def _settle(self, problem: str | None) -> None:
        waiters, self._waiters, self._uncommitted = self._waiters, [], False
        for waiter in waiters:
            if waiter.done():
                continue
            if problem:
                waiter.set_exception(Unavailable(problem))
            else:
                waiter.set_result(None)
