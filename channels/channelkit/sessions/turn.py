"""Follows a session's turn, and so decides who may read Claude's final text.

A turn is Claude's work from a prompt until it stops. The text that Claude writes last is its final text. That text can
draw on anything that the turn has read, so the hub forwards it to a chat only if both of these hold:

- Everything that the turn read is to be answered in that one chat.
- Nothing that the turn read was typed at the terminal. Otherwise the turn is private.

The one exception is away mode, in which the user has chosen a chat of their own to get a private turn's text too.

What a turn reads are events: people's messages and machines' alerts, which the hub has pushed to the session. Each is
a `TurnInput`, and is named by its tag, which is the ID under which it was pushed.

The difficulty is that Claude Code does not report every boundary of a turn:

- A prompt that arrives during a turn is queued. It joins that turn at the next tool call, or else starts a new turn
  that no hook announces.
- Pressing Esc ends a turn with no `Stop` hook.
- One of the user's own `Stop` hooks can make a turn go on after it has seemed to end. That is a continuation.
- A background task can report its result many turns after it was started.
- The transcript, which shows what Claude has read, is written late.

So wherever there is doubt, this module counts the turn as private, or as having read the doubtful event. Either keeps
the text in the terminal.

`advance` is a pure function from a turn and one observation to the next turn. "Turns" in
docs/reference/architecture.md has worked examples. The dataclasses here are saved as JSON, so renaming a field needs a
migration.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import NamedTuple

from channelkit.sessions.observations import (
    AnsweredAtTerminal,
    BatchFinished,
    DialogDismissed,
    EndingHandled,
    EventPushed,
    FinalTextQueued,
    HooksMissed,
    InputsRead,
    Interrupted,
    Observation,
    PromptBlocked,
    PromptsOpen,
    PromptSubmitted,
    Replied,
    Slept,
    StillBusy,
    StopAsked,
    TasksReported,
    TerminalAsks,
    ToolFinished,
    ToolsNotRun,
    ToolStarted,
    TurnContinued,
    TurnEnded,
    TurnInputs,
)

# Pressing Esc may leave no sign. So a turn that has shown no activity for this long no longer counts as running.
SILENT_S = 600
# How long the hub waits for a turn that should be about to start, before it pushes anything more.
EXPECTED_S = 5
# The most IDs of background tasks that are remembered.
MOST_TASKS = 200


class Phase(StrEnum):
    """Whether Claude is in a turn, as far as the hub can tell."""

    IDLE = auto()
    RUNNING = auto()
    UNSURE = auto()
    """The turn may have ended, or another may have begun, and nothing has shown which."""


@dataclass(frozen=True)
class EndedTurn:
    """A turn that is over. It is kept until its final text has been forwarded and its events have their outcomes."""

    began_at: float
    """When the turn began, which also identifies it."""
    inputs: TurnInputs
    """The events that the turn read."""
    unseen: TurnInputs
    """Events that were pushed, and that the turn may have read. Each is removed if it proves to have come later."""
    replied_in: frozenset[str]
    """The chats and the alerts' tags that have had an answer from this turn already."""
    spoke: bool
    """True if Claude wrote a final text, whether or not anyone may read it."""
    text: str
    """The final text. It is empty if the turn was private, failed or was stopped."""
    failure: str
    """The API error that ended the turn, if one did."""
    stopped_by: str
    """The name of the approver whose `/stop` ended the turn, if one did."""
    for_away: bool = False
    """True if the away chat must hear of this turn, because away mode was on and the turn was private or failed."""
    private_text: str = ""
    """The final text for the away chat, which may read even a private turn's."""

    @property
    def answer(self) -> str:
        """The text to forward. It is empty unless all that the turn may have read is answered in one place."""
        return self.text if len(_destinations(self.inputs | self.unseen)) == 1 else ""


