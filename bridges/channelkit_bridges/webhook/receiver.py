"""Turns a POST into a message, and its receipt into the response."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from time import time
from typing import TYPE_CHECKING, TypeVar

from aiohttp import web

from channelkit import Message, Receipt
from channelkit_bridges.http_connections import HttpConnection
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.bodies import SMALL_BODY_BYTES, Uploads, as_text
from channelkit_bridges.webhook.providers import Delivery
from channelkit_bridges.webhook.senders import Senders
from channelkit_bridges.webhook.settings import WebhookSettings

if TYPE_CHECKING:
    from channelkit_bridges.webhook.routes import Endpoint

_NOT_UTF_8 = re.compile("[\udc80-\udcff]")
_REFUSALS = {"refused": 403, "forbidden": 403, "stale": 409}
# Costly bodies are parsed off the loop, and one at a time, since a parsed body is many times its size.
_PARSER = ThreadPoolExecutor(1, "webhook-parser")
# A summary takes up to 40 µs for each value. Real bodies have a few hundred.
MOST_VALUES_ON_THE_LOOP = 1000

T = TypeVar("T")


class WebhookReceiver:
    """`store` returns once the message is durable, or raises `Unavailable`."""

    def __init__(self, settings: WebhookSettings, store: Callable[[Message], Awaitable[Receipt]]) -> None:
        self.senders = Senders(settings)
        self._settings = settings
        self._store = store
        # Anyone can upload to a route until the signature is checked, and must not take the room of a known sender.
        self._plain_uploads, self._route_uploads = Uploads(), Uploads()
        self._endpoints: dict[str, Endpoint] = {}
        if settings.routes:
            from channelkit_bridges.webhook import routes

            self._endpoints = {name: routes.Endpoint(name, settings) for name in settings.routes}

    async def post(self, request: web.BaseRequest) -> web.Response:
        if endpoint := self._endpoints.get(request.path.strip("/")):
            return await self._post_to_route(request, endpoint)
        sender = self.senders.identify(request)
        (connection := HttpConnection.of(request)).protect()
        body = await self._plain_uploads.read(request)
        try:
            await connection.take_turn()
            key = request.headers.get("Idempotency-Key")
            message = Message(
                as_text(body, request.charset),
                sender,
                meta={"path": request.path, "method": request.method},
                dedupe_keys=(f"{sender}\x1f{_as_stored(key)}",) if key else (),
                digest_key=sender if self._settings.digest else "",
            )
            handling = self._settings.senders.get(sender)
            return _response(await self._store(handling.applied_to(message) if handling else message))
        finally:
            self._plain_uploads.release(body)

    async def _post_to_route(self, request: web.BaseRequest, endpoint: "Endpoint") -> web.Response:
        endpoint.screen(request.headers)
        body = await self._route_uploads.read(request)
        try:
            (connection := HttpConnection.of(request)).protect()
            await connection.take_turn()
            delivery, large = Delivery(body, request.headers, request.query, time()), len(body) > SMALL_BODY_BYTES
            await _call(endpoint.verify, delivery, off_loop=large)
            costly = large or endpoint.has_patterns or body.count(b",") > MOST_VALUES_ON_THE_LOOP
            outcome = await _call(endpoint.read, delivery, off_loop=costly)
            if isinstance(outcome, Message):
                return _response(await self._store(outcome))
            # Not an error: GitLab and PagerDuty switch off a hook that keeps getting those.
            return web.json_response({"event_id": None, "status": "ignored", "detail": outcome.reason})
        finally:
            self._route_uploads.release(body)


async def _call(step: Callable[[Delivery], T], delivery: Delivery, *, off_loop: bool) -> T:
    return await asyncio.get_running_loop().run_in_executor(_PARSER, step, delivery) if off_loop else step(delivery)


def _as_stored(key: str) -> str:
    """The store would turn each byte that is not UTF-8 into `?`. No header holds a NUL, so nothing else gives this."""
    return _NOT_UTF_8.sub(lambda found: f"\0{ord(found[0]):x}", key)


def _response(receipt: Receipt) -> web.Response:
    if status := _REFUSALS.get(receipt.status):
        raise HttpRefusal(status, receipt.detail)
    answer = {"event_id": receipt.event_id or None, "status": receipt.status}
    if receipt.detail:
        answer["detail"] = receipt.detail
    return web.json_response(answer, status=202 if receipt.status == "accepted" else 200)
