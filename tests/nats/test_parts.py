"""Bodies that are stored in parts, when they are refused, repeated or cut off."""

import asyncio
import io

import pytest
from nats.js import JetStreamContext

from channelkit.testing import until
from tests.nats.servers import MIB, Hub, change_stream, settled, stream
from tests.support.shared import ROOT

LARGE = "x" * 600_000
RELEASE = ROOT / ".tools" / "release-1"

needs_release = pytest.mark.skipif(not RELEASE.is_dir(), reason="run `make .tools/release-1`")


async def takes_under(server, size):
    return (await stream(server)).state.bytes < size


async def test_a_body_that_does_not_fit_takes_no_room_and_a_repeat_needs_none(server, edge):
    await change_stream(server, max_bytes=3 * MIB)
    posts = [(b"a", "first"), (b"b", "second"), (b"a", "first")]
    answers = [await edge.post(io.BytesIO(letter * 2 * MIB), key=key) for letter, key in posts]
    assert [status for status, _ in answers] == [202, 503, 200]
    assert "full" in answers[1][1]["error"]
    assert await takes_under(server, 2.1 * MIB)
    assert [(await edge.post("x" * 22_000))[0] for _ in range(40)] == [202] * 40


@pytest.mark.parametrize("room", [3, 5], ids=["at a part", "at the event"])
async def test_the_parts_of_a_refused_body_are_removed_and_are_no_gap(rig, server, edge, room):
    await rig.start("nats")
    await rig.stop()
    await change_stream(server, max_msgs=room)
    assert (await edge.post(LARGE, key="k"))[0] == 503
    await until(lambda: takes_under(server, 1000))

    await change_stream(server, max_msgs=-1)
    assert (await edge.post(LARGE, key="k"))[0] == 202
    await rig.start("nats")
    assert (await until(rig.events))[0].content == LARGE
    assert rig.bridge_status("nats")["state"] == "running"


async def test_repeats_that_race_leave_one_whole_body(rig, server, edge):
    await rig.start("nats")
    await rig.stop()
    await edge.send("before")
    answers = await asyncio.gather(*(edge.post(LARGE, key="k") for _ in range(4)))
    assert sorted(status for status, _ in answers) == [200, 200, 200, 202]
    await until(lambda: takes_under(server, len(LARGE) + 10_000))
    await rig.start("nats")
    await until(lambda: settled(server, "laptop"))
    # The server may have sent "before" to the hub that had just stopped. It then comes again, after the other.
    assert sorted(event.content for event in rig.events()) == ["before", LARGE]
    assert rig.bridge_status("nats")["state"] == "running"


async def test_a_large_repeat_of_a_small_event_leaves_no_parts(server, edge):
    assert [(await edge.post(body, key="k"))[0] for body in ("small", LARGE)] == [202, 200]
    await until(lambda: takes_under(server, 2000))


@pytest.mark.parametrize("cut_at", ["parts", "events"])
async def test_a_sender_that_hangs_up_leaves_all_of_its_body_or_none(rig, server, edge, monkeypatch, cut_at):
    publish, stalled = JetStreamContext.publish, asyncio.Event()

    async def stall_once(self, subject, *arguments, **options):
        ack = await publish(self, subject, *arguments, **options)
        if subject.startswith(f"channelkit.{cut_at}.") and not stalled.is_set():
            stalled.set()
            await asyncio.Future()
        return ack

    monkeypatch.setattr(JetStreamContext, "publish", stall_once)
    posting = asyncio.create_task(edge.post(LARGE))
    await stalled.wait()
    posting.cancel()
    if cut_at == "parts":
        await until(lambda: takes_under(server, 1000))
    else:
        await edge.kill()  # It finishes any removal first.
        await rig.start("nats")
        assert (await until(rig.events))[0].content == LARGE


async def test_an_event_whose_acknowledgement_is_lost_keeps_its_parts(rig, edge, monkeypatch):
    publish, lost = JetStreamContext.publish, []

    async def lose_once(self, subject, *arguments, **options):
        ack = await publish(self, subject, *arguments, **options)
        if subject.startswith("channelkit.events.") and not lost:
            lost.append(ack)
            raise TimeoutError
        return ack

    monkeypatch.setattr(JetStreamContext, "publish", lose_once)
    await edge.send(LARGE)
    await edge.kill()
    await rig.start("nats")
    assert (await until(rig.events))[0].content == LARGE


async def post_small_large_and_repeated(edge):
    posts = [("small", "a"), (LARGE, "a"), (LARGE, "b"), (LARGE, "b"), ("last", "c")]
    assert [(await edge.post(body, key=key))[0] for body, key in posts] == [202, 200, 202, 200, 202]


@needs_release
async def test_this_hub_reads_the_first_releases_edge(rig, server, idle_edge):
    idle_edge.rig.env["PYTHONPATH"] = str(RELEASE)
    await server.start()
    await idle_edge.spawn()
    await rig.start("nats")
    await post_small_large_and_repeated(idle_edge)
    await rig.skip_until(lambda: settled(server, "laptop"))
    assert [event.content for event in rig.events()] == ["small", LARGE, "last"]
    assert "skipped" not in rig.log()


@needs_release
async def test_the_first_releases_hub_reads_this_edge(server, edge, tmp_path, own):
    hub = own(Hub(tmp_path / "hub", url=server.url, consumer="laptop"))
    hub.rig.env["PYTHONPATH"] = str(RELEASE)
    await hub.start()
    await post_small_large_and_repeated(edge)
    await hub.wait_for(lambda: settled(server, "laptop"))
    await hub.kill()
    assert hub.count() == 3 and "skipped" not in hub.rig.log()
