"""Says how each task stands, for `/tasks` and `channelkit tasks`. It reads only the database, so no hub need run."""

import json
from typing import Any, Literal

from channelkit.clock import iso
from channelkit.store.store import Store
from channelkit.store.tasks import ChangeRow, TaskRow

TaskState = Literal[
    "queued", "running", "waiting", "resumed", "review", "pushing", "pushed", "passed", "failed", "discarded", "idle"
]
WORDS: dict[TaskState, str] = {
    "queued": "waits for its turn",
    "running": "Claude is working",
    "waiting": "waits for an approver",
    "resumed": "is open at a terminal",
    "review": "has a change to review",
    "pushing": "its change is being pushed",
    "pushed": "its change was pushed",
    "passed": "its pushed fix passed",
    "failed": "its pushed fix failed",
    "discarded": "its change was discarded",
    "idle": "idle",
}
UNDER_WAY: tuple[TaskState, ...] = "queued", "running", "waiting", "resumed", "review", "pushing"


def with_states(store: Store, tasks: list[TaskRow]) -> list[tuple[TaskRow, TaskState]]:
    """Returns the tasks with their states, leaving out any that has never had work to do."""
    in_a_turn: dict[int, TaskState] = {}
    for row in store.sessions.live():
        saved = json.loads(row.memory)
        if saved.get("task") and saved["turn"]["phase"] != "idle":
            in_a_turn[saved["task"]] = "waiting" if saved["turn"]["has_open_prompt"] else "running"
    found = [(task, in_a_turn.get(task.seq) or _state_between_turns(store, task)) for task in tasks]
    return [(task, state) for task, state in found if task.conversation or task.cost_usd or state != "idle"]


def _state_between_turns(store: Store, task: TaskRow) -> TaskState:
    if task.terminal:
        return "resumed"
    if store.events.waiting_for_task(task.seq, 1):
        return "queued"
    change = store.changes.latest_of(task.seq)
    if not change or change.state in ("replaced", "expired"):
        return "idle"
    if change.state == "open":
        return "review"
    if change.state == "pushed":
        return result_of(change) or "pushed"
    return "pushing" if change.state == "pushing" else "discarded"


def result_of(change: ChangeRow) -> Literal["passed", "failed", ""]:
    """Returns what the runs on a pushed change have shown so far."""
    if False in change.results.values():
        return "failed"
    return "passed" if change.results and all(change.results.values()) else ""


def fields(store: Store, task: TaskRow, state: TaskState) -> dict[str, Any]:
    """Returns a task as `channelkit tasks --json` prints it."""
    incident = store.incidents.get(task.incident)
    return {
        "id": task.task_id,
        "project": task.project,
        "title": task.title,
        "mode": task.mode,
        "state": state,
        "folder": task.folder if task.copy or not task.works_in_a_copy else "",
        "cost_usd": round(task.cost_usd, 6),
        "incident": incident.incident_id if incident else None,
        "used_at": iso(store.clock.wall(task.used_at)),
    }
