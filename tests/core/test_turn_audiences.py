"""Who reads each final text, in the corners of a turn: continuations, background tasks, blocked prompts and gaps."""

import pytest

from channelkit.sessions import observations as seen
from channelkit.sessions.turn import Turn, advance

# Two chats, and two alerts of different senders whose answers go to chat a.
INPUTS = {
    "a": seen.TurnInput("e1", "chat:1:a", "a", True),
    "a2": seen.TurnInput("e2", "chat:1:a", "a", True),
    "b": seen.TurnInput("e3", "chat:2:b", "b", True),
    "ci": seen.TurnInput("e4", "webhook:ci:", "a", True),
    "monitor": seen.TurnInput("e5", "webhook:monitor:", "a", True),
}
TASK = frozenset("t")
STEPS = {
    "typed": seen.PromptSubmitted(frozenset(), True, True),
    "tool": seen.ToolStarted("Bash", False),
    "subagent": seen.ToolStarted("Bash", True),
    "batch": seen.BatchFinished(False),
    "answered": seen.AnsweredAtTerminal(),
    "reply": seen.Replied("a"),
    "report": seen.TasksReported(TASK),
    "gap": seen.HooksMissed(),
    "stop": seen.TurnEnded("text"),
    "stop+task": seen.TurnEnded("text", tasks=TASK),
    "stop+unseen": seen.TurnEnded("text", tasks=TASK, unseen=frozenset([INPUTS["b"]])),
    "stop-again": seen.TurnEnded("text", continued=True),
    "stop-away": seen.TurnEnded("text", away=True),
    "fail": seen.TurnEnded("text", failure="rate_limit", tasks=TASK),
    "fail-away": seen.TurnEnded("text", failure="rate_limit", away=True),
    "stopped": seen.TurnEnded("text", stopped_by="Ada", tasks=TASK),
}


def observation(word, turn, now):
    kind, _, name = word.rpartition(":")
    named = frozenset([INPUTS[name]] if name in INPUTS else [])
    if kind in ("read", "reread"):
        return seen.InputsRead({each.tag: now for each in named}, named if kind == "read" else frozenset())
    if kind == "blocked":
        return seen.PromptBlocked(frozenset(each.tag for each in named), now)
    dated = {
        "esc": seen.Interrupted(now),
        "go-on": seen.TurnContinued(now),
        "dismissed": seen.DialogDismissed(turn.began_at, timed_out=False),
        "forwarded": seen.FinalTextQueued(turn.last_ended_began_at, "a"),
    }
    return seen.PromptSubmitted(named, False, True) if named else dated.get(word) or STEPS[word]


def readers(story):
    """For each ending: the chats that are owed a word, `!` if they get the text, `~` if a has had a reply, and away."""
    turn = Turn()
    for now, word in enumerate(story.split(), 1):
        turn = advance(turn, observation(word, turn, now), now).turn
    return " ".join(
        "".join(sorted({each.destination for each in ending.inputs}))
        + "!" * bool(ending.answer)
        + "~" * bool(ending.replied_in)
        + "(away)" * ending.for_away
        + "!" * bool(ending.private_text)
        for ending in turn.endings
    )


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("a fail-away", "a(away)"),
        ("a stop-away", "a!"),
        ("a stopped", "a"),
        ("stop-away forwarded", "~(away)!"),
        ("typed stop", ""),
        ("typed stop-away", "(away)!"),
        ("a answered stop", "a"),
        ("a2 tool stop-again", "a"),
        ("ci gap stop-again", "a"),
        ("ci stop+unseen stop-again", "a a"),
        ("ci subagent stop-again", ""),
        ("a fail report stop", "a"),
        ("a reply fail stop-again", "a~ a"),
        ("a reply read:a stop-again", "a~"),
        ("a stop typed stop-again", "a! a"),
        ("a stop+task dismissed stop-again", "a! a!"),
        ("a stop+task stop forwarded", "a!"),
        ("a stop+unseen report stop", "a"),
        ("a subagent batch stop", "a!"),
        ("b fail-away gap stop-away", "b(away) (away)!"),
        ("ci subagent report stop", "a!"),
        ("go-on blocked: a stop", ""),
        ("a a read:a stop stop-away", "a! (away)!"),
        ("a b stop-again fail stop-again", "ab"),
        ("a b typed blocked:a stop", ""),
        ("a ci batch blocked:a stop-again", "a"),
        ("a ci esc batch stop", "a!"),
        ("a go-on stop stop+task stop", "a!"),
        ("a reply ci batch stop-again", "a"),
        ("a stop-away esc report stop-away", "a! a!"),
        ("a typed stop go-on stop-away", "a (away)!"),
        ("a2 a gap stop stop", "a a"),
        ("ci b fail blocked:b stop", "a"),
        ("ci stop report report stop-again", "a! a!"),
        ("ci subagent report dismissed stop", "a!"),
        ("gap stop+task stop+task ci stop", "a!"),
        ("monitor stop-away a report stop-away", "a! a(away)!"),
        ("tool stop-again b report stop", "b"),
        ("typed go-on a stop stop", "a"),
        ("a ci go-on stop+task stopped stop-again", "a a"),
        ("a dismissed fail-away batch a stop", "(away) a!"),
        ("a go-on fail report stop+task stop", "a"),
        ("ci monitor batch stop+task report stop", "a! a!"),
        ("ci report stop+task a2 blocked: stop", "a"),
        ("ci stop+task monitor stop+task report stop", "a! a!"),
        ("typed stop+task a stop+task report stop", "a!"),
        ("typed subagent blocked: a gap stop-again", ""),
        ("tool typed stop report ci stop stop", "a"),
        ("a b stop reread:b read:a stop", "a! ab"),
        ("b stop+task a tool report stop", "b! a"),
        ("a stop+task b blocked:b report stop", "a! a!"),
        ("ci stop+task go-on read:a report report stop", "a! a!"),
        ("stop-away go-on dismissed ci stop-again", "(away)!"),
        ("b monitor esc stop+task read:b report stop", "a!"),
        ("a stop-again a batch go-on b stop-again stop", "a b!"),
    ],
)
def test_readers(story, expected):
    assert readers(story) == expected
