"""Runs one of macOS's programs as a child process: `osascript` to send, and `sips` to convert a picture."""

import asyncio
import contextlib
from collections.abc import Mapping


async def run(env: Mapping[str, str], *command: str, stdin: str = "") -> tuple[int, str]:
    """Runs a command, and returns its exit status and its standard error. Cancelling it kills the child."""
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
