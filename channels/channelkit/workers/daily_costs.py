"""Counts what each project's tasks have cost today, against its daily budget."""

from dataclasses import dataclass
from datetime import datetime

from channelkit.sessions.projects import Project
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow


@dataclass(frozen=True, slots=True)
class DailyCosts:
    """Reads and writes those sums."""

    _store: Store

    def today(self, project: str) -> float:
        return self._record(project)[1]

    def add(self, project: Project, task: TaskRow, usd: float) -> None:
        """Counts the cost of a task's requests. Call this inside `Store.commit`."""
        day, spent_usd = self._record(project.name)
        project.spent_usd = spent_usd + usd
        self._store.notes.put("", f"worker {project.name}", {"day": day, "spent_usd": project.spent_usd})
        self._store.costs.add(self._store.next_seq(), project.name, usd)
        self._store.tasks.add_cost(task.seq, usd)

    def _record(self, project: str) -> tuple[str, float]:
        """Returns the local date that is being counted, and its cost so far."""
        saved = self._store.notes.get("", f"worker {project}", {"day": ""})
        today = datetime.fromtimestamp(self._store.clock.now()).astimezone().date().isoformat()
        # A clock that is set back must not give a day's budget twice.
        return (saved["day"], saved["spent_usd"]) if today <= saved["day"] else (today, 0)
