import pytest

from tests.support.crowd import crowd  # noqa: F401
from tests.webhook.routes import Routes


@pytest.fixture
def routes(rig, webhook):
    return Routes(rig, webhook)
