"""Provides the HTTP server that the webhook bridge, the chat page and the edge all use.

It wraps aiohttp's low-level server. It answers errors in JSON, keeps no access log, accepts only as many connections as
`http_connections` allows, and lets POSTs finish when it closes.
"""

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
from channelkit_bridges.http_connections import ConnectionPool, HttpConnection

DRAIN_S = 3
"""How long `HttpServer.close` waits for POSTs that are in progress."""
BACKLOG = 1024
RETRY_AFTER_S = 5
IDLE_S = 120
"""How long an idle connection stays open. That includes one that never finishes its headers.

It is longer than the 90 s for which proxies written in Go keep an idle connection.
"""
LONGEST_HEADER_BYTES = 64 * 1024
"""The limit on one header. A browser sends the cookies of every server on 127.0.0.1, which outgrow aiohttp's 8 KB."""
READ_AHEAD_BYTES = 32 * 1024
"""The size of aiohttp's buffer for a body that the handler has not read yet."""

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def _is_safe_to_log(record: logging.LogRecord) -> bool:
    """Returns False for the log record of an HTTP parse error.

    Such a record quotes the start of a header, and redaction does not recognise a secret that has been cut short.
    """
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


_log = logging.getLogger("aiohttp.server").getChild("channelkit")
_log.addFilter(_is_safe_to_log)


class HttpRefusal(Exception):
    """A handler raises this to refuse a request. The server answers with the status and `{"error": ...}`."""

    def __init__(self, status: int, error: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(error)
        self.status = status
        self.headers = headers


class HttpServer:
    """Listens on one port and passes each request to a handler.

    The handler may raise `HttpRefusal`, or `Unavailable` for a 503 response that asks the client to try again.
    """

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._posts_in_progress: set[asyncio.Task[object] | None] = set()
        self._server = web.Server(self._handle, handler_cancellation=True)
        self._pool = ConnectionPool()
        self._listeners: list[socket.socket] = []
        self._accepting: list[asyncio.Task[None]] = []

    async def listen(self, host: str, port: int, *, setting: str) -> None:
        """Starts accepting connections, or raises `Retry` if it cannot listen.

        `setting` is the name of the port's setting, which the error tells the user to change.
        """
        try:
            # asyncio only binds the sockets, and `_accept` does the accepting. asyncio would accept a whole backlog at
            # once, and use a descriptor for each connection in it.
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
        """Stops listening, gives POSTs in progress `DRAIN_S` to finish, and then aborts every connection.

        Clients of streams and long polls are expected to reconnect.
        """
        for listener, task in zip(self._listeners, self._accepting, strict=False):
            # Otherwise asyncio may accept one more connection, which nothing would serve.
            asyncio.get_running_loop().remove_reader(listener)
            task.cancel()
        await asyncio.gather(*self._accepting, return_exceptions=True)
        for listener in self._listeners:
            listener.close()
        deadline = asyncio.get_running_loop().time() + DRAIN_S
        while self._posts_in_progress and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.01)
        self._server.pre_shutdown()
        await self._server.shutdown(0.05)
        for connection in list(self._pool.open):
            connection.abort()

    async def _accept(self, listener: socket.socket) -> None:
        """Accepts connections one at a time until it is cancelled, and makes room in the pool for each."""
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
        # Automatic decompression is off. aiohttp reads and discards the body of a refused request, and would decompress
        # the whole of a compression bomb to do so.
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
        HttpConnection.of(request).grace_began_at = time.monotonic()
        # Telling the client now that the connection will close is better than aborting it as its next request arrives.
        if self._pool.is_full:
            response.force_close()
        return response

    async def _respond(self, request: web.BaseRequest) -> web.StreamResponse:
        """Calls the handler, and turns `HttpRefusal` and `Unavailable` into JSON responses."""
        task = asyncio.current_task()
        if request.method == "POST":
            self._posts_in_progress.add(task)
        try:
            return await self._handler(request)
        except HttpRefusal as refusal:
            return web.json_response({"error": str(refusal)}, status=refusal.status, headers=refusal.headers)
        except Unavailable as error:
            return web.json_response({"error": str(error)}, status=503, headers={"Retry-After": str(RETRY_AFTER_S)})
        finally:
            self._posts_in_progress.discard(task)
