"""The rules under "How we write" in CONTRIBUTING.md that a program can check."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def sources():
    return {
        path.relative_to(ROOT).as_posix(): ast.parse(path.read_text())
        for package in ("channels/channelkit", "bridges/channelkit_bridges")
        for path in (ROOT / package).rglob("*.py")
    }


def test_every_module_says_what_it_is_for(sources):
    assert [path for path, tree in sources.items() if not ast.get_docstring(tree)] == []


def test_no_two_classes_share_a_name(sources):
    defined_in = defaultdict(list)
    for path, tree in sources.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                defined_in[node.name].append(path)
    shared = {name: sorted(paths) for name, paths in defined_in.items() if len(paths) > 1}
    # Both are released: a bridge imports the first, and a webhook provider the second.
    assert shared == {
        "Author": ["bridges/channelkit_bridges/webhook/providers/base.py", "channels/channelkit/api/messages.py"]
    }
