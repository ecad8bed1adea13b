"""The program that a worker runs: `python -m channelkit.workers.agent`.

It runs Claude Code through the Agent SDK, which has no channels. So this program plays Claude Code's part towards the
hub: it gives pushed events to Claude as prompts, and passes Claude's tool calls, hooks and permission requests to the
hub.

The first line of its input is its `Job`. It prints a line of JSON for each thing that it reports, such as its cost.
Each later line of its input answers a report that `asks`, or tells it to interrupt the turn. It ends when its input
does, or when the hub goes.
"""

import asyncio
import contextlib
import json
import os
import re
import sys
import uuid
from collections import deque
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from channelkit.workers.conversations import cost_so_far, transcript_of
from channelkit.workers.file_limits import FileLimits
from channelkit.workers.hub_link import SERVER, HubLink, Json
from channelkit.workers.job import Job

# The events for one turn are pushed one by one, so the worker waits this long to collect them all.
BURST_S = 0.05
LARGEST_MESSAGE_BYTES = 2**26
NOBODY_ANSWERED = "Nobody could be asked, or nobody answered in time, so this is denied. Say what you needed it for."
RUN_THE_CHECK = (
    "The project's check has not run on your files as they now are. Run exactly this command, alone and in the "
    "sandbox, and then say how it went:\n{}"
)
# Any other 400 is about the request itself, and would come again however long the event waited.
_ABOUT_THE_ACCOUNT = re.compile(r"usage limit|spend|credit|billing|quota|organization", re.IGNORECASE)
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


def report(**news: object) -> None:
    print(json.dumps(news), flush=True)


