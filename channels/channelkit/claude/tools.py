"""The tools that one connection offers, and their calls."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import structlog
from pydantic import BaseModel, ValidationError

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Downloads, Edits, HasHistory, Reacts, Sends, Tool
from channelkit.api.errors import ChannelError, Rejected
from channelkit.api.redaction import explain
from channelkit.claude import addresses, arguments, history, inbox_tool
from channelkit.claude.addresses import Chat
from channelkit.claude.instructions import LONGEST
from channelkit.claude.replies import Answer, Replies
from channelkit.config.config_file import installed
from channelkit.config.settings import describe
from channelkit.hub.wiring import Engine
from channelkit.ipc.connector import HOOK_TOOL
from channelkit.ipc.locations import bridge_folder
from channelkit.outbound.file_rules import FileRules
from channelkit.sessions.session import Session

log = structlog.get_logger()

CALL_TIMEOUT_S = 29
DOWNLOAD_PATIENCE_S = 25


class Toolbox:
    def __init__(
        self,
        engine: Engine,
        session: Callable[[], Session],
        slots: Sequence[BridgeHandle],
        env: Mapping[str, str],
        two_way: bool,
    ) -> None:
        self._engine = engine
        self._session = session
        self._bridges = slots
        self._env = env
        self._replies = Replies(engine)
        self._two_way = two_way

    def listing(self) -> list[dict[str, Any]]:
        return [
            {"name": tool.name, "description": tool.description[:LONGEST], "inputSchema": _schema(tool.arguments)}
            | ({"_meta": {"anthropic/alwaysLoad": True}} if tool.name == "reply" else {})
            for tool in self._tools().values()
        ]

    async def call(self, name: str, given: Mapping[str, object]) -> tuple[str, bool]:
        """The result's text, and whether it is an error."""
        if not (tool := self._tools().get(name)):
            return f"unknown tool: {name}", True
        try:
            valid = tool.arguments.model_validate(given)
        except ValidationError as error:
            return f"{name} failed: {describe(error)}", True
        try:
            async with self._engine.clock.timeout(CALL_TIMEOUT_S):
                return str(await tool.call(valid)), False
        except TimeoutError:
            return f"{name} failed: it did not finish in {CALL_TIMEOUT_S} s, and may yet take effect", True
        except Exception as error:
            if not isinstance(error, ChannelError):
                log.exception("tool failed", tool=name)
            return f"{name} failed: {explain(error)}", True

    def _tools(self) -> dict[str, Tool]:
        def any_bridge(ability: type) -> bool:
            return any(handle.has(ability) for handle in self._bridges)

        has_chats = any(
            handle.has(HasHistory) or (handle.has(Sends) and (handle.access or handle.has(Edits)))
            for handle in self._bridges
        )
        built_in: list[tuple[str, type[BaseModel], Callable[[Any], Awaitable[str]], bool]] = [
            ("reply", arguments.Reply, self._reply, self._two_way),
            ("edit_message", arguments.EditMessage, self._edit, any_bridge(Edits)),
            ("react", arguments.React, self._react, any_bridge(Reacts)),
            ("download_attachment", arguments.DownloadAttachment, self._download, any_bridge(Downloads)),
            ("fetch_messages", arguments.FetchMessages, self._fetch, has_chats),
            ("inbox", arguments.Inbox, self._inbox, True),
        ]
        tools = {name: Tool(name, model.__doc__ or "", model, call) for name, model, call, shown in built_in if shown}
        for handle in self._bridges:
            for tool in handle.bridge.tools() if handle.bound else ():
                taken = tool.name in (*tools, *arguments.BUILT_IN_TOOLS, HOOK_TOOL)
                name = f"{handle.name}_{tool.name}" if taken else tool.name
                tools[name] = Tool(name, tool.description, tool.arguments, tool.call)
        return tools

    def _chat(self, chat_id: str) -> Chat:
        if not isinstance(chat := addresses.resolve(self._engine, self._session(), chat_id), Chat):
            raise Rejected(f"chat_id: {chat_id} is an alert, not a chat; only reply and inbox work on it")
        return chat

    async def _reply(self, given: arguments.Reply) -> str:
        session = self._session()
        target = addresses.resolve(self._engine, session, given.chat_id)
        files = list(map(self._file_rules(session).check, given.files)) if given.files else []
        answer = Answer(given.text, given.format, given.reply_to, files, given.choices)
        return await self._replies.send(session, target, answer)

    def _file_rules(self, session: Session) -> FileRules:
        engine = self._engine
        names = {*installed(), *engine.slots}
        environments = [self._env, *(handle.env for handle in engine.slots.values())]
        private = {Path(bridge_folder(name, env)) for name in names for env in environments}
        # Named one by one as well, since each may be a link to somewhere else.
        private |= {folder / name for folder in private for name in (".env", "access.json")}
        return FileRules.of(
            session.memory.cwd,
            self._env,
            engine.config_file.or_defaults().hub.file_roots,
            [engine.state, engine.config_file.path.parent, engine.config_file.path, *private],
            engine.intake.inbox.folder,
        )

    async def _edit(self, given: arguments.EditMessage) -> str:
        return await self._replies.edit(self._chat(given.chat_id), given.message_id, given.text, given.format)

    async def _react(self, given: arguments.React) -> str:
        await self._replies.check(chat := self._chat(given.chat_id))
        if not chat.handle.has(Reacts):
            raise Rejected(f"{chat.handle.name} has no reactions")
        await cast(Reacts, _running(chat.handle).bridge).react(chat.address, given.message_id, given.emoji)
        return "reacted"

    async def _fetch(self, given: arguments.FetchMessages) -> str:
        chat = self._chat(given.chat_id)
        if chat.handle.has(HasHistory):
            _running(chat.handle)
        return await history.fetch(self._engine, self._session(), chat, given.limit)

    async def _inbox(self, given: arguments.Inbox) -> str:
        return await inbox_tool.call(self._engine, self._session(), given)

    async def _download(self, given: arguments.DownloadAttachment) -> str:
        db = self._engine.db
        if given.file_id:
            rows = db.rows("SELECT * FROM attachments WHERE file_id = ? ORDER BY id DESC", given.file_id)
            if not (files := [row for row in rows if self._session().serves(row["bridge"])][:1]):
                raise Rejected("file_id: no message that passed the gate has this attachment")
        else:
            await self._replies.check(chat := self._chat(given.chat_id))
            query = "SELECT * FROM attachments WHERE bridge = ? AND chat = ? AND message_id = ? ORDER BY id"
            if not (files := db.rows(query, chat.handle.name, chat.address, given.message_id)):
                return "message has no attachments (for an older message, call fetch_messages first)"
        handle = self._engine.slots[files[0]["bridge"]]
        downloads = [self._engine.intake.inbox.fetch(handle, file, self._engine.tasks) for file in files]
        await db.changed.until(lambda: all(each.done() for each in downloads), DOWNLOAD_PATIENCE_S)
        outcomes = [_outcome(download) for download in downloads]
        if not any(fetched for fetched, _ in outcomes):
            raise Rejected(outcomes[0][1])
        if given.file_id:
            return outcomes[0][1]
        lines = [
            f"  {text}  ({file['name']}, {file['mime'] or file['kind']}, {file['size'] // 1024}KB)"
            for file, (_, text) in zip(files, outcomes, strict=True)
        ]
        return "\n".join([f"downloaded {sum(fetched for fetched, _ in outcomes)} attachment(s):", *lines])


def _outcome(download: asyncio.Task[str | ChannelError]) -> tuple[bool, str]:
    if not download.done():
        return False, "it is still downloading; call again in a while"
    return isinstance(download.result(), str), str(download.result())


def _running(handle: BridgeHandle) -> BridgeHandle:
    if handle.phase != "running":
        raise Rejected(f"the {handle.name} bridge is not running: {handle.detail or 'it is starting'}")
    return handle


def _schema(model: type[BaseModel]) -> dict[str, Any]:
    """Without what only repeats the tool's own name and description."""
    schema = {key: value for key, value in model.model_json_schema().items() if key not in ("title", "description")}
    for field in schema.get("properties", {}).values():
        field.pop("title", None)
    if model is arguments.FetchMessages:
        schema["properties"]["channel"] = {"type": "string", "description": "Another name for chat_id."}
        del schema["required"]
    return schema
