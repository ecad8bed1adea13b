"""The permission rules that Claude Code is given for the apps' tools."""

import pytest

from channelkit import App
from channelkit.apps.catalog import Catalog


@pytest.mark.parametrize(
    ("allowed", "asked"),
    [
        ([], ["mcp__ops__restart"]),
        (["mcp__ops", "mcp__ops__*", "mcp__other__restart"], ["mcp__ops__restart"]),
        (["mcp__ops__restart"], []),
    ],
)
def test_a_tool_that_changes_things_is_asked_about_unless_the_user_allows_that_very_tool(allowed, asked):
    app = App("ops")
    app.tool("pods", read_only=True)(lambda: "two")
    app.tool("restart")(lambda: "done")
    catalog = Catalog([app])
    assert catalog.permission_rules("ops", allowed) == {"allow": ["mcp__ops__pods"], "ask": asked}
    assert catalog.variables() == {"CHANNELKIT_GUARDED_TOOLS": '["restart"]'}
