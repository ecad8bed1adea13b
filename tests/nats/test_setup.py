"""What `setup nats` shows before it has reached a server."""

from unittest.mock import Mock

import pytest

from channelkit import load_bridge


class _AskedError(Exception):
    """Ends the setup at its first question."""


@pytest.mark.parametrize(
    ("url", "offered"),
    [
        ("nats://127.0.0.1:4222", "nats://127.0.0.1:4222"),
        ("nats://team:s3cret@127.0.0.1:4222", "as before"),
        ("ws://127.0.0.1:8080/?token=s3cret", "as before"),
        ("ws://127.0.0.1:8081,ws://127.0.0.1:8080/s3cret", "as before"),
    ],
)
async def test_a_saved_address_is_offered_only_if_it_can_hold_no_credential(rig, url, offered):
    pytest.importorskip("nats")
    rig.configure(nats={"url": url})
    guide = Mock(**{"ask.side_effect": _AskedError})
    with pytest.raises(_AskedError):
        await load_bridge("nats", rig.env).setup(guide)
    guide.ask.assert_called_once_with("url", offered)
