"""The connector, `channelkit serve`. It is the MCP server that Claude Code starts.

It does little itself: it copies lines between Claude Code's stdio and the socket of the hub, which does the real work.
Claude Code never restarts a stdio server, so this process has to outlive any hub. It starts a hub if there is none,
reconnects, repeats the MCP handshake, and answers for the hub while there is none.

It uses only the standard library, since Claude Code waits for it at every launch.
"""

import json
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from io import BufferedReader, BufferedWriter

from channelkit.ipc.locations import home_folder
from channelkit.ipc.socket import (
    HUB_WORD_PREFIX,
    LONGEST_LINE_BYTES,
    TICK_S,
    HubConnection,
    HubHung,
    HubStarter,
    encode,
)

HOOK_TOOL = "_hook"
"""Claude Code's hooks reach the hub as calls of this hidden tool."""
MISSED = "channelkit/missed"
"""This key under `_meta` marks a hook that the connector has answered, and now sends only for the record. It holds the
time.
"""
GAP = "channelkit/gap"
"""The name of a made-up hook, which tells the hub that some real ones were lost."""
TOOL_USE = "claudecode/toolUseId"
"""Claude Code puts this key under `_meta` of every call that Claude itself makes."""
PERMISSION_REQUEST = "notifications/claude/channel/permission_request"
# These limit how much is kept for a hub that is on its way.
MOST_WAITING_LINES = 1000
MOST_MISSED_BYTES = 2 * 1024 * 1024
# Claude Code kills a server about 0.5 s after it asks it to leave.
LAST_ANSWERS_S = 0.2
_NOTHING_TO_SAY = {"content": [{"type": "text", "text": ""}]}
STOPPED = "it was stopped with `channelkit stop`; run `channelkit hub`, or open a new session"


class Timeouts:
    """How long a connector waits for each thing. This is not a dataclass, since importing that module would slow every
    launch.
    """

    def __init__(
        self,
        *,
        patience_s: float = 20,
        hangs_after_s: float = 3,
        replaced_after_s: float = 10,
        handover_s: float = 10,
        tick_s: float = TICK_S,
    ) -> None:
        self.patience_s = patience_s
        """How long requests wait for a hub that is on its way."""
        self.hangs_after_s = hangs_after_s
        """After this much silence, hooks go on without the hub. Claude Code waits five seconds for a hook."""
        self.replaced_after_s = replaced_after_s
        """After this much silence, the hub is killed and another is started."""
        self.handover_s = handover_s
        """When a hub says that it is being replaced, this connector waits this long before it starts one itself."""
        self.tick_s = tick_s
        """The unit in which silence is counted. A hub that is down is tried again twice in each tick."""


USUAL_TIMEOUTS = Timeouts()


class _ClientLine:
    """A line from Claude Code, with the little that the connector needs to know about it."""

    def __init__(self, raw: bytes) -> None:
        try:
            message = json.loads(raw)
        except (ValueError, RecursionError):
            message = None  # The hub answers malformed lines.
        fields = message if isinstance(message, dict) else {}
        params = fields.get("params")
        self.raw = raw
        self.method = fields.get("method")
        self.params = params if isinstance(params, dict) else {}
        self.id = _usable_id(fields.get("id")) if self.method else None
        meta = self.params.get("_meta")
        by_claude = isinstance(meta, dict) and TOOL_USE in meta
        self.is_hook = self.method == "tools/call" and self.params.get("name") == HOOK_TOOL and not by_claude
        self.missed = False

    @property
    def holds_up_claude(self) -> bool:
        """True for a hook that Claude has to wait for.

        That is every hook but the main agent's `PermissionRequest`. That one runs beside its dialog, and may yet carry
        an answer.
        """
        given = self.params.get("arguments")
        held = isinstance(given, dict) and given.get("event") == "PermissionRequest" and not given.get("agent_id")
        return self.is_hook and not held

    def mark_missed(self) -> None:
        """Rewrites a hook to say that it has been answered already."""
        if not self.missed:
            call = {**self.params, "_meta": {MISSED: time.time()}}
            self.raw = encode({"jsonrpc": "2.0", "id": self.id, "method": self.method, "params": call})
            self.params = {}
            self.missed = True


def _usable_id(value: object) -> str | int | None:
    return value if isinstance(value, str | int) else None


def _gap() -> _ClientLine:
    """Returns the hook that tells the hub of lost hooks. It is a request, so that it is repeated until a hub has taken
    it.
    """
    line = _ClientLine(
        encode({"id": GAP, "method": "tools/call", "params": {"name": HOOK_TOOL, "arguments": {"event": GAP}}})
    )
    line.mark_missed()
    return line


