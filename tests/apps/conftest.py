import threading

import pytest

import channelkit


@pytest.fixture
def app():
    """An app with no handlers yet. Add those, and then call `rig.add(app)`."""
    return channelkit.App("ops")


@pytest.fixture
def released():
    """What a handler that blocks waits for. It is set as the test ends, so that no thread is left."""
    event = threading.Event()
    yield event
    event.set()
