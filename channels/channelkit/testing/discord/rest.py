"""The HTTP routes of the fake Discord: its REST API and its file server.

`FakeDiscord` serves the application that is built here. A test reads the recorded requests through `FakeDiscord.rest`.
"""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote

from aiohttp import web

from channelkit.testing.discord.faults import DiscordFaults
from channelkit.testing.discord.gateway import LOGINS_A_DAY, FakeDiscordGateway
from channelkit.testing.discord.posting import BUCKET_SIZE, DiscordPosting, invalid_field
from channelkit.testing.discord.state import FORUM, TEXT, THREAD, DiscordRefusal, DiscordState, Json

PREFIX = "/api/v10"
LINK_LIFE_S = 86400
ACKNOWLEDGE_WITHIN_S = 3
KEPT_REQUESTS = 10_000
THREAD_STARTER = 21


@dataclass
class Click:
    """Records how the bot responded to a button press."""

    token: str
    deadline: float
    """The event loop's time by which the bot must acknowledge the press."""
    acknowledged: bool = False
    notes: list[Json] = field(default_factory=list)
    """The bodies of the messages with which the bot answered the press."""


def json_response(data: object, status: int = 200) -> web.Response:
    """Returns a JSON response. Its content type names no charset, because discord.py would not parse it otherwise."""
    headers = {"Via": "1.1 google"}
    return web.Response(status=status, body=json.dumps(data).encode(), content_type="application/json", headers=headers)


async def _body(request: web.Request) -> Json | None:
    """Returns a request's JSON, which an upload has in its `payload_json` part, or None if it has none."""
    if request.content_type == "multipart/form-data":
        return dict(json.loads(str((await request.post())["payload_json"])))
    return await request.json() if request.content_type == "application/json" else None