class Forwarder:
    """Decides what becomes of each line: it is passed on, it waits for a hub, or it is answered here.

    This class does no reading and has no timers. One thread may give it Claude Code's lines while another gives it the
    hub's.
    """

    def __init__(self, write: Callable[[bytes], object]) -> None:
        """`write` sends a line to Claude Code."""
        self.initialize = b""
        self.initialized = b""
        """These two lines are Claude Code's handshake, which each later hub must be sent first."""
        self._write = write
        self._has_hooks = self._hooks_lost = self._turn_unsaved = False
        self._lock = threading.Lock()
        self._send: Callable[[bytes], object] | None = None
        """Sends a line to the hub. It is None while there is no hub to send to."""
        self._down_because = ""
        """Why no hub is expected soon. While this is set, requests get an error instead of waiting."""
        self._waiting: deque[_ClientLine] = deque()
        self._in_flight: dict[str | int | None, _ClientLine] = {}
        """The requests that the hub has been sent and has not answered, by ID."""

    @property
    def has_unanswered(self) -> bool:
        return bool(self._in_flight or self._waiting)

    def from_client(self, raw: bytes) -> None:
        if raw.strip():
            line = _ClientLine(raw if raw.endswith(b"\n") else raw + b"\n")
            with self._lock:
                self._forward(line)

    def refuse_long_line(self) -> None:
        self._write_error(None, -32600, f"a message may have at most {LONGEST_LINE_BYTES} bytes")

    def from_hub(self, raw: bytes) -> str:
        """Passes a line on to Claude Code. If it is one of the hub's own words instead, this returns that word."""
        if raw.startswith(HUB_WORD_PREFIX):
            word: str = json.loads(raw)["channelkit"]
            if word in ("saved", "unsaved"):
                self._turn_unsaved = word == "unsaved"
            return word
        if self._in_flight:
            message = json.loads(raw)
            request = self._in_flight.get(message.get("id"))
            if request and request.method == "initialize" and "result" in message:
                self.initialize = request.raw
            if not (request and request.missed):
                self._write(raw)
            if request and self._in_flight.get(request.id) is request:
                self._in_flight.pop(request.id, None)
        else:
            self._write(raw)
        return ""

    def resume(self, send: Callable[[bytes], object]) -> None:
        """Starts passing lines to a hub, beginning with those that have waited. `send` must not block."""
        with self._lock:
            self._send = send
            self._down_because = ""
            waiting = self._waiting
            self._waiting = deque()
            # Without word of the loss, the hub would wait for a `Stop` hook that never comes.
            if self._hooks_lost and self._has_hooks:
                waiting.appendleft(_gap())
            self._hooks_lost = False
            for line in waiting:
                self._forward(line)

    def pause(self) -> None:
        """Stops sending to a hub that is silent but may yet answer. Hooks are answered here until the next `resume`."""
        with self._lock:
            self._send = None
            for line in self._in_flight.values():
                if line.holds_up_claude:
                    self._answer_hook(line)

    def lose(self, how: str) -> None:
        """Gives up on the hub. `how` says why, in words that can follow "the hub", such as "went away"."""
        with self._lock:
            self._send = None
            self._hooks_lost = self._hooks_lost or self._turn_unsaved
            self._turn_unsaved = False
            later = self._waiting
            self._waiting = deque()
            for line in self._in_flight.values():
                if line.method == "tools/call":
                    self._answer_for_hub(line, f"the channelkit hub {how} during this call, which may have run")
                else:
                    # Any other request is safe to repeat, and Claude Code would never retry a failed handshake.
                    self._waiting.append(line)
            self._in_flight.clear()
            self._waiting += later

    def give_up_waiting(self, problem: str) -> None:
        """Answers the waiting requests, and later ones, with an error that gives this reason why there is no hub."""
        with self._lock:
            if problem == self._down_because:
                return
            _tell(f"the hub is not running: {problem}")
            self._down_because = problem
            waiting = self._waiting
            self._waiting = deque()
            for line in waiting:
                self._forward(line)

    def _forward(self, line: _ClientLine) -> None:
        """Sends one of Claude Code's lines to the hub or, if there is none, keeps it or answers it."""
        self._has_hooks |= line.is_hook
        is_cancellation = line.method == "notifications/cancelled"
        request = self._in_flight.get(_usable_id(line.params.get("requestId"))) if is_cancellation else None
        if request:
            if request.holds_up_claude:  # Claude Code has stopped waiting, but the hub still needs to record the hook.
                request.mark_missed()
                return
            del self._in_flight[request.id]
        if self._send is None:
            if line.id is not None and (self._down_because or line.is_hook):
                self._answer_for_hub(line, f"the channelkit hub is not running: {self._down_because}")
            # A permission request is dropped if no hub is expected soon. By the time there is one, someone at the
            # terminal will have answered.
            elif not (self._down_because and line.method == PERMISSION_REQUEST):
                self._keep(line)
            return
        if line.id is not None:
            self._in_flight[line.id] = line
        elif line.method == "notifications/initialized":
            self.initialized = line.raw
        try:
            self._send(line.raw)
        except OSError:
            if line.id is None:
                # A request is already in `_in_flight`, and is dealt with when the reading thread notices the loss.
                self._waiting.append(line)

    def _keep(self, line: _ClientLine) -> None:
        """Keeps a line for the next hub. Past the limits, the oldest lines are dropped or answered with an error."""
        self._waiting.append(line)
        while len(self._waiting) > MOST_WAITING_LINES or (
            sum(len(each.raw) for each in self._waiting if each.missed) > MOST_MISSED_BYTES
        ):
            oldest = self._waiting.popleft()
            if oldest.missed:
                self._hooks_lost = True
            else:
                self._answer_for_hub(oldest, "the channelkit hub is not running")

    def _answer_for_hub(self, line: _ClientLine, problem: str) -> None:
        if line.is_hook:
            self._answer_hook(line)
            self._keep(line)
        elif line.method == "ping":
            self._write(encode({"jsonrpc": "2.0", "id": line.id, "result": {}}))
        elif line.id is not None:
            self._write_error(line.id, -32603, problem)

    def _answer_hook(self, line: _ClientLine) -> None:
        if not line.missed:
            self._write(encode({"jsonrpc": "2.0", "id": line.id, "result": _NOTHING_TO_SAY}))
            self._drop_ended_prompts(line)
            line.mark_missed()

    def _drop_ended_prompts(self, hook: _ClientLine) -> None:
        """Drops the waiting permission requests if this hook says that their turn has ended."""
        arguments = hook.params.get("arguments")
        given = arguments if isinstance(arguments, dict) else {}
        if given.get("event") in ("Stop", "StopFailure") and not given.get("agent_id"):
            self._waiting = deque(each for each in self._waiting if each.method != PERMISSION_REQUEST)

    def _write_error(self, request_id: object, code: int, message: str) -> None:
        self._write(encode({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}))


