"""The HTTP side: tokens, permissions, rate limits, pages, ETags, and the host that logs are redirected to."""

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
from channelkit.testing.github.endpoints import ENDPOINTS, Invalid, Listing, Log
from channelkit.testing.github.repository import OWNER, Repository

TOKEN = "github_pat_not_a_real_token"
HOURLY_LIMIT = 5000
LINK_LASTS_S = 60


@dataclass(frozen=True, slots=True)
class Exchange:
    method: str
    path: str
    query: Mapping[str, str]
    sent: Any
    status: int
    answer: bytes
    at: float


@dataclass(slots=True)
class _Fault:
    pattern: str
    status: int
    times: float
    takes_effect: bool


class FakeGitHub:
    """Use it with `async with`. Like an Enterprise Server's, its API is under a path."""

    def __init__(self, now: Callable[[], float] = time.time) -> None:
        self._clock = now
        self.skew_s = 0.0
        """How far its clock is ahead."""
        self.repos: dict[str, Repository] = {}
        self.tokens = {TOKEN}
        self.permissions = {permission for permission, _ in ENDPOINTS.values()}
        self.remaining, self.resets_at = HOURLY_LIMIT, now() + 3600
        self.poll_interval_s = 0
        self.exchanges: list[Exchange] = []
        self.after_each: Callable[[Exchange], object] = lambda _: None
        self.most_at_once = 0
        self.log_status = 200
        self._at_once = 0
        self._blocked_until, self._says_how_long = 0.0, True
        self._last_write = 0.0
        self._faults: list[_Fault] = []
        self._links: dict[str, tuple[bytes, float]] = {}
        self._ids = itertools.count(1001)
        self._runners: list[web.ServerRunner] = []

    async def __aenter__(self) -> Self:
        self.api_url = f"{await self._listen(self._api)}/api/v3"
        self.log_url = await self._listen(self._download)
        return self

    async def __aexit__(self, *_: object) -> None:
        for runner in self._runners:
            await runner.cleanup()

    def now(self) -> float:
        return self._clock() + self.skew_s

    def add(self, name: str) -> Repository:
        self.repos[name.lower()] = Repository(name, self.now, self._ids)
        return self.repos[name.lower()]

    def rename(self, old: str, new: str) -> None:
        """The old name redirects from then on. Runs that exist keep it."""
        self.repos[new.lower()] = self.repos[old.lower()]
        self.repos[new.lower()].name = new

    def fail(self, pattern: str, status: int = 500, *, times: float = 1, takes_effect: bool = False) -> None:
        """Fail requests whose `METHOD /path` matches. With `takes_effect`, only the answer is lost."""
        self._faults.append(_Fault(pattern, status, times, takes_effect))

    def block(self, seconds: float, *, says_how_long: bool = True) -> None:
        """The secondary rate limit."""
        self._blocked_until, self._says_how_long = self.now() + seconds, says_how_long

    async def _listen(self, handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> str:
        self._runners.append(runner := web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=0.1))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def _api(self, request: web.BaseRequest) -> web.Response:
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            sent = json.loads(await request.read() or "null")
            await asyncio.sleep(0.001)  # So that requests which overlap are seen to.
        finally:
            self._at_once -= 1
        path = request.path.removeprefix("/api/v3")
        if not (response := self._refusal(request)):
            response = self._with_faults(request, path, sent)
            self.remaining -= response.status != 304
            self._last_write = self.now() if response.status == 201 else self._last_write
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
        if request.headers.get("Authorization", "").partition(" ")[2] not in self.tokens:
            return _error(401, "Bad credentials")
        if (now := self.now()) >= int(self.resets_at):
            self.remaining, self.resets_at = HOURLY_LIMIT, now + 3600
        if self.remaining <= 0:
            return _error(403, "API rate limit exceeded")
        if request.method == "POST" and now - self._last_write < 1:
            self.block(60)
        if now < self._blocked_until:
            wait = {"Retry-After": str(int(self._blocked_until - now) + 1)} if self._says_how_long else {}
            return _error(429 if wait else 403, "You have exceeded a secondary rate limit", wait)
        return None

    def _with_faults(self, request: web.BaseRequest, path: str, sent: Any) -> web.Response:
        for fault in self._faults:
            if fault.times and re.search(fault.pattern, f"{request.method} {path}"):
                fault.times -= 1
                if fault.takes_effect:
                    self._answer(request, path, sent)
                return _error(fault.status, f"No luck with {TOKEN}")
        return self._answer(request, path, sent)

    def _answer(self, request: web.BaseRequest, path: str, sent: Any) -> web.Response:
        if path == "/user":
            return _json(request, shapes.profile(OWNER))
        try:
            _, _, owner, name, rest = path.split("/", 4)
            repo = self.repos[f"{owner}/{name}".lower()]
            if repo.name.lower() != f"{owner}/{name}".lower():
                moved = {"Location": str(request.url).replace(f"{owner}/{name}", repo.name, 1)}
                return _error(301 if request.method == "GET" else 307, "Moved Permanently", moved)
            permission, handler = ENDPOINTS[request.method, re.sub(r"\d+", "N", rest)]
            if permission not in self.permissions:
                needs = {"X-Accepted-GitHub-Permissions": permission}
                return _error(403, "Resource not accessible by personal access token", needs)
            value = handler(repo, sent or request.query, *map(int, re.findall(r"\d+", rest)))
            if isinstance(value, Log):
                self._links[ticket := secrets.token_hex(8)] = repo.logs[value.job], self.now() + LINK_LASTS_S
                return web.Response(status=302, headers={"Location": f"{self.log_url}/log?sig={ticket}%2F%3A"})
        except (LookupError, ValueError):
            return _error(404, "Not Found")
        except Invalid:
            return _error(422, "Validation Failed")
        return _page(request, value) if isinstance(value, Listing) else _json(request, value)

    async def _download(self, request: web.BaseRequest) -> web.Response:
        # A signature does not survive being encoded in another way.
        log, expires_at = self._links.get(request.raw_path.partition("sig=")[2].removesuffix("%2F%3A"), (b"", 0))
        if "Authorization" in request.headers or self.now() > expires_at:
            return web.Response(status=403)
        return web.Response(status=self.log_status, body=log, content_type="text/plain")


def _error(status: int, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.json_response({"message": message, "documentation_url": shapes.SITE}, status=status, headers=headers)


def _json(request: web.BaseRequest, value: object) -> web.Response:
    if request.method == "POST":
        return web.json_response(value, status=201)
    text = json.dumps(value)
    tag = {"ETag": f'W/"{hashlib.sha256(text.encode()).hexdigest()}"'}
    if request.headers.get("If-None-Match") == tag["ETag"]:
        return web.Response(status=304, headers=tag)
    return web.json_response(text=text, headers=tag)


def _page(request: web.BaseRequest, listing: Listing) -> web.Response:
    size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
    items, total = listing.items[(page - 1) * size : page * size], len(listing.items)
    response = _json(request, {"total_count": total, listing.key: items} if listing.key else items)
    if page * size < total:
        response.headers["Link"] = f'<{request.url.update_query(page=page + 1)}>; rel="next"'
    return response
