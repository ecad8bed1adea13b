"""What `start` and `setup` print before Claude Code runs: how to try each bridge, and any problem that is quick to
find.
"""

import asyncio
import contextlib
import os
from collections.abc import Sequence

from channelkit.api.bridge import Bridge, IssuesTokens
from channelkit.api.guide import Finding
from channelkit.cli.checkup import claude_code
from channelkit.cli.terminal import say, warn

CHECK_TIMEOUT_S = 3


def show_how_to_try(bridges: Sequence[Bridge]) -> None:
    for welcome in filter(None, (bridge.welcome() for bridge in bridges)):
        say(f"{welcome}\n")
    for finding in (*claude_code.switches(os.environ, []), *asyncio.run(_problems(bridges))):
        warn(finding)


async def _problems(bridges: Sequence[Bridge]) -> list[Finding]:
    """Checks the bridges that listen on this machine. A chat platform's checks would take too long."""

    async def problems_of(bridge: Bridge) -> list[Finding]:
        with contextlib.suppress(Exception):
            findings = await asyncio.wait_for(bridge.check(), CHECK_TIMEOUT_S)
            problems = [each for each in findings if each.level == "problem"]
            return [Finding(each.level, f"{bridge.name}: {each.text}", each.remedy) for each in problems]
        return []

    found = await asyncio.gather(*(problems_of(bridge) for bridge in bridges if isinstance(bridge, IssuesTokens)))
    return [finding for each in found for finding in each]
