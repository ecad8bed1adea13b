"""Evaluates routes' templates and `when` conditions in a helper process, within limits on time and memory.

A template or a condition can take any amount of either on an unlucky body, and killing a process is the only way to
stop one that takes all the memory. All routes share one helper process, whose program is `evaluator_helper.py`.
"""

import pickle
import subprocess
import sys
import threading
import time
from multiprocessing import Pipe
from pathlib import Path

import psutil

CPU_S = 1.0
"""The CPU time that one evaluation may take."""
SHORT_CPU_S = 0.05
"""The limit that replaces `CPU_S` after an overrun, so that a flood of costly bodies does not hold up other routes."""
SHORT_FOR_S = 60
"""How long `SHORT_CPU_S` applies."""
LONGEST_WAIT_S = 10
"""How long one evaluation may take in all, before the helper process is killed."""
MEMORY_BYTES = 64 * 1024 * 1024
"""The memory that the helper process may use, plus `MEMORY_PER_BODY_BYTE` for each byte of its current job."""
MEMORY_PER_BODY_BYTE = 10
_LOOK_EVERY_S = 0.005
"""How often the helper's memory is checked while it works."""
_TOO_SLOW = "it took too much time"


class EvaluationFailed(Exception):
    """A template or a condition could not be evaluated. The message says why, and quotes nothing from the body."""


class HelperUnavailable(EvaluationFailed):
    """The helper process could not run. The body is not the cause, so another try may work."""


class Evaluator:
    """One template or condition of a route, which is evaluated in the helper process.

    `source` is its text. `function` names the function that evaluates it, in the file `module` of this folder. That
    file must import nothing from channelkit.
    """

    def __init__(self, module: str, function: str, source: str) -> None:
        self._call = (_path_of(module), function, source)
        self._short_until = 0.0

    def evaluate(self, *arguments: object) -> str:
        """Returns `function(source, *arguments)`, or raises `EvaluationFailed`. It blocks until the helper answers."""
        cpu_s = SHORT_CPU_S if time.monotonic() < self._short_until else CPU_S
        try:
            return _HELPER.run(pickle.dumps((cpu_s, *self._call, arguments)))
        except EvaluationFailed as failure:
            if str(failure) == _TOO_SLOW and cpu_s == CPU_S:
                self._short_until = time.monotonic() + SHORT_FOR_S
            raise


class _HelperProcess:
    """Starts, watches and kills the helper process, which starts at the first job and exits with its parent."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, job: bytes) -> str:
        """Returns the result of a pickled job, or raises `EvaluationFailed`. Jobs run one at a time."""
        with self._lock:
            try:
                outcome, text = self._exchange(job)
            except (OSError, EOFError, psutil.Error):
                self._stop()
                raise HelperUnavailable("its helper process could not run") from None
        if outcome != "done":
            raise EvaluationFailed({"time": _TOO_SLOW, "memory": "it took too much memory"}.get(outcome, text))
        return text

    def _exchange(self, job: bytes) -> tuple[str, str]:
        """Sends a job, and returns its outcome ("done", "time", "memory" or "error") and its result or error name."""
        if not self._process or self._process.poll() is not None:
            self._start()
        self._pipe.send_bytes(job)
        deadline = time.monotonic() + LONGEST_WAIT_S
        most_bytes = MEMORY_BYTES + MEMORY_PER_BODY_BYTE * len(job)
        # The helper's memory is watched from here, because macOS does not enforce a limit on a process's memory.
        while not self._pipe.poll(_LOOK_EVERY_S):
            if time.monotonic() > deadline:
                self._stop()
                return "time", ""
            if self._watched.memory_info().rss > most_bytes:
                self._stop()
                return "memory", ""
        answer: tuple[str, str] = self._pipe.recv()
        # A helper that has stayed large is replaced, or its memory would count against the next job.
        if self._watched.memory_info().rss > MEMORY_BYTES:
            self._stop()
        return answer

    def _start(self) -> None:
        self._pipe, helper_end = Pipe()
        command = [sys.executable, "-P", _path_of("evaluator_helper")]
        with helper_end:
            self._process = subprocess.Popen(
                command,
                stdin=helper_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._watched = psutil.Process(self._process.pid)

    def _stop(self) -> None:
        process = self._process
        if process:
            self._process = None
            process.kill()
            process.wait()


def _path_of(module: str) -> str:
    return str(Path(__file__).with_name(f"{module}.py"))


_HELPER = _HelperProcess()
