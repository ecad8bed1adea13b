"""Which of the apps' handlers can be used, and the permission rules that Claude Code is given for their tools."""

import re
from types import SimpleNamespace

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


def test_a_name_that_is_taken_stays_with_its_first_owner():
    first, second, namesake = App("first"), App("second"), App("first")
    for app in (namesake, second, first):
        app.tool("pods")(lambda: "two")
        app.command("restart", help="Restart")(lambda ctx, words: None)
    second.tool("reply")(lambda: "")
    second.command("stop", help="Stop")(lambda ctx, words: None)
    second.tool("stop")(lambda: "")
    catalog = Catalog([first, first, namesake, second])
    assert {name: each.app for name, each in catalog.tools.items()} == {"pods": "first", "stop": "second"}
    assert {name: each.app for name, each in catalog.commands.items()} == {"restart": "first"}
    assert catalog.clashes.keys() == {namesake, second}
    assert ["two apps are named first" in each for each in catalog.clashes[namesake]] == [True]
    owners = [re.search("since (.*) has one of that name", each)[1] for each in catalog.clashes[second]]
    assert owners == ["the app first", "the app first", "channelkit", "channelkit or Claude Code"]


def test_a_bridges_tool_keeps_its_name_and_every_other_handler_is_listed_by_its_kind():
    app = App("ops")
    for name in ("history", "reply"):
        app.tool(name)(lambda: "")
    app.on_event(lambda event: None)
    app.on_outcome(lambda event: None)
    bridge = SimpleNamespace(name="chat", tools=lambda: [SimpleNamespace(name="history")])
    catalog = Catalog([app], [bridge])
    assert (catalog.tools, "since the chat bridge has one" in catalog.clashes[app][0]) == ({}, True)
    assert [each.kind for each in catalog.filters] == ["on_event"]
    assert [each.kind for each in catalog.outcome_handlers] == ["on_outcome"]
