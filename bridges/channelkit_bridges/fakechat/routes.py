"""Answers every HTTP request to the chat page's server.

The bridge gives `PageRoutes.handle` to its HTTP server. This module checks each request's address and credential,
serves the page's static files, and passes the other routes on to the modules that implement them.
"""

import asyncio
import contextlib
import re
import time
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files as package_files
from typing import Any

from aiohttp import web

from channelkit import REQUEST_ID_PATTERN, VERDICT_WORD_PATTERN, Core
from channelkit_bridges.fakechat import files, frames, limits
from channelkit_bridges.fakechat.activity import ActivityRoutes
from channelkit_bridges.fakechat.conversation import ConversationLog
from channelkit_bridges.fakechat.home import HomeRoutes
from channelkit_bridges.fakechat.owner_actions import OwnerActions
from channelkit_bridges.fakechat.page_auth import PageAuth
from channelkit_bridges.fakechat.push_subscriptions import PushSubscriptions
from channelkit_bridges.fakechat.sockets import PageSockets
from channelkit_bridges.http_connections import HttpConnection
from channelkit_bridges.http_server import HttpRefusal

HEALTHY = {"status": "ok", "bridge": "fakechat"}
"""The body of `/healthz`, by which `channelkit doctor` tells this bridge from another program on its port."""

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "worker-src 'self'; manifest-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types fakechat"
)
_DEFAULT_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_CONTENT_TYPES = {
    "html": "text/html; charset=utf-8",
    "css": "text/css; charset=utf-8",
    "js": "text/javascript; charset=utf-8",
    "svg": "image/svg+xml; charset=utf-8",
    "png": "image/png",
    "webmanifest": "application/manifest+json; charset=utf-8",
}
_VERDICT_JS_PATTERN = rf"^\P{{L}}*{VERDICT_WORD_PATTERN}\P{{L}}+(?<id>{REQUEST_ID_PATTERN})(?!\p{{L}})"
"""A JavaScript pattern for what may be a typed answer to a prompt, such as "yes abcde". `static/outbox.js` uses it."""

