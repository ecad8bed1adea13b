"""The HTTP servers of the fake GitHub: the REST API, and the separate host to which it redirects for job logs.

This module does what is common to all endpoints: tokens, permissions, rate limits, pages, ETags and the failures that a
test asks for. What each endpoint answers is in endpoints.py.
"""

import asyncio
import hashlib
import itertools
import json
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from email.utils import formatdate
from typing import Any, Self

from aiohttp import web

from channelkit.testing.github import shapes
from channelkit.testing.github.endpoints import ENDPOINTS, InvalidRequest, LogRedirect, PagedItems
from channelkit.testing.github.repository import OWNER, FakeRepository

TOKEN = "github_pat_not_a_real_token"
HOURLY_LIMIT = 5000
LOG_LINK_LASTS_S = 60
_ENCODED_SUFFIX = "%2F%3A"
"""Ends the signature in a log's URL. As with a real signature, a client that encodes it differently is refused."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """One request to the API and its answer, recorded for a test to inspect."""

    method: str
    path: str
    query: Mapping[str, str]
    sent: Any
    """The request's JSON body, or None."""
    status: int
    answer: bytes
    at: float
    """When it was answered, on the fake's clock."""


@dataclass(slots=True)
class _PlannedFailure:
    """A failure that a test has asked for with `FakeGitHub.fail`."""

    pattern: str
    status: int
    times_left: float
    takes_effect: bool


