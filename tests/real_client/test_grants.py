"""Verdicts through the held hook. The client ignores verdicts by ID, so only the hook can have carried these."""

import json

from channelkit.testing import until
from tests.real_client.client import PATIENCE_S
from tests.real_client.model import use
from tests.support.files import contents

ALWAYS = "Allow for this session"


def settings_files(rig):
    return contents(rig.project, "settings*.json") | contents(rig.env["HOME"], "settings*.json")


def open_card(desk):
    return next((each for each in desk.messages.values() if each["buttons"] and each["id"] not in desk.tapped), None)


async def test_always_covers_the_next_matching_call_and_no_compound_one_and_changes_no_file(rig, model, desk):
    desk.add_permission_requests()
    before = settings_files(rig)
    commands = ("git commit -m x", "git commit -m y", "git commit -m z && touch made")
    model.script(*(calls := [use("Bash", command=each) for each in commands]))
    await desk.terminal.submit("go")
    card = await desk.page_shows("git commit -m x")
    assert card["prompt"]["rule"] == "Bash(git commit *)"
    await desk.tap(card, ALWAYS)
    await desk.tap(await desk.page_shows("touch made"), "Deny")
    assert "denied" in (await model.outcome(calls[2]))[0]
    assert all("not a git repository" in model.result(call)[0] for call in calls[:2])
    assert "git commit -m y" not in str(desk.messages)
    assert settings_files(rig) == before


async def test_an_edit_is_a_diff_and_accepting_edits_covers_the_next(rig, model, desk):
    desk.add_permission_requests()
    (file := rig.project / "cart.py").write_text("one\ntwo\n")
    before = settings_files(rig)
    edits = [use("Edit", file_path=str(file), old_string=old, new_string=old.upper()) for old in ("one", "two")]
    model.script(use("Read", file_path=str(file)), *edits)
    await desk.terminal.submit("go")
    await desk.tap(await desk.page_shows("-one\n+ONE"), ALWAYS)
    await model.outcome(edits[1])
    assert (file.read_text(), settings_files(rig)) == ("ONE\nTWO\n", before)
    assert rig.status()["sessions"][0]["permission_mode"] == "acceptEdits"


async def test_25_calls_of_which_19_repeat_take_8_taps(client, rig, model, desk):
    desk.add_permission_requests()
    (client.bin / "pytest").write_text("#!/bin/sh\necho ok\n")
    (client.bin / "pytest").chmod(0o700)
    repeated = ["git commit -m wip", "pytest -q"] * 10
    commands = [*repeated[:10], *(f"touch {number}" for number in range(6)), *repeated[10:19]]
    model.script(*(calls := [use("Bash", command=each) for each in commands]))
    await desk.terminal.submit("go")
    while (
        card := await until(lambda: model.result(calls[-1]) or open_card(desk), PATIENCE_S)
    ) in desk.messages.values():
        await desk.tap(card, "Allow" if "touch" in card["text"] else ALWAYS)
    assert len(desk.tapped) == len(json.loads((await rig.cli("audit", "--json")).out)) == 8
    assert len(list(rig.project.iterdir())) == 6


async def test_of_parallel_calls_only_the_allowed_one_runs(rig, model, desk):
    desk.add_permission_requests()
    model.script(calls := [use("Bash", command=f"touch {name}") for name in ("first", "second")])
    await desk.terminal.submit("go")
    await desk.tap(await desk.page_shows("touch first"), "Deny")
    await desk.tap(await desk.page_shows("touch second"), "Allow")
    assert [(await model.outcome(call))[1] for call in calls] == [True, False]
    assert [path.name for path in rig.project.iterdir()] == ["second"]


async def test_a_call_that_an_ask_rule_covers_can_be_allowed_from_the_page(rig, model, desk):
    desk.add_permission_requests()
    model.script(call := use("Bash", command="touch asked-for"))
    await desk.terminal.submit("go")
    await desk.tap(await desk.page_shows("touch asked-for"), "Allow")
    await model.outcome(call)
    assert (rig.project / "asked-for").exists()
