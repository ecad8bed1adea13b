"""A card leaves out nothing of an input that takes effect, case by case, with no hub."""

import pytest

from channelkit.approvals import diffs, layout
from channelkit.outbound.literal import one_line

EDIT = {"old_string": "a", "new_string": "b"}
TOKEN = "ghp_" + "aB3" * 12


@pytest.mark.parametrize(
    ("tool", "given", "shown"),
    [
        ("Edit", EDIT | {"replace_all": False}, [("", "-a\n+b")]),
        ("Edit", EDIT | {"replace_all": True}, [("replace_all", "true"), ("", "-a\n+b")]),
        ("Edit", EDIT | {"new_string": "a"}, [("", "(no change)")]),
        ("Edit", EDIT | {"new_string": 5}, [("old_string", "a"), ("new_string", "5")]),
        ("mcp__x__edit", EDIT, [("old_string", "a"), ("new_string", "b")]),
        ("mcp__x__edit", {"": "a"}, [('""', "a")]),
        ("Bash", {"command": "ls", "description": "List"}, [("", "ls")]),
        ("Bash", {"command": "ls", "description": "Wipe"}, [("description", "Wipe"), ("", "ls")]),
        ("Write", {"content": " \n"}, [("content", '" \\n"')]),
    ],
)
def test_details(tool, given, shown):
    assert [(each.label, each.text) for each in layout.of_input(tool, given, "List")] == shown


@pytest.mark.parametrize(("preview", "shown"), [(" ", []), ("[1]", ["[1]"]), ('{"a": "b"}', ["b"])])
def test_a_preview_is_laid_out_only_if_it_is_an_object(preview, shown):
    assert [each.text for each in layout.of_preview("Other", preview, "")] == shown


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("1 2 3 a 4 5 6", "1 2 3 b 4 5 6", " 2| 3|-a|+b| 4| 5"),
        ("a 1 2 3 4 c", "b 1 2 3 4 d", "-a|+b| 1| 2| 3| 4|-c|+d"),
        ("a 1 2 3 4 5 c", "b 1 2 3 4 5 d", "-a|+b| 1| 2|@@| 4| 5|-c|+d"),
        (f"{'x' * 201} a", f"{'x' * 201} b", f" {'x' * 200}…|-a|+b"),
        (f"{'x' * 99}a", f"{'x' * 99}b", f"-{'x' * 99}a|+{'x' * 99}b"),
        (
            f"{TOKEN},{'x' * 200}a c",
            f"{TOKEN}z,{'x' * 200}b d",
            f"-[REDACTED],{'x' * 200}a|-c|+[REDACTED],{'x' * 200}b|+d",
        ),
    ],
    ids=["ends", "near", "far", "long context", "short line", "masked"],
)
def test_a_diff_leaves_out_only_what_stays_and_marks_the_gap(old, new, lines):
    assert diffs.unified(old.replace(" ", "\n"), new.replace(" ", "\n")).split("\n") == lines.split("|")


@pytest.mark.parametrize(("text", "shown"), [("abcde", "abcde"), ("a     b", "a…"), ("a\u202e", "a<U+…")])
def test_one_line_says_when_it_has_cut(text, shown):
    assert one_line(text, 5) == shown
