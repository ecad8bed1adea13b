"""Finds the attempts of a repository's workflow runs that have finished since the last poll, and reports each.

GitHub lists runs by when they were created, and a re-run keeps the place of the original. So an ordinary poll reads the
first page, and the runs that are known to be unfinished. Now and then a poll is a sweep, which reads back as far as a
run can still change.
"""

from channelkit import Core, Rejected
from channelkit_bridges.github.alerts import RunAlerts
from channelkit_bridges.github.api import PAGE_SIZE, GitHubClient
from channelkit_bridges.github.cursors import FeedCursor
from channelkit_bridges.github.items import attempt_number, unix_time
from channelkit_bridges.github.settings import GitHubSettings
from channelkit_bridges.webhook.providers import Fields

SWEEP_EVERY_S = 600
RUN_LIFETIME_S = 35 * 86400
"""How long a run can still change. GitHub allows a re-run for 30 days, and ends a run after 35."""
MOST_OLD_RUNS = 1000
"""How many runs from before the cursor's `settled` time a sweep reads, in search of re-runs."""


class RunFeed:
    """Polls one repository's list of workflow runs."""

    path = "actions/runs"

    def __init__(self, api: GitHubClient, core: Core, settings: GitHubSettings, repo: str) -> None:
        self.repo = repo
        self._api = api
        self._core = core
        self._runs_path = f"/repos/{repo}/{self.path}"
        self._alerts = RunAlerts(api, core, settings, repo)
        self._has_polled = False

    async def poll(self, cursor: FeedCursor) -> None:
        """Reports the attempts that the cursor has not seen, in the order that they finished, and saves the cursor."""
        runs, was_sweep = await self._list_runs(cursor)
        self._report_a_rename(runs)
        for run_id in cursor.unfinished:
            if run_id not in runs:
                run = await self._get_unless_deleted(run_id)
                if run:
                    runs[run_id] = run
        pending = {run_id: run for run_id, run in runs.items() if self._is_pending(run_id, run, cursor)}
        attempts = []
        for run in pending.values():
            attempts += await self._new_attempts(run, cursor)
        attempts.sort(key=lambda attempt: (unix_time(attempt, "updated_at"), int(attempt.text("id"))))
        for attempt in attempts:
            await self._alerts.report(attempt, runs.values())
            cursor.done[attempt.text("id")] = _finished_attempts(attempt)
            await cursor.save(self._core)
        # Attempts that were too old, or that the settings leave out, count as handled too.
        for run_id, run in runs.items():
            cursor.done[run_id] = max(cursor.done.get(run_id, 0), _finished_attempts(run))
        cursor.unfinished = [
            run_id
            for run_id, run in pending.items()
            if not _is_completed(run) and unix_time(run, "updated_at") > self._api.server_time - RUN_LIFETIME_S
        ]
        if was_sweep:
            cursor.record_sweep(self._api.server_time, set(runs))
        await cursor.save(self._core)
        self._has_polled = True

    def _report_a_rename(self, runs: dict[str, Fields]) -> None:
        """Has `status` say so if the newest run gives the repository another name than the settings do."""
        name = next((run.line("repository.full_name") for run in runs.values()), "")
        is_renamed = name and name.lower() != self.repo.lower()
        problem = f"{self.repo} has been renamed to {name}; put the new name in github.repos" if is_renamed else None
        self._core.report(problem, topic=f"name of {self.repo}")

    def _is_pending(self, run_id: str, run: Fields, cursor: FeedCursor) -> bool:
        """Returns whether the settings include the run, and it is in progress or has an attempt not yet handled."""
        has_more = not _is_completed(run) or _finished_attempts(run) > cursor.done.get(run_id, 0)
        return has_more and self._alerts.wants(run)

    def _is_sweep_due(self, cursor: FeedCursor) -> bool:
        return not self._has_polled or self._api.server_time - cursor.swept >= SWEEP_EVERY_S

    async def _list_runs(self, cursor: FeedCursor) -> tuple[dict[str, Fields], bool]:
        """Returns the runs by ID, and whether this was a sweep. Otherwise only the first page is read."""
        runs = {}
        old_runs = 0
        async for run in self._api.iterate(self._runs_path, "workflow_runs"):
            _drop_repository_links(run)
            runs[run.text("id")] = run
            before_settled_s = cursor.settled - unix_time(run, "created_at")
            if before_settled_s > 0:
                old_runs += 1
            if before_settled_s > RUN_LIFETIME_S or old_runs >= MOST_OLD_RUNS:
                break
            # This is not decided before the loop, because it is the answer that brings GitHub's current time.
            if len(runs) >= PAGE_SIZE and not self._is_sweep_due(cursor):
                break
        return runs, self._is_sweep_due(cursor)

    async def _new_attempts(self, run: Fields, cursor: FeedCursor) -> list[Fields]:
        """Returns the run's finished attempts that have not been handled.

        The list of runs shows only the latest attempt, so each earlier one is fetched.
        """
        if unix_time(run, "updated_at") < cursor.settled:
            return []
        run_id = run.text("id")
        latest = attempt_number(run)
        attempts = [
            run if number == latest else await self._get_unless_deleted(f"{run_id}/attempts/{number}")
            for number in range(cursor.done.get(run_id, 0) + 1, _finished_attempts(run) + 1)
        ]
        return [attempt for attempt in attempts if attempt and unix_time(attempt, "updated_at") >= cursor.settled]

    async def _get_unless_deleted(self, path: str) -> Fields | None:
        """Fetches a run or an attempt. Returns None if GitHub refuses, as it does for one that has been deleted."""
        try:
            return await self._api.get(f"{self._runs_path}/{path}")
        except Rejected:
            return None


def _is_completed(run: Fields) -> bool:
    return run.text("status") == "completed"


def _finished_attempts(run: Fields) -> int:
    """Returns how many of the run's attempts have finished."""
    return attempt_number(run) if _is_completed(run) else attempt_number(run) - 1


def _drop_repository_links(run: Fields) -> None:
    """Cuts the two repositories in a run down to their IDs and names, since their links make up most of its size.

    It changes the run in place, because the same object stays in the client's cache of pages.
    """
    for key in ("repository", "head_repository"):
        if run[key] and isinstance(run.value, dict):
            run.value[key] = {field: run[key][field].value for field in ("id", "full_name")}
