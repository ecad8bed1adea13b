"""A turn's transition function: by table, and against a model of a client whose hooks show only part of the truth."""

import itertools
import json
import math

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from pydantic import TypeAdapter

from channelkit.sessions.observations import (
    BatchFinished,
    DialogDismissed,
    EndingHandled,
    EventPushed,
    HooksMissed,
    InputsRead,
    Interrupted,
    PromptBlocked,
    PromptSubmitted,
    Replied,
    StillBusy,
    StopAsked,
    TasksReported,
    ToolFinished,
    ToolStarted,
    TurnContinued,
    TurnEnded,
    TurnInput,
)
from channelkit.sessions.turn import Phase, Turn, advance

A, A2, B = (TurnInput(tag, chat, chat, True) for tag, chat in [("e1", "a"), ("e2", "a"), ("e3", "b")])
ALERT = TurnInput("e4", "webhook:ci:", "a", True)
IDLE, RUNNING, UNSURE = Phase
TURNS = TypeAdapter(Turn)
TYPED, TOOL, BATCH = PromptSubmitted(frozenset(), True, True), ToolStarted("Bash", False), BatchFinished(False)
STOP, WITH_TASK, REPORT = TurnEnded("text"), TurnEnded("text", tasks=frozenset("t")), TasksReported(frozenset("t"))


def sent(each, transcript=True):
    return PromptSubmitted(frozenset([each]), False, transcript)


def entered(each, at=math.inf):
    return InputsRead({each.tag: at}, frozenset([each]))


@pytest.mark.parametrize(
    ("observations", "phase", "answers"),
    [
        ([sent(A)], RUNNING, []),
        ([sent(A), TOOL, ToolFinished(), BATCH, STOP], IDLE, ["text"]),
        ([sent(A), STOP, STOP], IDLE, ["text"]),
        ([sent(A), STOP, EndingHandled(1)], IDLE, []),
        ([sent(A._replace(awaited=False)), STOP], IDLE, []),
        ([TYPED, STOP], IDLE, []),
        ([TOOL, entered(A), STOP], IDLE, [""]),
        ([sent(A), TYPED, STOP], IDLE, [""]),
        ([sent(A), sent(A2), BATCH, STOP], IDLE, ["text"]),
        ([sent(A), sent(B), BATCH, STOP], IDLE, [""]),
        ([sent(A), entered(B), STOP], IDLE, [""]),
        ([sent(A), TurnEnded("text", unseen=frozenset([B]))], IDLE, [""]),
        ([sent(A), TurnEnded("text", unseen=frozenset([B])), sent(B)], RUNNING, ["text"]),
        ([sent(A), TurnEnded("text", unseen=frozenset([B])), TYPED, entered(B)], RUNNING, [""]),
        ([sent(A), sent(B), TurnEnded("text", unseen=frozenset([B])), entered(B), STOP], IDLE, ["text", "text"]),
        ([sent(A), sent(B), TurnEnded("text", unseen=frozenset([B])), entered(B, at=2.5)], IDLE, [""]),
        ([sent(A), sent(B), TurnEnded("text", unseen=frozenset([B])), TOOL], RUNNING, [""]),
        ([sent(A), sent(B), TurnEnded("text", unseen=frozenset([B])), TOOL, entered(B, at=3.5)], RUNNING, ["text"]),
        ([sent(A), sent(B, transcript=False), STOP, STOP], IDLE, ["", "text"]),
        ([TYPED, TYPED, STOP, sent(A), entered(A), STOP], IDLE, [""]),
        ([TYPED, TYPED, BATCH, STOP, sent(A), STOP], IDLE, ["text"]),
        ([TYPED, Interrupted(9), sent(A), STOP], IDLE, ["text"]),
        ([TYPED, TOOL, Interrupted(1.5)], RUNNING, []),
        ([TYPED, TYPED, Interrupted(1.5)], RUNNING, []),
        ([sent(A), BatchFinished(True), STOP], IDLE, [""]),
        ([sent(A), DialogDismissed(1, timed_out=False)], IDLE, []),
        ([sent(A), DialogDismissed(1, timed_out=True)], UNSURE, []),
        ([sent(A), DialogDismissed(1, timed_out=True), TOOL, STOP], IDLE, [""]),
        ([sent(A), STOP, sent(B), DialogDismissed(1, timed_out=False)], RUNNING, ["text"]),
        ([TYPED, DialogDismissed(1, timed_out=False), sent(A), BATCH, STOP], IDLE, [""]),
        ([TYPED, DialogDismissed(1, timed_out=False), sent(A), TOOL, BATCH, STOP], IDLE, ["text"]),
        ([TYPED, sent(A), STOP, TurnEnded("more", continued=True), STOP], IDLE, ["text"]),
        ([TYPED, STOP, sent(A), TurnEnded("more", continued=True)], IDLE, []),
        ([sent(A), STOP, TOOL, TurnEnded("more", continued=True)], IDLE, ["text", "more"]),
        ([sent(A), STOP, TurnContinued(1.9)], RUNNING, ["text"]),
        ([sent(A), STOP, TurnEnded("more", continued=True), TurnContinued(2.1)], IDLE, ["text", "more"]),
        (
            [sent(A), STOP, TurnContinued(2), TurnEnded("more", continued=True), TurnContinued(3.9)],
            RUNNING,
            ["text", "more"],
        ),
        ([sent(A), STOP, TurnContinued(2), TYPED, STOP], IDLE, ["text", ""]),
        ([sent(A), STOP, sent(B), TurnContinued(2), TurnEnded("more", continued=True)], IDLE, ["text", "more"]),
        ([sent(A), WITH_TASK, REPORT, TurnEnded("more")], IDLE, ["text", "more"]),
        ([sent(A), WITH_TASK, sent(B), WITH_TASK, REPORT, TurnEnded("more")], IDLE, ["text", "text"]),
        ([TYPED, WITH_TASK, sent(A), REPORT, BATCH, STOP], IDLE, [""]),
        ([sent(A), WITH_TASK, TYPED, Interrupted(9), REPORT, TurnEnded("more")], IDLE, ["text"]),
        ([sent(A), PromptBlocked(frozenset([A.tag]), 2)], IDLE, []),
        ([TYPED, PromptBlocked(frozenset(), 2), sent(A), STOP], IDLE, ["text"]),
        ([TYPED, sent(A), PromptBlocked(frozenset([A.tag]), 3)], RUNNING, []),
        ([sent(A), HooksMissed(), STOP], IDLE, [""]),
        ([TYPED, PromptBlocked(frozenset(), 0.5)], RUNNING, []),
        ([HooksMissed()], UNSURE, []),
        ([HooksMissed(), TOOL], RUNNING, []),
        ([sent(A), HooksMissed(), Interrupted(1.5)], UNSURE, []),
        ([sent(A), TurnEnded(" ")], IDLE, [""]),
        ([sent(A), sent(B), STOP, entered(B, at=2.5), sent(A2), BATCH, STOP], IDLE, ["text", "text"]),
        ([sent(A), STOP, TOOL, TurnEnded("more", continued=True), TurnContinued(3.5)], IDLE, ["text", "more"]),
        ([ToolStarted("Bash", True), Replied("a"), StopAsked("Ada"), BATCH], IDLE, []),
        ([sent(A), TurnEnded("text", failure="rate_limit")], IDLE, [""]),
    ],
)
def test_transitions(observations, phase, answers):
    turn = Turn()
    for now, observation in enumerate(observations, 1):
        turn = advance(turn, observation, now).turn
    assert (turn.phase, [ending.answer for ending in turn.endings]) == (phase, answers)


