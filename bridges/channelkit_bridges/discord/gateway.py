"""Keeps the connection to Discord's gateway, the WebSocket over which events arrive.

discord.py implements the protocol. This module decides when to reconnect, and whether to resume the gateway session or
log in again. `DiscordConnection` opens the gateway and passes its events to the receiver.

`discord.Client.connect` is not used, because it reconnects without a pause after most closes, puts no limit on logins,
and handles each event in a separate task, which loses their order.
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
from channelkit_bridges.discord.api import DiscordApi, translate_network_errors
from channelkit_bridges.discord.settings import INTENT_REMEDY, BadDiscordToken, Json

EVENTS = (
    *("READY", "RESUMED", "GUILD_CREATE", "THREAD_CREATE"),
    *("MESSAGE_CREATE", "MESSAGE_UPDATE", "MESSAGE_REACTION_ADD", "INTERACTION_CREATE"),
)
"""The gateway events that are passed on. All others are ignored."""
OPEN_TIMEOUT_S = 30
SILENT_HEARTBEATS = 1.5
"""A connection counts as dead when it has been silent for this many heartbeat intervals."""
# After a connection has lasted this long, the delay between reconnections starts from its minimum again.
HEALTHY_S = 30
ATTEMPTS_AT_RESUME_URL = 3

LOGIN_SPACING_S = 5  # This comes from "Rate Limiting" in Discord's gateway documentation.
LOGIN_BURST = 10
LOGIN_REFILL_S = 120  # This allows 720 logins a day.

# These values come from "Gateway Close Event Codes" in Discord's documentation.
BAD_TOKEN = 4004
DISALLOWED_INTENT = 4014
SESSION_ENDED = (4003, 4007, 4009)
FATAL = (4010, 4011, 4012, 4013)
# The bridge closes the socket with one of these codes. After KEEP_SESSION, the gateway session can be resumed.
END_SESSION = 1000
KEEP_SESSION = 4000


class LoginLimiter:
    """Limits gateway logins, even across restarts, because Discord resets the token of a bot that makes 1,000 in a day.

    It is a token bucket, saved as the time of the last login and the number of logins that were left after it.
    """

    def __init__(self, core: Core) -> None:
        self._core = core

    def wait_s(self) -> float:
        """Returns how long the next login must wait."""
        since_s, left = self._state()
        return max(0, LOGIN_SPACING_S - since_s, (1 - left) * LOGIN_REFILL_S)

    async def record(self) -> None:
        """Counts a login. Call it before logging in, so that no login is made if the count cannot be saved."""
        _, left = self._state()
        await self._core.remember("logins", [self._core.now(), max(left - 1, 0)])

    def _state(self) -> tuple[float, float]:
        """Returns the seconds since the last login, and how many logins are available now."""
        last, left = self._core.recall("logins", [0, LOGIN_BURST])
        # With `abs`, a clock that was set back does not lock the bot out until it has caught up.
        since_s = abs(self._core.now() - last)
        return since_s, min(left + since_s / LOGIN_REFILL_S, LOGIN_BURST)


def _explain_wait(wait_s: float) -> str:
    return (
        f"waiting {wait_s:.0f} s to log in, because Discord resets a token after 1,000 logins in a day; "
        "messages sent meanwhile are fetched afterwards"
    )


class _LibraryClient(discord.Client):
    """The `discord.Client` that discord.py's WebSocket class requires. It declares the intents and counts logins."""

    def __init__(self, api: DiscordApi, logins: LoginLimiter) -> None:
        # The bot never joins voice channels, so discord.py need not warn that its voice libraries are missing.
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        super().__init__(intents=discord.Intents(guilds=True, messages=True, reactions=True, message_content=True))
        self.http = api
        self.loop = asyncio.get_running_loop()
        self._logins = logins

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        """Counts a login. discord.py calls this before each login, and not before it resumes a session."""
        await self._logins.record()


