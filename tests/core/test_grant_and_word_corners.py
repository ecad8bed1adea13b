"""Corners of which rules a card offers, and of what a typed answer means."""

import pytest

from channelkit.approvals import grants, words
from tests.support.steps import suggesting


@pytest.mark.parametrize(
    "rule",
    [
        *("make a; sh", "make a && sh", "make a | sh", "make `sh`", "make $TARGET", "make ${TARGET}"),
        *("python3.11", "/usr/bin/python3 -c x", "node.exe -e x", "python /proc/self/fd/0", "python -m pdb a.py"),
        *("yarn node", "uv run python -c x"),
    ],
)
def test_a_command_that_could_run_unseen_code_is_not_offered(rule):
    assert grants.offered("Bash", suggesting(rule)) is None


@pytest.mark.parametrize("rule", ["DEBUG=1 make test", "uv run python -m pytest -q"])
def test_an_exact_command_is_offered_behind_a_variable_or_a_runner(rule):
    assert grants.offered("Bash", suggesting(rule)).wording == f"Bash({rule})"


def test_a_rule_for_every_host_is_not_offered():
    assert grants.offered("WebFetch", suggesting("domain:*", tool="WebFetch")) is None


def test_the_card_names_every_rule_that_a_tap_would_add():
    [first], [second] = suggesting("make a", "make b"), suggesting("make c")
    grant = grants.offered("Bash", [first, {"type": "addDirectories", "directories": ["/"]}, second])
    assert grant.wording == "Bash(make a), Bash(make b), Bash(make c)"
    assert grant.updates == [each | {"destination": "session"} for each in (first, second)]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("“yes abcde@api”.", ("allow", "abcde", "api", "")),
        ("No. Abcde is fine", ("unclear", "abcde", "", "is fine")),
        ("no abcde@api ?", ("unclear", "abcde", "api", "?")),
    ],
)
def test_a_typed_answer_keeps_its_id_its_session_and_its_words(text, answer):
    assert words.typed(text) == answer


def test_any_word_of_five_letters_may_be_an_id_even_with_an_invisible_character_in_it():
    assert words.ids_in("OK, Ab\u200bcde or fghij, not abcdef") == {"abcde", "fghij"}
