"""Carries out the tools that channelkit gives to Claude, such as `reply` and `inbox`.

`tools.py` has already checked the arguments against their models in `arguments.py`.
"""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from channelkit.access.bridge_handle import Bridges
from channelkit.api.bridge import Reacts
from channelkit.api.errors import Rejected
from channelkit.claude import arguments
from channelkit.claude.addresses import AddressResolver
from channelkit.claude.history import History
from channelkit.claude.inbox_tool import InboxTool
from channelkit.claude.replies import Answer, Replies
from channelkit.inbound.attachments import AttachmentStore
from channelkit.outbound.file_rules import FileRulesBuilder
from channelkit.sessions.session import Session
from channelkit.store.store import Store

DOWNLOAD_PATIENCE_S = 25
_UNFINISHED = "it is still downloading; call again in a while"


@dataclass(frozen=True, slots=True)
class Caller:
    """The session that has called a tool, and the environment that its connector was started with."""

    session: Session
    env: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class BuiltInTools:
    """Each public method is the tool of the same name. It returns the text for Claude, or raises a `ChannelError`."""

    store: Store
    rules_builder: FileRulesBuilder
    bridges: Bridges
    attachments: AttachmentStore
    addresses: AddressResolver
    replies: Replies
    history: History
    inbox_tool: InboxTool

    async def reply(self, caller: Caller, given: arguments.Reply) -> str:
        target = self.addresses.resolve(caller.session, given.chat_id)
        files = [self.rules_builder.of(caller.session, caller.env).check_named(name) for name in given.files]
        answer = Answer(given.text, given.format, given.reply_to, files, given.choices)
        return await self.replies.send(caller.session, target, answer)

    async def edit_message(self, caller: Caller, given: arguments.EditMessage) -> str:
        chat = self.addresses.resolve_chat(caller.session, given.chat_id)
        return await self.replies.edit(caller.session, chat, given.message_id, given.text, given.format)

    async def react(self, caller: Caller, given: arguments.React) -> str:
        chat = self.addresses.resolve_chat(caller.session, given.chat_id)
        await self.replies.check(chat)
        if not chat.handle.has(Reacts):
            raise Rejected(f"{chat.handle.name} has no reactions")
        await cast(Reacts, chat.handle.running).react(chat.address, given.message_id, given.emoji)
        return "reacted"

    async def fetch_messages(self, caller: Caller, given: arguments.FetchMessages) -> str:
        chat = self.addresses.resolve_chat(caller.session, given.chat_id)
        return await self.history.fetch(caller.session, chat, given.limit)

    async def inbox(self, caller: Caller, given: arguments.Inbox) -> str:
        return await self.inbox_tool.call(caller.session, given)

    async def download_attachment(self, caller: Caller, given: arguments.DownloadAttachment) -> str:
        if given.file_id:
            known = self.store.attachments.with_file_id(given.file_id)
            files = [file for file in known if caller.session.serves(file.bridge)][:1]
            if not files:
                raise Rejected("file_id: no message from an allowed sender has this attachment")
        else:
            chat = self.addresses.resolve_chat(caller.session, given.chat_id)
            self.history.check_own(caller.session, chat)
            await self.replies.check(chat)
            files = self.store.attachments.of_message(chat.handle.name, chat.address, given.message_id)
            if not files:
                return "message has no attachments (for an older message, call fetch_messages first)"
        downloads = [self.attachments.fetch(self.bridges[file.bridge], file) for file in files]
        with contextlib.suppress(TimeoutError):
            async with self.store.clock.timeout(DOWNLOAD_PATIENCE_S):
                await asyncio.wait(downloads)
        outcomes = [each.result() if each.done() else Rejected(_UNFINISHED) for each in downloads]
        fetched = sum(isinstance(each, str) for each in outcomes)
        if not fetched:
            raise Rejected(str(outcomes[0]))
        if given.file_id:
            return str(outcomes[0])
        lines = [
            f"  {outcome}  ({file.name}, {file.mime or file.kind}, {file.size // 1024}KB)"
            for file, outcome in zip(files, outcomes, strict=True)
        ]
        return "\n".join([f"downloaded {fetched} attachment(s):", *lines])
