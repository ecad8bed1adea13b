"""Deals the faults into rounds, plays those with one hub after another, and closes the ledger."""

import asyncio
import contextlib
import math
import random
import signal
import time
from collections import Counter
from collections.abc import Awaitable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from channelkit.delivery.pace import SINGLES_PER_WINDOW, WINDOW_S
from channelkit.testing.telegram import FakeTelegram
from devtools.chaos.leftovers import kill_leftovers, processes_of
from devtools.chaos.tasks.faults import FAULTS, HUB_DIES, HUB_SURVIVES, ON_THE_FAILING_BRANCH, Steps
from devtools.chaos.tasks.ledger import Alert, Decision, TaskLedger
from devtools.chaos.tasks.stage import APPROVERS_CHAT, TaskStage
from devtools.chaos.waiting import Stuck, wait_until
from tests.support.origin import every_byte

EVENTS_PER_DEAL = 4000
"""Every fault strikes once for each so many of the run's events."""
HUB_KILLS_PER_DEAL = 2
_FINAL_STATES = {"Push": "pushed", "Discard": "discarded", "": "review"}


class Plan(NamedTuple):
    """What is to happen to one alert."""

    fault: str
    """It is empty for an alert that meets only the faults of the others in its round."""
    decision: Decision
    branch: str
    """The failing branch, in which `{}` stands for the alert's number."""
    seed: float


def rounds_for(seed: int, events: int) -> list[list[Plan]]:
    dice = random.Random(seed)
    return [each for _ in range(math.ceil(events / EVENTS_PER_DEAL)) for each in _deal(dice)]


def _deal(dice: random.Random) -> list[list[Plan]]:
    kills = dice.sample(list(HUB_DIES), len(HUB_DIES))
    hands = [list(HUB_SURVIVES), *(kills[start::HUB_KILLS_PER_DEAL] for start in range(HUB_KILLS_PER_DEAL))]
    # Each round also has an alert with no fault of its own. Between them, those get each of the three decisions.
    decisions: list[Decision] = dice.sample(["Push", "Discard", ""], len(hands))
    rounds = [
        [*(_plan(fault, "Push", dice) for fault in hand), _plan("", decision, dice)]
        for hand, decision in zip(hands, decisions, strict=True)
    ]
    return [dice.sample(each, len(each)) for each in dice.sample(rounds, len(rounds))]


def _plan(fault: str, decision: Decision, dice: random.Random) -> Plan:
    """A fix for the default branch or a protected one goes to a new branch."""
    branches = ["feature-{}"] if fault in ON_THE_FAILING_BRANCH else ["feature-{}", "feature-{}", "release-{}", "main"]
    return Plan(fault, decision, dice.choice(branches), dice.random())


async def play(rounds: Sequence[Sequence[Plan]], folder: Path) -> TaskLedger:
    ledger = TaskLedger(APPROVERS_CHAT, Counter(dict.fromkeys(FAULTS, 0)))
    async with FakeTelegram() as telegram:
        stage = TaskStage(folder, telegram, ledger)
        before = every_byte(stage.rig.project)
        try:
            await _Play(stage).run(rounds)
        except* Stuck as stuck:
            ledger.mishaps += _messages_in(stuck)
        finally:
            left = kill_leftovers(stage.rig)
            await stage.rig.close()
            stage.delete_temporary_folders()
    if not ledger.mishaps:  # A run that got stuck never asked its hub to leave.
        ledger.processes_left = left
    await _read_results(stage, ledger)
    after = every_byte(stage.rig.project)
    ledger.changed_in_checkout = sorted({path for path, _ in before.items() ^ after.items()})
    return ledger


async def _read_results(stage: TaskStage, ledger: TaskLedger) -> None:
    events, ledger.audit = await asyncio.gather(stage.listed("events", "list", "--limit", "0"), stage.listed("audit"))
    outcomes = {each["event_id"]: each["outcome"] for each in events}
    for alert in ledger.alerts:
        alert.outcome = outcomes.get(alert.event_id)
    ledger.updates, ledger.tips, ledger.messages = stage.gates.updates(), stage.origin.tips(), stage.messages()
    overlaps = stage.gates.overlaps()
    ledger.overlaps = [str(alert) for alert in ledger.alerts if alert.commit in overlaps]
    logged = (stage.rig.log() + stage.hub_output()).splitlines()
    ledger.mishaps += [f"the hub logged {line[:200]}" for line in logged if "Traceback" in line]


