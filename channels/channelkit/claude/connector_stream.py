"""Adapts one connector's socket to the stream interface of the MCP SDK. Each message is one line of JSON."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, Self

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter
from pydantic import ValidationError

from channelkit.ipc.socket import LONGEST_LINE_BYTES, encode
from channelkit.store.table import storable

# While the connector has not taken this much of what was written to it, further events stay in the database.
CONGESTED_BYTES = 256 * 1024


class ConnectorStream:
    """Serves as both the SDK's read stream and its write stream."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.on_message: Callable[[str, dict[str, Any]], None] = lambda method, params: None
        """This is called with each request and notification, in order, before the SDK gets it."""
        self.on_end: Callable[[], None] = lambda: None
        """This is called at the end of input, before the SDK cancels its handlers."""
        self._reader = reader
        self._writer = writer

    @staticmethod
    def say(writer: asyncio.StreamWriter, word: str) -> None:
        """Writes one of the hub's own words, such as `ending`. The connector acts on it, and does not pass it on."""
        if not writer.is_closing():
            writer.write(encode({"channelkit": word}))

    @property
    def congested(self) -> bool:
        return self._writer.transport.get_write_buffer_size() > CONGESTED_BYTES

    def write(self, message: object) -> None:
        self._write_line(json.dumps(message, ensure_ascii=False, separators=(",", ":")))

    async def send(self, item: SessionMessage) -> None:
        self._write_line(item.message.model_dump_json(by_alias=True, exclude_unset=True))

    async def receive(self) -> SessionMessage:
        while line := await self._next_line():
            item = self._parse(line)
            if item:
                method = getattr(item.message, "method", None)
                if method:
                    self.on_message(method, getattr(item.message, "params", None) or {})
                return item
        self.on_end()
        raise anyio.EndOfStream

    async def _next_line(self) -> bytes:
        try:
            return await self._reader.readline()
        except (OSError, ValueError):  # A connector never sends a line past the limit, so whatever did is disconnected.
            return b""

    def _parse(self, line: bytes) -> SessionMessage | None:
        """Returns the message in a line. If there is none, it answers with a JSON-RPC error and returns None."""
        try:
            return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
        except ValidationError:
            pass
        try:
            # JavaScript can cut a string between the halves of a surrogate pair. The strict parser refuses that, so the
            # half is replaced.
            fields = json.loads(storable(json.dumps(json.loads(line), ensure_ascii=False)))
        except (ValueError, RecursionError):
            return self._refuse(
                None, -32700, f"Parse error: send one JSON object a line, of at most {LONGEST_LINE_BYTES} bytes"
            )
        try:
            return SessionMessage(jsonrpc_message_adapter.validate_python(fields, by_name=False))
        except ValidationError:
            request_id = fields.get("id") if isinstance(fields, dict) else None
            usable = request_id if isinstance(request_id, str | int) else None
            return self._refuse(usable, -32600, "Invalid Request: this is not a JSON-RPC 2.0 message")

    def _refuse(self, request_id: object, code: int, message: str) -> SessionMessage | None:
        self.write({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}})
        return None

    def _write_line(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode(errors="replace") + b"\n")

    async def aclose(self) -> None:
        """Does nothing. The hub closes the socket itself, after it has said why it is leaving."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
