"""The `steps` table, which records what Claude and people did about an event, an incident or a task.

A step is one line of a timeline that no other table has: a tool call, the opening of a prompt, an acknowledgement or a
push, for example. Nothing of a turn that was typed at the terminal is stored here.
"""

import json
from collections.abc import Collection
from typing import Literal, NamedTuple

from channelkit.store.table import IN_LIST, DatabaseTable, storable

StepKind = Literal[
    # These happen in a turn.
    "call",
    "prompt",
    "private",  # Something was typed at the terminal, so the rest of the turn is not recorded.
    "left_out",  # A subagent may belong to an earlier turn, so its calls and all further prompts are not recorded.
    "too_many",  # The turn has had its share of steps, so its further calls are not recorded.
    # These happen to an incident.
    "acknowledged",
    "muted",
    "unmuted",
    "escalated",
    "severity",
    "relapsed",
    "resolved",
    "stale",
    # These happen to a task's change.
    "pushed",
    "fix_passed",
    "fix_failed",
]
CallResult = Literal["", "ran", "failed", "not_run", "unknown"]
"""How a tool call ended. It is empty until that is known, or is known never to be."""
_IN_TURN = "turn != 0 AND session = ? AND turn = ?"


class TurnKey(NamedTuple):
    """Identifies a turn, by its session's `seq` and the microsecond at which it began."""

    session: int
    turn: int


class StepRow(NamedTuple):
    """One step. Its texts have been masked."""

    seq: int
    kind: StepKind
    session: int = 0
    turn: int = 0
    """See `TurnKey`. It is 0 for a step that belongs to no turn."""
    task: int = 0
    incident: int = 0
    refers_to: int = 0
    """The `seq` of a prompt or of a change or, for a mute, the time at which it ends, in the same unit."""
    name: str = ""
    """The name of a tool, a person, a chat or a severity."""
    text: str = ""
    """What a call was about, such as its command, or the link that opens a pull request for a push."""
    diff: str = ""
    of_subagent: bool = False
    call_id: str = ""
    """Claude Code's ID for a call. It is empty if the session's hooks do not give it."""
    result: CallResult = ""


class StepTable(DatabaseTable[StepRow]):
    """The queries on steps."""

    name = "steps"
    row = StepRow

    def add(self, step: StepRow, tags: Collection[int] = ()) -> None:
        """Adds a step. `tags` has the `seq` of each event and overview that its turn has read so far."""
        self._insert(step._replace(name=storable(step.name), text=storable(step.text), diff=storable(step.diff)))
        for tag in tags:
            self._write("INSERT OR IGNORE INTO turn_inputs VALUES (?, ?, ?, ?)", tag, step.session, step.turn, step.seq)

    def count_in(self, turn: TurnKey, kind: StepKind) -> int:
        return int(self._value(f"SELECT count(*) FROM steps WHERE {_IN_TURN} AND kind = ?", *turn, kind))

    def unfinished_calls(self, turn: TurnKey) -> list[StepRow]:
        return self._where(f"{_IN_TURN} AND kind = 'call' AND result = '' ORDER BY seq", *turn)

    def finish(self, call: StepRow) -> None:
        """Saves a call's result, and what it was about in the end."""
        self._update(call.seq, {"result": call.result, "text": storable(call.text), "diff": storable(call.diff)})

    def newest_about(self, events: Collection[int], tasks: Collection[int], incident: int, limit: int) -> list[StepRow]:
        """Returns the newest steps of these tasks, of this incident, and of the turns that read these events."""
        listed = json.dumps(list(events))
        overviews = f"SELECT digest FROM pushes WHERE seq {IN_LIST}"
        query = f"""SELECT steps.seq FROM turn_inputs JOIN steps USING (session, turn)
                    WHERE (tag {IN_LIST} OR tag IN ({overviews})) AND steps.turn != 0 AND steps.seq >= turn_inputs.seq
                    UNION SELECT seq FROM steps WHERE task != 0 AND task {IN_LIST}
                    UNION SELECT seq FROM steps WHERE incident != 0 AND incident = ?
                    ORDER BY 1 DESC LIMIT ?"""
        return self._where(f"seq IN ({query})", listed, listed, json.dumps(list(tasks)), incident, limit)

    def tags_read_by(self, turn: TurnKey) -> list[int]:
        return self._column("SELECT tag FROM turn_inputs WHERE session = ? AND turn = ?", *turn)
