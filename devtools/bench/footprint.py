"""Memory and idle CPU of a hub with the webhook, Telegram and Discord, and five sessions."""

import asyncio
from contextlib import ExitStack

import psutil

from channelkit.testing import until
from channelkit.testing.discord import FakeDiscord
from channelkit.testing.telegram import FakeTelegram
from devtools.bench.stage import MIB, Stage, report, stage

BRIDGES = ("webhook", "telegram", "discord")
SESSIONS = 5
IDLE_S = 60


def measure() -> None:
    with stage() as this:
        memory, hubs_share, connectors_share = asyncio.run(_figures(this))
    name = "Hub with webhook, Telegram, Discord and five sessions"
    report(f"{name}: memory (sum of RSS)", f"{memory:.0f} MiB", "≤ 200 MiB", memory <= 200)
    result = f"{hubs_share:.3%} of a core, and {connectors_share:.3%} for the five connectors"
    report("That hub's CPU when idle", result, "< 0.1%", hubs_share < 0.001)


async def _figures(this: Stage) -> tuple[float, float, float]:
    async with FakeTelegram() as telegram, FakeDiscord() as discord:
        telegram.configure(this.rig, allow=["111"])
        this.rig.env["DISCORD_BOT_TOKEN"] = discord.token
        this.rig.configure(discord=discord.settings)
        this.rig.write_access("discord", allowFrom=["7"])
        with ExitStack() as stack:
            sessions = [stack.enter_context(this.session(*BRIDGES)) for _ in range(SESSIONS)]
            await until(lambda: all(this.rig.bridge_status(name)["state"] == "running" for name in BRIDGES))
            await asyncio.sleep(5)
            processes = [this.hub(), *(psutil.Process(session.process.pid) for session in sessions)]
            before = list(map(_cpu_s, processes))
            await asyncio.sleep(IDLE_S)
            hub, *connectors = ((_cpu_s(each) - was) / IDLE_S for each, was in zip(processes, before, strict=True))
            return sum(each.memory_info().rss for each in processes) / MIB, hub, sum(connectors)


def _cpu_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])
