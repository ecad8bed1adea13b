import asyncio
import io
import json
import signal
from pathlib import Path

import aiohttp
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from channelkit import load_bridge
from channelkit.testing import until
from channelkit_bridges.edge import connection
from channelkit_bridges.nats import envelope
from tests.nats.servers import MIB, SECRET, TOKENS, Nats, change_stream, purge, settled, stream


async def test_a_repeat_is_a_duplicate_only_for_its_own_sender_or_route(server, edge):
    status, first = await edge.post("build failed", key="k")
    assert (status, first["status"]) == (202, "accepted")
    await edge.kill()
    await edge.start()
    assert await edge.post("build failed", key="k") == (200, first | {"status": "duplicate"})
    assert (await edge.post("build failed", "me", key="k"))[0] == 202
    assert [(await edge.post("build failed"))[0] for _ in range(2)] == [202, 202]
    payload = {"action": "completed", "workflow_run": {"conclusion": "failure"}}
    assert [(await edge.github(route, payload, delivery="d"))[0] for route in ("gh", "gh", "docs")] == [202, 200, 202]
    assert (await stream(server)).state.messages == 6


@pytest.mark.parametrize("size", [10, 300_000])
async def test_a_repeat_of_what_was_purged_is_stored_again(rig, server, edge, size):
    assert (await edge.post("x" * size, key="k"))[0] == 202
    await purge(server)
    assert (await edge.post("x" * size, key="k"))[0] == 202
    await rig.start("nats")
    assert (await until(rig.events))[0].content == "x" * size


async def test_an_event_that_a_full_cluster_refused_is_taken_once_there_is_room(server, idle_edge, tmp_path, own):
    """nats-server 2.10 remembers the ID of a message that it refused."""
    nodes = [server, *(own(Nats(tmp_path / f"nats{n}")) for n in (1, 2))]
    for node in nodes:
        node.join(nodes)
        await node.start()
    await idle_edge.start()
    await until(idle_edge.is_ready, 60)
    await idle_edge.send("first")
    await change_stream(server, max_msgs=1)
    assert (await idle_edge.post("second", key="k"))[0] == 503
    await change_stream(server, max_msgs=-1)
    assert (await idle_edge.post("second", key="k"))[0] == 202
    assert (await stream(server)).state.messages == 2

    async def swept():
        return (await stream(server)).state.bytes < 2000

    await change_stream(server, max_msgs=5)
    assert (await idle_edge.post("x" * 600_000))[0] == 503
    await until(swept)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"discard": "old"}, "discard"),
        ({"storage": "memory"}, "storage"),
        ({"retention": "interest"}, "retention"),
        ({"max_msgs_per_subject": 5}, "max_msgs_per_subject"),
        ({"subjects": ["channelkit.events.*"]}, "subjects"),
    ],
)
async def test_a_stream_made_by_hand_that_can_lose_events_is_named(rig, server, idle_edge, caplog, fields, named):
    await server.start()
    async with server.jetstream() as js:
        await js.add_stream(**{"name": "channelkit", "subjects": ["channelkit.>"], "discard": "new"} | fields)
    await idle_edge.start()
    (warning,) = (each.text for each in await load_bridge("nats", rig.env).check() if each.level == "warning")
    assert warning.endswith(f"can lose events, because of its {named}") and warning in caplog.text


