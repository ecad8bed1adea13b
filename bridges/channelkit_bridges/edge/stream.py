"""Creates the stream, applies the limits that config.toml states, and looks into it."""

import math
from typing import Any

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from channelkit import Retry
from channelkit_bridges.nats.envelope import STREAM, SUBJECTS
from channelkit_bridges.nats.settings import NatsSettings

DAY_S = 86400
DUPLICATE_WINDOW_S = DAY_S
CLUSTER_REPLICAS = 3
# nats-server's errors.json.
_NOT_CLUSTERED = 10074
_NO_SPACE = 10047


async def ensure(js: JetStreamContext, settings: NatsSettings) -> api.StreamConfig:
    try:
        try:
            return await _update(js, (await js.stream_info(STREAM)).config, settings)
        except NotFoundError:
            return await _create(js, settings)
    except APIError as error:
        if error.err_code == _NO_SPACE:
            raise Retry(f"NATS has no room for a stream of {settings.max_mib:,} MiB; lower nats.max_mib") from None
        raise


def describe(config: api.StreamConfig) -> str:
    age = f"{config.max_age / DAY_S:g} days" if config.max_age else "for good"
    size = f"up to {size / 2**20:,.0f} MiB" if (size := config.max_bytes or 0) > 0 else "with no limit of size"
    return f"the stream keeps events {age}, {size}; replicas: {config.num_replicas}"


async def room_bytes(js: JetStreamContext) -> float:
    stream = await js.stream_info(STREAM)
    limit = stream.config.max_bytes or 0
    return limit - stream.state.bytes if limit > 0 and stream.config.discard == api.DiscardPolicy.NEW else math.inf


async def find(js: JetStreamContext, **which: Any) -> api.RawStreamMsg | None:
    try:
        return await js.get_msg(STREAM, **which)
    except NotFoundError:
        return None


def _limits(settings: NatsSettings) -> dict[str, dict[str, Any]]:
    """The stream's fields, by the setting that they come from."""
    age_s = round(settings.keep_days * DAY_S)
    return {
        "keep_days": {"max_age": age_s, "duplicate_window": min(DUPLICATE_WINDOW_S, age_s)},
        "max_mib": {"max_bytes": settings.max_mib * 2**20},
        "replicas": {"num_replicas": settings.replicas or CLUSTER_REPLICAS},
    }


async def _create(js: JetStreamContext, settings: NatsSettings) -> api.StreamConfig:
    config = api.StreamConfig(
        name=STREAM,
        subjects=list(SUBJECTS),
        storage=api.StorageType.FILE,
        # An event outlives its acknowledgement, for consumers that do not exist yet.
        retention=api.RetentionPolicy.LIMITS,
        # A full stream refuses. It never drops an event that was accepted.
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
    """Only what is written in config.toml is applied: a default must not shrink a stream that someone enlarged."""
    changes = {
        field: value
        for key, fields in _limits(settings).items()
        for field, value in fields.items()
        if key in settings.model_fields_set and getattr(config, field) != value
    }
    return (await js.update_stream(config, **changes)).config if changes else config
