"""`/ws`. Each socket reads the transcript at its own pace, so a slow one holds up nobody and misses nothing."""

import asyncio
import contextlib
import json
import re
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import TypeAdapter, ValidationError

from channelkit import Core, Unavailable
from channelkit_bridges.fakechat import frames
from channelkit_bridges.fakechat.limits import FRAME_BYTES, TYPING_S
from channelkit_bridges.fakechat.owner import Owner
from channelkit_bridges.fakechat.settings import OWNER
from channelkit_bridges.fakechat.transcript import Frame, Transcript
from channelkit_bridges.http_connections import HttpConnection
from channelkit_bridges.http_server import HttpRefusal

SUBPROTOCOL = "fakechat"
"""The page offers it beside its ticket, since a browser closes a socket on which no offer was accepted."""
HEARTBEAT_S = 30
# A flood of alerts changes the store thousands of times a second.
BETWEEN_LOOKS_S = 0.1
MOST_FOLLOWED = 200
_LOOK_BACK, _LOOK_BACK_CHARACTERS = 1000, 4_000_000
_OBJECT = TypeAdapter(dict[str, Any])
# Parsed, a frame of tiny values is 50 times its size. This matches past 10,000 strings and characters between them.
_MANY_VALUES = re.compile(rb"""(?:"(?:[^"\\]++|\\.)*+"|[^"]){10001}""", re.DOTALL)


class Sockets:
    def __init__(self, core: Core, owner: Owner) -> None:
        self._core = core
        self._owner = owner
        self._transcript = Transcript(core)
        self._pages: dict[web.WebSocketResponse, HttpConnection] = {}

    async def serve(self, request: web.BaseRequest, after: int | None) -> web.StreamResponse:
        """With no `after`, the client gets only what the official plugin sends, and errors."""
        socket = web.WebSocketResponse(
            heartbeat=HEARTBEAT_S, protocols=[SUBPROTOCOL], max_msg_size=FRAME_BYTES, compress=False
        )
        if not socket.can_prepare(request):
            raise HttpRefusal(400, "/ws is a WebSocket")
        await (connection := HttpConnection.of(request)).take_turn()
        official, position = after is None, self._transcript.end() if after is None else after
        await socket.prepare(request)
        telling = asyncio.create_task(self._tell(request, socket, position, official))
        if not official:
            self._pages[socket] = connection
        try:
            with contextlib.suppress(ConnectionError):
                async for received in socket:
                    if received.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                        await connection.take_turn()
                        # A client that leaves must not stop an act half-way.
                        answer = await asyncio.shield(self._answer(received.data))
                        if answer["type"] == "error" or not official:
                            await _send(request, socket, answer)
                        del received, answer  # Or an idle socket would keep its last frame.
                        connection.finish_frame()
        finally:
            self._pages.pop(socket, None)
            telling.cancel()
        return socket

    async def show_typing(self) -> None:
        frame = {"type": "typing", "seconds": TYPING_S}
        reading = [page for page, connection in self._pages.items() if not connection.writing_paused]
        await asyncio.gather(*(page.send_json(frame) for page in reading), return_exceptions=True)

    async def _answer(self, data: str | bytes) -> Frame:
        if _MANY_VALUES.match(data := data.encode() if isinstance(data, str) else data):
            return {"type": "error", "error": "a frame must be a JSON object with few values"}
        try:
            fields = _OBJECT.validate_json(data)
        except ValidationError:
            return {"type": "error", "error": 'a frame must be a JSON object, such as {"id": "1", "text": "hello"}'}
        echoed = {name: fields[name] for name in ("id", "ref") if isinstance(fields.get(name), str | int)}
        try:
            return {"type": "ack", **echoed, **await self._owner.act(frames.parse(fields))}
        except (HttpRefusal, Unavailable) as error:
            return {"type": "error", **echoed, "error": str(error), "retry": isinstance(error, Unavailable)}

    async def _tell(
        self, request: web.BaseRequest, socket: web.WebSocketResponse, position: int, official: bool
    ) -> None:
        take_turn = HttpConnection.of(request).take_turn
        try:
            await take_turn()
            changes = None if official else _Changes(self._core, self._transcript)
            while True:
                await take_turn()
                news, reached = self._transcript.after(position)
                if changes:
                    news += changes.since_last_look(news)
                else:
                    news = [frame for frame in news if frame["from"] == "assistant" and frame["type"] != "reaction"]
                if not news and reached == position:
                    await self._core.changed(HEARTBEAT_S)
                    await asyncio.sleep(BETWEEN_LOOKS_S)
                while news:
                    await _send(request, socket, news.pop(0))
                position = reached
                await asyncio.sleep(0)
        except (ConnectionError, Unavailable):
            await socket.close(code=WSCloseCode.TRY_AGAIN_LATER)


async def _send(request: web.BaseRequest, socket: web.WebSocketResponse, frame: Frame) -> None:
    # Escaped, most scripts are twice the size. Half a surrogate pair has to be.
    data = json.dumps(frame, ensure_ascii=False).encode(errors="backslashreplace")
    del frame  # The client may never read.
    await socket.send_frame(data, WSMsgType.TEXT)
    await request.writer.drain()


class _Changes:
    """The `states`, `chat` and `status` frames that one socket has not had yet."""

    def __init__(self, core: Core, transcript: Transcript) -> None:
        self._core = core
        self._transcript = transcript
        self._told: dict[str, Frame] = {}
        looked_at = transcript.backwards(frames=_LOOK_BACK, characters=_LOOK_BACK_CHARACTERS)
        recent = [frame.get("eventId") for frame in looked_at]
        self._states = {event_id: "" for event_id in reversed(recent) if event_id}

    def since_last_look(self, news: list[Frame]) -> list[Frame]:
        fresh = {frame["eventId"]: "" for frame in news if frame.get("eventId")}
        followed = [item for item in self._states.items() if item[0] not in fresh] + list(fresh.items())
        known = dict(followed[-MOST_FOLLOWED:])
        self._states = {event_id: self._transcript.state_of(event_id) for event_id in known}
        moved = {event_id: state for event_id, state in self._states.items() if state != known[event_id]}
        changes: list[Frame] = [{"type": "states", "states": moved}] if moved else []
        status = self._core.status()
        status.pop("oldest_waiting_s", None)  # It changes by itself.
        chat = {"session": self._core.session_of(OWNER), "approves": self._core.approves(OWNER)}
        now = {"chat": chat, "status": status}
        changes += ({"type": kind, **fields} for kind, fields in now.items() if fields != self._told.get(kind))
        self._told = now
        return changes