@dataclass(frozen=True)
class PreviousTurn:
    """What is remembered of the last turn that ended, since a continuation or a task's result may follow it up."""

    inputs: TurnInputs = frozenset()
    """The events that it read, whose senders may read a follow-up too. It is empty if its text was for no one."""
    private: bool = True
    """True if a follow-up must stay in the terminal."""
    tasks: tuple[str, ...] = ()
    """The background tasks that were running when it ended."""
    foreign_tasks: tuple[str, ...] = ()
    """The background tasks that were started, or may have been, for other readers. Their results are private."""
    is_current: bool = True
    """False if this record cannot be relied on, because that turn was cut short or a later one ended with no `Stop`.

    Such a turn may have had other readers, and may have started tasks that are not listed here.
    """


@dataclass(frozen=True)
class Turn:
    """The running turn, or the last one if Claude is idle, together with the prompts that wait behind it.

    A session is saved whenever its turn compares unequal to the last one. Fields with `compare=False` change too often
    to be worth a save of their own.
    """

    # --- Where the turn stands.

    phase: Phase = Phase.IDLE
    began_at: float = 0
    """When the turn began, which also identifies it."""
    resumed: bool = False
    """True if this is a continuation: one of the user's hooks made Claude go on after its `Stop`."""
    dismissed: bool = False
    """True if a permission dialog was cancelled, which seems to end the turn.

    If the dialog's tool call finishes after all, its hook had only timed out, and the turn is still going.
    """
    stop_asked_by: str = ""
    """The name of an approver who has sent `/stop`. The turn's next tool calls are then denied."""

    # --- What the turn has read, which decides who may read its final text.

    inputs: TurnInputs = frozenset()
    """The events that the turn has read, or that began it."""
    opening: TurnInputs = frozenset()
    """The `inputs` that began the turn, until Claude is known to have read them. A hook may yet block or delay them."""
    private: bool = False
    """True if the turn has read something that was typed at the terminal, or may have."""
    unexplained: bool = False
    """True if the turn began with no known prompt. That counts as private, unless it proves to be a continuation."""
    replied_in: frozenset[str] = frozenset()
    """The chats that Claude has already written to in this turn, and the tags of the alerts that it has answered."""

    # --- What waits in Claude Code's own queue of prompts.

    queued: TurnInputs = frozenset()
    """Events that will join the turn at its next tool call, or else start a turn that no hook announces."""
    typed_in_queue: bool = False
    """True if something that was typed at the terminal waits there too, or may do."""
    submitted_at: float = 0
    """When the last prompt was submitted."""

    # --- Whether Claude is still busy, which decides when the next event may be pushed.

    active_at: float = field(default=0, compare=False)
    """When the session last showed any activity, even that of a background task."""
    acted_at: float = field(default=0, compare=False)
    """When the main agent last acted. Background tasks do not count, since they go on after Esc."""
    expected_until: float = field(default=0, compare=False)
    """Until this time, a turn that has not shown itself yet is expected to start."""
    tools: dict[str, int] = field(default_factory=dict, compare=False)
    """How many times the turn has called each tool."""
    tools_not_run: dict[str, int] = field(default_factory=dict, compare=False)
    """How many of those calls never ran, because they were denied."""
    has_open_prompt: bool = False
    """True while a permission prompt, a plan or a question of this turn waits for an answer."""
    terminal_asks: str = ""
    """What the terminal waits for in a dialog that no card can show, such as the answer to an MCP server's question."""

    # --- What is left of earlier turns.

    before: PreviousTurn = PreviousTurn()
    """The last turn that ended, for whatever follows it up."""
    ended_at: float = 0
    """When that turn ended."""
    last_ended_began_at: float = 0
    """When that turn began. An event that was pushed earlier and is still unseen must have been dropped."""
    continuable_from: float = 0
    """A `Stop` hook's feedback counts as a continuation only if the transcript dates it at this time or later.

    Hooks run side by side, so feedback on the last `Stop` can be older than `ended_at`.
    """
    endings: tuple[EndedTurn, ...] = ()
    """The ended turns that the hub has yet to finish with, oldest first."""

    @property
    def busy_until(self) -> float:
        """Until this time an event would arrive in the middle of a turn, unless something new is observed."""
        return max(self.expected_until, self.running_until)

    @property
    def running_until(self) -> float:
        """When the turn will have been silent for too long to count as running. Waiting for a person is not silence."""
        if self.phase is not Phase.RUNNING:
            return 0
        return math.inf if self.has_open_prompt or self.terminal_asks else self.active_at + SILENT_S

    @property
    def tags_in_progress(self) -> set[str]:
        """The tags of the events that may still be answered by this turn or by one of its `endings`."""
        tags = {each.tag for ending in self.endings for each in ending.inputs}
        if self.phase is not Phase.IDLE:
            tags |= {each.tag for each in self.inputs | self.queued}
        return tags

    @property
    def is_private(self) -> bool:
        """True if the turn's text must stay in the terminal, because it was typed there or may have been."""
        return self.private or self.unexplained

    @property
    def has_one_audience(self) -> bool:
        """True if all that the turn has read so far is answered in one place, so its final text would go there."""
        return not self.is_private and len(_destinations(self.inputs)) == 1

    @property
    def alerts_in_progress(self) -> set[str]:
        """The tags of the alerts that the turn has read and is still working on.

        An alert that the turn only follows up counts in a continuation, but not when a task reports late.
        """
        if self.phase is Phase.IDLE:
            return set()
        read = self.inputs - self.opening
        return {each.tag for each in read if each.is_alert and (self.resumed or not each.again)}

    @property
    def may_have_earlier_tasks(self) -> bool:
        """True if a background task of an earlier turn may still be running."""
        return bool(self.before.tasks) or not self.before.is_current

    def is_running(self, now: float) -> bool:
        return now < self.running_until


