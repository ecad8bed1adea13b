import pytest

from tests.support.bare_hub import BareHub


@pytest.fixture
async def bare(tmp_path):
    """Its sessions are api and docs, and its approver is 1."""
    hub = BareHub(tmp_path)
    hub.rig.write_access("chat", allowFrom=["1"])
    hub.rig.configure(bridges={"chat": {"approvers": ["1"]}})
    await hub.start_hub()
    hub.parts.supervisor.start_due()
    yield hub
    await hub.stop_hub()
