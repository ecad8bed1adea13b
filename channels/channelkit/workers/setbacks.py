"""Why a project has no worker, and how long it rests before the next try. It works within a change."""

from collections import defaultdict
from dataclasses import dataclass

from channelkit.api.redaction import redact
from channelkit.config.files import stamp
from channelkit.notices import workers as worker_notices
from channelkit.sessions.projects import Project
from channelkit.store.store import Store

FIRST_REST_S, LONGEST_REST_S = 5, 3600


@dataclass(slots=True)
class _Record:
    crashes: int = 0
    rests_until: float = 0
    rests_with: object = None
    """A change of its settings or its env_file ends the rest."""


class Setbacks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._steady = store.clock.steady
        self._records: defaultdict[str, _Record] = defaultdict(_Record)

    def is_resting(self, project: Project) -> bool:
        record = self._records[project.name]
        return self._steady() < record.rests_until and record.rests_with == _files_of(project)

    def rest(self, project: Project, problem: str, for_s: float, *, quietly: bool = False) -> None:
        record = self._records[project.name]
        record.rests_until = self._steady() + min(for_s, LONGEST_REST_S)
        record.rests_with, project.problem = _files_of(project), problem
        if not quietly:
            worker_notices.cannot_run(self._store, project.name, problem)

    def note_crash(self, project: Project, error: str) -> None:
        record = self._records[project.name]
        record.crashes += 1
        for_s = FIRST_REST_S * 2 ** min(record.crashes - 1, 10)
        self.rest(project, f"it has stopped: {redact(error)}", for_s, quietly=record.crashes < 2)

    def forget(self, project: Project) -> None:
        self._records.pop(project.name, None)
        worker_notices.works_again(self._store, project.name)


def _files_of(project: Project) -> object:
    return project.settings, stamp(project.env_file)