@pytest.mark.parametrize(
    ("observations", "stop_asked_by"),
    [
        ([], "Ada"),
        ([sent(B)], "Ada"),
        ([TurnEnded(stopped_by="Ada")], "Ada"),
        ([TurnEnded(stopped_by="Ada"), sent(B)], ""),
        ([TYPED], ""),
        ([STOP], ""),
    ],
)
def test_a_stop_lasts_for_its_turn_and_that_turns_parallel_calls(observations, stop_asked_by):
    turn = Turn()
    for now, observation in enumerate([sent(A), StopAsked("Ada"), *observations], 1):
        turn = advance(turn, observation, now).turn
    assert turn.stop_asked_by == stop_asked_by


@pytest.mark.parametrize(
    ("observations", "in_progress", "busy_until"),
    [
        ([EventPushed(5)], "", 6),
        ([sent(ALERT)], "", 601),
        ([sent(ALERT), sent(A), TOOL, BATCH], "e4", 603),
        ([sent(ALERT), TOOL, ToolFinished()], "e4", 603),
        ([sent(ALERT), ToolStarted("Bash", True)], "", 602),
        ([sent(ALERT), StillBusy(False)], "", 602),
        ([sent(ALERT), STOP], "", 2),
        ([sent(ALERT), sent(A), STOP], "", 8),
        ([sent(ALERT), TYPED, STOP], "", 8),
        ([sent(ALERT), TurnEnded(stopped_by="Ada")], "", 7),
        ([sent(ALERT), STOP, TurnContinued(2)], "e4", 603),
        ([sent(ALERT), WITH_TASK, REPORT, TOOL, StillBusy(False)], "", 604),
        ([sent(ALERT), WITH_TASK, REPORT, TOOL, StillBusy(True)], "", 605),
    ],
)
def test_what_a_turn_has_in_hand_and_how_long_it_holds_events_back(observations, in_progress, busy_until):
    turn = Turn()
    for now, observation in enumerate(observations, 1):
        turn = advance(turn, observation, now).turn
    assert ("".join(turn.alerts_in_progress), turn.busy_until) == (in_progress, busy_until)


