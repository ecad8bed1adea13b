"""What a task costs: taps for a fix, the time to its first request to the model, and the hub's memory.

The real client runs in a namespace that has only loopback, and talks to a scripted model. Each hub is a real process.
"""

import asyncio
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import aiohttp
import psutil
from aiohttp.test_utils import TestServer

from channelkit.testing import Rig, until
from channelkit.testing.telegram import FakeTelegram, Person, Sent
from channelkit.workers import conditions
from devtools.bench.stage import CHANNELKIT, MIB, ROOT, ms, report
from tests.real_client import isolation
from tests.real_client.model import Model, say, use
from tests.support import scripted_worker
from tests.support.origin import BROKEN, GOOD, TEST, Origin, git
from tests.support.webhook_client import WebhookClient
from tests.support.workplace import Workplace
from tests.webhook import signing

CHECK = "python3 check.py"
FILES = 5000
ROUNDS = 7
IDLE_TASKS = 200
ALERTS_PER_SENDER = 5
"""Many more from one sender would be a storm, which is a single task."""
PATIENCE_S = 120
SETTLE_S = 3
HUB = CHANNELKIT, "hub"
HUB_WITH_SCRIPTED_WORKERS = (
    *(sys.executable, "-P", "-c"),
    "from channelkit.__main__ import main; from channelkit.workers import process; "
    f"process.COMMAND = {scripted_worker.COMMAND!r}; main()",
    "hub",
)


def measure() -> None:
    if not (conditions.has_extra() and isolation.is_possible() and shutil.which("bwrap") and shutil.which("socat")):
        report("Tasks", "not measured: they need the extra `workers`, bubblewrap, socat, `ip` and `unshare -n`")
        return
    with isolation.loopback_only():
        for part in (_report_taps, _report_start, _report_memory):
            # Beside the checkout, since /tmp may be memory, where a copy costs less.
            with tempfile.TemporaryDirectory(dir=ROOT / ".tools") as folder:
                asyncio.run(part(Path(folder)))


@dataclass(frozen=True)
class RunningHub:
    """A hub with one project, whose failures come from GitHub, and whose approver is on Telegram."""

    process: psutil.Process
    rig: Rig
    place: Workplace
    webhook: WebhookClient
    model: Model
    approver: Person

    async def post_failure(self, branch: str, commit: str) -> None:
        run = {"name": "CI", "status": "completed", "conclusion": "failure", "head_branch": branch, "head_sha": commit}
        body = json.dumps({"action": "completed", "workflow_run": run, "repository": {"full_name": "acme/api"}})
        headers = signing.headers("github", body.encode(), "workflow_run")
        status, answer = await self.webhook.post(body, None, "/github", headers)
        assert status == 202, answer

    async def has_idle_tasks(self, count: int) -> bool:
        await asyncio.sleep(0.5)  # Each look reads every task.
        return list(self.place.states().values()) == ["idle"] * count


@asynccontextmanager
async def _hub(
    folder: Path, origin: Origin, mode: str, command: Sequence[str | Path] = HUB, senders: Sequence[str] = ()
) -> AsyncIterator[RunningHub]:
    rig = Rig(folder)
    model = Model()
    rig.project = origin.checkout
    rig.env["PATH"] += f":{os.defpath}"
    async with TestServer(model.app) as server, FakeTelegram() as telegram, aiohttp.ClientSession() as http:
        place = Workplace(rig, f"http://127.0.0.1:{server.port}")
        place.list(mode=mode, check=CHECK)
        telegram.configure(rig, allow=["111"], approvers=["111"])
        webhook = WebhookClient(rig, http)
        route = {"provider": "github", "secret": signing.SECRET, "reply_to": "telegram:111"}
        scripts = {each: {"token": each, "session": "api"} for each in senders}
        rig.configure(webhook={"routes": {"github": route}, "senders": scripts})
        child = await asyncio.create_subprocess_exec(*command, env=rig.env, stderr=asyncio.subprocess.DEVNULL)
        try:
            await webhook.up()
            await until(lambda: telegram.calls["getUpdates"])
            await asyncio.sleep(SETTLE_S)
            yield RunningHub(psutil.Process(child.pid), rig, place, webhook, model, telegram.person(111))
        finally:
            if child.returncode is None:
                child.terminate()
            await child.wait()
            await until(lambda: not place.processes())


def _origin(folder: Path, files: dict[str, str] | None = None) -> Origin:
    (folder / "api").mkdir(parents=True)
    return Origin(folder / "api", files)


async def _report_taps(folder: Path) -> None:
    in_a_copy = await _taps(folder / "fix", "fix")
    in_the_checkout = await _taps(folder / "ask", "ask")
    report("Taps from a failure to a one-line fix on the remote, in `fix` mode", str(in_a_copy), "1", in_a_copy == 1)
    report("The same steps in `ask` mode, and one command to commit and push, each allowed once", str(in_the_checkout))


