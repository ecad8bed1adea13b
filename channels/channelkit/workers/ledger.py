"""What outlives a project's worker: today's cost, its conversation, and a model chosen from chat."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from channelkit.store.store import Store


@dataclass(frozen=True, slots=True)
class Entry:
    day: str = ""
    spent_usd: float = 0
    conversation: str = ""
    model: str = ""


@dataclass(frozen=True, slots=True)
class Ledger:
    _store: Store

    def of(self, project: str) -> Entry:
        entry = Entry(**self._store.notes.get("", f"worker {project}", {}))
        today = datetime.fromtimestamp(self._store.clock.now()).astimezone().date().isoformat()
        # A clock that is set back must not give a day's budget twice.
        return entry if today <= entry.day else replace(entry, day=today, spent_usd=0)

    def change(self, project: str, **fields: Any) -> None:
        """Within a change."""
        self._store.notes.put("", f"worker {project}", asdict(replace(self.of(project), **fields)))
