"""The process behind `pattern_runner`. It runs as a script, since importing the package would double its size."""

import runpy
import signal
from functools import cache
from multiprocessing.connection import Connection

_load = cache(runpy.run_path)


class _OutOfTime(BaseException):
    """Not an `Exception`, which Jinja would catch in places."""


def _interrupt(*_: object) -> None:
    raise _OutOfTime


def _run(cpu_s: float, path: str, name: str, source: str, arguments: tuple[object, ...]) -> tuple[str, str]:
    function = _load(path)[name]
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
    while True:  # Until the hub's end closes, which raises.
        pipe.send(_run(*pipe.recv()))
