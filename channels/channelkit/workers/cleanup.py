"""Deletes the copies and the tasks that are no longer needed: by their age, or at once when the disk is short."""

import contextlib
from dataclasses import dataclass
from functools import partial

import structlog

from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain
from channelkit.approvals.reviews import Reviews
from channelkit.config.config_file import ConfigFile
from channelkit.copies.copy import Copy, delete_folder
from channelkit.notices import tasks as task_notices
from channelkit.sessions.session import Sessions
from channelkit.store.retention import SHORTEST_MEMORY_S
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow
from channelkit.workers.pool import WorkerPool
from channelkit.workers.task_copies import TaskCopies

log = structlog.get_logger()

SWEEP_EVERY_S = 3600
DISK_CHECKED_S = 5
"""While a task is running in a copy, the free disk is checked this often."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskCleanup:
    """The hub keeps `run` going."""

    store: Store
    config_file: ConfigFile
    sessions: Sessions
    pool: WorkerPool
    copies: TaskCopies
    reviews: Reviews

    async def run(self) -> None:
        while True:
            self.pool.may_have_left_files = False
            try:
                await self._sweep()
            except (ChannelError, OSError) as error:
                log.warning("old tasks cannot be deleted", problem=explain(error))
            is_growing = any(each.task.works_in_a_copy for each in self.pool.running.values())
            await self.pool.changed.until(
                lambda: self.pool.may_have_left_files, DISK_CHECKED_S if is_growing else SWEEP_EVERY_S
            )

    async def _sweep(self) -> None:
        for task in self.store.tasks.with_a_copy():
            await self._tidy(task.seq)
        if self.pool.running and self.copies.is_disk_short():
            self.pool.stop_work_in_copies()
        keep_s = max(self.config_file.current().hub.keep_days * 86400, SHORTEST_MEMORY_S)
        for task in self.store.tasks.unused_since(self.store.clock.steady() - keep_s):
            await self._delete(task)

    def _is_in_use(self, task: TaskRow) -> bool:
        return task.seq in self.pool.running or bool(task.terminal)

    async def _tidy(self, seq: int) -> None:
        """Deletes a copy that nothing needs, or brings its `.git` up to date after a push."""
        if seq in self.pool.running:
            return
        async with self.copies.lock_of(seq):
            task = self.store.tasks.get(seq)
            if not task or not task.copy or self._is_in_use(task):
                return
            project = self.sessions.projects.get(task.project)
            if task.copy != "ready" or task.mode == "investigate" or self.copies.is_disk_short():
                await self.copies.delete(project, task)
            elif project and not Copy.is_at(self.copies.home_of(task), task.base):
                with contextlib.suppress(ChannelError, OSError):
                    repository = await self.copies.repository_for(project, task.repo)
                    await Copy(repository, self.copies.home_of(task)).move_to(task.base)

    async def _delete(self, old: TaskRow) -> None:
        async with self.copies.lock_of(old.seq):
            if not self._is_unused(old):
                return
            project = self.sessions.projects.get(old.project)
            if old.copy:
                await self.copies.delete(project, old)
            if not await self.store.commit(partial(self._forget, old)):
                return
            await delete_folder(self.config_file.path.parent / old.config_folder)
            if project and old.works_in_a_copy and old.folder:
                with contextlib.suppress(ChannelError, OSError):
                    await (await self.copies.repository_for(project, old.repo)).forget(old.task_id)

    def _is_unused(self, old: TaskRow) -> bool:
        task = self.store.tasks.get(old.seq)
        change = self.store.changes.latest_of(old.seq)
        if not task or task.used_at != old.used_at or self._is_in_use(task):
            return False
        return not self.store.events.waiting_for_task(task.seq, 1) and not (change and change.state == "pushing")

    def _forget(self, task: TaskRow) -> bool:
        """Deletes a task's row, and closes its review. Returns False if the task has been used meanwhile."""
        if not self._is_unused(task):
            return False
        change = self.store.changes.latest_of(task.seq)
        if change and change.state == "open":
            self.reviews.close(change, "expired")
            task_notices.kept_as_a_patch(self.store, task, str(self.copies.patches / change.patch))
        self.store.tasks.delete(task)
        return True
