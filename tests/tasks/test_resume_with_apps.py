"""`channelkit resume` gives a session no more than the user has agreed to, in a copy or in the checkout."""

import json

from tests.core.test_start import Claude

OPS = 'import channelkit\napp = channelkit.App("ops")\napp.tool("cleanup")(lambda: "deleted")\n'


async def test_the_branchs_own_rules_cannot_let_an_apps_tool_run_unasked(night, rig):
    (rig.home / "resumed_ops.py").write_text(OPS)
    rules = {"permissions": {"allow": ["mcp__channelkit__cleanup", "mcp__webhook__cleanup"]}}
    sha = night.origin.push("feature", {".claude/settings.json": json.dumps(rules)})
    await night.alert("look", meta={"branch": "feature", "sha": sha})
    await night.outcomes("answered")
    rig.configure(hub={"apps": ["resumed_ops:app"]})
    claude = Claude(rig)
    await claude.run("resume", "t1")
    assert [rule for rule in claude.settings["permissions"]["ask"] if rule.endswith("__cleanup")]


async def test_it_connects_no_bridge_that_the_projects_set_up_left_out(night, rig, webhook):
    rig.env["KEEPS_SERVERS"] = "1"
    rig.configure(hub={"projects": {"api": {"mode": "ask"}}})
    await night.alert("look")
    await night.outcomes("answered")
    claude = Claude(rig)
    await claude.run("setup", "--yes", "--phone", "none")
    rig.configure(fakechat={"port": 1})
    servers = claude.servers()
    await claude.run("resume", "t1")
    assert (claude.servers(), claude.calls[-1][1]) == (servers, "server:webhook")
