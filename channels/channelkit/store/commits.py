"""The only way to write to the database.

A change is a plain function that reads and writes tables. `Commits.commit` runs it at once, in a savepoint of its own,
so it either happens whole or not at all. Since it cannot await, nothing else runs between a check and the write that
depends on it.

Syncing to disk is slow, so the changes that are made at about the same time form a group, and share one transaction.
Anything that leaves the hub, such as a push or a verdict, is passed to `after_commit`, and so happens only once its
change is on disk.
"""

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
from channelkit.ipc.state_files import StateFiles

log = structlog.get_logger()

T = TypeVar("T")
AfterCommit = Callable[[], object]
MOST_GATHERING_ROUNDS = 4
"""How many more rounds of the event loop a transaction may wait for further changes to join it."""


class DatabaseDamaged(Unavailable):
    """The database file is corrupt."""

    def __init__(self, cause: object) -> None:
        super().__init__(f"the database is damaged ({cause}); `channelkit salvage` keeps what can be read")


def is_damage(error: sqlite3.Error) -> bool:
    """Returns whether an error means that the file is corrupt, and not, for example, that the disk is full."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith("Could not decode")


class Change:
    """One call of `Commits.commit`, from when its function runs until it is on disk or has failed."""

    def __init__(self) -> None:
        self.outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        """What the caller awaits."""
        self.result: Any = None
        self.has_savepoint = self.wrote = False
        self.failure: Exception | None = None
        """The error of a statement that failed. The change then fails, even if its function caught that error."""
        self.effects: list[AfterCommit] = []
        """What to do once the change is on disk."""
        self.undoing: list[AfterCommit] = []
        """What to do if it fails, to put things back as they were in memory."""

    def undo(self) -> None:
        undoing = self.undoing
        self.undoing = []
        _run_each(reversed(undoing))

    def settle(self, error: Exception | None) -> None:
        """Runs the effects or, after an error, the undoing, and then tells the caller."""
        if error:
            self.undo()
        else:
            _run_each(self.effects)
        if self.outcome.done():
            return
        if error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(self.result)


class Commits:
    """Runs changes on one SQLite connection, and commits them in groups. `Store` adds the tables to this."""

    def __init__(self, connection: sqlite3.Connection, clock: Clock) -> None:
        self.clock = clock
        self.committed = Signal(clock)
        """Fires when something new is on disk, or `problem` has changed."""
        self.rolled_back = Signal(clock)
        """Fires when writes that other code may have read are undone."""
        self.state_files = StateFiles()
        """The hub's own files. Nothing is committed once any of them has been moved or deleted."""
        self.is_damaged = False
        self.problem = ""
        """Why the last write failed. It is cleared when a write succeeds."""
        self._connection = connection
        self._change: Change | None = None
        """The change whose function is running now."""
        self._group: list[Change] | None = None
        """The changes in the open transaction, or None if no transaction is open."""

    def commit(self, change: Callable[[], T]) -> asyncio.Future[T]:
        """Runs `change` now, and returns a future of its result.

        The future is done once everything that the change wrote or read is on disk. If the change raises an error, it
        is undone, the future has that error, and no other change is affected. If the disk fails, the future has
        `Unavailable`.
        """
        assert not self._change, "changes do not nest"
        this = self._change = Change()
        error: Exception | None = None
        try:
            this.result = change()
        except Exception as raised:
            error = _classified(raised)
        self._change = None
        error = this.failure or error
        if this.has_savepoint:
            error = self._release(error)
        if error or self._group is None:
            this.settle(error)
        else:
            self._group.append(this)
        return this.outcome

    def commit_soon(self, change: AfterCommit) -> None:
        """Works like `commit`, for a caller that does not wait. An unexpected error is logged."""
        self.commit(change).add_done_callback(_log_failure)

    def review_in_a_change(self, review: Callable[[], float]) -> Callable[[], float]:
        """Wraps a function that the hub's schedule calls, so that it runs inside `commit`, and is tried again if it
        fails.
        """

        def committed_review() -> float:
            due_at: list[float] = []
            self.commit_soon(lambda: due_at.append(review()))
            return due_at[0] if due_at else self.clock.steady() + 1

        return committed_review

    async def commit_with_retries(self, change: Callable[[], T]) -> T:
        """Calls `commit` until the disk takes the change. Use it to record something that has already happened
        outside.
        """
        while True:
            with contextlib.suppress(Unavailable):
                return await self.commit(change)
            await self.clock.sleep(1)

    def after_commit(self, effect: AfterCommit) -> None:
        """Runs `effect` once the current change is on disk, even if its caller has gone. If the change fails, it never
        runs.
        """
        self._current().effects.append(effect)

    def on_rollback(self, undo: AfterCommit) -> None:
        """Runs `undo` if the current change fails. Use it to put back whatever the change has altered in memory."""
        self._current().undoing.append(undo)

    def run_alone(self, script: str) -> None:
        """Runs maintenance statements, which SQLite does not allow inside a transaction."""
        self._commit_group()
        try:
            self._connection.executescript(script)
        except sqlite3.Error as error:
            raise self.failed(error) from None

    def empty_log(self) -> None:
        """Moves the write-ahead log into the main file, without waiting for a reader that still needs the log."""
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
        """Opens the transaction and the current change's savepoint, if they are not open. A table calls this before
        each write.
        """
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

    def fail_change(self, failure: Exception) -> Exception:
        """Makes the current change fail, even if its function catches the error. A table calls this when a statement
        fails.
        """
        if self._change:
            self._change.failure = failure
        return failure

    def failed(self, error: sqlite3.Error) -> Unavailable:
        """Records that the disk or the file has failed, and returns the error to raise.

        SQLite may have rolled back the whole transaction. In that case, every change in the group fails.
        """
        # The text of a decoding error goes on to quote the row, which may be private.
        cause = str(error).partition(" with text ")[0]
        self.is_damaged |= is_damage(error)
        failure = DatabaseDamaged(cause) if is_damage(error) else Unavailable(f"the database cannot be used: {cause}")
        if str(failure) != self.problem:
            log.error("database failed", error=cause)
            self.problem = str(failure)
            self.committed.fire()
        if not self._connection.in_transaction:
            self._settle_group(failure)
        return failure

    def _before_commit(self) -> None:
        """Runs as the last write of each group. `Store` overrides it."""

    def _current(self) -> Change:
        assert self._change, "this must be called within `commit`"
        return self._change

    def _release(self, error: Exception | None) -> Exception | None:
        """Ends the current change's savepoint, rolling it back if there is an `error`. Returns the change's error, if
        any.
        """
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
        """Commits the group once a round of the event loop brings no more changes. A lone change waits for only one
        round.
        """

        def end_round() -> None:
            if len(group) > joined and rounds_left > 1:
                self._gather(group, joined=len(group), rounds_left=rounds_left - 1)
            elif group is self._group:
                self._commit_group()

        # A round is two passes of the event loop. That lets requests that are already being parsed, and the router,
        # join this commit.
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, end_round)

    def _commit_group(self) -> None:
        wrote = any(change.wrote for change in self._group or ())
        try:
            if wrote:
                problem = self.state_files.problem() or ("it is damaged" if self.is_damaged else "")
                if problem:
                    raise sqlite3.OperationalError(problem)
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
        group = self._group or []
        self._group = None
        if failure:
            for change in reversed(group):  # Each change puts back what it found, so the oldest must be undone last.
                change.undo()
        for change in group:
            change.settle(Unavailable(str(failure)) if failure else None)
        if failure and group:
            self.rolled_back.fire()


def _classified(error: Exception) -> Exception:
    """Turns a lack of file descriptors into `Unavailable`, so that the caller tries again.

    Any change may need a descriptor, if only to import a module.
    """
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return Unavailable("the hub has run out of file descriptors, so nothing was done; try again shortly")
    return error


def _run_each(effects: Iterable[AfterCommit]) -> None:
    for effect in effects:
        try:
            effect()
        except Exception:
            log.exception("an effect of a commit failed")


def _log_failure(outcome: asyncio.Future[Any]) -> None:
    error = outcome.exception()
    if error and not isinstance(error, Unavailable):
        log.error("a change failed", exc_info=error)
