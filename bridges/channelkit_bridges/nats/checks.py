"""The checks that `channelkit setup nats` and `channelkit doctor` run against the NATS server.

They only read. They fetch no event, and create neither the stream nor a consumer.
"""

from nats.js.errors import NotFoundError

from channelkit import ChannelError, Finding, explain
from channelkit_bridges.nats.credentials import may_be_unencrypted
from channelkit_bridges.nats.envelope import STREAM
from channelkit_bridges.nats.fetcher import NO_STREAM_MESSAGE, UNSAFE_CONSUMER_REMEDY, consumer_subjects
from channelkit_bridges.nats.hazards import consumer_hazard, stream_hazard
from channelkit_bridges.nats.link import NatsLink
from channelkit_bridges.nats.settings import NatsSettings

NEARLY_FULL = 0.8
"""The share of the stream's size limit above which the user is warned."""


async def check_nats(settings: NatsSettings) -> list[Finding]:
    """Connects as a hub would, and returns findings about the connection, the stream and this hub's consumers."""
    link = NatsLink(settings, "hub")
    try:
        await link.open()
        with link.failures_as_retry():
            findings = await _check_stream(link, settings)
    except ChannelError as error:
        return [Finding("problem", explain(error), "Check [nats] in config.toml, or run: channelkit setup nats")]
    finally:
        await link.close()
    if may_be_unencrypted(settings):
        text = "the connection to NATS may be unencrypted, because its address does not ask for TLS"
        findings.append(Finding("warning", text, "Use tls:// or wss:// in nats.url"))
    return findings


async def _check_stream(link: NatsLink, settings: NatsSettings) -> list[Finding]:
    try:
        stream = await link.js.stream_info(STREAM)
    except NotFoundError:
        return [Finding("warning", NO_STREAM_MESSAGE)]
    days = (stream.config.max_age or 0) / 86400
    kept = f"for {days:g} days" if days else "with no time limit"
    summary = f"NATS at {settings.hosts} keeps events {kept}; messages now in the stream: {stream.state.messages:,}"
    findings = [Finding("ok", summary)]
    limit_bytes = stream.config.max_bytes or 0
    if limit_bytes > 0 and stream.state.bytes > limit_bytes * NEARLY_FULL:
        text = f"the stream is {stream.state.bytes / limit_bytes:.0%} full, and the edge refuses events when it is full"
        findings.append(Finding("warning", text, "Raise nats.max_mib on the edge, or lower nats.keep_days"))
    hazard = stream_hazard(stream.config)
    if hazard:
        remedy = "Change that on the server; docs/reference/edge.md says what the edge expects"
        findings.append(Finding("warning", hazard, remedy))
    if settings.consumer:
        for name, subjects in consumer_subjects(settings).items():
            findings += await _check_consumer(link, name, subjects)
    return findings


async def _check_consumer(link: NatsLink, name: str, subjects: str) -> list[Finding]:
    try:
        consumer = await link.js.consumer_info(STREAM, name)
    except NotFoundError:
        return [Finding("ok", f"the consumer {name} is new, and will get what the stream holds")]
    waiting = (consumer.num_pending or 0) + (consumer.num_ack_pending or 0)
    findings = [Finding("ok", f"events waiting for the consumer {name}: {waiting:,}")]
    hazard = consumer_hazard(consumer.config, subjects)
    if hazard:
        findings.append(Finding("problem", hazard, UNSAFE_CONSUMER_REMEDY))
    return findings
