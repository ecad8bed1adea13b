"""One connector's socket as the SDK's two streams."""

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

# Pushes wait, on disk, while this much has not been taken by the connector.
CONGESTED_BYTES = 256 * 1024


class Wire:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.overhear: Callable[[str, dict[str, Any]], None] = lambda method, params: None
        """Gets each request and notification in order, before the SDK does."""
        self.on_end: Callable[[], None] = lambda: None
        """Called at the end of input, before the SDK cancels its handlers."""
        self._reader = reader
        self._writer = writer

    @staticmethod
    def say(writer: asyncio.StreamWriter, word: str) -> None:
        """A line for the connector itself."""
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
            if item := self._parse(line):
                if method := getattr(item.message, "method", None):
                    self.overhear(method, getattr(item.message, "params", None) or {})
                return item
        self.on_end()
        raise anyio.EndOfStream

    async def _next_line(self) -> bytes:
        try:
            return await self._reader.readline()
        except (OSError, ValueError):  # The connector refuses lines past the limit, so this is no connector.
            return b""

    def _parse(self, line: bytes) -> SessionMessage | None:
        try:
            return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
        except ValidationError:
            pass
        try:
            # JavaScript cuts strings between the halves of a surrogate pair, which the strict parser refuses.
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
        """The hub closes the socket, after its own last word."""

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
