"""Runs collected tests in forks of this process."""

import gc
import json
import os
import select
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from devtools.mutants.changes import TARGETS

# A broken gate mostly shows as something that never arrives, so most of these are waiting.
AT_ONCE = 3 * (os.cpu_count() or 1)
_TRACED = {str(path) for path in TARGETS}


def in_forks(jobs: Iterable[tuple[Any, Callable[[], object]]], config: pytest.Config) -> Iterator[tuple[Any, Any]]:
    """Yields each job's key with its result, or with None if its process has died."""
    waiting, running = iter(jobs), {}
    gc.freeze()
    while True:
        while len(running) < AT_ONCE and (job := next(waiting, None)):
            folder, (reading, writing) = tempfile.mkdtemp(prefix="mutant"), os.pipe()
            if not (pid := os.fork()):
                try:
                    config._tmp_path_factory._basetemp = Path(folder)
                    with open(writing, "w") as pipe:
                        json.dump(job[1](), pipe)
                finally:
                    os._exit(0)
            os.close(writing)
            running[reading] = job[0], pid, folder
        if not running:
            return
        for reading in select.select(list(running), [], [])[0]:
            key, pid, folder = running.pop(reading)
            with open(reading) as pipe:
                result = json.loads(pipe.read() or "null")
            os.waitpid(pid, 0)
            shutil.rmtree(folder, ignore_errors=True)
            yield key, result


def passes(item: pytest.Item, within_s: float) -> bool:
    """Past the limit the test fails. If it cannot even do that, the process ends."""

    def give_up(*_: object) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(10)
        pytest.fail("it takes too long")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(round(within_s))
    try:
        return not any(report.failed for report in runtestprotocol(item, log=False))
    finally:
        signal.alarm(0)


def traced(item: pytest.Item) -> dict[str, Any]:
    """Its cost, and the lines of the targets that it runs. None, if it fails with no mutant."""
    lines: set[str] = set()

    def note_line(frame: Any, *_: object) -> object:
        lines.add(f"{frame.f_code.co_filename}:{frame.f_lineno}")
        return note_line

    began = time.process_time()
    for set_trace in (sys.settrace, threading.settrace):
        set_trace(lambda frame, *_: note_line if frame.f_code.co_filename in _TRACED else None)
    passed = passes(item, 120)
    sys.settrace(None)
    return {"cost_s": time.process_time() - began, "lines": sorted(lines) * passed}