class FakeDiscordRest:
    """Answers and records the bot's HTTP requests, and announces their effects on the gateway."""

    def __init__(
        self, state: DiscordState, gateway: FakeDiscordGateway, posting: DiscordPosting, faults: DiscordFaults
    ) -> None:
        self.cdn_url = ""
        self.announces_buckets = True
        """If true, the answer to a send has rate-limit headers, which a client obeys in real time.

        The limit is enforced either way.
        """
        self.requests: deque[str] = deque(maxlen=KEPT_REQUESTS)
        """The method and path of each of the latest requests."""
        self.received: deque[tuple[str, Json, Json | None]] = deque(maxlen=KEPT_REQUESTS)
        """The method and path, the query and the JSON body of each of the latest requests."""
        self.reactions: list[tuple[str, str]] = []
        """The message ID and the emoji of each reaction that the bot has added."""
        self.clicks: dict[str, Click] = {}
        """The button presses, by their interaction token."""
        self._state = state
        self._gateway = gateway
        self._posting = posting
        self._faults = faults

    def application(self) -> web.Application:
        """Builds the web application, which serves the API, the files and the gateway."""

        @web.middleware
        async def guard(
            request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
        ) -> web.StreamResponse:
            line = f"{request.method} {request.path}"
            self.requests.append(line)
            self.received.append((line, dict(request.query), await _body(request)))
            try:
                self._authenticate(request)
                return await self._faults.apply(request, partial(handler, request))
            except DiscordRefusal as refusal:
                return json_response(refusal.body, refusal.status)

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

    def as_served(self, message: Json) -> Json:
        """Returns a message as the API gives it, with fresh attachment links and with the message that it
        replies to.
        """

        def signed(part: Json) -> Json:
            base = f"{self.cdn_url}/attachments/{message['channel_id']}"
            expiry = int(self._state.now() + LINK_LIFE_S)
            files = [
                {"url": f"{base}/{file['id']}/{quote(file['filename'], safe='')}?ex={expiry:x}", **file}
                for file in part.get("attachments", ())
            ]
            return {**part, "attachments": files}

        shown = signed(message)
        snapshots = message.get("message_snapshots")
        if snapshots:
            shown["message_snapshots"] = [{"message": signed(each["message"])} for each in snapshots]
        elif reference := message.get("message_reference"):
            channel = reference.get("channel_id", message["channel_id"])
            quoted = self._state.messages[channel].get(reference["message_id"])
            shown["referenced_message"] = signed(quoted) if quoted else None
        return shown

    def announce(self, event: str, message: Json) -> None:
        """Sends a message event on the gateway, unless its channel is hidden from the bot.

        The event gets a `guild_id`, which messages from the REST API lack.
        """
        channel = self._state.channels[message["channel_id"]]
        if channel["id"] not in self._state.hidden:
            server = {"guild_id": channel["guild_id"]} if "guild_id" in channel else {}
            self._gateway.dispatch(event, self.as_served(message) | server)

    def open_thread(self, parent: str, on: Json | None, **fields: object) -> str:
        """Creates a thread, and returns its ID.

        A thread that is opened `on` a message takes that message's ID, and starts with a system message that refers to
        it.
        """
        fields |= {"parent_id": parent, "thread_metadata": {"archived": False, "locked": False}}
        thread = self._state.add_channel(THREAD, channel_id=on["id"] if on else "", **fields)
        self._gateway.dispatch("THREAD_CREATE", self._state.channels[thread])
        if on:
            reference = {"type": 0, "message_id": on["id"], "channel_id": parent}
            notice = self._state.add_message(thread, on["author"], "", type=THREAD_STARTER, message_reference=reference)
            self.announce("MESSAGE_CREATE", notice)
        return thread

    def _authenticate(self, request: web.Request) -> None:
        """Refuses an API request without a bot's user agent or token, and any other request that carries a token.

        The routes that answer a button press have their own token in the path, and do not need the bot's.
        """
        if not request.path.startswith(PREFIX):
            if "Authorization" in request.headers:
                raise DiscordRefusal(400, 0, "The token must not be sent to this host")
        elif not request.headers.get("User-Agent", "").startswith("DiscordBot ("):
            raise DiscordRefusal(403, 40333, "internal network error")
        elif "token" not in request.match_info and request.headers.get("Authorization") != f"Bot {self._state.token}":
            raise DiscordRefusal(401, 0, "401: Unauthorized")

    async def _about(self, request: web.Request) -> web.Response:
        """Answers the four requests that describe the bot, its servers, its application and its remaining logins."""
        state = self._state
        logins = {"total": LOGINS_A_DAY, "remaining": LOGINS_A_DAY - self._gateway.logins_today(), "max_concurrency": 1}
        answers = {
            "users/@me": state.bot,
            "users/@me/guilds": [{"id": state.guild, "name": "server"}] if state.in_guild else [],
            "oauth2/applications/@me": state.application,
            "gateway/bot": {"url": self._gateway.url, "shards": 1, "session_start_limit": logins},
        }
        return json_response(answers[request.match_info["what"]])

    async def _open_direct(self, request: web.Request) -> web.Response:
        user = str((await request.json())["recipient_id"])
        if not user.isdecimal():
            raise invalid_field("recipient_id", "Value is not snowflake.")
        return json_response(self._state.channels[self._state.direct(user)])

    async def _threads(self, request: web.Request) -> web.Response:
        """Lists the server's active threads, or one channel's archived threads if the path names a channel."""
        parent = request.match_info.get("channel")
        threads = [each for each in self._state.threads(archived=bool(parent)) if parent in (None, each["parent_id"])]
        return json_response({"threads": threads, "members": [], "has_more": False})

    async def _channel(self, request: web.Request) -> web.Response:
        return json_response(self._state.channel(request.match_info["channel"]))

    async def _typing(self, request: web.Request) -> web.Response:
        self._state.channel(request.match_info["channel"])
        return web.Response(status=204)

    async def _history(self, request: web.Request) -> web.Response:
        channel = self._state.channel(request.match_info["channel"])
        limit = int(request.query.get("limit", 50))
        if not 1 <= limit <= 100:
            raise invalid_field("limit", "Must be between 1 and 100.")
        if channel["type"] == FORUM:
            raise DiscordRefusal(400, 50024, "Cannot execute action on this channel type")
        messages = list(self._state.messages[channel["id"]].values())
        after = request.query.get("after")
        if after:
            messages = [message for message in messages if int(message["id"]) > int(after)][:limit]
        return json_response([self.as_served(message) for message in reversed(messages[-limit:])])

    async def _create(self, request: web.Request) -> web.Response:
        channel = request.match_info["channel"]
        uploads = []
        for part in (await request.post()).values():
            if isinstance(part, web.FileField):
                with part.file:
                    uploads.append((part.filename, part.file.read()))
        message, is_new = self._posting.create(channel, await _body(request) or {}, uploads)
        if is_new:
            self.announce("MESSAGE_CREATE", message)
        response = json_response(self.as_served(message))
        if self.announces_buckets:
            left, reset_s = self._posting.bucket(channel)
            values = {"Bucket": "send", "Limit": BUCKET_SIZE, "Remaining": left, "Reset-After": f"{reset_s:.3f}"}
            response.headers.update({f"X-RateLimit-{name}": str(value) for name, value in values.items()})
        return response

    async def _message(self, request: web.Request) -> web.Response:
        return json_response(
            self.as_served(self._state.message(request.match_info["channel"], request.match_info["message"]))
        )

    async def _edit(self, request: web.Request) -> web.Response:
        message = self._posting.edit(request.match_info["channel"], request.match_info["message"], await request.json())
        self.announce("MESSAGE_UPDATE", message)
        return json_response(self.as_served(message))

    async def _start_thread(self, request: web.Request) -> web.Response:
        parent = request.match_info["channel"]
        name = (await request.json())["name"]
        message = self._state.message(parent, request.match_info["message"])
        if self._state.channels[parent]["type"] != TEXT:
            raise DiscordRefusal(400, 50024, "Cannot execute action on this channel type")
        if message["id"] in self._state.channels:
            raise DiscordRefusal(400, 160004, "A thread has already been created for this message")
        return json_response(self._state.channels[self.open_thread(parent, message, name=name)], 201)

    async def _react(self, request: web.Request) -> web.Response:
        message = self._state.message(request.match_info["channel"], request.match_info["message"])
        emoji = request.match_info["emoji"]
        # An emoji is either Unicode or a custom one in the form `name:id`.
        if emoji.isascii() and not emoji.partition(":")[2].isdecimal():
            raise DiscordRefusal(400, 10014, "Unknown Emoji")
        self.reactions.append((message["id"], emoji))
        return web.Response(status=204)

    async def _acknowledge(self, request: web.Request) -> web.Response:
        click = self.clicks.get(request.match_info["token"])
        body = await request.json()
        if click and click.acknowledged:
            raise DiscordRefusal(400, 40060, "Interaction has already been acknowledged.")
        if not click or asyncio.get_running_loop().time() > click.deadline:
            raise DiscordRefusal(404, 10062, "Unknown interaction")
        click.acknowledged = True
        if "data" in body:
            click.notes.append(body["data"])
        return web.Response(status=204)

    async def _follow_up(self, request: web.Request) -> web.Response:
        """Records a message that the bot sends after it has acknowledged a button press."""
        click = self.clicks.get(request.match_info["token"])
        body = await request.json()
        if not click or not click.acknowledged:
            raise DiscordRefusal(404, 10015, "Unknown Webhook")
        self._posting.check(body)
        click.notes.append(body)
        return json_response({"id": self._state.next_id(), **body})

    async def _file(self, request: web.Request) -> web.Response:
        """Serves an attachment, unless its link has expired."""
        content = self._state.files.get(request.match_info["attachment"])
        if content is None or int(request.query.get("ex", "0"), 16) < self._state.now():
            return web.Response(status=404, text="This content is no longer available.")
        return web.Response(body=content)
