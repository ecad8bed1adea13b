"""The program that a worker runs: `python -m channelkit.workers.agent`.

It runs Claude Code through the Agent SDK, which has no channels. So this program plays Claude Code's part towards the
hub: it gives pushed events to Claude as prompts, and passes Claude's tool calls, hooks and permission requests to the
hub.

The first line of its input is its `Job`, as JSON. Each later line asks it to interrupt the turn. It prints a line of
JSON for each thing that it reports, such as its cost. It ends when its input does, or when the hub goes.
"""

import asyncio
import json
import os
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from channelkit.workers.conversations import cost_so_far, transcript_of
from channelkit.workers.hub_link import SERVER, HubLink, Json

# The events for one turn are pushed one by one, so the worker waits this long to collect them all.
BURST_S = 0.05
LARGEST_MESSAGE_BYTES = 2**26
NOBODY_ANSWERED = "Nobody could be asked, or nobody answered in time, so this is denied. Say what you needed it for."
_NOT_THE_EVENTS_FAULT = ("authentication_failed", "billing_error")
_WATCHED = "PreToolUse", "PostToolUse", "PostToolUseFailure"
# If Claude Code began a turn by itself, that would pass for the next event's turn. So Claude gets no tool that outlasts
# a turn or schedules one.
_TOOLS = "Agent AskUserQuestion Bash Edit Glob Grep NotebookEdit Read Skill TodoWrite WebFetch WebSearch Write"
_SWITCHES = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "ENABLE_TOOL_SEARCH": "false",
    # Claude writes its memory without a prompt, and every later conversation would read what one event planted there.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
}


@dataclass(frozen=True, slots=True)
class Job:
    """What the hub tells a worker as it starts."""

    socket: int
    """The file descriptor of its connection to the hub."""
    model: str
    conversation: str
    """The ID of the conversation to resume, if there is one."""
    budget_usd: float
    """How much it may still spend today."""
    permissions: Json
    """Claude Code's `allow`, `ask` and `deny` rules."""


def report(**news: object) -> None:
    print(json.dumps(news), flush=True)


