"""What `start` shows before Claude Code takes the screen."""

import asyncio
import contextlib
import os
import select
import sys
from collections.abc import Sequence

import click

from channelkit.api.bridge import Bridge, IssuesTokens
from channelkit.api.guide import Finding
from channelkit.api.redaction import redact
from channelkit.cli.checkup import claude_code
from channelkit.cli.terminal import inert, say

CHECK_TIMEOUT_S = 3
READING_S = 15


def show(bridges: Sequence[Bridge]) -> None:
    for welcome in filter(None, (bridge.welcome() for bridge in bridges)):
        say(f"{welcome}\n")
    for finding in (*claude_code.switches(os.environ, []), *asyncio.run(_problems(bridges))):
        click.secho(inert(redact(f"Warning: {finding.text}.\n  {finding.remedy}\n")), fg="yellow", err=True)
    say("Claude Code will ask you to confirm the development channel. If nothing arrives: channelkit doctor")
    if sys.stdin.isatty() and sys.stdout.isatty():
        say(f"`channelkit open` prints new links and the curl lines. Press Enter to go on, or wait {READING_S} s.")
        if select.select([sys.stdin], [], [], READING_S)[0]:
            os.read(sys.stdin.fileno(), 4096)


async def _problems(bridges: Sequence[Bridge]) -> list[Finding]:
    """Of the bridges that listen on this machine. A chat platform's checks would take too long."""

    async def of(bridge: Bridge) -> list[Finding]:
        with contextlib.suppress(Exception):
            found = await asyncio.wait_for(bridge.check(), CHECK_TIMEOUT_S)
            return [Finding(e.level, f"{bridge.name}: {e.text}", e.remedy) for e in found if e.level == "problem"]
        return []

    found = await asyncio.gather(*(of(bridge) for bridge in bridges if isinstance(bridge, IssuesTokens)))
    return [finding for each in found for finding in each]
