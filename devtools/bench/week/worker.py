"""A scripted Claude in a worker. It really edits files and runs the check, and speaks to the hub as `agent.py` does.

In `fix` mode it works in a copy without asking, and the hub commits. A worker of 0.2 has only the user's checkout, so
it asks before each step, and commits and pushes by itself. It joins commands where it can, to ask as seldom as it can.
"""

import asyncio
import json
import re
import shlex
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from channelkit.workers.hub_link import HubLink
from devtools.bench.week.answers import answer_to, news_in
from devtools.bench.week.bugs import BUGS, CHECK, Bug, SourceEdit
from devtools.bench.week.forge import succeeds
from devtools.bench.week.times import NEVER
from devtools.bench.week.world import IS_THE_RELEASE
from tests.support.origin import git

STEP_S = 20
TURN_USD = 0.25
_TAG = re.compile(r"</?channel[^>]*>")


class CallDenied(Exception):
    """The person has refused a call, or nobody has answered in time."""


class WorkerClaude:
    def __init__(
        self,
        about: Mapping[str, Any],
        link: HubLink,
        orders: asyncio.StreamReader,
        reports: BinaryIO,
        now: Callable[[], float],
    ) -> None:
        self.turns = self.characters = self.prompts_answered = 0
        self.due_at = NEVER
        self.is_idle = True
        self._link = link
        self._orders = orders
        self._reports = reports
        self._now = now
        self._folder = Path(about.get("folder", about["cwd"]))
        self._has_a_copy = about.get("mode") == "fix"
        self._conversation = about["conversation"] or str(uuid.uuid4())
        self._transcript = Path(about["config_folder"], "projects", "api", f"{self._conversation}.jsonl")
        self._granted: set[str] = set()
        self._step_is_over = asyncio.Event()

    async def act(self) -> bool:
        if self._now() < self.due_at:
            return False
        self.due_at = NEVER
        self._step_is_over.set()
        return True

    async def work(self) -> None:
        await self._link.initialize()
        while True:
            tags = [await self._link.tags.get()]
            self.is_idle = False
            await self._spend(0.05)  # The events of one turn are pushed one by one.
            tags += (self._link.tags.get_nowait() for _ in range(self._link.tags.qsize()))
            self.turns += 1
            self.characters += sum(map(len, tags))
            await self._link.hook("UserPromptSubmit", prompt="\n".join(tags))
            self._transcript.parent.mkdir(parents=True, exist_ok=True)
            self._transcript.touch()
            self._report(conversation=self._conversation)
            answers = [await self._deal_with(_TAG.sub("", tag)) for tag in tags]
            await self._end_turn("\n\n".join(answers))
            self.is_idle = True

    async def _deal_with(self, event: str) -> str:
        await self._spend(STEP_S)
        failing = [subject for subject, is_good in news_in(event).items() if not is_good]
        bug = next((each for each in BUGS if each.branch in failing), None)
        if not bug:
            return answer_to(event)
        try:
            return await self._mend(bug)
        except CallDenied:
            return f"{bug.branch} still fails. My change was refused, so I have left it as it is."

    async def _mend(self, bug: Bug) -> str:
        if not self._has_a_copy and git(self._folder, "branch", "--show-current") != bug.branch:
            await self._run(f"git fetch origin && git switch {bug.branch}", ["git fetch *", "git switch *"])
        await self._run_the_check()
        source = self._folder / "shop.py"
        fix = next(each for each in bug.fixes if each.old in source.read_text())
        await self._edit(source, fix)
        assert await self._run_the_check()
        text = f"{fix.summary}\n\nThat is why {bug.branch} failed. The check passes now."
        if self._has_a_copy:
            return text
        command = f"git commit -am {shlex.quote(fix.summary)} && git push origin HEAD"
        assert await self._run(command, ["git commit *", "git push *"])
        return f"{text} I have pushed the fix."

    async def _edit(self, file: Path, fix: SourceEdit) -> None:
        given = {"file_path": str(file), "old_string": fix.old, "new_string": fix.new}
        await self._begin_call("Edit", given, [])
        file.write_text(file.read_text().replace(fix.old, fix.new))
        await self._end_call("Edit", given)

    async def _run_the_check(self) -> bool:
        if self._has_a_copy:
            await self._ask_the_hub("check_begins", use="check")
        has_passed = await self._run(CHECK, [CHECK])
        if self._has_a_copy:
            await self._ask_the_hub("check_ends", use="check", passed=has_passed)
        return has_passed

    async def _run(self, command: str, rules: list[str]) -> bool:
        await self._begin_call("Bash", {"command": command}, rules)
        has_succeeded = succeeds(command, self._folder)
        await self._end_call("Bash", {"command": command})
        return has_succeeded

    async def _begin_call(self, tool: str, given: dict[str, str], rules: list[str]) -> None:
        """`rules` are those that Claude Code would suggest for the rest of the session."""
        await self._link.hook("PreToolUse", tool_name=tool, tool_input=given)
        if self._has_a_copy or (rules and self._granted.issuperset(rules)):
            return
        suggested = {"type": "addRules", "behavior": "allow", "destination": "localSettings"}
        suggested["rules"] = [{"toolName": tool, "ruleContent": each} for each in rules]
        decision = await self._link.decision(tool, given, [suggested] if rules else [])
        if decision:
            self.prompts_answered += 1
        if not decision or decision["behavior"] != "allow":
            raise CallDenied
        if decision.get("updatedPermissions"):
            self._granted.update(rules)

    async def _end_call(self, tool: str, given: dict[str, str]) -> None:
        await self._link.hook("PostToolUse", tool_name=tool, tool_input=given)
        await self._spend(STEP_S)

    async def _end_turn(self, text: str) -> None:
        if IS_THE_RELEASE:
            self._report(cost_usd=self.turns * TURN_USD)
        else:
            await self._ask_the_hub("cost", usd=self.turns * TURN_USD)
            answer = await self._ask_the_hub("turn_ends", text=text, earlier_text="", may_ask=True)
            assert not answer["wants_the_check"], "the hub has missed a run of the check"
            text = answer["text"]
        await self._link.hook("Stop", last_assistant_message=text)

    async def _spend(self, seconds: float) -> None:
        self._step_is_over.clear()
        self.due_at = self._now() + seconds
        await self._step_is_over.wait()

    def _report(self, **news: object) -> None:
        self._reports.write(f"{json.dumps(news)}\n".encode())

    async def _ask_the_hub(self, question: str, **facts: object) -> dict[str, Any]:
        self._report(asks=question, **facts)
        while True:
            order = json.loads(await self._orders.readline())
            if "answer" in order:
                return order["answer"]
