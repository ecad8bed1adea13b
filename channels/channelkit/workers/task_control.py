"""Answers the `channelkit` command's requests about tasks: `tasks discard`, `resume`, and `doctor`'s check of a
project.
"""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from channelkit.api.errors import Rejected, Unavailable
from channelkit.approvals.reviews import Reviews
from channelkit.claude.client import started_at
from channelkit.schedule import NEVER
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Sessions
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow
from channelkit.workers import readiness, user_rules
from channelkit.workers.pool import STOP_DEADLINE_S, WorkerPool
from channelkit.workers.worker_config import harmless_git

TERMINAL_CHECKED_S = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskControl:
    """Each public coroutine is one operation of `hub/control.py`."""

    store: Store
    sessions: Sessions
    pool: WorkerPool
    reviews: Reviews

    async def discard(self, task_id: str) -> dict[str, Any]:
        """Drops a task's change, its copy and the events that wait for it, and stops its turn."""

        def drop() -> None:
            task = self._task(task_id)
            change = self.store.changes.latest_of(task.seq)
            if task.terminal or (change and change.state == "pushing"):
                raise Rejected(f"{task_id} is open at a terminal, or its change is being pushed; try again after that")
            if change and change.state == "open":
                self.reviews.close(change, "discarded")
            if task.copy:
                self.store.tasks.update(task.seq, copy="discarded")
            self.store.events.cancel_unsent_of_task(task.seq)
            self._stop(task)

        await self.store.commit(drop)
        return {}

    async def resume(self, task_id: str, pid: int) -> dict[str, Any]:
        """Hands a task to the process with this ID, once its worker has gone. Returns what that needs to go on."""

        def hand_over() -> TaskRow:
            task = self._task(task_id)
            if task.terminal and _is_running(task):
                raise Rejected(f"{task_id} is already open at a terminal")
            self.store.tasks.update(task.seq, terminal=[pid, started_at(pid)], used_at=self.store.clock.steady())
            self._stop(task)
            return task

        project = self._project(self._task(task_id))
        task = await self.store.commit(hand_over)
        if not await self.pool.changed.until(lambda: task.seq not in self.pool.running, 3 * STOP_DEADLINE_S):
            raise Unavailable(f"the worker of {task_id} has not stopped; try again")
        transcript = self.pool.worker_config.transcript(self._task(task_id))
        if not transcript:
            raise Rejected(f"{task_id} has no conversation to resume")
        answer = {"transcript": str(transcript), "folder": project.folder, "is_a_copy": task.works_in_a_copy}
        if not task.works_in_a_copy:
            return answer
        copy = await self.pool.copies.prepare(project, task.seq)
        rules = user_rules.for_a_copy(self.pool.worker_config.user_rules(project), copy.repository.top, copy.top)
        folder = str(copy.folder_for(Path(project.folder)))
        return answer | {"folder": folder, "name": task.name, "rules": rules | {"allow": []}, "env": harmless_git()}

    async def check(self, project: str) -> dict[str, Any]:
        """Returns what `doctor` says of a project's sandbox and remote, as the hub's own environment finds them."""
        self.pool.project_list.follow()
        listed = self.sessions.projects.get(project)
        if not listed:
            raise Rejected(f"the hub does not know the project {project}")
        state = self.pool.config_file.path.parent
        return {"findings": await readiness.findings(listed, state, self.pool.worker_config.hub_env)}

    def review(self) -> float:
        """Takes back each task whose terminal has closed, and has discarded copies deleted.

        The hub's schedule calls this inside `Store.commit`.
        """
        handed_over = self.store.tasks.at_a_terminal()
        for task in handed_over:
            if not _is_running(task):
                self.store.tasks.update(task.seq, terminal=[], used_at=self.store.clock.steady())
                self.store.after_commit(self.pool.note_left_files)
        unwanted = self.store.tasks.with_an_unwanted_copy()
        if any(each.seq not in self.pool.running and not each.terminal for each in unwanted):
            self.store.after_commit(self.pool.note_left_files)
        return self.store.clock.steady() + TERMINAL_CHECKED_S if handed_over else NEVER

    def _task(self, task_id: str) -> TaskRow:
        task = self.store.tasks.find(task_id)
        if not task:
            raise Rejected(f"there is no task {task_id}; `channelkit tasks` lists them")
        return task

    def _project(self, task: TaskRow) -> Project:
        self.pool.project_list.follow()
        project = self.sessions.projects.get(task.project)
        if not project:
            raise Rejected(f"the project {task.project} is no longer listed in config.toml")
        return project

    def _stop(self, task: TaskRow) -> None:
        worker = self.pool.running.get(task.seq)
        if worker:
            self.pool.stop(worker, "the user at the terminal")
            self.store.after_commit(partial(worker.leave_after_its_turn, "it was asked to"))


def _is_running(task: TaskRow) -> bool:
    pid, since = task.terminal
    return int(pid) != os.getpid() and abs(started_at(int(pid)) - since) < 2