class _Play:
    def __init__(self, stage: TaskStage) -> None:
        self._stage = stage
        self._assigned_at: list[float] = []
        """For each alert so far, a time by which it had its task."""

    async def run(self, rounds: Sequence[Sequence[Plan]]) -> None:
        stage = self._stage
        await stage.start_hub()
        for plans in rounds:
            await self._play(plans)
        await wait_until("the hub has sent every message", self._has_sent_everything)
        await stage.end_hub(signal.SIGTERM)
        with contextlib.suppress(Stuck):
            await wait_until("every process leaves", lambda: not processes_of(stage.rig))

    async def _play(self, plans: Sequence[Plan]) -> None:
        stage = self._stage
        alerts = [stage.break_branch(each.branch.format(len(stage.ledger.alerts) + 1), each.fault) for each in plans]
        faults = {
            plan.fault: FAULTS[plan.fault](stage, alert, random.Random(plan.seed))
            for plan, alert in zip(plans, alerts, strict=True)
            if plan.fault
        }
        await _advance(faults.values())
        await self._send(alerts)
        killing = [steps for name, steps in faults.items() if name in HUB_DIES]
        async with asyncio.TaskGroup() as group:
            kill = group.create_task(self._kill_hub(killing))
            for plan, alert in zip(plans, alerts, strict=True):
                group.create_task(self._see_through(alert, plan.decision, faults.get(plan.fault), kill))

    async def _send(self, alerts: Sequence[Alert]) -> None:
        """Sends them slowly enough not to be a storm, which would get only one task."""

        def has_room() -> bool:
            recent = sum(each > time.monotonic() - WINDOW_S for each in self._assigned_at)
            return recent + len(alerts) <= SINGLES_PER_WINDOW

        await wait_until("the earlier alerts are old enough", has_room)
        await _all(map(self._stage.send, alerts))
        await wait_until("each alert has a task", lambda: all(map(self._stage.task_of, alerts)))
        self._assigned_at += [time.monotonic()] * len(alerts)

    async def _kill_hub(self, faults: Sequence[Steps]) -> None:
        if not faults:
            return
        await _advance(faults)
        await _advance(faults)
        await self._stage.end_hub(signal.SIGKILL)
        self._stage.telegram.faults.clear()
        await self._stage.start_hub()

    async def _see_through(self, alert: Alert, decision: Decision, fault: Steps | None, kill: Awaitable[None]) -> None:
        """Lets the alert's fault finish, and then answers each of its cards until nothing more will happen."""
        stage = self._stage
        if fault:
            if alert.fault in HUB_DIES:
                await kill
            await anext(fault, None)
            stage.ledger.struck[alert.fault] += 1

        def is_settled() -> bool:
            # A card that came twice is answered once.
            for card, message in dict(stage.cards(alert)).items():
                if decision:
                    stage.tap(alert, card, message, decision)
            is_over = stage.has_an_outcome(alert) and stage.task_of(alert)["state"] == _FINAL_STATES[decision]
            return is_over and bool(alert.cards)

        await wait_until(f"{alert} is answered, and its task is in the state {_FINAL_STATES[decision]}", is_settled)

    async def _has_sent_everything(self) -> bool:
        status = await self._stage.status()
        texts = "\n".join(self._stage.messages())
        allowed = [alert.allowed for alert in self._stage.ledger.alerts if alert.allowed]
        is_told = all(f"Pushed {card.commit[:7]} " in texts for card in allowed)
        return is_told and status is not None and not status["queued_messages"]


async def _advance(faults: Iterable[Steps]) -> None:
    """Runs each fault to its next `yield`."""
    await _all(map(anext, faults))


async def _all(steps: Iterable[Awaitable[None]]) -> None:
    """Unlike `asyncio.gather`, it leaves none running if one fails."""

    async def take(step: Awaitable[None]) -> None:
        await step

    async with asyncio.TaskGroup() as group:
        for step in steps:
            group.create_task(take(step))


def _messages_in(error: BaseException) -> list[str]:
    if isinstance(error, BaseExceptionGroup):
        return [message for each in error.exceptions for message in _messages_in(each)]
    return [str(error)]
