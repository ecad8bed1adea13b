"""An aiohttp server for the bridges that listen: JSON errors, no access log, and a drain at the end."""

import asyncio
import errno
import logging
import os
import socket
import time
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web
from aiohttp.http import HttpProcessingError

from channelkit import Retry, Unavailable
from channelkit_bridges.http_connections import HttpConnection, Pool

DRAIN_S = 3
BACKLOG = 1024
RETRY_AFTER_S = 5
# Also ends a connection that never finishes its headers. Proxies written in Go keep an idle one for 90 s.
IDLE_S = 120
# Every server on 127.0.0.1 shares one cookie jar, which outgrows aiohttp's 8 KB.
LONGEST_HEADER_BYTES = 64 * 1024
READ_AHEAD_BYTES = 32 * 1024

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def _is_safe_to_log(record: logging.LogRecord) -> bool:
    """A parse error quotes the start of a header, and redaction does not know a secret that is cut short."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


_log = logging.getLogger("aiohttp.server").getChild("channelkit")
_log.addFilter(_is_safe_to_log)


class HttpRefusal(Exception):
    """Becomes a JSON error response."""

    def __init__(self, status: int, error: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(error)
        self.status = status
        self.headers = headers


class HttpServer:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._in_flight: set[asyncio.Task[object] | None] = set()
        self._server = web.Server(self._handle, handler_cancellation=True)
        self._pool = Pool()
        self._listeners: list[socket.socket] = []
        self._accepting: list[asyncio.Task[None]] = []

    async def listen(self, host: str, port: int, *, setting: str) -> None:
        try:
            # asyncio binds, but does not accept: it would take a whole backlog's descriptors in one go.
            async with await asyncio.get_running_loop().create_server(
                asyncio.Protocol, host, port, start_serving=False
            ) as bound:
                self._listeners = [each.dup() for each in bound.sockets]
            for listener in self._listeners:
                listener.listen(BACKLOG)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise Retry(f"port {port} is in use; end the program that has it, or change {setting}", 1) from None
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise Retry(f"cannot listen on {host}:{port}: {cause}") from None
        self._accepting = [asyncio.create_task(self._accept(listener)) for listener in self._listeners]

    async def close(self) -> None:
        """POSTs in flight may finish. Streams and long polls are cut, and their clients come back."""
        for listener, task in zip(self._listeners, self._accepting, strict=False):
            asyncio.get_running_loop().remove_reader(listener)  # Or asyncio may accept one more, for nobody.
            task.cancel()
        await asyncio.gather(*self._accepting, return_exceptions=True)
        for listener in self._listeners:
            listener.close()
        deadline = asyncio.get_running_loop().time() + DRAIN_S
        while self._in_flight and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.01)
        self._server.pre_shutdown()
        await self._server.shutdown(0.05)
        for connection in list(self._pool.open):
            connection.cut()

    async def _accept(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
            except OSError:  # The client has gone, or something else has used up the descriptors.
                await asyncio.sleep(0.01)
                continue
            try:
                await self._pool.make_room()
            except asyncio.CancelledError:
                client.close()
                raise
            self._connect(client)

    def _connect(self, client: socket.socket) -> None:
        # aiohttp drains the body of a refused request, and would inflate all of a compression bomb to do so.
        connection = HttpConnection(
            self._server,
            self._pool,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=IDLE_S,
            max_field_size=LONGEST_HEADER_BYTES,
            read_bufsize=READ_AHEAD_BYTES,
            logger=_log,
        )
        connection.attach(client)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        response = await self._respond(request)
        HttpConnection.of(request).ready_at = time.monotonic()
        if self._pool.is_full:  # Better to say so now than to cut it as its next request arrives.
            response.force_close()
        return response

    async def _respond(self, request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        if request.method == "POST":
            self._in_flight.add(task)
        try:
            return await self._handler(request)
        except HttpRefusal as refusal:
            return web.json_response({"error": str(refusal)}, status=refusal.status, headers=refusal.headers)
        except Unavailable as error:
            return web.json_response({"error": str(error)}, status=503, headers={"Retry-After": str(RETRY_AFTER_S)})
        finally:
            self._in_flight.discard(task)
