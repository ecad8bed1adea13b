"""Answers the HTTP requests that reach the webhook bridge in a hub.

`WebhookReceiver` handles the POSTs. This module serves the GETs: a sender's stream of replies and prompts at `/events`,
one event's outcome at `/events/<id>`, `/metrics` and `/healthz`. docs/reference/webhook.md describes them.
"""

import json
import math
from itertools import accumulate

from aiohttp import web

from channelkit import Bridge, Event, Unavailable
from channelkit_bridges.http_connections import HttpConnection
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.authorization import has_credentials
from channelkit_bridges.webhook.challenges import OpenChallenges
from channelkit_bridges.webhook.feeds import Entry, SenderFeeds
from channelkit_bridges.webhook.receiver import WebhookReceiver
from channelkit_bridges.webhook.settings import WebhookSettings

KEEP_ALIVE_S = 15
"""How long a stream may be quiet before a comment is sent to keep it open."""
LONGEST_WAIT_S = 3600
"""The limit on the `wait` parameter of `GET /events/<id>`."""
LOOK_AGAIN_S = 0.5
"""How often a waiting request reads its event again. An event can become done through time alone, with no signal."""
MOST_REPLY_CHARACTERS = 2_000_000
"""The limit on the replies in one response. The first reply is always included."""

_BODY_FAULTS = {
    400: "whose body was unreadable",
    408: "that arrived too slowly",
    413: "that was too large",
    415: "whose body was a file",
}


class WebhookApp:
    """The request handler that `WebhookBridge` gives to its HTTP server."""

    def __init__(self, bridge: Bridge) -> None:
        assert isinstance(bridge.settings, WebhookSettings)
        self._bridge = bridge
        self._settings = bridge.settings
        self._core = bridge.core
        self._receiver = WebhookReceiver(bridge.settings, bridge.core.receive)
        self._challenges = OpenChallenges(bridge.core)

    def close(self) -> None:
        self._challenges.close()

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
                return await self._get_event(request, sender, event_id)
            case ["metrics"]:
                return web.Response(body=self._core.metrics(), content_type="text/plain", charset="utf-8")
        raise HttpRefusal(404, "there is nothing to GET here; use POST to send an event")

    async def _post(self, request: web.BaseRequest) -> web.Response:
        """Passes a POST to the receiver. If it is refused, reports that to the hub, which tells the user."""
        route = request.path.strip("/")
        try:
            response = await self._receiver.post(request)
        except (HttpRefusal, Unavailable) as error:
            description = _describe_refusal(self._settings, request, error)
            if description and self._was_asked_for_a_password(request, error):
                self._challenges.add(route, *description)
            elif description:
                self._core.refused(*description)
            raise
        self._challenges.answer(route)
        return response

    def _was_asked_for_a_password(self, request: web.BaseRequest, error: HttpRefusal | Unavailable) -> bool:
        """Returns whether a post to a `token` route came with no secret at all, which is how Amazon SNS begins."""
        route = self._settings.routes.get(request.path.strip("/"))
        is_a_challenge = isinstance(error, HttpRefusal) and "WWW-Authenticate" in (error.headers or {})
        has_tried = has_credentials(request.headers) or "token" in request.query
        return route is not None and route.provider == "token" and is_a_challenge and not has_tried

    async def _get_event(self, request: web.BaseRequest, sender: str, event_id: str) -> web.Response:
        """Answers `GET /events/<id>`. With `wait`, it first waits for a reply or for the event to be done."""
        connection = HttpConnection.of(request)
        wait_s = min(_parse_wait(request.query.get("wait", "0")), LONGEST_WAIT_S)
        until = request.query.get("until", "reply")
        if until not in ("reply", "done"):
            raise HttpRefusal(400, "until must be done or reply")
        deadline = self._core.monotonic() + wait_s
        if wait_s:
            connection.hold_open()
        while True:
            await connection.take_turn()
            event = self._core.event(event_id, whole=False)
            if not event or (event.bridge, event.sender) != (self._bridge.name, sender):
                raise HttpRefusal(404, "this sender has no such event")
            if wait_s:
                await self._core.hurry(event_id)  # This tells the hub that a caller is still waiting.
            is_over = event.done or (until == "reply" and event.state == "answered")
            left_s = deadline - self._core.monotonic()
            if is_over or left_s <= 0:
                return web.json_response(_event_as_json(event))
            await self._core.changed(min(left_s, LOOK_AGAIN_S))

    async def _stream(self, request: web.BaseRequest, sender: str) -> web.StreamResponse:
        """Answers `GET /events` by streaming the sender's replies and prompts until the client leaves."""
        feeds = SenderFeeds(self._core, sender)
        last_id = request.headers.get("Last-Event-ID", "").strip()
        if last_id and not (last_id.isdecimal() and len(last_id) < 20 and int(last_id) < 2**63):
            raise HttpRefusal(400, "Last-Event-ID must be the id of an earlier event on this stream")
        connection = HttpConnection.of(request)
        connection.hold_open()
        await connection.take_turn()
        position = int(last_id) if last_id else feeds.last_number()
        headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)

        async def send(data: bytes) -> None:
            await response.write(data)
            await request.writer.drain()
            await connection.take_turn()

        await send(f": connected as {json.dumps(sender)}\n\n".encode())
        if not last_id:
            # An approver who connects late must still see the prompts that are waiting for an answer.
            for number in await feeds.open_prompts(position, connection.take_turn):
                if self._core.approves(sender):
                    await send(_as_server_sent_events(feeds.prompt(number)))
        while True:
            keep_alive_at = self._core.monotonic() + KEEP_ALIVE_S
            entries = self._new_entries(feeds, position, sender)
            while not entries and self._core.monotonic() < keep_alive_at:
                await self._core.changed(keep_alive_at - self._core.monotonic())
                await connection.take_turn()
                entries = self._new_entries(feeds, position, sender)
            if entries:
                position = entries[-1][0]
            data = _as_server_sent_events(entries)
            del entries  # Sending waits for the client, which may never read, so this memory is freed first.
            await send(data or b": still here\n\n")

    def _new_entries(self, feeds: SenderFeeds, position: int, sender: str) -> list[Entry]:
        """Returns the entries after `position` that the sender may see. Only an approver may see prompts."""
        entries = feeds.after(position, with_prompts=True)
        # `approves` has to look at config.toml, so it is called only when there is something to send.
        if entries and not self._core.approves(sender):
            return feeds.after(position, with_prompts=False)
        return entries


