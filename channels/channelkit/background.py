"""Runs asyncio tasks in the background, logs any that fails, and cancels them together when the hub shuts down."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import structlog

log = structlog.get_logger()

Loop = Callable[[], Coroutine[Any, Any, None]]
"""An async function that is meant to run for as long as the hub does, such as the one that delivers events."""


def as_failure(error: BaseException) -> BaseException:
    """Returns the error for the caller to handle as a failure, or raises it if this task is really being cancelled.

    A library can leak a `CancelledError` from a task of its own. That is a failure like any other.
    """
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        if task and task.cancelling():
            raise error
    return error


class Background:
    """A set of asyncio tasks that run in the background."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work, name=getattr(work, "__qualname__", None))
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def keep(self, loop: Loop) -> asyncio.Task[Any]:
        """Runs `loop` until it is cancelled. If it returns or raises an `Exception`, it starts again a second later."""

        async def restarting() -> None:
            while True:
                try:
                    await loop()
                except Exception:
                    log.exception("task failed", task=repr(loop))
                await asyncio.sleep(1)

        return self.spawn(restarting())

    async def cancel(self) -> None:
        """Cancels every task, including any that is spawned meanwhile, and waits for them to end."""
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error:
            log.error("task failed", task=task.get_name(), exc_info=error)
