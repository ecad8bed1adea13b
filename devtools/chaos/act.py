"""Plays one act in a scratch home, lets everything settle, and closes the ledger."""

import asyncio
import contextlib
import json
import random
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import aiohttp

from channelkit.testing import Rig
from channelkit.testing.discord import FakeDiscord
from channelkit.testing.telegram import FakeTelegram
from devtools.chaos import outcomes
from devtools.chaos.conversations import Conversation
from devtools.chaos.faults import FAULTS, READ_OUTCOMES, STOP_SESSION, clash
from devtools.chaos.ledger import Ledger, Notice, alerts_given_up_by, events_closed_by, messages_given_up_by
from devtools.chaos.leftovers import kill_leftovers, processes_of
from devtools.chaos.platforms import DEPUTIES, MEMBERS, Discord, Telegram, Webhook
from devtools.chaos.prompts import Prompts
from devtools.chaos.script import Round
from devtools.chaos.sessions import BRIDGES, SEAT_WITH_HOOKS, SEATS, Sessions
from devtools.chaos.stage import HubClock, Stage
from devtools.chaos.waiting import Stuck, wait_until, within

ROUND_S, TICKS_PER_ROUND = 1.5, 50
REGULAR, REGULAR_WRITES_EVERY_S = DEPUTIES[0], 0.7
"""Their Telegram chat is tied to the session with hooks, so that it has turns whichever session gets the rest."""
IN_HUB = Path(__file__).with_name("in_hub")


async def play(rounds: Sequence[Round], folder: Path, struck: Counter[str], *, sabotage: bool) -> Ledger:
    rig, ledger = Rig(folder), Ledger()
    rig.env["PYTHONPATH"] = str(IN_HUB)
    if sabotage:
        rig.env["CHAOS_SABOTAGE"] = "1"
    async with FakeTelegram() as telegram, FakeDiscord() as discord, aiohttp.ClientSession() as http:
        try:
            async with asyncio.TaskGroup() as tasks:
                chats = Telegram(rig, ledger, telegram), Discord(rig, ledger, discord)
                webhook = Webhook(rig, ledger, http, chats[0])
                sessions = Sessions(rig, ledger, tasks, random.Random(rounds[0].seed + 2))
                prompts = Prompts(ledger, webhook, chats)
                stage = Stage(rig, ledger, HubClock(rig), sessions, prompts, webhook, *chats)
                loops = [tasks.create_task(each.run()) for each in (stage.sessions, stage.webhook)]
                await _Act(stage, tasks, struck).run(rounds)
                for loop in loops:
                    loop.cancel()
        except* Stuck as stuck:
            ledger.mishaps += map(str, stuck.exceptions)
        finally:
            await rig.close()
    await _read_results(stage, ledger)
    return ledger


async def _read_results(stage: Stage, ledger: Ledger) -> None:
    if problem := await _read_outcomes(stage):
        ledger.mishaps.append(f"the events cannot be listed: {problem}")
    for where, _, text in (*stage.telegram.shown(), *stage.discord.shown()):
        for number in re.findall(r"\breply #(\d+)", text):
            ledger.replies[int(number)].shown_in.append(where)
    ledger.closed, ledger.notices = _closed(stage), _notices(stage)
    ledger.mishaps += [f"the hub logged {line[:200]}" for line in stage.rig.log().splitlines() if "Traceback" in line]


async def _read_outcomes(stage: Stage) -> str:
    """Returns the command's error, if it failed."""
    listed, ledger = await stage.rig.cli("events", "list", "--json", "--limit", "0"), stage.ledger
    if listed.code:
        return listed.err
    ledger.unconfirmed.clear()
    for event in json.loads(listed.out):
        ledger.note_listed(event)
        if event["state"] == "unconfirmed":
            ledger.unconfirmed.update(ledger.numbers_of(event["content"], event["chat_id"], event["meta"]))
    return ""


def _closed(stage: Stage) -> Counter[str]:
    closed = Counter[str]()
    for where, _, text in (*stage.telegram.shown(), *stage.discord.shown()):
        closed[where] += events_closed_by(text)
    return closed


def _notices(stage: Stage) -> dict[str, list[Notice]]:
    notices: dict[str, list[Notice]] = {}
    for where, position, text in (*stage.telegram.shown(), *stage.discord.shown()):
        if count := messages_given_up_by(text):
            notices.setdefault(where, []).append(Notice(position, count))
        if count := alerts_given_up_by(text):
            notices.setdefault(where, []).append(Notice(position, count, is_about_alerts=True))
    return notices


