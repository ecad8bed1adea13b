"""The things that go wrong. Each returns once it is over, or once only channelkit can put it right."""

import asyncio
import contextlib
import math
import random
import resource
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import psutil

from channelkit.api.errors import ChannelError
from channelkit.testing import Rig, until
from channelkit.testing.telegram import Fault
from chaos.platforms import Discord, Telegram, Webhook
from chaos.sessions import Session, Sessions

KILL_HUB = "hub killed"
KILL_THREE_HOSTS = "three hosts killed in a row"
TAKEOVER_WAIT_S = 6
ANY_REQUEST = r" /api/"


@dataclass(frozen=True, slots=True)
class Stage:
    rig: Rig
    sessions: Sessions
    webhook: Webhook
    telegram: Telegram
    discord: Discord

    async def status(self) -> dict[str, Any]:
        """Waits for a hub. In a thread, since the fakes that a starting hub talks to are on this loop."""

        async def ask() -> dict[str, Any] | None:
            with contextlib.suppress(ChannelError, OSError):
                status = await asyncio.to_thread(self.rig.status)
                return status if status["hub"] else None
            return None

        return dict(await until(ask, math.inf))

    async def session(self, dice: random.Random) -> Session:
        """Mostly the one that gets the events."""
        index = 0 if dice.random() < 0.75 else -1
        await until(lambda: self.sessions.connected, math.inf)
        return self.sessions.connected[index]


async def kill_hub(stage: Stage, dice: random.Random) -> None:
    pid = (await stage.status())["hub"]["pid"]
    # The hub has just answered, and so is between two pieces of work.
    await asyncio.sleep(dice.uniform(0, 0.1))
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(pid).kill()


async def kill_connector(stage: Stage, dice: random.Random) -> None:
    stage.sessions.kill_connector(await stage.session(dice))
    await stage.sessions.open()


async def kill_host(stage: Stage, dice: random.Random) -> None:
    """In a turn, so that it dies with pushes in its queue."""
    session = await stage.session(dice)
    session.stalls += 1
    await asyncio.sleep(dice.uniform(0, 0.5))
    if session not in stage.sessions.connected:
        session.stalls -= 1
        return await kill_host(stage, dice)
    stage.sessions.kill_host(session)
    return await stage.sessions.open()


async def kill_three_hosts(stage: Stage, dice: random.Random) -> None:
    """Each dies with the same pushes unseen, which is what makes an event `unconfirmed`."""
    sessions = stage.sessions
    sessions.all_stalled = True
    for _ in range(3):
        with contextlib.suppress(AssertionError):
            await until(lambda: any(each.queue for each in sessions.connected), TAKEOVER_WAIT_S)
        fallback = await stage.session(dice)
        sessions.kill_host(next((each for each in sessions.connected if each.queue), fallback))
        await sessions.open()
    sessions.all_stalled = False


async def stall_host(stage: Stage, dice: random.Random) -> None:
    """It takes no turn and reads nothing. A stopped connector is how the hub's socket comes to back up."""
    session = await stage.session(dice)
    session.stalls += 1
    with contextlib.suppress(psutil.NoSuchProcess):
        session.connector.suspend()
    try:
        await asyncio.sleep(dice.uniform(1, 3))
    finally:
        session.stalls -= 1
        with contextlib.suppress(psutil.NoSuchProcess):
            session.connector.resume()


async def fill_disk(stage: Stage, dice: random.Random) -> None:
    """No file of the hub's may grow. With some room left, the write that fails is torn."""
    pid = (await stage.status())["hub"]["pid"]
    room = dice.choice([0, dice.randrange(100_000)])
    with contextlib.suppress(ProcessLookupError):
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (room, before[1]))
        await asyncio.sleep(dice.uniform(0.5, 2))
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (before[1], before[1]))


async def drop_sockets(stage: Stage, dice: random.Random) -> None:
    stage.webhook.hang_ups_due += 5
    _fail_telegram(stage, Fault(socket=dice.choice(["drop", "drop_answer"])))
    stage.discord.fake.faults.lose_answer(on=ANY_REQUEST)
    stage.discord.fake.faults.lose_answer()
    stage.discord.fake.gateway.drop()


async def answer_429(stage: Stage, dice: random.Random) -> None:
    _fail_telegram(stage, Fault.flood(1))
    stage.discord.fake.faults.rate_limit(dice.uniform(0.2, 1), everywhere=dice.random() < 0.5, on=ANY_REQUEST)
    stage.discord.fake.faults.rate_limit(dice.uniform(0.2, 1))


async def answer_500(stage: Stage, _dice: random.Random) -> None:
    _fail_telegram(stage, Fault())
    stage.discord.fake.faults.refuse(on=ANY_REQUEST)
    stage.discord.fake.faults.refuse()


def _fail_telegram(stage: Stage, fault: Fault) -> None:
    for method in ("getUpdates", "sendMessage", "editMessageText"):
        stage.telegram.fake.faults.add(method, fault, None)


FAULTS: dict[str, Callable[[Stage, random.Random], Awaitable[None]]] = {
    KILL_HUB: kill_hub,
    "connector killed": kill_connector,
    "host killed": kill_host,
    KILL_THREE_HOSTS: kill_three_hosts,
    "host stalled": stall_host,
    "disk full": fill_disk,
    "sockets dropped": drop_sockets,
    "429": answer_429,
    "500": answer_500,
}
