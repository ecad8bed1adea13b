"""The workspace's HTTP and Socket Mode endpoints, and what its members do."""

import asyncio
import contextlib
import html
import secrets
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Self

from aiohttp import WSMsgType, web

from channelkit.testing.slack.web_api import (
    BOT_USER,
    EVENT_SCOPES,
    SCOPE_OF,
    TEAM,
    Json,
    SlackError,
    WebApi,
    shown_text,
)

BOT_TOKEN = "xoxb-not-a-real-bot-token"
APP_TOKEN = "xapp-not-a-real-app-token"


class FakeSlack:
    """Use it with `async with`. An event that finds no open socket is only in history."""

    def __init__(self, now: Callable[[], float] = time.time) -> None:
        self.workspace = WebApi(now, self.emit)
        self.tokens = {BOT_TOKEN, APP_TOKEN}
        self.scopes = {*SCOPE_OF.values(), *EVENT_SCOPES}
        self.calls: list[tuple[str, Json]] = []
        self.envelopes: list[Json] = []
        """Those that were put on a socket."""
        self.acknowledged: set[str] = set()
        self.connections = 0
        """How many sockets have been opened so far."""
        self.other_sockets = 0
        """How many sockets other programs hold."""
        self.downloads = asyncio.Event()
        """Clear it to make downloads hang."""
        self.downloads.set()
        self.redirects: list[str] = []
        """Where the next requests for a file are sent on to."""
        self.fetched: list[tuple[str, bool]] = []
        """The host of each request for a file, and whether it carried a token."""
        self.history_every_s = 0
        """How often history, and replies, may be asked for. Slack allows some apps one call a minute."""
        self._now = now
        self._asked_at: dict[str, float] = {}
        self.sockets: dict[web.WebSocketResponse, asyncio.Queue[Json]] = {}
        self._transports: list[asyncio.Transport] = []
        self._silent: set[web.WebSocketResponse] = set()
        self._tickets: set[str] = set()
        self._failures: defaultdict[str, list[web.Response | None]] = defaultdict(list)

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/api/{method}", self._api)
        app.router.add_get("/link", self._link)
        app.router.add_get("/files/{id}", self._download)
        app.router.add_get("/signed/{id}", self._download)
        app.router.add_get("/signin", self._sign_in)
        app.router.add_post("/files/{id}", self._upload)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.workspace.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cut()
        await self._runner.cleanup()

    @property
    def api_url(self) -> str:
        return f"{self.workspace.url}/api/"

    def say(self, user: str, text: str, channel: str = "", *, raw: bool = False, **fields: object) -> Json:
        """A member writes, by default in their direct channel. Unless `raw`, `text` is escaped as Slack does it."""
        written = text if raw else html.escape(text, quote=False)
        return self.emit(self.workspace.add(channel or f"D{user[1:]}", {"user": user, "text": written, **fields}))

    def mention(self, user: str, text: str, channel: str = "C1", **fields: object) -> Json:
        """Slack reports a mention twice."""
        event = self.say(user, f"<@{BOT_USER}> {html.escape(text, quote=False)}", channel, raw=True, **fields)
        self.emit({key: value for key, value in event.items() if key != "channel_type"} | {"type": "app_mention"})
        return event

    def edit(self, event: Json, text: str) -> Json:
        changes = {"text": text, "edited": {"user": event["user"], "ts": self.workspace.next_ts()}}
        return self.emit(self.workspace.revise(event["channel"], event["ts"], changes))

    def react(self, user: str, channel: str, ts: str, name: str) -> Json:
        item = {"type": "message", "channel": channel, "ts": ts}
        about = {"item": item, "item_user": self.workspace.find(channel, ts).get("user"), "reaction": name}
        return self.emit({"type": "reaction_added", "user": user, "event_ts": self.workspace.next_ts(), **about})

    def press(self, user: str, channel: str, message: Json, label: str, team: str = TEAM) -> Json:
        """Returns the envelope."""
        row = next(block for block in message["blocks"] if block["type"] == "actions")
        button = next(each for each in row["elements"] if each["text"]["text"] == label)
        payload = {
            "type": "block_actions",
            "user": {"id": user, "username": f"user{user[1:]}", "team_id": team},
            "channel": {"id": channel},
            "message": message,
            "actions": [button],
        }
        return self.deliver("interactive", payload)

    def emit(self, event: Json) -> Json:
        """Send an event in a new envelope, as for a retry too. Returns the event."""
        self.deliver("events_api", {"type": "event_callback", "team_id": TEAM, "event": event})
        return event

    def deliver(self, kind: str, payload: Json) -> Json:
        envelope = {"type": kind, "envelope_id": secrets.token_hex(8), "payload": payload}
        if self.send_frame(envelope):
            self.envelopes.append(envelope)
        return envelope

    def send_frame(self, frame: Json) -> bool:
        if live := [queue for socket, queue in self.sockets.items() if socket not in self._silent]:
            live[-1].put_nowait(frame)
        return bool(live)

    def confirmed(self, event: Json) -> bool:
        carriers = (each["envelope_id"] for each in self.envelopes if each["payload"].get("event") is event)
        return not self.acknowledged.isdisjoint(carriers)

    def all_acknowledged(self) -> bool:
        return all(envelope["envelope_id"] in self.acknowledged for envelope in self.envelopes)

    def sent(self, channel: str) -> list[Json]:
        """The bot's messages, as they stand after any edits."""
        return [each for each in self.workspace.messages[channel] if each.get("user") == BOT_USER]

    def texts(self, channel: str) -> list[str]:
        return list(map(shown_text, self.sent(channel)))

    def fail(self, method: str, error: str = "", *, status: int = 200, retry_after: int = 0, after: int = 0) -> None:
        """Fail one call of a method, or of `link`, once `after` calls have gone through."""
        headers = {"Retry-After": str(retry_after)} if retry_after else {}
        answer = web.Response(text="<html>Sorry</html>", content_type="text/html", status=status, headers=headers)
        if error:
            answer = web.json_response({"ok": False, "error": error}, status=status, headers=headers)
        self._failures[method] += [*[None] * after, answer]

    def go_silent(self) -> None:
        """The open sockets stay open, but carry nothing more, not even a pong."""
        self._silent |= set(self.sockets)

    def cut(self) -> None:
        """Drop the open sockets without a close frame."""
        self.go_silent()
        while self._transports:
            self._transports.pop().abort()

    def _failure(self, method: str) -> web.Response | None:
        return self._failures[method].pop(0) if self._failures[method] else None

    async def _api(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        given = {**request.query, **(await request.json() if is_json else await request.post())}
        self.calls.append((method, given))
        if (failure := self._failure(method)) is not None:
            return failure
        if method in ("conversations.history", "conversations.replies"):
            if (wait_s := self._asked_at.get(method, 0) + self.history_every_s - self._now()) > 0:
                headers = {"Retry-After": str(int(wait_s) + 1)}
                return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
            self._asked_at[method] = self._now()
        try:
            answer = {"ok": True, **self._answer(method, given, request.headers.get("Authorization", ""))}
        except SlackError as error:
            answer = {"ok": False, "error": str(error), "needed": SCOPE_OF.get(method)}
        return web.json_response(answer, headers={"X-OAuth-Scopes": ",".join(sorted(self.scopes))})

    def _answer(self, method: str, given: Json, authorization: str) -> Json:
        if (token := authorization.removeprefix("Bearer ")) not in self.tokens:
            raise SlackError("invalid_auth")
        if token.startswith("xapp-") != (method == "apps.connections.open"):
            raise SlackError("not_allowed_token_type")
        if token.startswith("xapp-"):
            self._tickets.add(ticket := secrets.token_hex(8))
            return {"url": f"{self.workspace.url.replace('http', 'ws')}/link?ticket={ticket}"}
        if method != "auth.test" and SCOPE_OF.get(method) not in self.scopes:
            raise SlackError("missing_scope" if method in SCOPE_OF else "unknown_method")
        return self.workspace.call(method, given)

    async def _link(self, request: web.Request) -> web.StreamResponse:
        if (failure := self._failure("link")) is not None:
            return failure
        if request.query.get("ticket") not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        assert request.transport
        self._transports.append(request.transport)
        self.connections += 1
        frames = self.sockets[socket] = asyncio.Queue()
        frames.put_nowait({"type": "hello", "num_connections": len(self.sockets) + self.other_sockets})
        writing = asyncio.create_task(self._write(socket, frames))
        try:
            async for frame in socket:
                if frame.type == WSMsgType.TEXT:
                    self.acknowledged.add(frame.json()["envelope_id"])
                elif frame.type == WSMsgType.PING and socket not in self._silent:
                    with contextlib.suppress(ConnectionError):
                        await socket.pong(frame.data)
        finally:
            writing.cancel()
            del self.sockets[socket]
        return socket

    async def _write(self, socket: web.WebSocketResponse, frames: asyncio.Queue[Json]) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await socket.send_json(await frames.get())

    async def _download(self, request: web.Request) -> web.Response:
        await self.downloads.wait()
        self.fetched.append((request.url.host or "", "Authorization" in request.headers))
        if self.redirects:
            raise web.HTTPFound(self.redirects.pop(0))
        if request.path.startswith("/files") and request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}":
            raise web.HTTPFound("/signin")
        if (failure := self._failure("download")) is not None:
            return failure
        return web.Response(body=self.workspace.contents[request.match_info["id"]])

    async def _sign_in(self, request: web.Request) -> web.Response:
        return web.Response(text="<html>Sign in</html>", content_type="text/html")

    async def _upload(self, request: web.Request) -> web.Response:
        content = await request.read()
        if (failure := self._failure("upload")) is not None:
            return failure
        self.workspace.contents[request.match_info["id"]] = content
        return web.Response(text=f"OK - {len(content)}")
