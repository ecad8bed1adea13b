"""The edge's life: read the settings, listen, and drain on a signal."""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp.http import HttpProcessingError

from channelkit import ChannelError, Misconfigured, explain, load_bridge
from channelkit_bridges.edge.app import EdgeApp
from channelkit_bridges.edge.connection import Connection
from channelkit_bridges.edge.publisher import Publisher
from channelkit_bridges.edge.sweeper import Sweeper
from channelkit_bridges.http_server import HttpServer
from channelkit_bridges.nats.settings import NatsSettings
from channelkit_bridges.webhook.settings import WebhookSettings

log = logging.getLogger(__name__)


class _Redacting(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        return explain(ChannelError(super().format(record)))


def main() -> None:
    webhook, nats = load_bridge("webhook").settings, load_bridge("nats").settings
    assert isinstance(webhook, WebhookSettings)
    assert isinstance(nats, NatsSettings)
    if not (webhook.senders or webhook.routes or webhook.auth == "none"):
        raise Misconfigured(
            "the edge would refuse every request: add [webhook.routes.NAME] or [webhook.senders.NAME] to config.toml, "
            "in CHANNELKIT_HOME (by default ~/.claude/channels/channelkit)"
        )
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger(__package__).setLevel(logging.INFO)
    # It quotes malformed requests, which are everyday noise on a public port and may hold a token.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    asyncio.run(_serve(webhook, nats))


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def _serve(webhook: WebhookSettings, nats: NatsSettings) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with running(webhook, nats):
        routes, senders = (", ".join(names) or "none" for names in (webhook.routes, webhook.senders))
        log.info("listening on %s:%d; routes: %s; senders: %s", webhook.host, webhook.port, routes, senders)
        if any(route.session or route.reply_to or route.prompt for route in webhook.routes.values()):
            log.info("session, reply_to and prompt do not travel: each hub applies those in its own config.toml")
        await stopping.wait()
        log.info("finishing the requests in flight")


@asynccontextmanager
async def running(webhook: WebhookSettings, nats: NatsSettings) -> AsyncIterator[None]:
    connection = Connection(nats)
    sweeper = Sweeper(connection)
    server = HttpServer(EdgeApp(webhook, connection, Publisher(connection, sweeper)).handle)
    try:
        await connection.start()
        await server.listen(webhook.host, webhook.port, setting="webhook.port")
        yield
    finally:
        await server.close()
        await sweeper.close()
        await connection.close()
