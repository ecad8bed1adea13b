"""Pushes each change that an approver has allowed, exactly where its card said, or else asks again with a new card.

A tap only marks the change in the database. So after a crash the next hub finds it there, and looks at the remote to
see whether the commit has arrived already.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial

from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.redaction import explain
from channelkit.approvals.reviews import Reviews
from channelkit.background import Background
from channelkit.copies import destinations
from channelkit.copies.git import GitFailed
from channelkit.copies.repository import Branches, Repository
from channelkit.notices import tasks as task_notices
from channelkit.schedule import NEVER
from channelkit.sessions.session import Sessions
from channelkit.store.steps import StepRow
from channelkit.store.store import Store
from channelkit.store.tasks import ChangeRow, TaskRow
from channelkit.workers.task_copies import TaskCopies

_BASE_IS_GONE = "the commit that it builds on is not on the remote, or no longer, and a push would publish that too"


async def with_destination(
    change: ChangeRow, task: TaskRow, repository: Repository, branches: Branches, protected: Sequence[str]
) -> ChangeRow:
    """Returns the change with the remote and the branch that it would go to now, or with why it cannot be pushed."""
    change = change._replace(remote=repository.address, branch="", problem="")
    if not repository.remote:
        return change._replace(problem="the project has no remote")
    if not await repository.branches_with(change.base):
        return change._replace(problem=_BASE_IS_GONE)
    name = f"{task.task_id}-{change.short_sha}"
    branch = destinations.branch_for(branches, aim=change.aim, base=change.base, protected=protected, new_name=name)
    if branch != change.aim and branch in branches.tips:
        return change._replace(problem=f"the branch {branch} exists already")
    # Once a card has named a new branch, that stays its destination.
    return change._replace(branch=branch, aim=change.aim if branch == change.aim else "")


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangePusher:
    """Carries out pushes in the background."""

    store: Store
    sessions: Sessions
    copies: TaskCopies
    reviews: Reviews
    background: Background
    keep_hub: Callable[[], AbstractContextManager[None]]
    after_each: Callable[[], None]
    """Is called after each attempt, since a copy must follow a commit that has been pushed."""
    _under_way: set[int] = field(default_factory=set)

    def review(self) -> float:
        """Begins each push that is due. The hub's schedule calls this."""
        for change in self.store.changes.undecided():
            if change.state == "pushing" and change.seq not in self._under_way:
                self._under_way.add(change.seq)
                self.background.spawn(self._carry_out(change.seq))
        for change in self.store.changes.given_up_after_a_push():
            if change.seq not in self._under_way:
                self._under_way.add(change.seq)
                self.background.spawn(self._look_once_more(change))
        return NEVER

    async def _look_once_more(self, change: ChangeRow) -> None:
        """Tells people if a change that they have given up is on the remote. A killed hub's push can arrive late."""
        task = self.store.tasks.get(change.task)
        project = self.sessions.projects.get(task.project) if task else None
        arrived_on = ""

        def record() -> None:
            self.store.changes.update(change.seq, problem="")
            if task and arrived_on:
                task_notices.pushed_after_all(self.store, task, change, arrived_on)

        with self.keep_hub():
            with suppress(ChannelError, OSError):
                if task and project:
                    repository = (await self.copies.repository_for(project, task.repo)).destination
                    await repository.fetch()
                    arrived_on = await _branch_that_has(repository, task, change)
            await self.store.commit_with_retries(record)
        self._under_way.discard(change.seq)

    async def _carry_out(self, seq: int) -> None:
        try:
            with self.keep_hub():
                # The tap may have been read before it was on disk. Nothing is pushed until it is.
                change = await self.store.commit_with_retries(partial(self._confirmed, seq))
                task = self.store.tasks.get(change.task) if change else None
                if change and task:
                    try:
                        outcome = await self._push(task, change)
                    except (ChannelError, OSError) as error:
                        outcome = partial(self.reviews.ask_again, change._replace(problem=explain(error)))
                    await self.store.commit_with_retries(outcome)
        finally:
            self._under_way.discard(seq)
            self.after_each()

    def _confirmed(self, seq: int) -> ChangeRow | None:
        change = self.store.changes.get(seq)
        if not change or change.state != "pushing":
            return None
        self.store.changes.update(seq, problem="")
        return change

    async def _push(self, task: TaskRow, change: ChangeRow) -> Callable[[], None]:
        """Pushes a change if its card still tells the truth. Returns what to record of that."""
        project = self.sessions.projects.get(task.project)
        if not project:
            raise Misconfigured(f"the project {task.project} is no longer listed in config.toml")
        repository = (await self.copies.repository_for(project, task.repo)).destination
        protected = project.settings.protected
        try:
            branches = await repository.fetch()
            arrived_on = await _branch_that_has(repository, task, change)
            if arrived_on:
                return partial(self._record_push, change._replace(branch=arrived_on), "")
            now = await with_destination(change, task, repository, branches, protected)
            if (now.remote, now.branch) != (change.remote, change.branch):
                return partial(self.reviews.ask_again, now._replace(problem=now.problem or _what_changed(change, now)))
            return partial(
                self._record_push, change, await repository.push(change.sha, change.branch, onto=change.base)
            )
        except GitFailed as failure:
            problem = destinations.in_plain_words(failure, repository.address, change.branch)
            is_refused = destinations.is_refused_by_the_branch(failure)
        with suppress(GitFailed):
            # The server may have taken the commit although git failed, as when the connection broke just then.
            branches = await repository.fetch()
            if change.branch in await repository.branches_with(change.sha):
                return partial(self._record_push, change, "")
            change = change._replace(aim="") if is_refused else change
            change = await with_destination(change, task, repository, branches, protected)
        return partial(self.reviews.ask_again, change._replace(problem=change.problem or problem))

    def _record_push(self, change: ChangeRow, server_said: str) -> None:
        task = self.store.tasks.get(change.task)
        if not task:
            return
        self.store.changes.update(change.seq, branch=change.branch)
        self.reviews.close(change, "pushed")
        # The task's next change builds on this one, unless a later alert has moved it to another commit.
        if task.base == change.base and task.copy != "outdated":
            self.store.tasks.update(task.seq, base=change.sha, branch=change.branch)
            if task.named_sha or task.named_branch:
                self.store.tasks.update(task.seq, named_sha=change.sha, named_branch=change.branch)
        into = "" if change.merges_into == change.branch else change.merges_into
        link = destinations.pull_request_link(change.remote, change.branch, into, server_said)
        self.store.steps.add(StepRow(self.store.next_seq(), "pushed", task=task.seq, refers_to=change.seq, text=link))
        task_notices.pushed(self.store, task, change, link)


async def _branch_that_has(repository: Repository, task: TaskRow, change: ChangeRow) -> str:
    """Returns the branch on which the commit has arrived, if any. It may be one that an earlier card named."""
    branches = await repository.branches_with(change.sha) if repository.address == change.remote else []
    return next((each for each in (change.branch, task.branch, *branches) if each in branches), "")


def _what_changed(before: ChangeRow, now: ChangeRow) -> str:
    if before.remote != now.remote:
        return "the project's remote has changed since the last card"
    return f"the branch {before.branch} has moved, or may no longer be pushed to, since the last card"
