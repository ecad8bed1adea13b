"""Measures what the sizing in docs/performance.md is worked from: python -m devtools.bench.edge

Everything runs on loopback: the load, one edge, NATS (one node, then three) and one hub.
"""

import asyncio
import contextlib
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil

from channelkit.testing import until
from tests.nats.servers import NATS_SERVER, Edge, Hub, Nats

EVENTS = 5000
CONNECTIONS = 32
ROUNDS = 3
SINGLES = 100
# With these, a body is about as large as GitHub's `workflow_run`, and has about as many fields.
FILLER = {f"field_{n}_url": f"https://example.com/repos/team/project/{n:015}" for n in range(300)}


def payload(number):
    run = {"id": number, "name": "CI", "conclusion": "failure", "head_branch": "main"}
    return {"action": "completed", "workflow_run": run, "repository": {"full_name": "team/project", **FILLER}}


def cpu_s(programs):
    return sum(sum(psutil.Process(each.process.pid).cpu_times()[:2]) for each in programs)


def memory_mb(program):
    return psutil.Process(program.process.pid).memory_info().rss / 1e6


async def post(edge, numbers, waits_s):
    for number in numbers:
        began = time.perf_counter()
        status, answer = await edge.github(payload=payload(number))
        assert status == 202, answer
        waits_s.append(time.perf_counter() - began)


async def ingest(edge, nodes):
    edge_before, nats_before, began = cpu_s([edge.program]), cpu_s(nodes), time.perf_counter()
    numbers, waits_s = iter(range(EVENTS)), []
    await asyncio.gather(*(post(edge, numbers, waits_s) for _ in range(CONNECTIONS)))
    figures = {
        "Edge: events accepted per second": EVENTS / (time.perf_counter() - began),
        "Edge: time to 202 under that load, p99, ms": statistics.quantiles(waits_s, n=100)[-1] * 1000,
        "Edge: CPU per event, ms": (cpu_s([edge.program]) - edge_before) / EVENTS * 1000,
        "Edge: memory, MB": memory_mb(edge.program),
        "NATS: CPU to store an event, all nodes, ms": (cpu_s(nodes) - nats_before) / EVENTS * 1000,
    }
    async with nodes[0].jetstream() as js:
        return figures | {"NATS: stream per event, kB": (await js.stream_info("channelkit")).state.bytes / EVENTS / 1e3}


async def catch_up(hub, nodes):
    nats_before = cpu_s(nodes)
    await hub.start()
    already, began = await until(hub.count), time.perf_counter()
    while hub.count() < EVENTS:
        await asyncio.sleep(0.05)
    return {
        "NATS: CPU to deliver an event, all nodes, ms": (cpu_s(nodes) - nats_before) / EVENTS * 1000,
        "NATS: memory of the largest node, MB": max(map(memory_mb, nodes)),
        "Hub: backlog stored per second": (EVENTS - already) / (time.perf_counter() - began),
    }


async def one_by_one(edge, hub):
    waits_s = []
    for number in range(EVENTS, EVENTS + SINGLES):
        began = time.perf_counter()
        await post(edge, [number], [])
        while hub.count() <= number:
            await asyncio.sleep(0.001)
        waits_s.append(time.perf_counter() - began)
    return {"From POST to a hub's disk when idle, median, ms": statistics.median(waits_s) * 1000}


async def measure(node_count):
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        nodes = [Nats(folder / f"nats{n}") for n in range(node_count)]
        urls = [node.url for node in nodes]
        edge = Edge(folder / "edge", await stack.enter_async_context(aiohttp.ClientSession()), urls)
        hub = Hub(folder / "hub", url=urls, consumer="bench")
        for each in (*nodes, edge, hub):
            stack.push_async_callback(each.kill)
        for node in nodes:
            if node_count > 1:
                node.join(nodes)
            await node.start()
        await edge.spawn()
        return await ingest(edge, nodes) | await catch_up(hub, nodes) | await one_by_one(edge, hub)


def cell(values):
    low, middle, high = (f"{f(values):,.{0 if max(values) >= 30 else 2}f}" for f in (min, statistics.median, max))
    return middle if low == high else f"{middle} ({low}–{high})"


async def main():
    version = subprocess.run([NATS_SERVER, "--version"], capture_output=True, text=True, check=True).stdout.strip()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {version}")
    print(f"Load average before the run: {os.getloadavg()[0]:.1f}. Median of {ROUNDS} rounds, and their range.\n")
    columns = [[await measure(node_count) for _ in range(ROUNDS)] for node_count in (1, 3)]
    print("| Figure | One node | Three nodes |\n|---|---|---|")
    for name in columns[0][0]:
        print(f"| {name} | {' | '.join(cell([each[name] for each in rounds]) for rounds in columns)} |")


if __name__ == "__main__":
    if not NATS_SERVER:
        sys.exit("nats-server is not installed")
    asyncio.run(main())
