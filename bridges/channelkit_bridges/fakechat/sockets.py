"""Serves `/ws`, the WebSocket on which the page and scripts exchange frames with the hub. A frame is a JSON object.

Nothing is broadcast but the typing indicator. Each socket reads the stored conversation from its own position, so a
slow client delays no other and misses nothing.
"""

import asyncio
import contextlib
import json
import re
import time
from dataclasses import asdict
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import TypeAdapter, ValidationError

from channelkit import Core, Unavailable
from channelkit_bridges.fakechat import frames
from channelkit_bridges.fakechat.conversation import ConversationLog, Frame, conversation_fields
from channelkit_bridges.fakechat.home import needs_for_the_page
from channelkit_bridges.fakechat.limits import FRAME_BYTES, TYPING_S
from channelkit_bridges.fakechat.owner_actions import OwnerActions
from channelkit_bridges.fakechat.page_auth import PageAuth
from channelkit_bridges.fakechat.settings import OWNER
from channelkit_bridges.http_connections import HttpConnection
from channelkit_bridges.http_server import HttpRefusal

SUBPROTOCOL = "fakechat"
"""The page sends its ticket as a subprotocol, and offers this one beside it for the hub to accept.

A browser closes a socket if the server accepts none of the subprotocols that it offered.
"""
HEARTBEAT_S = 30
PAUSE_AFTER_CHANGE_S = 0.1
"""How long a socket waits before it reads a change. A flood of alerts changes the store thousands of times a second."""
NEEDS_READ_EVERY_S = 0.5
"""The list of what needs the user takes longer to read than the rest, so it is read at most this often."""
MOST_TRACKED_EVENTS = 200
"""A socket reports changes of state for this many of the user's latest messages."""

# A new socket searches at most this much of the conversation for those messages.
_LOOK_BACK_FRAMES = 1000
_LOOK_BACK_CHARACTERS = 4_000_000

_JSON_OBJECT = TypeAdapter(dict[str, Any])
_TOO_MANY_VALUES = re.compile(rb"""(?:"(?:[^"\\]++|\\.)*+"|[^"]){10001}""", re.DOTALL)
"""Matches JSON that has more than 10,000 items, where an item is a whole string or one character outside strings.

Such a frame is refused before it is parsed, because many tiny values take 50 times their size in memory.
"""


class PageSockets:
    """Serves the page's WebSockets, and keeps a list of the open ones for the typing indicator."""

    def __init__(self, core: Core, actions: OwnerActions, auth: PageAuth) -> None:
        self._core = core
        self._auth = auth
        self._actions = actions
        self._conversation = ConversationLog(core)
        self._typing_recipients: dict[web.WebSocketResponse, HttpConnection] = {}

    async def serve(self, request: web.BaseRequest, after: int | None, browser: str) -> web.StreamResponse:
        """Serves one socket until it closes. It is sent every frame whose `seq` is greater than `after`.

        A client that gives no `after` is taken to be written for the official fakechat plugin. It gets only what that
        plugin sends, which is Claude's new messages and edits, and also any errors. The socket of a `browser` also gets
        `needs` frames, and is closed when that browser signs out.
        """
        socket = web.WebSocketResponse(
            heartbeat=HEARTBEAT_S, protocols=[SUBPROTOCOL], max_msg_size=FRAME_BYTES, compress=False
        )
        if not socket.can_prepare(request):
            raise HttpRefusal(400, "/ws accepts only WebSocket connections")
        connection = HttpConnection.of(request)
        await connection.take_turn()
        is_plugin_client = after is None
        last_seq = self._conversation.last_seq() if after is None else after
        await socket.prepare(request)
        updates = self._send_updates(request, socket, last_seq, browser, is_plugin_client=is_plugin_client)
        sender = asyncio.create_task(updates)
        if not is_plugin_client:
            self._typing_recipients[socket] = connection
        try:
            with contextlib.suppress(ConnectionError):
                async for received in socket:
                    if received.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                        await connection.take_turn()
                        if self._auth.has_signed_out(browser):
                            break
                        # A client that disconnects cancels this handler, which must not leave an action half done.
                        answer = await asyncio.shield(self._handle_frame(received.data))
                        if answer["type"] == "error" or not is_plugin_client:
                            await _send_frame(request, socket, answer)
                        # Otherwise an idle socket would keep its last frame in memory, however large that was.
                        del received, answer
                        connection.finish_frame()
        finally:
            self._typing_recipients.pop(socket, None)
            sender.cancel()
        return socket

    async def show_typing(self) -> None:
        """Tells the open pages that Claude is working. It skips any that is behind with its reading."""
        frame = {"type": "typing", "seconds": TYPING_S}
        ready = [socket for socket, connection in self._typing_recipients.items() if not connection.writing_paused]
        await asyncio.gather(*(socket.send_json(frame) for socket in ready), return_exceptions=True)

    async def _handle_frame(self, data: str | bytes) -> Frame:
        """Carries out what a client's frame asks for, and returns the `ack` or `error` frame that answers it."""
        if isinstance(data, str):
            data = data.encode()
        if _TOO_MANY_VALUES.match(data):
            return {
                "type": "error",
                "error": "a frame must be a JSON object with a few fields; this has too many values",
            }
        try:
            fields = _JSON_OBJECT.validate_json(data)
        except ValidationError:
            return {"type": "error", "error": 'a frame must be a JSON object, such as {"id": "1", "text": "hello"}'}
        echoed = {name: fields[name] for name in ("id", "ref") if isinstance(fields.get(name), str | int)}
        try:
            return {"type": "ack", **echoed, **await self._actions.perform(frames.parse(fields))}
        except (HttpRefusal, Unavailable) as error:
            return {"type": "error", **echoed, "error": str(error), "retry": isinstance(error, Unavailable)}

    async def _send_updates(
        self,
        request: web.BaseRequest,
        socket: web.WebSocketResponse,
        last_seq: int,
        browser: str,
        *,
        is_plugin_client: bool,
    ) -> None:
        """Sends the conversation's frames after `last_seq`, and any changes of status, until it is cancelled."""
        connection = HttpConnection.of(request)
        try:
            # Reading the database blocks the event loop, so the server's connections take turns at it.
            await connection.take_turn()
            tracker = None if is_plugin_client else _SocketStatusTracker(self._core, self._conversation, browser)
            while True:
                await connection.take_turn()
                if self._auth.has_signed_out(browser):
                    await socket.close(code=WSCloseCode.POLICY_VIOLATION)
                    return
                to_send, read_up_to = self._conversation.frames_after(last_seq)
                if tracker:
                    to_send += tracker.changes(to_send)
                else:
                    to_send = [each for each in to_send if each["from"] == "assistant" and each["type"] != "reaction"]
                if not to_send and read_up_to == last_seq:
                    if not (tracker and tracker.needs_are_unread):
                        await self._core.changed(HEARTBEAT_S)
                    await asyncio.sleep(PAUSE_AFTER_CHANGE_S)
                while to_send:
                    await _send_frame(request, socket, to_send.pop(0))
                last_seq = read_up_to
                await asyncio.sleep(0)
        except (ConnectionError, Unavailable):
            await socket.close(code=WSCloseCode.TRY_AGAIN_LATER)


