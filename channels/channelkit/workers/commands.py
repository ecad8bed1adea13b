"""Carries out what approvers ask of a task from a chat: `/new`, `/clear`, `/model` and `/stop`."""

import re
from dataclasses import dataclass

from channelkit.sessions.projects import Project
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow
from channelkit.tasks.assignment import TaskAssigner
from channelkit.workers.pool import WorkerPool


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerCommands:
    """The actions behind those commands. Every method must be called inside `Store.commit`."""

    store: Store
    pool: WorkerPool
    assigner: TaskAssigner

    def task_for(self, project: Project, chat_id: str) -> TaskRow:
        """Returns a chat's own task, and creates it if the chat has none yet."""
        return self.assigner.for_chat(project, chat_id)

    def catch_up(self, bridge: str, chat: str) -> None:
        self.assigner.catch_up(bridge, chat)

    def start(self, project: Project, chat_id: str) -> TaskRow:
        """Gives a chat a new task, and starts its worker even if no event waits for it."""
        task = self.assigner.for_chat(project, chat_id, afresh=True)
        self.store.after_commit(lambda: self.pool.asked_for.add(task.seq))
        return task

    def clear(self, task: TaskRow) -> None:
        """Makes the task's next turn begin a fresh conversation. Its copy and its review stay."""
        self.store.tasks.update(task.seq, conversation="")
        self._replace(task, forgets=True)

    def use_model(self, task: TaskRow, model: str) -> bool:
        """Chooses the model for the task's next turns. Returns False if the text cannot be a model's name."""
        if not re.fullmatch(r"\w[\w.:@/\[\]-]{0,199}", model):
            return False
        self.store.tasks.update(task.seq, model="" if model == "default" else model)
        self._replace(task, forgets=False)
        return True

    def stop(self, task: int, by: str) -> None:
        worker = self.pool.running.get(task)
        if worker:
            self.pool.stop(worker, by)

    def _replace(self, task: TaskRow, *, forgets: bool) -> None:
        """Makes a running worker leave after its turn, so that the next one starts with the new choices."""

        def after_its_turn() -> None:
            worker = self.pool.running.get(task.seq)
            if worker:
                worker.forgets |= forgets
                worker.leave_after_its_turn("it was asked to")

        self.store.after_commit(after_its_turn)
