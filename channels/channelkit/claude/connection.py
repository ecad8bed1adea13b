"""The MCP server that the hub runs for one connector.

A connector is the `channelkit serve` process that Claude Code starts. It passes every line between Claude Code and the
hub's socket. This module declares the `claude/channel` capability, pushes events and verdicts to Claude Code, and hands
on what comes back: tool calls, hooks and permission requests.
"""

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import structlog
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_loop
from mcp_types import CallToolRequestParams, CallToolResult, ListToolsResult, TextContent
from pydantic import BaseModel

from channelkit import __version__
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.errors import Unavailable
from channelkit.api.redaction import redact
from channelkit.claude import tags
from channelkit.claude.built_in_tools import Caller
from channelkit.claude.client import IdentifyClient, client_of, started_at, why_channel_is_off
from channelkit.claude.connector_stream import ConnectorStream
from channelkit.claude.hook_call import HookCall
from channelkit.claude.hooks import Hooks
from channelkit.claude.instructions import instructions
from channelkit.claude.tools import Toolbox, cut_to_size
from channelkit.claude.transcript_watcher import TranscriptWatcher
from channelkit.ipc.connector import HOOK_TOOL, MISSED, PERMISSION_REQUEST, TOOL_USE
from channelkit.sessions.session import Session
from channelkit.store.table import storable
from channelkit.store.tasks import TaskRow

log = structlog.get_logger()

CHANNEL = "claude/channel"
PERMISSION = "claude/channel/permission"


class Hello(BaseModel, defer_build=True):
    """The first line that a connector or a `channelkit` command sends on the hub's socket."""

    version: str
    pid: int
    control: bool = False
    """True for a command, such as `channelkit status`, and False for a connector."""
    replace_older: bool = False
    """True if a hub of an older version should leave, so that a newer one can start."""
    folder: str = ""
    env: dict[str, str] = {}
    bridges: list[str] = []
    """The bridges to serve. This and the next three fields are the arguments of `channelkit serve`."""
    name: str = ""
    server: str = ""
    listen: bool = False
    killed_hub: int = 0
    """The process ID of a hub that hung, which this connector ended."""


class _PermissionRequest(BaseModel, defer_build=True):
    """What Claude Code sends when a tool call needs permission.

    This does not subclass the SDK's `NotificationParams`, which would look for the key `requestId`.
    """

    request_id: str
    tool_name: str
    description: str = ""
    input_preview: str = ""


class Lifecycle(Protocol):
    """Is told when a connection joins a session and when it leaves. `hub/session_lifecycle.py` implements this."""

    def join(self, connection: "McpConnection") -> Session: ...

    def leave(self, connection: "McpConnection") -> None: ...


@dataclass(frozen=True, slots=True)
class Handlers:
    """The parts of the hub that every connection hands its messages to."""

    lifecycle: Lifecycle
    hooks: Hooks
    transcripts: TranscriptWatcher
    toolbox: Callable[[Callable[[], Caller], Mapping[str, BridgeHandle | None], bool], Toolbox]
    """Builds the tools for one connection."""


