"""Real processes, killed at bad moments."""

import asyncio
import contextlib
import itertools
import shutil
import signal
import sqlite3

import aiohttp
import pytest

from channelkit.testing import until
from channelkit_bridges.nats.fetcher import BATCH
from tests.nats.servers import TOKENS, Edge, Hub, Nats, listens, settled


async def test_a_hub_started_after_nats_was_killed_stores_each_event_of_several_batches_once(rig, server, edge):
    texts = [f"event {number}" for number in range(2 * BATCH + 10)]
    for text in texts:
        await edge.send(text)
    await server.kill()
    await server.start()

    await rig.start("nats")
    await rig.skip_until(lambda: settled(server, "laptop"))
    assert [event.content for event in rig.events()] == texts


@pytest.mark.timeout(400)
async def test_losing_a_node_an_edge_and_a_hub_during_500_events_loses_none(server, tmp_path, http, own):
    nodes = [server, *(own(Nats(tmp_path / f"nats{n}")) for n in (1, 2))]
    for node in nodes:
        node.join(nodes)
        await node.start()
    urls = [node.url for node in nodes]
    edges = [own(Edge(tmp_path / f"edge{n}", http, urls)) for n in (0, 1)]
    hubs = [own(Hub(tmp_path / f"hub{n}", url=urls, consumer="team")) for n in (0, 1)]
    await asyncio.gather(edges[0].spawn(), edges[1].start(), *(hub.start() for hub in hubs))
    await edges[0].program.wait_for(edges[1].is_ready)
    await until(lambda: all(hub.rig.bridge_status("nats")["state"] == "running" for hub in hubs), 60)
    texts, accepted = [], []

    async def send(number):
        texts.append(text := f"event {number}")
        for attempt in range(number, number + 100):
            with contextlib.suppress(aiohttp.ClientError):
                status, _ = await edges[attempt % 2].post(text, key=text)
                if status != 503:
                    assert status in (200, 202)
                    accepted.append(text)
                    return
                await asyncio.sleep(0.5)

    warm_up, burst = itertools.count(500), iter(range(500))

    async def both_hubs_take_events():
        await send(next(warm_up))
        return all(hub.count() for hub in hubs)

    # A running hub may have no event yet, and killing an idle one proves nothing.
    await hubs[0].wait_for(both_hubs_take_events)
    async with server.jetstream() as js:
        stream = await js.stream_info("channelkit")
    assert stream.config.num_replicas == 3
    leader = next(node for node in nodes if f"n{node.port}" == stream.cluster.leader)
    nodes.remove(leader)

    async def keep_sending():
        for number in burst:
            if number == 250:
                await asyncio.gather(leader.kill(), edges[0].kill(), hubs[0].kill())
            await send(number)

    await asyncio.gather(*(keep_sending() for _ in range(32)))
    assert sorted(accepted) == sorted(texts)

    await hubs[1].wait_for(lambda: settled(nodes[0], "team"), 90)
    killed, survivor = (hub.contents() for hub in hubs)
    assert killed and survivor
    assert {*killed, *survivor} == set(texts)
    assert len(set(killed)) == len(killed) and len(set(survivor)) == len(survivor)
    assert "may be lost" not in hubs[1].rig.log()
    async with nodes[0].jetstream() as js:
        assert (await js.stream_info("channelkit")).state.messages == len(texts)


async def test_sigterm_lets_a_request_in_flight_finish(rig, server, idle_edge):
    await server.start()
    await idle_edge.spawn()
    reader, writer = await asyncio.open_connection("127.0.0.1", idle_edge.port)
    head = f"Host: edge\r\nAuthorization: Bearer {TOKENS['ci']}\r\nExpect: 100-continue\r\nContent-Length: 9"
    writer.write(f"POST / HTTP/1.1\r\n{head}\r\n\r\n".encode())
    await reader.readuntil(b"100 Continue\r\n\r\n")

    async def stopped_listening():
        return not await listens(idle_edge.port)

    idle_edge.program.process.send_signal(signal.SIGTERM)
    await until(lambda: "finishing the requests in flight" in idle_edge.program.output)
    await until(stopped_listening)
    writer.write(b"last word")
    assert b" 202 " in await reader.readline()
    writer.close()
    assert await idle_edge.program.process.wait() == 0
    assert "Traceback" not in idle_edge.program.output

    await rig.start("nats")
    assert (await until(rig.events))[0].content == "last word"


async def test_the_stream_and_a_hub_are_restored_as_the_manual_says(rig, server, edge, tmp_path):
    store, database = server.folder / "jetstream", rig.home / "channelkit.db"
    await rig.start("nats")
    await edge.send("in both backups")
    await until(rig.events)
    with (
        contextlib.closing(sqlite3.connect(database)) as live,
        contextlib.closing(sqlite3.connect(tmp_path / "backup.db")) as backup,
    ):
        live.backup(backup)
    await edge.send("only in the stream's")
    await until(lambda: settled(server, "laptop"))
    await rig.stop()
    server.process.terminate()
    await server.process.wait()
    shutil.copytree(store, tmp_path / "backup")

    shutil.rmtree(store)
    for file in rig.home.glob("channelkit.db*"):
        file.unlink()
    shutil.copytree(tmp_path / "backup", store)
    shutil.copy(tmp_path / "backup.db", database)
    await server.start()
    rig.configure(nats={"consumer": "restored"})
    await rig.start("nats")
    await rig.skip_until(lambda: settled(server, "restored"))
    assert [event.content for event in rig.events()] == ["in both backups", "only in the stream's"]
