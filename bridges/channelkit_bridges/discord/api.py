"""The client for Discord's REST API and file server (CDN), built on discord.py's HTTP client.

The bridge, `setup` and `doctor` make all their requests through it. It turns failures into the core's errors: `Retry`
when another attempt may work, `Rejected` when it cannot, and `BadDiscordToken` when the token is refused.
"""

import asyncio
import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import aiohttp
import discord
from discord.http import HTTPClient, Route
from yarl import URL

from channelkit import ChannelError, Rejected, Retry, Unreachable, capped, proxy_for
from channelkit_bridges.discord.settings import BadDiscordToken, DiscordSettings, Json, read_token

CALL_TIMEOUT_S = 30
SOCKET_CLOSE_TIMEOUT_S = 2
DEFAULT_RATE_LIMIT_S = 60
LARGEST_PAGE = 100  # Discord's documentation gives this limit under "Get Channel Messages".
# This is one of the error codes in the JSON body of a refusal, as are the keys of `_REMEDIES`.
OPENING_DMS_TOO_FAST = 40003
HTTP_TOO_LARGE = 413
_DIRECT_MESSAGE_REMEDY = "the user must share a server with the bot, and allow direct messages from it"
_REMEDIES = {
    10003: "the channel is gone, or the ID is not a channel's",
    40005: "the file is larger than this server allows",
    50001: "invite the bot to the server, and let it view the channel and read its history",
    50007: _DIRECT_MESSAGE_REMEDY,
    50008: "a forum takes messages only inside a post",
    50013: "in this channel, give the bot the permissions in the invite link that `channelkit setup discord` prints",
    50083: "the thread is archived; a new message reopens it",
    50278: _DIRECT_MESSAGE_REMEDY,
    160005: "the thread is locked; a moderator must unlock it",
}


class DiscordApi(HTTPClient):
    """Makes requests as one bot. discord.py keeps within Discord's rate-limit buckets, and the caller retries."""

    me: Json
    """Discord's user object for the bot. `log_in` sets it."""

    def __init__(self, settings: DiscordSettings, env: Mapping[str, str]) -> None:
        self._settings = settings
        self._env = env
        self._bot_token = read_token(env)
        tracing = aiohttp.TraceConfig()
        tracing.on_request_end.append(_raise_if_temporary)
        super().__init__(asyncio.get_running_loop(), proxy=self._proxy(settings.api_url), http_trace=tracing)
        self.revoked = asyncio.Event()
        """This is set when Discord stops accepting the token."""
        self.socket: aiohttp.ClientWebSocketResponse | None = None
        """The gateway socket that was opened last. The gateway reads its close code."""
        # The gateway and the file server get a separate session, because discord.py uses one proxy for every host and
        # reads a whole download into memory.
        self._other_hosts = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())

    async def log_in(self) -> None:
        """Checks the token and sets `me`. This does not count towards Discord's daily limit on gateway logins."""
        self.me = dict(await self.static_login(self._bot_token))

    async def close(self) -> None:
        await self._other_hosts.close()
        await super().close()

    async def request(self, route: Route, **options: Any) -> Any:
        """Sends a request to the configured `api_url`, and returns the parsed answer. An upload has no time
        limit here.
        """
        route.url = self._settings.api_url + route.url.removeprefix(Route.BASE)
        try:
            with translate_network_errors(route.url):
                async with asyncio.timeout(None if options.get("form") else CALL_TIMEOUT_S):
                    answer = await super().request(route, **options)
        except discord.HTTPException as error:
            # A webhook route is authorized by the token in its path, so a 401 there says nothing about the bot's token.
            if error.status == 401 and not route.webhook_token:
                self.revoked.set()
                raise BadDiscordToken from None
            raise _refusal(error) from None
        if answer and isinstance(answer, str):
            raise Retry(f"{URL(route.url).host} did not answer as Discord does; check the network and discord.api_url")
        return answer

    async def call(self, method: str, path: str, options: Json | None = None, /, **parts: str) -> Any:
        """Makes a request and returns the parsed answer. `options` are passed to discord.py, such as `json` or
        `params`.

        `parts` fill the placeholders in `path`. A part whose name ends in `_id` may come from Claude, so it is rejected
        unless it is a Discord ID.
        """
        for name, value in parts.items():
            if name.endswith("_id"):
                _check_id(name, value)
        return await self.request(Route(method, path, metadata=None, **parts), **(options or {}))

    async def message(self, channel: str, message: str) -> Json:
        path = "/channels/{channel_id}/messages/{message_id}"
        raw: Json = await self.call("GET", path, channel_id=channel, message_id=message)
        return raw

    async def messages(self, channel: str, limit: int = LARGEST_PAGE, *, after: int | None = None) -> list[Json]:
        """Returns a channel's latest messages, or the first ones after the ID `after`. The oldest comes first."""
        query = {"limit": limit} | ({} if after is None else {"after": after})
        page = await self.call("GET", "/channels/{channel_id}/messages", {"params": query}, channel_id=channel)
        return sorted(page, key=lambda message: int(message["id"]))

    async def download(self, link: str, target: Path, most_bytes: int) -> None:
        """Saves an attachment to `target`. Raises `Rejected` if it is larger than `most_bytes`.

        Only the path and the signed query of `link` are used, so a message cannot direct the request to another host.
        """
        url = URL(self._settings.cdn + URL(link, encoded=True).raw_path_qs, encoded=True)
        with translate_network_errors(str(url)):
            async with self._other_hosts.get(url, proxy=self._proxy(str(url)), allow_redirects=False) as response:
                if response.status != 200:
                    is_temporary = response.status == 429 or response.status >= 500
                    raise (Retry if is_temporary else Rejected)(f"Discord's file server answered {response.status}")
                with target.open("wb") as file:
                    async for chunk in capped(response.content.iter_any(), most_bytes):
                        file.write(chunk)

    async def ws_connect(self, url: str, *, compress: int = 0) -> aiohttp.ClientWebSocketResponse:
        """Opens the gateway socket. discord.py calls this when it connects."""
        self.socket = await self._other_hosts.ws_connect(
            url,
            proxy=self._proxy(url),
            headers={"User-Agent": self.user_agent},
            timeout=aiohttp.ClientWSTimeout(ws_close=SOCKET_CLOSE_TIMEOUT_S),
            autoclose=False,
            # A large server's description arrives as one message of many megabytes, so there is no size limit.
            max_msg_size=0,
        )
        return self.socket

    def _proxy(self, url: str) -> str | None:
        return proxy_for(url, self._env, http_only=True)


