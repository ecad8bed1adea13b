"""Serves the fake Telegram Bot API over HTTP. `FakeTelegram` is the class that a test starts and talks to."""

import asyncio
import json
from collections import Counter, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from aiohttp import web

from channelkit.clock import Clock
from channelkit.testing.telegram.faults import Json, TelegramFault, TelegramFaults, TelegramRefusal
from channelkit.testing.telegram.methods import LARGEST_DOCUMENT_BYTES, FakeBotApi
from channelkit.testing.telegram.people import Person
from channelkit.testing.waiting import free_port

if TYPE_CHECKING:
    from channelkit.testing.rig import Rig

TOKEN = "4242424242:Dummy-Token_ofTheFakeBotApi0123456789"
KEPT_REQUESTS = 10_000
# In a form or a query string, these fields hold JSON.
_JSON_FIELDS = {
    *("allowed_updates", "commands", "entities", "link_preview_options"),
    *("reaction", "reply_markup", "reply_parameters", "scope"),
}


class FakeTelegram(FakeBotApi):
    """A fake Telegram server for one bot, which listens on loopback inside `async with`.

    Give it `rig.clock` if the hub runs in the test's process, and no clock if the hub is a process of its own.
    """

    def __init__(self, clock: Clock | None = None, token: str = TOKEN) -> None:
        super().__init__(clock or Clock(), token)
        self.faults = TelegramFaults()
        self.calls: Counter[str] = Counter()
        """How many requests each method has had, including failed ones. The key `file` counts downloads."""
        self.requests: deque[tuple[str, Json]] = deque(maxlen=KEPT_REQUESTS)
        """The method and fields of the latest requests."""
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
        """Starts listening. After `stop`, the server comes back on the same port with all of its state."""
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
        """Points the rig's Telegram bridge at this server, and writes its token, approvers and allowed senders."""
        rig.configure(telegram={"api_url": self.url, "approvers": list(approvers)})
        (rig.bridge_folder("telegram") / ".env").write_text(f"TELEGRAM_BOT_TOKEN={self.token}\n")
        rig.write_access("telegram", allowFrom=list(allow))

    def person(self, user_id: int, username: str = "") -> Person:
        """Returns a person who has a private chat with the bot open."""
        user = {"id": user_id, "is_bot": False, "first_name": "Someone", "username": username or f"user{user_id}"}
        return Person(self, user, self.chat(user_id))

    async def _serve(self, request: web.Request) -> web.Response:
        """Records a request, and answers it unless the test has asked for it to fail."""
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
            return _error(TelegramFault(401, "Unauthorized"))
        if "file_id" in path:
            return web.Response(body=self.files[path["file_id"]])
        try:
            result = await self.perform(path["method"], fields)
        except TelegramRefusal as refusal:
            return _error(refusal.fault)
        return web.json_response({"ok": True, "result": result})


async def _fields(request: web.Request) -> Json:
    """Returns the fields of a request, however they were encoded. An uploaded file becomes its name and content."""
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


def _error(fault: TelegramFault) -> web.Response:
    body = {"ok": False, "error_code": fault.code, "description": fault.description}
    return web.json_response(body | ({"parameters": fault.parameters} if fault.parameters else {}), status=fault.code)
