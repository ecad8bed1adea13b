"""The edge's HTTP routes."""

from aiohttp import web

from channelkit import Message, Receipt, Rejected, Unavailable
from channelkit_bridges.edge.connection import Connection
from channelkit_bridges.edge.metrics import Metrics
from channelkit_bridges.edge.publisher import Publisher
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.receiver import WebhookReceiver
from channelkit_bridges.webhook.settings import WebhookSettings

_REASONS = {401: "refused", 403: "refused", 413: "too_large", 503: "unavailable"}


class EdgeApp:
    def __init__(self, settings: WebhookSettings, connection: Connection, publisher: Publisher) -> None:
        self._connection = connection
        self._publisher = publisher
        self._metrics = Metrics(connection)
        self._receiver = WebhookReceiver(settings, self._store)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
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
                self._receiver.senders.identify(request)
                return web.Response(body=await self._metrics.exposition(), content_type="text/plain", charset="utf-8")
        raise HttpRefusal(404, "the edge only takes events, by POST; answers and prompts stay with each hub")

    async def _receive(self, request: web.BaseRequest) -> web.Response:
        if request.method != "POST":
            raise HttpRefusal(405, "use POST to send an event", {"Allow": "GET, POST"})
        try:
            return await self._receiver.post(request)
        except HttpRefusal as refusal:
            self._metrics.refused(_REASONS.get(refusal.status, "invalid"))
            raise
        except Unavailable:
            self._metrics.refused("unavailable")
            raise

    async def _store(self, message: Message) -> Receipt:
        try:
            with self._metrics.time_to_store.time():
                receipt = await self._publisher.store(message)
        except Rejected as error:
            raise HttpRefusal(413, str(error)) from None
        if receipt.status == "accepted":
            self._metrics.accepted.inc()
        else:
            self._metrics.refused(receipt.status)
        return receipt
