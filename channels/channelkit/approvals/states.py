"""The states of a prompt, as a pure function, and the words that its cards show in each.

A prompt is open at first. An approver's verdict makes it decided. It is closed once nothing more can be learnt about
it. A decided prompt is not closed yet, because someone at the terminal may have answered first, and only a later hook
shows that.
"""

from dataclasses import dataclass, fields, replace
from enum import StrEnum, auto

from channelkit.store.prompts import STATE_FIELDS, PromptRow, PromptState, VerdictWord


@dataclass(frozen=True, slots=True)
class Actor:
    """The approver who answered a prompt."""

    id: str
    """Their ID, as `<bridge>:<sender>`. Unlike their name, they cannot change it."""
    name: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """An approver's answer to a prompt."""

    word: VerdictWord
    actor: Actor
    answer: str = ""
    """For a question, the start of the answer, to show on the card."""
    rule: str = ""
    """What the verdict also allows for the rest of the session, if anything."""
    reason: str = ""
    """For a denial, the words that the approver gave with it, masked."""


class CloseCause(StrEnum):
    """Why a prompt is closed. The values are stored, so they must not change."""

    RAN = auto()  # The tool call ran.
    FAILED = auto()  # The tool call ran, and failed.
    NOT_RUN = auto()  # The tool call was denied or interrupted.
    ANSWERS_SENT = auto()  # All the questions of one call have been answered from a chat.
    POST_DECIDED = auto()  # An approver has decided on a public post.
    DIALOG_CLOSED = auto()  # The call is over, but it had an identical twin, so it is not known whether it ran.
    TURN_ENDED = auto()
    SESSION_ENDED = auto()
    HOOK_GONE = auto()  # The hook that would have carried the answer has timed out, or lost its connection.
    UNANSWERED = auto()  # Nobody answered a worker, which has no terminal.
    HUB_RESTARTED = auto()
    EXPIRED = auto()
    REPLACED = auto()  # A new prompt, with an up-to-date card, stands for the same request.
    SUPERSEDED = auto()  # The session has used the same ID for another request.
    CROWDED_OUT = auto()  # The session has too many prompts.
    APP_ANSWERED = auto()  # An approver has answered an app's question.
    APP_GONE = auto()  # The app has stopped waiting for the answer.
    # These close a review.
    PUSHED = auto()
    NOT_PUSHED = auto()  # The push was refused, or its destination had changed. A new review follows.
    DISCARDED = auto()
    CHANGED_AGAIN = auto()  # Claude has changed the files again, or has undone its change.
    KEPT_AS_A_PATCH = auto()  # Nobody decided before the task's copy was deleted.


_UNDECIDED = {
    CloseCause.RAN: "allowed at the terminal",
    CloseCause.FAILED: "allowed at the terminal",
    CloseCause.NOT_RUN: "denied or interrupted at the terminal",
    CloseCause.ANSWERS_SENT: "answered",
    CloseCause.POST_DECIDED: "closed",
    CloseCause.DIALOG_CLOSED: "closed: the terminal is no longer asking",
    CloseCause.REPLACED: "closed: a new card replaces this one",
    CloseCause.TURN_ENDED: "closed: the turn has ended",
    CloseCause.SESSION_ENDED: "closed: the session has ended",
    CloseCause.HOOK_GONE: "closed: answer at the terminal",
    CloseCause.UNANSWERED: "denied: nobody answered",
    CloseCause.HUB_RESTARTED: "closed: the hub restarted; use the terminal",
    CloseCause.EXPIRED: "expired with no answer; use the terminal",
    CloseCause.SUPERSEDED: "closed: a newer prompt has its ID",
    CloseCause.CROWDED_OUT: "closed: too many prompts are waiting",
    CloseCause.APP_ANSWERED: "closed",
    CloseCause.APP_GONE: "closed: the app is no longer waiting",
    CloseCause.PUSHED: "pushed",
    CloseCause.NOT_PUSHED: "not pushed",
    CloseCause.DISCARDED: "discarded at the terminal",
    CloseCause.CHANGED_AGAIN: "closed: Claude has changed the files since",
    CloseCause.KEPT_AS_A_PATCH: "closed with no answer; the change is kept as a patch",
}
"""The words for a prompt that closes with no verdict from a chat."""
_UNANSWERED = _UNDECIDED | {CloseCause.RAN: "answered at the terminal", CloseCause.NOT_RUN: "dismissed at the terminal"}
"""The same for a question, which is answered or dismissed, and not allowed or denied."""
_WITH_NO_TERMINAL = {"post": "nothing was posted", "app": "nothing was approved"}
"""For each kind of prompt that the terminal cannot answer, what follows from its closing with no verdict."""
_DECIDED = {
    ("allow", CloseCause.RAN): "allowed by {}, done",
    ("allow", CloseCause.FAILED): "allowed by {}, but it failed",
    ("allow", CloseCause.NOT_RUN): _UNDECIDED[CloseCause.NOT_RUN],
    ("allow", CloseCause.POST_DECIDED): "allowed by {}",
    ("allow", CloseCause.APP_ANSWERED): "allowed by {}",
    ("deny", CloseCause.APP_ANSWERED): "denied by {}",
    ("allow", CloseCause.PUSHED): "pushed by {}",
    ("allow", CloseCause.NOT_PUSHED): "not pushed, although {} asked; a new card says why",
    ("deny", CloseCause.POST_DECIDED): "denied by {}",
    ("deny", CloseCause.RAN): "allowed at the terminal, before the denial by {} arrived",
    ("deny", CloseCause.FAILED): "allowed at the terminal, before the denial by {} arrived",
    ("deny", CloseCause.NOT_RUN): "denied by {}",
}
"""The words for a prompt that had a verdict, by that verdict and by what then happened."""


