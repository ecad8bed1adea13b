"""A command that reads an earlier format with no hub running migrates it first, as a hub would."""

import asyncio
import json

import pytest

from channelkit.store import schema
from tests.compatibility import version_1, version_8
from tests.compatibility.test_upgrade_copy import COPY, dump
from tests.support.shared import ROOT

READERS = [("events", "list"), ("audit",), ("status",), ("doctor",)]


@pytest.mark.parametrize("release", [version_1, version_8])
@pytest.mark.parametrize("first", READERS, ids=lambda command: command[0])
async def test_the_folder_is_copied_and_migrated_and_shown_whole(rig, release, first):
    seqs = release.write(database := rig.home / "channelkit.db")
    before = dump(database)
    assert (await rig.cli(*first)).err == ""
    assert dump(database)[0] == len(schema.MIGRATIONS)
    events = json.loads((await rig.cli("events", "list", "--json")).out)
    assert {event["content"]: event["event_id"] for event in events} == {text: f"e{n:x}" for text, n in seqs.items()}
    prompts = [line for line in before[1] if line.startswith('INSERT INTO "prompts"')]
    assert len(json.loads((await rig.cli("audit", "--json")).out)) == len(prompts)
    assert not rig.status()["hub"]
    await rig.start()
    assert dump(rig.home / COPY) == before


async def test_commands_that_start_together_migrate_once(rig):
    version_8.write(database := rig.home / "channelkit.db")
    before = dump(database)
    results = await asyncio.gather(*(rig.cli(*command) for command in READERS))
    assert [each.err for each in results] == [""] * len(READERS)
    assert dump(rig.home / COPY) == before


@pytest.mark.full
@pytest.mark.parametrize(("folder", "stored_format"), [("release-1", 1), ("release-2", 8)])
async def test_nothing_is_migrated_under_an_older_hub(rig, webhook, folder, stored_format):
    if not (release := ROOT / ".tools" / folder).is_dir():
        pytest.skip(f"run `make .tools/{folder}`")
    rig.env["PYTHONPATH"] = str(release)
    await rig.spawn("hub")
    await webhook.up()
    del rig.env["PYTHONPATH"]
    for command in READERS:
        done = await rig.cli(*command)
        assert (done.code, "another version" in done.err) == (1, True)
    await webhook.send("still served")
    assert (dump(rig.home / "channelkit.db")[0], (rig.home / COPY).exists()) == (stored_format, False)
