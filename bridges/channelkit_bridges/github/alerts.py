"""Turns a finished attempt of a workflow run into an alert for Claude.

The poller passes each newly finished attempt to `RunAlerts`. A failure becomes an alert that names the failed jobs and
steps, quotes the errors in their logs, and attaches the logs. A success only resolves the workflow's incident.
"""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from channelkit import Attachment, Core, Message, Unreachable
from channelkit_bridges.github.api import GitHubClient
from channelkit_bridges.github.excerpt import excerpt
from channelkit_bridges.github.failures import SKIPPABLE_ERRORS
from channelkit_bridges.github.items import attempt_number, unix_time
from channelkit_bridges.github.settings import ALERT_SENDER, GitHubSettings
from channelkit_bridges.webhook.providers import Delivery, Fields, Summary
from channelkit_bridges.webhook.providers.github import GitHub
from channelkit_bridges.webhook.settings import Route

MOST_JOBS = 10
"""How many failed jobs an alert names."""
MOST_LOGS = 5
"""How many of those jobs have their logs quoted and attached."""
LARGEST_LOG_BYTES = 10 * 2**20
"""How much of the end of a log is kept."""
EXCERPT_CHARACTERS = 4000
"""The total length of an alert's quotes from logs. The whole alert should fit the 8,000 characters pushed to Claude."""

_WEBHOOK_PROVIDER = GitHub(Route.model_construct(provider="github"))
"""The webhook bridge's GitHub provider words the alerts, so a run reads the same whichever bridge reports it."""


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
        return settings.watches(run.text("head_branch")) and (settings.forks or not _summarise_run(run).fork)

    async def report(self, run: Fields, listed_runs: Iterable[Fields]) -> None:
        """Gives the core a finished attempt that failed or passed. `listed_runs` are all that this poll has read."""
        summary = _summarise_run(run)
        if _passed(run):
            await self._core.receive(replace(self._message(run, summary, []), resolves=True))
        elif summary.failed:
            later_passes = (
                other
                for other in listed_runs
                if _passed(other) and _id_and_attempt(other) > _id_and_attempt(run) and _is_alike(other, run)
            )
            # After downtime, a poll can find a failure together with the run that fixed it. The core is given that run
            # first, so that it knows the failure to be old.
            fix = max(later_passes, key=_id_and_attempt, default=None)
            if fix:
                await self.report(fix, ())
                await self._core.receive(self._message(run, summary, ["A later run of it has since passed."]))
            else:
                await self._report_failure(run, summary)

    async def _report_failure(self, run: Fields, summary: Summary) -> None:
        # The run has the repository's current name. If the settings have an old one, a request for a log under it
        # would be redirected to the new name, and not to the log.
        jobs = FailedJobs(self._api, self._core, run.text("repository.full_name") or self._repo)
        is_stored = False
        try:
            lines = await jobs.describe(*_id_and_attempt(run))
            message = replace(self._message(run, summary, lines), attachments=tuple(jobs.logs))
            receipt = await self._core.receive(message)
            is_stored = receipt.status == "accepted"
        finally:
            if not is_stored:
                jobs.discard_logs()

    def _message(self, run: Fields, summary: Summary, more_lines: list[str]) -> Message:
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
            repo_id=self._repo,
            cause=summary.cause,
            report=summary.report,
        )
        return self._settings.applied_to(message)


