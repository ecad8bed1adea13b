"""Bodies that are too large, too deep or too slow, against the test's own hub."""

import asyncio
import gzip
import io
import json
import zlib
from contextlib import AsyncExitStack, asynccontextmanager

import psutil
import pytest

from channelkit.testing import until
from channelkit_bridges.webhook import bodies
from tests.support.webhook_client import TOKENS
from tests.webhook.routes import ACCEPTED

MIB = 1024 * 1024
GZIP = {"Content-Encoding": "gzip"}


def bomb(mebibytes):
    packer = zlib.compressobj(wbits=31)
    first, block = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * mebibytes


@asynccontextmanager
async def upload(webhook, length, start=b"", path="/"):
    """A POST that has sent only the start of its body."""
    reader, writer = await asyncio.open_connection("127.0.0.1", webhook.port)
    proof = f"Authorization: Bearer {TOKENS['ci']}\r\nX-Signature: 00"
    writer.write(f"POST {path} HTTP/1.1\r\nHost: x\r\n{proof}\r\nContent-Length: {length}\r\n\r\n".encode() + start)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def status_of(reader):
    return int((await reader.readline()).split()[1])


async def test_25_mib_is_taken_and_a_byte_more_is_not(rig, webhook):
    await rig.start("webhook")
    async with upload(webhook, 25 * MIB + 1) as (reader, _):
        assert await status_of(reader) == 413

    async def chunked():
        for _ in range(26):
            yield b"x" * MIB

    assert (await webhook.post(chunked()))[0] == 413
    assert (await webhook.post(gzip.compress(b"x" * (25 * MIB + 1), 1), headers=GZIP))[0] == 413
    assert (await webhook.post(gzip.compress(b"x" * (25 * MIB), 1), headers=GZIP))[0] == 202
    assert [len(event.content) for event in rig.events()] == [25 * MIB]


async def test_bombs_cost_a_real_hub_little_memory_and_work(rig, webhook):
    rig.configure(webhook={"routes": {"r": {"provider": "hmac", "secret": "a-secret-for-tests"}}})
    await rig.spawn("hub")
    await webhook.up()
    hub = psutil.Process(rig.status()["hub"]["pid"])
    cpu_before_s, memory_before = sum(hub.cpu_times()[:2]), hub.memory_info().rss
    body, peak = bomb(2000), 0
    posts = asyncio.gather(
        *(webhook.post(io.BytesIO(body), None, "/r", GZIP | {"X-Signature": "00"}) for _ in range(10)),
        *(webhook.post(io.BytesIO(body), None, "/", GZIP) for _ in range(3)),
    )
    while not posts.done():
        await webhook.send("still served")
        await asyncio.sleep(0.02)
        peak = max(peak, hub.memory_info().rss)
    assert {status for status, _ in await posts} <= {401, 413, 503}
    await webhook.send("still served")
    assert peak - memory_before < 150 * MIB
    # Inflating all 26 GB would take ten times as much.
    assert sum(hub.cpu_times()[:2]) - cpu_before_s < 4


@pytest.mark.parametrize("drips", [False, True])
async def test_a_slow_upload_is_refused_while_others_are_served(rig, webhook, monkeypatch, drips):
    await rig.start("webhook")
    monkeypatch.setattr(bodies, "LONGEST_PAUSE_S", 0.5)
    async with upload(webhook, 100_000, b"x") as (reader, writer):
        refusal = asyncio.create_task(status_of(reader))
        await until(lambda: writer.write(b"x" * drips) or refusal.done())
        assert await refusal == 408
    monkeypatch.setattr(bodies, "LONGEST_PAUSE_S", 600)
    async with AsyncExitStack() as stack:
        for _ in range(100):
            await stack.enter_async_context(upload(webhook, 100_000, b"x"))
        await webhook.send("served")
    assert [event.content for event in rig.events()] == ["served"]


async def test_large_uploads_share_a_budget_that_small_ones_and_known_senders_are_outside(webhook, routes, monkeypatch):
    monkeypatch.setattr(bodies, "LARGE_BODIES_BYTES", MIB)
    monkeypatch.setattr(bodies, "LONGEST_PAUSE_S", 600)
    await routes.start()
    large, sizes_read, hold = b"x" * (MIB // 2), [], bodies.BodyReader._reserve
    monkeypatch.setattr(
        bodies.BodyReader, "_reserve", lambda *arguments: hold(*arguments) or sizes_read.append(arguments[2])
    )

    async def large_gets(status):
        return (await routes.post("hmac", large, secret="wrong"))[0] == status

    async with upload(webhook, MIB, bytes(MIB - 1), "/hmac"):
        await until(lambda: MIB - 1 in sizes_read)
        assert await large_gets(503)
        assert await routes.post("hmac", b"small") == ACCEPTED
        await webhook.send(large)
    await until(lambda: large_gets(401))
    for number in range(4):
        assert await routes.post("hmac", large + bytes([65 + number])) == ACCEPTED


async def test_deep_and_wide_json_is_refused_past_its_limits(rig, routes):
    await routes.start()
    assert await routes.post("github", b'{"a":' * 100 + b"1" + b"}" * 100) == ACCEPTED
    for body in (b"[" * 101 + b"]" * 101, b"[" * 100_000, b'{"a":' * 100_000):
        code, error = await routes.post("github", body)
        assert (code, "nested more than 100 deep" in error) == (400, True)
    assert await routes.post("github", b"[" + b"[]," * 300_000 + b"0]") == (
        413,
        "the body has more than 500,000 JSON values",
    )
    assert (await routes.post("github", b""))[0] == 400
    assert len(rig.events()) == 1


async def test_a_large_push_is_still_a_short_event(rig, routes):
    await routes.start()
    commits = [{"id": f"{n:040x}", "message": "m" * 2000, "added": ["a/file.py"] * 20} for n in range(2048)]
    assert await routes.post("github", json.dumps({"ref": "refs/heads/main", "commits": commits}).encode()) == ACCEPTED
    assert "Commits: 2048" in rig.events()[0].content
    assert len(rig.events()[0].content) < 1500