class ClientAndHub(RuleBasedStateMachine):
    """The client queues what comes during a turn, reads it at a tool call or in an unannounced turn, and writes its
    transcript late. Whatever happens, a final text goes only to the one chat that its turn was about."""

    def __init__(self):
        super().__init__()
        self.turn, self.clock = Turn(), itertools.count(1)
        self.reading, self.queue = None, []
        """What the real turn has read, and what waits behind it. "typed" stands for the terminal."""
        self.unwritten, self.pushed_at, self.known_seen, self.audiences = [], {}, set(), {}
        self.hub_is_deaf = self.continued = False
        self.tasks = {}
        """What the turn that started each background task had read."""

    @initialize(has_transcript=st.booleans())
    def begin(self, has_transcript):
        self.has_transcript = has_transcript

    def observe(self, observation):
        if not self.hub_is_deaf:
            self.turn, seen = advance(self.turn, observation, next(self.clock))
            self.known_seen |= seen

    def take_queue(self):
        self.reading += [part for each in self.queue for part in (each if isinstance(each, list) else [each])]
        self.unwritten += [(each, next(self.clock)) for each in self.queue if isinstance(each, TurnInput)]
        self.queue = []

    def after_turn(self):
        self.reading, self.continued = [] if self.queue else None, False
        if self.queue:
            self.take_queue()

    @rule(who=st.sampled_from(["a", "a", "b", "typed"]))
    def submit(self, who):
        prompt = who if who == "typed" else TurnInput(f"e{next(self.clock)}", who, who, True)
        self.pushed_at[prompt] = next(self.clock)
        self.queue.append(prompt)
        if self.reading is None:
            self.after_turn()
        self.observe(PromptSubmitted(frozenset([prompt]) - {"typed"}, who == "typed", self.has_transcript))

    @precondition(lambda self: self.reading is not None)
    @rule(comment=st.sampled_from([False, False, False, True]))
    def call_a_tool(self, comment):
        for observation in (TOOL, ToolFinished(), BatchFinished(comment)):
            self.observe(observation)
        self.reading += ["typed"] * comment
        self.take_queue()

    @precondition(lambda self: self.reading is not None)
    @rule()
    def start_a_task(self):
        self.tasks[f"t{next(self.clock)}"] = list(self.reading)
        self.call_a_tool(comment=False)

    @precondition(lambda self: self.tasks)
    @rule()
    def finish_a_task(self):
        self.queue.append(self.tasks.pop(task := min(self.tasks)))
        if self.reading is None:
            self.after_turn()
        self.observe(TasksReported(frozenset([task])))

    @precondition(lambda self: self.has_transcript and self.unwritten)
    @rule()
    def write_transcript(self):
        each, at = self.unwritten.pop(0)
        if each in ("Esc", "Go on"):
            self.observe((Interrupted if each == "Esc" else TurnContinued)(at))
        else:
            self.observe(InputsRead({each.tag: at}, frozenset([each]) - self.known_seen))
            self.known_seen.add(each)

    @precondition(lambda self: self.reading is not None)
    @rule()
    def escape(self):
        self.unwritten.append(("Esc", next(self.clock)))
        self.after_turn()

    @precondition(lambda self: self.reading is not None)
    @rule(goes_on=st.sampled_from([False, False, True]))
    def stop(self, goes_on=False):
        text, since = f"text {next(self.clock)}", self.turn.last_ended_began_at
        self.audiences[text] = {getattr(each, "destination", each) for each in self.reading}
        unseen = {each for each, at in self.pushed_at.items() if at >= since} - self.known_seen - {"typed"}
        self.observe(TurnEnded(text, unseen=frozenset(unseen), continued=self.continued, tasks=frozenset(self.tasks)))
        if goes_on:
            self.continued = True
            self.unwritten.append(("Go on", next(self.clock)))
        else:
            self.after_turn()

    @precondition(lambda self: self.turn.endings)
    @rule()
    def conclude(self):
        ending = self.turn.endings[0]
        if ending.answer:
            assert self.audiences[ending.answer] == {each.destination for each in ending.inputs}
        self.turn = advance(self.turn, EndingHandled(ending.began_at), next(self.clock)).turn

    @rule()
    def restart_the_hub(self):
        saved = json.dumps(self.turn, default=lambda part: list(part) if isinstance(part, frozenset) else vars(part))
        assert TURNS.validate_json(saved) == self.turn

    @rule(steps=st.lists(st.sampled_from(["typed", "stop", "escape"]), max_size=3))
    def lose_some_hooks(self, steps):
        self.hub_is_deaf = True
        for step in steps:
            if step == "typed":
                self.submit(step)
            elif self.reading is not None:
                getattr(self, step)()
        self.hub_is_deaf = False
        self.observe(HooksMissed())

    def teardown(self):
        while self.turn.endings:
            self.conclude()


TestClientAndHub = ClientAndHub.TestCase
TestClientAndHub.settings = settings(
    derandomize=True, max_examples=100, stateful_step_count=25, deadline=None, database=None
)


def test_a_busy_status_does_not_hide_an_esc():
    """The turn has started a server in the background, so the client says busy for as long as that runs."""
    turn = Turn()
    steps = [(1, PromptSubmitted(frozenset(), True, True)), (2, ToolStarted("Bash", False))]
    steps += [(10.1, StillBusy(False)), (11, Interrupted(10))]
    for now, observed in [*steps, *((now, StillBusy(False)) for now in range(30, 86_400, 30))]:
        turn = advance(turn, observed, now).turn
    assert turn.busy_until < 86_400
