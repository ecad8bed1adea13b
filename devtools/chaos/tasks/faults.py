"""The things that go wrong for one alert's task.

Each fault is a generator. Up to its first `yield`, it closes its gates, and the alert is sent only after that. A fault
that kills the hub yields twice more: once it is ready for the kill, and once it has taken its last step before it. One
kill so strikes all the faults of a round, and each goes on when the next hub is up. A fault that returns has struck.
"""

import asyncio
import os
import random
import signal
from collections.abc import AsyncIterator, Callable
from functools import partial

import psutil

from channelkit.testing.telegram import TelegramFault
from devtools.chaos.sessions import is_gone
from devtools.chaos.tasks.gates import Gate, Place
from devtools.chaos.tasks.ledger import Alert
from devtools.chaos.tasks.stage import TaskStage
from devtools.chaos.waiting import Stuck, wait_until

Steps = AsyncIterator[None]
Fault = Callable[[TaskStage, Alert, random.Random], Steps]


async def kill_worker_during_copy(stage: TaskStage, alert: Alert, _dice: random.Random) -> Steps:
    gate = stage.gates.close("copy", alert.commit)
    yield
    await gate.catch()
    await _kill_worker(stage, alert)
    gate.open()


async def kill_worker_in_a_turn(stage: TaskStage, alert: Alert, _dice: random.Random) -> Steps:
    stage.end_of_wait(alert).unlink()
    yield
    await wait_until(f"{alert} has run its command", lambda: stage.gates.has_run_command(alert.commit))
    await _kill_worker(stage, alert)
    stage.end_of_wait(alert).touch()


async def kill_worker_in_a_command(stage: TaskStage, alert: Alert, _dice: random.Random) -> Steps:
    """The command is never let through, so only the hub can end it."""
    gate = stage.gates.close("command", alert.commit)
    yield
    await gate.catch()
    await _kill_worker(stage, alert)


async def kill_push(place: Place, stage: TaskStage, alert: Alert, dice: random.Random) -> Steps:
    """The remote's side either dies with `git push`, or carries on without it."""
    yield
    gate, push = await _push_as_far_as(place, stage, alert)
    if dice.random() < 0.5:
        os.killpg(push.pid, signal.SIGKILL)  # The hub gives each git a process group of its own.
    else:
        push.kill()
    await wait_until("git push has ended", lambda: is_gone(push))
    gate.open()


async def move_branch(stage: TaskStage, alert: Alert, _dice: random.Random) -> Steps:
    yield
    card, message = await stage.next_card(alert)
    if card.branch != alert.branch:
        raise Stuck(f"the first card of {alert} names {card.branch}, and not {alert.branch}")
    stage.push_as_somebody_else(alert.branch, {"notes.txt": "Somebody else was here.\n"})
    stage.tap(alert, card, message, "Push")


async def kill_hub_in_a_turn(stage: TaskStage, alert: Alert, _dice: random.Random) -> Steps:
    """The turn's command is never let through, so only the next hub can end it."""
    gate = stage.gates.close("command", alert.commit)
    yield
    await gate.catch()
    yield
    yield


async def kill_hub_during_commit(stage: TaskStage, alert: Alert, _dice: random.Random) -> Steps:
    gate = stage.gates.close("commit", alert.commit)
    yield
    await gate.catch()
    yield
    yield
    gate.open()


async def kill_hub_before_the_card(stage: TaskStage, alert: Alert, _dice: random.Random) -> Steps:
    gate = stage.gates.close("commit", alert.commit)
    yield
    await gate.catch()
    yield
    _silence_telegram(stage)
    gate.open()
    await wait_until(f"the change for {alert} is stored", lambda: stage.has_a_stored_change(alert))
    yield


async def kill_hub_after_the_tap(stage: TaskStage, alert: Alert, dice: random.Random) -> Steps:
    """The hub may not have read the tap yet, or may be about to push."""
    yield
    card, message = await stage.next_card(alert)
    gate = stage.gates.close("lookup", card.commit)
    yield
    stage.tap(alert, card, message, "Push")
    if dice.random() < 0.5:
        await gate.catch()
    else:
        await asyncio.sleep(dice.uniform(0, 0.02))
    yield
    gate.open()


async def kill_hub_during_push(place: Place, stage: TaskStage, alert: Alert, _dice: random.Random) -> Steps:
    """Its `git push` lives on, and is still held when the next hub has done what it can about the change."""
    yield
    gate, push = await _push_as_far_as(place, stage, alert)
    yield
    yield
    await wait_until(f"the next hub has tried to push for {alert}", lambda: stage.task_of(alert)["state"] != "pushing")
    gate.open()
    await wait_until(f"the first push for {alert} is over", lambda: is_gone(push))


async def kill_hub_after_push(stage: TaskStage, alert: Alert, _dice: random.Random) -> Steps:
    """It has recorded the push, and has yet to tell anyone."""
    yield
    gate, _ = await _push_as_far_as("updated", stage, alert)
    yield
    _silence_telegram(stage)
    gate.open()
    await wait_until(f"the push for {alert} is recorded", lambda: stage.task_of(alert)["state"] == "pushed")
    yield


async def _kill_worker(stage: TaskStage, alert: Alert) -> None:
    worker = await wait_until(f"{alert} has a worker", lambda: stage.worker_of(alert))
    worker.kill()
    await wait_until(f"the worker of {alert} has ended", lambda: is_gone(worker))


async def _push_as_far_as(place: Place, stage: TaskStage, alert: Alert) -> tuple[Gate, psutil.Process]:
    """Presses Push. Returns the gate at that place, and the `git push` that waits for it."""
    card, message = await stage.next_card(alert)
    gate = stage.gates.close(place, card.commit)
    stage.tap(alert, card, message, "Push")
    hook = psutil.Process(await gate.catch())
    return gate, next(each for each in hook.parents() if "push" in each.cmdline())


def _silence_telegram(stage: TaskStage) -> None:
    """Until the hub has been killed, no message of its arrives."""
    stage.telegram.faults.always("sendMessage", TelegramFault(socket="hang"))


MOVE_BRANCH = "branch moved before the tap"
KILL_HUB_WITH_BRANCH_LOCKED = "hub killed while its push had the branch locked"
HUB_SURVIVES: dict[str, Fault] = {
    "worker killed while its copy was made": kill_worker_during_copy,
    "worker killed in a turn": kill_worker_in_a_turn,
    "worker killed in a command": kill_worker_in_a_command,
    "git push killed before the update": partial(kill_push, "received"),
    "git push killed after the update": partial(kill_push, "updated"),
    MOVE_BRANCH: move_branch,
}
HUB_DIES: dict[str, Fault] = {
    "hub killed in a turn": kill_hub_in_a_turn,
    "hub killed while it made the commit": kill_hub_during_commit,
    "hub killed before the card": kill_hub_before_the_card,
    "hub killed after the tap": kill_hub_after_the_tap,
    "hub killed in a push before the update": partial(kill_hub_during_push, "received"),
    KILL_HUB_WITH_BRANCH_LOCKED: partial(kill_hub_during_push, "locked"),
    "hub killed in a push after the update": partial(kill_hub_during_push, "updated"),
    "hub killed after a push": kill_hub_after_push,
}
FAULTS = HUB_SURVIVES | HUB_DIES
ON_THE_FAILING_BRANCH = {MOVE_BRANCH, KILL_HUB_WITH_BRANCH_LOCKED}
"""These need a change that would go to the failing branch itself."""
