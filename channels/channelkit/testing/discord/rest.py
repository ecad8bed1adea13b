"""The REST API and the file server."""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote

from aiohttp import web

from channelkit.testing.discord.faults import Faults
from channelkit.testing.discord.gateway import LOGINS_A_DAY, Gateway
from channelkit.testing.discord.posting import BUCKET_SIZE, Posting, invalid
from channelkit.testing.discord.world import FORUM, TEXT, THREAD, Json, Refusal, World

PREFIX = "/api/v10"
LINK_LIFE_S = 86400
ACKNOWLEDGE_WITHIN_S = 3
KEPT_REQUESTS = 10_000
THREAD_STARTER = 21


@dataclass
class Click:
    """What became of a button press."""

    token: str
    deadline: float
    acknowledged: bool = False
    notes: list[Json] = field(default_factory=list)
    """The messages that answered it."""


def answer(data: object, status: int = 200) -> web.Response:
    """discord.py reads JSON only if the content type names no charset."""
    headers = {"Via": "1.1 google"}
    return web.Response(status=status, body=json.dumps(data).encode(), content_type="application/json", headers=headers)


async def _body(request: web.Request) -> Json | None:
    if request.content_type == "multipart/form-data":
        return dict(json.loads(str((await request.post())["payload_json"])))
    return await request.json() if request.content_type == "application/json" else None


