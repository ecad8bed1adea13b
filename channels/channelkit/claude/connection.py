"""One MCP server loop, for one connector."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any, Protocol

import structlog
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_loop
from mcp_types import CallToolRequestParams, CallToolResult, ListToolsResult, TextContent
from pydantic import BaseModel

from channelkit import __version__
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.errors import Unavailable
from channelkit.api.redaction import redact
from channelkit.approvals.held_calls import PLAN_TOOL, QUESTION_TOOL
from channelkit.claude import tags
from channelkit.claude.client import client_of, why_channel_is_off
from channelkit.claude.hooks import Hooks
from channelkit.claude.instructions import instructions
from channelkit.claude.tools import Toolbox
from channelkit.claude.transcript_watcher import Receipts
from channelkit.claude.wire import Wire
from channelkit.hub.wiring import Engine
from channelkit.ipc.connector import HOOK_TOOL, PERMISSION_REQUEST
from channelkit.sessions.session import Session
from channelkit.store.admission import storable

log = structlog.get_logger()

CHANNEL = "claude/channel"
PERMISSION = "claude/channel/permission"


class Hello(BaseModel, defer_build=True):
    """The first line on the hub's socket."""

    version: str
    pid: int
    control: bool = False
    replace_older: bool = False
    folder: str = ""
    env: dict[str, str] = {}
    bridges: list[str] = []
    name: str = ""
    server: str = ""
    listen: bool = False
    missed_turn: bool = False


class _PermissionRequest(BaseModel, defer_build=True):
    # Not the SDK's `NotificationParams`, which would look for `requestId`.
    request_id: str
    tool_name: str
    description: str = ""
    input_preview: str = ""


class Door(Protocol):
    """Keeps track of which sessions are there."""

    receipts: Receipts
    hooks: Hooks

    def join(self, connection: "Connection") -> Session: ...

    def leave(self, connection: "Connection") -> None: ...


class Connection:
    def __init__(
        self, engine: Engine, door: Door, wire: Wire, hello: Hello, slots: list[BridgeHandle], two_way: bool
    ) -> None:
        self.hello = hello
        self.pid = hello.pid
        self.slots = slots
        self.bridges = frozenset(handle.name for handle in slots)
        self.refusals: dict[str, str] = {}
        """The bridges that it asked for and may not have, and why."""
        self.client = client_of(hello.pid, hello.env.get("CLAUDE_CODE_SESSION_ID", ""))
        self.session: Session | None = None
        self.enabled = True
        self.off_because = ""
        self.ready_at = float("inf")
        companions = [engine.slots[name] for handle in slots if handle.bound for name in handle.bridge.companions()]
        self.relays = any(handle.relays_prompts() for handle in (*slots, *companions))
        self.wire = wire
        self._engine = engine
        self._door = door
        self._two_way = two_way
        self._toolbox = Toolbox(engine, self._joined, slots, hello.env, two_way)

    @property
    def congested(self) -> bool:
        return self.wire.congested

    def push(self, content: str, meta: dict[str, str]) -> None:
        safe = {key: tags.harmless_attribute(value) for key, value in meta.items()}
        self._notify(CHANNEL, {"content": tags.harmless(content), "meta": safe})

    def send_verdict(self, request_id: str, behavior: str) -> None:
        self._notify(PERMISSION, {"request_id": request_id, "behavior": behavior})

    async def serve(self) -> None:
        server: Server[None] = Server(
            "channelkit",
            version=__version__,
            instructions=instructions([handle.loaded for handle in self.slots if handle.loaded], two_way=self._two_way),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.middleware.clear()  # Tracing would copy arguments out of the process.
        server.add_notification_handler(PERMISSION_REQUEST, _PermissionRequest, self._relay_prompt)
        capabilities: dict[str, dict[str, Any]] = {CHANNEL: {}} | ({PERMISSION: {}} if self.relays else {})
        options = server.create_initialization_options(experimental_capabilities=capabilities)
        self.wire.overhear, self.wire.on_end = self._overhear, lambda: self._door.leave(self)
        try:
            # `Server.run` would answer `server/discover`, and so land on a revision that has no channels.
            await serve_loop(server, self.wire, self.wire, lifespan_state=None, init_options=options)
        finally:
            self._door.leave(self)

    def _notify(self, method: str, params: Mapping[str, object]) -> None:
        self.wire.write({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})

    def _overhear(self, method: str, params: dict[str, Any]) -> None:
        match method, params:
            case "initialize", {"clientInfo": {"name": "claude-code"}} if self.client.arguments is not None:
                if not self.hello.listen:
                    self.off_because = why_channel_is_off(self.client.arguments, self.hello.server, self.hello.env)
                    self.enabled = not self.off_because
            case "notifications/initialized", _:
                self._joined()

    def _joined(self) -> Session:
        self.session = self.session or self._door.join(self)
        return self.session

    async def _list_tools(self, _context: Any, _params: Any) -> ListToolsResult:
        return ListToolsResult.model_validate({"tools": self._toolbox.listing()})

    async def _call_tool(self, context: Any, params: CallToolRequestParams) -> CallToolResult:
        session, given = self._joined(), params.arguments or {}
        if params.name == HOOK_TOOL and "claudecode/toolUseId" not in (context.params.get("_meta") or {}):
            return CallToolResult(content=[TextContent(type="text", text=await self._hook(session, given))])
        with contextlib.suppress(Unavailable):
            await self._door.receipts.sync(session)
        text, failed = await self._toolbox.call(params.name, given)
        safe = tags.harmless(redact(storable(text)))
        return CallToolResult(content=[TextContent(type="text", text=safe)], is_error=failed)

    async def _hook(self, session: Session, given: Mapping[str, object]) -> str:
        try:
            output = await self._door.hooks.handle(session, self, given)
        except Exception:
            log.exception("hook failed")  # It must never break a turn.
            return ""
        return json.dumps(output) if output else ""

    async def _relay_prompt(self, _context: Any, request: _PermissionRequest) -> None:
        session, engine = self._joined(), self._engine
        session.memory.channel_on = True
        # Hooks show these as what they are. A bare Allow would answer nothing.
        asked_by_hook = session.memory.has_hooks and request.tool_name in (QUESTION_TOOL, PLAN_TOOL)

        def open_prompt() -> None:
            engine.sessions.save(session)
            if self.relays and not asked_by_hook:
                engine.relay.ask(
                    session, self, request.request_id, request.tool_name, request.description, request.input_preview
                )

        await engine.db.insist(open_prompt)