class Agent:
    """One run of Claude Code, connected to the hub."""

    def __init__(self, link: HubLink, job: Job, instructions: str, tools: list[Json]) -> None:
        self._link = link
        self._idle = asyncio.Event()
        self._idle.set()
        self._interrupted = False
        resumed = transcript_of(Path(os.environ["CLAUDE_CONFIG_DIR"]), job.conversation)
        self._earlier_usd = cost_so_far(resumed) if resumed else 0
        proxies = [
            sdk.SdkMcpTool[Json](
                each["name"], each["description"], each["inputSchema"], partial(link.call, each["name"])
            )
            for each in tools
        ]
        self.client = sdk.ClaudeSDKClient(
            sdk.ClaudeAgentOptions(
                system_prompt={"type": "preset", "preset": "claude_code", "append": instructions},
                mcp_servers={SERVER: sdk.create_sdk_mcp_server(SERVER, tools=proxies)},
                strict_mcp_config=True,  # The project's .mcp.json is ignored, since it may start another channelkit.
                setting_sources=["project"],
                settings=json.dumps({"permissions": job.permissions, "env": _SWITCHES}),
                tools=_TOOLS.split(),
                permission_mode="default",
                can_use_tool=self._may_use,
                hooks={event: [sdk.HookMatcher(hooks=[self._watch])] for event in _WATCHED},  # type: ignore[misc]
                verbatim_prompts=True,
                model=job.model or None,
                resume=job.conversation or None,
                max_budget_usd=job.budget_usd,
                max_buffer_size=LARGEST_MESSAGE_BYTES,
                env=_SWITCHES,
            )
        )

    async def take_pushes(self) -> None:
        """Gives the pushed events to Claude as one prompt, whenever Claude is idle."""
        while True:
            tags = [await self._link.tags.get()]
            await self._idle.wait()
            await asyncio.sleep(BURST_S)
            tags += (self._link.tags.get_nowait() for _ in range(self._link.tags.qsize()))
            self._idle.clear()
            await self._link.hook("UserPromptSubmit", prompt="\n".join(tags), permission_mode="default")
            await self.client.query("\n".join(tags))

    async def follow_turns(self) -> None:
        """Reads Claude Code's messages, and tells the hub how each turn ends."""
        failure = last_words = ""
        async for message in self.client.receive_messages():
            match message:
                case sdk.AssistantMessage(error=error, parent_tool_use_id=None, content=[*_, block]):
                    failure = error or ""
                    last_words = block.text if isinstance(block, sdk.TextBlock) else ""
                # Claude Code would go on trying a refused key for minutes, so the hub is told at once.
                case sdk.SystemMessage(subtype="api_retry", data={"error": error}) if error in _NOT_THE_EVENTS_FAULT:
                    report(unable=error)
                case sdk.SystemMessage(subtype="init", data={"session_id": conversation}):
                    report(conversation=conversation)
                case sdk.ResultMessage():
                    await self._end_turn(message, failure, last_words)
                    failure = last_words = ""

    async def obey(self, orders: asyncio.StreamReader) -> None:
        """Interrupts the turn for each line from the hub."""
        while await orders.readline():
            if not self._idle.is_set():
                self._interrupted = True
                await self.client.interrupt()

    async def _end_turn(self, result: sdk.ResultMessage, failure: str, last_words: str) -> None:
        report(cost_usd=max((result.total_cost_usd or 0) - self._earlier_usd, 0))
        is_spent = result.subtype == "error_max_budget_usd"
        if failure in _NOT_THE_EVENTS_FAULT or (is_spent and not last_words):
            report(unable=failure or "budget")  # The turn is left open, so that the hub queues its events again.
            return
        if self._interrupted:  # The hub ends a stopped turn at its next tool call, so this makes one up.
            await self._link.hook("PreToolUse", tool_name="")
        elif result.is_error and not is_spent:
            await self._link.hook("StopFailure", error=failure or result.subtype)
        else:
            await self._link.hook("Stop", last_assistant_message=result.result or last_words)
        self._interrupted = False
        self._idle.set()

    async def _watch(self, given: Any, _use_id: str | None, _context: Any) -> Any:
        """Passes one of the SDK's hooks to the hub, and returns the hub's answer."""
        fields = {name: given.get(name, "") for name in ("tool_name", "tool_input", "agent_id")}
        output = await self._link.hook(given["hook_event_name"], **fields)
        if not output.get("continue", True):  # The hub has now ended the stopped turn.
            self._interrupted = False
        return output

    async def _may_use(self, tool: str, tool_input: Json, context: sdk.ToolPermissionContext) -> sdk.PermissionResult:
        """Asks the hub for permission to use a tool. With no answer, the call is denied."""
        rules = [each.to_dict() for each in context.suggestions if each.type == "addRules"]
        decided = await self._link.decision(tool, tool_input, rules) or {"message": NOBODY_ANSWERED}
        if decided.get("behavior") != "allow":
            return sdk.PermissionResultDeny(message=decided["message"])
        granted = list(map(sdk.PermissionUpdate.from_dict, decided.get("updatedPermissions", ())))
        return sdk.PermissionResultAllow(updated_input=decided.get("updatedInput"), updated_permissions=granted or None)


async def main() -> None:
    orders = asyncio.StreamReader(limit=2**22)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)
    job = Job(**json.loads(await orders.readline()))
    link = await HubLink.on(job.socket)
    reading = asyncio.create_task(link.read())
    agent = Agent(link, job, *await asyncio.wait_for(link.initialize(), 60))
    async with agent.client:
        duties = [reading, *map(asyncio.create_task, (agent.take_pushes(), agent.follow_turns(), agent.obey(orders)))]
        done, pending = await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
        for duty in pending:
            duty.cancel()
        for duty in done:
            duty.result()
        # Otherwise Claude Code would first finish its turn, with nobody left to ask for permission.
        await asyncio.wait_for(agent.client.interrupt(), 2)


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except Exception as error:
        report(error=f"{type(error).__name__}: {error}".partition("\n")[0][:300])
        sys.exit(1)
