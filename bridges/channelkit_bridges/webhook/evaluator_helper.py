"""The program of the helper process that evaluates routes' templates and `when` conditions.

`evaluator` starts it with one end of a socket pair as its standard input, and sends it one job at a time. It runs as a
script, and loads the code for a job by its path, because importing the package would double the size of the process.
"""

import runpy
import signal
from functools import cache
from multiprocessing.connection import Connection

_load_file = cache(runpy.run_path)


class _OutOfTime(BaseException):
    """Interrupts a job that has used up its CPU time. Jinja would catch an ordinary `Exception` in places."""


def _interrupt(*_: object) -> None:
    raise _OutOfTime


def _run_job(cpu_s: float, path: str, name: str, source: str, arguments: tuple[object, ...]) -> tuple[str, str]:
    """Calls the function `name` in the file at `path`, and allows it `cpu_s` seconds of CPU time.

    It returns ("done", the result), ("time", ""), ("memory", "") or ("error", the name of the exception's class).
    """
    function = _load_file(path)[name]
    try:
        try:
            signal.setitimer(signal.ITIMER_PROF, cpu_s)
            return "done", function(source, *arguments)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except _OutOfTime:
        return "time", ""
    except MemoryError:
        return "memory", ""
    except Exception as error:
        return "error", type(error).__name__


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, _interrupt)
    pipe = Connection(0)
    while True:  # This ends when the parent closes its end of the pipe, which makes `recv` raise an error.
        pipe.send(_run_job(*pipe.recv()))
