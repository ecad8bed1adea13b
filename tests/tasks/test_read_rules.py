"""Which files the user's Read rules cover. Claude Code reads their paths as git reads a .gitignore."""

import itertools
import random
import re
import subprocess

import pytest

from channelkit.workers import user_rules
from tests.support.origin import GIT, git

PARTS = "a", "ab", "b.a", ".a"
NAMES = ["/".join(each) for depth in (1, 2, 3) for each in itertools.product(PARTS, repeat=depth)]


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_covers_what_git_would_ignore(tmp_path, seed):
    chance = random.Random(seed)
    git(tmp_path, "init", "-q", "--template=")
    for _ in range(30):
        pattern = "/".join(chance.choices([*PARTS, "*", "**", "*.a", "a*", "?b", ".*"], k=chance.randint(1, 3)))
        (tmp_path / ".gitignore").write_text(pattern)
        command = [GIT, "check-ignore", "--stdin"]
        ignored = subprocess.run(
            command, cwd=tmp_path, env={}, input="\n".join(NAMES), capture_output=True, text=True, check=False
        )
        [expression] = user_rules.unreadable([f"Read({pattern})"], "/my [code]")
        assert [name for name in NAMES if re.fullmatch(expression, f"/my [code]/{name}")] == ignored.stdout.split(), (
            pattern
        )


def test_a_rule_that_covers_thousands_of_files_still_fits_on_a_command_line(tmp_path):
    names = [f"icons/{number}.svg" for number in range(5000)]
    rules = user_rules.for_a_copy({"deny": ["Read(*.svg)"], "ask": [], "allow": []}, tmp_path / "a", tmp_path, names)
    assert rules["deny"][:2] == ["Read(*.svg)", f"Read(/{tmp_path}/icons/0.svg)"] and len(str(rules)) < 20_000
