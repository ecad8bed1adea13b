"""The `Context` that a tool or a command is given, and the work that it has the hub do.

The handler calls it from the app's thread, so each call is handed to the hub's event loop.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import to_json

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.api.app_handlers import AppHandler
from channelkit.api.bridge import Sends
from channelkit.api.errors import Rejected, Unavailable
from channelkit.api.messages import Outgoing, split_chat_id
from channelkit.approvals.app_questions import AppQuestions, Asker
from channelkit.apps.host import AppHost, TimeLimit
from channelkit.apps.threads import AppThreads
from channelkit.claude.replies import made_safe, safe_to_send
from channelkit.outbound import composing
from channelkit.outbound.labels import label
from channelkit.outbound.outbox import Outbox
from channelkit.outbound.rich_text import join
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session, Sessions
from channelkit.store.store import Store
from channelkit.store.table import storable

T = TypeVar("T")

LONGEST_REPLY = 16_000
MOST_PARTS = 20
ROOM_WAIT_S = 60
"""A reply waits this long for its chat's queue to have room. That also slows down a handler that replies in a loop."""


@dataclass(slots=True, kw_only=True)
class ContextParts:
    """The parts of the hub that every context uses."""

    store: Store
    bridges: Bridges
    sessions: Sessions
    outbox: Outbox
    questions: AppQuestions
    host: AppHost
    requests: set[asyncio.Task[Any]] = field(default_factory=set)
    """The tasks in which the hub is carrying out a `reply` or an `approve`."""

    async def close(self) -> None:
        """Ends every request as the hub shuts down, and refuses later ones."""
        self.host.is_closed = True
        self.questions.close_before_leaving()
        for task in self.requests:
            task.cancel()
        if self.requests:
            await asyncio.wait(self.requests)

    async def send(self, chat_id: str, text: str, *, markdown: bool = False, session: int | None = None) -> None:
        """Queues a message from an app. It shares a queue with the chat's cards, so that both keep their order."""
        bridge, chat = split_chat_id(chat_id)
        handle = self.bridges[bridge]
        if not handle.has(Sends):
            raise Rejected(f"the {bridge} bridge cannot send")
        await gate.check_chat(self.store, handle, chat)
        rich = composing.as_rich_text(storable(await made_safe(text)), "markdown" if markdown else "text")
        has_room = partial(self.outbox.has_room_for_a_notice, handle, chat)
        if not await self.store.committed.until(has_room, ROOM_WAIT_S):
            raise Unavailable(f"the reply was not sent, since too many messages are waiting to go to {chat_id}")

        def queue() -> None:
            whole = join([label(self.store, self.sessions, session, bridge, chat), rich], "")
            messages = list(islice(composing.parts(handle, whole, Outgoing(chat, kind="notice")), MOST_PARTS + 1))
            if len(messages) > MOST_PARTS:
                raise Rejected(f"a reply can take at most {MOST_PARTS} messages on {bridge}")
            self.outbox.add(handle, messages, "chat", session=session)

        await self.store.commit(queue)


