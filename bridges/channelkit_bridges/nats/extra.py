"""nats-py is optional, so its absence must be explained before anything imports it."""

from importlib.util import find_spec

from channelkit import Misconfigured


def require_nats() -> None:
    if not find_spec("nats"):
        raise Misconfigured(
            'NATS needs the `nats` extra. In the channelkit clone, run: pip install ".[nats]" '
            '(with pipx: pipx install --force ".[nats]")'
        )
