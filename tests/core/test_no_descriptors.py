"""A real hub that can open nothing for a while says so briefly, and carries on afterwards."""

import asyncio
import resource
from contextlib import contextmanager

import pytest

from channelkit.testing import until
from channelkit.testing.telegram import FakeTelegram
from tests.support.processes import hub_pid

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")


@pytest.fixture
def warm_start():
    """None, since a forked hub has done its late imports already."""


@contextmanager
def no_descriptors(rig):
    usual = resource.prlimit(pid := hub_pid(rig), resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)


async def test_a_caller_waits_and_the_log_says_why_once(rig):
    await rig.cli("send", "hello")
    with no_descriptors(rig):
        asking = asyncio.create_task(asyncio.to_thread(rig.status))
        await until(lambda: "Too many open files" in rig.log())
        await asyncio.sleep(0.3)
    assert (await asking)["hub"]
    assert (rig.log().count("Too many open files"), "Traceback" in rig.log()) == (1, False)


async def test_a_reply_that_needs_a_late_import_is_refused_as_temporary(rig):
    async with FakeTelegram() as telegram:
        telegram.configure(rig, allow=["111"])
        host = await rig.session("telegram")
        (owner := telegram.person(111)).say("hello")
        event = await host.next_event()
        with no_descriptors(rig):
            refused = await host.reply(event, "**one**")
        assert (refused.is_error, "try again" in refused.text, "Traceback" in rig.log()) == (True, True, False)
        await host.reply(event, "**two**")
        await until(lambda: owner.chat.texts() == ["two"])
        await rig.close()


async def test_a_final_text_that_needs_a_late_import_is_sent_afterwards(rig):
    async with FakeTelegram() as telegram:
        telegram.configure(rig, allow=["111"])
        host = await rig.session("telegram", hooks=True)
        (owner := telegram.person(111)).say("hello")
        await host.next_event()
        with no_descriptors(rig):
            await host.hook("Stop", last_assistant_message="**one**")
            await until(lambda: "a final text must wait" in rig.log())
        await until(owner.chat.texts)
        assert owner.chat.texts() == ["one"]
        await rig.close()
