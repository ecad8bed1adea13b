"""Everything that a fault can reach."""

import asyncio
import contextlib
import math
import random
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from channelkit.api.errors import ChannelError
from channelkit.store import schema
from channelkit.testing import Rig, until
from devtools.chaos.ledger import Ledger
from devtools.chaos.platforms import Discord, Telegram, Webhook
from devtools.chaos.prompts import Prompts
from devtools.chaos.sessions import Session, Sessions


class HubClock:
    """The wall clock of every hub in the act. `in_hub/stepped_clock.py` is its other half."""

    def __init__(self, rig: Rig) -> None:
        self._path = Path(rig.env["TMPDIR"], "clock")
        self._path.touch()
        rig.env["CHAOS_CLOCK"] = str(self._path)
        self.set(0)

    def set(self, ahead_s: float) -> None:
        self.ahead_s = ahead_s
        with self._path.open("r+b") as file:  # In place, since hubs have it mapped.
            file.write(struct.pack("d", ahead_s))


@dataclass(frozen=True, slots=True)
class Stage:
    rig: Rig
    ledger: Ledger
    clock: HubClock
    sessions: Sessions
    prompts: Prompts
    webhook: Webhook
    telegram: Telegram
    discord: Discord

    @property
    def database(self) -> Path:
        return self.rig.home / schema.FILE_NAME

    async def status(self) -> dict[str, Any]:
        """Waits for a hub. In a thread, since the fakes that a starting hub talks to are on this loop."""

        async def ask() -> dict[str, Any] | None:
            with contextlib.suppress(ChannelError, OSError):
                status = await asyncio.to_thread(self.rig.status)
                return status if status["hub"] else None
            return None

        return dict(await until(ask, math.inf))

    async def hub(self) -> psutil.Process:
        """One that has just answered."""
        while True:
            with contextlib.suppress(psutil.NoSuchProcess):
                return psutil.Process((await self.status())["hub"]["pid"])

    async def session(self, dice: random.Random) -> Session:
        """Mostly the one that gets the events, and never one that is stopped."""
        index = 0 if dice.random() < 0.75 else -1
        await until(lambda: self.sessions.awake, math.inf)
        return self.sessions.awake[index]

    async def session_without_hooks(self, dice: random.Random) -> Session:
        """For a prompt that must stay open, which the end of a turn would close."""
        found: list[Session] = await until(lambda: [e for e in self.sessions.awake if not e.has_hooks], math.inf)
        return dice.choice(found)