class CallContext:
    """The context of one call. It implements the protocol `Context` in `api/app_values.py`, which documents it."""

    def __init__(
        self,
        parts: ContextParts,
        handler: AppHandler,
        asker: Asker,
        *,
        session: Session | None,
        project: Project | None,
        chat_id: str,
        sender: str,
        user: str,
    ) -> None:
        """`project` is needed only where there is no session."""
        folder = session.saved.cwd if session else ""
        if session:
            holding = [each for each in parts.sessions.projects.values() if each.holds(folder)]
            innermost = max(holding, key=lambda each: len(each.folder), default=None)
            project = parts.sessions.projects.get(session.saved.worker, innermost)
        folder = folder or (project.folder if project else "")
        self.session = session.name if session else ""
        self.project = project.name if project else Path(folder).name
        self.folder = Path(folder) if folder else None
        self.chat_id = chat_id
        self.sender = sender
        self.user = user
        self._parts = parts
        self._handler = handler
        self._asker = asker
        self._chat_id = chat_id
        self._hub_loop = asyncio.get_running_loop()
        self._limit = TimeLimit(parts.store.clock, handler.timeout_s)
        self._asking: set[asyncio.Task[Any]] = set()
        self._for_the_result: list[str] = []
        self._unawaited: set[_MustBeAwaited[Any]] = set()

    def reply(self, text: str, *, markdown: bool = False) -> Coroutine[Any, Any, None]:
        return _MustBeAwaited("reply", self._in_the_hub(partial(self._reply, text, markdown)), self._unawaited)

    def approve(self, question: str, *, timeout_s: float = 900) -> Coroutine[Any, Any, bool]:
        return _MustBeAwaited("approve", self._in_the_hub(partial(self._approve, question, timeout_s)), self._unawaited)

    async def run(self, arguments: Callable[[], dict[str, object]]) -> str:
        """Calls the handler, and returns its result as text.

        `arguments` is called in the app's thread, since it may run the app's code, such as a validator.
        """
        handler = self._handler

        async def work(threads: AppThreads) -> str:
            context = {handler.context_parameter: self} if handler.context_parameter else {}
            result = await threads.call(handler.function, **arguments(), **context)
            await asyncio.sleep(0)  # This lets a task begin that the handler has only just created.
            for forgotten in list(self._unawaited):
                raise forgotten.mistake()
            return _as_text(result)

        try:
            return str(await self._parts.host.call(handler, work, self._limit))
        finally:
            for task in self._asking:
                task.cancel()

    def after_its_replies(self, text: str) -> str:
        """Puts the replies that had no chat to go to in front of a tool's result or error."""
        return "\n".join(filter(None, (*self._for_the_result, text)))

    async def _in_the_hub(self, request: Callable[[], Awaitable[T]]) -> T:
        async def tracked() -> T:
            task = asyncio.current_task()
            assert task
            if self._parts.host.is_closed:
                raise Unavailable("the hub has stopped")
            self._parts.requests.add(task)
            task.add_done_callback(self._parts.requests.discard)
            return await request()

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(tracked(), self._hub_loop))

    async def _reply(self, text: str, markdown: bool) -> None:
        if not isinstance(text, str):
            raise TypeError(f"a reply must be a str, not {type(text).__name__}")
        if not text.strip() or len(text) > LONGEST_REPLY:
            raise Rejected(f"a reply needs some text, and at most {LONGEST_REPLY:,} characters")
        session = self._asker.session
        if self._chat_id:
            await self._parts.send(self._chat_id, text, markdown=markdown, session=session.seq if session else None)
        elif self._limit.is_over.done():
            raise Rejected("the call has ended, and it had no chat to reply to")
        elif len(self._for_the_result) >= MOST_PARTS:
            raise Rejected(f"a call with no chat can reply at most {MOST_PARTS} times")
        else:
            self._for_the_result.append(safe_to_send(text))

    async def _approve(self, question: str, timeout_s: float) -> bool:
        if not isinstance(question, str) or not timeout_s > 0:
            raise TypeError("approve takes a str, and a timeout_s above 0")
        if self._limit.is_over.done():
            raise Rejected("the call has ended, so it can no longer ask for approval")
        task = asyncio.current_task()
        assert task
        self._asking.add(task)
        with self._limit.paused():
            return await self._parts.questions.ask(self._asker, question, timeout_s)


def _as_text(result: object) -> str:
    if result is None or isinstance(result, str):
        return result or ""
    return to_json(result, fallback=str).decode()


class _MustBeAwaited(Coroutine[Any, Any, T]):
    """A coroutine that makes a missing `await` an error. A plain one would do nothing, and in an `if` would pass for a
    yes. It is in the set `unawaited` until it begins.
    """

    def __init__(self, method: str, inner: Coroutine[Any, Any, T], unawaited: "set[_MustBeAwaited[Any]]") -> None:
        self._method = method
        self._inner = inner
        self._unawaited = unawaited
        unawaited.add(self)

    def mistake(self) -> TypeError:
        self.close()
        return TypeError(f"write `await ctx.{self._method}(…)`, in an async def")

    def __bool__(self) -> bool:
        raise self.mistake()

    def __await__(self) -> Generator[Any, None, T]:
        return self._begun().__await__()

    def send(self, value: Any) -> Any:
        return self._begun().send(value)

    def throw(self, *error: Any) -> Any:
        return self._begun().throw(*error)

    def close(self) -> None:
        self._begun().close()

    def _begun(self) -> Coroutine[Any, Any, T]:
        self._unawaited.discard(self)
        return self._inner
