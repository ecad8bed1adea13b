"""What becomes of the user's own rules in a task."""

import json
import re
from pathlib import Path

import pytest

from channelkit.api.errors import Misconfigured
from channelkit.workers import user_rules
from tests.support.origin import write

CHECKOUT, COPY = Path("/code/api"), Path("/copies/t1")
NAMES = ".env", "app/.env", "app/keys/a.pem", "app/main.py"
SEARCH = "Bash(rg *)"


def rules(**kinds):
    return {"deny": [], "ask": [], "allow": []} | kinds


def test_a_copy_gets_no_allow_rule_that_would_widen_its_sandbox():
    kept = ["Bash(make *)", "mcp__docs__search", "WebSearch"]
    given = rules(allow=["Read(//**)", "Edit(//code/**)", "WebFetch(domain:example.com)", *kept])
    assert user_rules.for_a_copy(given, CHECKOUT, COPY) == rules(allow=kept)


@pytest.mark.parametrize(
    ("rule", "added"),
    [
        ("Read(.env)", ["Read(//copies/t1/app/.env)"]),
        ("Edit(*.pem)", ["Edit(//copies/t1/app/keys/a.pem)"]),
        ("Read(a.pem)", ["Read(//copies/t1/app/keys/a.pem)"]),
        ("Read(keys/)", ["Read(//copies/t1/app/keys)"]),
        (" Read(//code/api/app/.env) ", ["Read(//copies/t1/app/.env)"]),
        ("Edit(//code/api/app/*/a?.pem)", ["Edit(//copies/t1/app/*/a?.pem)"]),
        (r"Read(//code/api/a \(b\)/\[c\]/**)", [r"Read(//copies/t1/a \(b\)/\\[c\\]/**)"]),
        ("Read(//code/**/*.pem)", ["Read(//copies/t1/**/*.pem)"]),
        ("Read(//**/.env)", ["Read(//copies/t1/**/.env)"]),
        ("Read(//code/*.pem)", []),
        ("Read(//elsewhere/**/*.pem)", []),
        ("Read(app/.env)", []),
        ("Bash(cat .env)", []),
    ],
)
def test_a_rule_about_the_checkouts_files_covers_the_copys_too(rule, added):
    found = user_rules.for_a_copy(rules(deny=[rule], ask=[rule]), CHECKOUT, COPY, NAMES)
    assert found["deny"] == found["ask"][: len(added) + 1] == [rule, *added]


@pytest.mark.parametrize(
    ("kind", "rule", "in_the_checkout", "in_a_copy"),
    [("deny", "Read(a)", True, False), ("ask", "Read(a)", True, True), ("ask", "Edit(a)", False, False)],
)
def test_a_command_that_searches_folders_asks_first_if_only_a_rule_guards_a_file(
    kind, rule, in_the_checkout, in_a_copy
):
    given = rules(**{kind: [rule]})
    checkout, copy = user_rules.for_the_checkout(given), user_rules.for_a_copy(given, CHECKOUT, COPY)
    assert (SEARCH in checkout["ask"], SEARCH in copy["ask"]) == (in_the_checkout, in_a_copy)
    assert rule in checkout[kind] and rule in copy[kind]


@pytest.mark.parametrize(
    ("rule", "covered", "not_covered"),
    [
        ("Read", "/etc/a", ""),
        ("Read(//etc/a)", "/etc/a/b", "/code/etc/a"),
        ("Read(./a)", "/code/a", "/code/b/a"),
        ("Read(keys/)", "/code/b/keys/a", "/code/keys2"),
        ("Read(key[0-9])", "/code/key1", "/code/key12"),
        ("Read(a[)", "/code/a[", "/code/ab"),
        (r"Read(a\(1\))", "/code/a(1)", "/code/a1"),
        (r"Read(a\\*)", "/code/a*", "/code/ab"),
    ],
)
def test_which_paths_a_read_rule_covers_whatever_rules_come_before_it(rule, covered, not_covered):
    [expression] = user_rules.unreadable(["Bash(ls)", "Edit(a)", rule], "/code")
    assert re.fullmatch(expression, covered) and not re.fullmatch(expression, not_covered)


def test_every_settings_file_counts_and_its_paths_start_where_they_did(tmp_path):
    def denying(*listed):
        return json.dumps({"permissions": {"deny": listed}})

    files = {
        "home/.claude/settings.json": " \n",
        "api/.claude/settings.json": denying("Read(~/.ssh/**)", "Edit(/src)", "Read(src/a)"),
        "api/.claude/settings.local.json": denying("Read(/b)"),
    }
    write(tmp_path, files)
    assert user_rules.read(str(tmp_path / "api"), {"HOME": str(tmp_path / "home")})["deny"] == [
        f"Read(/{tmp_path}/home/.ssh/**)",
        f"Edit(/{tmp_path}/api/src)",
        "Read(src/a)",
        f"Read(/{tmp_path}/api/b)",
    ]


@pytest.mark.parametrize("permissions", [["Read(.env)"], {"deny": ["Read(.env)", 1]}])
def test_rules_of_another_shape_are_refused_and_not_skipped(tmp_path, permissions):
    write(tmp_path, {".claude/settings.json": json.dumps({"permissions": permissions})})
    with pytest.raises(Misconfigured, match="must be a list of rules"):
        user_rules.read(str(tmp_path), {"HOME": str(tmp_path)})
