"""Reads the body of a POST within limits on size, time and memory, and decodes it as text.

`WebhookReceiver` uses it for every POST. docs/reference/security.md lists the limits.
"""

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
"""The limit on one body, both before and after decompression."""
SMALL_BODY_BYTES = 128 * 1024
"""A body up to this size does not count against `LARGE_BODIES_BYTES`."""
LARGE_BODIES_BYTES = 64 * 1024 * 1024
"""The memory that all the large bodies of one `BodyReader` share."""
LONGEST_PAUSE_S = 10
"""The longest that an upload may send nothing."""
SLOWEST_BYTES_PER_S = 20_000
"""The average speed that an upload must keep up after its first `LONGEST_PAUSE_S`."""
TOO_LARGE = "the body is larger than 25 MiB"
LARGEST_REPAIRED_BYTES = 256 * 1024
"""The largest body in a charset other than UTF-8 whose invalid bytes are replaced.

In those charsets, replacing takes up to 0.4 µs a byte, and no other thread can run meanwhile.
"""
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
"""The `wbits` value with which zlib accepts either a gzip or a zlib header."""


class BodyReader:
    """Reads request bodies, and limits the memory that the large ones use together.

    Small bodies are not counted, so large uploads can never keep them out.
    """

    def __init__(self) -> None:
        self._held_bytes = 0

    async def read(self, request: web.BaseRequest) -> bytes:
        """Returns the decompressed body. The caller must pass it to `release` when it has finished with it.

        It raises `HttpRefusal` if the body is too large, too slow or corrupt, and `Unavailable` if other large bodies
        have used up the memory.
        """
        if (request.content_length or 0) > LARGEST_BODY_BYTES:
            raise HttpRefusal(413, TOO_LARGE)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        try:
            decompressor = None if encoding == "identity" else _Decompressor(encoding)
            await self._read_into(body, request.content, decompressor)
        except BaseException as error:
            self.release(body)
            body.clear()  # Otherwise the traceback would keep these bytes in memory.
            if isinstance(error, TimeoutError):
                raise HttpRefusal(408, "the body is arriving too slowly") from None
            if isinstance(error, web.RequestPayloadError | HttpProcessingError | zlib.error):
                raise HttpRefusal(
                    400, "the body is unreadable: it does not match its Content-Encoding or length"
                ) from None
            raise
        return bytes(body)

    def release(self, body: bytes | bytearray) -> None:
        """Stops counting the body against the shared memory."""
        self._held_bytes -= _counted_bytes(len(body))

    async def _read_into(self, body: bytearray, stream: StreamReader, decompressor: "_Decompressor | None") -> None:
        """Appends the whole stream to `body`. Raises `TimeoutError` if the upload pauses or is too slow."""
        now = asyncio.get_running_loop().time
        began_at = now()
        received_bytes = 0
        while not stream.at_eof():
            # Most bodies arrive together with their headers, so a timer is set only when there is a need to wait.
            chunk = stream.read_nowait()
            if not chunk:
                due_at_slowest_speed = began_at + received_bytes / SLOWEST_BYTES_PER_S
                async with asyncio.timeout_at(min(now(), due_at_slowest_speed) + LONGEST_PAUSE_S):
                    chunk = await stream.readany()
            received_bytes += len(chunk)
            if received_bytes > LARGEST_BODY_BYTES:
                raise HttpRefusal(413, TOO_LARGE)
            pieces = decompressor.decompress(chunk) if decompressor else (chunk,)
            for piece in pieces:
                self._reserve(len(body), len(body) + len(piece))
                body += piece
                if decompressor:
                    await asyncio.sleep(0)  # Decompressing never waits for the socket, so let other tasks run.
        if decompressor:
            decompressor.finish()

    def _reserve(self, old_size: int, new_size: int) -> None:
        """Reserves the memory for a body to grow from one size to another, or raises an error if a limit forbids it."""
        if new_size > LARGEST_BODY_BYTES:
            raise HttpRefusal(413, TOO_LARGE)
        more = _counted_bytes(new_size) - _counted_bytes(old_size)
        if self._held_bytes + more > LARGE_BODIES_BYTES:
            raise Unavailable("too many large bodies are arriving at once")
        self._held_bytes += more


class _Decompressor:
    """Decompresses a gzip or deflate body in small pieces, so that its size can be checked as it grows."""

    def __init__(self, encoding: str) -> None:
        if encoding not in ("gzip", "deflate"):
            raise HttpRefusal(400, "the body is unreadable: Content-Encoding must be gzip or deflate")
        self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)

    def decompress(self, chunk: bytes) -> Iterator[bytes]:
        """Yields what the next chunk decompresses to. Raises `zlib.error` if it is corrupt or goes past the end."""
        while piece := self._stream.decompress(chunk, SMALL_BODY_BYTES):
            yield piece
            chunk = b"" if self._stream.eof else self._stream.unconsumed_tail
        if self._stream.unused_data:
            raise zlib.error

    def finish(self) -> None:
        """Raises `zlib.error` if the body ended before its compressed data did."""
        if not self._stream.eof:
            raise zlib.error


def _counted_bytes(size: int) -> int:
    """Returns how much a body of this size counts against the shared memory."""
    return size if size > SMALL_BODY_BYTES else 0


def codec_for(charset: str | None) -> str:
    """Returns Python's name for the charset that a request names, or for UTF-8. Raises `HttpRefusal` if it has none."""
    name = normalize_encoding(charset or "utf-8").lower()
    codec = aliases.get(name, name)
    try:
        # Only the codecs in Python's table of charset names are allowed. That leaves out others such as punycode, which
        # takes quadratic time.
        if codec not in aliases.values():
            raise LookupError
        b" ".decode(codec, "ignore")  # The table also has a few that are not for text, such as hex.
    except LookupError:
        raise HttpRefusal(400, "the body is unreadable: Content-Type names an unknown charset; send UTF-8") from None
    return codec


def as_text(body: bytes, charset: str | None = None) -> str:
    """Decodes a body. Raises `HttpRefusal` if it is empty or cannot be decoded.

    Invalid bytes are replaced with U+FFFD, because tools such as `tail -c` cut text in the middle of a character.
    """
    codec = codec_for(charset)
    errors = "replace" if codec == "utf_8" or len(body) <= LARGEST_REPAIRED_BYTES else "strict"
    try:
        text = body.decode(codec, errors).removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise HttpRefusal(400, "the body is not valid in its charset, and is over 256 KiB; send it as UTF-8") from None
    if not text or text.isspace():
        raise HttpRefusal(400, "the body is empty")
    return text
