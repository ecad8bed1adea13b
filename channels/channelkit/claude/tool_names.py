"""The names under which Claude gets bridges' own tools. `channelkit start` allows the read-only ones by these."""

from collections.abc import Iterable

from channelkit.api.bridge import Bridge, Tool
from channelkit.claude.arguments import BUILT_IN_TOOLS
from channelkit.ipc.connector import HOOK_TOOL


def named_tools(bridges: Iterable[Bridge | None]) -> dict[str, Tool]:
    """A name that is taken gets its bridge's in front. None stands for a bridge whose tools cannot be known.

    After such a bridge every name may be taken, and allowed as read-only, so no tool that writes gets a bare one.
    """
    tools: dict[str, Tool] = {}
    all_known = True
    for bridge in bridges:
        if bridge is None:
            all_known = False
            continue
        for tool in bridge.tools():
            name = tool.name if all_known or tool.read_only else f"{bridge.name}_{tool.name}"
            while name in (*tools, *BUILT_IN_TOOLS, HOOK_TOOL):
                name = f"{bridge.name}_{name}"
            tools[name] = tool
    return tools