def _check_id(name: str, value: str) -> None:
    if not (value.isascii() and value.isdecimal() and len(value) <= 20):
        raise Rejected(f"{name}: {value[:40]!r} is not a Discord ID, which is a number")


def translate_network_errors(url: str) -> contextlib.AbstractContextManager[None]:
    """Returns a context manager that turns network errors into `Unreachable`, naming only the host of `url`."""
    return Unreachable.on_network_error(f"cannot reach {URL(url).host}")


async def _raise_if_temporary(_session: object, _context: object, ended: aiohttp.TraceRequestEndParams) -> None:
    """Raises `Retry` for a 429 or 5xx response. aiohttp calls this as a trace hook, before discord.py sees the
    response.

    Otherwise discord.py would sleep and repeat the request itself, and the hub's outbox could neither see that wait nor
    save it.
    """
    response = ended.response
    if response.status != 429 and response.status < 500:
        return
    async with response:
        if response.status != 429:
            raise Retry(f"Discord answered {response.status}")
        try:
            body = await response.json()
            wait_s = float(body["retry_after"])
            everywhere = bool(body.get("global"))
        except (aiohttp.ContentTypeError, ValueError, KeyError):
            # When the whole IP address is banned, the answer is a web page from Cloudflare.
            header = response.headers.get("Retry-After", "")
            wait_s = float(header) if header.isdecimal() else DEFAULT_RATE_LIMIT_S
            everywhere = True
    raise Retry("Discord's rate limit has been reached", wait_s, everywhere=everywhere)


def _refusal(error: discord.HTTPException) -> ChannelError:
    """Returns the core's error for a request that was refused, with a remedy if one is known."""
    text = f"Discord answered {error.status}: {' '.join(error.text[:300].split())} (code {error.code})"
    if error.code == OPENING_DMS_TOO_FAST:
        return Retry(text, DEFAULT_RATE_LIMIT_S)
    # Discord sends its refusals as JSON. Any other page comes from a proxy or Cloudflare, and does not show that the
    # request itself is wrong.
    if error.status != HTTP_TOO_LARGE and "json" not in error.response.headers.get("Content-Type", ""):
        return Retry(
            f"HTTP {error.status} came from something other than Discord; check the network and discord.api_url"
        )
    return Rejected(f"{text}; {_REMEDIES[error.code]}" if error.code in _REMEDIES else text)
