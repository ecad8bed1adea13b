"""Small aids for tests that cross real boundaries."""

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
# Up to this many busy processes for each core, the usual patience is enough.
_USUAL_LOAD = 3
# Below the range from which the system numbers outgoing connections.
# Browsers refuse to open some lower ports, of which 10080 is the highest.
_PORTS = range(11_000, 32_000)
_PORTS_PER_PROCESS = 100
_given: list[int] = []


async def until(condition: Callable[[], Any | Awaitable[Any]], timeout_s: float = PATIENCE_S) -> Any:
    """Wait in real time for a condition, plain or async, and return its value.

    On an overloaded machine it waits longer than `timeout_s`, in proportion to the load.
    """
    began, has_waited = time.monotonic(), False
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        if (waited_s := time.monotonic() - began) > timeout_s and waited_s > timeout_s * _overload():
            raise AssertionError(f"still not true after {waited_s:.1f} s")
        if has_waited:
            await asyncio.sleep(min(0.004 + waited_s / 8, 0.05))  # Looking must not starve what it waits for.
        else:
            await until_idle()  # For work within this process, that is usually enough.
        has_waited = True


def _overload() -> float:
    return os.getloadavg()[0] / (os.cpu_count() or 1) / _USUAL_LOAD


def free_port() -> int:
    """A loopback port that is free now. Parallel test processes draw from different ranges."""
    first = os.getpid() * _PORTS_PER_PROCESS % len(_PORTS)
    while True:
        port = _PORTS[first + random.randrange(_PORTS_PER_PROCESS)]
        if port not in _given[-_PORTS_PER_PROCESS // 2 :]:
            _given.append(port)
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)):
                    return port
