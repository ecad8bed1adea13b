"""Tells a connector or command of version 0.1, which this hub cannot serve, what to do."""

import asyncio
import json

import structlog

from channelkit.claude.connection import Hello
from channelkit.claude.wire import Wire
from channelkit.ipc.socket import encode

log = structlog.get_logger()

TOO_OLD = "this is still channelkit 0.1, which the newer hub cannot serve; open a new session, and no event is lost"


def is_too_old(hello: Hello) -> bool:
    return hello.version.startswith("0.1.")


async def turn_away(hello: Hello, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answer each request with the same error. The caller is welcomed first, or it would show nothing that we say."""
    log.warning("a caller was turned away", pid=hello.pid, problem=TOO_OLD)
    Wire.say(writer, "welcome")
    while line := await reader.readline():
        match json.loads(line):
            case {"do": _}:
                writer.write(encode({"error": TOO_OLD}))
            case {"id": request_id, "method": _}:
                error = {"code": -32603, "message": TOO_OLD}
                writer.write(encode({"jsonrpc": "2.0", "id": request_id, "error": error}))
