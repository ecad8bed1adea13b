"""Waits that end the run with a plain message if they never end."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

# For any one step. It is past Discord's wait between logins, and has no bearing on a run that passes.
PATIENCE_S = 180

T = TypeVar("T")


class Stuck(Exception):
    """Says what never happened."""


async def within(what: str, step: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(step, PATIENCE_S)
    except TimeoutError:
        raise Stuck(f"waited {PATIENCE_S} s until {what}") from None


async def wait_until(what: str, condition: Callable[[], Any]) -> Any:
    """Returns the first true value of a function, which may be async."""

    async def wait() -> Any:
        while not (found := await value if isinstance(value := condition(), Awaitable) else value):
            await asyncio.sleep(0.1)
        return found

    return await within(what, wait())
