"""The gateway connection. discord.py speaks the protocol; when to reconnect, and how, is decided here.

`discord.Client.connect` is not used: it reconnects without a pause after most closes, logs in as often as it is told
to, and runs each event in a task of its own, which loses their order.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn

import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from channelkit import Core, Misconfigured, Reconnection, Retry, Unavailable
from channelkit_bridges.discord.api import Api, reaching
from channelkit_bridges.discord.logins import SPACING_S, Logins, explain_wait
from channelkit_bridges.discord.settings import INTENT_REMEDY, BadToken, Json

EVENTS = (
    *("READY", "RESUMED", "GUILD_CREATE", "THREAD_CREATE"),
    *("MESSAGE_CREATE", "MESSAGE_UPDATE", "MESSAGE_REACTION_ADD", "INTERACTION_CREATE"),
)
OPEN_TIMEOUT_S = 30
SILENT_HEARTBEATS = 1.5
# A connection that has lasted this long starts the backoff afresh.
HEALTHY_S = 30
ATTEMPTS_AT_RESUME_URL = 3

# "Gateway Close Event Codes", in Discord's documentation
BAD_TOKEN, DISALLOWED_INTENT = 4004, 4014
SESSION_ENDED = (4003, 4007, 4009)
FATAL = (4010, 4011, 4012, 4013)
END_SESSION, KEEP_SESSION = 1000, 4000


class _Client(discord.Client):
    def __init__(self, api: Api, logins: Logins) -> None:
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False  # We have no use for voice.
        super().__init__(intents=discord.Intents(guilds=True, messages=True, reactions=True, message_content=True))
        self.http, self.loop, self._logins = api, asyncio.get_running_loop(), logins

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        await self._logins.record()


class Gateway:
    def __init__(self, api: Api, url: str, core: Core) -> None:
        self._api, self._url, self._core = api, url, core
        self._logins = Logins(core)
        self._client = _Client(api, self._logins)
        # In place of the library's models, so that one event which it cannot parse does not end the connection.
        self._client._connection.parsers = {event: partial(self._on_event, event) for event in EVENTS}
        self._handle: Callable[[str, Json], None] = lambda _event, _data: None
        self._ws: DiscordWebSocket | None = None
        self._session: DiscordWebSocket | None = None
        """The last connection of a session that may be resumed."""
        self._established = False

    async def open(self) -> None:
        """Log in, and read no further than READY."""
        if (wait_s := self._logins.wait_s()) > SPACING_S:
            raise Retry(explain_wait(wait_s), wait_s)
        await self._core.sleep(wait_s)
        await self._connect(self._url)

    async def listen(self, handle: Callable[[str, Json], None]) -> NoReturn:
        """Pass on events in order, for ever. Each READY after the first marks a gap."""
        self._handle = handle
        reconnection = Reconnection(self._core.monotonic, self._core.sleep, healthy_s=HEALTHY_S)
        while True:
            try:
                if not self._established:
                    await self._reconnect(reconnection.failures)
                reconnection.connected()
                while True:
                    await self._poll()
            except (Retry, Unavailable) as error:
                self._core.report(f"reconnecting: {error}")
            await self.close(KEEP_SESSION)
            await reconnection.pause()

    async def close(self, code: int = END_SESSION) -> None:
        ws, self._ws, self._established = self._ws, None, False
        if ws:
            await ws.close(code)
        elif self._api.socket:
            await self._api.socket.close(code=code)

    async def _reconnect(self, failures: int) -> None:
        if not self._session and (wait_s := self._logins.wait_s()):
            if wait_s > SPACING_S:
                self._core.report(explain_wait(wait_s))
            await self._core.sleep(wait_s)
        # The host that held the session may be gone for good. The main one then says to log in again.
        resumable = self._session if failures <= ATTEMPTS_AT_RESUME_URL else None
        await self._connect(str(resumable.gateway) if resumable else self._url)
        self._core.report(None)

    async def _connect(self, url: str) -> None:
        earlier = self._session
        with reaching(url), self._closures():
            async with asyncio.timeout(OPEN_TIMEOUT_S):
                self._ws = await DiscordWebSocket.from_client(
                    self._client,
                    gateway=URL(url),
                    resume=earlier is not None,
                    session=earlier.session_id if earlier else None,
                    sequence=earlier.sequence if earlier else None,
                )
                if earlier:
                    self._session = self._ws
                while not self._established:
                    await self._ws.poll_event()
        self._session = self._ws

    async def _poll(self) -> None:
        assert self._ws
        # Each heartbeat is acknowledged, so a longer silence is a dead link.
        interval_s = self._ws._keep_alive.interval if self._ws._keep_alive else None
        with reaching(self._url), self._closures():
            async with asyncio.timeout(interval_s and interval_s * SILENT_HEARTBEATS):
                await self._ws.poll_event()

    def _on_event(self, event: str, data: Json) -> None:
        self._established |= event in ("READY", "RESUMED")
        self._handle(event, data)

    @contextlib.contextmanager
    def _closures(self) -> Iterator[None]:
        try:
            yield
        except (ReconnectWebSocket, discord.ConnectionClosed) as closure:
            code = self._api.socket.close_code if self._api.socket else None
            if code == BAD_TOKEN:
                raise BadToken from None
            if code == DISALLOWED_INTENT:
                raise Misconfigured(f"the bot may not read messages; {INTENT_REMEDY}, then start again") from None
            if code in FATAL:
                cause = "the bot is in too many servers, or discord.py needs an upgrade"
                raise Misconfigured(f"Discord refuses this connection (code {code}): {cause}") from None
            if code in SESSION_ENDED or not getattr(closure, "resume", False):
                self._session = None
            raise Retry(f"Discord closed the connection (code {code})") from None
