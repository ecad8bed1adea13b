"""The client through which the github bridge, its `setup` and its checks call GitHub's REST API.

It sends one API request at a time, and none while a rate limit is in force. A repeated GET is conditional, so an
unchanged answer does not count against the limit. Every failure is raised as one of channelkit's errors.
"""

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
from channelkit_bridges.github.failures import GitHubRateLimited, GitHubRequestFailed, error_for_status
from channelkit_bridges.github.items import author_of
from channelkit_bridges.github.settings import TOKEN_VARIABLE
from channelkit_bridges.webhook.providers import Fields

PAGE_SIZE = 100
REQUEST_TIMEOUT_S = 30
LARGEST_DOWNLOAD_BYTES = 200 * 2**20
MOST_CACHED = 1000
"""How many answers are kept, with their ETags, for conditional requests."""
# If a rate limit does not say how long to wait, GitHub's documentation asks for a minute, and then longer each time.
FIRST_PAUSE_S = 60
LONGEST_PAUSE_S = 3600


class GitHubClient(GitHubAPI):
    """A gidgethub client that sends its requests with aiohttp.

    gidgethub's own class for aiohttp is not used, because it takes no proxy and hides the response headers.
    """

    def __init__(self, url: str, env: Mapping[str, str], monotonic: Callable[[], float] = time.monotonic) -> None:
        """Takes the token and any proxy from `env`. Raises `Misconfigured` if the token is missing or malformed."""
        token = env.get(TOKEN_VARIABLE, "").strip()
        if not token:
            raise Misconfigured(f"{TOKEN_VARIABLE} is not set; run `channelkit setup github`")
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise Misconfigured(f"{TOKEN_VARIABLE} is not a token; copy it again, and run `channelkit setup github`")
        super().__init__("channelkit", oauth_token=token, cache=BoundedDict(MOST_CACHED), base_url=url)
        self.server_time = time.time()
        """GitHub's clock at its latest answer. Its timestamps are compared with this, as the local clock may differ."""
        self.poll_interval_s = 0
        """The longest pause between polls that GitHub has asked for since the poller last set this to 0."""
        self._env = env
        self._monotonic = monotonic
        self._request_lock = asyncio.Lock()
        self._paused_until = 0.0
        self._next_pause_s = FIRST_PAUSE_S
        timeout = aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_S)
        self._http = aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar())

    async def aclose(self) -> None:
        await self._http.close()

    async def identify(self) -> Author:
        """Returns the user who owns the token."""
        try:
            return author_of(await self.get("/user"))
        except Rejected as refusal:
            remedy = (
                f"{TOKEN_VARIABLE} must be a personal access token, and github.api_url must be the REST API's address"
            )
            raise Misconfigured(f"the token's owner could not be looked up ({refusal}): {remedy}") from None

    async def get(self, path: str) -> Fields:
        with _translating_errors():
            return Fields(await self.getitem(path))

    async def iterate(self, path: str, key: str | None = None) -> AsyncIterator[Fields]:
        """Yields the items of a list, and requests each page only when the caller reaches it.

        `key` names the field that holds the items, if each page is an object and not an array.
        """
        separator = "&" if "?" in path else "?"
        with _translating_errors():
            async for item in self.getiter(f"{path}{separator}per_page={PAGE_SIZE}", iterable_key=key):
                if not isinstance(item, dict):
                    raise _unexpected_answer()
                yield Fields(item)

    async def jobs_of(self, repo: str, run_id: str, attempt: int) -> list[Fields]:
        path = f"/repos/{repo}/actions/runs/{run_id}/attempts/{attempt}/jobs"
        return [job async for job in self.iterate(path, "jobs")]

    async def create(self, path: str, body: Mapping[str, str]) -> Fields:
        """Sends a POST, and returns the object that it created."""
        with _translating_errors():
            return Fields(await self.post(path, data=body))

    async def download_log_tail(self, path: str, most_bytes: int) -> tuple[bytes, int]:
        """Returns the last `most_bytes` of a job's log, and the size of the whole log.

        The API answers with a redirect to another host, which serves the log.
        """
        url = sansio.format_url(path, None, base_url=self.base_url)
        request_headers = sansio.create_headers(self.requester, oauth_token=self.oauth_token)
        with _translating_errors():
            status, headers, _ = await self._send("GET", url, request_headers, b"", follow_redirects=False)
            if status != HTTPStatus.FOUND:
                raise error_for_status(status, headers)
            return await self._download_tail(headers.get("location", ""), most_bytes)

    async def sleep(self, seconds: float) -> None:
        """Sleeps. gidgethub requires this method of every client."""
        await asyncio.sleep(seconds)

    async def _download_tail(self, url: str, most_bytes: int) -> tuple[bytes, int]:
        if urlsplit(url).scheme not in ("https", urlsplit(self.base_url).scheme):
            raise Rejected("its address is not HTTPS")
        chunks: deque[bytes] = deque()
        whole_size = kept_size = 0
        # The URL is signed, so it must not be encoded again. The token is not sent, because this host would refuse it.
        async with self._http.get(URL(url, encoded=True), proxy=self._proxy(url)) as answer:
            if answer.status != HTTPStatus.OK:
                raise Rejected(f"its host answered with HTTP {answer.status}")
            async for chunk in capped(answer.content.iter_any(), LARGEST_DOWNLOAD_BYTES):
                chunks.append(chunk)
                whole_size += len(chunk)
                kept_size += len(chunk)
                while kept_size - len(chunks[0]) >= most_bytes:
                    kept_size -= len(chunks.popleft())
        return b"".join(chunks)[-most_bytes:], whole_size

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        """Sends one of gidgethub's requests. It raises for an error status, before gidgethub can raise its own."""
        status, answer_headers, content = await self._send(method, url, headers, body, follow_redirects=True)
        if status >= HTTPStatus.BAD_REQUEST:
            raise error_for_status(status, answer_headers)
        if status != HTTPStatus.NOT_MODIFIED and "json" not in answer_headers.get("content-type", ""):
            raise _unexpected_answer()
        return status, answer_headers, content

    async def _send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, *, follow_redirects: bool
    ) -> tuple[int, Mapping[str, str], bytes]:
        """Returns the status, headers and body of the answer. Raises `GitHubRateLimited` during a rate limit."""
        # The URL of a next page comes from an earlier answer, and must not take the token to another host.
        # Redirects need no such check, because aiohttp drops the token when one leads to another host.
        if URL(url).origin() != URL(self.base_url).origin():
            raise Rejected("GitHub's answer points to another host; check github.api_url")
        async with self._request_lock:
            wait_s = self._paused_until - self._monotonic()
            if wait_s > 0:
                raise GitHubRateLimited(wait_s)
            async with self._http.request(
                method,
                url,
                headers=headers,
                data=body or None,
                proxy=self._proxy(url),
                allow_redirects=follow_redirects,
            ) as answer:
                content = await answer.read()
            with contextlib.suppress(ValueError):
                self.server_time = parsedate_to_datetime(answer.headers.get("date", "")).timestamp()
            self.poll_interval_s = max(self.poll_interval_s, _header_number(answer.headers, "x-poll-interval"))
            self._apply_rate_limit(answer.status, answer.headers, content)
        return answer.status, answer.headers, content

    def _apply_rate_limit(self, status: int, headers: Mapping[str, str], content: bytes) -> None:
        """Pauses later requests if the answer says that a rate limit is reached.

        Raises `GitHubRateLimited` if this request was itself refused for that reason.
        """
        is_used_up = headers.get("x-ratelimit-remaining") == "0"
        wait_s: float = _header_number(headers, "retry-after")
        if is_used_up and not wait_s:
            wait_s = max(_header_number(headers, "x-ratelimit-reset") - self.server_time, 0) + 1
        # GitHub answers 403 both for a rate limit and for a missing permission.
        was_refused = status == HTTPStatus.TOO_MANY_REQUESTS or (
            status == HTTPStatus.FORBIDDEN and (wait_s > 0 or b"rate limit" in content.lower())
        )
        if was_refused or is_used_up:
            wait_s = min(wait_s or self._next_pause_s, LONGEST_PAUSE_S)
            self._paused_until = self._monotonic() + wait_s
        if was_refused:
            self._next_pause_s = min(self._next_pause_s * 2, LONGEST_PAUSE_S)
            raise GitHubRateLimited(wait_s)
        self._next_pause_s = FIRST_PAUSE_S

    def _proxy(self, url: str) -> str | None:
        return proxy_for(url, self._env, http_only=True)


def _header_number(headers: Mapping[str, str], name: str) -> int:
    """Returns the header's value, or 0 if it is missing or is not a whole number."""
    value = headers.get(name, "")
    return int(value) if value.isdecimal() else 0


def _unexpected_answer() -> GitHubRequestFailed:
    return GitHubRequestFailed("the answer is not GitHub's; check github.api_url and any proxy")


@contextlib.contextmanager
def _translating_errors() -> Iterator[None]:
    """Turns network errors, and gidgethub's errors about an answer that it cannot read, into channelkit's."""
    try:
        with Unreachable.on_network_error("GitHub cannot be reached"):
            yield
    except (HTTPException, ValueError):
        raise _unexpected_answer() from None
