"""Runs an app's code outside the hub's own thread, so that a handler that blocks cannot hold up the hub.

An app's async handlers share one event loop, so they can also share things that belong to a loop, such as an HTTP
session. While one of them blocks that loop, further calls go to a spare one. Python cannot end a thread, so every
thread here is a daemon, and their number is limited.
"""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from channelkit.api.errors import Unavailable

T = TypeVar("T")

BLOCKED_S = 1
"""A loop counts as blocked if it is inside a handler, and has not begun a new call for this long."""
MOST_LOOPS = 8
MOST_PLAIN_CALLS = 64


class CallResult(NamedTuple):
    """What a handler returned, or what it raised. That may be an error that no future can carry, such as SystemExit."""

    value: Any = None
    error: BaseException | None = None


def in_a_thread(function: Callable[[], T]) -> Future[T]:
    """Calls a function in a new thread, which does not keep the process alive."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def call() -> None:
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return result


class _LoopThread:
    """An event loop in a thread of its own."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self.is_blocked = False
        self._is_stopping = False
        threading.Thread(target=self._run, name=name, daemon=True).start()

    @property
    def running_now(self) -> str:
        """The name of the task whose code runs at this moment, or an empty string if the loop is waiting."""
        task = asyncio.current_task(self.loop)
        return task.get_name() if task else ""

    def mark_blocked(self) -> None:
        """Sets `is_blocked` until the loop next gets to run a callback."""
        self.is_blocked = True
        self.loop.call_soon_threadsafe(setattr, self, "is_blocked", False)

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self._begin_to_stop)

    def _begin_to_stop(self) -> None:
        self._is_stopping = True
        self.loop.stop()

    def _run(self) -> None:
        while not self._is_stopping:
            # A task that an app has started may raise SystemExit, which asyncio lets out of the loop.
            with contextlib.suppress(BaseException):
                self.loop.run_forever()
        with contextlib.suppress(BaseException), contextlib.closing(self.loop):
            left = asyncio.all_tasks(self.loop)
            for task in left:
                task.cancel()
            if left:
                self.loop.run_until_complete(asyncio.wait(left, timeout=1))


class AppThreads:
    """The threads of one app.

    `on_blocked` gets the name of a call that is found to hold up others, and `on_stray_error` gets an error from a task
    that nobody awaits. Both are called in the hub's thread.
    """

    def __init__(
        self, app: str, on_blocked: Callable[[str], None], on_stray_error: Callable[[BaseException], None]
    ) -> None:
        self._hub_loop = asyncio.get_running_loop()
        self._on_stray_error = on_stray_error
        self._app = app
        self._on_blocked = on_blocked
        self._loops: list[_LoopThread] = []
        self._plain_calls = threading.Semaphore(MOST_PLAIN_CALLS)

    async def run(self, name: str, work: Callable[[], Awaitable[object]]) -> CallResult:
        """Runs `work` on the app's loop. Cancelling this cancels that too, as soon as it awaits anything."""
        for thread in self._free_loops():
            begun: Future[None] = Future()
            result = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_caught(name, work, begun), thread.loop))
            try:
                while not (await asyncio.wait([result], timeout=BLOCKED_S))[0]:
                    if begun.running():
                        return await result
                    blocker = thread.running_now
                    if blocker and begun.cancel():
                        thread.mark_blocked()
                        self._on_blocked(blocker)
                        break
                else:
                    return result.result()
            finally:
                begun.cancel()
                result.cancel()
        return CallResult(error=RuntimeError(f"{MOST_LOOPS} earlier calls still block the app; run `channelkit stop`"))

    async def call(self, function: Callable[..., object], /, *arguments: object, **keywords: object) -> object:
        """Calls a handler from within `work`. A plain function gets a thread of its own."""
        if inspect.iscoroutinefunction(function):
            return await function(*arguments, **keywords)
        if not self._plain_calls.acquire(blocking=False):
            raise Unavailable(f"{MOST_PLAIN_CALLS} earlier calls of the app {self._app} are still running")

        def call() -> CallResult:
            try:
                return CallResult(function(*arguments, **keywords))
            except BaseException as error:
                return CallResult(error=error)
            finally:
                self._plain_calls.release()

        value, error = await asyncio.wrap_future(in_a_thread(call))
        if error:
            raise error
        return await value if inspect.isawaitable(value) else value

    def is_blocked_by(self, name: str) -> bool:
        """Returns whether a call of this name, which has run out of time, is holding its loop."""
        held = [each for each in self._loops if each.running_now == name]
        for thread in held:
            thread.mark_blocked()
        return bool(held)

    def close(self) -> None:
        while self._loops:
            self._loops.pop().stop()

    def _pass_on_error(self, _loop: object, context: dict[str, Any]) -> None:
        """Takes the place of asyncio's own report, which would log the error without masking its credentials."""
        with contextlib.suppress(RuntimeError):  # The hub's loop may have closed.
            error = context.get("exception") or RuntimeError(context["message"])
            self._hub_loop.call_soon_threadsafe(self._on_stray_error, error)

    def _free_loops(self) -> Iterator[_LoopThread]:
        """Yields the loops that are not known to be blocked, starting with the app's usual one."""
        for number in range(MOST_LOOPS):
            if number == len(self._loops):
                self._loops.append(_LoopThread(f"app {self._app}"))
                self._loops[number].loop.set_exception_handler(self._pass_on_error)
            if not self._loops[number].is_blocked:
                yield self._loops[number]


async def _caught(name: str, work: Callable[[], Awaitable[object]], begun: Future[None]) -> CallResult:
    """Runs `work`, unless the call has meanwhile been cancelled or moved to another loop."""
    if not begun.set_running_or_notify_cancel():
        return CallResult()
    task = asyncio.current_task()
    assert task
    task.set_name(name)
    try:
        return CallResult(await work())
    except BaseException as error:
        return CallResult(error=error)
