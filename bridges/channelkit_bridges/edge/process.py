"""Runs the edge for the `channelkit edge` command.

It reads the settings, sets up logging, and serves requests until SIGTERM or SIGINT. Requests that are in flight then
get a moment to finish.
"""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp.http import HttpProcessingError

from channelkit import ChannelError, Misconfigured, explain, load_bridge
from channelkit_bridges.edge.app import EdgeApp
from channelkit_bridges.edge.connection import StreamConnection
from channelkit_bridges.edge.publisher import EventPublisher
from channelkit_bridges.edge.sweeper import PartSweeper
from channelkit_bridges.http_server import HttpServer
from channelkit_bridges.nats.settings import NatsSettings
from channelkit_bridges.webhook.settings import WebhookSettings

log = logging.getLogger(__name__)


class _RedactingFormatter(logging.Formatter):
    """Formats log records with UTC times, and removes every secret that the process has loaded."""

    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        # `explain` is how the public API offers redaction, and it takes an error.
        return explain(ChannelError(super().format(record)))


def main() -> None:
    """Runs the edge until it is told to stop. Raises `Misconfigured` if the settings cannot work."""
    webhook = load_bridge("webhook").settings
    nats = load_bridge("nats").settings
    assert isinstance(webhook, WebhookSettings)
    assert isinstance(nats, NatsSettings)
    if not (webhook.senders or webhook.routes or webhook.auth == "none"):
        raise Misconfigured(
            "the edge would refuse every request: add [webhook.routes.NAME] or [webhook.senders.NAME] to config.toml, "
            "in CHANNELKIT_HOME (by default ~/.claude/channels/channelkit)"
        )
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger(__package__).setLevel(logging.INFO)
    # aiohttp logs the text of each malformed request. Those are common on a public port, and may hold a token.
    logging.getLogger("aiohttp.server").addFilter(_is_worth_logging)
    asyncio.run(_serve(webhook, nats))


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Returns False for a record about a malformed HTTP request."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def _serve(webhook: WebhookSettings, nats: NatsSettings) -> None:
    stopping = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    async with running(webhook, nats):
        routes = ", ".join(webhook.routes) or "none"
        senders = ", ".join(webhook.senders) or "none"
        log.info("listening on %s:%d; routes: %s; senders: %s", webhook.host, webhook.port, routes, senders)
        if any(
            route.session or route.reply_to or route.prompt or route.escalate_to for route in webhook.routes.values()
        ):
            log.info("the edge ignores session, reply_to, prompt and escalate_to; set them in each hub's config.toml")
        await stopping.wait()
        log.info("finishing the requests in flight")


@asynccontextmanager
async def running(webhook: WebhookSettings, nats: NatsSettings) -> AsyncIterator[None]:
    """Connects to NATS and serves HTTP for as long as the `async with` block lasts."""
    connection = StreamConnection(nats)
    sweeper = PartSweeper(connection)
    server = HttpServer(EdgeApp(webhook, connection, EventPublisher(connection, sweeper)).handle)
    try:
        await connection.start()
        await server.listen(webhook.host, webhook.port, setting="webhook.port")
        yield
    finally:
        await server.close()
        await sweeper.close()
        await connection.close()
