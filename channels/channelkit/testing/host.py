"""`FakeHost`, a stand-in for Claude Code in tests.

It starts a real MCP server as a subprocess, and talks to it over stdio. It copies the known habits of the real Claude
Code, such as dropping early events and queuing those that arrive during a turn. No model runs, so the test itself plays
Claude.
"""

import asyncio
import contextlib
import html
import itertools
import json
import os
import re
import secrets
import signal
import sys
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from channelkit.approvals.prompts import ID_LETTERS
from channelkit.claude.client import DEVELOPMENT_FLAG
from channelkit.clock import Clock
from channelkit.ipc.connector import HOOK_TOOL
from channelkit.ipc.locations import claude_folder
from channelkit.testing.waiting import PATIENCE_S, until

# The real Claude Code drops whatever is pushed this soon after the handshake.
DEAF_FOR_S = 1.5
# This program is the server's parent. It exists only to have the command line that Claude Code would have, which the
# hub reads.
_CLIENT = "import json, subprocess, sys; sys.exit(subprocess.call(json.loads(sys.argv[1])))"


@dataclass(frozen=True, slots=True)
class Pushed:
    """One channel event, as Claude Code received it."""

    content: str
    meta: Mapping[str, str]
    mid_turn: bool = False
    """True if it arrived during a turn. If it joins that turn, the real Claude Code tells Claude not to act on it."""

    @property
    def event_id(self) -> str:
        return self.meta["event_id"]

    @property
    def chat_id(self) -> str:
        return self.meta["chat_id"]


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a tool call returned."""

    text: str
    is_error: bool


class FakeHost:
    """One fake Claude Code session.

    - With `drops`, the channel is off, so pushed events vanish.
    - With `busy`, they are queued until the test calls `see`.
    - `flags` is Claude Code's command line. The default turns the channel on.
    - With `hooks`, an event fires `UserPromptSubmit`, and starts a turn that lasts until the test fires `Stop`. An
      event that arrives during a turn joins it at `PostToolBatch`, or else starts the next one.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path,
        server: str = "channelkit",
        flags: Sequence[str] | None = None,
        drops: bool = False,
        busy: bool = False,
        transcript: bool = True,
        hooks: bool = False,
        clock: Clock | None = None,
    ) -> None:
        self.drops = drops
        self.busy = busy
        self.events: list[Pushed] = []
        """Every pushed event that was not dropped."""
        self.dropped: list[Pushed] = []
        self.verdicts: list[tuple[str, str]] = []
        """The request ID and the behaviour of each verdict that has arrived."""
        self.unsolicited: list[Any] = []
        """The lines that answer no request, and are no channel notification. A line that is not JSON is kept as
        bytes.
        """
        self.initialized: dict[str, Any] = {}
        """The result of `initialize`."""
        self.session_id = str(uuid.uuid4())
        self._command = command
        self._env = env
        self._cwd = cwd
        self._server = server
        self._flags = [DEVELOPMENT_FLAG, f"server:{server}"] if flags is None else flags
        self._keeps_transcript = transcript
        self._fires_hooks = hooks
        self._clock = clock or Clock()
        self._deaf_until = float("inf")
        self._taken = 0
        self._turn: asyncio.Future[dict[str, Any]] | None = None
        """The hook call that began the current turn. The turn is under way once that call has returned."""
        self._queue: list[Pushed] = []
        self._queued_at: dict[str, str] = {}
        """The timestamp of each event that has arrived during a turn and has not been read, by its `<channel>` tag."""
        self._prompt_hooks: set[asyncio.Future[dict[str, Any]]] = set()
        """The `UserPromptSubmit` calls that Claude waits for before it reads their events."""
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[dict[str, Any]]] = {}

    @property
    def transcript_path(self) -> Path:
        project = re.sub(r"[^A-Za-z0-9]", "-", str(self._cwd))[-200:]
        return Path(claude_folder(self._env), "projects", project, f"{self.session_id}.jsonl")

    async def start(self, *, handshake: bool = True) -> None:
        env = {**self._env, "CLAUDE_CODE_SESSION_ID": self.session_id, "CLAUDE_PROJECT_DIR": str(self._cwd)}
        await self._launch(env)
        if handshake:
            await self.handshake()

    async def _launch(self, env: Mapping[str, str]) -> None:
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-IS", "-c", _CLIENT, json.dumps(list(self._command)), *self._flags),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=env,
            cwd=self._cwd,
            limit=2**27,
            start_new_session=True,
        )
        self._reading = asyncio.create_task(self._read())

    async def handshake(self, revision: str = "2025-11-25") -> None:
        probe = await self.request(
            "server/discover", {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}
        )
        # If the server accepts that revision of the protocol, the real Claude Code registers no channel.
        self.drops |= "result" in probe
        about = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "claude-code", "version": "0"}}
        answer = await self.request("initialize", about)
        assert "result" in answer, answer
        self.initialized = answer["result"]
        self._deaf_until = self._clock.elapsed() + DEAF_FOR_S
        self.notify("notifications/initialized")
        await self.tools()

    async def close(self) -> None:
        """Ends the server as the real Claude Code does: with SIGINT, and then with SIGKILL."""
        for number in (signal.SIGINT, signal.SIGKILL):
            if not self._reading.done():
                self.signal_server(number)
                await asyncio.wait([self._reading], timeout=2)
        assert self.process.stdin
        self.process.stdin.close()
        await self.process.wait()

    def signal_server(self, number: int) -> None:
        import psutil

        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
            children = psutil.Process(self.process.pid).children() if self.process.returncode is None else []
            if children:
                children[0].send_signal(number)
            else:
                os.killpg(self.process.pid, number)

    def write(self, line: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(line)

    def notify(self, method: str, params: Mapping[str, object] | None = None) -> None:
        self._send({"method": method} | ({"params": params} if params else {}))

    def request(self, method: str, params: Mapping[str, object] | None = None) -> asyncio.Future[dict[str, Any]]:
        """Sends a request, and returns a future of the whole response. Cancelling that tells the server, as Esc
        does.
        """
        number = next(self._ids)
        answer = self._pending[number] = asyncio.get_running_loop().create_future()

        def tell_if_cancelled(_: object) -> None:
            if answer.cancelled():
                self.notify("notifications/cancelled", {"requestId": number})

        answer.add_done_callback(tell_if_cancelled)
        self._send({"id": number, "method": method, "params": params or {}})
        return answer

    async def tools(self) -> dict[str, dict[str, Any]]:
        return {tool["name"]: tool for tool in (await self.request("tools/list"))["result"]["tools"]}

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        """Calls a tool as Claude would."""
        meta = {"claudecode/toolUseId": f"toolu_{secrets.token_hex(8)}"}
        answer = await self.request("tools/call", {"name": tool, "arguments": arguments, "_meta": meta})
        if "error" in answer:
            return ToolResult(answer["error"]["message"], True)
        return ToolResult(answer["result"]["content"][0]["text"], answer["result"].get("isError", False))

    async def reply(self, event: Pushed, text: str, **arguments: object) -> ToolResult:
        return await self.call("reply", chat_id=event.chat_id, text=text, **arguments)

    async def hook(self, event: str, **fields: object) -> Any:
        """Fires a hook, and returns its output or None. The hub holds a `PermissionRequest` open, so run that as a
        task.
        """
        output = json.loads((await self._fire(event, fields))["result"]["content"][0]["text"] or "null")
        stopped = bool(output) and output.get("continue") is False
        if stopped:
            self._turn = None
        if stopped or event in ("PostToolBatch", "Stop", "StopFailure"):
            self._take_queue(joins_turn=event == "PostToolBatch")
        return output

    def ask_permission(
        self, command: str = "ls", *, tool: str = "Bash", request_id: str = "", preview: str = ""
    ) -> str:
        """Sends a permission request, and returns its ID."""
        request_id = request_id or "".join(secrets.choice(ID_LETTERS) for _ in range(5))
        preview = preview or json.dumps({"command": command}, ensure_ascii=False)
        fields = {"request_id": request_id, "tool_name": tool, "description": "Run a command", "input_preview": preview}
        self.notify("notifications/claude/channel/permission_request", fields)
        return request_id

    async def verdict(self, request_id: str, timeout_s: float = PATIENCE_S) -> str:
        """Waits for the verdict on a request, and returns `allow` or `deny`."""
        return str(await until(lambda: dict(self.verdicts).get(request_id), timeout_s))

    async def next_event(self, timeout_s: float = PATIENCE_S) -> Pushed:
        """Waits for the next event that this method has not returned yet, and for any turn that it starts."""
        await until(lambda: len(self.events) > self._taken and not self._prompt_hooks, timeout_s)
        self._taken += 1
        return self.events[self._taken - 1]

    def tag(self, event: Pushed) -> str:
        attributes = "".join(f' {key}="{html.escape(value)}"' for key, value in event.meta.items())
        return f'<channel source="{self._server}"{attributes}>\n{event.content}\n</channel>'

    def see(self, event: Pushed, *, joins_turn: bool = False) -> None:
        """Lets Claude read an event, which starts a turn or joins the one that is running."""
        tag = self.tag(event)
        queued_at = self._queued_at.pop(tag, self._timestamp())
        if joins_turn:
            # The real Claude Code dates this line by when the event was queued, and not by when it was read.
            attachment = {"type": "queued_command", "prompt": tag}
            self.record({"type": "attachment", "attachment": attachment, "timestamp": queued_at})
        elif self._fires_hooks:
            self._submit(event)
        else:
            self._record_prompt(event)

    def record(self, entry: Mapping[str, object]) -> None:
        """Adds a line to the transcript."""
        if self._keeps_transcript:
            self.transcript_path.parent.mkdir(parents=True, exist_ok=True)
            with self.transcript_path.open("a") as transcript:
                print(json.dumps(entry), file=transcript)

    def clear(self) -> None:
        """Acts as `/clear` does: it starts a new transcript, and does not tell the server."""
        self.session_id = str(uuid.uuid4())

    def _submit(self, event: Pushed) -> None:
        """Fires `UserPromptSubmit`. As in the real Claude Code, the transcript gets the prompt once that returns."""

        def record_prompt(call: asyncio.Future[dict[str, Any]]) -> None:
            self._prompt_hooks.discard(call)
            self._record_prompt(event)

        call = self._fire("UserPromptSubmit", {"prompt": self.tag(event)})
        self._prompt_hooks.add(call)
        call.add_done_callback(record_prompt)

    def _record_prompt(self, event: Pushed) -> None:
        message = {"content": self.tag(event)}
        now = self._timestamp()
        self.record(
            {"type": "user", "isMeta": True, "origin": {"kind": "channel"}, "message": message, "timestamp": now}
        )

    def _timestamp(self) -> str:
        return datetime.fromtimestamp(self._clock.now(), UTC).isoformat()

    def _take_queue(self, *, joins_turn: bool) -> None:
        """Lets Claude read the queued events, in the running turn or in a new one that no hook announces."""
        queue = self._queue
        self._queue = []
        for event in queue:
            if joins_turn:
                self.see(event, joins_turn=True)
            else:
                self._queued_at.pop(self.tag(event), None)
                self._record_prompt(event)
        if queue and not self._turn:
            self._turn = asyncio.get_running_loop().create_future()
            self._turn.set_result({})

    def _fire(self, event: str, fields: Mapping[str, object]) -> asyncio.Future[dict[str, Any]]:
        given = {key: value if isinstance(value, str) else json.dumps(value) for key, value in fields.items()}
        path = str(self.transcript_path) if self._keeps_transcript else ""
        arguments = {"event": event, "transcript_path": path, **given}
        call = self.request("tools/call", {"name": HOOK_TOOL, "arguments": arguments})
        if event in ("Stop", "StopFailure"):
            self._turn = None
        elif event == "UserPromptSubmit":
            self._turn = self._turn or call
        return call

    def _send(self, message: Mapping[str, object]) -> None:
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _read(self) -> None:
        assert self.process.stdout
        while line := await self.process.stdout.readline():
            self._take_line(line)
        self._fail_pending()

    def _take_line(self, line: bytes) -> None:
        try:
            self._take(json.loads(line))
        except ValueError:
            self.unsolicited.append(line)

    def _fail_pending(self) -> None:
        for answer in self._pending.values():
            if not answer.done():
                answer.set_result({"error": {"code": -32000, "message": "the server has exited"}})

    def _take(self, message: Any) -> None:
        match message:
            case {"method": "notifications/claude/channel", "params": {"content": str(content), "meta": dict(meta)}}:
                self._take_push(Pushed(content, meta, self.busy or bool(self._turn and self._turn.done())))
            case {"method": "notifications/claude/channel/permission", "params": params}:
                self.verdicts.append((params["request_id"], params["behavior"]))
            case {"id": int(number)} if number in self._pending:
                answer = self._pending.pop(number)
                if not answer.done():
                    answer.set_result(message)
            case _:
                self.unsolicited.append(message)

    def _take_push(self, event: Pushed) -> None:
        only_strings = all(isinstance(value, str) for value in event.meta.values())
        if self.drops or self._clock.elapsed() < self._deaf_until or not only_strings:
            self.dropped.append(event)
            return
        self.events.append(event)
        self.record({"type": "queue-operation", "operation": "enqueue", "content": self.tag(event)})
        if event.mid_turn:
            self._queued_at[self.tag(event)] = self._timestamp()
        if not event.mid_turn or not (self.busy or self._fires_hooks):
            self.see(event)
        elif not self.busy:
            self._queue.append(event)
            self._fire("UserPromptSubmit", {"prompt": self.tag(event)})
