"""The tables of tasks, and of the changes that they offer for review.

A task is one unattended conversation with Claude, about one chat or one incident. A change is a commit that the hub
has made from a task's edits. Every time here is a `Clock.steady` time.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from channelkit.api.messages import Mode
from channelkit.store import ids
from channelkit.store.table import DatabaseTable

CopyState = Literal["", "ready", "outdated", "discarded"]
"""Whether a task has a copy of its project. One that is outdated or discarded is deleted once no worker uses it."""
ChangeState = Literal["open", "pushing", "pushed", "discarded", "replaced", "expired"]
CheckVerdict = Literal["passed", "failed", "inconclusive", "not_run"]
SHORTEST_SHA = 7
_HIGHEST_DELETED = "last task number"


class TaskRow(NamedTuple):
    """One task."""

    seq: int
    number: int
    """The short number in its ID."""
    project: str
    purpose: str
    """What it is for, such as one chat or one incident. `tasks/assignment.py` words this."""
    mode: Mode
    title: str
    config_folder: str
    """Where Claude Code keeps its conversation, relative to the state folder."""
    used_at: float
    is_current: bool = True
    """False once another task has taken over its purpose. It then gets only the replies to its own messages."""

    # These come from the events that it has been given.
    lane: str = ""
    """The queue and the sender of its first alert. Alerts that share these can be gathered into a storm."""
    has_own_mode: bool = False
    """True if its mode is that of a route, a sender or a schedule, and not its project's."""
    is_critical: bool = False
    audience: str = ""
    """Who gets notices about it: a chat's ID, the approvers, or nobody."""
    source: str = ""
    cause: str = ""
    incident: int = 0
    retries: int = 0
    """How many times a pushed fix has failed, and the task has been resumed for that."""

    # These are about its conversation.
    session: int = 0
    """The session of its latest worker."""
    conversation: str = ""
    model: str = ""
    """The model that `/model` has chosen."""
    cost_usd: float = 0
    terminal: Sequence[float] = ()
    """The process ID and the start time of the terminal that `channelkit resume` has handed it to, while that runs."""
    folder: str = ""
    """Where Claude works. It is empty until a worker has started."""

    # These are about its copy of the project.
    repo: str = ""
    named_sha: str = ""
    """The commit that its latest alert names. This and `named_branch` have not been checked."""
    named_branch: str = ""
    copy: CopyState = ""
    base: str = ""
    """The commit that its next change builds on."""
    branch: str = ""
    """The branch that its next change should go to, if it can. With none, that goes to a new branch."""
    merges_into: str = ""
    """The branch that a pull request for a new branch should be merged into."""
    checked_tree: str = ""
    """The git tree on which the project's check last ran."""
    checked_with: str = ""
    checked_beside: str = ""
    """Names any files that the check could use although they were not in that tree, since git ignores them."""
    check_passed: bool = False

    @property
    def task_id(self) -> str:
        return ids.task_id(self.number)

    @property
    def name(self) -> str:
        """The name under which its worker appears among the sessions."""
        return f"{self.project[:32]}-{self.task_id}"

    @property
    def works_in_a_copy(self) -> bool:
        return self.mode != "ask"


class ChangeRow(NamedTuple):
    """One commit that waits for a review, or has had one."""

    seq: int
    task: int
    session: int
    """The worker that made it."""
    base: str
    tree: str
    sha: str
    message: str
    """The commit's message, which is Claude's summary."""
    files: str
    """A few words on how large it is."""
    warnings: Sequence[str]
    command: str
    """The project's check. It is empty if the project has none."""
    verdict: CheckVerdict
    patch: str
    """The name of the file that holds it as a patch, until it is pushed or discarded."""
    aim: str
    """The branch that it should go to, if it can. See `TaskRow.branch`."""
    merges_into: str
    remote: str
    """The address that it would be pushed to, without any login."""
    branch: str
    """The branch that its card names. It is empty if it cannot be pushed."""
    problem: str
    """Why it was not pushed, or cannot be."""
    state: ChangeState = "open"
    token: str = ""
    """The token of its latest prompt."""
    results: Mapping[str, bool | None] = {}
    """Once it is pushed: for each part that was failing, whether it has passed on this commit, or None."""

    @property
    def short_sha(self) -> str:
        return self.sha[:SHORTEST_SHA]


