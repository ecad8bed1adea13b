"""Chooses the names under which Claude gets the bridges' own tools.

The hub uses these names to offer the tools. `channelkit start` uses the same ones to allow the read-only tools without
a prompt.
"""

from collections.abc import Iterable

from channelkit.api.bridge import Bridge, Tool
from channelkit.claude.arguments import BUILT_IN_TOOLS
from channelkit.ipc.connector import HOOK_TOOL


def named_tools(bridges: Iterable[Bridge | None]) -> dict[str, Tool]:
    """Returns the bridges' tools by name. If a name is already taken, the bridge's name is put in front of it.

    None stands for a bridge whose tools cannot be known. `channelkit start` may have allowed any name as a read-only
    tool of that bridge. So after it, a tool that writes always gets its bridge's name in front.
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
