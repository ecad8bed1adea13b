"""Runs users' templates and conditions in a helper process, since nothing less can stop one that takes all memory."""

import pickle
import subprocess
import sys
import threading
import time
from multiprocessing import Pipe
from pathlib import Path

import psutil

CPU_S = 1.0
# So that a storm of bodies that overrun does not hold up the other routes.
SHORT_CPU_S, SHORT_FOR_S = 0.05, 60
LONGEST_WAIT_S = 10
MEMORY_BYTES = 64 * 1024 * 1024
MEMORY_PER_BODY_BYTE = 10
_LOOK_EVERY_S = 0.005
_TOO_SLOW = "it took too much time"


class PatternFailed(Exception):
    """Says why, and quotes nothing from the body."""


class NoHelper(PatternFailed):
    """The body is not the cause, so another try may work."""


class Pattern:
    """`function` in the sibling module `module`, which is given `source` and imports nothing of channelkit."""

    def __init__(self, module: str, function: str, source: str) -> None:
        self._call = (_file(module), function, source)
        self._short_until = 0.0

    def apply(self, *arguments: object) -> str:
        """Blocks. Raises `PatternFailed`."""
        cpu_s = SHORT_CPU_S if time.monotonic() < self._short_until else CPU_S
        try:
            return _HELPER.ask(pickle.dumps((cpu_s, *self._call, arguments)))
        except PatternFailed as failure:
            if str(failure) == _TOO_SLOW and cpu_s == CPU_S:
                self._short_until = time.monotonic() + SHORT_FOR_S
            raise


class _Helper:
    """It starts at the first use, and leaves when this process does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, job: bytes) -> str:
        with self._lock:
            try:
                outcome, text = self._exchange(job)
            except (OSError, EOFError, psutil.Error):
                self._stop()
                raise NoHelper("its helper process could not run") from None
        if outcome != "done":
            raise PatternFailed({"time": _TOO_SLOW, "memory": "it took too much memory"}.get(outcome, text))
        return text

    def _exchange(self, job: bytes) -> tuple[str, str]:
        if not self._process or self._process.poll() is not None:
            self._start()
        self._pipe.send_bytes(job)
        deadline, most_bytes = time.monotonic() + LONGEST_WAIT_S, MEMORY_BYTES + MEMORY_PER_BODY_BYTE * len(job)
        # Memory is watched from outside, since macOS does not hold a process to a limit on it.
        while not self._pipe.poll(_LOOK_EVERY_S):
            if (late := time.monotonic() > deadline) or self._watched.memory_info().rss > most_bytes:
                self._stop()
                return "time" if late else "memory", ""
        answer: tuple[str, str] = self._pipe.recv()
        if self._watched.memory_info().rss > MEMORY_BYTES:  # It would count against the next body.
            self._stop()
        return answer

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        command, quiet = [sys.executable, "-P", _file("pattern_helper")], subprocess.DEVNULL
        with theirs:
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, start_new_session=True
            )
        self._watched = psutil.Process(self._process.pid)

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()


def _file(module: str) -> str:
    return str(Path(__file__).with_name(f"{module}.py"))


_HELPER = _Helper()
