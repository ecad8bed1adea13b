"""Connects to the hub's Unix socket, notices if the hub hangs, and starts a hub when there is none.

Connectors and `channelkit` commands both use this. It imports only the standard library, so that they start quickly.
"""

import contextlib
import json
import math
import os
import signal
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping

from channelkit import __version__
from channelkit.ipc.locations import run_folder, socket_path
from channelkit.ipc.lock import OWN_PROCESS, role_of

LONGEST_LINE_BYTES = 16 * 1024 * 1024
GREETING_TIMEOUT_S = 30
# A line that starts like this is one of the hub's own words, and not JSON-RPC.
HUB_WORD_PREFIX = b'{"channelkit"'
BEAT = b'{"channelkit":"alive"}\n'
"""The hub sends this line at each heartbeat, so that a long silence shows that it hangs."""
TICK_S = 1.0


def encode(message: object) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


class HubHung(TimeoutError):
    """The hub has been silent for too long."""

    def __init__(self, home: str, pid: int) -> None:
        self.pid = pid
        self.can_be_killed = role_of(pid, home) == OWN_PROCESS
        super().__init__(f"the hub (pid {pid or 'unknown'}) does not answer")

    def kill(self) -> None:
        """Kills the hub, unless it runs inside another program. Nothing is lost, since whatever it has accepted is on
        disk.
        """
        if self.can_be_killed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


class HubConnection:
    """An open connection to the hub. `word` is the hub's answer to our first line: `welcome`, or why it is leaving."""

    def __init__(self, home: str, hello: Mapping[str, object], patience_s: float, tick_s: float = TICK_S) -> None:
        """Raises `HubHung` if a hub that has finished starting says nothing for `patience_s`."""
        self._home = home
        self._tick_s = tick_s
        self._socket = socket.socket(socket.AF_UNIX)
        self._received = bytearray()
        self._unsent: deque[memoryview] = deque()
        self._sending = threading.Lock()
        self._hub_beats = False
        try:
            self._socket.settimeout(tick_s)
            self._socket.connect(socket_path(home))
            self.pid = _peer_pid(self._socket)
            self.send(encode({"version": __version__, "pid": os.getpid(), **hello}))
            greeting = self._line(lambda: patience_s if role_of(self.pid, home) else GREETING_TIMEOUT_S)
            self.word: str = json.loads(greeting)["channelkit"]
            self.version: str = json.loads(greeting).get("version", "")
        except BaseException:
            self.close()
            raise

    def read(self, patience_s: float) -> bytes:
        """Returns the next line, which may be a `BEAT`. It can be called again after it has raised `HubHung`."""
        # A hub of version 0.2 sends us no beats, so its silence does not mean that it hangs.
        line = self._line(lambda: patience_s if self._hub_beats else math.inf)
        self._hub_beats |= line == BEAT
        return line

    def answer(self, patience_s: float) -> bytes:
        """Returns the next line that is not a `BEAT`."""
        while (line := self.read(patience_s)) == BEAT:
            pass
        return line

    def send(self, raw: bytes) -> None:
        """Sends a line, and never blocks. Whatever the hub does not take at once is sent from a thread."""
        with self._sending:
            behind = bool(self._unsent)
            rest = memoryview(raw)
            if not behind:
                with contextlib.suppress(BlockingIOError):
                    rest = rest[os.write(self._socket.fileno(), rest) :]
            if rest:
                self._unsent.append(rest)
                if not behind:
                    threading.Thread(target=self._send_the_rest, daemon=True).start()

    def close(self) -> None:
        with self._sending:
            self._socket.close()

    def _line(self, patience_s: Callable[[], float]) -> bytes:
        """Reads one line. `patience_s` gives the silence that is allowed, which changes once the hub has started."""
        # Silence is counted in socket timeouts and not by a clock, since time in which this process was itself
        # suspended says nothing about the hub.
        searched = 0
        silent_s = 0.0
        allowed_s = patience_s()
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            try:
                chunk = self._socket.recv(65536)
                if not chunk:
                    raise ConnectionResetError("the hub closed the connection")
                self._received += chunk
            except TimeoutError:
                silent_s += self._tick_s
                allowed_now_s = patience_s()
                if allowed_now_s != allowed_s:
                    # The hub has just finished starting, and the time that this took was no sign of a hang.
                    silent_s = 0.0
                    allowed_s = allowed_now_s
                if silent_s >= allowed_s:
                    raise HubHung(self._home, self.pid) from None
        line = bytes(self._received[: end + 1])
        del self._received[: end + 1]
        return line

    def _send_the_rest(self) -> None:
        with contextlib.suppress(OSError):  # If the connection is lost, the thread that reads from it will notice.
            while True:
                with contextlib.suppress(TimeoutError):
                    self._unsent[0] = self._unsent[0][self._socket.send(self._unsent[0]) :]
                with self._sending:
                    if not self._unsent[0]:
                        self._unsent.popleft()
                    if not self._unsent:
                        return


def _peer_pid(connection: socket.socket) -> int:
    """Returns the ID of the process at the other end, as the kernel gives it. That is 0 for a process in another
    container.
    """
    # The second pair of numbers is macOS's LOCAL_PEERPID.
    level, option = (socket.SOL_SOCKET, socket.SO_PEERCRED) if hasattr(socket, "SO_PEERCRED") else (0, 2)
    with contextlib.suppress(OSError):
        return int.from_bytes(connection.getsockopt(level, option, 12)[:4], sys.byteorder)
    return 0


class HubStarter:
    """Starts a hub as a detached process, one at a time, and remembers why the last one failed."""

    def __init__(self, home: str) -> None:
        self.failure = ""
        self._home = home
        self._not_before = 0.0

    def start(self) -> None:
        if time.monotonic() >= self._not_before:
            self._not_before = float("inf")
            threading.Thread(target=self._run_and_reap, daemon=True).start()

    def _run(self, command: list[str], errors: int) -> int:
        """Runs the hub, and returns its exit code. `errors` is the file descriptor for its stderr."""
        import subprocess

        quiet = subprocess.DEVNULL
        return subprocess.call(command, stdin=quiet, stdout=quiet, stderr=errors, start_new_session=True)

    def _run_and_reap(self) -> None:
        try:
            path = os.path.join(run_folder(self._home), "start.log")
            with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "r+", errors="replace") as output:
                # With -P, a project's own files can never be imported in place of the hub's modules.
                command = [sys.executable, "-P", "-m", "channelkit.hub.launch", self._home]
                code = self._run(command, output.fileno())
                output.seek(0)
                last_line = output.read().strip().rpartition("\n")[2]
            self.failure = (last_line or f"the hub exited with status {code}") if code > 0 else ""
        except OSError as error:
            self.failure = str(error)
        self._not_before = time.monotonic() + (3 if self.failure else 0.05)
