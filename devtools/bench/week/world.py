"""The hub, its terminal sessions and two phones, on a clock that skips whenever nobody has anything to do."""

import hmac
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import aiohttp

import channelkit
from channelkit.testing import Rig, clock, free_port, until
from devtools.bench.week import RELEASE
from devtools.bench.week.claude import TerminalClaude
from devtools.bench.week.phone import Phone, WatchedTelegram
from devtools.bench.week.real_work import RealWork
from devtools.bench.week.times import DAY_S, WEEK_S

SECRET = "secret-of-the-week-0123456789"
OWNER, TEAMMATE = 111, 222
BRIDGES = "telegram", "webhook"
FIRST_SKIP_S, LONGEST_SKIP_S = 1, 300
AFTERMATH_S, LONGEST_SKIP_IN_IT_S = 1000, 45
"""Most of the hub's timers end within this time of an event, so skips stay short until then."""
FIRST_MONDAY_S = 4 * DAY_S
IS_THE_RELEASE = Path(channelkit.__file__).is_relative_to(RELEASE)


class Actor(Protocol):
    """Anything that has things to do as time passes, such as a person or a Claude."""

    due_at: float

    async def act(self) -> bool:
        """Does the next thing that is due, and returns whether there was one."""


class World:
    def __init__(self, rig: Rig, telegram: WatchedTelegram, http: aiohttp.ClientSession) -> None:
        self.rig = rig
        self.projects = rig.project
        """The folder that holds the checkouts."""
        self.sessions: dict[str, TerminalClaude] = {}
        self.all_sessions: list[TerminalClaude] = []
        self.actors: list[Actor] = []
        self.real_work = RealWork()
        self.phone = Phone(telegram, OWNER, "ada", self.now)
        self.teammates_phone = Phone(telegram, TEAMMATE, "grace", self.now)
        self._http, self._port, self._began = http, free_port(), 0.0
        self._last_event_at = 0.0
        # Each skip must be one jump. Otherwise the hub would act in the middle of it, while nobody could answer.
        if IS_THE_RELEASE:
            clock.MOST_STEPS = 1
        else:
            clock.SHORTEST_JUMP_S = WEEK_S
        people = [str(OWNER), str(TEAMMATE)]
        telegram.configure(rig, allow=people, approvers=people)
        route = {"secret": SECRET, "reply_to": f"telegram:{OWNER}"}
        routes = {"ci": {"provider": "github", **route}, "alerts": {"provider": "alertmanager", **route}}
        rig.configure(webhook={"port": self._port, "senders": {"ci": {"token": SECRET[::-1]}}, "routes": routes})

    def now(self) -> float:
        """Returns the seconds since the midnight before Monday."""
        return self.rig.clock.now() - self._began

    def timestamp(self) -> str:
        return datetime.fromtimestamp(self.rig.clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    async def begin(self) -> None:
        self._began = self.rig.clock.now() + (FIRST_MONDAY_S - self.rig.clock.now()) % WEEK_S
        await self.rig.clock.advance(self._began - self.rig.clock.now())
        await self.start_hub()

    async def start_hub(self) -> None:
        await self.rig.start(*BRIDGES)
        await until(lambda: all(each["detail"] != "reconnecting" for each in self.rig.status()["sessions"]))

    async def open_session(self, name: str) -> None:
        self.rig.project = _checkout(self.projects / name)
        claude = TerminalClaude(await self.rig.session(*BRIDGES, busy=True), self.now)
        self.sessions[name] = claude
        self.all_sessions.append(claude)
        self.actors.append(claude)

    async def close_session(self, name: str) -> None:
        claude = self.sessions.pop(name)
        self.actors.remove(claude)
        await claude.host.close()

    async def post(self, route: str, body: dict[str, Any]) -> None:
        data = json.dumps(body).encode()
        signature = hmac.new(SECRET.encode(), data, "sha256").hexdigest()
        headers = {"Authorization": f"Bearer {SECRET}", "X-Hub-Signature-256": f"sha256={signature}"}
        headers |= {"X-GitHub-Event": "workflow_run", "Content-Type": "application/json"}
        async with self._http.post(f"http://127.0.0.1:{self._port}/{route}", data=data, headers=headers) as answer:
            assert answer.ok, await answer.text()

    async def run_until(self, moment: float) -> None:
        """Skips grow while nothing happens, so that what falls due soon after an event is not late by much."""
        self._last_event_at = self.now()
        while True:
            if await self._settle():
                self._last_event_at = self.now()
            if self.now() >= moment:
                return
            quiet_s = self.now() - self._last_event_at
            skip_s = min(max(quiet_s, FIRST_SKIP_S), LONGEST_SKIP_IN_IT_S if quiet_s < AFTERMATH_S else LONGEST_SKIP_S)
            due_at = min([moment, *(each.due_at for each in self.actors)])
            await self.rig.clock.advance(max(min(skip_s, due_at - self.now()), 0.01))

    async def _settle(self) -> bool:
        """Lets everyone do what is due, and the hub send all that it has. Returns whether anything has happened."""
        has_happened = False
        while True:
            activity = [await self.real_work.finish()]
            activity += [await each.act() for each in list(self.actors)]
            activity.append(await self.real_work.finish())
            if self.rig.status()["queued_messages"]:
                await self.rig.clock.advance(0.25)  # That is Telegram's pace.
            elif not any(activity):
                return has_happened
            has_happened = True


def _checkout(folder: Path) -> Path:
    """Unless the project has a real repository, this makes just enough of one to name its remote."""
    if not folder.exists():
        (folder / ".git").mkdir(parents=True)
        (folder / ".git" / "config").write_text(f'[remote "origin"]\n\turl = git@github.com:acme/{folder.name}.git\n')
    return folder