_NO_SUCH_ROUTE = "there is no such route or event"
_REFUSAL_STYLE = (
    ":root{color-scheme:light dark;background:Canvas}"
    "main{max-width:32rem;margin:15vh auto;padding:1rem;font:1rem/1.5 system-ui,sans-serif;overflow-wrap:anywhere}"
    "h1{font-size:1.3rem}p::first-letter{text-transform:uppercase}"
)
_REFUSAL_STYLE_HASH = b64encode(sha256(_REFUSAL_STYLE.encode()).digest()).decode()
_REFUSAL_POLICY = f"default-src 'none'; style-src 'sha256-{_REFUSAL_STYLE_HASH}'; frame-ancestors 'none'"
_REFUSAL_HTML = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>channelkit</title><style>{style}</style>
<main><h1>channelkit cannot show this</h1><p>{problem}.</p></main></html>"""


class PageRoutes:
    """The request handler of the page's server. The bridge makes a new one each time that it starts to listen."""

    def __init__(self, core: Core, bridge_name: str, auth: PageAuth, subscriptions: PushSubscriptions) -> None:
        self._core = core
        self._bridge_name = bridge_name
        self._auth = auth
        self._actions = OwnerActions(core, bridge_name)
        self.sockets = PageSockets(core, self._actions, auth)
        self._subscriptions = subscriptions
        self._home = HomeRoutes(core)
        self._activity = ActivityRoutes(core)
        self._upload_slots = asyncio.Semaphore(limits.UPLOADS_AT_ONCE)
        # The files are read now, so that after an upgrade a hub that is still running does not serve the new page.
        static = package_files(__package__).joinpath("static").iterdir()
        self._static = {file.name: file.read_bytes() for file in static if _extension(file.name) in _CONTENT_TYPES}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Returns the response, with the security headers added.

        A refusal is returned as an HTML page if the request asks for HTML. Otherwise it is raised, and the server
        sends it as JSON.
        """
        headers = _DEFAULT_HEADERS | self._auth.cookie_removal_headers(request)
        try:
            self._auth.check_host_and_origin(request)
            response = await self._route(request)
        except HttpRefusal as refusal:
            refusal.headers = {**headers, **(refusal.headers or {})}
            if not request.headers.get("Accept", "").startswith("text/html"):
                raise
            response = _refusal_page(refusal)
        if not response.prepared:
            for name, value in headers.items():
                response.headers.setdefault(name, value)
        return response

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        method = "GET" if request.method == "HEAD" else request.method
        path = request.path.split("/")[1:]
        # These routes need no credential.
        match method, path:
            case "GET", [""]:
                return self._static_file("index.html")
            case "GET", ["static", name] if name in self._static and not name.endswith(".html"):
                return self._static_file(name)
            case "GET", ["healthz"]:
                return web.json_response(HEALTHY)
            case "GET", ["sign-in"]:
                return web.json_response({"challenge": self._auth.challenge})
            case "POST", ["sign-in"]:
                return web.json_response({**await self._auth.sign_in(request), "about": await self._about()})

        browser = self._auth.check_credential(request)
        connection = HttpConnection.of(request)
        # The client is now known, so a full server may no longer close this connection to make room for another.
        connection.protect()
        # These routes last as long as the client likes. `hold_open` refuses one if too many are open already.
        match method, path:
            case "GET", ["ws"]:
                connection.hold_open()
                return await self.sockets.serve(request, _query_number(request, "after"), browser)
            case "POST", ["upload"]:
                connection.hold_open()
                async with self._upload_slots:
                    return await self._upload(request)
            case "GET", ["files", name]:
                connection.hold_open()
                return files.serve_file(self._core, name)

        # The remaining routes read the database on the event loop. Taking turns keeps many of them from blocking it.
        await connection.take_turn()
        if path[:1] in (["push"], ["sign-out"]):
            return web.json_response(await self._browser_route(request, method, path, browser))
        if path[:1] in (["events"], ["audit"]):
            return web.json_response(await self._activity_route(request, method, path))
        return web.json_response(await self._other_route(request, method, path))

    async def _browser_route(
        self, request: web.BaseRequest, method: str, path: list[str], browser: str
    ) -> dict[str, Any]:
        """Answers the routes that concern one browser. A shield lets a change finish if the browser disconnects."""
        match method, path:
            case "GET", ["push"]:
                return await asyncio.shield(self._subscriptions.public_key())
            case "POST", ["push"]:
                return await self._subscriptions.subscribe(browser, request)
            case "DELETE", ["push"]:
                return await asyncio.shield(self._subscriptions.remove(browser))
            case "POST", ["sign-out"]:
                await asyncio.shield(asyncio.gather(self._auth.sign_out(browser), self._subscriptions.remove(browser)))
                return {}
        raise HttpRefusal(404, _NO_SUCH_ROUTE)

    async def _activity_route(self, request: web.BaseRequest, method: str, path: list[str]) -> dict[str, Any]:
        query = request.query
        match method, path:
            case "GET", ["events"] if "ids" in query:
                return await self._activity.event_summaries(query["ids"])
            case "GET", ["events"]:
                return await self._activity.search_events(query, _query_number(request, "limit"))
            case "GET", ["events", "older-failures"]:
                return await self._activity.older_failures(query)
            case "GET", ["events", event_id]:
                return await self._activity.event_details(event_id)
            case "POST", ["events", "replay"]:
                return await self._activity.replay(query.get("ids", ""), even_if_not_needed="confirmed" in query)
            case "POST", ["events", "cancel"]:
                return await self._activity.cancel(query.get("ids", ""))
            case "GET", ["audit"]:
                numbers = {name: _query_number(request, name) for name in ("since", "until", "before")}
                return await self._activity.search_audit_record(query, **numbers)
        raise HttpRefusal(404, _NO_SUCH_ROUTE)

    async def _other_route(self, request: web.BaseRequest, method: str, path: list[str]) -> dict[str, Any]:
        match method, path:
            case "GET", ["history"]:
                return ConversationLog(self._core).history_page(_query_number(request, "before") or None)
            case "GET", ["messages"]:
                return await self._activity.search_chat(request.query)
            case "GET", ["about"]:
                return await self._about()
            case "GET", ["summary"]:
                return self._home.summary(_query_number(request, "since"))
            case "GET", ["timelines"]:
                return self._home.timelines()
            case "GET", ["timelines", subject_id]:
                return await self._home.timeline(subject_id)
        raise HttpRefusal(404, _NO_SUCH_ROUTE)

    async def _about(self) -> dict[str, Any]:
        """Returns what the page's script needs to know about this hub."""
        return {
            "bridge": self._bridge_name,
            "identity": self._auth.identity,
            "limits": {"fileBytes": limits.FILE_BYTES, "files": limits.MOST_FILES, "text": limits.LONGEST_TEXT},
            "verdict": _VERDICT_JS_PATTERN,
            "commands": await self._command_names(),
            "zones": _zones_near(self._core.now()),
        }

    async def _command_names(self) -> list[str] | None:
        """Returns the names of the chat commands, or None while an app is loading. Signing in must not wait for it."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.1):
                return [command.name for command in await self._core.commands()]
        return None

    def _static_file(self, name: str) -> web.Response:
        return web.Response(body=self._static[name], headers={"Content-Type": _CONTENT_TYPES[_extension(name)]})

    async def _upload(self, request: web.BaseRequest) -> web.Response:
        """Stores a message that was posted as a form, with any files. The page sends all of its messages this way."""
        form = await files.read_form(self._core, request)
        try:
            message = frames.parse({**form.fields, "type": "msg"})
        except HttpRefusal:
            form.delete_files()
            raise
        assert isinstance(message, frames.MessageFrame)
        # A client that disconnects cancels this handler, which must not leave the message half stored.
        await asyncio.shield(self._actions.send_message(message, form))
        return web.Response(status=204)


def _zones_near(now: float) -> dict[str, int]:
    """Maps the names of this machine's time zone, in summer and in winter, to their offsets from UTC in seconds.

    The hub writes times in that zone. With this, the page can show them in the browser's.
    """
    moments = (time.localtime(now - days * 86400) for days in (180, 90, 0))
    return {moment.tm_zone: moment.tm_gmtoff for moment in moments}


def _extension(file_name: str) -> str:
    return file_name.rpartition(".")[2]


def _query_number(request: web.BaseRequest, name: str) -> int | None:
    """Returns a query parameter as a number, or None if it is absent. Refuses the request if it is anything else."""
    given = request.query.get(name)
    if given is None:
        return None
    if not re.fullmatch(r"[0-9]{1,18}", given):
        raise HttpRefusal(400, f"{name} must be a whole number, 0 or more")
    return int(given)


def _refusal_page(refusal: HttpRefusal) -> web.Response:
    """Returns the refusal as a page for a person in a browser, with text between backticks shown as code.

    The style is inline, because a browser at a refused address would be refused a style sheet too.
    """
    pieces = escape(str(refusal)).split("`")
    problem = "".join(f"<code>{piece}</code>" if index % 2 == 1 else piece for index, piece in enumerate(pieces))
    headers = {**(refusal.headers or {}), "Content-Security-Policy": _REFUSAL_POLICY}
    page = _REFUSAL_HTML.format(style=_REFUSAL_STYLE, problem=problem)
    return web.Response(text=page, status=refusal.status, content_type="text/html", headers=headers)
