"""The fake Discord's gateway, the WebSocket over which a bot gets events.

Each gateway session keeps its events, so that a client which resumes it gets what it missed. A test breaks connections
through `FakeDiscord.gateway`.
"""

import asyncio
import contextlib
import json
import secrets
import zlib
from collections import deque

from aiohttp import WSMsgType, web

from channelkit.testing.discord.state import CONTENT_INTENT_FLAG, DIRECT, THREAD, DiscordState, Json

# These are the gateway's opcodes, followed by the close codes that the fake uses.
DISPATCH = 0
HEARTBEAT = 1
IDENTIFY = 2
RESUME = 6
RECONNECT = 7
INVALID_SESSION = 9
HELLO = 10
HEARTBEAT_ACK = 11
UNKNOWN_OPCODE = 4001
AUTHENTICATION_FAILED = 4004
DISALLOWED_INTENT = 4014
CONTENT_INTENT = 1 << 15
LOGINS_A_DAY = 1000
KEPT_EVENTS = 5000
# A client gets one of these events only if it asked for its intent. The first number is the intent's bit for an event
# in a server, and the second is its bit for one in a private chat.
_INTENT_BITS = {"MESSAGE_CREATE": (9, 12), "MESSAGE_UPDATE": (9, 12), "MESSAGE_REACTION_ADD": (10, 13)}


class _GatewaySocket:
    """One client's WebSocket, with a queue that keeps its outgoing messages in order."""

    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.ws = web.WebSocketResponse(timeout=1)
        self.silent = False
        """If true, whatever is sent is discarded."""
        self._outgoing: asyncio.Queue[Json] = asyncio.Queue()

    def send(self, op: int, data: object = None, **fields: object) -> None:
        if not self.silent:
            self._outgoing.put_nowait({"op": op, "d": data, "s": None, "t": None, **fields})

    async def write(self) -> None:
        """Sends the queued messages, compressed if the client asked for that, until the connection ends."""
        stream = zlib.compressobj() if self.request.query.get("compress") == "zlib-stream" else None
        with contextlib.suppress(ConnectionError):
            while True:
                text = json.dumps(await self._outgoing.get())
                if stream:
                    await self.ws.send_bytes(stream.compress(text.encode()) + stream.flush(zlib.Z_SYNC_FLUSH))
                else:
                    await self.ws.send_str(text)


class _GatewaySession:
    """One login's session. It numbers its events and keeps the latest, and it can outlive its socket."""

    def __init__(self, socket: _GatewaySocket, intents: int) -> None:
        self.socket = socket
        self.intents = intents
        self.sequence = 0
        self.events: deque[tuple[int, str, Json]] = deque(maxlen=KEPT_EVENTS)

    def dispatch(self, event: str, data: Json) -> None:
        self.sequence += 1
        self.events.append((self.sequence, event, data))
        self.socket.send(DISPATCH, data, s=self.sequence, t=event)


