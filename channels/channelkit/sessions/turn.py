"""A session's turn, as a pure function of what has been observed. It decides who may read Claude's final text.

Hooks do not show every boundary of a turn. Wherever there is doubt, the turn is private or has both audiences.
"""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import NamedTuple

from channelkit.sessions.observations import (
    AnsweredAtTerminal,
    BatchFinished,
    Blocked,
    Concluded,
    Continued,
    DialogDismissed,
    Ended,
    Entered,
    Escaped,
    Forwarded,
    Gap,
    Inputs,
    Observation,
    PromptsOpen,
    Pushed,
    Replied,
    Slept,
    StillBusy,
    StopAsked,
    Submitted,
    TasksReported,
    TerminalAsks,
    ToolFinished,
    ToolStarted,
)

# Esc may leave no sign, so a turn that has been silent this long no longer counts as running.
SILENT_S = 600
# How long a turn that is due may take to show itself.
EXPECTED_S = 5
MOST_TASKS = 200


class Phase(StrEnum):
    IDLE = auto()
    RUNNING = auto()
    UNSURE = auto()
    """It may have ended, or another may have begun, and nothing has shown which."""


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
    for_away: bool = False
    """It was private or has failed, in away mode."""
    private_text: str = ""

    @property
    def answer(self) -> str:
        return self.text if len(_destinations(self.inputs | self.unseen)) == 1 else ""


@dataclass(frozen=True)
class Aftermath:
    """What the last `Stop` left for a continuation or a background task to follow up."""

    inputs: Inputs = frozenset()
    private: bool = True
    tasks: tuple[str, ...] = ()
    """Those that were running."""
    foreign_tasks: tuple[str, ...] = ()
    """Those that another audience started, or may have."""
    is_current: bool = True
    """False once a turn has ended with no `Stop`: it had its own audience, and may have started tasks."""


@dataclass(frozen=True)
class Turn:
    """The running turn or else the last one, and what waits behind it. Only compared fields are worth a save."""

    phase: Phase = Phase.IDLE
    began_at: float = 0
    inputs: Inputs = frozenset()
    opening: Inputs = frozenset()
    """Those of `inputs` that Claude is not yet known to have read: a hook may block them, or keep them waiting."""
    private: bool = False
    """It holds something typed at the terminal, or may do."""
    unexplained: bool = False
    """It began with no prompt that we know of. That counts as typed, unless it proves to be a continuation."""
    resumed: bool = False
    replied_in: frozenset[str] = frozenset()
    """The chats that Claude has written to, and the tags of the alerts that it has replied to."""
    active_at: float = field(default=0, compare=False)
    acted_at: float = field(default=0, compare=False)
    """Of those signs of life, the last that was Claude's own. A background task gives the others after an Esc too."""
    expected_until: float = field(default=0, compare=False)
    tools: dict[str, int] = field(default_factory=dict, compare=False)
    queued: Inputs = frozenset()
    """These join the turn at its next tool call, or else start one that no hook announces."""
    typed_in_queue: bool = False
    submitted_at: float = 0
    stop_asked_by: str = ""
    dismissed: bool = False
    """A dialog seemed to end the turn. If its call finishes after all, the hook had only timed out."""
    has_open_prompt: bool = False
    terminal_asks: str = ""
    """What a dialog that no card can show is waiting for, such as an MCP server's question."""
    last_ended_began_at: float = 0
    """A push from before then has sat through a whole turn unseen, and so was dropped."""
    ended_at: float = 0
    continuable_from: float = 0
    """Feedback from then on is about the last `Stop`. Hooks run side by side, so it may be older than `ended_at`."""
    before: Aftermath = Aftermath()
    endings: tuple[Ending, ...] = ()

    @property
    def busy_until(self) -> float:
        """Unless more is observed. A push before then would arrive in mid-turn."""
        return max(self.expected_until, self.running_until)

    @property
    def running_until(self) -> float:
        """When it will have been silent for too long. A turn that waits for a person is not silent."""
        if self.phase is not Phase.RUNNING:
            return 0
        return math.inf if self.has_open_prompt or self.terminal_asks else self.active_at + SILENT_S

    @property
    def tags_in_hand(self) -> set[str]:
        """The tags of the events that it, or an ending that has yet to be dealt with, may still answer."""
        running = () if self.phase is Phase.IDLE else self.inputs | self.queued
        return {each.tag for inputs in (running, *(ending.inputs for ending in self.endings)) for each in inputs}

    @property
    def is_the_terminals(self) -> bool:
        return self.private or self.unexplained

    @property
    def has_one_audience(self) -> bool:
        """So far, and so its final text would go there."""
        return not self.is_the_terminals and len(_destinations(self.inputs)) == 1

    @property
    def alerts_in_hand(self) -> set[str]:
        """The tags of those that it has read and not finished with. A task's late result does not reopen one."""
        read = () if self.phase is Phase.IDLE else self.inputs - self.opening
        return {each.tag for each in read if each.is_alert and (self.resumed or not each.again)}

    def is_running(self, now: float) -> bool:
        return now < self.running_until


