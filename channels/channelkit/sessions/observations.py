"""What hooks, the transcript and the client's status report about a turn."""

from typing import NamedTuple


class Input(NamedTuple):
    """A pushed tag: who sent it, where its answer goes, and whether anyone waits there."""

    tag: str
    source: str
    destination: str
    awaited: bool
    again: bool = False
    """An earlier turn dealt with it, and this one follows that up."""

    @property
    def is_alert(self) -> bool:
        return self.source.endswith(":")  # It names no chat.


Inputs = frozenset[Input]


class Pushed(NamedTuple):
    """The hub has written something that will start a turn, unless the client drops it."""

    within_s: float


class Submitted(NamedTuple):
    """The client says so when it queues a prompt, which may be long before Claude reads it, if ever."""

    inputs: Inputs
    typed: bool
    has_transcript: bool


class TasksReported(NamedTuple):
    """The client queues a prompt of its own, with the results of these background tasks."""

    ids: frozenset[str]


class Entered(NamedTuple):
    """The transcript or a tool shows these in Claude's context. `fresh` are those that had not been seen before."""

    read_at: dict[str, float]
    """By tag, for those that came as a prompt. Infinite if the transcript does not say."""
    fresh: Inputs


class Blocked(NamedTuple):
    """Another hook kept a prompt from Claude. With no tags, it was typed."""

    tags: frozenset[str]
    at: float


class ToolStarted(NamedTuple):
    name: str
    of_subagent: bool


class ToolFinished: ...


class StillBusy(NamedTuple):
    """The client's own status. It also says busy while only a background task runs."""

    waits_for_a_person: bool


class BatchFinished(NamedTuple):
    """Every call of one response has run or been denied. A No at the terminal may have come with a comment."""

    denied_at_terminal: bool


class AnsweredAtTerminal:
    """Someone there has answered a question of Claude's, perhaps in their own words."""


class PromptsOpen(NamedTuple):
    """Whether a prompt of this turn waits for an answer."""

    any_is_open: bool


class TerminalAsks(NamedTuple):
    """A dialog that no card can show blocks the terminal. With no words, it has been answered."""

    what: str


class Slept(NamedTuple):
    """The machine has been asleep, so Claude could give no sign of life."""

    for_s: float


class Replied(NamedTuple):
    to: str
    """A chat, or the tag of the alerts that the reply named."""


class StopAsked(NamedTuple):
    by: str


class DialogDismissed(NamedTuple):
    """The client cancelled a held hook: on Esc or No, with no `Stop` to follow, or on a timeout, and then goes on."""

    began_at: float
    timed_out: bool


class Escaped(NamedTuple):
    """At this moment the session was idle, though no `Stop` had come."""

    at: float


class Continued(NamedTuple):
    """Another hook made the turn go on after its `Stop`."""

    at: float


class Ended(NamedTuple):
    text: str = ""
    failure: str = ""
    stopped_by: str = ""
    unseen: Inputs = frozenset()
    continued: bool = False
    """It had gone on after an earlier `Stop`, so what came before that is in this text too."""
    tasks: frozenset[str] = frozenset()
    """The background tasks that still run."""
    away: bool = False


class Forwarded(NamedTuple):
    began_at: float
    destination: str


class Concluded(NamedTuple):
    began_at: float


class Gap:
    """Some hooks have gone unobserved."""


Observation = (
    Pushed | Submitted | TasksReported | Entered | Blocked | ToolStarted | ToolFinished | StillBusy | BatchFinished
    | AnsweredAtTerminal | Replied | StopAsked | DialogDismissed | Escaped | Continued | Ended | Forwarded
    | Concluded | Gap | PromptsOpen | TerminalAsks | Slept
)  # fmt: skip