class DiscordGateway:
    """Reads events from the gateway in order, and reconnects whenever the connection fails."""

    def __init__(self, api: DiscordApi, url: str, core: Core) -> None:
        self._api = api
        self._url = url
        self._core = core
        self._logins = LoginLimiter(core)
        self._client = _LibraryClient(api, self._logins)
        # These parsers replace discord.py's, so that an event which its models cannot parse does not end the
        # connection.
        self._client._connection.parsers = {event: partial(self._on_event, event) for event in EVENTS}
        self._handle: Callable[[str, Json], None] = lambda _event, _data: None
        self._ws: DiscordWebSocket | None = None
        self._session: DiscordWebSocket | None = None
        """The latest connection of the gateway session, or None if there is no session that can be resumed."""
        self._established = False
        """True once the current connection has received READY or RESUMED."""

    async def open(self) -> None:
        """Logs in, and reads events only as far as READY. Raises `Retry` if the login limit calls for a long wait."""
        wait_s = self._logins.wait_s()
        if wait_s > LOGIN_SPACING_S:
            raise Retry(_explain_wait(wait_s), wait_s)
        await self._core.sleep(wait_s)
        await self._connect(self._url)

    async def listen(self, handle: Callable[[str, Json], None]) -> NoReturn:
        """Calls `handle` with the name and data of each event, in order, until it is cancelled.

        If `handle` gets a READY, the bridge had to log in again and may have missed events. Raises `Misconfigured` if
        Discord refuses the connection for a reason that only the user can fix.
        """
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
        ws = self._ws
        self._ws = None
        self._established = False
        if ws:
            await ws.close(code)
        elif self._api.socket:
            await self._api.socket.close(code=code)

    async def _reconnect(self, failures: int) -> None:
        """Resumes the gateway session, or logs in again if there is none. `failures` counts the failures in a row."""
        wait_s = 0 if self._session else self._logins.wait_s()
        if wait_s > LOGIN_SPACING_S:
            self._core.report(_explain_wait(wait_s))
        if wait_s:
            await self._core.sleep(wait_s)
        # The host that held the session may be gone for good, so after a few failures the main host is tried. That host
        # then tells the bridge to log in again.
        resumable = self._session if failures <= ATTEMPTS_AT_RESUME_URL else None
        await self._connect(str(resumable.gateway) if resumable else self._url)
        self._core.report(None)

    async def _connect(self, url: str) -> None:
        """Opens a socket, resumes the session or logs in, and reads events until Discord confirms that."""
        earlier = self._session
        with translate_network_errors(url), self._translate_closes():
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
        """Reads and handles one gateway message. Raises `Retry` if the connection is closed or silent."""
        assert self._ws
        # Discord acknowledges every heartbeat, so a silence much longer than the interval means that the connection is
        # dead.
        interval_s = self._ws._keep_alive.interval if self._ws._keep_alive else None
        timeout_s = None if interval_s is None else interval_s * SILENT_HEARTBEATS
        with translate_network_errors(self._url), self._translate_closes():
            async with asyncio.timeout(timeout_s):
                await self._ws.poll_event()

    def _on_event(self, event: str, data: Json) -> None:
        if event in ("READY", "RESUMED"):
            self._established = True
        self._handle(event, data)

    @contextlib.contextmanager
    def _translate_closes(self) -> Iterator[None]:
        """Turns a closed socket into one of the core's errors, and forgets the session if it cannot be resumed."""
        try:
            yield
        except (ReconnectWebSocket, discord.ConnectionClosed) as closure:
            code = self._api.socket.close_code if self._api.socket else None
            if code == BAD_TOKEN:
                raise BadDiscordToken from None
            if code == DISALLOWED_INTENT:
                raise Misconfigured(f"the bot may not read messages; {INTENT_REMEDY}, then start again") from None
            if code in FATAL:
                cause = "the bot is in too many servers, or discord.py needs an upgrade"
                raise Misconfigured(f"Discord refuses this connection (code {code}): {cause}") from None
            if code in SESSION_ENDED or not getattr(closure, "resume", False):
                self._session = None
            raise Retry(f"Discord closed the connection (code {code})") from None