class Step(NamedTuple):
    turn: Turn
    seen: Inputs = frozenset()
    """The effect: these are now known to have been read."""


def advance(turn: Turn, observed: Observation, now: float) -> Step:  # noqa: C901
    idle = turn.phase is Phase.IDLE
    match observed:
        case Pushed(within_s):
            turn = replace(turn, expected_until=now + within_s)
        case Submitted():
            return _submit(turn, observed, now)
        case TasksReported(ids):
            reported, seen = _submit(turn, _as_prompt(turn, ids), now)
            return Step(reported if idle else replace(reported, stop_asked_by=turn.stop_asked_by), seen)
        case Entered():
            turn = _enter(turn, observed, now)
        case Blocked():
            turn = _block(turn, observed)
        # A subagent works on in the background, between turns.
        case ToolStarted(name, of_subagent) if not of_subagent or turn.is_running(now):
            turn, seen = Step(replace(turn, active_at=now)) if of_subagent else _active(turn, now)
            tools = turn.tools | {name: turn.tools.get(name, 0) + 1}
            return Step(replace(turn, tools=tools, dismissed=turn.dismissed and of_subagent), seen)
        case ToolFinished() if turn.phase is Phase.RUNNING:
            turn = replace(turn, active_at=now)
        case PromptsOpen(any_is_open) if any_is_open != turn.has_open_prompt:
            turn = replace(turn, has_open_prompt=any_is_open, active_at=now)
        case TerminalAsks(what) if what != turn.terminal_asks and (turn.phase is Phase.RUNNING or not what):
            turn = replace(turn, terminal_asks=what, active_at=now)
        case Slept(for_s):
            turn = replace(turn, active_at=min(turn.active_at + for_s, now))
        case StillBusy(waits) if turn.phase is Phase.RUNNING and (waits or not _may_have_tasks(turn.before)):
            turn = replace(turn, active_at=now)
        case BatchFinished() if turn.dismissed:
            return _read(replace(turn, phase=Phase.UNSURE, private=True, dismissed=False), turn.queued)
        case BatchFinished(denied) if not idle:
            return _read(replace(turn, private=turn.private or denied, typed_in_queue=False), turn.queued)
        case AnsweredAtTerminal() if not idle:
            turn = replace(turn, private=True)
        case Replied(to) if not idle:
            turn = replace(turn, replied_in=turn.replied_in | {to})
        case StopAsked(by) if not idle:
            turn = replace(turn, stop_asked_by=by)
        case DialogDismissed(began_at, timed_out) if not idle and began_at == turn.began_at:
            turn = replace(_abandon(turn), phase=_after_dismissal(turn, timed_out), private=True, dismissed=True)
        # If anything came after the Esc, another turn has begun, and it counts as a part of this one.
        case Escaped(at) if not idle and at > max(turn.acted_at, turn.submitted_at):
            turn = _abandon(turn)
        case Continued(at) if at >= turn.continuable_from:
            turn = _resume(turn, now)
        case Ended():
            feedback_is_late = observed.continued and not turn.resumed
            turn, seen = _end(_resume(turn, now) if observed.continued else turn, observed, now)
            return Step(replace(turn, continuable_from=now if feedback_is_late else turn.began_at), seen)
        case Forwarded(began_at, to):
            done = (replace(e, replied_in=e.replied_in | {to}) if e.began_at == began_at else e for e in turn.endings)
            turn = replace(turn, endings=tuple(done))
        case Concluded(began_at):
            turn = replace(turn, endings=tuple(each for each in turn.endings if each.began_at != began_at))
        case Gap():
            turn = _abandon(_begin(turn, now, private=True) if idle else turn)
            turn = replace(turn, phase=Phase.UNSURE, private=True, typed_in_queue=True, submitted_at=now)
    return Step(turn)


def take_back(turn: Turn, observed: Replied | Forwarded, began_at: float) -> Turn:
    """The answer was never stored, so it will not be sent. Its turn began at that time, and may have ended since."""
    unsent = {observed.to if isinstance(observed, Replied) else observed.destination}
    endings = (replace(e, replied_in=e.replied_in - unsent) if e.began_at == began_at else e for e in turn.endings)
    replied_in = turn.replied_in - unsent if turn.began_at == began_at else turn.replied_in
    return replace(turn, replied_in=replied_in, endings=tuple(endings))


