"""Two helpers for tests that use real sockets and processes: waiting for a condition, and finding a free port."""

import asyncio
import inspect
import os
import random
import socket
import time
from collections.abc import Awaitable, Callable
from typing import Any

from channelkit.testing.idleness import until_idle

PATIENCE_S = 30
# With up to this many busy processes for each core, the usual timeout is enough.
_USUAL_LOAD = 3
# These ports are below the range that the system uses for outgoing connections. Browsers refuse to open some lower
# ports, of which 10080 is the highest.
_PORTS = range(11_000, 32_000)
_PORTS_PER_PROCESS = 100
_given: list[int] = []


async def until(condition: Callable[[], Any | Awaitable[Any]], timeout_s: float = PATIENCE_S) -> Any:
    """Waits in real time until a function, plain or async, returns something true, and returns that.

    On an overloaded machine it waits longer than `timeout_s`, in proportion to the load.
    """
    began = time.monotonic()
    has_waited = False
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        waited_s = time.monotonic() - began
        if waited_s > timeout_s and waited_s > timeout_s * _overload():
            raise AssertionError(f"still not true after {waited_s:.1f} s")
        if has_waited:
            # The pause grows, so that checking does not starve the work that is being waited for.
            await asyncio.sleep(min(0.004 + waited_s / 8, 0.05))
        else:
            await until_idle()  # For work inside this process, that is usually enough.
        has_waited = True


def _overload() -> float:
    return os.getloadavg()[0] / (os.cpu_count() or 1) / _USUAL_LOAD


def free_port() -> int:
    """Returns a loopback port that is free now. Parallel test processes draw from different ranges."""
    first = os.getpid() * _PORTS_PER_PROCESS % len(_PORTS)
    while True:
        port = _PORTS[first + random.randrange(_PORTS_PER_PROCESS)]
        if port not in _given[-_PORTS_PER_PROCESS // 2 :]:
            _given.append(port)
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)):
                    return port