class Transition(NamedTuple):
    """The result of one observation."""

    turn: Turn
    seen: TurnInputs = frozenset()
    """The events that Claude is now known to have read. The caller marks them as seen."""


def advance(turn: Turn, observed: Observation, now: float) -> Transition:  # noqa: C901
    """Returns the turn as it is after an observation. One that fits no case here changes nothing."""
    idle = turn.phase is Phase.IDLE
    running = turn.phase is Phase.RUNNING
    match observed:
        # These observations show what Claude reads.
        case PromptSubmitted():
            return _submit_prompt(turn, observed, now)
        case TasksReported(ids):
            return _submit_task_results(turn, ids, now)
        case InputsRead():
            turn = _note_read(turn, observed, now)
        case PromptBlocked():
            turn = _remove_blocked_prompt(turn, observed)
        # A subagent can go on working between turns, so its tool calls do not start one.
        case ToolStarted(_, of_subagent) if not of_subagent or turn.is_running(now):
            return _start_tool(turn, observed, now)
        case BatchFinished() if turn.dismissed:
            # The turn has outlived its dialog, which someone answered at the terminal, perhaps with a typed comment.
            return _take_from_queue(replace(turn, phase=Phase.UNSURE, private=True, dismissed=False), turn.queued)
        case BatchFinished(denied_at_terminal) if not idle:
            # Claude reads its whole queue now. A denial at the terminal may have come with a typed comment.
            turn = replace(turn, private=turn.private or denied_at_terminal, typed_in_queue=False)
            return _take_from_queue(turn, turn.queued)
        case AnsweredAtTerminal() if not idle:
            turn = replace(turn, private=True)

        # These show whether Claude is busy.
        case EventPushed(within_s):
            turn = replace(turn, expected_until=now + within_s)
        case ToolFinished() if running:
            turn = replace(turn, active_at=now)
        case ToolsNotRun(names) if running:
            turn = replace(turn, tools_not_run=dict(Counter(turn.tools_not_run) + Counter(names)))
        case PromptsOpen(any_is_open) if any_is_open != turn.has_open_prompt:
            turn = replace(turn, has_open_prompt=any_is_open, active_at=now)
        case TerminalAsks(what) if what != turn.terminal_asks and (running or not what):
            turn = replace(turn, terminal_asks=what, active_at=now)
        case Slept(for_s):
            turn = replace(turn, active_at=min(turn.active_at + for_s, now))
        # "Busy" may mean only that an earlier turn's background task runs, which says nothing about this turn.
        case StillBusy(waits_for_a_person) if running and (waits_for_a_person or not turn.may_have_earlier_tasks):
            turn = replace(turn, active_at=now)

        # These end a turn, or take its end back.
        case StopAsked(by) if not idle:
            turn = replace(turn, stop_asked_by=by)
        case DialogDismissed(began_at, timed_out) if not idle and began_at == turn.began_at:
            phase = _phase_after_dismissal(turn, timed_out)
            turn = replace(_end_without_stop(turn), phase=phase, private=True, dismissed=True)
        # An Esc ends the turn only if nothing has happened since. Otherwise a new turn has begun, and the two are
        # treated as one.
        case Interrupted(at) if not idle and at > max(turn.acted_at, turn.submitted_at):
            turn = _end_without_stop(turn)
        case TurnContinued(at) if at >= turn.continuable_from:
            turn = _continue(turn, now)
        case TurnEnded():
            return _end(turn, observed, now)
        case HooksMissed():
            turn = _assume_the_worst(turn, now)

        # These record what has been sent to chats.
        case Replied(to) if not idle:
            turn = replace(turn, replied_in=turn.replied_in | {to})
        case FinalTextQueued(began_at, to):
            turn = _change_ending(turn, began_at, lambda ending: replace(ending, replied_in=ending.replied_in | {to}))
        case EndingHandled(began_at):
            turn = replace(turn, endings=tuple(each for each in turn.endings if each.began_at != began_at))
    return Transition(turn)


