"""A session's turn, as a pure function of what has been observed. It decides who may read Claude's final text.

Hooks do not show every boundary of a turn. Wherever there is doubt, the turn is private or has both audiences.
"""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import NamedTuple

# Esc may leave no sign, so a turn that has been silent this long no longer counts as running.
SILENT_S = 600


class Phase(StrEnum):
    IDLE = auto()
    RUNNING = auto()
    UNSURE = auto()
    """It may have ended, or another may have begun, and nothing has shown which."""


class Input(NamedTuple):
    """A pushed tag: who sent it, where its answer goes, and whether anyone waits there."""

    tag: str
    source: str
    destination: str
    awaited: bool


Inputs = frozenset[Input]


@dataclass(frozen=True)
class Ending:
    """A turn that is over, and whose audience has yet to hear of it."""

    began_at: float
    inputs: Inputs
    unseen: Inputs
    """Pushes that may have joined it, since the transcript is written late."""
    replied_in: frozenset[str]
    spoke: bool
    text: str
    """Its final text, unless the turn was private or cut short."""
    failure: str
    stopped_by: str

    @property
    def answer(self) -> str:
        return self.text if len({each.destination for each in self.inputs | self.unseen}) == 1 else ""


@dataclass(frozen=True)
class Turn:
    """The running turn or else the last one, and what waits behind it. Only compared fields are worth a save."""

    phase: Phase = Phase.IDLE
    began_at: float = 0
    inputs: Inputs = frozenset()
    private: bool = False
    """It holds something typed at the terminal, or may do."""
    replied_in: frozenset[str] = frozenset()
    active_at: float = field(default=0, compare=False)
    tools: dict[str, int] = field(default_factory=dict, compare=False)
    queued: Inputs = frozenset()
    """These join the turn at its next tool call, or else start one that no hook announces."""
    typed_in_queue: bool = False
    submitted_at: float = 0
    stop_asked_by: str = ""
    dismissed: bool = False
    """A dialog seemed to end the turn. If its call finishes after all, the hook had only timed out."""
    last_ended_began_at: float = 0
    """A push from before then has sat through a whole turn unseen, and so was dropped."""
    ended_at: float = 0
    endings: tuple[Ending, ...] = ()

    def is_running(self, now: float) -> bool:
        return self.phase is Phase.RUNNING and now - self.active_at < SILENT_S


class Submitted(NamedTuple):
    """The client says so when it queues a prompt, which may be long before Claude reads it."""

    inputs: Inputs
    typed: bool
    has_transcript: bool


class Entered(NamedTuple):
    """The transcript or a tool shows these in Claude's context. `fresh` are those that had not been seen before."""

    read_at: dict[str, float]
    """By tag, for those that came as a prompt. Infinite if the transcript does not say."""
    fresh: Inputs


class ToolStarted(NamedTuple):
    name: str
    of_subagent: bool


class ToolFinished: ...


class BatchFinished(NamedTuple):
    """Every call of one response has run or been denied. A No at the terminal may have come with a comment."""

    denied_at_terminal: bool


class Replied(NamedTuple):
    destination: str


class StopAsked(NamedTuple):
    by: str


class DialogDismissed(NamedTuple):
    """The client cancelled a held hook: on Esc or No, with no `Stop` to follow, or on a timeout, and then goes on."""

    began_at: float
    timed_out: bool


class Escaped(NamedTuple):
    at: float


class Ended(NamedTuple):
    text: str = ""
    failure: str = ""
    stopped_by: str = ""
    unseen: Inputs = frozenset()
    continued: bool = False
    """Another hook made the turn go on after an earlier `Stop`, so what came before that is in this text too."""


class Concluded(NamedTuple):
    began_at: float


class Gap:
    """Some hooks have gone unobserved."""


Observation = (
    Submitted | Entered | ToolStarted | ToolFinished | BatchFinished | Replied | StopAsked
    | DialogDismissed | Escaped | Ended | Concluded | Gap
)  # fmt: skip


class Step(NamedTuple):
    turn: Turn
    seen: Inputs = frozenset()
    """The effect: these are now known to have been read."""


