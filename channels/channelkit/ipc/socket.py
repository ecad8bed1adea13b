"""Reaches the hub's socket, and starts a hub when there is none. Standard library only."""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Mapping
from io import BufferedReader

from channelkit import __version__
from channelkit.ipc.locations import run_folder, socket_path

LONGEST_LINE_BYTES = 16 * 1024 * 1024
GREETING_TIMEOUT_S = 30
# The hub's own lines, as against JSON-RPC, start like this.
HUB_WORD_PREFIX = b'{"channelkit"'


def encode(message: object) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


class Link:
    """An open connection, past its hello. `word` is the hub's answer: `welcome`, or why it is leaving."""

    def __init__(self, home: str, hello: Mapping[str, object]) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.lines: BufferedReader = self.socket.makefile("rb")
        try:
            self.socket.settimeout(GREETING_TIMEOUT_S)
            self.socket.connect(socket_path(home))
            self.socket.sendall(encode({"version": __version__, "pid": os.getpid(), **hello}))
            self.word: str = json.loads(self.read())["channelkit"]
            self.socket.settimeout(None)
        except BaseException:
            self.close()
            raise

    def read(self) -> bytes:
        line = self.lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the hub closed the connection")
        return line

    def close(self) -> None:
        self.lines.close()
        self.socket.close()


class HubStarter:
    """Starts a detached hub, one at a time, and remembers why the last one failed."""

    def __init__(self, home: str) -> None:
        self.failure = ""
        self._home = home
        self._not_before = 0.0

    def start(self) -> None:
        if time.monotonic() >= self._not_before:
            self._not_before = float("inf")
            threading.Thread(target=self._run_and_reap, daemon=True).start()

    def _run_and_reap(self) -> None:
        import subprocess

        try:
            path = os.path.join(run_folder(self._home), "start.log")
            with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "r+", errors="replace") as output:
                # -P: a project's own files must never shadow the hub's imports.
                command = [sys.executable, "-P", "-m", "channelkit.hub.launch", self._home]
                quiet = subprocess.DEVNULL
                code = subprocess.call(command, stdin=quiet, stdout=quiet, stderr=output, start_new_session=True)
                output.seek(0)
                last_line = output.read().strip().rpartition("\n")[2]
            self.failure = (last_line or f"the hub exited with status {code}") if code > 0 else ""
        except OSError as error:
            self.failure = str(error)
        self._not_before = time.monotonic() + (3 if self.failure else 0.05)