def take_back(turn: Turn, observed: Replied | FinalTextQueued, began_at: float) -> Turn:
    """Forgets that an answer was sent, because the commit that would have queued it has failed.

    The answer belongs to the turn that began at `began_at`, which may have ended since.
    """
    unsent = {observed.to if isinstance(observed, Replied) else observed.destination}
    if turn.began_at == began_at:
        turn = replace(turn, replied_in=turn.replied_in - unsent)
    return _change_ending(turn, began_at, lambda ending: replace(ending, replied_in=ending.replied_in - unsent))


# --- Beginning a turn.


def _begin(turn: Turn, now: float, *, private: bool) -> Turn:
    """Returns a new running turn that has read nothing. The queued events and the record of earlier turns stay."""
    return replace(
        turn,
        phase=Phase.RUNNING,
        began_at=now,
        resumed=False,
        inputs=frozenset(),
        opening=frozenset(),
        private=private,
        unexplained=False,
        replied_in=frozenset(),
        typed_in_queue=False,
        active_at=now,
        acted_at=now,
        expected_until=0,
        tools={},
        tools_not_run={},
        has_open_prompt=False,
        terminal_asks="",
    )


def _begin_unannounced(turn: Turn, now: float) -> Turn:
    """Begins a turn that no hook announced. Claude Code starts one by itself to read what was left in its queue."""
    return replace(_begin(turn, now, private=turn.typed_in_queue), unexplained=not turn.queued)


def _continue(turn: Turn, now: float) -> Turn:
    """Makes the turn a continuation of the previous one, whose readers and privacy it takes over."""
    if turn.resumed:
        return turn
    if turn.phase is Phase.IDLE:
        turn = replace(_begin(turn, now, private=turn.typed_in_queue), typed_in_queue=turn.typed_in_queue)
    previous = turn.before
    # A prompt that had seemed to begin a new turn did not, so it is in fact still in the queue.
    return replace(
        turn,
        inputs=(turn.inputs - turn.opening) | previous.inputs,
        opening=frozenset(),
        queued=turn.queued | turn.opening,
        typed_in_queue=turn.typed_in_queue or turn.private,
        private=turn.private or previous.private or not previous.is_current,
        unexplained=False,
        resumed=True,
    )


# --- Prompts, and what Claude reads of them.


