"""Puts a scripted Claude behind each worker that the hub starts, in place of the Agent SDK."""

import asyncio
import json
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from unittest.mock import AsyncMock, patch

from channelkit.workers import conditions, process
from channelkit.workers.hub_link import HubLink
from devtools.bench.week.worker import WorkerClaude
from devtools.bench.week.world import IS_THE_RELEASE, World

RELAY = Path(__file__).with_name("worker_relay.py")


@asynccontextmanager
async def scripted_workers(world: World) -> AsyncIterator[list[WorkerClaude]]:
    """Yields a list that gains each worker as it starts. An error in one of them ends the simulation."""
    started: list[WorkerClaude] = []
    address = str(world.projects.parent / "workers.sock")

    async def accept() -> None:
        while True:
            relay, _ = await asyncio.get_running_loop().sock_accept(listener)
            running.append(group.create_task(_serve(world, relay, started)))

    with ExitStack() as patches, socket.create_server(address, family=socket.AF_UNIX) as listener:
        listener.setblocking(False)
        patches.enter_context(patch.object(process, "COMMAND", (sys.executable, "-I", str(RELAY), address)))
        patches.enter_context(patch.object(conditions, "has_extra", return_value=True))
        if not IS_THE_RELEASE:  # A scripted Claude runs only our own commands, so it needs no sandbox.
            patches.enter_context(patch("channelkit.workers.sandbox.check_machine", AsyncMock()))
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(accept())]
            yield started
            for each in running:
                each.cancel()


async def _serve(world: World, relay: socket.socket, started: list[WorkerClaude]) -> None:
    """Works until the hub closes the connection. The relay ends when this does."""
    relay.setblocking(True)
    message, (stdin, stdout, to_the_hub), _, _ = socket.recv_fds(relay, 2**16, 3)
    about = json.loads(message)
    with relay, open(stdin, "rb") as from_the_hub, open(stdout, "wb", buffering=0) as reports:
        orders = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(orders)
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, from_the_hub)
        reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=to_the_hub))
        link = HubLink(reader, writer)
        claude = WorkerClaude(about, link, orders, reports, world.now)
        started.append(claude)
        world.actors.append(claude)
        try:
            async with asyncio.TaskGroup() as group:
                working = group.create_task(claude.work())
                world.real_work.note_ready(about["pid"])
                await link.read()
                working.cancel()
        finally:
            world.actors.remove(claude)
            writer.close()
            pipe.close()
