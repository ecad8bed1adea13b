"""What failed within a run: its jobs and steps, the errors in their logs, and the logs as files."""

import asyncio
import os
from pathlib import Path

from channelkit import Attachment, Core, Unreachable
from channelkit_bridges.github import summaries
from channelkit_bridges.github.api import Api
from channelkit_bridges.github.excerpt import excerpt
from channelkit_bridges.github.failures import UNOBTAINABLE
from channelkit_bridges.webhook.providers import Fields

MOST_JOBS = 10
MOST_LOGS = 5
LARGEST_LOG_BYTES = 10 * 2**20
# Shared by the logs. It leaves the rest of an alert room within the 8,000 characters that are pushed.
EXCERPT_CHARACTERS = 4000


def _save(log: bytes, path: Path, most_characters: int) -> str:
    """Returns the excerpt."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(log)
    return excerpt(log.decode("utf-8-sig", "replace"), most_characters)


class FailedJobs:
    def __init__(self, api: Api, core: Core, repo: str) -> None:
        self.logs: list[Attachment] = []
        self._api, self._core, self._url = api, core, f"/repos/{repo}/actions"
        self._paths: list[Path] = []

    async def describe(self, run_id: int, attempt: int) -> list[str]:
        try:
            listed = self._api.each(f"{self._url}/runs/{run_id}/attempts/{attempt}/jobs", "jobs")
            failed = [(job, summary) async for job in listed if (summary := summaries.of_job(job)).failed]
        except UNOBTAINABLE as error:
            return [f"Its jobs could not be listed: {error}."]
        lines = []
        for position, (job, summary) in enumerate(failed[:MOST_JOBS]):
            lines += [f"\n{summary.title}", *summary.lines]
            if position < MOST_LOGS:
                lines += await self._log(job, EXCERPT_CHARACTERS // min(len(failed), MOST_LOGS))
        if len(failed) > MOST_JOBS:
            lines.append(f"\n… and {len(failed) - MOST_JOBS:,} more")
        return lines or ["No job failed: the run's page has the cause, such as a mistake in the workflow's file."]

    def discard_logs(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)

    async def _log(self, job: Fields, most_characters: int) -> list[str]:
        try:
            log, size = await self._api.log_end(f"{self._url}/jobs/{job.text('id')}/logs", LARGEST_LOG_BYTES)
        except (*UNOBTAINABLE, Unreachable) as error:  # A firewall may let the API through, and not the logs' host.
            return [f"Its log could not be fetched: {error}."]
        self._paths.append(path := self._core.attachment_path(name := f"{job.line('name', most=60)}.log"))
        try:
            errors = await asyncio.to_thread(_save, log, path, most_characters)
        except OSError as error:
            return [f"Its log could not be saved: {error.strerror}."]
        self.logs.append(Attachment(name=name, mime="text/plain", size=len(log), path=str(path)))
        part = f"the last {LARGEST_LOG_BYTES // 2**20} MiB" if size > len(log) else "all of it"
        return [f"From its log ({part} is attached as {path.name}):", errors]
