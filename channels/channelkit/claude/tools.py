"""Lists the tools that one connection offers to Claude, and runs their calls.

The tools are channelkit's built-in ones, as far as the connection's bridges support them, the bridges' own, and those
of the user's apps.
"""

from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Protocol

import structlog
from pydantic import BaseModel, ValidationError

from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.app_handlers import AppHandler
from channelkit.api.bridge import Downloads, Edits, HasHistory, Reacts, Sends, Tool
from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain
from channelkit.claude import arguments
from channelkit.claude.built_in_tools import BuiltInTools, Caller
from channelkit.claude.instructions import LONGEST
from channelkit.claude.tool_names import named_tools
from channelkit.clock import Clock
from channelkit.config.tables import describe

log = structlog.get_logger()

CALL_TIMEOUT_S = 29
"""A tool call is ended after this long, so that Claude never waits more than 30 s."""
LONGEST_RESULT = 500_000


def cut_to_size(result: str) -> str:
    if len(result) <= LONGEST_RESULT:
        return result
    return f"{result[:LONGEST_RESULT]}\n[Cut at {LONGEST_RESULT:,} of {len(result):,} characters.]"


class ToolsOfApps(Protocol):
    """The apps' tools. `apps/tools.py` implements this."""

    async def listed(self, env: Mapping[str, str]) -> Mapping[str, AppHandler]: ...

    async def find(self, name: str) -> AppHandler | None: ...

    async def call(self, tool: AppHandler, caller: Caller, given: Mapping[str, object]) -> str:
        """Checks the arguments, and runs the tool within its own time limit. Raises only a `ChannelError`."""


@dataclass(frozen=True, slots=True)
class Toolbox:
    """The tools of one connection."""

    _clock: Clock
    _bridges: Bridges
    _built_in: BuiltInTools
    _apps: ToolsOfApps
    _caller: Callable[[], Caller]
    _named: Mapping[str, BridgeHandle | None]
    """The bridges that the connection asked for, in order. The value is None for a bridge that it may not have."""
    _two_way: bool

    async def listing(self) -> list[dict[str, Any]]:
        """Returns the answer to `tools/list`. Claude Code is asked always to load `reply`, and not to leave it to a
        search.
        """
        of_apps = await self._apps.listed(self._caller().env)
        tools: dict[str, Tool | AppHandler] = dict(self._tools())
        tools |= {name: tool for name, tool in of_apps.items() if name not in tools}
        listing = []
        for name, tool in tools.items():
            assert tool.arguments
            entry = {
                "name": name,
                "description": tool.description[:LONGEST],
                "inputSchema": self._schema(tool.arguments),
            }
            if name == "reply":
                entry["_meta"] = {"anthropic/alwaysLoad": True}
            if tool.read_only:
                entry["annotations"] = {"readOnlyHint": True}
            listing.append(entry)
        return listing

    async def call(self, name: str, given: Mapping[str, object]) -> tuple[str, bool]:
        """Checks the arguments and runs a tool. Returns the text of the result, and whether it is an error."""
        tool = self._tools().get(name)
        if not tool:
            return await self._call_of_an_app(name, given)
        try:
            valid = tool.arguments.model_validate(given)
        except ValidationError as error:
            return f"{name} failed: {describe(error)}", True
        if isinstance(valid, arguments.Reply | arguments.EditMessage) and valid.format not in self._formats():
            return f"{name} failed: format: must be one of {', '.join(self._formats())}", True
        try:
            async with self._clock.timeout(CALL_TIMEOUT_S):
                return str(await tool.call(valid)), False
        except TimeoutError:
            return f"{name} failed: it did not finish in {CALL_TIMEOUT_S} s, and may yet take effect", True
        except Exception as error:
            if not isinstance(error, ChannelError):
                log.exception("tool failed", tool=name)
            return f"{name} failed: {explain(error)}", True

    async def _call_of_an_app(self, name: str, given: Mapping[str, object]) -> tuple[str, bool]:
        tool = await self._apps.find(name)
        if not tool:
            return f"unknown tool: {name}", True
        try:
            return await self._apps.call(tool, self._caller(), given), False
        except ChannelError as error:
            return f"{name} failed: {explain(error)}", True

    def _tools(self) -> dict[str, Tool]:
        served = [handle for handle in self._named.values() if handle]

        def any_bridge(ability: type) -> bool:
            return any(handle.has(ability) for handle in served)

        has_chats = any_bridge(HasHistory) or any(
            each.has(Sends) and (each.access or each.has(Edits)) for each in served
        )
        built_in: list[tuple[type[BaseModel], Callable[[Caller, Any], Awaitable[str]], bool]] = [
            (arguments.Reply, self._built_in.reply, self._two_way),
            (arguments.EditMessage, self._built_in.edit_message, any_bridge(Edits)),
            (arguments.React, self._built_in.react, any_bridge(Reacts)),
            (arguments.DownloadAttachment, self._built_in.download_attachment, any_bridge(Downloads)),
            (arguments.FetchMessages, self._built_in.fetch_messages, has_chats),
            (arguments.Inbox, self._built_in.inbox, True),
        ]
        tools = {
            call.__name__: Tool(call.__name__, model.__doc__ or "", model, partial(call, self._caller()))
            for model, call, shown in built_in
            if shown
        }
        return tools | named_tools(each.bridge if each and each.has_settings else None for each in self._named.values())

    def _formats(self) -> list[str]:
        declared = (
            markup
            for each in self._bridges.with_companions(self._named)
            for markup in getattr(each.loaded, "markups", ())
        )
        return list(dict.fromkeys((*arguments.FORMATS, *declared)))

    def _schema(self, model: type[BaseModel]) -> dict[str, Any]:
        schema = deepcopy(_plain_schema(model))
        if model in (arguments.Reply, arguments.EditMessage):
            schema["properties"]["format"]["enum"] = self._formats()
        if model is arguments.FetchMessages:
            schema["properties"]["channel"] = {"type": "string", "description": "Another name for chat_id."}
            del schema["required"]
        return schema


@lru_cache
def _plain_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Returns a model's JSON schema, without the parts that only repeat the tool's own name and description."""
    schema = {key: value for key, value in model.model_json_schema().items() if key not in ("title", "description")}
    for field in schema.get("properties", {}).values():
        field.pop("title", None)
    return schema
