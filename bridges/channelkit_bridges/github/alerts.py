"""Turns a finished attempt of a workflow run into an alert."""

from collections.abc import Iterable
from dataclasses import replace

from channelkit import Core, Message
from channelkit_bridges.github import summaries
from channelkit_bridges.github.api import Api
from channelkit_bridges.github.cursors import Cursor
from channelkit_bridges.github.items import attempt_number, seconds
from channelkit_bridges.github.jobs import FailedJobs
from channelkit_bridges.github.settings import ACTIONS, GitHubSettings
from channelkit_bridges.webhook.providers import Fields, Summary
from channelkit_bridges.webhook.providers.base import FORK_WARNING

MOST_FAILING = 500


def _place(run: Fields) -> tuple[int, int]:
    """Later code has a higher ID, whichever run finishes first."""
    return int(run.text("id")), attempt_number(run)


def _cause(run: Fields) -> str:
    """By the workflow's ID, since its name can differ from run to run. A push and its pull request test other code."""
    parts = ("repository.full_name", "workflow_id", "event", "head_repository.full_name")
    return " ".join([*map(run.text, parts), run.text("head_branch", "head_sha")])


def _passed(run: Fields) -> bool:
    return run.text("conclusion") == "success"


class Alerts:
    def __init__(self, api: Api, core: Core, settings: GitHubSettings, repo: str) -> None:
        self._api, self._core, self._settings, self._repo = api, core, settings, repo

    def wants(self, run: Fields) -> bool:
        settings = self._settings
        return settings.watches(run.text("head_branch")) and (settings.forks or not summaries.of_run(run).fork)

    async def tell(self, run: Fields, cursor: Cursor, listed: Iterable[Fields]) -> None:
        summary, cause, (run_id, _) = summaries.of_run(run), _cause(run), _place(run)
        if summary.failed:
            is_mended = any(_passed(each) and _place(each) > _place(run) and _cause(each) == cause for each in listed)
            await self._tell_failure(run, summary, "A later run of it has since passed." * is_mended)
            cursor.failing[cause] = max(cursor.failing.pop(cause, 0), run_id)
            cursor.failing = dict(list(cursor.failing.items())[-MOST_FAILING:])
        elif _passed(run) and cause in cursor.failing and cursor.failing[cause] <= run_id:
            message = self._message(run, summary, ["It replaces a failure that had not reached you yet."])
            await self._core.receive(replace(message, resolves=True))
            del cursor.failing[cause]

    async def _tell_failure(self, run: Fields, summary: Summary, note: str) -> None:
        # Under the name that the repository has now: an old one redirects to the new one, and not to the log.
        jobs, is_stored = FailedJobs(self._api, self._core, run.text("repository.full_name") or self._repo), False
        try:
            lines = await jobs.describe(*_place(run))
            message = replace(self._message(run, summary, [note, *lines]), attachments=tuple(jobs.logs))
            is_stored = (await self._core.receive(message)).status == "accepted"
        finally:
            if not is_stored:
                jobs.discard_logs()

    def _message(self, run: Fields, summary: Summary, more: list[str]) -> Message:
        lines = (summary.title, FORK_WARNING * summary.fork, *summary.lines, *more)
        run_id, attempt = _place(run)
        message = Message(
            "\n".join(filter(None, lines)),
            ACTIONS,
            sent_at=seconds(run, "updated_at"),
            meta=summary.attributes,
            dedupe_keys=(f"{self._repo.lower()} run {run_id} {attempt}",),
            bot=True,
            digest_key=f"{ACTIONS}:{self._repo.lower()}",
            title=summary.title,
            cause=_cause(run),
        )
        return self._settings.applied_to(message)