async def _taps(folder: Path, mode: str) -> int:
    """Claude runs the check, reads the file, edits it and runs the check again. The user has no allow rules."""
    origin = _origin(folder)
    failing = origin.push("feature", {"shop.py": BROKEN})
    git(origin.checkout, "fetch", "-q")
    git(origin.checkout, "checkout", "-q", "feature")
    git(origin.checkout, "config", "user.name", "Ada")
    git(origin.checkout, "config", "user.email", "ada@example.com")
    steps = [
        use("Bash", command=CHECK),
        use("Read", file_path="shop.py"),
        use("Edit", file_path="shop.py", old_string="a - b", new_string="a + b"),
        use("Bash", command=CHECK),
    ]
    if mode == "ask":  # No review does this for Claude there.
        steps.append(use("Bash", command="git commit -am 'Add again' && git push"))
    tapped: list[Sent] = []
    async with _hub(folder, origin, mode) as hub:
        hub.model.script(*steps, say("Add again"))
        await hub.post_failure("feature", failing)

        def tap_until_pushed() -> bool:
            for card in hub.approver.chat.sent:
                yes = [each["text"] for each in card.buttons if each["text"] in ("Allow", "Push")]
                if yes and card not in tapped:
                    tapped.append(card)
                    hub.approver.tap(card, yes[0])
            return origin.tips()["feature"] != failing

        await until(tap_until_pushed, PATIENCE_S)
    assert origin.show("feature", "@:shop.py") == GOOD.strip()
    return len(tapped)


async def _report_start(folder: Path) -> None:
    files = {"shop.py": GOOD, "check.py": TEST}
    for number in range(FILES - len(files)):
        functions = (f"def step_{number}_{step}(value):\n    return value + {step}\n\n\n" for step in range(80))
        files[f"package_{number % 100}/module_{number}.py"] = "".join(functions)
    origin = _origin(folder, files)
    rounds = []
    for number in range(ROUNDS + 1):
        async with _hub(folder / f"round-{number}", origin, "fix") as hub:
            first = await _task_start_s(hub, origin, f"first-{number}")
            whole, after_import = await _bare_start_s(hub)
            later = await _task_start_s(hub, origin, f"later-{number}")
        rounds.append((first, later, whole, after_import))
    # The first round only brings the programs into the page cache.
    first, later, whole, after_import = map(median, zip(*rounds[1:], strict=True))
    figure = f"{ms(whole)} as a fresh process; {ms(after_import)} after `import claude_agent_sdk`"
    report(f"A bare SDK client's first model request, in {FILES:,} files (median of {ROUNDS})", figure)
    for name, seconds in (("a project's first task", first), ("a later task", later)):
        measured = f"Alert to first model request in `fix` mode, {name}"
        for baseline, base_s in (("the fresh process", whole), ("the client without its import", after_import)):
            report(measured, f"{ms(seconds)}: {seconds / base_s:.2f}× {baseline}", "≤ 3×", seconds <= 3 * base_s)


def _time_of_next_request(model: Model) -> asyncio.Future[float]:
    arrived = asyncio.get_running_loop().create_future()

    async def step() -> object:
        arrived.set_result(time.monotonic())
        return say("Nothing needs to change.")

    model.script(step)
    return arrived


async def _task_start_s(hub: RunningHub, origin: Origin, branch: str) -> float:
    """The failing commit is new, so the task has to fetch it."""
    commit = origin.push(branch, {"shop.py": BROKEN})
    earlier = len(hub.place.states())
    os.sync()
    arrived = _time_of_next_request(hub.model)
    began = time.monotonic()
    await hub.post_failure(branch, commit)
    seconds = await asyncio.wait_for(arrived, PATIENCE_S) - began
    await until(lambda: hub.has_idle_tasks(earlier + 1), PATIENCE_S)
    assert len(git(hub.place.copy(f"t{earlier + 1}"), "ls-files").splitlines()) == FILES
    return seconds


async def _bare_start_s(hub: RunningHub) -> tuple[float, float]:
    """From its launch, and from the end of its imports. Like a task, it gets a new config folder."""
    env = conditions.environment(hub.place.env_file, hub.rig.env, Path(hub.rig.env["HOME"], "bare-client"))
    program = ROOT / "devtools/bench/baselines/bare_sdk_client.py"
    os.sync()
    arrived = _time_of_next_request(hub.model)
    began = time.monotonic()
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", program, env=env, cwd=hub.place.folder, stdout=asyncio.subprocess.PIPE
    )
    imported_at, _ = await child.communicate()
    assert not child.returncode
    return arrived.result() - began, arrived.result() - float(imported_at)


async def _report_memory(folder: Path) -> None:
    """Each task gets its copy and has a turn, in which a scripted worker stands in for the client."""
    senders = [f"sender-of-the-benchmark-{number}" for number in range(IDLE_TASKS // ALERTS_PER_SENDER)]
    async with _hub(folder, _origin(folder), "fix", HUB_WITH_SCRIPTED_WORKERS, senders) as hub:
        before = hub.process.memory_info().rss / MIB
        for number in range(1, ALERTS_PER_SENDER + 1):
            for sender in senders:
                await hub.webhook.send(f"Job {number} failed", sender)
            await until(partial(hub.has_idle_tasks, number * len(senders)), PATIENCE_S)
        await asyncio.sleep(SETTLE_S)
        after = hub.process.memory_info().rss / MIB
        assert all(hub.place.heard(task) for task in hub.place.tasks())
    figure = f"{before:.1f} MiB, then {after:.1f} MiB: {after / before:.2f}×"
    report(f"Hub's own memory (RSS) with no task, and with {IDLE_TASKS} idle", figure, "≤ 1.2×", after <= 1.2 * before)