def advance(turn: Turn, observed: Observation, now: float) -> Step:  # noqa: C901
    idle = turn.phase is Phase.IDLE
    match observed:
        case Submitted():
            return _submit(turn, observed, now)
        case Entered():
            turn = _enter(turn, observed, now)
        # A subagent works on in the background, between turns.
        case ToolStarted(name, of_subagent) if not of_subagent or turn.is_running(now):
            turn, seen = _active(turn, now)
            tools = turn.tools | {name: turn.tools.get(name, 0) + 1}
            return Step(replace(turn, tools=tools, dismissed=turn.dismissed and of_subagent), seen)
        case ToolFinished() if turn.phase is Phase.RUNNING:
            turn = replace(turn, active_at=now)
        case BatchFinished() if turn.dismissed:
            return _read(replace(turn, phase=Phase.UNSURE, private=True, dismissed=False), turn.queued)
        case BatchFinished(denied) if not idle:
            return _read(replace(turn, private=turn.private or denied, typed_in_queue=False), turn.queued)
        case Replied(destination) if not idle:
            turn = replace(turn, replied_in=turn.replied_in | {destination})
        case StopAsked(by) if not idle:
            turn = replace(turn, stop_asked_by=by)
        case DialogDismissed(began_at, timed_out) if not idle and began_at == turn.began_at:
            turn = replace(turn, phase=Phase.UNSURE if timed_out else Phase.IDLE, private=True, dismissed=True)
        # If anything came after the Esc, another turn has begun, and it counts as a part of this one.
        case Escaped(at) if at > max(turn.active_at, turn.submitted_at):
            turn = replace(turn, phase=Phase.IDLE)
        case Ended() if not (observed.continued and idle):
            return _end(turn, observed, now)
        case Concluded(began_at):
            turn = replace(turn, endings=tuple(each for each in turn.endings if each.began_at != began_at))
        case Gap():
            turn = _begin(turn, now, private=True) if idle else turn
            turn = replace(turn, phase=Phase.UNSURE, private=True, typed_in_queue=True, submitted_at=now)
    return Step(turn)


def _begin(turn: Turn, now: float, *, private: bool) -> Turn:
    fresh = replace(turn, inputs=frozenset(), replied_in=frozenset(), tools={}, typed_in_queue=False)
    return replace(fresh, phase=Phase.RUNNING, began_at=now, active_at=now, private=private)


def _begin_unannounced(turn: Turn, now: float) -> Turn:
    """A turn that nothing in the queue explains counts as typed."""
    return _begin(turn, now, private=turn.typed_in_queue or not turn.queued)


def _active(turn: Turn, now: float) -> Step:
    if turn.phase is Phase.IDLE:
        return _read(_begin_unannounced(turn, now), turn.queued)
    return Step(replace(turn, phase=Phase.RUNNING, active_at=now))


def _read(turn: Turn, inputs: Inputs) -> Step:
    return Step(replace(turn, inputs=turn.inputs | inputs, queued=turn.queued - inputs), inputs)


def _rule_out(turn: Turn, tags: set[str]) -> Turn:
    """These have proved to come after the turns that have ended."""
    doubts = (frozenset(each for each in ending.unseen if each.tag not in tags) for ending in turn.endings)
    return replace(turn, endings=tuple(replace(e, unseen=left) for e, left in zip(turn.endings, doubts, strict=True)))


def _enter(turn: Turn, entered: Entered, now: float) -> Turn:
    # After an Esc that left no sign, what looked queued may in fact have been read by the turn that has just ended.
    later = {tag for tag, moment in entered.read_at.items() if moment >= turn.ended_at}
    waiting = frozenset(each for each in turn.queued if each.tag not in entered.read_at)
    dequeued = frozenset(each for each in turn.queued if each.tag in later)
    if turn.phase is Phase.IDLE and not dequeued:
        return replace(turn, queued=waiting)
    turn = _begin_unannounced(turn, now) if turn.phase is Phase.IDLE else turn
    dated = {tag for tag in later if entered.read_at[tag] < math.inf}
    turn = _rule_out(turn, dated | {each.tag for each in dequeued})
    return replace(turn, inputs=turn.inputs | entered.fresh | dequeued, queued=waiting)


def _submit(turn: Turn, prompt: Submitted, now: float) -> Step:
    turn = _rule_out(replace(turn, submitted_at=now), {each.tag for each in prompt.inputs})
    if prompt.typed or turn.phase is Phase.IDLE:
        turn = replace(turn, stop_asked_by="")
    if turn.phase is Phase.IDLE and not (turn.queued or turn.typed_in_queue):
        return _read(_begin(turn, now, private=prompt.typed), prompt.inputs)
    if turn.phase is Phase.IDLE:  # What was queued has most likely started a turn already.
        turn = replace(_begin_unannounced(turn, now), inputs=turn.queued, queued=frozenset())
    # With no transcript, nothing will show which turn reads it, so it counts for this one and the next.
    seen = frozenset() if prompt.has_transcript else prompt.inputs
    turn = replace(turn, inputs=turn.inputs | seen, queued=turn.queued | prompt.inputs)
    return Step(replace(turn, private=True, typed_in_queue=True) if prompt.typed else turn, seen)


def _end(turn: Turn, end: Ended, now: float) -> Step:
    turn, seen = _active(turn, now)
    spoke, endings = bool(end.text.strip()), turn.endings
    if any(each.awaited for each in turn.inputs):
        text = end.text if spoke and not (turn.private or end.continued or end.failure or end.stopped_by) else ""
        unseen = end.unseen - turn.inputs if text else frozenset()
        endings += (
            Ending(turn.began_at, turn.inputs, unseen, turn.replied_in, spoke, text, end.failure, end.stopped_by),
        )
    # Parallel calls of a stopped turn must be denied too.
    turn = replace(turn, phase=Phase.IDLE, stop_asked_by=end.stopped_by, last_ended_began_at=turn.began_at)
    return Step(replace(turn, ended_at=now, endings=endings, dismissed=False), seen)
