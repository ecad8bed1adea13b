"""Answers the edge's HTTP requests: events that are posted to it, health checks and metrics.

The webhook bridge's receiver authenticates and reads each POST. The message that it yields is then stored in NATS.
"""

from aiohttp import web

from channelkit import Message, Receipt, Rejected, Unavailable
from channelkit_bridges.edge.connection import StreamConnection
from channelkit_bridges.edge.metrics import EdgeMetrics
from channelkit_bridges.edge.publisher import EventPublisher
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.receiver import WebhookReceiver
from channelkit_bridges.webhook.settings import WebhookSettings

_REASON_BY_STATUS = {401: "refused", 403: "refused", 413: "too_large", 503: "unavailable"}
"""The `reason` label under which a refused request is counted. Any other status counts as "invalid"."""


class EdgeApp:
    """Routes each HTTP request, and counts the events that are accepted or refused."""

    def __init__(self, settings: WebhookSettings, connection: StreamConnection, publisher: EventPublisher) -> None:
        self._connection = connection
        self._publisher = publisher
        self._metrics = EdgeMetrics(connection)
        self._receiver = WebhookReceiver(settings, self._store)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Answers one request. The HTTP server turns `HttpRefusal` and `Unavailable` into error responses."""
        if request.method not in ("GET", "HEAD"):
            return await self._receive(request)
        match request.path:
            case "/healthz":
                return web.json_response({"status": "ok"})
            case "/readyz" if self._connection.ready:
                return web.json_response({"status": "ok"})
            case "/readyz":
                raise Unavailable("NATS is not available")
            case "/metrics":
                self._receiver.senders.identify(request)  # This raises unless the request has a sender's token.
                return web.Response(body=await self._metrics.exposition(), content_type="text/plain", charset="utf-8")
        raise HttpRefusal(404, "the edge only accepts events, by POST; ask a hub for answers and prompts")

    async def _receive(self, request: web.BaseRequest) -> web.Response:
        if request.method != "POST":
            raise HttpRefusal(405, "use POST to send an event", {"Allow": "GET, POST"})
        try:
            return await self._receiver.post(request)
        except HttpRefusal as refusal:
            self._metrics.count_refusal(_REASON_BY_STATUS.get(refusal.status, "invalid"))
            raise
        except Unavailable:
            self._metrics.count_refusal("unavailable")
            raise

    async def _store(self, message: Message) -> Receipt:
        """Stores a message that the receiver has verified, and counts the result."""
        try:
            with self._metrics.time_to_store.time():
                receipt = await self._publisher.store(message)
        except Rejected as error:
            raise HttpRefusal(413, str(error)) from None
        if receipt.status == "accepted":
            self._metrics.accepted.inc()
        else:
            self._metrics.count_refusal(receipt.status)
        return receipt