async def _send_frame(request: web.BaseRequest, socket: web.WebSocketResponse, frame: Frame) -> None:
    """Sends the frame, and waits while the client is behind with its reading."""
    # JSON's escapes would double the size of text in most alphabets. So only a lone surrogate is escaped, since UTF-8
    # cannot encode one.
    data = json.dumps(frame, ensure_ascii=False).encode(errors="backslashreplace")
    # The client may never read, and the frame would then stay in memory beside its encoded copy.
    del frame
    await socket.send_frame(data, WSMsgType.TEXT)
    await request.writer.drain()


class _SocketStatusTracker:
    """Remembers what one socket has been told, so that it gets each of these frames only when that has changed.

    `states` says how far the user's messages have come, and where they went. `chat` says where this chat's messages go,
    where else they could, and whether the user is an approver. `status` is the hub's status. `needs` lists what needs
    the user, and goes only to a browser.
    """

    def __init__(self, core: Core, conversation: ConversationLog, browser: str) -> None:
        self._core = core
        self._conversation = conversation
        self._sent_by_type: dict[str, Frame] = {}
        recent_frames = conversation.newest_first(most_frames=_LOOK_BACK_FRAMES, most_characters=_LOOK_BACK_CHARACTERS)
        event_ids = [frame.get("eventId") for frame in recent_frames]
        self._sent_deliveries: dict[str, Frame] = {event_id: {} for event_id in reversed(event_ids) if event_id}
        """What was last sent for each event, oldest event first. It is empty if nothing has been sent."""
        self._sends_needs = bool(browser)
        self._needs_due_at = 0.0
        self.needs_are_unread = False
        """True if the last call of `changes` came too soon to read the needs, so that another must follow."""

    def changes(self, new_frames: list[Frame]) -> list[Frame]:
        """Returns frames for what has changed since the last call. It also starts to track the new frames' events."""
        return self._state_changes(new_frames) + self._status_changes()

    def _state_changes(self, new_frames: list[Frame]) -> list[Frame]:
        new_events: dict[str, Frame] = {frame["eventId"]: {} for frame in new_frames if frame.get("eventId")}
        older_events = {key: sent for key, sent in self._sent_deliveries.items() if key not in new_events}
        tracked = dict([*older_events.items(), *new_events.items()][-MOST_TRACKED_EVENTS:])
        self._sent_deliveries = {event_id: self._conversation.delivery(event_id) for event_id in tracked}
        changed = {event_id: now for event_id, now in self._sent_deliveries.items() if now != tracked[event_id]}
        states = {event_id: delivery.get("state", "") for event_id, delivery in changed.items()}
        return [{"type": "states", "states": states, "deliveries": changed}] if changed else []

    def _status_changes(self) -> list[Frame]:
        status = self._core.status()
        # This value grows as time passes, so it would make every status look new.
        status.pop("oldest_waiting_s", None)
        current = {"chat": self._chat(), "status": status}
        self.needs_are_unread = self._sends_needs and time.monotonic() < self._needs_due_at
        if self._sends_needs and not self.needs_are_unread:
            current["needs"] = {"needs": needs_for_the_page(self._core)}
            self._needs_due_at = time.monotonic() + NEEDS_READ_EVERY_S
        changed = [
            {"type": frame_type, **fields}
            for frame_type, fields in current.items()
            if fields != self._sent_by_type.get(frame_type)
        ]
        self._sent_by_type |= current
        return changed

    def _chat(self) -> Frame:
        approves = self._core.approves(OWNER)
        usual = self._core.conversation_of(OWNER)
        return {
            "session": self._core.session_of(OWNER),
            "approves": approves,
            "conversation": conversation_fields(usual) if usual else None,
            "conversations": list(map(asdict, self._core.conversations(OWNER))) if approves else [],
        }
