"""What can be checked about examples/matrix.py without nio or a server."""

import ast

from tests.support.shared import ROOT

SOURCE = (ROOT / "examples/matrix.py").read_text()


def test_it_is_under_200_lines():
    assert len(SOURCE.splitlines()) < 200


def test_it_imports_only_the_public_api():
    nodes = list(ast.walk(ast.parse(SOURCE)))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {name for name in modules if name.startswith("channelkit")} == {"channelkit"}
