"""A hub, a project in `fix` mode with a real remote, and an approver on Telegram."""

import asyncio
import contextlib
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from channelkit.api.errors import ChannelError
from channelkit.ipc.locations import copies_of_hub, short_folder
from channelkit.store import schema
from channelkit.testing import Rig
from channelkit.testing.telegram import FakeTelegram, Sent
from channelkit.workers.process import WORKER_MARK
from devtools.chaos.act import IN_HUB
from devtools.chaos.platforms import APPROVER
from devtools.chaos.tasks.gates import Gates, write_program
from devtools.chaos.tasks.ledger import Alert, Card, Decision, Tap, TaskLedger, Update
from devtools.chaos.waiting import Stuck, wait_until
from tests.support import scripted_worker
from tests.support.origin import BROKEN, Origin
from tests.support.workplace import Workplace

APPROVERS_CHAT = f"telegram:{APPROVER}"
MOST_TASKS = 8
"""It is more than a round has alerts, so that no task waits for one that is held at a gate."""
_CARD = re.compile(r"Commit\W+([0-9a-f]{12}) .*?Push (?:creates|goes to) the branch\W+(\S+).*“yes (\w{5})”", re.DOTALL)


class TaskStage:
    def __init__(self, folder: Path, telegram: FakeTelegram, ledger: TaskLedger) -> None:
        self.rig = rig = Rig(folder)
        self.telegram, self.ledger, self._folder = telegram, ledger, folder
        self._approver = telegram.person(int(APPROVER))
        self._hub: subprocess.Popen[bytes] | None = None
        self.origin = Origin(rig.project)
        self.gates = Gates(folder / "gates", Path(rig.env["PATH"]), self.origin)
        # The hub looks for a sandbox, which the scripted worker never uses.
        for name in ("bwrap", "socat"):
            write_program(Path(rig.env["PATH"], name), "")
        # Nor does it ask a model, so any address of our own will do.
        self._place = Workplace(rig, telegram.url)
        self._place.list(mode="fix", check="grep -q 'a + b' shop.py", budget_usd=1000, idle_s=2)
        rig.configure(hub={"max_tasks": MOST_TASKS})
        telegram.configure(rig, allow=[APPROVER], approvers=[APPROVER])
        self.push_as_somebody_else("main", {})

    async def start_hub(self) -> None:
        """Starts it as a service manager would, and waits until it answers."""
        env = self.rig.env | {"PYTHONPATH": str(IN_HUB), "CHAOS_WORKER": scripted_worker.__file__}
        with (self._folder / "hub-output.txt").open("ab") as output:
            self._hub = subprocess.Popen(
                [*self.rig.program, "hub"],
                env=env,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        await wait_until("the hub answers", self.status)

    async def end_hub(self, signal_number: int) -> None:
        if hub := self._hub:
            self._check_hub()
            self._hub = None
            hub.send_signal(signal_number)
            await wait_until("the hub has ended", lambda: hub.poll() is not None)

    def _check_hub(self) -> None:
        if self._hub and self._hub.poll() is not None:
            raise Stuck(f"the hub ended by itself, with the code {self._hub.returncode}")

    def delete_temporary_folders(self) -> None:
        """A killed hub leaves those of its workers behind, outside the scratch folder."""
        hub = Path(copies_of_hub(str(self.rig.home), self.rig.env)).name
        for folder in Path(short_folder()).glob(f"{hub}-*"):
            shutil.rmtree(folder)

    def hub_output(self) -> str:
        return (self._folder / "hub-output.txt").read_text()

    async def status(self) -> dict[str, Any] | None:
        """In a thread, since the fake that the hub talks to is on this loop."""
        self._check_hub()
        with contextlib.suppress(ChannelError, OSError):
            status = await asyncio.to_thread(self.rig.status)
            return status if status["hub"] else None
        return None

    async def listed(self, *command: str) -> list[dict[str, Any]]:
        done = await self.rig.cli(*command, "--json")
        if done.code:
            self.ledger.mishaps.append(f"`channelkit {' '.join(command)}` failed: {done.err}")
            return []
        return list(json.loads(done.out))

    def push_as_somebody_else(self, branch: str, files: dict[str, str]) -> str:
        commit = str(self.origin.push(branch, files))
        self.ledger.by_others.add(Update(branch, commit))
        return commit

    def break_branch(self, branch: str, fault: str) -> Alert:
        """Returns the alert for that, which has yet to be sent."""
        number = len(self.ledger.alerts) + 1
        commit = self.push_as_somebody_else(branch, {"shop.py": f"{BROKEN}# Version {number}\n"})
        self.ledger.alerts.append(alert := Alert(number, branch, commit, fault))
        self.end_of_wait(alert).touch()
        return alert

    def end_of_wait(self, alert: Alert) -> Path:
        """After its command, the alert's turn waits until this file exists."""
        return self._folder / f"go-on-{alert.number}"

    async def send(self, alert: Alert) -> None:
        lines = (
            _title(alert),
            "run: sed -i 's/a - b/a + b/' shop.py",
            f"run: {self.gates.command_for(alert.commit)}",
            f"wait: {self.end_of_wait(alert)}",
            "check:",
            f"say: {_summary(alert)}",
        )
        meta = "--meta", f"branch={alert.branch}", "--meta", f"sha={alert.commit}"
        done = await self.rig.cli("send", *meta, "--session", "api", "--reply-to", APPROVERS_CHAT, "\n".join(lines))
        if done.code:
            raise Stuck(f"{alert} could not be sent: {done.err}")
        alert.event_id = done.out.strip()

    def task_of(self, alert: Alert) -> dict[str, Any]:
        """As `channelkit tasks --json` lists it. It is empty while the alert has no task."""
        return next((each for each in self._place.tasks().values() if each["title"] == _title(alert)), {})

    def has_a_stored_change(self, alert: Alert) -> bool:
        with schema.reading(self.rig.home / schema.FILE_NAME) as store:
            return any(each.base == alert.commit for each in store.changes.undecided())

    def has_an_outcome(self, alert: Alert) -> bool:
        return any(each.event_id == alert.event_id and each.outcome for each in self.rig.events())

    def worker_of(self, alert: Alert) -> psutil.Process | None:
        assert self._hub
        mark = f"/{self.task_of(alert).get('id')}"
        for child in psutil.Process(self._hub.pid).children():
            with contextlib.suppress(psutil.Error):
                if child.environ().get(WORKER_MARK, "").endswith(mark):
                    return child
        return None

    def messages(self) -> list[str]:
        return self._approver.chat.texts()

    def cards(self, alert: Alert) -> Iterator[tuple[Card, Sent]]:
        """The alert's cards that still have their buttons, and have not been answered. The ledger gets each."""
        answered = {tap.card for tap in alert.taps}
        for message in self._approver.chat.sent:
            if message.buttons and _summary(alert) in message.text and (found := _CARD.search(message.text)):
                card = Card(found[3], found[1], found[2])
                if card not in alert.cards:
                    alert.cards.append(card)
                if card not in answered:
                    yield card, message

    async def next_card(self, alert: Alert) -> tuple[Card, Sent]:
        return (await wait_until(f"{alert} gets a card", lambda: list(self.cards(alert))))[-1]

    def tap(self, alert: Alert, card: Card, message: Sent, button: Decision) -> None:
        alert.taps.append(Tap(card, button, len(self.gates.logged_updates())))
        self._approver.tap(message, button)


def _title(alert: Alert) -> str:
    return f"Build {alert.number} failed"


def _summary(alert: Alert) -> str:
    return f"Make build {alert.number} pass"
