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
