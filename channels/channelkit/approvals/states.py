"""A prompt's life: open, then perhaps decided by an approver, then closed. Its wording follows from that."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum, auto

from channelkit.store.prompts import STATE_FIELDS, PromptRow, PromptState, Word


@dataclass(frozen=True, slots=True)
class Actor:
    id: str
    """`<bridge>:<sender>`, which its owner cannot change."""
    name: str


@dataclass(frozen=True, slots=True)
class Verdict:
    word: Word
    actor: Actor
    answer: str = ""
    rule: str = ""
    """What it also allows, for the rest of the session."""


class Cause(StrEnum):
    RAN = auto()
    FAILED = auto()
    NOT_RUN = auto()
    ANSWERS_SENT = auto()
    POST_DECIDED = auto()
    DIALOG_CLOSED = auto()
    TURN_ENDED = auto()
    SESSION_ENDED = auto()
    HOOK_GONE = auto()
    UNANSWERED = auto()
    HUB_RESTARTED = auto()
    EXPIRED = auto()
    REPLACED = auto()
    SUPERSEDED = auto()
    CROWDED_OUT = auto()


_UNDECIDED = {
    Cause.RAN: "allowed at the terminal",
    Cause.FAILED: "allowed at the terminal",
    Cause.NOT_RUN: "denied or interrupted at the terminal",
    Cause.ANSWERS_SENT: "answered",
    Cause.POST_DECIDED: "closed",
    Cause.DIALOG_CLOSED: "closed: its dialog has gone",
    Cause.REPLACED: "closed: a new card replaces this one",
    Cause.TURN_ENDED: "closed: the turn has ended",
    Cause.SESSION_ENDED: "closed: the session has ended",
    Cause.HOOK_GONE: "closed: answer at the terminal",
    Cause.UNANSWERED: "denied: nobody answered",
    Cause.HUB_RESTARTED: "closed: the hub restarted; use the terminal",
    Cause.EXPIRED: "expired with no answer; use the terminal",
    Cause.SUPERSEDED: "closed: a newer prompt has its ID",
    Cause.CROWDED_OUT: "closed: too many prompts are waiting",
}
_UNANSWERED = _UNDECIDED | {Cause.RAN: "answered at the terminal", Cause.NOT_RUN: "dismissed at the terminal"}
_GRANTED = " for this session"
_DECIDED = {
    ("allow", Cause.RAN): "allowed by {}, done",
    ("allow", Cause.FAILED): "allowed by {}, but it failed",
    ("allow", Cause.NOT_RUN): _UNDECIDED[Cause.NOT_RUN],
    ("allow", Cause.POST_DECIDED): "allowed by {}",
    ("deny", Cause.POST_DECIDED): "denied by {}",
    ("deny", Cause.RAN): "allowed at the terminal, before the denial by {} arrived",
    ("deny", Cause.FAILED): "allowed at the terminal, before the denial by {} arrived",
    ("deny", Cause.NOT_RUN): "denied by {}",
}


def advance(prompt: PromptRow, happening: Verdict | Cause, now: float) -> PromptRow:
    """Returns the very same prompt if the happening changes nothing, as with a second verdict."""
    match prompt.state, happening:
        case PromptState.OPEN, Verdict(word, actor, answer, rule) if (word == "answer") == (prompt.kind == "question"):
            outcome = f"answered by {actor.name}: {answer}" if word == "answer" else f"{word} sent by {actor.name}"
            decided = replace(prompt, verdict=word, actor=actor.id, answered_by=actor.name, closed_at=now)
            return replace(decided, state=PromptState.DECIDED, rule=rule, outcome=outcome + _GRANTED * bool(rule))
        case PromptState.OPEN | PromptState.DECIDED, Cause() as cause:
            closed = replace(prompt, state=PromptState.CLOSED, cause=cause, closed_at=prompt.closed_at or now)
            return replace(closed, outcome=_last_words(prompt, cause))
    return prompt


def undecided(prompt: PromptRow) -> PromptRow:
    """As it was opened."""
    return replace(prompt, **{each.name: each.default for each in fields(prompt) if each.name in STATE_FIELDS})  # type: ignore[arg-type]


def was_the_terminals(verdict: str, cause: str, *, through_hook: bool) -> bool:
    """Whether someone at the terminal decided the prompt, with or without a verdict from a chat that came too late."""
    if verdict == "allow":
        return cause == Cause.NOT_RUN and not through_hook
    if verdict == "deny":
        return cause in (Cause.RAN, Cause.FAILED)
    return cause in (Cause.RAN, Cause.FAILED, Cause.NOT_RUN)


def _last_words(prompt: PromptRow, cause: Cause) -> str:
    if prompt.kind == "post" and not prompt.verdict:
        return f"{_UNDECIDED[cause].partition(';')[0]}; nothing was posted"
    if not prompt.verdict or cause is Cause.REPLACED:
        return (_UNANSWERED if prompt.kind == "question" else _UNDECIDED)[cause]
    if prompt.verdict == "answer" and cause is not Cause.ANSWERS_SENT:
        return f"{_UNANSWERED[cause]}; this answer was not used"
    # Any other cause says nothing new about a verdict that was sent.
    who = prompt.answered_by + _GRANTED * bool(prompt.rule)
    if (prompt.verdict, cause, prompt.through_hook) == ("allow", Cause.NOT_RUN, True):  # Esc would have ended the hook.
        return f"allowed by {who}, then interrupted"
    return _DECIDED.get((prompt.verdict, cause), "").format(who) or prompt.outcome
