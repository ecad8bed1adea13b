"""A hook's call belongs to a prompt only if the preview shows that very call."""

import json
from dataclasses import replace

import pytest

from channelkit import masking
from channelkit.approvals import pairing
from channelkit.store.calls import CallRow
from channelkit.store.prompts import PromptRow
from tests.support.steps import preview_of

LS, FILLER, TOKEN = {"command": "ls"}, "x " * 2000, "ghp_" + "aB3" * 12


def call_of(tool_input, seq=1):
    return CallRow(seq, 1, "Bash", "", pairing.outline(tool_input), of_subagent=False)


def prompt_of(shown, token="t"):
    return PromptRow(1, token, 1, "api", "abcde", "permission", "Bash", "", preview_of(shown))


@pytest.mark.parametrize(
    ("given", "shown", "fits"),
    [
        (LS, LS, True),
        (LS, {"command": "ls -l"}, False),
        (LS, {"other": "pwd"}, False),
        (LS, LS | {"dangerouslyDisableSandbox": True}, False),
        (LS | {"cwd": "/a"}, LS | {"cwd": "/b"}, False),
        (LS | {"cwd": "/a"}, LS, False),
        ({"old": "a", "new": "b"}, {"old": "b", "new": "a"}, False),
        (LS | {"description": "List"}, LS, True),
        (LS | {"description": "List"}, LS | {"description": "Wipe"}, False),
        (LS | {"timeout": 1}, LS, True),
        (LS | {"timeout": 1}, LS | {"timeout": 1}, True),
        (LS | {"timeout": 1}, LS | {"timeout": 10}, False),
        ({"paths": ["a"], "all": True}, {"paths": ["a"], "all": True}, True),
        ({"command": f"a {FILLER} 1 {FILLER} z"}, {"command": f"a {FILLER} 2 {FILLER} z"}, True),
        ({"command": f"a {FILLER} z"}, {"command": f"b {FILLER} z"}, False),
        ({"command": f"a {FILLER} z"}, {"command": f"a {FILLER} y"}, False),
        ({"command": f"a {FILLER} z"}, {"command": f"a {FILLER}"[:1000]}, False),
        ({"command": f"a {'x ' * 700}1{' x' * 200}"}, {"command": f"a {'x ' * 700}2{' x' * 200}"}, False),
        ({"command": f"login {'k' * 16}"}, {"command": "login [REDACTED]"}, True),
        ({"command": f"rm {'k' * 16}"}, {"command": f"rm {'j' * 16}"}, False),
    ],
)
def test_what_a_preview_shows(given, shown, fits):
    assert pairing.shows(prompt_of(shown), call_of(given)) is fits


@pytest.mark.parametrize("difference", [{"kind": "post"}, {"tool_name": "Write"}])
def test_the_prompt_of_another_kind_or_tool_does_not_show_it(difference):
    assert not pairing.shows(replace(prompt_of(LS), **difference), call_of(LS))


def test_a_call_whose_input_was_not_kept_is_shown_by_nothing():
    assert not pairing.shows(prompt_of(LS), replace(call_of(LS), strings=""))


@pytest.mark.parametrize(("calls", "prompts", "pairs"), [(1, 1, 1), (2, 1, 0), (1, 2, 0), (2, 2, 0)])
def test_a_call_or_a_prompt_with_a_twin_is_not_paired(calls, prompts, pairs):
    given = [call_of(LS, seq) for seq in range(calls)], [prompt_of(LS, str(token)) for token in range(prompts)]
    assert len(pairing.certain_pairs(*given, pairing.shows)) == pairs


def test_only_a_plan_is_the_same_call_after_an_edit():
    same = [len({pairing.fingerprint(tool, {"plan": e}) for e in "ab"}) == 1 for tool in ("ExitPlanMode", "Bash")]
    assert same == [True, False]


def test_a_secret_is_masked_at_any_depth_and_no_field_is_lost():
    given = {"headers": [{"key": TOKEN}, 5], TOKEN: 1, TOKEN + "z": 2, "url": f"https://{TOKEN}@host/a"}
    assert json.dumps(masking.masked_value(given)).replace(masking.MASK, "*") == (
        '{"headers": [{"key": "*"}, 5], "*": 1, "* (3)": 2, "url": "https://*@host/a"}'
    )


@pytest.mark.parametrize("command", ["rm /srv/{}", "rm {}/a", "ssh me@{}", "scp a /{}@b", "curl https://{}/a"])
def test_a_mask_never_hides_a_path_or_a_host(command):
    assert masking.masked(command.format(TOKEN)) == command.format(TOKEN)
