"""A scripted Claude in a terminal.

It queues what comes in mid-turn, and like the real client does not act on what joins a turn.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Sequence

from channelkit.testing import FakeHost, Pushed
from devtools.bench.week.answers import answer_to
from devtools.bench.week.times import NEVER

ANSWER_S = 40

Steps = AsyncIterator[float]
"""A turn. It yields the seconds that pass before it goes on."""


class TerminalClaude:
    def __init__(self, host: FakeHost, now: Callable[[], float]) -> None:
        self.host, self.characters, self.due_at = host, 0, NEVER
        self.turns = 0
        self.asked: list[str] = []
        self.is_limited = False
        self.failed_at: list[float] = []
        self._now = now
        self._turn: Steps | None = None
        self._queue: list[Pushed] = []
        self._taken = 0
        self._granted: set[str] = set()
        self._is_answered: Callable[[], object] = lambda: False

    async def type_task(self, prompt: str, commands: Sequence[tuple[str, float]], result: str) -> None:
        await self.host.hook("UserPromptSubmit", prompt=prompt)
        self.host.record({"type": "user", "message": {"content": prompt}})
        self._turn, self.due_at = self._task(commands, result), self._now()

    @property
    def is_idle(self) -> bool:
        return not (self._turn or self._queue)

    async def act(self) -> bool:
        """Does the next thing that is due, if there is one."""
        await self.host.tools()  # Whatever the hub has pushed arrives before this answer.
        if fresh := self.host.events[self._taken :]:
            self._taken += len(fresh)
            self._queue += fresh
            for event in fresh:
                self.characters += len(self.host.tag(event))
                await self.host.hook("UserPromptSubmit", prompt=self.host.tag(event))
        elif self._turn and (self._now() >= self.due_at or self._is_answered()):
            self._is_answered = lambda: False
            self.due_at = self._now() + await anext(self._turn, NEVER)
        elif self._queue and not self._turn:
            self._turn, self.due_at, self._queue = self._answer(self._queue), self._now(), []
        else:
            return False
        return True

    async def _task(self, commands: Sequence[tuple[str, float]], result: str) -> Steps:
        for command, seconds in commands:
            call = {"tool_name": "Bash", "tool_input": {"command": command}}
            await self.host.hook("PreToolUse", **call)
            async for wait_s in self._ask(command, call):
                yield wait_s
            yield seconds
            await self.host.hook("PostToolUse", **call)
            await self._end_batch()
        await self._stop(result)

    async def _ask(self, command: str, call: dict) -> Steps:
        if (rule := " ".join(command.split()[:2]) + " *") in self._granted:
            return
        rules = [{"toolName": "Bash", "ruleContent": rule}]
        suggested = [{"type": "addRules", "behavior": "allow", "destination": "localSettings", "rules": rules}]
        hook = asyncio.create_task(self.host.hook("PermissionRequest", **call, permission_suggestions=suggested))
        await asyncio.sleep(0)
        self.asked.append(request_id := self.host.ask_permission(command))
        self._is_answered = lambda: (hook.done() and hook.result()) or request_id in dict(self.host.verdicts)
        yield NEVER
        if hook.done() and "updatedPermissions" in json.dumps(hook.result()):
            self._granted.add(rule)

    async def _answer(self, events: Sequence[Pushed]) -> Steps:
        for event in events:
            self.host.see(event)
        if self.is_limited:
            yield 2
            self.failed_at.append(self._now())
            await self._stop("", "StopFailure", error="rate_limit")
            return
        for event in events:
            text = answer_to(event.content)
            if text:
                yield ANSWER_S / len(events)
                call = {"tool_name": "mcp__channelkit__reply", "tool_input": {}}
                await self.host.hook("PreToolUse", **call)
                self.characters += len((await self.host.reply(event, text)).text)
                await self.host.hook("PostToolUse", **call)
                await self._end_batch()
        await self._stop("Done.")

    async def _end_batch(self) -> None:
        await self.host.hook("PostToolBatch")
        while self._queue:
            self.host.see(self._queue.pop(0), joins_turn=True)

    async def _stop(self, text: str, event: str = "Stop", **fields: str) -> None:
        await self.host.hook(event, last_assistant_message=text, **fields)
        self._turn = None
        self.turns += 1