def _submit_prompt(turn: Turn, prompt: PromptSubmitted, now: float) -> Transition:
    """Begins a turn with the prompt if Claude is idle, and otherwise queues the prompt."""
    new_tags = {each.tag for each in prompt.inputs if not each.again}
    turn = _rule_out_of_endings(replace(turn, submitted_at=now, expected_until=0), new_tags)
    if prompt.typed or turn.phase is Phase.IDLE:
        turn = replace(turn, stop_asked_by="")
    if turn.phase is Phase.IDLE:
        if not turn.queued and not turn.typed_in_queue:
            return Transition(
                replace(_begin(turn, now, private=prompt.typed), inputs=prompt.inputs, opening=prompt.inputs)
            )
        # What was in the queue has most likely started a turn already, and this prompt waits behind that turn.
        turn = replace(_begin_unannounced(turn, now), inputs=turn.queued, queued=frozenset())
    # With no transcript, nothing will show which turn reads the prompt. So it counts for this turn and the next.
    seen = frozenset() if prompt.has_transcript else prompt.inputs
    turn = replace(_add_inputs(turn, seen), queued=turn.queued | prompt.inputs)
    if prompt.typed:
        turn = replace(turn, private=True, typed_in_queue=True)
    return Transition(turn, seen)


def _submit_task_results(turn: Turn, tasks: frozenset[str], now: float) -> Transition:
    """Treats the results of background tasks as a prompt. Unlike a typed prompt, they do not cancel a `/stop`."""
    after, seen = _submit_prompt(turn, _task_results_as_prompt(turn, tasks), now)
    if turn.phase is not Phase.IDLE:
        after = replace(after, stop_asked_by=turn.stop_asked_by)
    return Transition(after, seen)


def _task_results_as_prompt(turn: Turn, tasks: frozenset[str]) -> PromptSubmitted:
    """Decides whom the results are for.

    They are for the readers of the turn that started the tasks, if no other readers have had a turn since. In any other
    case, they count as typed at the terminal.
    """
    previous = turn.before
    idle = turn.phase is Phase.IDLE
    # A running turn that has called no tool cannot have started a task.
    started_by_an_earlier_turn = idle or not turn.tools or not tasks.isdisjoint(previous.tasks)
    has_same_readers = not previous.private and (idle or _readers(turn.inputs) == _readers(previous.inputs))
    may_be_for_others = (
        not previous.is_current
        or not tasks.isdisjoint(previous.foreign_tasks)
        or (started_by_an_earlier_turn and not has_same_readers)
    )
    if may_be_for_others:  # Counting the results as typed makes the turn that reads them private.
        return PromptSubmitted(frozenset(), typed=True, has_transcript=True)
    if idle:
        return PromptSubmitted(previous.inputs, typed=False, has_transcript=True)
    return PromptSubmitted(_as_follow_ups(turn.inputs), typed=turn.is_private, has_transcript=True)


def _note_read(turn: Turn, read: InputsRead, now: float) -> Turn:
    """Moves what the transcript or a tool shows Claude to have read out of the queue, and into the turn."""
    read_tags = frozenset(read.read_at)
    still_queued = _without(turn.queued, read_tags)
    # What was read before the last turn ended belongs to that turn, even if it still looked queued. That happens
    # after an Esc that left no sign.
    read_since_last_turn = {tag for tag, moment in read.read_at.items() if moment >= turn.ended_at}
    dequeued = frozenset(each for each in turn.queued if each.tag in read_since_last_turn)
    if turn.phase is Phase.IDLE:
        if not dequeued:
            return replace(turn, queued=still_queued)
        turn = _begin_unannounced(turn, now)
    # An infinite time means that the transcript gave none.
    with_a_known_time = {tag for tag in read_since_last_turn if read.read_at[tag] < math.inf}
    turn = _rule_out_of_endings(turn, with_a_known_time | {each.tag for each in dequeued})
    opening = _without(turn.opening, read_tags) - read.fresh
    inputs = (read.fresh | dequeued) - _read_by_an_earlier_turn(turn, read)
    return replace(_add_inputs(turn, inputs), opening=opening, queued=still_queued)


def _read_by_an_earlier_turn(turn: Turn, read: InputsRead) -> TurnInputs:
    """Returns the events that an earlier turn read while its hooks were lost. This turn's final text is no answer to
    them.

    Only those from a chat that this turn has anyway are returned. The transcript's times may be wrong, and to overlook
    another chat's event could send its words to this one.
    """
    unannounced = read.fresh - turn.queued
    earlier = (each for each in unannounced if read.read_at.get(each.tag, math.inf) < turn.ended_at)
    return frozenset(each for each in earlier if each.destination in _destinations(turn.inputs))


