"""Makes each task's copy when its worker starts, and deletes it again without losing an undecided change."""

import asyncio
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.copies.copy import Copy, delete_folder, temporary_folder_of
from channelkit.copies.destinations import NEW_BRANCH_PREFIX, in_plain_words
from channelkit.copies.git import GitFailed
from channelkit.copies.repository import Repository
from channelkit.ipc.locations import copies_of_hub, private_folder
from channelkit.notices import tasks as task_notices
from channelkit.sessions.projects import Project
from channelkit.store.store import Store
from channelkit.store.tasks import CopyState, TaskRow

LEAST_FREE_BYTES = 500 * 2**20
"""With less free disk than this, copies are deleted and none is made, so that there is always room for events."""


@dataclass(frozen=True, slots=True)
class TaskCopies:
    """The copies of all tasks. Call `prepare` and `delete` only while no worker is running in the copy."""

    _store: Store
    _state: Path
    _env: Mapping[str, str]
    _locks: WeakValueDictionary[int, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    @property
    def patches(self) -> Path:
        return self._state / "patches"

    def home_of(self, task: TaskRow) -> Path:
        return self._root() / task.task_id

    def lock_of(self, task: int) -> asyncio.Lock:
        return self._locks.setdefault(task, asyncio.Lock())

    def is_disk_short(self) -> bool:
        existing = next(each for each in (self._root(), *self._root().parents) if each.exists())
        return shutil.disk_usage(existing).free < LEAST_FREE_BYTES

    async def repository_for(self, project: Project, repo: str = "") -> Repository:
        # The project's remote may still have the name from before a rename.
        names = [each for each in self._store.repo_names.names_of(repo) if each in project.repos]
        name = names[0] if names else ""
        return await Repository.open(Path(project.folder), self._state / "repositories", self._env, name)

    async def prepare(self, project: Project, seq: int) -> Copy:
        """Brings a task's copy to where its next turn should start. It may raise `CommitRefused`."""
        async with self.lock_of(seq):
            copy = await self._brought_up_to_date(project, self._task(seq))
            await copy.remove_repositories_above(Path(project.folder))
            return copy

    async def _brought_up_to_date(self, project: Project, task: TaskRow) -> Copy:
        copy = Copy(await self.repository_for(project, task.repo), self.home_of(task))
        exists = task.copy == "ready" and copy.top.is_dir()
        # A chat's task follows the remote for as long as it has no work of its own in hand.
        if exists and (task.named_sha or task.branch or await self._has_edits(copy, task)):
            await copy.move_to(task.base)
            return copy
        change = self._store.changes.latest_of(task.seq)
        is_undecided = change is not None and change.state in ("open", "pushing") and change.base == task.base
        if change and is_undecided and not exists and task.copy != "outdated":
            await self._create(project, task, copy, task.base, with_edits_of=change.sha)
            return copy
        try:
            branches = await copy.repository.fetch()
        except GitFailed as failure:
            raise Misconfigured(in_plain_words(failure, copy.repository.address or "the checkout")) from None
        base, branch = await copy.repository.starting_point(branches, task.named_sha, task.named_branch)
        if exists and base == task.base:
            return copy
        await self._keep_edits(project, task)
        is_named = bool(task.named_sha or task.named_branch)
        merges_into = branch if branch in branches.tips and branch != branches.default else ""
        if branch.startswith(NEW_BRANCH_PREFIX):
            merges_into = task.merges_into
        await self._create(project, task, copy, base, branch=branch if is_named else "", merges_into=merges_into)
        return copy

    async def delete(self, project: Project | None, task: TaskRow) -> None:
        """Deletes a task's copy. Edits that no review has are first saved as a patch. Hold the task's lock for this."""
        if project:
            await self._keep_edits(project, task)
        elif task.mode == "fix" and task.copy in ("ready", "outdated"):
            problem = f"the project {task.project} is no longer listed"
            await self._store.commit_with_retries(partial(task_notices.edits_not_kept, self._store, task, problem))
        await self._store.commit_with_retries(partial(self._mark, task.seq, ""))
        await delete_folder(self.home_of(task))
        await delete_folder(temporary_folder_of(self.home_of(task)))  # A hub that was killed leaves this behind.

    async def write_patch(self, repository: Repository, task: TaskRow, commit: str) -> str:
        """Saves a commit in the form that `git am` reads, and returns the file's name."""
        patch = await repository.git("format-patch", "--stdout", "--binary", "--no-signature", "-1", commit)
        path = Path(private_folder(self.patches), f"{task.task_id}-{commit[:12]}.patch")
        await asyncio.to_thread(path.write_bytes, patch)
        return path.name

    def _root(self) -> Path:
        return Path(copies_of_hub(str(self._state), self._env))

    def _task(self, seq: int) -> TaskRow:
        task = self._store.tasks.get(seq)
        if not task:
            raise Misconfigured("the task has been deleted")
        return task

    def _mark(self, seq: int, state: CopyState) -> None:
        """Records that a copy is going. Only one that was up to date may be made again at the same commit."""
        task = self._task(seq)
        self._store.tasks.update(seq, copy=state, base="" if task.copy == "outdated" else task.base)

    async def _has_edits(self, copy: Copy, task: TaskRow) -> bool:
        try:
            return (await copy.snapshot(task.base)).tree != await copy.repository.tree_of(task.base)
        except ChannelError:  # There are too many of them, for example.
            return True

    async def _create(
        self, project: Project, task: TaskRow, copy: Copy, base: str, *, with_edits_of: str = "", **fields: str
    ) -> None:
        if self.is_disk_short():
            raise Misconfigured(f"less than {LEAST_FREE_BYTES // 2**20} MiB of disk is free, so it gets no copy")
        # If the hub stops before the copy is whole, this makes the next one delete what is there.
        await self._store.commit_with_retries(partial(self._mark, task.seq, "discarded"))
        private_folder(self._root().parent)
        await copy.repository.keep(base, task.task_id)
        await copy.create(base, Path(project.folder), with_edits_of=with_edits_of)
        folder = str(copy.folder_for(Path(project.folder)))

        def record() -> None:
            latest = self._task(task.seq)
            is_still_wanted = (latest.named_sha, latest.named_branch) == (task.named_sha, task.named_branch)
            state = "ready" if is_still_wanted else "outdated"
            change = self._store.changes.latest_of(task.seq)
            if with_edits_of and change and change.state == "discarded":  # An approver has discarded them meanwhile.
                return
            self._store.tasks.update(task.seq, copy=state, base=base, folder=folder, checked_tree="", **fields)

        await self._store.commit_with_retries(record)

    async def _keep_edits(self, project: Project, task: TaskRow) -> None:
        """Saves as a patch any edits that have had no review, as after a turn that was stopped, and tells approvers."""
        if task.mode != "fix" or task.copy not in ("ready", "outdated") or not self.home_of(task).is_dir():
            return
        try:
            copy = Copy(await self.repository_for(project, task.repo), self.home_of(task))
            tree = (await copy.snapshot(task.base)).tree
            change = self._store.changes.latest_of(task.seq)
            if tree in (await copy.repository.tree_of(task.base), change.tree if change else ""):
                return
            commit = await copy.repository.commit(tree, task.base, f"Unfinished edits of the task {task.task_id}")
            patch = self.patches / await self.write_patch(copy.repository, task, commit)
        except (ChannelError, OSError) as error:
            notice = partial(task_notices.edits_not_kept, self._store, task, str(error))
        else:
            notice = partial(task_notices.kept_as_a_patch, self._store, task, str(patch))
        await self._store.commit_with_retries(notice)
