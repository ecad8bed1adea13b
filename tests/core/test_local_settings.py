"""Adding our hooks and rules to a user's settings, and taking them out again, loses nothing of the user's."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit.claude.hook_settings import hook_settings
from channelkit.claude.local_settings import with_ours, without_ours

rules = st.lists(st.sampled_from(["Read(a)", "Read(b)", "Bash(c)", "mcp__webhook__reply"]), max_size=3)
permissions = st.dictionaries(st.sampled_from(["allow", "ask", "deny"]), rules)
their_hook = st.sampled_from([{"type": "command", "command": "x"}, {"server": "other", "tool": "_hook"}])
groups = st.lists(st.fixed_dictionaries({"hooks": st.lists(their_hook, max_size=2)}), max_size=2)
theirs = st.fixed_dictionaries(
    {},
    optional={
        "model": st.just("opus"),
        "permissions": permissions,
        "hooks": st.dictionaries(st.sampled_from(["Stop", "SessionStart"]), groups),
        "env": st.dictionaries(st.just("MINE"), st.just("1")),
        "enabledPlugins": st.dictionaries(st.just("channelkit@x"), st.booleans()),
    },
)
ours = st.builds(
    lambda permissions, more, ttl_s: {"permissions": permissions, **more, **hook_settings("webhook", ttl_s)},
    permissions,
    st.fixed_dictionaries(
        {"env": st.just({"CHANNELKIT_OURS": "[]"})}, optional={"enabledPlugins": st.just({"channelkit@x": False})}
    ),
    st.sampled_from([60, 600]),
)


def add(before, ours):
    return with_ours(before, ours, server="webhook", state_folder="/state", path="file")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(theirs, ours, ours)
def test_the_newest_are_there_once_and_taking_them_out_gives_back_the_original(theirs, older, newer):
    original = copy.deepcopy(theirs)
    both = add(add(theirs, older), newer)
    assert both == add(theirs, newer) == add(both, newer)
    for kind, listed in newer["permissions"].items():
        assert set(both["permissions"][kind]) == {*listed, *theirs.get("permissions", {}).get(kind, [])}
    assert both["hooks"]["Stop"] == theirs.get("hooks", {}).get("Stop", []) + newer["hooks"]["Stop"]
    assert without_ours(both, "file") == theirs == original


def test_hooks_that_the_user_pasted_are_replaced_and_their_neighbours_stay():
    mine = {"type": "command", "command": "say done"}
    pasted = {"hooks": {"Stop": [{"hooks": [mine, {"type": "mcp_tool", "server": "webhook", "tool": "_hook"}]}]}}
    now = hook_settings("webhook", 60)
    assert add(pasted, now)["hooks"]["Stop"] == [{"hooks": [mine]}, *now["hooks"]["Stop"]]


def test_our_own_variable_is_always_ours_to_set_but_the_users_choice_of_plugin_stays():
    before = {"env": {"CHANNELKIT_GUARDED_TOOLS": "stale"}, "enabledPlugins": {"channelkit@x": True}}
    after = add(before, {"env": {"CHANNELKIT_GUARDED_TOOLS": "[]"}, "enabledPlugins": {"channelkit@x": False}})
    assert (after["env"], after["enabledPlugins"]) == ({"CHANNELKIT_GUARDED_TOOLS": "[]"}, {"channelkit@x": True})


def test_what_the_user_has_deleted_or_mistyped_since_does_not_stop_the_removal():
    saved = add({}, {"permissions": {"deny": ["Read(a)", "Read(b)"]}, "env": {"A": "1"}})
    edited = saved | {"permissions": {"deny": ["Read(b)"]}, "env": {}, "hooks": {"Stop": ["a mistake"]}}
    assert without_ours(edited, "file") == {"hooks": {"Stop": ["a mistake"]}}