class FakeGitHub:
    """A GitHub that listens on loopback inside an `async with` block.

    Once it is entered, `api_url` is the address to give the bridge. As on an Enterprise Server, that ends in /api/v3. A
    test may set the public attributes at any time.
    """

    def __init__(self, now: Callable[[], float] = time.time) -> None:
        self._clock = now
        self.skew_s = 0.0
        """How far the fake's clock is ahead of the one that it was given."""
        self.repos: dict[str, FakeRepository] = {}
        """The repositories, by `owner/name` in lower case."""
        self.tokens = {TOKEN}
        """The tokens that are accepted."""
        self.permissions = {permission for permission, _ in ENDPOINTS.values()}
        """What a token may do, such as "issues=read". At first it may do everything."""
        self.remaining = HOURLY_LIMIT
        """How many requests the hourly rate limit allows until `resets_at`."""
        self.resets_at = now() + 3600
        self.poll_interval_s = 0
        """If this is not 0, every answer asks for this pause between polls."""
        self.exchanges: list[Exchange] = []
        self.after_each: Callable[[Exchange], object] = lambda _: None
        """This is called just before each answer is sent, so a test can change things between two requests."""
        self.most_at_once = 0
        """The largest number of API requests that have been in progress at the same time."""
        self.log_status = 200
        """The HTTP status with which logs are served."""
        self.log_host_answers = True
        """If this is false, the logs' host accepts each connection and then says nothing."""
        self._in_progress = 0
        self._blocked_until = 0.0
        self._says_how_long = True
        self._last_write_at = 0.0
        self._failures: list[_PlannedFailure] = []
        self._log_links: dict[str, tuple[bytes, float]] = {}
        """Each log that the API has redirected to and when that link expires, by the link's signature."""
        self._ids = itertools.count(1001)
        self._runners: list[web.ServerRunner] = []

    async def __aenter__(self) -> Self:
        self.api_url = f"{await self._listen(self._serve_api)}/api/v3"
        self.log_url = await self._listen(self._serve_log)
        return self

    async def __aexit__(self, *_: object) -> None:
        for runner in self._runners:
            await runner.cleanup()

    def now(self) -> float:
        return self._clock() + self.skew_s

    def add(self, name: str) -> FakeRepository:
        """Creates an empty repository called `OWNER/NAME`, and returns it."""
        self.repos[name.lower()] = FakeRepository(name, self.now, self._ids)
        return self.repos[name.lower()]

    def rename(self, old: str, new: str) -> None:
        """Renames a repository. The old name then redirects to the new one."""
        self.repos[new.lower()] = self.repos[old.lower()]
        self.repos[new.lower()].rename(new)

    def fail(self, pattern: str, status: int = 500, *, times: float = 1, takes_effect: bool = False) -> None:
        """Answers with `status` the next `times` requests whose `METHOD /path` matches the regular expression.

        With `takes_effect`, the request is carried out all the same, as if only its answer had been lost.
        """
        self._failures.append(_PlannedFailure(pattern, status, times, takes_effect))

    def block(self, seconds: float, *, says_how_long: bool = True) -> None:
        """Refuses every request for a while, as GitHub's secondary rate limit does.

        The answer is 429 with `Retry-After`, or a bare 403 if `says_how_long` is false.
        """
        self._blocked_until = self.now() + seconds
        self._says_how_long = says_how_long

    async def _listen(self, handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> str:
        """Serves `handler` on a free port, and returns its URL."""
        runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=0.1)
        self._runners.append(runner)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def _serve_api(self, request: web.BaseRequest) -> web.Response:
        self._in_progress += 1
        self.most_at_once = max(self.most_at_once, self._in_progress)
        try:
            sent = json.loads(await request.read() or "null")
            await asyncio.sleep(0.001)  # This pause lets `most_at_once` notice requests that were sent together.
        finally:
            self._in_progress -= 1
        path = request.path.removeprefix("/api/v3")
        response = self._refusal(request)
        if response is None:
            response = self._answer_or_fail(request, path, sent)
            if response.status != 304:  # As on GitHub, "not modified" does not count against the rate limit.
                self.remaining -= 1
            if response.status == 201:
                self._last_write_at = self.now()
        limit = {"limit": HOURLY_LIMIT, "remaining": self.remaining, "reset": int(self.resets_at)}
        response.headers.update({f"x-ratelimit-{name}": str(value) for name, value in limit.items()})
        response.headers["Date"] = formatdate(self.now(), usegmt=True)
        if self.poll_interval_s:
            response.headers["x-poll-interval"] = str(self.poll_interval_s)
        body = response.body if isinstance(response.body, bytes) else b""
        exchange = Exchange(request.method, path, dict(request.query), sent, response.status, body, self.now())
        self.exchanges.append(exchange)
        self.after_each(exchange)
        return response

    def _refusal(self, request: web.BaseRequest) -> web.Response | None:
        """Returns the answer to a request that has a bad token or meets a rate limit, or else None."""
        if request.headers.get("Authorization", "").partition(" ")[2] not in self.tokens:
            return _error(401, "Bad credentials")
        now = self.now()
        if now >= int(self.resets_at):
            self.remaining = HOURLY_LIMIT
            self.resets_at = now + 3600
        if self.remaining <= 0:
            return _error(403, "API rate limit exceeded")
        # Two writes within a second set off the secondary rate limit.
        if request.method == "POST" and now - self._last_write_at < 1:
            self.block(60)
        if now < self._blocked_until:
            message = "You have exceeded a secondary rate limit"
            if self._says_how_long:
                return _error(429, message, {"Retry-After": str(int(self._blocked_until - now) + 1)})
            return _error(403, message)
        return None

    def _answer_or_fail(self, request: web.BaseRequest, path: str, sent: Any) -> web.Response:
        for failure in self._failures:
            if failure.times_left and re.search(failure.pattern, f"{request.method} {path}"):
                failure.times_left -= 1
                if failure.takes_effect:
                    self._answer(request, path, sent)
                # The token is in the text so that a test notices if the bridge passes an error's text on.
                return _error(failure.status, f"No luck with {TOKEN}")
        return self._answer(request, path, sent)

    def _answer(self, request: web.BaseRequest, path: str, sent: Any) -> web.Response:
        if path == "/user":
            return _json(request, shapes.profile(OWNER))
        try:
            _, _, owner, name, rest = path.split("/", 4)  # The path is /repos/OWNER/NAME/REST.
            repo = self.repos[f"{owner}/{name}".lower()]
            if repo.name.lower() != f"{owner}/{name}".lower():
                moved = {"Location": str(request.url).replace(f"{owner}/{name}", repo.name, 1)}
                return _error(301 if request.method == "GET" else 307, "Moved Permanently", moved)
            permission, handler = ENDPOINTS[request.method, re.sub(r"\d+", "N", rest)]
            if permission not in self.permissions:
                needs = {"X-Accepted-GitHub-Permissions": permission}
                return _error(403, "Resource not accessible by personal access token", needs)
            result = handler(repo, sent or request.query, *map(int, re.findall(r"\d+", rest)))
            if isinstance(result, LogRedirect):
                return self._redirect_to_log(repo.logs[result.job_id])
        except (LookupError, ValueError):
            return _error(404, "Not Found")
        except InvalidRequest:
            return _error(422, "Validation Failed")
        return _page(request, result) if isinstance(result, PagedItems) else _json(request, result)

    def _redirect_to_log(self, log: bytes) -> web.Response:
        signature = secrets.token_hex(8)
        self._log_links[signature] = log, self.now() + LOG_LINK_LASTS_S
        return web.Response(status=302, headers={"Location": f"{self.log_url}/log?sig={signature}{_ENCODED_SUFFIX}"})

    async def _serve_log(self, request: web.BaseRequest) -> web.Response:
        """Serves a log, unless the link is unknown or has expired, or the client has sent its token along."""
        if not self.log_host_answers:
            await asyncio.Event().wait()
        signature = request.raw_path.partition("sig=")[2].removesuffix(_ENCODED_SUFFIX)
        log, expires_at = self._log_links.get(signature, (b"", 0))
        if "Authorization" in request.headers or self.now() > expires_at:
            return web.Response(status=403)
        return web.Response(status=self.log_status, body=log, content_type="text/plain")


def _error(status: int, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.json_response({"message": message, "documentation_url": shapes.SITE}, status=status, headers=headers)


def _json(request: web.BaseRequest, value: object) -> web.Response:
    """Returns 201 for a POST. For a GET it returns 200 with an ETag, or 304 if the client already has that version."""
    if request.method == "POST":
        return web.json_response(value, status=201)
    text = json.dumps(value)
    tag = {"ETag": f'W/"{hashlib.sha256(text.encode()).hexdigest()}"'}
    if request.headers.get("If-None-Match") == tag["ETag"]:
        return web.Response(status=304, headers=tag)
    return web.json_response(text=text, headers=tag)


def _page(request: web.BaseRequest, listing: PagedItems) -> web.Response:
    """Returns the page that the request asks for, with a link to the next one if there is more."""
    size = min(int(request.query.get("per_page", 30)), 100)
    page = int(request.query.get("page", 1))
    items = listing.items[(page - 1) * size : page * size]
    total = len(listing.items)
    response = _json(request, {"total_count": total, listing.key: items} if listing.key else items)
    if page * size < total:
        response.headers["Link"] = f'<{request.url.update_query(page=page + 1)}>; rel="next"'
    return response
