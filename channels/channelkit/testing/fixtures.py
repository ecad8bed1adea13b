"""The pytest plugin. Load it with `pytest_plugins = ["channelkit.testing.fixtures"]` in `conftest.py`."""

from collections.abc import AsyncIterator
from pathlib import Path

import pytest
import pytest_asyncio

pytest.register_assert_rewrite("channelkit.testing.contract")

from channelkit.testing.rig import Rig  # noqa: E402


@pytest_asyncio.fixture
async def rig(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> AsyncIterator[Rig]:
    """Gives a test a `Rig` in a scratch home, and ends whatever that has started afterwards."""
    rig = Rig(tmp_path)
    monkeypatch.setenv("HOME", rig.env["HOME"])
    for variable in ("CLAUDE_CONFIG_DIR", "CHANNELKIT_HOME"):
        monkeypatch.delenv(variable, raising=False)
    yield rig
    await rig.close()
