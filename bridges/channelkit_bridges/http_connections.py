"""What one server's connections may hold between them: descriptors, memory and the event loop."""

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
# A client has this long to send its next request, however many are waiting for its place.
GRACE_S = 0.1
READ_BYTES = 16 * 1024
LARGEST_HEADERS_BYTES = 6 * READ_BYTES
LARGE_HEADERS_BYTES = 2 * MIB
UNFINISHED_FRAMES_BYTES = 16 * MIB
UNSENT_BYTES = 20 * MIB
TURN_S = 0.02
_LINGER_S = 1
_PASSES_TO_A_HANDLER = 5
_TOO_LARGE = json.dumps({"error": f"the request's headers are larger than {LARGEST_HEADERS_BYTES // 1024} KiB"})
_TOO_LARGE_RESPONSE = (
    "HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Type: application/json\r\nConnection: close\r\n"
    f"Content-Length: {len(_TOO_LARGE)}\r\n\r\n{_TOO_LARGE}"
).encode()


class Budget:
    """Bytes that connections share. Whoever has held some for longest is cut, so that a stalled one blocks nobody."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._held: dict[HttpConnection, int] = {}

    def charge(self, connection: "HttpConnection", size: int) -> None:
        self._held[connection] = size
        while len(self._held) > 1 and sum(self._held.values()) > self._most_bytes:
            self.release(oldest := next(iter(self._held)))
            oldest.cut()

    def release(self, connection: "HttpConnection") -> None:
        self._held.pop(connection, None)


class Pool:
    def __init__(self) -> None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        # A hub has two servers, and half of its descriptors are left for everything else.
        self._most = MOST_CONNECTIONS if descriptors < 0 else min(MOST_CONNECTIONS, descriptors // 4)
        self.most_streams = self._most * 3 // 4
        self.open: set[HttpConnection] = set()
        self.streams: set[asyncio.Task[object]] = set()
        self.buffer = memoryview(bytearray(READ_BYTES))
        self.headers, self.frames = Budget(LARGE_HEADERS_BYTES), Budget(UNFINISHED_FRAMES_BYTES)
        self.unsent = Budget(UNSENT_BYTES)
        self._turn_ends: float | None = None
        self._caught_up_to = 0.0

    @property
    def is_full(self) -> bool:
        return len(self.open) >= self._most

    async def make_room(self) -> None:
        """Cut the quietest connection that is not being served, or wait until there is one."""
        while self.is_full:
            spare = [each for each in self.open if not each.is_served or each.writing_paused]
            quietest = min(spare, key=lambda each: each.heard_at, default=None)
            if quietest and quietest.ready_at + GRACE_S < self._caught_up_to:
                quietest.cut()
                await asyncio.sleep(0)
            else:
                await self._catch_up()

    async def _catch_up(self) -> None:
        """A connection may look idle only because the loop was busy. Let what has arrived reach its handler."""
        moment = time.monotonic()
        await asyncio.sleep(GRACE_S / 10)
        for _ in range(_PASSES_TO_A_HANDLER):
            await asyncio.sleep(0)
        self._caught_up_to = moment

    async def take_turn(self) -> None:
        """Await this before work that holds the loop, so that the work of many connections does not add up."""
        while self._turn_ends and time.monotonic() > self._turn_ends:
            await asyncio.sleep(TURN_S / 2)
        if not self._turn_ends:
            self._turn_ends = time.monotonic() + TURN_S
            asyncio.get_running_loop().call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._turn_ends = None


class HttpConnection(web.RequestHandler, asyncio.BufferedProtocol):
    """aiohttp limits each header but not their sum, and has no hook for that. So this looks at its request queue.

    That queue, its sizes and the payload parser are private fields, so pyproject.toml pins aiohttp's minor version.
    """

    def __init__(self, server: web.Server, pool: Pool, **options: Any) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        # Each pipelined request that is read ahead holds its headers.
        self._max_msg_queue_size, self._msg_queue_resume_size = 2, 1
        self.take_turn = pool.take_turn
        self.heard_at = self.ready_at = time.monotonic()
        self._pool = pool
        self._wire: asyncio.Transport | None = None  # aiohttp forgets its own while unsent bytes still hold it open.
        self._body: StreamReader = EMPTY_PAYLOAD
        self._unfinished_bytes = 0
        self._refused = False
        self._serving: asyncio.Task[object] | None = None

    @staticmethod
    def of(request: web.BaseRequest) -> "HttpConnection":
        return cast(HttpConnection, request.protocol)

    def attach(self, client: socket.socket) -> None:
        """It counts as open from now, and starts reading a moment later."""
        self._pool.open.add(self)
        self._attaching = asyncio.create_task(self._attach(client))

    async def _attach(self, client: socket.socket) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: self, client)
        except OSError:
            client.close()
            self._pool.open.discard(self)

    @property
    def is_served(self) -> bool:
        return bool(self._serving and not self._serving.done())

    def protect(self) -> None:
        """Keep the connection's place until this request is answered. Call it once a stranger could not stall it."""
        self._serving = asyncio.current_task()
        self._pool.headers.release(self)

    def hold_open(self) -> None:
        """For a protected request that lasts as long as its client likes. Such streams leave places for the others."""
        streams = self._pool.streams
        if len(streams) >= self._pool.most_streams:
            raise Unavailable(f"{len(streams)} streams and waiting requests are already open")
        assert self._serving
        streams.add(self._serving)
        self._serving.add_done_callback(streams.discard)

    def finish_frame(self) -> None:
        """Call it when a WebSocket message has been dealt with."""
        self._unfinished_bytes = 0
        self._pool.frames.release(self)

    def cut(self) -> None:
        if self._wire:
            self._wire.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wire = cast(asyncio.Transport, transport)
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._pool.open.discard(self)
        for budget in (self._pool.headers, self._pool.frames, self._pool.unsent):
            budget.release(self)
        # A cancelled task holds all that its handler held, and would wait for the garbage collector.
        self._wire, self._serving, self._body = None, None, EMPTY_PAYLOAD
        super().connection_lost(exc)

    def get_buffer(self, sizehint: int) -> memoryview:
        # No read goes past a multiple of READ_BYTES, so that the limits on headers are exact.
        return self._pool.buffer[: READ_BYTES - self._unfinished_bytes % READ_BYTES]

    def buffer_updated(self, nbytes: int) -> None:
        if not self._refused:
            self.heard_at = time.monotonic()
            self.data_received(bytes(self._pool.buffer[:nbytes]))

    def data_received(self, data: bytes) -> None:
        requests, body_bytes = len(self._messages), self._body.total_bytes
        super().data_received(data)
        if len(self._messages) > requests:
            self._body, self._unfinished_bytes, self.ready_at = self._messages[-1][1], 0, self.heard_at
        elif self._body.total_bytes > body_bytes:
            self._unfinished_bytes = 0
        elif data:
            self._unfinished_bytes += len(data)
            self._limit_unfinished()

    def _limit_unfinished(self) -> None:
        if self._unfinished_bytes < READ_BYTES:
            return
        if self._payload_parser:
            self._pool.frames.charge(self, self._unfinished_bytes)
        elif self._unfinished_bytes < LARGEST_HEADERS_BYTES:
            self._pool.headers.charge(self, self._unfinished_bytes + READ_BYTES)
        elif self._wire:
            self._refused = True
            self._wire.write(_TOO_LARGE_RESPONSE)
            # To close while the client is still sending would reset the connection, and lose the answer.
            asyncio.get_running_loop().call_later(_LINGER_S, self.cut)

    def pause_writing(self) -> None:
        super().pause_writing()
        # What a stranger is sent is small, and must not get a real reader cut.
        if self._wire and self.is_served:
            page_bytes = 2 * MIB if self._serving in self._pool.streams else 0  # What its handler may hold besides.
            self._pool.unsent.charge(self, max(self._wire.get_write_buffer_size(), page_bytes))

    def resume_writing(self) -> None:
        self.heard_at = time.monotonic()
        self._pool.unsent.release(self)
        super().resume_writing()
