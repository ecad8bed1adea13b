"""Too many connections, too large headers and clients that never read, against the test's own hub."""

import psutil
import pytest

from channelkit.testing import until
from tests.support.crowd import answer, get, is_closed
from tests.support.webhook_client import TOKENS
from tests.webhook import signing

MIB = 1024 * 1024
HEADER = b"X-Filler: " + b"x" * 30_000 + b"\r\n"
POST = b"POST /r HTTP/1.1\r\nHost: localhost\r\nX-Signature: 00\r\n"


@pytest.fixture
async def hub(rig, webhook):
    """A real one, with as few descriptors as on macOS. So it takes 64 connections, of which 48 may be streams."""
    rig.configure(webhook={"routes": {"r": {"provider": "hmac", "secret": signing.SECRET}}})
    rig.warm.most_descriptors = 256
    process = await rig.spawn("hub")
    await webhook.up()
    return psutil.Process(process.pid)


@pytest.mark.parametrize("start", [POST, POST + b"Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n"])
async def test_headers_or_trailers_that_go_on_are_refused_before_they_end(rig, webhook, routes, crowd, start):
    await routes.start(r={"provider": "hmac"})
    refusal = await answer(await crowd.join(webhook.port, start + HEADER * 4), b"}")
    assert refusal.startswith(b"HTTP/1.1 431")
    assert b"96 KiB" in refusal


async def test_the_limit_on_headers_is_for_each_request_and_leaves_out_bodies(rig, webhook):
    await rig.start("webhook")
    for _ in range(5):
        assert (await webhook.post("x" * 200_000, headers={"A": "a" * 60_000, "B": "b" * 30_000}))[0] == 202


async def test_unfinished_large_headers_share_a_budget_that_a_real_sender_still_gets_into(rig, webhook, crowd):
    await rig.start("webhook")
    small = await crowd.join(webhook.port, b"GET /healthz HTTP/1.1\r\n")
    large = [await crowd.join(webhook.port, POST + HEADER * 3) for _ in range(60)]
    await until(lambda: sum(map(is_closed, large)) >= 30)
    assert (await webhook.post("x", headers={"Cookie": "c" * 60_000}))[0] == 202
    small.send(b"Host: localhost\r\n\r\n")
    assert (await answer(small)).startswith(b"HTTP/1.1 200")


async def test_idle_connections_take_neither_the_descriptors_nor_a_senders_place(rig, webhook, crowd, hub):
    stream = await crowd.join(webhook.port, get("/events", TOKENS["ci"]))
    await answer(stream, b'as "ci"')
    in_a_body, in_chunks = POST + b"Content-Length: 9\r\n\r\nx", POST + b"Transfer-Encoding: chunked\r\n\r\n1\r\nx"
    for sent in (b"", b"GET / HT", in_a_body, in_chunks):
        idle = [await crowd.join(webhook.port, sent) for _ in range(300)]
        newcomer = await crowd.join(webhook.port, get("/metrics", TOKENS["ci"]))
        assert (await answer(newcomer)).startswith(b"HTTP/1.1 200"), sent
        assert hub.num_fds() < 128, sent
        assert not is_closed(stream), sent
        for client in (*idle, newcomer):
            client.close()
    assert "out of system resource" not in rig.log()


async def test_more_senders_at_once_than_there_are_places_all_get_their_turn(rig, webhook, crowd, hub):
    request = get("/", TOKENS["ci"], "Content-Length: 1").replace(b"GET", b"POST") + b"x"
    senders = [await crowd.join(webhook.port, request) for _ in range(300)]
    assert {(await answer(sender))[:12] for sender in senders} == {b"HTTP/1.1 202"}
    assert len(rig.events()) == 300


async def test_streams_and_waits_leave_room_for_posts(webhook, crowd, hub):
    event_id = await webhook.send("x")
    streams = [await crowd.join(webhook.port, get("/events", TOKENS["ci"])) for _ in range(48)]
    for stream in streams:
        assert b"connected as" in await answer(stream, b"connected as")
    for path in (f"/events/{event_id}?wait=5", "/events"):
        status, refusal = await webhook.get(path)
        assert (status, "48 streams" in refusal.get("error", "")) == (503, True)
    assert (await webhook.get(f"/events/{event_id}"))[0] == 200
    await webhook.send("still served")
    streams[0].close()

    async def may_wait():
        return (await webhook.get(f"/events/{event_id}?wait=0.01"))[0] == 200

    await until(may_wait)


async def test_pipelined_requests_are_answered_in_order(rig, webhook, crowd):
    await rig.start("webhook")
    client = await crowd.join(webhook.port, get("/healthz", "", "A: " + "a" * 3000) * 50 + get("/metrics", "wrong"))
    assert (await answer(client, b"wrong token")).count(b"HTTP/1.1 200") == 50


async def test_clients_that_never_read_cost_little_and_one_that_reads_gets_everything(rig, webhook, crowd, hub):
    host = await rig.session("webhook")
    event_id = await webhook.send("x")
    event, texts = await host.next_event(), [str(number) * 950_000 for number in range(10, 22)]
    for text in texts:
        await host.reply(event, text)
    memory_before = hub.memory_info().rss
    for path in ["/events", f"/events/{event_id}?wait=1"] * 10:
        await answer(await crowd.join(webhook.port, get(path, TOKENS["ci"], "Last-Event-ID: 0")))
    async with webhook.stream("ci", {"Last-Event-ID": "0"}) as entries:
        await until(lambda: len(entries) == len(texts))
    assert [entry["text"] for entry in entries] == texts
    assert hub.memory_info().rss - memory_before < 120 * MIB
    _, outcome = await webhook.get(f"/events/{event_id}")
    assert (outcome["replies"], outcome["more_replies"]) == ([{"text": texts[0]}], 11)


async def test_large_replies_hide_no_prompt_and_large_prompts_no_reply(rig, webhook):
    await rig.start("webhook")
    host = await rig.session("webhook")
    await webhook.send("x", "me")
    event, asked = await host.next_event(), []
    async with webhook.stream("me") as live:
        for number in range(8):
            await host.reply(event, str(number) * 700_000)
            asked.append(host.ask_permission("x" * 150_000))
            await until(lambda: len(live) == 2 * len(asked))
    async with webhook.stream("me", {"Last-Event-ID": "0"}) as replayed, webhook.stream("me") as late:
        await until(lambda: live[-1] in replayed and live[-1] in late)
    assert replayed == live
    assert [entry["request_id"] for entry in late] == asked
