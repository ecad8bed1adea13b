"""Declares the apps' chat commands beside the core's, and runs them.

`inbound/commands.py` recognises them, and checks who may use them, as for any other command. A handler starts only once
its message is recorded as handled, so no repeat of that message, and no restart, runs it a second time.
"""

import asyncio
import contextlib
from collections import ChainMap, Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from channelkit.access import gate
from channelkit.api.app_handlers import AppHandler
from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain
from channelkit.approvals.app_questions import Asker
from channelkit.approvals.prompts import origin_in_words
from channelkit.apps.context import CallContext, ContextParts
from channelkit.apps.host import HandlerFailed
from channelkit.background import Background
from channelkit.delivery.choosing import project_of_chat
from channelkit.inbound.chat_commands import DECLARED, session_meant
from channelkit.inbound.commands import Declaration, Request
from channelkit.masking import shorten
from channelkit.notices.owing import owe
from channelkit.sessions.session import Session

MOST_RUNNING_PER_SENDER = 10
LONGEST_ERROR = 1000


class AppCommands:
    """Keeps `declared` in step with the apps."""

    def __init__(
        self, parts: ContextParts, background: Background, keep_hub: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._of_apps: dict[str, Declaration] = {}
        self.declared = ChainMap(self._of_apps, DECLARED)
        """Every command by its name: the core's, and then the apps'."""
        self._parts = parts
        self._background = background
        self._keep_hub = keep_hub
        self._running: Counter[tuple[str, str]] = Counter()
        parts.host.changed.watchers.append(self._declare)

    def _declare(self) -> None:
        self._of_apps.clear()
        for name, handler in self._parts.host.catalog.commands.items():
            assert handler.command
            self._of_apps[name] = Declaration(
                command=handler.command,
                handler=partial(self._accept, handler),
                takes_any_words=True,
                yields_to_a_prompt=True,
            )

    def _accept(self, handler: AppHandler, request: Request) -> str:
        """Has the handler started after this commit, or returns why not."""
        if request.message.attachments:
            return f"/{handler.name} takes no files, so it was not run."
        if request.argument and not handler.words_parameter:
            return f"/{handler.name} takes no words after it, so it was not run."
        sender = request.handle.name, request.message.sender
        if self._running[sender] >= MOST_RUNNING_PER_SENDER:
            return f"/{handler.name} was not run, since {MOST_RUNNING_PER_SENDER} of your commands are still running."
        session = session_meant(request)
        self._running[sender] += 1
        self._parts.store.on_rollback(partial(self._running.subtract, [sender]))
        self._parts.store.after_commit(lambda: self._background.spawn(self._run(handler, request, session)))
        return ""

    async def _run(self, handler: AppHandler, request: Request, session: Session | None) -> None:
        try:
            with self._keep_hub():
                await self._call(handler, request, session)
        except ChannelError as error:
            await self._tell_of(error, handler, request)
        except asyncio.CancelledError:
            text = f"/{handler.name} was cut short, since the hub stopped. It may have done a part of its work."
            self._parts.store.commit_soon(partial(owe, self._parts.store, "app_cut_short", request.chat_id, text))
            raise
        finally:
            self._running -= Counter([(request.handle.name, request.message.sender)])

    async def _call(self, handler: AppHandler, request: Request, session: Session | None) -> None:
        parts = self._parts
        bridge = request.handle.name
        message = request.message
        user = message.sender_name or message.sender
        asker = Asker(
            f"/{handler.name} (app {handler.app})",
            bridge=bridge,
            chat=message.chat,
            sender=message.sender,
            started_by=origin_in_words(user, bridge, message.text.strip()),
        )
        context = CallContext(
            parts,
            handler,
            asker,
            session=session,
            project=project_of_chat(parts.store, parts.sessions, bridge, message.chat),
            chat_id=request.chat_id,
            sender=message.sender,
            user=user,
        )
        words: dict[str, object] = {handler.words_parameter: request.argument} if handler.words_parameter else {}
        answer = await context.run(lambda: words)
        if answer.strip():
            await context.reply(answer)

    async def _tell_of(self, error: ChannelError, handler: AppHandler, request: Request) -> None:
        """Tells the chat why its command ended. An unexpected error could say anything, so only an approver sees it."""
        message = request.message
        may_see_it = not message.room and message.sender in gate.approvers(request.handle)
        if not isinstance(error, HandlerFailed):
            text = f"/{handler.name}: {shorten(explain(error), LONGEST_ERROR)}"
        elif may_see_it:
            text = f"{str(error)[0].upper()}{str(error)[1:]}. It may have done a part of its work."
        else:
            text = f"/{handler.name} failed, and may have done a part of its work. `channelkit status` says why."
        with contextlib.suppress(ChannelError):
            await self._parts.send(request.chat_id, text)
