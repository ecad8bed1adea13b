"""Writes the part of an alert that names a run's failed jobs and quotes their logs, and saves the logs to attach.

Jobs that have failed in the same way, as those of a matrix often do, share one excerpt. The excerpts together fill the
room that Claude is sent at once, and each is long enough to hold a cause however many there are.
"""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from channelkit import Attachment, Core, Unreachable
from channelkit_bridges.github.api import GitHubClient
from channelkit_bridges.github.excerpt import FailureLog
from channelkit_bridges.github.failures import SKIPPABLE_ERRORS
from channelkit_bridges.github.job_log import FailedStep
from channelkit_bridges.github.summaries import summarise_job
from channelkit_bridges.webhook.providers import Fields
from channelkit_bridges.webhook.providers.fields import comma_list, quoted
from channelkit_bridges.webhook.providers.github_runs import FAILURES

MOST_JOBS = 50
"""How many failed jobs an alert names and reads the logs of."""
MOST_ATTACHED = 5
LARGEST_LOG_BYTES = 10 * 2**20
"""How much of the end of a log is kept."""
LOGS_AT_ONCE = 5
LOGS_DEADLINE_S = 20
"""How long one alert waits for all its logs. The other repositories are not polled meanwhile."""
LONGEST_EXCERPT = 4000
SHORTEST_EXCERPT = 1000
"""If there is not this much room for each, the alert is longer than what is pushed, and `inbox` has the rest."""


@dataclass(slots=True, eq=False)
class _Job:
    """A failed job, and what has become of its log."""

    fields: Fields
    log: FailureLog | None = None
    path: Path | None = None
    size: int = 0
    is_cut: bool = False
    problem: str = f"Its log could not be fetched within {LOGS_DEADLINE_S} s."

    @property
    def name(self) -> str:
        return self.fields.line("name", most=100)


class FailedJobs:
    """Collects the details for one alert."""

    def __init__(self, api: GitHubClient, core: Core, repo: str, jobs: list[Fields]) -> None:
        self.logs: list[Attachment] = []
        """The logs that `describe` has saved, to be attached to the alert."""
        self._api = api
        self._core = core
        self._repo = repo
        self._jobs = list(map(_Job, jobs[:MOST_JOBS]))
        self._unread_count = len(jobs) - len(self._jobs)
        self._downloads = asyncio.Semaphore(LOGS_AT_ONCE)
        self._saving: list[asyncio.Future[None]] = []

    async def describe(self, room: int) -> list[str]:
        """Returns the alert's lines about the jobs, within `room` characters if it can, and saves their logs.

        If GitHub refuses a log or is slow to give it, the lines say so, and the alert is not held up.
        """
        await self._read_logs()
        by_failure: dict[object, list[_Job]] = {}
        for job in self._jobs:
            failure = job.fields.line("conclusion"), job.log.fingerprint if job.log else job.problem
            by_failure.setdefault(failure, []).append(job)
        groups = list(by_failure.values())
        attached = self._attach([*(group[0] for group in groups), *(job for group in groups for job in group[1:])])
        headings = [_heading(group, is_attached=group[0] in attached) for group in groups]
        ending = [f"\n… and {self._unread_count:,} more"] if self._unread_count else []
        room -= sum(len(each) + 2 for each in (*headings, *ending))
        share = room // max(sum(group[0].log is not None for group in groups), 1)
        lines: list[str] = []
        for heading, (first, *_) in zip(headings, groups, strict=True):
            lines += heading, first.log.excerpt(min(max(share, SHORTEST_EXCERPT), LONGEST_EXCERPT)) if first.log else ""
        return lines + ending

    def discard_logs(self) -> None:
        """Deletes the saved logs, for an alert that was not stored."""
        for job in self._jobs:
            if job.path:
                job.path.unlink(missing_ok=True)

    async def _read_logs(self) -> None:
        """Reads as many of the logs as it can before the deadline. It raises an error that would stop every request."""
        readings = [asyncio.create_task(self._read_log(job)) for job in self._jobs]
        try:
            done, _ = await asyncio.wait(readings, timeout=LOGS_DEADLINE_S, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            for reading in readings:
                reading.cancel()
            # A thread cannot be cancelled, and its file must not appear after the others have been dealt with.
            await asyncio.gather(*readings, *self._saving, return_exceptions=True)
        for reading in done:
            reading.result()

    async def _read_log(self, job: _Job) -> None:
        async with self._downloads:
            try:
                path = f"/repos/{self._repo}/actions/jobs/{job.fields.text('id')}/logs"
                log, whole_size = await self._api.download_log_tail(path, LARGEST_LOG_BYTES)
            except (*SKIPPABLE_ERRORS, Unreachable) as error:  # A firewall may allow the API, but block the logs' host.
                job.problem = f"Its log could not be fetched: {error}."
                return
            job.size = len(log)
            job.is_cut = whole_size > len(log)
            job.path = self._core.attachment_path(f"{job.name[:60]}.log")
            saving = asyncio.ensure_future(asyncio.to_thread(_save_and_read, job, job.path, log))
            self._saving.append(saving)
            await asyncio.shield(saving)

    def _attach(self, jobs: list[_Job]) -> list[_Job]:
        """Makes attachments of the first few logs, and deletes the others. Returns the jobs whose logs it has kept."""
        kept = [job for job in jobs if job.log and job.path][:MOST_ATTACHED]
        self.logs = [
            Attachment(name=f"{job.name[:60]}.log", mime="text/plain", size=job.size, path=str(job.path))
            for job in kept
        ]
        for job in jobs:
            if job.path and job not in kept:
                job.path.unlink(missing_ok=True)
        return kept


def _save_and_read(job: _Job, path: Path, log: bytes) -> None:
    """Writes the log to a file that only the user can read, and finds the failure in it."""
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(log)
    except OSError as error:
        job.problem = f"Its log could not be saved: {error.strerror}."
        return
    steps = [
        FailedStep(step.line("name"), step.line("started_at"), step.line("completed_at"))
        for step in job.fields["steps"]
        if step.line("conclusion") in FAILURES
    ]
    job.log = FailureLog(log.decode(errors="replace"), steps)


def _heading(group: list[_Job], *, is_attached: bool) -> str:
    """Returns the lines that name some jobs which have failed alike, and say where the excerpt below them is from."""
    first, *others = group
    summary = summarise_job(first.fields)
    lines = [f"\n{summary.title}", *summary.lines]
    if others:
        names = comma_list((quoted(job.name) for job in others), MOST_JOBS)
        lines.append(f"These failed in the same way: {names}" if first.log else f"These failed too: {names}")
    if not first.log:
        lines.append(first.problem)
    elif is_attached and first.path:
        part = f"the last {LARGEST_LOG_BYTES // 2**20} MiB" if first.is_cut else "all of it"
        lines.append(f"From its log ({part} is attached as {first.path.name}):")
    else:
        lines.append("From its log:")
    return "\n".join(filter(None, lines))