class McpConnection:
    """One connector's MCP session with the hub."""

    def __init__(
        self,
        handlers: Handlers,
        *,
        stream: ConnectorStream,
        hello: Hello,
        bridges: Bridges,
        refusals: Mapping[str, str],
        two_way: bool,
        task: TaskRow | None = None,
        identify: IdentifyClient = client_of,
    ) -> None:
        """`refusals` has each bridge that the connector asked for. The value says why it may not have that bridge, or
        is empty.

        `two_way` says whether to offer the `reply` tool. `task` is given if the connection is a worker's.
        """
        self.hello = hello
        self.task = task
        self.process = hello.pid, started_at(hello.pid)
        self.handles = [bridges[name] for name, refusal in refusals.items() if not refusal]
        self.bridges = frozenset(handle.name for handle in self.handles)
        self.refusals = {name: refusal for name, refusal in refusals.items() if refusal}
        self.problems = list(self.refusals.values())
        self.client = identify(hello.pid, hello.env)
        self.session: Session | None = None
        self.enabled = True
        self.relays = any(each.relays_prompts() for each in (*self.handles, *bridges.with_companions(self.bridges)))
        self.stream = stream
        self._handlers = handlers
        self._two_way = two_way
        named = {name: None if refusal else bridges[name] for name, refusal in refusals.items()}
        self._toolbox = handlers.toolbox(lambda: Caller(self._joined(), hello.env), named, two_way)

    @property
    def congested(self) -> bool:
        return self.stream.congested

    def push(self, content: str, meta: dict[str, str]) -> None:
        """Sends an event to Claude, with any text that could pass for one of Claude Code's own tags made harmless."""
        safe = {key: tags.harmless_attribute(key, value) for key, value in meta.items()}
        self._notify(CHANNEL, {"content": tags.harmless(content), "meta": safe})

    def send_verdict(self, request_id: str, behavior: str) -> None:
        self._notify(PERMISSION, {"request_id": request_id, "behavior": behavior})

    def note_saved(self, saved: bool) -> None:
        self.stream.write({"channelkit": "saved" if saved else "unsaved"})

    async def serve(self) -> None:
        """Runs the MCP server until the connector goes."""
        server: Server[None] = Server(
            "channelkit",
            version=__version__,
            instructions=instructions(
                [handle.loaded for handle in self.handles if handle.loaded], two_way=self._two_way
            ),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.middleware.clear()  # The SDK's tracing would copy tool arguments out of the process.
        server.add_notification_handler(PERMISSION_REQUEST, _PermissionRequest, self._relay_prompt)
        capabilities: dict[str, dict[str, Any]] = {CHANNEL: {}}
        if self.relays:
            capabilities[PERMISSION] = {}
        options = server.create_initialization_options(experimental_capabilities=capabilities)
        self.stream.on_message = self._follow_handshake
        self.stream.on_end = lambda: self._handlers.lifecycle.leave(self)
        try:
            # `Server.run` would answer `server/discover`. Claude Code would then choose a revision of the protocol that
            # has no channels.
            await serve_loop(server, self.stream, self.stream, lifespan_state=None, init_options=options)
        finally:
            self._handlers.lifecycle.leave(self)

    def _notify(self, method: str, params: Mapping[str, object]) -> None:
        self.stream.write({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})

    def _follow_handshake(self, method: str, params: dict[str, Any]) -> None:
        """Follows the handshake, to learn whether the channel is enabled and when the session begins."""
        match method, params:
            case "initialize", {"clientInfo": {"name": "claude-code"}} if self.client.arguments is not None:
                if not self.hello.listen:
                    off_because = why_channel_is_off(self.client.arguments, self.hello.server, self.hello.env)
                    self.enabled = not off_because
                    self.problems = [*filter(None, [off_because]), *self.refusals.values()]
            case "notifications/initialized", _:
                self._joined()

    def _joined(self) -> Session:
        """Returns the connection's session, which it joins at the first call."""
        self.session = self.session or self._handlers.lifecycle.join(self)
        return self.session

    async def _list_tools(self, _context: Any, _params: Any) -> ListToolsResult:
        return ListToolsResult.model_validate({"tools": await self._toolbox.listing()})

    async def _call_tool(self, context: Any, params: CallToolRequestParams) -> CallToolResult:
        session = self._joined()
        given = params.arguments or {}
        meta = context.params.get("_meta") or {}
        # Hooks arrive as calls of a hidden tool. A call that Claude itself makes has `TOOL_USE`, so Claude cannot forge
        # a hook.
        if params.name == HOOK_TOOL and TOOL_USE not in meta:
            missed_at = meta[MISSED] if isinstance(meta.get(MISSED), float) else 0
            output = await self._hook(session, HookCall(given, context.request_id, MISSED in meta, missed_at))
            return CallToolResult(content=[TextContent(type="text", text=output)])
        with contextlib.suppress(Unavailable):
            await self._handlers.transcripts.catch_up(session)
        text, failed = await self._toolbox.call(params.name, given)
        safe = tags.harmless(cut_to_size(redact(storable(text))))
        return CallToolResult(content=[TextContent(type="text", text=safe)], is_error=failed)

    async def _hook(self, session: Session, call: HookCall) -> str:
        try:
            output = await self._handlers.hooks.handle(session, self, call)
        except Exception:
            log.exception("hook failed")  # A bug here must never break the user's turn.
            return ""
        return json.dumps(output) if output else ""

    async def _relay_prompt(self, _context: Any, request: _PermissionRequest) -> None:
        asked = request.request_id, request.tool_name, request.description, request.input_preview
        await self._handlers.hooks.permission_requested(self._joined(), self, *asked)
