"""Events that left the stream before a hub fetched them."""

import shutil

import pytest

from channelkit.testing import until
from tests.nats.servers import change_stream, purge, settled, stream


def detail(rig):
    return rig.bridge_status("nats")["detail"]


@pytest.fixture
async def away(rig, server, edge):
    """The hub has fetched message 1 and stopped. Messages 2 and 3 wait for it."""
    await rig.start("nats")
    await edge.send("fetched", "me")
    await until(lambda: settled(server, "laptop"))
    await rig.stop()
    await edge.send("missed")
    await edge.send("missed too")


async def age_out(server):
    async def is_empty():
        return not (await stream(server)).state.messages

    await change_stream(server, max_age=0.2, duplicate_window=0.1)
    await until(is_empty)
    await change_stream(server, max_age=3600)


async def purge_a_subject(server):
    await purge(server, subject="channelkit.events.ci")


async def purge_and_delete_the_consumer(server):
    await purge(server)
    async with server.jetstream() as js:
        await js.delete_consumer("channelkit", "laptop")


@pytest.mark.parametrize("lose", [purge, age_out, purge_a_subject, purge_and_delete_the_consumer])
async def test_a_gap_is_reported_and_later_events_arrive(rig, server, edge, away, lose):
    await lose(server)
    await edge.send("later")
    await rig.start("nats")
    await until(lambda: "before this hub fetched them (first 2, last 3)" in detail(rig))
    await until(lambda: [event.content for event in rig.events()] == ["fetched", "later"])


async def test_a_gap_is_logged_once_and_shown_for_a_week_across_restarts(rig, server, away):
    await purge(server)
    for _ in range(2):
        await rig.start("nats")
        await until(lambda: "were purged" in detail(rig))
        await rig.stop()
    assert rig.log().count("were purged") == 1
    await rig.start("nats")
    await rig.skip_until(lambda: rig.bridge_status("nats")["state"] == "running", 86400)


async def test_a_purge_of_what_a_full_hub_had_left_is_a_gap(rig, server, edge):
    rig.configure(hub={"max_waiting": 1})
    await rig.start("nats")
    await edge.send("stored")
    await edge.send("left")
    await until(lambda: "events wait in the stream" in detail(rig))
    await purge(server)
    await rig.skip_until(lambda: "(first 2, last 2)" in detail(rig))


@pytest.mark.parametrize("subscribe", [[], ["ci"]])
async def test_what_was_fetched_or_came_before_the_hub_is_no_gap(rig, server, edge, subscribe):
    rig.configure(nats={"subscribe": subscribe})
    await edge.send("before its time")
    await purge(server)
    await rig.start("nats")
    await edge.send("x" * 300_000)
    await edge.send("small")
    await edge.send("perhaps for others", "me")
    await until(lambda: settled(server, "laptop@ci" if subscribe else "laptop"))
    await rig.stop()
    await purge(server)
    await edge.send("later")
    await rig.start("nats")
    await until(lambda: rig.events()[-1].content == "later")
    assert rig.bridge_status("nats")["state"] == "running"


async def test_a_stream_that_was_replaced_is_reported(rig, server, edge, away):
    async with server.jetstream() as js:
        await js.delete_stream("channelkit")
    for number in range(5):
        await edge.send(f"in the new one: {number}")
    await rig.start("nats")
    await until(lambda: "the stream was replaced" in detail(rig) and len(rig.events()) == 6)


async def test_a_stream_that_went_back_to_a_backup_is_reported(rig, server, edge, away, tmp_path):
    async def copy_store(source, target):
        server.process.terminate()
        await server.process.wait()
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)
        await server.start()

    await copy_store(server.folder / "jetstream", tmp_path / "backup")
    await rig.start("nats")
    await edge.send("not in the backup")
    await until(lambda: settled(server, "laptop"))
    assert rig.bridge_status("nats")["state"] == "running"
    await rig.stop()
    await copy_store(tmp_path / "backup", server.folder / "jetstream")
    await rig.start("nats")
    await until(lambda: "the stream was replaced" in detail(rig))
