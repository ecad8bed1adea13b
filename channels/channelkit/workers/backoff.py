"""Makes a project's tasks wait before the next worker is started, after one has failed or could not start.

The wait doubles with each failure in a row. It ends at once if the user changes the project's settings or its
`env_file`. Tasks in copies wait apart from those in the checkout, since only they need git and a sandbox. So do
tasks with a model of their own, whose name may be mistyped.
"""

from collections import defaultdict
from dataclasses import dataclass

from channelkit.api.redaction import redact
from channelkit.config.files import stamp
from channelkit.notices import workers as worker_notices
from channelkit.sessions.projects import Project
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow

FIRST_PAUSE_S = 5
LONGEST_PAUSE_S = 3600


@dataclass(slots=True)
class _RecentFailures:
    """One project's recent failures."""

    in_a_row: int = 0
    paused_until: float = 0
    paused_with: object = None
    """The project's settings and the state of its `env_file` when the wait began."""


class Backoff:
    """The waits of all projects. Each method that writes must be called inside `Store.commit`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._steady = store.clock.steady
        self._records: defaultdict[tuple[str, bool, str], _RecentFailures] = defaultdict(_RecentFailures)

    def is_paused(self, project: Project, task: TaskRow) -> bool:
        record = self._records[_key(task)]
        return self._steady() < record.paused_until and record.paused_with == _files_of(project)

    def pause(
        self, project: Project, task: TaskRow, problem: str, for_s: float, *, kind: str = "", quietly: bool = False
    ) -> None:
        """Starts a wait, and records why. Approvers are told once of each `kind`, unless `quietly` is set."""
        record = self._records[_key(task)]
        record.paused_until = self._steady() + min(for_s, LONGEST_PAUSE_S)
        record.paused_with = _files_of(project)
        project.problem = problem
        if not quietly:
            worker_notices.cannot_run(self._store, task, problem, kind or problem)

    def pause_for_longer(
        self, project: Project, task: TaskRow, problem: str, *, kind: str = "", quietly: bool = False
    ) -> None:
        """Works like `pause`, and waits twice as long as the last time."""
        record = self._records[_key(task)]
        if not self.is_paused(project, task):  # Workers that ran side by side often fail together.
            record.in_a_row += 1
        for_s = FIRST_PAUSE_S * 2 ** min(record.in_a_row - 1, 10)
        self.pause(project, task, problem, for_s, kind=kind, quietly=quietly)

    def note_crash(self, project: Project, task: TaskRow, error: str) -> None:
        """Starts a wait after a crash. Approvers are told from the second crash in a row."""
        is_the_first = not self._records[_key(task)].in_a_row
        self.pause_for_longer(project, task, f"it has stopped: {redact(error)}", quietly=is_the_first)

    def forget(self, project: Project, task: TaskRow) -> None:
        """Clears a project's failures, once one of its tasks has finished a turn."""
        self._records.pop(_key(task), None)
        project.problem = ""
        worker_notices.works_again(self._store, task)


def _key(task: TaskRow) -> tuple[str, bool, str]:
    return task.project, task.works_in_a_copy, task.model


def _files_of(project: Project) -> object:
    return project.settings, stamp(project.env_file)