def _destinations(inputs: Inputs) -> set[str]:
    return {each.destination for each in inputs}


def _readers(inputs: Inputs) -> set[str]:
    """An alert's sender reads its answer too."""
    return _destinations(inputs) | {each.source for each in inputs if each.is_alert}


def _after_dismissal(turn: Turn, timed_out: bool) -> Phase:
    """A hook that times out leaves its dialog open, and the card with it."""
    if not timed_out:
        return Phase.IDLE
    return Phase.RUNNING if turn.has_open_prompt else Phase.UNSURE


def _may_have_tasks(before: Aftermath) -> bool:
    return bool(before.tasks) or not before.is_current


def _begin(turn: Turn, now: float, *, private: bool) -> Turn:
    fresh = replace(turn, inputs=frozenset(), replied_in=frozenset(), tools={}, typed_in_queue=False)
    fresh = replace(fresh, opening=frozenset(), unexplained=False, resumed=False, expected_until=0)
    fresh = replace(fresh, has_open_prompt=False, terminal_asks="")
    return replace(fresh, phase=Phase.RUNNING, began_at=now, active_at=now, acted_at=now, private=private)


def _begin_unannounced(turn: Turn, now: float) -> Turn:
    return replace(_begin(turn, now, private=turn.typed_in_queue), unexplained=not turn.queued)


def _abandon(turn: Turn) -> Turn:
    return replace(turn, phase=Phase.IDLE, opening=frozenset(), before=replace(turn.before, is_current=False))


def _active(turn: Turn, now: float) -> Step:
    if turn.phase is Phase.IDLE:
        return _read(_begin_unannounced(turn, now), turn.queued)
    return Step(replace(turn, phase=Phase.RUNNING, active_at=now, acted_at=now, opening=frozenset()), turn.opening)


def _read(turn: Turn, inputs: Inputs) -> Step:
    return Step(replace(_with(turn, inputs), queued=turn.queued - inputs), inputs)


def _with(turn: Turn, inputs: Inputs) -> Turn:
    """An earlier reply answers none of them."""
    return replace(turn, inputs=turn.inputs | inputs, replied_in=turn.replied_in - _destinations(inputs - turn.inputs))


def _resume(turn: Turn, now: float) -> Turn:
    """What has looked like the next turn since the last `Stop`, if anything has, is still the same one."""
    if turn.resumed:
        return turn
    if turn.phase is Phase.IDLE:
        turn = replace(_begin(turn, now, private=turn.typed_in_queue), typed_in_queue=turn.typed_in_queue)
    before = turn.before
    return replace(
        turn,
        inputs=turn.inputs - turn.opening | before.inputs,
        opening=frozenset(),
        queued=turn.queued | turn.opening,
        typed_in_queue=turn.typed_in_queue or turn.private,
        private=turn.private or before.private or not before.is_current,
        unexplained=False,
        resumed=True,
    )


def _as_prompt(turn: Turn, tasks: frozenset[str]) -> Submitted:
    """A task's result is for the audience that started it, if no other has come between. Otherwise it is private."""
    before, idle = turn.before, turn.phase is Phase.IDLE
    started_earlier = idle or not turn.tools or not tasks.isdisjoint(before.tasks)
    same_audience = not before.private and (idle or _readers(turn.inputs) == _readers(before.inputs))
    if not before.is_current or not tasks.isdisjoint(before.foreign_tasks) or (started_earlier and not same_audience):
        return Submitted(frozenset(), typed=True, has_transcript=True)
    private = not idle and turn.is_the_terminals
    return Submitted(before.inputs if idle else _again(turn.inputs), private, has_transcript=True)


def _again(inputs: Inputs) -> Inputs:
    return frozenset(each._replace(again=True) for each in inputs)


def _rule_out(turn: Turn, tags: set[str]) -> Turn:
    """These have proved to come after the turns that have ended."""
    doubts = (frozenset(each for each in ending.unseen if each.tag not in tags) for ending in turn.endings)
    return replace(turn, endings=tuple(replace(e, unseen=left) for e, left in zip(turn.endings, doubts, strict=True)))


def _without(inputs: Inputs, tags: frozenset[str]) -> Inputs:
    return frozenset(each for each in inputs if each.tag not in tags)


