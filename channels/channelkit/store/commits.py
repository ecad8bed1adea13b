"""Group commit. Changes share a transaction, which is committed once the loop has run the writers that were ready."""

import asyncio
import contextlib
import errno
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import structlog

from channelkit.api.errors import Unavailable
from channelkit.clock import Clock, Signal
from channelkit.ipc.ground import Ground

log = structlog.get_logger()

T = TypeVar("T")
Effect = Callable[[], object]
MOST_GATHERING_ROUNDS = 4


class Damaged(Unavailable):
    def __init__(self, cause: object) -> None:
        super().__init__(f"the database is damaged ({cause}); `channelkit salvage` keeps what can be read")


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith("Could not decode")


class Change:
    def __init__(self) -> None:
        self.outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.result: Any = None
        self.has_savepoint = self.wrote = False
        self.failure: Exception | None = None
        self.effects: list[Effect] = []
        self.undoing: list[Effect] = []

    def undo(self) -> None:
        undoing, self.undoing = self.undoing, []
        _run_each(reversed(undoing))

    def settle(self, error: Exception | None) -> None:
        if error:
            self.undo()
        else:
            _run_each(self.effects)
        if not self.outcome.done():
            self.outcome.set_exception(error) if error else self.outcome.set_result(self.result)


class Commits:
    def __init__(self, connection: sqlite3.Connection, clock: Clock) -> None:
        self.clock = clock
        self.committed = Signal(clock)
        """Fires when something new is on disk, or `problem` has changed."""
        self.rolled_back = Signal(clock)
        """Fires when writes that others may have read are undone."""
        self.ground = Ground()
        """Nothing is committed once any of it has moved."""
        self.is_damaged = False
        self.problem = ""
        self._connection = connection
        self._change: Change | None = None
        self._group: list[Change] | None = None

    def commit(self, change: Callable[[], T]) -> asyncio.Future[T]:
        """Run `change` now, as the only way to write. It is whole or absent, and its failure is its own.

        Ends with its result once all that it wrote or read is on disk, or else with its error or `Unavailable`.
        """
        assert not self._change, "changes do not nest"
        this = self._change = Change()
        error: Exception | None = None
        try:
            this.result = change()
        except Exception as raised:
            error = _classified(raised)
        self._change, error = None, this.failure or error
        if this.has_savepoint:
            error = self._release(error)
        if error or self._group is None:
            this.settle(error)
        else:
            self._group.append(this)
        return this.outcome

    def commit_soon(self, change: Effect) -> None:
        """`commit`, for a caller that does not wait."""
        self.commit(change).add_done_callback(_log_failure)

    def review_in_a_change(self, review: Callable[[], float]) -> Callable[[], float]:
        """Wrap a review that writes, for the schedule. If it fails, it is due again a second later."""

        def committed_review() -> float:
            due_at: list[float] = []
            self.commit_soon(lambda: due_at.append(review()))
            return due_at[0] if due_at else self.clock.steady() + 1

        return committed_review

    async def insist(self, change: Callable[[], T]) -> T:
        """`commit` until it works: for recording what has already happened outside."""
        while True:
            with contextlib.suppress(Unavailable):
                return await self.commit(change)
            await self.clock.sleep(1)

    def after_commit(self, effect: Effect) -> None:
        """Within a change: run this once the change is on disk, even if its caller has gone. Otherwise never."""
        self._current().effects.append(effect)

    def on_rollback(self, undo: Effect) -> None:
        self._current().undoing.append(undo)

    def run_alone(self, script: str) -> None:
        """For upkeep that SQLite does outside a transaction."""
        self._commit_group()
        try:
            self._connection.executescript(script)
        except sqlite3.Error as error:
            raise self.failed(error) from None

    def empty_log(self) -> None:
        """Move the write-ahead log into the main file, without waiting for a reader that still needs it."""
        self.run_alone("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 5000")

    def copy_to(self, path: Path) -> None:
        path.touch(0o600)
        try:
            with contextlib.closing(sqlite3.connect(path)) as copy:
                self._connection.backup(copy)
        except sqlite3.Error as error:
            raise self.failed(error) from None

    def close(self) -> None:
        self._commit_group()
        self._connection.close()

    def writing(self) -> Change:
        """For a table, before each write."""
        change = self._current()
        if change.failure:
            raise change.failure
        if self._group is None:
            self._connection.execute("BEGIN IMMEDIATE")
            self._group = []
            self._gather(self._group, joined=1, rounds_left=MOST_GATHERING_ROUNDS)
        if not change.has_savepoint:
            self._connection.execute("SAVEPOINT change")
            change.has_savepoint = True
        return change

    def doom(self, failure: Exception) -> Exception:
        """For a table. After a statement has failed, its change must not commit, even if it catches the error."""
        if self._change:
            self._change.failure = failure
        return failure

    def failed(self, error: sqlite3.Error) -> Unavailable:
        """For a table, when the disk fails it. SQLite may then have rolled back the whole group."""
        cause = str(error).partition(" with text ")[0]  # A decoding error quotes the row.
        self.is_damaged |= is_damage(error)
        failure = Damaged(cause) if is_damage(error) else Unavailable(f"the database cannot be used: {cause}")
        if str(failure) != self.problem:
            log.error("database failed", error=cause)
            self.problem = str(failure)
            self.committed.fire()
        if not self._connection.in_transaction:
            self._settle_group(failure)
        return failure

    def _before_commit(self) -> None:
        """Runs as the last write of each group."""

    def _current(self) -> Change:
        assert self._change, "this must be called within `commit`"
        return self._change

    def _release(self, error: Exception | None) -> Exception | None:
        try:
            if self._group is not None:
                if error:
                    self._connection.execute("ROLLBACK TO change")
                self._connection.execute("RELEASE change")
        except sqlite3.DatabaseError as broken:
            self._connection.rollback()
            return self.failed(broken)
        return error

    def _gather(self, group: list[Change], *, joined: int, rounds_left: int) -> None:
        """Commit once a round brings no more writers. A lone writer waits for no second round."""

        def end_round() -> None:
            if len(group) > joined and rounds_left > 1:
                self._gather(group, joined=len(group), rounds_left=rounds_left - 1)
            elif group is self._group:
                self._commit_group()

        # Two hops let requests that are already being parsed, and the router, join this commit.
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, end_round)

    def _commit_group(self) -> None:
        wrote = any(change.wrote for change in self._group or ())
        try:
            if wrote:
                if unsound := self.ground.problem() or "it is damaged" * self.is_damaged:
                    raise sqlite3.OperationalError(unsound)
                self._before_commit()
            self._connection.commit()
        except sqlite3.DatabaseError as error:
            self._connection.rollback()
            self.failed(error)
            return
        self._settle_group(None)
        if wrote:
            self.problem = ""
            self.committed.fire()

    def _settle_group(self, failure: Unavailable | None) -> None:
        group, self._group = self._group or [], None
        if failure:
            for change in reversed(group):  # Each puts back what it found, so the oldest must be the last.
                change.undo()
        for change in group:
            change.settle(failure and Unavailable(str(failure)))
        if failure and group:
            self.rolled_back.fire()


def _classified(error: Exception) -> Exception:
    """Any change may need a descriptor, if only for a late import. Its caller should then try again."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return Unavailable("the hub has run out of file descriptors, so nothing was done; try again shortly")
    return error


def _run_each(effects: Iterable[Effect]) -> None:
    for effect in effects:
        try:
            effect()
        except Exception:
            log.exception("an effect of a commit failed")


def _log_failure(outcome: asyncio.Future[Any]) -> None:
    if (error := outcome.exception()) and not isinstance(error, Unavailable):
        log.error("a change failed", exc_info=error)