class _Act:
    def __init__(self, stage: Stage, tasks: asyncio.TaskGroup, struck: Counter[str]) -> None:
        self._stage, self._ledger, self._tasks, self._struck = stage, stage.ledger, tasks, struck
        self._chats: list[Telegram | Discord] = [stage.telegram, stage.discord]
        self._prompts = stage.prompts
        self._conversations = [Conversation(stage, chat) for chat in self._chats]
        self._lasting: list[asyncio.Task[None]] = []
        """What goes on past the end of its round."""
        self._under_way: list[str] = []

    async def run(self, rounds: Sequence[Round]) -> None:
        for _ in SEATS:
            await within("a session opens", self._stage.sessions.open())
        await wait_until("every bridge starts", self._bridges_run)
        await within("each session offers choices", asyncio.gather(*(each.begin() for each in self._conversations)))
        self._stage.telegram.write(REGULAR, f"/use {SEAT_WITH_HOOKS[1]}")
        writing = self._tasks.create_task(self._write_regularly())
        for each in rounds:
            await self._play(each)
        writing.cancel()
        await self._settle(random.Random(rounds[0].seed + 1))
        await self._leave()

    async def _write_regularly(self) -> None:
        while True:
            self._stage.telegram.send(REGULAR)
            await asyncio.sleep(REGULAR_WRITES_EVERY_S)

    async def _play(self, this: Round) -> None:
        stage, dice = self._stage, random.Random(this.seed)
        self._lasting.append(self._tasks.create_task(self._contest(random.Random(dice.random()))))
        due = [(int(share * TICKS_PER_ROUND), name, random.Random(dice.random())) for name, share in this.faults]
        for conversation in self._conversations:
            self._lasting.append(self._tasks.create_task(conversation.go_on(random.Random(dice.random()))))
        self._lasting.append(self._tasks.create_task(self._sample_outcomes()))
        strikes: list[asyncio.Task[None]] = []
        size = len(this.events)
        for tick in range(TICKS_PER_ROUND):
            for bridge, sender in this.events[size * tick // TICKS_PER_ROUND : size * (tick + 1) // TICKS_PER_ROUND]:
                getattr(stage, bridge).send(sender)
            for at, name, own in due:
                if at == tick:
                    strike = self._tasks.create_task(self._strike(name, own))
                    (self._lasting if name == STOP_SESSION else strikes).append(strike)
            await asyncio.sleep(ROUND_S / TICKS_PER_ROUND)
        await asyncio.wait(strikes)
        await wait_until("the webhook answers", lambda: not stage.webhook.unanswered)
        if this.recovers:
            await wait_until("every bridge runs again", self._bridges_run)

    async def _strike(self, name: str, dice: random.Random) -> None:
        await self._when_nothing_clashes(name, lambda: FAULTS[name](self._stage, dice))
        self._struck[name] += 1

    async def _sample_outcomes(self) -> None:
        """A fault may make the command fail, which only means one sample fewer."""
        await self._when_nothing_clashes(READ_OUTCOMES, lambda: _read_outcomes(self._stage))

    async def _when_nothing_clashes(self, name: str, step: Callable[[], Awaitable[object]]) -> None:
        while any(clash(name, other) for other in self._under_way):
            await asyncio.sleep(0.05)
        self._under_way.append(name)
        await within(f"“{name}” is over", step())
        self._under_way.remove(name)

    async def _contest(self, dice: random.Random) -> None:
        await asyncio.sleep(dice.uniform(0, ROUND_S))
        await self._prompts.contest(await self._stage.session(dice), dice)

    async def _settle(self, dice: random.Random) -> None:
        """One last event in each chat shows when the bridges have caught up, whatever was lost before it."""
        stage, ledger = self._stage, self._ledger
        stage.telegram.fake.faults.clear()
        stage.discord.fake.faults.clear()
        await within("every prompt is contested and every fault is over", asyncio.wait(self._lasting))
        first, ledger.closed_before_last = len(ledger.sent), _closed(stage)
        for bridge in BRIDGES:
            for member in MEMBERS:
                getattr(stage, bridge).send(member)
        stage.telegram.send(REGULAR)
        last = set(range(first, len(ledger.sent)))
        await wait_until("the last event of each chat is seen", lambda: last <= ledger.seen().keys())
        for chat in self._chats:
            session = await stage.session_without_hooks(dice)
            await within("a tap becomes a verdict", self._prompts.approve_calmly(session, chat, dice))
        for conversation in self._conversations:
            await within("each reply, tap and edit arrives", conversation.finish_calmly(dice))
        await wait_until("nothing is waiting", self._is_idle)
        await self._sample_outcomes()

    async def _leave(self) -> None:
        rig, ledger = self._stage.rig, self._ledger
        self._stage.sessions.leave()
        with contextlib.suppress(Stuck):
            await wait_until("the chats hear that their sessions have ended", self._chats_are_told)
        rig.configure(hub={"linger_s": 0.1})
        await within("the hub reads its settings", self._stage.status())
        with contextlib.suppress(Stuck):
            await wait_until("every process leaves", lambda: not processes_of(rig))
        self._stage.sessions.look()
        ledger.processes_left += kill_leftovers(rig)

    async def _chats_are_told(self) -> bool:
        """Notices of alerts may be resting. The hub sends those as it leaves."""
        stage, ledger = self._stage, self._ledger
        ledger.closed, status = _closed(stage), await stage.status()
        if status["sessions"] or status["queued_messages"] or any(ledger.untold(alerts=False)):
            return False
        await _read_outcomes(stage)
        ledger.notices = _notices(stage)
        all_ended = all(each.outcome for each in ledger.sent if each.stored_as)
        return all_ended and not any(outcomes.untold(ledger, alerts=False))

    async def _bridges_run(self) -> bool:
        states = {bridge["name"]: bridge["state"] for bridge in (await self._stage.status())["bridges"]}
        return all(states.get(name) == "running" for name in BRIDGES)

    async def _is_idle(self) -> bool:
        status = await self._stage.status()
        waiting = [status["events"].get("stored"), status["events"].get("pushed"), status["queued_messages"]]
        return not any(waiting) and not self._stage.sessions.calls_under_way
