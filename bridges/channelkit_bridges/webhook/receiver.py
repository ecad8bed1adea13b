"""Authenticates a POST, turns it into a message, stores the message and builds the HTTP response.

The webhook bridge in a hub and the edge (the separate process that puts webhooks into NATS) both use it, each with its
own way of storing. A POST to a route's path must carry that route's signature or secret. A POST to any other path must
come from a sender with a token, unless `auth = "none"` is set.
"""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from time import time
from typing import TYPE_CHECKING, TypeVar

from aiohttp import web
from yarl import URL

from channelkit import Message, Receipt
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.http_connections import HttpConnection
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.authorization import BASIC_CHALLENGE, has_credentials, may_ask_for_a_password, token_in
from channelkit_bridges.webhook.bodies import SMALL_BODY_BYTES, BodyReader, as_text
from channelkit_bridges.webhook.providers import Delivery
from channelkit_bridges.webhook.sender_fields import with_fields_of_its_json
from channelkit_bridges.webhook.settings import ANONYMOUS, WebhookSettings

if TYPE_CHECKING:
    from channelkit_bridges.webhook.routes import Endpoint

_NOT_UTF_8 = re.compile("[\udc80-\udcff]")
"""Matches the surrogates that stand for a header's bytes that are not UTF-8."""
_HTTP_STATUS_OF_REFUSALS = {"refused": 403, "forbidden": 403, "stale": 409}
_PARSER = ThreadPoolExecutor(1, "webhook-parser")
"""Parses costly bodies away from the event loop. It has one thread, since a parsed body takes many times its size."""
MOST_VALUES_ON_THE_LOOP = 1000
"""A body with more JSON values is costly. A summary takes up to 60 µs for each, and real bodies have a few hundred."""

_BROWSER_HEADERS = ("Origin", "Sec-Fetch-Site", "Referer")
_PROXY_HEADERS = (
    "Forwarded",
    "Via",
    "X-Forwarded-For",
    "X-Forwarded-Host",
    "X-Forwarded-Proto",
    "X-Real-IP",
    "CF-Connecting-IP",
)
_HOW_TO_SEND_A_TOKEN = (
    "send `Authorization: Bearer TOKEN`, or the token as a Basic password. Tokens are under [webhook.senders] in "
    "config.toml, in CHANNELKIT_HOME (by default ~/.claude/channels/channelkit); `channelkit setup webhook` prints them"
)

T = TypeVar("T")


class SenderTokens:
    """Finds out which of the configured senders made a request."""

    def __init__(self, settings: WebhookSettings) -> None:
        self._needs_no_token = settings.auth == "none"
        # Tokens are looked up by their hashes, so the time taken does not reveal how much of a token was right.
        self._by_hash = {_hash(sender.token.get_secret_value()): name for name, sender in settings.senders.items()}

    def identify(self, request: web.BaseRequest) -> str:
        """Returns the sender's name, or raises `HttpRefusal`."""
        if self._needs_no_token:
            _refuse_unless_local(request)
            return ANONYMOUS
        sender = self._by_hash.get(_hash(token_in(request.headers)))
        if sender:
            return sender
        problem = "wrong token" if has_credentials(request.headers) else "no token"
        if "token" in request.query:
            problem += ", and ?token= counts only in a POST to the exact path of a `token` route"
        # Some clients read only the first challenge.
        asks = may_ask_for_a_password(request.method, request.headers)
        challenges = f"{BASIC_CHALLENGE}, Bearer" if asks else "Bearer"
        raise HttpRefusal(401, f"{problem}: {_HOW_TO_SEND_A_TOKEN}", {"WWW-Authenticate": challenges})


