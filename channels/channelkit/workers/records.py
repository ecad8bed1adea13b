"""Saves what must outlive a project's worker: today's cost, its conversation, and any model that was chosen from a
chat.
"""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from channelkit.store.store import Store


@dataclass(frozen=True, slots=True)
class WorkerRecord:
    """What is saved for one project."""

    day: str = ""
    """The local date that `spent_usd` is for."""
    spent_usd: float = 0
    conversation: str = ""
    model: str = ""


@dataclass(frozen=True, slots=True)
class WorkerRecords:
    """Reads and writes those records."""

    _store: Store

    def of(self, project: str) -> WorkerRecord:
        """Returns a project's record. Its cost starts again from zero on each new day."""
        entry = WorkerRecord(**self._store.notes.get("", f"worker {project}", {}))
        today = datetime.fromtimestamp(self._store.clock.now()).astimezone().date().isoformat()
        # A clock that is set back must not give a day's budget twice.
        return entry if today <= entry.day else replace(entry, day=today, spent_usd=0)

    def change(self, project: str, **fields: Any) -> None:
        """Changes some fields of a project's record. Call this inside `Store.commit`."""
        self._store.notes.put("", f"worker {project}", asdict(replace(self.of(project), **fields)))
