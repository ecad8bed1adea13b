"""Habits of the real client's transcript that the hub relies on, and that `FakeHost` copies."""

import asyncio
import shutil
import time
from pathlib import Path

import pytest

from channelkit.claude import transcript
from channelkit.testing import until
from tests.real_client.model import say, use

WAIT_WHILE_TOLD = "while [ -e hold ]; do : >holding; sleep 0.1; done"
"""A `UserPromptSubmit` hook."""


def when_read(rig):
    """When Claude read each event, by its ID, as the hub learns it from the transcript."""
    paths = Path(rig.env["HOME"]).glob(".claude/projects/*/*.jsonl")
    return {tag: at for path in paths for tag, at in transcript.read(str(path), 0).entered.items()}


@pytest.mark.parametrize("own_hooks", [{"UserPromptSubmit": WAIT_WHILE_TOLD}], ids=[""])
async def test_a_prompt_is_in_the_transcript_only_once_its_hooks_have_returned(rig, client, model, desk):
    (client.bin / "sleep").symlink_to(shutil.which("sleep"))
    model.script(say("The first answer."), say("The last answer."))
    await desk.type_in_push("one")
    await desk.page_shows("The first answer.")
    await until(lambda: when_read(rig))
    (rig.project / "hold").touch()
    await desk.type_in_push("two")
    await until((rig.project / "holding").exists)
    await asyncio.sleep(2)  # The transcript is written late.
    assert len(when_read(rig)) == 1
    (rig.project / "hold").unlink()
    await until(lambda: len(when_read(rig)) == 2)


@pytest.mark.parametrize("joins_the_turn", [True, False])
async def test_a_prompt_that_joins_a_turn_is_dated_when_it_was_queued_and_any_other_when_it_is_read(
    rig, model, desk, joins_the_turn
):
    rig.configure(hub={"hold_while_busy": False})
    may_go_on = asyncio.Event()

    async def slow_step():
        await may_go_on.wait()
        return use("Bash", command="echo") if joins_the_turn else say("The first answer.")

    model.script(slow_step, say("The last answer."))
    await desk.type_in_push("one")
    await until(lambda: model.requests and when_read(rig))
    sent_at = time.time()
    await desk.type_in_push("two")
    await until(lambda: desk.hooks().count(("UserPromptSubmit", "")) == 2)
    await desk.terminal.shows("edit queued messages")
    went_on_at = time.time()
    may_go_on.set()
    read_at = await until(lambda: when_read(rig).get(rig.events()[1].event_id))
    assert sent_at < read_at < went_on_at if joins_the_turn else went_on_at < read_at < time.time()
