"""The worked examples under "Turns" in docs/reference/architecture.md, in the same order."""

import math

import pytest

from channelkit.sessions.observations import (
    BatchFinished,
    HooksMissed,
    Interrupted,
    PromptSubmitted,
    TasksReported,
    ToolStarted,
    TurnEnded,
    TurnInput,
)
from channelkit.sessions.turn import Turn, advance

FROM_A = TurnInput("e1", source="telegram:1:A", destination="telegram:A", awaited=True)
FROM_B = TurnInput("e2", source="telegram:2:B", destination="telegram:B", awaited=True)
ALERT_FOR_A = TurnInput("e3", source="webhook:ci:", destination="telegram:A", awaited=True)
TYPED = PromptSubmitted(frozenset(), typed=True, has_transcript=True)
TOOL_CALL = [ToolStarted("Bash", False), BatchFinished(False)]
TASK = frozenset(["task"])


def submitted(event):
    return PromptSubmitted(frozenset([event]), typed=False, has_transcript=True)


def forwarded(observations):
    """Returns each final text that may be forwarded, with the chat that gets it."""
    turn = Turn()
    for now, observation in enumerate(observations, start=1):
        turn = advance(turn, observation, now).turn
    return [(each.answer, next(iter(each.inputs)).destination) for each in turn.endings if each.answer]


@pytest.mark.parametrize(
    ("observations", "expected"),
    [
        pytest.param([submitted(FROM_A), *TOOL_CALL, TurnEnded("1")], [("1", "telegram:A")], id="1: one chat"),
        pytest.param(
            [submitted(FROM_A), submitted(ALERT_FOR_A), *TOOL_CALL, TurnEnded("1")],
            [("1", "telegram:A")],
            id="1: and an alert for that chat",
        ),
        pytest.param([submitted(FROM_A), TYPED, *TOOL_CALL, TurnEnded("1")], [], id="2: the user types"),
        pytest.param(
            [submitted(FROM_A), submitted(FROM_B), *TOOL_CALL, TurnEnded("1")], [], id="3: a second chat joins"
        ),
        pytest.param(
            [submitted(FROM_A), *TOOL_CALL, submitted(FROM_B), TurnEnded("1"), *TOOL_CALL, TurnEnded("2")],
            [("1", "telegram:A"), ("2", "telegram:B")],
            id="4: a second chat comes too late to join",
        ),
        pytest.param([submitted(FROM_A), TurnEnded("1", unseen=frozenset([FROM_B]))], [], id="5: no trace"),
        pytest.param(
            [
                submitted(FROM_A),
                TurnEnded("1", unseen=frozenset([FROM_B])),
                submitted(FROM_B),
            ],
            [("1", "telegram:A")],
            id="5: a late trace",
        ),
        pytest.param(
            [TYPED, TurnEnded("1"), submitted(FROM_A), TurnEnded("2", continued=True)], [], id="6: a continuation"
        ),
        pytest.param(
            [submitted(FROM_A), TurnEnded("1", tasks=TASK), TasksReported(TASK), TurnEnded("2")],
            [("1", "telegram:A"), ("2", "telegram:A")],
            id="7: a task reports next",
        ),
        pytest.param(
            [
                *(submitted(FROM_A), TurnEnded("1", tasks=TASK)),
                *(submitted(FROM_B), TurnEnded("2", tasks=TASK)),
                *(TasksReported(TASK), TurnEnded("3")),
            ],
            [("1", "telegram:A"), ("2", "telegram:B")],
            id="7: a task reports after another chat's turn",
        ),
        pytest.param([TYPED, submitted(FROM_A), TurnEnded("1")], [], id="8: Esc leaves no sign"),
        pytest.param(
            [TYPED, Interrupted(math.inf), submitted(FROM_A), TurnEnded("1")],
            [("1", "telegram:A")],
            id="8: Esc is seen",
        ),
        pytest.param([submitted(FROM_A), HooksMissed(), TurnEnded("1")], [], id="9: lost hooks"),
    ],
)
def test_a_worked_example(observations, expected):
    assert forwarded(observations) == expected
