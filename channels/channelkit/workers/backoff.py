"""Makes a project wait before its next worker is started, after one has failed or could not start.

The wait doubles with each crash in a row. It ends at once if the user changes the project's settings or its `env_file`.
"""

from collections import defaultdict
from dataclasses import dataclass

from channelkit.api.redaction import redact
from channelkit.config.files import stamp
from channelkit.notices import workers as worker_notices
from channelkit.sessions.projects import Project
from channelkit.store.store import Store

FIRST_PAUSE_S = 5
LONGEST_PAUSE_S = 3600


@dataclass(slots=True)
class _RecentFailures:
    """One project's recent failures."""

    crashes: int = 0
    paused_until: float = 0
    paused_with: object = None
    """The project's settings and the state of its `env_file` when the wait began."""


class Backoff:
    """The waits of all projects. Each method that writes must be called inside `Store.commit`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._steady = store.clock.steady
        self._records: defaultdict[str, _RecentFailures] = defaultdict(_RecentFailures)

    def is_paused(self, project: Project) -> bool:
        record = self._records[project.name]
        return self._steady() < record.paused_until and record.paused_with == _files_of(project)

    def pause(self, project: Project, problem: str, for_s: float, *, quietly: bool = False) -> None:
        """Starts a wait, and records why. Approvers are told, unless `quietly` is set."""
        record = self._records[project.name]
        record.paused_until = self._steady() + min(for_s, LONGEST_PAUSE_S)
        record.paused_with = _files_of(project)
        project.problem = problem
        if not quietly:
            worker_notices.cannot_run(self._store, project.name, problem)

    def note_crash(self, project: Project, error: str) -> None:
        """Starts a wait after a crash. Approvers are told from the second crash in a row."""
        record = self._records[project.name]
        record.crashes += 1
        for_s = FIRST_PAUSE_S * 2 ** min(record.crashes - 1, 10)
        self.pause(project, f"it has stopped: {redact(error)}", for_s, quietly=record.crashes < 2)

    def forget(self, project: Project) -> None:
        """Clears a project's failures, once its worker has worked."""
        self._records.pop(project.name, None)
        worker_notices.works_again(self._store, project.name)


def _files_of(project: Project) -> object:
    return project.settings, stamp(project.env_file)
