"""Settings with which a stream or a consumer that someone else made or changed would lose events."""

from collections.abc import Mapping

from nats.js import api

from channelkit_bridges.nats.envelope import STREAM, SUBJECTS


def stream_hazard(config: api.StreamConfig) -> str:
    subjects = set(config.subjects or ())
    unsafe = {
        "subjects": not (subjects.issuperset(SUBJECTS) or f"{STREAM}.>" in subjects),
        "storage": config.storage != api.StorageType.FILE,
        "retention": config.retention != api.RetentionPolicy.LIMITS,
        "discard": config.discard != api.DiscardPolicy.NEW,
        "max_msgs_per_subject": config.max_msgs_per_subject > 0,
    }
    return _hazard(f"the stream `{STREAM}`", unsafe)


def consumer_hazard(config: api.ConsumerConfig, subjects: str) -> str:
    unsafe = {
        "filter_subject": config.filter_subject != subjects,
        "ack_policy": config.ack_policy != api.AckPolicy.EXPLICIT,
        "max_deliver": (config.max_deliver or 0) > 0,
        "headers_only": bool(config.headers_only),
        "deliver_subject": bool(config.deliver_subject),
    }
    return _hazard(f"the consumer {config.durable_name}", unsafe)


def _hazard(what: str, unsafe: Mapping[str, bool]) -> str:
    fields = " and ".join(name for name, is_unsafe in unsafe.items() if is_unsafe)
    return fields and f"{what} can lose events, because of its {fields}"
