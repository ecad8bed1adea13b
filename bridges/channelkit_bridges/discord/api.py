"""Discord's REST API and CDN through discord.py, with every failure as one of the core's errors."""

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
from channelkit_bridges.discord.settings import BadToken, DiscordSettings, Json, read_token

CALL_TIMEOUT_S = 30
SOCKET_CLOSE_TIMEOUT_S = 2
DEFAULT_RATE_LIMIT_S = 60
LARGEST_PAGE = 100  # Get Channel Messages, in Discord's documentation
OPENING_DMS_TOO_FAST = 40003
TOO_LARGE = 413
_NO_DM = "the user must share a server with the bot, and allow direct messages from it"
_REMEDIES = {
    10003: "the channel is gone, or the ID is not a channel's",
    40005: "the file is larger than this server allows",
    50001: "invite the bot to the server, and let it view the channel and read its history",
    50007: _NO_DM,
    50008: "a forum takes messages only inside a post",
    50013: "give the bot the permissions of the invite link that `channelkit setup discord` prints, in this channel",
    50083: "the thread is archived; a new message reopens it",
    50278: _NO_DM,
    160005: "the thread is locked; a moderator must unlock it",
}


class Api(HTTPClient):
    """The library keeps to the rate-limit buckets. Retrying is left to the caller."""

    me: Json
    """The bot's user, after `log_in`."""

    def __init__(self, settings: DiscordSettings, env: Mapping[str, str]) -> None:
        self._settings, self._env, self._bot_token = settings, env, read_token(env)
        tracing = aiohttp.TraceConfig()
        tracing.on_request_end.append(_raise_if_temporary)
        super().__init__(asyncio.get_running_loop(), proxy=self._proxy(settings.api_url), http_trace=tracing)
        self.revoked = asyncio.Event()
        self.socket: aiohttp.ClientWebSocketResponse | None = None
        """The latest gateway socket."""
        # The library has one proxy for every host, and reads a download into memory.
        self._other_hosts = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())

    async def log_in(self) -> None:
        """Checks the token. This is not a gateway login, and does not count as one."""
        self.me = dict(await self.static_login(self._bot_token))

    async def close(self) -> None:
        await self._other_hosts.close()
        await super().close()

    async def request(self, route: Route, **options: Any) -> Any:
        route.url = self._settings.api_url + route.url.removeprefix(Route.BASE)
        try:
            with reaching(route.url):
                async with asyncio.timeout(None if options.get("form") else CALL_TIMEOUT_S):
                    answer = await super().request(route, **options)
        except discord.HTTPException as error:
            if error.status == 401 and not route.webhook_token:
                self.revoked.set()
                raise BadToken from None
            raise _refusal(error) from None
        if answer and isinstance(answer, str):
            raise Retry(f"{URL(route.url).host} did not answer as Discord does; check the network and discord.api_url")
        return answer

    async def call(self, method: str, path: str, options: Json | None = None, /, **parts: str) -> Any:
        """`parts` fill in `path`. Those named `…_id` may come from Claude, and must be IDs."""
        for name, value in parts.items():
            if name.endswith("_id"):
                _check_id(name, value)
        return await self.request(Route(method, path, metadata=None, **parts), **(options or {}))

    async def message(self, channel: str, message: str) -> Json:
        path = "/channels/{channel_id}/messages/{message_id}"
        raw: Json = await self.call("GET", path, channel_id=channel, message_id=message)
        return raw

    async def messages(self, channel: str, limit: int = LARGEST_PAGE, *, after: int | None = None) -> list[Json]:
        """Oldest first: the latest ones, or the first ones past `after`."""
        query = {"limit": limit} | ({} if after is None else {"after": after})
        page = await self.call("GET", "/channels/{channel_id}/messages", {"params": query}, channel_id=channel)
        return sorted(page, key=lambda message: int(message["id"]))

    async def download(self, link: str, target: Path, most_bytes: int) -> None:
        """Only the link's path and signature are used, so a message cannot send us to another host."""
        url = URL(self._settings.cdn + URL(link, encoded=True).raw_path_qs, encoded=True)
        with reaching(str(url)):
            async with self._other_hosts.get(url, proxy=self._proxy(str(url)), allow_redirects=False) as response:
                if response.status != 200:
                    is_temporary = response.status == 429 or response.status >= 500
                    raise (Retry if is_temporary else Rejected)(f"Discord's file server answered {response.status}")
                with target.open("wb") as file:
                    async for chunk in capped(response.content.iter_any(), most_bytes):
                        file.write(chunk)

    async def ws_connect(self, url: str, *, compress: int = 0) -> aiohttp.ClientWebSocketResponse:
        self.socket = await self._other_hosts.ws_connect(
            url,
            proxy=self._proxy(url),
            headers={"User-Agent": self.user_agent},
            timeout=aiohttp.ClientWSTimeout(ws_close=SOCKET_CLOSE_TIMEOUT_S),
            autoclose=False,
            max_msg_size=0,  # A large server describes itself in one message of many megabytes.
        )
        return self.socket

    def _proxy(self, url: str) -> str | None:
        return proxy_for(url, self._env, http_only=True)


def _check_id(name: str, value: str) -> None:
    if not (value.isascii() and value.isdecimal() and len(value) <= 20):
        raise Rejected(f"{name}: {value[:40]!r} is not a Discord ID, which is a number")


def reaching(url: str) -> contextlib.AbstractContextManager[None]:
    return Unreachable.on_network_error(f"cannot reach {URL(url).host}")


async def _raise_if_temporary(_session: object, _context: object, ended: aiohttp.TraceRequestEndParams) -> None:
    """Pre-empts the library, which would sleep and repeat the request where the outbox can neither see nor save it."""
    response = ended.response
    if response.status != 429 and response.status < 500:
        return
    async with response:
        if response.status != 429:
            raise Retry(f"Discord answered {response.status}")
        try:
            body = await response.json()
            wait_s, everywhere = float(body["retry_after"]), bool(body.get("global"))
        except (aiohttp.ContentTypeError, ValueError, KeyError):
            # A ban of the whole IP address comes from Cloudflare, as a web page.
            header = response.headers.get("Retry-After", "")
            wait_s, everywhere = float(header) if header.isdecimal() else DEFAULT_RATE_LIMIT_S, True
    raise Retry("Discord's rate limit is reached", wait_s, everywhere=everywhere)


def _refusal(error: discord.HTTPException) -> ChannelError:
    said = f"Discord answered {error.status}: {' '.join(error.text[:300].split())} (code {error.code})"
    if error.code == OPENING_DMS_TOO_FAST:
        return Retry(said, DEFAULT_RATE_LIMIT_S)
    # Discord's own refusals are JSON. A page from a proxy or Cloudflare says nothing of the channel.
    if error.status != TOO_LARGE and "json" not in error.response.headers.get("Content-Type", ""):
        return Retry(
            f"HTTP {error.status} came from something other than Discord; check the network and discord.api_url"
        )
    return Rejected(f"{said}; {_REMEDIES[error.code]}" if error.code in _REMEDIES else said)
