"""GitHub's REST API: one request at a time, conditional where it can be, and none during a rate limit."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.parse import urlsplit

import aiohttp
from gidgethub import HTTPException, sansio
from gidgethub.abc import GitHubAPI
from yarl import URL

from channelkit import Author, BoundedDict, Misconfigured, Rejected, Unreachable, capped, proxy_for
from channelkit_bridges.github.failures import Broken, Limited, failure
from channelkit_bridges.github.items import author
from channelkit_bridges.github.settings import TOKEN
from channelkit_bridges.webhook.providers import Fields

PAGE = 100
REQUEST_TIMEOUT_S = 30
DOWNLOAD_TIMEOUT_S = 120
LARGEST_DOWNLOAD_BYTES = 200 * 2**20
MOST_CACHED = 1000
# With no word on how long, GitHub's documentation asks for a minute, and then for longer each time.
FIRST_PAUSE_S = 60
LONGEST_PAUSE_S = 3600


class Api(GitHubAPI):
    """gidgethub's own aiohttp class takes no proxy and hides the headers, so this is the transport."""

    def __init__(self, url: str, env: Mapping[str, str], monotonic: Callable[[], float] = time.monotonic) -> None:
        if not (token := env.get(TOKEN, "").strip()):
            raise Misconfigured(f"{TOKEN} is not set; run `channelkit setup github`")
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise Misconfigured(f"{TOKEN} is not a token; copy it again, and run `channelkit setup github`")
        super().__init__("channelkit", oauth_token=token, cache=BoundedDict(MOST_CACHED), base_url=url)
        self.date = time.time()
        """GitHub's clock at its latest answer. Nothing of GitHub's is compared with this machine's."""
        self.poll_interval_s = 0
        """The longest that GitHub has asked for since this was last cleared."""
        self._env, self._monotonic = env, monotonic
        self._turn = asyncio.Lock()
        self._paused_until, self._next_pause_s = 0.0, FIRST_PAUSE_S
        timeout = aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_S)
        self._http = aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar())

    async def aclose(self) -> None:
        await self._http.close()

    async def identify(self) -> Author:
        try:
            return author(await self.get("/user"))
        except Rejected as refusal:
            remedy = f"{TOKEN} must be a personal access token, and github.api_url the REST API's address"
            raise Misconfigured(f"the token's owner cannot be read ({refusal}): {remedy}") from None

    async def get(self, path: str) -> Fields:
        with _sorting():
            return Fields(await self.getitem(path))

    async def each(self, path: str, key: str | None = None) -> AsyncIterator[Fields]:
        """A list's items. A page is asked for only when its first item is."""
        with _sorting():
            async for item in self.getiter(f"{path}{'&' if '?' in path else '?'}per_page={PAGE}", iterable_key=key):
                if not isinstance(item, dict):
                    raise _not_githubs()
                yield Fields(item)

    async def create(self, path: str, body: Mapping[str, str]) -> Fields:
        with _sorting():
            return Fields(await self.post(path, data=body))

    async def log_end(self, path: str, most_bytes: int) -> tuple[bytes, int]:
        """The last bytes of a job's log, and its whole size."""
        url = sansio.format_url(path, None, base_url=self.base_url)
        credentials = sansio.create_headers(self.requester, oauth_token=self.oauth_token)
        with _sorting():
            status, headers, _ = await self._exchange("GET", url, credentials, b"", follow=False)
            if status != HTTPStatus.FOUND:
                raise failure(status, headers)
            return await self._download(headers.get("location", ""), most_bytes)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _download(self, url: str, most_bytes: int) -> tuple[bytes, int]:
        """The address is signed, so it goes exactly as given, and its host refuses our token."""
        if urlsplit(url).scheme not in ("https", urlsplit(self.base_url).scheme):
            raise Rejected("its address is not HTTPS")
        chunks: deque[bytes] = deque()
        size = kept = 0
        timeout = aiohttp.ClientTimeout(total=DOWNLOAD_TIMEOUT_S, connect=REQUEST_TIMEOUT_S)
        async with self._http.get(URL(url, encoded=True), proxy=self._proxy(url), timeout=timeout) as answer:
            if answer.status != HTTPStatus.OK:
                raise Rejected(f"its host answered with HTTP {answer.status}")
            async for chunk in capped(answer.content.iter_any(), LARGEST_DOWNLOAD_BYTES):
                chunks.append(chunk)
                size, kept = size + len(chunk), kept + len(chunk)
                while kept - len(chunks[0]) >= most_bytes:
                    kept -= len(chunks.popleft())
        return b"".join(chunks)[-most_bytes:], size

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        status, answered, content = await self._exchange(method, url, headers, body, follow=True)
        if status >= HTTPStatus.BAD_REQUEST:
            raise failure(status, answered)
        if status != HTTPStatus.NOT_MODIFIED and "json" not in answered.get("content-type", ""):
            raise _not_githubs()
        return status, answered, content

    async def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, *, follow: bool
    ) -> tuple[int, Mapping[str, str], bytes]:
        # A next page's address comes from an answer. On a redirect to another host, aiohttp drops the token itself.
        if URL(url).origin() != URL(self.base_url).origin():
            raise Rejected("GitHub's answer points to another host; check github.api_url")
        async with self._turn:
            if (wait_s := self._paused_until - self._monotonic()) > 0:
                raise Limited(wait_s)
            async with self._http.request(
                method, url, headers=headers, data=body or None, proxy=self._proxy(url), allow_redirects=follow
            ) as answer:
                content = await answer.read()
            self._heed(answer.status, answer.headers, content)
        return answer.status, answer.headers, content

    def _heed(self, status: int, headers: Mapping[str, str], content: bytes) -> None:
        def number(name: str) -> int:
            return int(value) if (value := headers.get(name, "")).isdecimal() else 0

        with contextlib.suppress(ValueError):
            self.date = parsedate_to_datetime(headers.get("date", "")).timestamp()
        self.poll_interval_s = max(self.poll_interval_s, number("x-poll-interval"))
        is_spent = headers.get("x-ratelimit-remaining") == "0"
        wait_s = number("retry-after") or (max(number("x-ratelimit-reset") - self.date, 0) + 1 if is_spent else 0)
        is_limited = status == HTTPStatus.TOO_MANY_REQUESTS or (
            status == HTTPStatus.FORBIDDEN and (wait_s or b"rate limit" in content.lower())
        )
        if is_limited or is_spent:
            wait_s = min(wait_s or self._next_pause_s, LONGEST_PAUSE_S)
            self._paused_until = self._monotonic() + wait_s
        self._next_pause_s = min(self._next_pause_s * 2, LONGEST_PAUSE_S) if is_limited else FIRST_PAUSE_S
        if is_limited:
            raise Limited(wait_s)

    def _proxy(self, url: str) -> str | None:
        return proxy_for(url, self._env, http_only=True)


def _not_githubs() -> Broken:
    return Broken("the answer is not GitHub's; check github.api_url and any proxy")


@contextlib.contextmanager
def _sorting() -> Iterator[None]:
    try:
        with Unreachable.on_network_error("GitHub cannot be reached"):
            yield
    except (HTTPException, ValueError):
        raise _not_githubs() from None