def _enter(turn: Turn, entered: Entered, now: float) -> Turn:
    # After an Esc that left no sign, what looked queued may in fact have been read by the turn that has just ended.
    later = {tag for tag, moment in entered.read_at.items() if moment >= turn.ended_at}
    waiting = _without(turn.queued, read := frozenset(entered.read_at))
    dequeued = frozenset(each for each in turn.queued if each.tag in later)
    if turn.phase is Phase.IDLE and not dequeued:
        return replace(turn, queued=waiting)
    turn = _begin_unannounced(turn, now) if turn.phase is Phase.IDLE else turn
    dated = {tag for tag in later if entered.read_at[tag] < math.inf}
    turn = _rule_out(turn, dated | {each.tag for each in dequeued})
    opening = _without(turn.opening, read) - entered.fresh
    return replace(_with(turn, entered.fresh | dequeued), opening=opening, queued=waiting)


def _block(turn: Turn, blocked: Blocked) -> Turn:
    began_it = any(each.tag in blocked.tags for each in turn.opening) or (not blocked.tags and not turn.inputs)
    turn = _rule_out(replace(turn, queued=_without(turn.queued, blocked.tags)), set(blocked.tags))
    if not began_it or turn.phase is not Phase.RUNNING or turn.tools or turn.resumed or blocked.at < turn.began_at:
        return turn
    turn = replace(turn, inputs=_without(turn.inputs, blocked.tags), opening=_without(turn.opening, blocked.tags))
    return turn if turn.inputs or turn.typed_in_queue or turn.unexplained else replace(turn, phase=Phase.IDLE)


def _submit(turn: Turn, prompt: Submitted, now: float) -> Step:
    arrived = {each.tag for each in prompt.inputs if not each.again}
    turn = _rule_out(replace(turn, submitted_at=now, expected_until=0), arrived)
    if prompt.typed or turn.phase is Phase.IDLE:
        turn = replace(turn, stop_asked_by="")
    if turn.phase is Phase.IDLE and not (turn.queued or turn.typed_in_queue):
        return Step(replace(_begin(turn, now, private=prompt.typed), inputs=prompt.inputs, opening=prompt.inputs))
    if turn.phase is Phase.IDLE:  # What was queued has most likely started a turn already.
        turn = replace(_begin_unannounced(turn, now), inputs=turn.queued, queued=frozenset())
    # With no transcript, nothing will show which turn reads it, so it counts for this one and the next.
    seen = frozenset() if prompt.has_transcript else prompt.inputs
    turn = replace(_with(turn, seen), queued=turn.queued | prompt.inputs)
    return Step(replace(turn, private=True, typed_in_queue=True) if prompt.typed else turn, seen)


def _end(turn: Turn, end: Ended, now: float) -> Step:
    turn, seen = _active(turn, now)
    spoke, endings, private = bool(end.text.strip()), turn.endings, turn.is_the_terminals
    if (for_away := end.away and (private or bool(end.failure))) or any(
        each.awaited or each.is_alert for each in turn.inputs
    ):
        whole = end.text if spoke and not (end.failure or end.stopped_by) else ""
        text = "" if private else whole
        unseen = end.unseen - turn.inputs if text else frozenset()
        ending = Ending(turn.began_at, turn.inputs, unseen, turn.replied_in, spoke, text, end.failure, end.stopped_by)
        endings += (replace(ending, for_away=True, private_text=whole) if for_away else ending,)
    # Parallel calls of a stopped turn must be denied too, which a new prompt would end.
    more_comes = bool(turn.queued or turn.typed_in_queue or end.stopped_by)
    turn = replace(turn, before=_aftermath(turn, end), expected_until=now + EXPECTED_S * more_comes, resumed=False)
    turn = replace(turn, phase=Phase.IDLE, stop_asked_by=end.stopped_by, last_ended_began_at=turn.began_at)
    return Step(replace(turn, ended_at=now, endings=endings, dismissed=False), seen)


def _aftermath(turn: Turn, end: Ended) -> Aftermath:
    before, tasks = turn.before, tuple(sorted(end.tasks))[:MOST_TASKS]
    one_sender = len({each.source for each in turn.inputs}) == 1 and not turn.is_the_terminals
    withheld = not (turn.has_one_audience or one_sender)
    # A push that has left no trace may have joined the turn.
    private = withheld or not _destinations(end.unseen) <= _destinations(turn.inputs)
    same_audience = not before.private and _readers(turn.inputs) == _readers(before.inputs)
    foreign = (*before.foreign_tasks, *before.tasks * (not same_audience), *tasks * (private or not before.is_current))
    inputs, is_current = frozenset() if withheld else _again(turn.inputs), not (end.failure or end.stopped_by)
    return Aftermath(inputs, private, tasks, tuple(dict.fromkeys(foreign))[-MOST_TASKS:], is_current)
