"""Background tasks that are logged when they fail and cancelled together."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import structlog

log = structlog.get_logger()

Loop = Callable[[], Coroutine[Any, Any, None]]


def as_failure(error: BaseException) -> BaseException:
    """Raise a cancellation that is meant for this task. One that only leaked out of a library is a failure."""
    if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
        raise error
    return error


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work, name=getattr(work, "__qualname__", None))
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def keep(self, loop: Loop) -> asyncio.Task[Any]:
        """For a loop that delivery depends on: a bug in it must not end it for good."""

        async def restarting() -> None:
            while True:
                try:
                    await loop()
                except Exception:
                    log.exception("task failed", task=repr(loop))
                await asyncio.sleep(1)

        return self.spawn(restarting())

    async def cancel(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("task failed", task=task.get_name(), exc_info=error)