class Connector:
    """Keeps a `Forwarder` connected to a hub. It starts a hub when there is none, and replaces one that hangs."""

    def __init__(
        self,
        home: str,
        hello: dict[str, object],
        starter: HubStarter,
        stdout: BufferedWriter,
        timeouts: Timeouts = USUAL_TIMEOUTS,
    ) -> None:
        self._home = home
        self._hello = {"folder": os.getcwd(), "env": dict(os.environ), "replace_older": True, **hello}
        self._starter = starter
        self._stdout = stdout
        self._stdout_lock = threading.Lock()
        self._timeouts = timeouts
        self._forwarder = Forwarder(self._write)
        self._start_after = 0.0
        """No hub is started before this time. It is infinite after `channelkit stop`."""
        self._patience_s = timeouts.replaced_after_s

    def run(self, stdin: BufferedReader) -> None:
        """Reads Claude Code's lines, and returns when it closes stdin. Another thread reads the hub's."""
        threading.Thread(target=self._stay_connected, daemon=True).start()
        while raw := stdin.readline(LONGEST_LINE_BYTES):
            if len(raw) == LONGEST_LINE_BYTES and not raw.endswith(b"\n"):
                while raw and not raw.endswith(b"\n"):
                    raw = stdin.readline(LONGEST_LINE_BYTES)
                self._forwarder.refuse_long_line()
            else:
                self._forwarder.from_client(raw)
        deadline = time.monotonic() + LAST_ANSWERS_S
        while self._forwarder.has_unanswered and time.monotonic() < deadline:
            time.sleep(0.005)

    def _stay_connected(self) -> None:
        while True:
            link = self._connect()
            try:
                self._resume(link)
                while True:
                    self._on_hub_leaving(self._forwarder.from_hub(self._next_line(link)))
            except HubHung as hung:
                self._forwarder.lose("hung")
                link.close()
                self._replace(hung)
            except OSError:
                self._forwarder.lose("went away")
                link.close()

    def _next_line(self, link: HubConnection) -> bytes:
        """Returns the hub's next line, or raises `HubHung`.

        A hub that is only slow keeps its connection, and learns afterwards of the hooks that were answered without it.
        """
        try:
            return link.read(self._timeouts.hangs_after_s)
        except HubHung as hung:
            _tell(f"{hung}, so hooks go on without it")
        self._forwarder.pause()
        raw = link.read(self._patience_s - self._timeouts.hangs_after_s)
        self._use_connection(link)
        return raw

    def _replace(self, hung: HubHung) -> None:
        if not hung.can_be_killed:
            self._forwarder.give_up_waiting(f"{hung}; see `channelkit status`")
            return
        _tell(f"{hung}, and is being replaced")
        hung.kill()
        self._hello["killed_hub"] = hung.pid
        self._patience_s *= 2  # The machine may be very slow, so the next hub is given more time.

    def _connect(self) -> HubConnection:
        """Returns a connection to a hub that has welcomed this connector. It keeps trying, and starts hubs, until it
        has one.
        """
        began = time.monotonic()
        while True:
            problem = ""
            try:
                link = HubConnection(self._home, self._hello, self._patience_s, self._timeouts.tick_s)
                # The connector asks only once. Otherwise two installed versions could replace each other's hub for
                # ever.
                self._hello["replace_older"] = False
                if link.word == "welcome":
                    return link
                link.close()
                self._on_hub_leaving(link.word)
            except (FileNotFoundError, ConnectionError):
                if time.monotonic() >= self._start_after:
                    self._starter.start()
            except HubHung as hung:
                self._replace(hung)
                began = time.monotonic()
            except (OSError, ValueError) as error:
                problem = str(error)
            if self._start_after == float("inf"):
                problem = STOPPED
            elif time.monotonic() - began > self._timeouts.patience_s:
                problem = problem or "it did not start in time; run `channelkit doctor`"
            problem = self._starter.failure or problem
            if problem:
                self._forwarder.give_up_waiting(problem)
            time.sleep(self._timeouts.tick_s / 2 if problem else 0.01)

    def _on_hub_leaving(self, word: str) -> None:
        """Acts on the word with which a hub says why it is leaving."""
        if word == "stopped":
            self._start_after = float("inf")
        elif word == "handing_over":
            self._start_after = time.monotonic() + self._timeouts.handover_s

    def _resume(self, link: HubConnection) -> None:
        """Repeats the handshake to a new hub, and then passes lines to it."""
        self._hello.pop("killed_hub", None)
        if self._forwarder.initialize:
            link.send(self._forwarder.initialize)
            link.answer(self._patience_s)  # Claude Code has had this answer from an earlier hub, so it is dropped.
            link.send(self._forwarder.initialized)
        self._use_connection(link)

    def _use_connection(self, link: HubConnection) -> None:
        self._start_after = 0.0
        self._starter.failure = ""
        self._forwarder.resume(link.send)

    def _write(self, raw: bytes) -> None:
        with self._stdout_lock:
            try:
                self._stdout.write(raw)
                self._stdout.flush()
            except OSError:
                os._exit(0)  # The client is gone.