class WebhookReceiver:
    """Handles the POSTs of all senders and routes.

    `store` must return only once the message is safely stored, and raise `Unavailable` if it cannot be.
    """

    def __init__(self, settings: WebhookSettings, store: Callable[[Message], Awaitable[Receipt]]) -> None:
        self.senders = SenderTokens(settings)
        self._settings = settings
        self._store = store
        # Anyone can upload to a route, since a signature is checked only after the body is read. Routes therefore
        # have their own memory limit, and cannot use up that of senders with a token.
        self._sender_bodies = BodyReader()
        self._route_bodies = BodyReader()
        self._endpoints: dict[str, Endpoint] = {}
        if settings.routes:
            from channelkit_bridges.webhook import routes

            self._endpoints = {name: routes.Endpoint(name, settings) for name in settings.routes}

    async def post(self, request: web.BaseRequest) -> web.Response:
        """Handles one POST. Raises `HttpRefusal` or `Unavailable` if it is not accepted."""
        endpoint = self._endpoints.get(request.path.strip("/"))
        if endpoint:
            return await self._post_to_route(request, endpoint)
        sender = self.senders.identify(request)
        connection = HttpConnection.of(request)
        connection.protect()
        body = await self._sender_bodies.read(request)
        try:
            await connection.take_turn()
            key = request.headers.get("Idempotency-Key")
            # If a client has escaped the `?` of an address, the path holds the query, and so perhaps a secret.
            message = Message(
                as_text(body, request.charset),
                sender,
                meta={"path": request.path.partition("?")[0], "method": request.method},
                dedupe_keys=(f"{sender}\x1f{_escape_invalid_bytes(key)}",) if key else (),
                digest_key=sender if self._settings.digest else "",
            )
            message = with_fields_of_its_json(message)
            handling = self._settings.senders.get(sender)
            return _response(request, await self._store(handling.applied_to(message) if handling else message))
        finally:
            self._sender_bodies.release(body)

    async def _post_to_route(self, request: web.BaseRequest, endpoint: "Endpoint") -> web.Response:
        endpoint.check_before_reading(request.headers, request.query)
        body = await self._route_bodies.read(request)
        try:
            connection = HttpConnection.of(request)
            connection.protect()
            await connection.take_turn()
            delivery = Delivery(body, request.headers, request.query, time())
            is_large = len(body) > SMALL_BODY_BYTES
            await _run(endpoint.verify, delivery, in_thread=is_large)
            is_costly = is_large or endpoint.uses_helper_process or _has_many_values(body)
            outcome = await _run(endpoint.to_message, delivery, in_thread=is_costly)
            if isinstance(outcome, Message):
                return _response(request, await self._store(outcome))
            if outcome.for_its_incident:
                await self._store(outcome.for_its_incident)
            # An ignored webhook gets 200, because GitLab and PagerDuty switch off a webhook that keeps getting errors.
            return web.json_response({"event_id": None, "status": "ignored", "detail": outcome.reason})
        finally:
            self._route_bodies.release(body)


def _has_many_values(body: bytes) -> bool:
    """Estimates that from the commas of JSON, which a form escapes."""
    return body.count(b",") + body.count(b"%2") > MOST_VALUES_ON_THE_LOOP


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.strip().encode(errors="surrogateescape")).digest()


def _refuse_unless_local(request: web.BaseRequest) -> None:
    """Raises `HttpRefusal` if the headers show that a browser or a proxy made the request, or name another host."""
    if any(name in request.headers for name in _BROWSER_HEADERS):
        raise HttpRefusal(403, 'requests from a browser are refused under auth = "none"')
    if any(name in request.headers for name in _PROXY_HEADERS):
        raise HttpRefusal(403, 'requests through a proxy or tunnel are refused under auth = "none"')
    try:
        host = URL.build(authority=request.headers.get("Host", "localhost")).host
    except ValueError:
        host = None
    if not is_loopback(host or ""):
        raise HttpRefusal(403, 'the Host must be localhost or a loopback address under auth = "none"')


async def _run(step: Callable[[Delivery], T], delivery: Delivery, *, in_thread: bool) -> T:
    if in_thread:
        return await asyncio.get_running_loop().run_in_executor(_PARSER, step, delivery)
    return step(delivery)


def _escape_invalid_bytes(key: str) -> str:
    """Returns an idempotency key with each byte that is not UTF-8 written as a NUL and a hexadecimal number.

    The database would turn each such byte into `?`, which would make different keys equal. No header can hold a NUL, so
    an escaped key never equals another key.
    """
    return _NOT_UTF_8.sub(lambda found: f"\0{ord(found[0]):x}", key)


def _response(request: web.BaseRequest, receipt: Receipt) -> web.Response:
    """Returns the response for the receipt of a message, or raises `HttpRefusal` if the message was refused."""
    status = _HTTP_STATUS_OF_REFUSALS.get(receipt.status)
    if status:
        raise HttpRefusal(status, receipt.detail)
    answer = {"event_id": receipt.event_id or None, "status": receipt.status}
    if receipt.detail:
        answer["detail"] = receipt.detail
    # Some services, such as Linear, take any status but 200 for a failure. Their address can ask for that.
    is_202 = receipt.status == "accepted" and request.query.get("ok") != "200"
    return web.json_response(answer, status=202 if is_202 else 200)