def _remove_blocked_prompt(turn: Turn, blocked: PromptBlocked) -> Turn:
    """Forgets a prompt that Claude will never read. If only that prompt began the turn, there was no turn."""
    if blocked.tags:
        began_the_turn = any(each.tag in blocked.tags for each in turn.opening)
    else:
        began_the_turn = not turn.inputs
    turn = _rule_out_of_endings(replace(turn, queued=_without(turn.queued, blocked.tags)), set(blocked.tags))
    has_only_just_begun = turn.phase is Phase.RUNNING and not turn.tools and not turn.resumed
    if not began_the_turn or not has_only_just_begun or blocked.at < turn.began_at:
        return turn
    turn = replace(turn, inputs=_without(turn.inputs, blocked.tags), opening=_without(turn.opening, blocked.tags))
    if turn.inputs or turn.typed_in_queue or turn.unexplained:
        return turn
    return replace(turn, phase=Phase.IDLE)


def _start_tool(turn: Turn, tool: ToolStarted, now: float) -> Transition:
    seen: TurnInputs = frozenset()
    if tool.of_subagent:
        turn = replace(turn, active_at=now)
    else:
        turn, seen = _note_main_agent_acted(turn, now)
        turn = replace(turn, dismissed=False)
    return Transition(replace(turn, tools=turn.tools | {tool.name: turn.tools.get(tool.name, 0) + 1}), seen)


def _note_main_agent_acted(turn: Turn, now: float) -> Transition:
    """Records that Claude has acted, which shows that it is in a turn and has read whatever began that turn."""
    if turn.phase is Phase.IDLE:
        return _take_from_queue(_begin_unannounced(turn, now), turn.queued)
    return Transition(
        replace(turn, phase=Phase.RUNNING, active_at=now, acted_at=now, opening=frozenset()), turn.opening
    )


def _take_from_queue(turn: Turn, inputs: TurnInputs) -> Transition:
    return Transition(replace(_add_inputs(turn, inputs), queued=turn.queued - inputs), inputs)


def _add_inputs(turn: Turn, inputs: TurnInputs) -> Turn:
    """Adds events to what the turn has read. An earlier reply cannot have answered them, so their chats wait again."""
    waiting_again = _destinations(inputs - turn.inputs)
    return replace(turn, inputs=turn.inputs | inputs, replied_in=turn.replied_in - waiting_again)


# --- Ending a turn.


def _end(turn: Turn, end: TurnEnded, now: float) -> Transition:
    """Ends the turn, and adds it to `endings` if anyone must hear how it went."""
    # If only this `Stop` reveals a continuation, the transcript has yet to show the feedback that caused it. That
    # feedback must not then be taken for another continuation.
    feedback_is_late = end.continued and not turn.resumed
    if end.continued:
        turn = _continue(turn, now)
    turn, seen = _note_main_agent_acted(turn, now)
    # Claude Code goes straight on to whatever is in its queue. After `/stop`, the turn's parallel tool calls must be
    # denied too, and a new prompt would put an end to that. So nothing is pushed for a moment in either case.
    more_is_coming = turn.queued or turn.typed_in_queue or end.stopped_by
    ending = _ending_of(turn, end)
    ended = replace(
        turn,
        phase=Phase.IDLE,
        resumed=False,
        dismissed=False,
        stop_asked_by=end.stopped_by,
        expected_until=now + EXPECTED_S if more_is_coming else now,
        before=_as_previous_turn(turn, end),
        ended_at=now,
        last_ended_began_at=turn.began_at,
        continuable_from=now if feedback_is_late else turn.began_at,
        endings=(*turn.endings, ending) if ending else turn.endings,
    )
    return Transition(ended, seen)