def _describe_refusal(
    settings: WebhookSettings, request: web.BaseRequest, error: HttpRefusal | Unavailable
) -> tuple[str, str] | None:
    """Returns what was refused and what to do about it, in words for the hub's user.

    No text is copied from the request, which may be a stranger's. It returns None for a refused answer to a prompt,
    since a person sent that and has seen the response.
    """
    path = request.path.strip("/")
    route = path if path in settings.routes else ""
    post = f"a post to /{route}" if route else "a post"
    if isinstance(error, Unavailable) or error.status == 503:
        return f"{post} that could not be accepted at the time", f"its sender must try again ({error})"
    if error.status == 401 and route:
        remedy = f"{error}. `channelkit setup webhook --route {route}` prints the secret"
        return f"{post} that could not be verified", remedy
    if error.status == 401 and has_credentials(request.headers):
        return f"{post} with a wrong token", "give its sender a current one, which `channelkit open` prints"
    if error.status == 401:
        return f"{post} with no token", "give its sender one from `channelkit open`, or correct its route's path"
    if error.status == 403 and settings.auth == "none":
        return f"{post} from outside", 'remove auth = "none", and give its sender a token'
    if error.status in _BODY_FAULTS:
        return f"{post} {_BODY_FAULTS[error.status]}", "the sender's own log has our answer, which names the cause"
    return None


def _event_as_json(event: Event) -> dict[str, object]:
    """Returns the body of the response to `GET /events/<id>`. `more_replies` counts the replies that did not fit."""
    running_totals = accumulate(map(len, event.replies))
    fitting = max(1, sum(1 for total in running_totals if total <= MOST_REPLY_CHARACTERS))
    replies = [{"text": text} for text in event.replies[:fitting]]
    left_out = len(event.replies[fitting:])
    fields: dict[str, object] = {
        "event_id": event.event_id,
        "state": event.state,
        "outcome": event.outcome,
        "replies": replies,
        "done": event.done,
        "answer": event.answer or None,
        "failure": event.failure or None,
        "why": event.why,
    }
    if left_out:
        fields["more_replies"] = left_out
    return fields


def _as_server_sent_events(entries: list[Entry]) -> bytes:
    text = "".join(f"id: {number}\ndata: {json.dumps(fields, ensure_ascii=False)}\n\n" for number, fields in entries)
    # Some clients treat these three characters as line breaks, and `json.dumps` does not escape them.
    for character in "\x85\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text.encode(errors="replace")


def _parse_wait(text: str) -> float:
    """Returns the `wait` parameter as seconds. Raises `HttpRefusal` unless it is a finite number, 0 or more."""
    try:
        seconds = float(text)
        if math.isfinite(seconds) and seconds >= 0:
            return seconds
    except ValueError:
        pass
    raise HttpRefusal(400, "wait must be a number of seconds")
