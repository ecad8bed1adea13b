"""The routes."""

import asyncio
import re
from importlib.resources import files as package_files
from typing import Any

from aiohttp import web

from channelkit import REQUEST_ID_PATTERN, VERDICT_WORD_PATTERN, Core
from channelkit_bridges.fakechat import files, frames, limits, refusal_page
from channelkit_bridges.fakechat.owner import Owner
from channelkit_bridges.fakechat.page_auth import PageAuth
from channelkit_bridges.fakechat.sockets import Sockets
from channelkit_bridges.fakechat.transcript import Transcript
from channelkit_bridges.fakechat.triage import Triage
from channelkit_bridges.http_connections import HttpConnection
from channelkit_bridges.http_server import HttpRefusal

HEALTHY = {"status": "ok", "bridge": "fakechat"}

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "worker-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types fakechat"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# The page never queues a message that matches this JavaScript pattern. It is wider than what the core takes for a
# verdict, since holding back a "no sorry" costs only one tap.
_VERDICT = rf"^\P{{L}}*{VERDICT_WORD_PATTERN}\P{{L}}+{REQUEST_ID_PATTERN}(?!\p{{L}})"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class App:
    def __init__(self, core: Core, bridge: str, auth: PageAuth) -> None:
        self._core = core
        self._bridge = bridge
        self._auth = auth
        self._owner = Owner(core, bridge)
        self.sockets = Sockets(core, self._owner)
        self._triage = Triage(core)
        self._uploading = asyncio.Semaphore(limits.UPLOADS_AT_ONCE)
        # Read once, so that an upgrade cannot put a new page in front of a hub that is still the old one.
        static = package_files(__package__).joinpath("static").iterdir()
        self._static = {file.name: file.read_bytes() for file in static if file.name.rpartition(".")[2] in _TYPES}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        headers = _HEADERS | self._auth.cookie_removal(request)
        try:
            self._auth.check_source(request)
            response = await self._route(request)
        except HttpRefusal as refusal:
            refusal.headers = {**headers, **(refusal.headers or {})}
            if not refusal_page.is_wanted_by(request):
                raise
            response = refusal_page.of(refusal)
        if not response.prepared:
            for name, value in headers.items():
                response.headers.setdefault(name, value)
        return response

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        method, path = "GET" if request.method == "HEAD" else request.method, request.path.split("/")[1:]
        match method, path:
            case "GET", [""]:
                return self._asset("index.html")
            case "GET", ["static", name] if name in self._static and not name.endswith(".html"):
                return self._asset(name)
            case "GET", ["healthz"]:
                return web.json_response(HEALTHY)
            case "GET", ["sign-in"]:
                return web.json_response({"challenge": self._auth.challenge})
            case "POST", ["sign-in"]:
                return web.json_response({**await self._auth.sign_in(request), "about": self._about()})
        self._auth.check_credential(request)
        (connection := HttpConnection.of(request)).protect()
        match method, path:
            case "GET", ["ws"]:
                connection.hold_open()
                return await self.sockets.serve(request, _number(request, "after"))
            case "POST", ["upload"]:
                connection.hold_open()
                async with self._uploading:
                    return await self._upload(request)
            case "GET", ["files", name]:
                connection.hold_open()
                return files.serve(self._core, name)
        await connection.take_turn()
        return web.json_response(await self._data(request, method, path))

    async def _data(self, request: web.BaseRequest, method: str, path: list[str]) -> dict[str, Any]:
        match method, path:
            case "GET", ["history"]:
                return Transcript(self._core).page(_number(request, "before") or None)
            case "GET", ["about"]:
                return self._about()
            case "GET", ["events"] if "ids" in request.query:
                return await self._triage.summaries(request.query["ids"])
            case "GET", ["events"]:
                return await self._triage.search(request.query, _number(request, "limit"))
            case "GET", ["events", event_id]:
                return await self._triage.whole(event_id)
            case "GET", ["audit"]:
                return await self._triage.record(request.query, _number(request, "before"))
            case "POST", ["events", "replay" | "cancel" as verb]:
                action = self._core.replay if verb == "replay" else self._core.cancel
                return await self._triage.change(action, request.query.get("ids", ""))
        raise HttpRefusal(404, "there is no such route or event")

    def _about(self) -> dict[str, Any]:
        sizes = {"fileBytes": limits.FILE_BYTES, "files": limits.MOST_FILES, "text": limits.LONGEST_TEXT}
        return {"bridge": self._bridge, "identity": self._auth.identity, "limits": sizes, "verdict": _VERDICT}

    def _asset(self, name: str) -> web.Response:
        kind = _TYPES[name.rpartition(".")[2]]
        return web.Response(body=self._static[name], content_type=kind, charset="utf-8")

    async def _upload(self, request: web.BaseRequest) -> web.Response:
        upload = await files.read_upload(self._core, request)
        try:
            said = frames.parse({**upload.fields, "type": "msg"})
        except HttpRefusal:
            upload.discard()
            raise
        assert isinstance(said, frames.Say)
        await asyncio.shield(self._owner.say(said, upload))
        return web.Response(status=204)


def _number(request: web.BaseRequest, name: str) -> int | None:
    if (given := request.query.get(name)) is None:
        return None
    if not re.fullmatch(r"[0-9]{1,18}", given):
        raise HttpRefusal(400, f"{name} must be a whole number, 0 or more")
    return int(given)