def _tell(text: str) -> None:
    """Writes a line to stderr, which Claude Code keeps in its MCP log."""
    print(f"channelkit: {text}", file=sys.stderr, flush=True)


def claim_stdio() -> tuple[BufferedReader, BufferedWriter]:
    """Reserves stdin and stdout for JSON-RPC, and returns them.

    From then on, whatever `print` or a child process writes goes to stderr, and they have nothing to read.
    """
    stdin, stdout = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return stdin, stdout


def parse_serve_arguments(arguments: list[str]) -> dict[str, object] | None:
    """Returns `serve`'s arguments as fields of the first line for the hub, or None if they ask for help or are
    wrong.
    """
    bridges: list[str] = []
    hello: dict[str, object] = {"bridges": bridges}
    rest = iter(arguments)
    for argument in rest:
        flag, equals, value = argument.partition("=")
        if flag in ("--name", "--server"):
            if not equals:
                value = next(rest, "")
            if not value:
                return None
            hello[flag.removeprefix("--")] = value
        elif argument == "--listen":
            hello["listen"] = True
        elif argument.startswith("-"):
            return None
        else:
            bridges.append(argument)
    return hello


def serve_if_well_formed(arguments: list[str], timeouts: Timeouts = USUAL_TIMEOUTS) -> None:
    """Serves until Claude Code leaves, and then exits the process. It returns only if click must explain the
    arguments.
    """
    hello = parse_serve_arguments(arguments)
    if hello is None:
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
    home = home_folder(os.environ)
    stdin, stdout = claim_stdio()
    Connector(home, hello, HubStarter(home), stdout, timeouts).run(stdin)
    os._exit(0)
