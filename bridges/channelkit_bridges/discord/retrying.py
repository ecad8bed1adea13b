"""Repeats a step of receiving messages for as long as it fails temporarily.

The receiver and the channel scan wait instead of skipping the step. The gateway does not send an event twice, so a
skipped message could be recovered only from Discord's history.
"""

import itertools
from collections.abc import Awaitable, Callable
from typing import TypeVar

from channelkit import Core, Retry, Unavailable

T = TypeVar("T")


async def keep_trying(core: Core, attempt: Callable[[], Awaitable[T]]) -> T:
    """Calls `attempt` until it raises neither `Retry` nor `Unavailable`, and returns its result.

    The pause between attempts grows, and `channelkit status` shows the latest error meanwhile.
    """
    failures = itertools.count(1)
    topic = f"held up {id(attempt)}"
    try:
        while True:
            try:
                return await attempt()
            except (Retry, Unavailable) as error:
                core.report(f"incoming messages are held up: {error}", topic=topic)
                await core.back_off(next(failures), error)
    finally:
        core.report(None, topic=topic)
