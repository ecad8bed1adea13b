"""A worker's connection to the hub. It runs in the worker's process, and speaks MCP to the hub as Claude Code would."""

import asyncio
import html
import itertools
import json
import secrets
import socket
from collections.abc import Mapping
from typing import Any

from channelkit.ipc.connector import HOOK_TOOL, PERMISSION_REQUEST, TOOL_USE
from channelkit.ipc.socket import LONGEST_LINE_BYTES, encode

SERVER = "channelkit"
LONGEST_FIELD = 3500
_ID_LETTERS = "abcdefghijkmnopqrstuvwxyz"

Json = dict[str, Any]


class HubLink:
    """A small MCP client. `read` must be running for any request to get its answer."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.tags: asyncio.Queue[str] = asyncio.Queue()
        """Each event that the hub has pushed, as the `<channel>` tag that Claude will read."""
        self._reader = reader
        self._writer = writer
        self._numbers = itertools.count(1)
        self._awaited: dict[object, asyncio.Future[Json]] = {}
        """The answers that are awaited: responses by their number, and verdicts by their request's ID."""

    @classmethod
    async def on(cls, descriptor: int) -> "HubLink":
        """Connects through the socket that the hub has passed to this process."""
        connected = socket.socket(fileno=descriptor)
        connected.set_inheritable(False)
        return cls(*await asyncio.open_unix_connection(sock=connected, limit=LONGEST_LINE_BYTES))

    async def read(self) -> None:
        """Reads the hub's messages until it has gone."""
        while line := await self._reader.readline():
            match json.loads(line):
                case {"method": "notifications/claude/channel", "params": {"content": content, "meta": meta}}:
                    attributes = "".join(f' {key}="{html.escape(value)}"' for key, value in meta.items())
                    self.tags.put_nowait(f'<channel source="{SERVER}"{attributes}>\n{content}\n</channel>')
                # The hub answers so as it goes. Given that error, Claude would carry on, with nobody to count the cost.
                case {"error": {"message": "Connection closed"}}:
                    return
                case {"params": {"request_id": key} as answer} | ({"id": key} as answer):
                    awaited = self._awaited.pop(key, None)
                    if awaited and not awaited.done():
                        awaited.set_result(answer)

    async def initialize(self) -> tuple[str, list[Json]]:
        """Makes the MCP handshake, and returns the hub's instructions and tools."""
        about = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "worker", "version": "0"}}
        instructions = (await self._request("initialize", about))["instructions"]
        self._send("notifications/initialized", {})
        return instructions, (await self._request("tools/list", {}))["tools"]

    async def call(self, tool: str, arguments: Json) -> Json:
        """Passes one of Claude's calls of a channelkit tool to the hub."""
        result = await self._request(
            "tools/call", {"name": tool, "arguments": arguments, "_meta": {TOOL_USE: "worker"}}
        )
        return {"content": result["content"], "is_error": result.get("isError", False)}

    async def hook(self, event: str, **fields: object) -> Json:
        """Sends a hook, and returns its output."""
        given = {name: each if isinstance(each, str) else json.dumps(each) for name, each in fields.items()}
        result = await self._request("tools/call", {"name": HOOK_TOOL, "arguments": {"event": event, **given}})
        return dict(json.loads(result["content"][0]["text"] or "{}"))

    async def decision(self, tool: str, tool_input: Json, suggestions: list[Json]) -> Json | None:
        """Asks for permission as Claude Code does, with a hook and a request at once. Returns the first answer, or
        None.
        """
        request_id = "".join(secrets.choice(_ID_LETTERS) for _ in range(5))
        verdict = self._awaited[request_id] = asyncio.get_running_loop().create_future()
        held = asyncio.create_task(
            self.hook("PermissionRequest", tool_name=tool, tool_input=tool_input, permission_suggestions=suggestions)
        )
        await asyncio.sleep(0)
        about = str(tool_input.get("description") or "")[:LONGEST_FIELD]
        fields = {
            "request_id": request_id,
            "tool_name": tool,
            "description": about,
            "input_preview": _preview(tool_input),
        }
        self._send(PERMISSION_REQUEST, fields)
        try:
            await asyncio.wait([verdict, held], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._awaited.pop(request_id, None)
        if verdict.done():
            return {"behavior": verdict.result()["behavior"], "message": "The user denied this call."}
        decided: Json | None = held.result().get("hookSpecificOutput", {}).get("decision")
        return decided

    async def _request(self, method: str, params: Json) -> Json:
        number = next(self._numbers)
        answer = self._awaited[number] = asyncio.get_running_loop().create_future()
        self._send(method, params, id=number)
        if "error" in await answer:
            raise RuntimeError(answer.result()["error"]["message"])
        return dict(answer.result()["result"])

    def _send(self, method: str, params: Json, **fields: object) -> None:
        self._writer.write(encode({"jsonrpc": "2.0", "method": method, "params": params, **fields}))


def _preview(tool_input: Mapping[str, object]) -> str:
    """Returns a preview of the input like Claude Code's, with the middle of each long field cut out."""

    def cut(value: object) -> str:
        text = json.dumps(value, ensure_ascii=False)
        half = LONGEST_FIELD // 2
        return text if len(text) <= LONGEST_FIELD else f"{text[:half]} ⋯ {text[-half:]}"

    return "{" + ", ".join(f"{cut(name)}: {cut(value)}" for name, value in tool_input.items()) + "}"
