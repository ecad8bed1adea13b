"""Watches a task's runs of its project's check, and turns its edits into a commit and a review when its turn ends."""

import contextlib
import re
import textwrap
from dataclasses import dataclass
from functools import partial

from channelkit.api.errors import ChannelError, Rejected
from channelkit.api.redaction import explain, redact
from channelkit.approvals.reviews import Reviews
from channelkit.copies.copy import Copy
from channelkit.copies.descriptions import describe, in_a_list
from channelkit.copies.git import GitFailed
from channelkit.copies.snapshots import Snapshot
from channelkit.masking import masked, shorten
from channelkit.notices import tasks as task_notices
from channelkit.outbound.literal import visible
from channelkit.store.store import Store
from channelkit.store.table import storable
from channelkit.store.tasks import ChangeRow, CheckVerdict, TaskRow
from channelkit.workers.process import WorkerProcess
from channelkit.workers.pushing import with_destination
from channelkit.workers.task_copies import TaskCopies

LONGEST_SUMMARY = 1000
LONGEST_SUBJECT = 72
PUSH_AWAITED_S = 60
_LEFT_OUT = "nested git repositories, and files that git stores through a filter, are left out"
_INCONCLUSIVE = "The check succeeded, but it could use files that git ignores, and that the commit does not have: {}."
# `git am` would read these lines of a commit's message as a part of the patch, or as its headers.
_SPECIAL_IN_A_PATCH = re.compile(
    r"^(?=---|diff -|Index: |>?From[: ]|Subject:|Date:|\[PATCH)", re.MULTILINE | re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class ChangeMaker:
    """Acts on what the workers of tasks in `fix` mode report."""

    _store: Store
    _copies: TaskCopies
    _reviews: Reviews

    async def check_begins(self, worker: WorkerProcess, call: str) -> None:
        worker.before_check[call] = await self._snapshot_for_the_check(worker)

    async def check_ends(self, worker: WorkerProcess, call: str, *, passed: bool) -> None:
        """Records a run of the check. A pass counts only if the files were the same after the run as before it."""
        before = worker.before_check.pop(call, None)
        after = await self._snapshot_for_the_check(worker)
        facts = {"checked_tree": "", "checked_with": worker.project.settings.check, "checked_beside": ""}
        if before and after and worker.copy:
            facts["checked_beside"] = in_a_list(worker.copy.note_run_of_the_check(before, after))
            if not passed or before.tree == after.tree:
                facts["checked_tree"] = before.tree
        await self._store.commit_with_retries(
            partial(self._store.tasks.update, worker.task.seq, check_passed=passed, **facts)
        )

    async def turn_ends(self, worker: WorkerProcess, text: str, earlier_text: str, *, may_ask: bool) -> str | None:
        """Opens a review if Claude has changed anything. Returns the turn's answer, or None to ask for the check first.

        `earlier_text` is what Claude had answered before it was asked for the check.
        """
        answer = "\n\n".join(filter(None, (earlier_text, text)))
        while worker.copy and worker.task.mode == "fix":
            await self._store.committed.until(lambda: not self._is_pushing(worker.task), PUSH_AWAITED_S)
            task = self._store.tasks.get(worker.task.seq)
            if not task or task.copy == "discarded":
                break
            try:
                snapshot = await worker.copy.snapshot(task.base)
                verdict = _verdict_on(snapshot, task, worker.project.settings.check)
                if earlier_text and verdict in ("passed", "inconclusive"):
                    answer = earlier_text if worker.tree_when_asked == snapshot.tree else answer
                if not await self._is_news(worker.copy, task, snapshot, verdict):
                    break
                if may_ask and verdict == "not_run" and worker.project.settings.check:
                    worker.tree_when_asked = snapshot.tree
                    return None
                if await self._propose(worker, task, snapshot, verdict, answer):
                    break
            except (ChannelError, OSError) as error:
                assert worker.session
                notice = partial(task_notices.no_review, self._store, task, worker.session.seq, explain(error))
                await self._store.commit_with_retries(notice)
                break
        return answer

    def _is_pushing(self, task: TaskRow) -> bool:
        change = self._store.changes.latest_of(task.seq)
        return change is not None and change.state == "pushing"

    async def _snapshot_for_the_check(self, worker: WorkerProcess) -> Snapshot | None:
        """Returns the files that the copy has now, or None if no tree stands for all of them."""
        task = self._store.tasks.get(worker.task.seq)
        with contextlib.suppress(ChannelError, OSError):
            if worker.copy and task:
                snapshot = await worker.copy.snapshot(task.base)
                return None if snapshot.left_out else snapshot
        return None

    async def _is_news(self, copy: Copy, task: TaskRow, snapshot: Snapshot, verdict: CheckVerdict) -> bool:
        """Returns whether the files need a new review. If Claude has undone its change, this closes the open one."""
        if snapshot.tree == await copy.repository.tree_of(task.base):
            await self._store.commit_with_retries(partial(self._withdraw, task))
            if snapshot.left_out:
                raise Rejected(f"{_LEFT_OUT}: {in_a_list(snapshot.left_out)}")
            return False
        change = self._store.changes.latest_of(task.seq)
        if not change or change.state != "open" or (change.base, change.tree) != (task.base, snapshot.tree):
            return True
        return verdict not in (change.verdict, "not_run")

    def _withdraw(self, task: TaskRow) -> None:
        change = self._store.changes.latest_of(task.seq)
        if change and change.state == "open" and change.base == task.base:
            self._reviews.close(change, "replaced")

    async def _propose(
        self, worker: WorkerProcess, task: TaskRow, snapshot: Snapshot, verdict: CheckVerdict, answer: str
    ) -> bool:
        """Makes the commit, and opens its review. Returns False if a push has meanwhile changed what it builds on."""
        assert worker.copy and worker.session
        repository = worker.copy.repository
        settings = worker.project.settings
        description = await describe(repository, task.base, snapshot.tree, settings.check)
        warnings = description.warnings
        if snapshot.left_out:
            warnings.append(f"Some edits are missing, since {_LEFT_OUT}: {in_a_list(snapshot.left_out)}.")
        if verdict == "inconclusive":
            warnings.insert(0, _INCONCLUSIVE.format(task.checked_beside))
        message = _commit_message(answer, task)
        sha = await repository.commit(snapshot.tree, task.base, message)
        await repository.keep(sha, task.task_id)
        destination = repository.destination
        try:
            branches = await destination.fetch()
        except GitFailed:  # The remote is asked again before any push.
            branches = await destination.last_known_branches()
        change = ChangeRow(
            seq=0,
            task=task.seq,
            session=worker.session.seq,
            base=task.base,
            tree=snapshot.tree,
            sha=sha,
            message=message,
            files=description.files,
            warnings=warnings,
            command=settings.check,
            verdict=verdict,
            patch=await self._copies.write_patch(repository, task, sha),
            aim=task.branch,
            merges_into=task.merges_into,
            remote="",
            branch="",
            problem="",
        )
        change = await with_destination(change, task, destination, branches, settings.protected)

        def store_it() -> bool:
            latest = self._store.tasks.get(task.seq)
            if not latest or latest.base != task.base or latest.copy == "discarded" or self._is_pushing(task):
                self._store.after_commit(partial((self._copies.patches / change.patch).unlink, missing_ok=True))
                return False
            self._reviews.propose(change._replace(seq=self._store.next_seq()), storable(description.diff))
            return True

        return await self._store.commit_with_retries(store_it)


def _verdict_on(snapshot: Snapshot, task: TaskRow, check: str) -> CheckVerdict:
    if snapshot.left_out or (task.checked_tree, task.checked_with) != (snapshot.tree, check):
        return "not_run"
    if not task.check_passed:
        return "failed"
    return "inconclusive" if task.checked_beside else "passed"


def _commit_message(answer: str, task: TaskRow) -> str:
    """Returns the message, exactly as the card will show it. It is published, so it has no credential."""
    text = storable(visible(masked(redact(shorten(answer.strip(), LONGEST_SUMMARY)))))
    first_line, _, rest = text.partition("\n")
    subject = first_line.strip("#* ") or f"Change from the task {task.task_id}"
    if len(subject) > LONGEST_SUBJECT:
        subject, rest = textwrap.shorten(subject, LONGEST_SUBJECT, placeholder="…"), text
    return f"{subject}\n\n{_SPECIAL_IN_A_PATCH.sub('> ', rest.strip())}".strip()