class FailedJobs:
    """Collects the details for one alert: the jobs and steps that failed, and the jobs' logs."""

    def __init__(self, api: GitHubClient, core: Core, repo: str) -> None:
        self.logs: list[Attachment] = []
        """The logs that `describe` has saved, to be attached to the alert."""
        self._api = api
        self._core = core
        self._actions_path = f"/repos/{repo}/actions"
        self._files: list[Path] = []
        """Every file that may have been written, including one whose writing failed."""

    async def describe(self, run_id: int, attempt: int) -> list[str]:
        """Returns the alert's lines about the failed jobs, and saves their logs.

        If GitHub refuses or fails to give the jobs or a log, the lines say so, and the alert is not held up.
        """
        try:
            jobs = self._api.iterate(f"{self._actions_path}/runs/{run_id}/attempts/{attempt}/jobs", "jobs")
            failed = [(job, summary) async for job in jobs if (summary := _summarise_job(job)).failed]
        except SKIPPABLE_ERRORS as error:
            return [f"Its jobs could not be listed: {error}."]
        lines = []
        for position, (job, summary) in enumerate(failed[:MOST_JOBS]):
            lines += [f"\n{summary.title}", *summary.lines]
            if position < MOST_LOGS:
                lines += await self._fetch_log(job, EXCERPT_CHARACTERS // min(len(failed), MOST_LOGS))
        if len(failed) > MOST_JOBS:
            lines.append(f"\n… and {len(failed) - MOST_JOBS:,} more")
        return lines or ["No job failed: the run's page has the cause, such as a mistake in the workflow's file."]

    def discard_logs(self) -> None:
        """Deletes the saved logs, for an alert that was not stored."""
        for path in self._files:
            path.unlink(missing_ok=True)

    async def _fetch_log(self, job: Fields, most_characters: int) -> list[str]:
        """Downloads and saves a job's log. Returns lines that quote its errors, or that say why it is missing."""
        log_path = f"{self._actions_path}/jobs/{job.text('id')}/logs"
        try:
            log, whole_size = await self._api.download_log_tail(log_path, LARGEST_LOG_BYTES)
        except (*SKIPPABLE_ERRORS, Unreachable) as error:  # A firewall may allow the API, but block the logs' host.
            return [f"Its log could not be fetched: {error}."]
        name = f"{job.line('name', most=60)}.log"
        path = self._core.attachment_path(name)
        self._files.append(path)
        try:
            quoted = await asyncio.to_thread(_save_and_excerpt, log, path, most_characters)
        except OSError as error:
            return [f"Its log could not be saved: {error.strerror}."]
        self.logs.append(Attachment(name=name, mime="text/plain", size=len(log), path=str(path)))
        part = f"the last {LARGEST_LOG_BYTES // 2**20} MiB" if whole_size > len(log) else "all of it"
        return [f"From its log ({part} is attached as {path.name}):", quoted]


def _save_and_excerpt(log: bytes, path: Path, most_characters: int) -> str:
    """Writes the log to a file that only the user can read, and returns the lines around its errors."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(log)
    return excerpt(log.decode("utf-8-sig", "replace"), most_characters)


def _id_and_attempt(run: Fields) -> tuple[int, int]:
    """Returns a pair that puts attempts in order. A run of newer code has a higher ID, whichever run finishes first."""
    return int(run.text("id")), attempt_number(run)


def _is_alike(one: Fields, other: Fields) -> bool:
    """Returns whether two runs are of the same workflow, branch and trigger."""
    return _summarise_run(one).cause == _summarise_run(other).cause


def _passed(run: Fields) -> bool:
    return run.text("conclusion") == "success"


def _summarise_run(run: Fields) -> Summary:
    # The display title is left out. It can be the title of the issue that started the run, which anyone can write.
    workflow_run = {key: value.value for key, value in run.items() if key != "display_title"}
    # If a stranger can start the run, the provider shows the workflow's name in place of the run's. GitHub's list of
    # runs does not have that name, so the workflow's file name stands in for it.
    workflow = {"name": run.line("path").rpartition("/")[2]}
    return _summarise_as_webhook(workflow_run=workflow_run, workflow=workflow, repository=run["repository"].value)


def _summarise_job(job: Fields) -> Summary:
    """Summarises only the job's name, result and steps, because the run's summary already has the rest."""
    return _summarise_as_webhook(workflow_job={key: job[key].value for key in ("name", "conclusion", "steps")})


def _summarise_as_webhook(**body: object) -> Summary:
    return _WEBHOOK_PROVIDER.summarise(Delivery(b"", {}), Fields(body))
