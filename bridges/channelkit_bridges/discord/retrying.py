"""Incoming messages wait out a temporary failure, since only Discord's history could bring them again."""

import itertools
from collections.abc import Awaitable, Callable
from typing import TypeVar

from channelkit import Core, Retry, Unavailable

T = TypeVar("T")


async def outlast(core: Core, attempt: Callable[[], Awaitable[T]]) -> T:
    failures, topic = itertools.count(1), f"held up {id(attempt)}"
    try:
        while True:
            try:
                return await attempt()
            except (Retry, Unavailable) as error:
                core.report(f"incoming messages are held up: {error}", topic=topic)
                await core.back_off(next(failures), error)
    finally:
        core.report(None, topic=topic)
