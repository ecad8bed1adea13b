"""Limits the file descriptors, memory and event loop time that the connections of one HTTP server can use.

`HttpServer` has one `ConnectionPool`, and creates an `HttpConnection` for each client. A request handler gets its
connection from `HttpConnection.of(request)`, and calls `protect`, `hold_open` and `take_turn` on it. The limits keep a
slow or hostile client from holding up the others. docs/reference/security.md lists them.
"""

import asyncio
import json
import resource
import socket
import time
from typing import Any, cast

from aiohttp import StreamReader, web
from aiohttp.streams import EMPTY_PAYLOAD

from channelkit import Unavailable

MIB = 1024 * 1024
MOST_CONNECTIONS = 256
GRACE_S = 0.1
"""How long a client has to send its next request before it can be disconnected to make room for another."""
READ_BYTES = 16 * 1024
"""The most that one read takes from a socket."""
LARGEST_HEADERS_BYTES = 6 * READ_BYTES
"""The limit on all the headers of one request together."""
LARGE_HEADERS_BYTES = 2 * MIB
"""The memory that all connections share for unfinished headers of `READ_BYTES` or more."""
UNFINISHED_FRAMES_BYTES = 16 * MIB
"""The memory that all connections share for WebSocket messages that have not been dealt with yet."""
UNSENT_BYTES = 20 * MIB
"""The memory that all connections share for output that their clients have not read yet."""
TURN_S = 0.02
"""How much of one pass of the event loop handlers may use before `take_turn` makes the rest wait."""
_LINGER_S = 1
"""How long a connection stays open after it has been told that its headers are too large."""
_PASSES_TO_A_HANDLER = 5
"""How many passes of the event loop are allowed for a request that has arrived to reach its handler."""
_TOO_LARGE = json.dumps({"error": f"the request's headers are larger than {LARGEST_HEADERS_BYTES // 1024} KiB"})
_TOO_LARGE_RESPONSE = (
    "HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: application/json\r\nConnection: close\r\n"
    f"Content-Length: {len(_TOO_LARGE)}\r\n\r\n{_TOO_LARGE}"
).encode()


class ByteBudget:
    """An amount of memory that connections share.

    When it runs out, the connection that has held a part for longest is aborted, so a stalled client blocks nobody.
    """

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        # The connection that has held memory for longest comes first.
        self._held: dict[HttpConnection, int] = {}

    def charge(self, connection: "HttpConnection", size: int) -> None:
        """Records that the connection now holds `size` bytes in all, and aborts the oldest holders if that is too much.

        The last remaining holder is never aborted.
        """
        self._held[connection] = size
        while len(self._held) > 1 and sum(self._held.values()) > self._most_bytes:
            oldest = next(iter(self._held))
            self.release(oldest)
            oldest.abort()

    def release(self, connection: "HttpConnection") -> None:
        self._held.pop(connection, None)