def advance(prompt: PromptRow, happening: Verdict | CloseCause, now: float) -> PromptRow:
    """Returns the prompt after a verdict or a cause for closing.

    If that changes nothing, as with a second verdict, it returns the very same object.
    """
    match prompt.state, happening:
        # A question takes only an answer, and any other prompt takes only a yes or a no.
        case PromptState.OPEN, Verdict(word, actor, answer, rule) if (word == "answer") == (prompt.kind == "question"):
            outcome = f"answered by {actor.name}: {answer}" if word == "answer" else f"{word} sent by {actor.name}"
            if prompt.kind == "review":
                outcome = f"being pushed, as {actor.name} asked" if word == "allow" else f"discarded by {actor.name}"
            decided = replace(prompt, verdict=word, actor=actor.id, answered_by=actor.name, closed_at=now)
            decided = replace(decided, state=PromptState.DECIDED, rule=rule, reason=happening.reason)
            return replace(decided, outcome=outcome + _for_the_session(rule))
        case PromptState.OPEN | PromptState.DECIDED, CloseCause() as cause:
            closed = replace(prompt, state=PromptState.CLOSED, cause=cause, closed_at=prompt.closed_at or now)
            return replace(closed, outcome=_last_words(prompt, cause))
    return prompt


def undecided(prompt: PromptRow) -> PromptRow:
    """Returns the prompt as it was when it was opened."""
    return replace(prompt, **{each.name: each.default for each in fields(prompt) if each.name in STATE_FIELDS})  # type: ignore[arg-type]


def was_decided_at_terminal(verdict: str, cause: str, *, through_hook: bool) -> bool:
    """Returns whether someone at the terminal decided the prompt, even if a verdict from a chat came too late."""
    if verdict == "allow":
        return cause == CloseCause.NOT_RUN and not through_hook
    if verdict == "deny":
        return cause in (CloseCause.RAN, CloseCause.FAILED)
    return cause in (CloseCause.RAN, CloseCause.FAILED, CloseCause.NOT_RUN, CloseCause.DISCARDED)


def _last_words(prompt: PromptRow, cause: CloseCause) -> str:
    """Returns the words that a prompt's cards show once it is closed."""
    if prompt.kind in _WITH_NO_TERMINAL and not prompt.verdict:
        return f"{_UNDECIDED[cause].partition(';')[0]}; {_WITH_NO_TERMINAL[prompt.kind]}"
    if not prompt.verdict or cause is CloseCause.REPLACED:
        return (_UNANSWERED if prompt.kind == "question" else _UNDECIDED)[cause]
    if prompt.verdict == "answer" and cause is not CloseCause.ANSWERS_SENT:
        return f"{_UNANSWERED[cause]}; this answer was not used"
    who = prompt.answered_by + _for_the_session(prompt.rule)
    # The hook took the verdict, so nobody had pressed Esc by then. The call must have been interrupted afterwards.
    if (prompt.verdict, cause, prompt.through_hook) == ("allow", CloseCause.NOT_RUN, True):
        return f"allowed by {who}, then interrupted"
    # A cause that is not in the table says nothing new about the verdict, so the words stay as they were.
    return _DECIDED.get((prompt.verdict, cause), "").format(who) or prompt.outcome


def _for_the_session(rule: str) -> str:
    return " for this session" if rule else ""
