"""The hub, its sessions and two phones, on a clock that skips whenever nobody has anything to do."""

import asyncio
import hmac
import json
import random
from pathlib import Path

import aiohttp

import channelkit
from channelkit.testing import Rig, clock, free_port, until
from channelkit.testing.telegram import FakeTelegram
from devtools.bench.week.claude import Claude
from devtools.bench.week.phone import DAY_S, Phone

SECRET = "secret-of-the-week-0123456789"
OWNER, COLLEAGUE = 111, 222
BRIDGES = "telegram", "webhook"
FIRST_SKIP_S, LONGEST_BUSY_SKIP_S, LONGEST_SKIP_S = 1, 120, 3600
FIRST_MONDAY_S, WEEK_S = 4 * DAY_S, 7 * DAY_S
IS_FIRST_RELEASE = channelkit.__version__ == "0.1.0"


class World:
    def __init__(self, rig: Rig, telegram: FakeTelegram, http: aiohttp.ClientSession, chance: random.Random) -> None:
        self.rig, self.chance, self.answers = rig, chance, dict[str, str]()
        self.sessions: dict[str, Claude] = {}
        self.all_sessions: list[Claude] = []
        delays = random.Random(chance.random())  # Apart, so that the story is the same however many cards there are.
        self.phone, self.colleague = (Phone(telegram, each, self.now, delays) for each in (OWNER, COLLEAGUE))
        self._http, self._port, self._began = http, free_port(), 0.0
        self._projects = rig.project
        clock.MOST_STEPS = 1  # This class takes the steps, since it knows when something is under way.
        people = [str(OWNER), str(COLLEAGUE)]
        telegram.configure(rig, allow=people, approvers=people)
        route = {"secret": SECRET, "reply_to": f"telegram:{OWNER}"}
        routes = {"ci": {"provider": "github", **route}, "alerts": {"provider": "alertmanager", **route}}
        rig.configure(webhook={"port": self._port, "senders": {"ci": {"token": SECRET[::-1]}}, "routes": routes})

    def now(self) -> float:
        """Seconds since midnight before Monday."""
        return self.rig.clock.now() - self._began

    async def begin(self) -> None:
        self._began = self.rig.clock.now() + (FIRST_MONDAY_S - self.rig.clock.now()) % WEEK_S
        await self.rig.clock.advance(self._began - self.rig.clock.now())
        await self.start_hub()

    async def start_hub(self) -> None:
        await self.rig.start(*BRIDGES)
        await until(lambda: all(each["detail"] != "reconnecting" for each in self.rig.status()["sessions"]))

    async def open_session(self, name: str) -> None:
        self.rig.project = _checkout(self._projects / name)
        host = await self.rig.session(*BRIDGES, busy=True)
        self.sessions[name] = Claude(host, self.now, self.answers)
        self.all_sessions.append(self.sessions[name])

    async def close_session(self, name: str) -> None:
        await self.sessions.pop(name).host.close()

    async def post(self, route: str, body: dict) -> None:
        data = json.dumps(body).encode()
        signature = hmac.new(SECRET.encode(), data, "sha256").hexdigest()
        headers = {"Authorization": f"Bearer {SECRET}", "X-Hub-Signature-256": f"sha256={signature}"}
        headers |= {"X-GitHub-Event": "workflow_run", "Content-Type": "application/json"}
        async with self._http.post(f"http://127.0.0.1:{self._port}/{route}", data=data, headers=headers) as answer:
            assert answer.status == 202, await answer.text()

    async def run_until(self, moment: float) -> None:
        """Skips grow while nothing happens, so that what falls due soon after an event is not late by much."""
        skip_s = FIRST_SKIP_S
        while True:
            skip_s = FIRST_SKIP_S if await self._settle() else skip_s * 3
            is_idle = all(each.is_idle for each in self.sessions.values())
            skip_s = min(skip_s, LONGEST_SKIP_S if is_idle else LONGEST_BUSY_SKIP_S)
            if self.now() >= moment:
                return
            due_at = min(moment, self.phone.due_at, *(each.due_at for each in self.sessions.values()))
            await self.rig.clock.advance(max(min(skip_s, due_at - self.now()), 0.01))

    async def _settle(self) -> bool:
        """Returns whether anything has happened."""
        happened = False
        while True:
            acted = [await each.act() for each in (*self.sessions.values(), self.phone)]
            self.colleague.note_arrivals()
            if sending := self.rig.status()["queued_messages"]:
                await self.rig.clock.advance(0.25)  # Telegram's pace.
            elif not any(acted):
                self.phone.note_arrivals()
                return happened
            happened = happened or any(acted) or bool(sending)
            await asyncio.sleep(0)


def _checkout(folder: Path) -> Path:
    (folder / ".git").mkdir(parents=True, exist_ok=True)
    (folder / ".git" / "config").write_text(f'[remote "origin"]\n\turl = git@github.com:acme/{folder.name}.git\n')
    return folder
