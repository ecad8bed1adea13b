"""The routes of the webhook bridge within a hub."""

import json
import math
from itertools import accumulate

from aiohttp import web

from channelkit import Bridge, Event, Unavailable
from channelkit_bridges.http_connections import HttpConnection
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook import refusals
from channelkit_bridges.webhook.feeds import Entry, Feeds
from channelkit_bridges.webhook.receiver import WebhookReceiver
from channelkit_bridges.webhook.settings import WebhookSettings

KEEP_ALIVE_S = 15
LONGEST_WAIT_S = 3600
# A turn can become done with time alone.
LOOK_AGAIN_S = 0.5
MOST_REPLY_CHARACTERS = 2_000_000


class HubApp:
    def __init__(self, bridge: Bridge) -> None:
        assert isinstance(bridge.settings, WebhookSettings)
        self._bridge = bridge
        self._settings = bridge.settings
        self._core = bridge.core
        self._receiver = WebhookReceiver(bridge.settings, bridge.core.receive)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "POST":
            return await self._post(request)
        if request.method not in ("GET", "HEAD"):
            raise HttpRefusal(405, "use POST to send an event", {"Allow": "GET, POST"})
        if request.path == "/healthz":
            return web.json_response({"status": "ok"})
        sender = self._receiver.senders.identify(request)
        HttpConnection.of(request).protect()
        match request.path.strip("/").split("/"):
            case ["events"]:
                return await self._stream(request, sender)
            case ["events", event_id]:
                return await self._event(request, sender, event_id)
            case ["metrics"]:
                return web.Response(body=self._core.metrics(), content_type="text/plain", charset="utf-8")
        raise HttpRefusal(404, "there is nothing to GET here; use POST to send an event")

    async def _post(self, request: web.BaseRequest) -> web.Response:
        try:
            return await self._receiver.post(request)
        except (HttpRefusal, Unavailable) as error:
            if explained := refusals.explain(self._settings, request, error):
                self._core.refused(*explained)
            raise

    async def _event(self, request: web.BaseRequest, sender: str, event_id: str) -> web.Response:
        connection, wait_s = HttpConnection.of(request), min(_seconds(request.query.get("wait", "0")), LONGEST_WAIT_S)
        if (until := request.query.get("until", "reply")) not in ("reply", "done"):
            raise HttpRefusal(400, "until must be done, or reply")
        deadline = self._core.monotonic() + wait_s
        if wait_s:
            connection.hold_open()
        while True:
            await connection.take_turn()
            event = self._core.event(event_id, whole=False)
            if not event or (event.bridge, event.sender) != (self._bridge.name, sender):
                raise HttpRefusal(404, "this sender has no such event")
            if wait_s:
                await self._core.hurry(event_id)
            is_over = event.done or (until == "reply" and event.state == "answered")
            if is_over or (left_s := deadline - self._core.monotonic()) <= 0:
                return web.json_response(_outcome(event))
            await self._core.changed(min(left_s, LOOK_AGAIN_S))

    async def _stream(self, request: web.BaseRequest, sender: str) -> web.StreamResponse:
        feeds, last_id = Feeds(self._core, sender), request.headers.get("Last-Event-ID", "").strip()
        if last_id and not (last_id.isdecimal() and len(last_id) < 20 and int(last_id) < 2**63):
            raise HttpRefusal(400, "Last-Event-ID must be the id of an earlier event on this stream")
        (connection := HttpConnection.of(request)).hold_open()
        await connection.take_turn()
        position = int(last_id) if last_id else feeds.end()
        headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)

        async def send(data: bytes) -> None:
            await response.write(data)
            await request.writer.drain()
            await connection.take_turn()

        await send(f": connected as {json.dumps(sender)}\n\n".encode())
        # An approver who connects late must still see what is waiting.
        for number in [] if last_id else await feeds.open_prompts(position, connection.take_turn):
            if self._core.approves(sender):
                await send(_frames(feeds.prompt(number)))
        while True:
            quiet_until = self._core.monotonic() + KEEP_ALIVE_S
            while not (entries := self._news(feeds, position, sender)) and self._core.monotonic() < quiet_until:
                await self._core.changed(quiet_until - self._core.monotonic())
                await connection.take_turn()
            position, data = entries[-1][0] if entries else position, _frames(entries)
            del entries  # The client may never read.
            await send(data or b": still here\n\n")

    def _news(self, feeds: Feeds, position: int, sender: str) -> list[Entry]:
        # Whether it approves costs a look at config.toml, so that is asked only when there is something to show.
        entries = feeds.after(position, with_prompts=True)
        return entries if not entries or self._core.approves(sender) else feeds.after(position, with_prompts=False)


def _outcome(event: Event) -> dict[str, object]:
    fitting = max(1, sum(total <= MOST_REPLY_CHARACTERS for total in accumulate(map(len, event.replies))))
    replies, left_out = [{"text": text} for text in event.replies[:fitting]], len(event.replies[fitting:])
    outcome: dict[str, object] = {
        "event_id": event.event_id,
        "state": event.state,
        "outcome": event.outcome,
        "replies": replies,
        "done": event.done,
        "answer": event.answer or None,
        "failure": event.failure or None,
        "why": event.why,
    }
    return outcome | {"more_replies": left_out} if left_out else outcome


def _frames(entries: list[Entry]) -> bytes:
    text = "".join(f"id: {number}\ndata: {json.dumps(fields, ensure_ascii=False)}\n\n" for number, fields in entries)
    # These three break lines for some readers, and JSON leaves them as they are.
    for character in "\x85\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text.encode(errors="replace")


def _seconds(text: str) -> float:
    try:
        if math.isfinite(seconds := float(text)) and seconds >= 0:
            return seconds
    except ValueError:
        pass
    raise HttpRefusal(400, "wait must be a number of seconds")
