"""Reads a request's body within limits of size, time and memory."""

import asyncio
import zlib
from collections.abc import Iterator
from encodings import normalize_encoding
from encodings.aliases import aliases

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from channelkit import Unavailable
from channelkit_bridges.http_server import HttpRefusal

LARGEST_BODY_BYTES = 25 * 1024 * 1024
SMALL_BODY_BYTES = 128 * 1024
LARGE_BODIES_BYTES = 64 * 1024 * 1024
LONGEST_PAUSE_S = 10
SLOWEST_BYTES_PER_S = 20_000
TOO_LARGE = "the body is larger than 25 MiB"
# Outside UTF-8, replacing takes up to 0.4 µs a byte, and no other thread runs meanwhile.
LARGEST_MENDED_BYTES = 256 * 1024
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Uploads:
    """Large bodies share a fixed amount of memory. Small ones are outside it, so they are never crowded out."""

    def __init__(self) -> None:
        self._held_bytes = 0

    async def read(self, request: web.BaseRequest) -> bytes:
        """The body, decompressed. Pass it to `release` when it is no longer needed."""
        if (request.content_length or 0) > LARGEST_BODY_BYTES:
            raise HttpRefusal(413, TOO_LARGE)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        try:
            await self._fill(body, request.content, None if encoding == "identity" else _Inflater(encoding))
        except BaseException as error:
            self.release(body)
            body.clear()  # The traceback would keep it alive.
            if isinstance(error, TimeoutError):
                raise HttpRefusal(408, "the body is arriving too slowly") from None
            if isinstance(error, web.RequestPayloadError | HttpProcessingError | zlib.error):
                raise HttpRefusal(
                    400, "the body is unreadable: it does not match its Content-Encoding or length"
                ) from None
            raise
        return bytes(body)

    def release(self, body: bytes | bytearray) -> None:
        self._held_bytes -= _counted(len(body))

    async def _fill(self, body: bytearray, stream: StreamReader, inflater: "_Inflater | None") -> None:
        now = asyncio.get_running_loop().time
        began, received = now(), 0
        while not stream.at_eof():
            # Most bodies come with their headers, and need no timer.
            if not (chunk := stream.read_nowait()):
                async with asyncio.timeout_at(min(now(), began + received / SLOWEST_BYTES_PER_S) + LONGEST_PAUSE_S):
                    chunk = await stream.readany()
            if (received := received + len(chunk)) > LARGEST_BODY_BYTES:
                raise HttpRefusal(413, TOO_LARGE)
            for piece in inflater.pieces(chunk) if inflater else (chunk,):
                self._hold(len(body), len(body) + len(piece))
                body += piece
                if inflater:
                    await asyncio.sleep(0)  # Inflating never waits for the socket, and others must have their turn.
        if inflater:
            inflater.finish()

    def _hold(self, before: int, after: int) -> None:
        if after > LARGEST_BODY_BYTES:
            raise HttpRefusal(413, TOO_LARGE)
        more = _counted(after) - _counted(before)
        if self._held_bytes + more > LARGE_BODIES_BYTES:
            raise Unavailable("too many large bodies are arriving at once")
        self._held_bytes += more


class _Inflater:
    def __init__(self, encoding: str) -> None:
        if encoding not in ("gzip", "deflate"):
            raise HttpRefusal(400, "the body is unreadable: Content-Encoding must be gzip or deflate")
        self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)

    def pieces(self, chunk: bytes) -> Iterator[bytes]:
        while piece := self._stream.decompress(chunk, SMALL_BODY_BYTES):
            yield piece
            chunk = b"" if self._stream.eof else self._stream.unconsumed_tail
        if self._stream.unused_data:
            raise zlib.error

    def finish(self) -> None:
        if not self._stream.eof:
            raise zlib.error


def _counted(size: int) -> int:
    return size if size > SMALL_BODY_BYTES else 0


def as_text(body: bytes, charset: str | None = None) -> str:
    """What is invalid is replaced, since `tail -c` and its like cut inside a character."""
    name = normalize_encoding(charset or "utf-8").lower()
    codec = aliases.get(name, name)
    errors = "replace" if codec == "utf_8" or len(body) <= LARGEST_MENDED_BYTES else "strict"
    try:
        # Python's table of charset names leaves out its other codecs, such as punycode, which takes quadratic time.
        if codec not in aliases.values():
            raise LookupError
        text = body.decode(codec, errors).removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise HttpRefusal(400, "the body is not valid in its charset, and past 256 KiB only UTF-8 is mended") from None
    except LookupError:
        raise HttpRefusal(400, "the body is unreadable: Content-Type names an unknown charset; send UTF-8") from None
    if not text or text.isspace():
        raise HttpRefusal(400, "the body is empty")
    return text