class Rest:
    def __init__(self, world: World, gateway: Gateway, posting: Posting, faults: Faults) -> None:
        self.cdn_url = ""
        self.announces_buckets = True
        """Whether answers have rate-limit headers, which a client obeys in real time. The limit holds either way."""
        self.requests: deque[str] = deque(maxlen=KEPT_REQUESTS)
        """Method and path of the latest requests."""
        self.received: deque[tuple[str, Json, Json | None]] = deque(maxlen=KEPT_REQUESTS)
        """The same, each with its query and its body."""
        self.reactions: list[tuple[str, str]] = []
        """Message ID and emoji, for each of the bot's reactions."""
        self.clicks: dict[str, Click] = {}
        self._world, self._gateway, self._posting, self._faults = world, gateway, posting, faults

    def application(self) -> web.Application:
        @web.middleware
        async def guard(
            request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
        ) -> web.StreamResponse:
            self.requests.append(line := f"{request.method} {request.path}")
            self.received.append((line, dict(request.query), await _body(request)))
            try:
                self._authenticate(request)
                return await self._faults.apply(request, partial(handler, request))
            except Refusal as refusal:
                return answer(refusal.body, refusal.status)

        app = web.Application(middlewares=[guard], client_max_size=25 << 20)
        channel = "/channels/{channel}"
        message = f"{channel}/messages/{{message}}"
        for method, path, handler in (
            ("GET", "/{what:users/@me|users/@me/guilds|oauth2/applications/@me|gateway/bot}", self._about),
            ("POST", "/users/@me/channels", self._open_direct),
            ("GET", "/guilds/{guild}/threads/active", self._threads),
            ("GET", f"{channel}/threads/archived/public", self._threads),
            ("GET", channel, self._channel),
            ("POST", f"{channel}/typing", self._typing),
            ("GET", f"{channel}/messages", self._history),
            ("POST", f"{channel}/messages", self._create),
            ("GET", message, self._message),
            ("PATCH", message, self._edit),
            ("POST", f"{message}/threads", self._start_thread),
            ("PUT", f"{message}/reactions/{{emoji}}/@me", self._react),
            ("POST", "/interactions/{id}/{token}/callback", self._acknowledge),
            ("POST", "/webhooks/{id}/{token}", self._follow_up),
        ):
            app.router.add_route(method, PREFIX + path, handler)
        app.router.add_get("/attachments/{channel}/{attachment}/{name}", self._file)
        app.router.add_get("/", self._gateway.handle)
        return app

    def public(self, message: Json) -> Json:
        """A message as the API gives it: with fresh links, and with the message that it answers."""

        def signed(part: Json) -> Json:
            base, expiry = f"{self.cdn_url}/attachments/{message['channel_id']}", int(self._world.now() + LINK_LIFE_S)
            files = [
                {"url": f"{base}/{file['id']}/{quote(file['filename'], safe='')}?ex={expiry:x}", **file}
                for file in part.get("attachments", ())
            ]
            return {**part, "attachments": files}

        shown = signed(message)
        if snapshots := message.get("message_snapshots"):
            shown["message_snapshots"] = [{"message": signed(each["message"])} for each in snapshots]
        elif reference := message.get("message_reference"):
            quoted = self._world.messages[reference.get("channel_id", message["channel_id"])].get(
                reference["message_id"]
            )
            shown["referenced_message"] = quoted and signed(quoted)
        return shown

    def announce(self, event: str, message: Json) -> None:
        """Only on the gateway does a message name its server."""
        channel = self._world.channels[message["channel_id"]]
        if channel["id"] not in self._world.hidden:
            server = {"guild_id": channel["guild_id"]} if "guild_id" in channel else {}
            self._gateway.dispatch(event, self.public(message) | server)

    def open_thread(self, parent: str, on: Json | None, **fields: object) -> str:
        """One that is opened on a message takes its ID, and starts with a notice that refers to it."""
        fields |= {"parent_id": parent, "thread_metadata": {"archived": False, "locked": False}}
        thread = self._world.add_channel(THREAD, channel_id=on["id"] if on else "", **fields)
        self._gateway.dispatch("THREAD_CREATE", self._world.channels[thread])
        if on:
            reference = {"type": 0, "message_id": on["id"], "channel_id": parent}
            notice = self._world.add_message(thread, on["author"], "", type=THREAD_STARTER, message_reference=reference)
            self.announce("MESSAGE_CREATE", notice)
        return thread

    def _authenticate(self, request: web.Request) -> None:
        if not request.path.startswith(PREFIX):
            if "Authorization" in request.headers:
                raise Refusal(400, 0, "The token must not be sent to this host")
        elif not request.headers.get("User-Agent", "").startswith("DiscordBot ("):
            raise Refusal(403, 40333, "internal network error")
        elif "token" not in request.match_info and request.headers.get("Authorization") != f"Bot {self._world.token}":
            raise Refusal(401, 0, "401: Unauthorized")

    async def _about(self, request: web.Request) -> web.Response:
        world = self._world
        logins = {"total": LOGINS_A_DAY, "remaining": LOGINS_A_DAY - self._gateway.logins_today(), "max_concurrency": 1}
        answers = {
            "users/@me": world.bot,
            "users/@me/guilds": [{"id": world.guild, "name": "server"}] if world.in_guild else [],
            "oauth2/applications/@me": world.application,
            "gateway/bot": {"url": self._gateway.url, "shards": 1, "session_start_limit": logins},
        }
        return answer(answers[request.match_info["what"]])

    async def _open_direct(self, request: web.Request) -> web.Response:
        if not (user := str((await request.json())["recipient_id"])).isdecimal():
            raise invalid("recipient_id", "Value is not snowflake.")
        return answer(self._world.channels[self._world.direct(user)])

    async def _threads(self, request: web.Request) -> web.Response:
        parent = request.match_info.get("channel")
        threads = [each for each in self._world.threads(archived=bool(parent)) if parent in (None, each["parent_id"])]
        return answer({"threads": threads, "members": [], "has_more": False})

    async def _channel(self, request: web.Request) -> web.Response:
        return answer(self._world.channel(request.match_info["channel"]))

    async def _typing(self, request: web.Request) -> web.Response:
        self._world.channel(request.match_info["channel"])
        return web.Response(status=204)

    async def _history(self, request: web.Request) -> web.Response:
        channel, limit = self._world.channel(request.match_info["channel"]), int(request.query.get("limit", 50))
        if not 1 <= limit <= 100:
            raise invalid("limit", "Must be between 1 and 100.")
        if channel["type"] == FORUM:
            raise Refusal(400, 50024, "Cannot execute action on this channel type")
        messages = list(self._world.messages[channel["id"]].values())
        if after := request.query.get("after"):
            messages = [message for message in messages if int(message["id"]) > int(after)][:limit]
        return answer([self.public(message) for message in reversed(messages[-limit:])])

    async def _create(self, request: web.Request) -> web.Response:
        channel, uploads = request.match_info["channel"], []
        for part in (await request.post()).values():
            if isinstance(part, web.FileField):
                with part.file:
                    uploads.append((part.filename, part.file.read()))
        message, is_new = self._posting.create(channel, await _body(request) or {}, uploads)
        if is_new:
            self.announce("MESSAGE_CREATE", message)
        response = answer(self.public(message))
        if self.announces_buckets:
            left, reset_s = self._posting.bucket(channel)
            values = {"Bucket": "send", "Limit": BUCKET_SIZE, "Remaining": left, "Reset-After": f"{reset_s:.3f}"}
            response.headers.update({f"X-RateLimit-{name}": str(value) for name, value in values.items()})
        return response

    async def _message(self, request: web.Request) -> web.Response:
        return answer(self.public(self._world.message(request.match_info["channel"], request.match_info["message"])))

    async def _edit(self, request: web.Request) -> web.Response:
        message = self._posting.edit(request.match_info["channel"], request.match_info["message"], await request.json())
        self.announce("MESSAGE_UPDATE", message)
        return answer(self.public(message))

    async def _start_thread(self, request: web.Request) -> web.Response:
        parent, name = request.match_info["channel"], (await request.json())["name"]
        message = self._world.message(parent, request.match_info["message"])
        if self._world.channels[parent]["type"] != TEXT:
            raise Refusal(400, 50024, "Cannot execute action on this channel type")
        if message["id"] in self._world.channels:
            raise Refusal(400, 160004, "A thread has already been created for this message")
        return answer(self._world.channels[self.open_thread(parent, message, name=name)], 201)

    async def _react(self, request: web.Request) -> web.Response:
        message = self._world.message(request.match_info["channel"], request.match_info["message"])
        if (emoji := request.match_info["emoji"]).isascii() and not emoji.partition(":")[2].isdecimal():
            raise Refusal(400, 10014, "Unknown Emoji")
        self.reactions.append((message["id"], emoji))
        return web.Response(status=204)

    async def _acknowledge(self, request: web.Request) -> web.Response:
        click, body = self.clicks.get(request.match_info["token"]), await request.json()
        if click and click.acknowledged:
            raise Refusal(400, 40060, "Interaction has already been acknowledged.")
        if not click or asyncio.get_running_loop().time() > click.deadline:
            raise Refusal(404, 10062, "Unknown interaction")
        click.acknowledged = True
        if "data" in body:
            click.notes.append(body["data"])
        return web.Response(status=204)

    async def _follow_up(self, request: web.Request) -> web.Response:
        click, body = self.clicks.get(request.match_info["token"]), await request.json()
        if not click or not click.acknowledged:
            raise Refusal(404, 10015, "Unknown Webhook")
        self._posting.check(body)
        click.notes.append(body)
        return answer({"id": self._world.next_id(), **body})

    async def _file(self, request: web.Request) -> web.Response:
        content = self._world.files.get(request.match_info["attachment"])
        if content is None or int(request.query.get("ex", "0"), 16) < self._world.now():
            return web.Response(status=404, text="This content is no longer available.")
        return web.Response(body=content)