class Agent:
    """One run of Claude Code, connected to the hub."""

    def __init__(self, link: HubLink, job: Job, instructions: str, tools: list[Json]) -> None:
        self._link = link
        self._job = job
        self._limits = FileLimits(**job.limits)
        self._answers: deque[asyncio.Future[Json]] = deque()
        self._between_steps = asyncio.Lock()
        """Held while a prompt is given or a turn is ended, so that no prompt slips in as its turn ends."""
        self._is_in_a_turn = False
        self._interrupted = False
        self._unread: set[str] = set()
        """The prompts that Claude Code has been given, and has yet to finish with."""
        self._has_queued_prompts = False
        self._has_had_its_last_word = False
        """Once the budget is spent, Claude may still send one reply, since that has been paid for."""
        self._text_before_check: str | None = None
        """Claude's final text, while it runs the check that it has been asked for."""
        resumed = transcript_of(Path(os.environ["CLAUDE_CONFIG_DIR"]), job.conversation)
        self._earlier_usd = cost_so_far(resumed) if resumed else 0
        proxies = [
            sdk.SdkMcpTool[Json](
                each["name"], each["description"], each["inputSchema"], partial(link.call, each["name"])
            )
            for each in tools
        ]
        self._permission_mode: sdk.PermissionMode = "acceptEdits" if job.mode == "fix" else "default"
        all_instructions = f"{instructions}\n\n{job.instructions}".strip()
        self.client = sdk.ClaudeSDKClient(
            sdk.ClaudeAgentOptions(
                cwd=job.folder,
                system_prompt={
                    "type": "preset",
                    "preset": "claude_code",
                    "append": all_instructions,
                    "snapshot": False,
                },
                mcp_servers={SERVER: sdk.create_sdk_mcp_server(SERVER, tools=proxies)},
                strict_mcp_config=True,  # The project's .mcp.json is ignored, since it may start another channelkit.
                extra_args={"mcp-config": job.mcp_config} if job.mcp_config else {},
                # "user" means the task's own config folder. A copy's settings are never loaded.
                setting_sources=["user", "project"] if job.mode == "ask" else ["user"],
                settings=json.dumps(job.settings | {"env": _SWITCHES}),
                tools=_TOOLS.split(),
                permission_mode=self._permission_mode,
                can_use_tool=self._may_use,
                hooks={event: [sdk.HookMatcher(hooks=[self._watch], timeout=3600)] for event in _WATCHED},  # type: ignore[misc]
                verbatim_prompts=True,
                model=job.model or None,
                resume=job.conversation or None,
                max_budget_usd=job.budget_usd,
                max_buffer_size=LARGEST_MESSAGE_BYTES,
                env=_SWITCHES | job.env,
            )
        )

    async def take_pushes(self) -> None:
        """Gives the pushed events to Claude as one prompt. The hub pushes during a turn only to correct that turn."""
        while True:
            tags = [await self._link.tags.get()]
            await asyncio.sleep(BURST_S)
            async with self._between_steps:
                tags += (self._link.tags.get_nowait() for _ in range(self._link.tags.qsize()))
                self._has_queued_prompts = self._is_in_a_turn
                self._is_in_a_turn = True
                await self._link.hook("UserPromptSubmit", prompt="\n".join(tags), permission_mode=self._permission_mode)
                await self._prompt("\n".join(tags))

    async def follow_turns(self) -> None:
        """Reads Claude Code's messages, and tells the hub how each turn ends."""
        last: sdk.AssistantMessage | None = None
        async for message in self.client.receive_messages():
            match message:
                case sdk.AssistantMessage(parent_tool_use_id=None):
                    last = message
                case sdk.SystemMessage(subtype="init", data={"session_id": conversation}):
                    report(conversation=conversation)
                case sdk.ResultMessage():
                    async with self._between_steps:
                        await self._take_result(message, last)
                    last = None

    async def obey(self, orders: asyncio.StreamReader) -> None:
        """Reads the hub's answers and orders."""
        async with asyncio.TaskGroup() as interruptions:
            while line := await orders.readline():
                order = json.loads(line)
                if "answer" in order:
                    awaited = self._answers.popleft()
                    if not awaited.done():
                        awaited.set_result(order["answer"])
                elif self._is_in_a_turn:
                    self._interrupted = True
                    interruptions.create_task(self.client.interrupt())

    async def _ask(self, question: str, **facts: object) -> Json:
        """Reports something to the hub, and waits for its answer. The hub answers in order."""
        answer = asyncio.get_running_loop().create_future()
        self._answers.append(answer)
        report(asks=question, **facts)
        return dict(await answer)

    async def _prompt(self, text: str) -> None:
        prompt_id = str(uuid.uuid4())
        self._unread.add(prompt_id)

        async def only_this() -> AsyncIterator[Json]:
            yield {"type": "user", "uuid": prompt_id, "message": {"role": "user", "content": text}}

        await self.client.query(only_this())

    async def _take_result(self, result: sdk.ResultMessage, last: sdk.AssistantMessage | None) -> None:
        """Acts on the end of one of Claude Code's turns. The hub's turn goes on if there is more for Claude to do."""
        await self._count_cost(result.total_cost_usd or 0)
        self._unread -= set(result.user_message_uuids or self._unread)
        words = "".join(each.text for each in last.content if isinstance(each, sdk.TextBlock)) if last else ""
        is_spent = result.subtype == "error_max_budget_usd"
        if is_spent and not words:
            report(unable="budget")  # The turn is left open, so that the hub queues its events again.
        elif last and last.error and _may_pass(result):
            report(unable=last.error, status=result.api_error_status, said=result.result or words)
        elif self._unread:
            if self._interrupted:
                await self.client.interrupt()
        elif self._interrupted:  # The hub ends a stopped turn at its next tool call, so this makes one up.
            await self._end_turn("PreToolUse", tool_name="")
        elif result.is_error and not is_spent:
            await self._end_turn("StopFailure", error=result.result or result.subtype)
        elif not last and not result.num_turns and not self._has_queued_prompts:
            await self._ask("blocked", said=result.result or "")
            self._is_in_a_turn = False
        else:
            await self._finish(result.result or words, may_go_on=not is_spent)

    async def _finish(self, text: str, *, may_go_on: bool) -> None:
        """Lets the hub make a review of any edits, and ends the turn, unless the hub wants the check run first."""
        earlier = self._text_before_check
        answer = await self._ask(
            "turn_ends", text=text, earlier_text=earlier or "", may_ask=may_go_on and earlier is None
        )
        if answer["wants_the_check"]:
            self._text_before_check = text
            await self._prompt(RUN_THE_CHECK.format(self._job.check))
        else:
            await self._end_turn("Stop", last_assistant_message=answer["text"])

    async def _end_turn(self, event: str, **fields: object) -> None:
        if self._has_queued_prompts:  # This tells the hub that Claude has read what was sent during the turn.
            await self._link.hook("PostToolBatch")
        await self._link.hook(event, **fields)
        self._is_in_a_turn = self._interrupted = self._has_queued_prompts = False
        self._text_before_check = None

    async def _count_cost(self, total_usd: float) -> bool:
        """Tells the hub what this run has cost so far. Returns whether the project's budget is spent."""
        return bool((await self._ask("cost", usd=max(total_usd - self._earlier_usd, 0)))["is_spent"])

    async def _cost_in_mid_turn(self) -> float:
        """Returns the conversation's cost so far. The SDK has no method for this request, which its client answers."""
        with contextlib.suppress(Exception):
            send = self.client._query._send_control_request  # type: ignore[union-attr]  # noqa: SLF001
            usage = await send({"subtype": "get_usage"})
            return float(usage["session"]["total_cost_usd"])
        return 0

    async def _watch(self, given: Any, use_id: str | None, _context: Any) -> Any:
        """Passes one of the SDK's hooks to the hub, and returns what is decided about the call."""
        event = given["hook_event_name"]
        tool = given["tool_name"]
        tool_input = given["tool_input"]
        output: Json = {}
        with contextlib.suppress(RuntimeError):  # The checks below must be made even if the hub answers with an error.
            ids = {"agent_id": given.get("agent_id", ""), "tool_use_id": use_id or ""}
            output = await self._link.hook(event, tool_name=tool, tool_input=tool_input, **ids)
        if not output.get("continue", True):  # The hub has now ended the stopped turn.
            self._interrupted = False
            return output
        leaves_the_sandbox = bool(tool_input.get("dangerouslyDisableSandbox")) and self._job.mode != "ask"
        is_the_check = tool == "Bash" and str(tool_input.get("command")).strip() == self._job.check != ""
        is_the_check = is_the_check and given["cwd"] == self._job.folder and not leaves_the_sandbox
        if event != "PreToolUse":
            if is_the_check:
                await self._ask("check_ends", use=use_id, passed=event == "PostToolUse" and _succeeded(given))
            return output
        # Each request to the model ends in a tool call or in a result, so this counts every one as it is made.
        if await self._count_cost(await self._cost_in_mid_turn()):
            if self._has_had_its_last_word or not tool.startswith(f"mcp__{SERVER}__"):
                report(unable="budget")
                await asyncio.Event().wait()
            self._has_had_its_last_word = True
        if is_the_check:
            await self._ask("check_begins", use=use_id)
        return self._own_decision(tool, tool_input, given["cwd"], leaves_the_sandbox=leaves_the_sandbox) or output

    def _own_decision(self, tool: str, tool_input: Json, folder: str, *, leaves_the_sandbox: bool) -> Json | None:
        """Decides about a call that Claude Code's rules cannot cover. For any other, it returns None."""
        try:
            denial = self._limits.denial(tool, tool_input, folder)
        except ValueError:  # Claude Code would let the call go ahead if this hook raised an error.
            denial = "That is not a plain path. It must not begin or end with a space or an invisible character."
        if denial:
            return _decision("deny", denial)
        # For a subagent's worktree, Claude Code would run git outside the sandbox, and fetch from the remote.
        if tool == "Agent" and tool_input.get("isolation") and self._job.mode != "ask":
            return _decision("deny", "A subagent must work in this same copy, so leave out `isolation`.")
        if self._limits.reads_an_attachment(tool, tool_input, folder):
            return _decision("allow", "It is an attachment.")
        if self._job.mode == "ask" and self._limits.could_reach_a_covered_file(tool, tool_input):
            return _decision("ask", "Its wildcard could match a file that a Read rule covers.")
        return _decision("ask", "It would leave the sandbox.") if leaves_the_sandbox else None

    async def _may_use(self, tool: str, tool_input: Json, context: sdk.ToolPermissionContext) -> sdk.PermissionResult:
        """Asks the hub for permission to use a tool. With no answer, the call is denied."""
        rules = [each.to_dict() for each in context.suggestions if each.type == "addRules"]
        # In a copy, a rule for the session could widen the sandbox, so each call is allowed by itself.
        offered = rules if self._job.mode == "ask" else []
        decided = await self._link.decision(tool, tool_input, offered) or {"message": NOBODY_ANSWERED}
        if decided.get("behavior") != "allow":
            return sdk.PermissionResultDeny(message=decided["message"])
        granted = list(map(sdk.PermissionUpdate.from_dict, decided.get("updatedPermissions", ())))
        return sdk.PermissionResultAllow(updated_input=decided.get("updatedInput"), updated_permissions=granted or None)


def _may_pass(result: sdk.ResultMessage) -> bool:
    """Returns whether an error of the API is not the event's fault, so that the event should wait until it is over."""
    if not result.is_error:
        return False
    if result.api_error_status in (400, 413, 422):
        return bool(_ABOUT_THE_ACCOUNT.search(result.result or ""))
    return result.api_error_status is not None or result.terminal_reason == "api_error"


def _succeeded(given: Json) -> bool:
    """Returns whether a command exited with 0. To Claude Code, exit code 1 of `grep` or `diff` is no failure."""
    response = given.get("tool_response")
    doubts = "returnCodeInterpretation", "exitMeaning", "interrupted", "backgroundTaskId"
    return isinstance(response, dict) and not any(map(response.get, doubts))


def _decision(decision: str, reason: str) -> Json:
    fields = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": fields}


async def main() -> None:
    orders = asyncio.StreamReader(limit=LARGEST_MESSAGE_BYTES)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)
    fields = json.loads(await orders.readline())
    link = await HubLink.on(fields.pop("socket"))
    job = Job(**fields)
    if job.umask is not None:
        os.umask(job.umask)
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