class ConnectionPool:
    """The open connections of one server, and the limits that they share."""

    def __init__(self) -> None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        # A hub runs up to two servers. Each may use a quarter of the descriptors, which leaves half for other uses.
        self._most_open = MOST_CONNECTIONS if descriptors < 0 else min(MOST_CONNECTIONS, descriptors // 4)
        self.most_streams = self._most_open * 3 // 4
        self.open: set[HttpConnection] = set()
        self.streams: set[asyncio.Task[object]] = set()
        """The tasks that serve long-lived requests, such as event streams, long polls and WebSockets."""
        self.buffer = memoryview(bytearray(READ_BYTES))
        """The buffer that every connection reads into. Each copies its bytes out at once, so one is enough."""
        self.header_budget = ByteBudget(LARGE_HEADERS_BYTES)
        self.frame_budget = ByteBudget(UNFINISHED_FRAMES_BYTES)
        self.unsent_budget = ByteBudget(UNSENT_BYTES)
        self._turn_ends: float | None = None
        """When handlers will have used up this pass of the event loop. It is None until one calls `take_turn`."""
        self._caught_up_to = 0.0
        """Requests that arrived before this time have reached their handlers."""

    @property
    def is_full(self) -> bool:
        return len(self.open) >= self._most_open

    async def make_room(self) -> None:
        """Returns once there is room for another connection.

        If the pool is full, it aborts the connection that has been quiet for longest, among those that have no
        protected request or whose client has stopped reading. If there is no such connection, it waits for one.
        """
        while self.is_full:
            candidates = [each for each in self.open if not each.is_protected or each.writing_paused]
            quietest = min(candidates, key=lambda each: each.last_active_at, default=None)
            if quietest and quietest.grace_began_at + GRACE_S < self._caught_up_to:
                quietest.abort()
                await asyncio.sleep(0)
            else:
                await self._catch_up()

    async def _catch_up(self) -> None:
        """Waits until the requests that have already arrived have reached their handlers.

        Without this, a connection could look idle only because the event loop was too busy to read from it.
        """
        began_at = time.monotonic()
        await asyncio.sleep(GRACE_S / 10)
        for _ in range(_PASSES_TO_A_HANDLER):
            await asyncio.sleep(0)
        self._caught_up_to = began_at

    async def take_turn(self) -> None:
        """Waits for a later pass of the event loop if handlers have already used `TURN_S` of this one.

        A handler awaits this before work that blocks the loop, so that the work of many connections does not add up to
        one long stall.
        """
        while self._turn_ends and time.monotonic() > self._turn_ends:
            await asyncio.sleep(TURN_S / 2)
        if not self._turn_ends:
            self._turn_ends = time.monotonic() + TURN_S
            asyncio.get_running_loop().call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._turn_ends = None


class HttpConnection(web.RequestHandler, asyncio.BufferedProtocol):
    """One client's connection. It extends aiohttp's protocol class to enforce the limits of a `ConnectionPool`.

    aiohttp limits the size of each header but not their sum, and has no hook for that. So this class counts the bytes
    that arrive, and watches aiohttp's request queue to see when a request is complete. That queue, its sizes and the
    payload parser are private fields of aiohttp, which is why pyproject.toml pins aiohttp's minor version.
    """

    def __init__(self, server: web.Server, pool: ConnectionPool, **options: Any) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        # Each pipelined request that is read ahead keeps its headers in memory, so the queue is kept short.
        self._max_msg_queue_size = 2
        self._msg_queue_resume_size = 1
        self.take_turn = pool.take_turn
        self.last_active_at = time.monotonic()
        """When the client last sent something, or caught up with reading our output."""
        self.grace_began_at = self.last_active_at
        """When the connection opened, or its latest request arrived or was answered. `GRACE_S` counts from then."""
        self._pool = pool
        self._socket_transport: asyncio.Transport | None = None
        """Our own reference to the transport. aiohttp drops its reference while unsent bytes still keep it open."""
        self._latest_body: StreamReader = EMPTY_PAYLOAD
        self._unfinished_bytes = 0
        """How much has arrived of headers, or of a WebSocket message, that are not finished yet."""
        self._headers_refused = False
        self._protected_task: asyncio.Task[object] | None = None
        """The task of the latest handler that called `protect`."""

    @staticmethod
    def of(request: web.BaseRequest) -> "HttpConnection":
        """Returns the connection that the request arrived on."""
        return cast(HttpConnection, request.protocol)

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """Answers a request that aiohttp cannot parse. Its own message would quote the line, with any token in it."""
        words = "the request is not valid HTTP: its address or a header is too long, or has a character to escape"
        return super().handle_error(request, status, exc, words if message else None)

    def attach(self, client: socket.socket) -> None:
        """Takes over an accepted socket. The connection counts as open at once, and starts reading a moment later."""
        self._pool.open.add(self)
        self._attaching = asyncio.create_task(self._attach(client))

    async def _attach(self, client: socket.socket) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: self, client)
        except OSError:
            client.close()
            self._pool.open.discard(self)

    @property
    def is_protected(self) -> bool:
        """Returns whether a handler that called `protect` is still running."""
        return bool(self._protected_task and not self._protected_task.done())

    def protect(self) -> None:
        """Keeps this connection from being aborted to make room for another, until the current request is answered.

        Call it only once a stranger can no longer stall the request: when the client is authenticated, or when the
        whole body has arrived. A client that stops reading its response can still be aborted.
        """
        self._protected_task = asyncio.current_task()
        self._pool.header_budget.release(self)

    def hold_open(self) -> None:
        """Counts the current request as one that lasts as long as its client likes. Call `protect` first.

        It raises `Unavailable` if too many of those are open, so that ordinary requests always have room.
        """
        streams = self._pool.streams
        if len(streams) >= self._pool.most_streams:
            raise Unavailable(f"{len(streams)} streams and waiting requests are already open")
        assert self._protected_task
        streams.add(self._protected_task)
        self._protected_task.add_done_callback(streams.discard)

    def finish_frame(self) -> None:
        """Stops counting a WebSocket message's bytes. A handler calls it when it has dealt with the message."""
        self._unfinished_bytes = 0
        self._pool.frame_budget.release(self)

    def abort(self) -> None:
        """Closes the connection at once, and discards any output that has not been sent."""
        if self._socket_transport:
            self._socket_transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket_transport = cast(asyncio.Transport, transport)
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._pool.open.discard(self)
        for budget in (self._pool.header_budget, self._pool.frame_budget, self._pool.unsent_budget):
            budget.release(self)
        # A cancelled task still refers to all that its handler held. Dropping it here frees that memory without
        # waiting for the garbage collector.
        self._protected_task = None
        self._socket_transport = None
        self._latest_body = EMPTY_PAYLOAD
        super().connection_lost(exc)

    def get_buffer(self, sizehint: int) -> memoryview:
        # No read goes past a multiple of READ_BYTES, so that the limits on headers are exact.
        return self._pool.buffer[: READ_BYTES - self._unfinished_bytes % READ_BYTES]

    def buffer_updated(self, nbytes: int) -> None:
        if not self._headers_refused:
            self.last_active_at = time.monotonic()
            self.data_received(bytes(self._pool.buffer[:nbytes]))

    def data_received(self, data: bytes) -> None:
        """Passes the bytes to aiohttp, and counts those that neither complete a request's headers nor add to a body."""
        requests_before = len(self._messages)
        body_bytes_before = self._latest_body.total_bytes
        super().data_received(data)
        if len(self._messages) > requests_before:
            _, self._latest_body = self._messages[-1]
            self._unfinished_bytes = 0
            self.grace_began_at = self.last_active_at
        elif self._latest_body.total_bytes > body_bytes_before:
            self._unfinished_bytes = 0
        elif data:
            self._unfinished_bytes += len(data)
            self._limit_unfinished()

    def _limit_unfinished(self) -> None:
        """Charges unfinished headers or WebSocket data to their budget, and refuses headers that are too large."""
        if self._unfinished_bytes < READ_BYTES:
            return
        if self._payload_parser:  # aiohttp sets this when the connection becomes a WebSocket.
            self._pool.frame_budget.charge(self, self._unfinished_bytes)
        elif self._unfinished_bytes < LARGEST_HEADERS_BYTES:
            self._pool.header_budget.charge(self, self._unfinished_bytes + READ_BYTES)
        elif self._socket_transport:
            self._headers_refused = True
            self._socket_transport.write(_TOO_LARGE_RESPONSE)
            # Closing while the client is still sending would reset the connection, and the response would be lost.
            asyncio.get_running_loop().call_later(_LINGER_S, self.abort)

    def pause_writing(self) -> None:
        """Charges the output that the client has not read to its budget. asyncio calls this when output piles up."""
        super().pause_writing()
        # Only protected requests are charged. Responses to strangers are small, and must not get a real client aborted.
        if self._socket_transport and self.is_protected:
            # The handler of a stream may also be holding its next page of output.
            least_bytes = 2 * MIB if self._protected_task in self._pool.streams else 0
            self._pool.unsent_budget.charge(self, max(self._socket_transport.get_write_buffer_size(), least_bytes))

    def resume_writing(self) -> None:
        self.last_active_at = time.monotonic()
        self._pool.unsent_budget.release(self)
        super().resume_writing()
