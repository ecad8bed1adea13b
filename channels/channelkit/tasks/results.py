"""Follows a pushed fix to the next run of whatever had failed, and says whether the fix worked.

A run counts if it is on the pushed commit, comes from the same sender, and is of the same workflow. On the failing
branch, it is also news for the incident. On a new branch it is not: that branch's pass resolves nothing, and its
failure opens no second incident.
"""

from dataclasses import dataclass, replace

from channelkit.api.messages import Message
from channelkit.api.reports import Report
from channelkit.copies.destinations import NEW_BRANCH_PREFIX
from channelkit.delivery.ranking import Rank, rank_of
from channelkit.incidents import reports
from channelkit.incidents.tracker import Fate, Filing, IncidentTracker
from channelkit.notices import tasks as task_notices
from channelkit.store.event_rows import EventRow
from channelkit.store.steps import StepKind, StepRow
from channelkit.store.store import Store
from channelkit.store.tasks import ChangeRow, TaskRow
from channelkit.tasks.states import result_of

MOST_RETRIES = 2
"""How many times a task is resumed because its pushed fix has failed."""


def awaited_results(store: Store, task: TaskRow) -> dict[str, bool | None]:
    """Returns the `ChangeRow.results` for a change that is being pushed. It is empty if no run can be followed."""
    incident = store.incidents.get(task.incident)
    if incident:
        failing = store.incident_parts.not_recovered(incident.cause)
        return dict.fromkeys([each.key for each in failing] or [""])
    return {"": None} if task.purpose.startswith("alert ") and (task.named_sha or task.named_branch) else {}


@dataclass(frozen=True, slots=True)
class FixResults:
    """Reads each alert that names a commit. Call `take` inside `Store.commit`."""

    _store: Store
    _incidents: IncidentTracker

    def take(self, alert: EventRow, message: Message) -> tuple[EventRow, Filing] | None:
        """Deals with an alert that is about to be stored, if it is a run on a pushed fix. Otherwise it returns None."""
        change = self._store.changes.pushed_as(str(message.meta["sha"]).lower()[:64])
        task = self._store.tasks.get(change.task) if change and change.results else None
        if not change or not task or alert.source != task.source:
            return None
        report = message.report and reports.report_of(self._store, alert, message)
        incident = self._store.incidents.get(task.incident)
        has_its_workflow = bool(
            incident and report and incident.workflow and incident.workflow == reports.workflow_of(alert, report)
        )
        has_its_cause = alert.cause == task.cause and bool(alert.cause or not message.report)
        is_on_a_new_branch = change.branch.startswith(NEW_BRANCH_PREFIX) and not (has_its_workflow and has_its_cause)
        # Gitea's statuses name no branch, so each commit's has a cause of its own. We know where this commit is.
        if not has_its_cause and not (has_its_workflow and (is_on_a_new_branch or not message.meta.get("branch"))):
            return None
        if not alert.cause and not _is_about(alert, message, task, change):
            return None
        filing = Filing(Fate.FILTERED if message.resolves else Fate.QUEUED)
        if incident and not is_on_a_new_branch:
            alert = alert._replace(cause=task.cause)
            filing = self._incidents.take(alert, replace(message, cause=task.cause))
        goes_to_the_task = self._note(task, change, _results_in(alert, message, report), filing, is_on_a_new_branch)
        if goes_to_the_task:
            return alert._replace(addressed=task.project, task=task.seq), filing
        return alert, filing._replace(fate=Fate.FOLDED) if filing.fate is Fate.QUEUED else filing

    def _note(
        self, task: TaskRow, before: ChangeRow, news: dict[str, bool], filing: Filing, is_on_a_new_branch: bool
    ) -> bool:
        """Records a run's results, and tells people if they are news. Returns whether the task gets the alert."""
        store = self._store
        change = before._replace(results={**before.results, **news})
        store.changes.update(change.seq, results=change.results)
        store.incident_cards.redraw([task.incident])
        result = result_of(change)
        if result == result_of(before):
            return False
        if result:
            kind: StepKind = "fix_passed" if result == "passed" else "fix_failed"
            store.steps.add(StepRow(store.next_seq(), kind, task=task.seq, refers_to=change.seq))
        if result == "passed":
            task_notices.fix_passed(store, task, change, needs_merging=is_on_a_new_branch)
        if result != "failed":
            return False
        is_resumed = task.retries < MOST_RETRIES and filing.fate is Fate.QUEUED
        if is_resumed:
            store.tasks.update(task.seq, retries=task.retries + 1, used_at=store.clock.steady())
        task_notices.fix_failed(store, task, change, is_resumed=is_resumed)
        return is_resumed


def _is_about(alert: EventRow, message: Message, task: TaskRow, change: ChangeRow) -> bool:
    """Returns whether an alert that has no cause names no other repository, and no other branch, than the push's."""
    branch = str(message.meta.get("branch", "")).removeprefix("refs/heads/")
    return alert.repo in ("", task.repo) and branch in ("", change.branch)


def _results_in(alert: EventRow, message: Message, report: Report | None) -> dict[str, bool]:
    """Returns, for each part that the alert speaks of, whether it has passed."""
    if report:
        return {each.key: not each.failing for each in report.parts}
    rank = rank_of(alert.title, message.meta)
    if message.resolves or rank is Rank.RESOLVED:
        return {"": True}
    return {"": False} if message.cause or rank <= Rank.FAILING else {}
