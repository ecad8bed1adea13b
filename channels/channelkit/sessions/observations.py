"""The things that can be observed about a session's turn. `turn.advance` says what each of them changes.

They come from Claude Code's hooks, from its transcript, from its status, and from the hub's own actions. In this module
a prompt is something submitted for Claude to read, unless it is said to be a permission prompt. All times are
`Clock.steady` times.
"""

from typing import NamedTuple


class TurnInput(NamedTuple):
    """Something that the hub pushed to a session: who sent it, and where its answer goes."""

    tag: str
    """The ID under which it was pushed, which is an event's or an overview's."""
    source: str
    """Who sent it, as `<bridge>:<sender>:<chat>`. An alert has no chat, so its source ends with the colon."""
    destination: str
    """The ID of the chat where its answer goes."""
    awaited: bool
    """True if a person waits in that chat for the answer."""
    again: bool = False
    """True if an earlier turn dealt with it, and this turn only follows that up."""

    @property
    def is_alert(self) -> bool:
        return self.source.endswith(":")


TurnInputs = frozenset[TurnInput]


class EventPushed(NamedTuple):
    """The hub has pushed something that will start a turn within `within_s` seconds, unless Claude Code drops it."""

    within_s: float


class PromptSubmitted(NamedTuple):
    """Claude Code has queued a prompt. Claude may read it much later, or never."""

    inputs: TurnInputs
    """The events of ours that the prompt holds."""
    typed: bool
    """True if the prompt holds anything else, which then counts as typed at the terminal."""
    has_transcript: bool
    """True if the session has a transcript, which will show when Claude reads the prompt."""


class TasksReported(NamedTuple):
    """Claude Code has queued a prompt of its own, which holds the results of these background tasks."""

    ids: frozenset[str]


class InputsRead(NamedTuple):
    """The transcript or a tool call shows that some pushed events are in Claude's context."""

    read_at: dict[str, float]
    """When Claude read each tag that came as a prompt. The time is infinite if the transcript does not give one."""
    fresh: TurnInputs
    """Those of the events that were not known to have been read before."""


class PromptBlocked(NamedTuple):
    """One of the user's own hooks kept a prompt from Claude. If it has no tags, the prompt was typed."""

    tags: frozenset[str]
    at: float


class ToolStarted(NamedTuple):
    """Claude, or one of its subagents, is about to call a tool."""

    name: str
    of_subagent: bool


class ToolFinished:
    """A tool call has finished, or has failed."""


class ToolsNotRun(NamedTuple):
    """Some tool calls that had been started have turned out not to run. `names` has the tool of each."""

    names: tuple[str, ...]


class StillBusy(NamedTuple):
    """Claude Code says that the session is busy. It also says so while only a background task runs."""

    waits_for_a_person: bool


class BatchFinished(NamedTuple):
    """Every tool call of one of Claude's responses has run or has been denied.

    Someone who denies a call at the terminal can add a comment, which Claude then reads.
    """

    denied_at_terminal: bool


class AnsweredAtTerminal:
    """Someone at the terminal has answered a question of Claude's, perhaps in their own words."""


class PromptsOpen(NamedTuple):
    """Says whether any permission prompt, plan or question of this turn still waits for an answer."""

    any_is_open: bool


class TerminalAsks(NamedTuple):
    """A dialog that no card can show is blocking the terminal. An empty `what` means that it has been answered."""

    what: str


class Slept(NamedTuple):
    """The machine has been asleep, so Claude could not have shown any activity for this long."""

    for_s: float


class Replied(NamedTuple):
    """Claude has called the `reply` tool."""

    to: str
    """The ID of the chat that Claude wrote to, or the tag of the alerts that it answered."""


class StopAsked(NamedTuple):
    """An approver has sent `/stop`. `by` is their name."""

    by: str


class DialogDismissed(NamedTuple):
    """Claude Code has cancelled a `PermissionRequest` hook that the hub was holding open.

    It does that when someone presses Esc or No, and then no `Stop` hook follows. It also does that when the hook times
    out, and then the turn goes on. `began_at` says which turn the hook belonged to.
    """

    began_at: float
    timed_out: bool


class Interrupted(NamedTuple):
    """The session was idle at this time although no `Stop` hook had come, which is what pressing Esc does."""

    at: float


class TurnContinued(NamedTuple):
    """One of the user's own `Stop` hooks made the turn go on, at this time."""

    at: float


class TurnEnded(NamedTuple):
    """The turn has ended, by a `Stop` or `StopFailure` hook or by an approver's `/stop`."""

    text: str = ""
    """Claude's final text."""
    failure: str = ""
    """The API error that ended the turn, if one did."""
    stopped_by: str = ""
    """The name of the approver whose `/stop` ended the turn, if one did."""
    unseen: TurnInputs = frozenset()
    """What was pushed to the session, and is not yet known to have been read. The turn may have read it."""
    continued: bool = False
    """True if the turn had gone on after an earlier `Stop`, so this text may draw on what Claude read before that."""
    tasks: frozenset[str] = frozenset()
    """The IDs of the background tasks that are still running."""
    away: bool = False
    """True if the session is in away mode."""


class FinalTextQueued(NamedTuple):
    """The final text of the turn that began at `began_at` has been put into the outbox for this destination."""

    began_at: float
    destination: str


class EndingHandled(NamedTuple):
    """The hub has finished with the ended turn that began at `began_at`, and its events have their outcomes."""

    began_at: float


class HooksMissed:
    """Some of the session's hooks never reached the hub, so anything may have happened meanwhile."""


Observation = (
    EventPushed
    | PromptSubmitted
    | TasksReported
    | InputsRead
    | PromptBlocked
    | ToolStarted
    | ToolFinished
    | ToolsNotRun
    | StillBusy
    | BatchFinished
    | AnsweredAtTerminal
    | Replied
    | StopAsked
    | DialogDismissed
    | Interrupted
    | TurnContinued
    | TurnEnded
    | FinalTextQueued
    | EndingHandled
    | HooksMissed
    | PromptsOpen
    | TerminalAsks
    | Slept
)
