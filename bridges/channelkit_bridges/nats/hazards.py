"""Finds settings of the NATS stream, or of a consumer, that can lose events.

channelkit creates both with safe settings, but someone may have created or changed them by hand. The edge and the nats
bridge check them as they connect, and so does `channelkit doctor`.
"""

from collections.abc import Mapping

from nats.js import api

from channelkit_bridges.nats.envelope import STREAM, SUBJECTS


def stream_hazard(config: api.StreamConfig) -> str:
    """Returns a sentence that names the stream's unsafe settings, or "" if it has none."""
    subjects = set(config.subjects or ())
    unsafe = {
        "subjects": not (subjects.issuperset(SUBJECTS) or f"{STREAM}.>" in subjects),
        "storage": config.storage != api.StorageType.FILE,
        "retention": config.retention != api.RetentionPolicy.LIMITS,
        "discard": config.discard != api.DiscardPolicy.NEW,
        "max_msgs_per_subject": config.max_msgs_per_subject > 0,
    }
    return _describe(f"the stream `{STREAM}`", unsafe)


def consumer_hazard(config: api.ConsumerConfig, subjects: str) -> str:
    """Returns a sentence that names the consumer's unsafe settings, or "". It should receive exactly `subjects`."""
    unsafe = {
        "filter_subject": config.filter_subject != subjects,
        "ack_policy": config.ack_policy != api.AckPolicy.EXPLICIT,
        "max_deliver": (config.max_deliver or 0) > 0,
        "headers_only": bool(config.headers_only),
        "deliver_subject": bool(config.deliver_subject),
    }
    return _describe(f"the consumer {config.durable_name}", unsafe)


def _describe(what: str, unsafe: Mapping[str, bool]) -> str:
    fields = " and ".join(name for name, is_unsafe in unsafe.items() if is_unsafe)
    return f"{what} can lose events, because of its {fields}" if fields else ""
