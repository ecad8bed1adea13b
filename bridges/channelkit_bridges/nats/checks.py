"""What `setup` and `doctor` find out about the stream. It takes no event and creates nothing."""

from nats.js.errors import NotFoundError

from channelkit import ChannelError, Finding, explain
from channelkit_bridges.nats.consumer import NEW_CONSUMER, NO_STREAM, durables
from channelkit_bridges.nats.credentials import is_exposed
from channelkit_bridges.nats.envelope import STREAM
from channelkit_bridges.nats.hazards import consumer_hazard, stream_hazard
from channelkit_bridges.nats.link import Link
from channelkit_bridges.nats.settings import NatsSettings

NEARLY_FULL = 0.8


async def findings(settings: NatsSettings) -> list[Finding]:
    link = Link(settings, "hub")
    try:
        await link.open()
        with link.explained():
            found = await _stream(link, settings)
    except ChannelError as error:
        return [Finding("problem", explain(error), "Check [nats] in config.toml, or run: channelkit setup nats")]
    finally:
        await link.close()
    if is_exposed(settings):
        found.append(Finding("warning", "the address does not ask for TLS", "Use tls:// or wss:// in nats.url"))
    return found


async def _stream(link: Link, settings: NatsSettings) -> list[Finding]:
    try:
        stream = await link.js.stream_info(STREAM)
    except NotFoundError:
        return [Finding("warning", NO_STREAM)]
    days = (stream.config.max_age or 0) / 86400
    kept = f"for {days:g} days" if days else "for good"
    found = [Finding("ok", f"NATS at {settings.where} keeps events {kept}; in the stream: {stream.state.messages:,}")]
    if 0 < (limit := stream.config.max_bytes or 0) * NEARLY_FULL < stream.state.bytes:
        text = f"the stream is {stream.state.bytes / limit:.0%} full, and the edge refuses events when it is full"
        found.append(Finding("warning", text, "Raise nats.max_mib on the edge, or lower nats.keep_days"))
    if hazard := stream_hazard(stream.config):
        found.append(Finding("warning", hazard, "Change that on the server; docs/edge.md says what the edge expects"))
    for name, subjects in durables(settings).items() if settings.consumer else ():
        try:
            consumer = await link.js.consumer_info(STREAM, name)
            waiting = (consumer.num_pending or 0) + (consumer.num_ack_pending or 0)
            found.append(Finding("ok", f"events waiting for the consumer {name}: {waiting:,}"))
            if hazard := consumer_hazard(consumer.config, subjects):
                found.append(Finding("problem", hazard, NEW_CONSUMER))
        except NotFoundError:
            found.append(Finding("ok", f"the consumer {name} is new, and will get what the stream holds"))
    return found
