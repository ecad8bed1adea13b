"""Turns a finished attempt of a workflow run into an alert for Claude.

The poller passes each newly finished attempt to `RunAlerts`. A failure becomes an alert that names the failed jobs and
steps, quotes their logs, and attaches them. A success only resolves the workflow's incident. A run that was cancelled
counts as a failure if one of its jobs ran out of time.
"""

from collections.abc import Iterable
from dataclasses import replace

from channelkit import Core, Message
from channelkit_bridges.github import timeouts
from channelkit_bridges.github.api import GitHubClient
from channelkit_bridges.github.failed_jobs import FailedJobs
from channelkit_bridges.github.failures import SKIPPABLE_ERRORS
from channelkit_bridges.github.items import attempt_number, has_passed, unix_time
from channelkit_bridges.github.settings import ALERT_SENDER, GitHubSettings
from channelkit_bridges.github.summaries import summarise_job, summarise_run
from channelkit_bridges.webhook.providers import Fields

PUSHED_CHARACTERS = 8000
"""How much of an alert the hub sends to Claude at once."""
PROBLEM_SHOWN_S = 3600


class RunAlerts:
    """Decides which finished runs of one repository Claude should hear of, and stores the alerts about them."""

    def __init__(self, api: GitHubClient, core: Core, settings: GitHubSettings, repo: str) -> None:
        self._api = api
        self._core = core
        self._settings = settings
        self._repo = repo

    def wants(self, run: Fields) -> bool:
        """Returns whether the settings `branches` and `forks` include this run."""
        settings = self._settings
        return settings.watches(run.text("head_branch")) and (settings.forks or not summarise_run(run).fork)

    async def report(self, run: Fields, listed_runs: Iterable[Fields]) -> None:
        """Gives the core a finished attempt that failed or passed. `listed_runs` are all that this poll has read."""
        if has_passed(run):
            await self._core.receive(replace(self._message(run, []), resolves=True))
            return
        has_failed = summarise_run(run).failed
        if not has_failed and run.text("conclusion") != "cancelled":
            return
        of_its_workflow = [each for each in listed_runs if each.text("workflow_id") == run.text("workflow_id")]
        of_its_cause = _with_the_cause_of(run, of_its_workflow)
        later_runs = (each for each in of_its_cause if _id_and_attempt(each) > _id_and_attempt(run))
        fix = max(filter(has_passed, later_runs), key=_id_and_attempt, default=None)
        if not fix:
            await self._report_failure(run, timeouts.OtherRuns(of_its_workflow, of_its_cause), has_failed=has_failed)
        elif has_failed:
            # After downtime, a poll can find a failure together with the run that fixed it. The core is given that run
            # first, so that it knows the failure to be old.
            await self.report(fix, ())
            await self._core.receive(self._message(run, ["A later run of it has since passed."]))

    async def _report_failure(self, run: Fields, others: timeouts.OtherRuns, *, has_failed: bool) -> None:
        """Reports a run that has failed, or a cancelled one if it proves to have run out of time."""
        # The run has the repository's current name. If the settings have an old one, a request for a log under it
        # would be redirected to the new name, and not to the log.
        repo = run.text("repository.full_name") or self._repo
        try:
            jobs = await self._api.jobs_of(repo, run.text("id"), attempt_number(run))
        except SKIPPABLE_ERRORS as error:
            if has_failed:
                await self._core.receive(self._message(run, [f"Its jobs could not be listed: {error}."]))
            else:
                problem = f"{run.link('html_url')} was cancelled, and whether it ran out of time is unknown: {error}"
                self._core.report(problem, topic=f"cancelled in {repo}", for_s=PROBLEM_SHOWN_S)
            return
        out_of_time = await timeouts.find(self._api, repo, run, jobs, others)
        if not has_failed and not out_of_time.jobs:
            return
        failed = [_as_timed_out(job) if job in out_of_time.jobs else job for job in jobs]
        failed = [job for job in failed if summarise_job(job).failed]
        message = self._message(run if has_failed else _as_timed_out(run), [out_of_time.explanation])
        if failed:
            await self._send_with_logs(message, FailedJobs(self._api, self._core, repo, failed))
        else:
            hint = "No job failed: the run's page has the cause, such as a mistake in the workflow's file."
            await self._core.receive(replace(message, text=f"{message.text}\n{hint}"))

    async def _send_with_logs(self, message: Message, jobs: FailedJobs) -> None:
        is_stored = False
        try:
            lines = await jobs.describe(PUSHED_CHARACTERS - len(message.text))
            text = "\n".join(filter(None, (message.text, *lines)))
            receipt = await self._core.receive(replace(message, text=text, attachments=tuple(jobs.logs)))
            is_stored = receipt.status == "accepted"
        finally:
            if not is_stored:
                jobs.discard_logs()

    def _message(self, run: Fields, more_lines: list[str]) -> Message:
        summary = summarise_run(run)
        lines = (summary.title, summary.fork_warning, *summary.lines, *more_lines)
        run_id, attempt = _id_and_attempt(run)
        message = Message(
            "\n".join(filter(None, lines)),
            ALERT_SENDER,
            sent_at=unix_time(run, "updated_at"),
            meta=summary.attributes,
            dedupe_keys=(f"{self._repo.lower()} run {run_id} {attempt}",),
            bot=True,
            digest_key=f"{ALERT_SENDER}:{self._repo.lower()}",
            title=summary.title,
            repo_id=summary.repo_id,
            former_repo=self._repo,
            cause=summary.cause,
            report=summary.report,
        )
        return self._settings.applied_to(message)


def _id_and_attempt(run: Fields) -> tuple[int, int]:
    """Returns a pair that puts attempts in order. A run of newer code has a higher ID, whichever run finishes first."""
    return int(run.text("id")), attempt_number(run)


def _with_the_cause_of(run: Fields, others: Iterable[Fields]) -> list[Fields]:
    """Returns the runs of the same workflow, branch and trigger."""
    cause = summarise_run(run).cause
    on_its_branch = (each for each in others if each.text("head_branch") == run.text("head_branch"))
    return [each for each in on_its_branch if summarise_run(each).cause == cause]


def _as_timed_out(item: Fields) -> Fields:
    """Returns a cancelled run, job or step with the conclusion `timed_out`, which counts as a failure."""
    if item.text("conclusion") != "cancelled" or not isinstance(item.value, dict):
        return item
    return Fields(
        item.value | {"conclusion": "timed_out", "steps": [_as_timed_out(each).value for each in item["steps"]]}
    )
