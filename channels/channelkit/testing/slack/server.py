"""Serves the fake Slack's Web API, files and Socket Mode connections, and lets a test act as the members.

`FakeSlack` is the class that a test starts and talks to. The messages and files themselves are in its `workspace`. As
in Slack, each event travels over a socket in an envelope, which the bridge is expected to acknowledge.
"""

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
    FakeWorkspace,
    Json,
    SlackError,
    shown_text,
)

BOT_TOKEN = "xoxb-not-a-real-bot-token"
APP_TOKEN = "xapp-not-a-real-app-token"


class FakeSlack:
    """A fake Slack server for one app, which listens on loopback inside `async with`.

    An event that happens while no socket is open is not delivered later. Its message can still be read from history.
    """

    def __init__(self, now: Callable[[], float] = time.time) -> None:
        self.workspace = FakeWorkspace(now, self.emit)
        self.tokens = {BOT_TOKEN, APP_TOKEN}
        """The tokens that are accepted. Remove one to revoke it."""
        self.scopes = {*SCOPE_OF.values(), *EVENT_SCOPES}
        """The scopes that the app has been granted."""
        self.calls: list[tuple[str, Json]] = []
        """The method and arguments of every call of the Web API."""
        self.envelopes: list[Json] = []
        """The envelopes that were sent over a socket."""
        self.acknowledged: set[str] = set()
        """The IDs of the envelopes that the bridge has acknowledged."""
        self.connections = 0
        """How many sockets have been opened so far."""
        self.other_sockets = 0
        """How many sockets other programs are said to hold, in the greeting on each new connection."""
        self.downloads = asyncio.Event()
        """Downloads wait for this event, so a test can clear it to make them hang."""
        self.downloads.set()
        self.redirects: list[str] = []
        """The addresses that the next downloads are redirected to, one for each request."""
        self.fetched: list[tuple[str, bool]] = []
        """The host of each request for a file, and whether it carried a token."""
        self.history_every_s = 0
        """The shortest time between two calls for history, or two for replies. Slack allows some apps one a minute."""
        self._now = now
        self._asked_at: dict[str, float] = {}
        self.sockets: dict[web.WebSocketResponse, asyncio.Queue[Json]] = {}
        """Each open socket, with the queue of frames that wait to be sent on it."""
        self._transports: list[asyncio.Transport] = []
        self._silent: set[web.WebSocketResponse] = set()
        self._tickets: set[str] = set()
        """The single-use tickets in the socket addresses that have been handed out and not used yet."""
        self._failures: defaultdict[str, list[web.Response | None]] = defaultdict(list)

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/api/{method}", self._api)
        app.router.add_get("/link", self._serve_socket)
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
        """Posts a message as a member, by default in their direct channel, and returns the event.

        Unless `raw` is set, the text is escaped as Slack would escape it.
        """
        written = text if raw else html.escape(text, quote=False)
        return self.emit(self.workspace.add(channel or f"D{user[1:]}", {"user": user, "text": written, **fields}))

    def mention(self, user: str, text: str, channel: str = "C1", **fields: object) -> Json:
        """Posts a message that starts by mentioning the bot, and returns its event.

        Like Slack, the fake reports it twice: as a `message` and as an `app_mention`.
        """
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
        """Presses the button with this label on one of the bot's messages, and returns the envelope."""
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
        """Sends an event in a new envelope, and returns the event. Sending the same event again imitates a retry."""
        self.deliver("events_api", {"type": "event_callback", "team_id": TEAM, "event": event})
        return event

    def deliver(self, kind: str, payload: Json) -> Json:
        """Sends a payload in a new envelope if a socket is open, and returns the envelope either way."""
        envelope = {"type": kind, "envelope_id": secrets.token_hex(8), "payload": payload}
        if self.send_frame(envelope):
            self.envelopes.append(envelope)
        return envelope

    def send_frame(self, frame: Json) -> bool:
        """Sends a frame on the newest socket that still works. Returns False if there is none."""
        live = [queue for socket, queue in self.sockets.items() if socket not in self._silent]
        if live:
            live[-1].put_nowait(frame)
        return bool(live)

    def confirmed(self, event: Json) -> bool:
        """Returns whether the bridge has acknowledged any envelope that carried this event."""
        carriers = (each["envelope_id"] for each in self.envelopes if each["payload"].get("event") is event)
        return not self.acknowledged.isdisjoint(carriers)

    def all_acknowledged(self) -> bool:
        return all(envelope["envelope_id"] in self.acknowledged for envelope in self.envelopes)

    def sent(self, channel: str) -> list[Json]:
        """Returns the bot's messages in a channel and its threads, as they stand after any edits."""
        return [each for each in self.workspace.messages[channel] if each.get("user") == BOT_USER]

    def texts(self, channel: str) -> list[str]:
        return list(map(shown_text, self.sent(channel)))

    def fail(self, method: str, error: str = "", *, status: int = 200, retry_after: int = 0, after: int = 0) -> None:
        """Makes one call of a method fail, after letting `after` calls through.

        `method` may also be `link` for opening a socket, `download` or `upload`. With `error`, the answer is Slack's
        JSON with that code. Without, it is an HTML page, as from a proxy.
        """
        headers = {"Retry-After": str(retry_after)} if retry_after else {}
        answer = web.Response(text="<html>Sorry</html>", content_type="text/html", status=status, headers=headers)
        if error:
            answer = web.json_response({"ok": False, "error": error}, status=status, headers=headers)
        self._failures[method] += [None] * after
        self._failures[method].append(answer)

    def go_silent(self) -> None:
        """Leaves the open sockets open, but sends no new frames on them and answers no pings."""
        self._silent |= set(self.sockets)

    def cut(self) -> None:
        """Drops the open sockets without a close frame."""
        self.go_silent()
        while self._transports:
            self._transports.pop().abort()

    def _next_failure(self, method: str) -> web.Response | None:
        """Returns the response that a test has queued for this call, or None if the call should go through."""
        return self._failures[method].pop(0) if self._failures[method] else None

    async def _api(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        arguments = {**request.query, **(await request.json() if is_json else await request.post())}
        self.calls.append((method, arguments))
        failure = self._next_failure(method)
        if failure is not None:
            return failure
        if method in ("conversations.history", "conversations.replies"):
            wait_s = self._asked_at.get(method, 0) + self.history_every_s - self._now()
            if wait_s > 0:
                headers = {"Retry-After": str(int(wait_s) + 1)}
                return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
            self._asked_at[method] = self._now()
        try:
            answer = {"ok": True, **self._answer(method, arguments, request.headers.get("Authorization", ""))}
        except SlackError as error:
            answer = {"ok": False, "error": str(error), "needed": SCOPE_OF.get(method)}
        return web.json_response(answer, headers={"X-OAuth-Scopes": ",".join(sorted(self.scopes))})

    def _answer(self, method: str, arguments: Json, authorization: str) -> Json:
        """Checks the token and its scopes, and returns the method's result. Raises `SlackError` to refuse the call."""
        token = authorization.removeprefix("Bearer ")
        if token not in self.tokens:
            raise SlackError("invalid_auth")
        if token.startswith("xapp-") != (method == "apps.connections.open"):
            raise SlackError("not_allowed_token_type")
        if token.startswith("xapp-"):
            ticket = secrets.token_hex(8)
            self._tickets.add(ticket)
            return {"url": f"{self.workspace.url.replace('http', 'ws')}/link?ticket={ticket}"}
        if method != "auth.test" and SCOPE_OF.get(method) not in self.scopes:
            raise SlackError("missing_scope" if method in SCOPE_OF else "unknown_method")
        return self.workspace.call(method, arguments)

    async def _serve_socket(self, request: web.Request) -> web.StreamResponse:
        """Serves one Socket Mode connection: greets it, sends its frames, and records acknowledgements."""
        failure = self._next_failure("link")
        if failure is not None:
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
        """Serves a file. Under `/files`, a request without the bot token is redirected to the sign-in page."""
        await self.downloads.wait()
        self.fetched.append((request.url.host or "", "Authorization" in request.headers))
        if self.redirects:
            raise web.HTTPFound(self.redirects.pop(0))
        if request.path.startswith("/files") and request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}":
            raise web.HTTPFound("/signin")
        failure = self._next_failure("download")
        if failure is not None:
            return failure
        return web.Response(body=self.workspace.contents[request.match_info["id"]])

    async def _sign_in(self, request: web.Request) -> web.Response:
        return web.Response(text="<html>Sign in</html>", content_type="text/html")

    async def _upload(self, request: web.Request) -> web.Response:
        content = await request.read()
        failure = self._next_failure("upload")
        if failure is not None:
            return failure
        self.workspace.contents[request.match_info["id"]] = content
        return web.Response(text=f"OK - {len(content)}")