async def test_an_event_that_another_stream_would_take_is_not_accepted(server, idle_edge, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_S", 0.3)
    await server.start()
    async with server.jetstream() as js:
        await js.add_stream(name="channelkit", subjects=["channelkit.parts.>"])
        await js.add_stream(name="other", subjects=["channelkit.events.*"])
    await idle_edge.start()
    assert (await idle_edge.post("for the hubs"))[0] == 503


async def test_what_is_refused_never_reaches_the_stream(server, edge, monkeypatch):
    assert (await edge.post("hello", "a-wrong-token"))[0] == 401
    assert (await edge.github(secret="a-wrong-secret"))[0] == 401
    assert (await edge.post(""))[0] == 400
    assert (await edge.post(io.BytesIO(b"x" * (25 * MIB + 1))))[0] == 413
    assert (await edge.get("/events", "me"))[0] == 404
    monkeypatch.setattr(envelope, "LARGEST_ENVELOPE_BYTES", 1000)
    assert (await edge.post("x" * 1000))[0] == 413
    assert (await stream(server)).state.messages == 0


async def test_the_stream_has_its_stated_retention_and_follows_only_written_settings(server, edge):
    config = (await stream(server)).config
    assert (config.max_age, config.max_bytes, config.duplicate_window) == (7 * 86400, 1024 * MIB, 86400)
    assert (config.retention, config.discard, config.storage, config.num_replicas) == ("limits", "new", "file", 1)

    async with server.jetstream() as js:
        await js.update_stream(config, max_bytes=1500 * MIB)
    await edge.kill()
    edge.rig.configure(nats={"keep_days": 0.5})
    await edge.start()
    config = (await stream(server)).config
    assert (config.max_age, config.max_bytes, config.duplicate_window) == (43200, 1500 * MIB, 43200)


async def test_without_nats_it_answers_503_and_then_recovers(server, idle_edge, http, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_S", 0.3)
    await idle_edge.start()
    assert [(await idle_edge.get(path))[0] for path in ("/healthz", "/readyz")] == [200, 503]
    async with http.post(idle_edge.url, data="x", headers={"Authorization": f"Bearer {TOKENS['ci']}"}) as response:
        assert (response.status, response.headers["Retry-After"]) == (503, "5")
        assert str(server.port) not in (await response.json())["error"]
    assert (await idle_edge.post("early", key="k"))[0] == 503

    monkeypatch.setattr(connection, "PATIENCE_S", 30)
    await server.start()
    await until(idle_edge.is_ready)
    assert (await idle_edge.post("early", key="k"))[0] == 202


async def test_a_server_that_does_not_answer_gives_503_and_a_retry_stores_one_event(server, edge, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(connection, "PATIENCE_S", 0.3)
        server.process.send_signal(signal.SIGSTOP)
        await until(lambda: psutil.Process(server.process.pid).status() == psutil.STATUS_STOPPED)
        assert (await edge.post("in doubt", key="k"))[0] == 503
    server.process.send_signal(signal.SIGCONT)
    assert (await edge.post("in doubt", key="k"))[0] in (200, 202)
    assert (await stream(server)).state.messages == 1


async def test_a_request_rides_out_a_restart_of_nats(server, edge):
    await server.kill()
    posting = asyncio.create_task(edge.post("during the restart"))
    await asyncio.sleep(0.3)
    await server.start()
    assert (await posting)[0] == 202
    assert (await stream(server)).state.messages == 1


async def test_a_full_stream_refuses_and_drops_nothing(rig, server, idle_edge):
    idle_edge.rig.configure(nats={"max_mib": 1})
    await server.start()
    await idle_edge.start()
    answers = [await idle_edge.post(f"{n:02}" * 50_000, key=str(n)) for n in range(11)]
    assert [status for status, _ in answers] == [202] * 10 + [503]
    assert "full" in answers[-1][1]["error"]

    await idle_edge.kill()
    idle_edge.rig.configure(nats={"max_mib": 2})
    await idle_edge.start()
    assert (await idle_edge.post("10" * 50_000, key="10"))[0] == 202
    await rig.start("nats")
    await until(lambda: settled(server, "laptop"))
    assert [int(event.content[:2]) for event in rig.events()] == list(range(11))


@pytest.mark.parametrize(("max_payload", "size"), [("1MB", 25 * MIB), ("2KB", 100_000)])
async def test_a_body_passes_whole_and_in_order_whatever_the_limit_of_nats(rig, server, idle_edge, max_payload, size):
    server.config = f"max_payload: {max_payload}"
    await server.start()
    await idle_edge.start()
    body = "".join(f'{n:09}\x01"😀\n' * 64 for n in range(size // 1024))
    await idle_edge.send("before")
    assert [(await idle_edge.post(io.BytesIO(body.encode()), key="k"))[0] for _ in range(2)] == [202, 200]
    await idle_edge.send("after")
    assert (await stream(server)).state.bytes < 1.5 * size

    await rig.start("nats")
    await until(lambda: settled(server, "laptop"))
    assert [hash(event.content) for event in rig.events()] == [hash("before"), hash(body), hash("after")]


async def test_edge_and_hub_carry_on_when_the_stream_is_deleted(rig, server, edge):
    await rig.start("nats")
    await edge.send("before")
    await until(rig.events)
    async with server.jetstream() as js:
        await js.delete_stream("channelkit")
    await edge.send("after")
    await rig.skip_until(lambda: len(rig.events()) == 2)
    assert [event.content for event in rig.events()] == ["before", "after"]


async def test_metrics(rig, server, edge):
    async def scrape():
        _, text = await edge.get("/metrics", "ci")
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {(each.name.removeprefix("channelkit_"), *each.labels.values()): each.value for each in samples}

    await rig.start("nats")
    await edge.send("taken")
    await until(lambda: settled(server, "laptop"))
    assert (await scrape())["oldest_waiting_seconds", "laptop"] == 0
    await rig.stop()
    for sender in ("ci", "ci", "me", "a-wrong-token"):
        await edge.post("waits", sender, key="k")

    figures = await scrape()
    assert figures["events_accepted_total", "edge"] == figures["stream_messages",] == 3
    assert figures["events_refused_total", "edge", "duplicate"] == 1
    assert figures["events_refused_total", "edge", "refused"] == 1
    assert figures["events_waiting", "laptop"] == 2
    assert figures["oldest_waiting_seconds", "laptop"] > 0
    assert figures["time_to_store_seconds_count",] == 4
    assert figures["bridge_state", "edge", "running"] == 1
    assert (await edge.get("/metrics"))[0] == 401

    async def shows_failure():
        return (await scrape())["bridge_state", "edge", "failed"]

    await server.kill()
    await until(shows_failure)
    assert ("events_waiting", "laptop") not in await scrape()


async def test_a_token_route_brings_a_form_its_file_and_a_subscriptions_link(rig, chat, server, edge, http):
    await edge.kill()
    edge.rig.configure(webhook={"routes": {"alerts": {"provider": "token", "secret": SECRET}}})
    await edge.spawn()
    address = f"{edge.url}/alerts?token={SECRET}"
    picture = bytes(range(256)) * 2000  # It takes several of the stream's messages.
    form = aiohttp.FormData({"title": "Disk full", "message": f"This was sent to {address}"})
    form.add_field("graph", picture, filename="graph.png")
    link = f"https://sns.example/?Token={'2f9c41d7' * 30}"
    subscription = json.dumps({"Type": "SubscriptionConfirmation", "SubscribeURL": link})
    for body in (subscription, form):
        async with http.post(address, data=body) as response:
            assert response.status == 202
    async with http.post(f"{edge.url}/alerts", data="x") as response:
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, 'Basic realm="channelkit"')
    await rig.start("nats")
    (listed,) = await until(rig.events)
    event = chat.core.event(listed.event_id)
    assert (event.content[:9], event.files[0].kind, Path(event.files[0].path).read_bytes()) == (
        "Disk full",
        "photo",
        picture,
    )
    await chat.shown(link)
    async with server.jetstream() as js:
        last = (await js.stream_info("channelkit")).state.last_seq
        stored = [await js.get_msg("channelkit", seq) for seq in range(1, last + 1)]
    assert SECRET not in f"{stored} {event} {edge.program.output}"
