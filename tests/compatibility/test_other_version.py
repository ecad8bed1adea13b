"""A command that meets a running hub of another version says one thing, and asks nothing of it."""

import re
import shutil
from pathlib import Path

import pytest

import channelkit
from tests.support.shared import ROOT

COMMANDS = [("send", "hello"), ("ask", "hello"), ("status",), ("doctor",), ("open",), ("away",), ("back",)]


@pytest.fixture(params=[*(pytest.param(f"release-{number}", marks=pytest.mark.full) for number in (1, 2)), "99.0"])
async def other_hub(request, rig, webhook, tmp_path):
    """A resident hub of a released version, or of this code under a later number."""
    if request.param.startswith("release"):
        site = ROOT / ".tools" / request.param
        if not site.is_dir():
            pytest.skip(f"run `make .tools/{request.param}`")
    else:
        site = tmp_path / "site"
        first_file = (
            shutil.copytree(
                Path(channelkit.__file__).parent, site / "channelkit", ignore=shutil.ignore_patterns("__pycache__")
            )
            / "__init__.py"
        )
        first_file.write_text(re.sub('__version__ = ".*"', f'__version__ = "{request.param}"', first_file.read_text()))
    rig.env["PYTHONPATH"] = str(site)
    hub = await rig.spawn("hub")
    await webhook.up()
    del rig.env["PYTHONPATH"]
    return hub


async def test_every_command_gives_the_same_message_and_stop_works(rig, webhook, other_hub):
    await webhook.send("kept")
    results = [await rig.cli(*command) for command in COMMANDS]
    assert {(each.code, each.out, each.err) for each in results} == {(1, "", results[0].err)}
    assert "another version" in results[0].err
    assert "`channelkit stop`" in results[0].err
    assert sum(rig.status()["events"].values()) == 1

    assert (await rig.cli("stop")).out == "The hub has stopped.\n"
    assert "kept" in (await rig.cli("events", "list")).out
