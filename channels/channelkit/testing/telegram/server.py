"""The fake's HTTP side."""

import asyncio
import json
from collections import Counter, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from aiohttp import web

from channelkit.clock import Clock
from channelkit.testing.telegram.faults import Fault, Faults, Json, Refusal
from channelkit.testing.telegram.methods import LARGEST_DOCUMENT_BYTES, BotApi
from channelkit.testing.telegram.people import Person
from channelkit.testing.waiting import free_port

if TYPE_CHECKING:
    from channelkit.testing.rig import Rig

TOKEN = "4242424242:Dummy-Token_ofTheFakeBotApi0123456789"
KEPT_REQUESTS = 10_000
_JSON_FIELDS = {
    *("allowed_updates", "commands", "entities", "link_preview_options"),
    *("reaction", "reply_markup", "reply_parameters", "scope"),
}


class FakeTelegram(BotApi):
    """Serves one bot inside `async with`. Give it `rig.clock` for an in-process hub, and nothing for a real one."""

    def __init__(self, clock: Clock | None = None, token: str = TOKEN) -> None:
        super().__init__(clock or Clock(), token)
        self.faults = Faults()
        self.calls: Counter[str] = Counter()
        """Requests by method, failed ones included. `file` counts downloads."""
        self.requests: deque[tuple[str, Json]] = deque(maxlen=KEPT_REQUESTS)
        """The method and fields of the latest ones."""
        self._port = 0

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    async def start(self) -> None:
        """After `stop`, it comes back on the same port with everything that it held."""
        app = web.Application(client_max_size=2 * LARGEST_DOCUMENT_BYTES)
        app.router.add_route("*", "/bot{token}/{method}", self._serve)
        app.router.add_get("/{method:file}/bot{token}/files/{file_id}", self._serve)
        self._port = self._port or free_port()
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

    async def stop(self) -> None:
        await self._runner.cleanup()

    def configure(self, rig: "Rig", *, allow: Sequence[str] = (), approvers: Sequence[str] = ()) -> None:
        """Point the rig's `telegram` bridge here, with the token in its `.env`."""
        rig.configure(telegram={"api_url": self.url, "approvers": list(approvers)})
        (rig.bridge_folder("telegram") / ".env").write_text(f"TELEGRAM_BOT_TOKEN={self.token}\n")
        rig.write_access("telegram", allowFrom=list(allow))

    def person(self, user_id: int, username: str = "") -> Person:
        """Someone who has opened a private chat with the bot."""
        user = {"id": user_id, "is_bot": False, "first_name": "Someone", "username": username or f"user{user_id}"}
        return Person(self, user, self.chat(user_id))

    async def _serve(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        self.calls[method] += 1
        fields = await _fields(request)
        self.requests.append((method, dict(fields)))
        fault = self.faults.take(method)
        if fault is None:
            return await self._answer(request, fields)
        if fault.socket == "hang":
            await asyncio.Event().wait()
        if fault.socket == "drop_answer":
            await self._answer(request, fields)
        if fault.socket and request.transport:
            request.transport.abort()
        return _error(fault)

    async def _answer(self, request: web.Request, fields: Json) -> web.Response:
        path = request.match_info
        if path["token"] != self.token:
            return _error(Fault(401, "Unauthorized"))
        if "file_id" in path:
            return web.Response(body=self.files[path["file_id"]])
        try:
            result = await self.perform(path["method"], fields)
        except Refusal as refusal:
            return _error(refusal.fault)
        return web.json_response({"ok": True, "result": result})


async def _fields(request: web.Request) -> Json:
    if request.content_type == "application/json":
        return dict(await request.json())
    fields: Json = {}
    for name, value in {**request.query, **await request.post()}.items():
        if isinstance(value, web.FileField):
            with value.file:
                fields[name] = (value.filename, value.file.read())
        else:
            fields[name] = json.loads(value) if name in _JSON_FIELDS else value
    return fields


def _error(fault: Fault) -> web.Response:
    body = {"ok": False, "error_code": fault.code, "description": fault.description}
    return web.json_response(body | ({"parameters": fault.parameters} if fault.parameters else {}), status=fault.code)
