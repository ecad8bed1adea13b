"""Creates and inspects the JetStream stream in which the edge keeps events.

Each time that the edge connects, it creates the stream, or applies the limits in config.toml to the existing one.
"""

import math
from typing import Any

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from channelkit import Retry
from channelkit_bridges.nats.envelope import STREAM, SUBJECTS
from channelkit_bridges.nats.settings import NatsSettings

DAY_S = 86400
DUPLICATE_WINDOW_S = DAY_S
"""How long JetStream remembers a message's ID in order to recognise a repeat."""
CLUSTER_REPLICAS = 3
# These are JetStream's error codes, from errors.json in nats-server's source.
_NOT_CLUSTERED = 10074
_NO_SPACE = 10047


async def create_or_update(js: JetStreamContext, settings: NatsSettings) -> api.StreamConfig:
    """Returns the stream's resulting configuration. Raises `Retry` if the server has no room for a stream so large."""
    try:
        try:
            existing = await js.stream_info(STREAM)
            return await _update(js, existing.config, settings)
        except NotFoundError:
            return await _create(js, settings)
    except APIError as error:
        if error.err_code == _NO_SPACE:
            raise Retry(f"NATS has no room for a stream of {settings.max_mib:,} MiB; lower nats.max_mib") from None
        raise


def describe(config: api.StreamConfig) -> str:
    """Returns the stream's limits in words, for the log."""
    age = f"for {config.max_age / DAY_S:g} days" if config.max_age else "with no time limit"
    limit_bytes = config.max_bytes or 0
    size = f"up to {limit_bytes / 2**20:,.0f} MiB" if limit_bytes > 0 else "with no size limit"
    return f"the stream keeps events {age}, {size}; replicas: {config.num_replicas}"


async def free_bytes(js: JetStreamContext) -> float:
    """Returns how much more the stream accepts. That is infinite if it has no limit, or drops old messages for room."""
    stream = await js.stream_info(STREAM)
    limit = stream.config.max_bytes or 0
    return limit - stream.state.bytes if limit > 0 and stream.config.discard == api.DiscardPolicy.NEW else math.inf


async def find_message(js: JetStreamContext, **query: Any) -> api.RawStreamMsg | None:
    """Returns one message of the stream, or None if there is no such message.

    It is chosen by `seq`, or as the last one on a `subject`. With both and `next=True`, it is the first one on that
    subject from that sequence number on.
    """
    try:
        return await js.get_msg(STREAM, **query)
    except NotFoundError:
        return None


def _limits(settings: NatsSettings) -> dict[str, dict[str, Any]]:
    """Returns, for each key of `[nats]` that sets a limit, the fields of the stream's configuration that it gives."""
    age_s = round(settings.keep_days * DAY_S)
    return {
        "keep_days": {"max_age": age_s, "duplicate_window": min(DUPLICATE_WINDOW_S, age_s)},
        "max_mib": {"max_bytes": settings.max_mib * 2**20},
        "replicas": {"num_replicas": settings.replicas or CLUSTER_REPLICAS},
    }


async def _create(js: JetStreamContext, settings: NatsSettings) -> api.StreamConfig:
    """Creates the stream. Unless `nats.replicas` is set, a server that is not in a cluster gets one replica."""
    config = api.StreamConfig(
        name=STREAM,
        subjects=list(SUBJECTS),
        storage=api.StorageType.FILE,
        # An event stays after it is acknowledged, so that a hub which connects later still gets it.
        retention=api.RetentionPolicy.LIMITS,
        # A full stream refuses new events, and never drops one that it has accepted.
        discard=api.DiscardPolicy.NEW,
        **{field: value for fields in _limits(settings).values() for field, value in fields.items()},
    )
    try:
        return (await js.add_stream(config)).config
    except APIError as error:
        if error.err_code != _NOT_CLUSTERED or settings.replicas:
            raise
        return (await js.add_stream(config, num_replicas=1)).config


async def _update(js: JetStreamContext, config: api.StreamConfig, settings: NatsSettings) -> api.StreamConfig:
    """Applies only the limits that are written in config.toml, so a default never shrinks an enlarged stream."""
    changes = {
        field: value
        for key, fields in _limits(settings).items()
        for field, value in fields.items()
        if key in settings.model_fields_set and getattr(config, field) != value
    }
    return (await js.update_stream(config, **changes)).config if changes else config
