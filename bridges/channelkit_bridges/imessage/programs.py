"""Runs one of macOS's programs, and ends it if its caller gives up."""

import asyncio
import contextlib
from collections.abc import Mapping


async def run(env: Mapping[str, str], *command: str, stdin: str = "") -> tuple[int, str]:
    """Returns its status and its standard error."""
    child = await asyncio.create_subprocess_exec(
        *command,
        env=env,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        _, output = await child.communicate(stdin.encode())
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        await child.wait()
        raise
    return await child.wait(), output.decode(errors="replace").strip()