class TaskTable(DatabaseTable[TaskRow]):
    """The queries on tasks."""

    name = "tasks"
    row = TaskRow
    json_columns = ("terminal",)

    def get(self, seq: int) -> TaskRow | None:
        return self._first("seq = ?", seq) if seq else None

    def find(self, task_id: str) -> TaskRow | None:
        return self._first("number = ?", ids.task_number(task_id))

    def current(self, project: str, purpose: str) -> TaskRow | None:
        return self._first("is_current AND project = ? AND purpose = ?", project, purpose)

    def was_replaced_in_its_mode(self, task: TaskRow) -> bool:
        """Returns whether a later task has the same project, purpose and mode, as it does after `/new`."""
        same = "project = ? AND purpose = ? AND mode = ? AND seq > ?"
        return self._first(same, task.project, task.purpose, task.mode, task.seq) is not None

    def newest(self, limit: int = -1) -> list[TaskRow]:
        return self._where("1 ORDER BY used_at DESC LIMIT ?", limit)

    def of_incident(self, incident: int) -> list[TaskRow]:
        return self._where("incident != 0 AND incident = ? ORDER BY seq", incident)

    def latest_from(self, lane: str, limit: int) -> list[TaskRow]:
        return self._where("lane != '' AND lane = ? ORDER BY seq DESC LIMIT ?", lane, limit)

    def with_a_copy(self) -> list[TaskRow]:
        """Returns the tasks that have a copy, the one that has been unused for longest first."""
        return self._where("copy != '' ORDER BY used_at")

    def with_an_unwanted_copy(self) -> list[TaskRow]:
        return self._where("copy IN ('outdated', 'discarded')")

    def at_a_terminal(self) -> list[TaskRow]:
        return self._where("terminal != '[]'")

    def unused_since(self, moment: float) -> list[TaskRow]:
        return self._where("used_at < ?", moment)

    def next_number(self) -> int:
        """Returns a number that no task has had, even one that has been deleted."""
        deleted = self._value(f"SELECT value FROM notes WHERE bridge = '' AND key = '{_HIGHEST_DELETED}'") or 0
        return max(int(self._value("SELECT ifnull(max(number), 0) FROM tasks")), int(deleted)) + 1

    def add(self, task: TaskRow) -> None:
        self._insert(task)

    def update(self, seq: int, **fields: Any) -> None:
        self._update(seq, fields)

    def add_cost(self, seq: int, usd: float) -> None:
        self._write("UPDATE tasks SET cost_usd = cost_usd + ? WHERE seq = ?", usd, seq)

    def delete(self, task: TaskRow) -> None:
        self._write("REPLACE INTO notes VALUES ('', ?, ?)", _HIGHEST_DELETED, str(self.next_number() - 1))
        self._write("DELETE FROM changes WHERE task = ?", task.seq)
        self._write("DELETE FROM tasks WHERE seq = ?", task.seq)


class ChangeTable(DatabaseTable[ChangeRow]):
    """The queries on changes."""

    name = "changes"
    row = ChangeRow
    json_columns = "warnings", "results"

    def get(self, seq: int) -> ChangeRow | None:
        return self._first("seq = ?", seq)

    def latest_of(self, task: int) -> ChangeRow | None:
        return self._first("task = ? ORDER BY seq DESC", task)

    def latest_for_incident(self, incident: int) -> ChangeRow | None:
        of_its_tasks = "task IN (SELECT seq FROM tasks WHERE incident = ?)"
        return self._first(f"{of_its_tasks} ORDER BY seq DESC", incident)

    def reviewed_by(self, token: str) -> ChangeRow | None:
        """Returns the undecided change whose review has this token."""
        return next((each for each in self.undecided() if each.token == token), None)

    def of_task(self, task: int) -> list[ChangeRow]:
        return self._where("task = ? ORDER BY seq", task)

    def undecided(self) -> list[ChangeRow]:
        """Returns the changes that wait for a review, or are being pushed. A task has at most one."""
        return self._where("state IN ('open', 'pushing')")

    def given_up_after_a_push(self) -> list[ChangeRow]:
        """Returns the changes that were closed after a push had failed, until their `problem` is cleared."""
        return self._where("state IN ('discarded', 'replaced', 'expired') AND problem != '' AND branch != ''")

    def pushed_as(self, sha: str) -> ChangeRow | None:
        """Returns the pushed change with this commit. The hash may be shortened, as git allows."""
        if len(sha) < SHORTEST_SHA:
            return None
        return self._first("sha BETWEEN ? AND ? AND state IN ('pushing', 'pushed')", sha, f"{sha}g")

    def diff_of(self, change: ChangeRow) -> str:
        return str(self._value("SELECT diff FROM change_diffs WHERE seq = ?", change.seq) or "")

    def add(self, change: ChangeRow, diff: str) -> None:
        self._insert(change)
        self._write("INSERT INTO change_diffs VALUES (?, ?)", change.seq, diff)

    def update(self, seq: int, **fields: Any) -> None:
        self._update(seq, fields)

    def close(self, change: ChangeRow, state: ChangeState) -> None:
        self._update(change.seq, {"state": state})
        self._write("DELETE FROM change_diffs WHERE seq = ?", change.seq)