class FakeDiscordGateway:
    """Accepts logins and resumes, sends events to every session, and lets a test break the connections."""

    def __init__(self, state: DiscordState) -> None:
        self.url = ""
        self.heartbeat_s = 41.25
        self.logins: list[float] = []
        """The time of each login (IDENTIFY). The thousandth in a day resets the token."""
        self.resumes = 0
        self.connections = 0
        self.down = False
        """If true, new connections are answered with 503."""
        self.sockets: set[_GatewaySocket] = set()
        self._state = state
        self._sessions: dict[str, _GatewaySession] = {}

    def dispatch(self, event: str, data: Json) -> None:
        """Sends a copy of an event to every session that has the intent for it."""
        intent = 0
        if event in _INTENT_BITS:
            server_bit, private_bit = _INTENT_BITS[event]
            intent = 1 << (server_bit if "guild_id" in data else private_bit)
        for session in self._sessions.values():
            if not intent or session.intents & intent:
                session.dispatch(event, json.loads(json.dumps(data)))

    def drop(self) -> None:
        """Cuts every socket without a close frame. The sessions can still be resumed."""
        for socket in self.sockets:
            socket.silent = True
            transport = socket.request.transport
            if transport:
                transport.abort()

    async def close(self, code: int) -> None:
        """Closes every socket with this close code."""
        await asyncio.gather(*(socket.ws.close(code=code) for socket in self.sockets))

    def go_silent(self) -> None:
        """Stops sending on the open sockets, but leaves them open."""
        for socket in self.sockets:
            socket.silent = True

    def ask_to_reconnect(self) -> None:
        for socket in self.sockets:
            socket.send(RECONNECT)

    def forget_sessions(self) -> None:
        """Ends every session, so that a resume is refused. Until the next login, new messages are only in history."""
        self._sessions.clear()

    def logins_today(self) -> int:
        return sum(at > self._state.now() - 86400 for at in self.logins)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        """Serves one WebSocket connection. A client that closes it with 1000 or 1001 also ends its session."""
        self.connections += 1
        if self.down:
            return web.Response(status=503)
        socket = _GatewaySocket(request)
        await socket.ws.prepare(request)
        self.sockets.add(socket)
        writing = asyncio.create_task(socket.write())
        socket.send(HELLO, {"heartbeat_interval": self.heartbeat_s * 1000})
        try:
            while (frame := await socket.ws.receive()).type is WSMsgType.TEXT:
                code = self._handle_payload(socket, json.loads(frame.data))
                if code:
                    await socket.ws.close(code=code)
            if frame.type is WSMsgType.CLOSE and frame.data in (1000, 1001):
                self._sessions = {key: each for key, each in self._sessions.items() if each.socket is not socket}
        finally:
            writing.cancel()
            self.sockets.discard(socket)
        return socket.ws

    def _handle_payload(self, socket: _GatewaySocket, payload: Json) -> int | None:
        """Acts on one message from the client. Returns the code to close the socket with, or None to keep it open."""
        op = payload["op"]
        data = payload["d"]
        if op == HEARTBEAT:
            socket.send(HEARTBEAT_ACK)
            return None
        if op not in (IDENTIFY, RESUME):
            return UNKNOWN_OPCODE
        if data["token"] != self._state.token:
            return AUTHENTICATION_FAILED
        if op == IDENTIFY:
            return self._identify(socket, data["intents"])
        self._resume(socket, data["session_id"], data["seq"] or 0)
        return None

    def _identify(self, socket: _GatewaySocket, intents: int) -> int | None:
        """Starts a session and describes the bot's server to it. Returns a close code if the login is refused."""
        state = self._state
        self.logins.append(state.now())
        if self.logins_today() >= LOGINS_A_DAY:
            state.token = f"reset.{secrets.token_urlsafe(24)}"
            return AUTHENTICATION_FAILED
        if intents & CONTENT_INTENT and not state.application["flags"] & CONTENT_INTENT_FLAG:
            return DISALLOWED_INTENT
        session_id = secrets.token_hex(8)
        session = self._sessions[session_id] = _GatewaySession(socket, intents)
        ready = {"v": 10, "user": state.bot, "session_id": session_id, "resume_gateway_url": self.url}
        guilds = [{"id": state.guild, "unavailable": True}] if state.in_guild else []
        session.dispatch("READY", {**ready, "guilds": guilds, "application": state.application})
        if guilds:
            channels = [each for each in state.channels.values() if each["type"] not in (DIRECT, THREAD)]
            roles = [{"id": state.bot_role, "name": "claude", "tags": {"bot_id": state.bot["id"]}}]
            about = {"id": state.guild, "name": "server", "roles": roles}
            session.dispatch("GUILD_CREATE", {**about, "channels": channels, "threads": state.threads(archived=False)})
        return None

    def _resume(self, socket: _GatewaySocket, session_id: str, sequence: int) -> None:
        """Sends a session's events after `sequence` again, or tells the client that the session is gone."""
        session = self._sessions.get(session_id)
        if not session or session.sequence - sequence > KEPT_EVENTS:
            socket.send(INVALID_SESSION, False)
            return
        self.resumes += 1
        session.socket = socket
        for number, event, data in session.events:
            if number > sequence:
                socket.send(DISPATCH, data, s=number, t=event)
        session.dispatch("RESUMED", {})
