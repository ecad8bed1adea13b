"""A prompt's transition function, by table and against a model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit.approvals.states import Actor, CloseCause, Verdict, advance
from channelkit.store.prompts import PromptRow, PromptState

ADA, BOB = Actor("chat:1", "Ada {0}"), Actor("chat:2", "Bob")
ALLOW, DENY, ANSWER = Verdict("allow", ADA), Verdict("deny", ADA), Verdict("answer", ADA, "blue")
OPEN, DECIDED, CLOSED = PromptState


def opened(kind):
    return PromptRow(1, "token", 1, "api", "abcde", kind, "Bash", "", "ls")


@pytest.mark.parametrize(
    ("kind", "happenings", "state", "outcome"),
    [
        ("permission", [ALLOW], DECIDED, "allow sent by Ada {0}"),
        ("permission", [DENY, Verdict("allow", BOB)], DECIDED, "deny sent by Ada {0}"),
        ("permission", [ANSWER], OPEN, ""),
        ("permission", [ALLOW, CloseCause.RAN], CLOSED, "allowed by Ada {0}, done"),
        ("permission", [ALLOW, CloseCause.FAILED], CLOSED, "allowed by Ada {0}, but it failed"),
        ("permission", [ALLOW, CloseCause.NOT_RUN], CLOSED, "denied or interrupted at the terminal"),
        ("permission", [ALLOW, CloseCause.SESSION_ENDED], CLOSED, "allow sent by Ada {0}"),
        ("permission", [DENY, CloseCause.NOT_RUN], CLOSED, "denied by Ada {0}"),
        ("permission", [DENY, CloseCause.RAN], CLOSED, "allowed at the terminal, before the denial by Ada {0} arrived"),
        ("permission", [CloseCause.RAN, DENY], CLOSED, "allowed at the terminal"),
        ("permission", [CloseCause.FAILED], CLOSED, "allowed at the terminal"),
        ("permission", [CloseCause.NOT_RUN, CloseCause.RAN], CLOSED, "denied or interrupted at the terminal"),
        ("permission", [CloseCause.EXPIRED, ALLOW], CLOSED, "expired with no answer; use the terminal"),
        ("plan", [CloseCause.HUB_RESTARTED], CLOSED, "closed: the hub restarted; use the terminal"),
        ("question", [ALLOW], OPEN, ""),
        ("question", [ANSWER, CloseCause.ANSWERS_SENT], CLOSED, "answered by Ada {0}: blue"),
        ("question", [ANSWER, CloseCause.RAN], CLOSED, "answered at the terminal; this answer was not used"),
        ("question", [CloseCause.NOT_RUN], CLOSED, "dismissed at the terminal"),
    ],
)
def test_transitions(kind, happenings, state, outcome):
    prompt = opened(kind)
    for happening in happenings:
        prompt = advance(prompt, happening, 10)
    assert (prompt.state, prompt.outcome) == (state, outcome)


verdicts = st.builds(Verdict, st.sampled_from(["allow", "deny", "answer"]), st.sampled_from([ADA, BOB]))


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.sampled_from(["permission", "plan", "question"]), st.lists(verdicts | st.sampled_from(CloseCause), max_size=6)
)
def test_only_the_first_fitting_verdict_counts_and_a_closed_prompt_never_changes(kind, happenings):
    prompt, winner, cause = opened(kind), None, ""
    for now, happening in enumerate(happenings, 1):
        before, prompt = prompt, advance(prompt, happening, now)
        if cause:
            assert prompt is before
        elif isinstance(happening, CloseCause):
            cause = happening
        elif not winner and (happening.word == "answer") == (kind == "question"):
            winner = happening
        assert prompt.state is (CLOSED if cause else DECIDED if winner else OPEN)
        assert (prompt.verdict, prompt.actor) == ((winner.word, winner.actor.id) if winner else ("", ""))
        assert (prompt.cause, bool(prompt.outcome)) == (cause, not prompt.is_open)
        assert prompt.closed_at == (before.closed_at or (None if prompt.is_open else now))
