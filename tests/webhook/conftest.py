import pytest

from channelkit_bridges.webhook import evaluator
from tests.support.crowd import crowd  # noqa: F401
from tests.webhook.routes import Routes


@pytest.fixture
def routes(rig, webhook):
    return Routes(rig, webhook)


@pytest.fixture(autouse=True)
def patient_patterns(monkeypatch):
    """On a busy machine, the helper process can take longer to start than a pattern may take to run."""
    monkeypatch.setattr(evaluator, "LONGEST_WAIT_S", 60)