def _ending_of(turn: Turn, end: TurnEnded) -> EndedTurn | None:
    """Returns what the hub must still pass on about the turn, or None if no chat, alert or away chat is concerned."""
    for_away = end.away and (turn.is_private or bool(end.failure))
    if not for_away and not any(each.awaited or each.is_alert for each in turn.inputs):
        return None
    spoke = bool(end.text.strip())
    final_text = end.text if spoke and not end.failure and not end.stopped_by else ""
    shared_text = "" if turn.is_private else final_text
    return EndedTurn(
        began_at=turn.began_at,
        inputs=turn.inputs,
        unseen=end.unseen - turn.inputs if shared_text else frozenset(),
        replied_in=turn.replied_in,
        spoke=spoke,
        text=shared_text,
        failure=end.failure,
        stopped_by=end.stopped_by,
        for_away=for_away,
        private_text=final_text if for_away else "",
    )


def _as_previous_turn(turn: Turn, end: TurnEnded) -> PreviousTurn:
    """Returns what to remember of a turn that is ending, for whatever follows it up."""
    previous = turn.before
    tasks = tuple(sorted(end.tasks))[:MOST_TASKS]
    # Alerts from one sender may be answered in different places. That sender may still read a follow-up to them all.
    has_one_sender = len({each.source for each in turn.inputs}) == 1 and not turn.is_private
    is_withheld = not turn.has_one_audience and not has_one_sender
    # The turn may have read an event that has left no trace yet, and that is answered somewhere else.
    private = is_withheld or not _destinations(end.unseen) <= _destinations(turn.inputs)

    foreign_tasks = list(previous.foreign_tasks)
    if previous.private or _readers(turn.inputs) != _readers(previous.inputs):
        foreign_tasks += previous.tasks
    if private or not previous.is_current:
        foreign_tasks += tasks
    return PreviousTurn(
        inputs=frozenset() if is_withheld else _as_follow_ups(turn.inputs),
        private=private,
        tasks=tasks,
        foreign_tasks=tuple(dict.fromkeys(foreign_tasks))[-MOST_TASKS:],
        is_current=not end.failure and not end.stopped_by,
    )


def _end_without_stop(turn: Turn) -> Turn:
    """Ends a turn that has no final text and no `Stop` hook, as after Esc."""
    return replace(turn, phase=Phase.IDLE, opening=frozenset(), before=replace(turn.before, is_current=False))


def _phase_after_dismissal(turn: Turn, timed_out: bool) -> Phase:
    """Esc or No ends the turn. A hook that only timed out leaves its dialog open, and any card with it."""
    if not timed_out:
        return Phase.IDLE
    return Phase.RUNNING if turn.has_open_prompt else Phase.UNSURE


def _assume_the_worst(turn: Turn, now: float) -> Turn:
    """After hooks were lost, assumes that a typed turn may be running, and that more typed text may be queued."""
    if turn.phase is Phase.IDLE:
        turn = _begin(turn, now, private=True)
    return replace(_end_without_stop(turn), phase=Phase.UNSURE, private=True, typed_in_queue=True, submitted_at=now)


def _rule_out_of_endings(turn: Turn, tags: set[str]) -> Turn:
    """Records that no ended turn can have read these tags, since they have proved to come after its end."""
    endings = (replace(ending, unseen=_without(ending.unseen, tags)) for ending in turn.endings)
    return replace(turn, endings=tuple(endings))


def _change_ending(turn: Turn, began_at: float, change: Callable[[EndedTurn], EndedTurn]) -> Turn:
    endings = (change(ending) if ending.began_at == began_at else ending for ending in turn.endings)
    return replace(turn, endings=tuple(endings))


# --- Small helpers.


def _destinations(inputs: TurnInputs) -> set[str]:
    return {each.destination for each in inputs}


def _readers(inputs: TurnInputs) -> set[str]:
    """Returns everyone who would read an answer to these events. The sender of an alert can read its answer too."""
    return _destinations(inputs) | {each.source for each in inputs if each.is_alert}


def _without(inputs: TurnInputs, tags: Collection[str]) -> TurnInputs:
    return frozenset(each for each in inputs if each.tag not in tags)


def _as_follow_ups(inputs: TurnInputs) -> TurnInputs:
    return frozenset(each._replace(again=True) for each in inputs)
