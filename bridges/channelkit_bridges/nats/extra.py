"""Checks that the optional `nats` extra is installed.

The nats bridge and `channelkit edge` call this before they import nats-py, so that the user gets the install command
and not an `ImportError`.
"""

from importlib.util import find_spec

from channelkit import Misconfigured


def require_nats() -> None:
    """Raises `Misconfigured`, with the command that installs it, if nats-py is missing."""
    if not find_spec("nats"):
        raise Misconfigured(
            'NATS needs the `nats` extra. In the channelkit clone, run: pip install ".[nats]" '
            '(with pipx: pipx install --force ".[nats]")'
        )
