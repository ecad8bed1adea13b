"""Finds the attempts of workflow runs that have finished since the last look.

GitHub lists runs by when they were created, and a re-run keeps its place. So a poll reads the first page and the runs
known to be unfinished, and now and then a sweep reads back as far as a run can still change.
"""

from channelkit import Core, Rejected
from channelkit_bridges.github.alerts import Alerts
from channelkit_bridges.github.api import PAGE, Api
from channelkit_bridges.github.cursors import Cursor
from channelkit_bridges.github.items import attempt_number, seconds
from channelkit_bridges.github.settings import GitHubSettings
from channelkit_bridges.webhook.providers import Fields

SWEEP_EVERY_S = 600
# GitHub allows a re-run for 30 days, and ends a run after 35.
LIFETIME_S = 35 * 86400
MOST_OLD_RUNS = 1000


def _finished_attempts(run: Fields) -> int:
    return attempt_number(run) - (run.text("status") != "completed")


def _slimmed(run: Fields) -> Fields:
    """In place, since the page stays in the cache. Most of a run is two copies of its repository's links."""
    for key in ("repository", "head_repository"):
        if run[key] and isinstance(run.value, dict):
            run.value[key] = {field: run[key][field].value for field in ("id", "full_name")}
    return run


class Runs:
    path = "actions/runs"

    def __init__(self, api: Api, core: Core, settings: GitHubSettings, repo: str) -> None:
        self.repo, self._api, self._core = repo, api, core
        self._url = f"/repos/{repo}/{self.path}"
        self._alerts = Alerts(api, core, settings, repo)
        self._has_swept = False

    async def poll(self, cursor: Cursor) -> None:
        runs, is_sweep = await self._listed(cursor)
        for run_id in cursor.unfinished:
            if run_id not in runs and (run := await self._unless_deleted(run_id)):
                runs[run_id] = run
        wanted = {run_id: run for run_id, run in runs.items() if self._may_be_news(run_id, run, cursor)}
        news = [attempt for run in wanted.values() for attempt in await self._new_attempts(run, cursor)]
        for attempt in sorted(news, key=lambda each: (seconds(each, "updated_at"), int(each.text("id")))):
            await self._alerts.tell(attempt, cursor, runs.values())
            cursor.done[attempt.text("id")] = _finished_attempts(attempt)
            await cursor.save(self._core)
        for run_id, run in runs.items():
            cursor.done[run_id] = max(cursor.done.get(run_id, 0), _finished_attempts(run))
        cursor.unfinished = [
            run_id
            for run_id, run in wanted.items()
            if run.text("status") != "completed" and seconds(run, "updated_at") > self._api.date - LIFETIME_S
        ]
        if is_sweep:
            cursor.note_sweep(self._api.date, set(runs))
        await cursor.save(self._core)
        self._has_swept = True

    def _may_be_news(self, run_id: str, run: Fields, cursor: Cursor) -> bool:
        is_open = run.text("status") != "completed" or _finished_attempts(run) > cursor.done.get(run_id, 0)
        return is_open and self._alerts.wants(run)

    async def _listed(self, cursor: Cursor) -> tuple[dict[str, Fields], bool]:
        def is_sweep() -> bool:
            return not self._has_swept or self._api.date - cursor.swept >= SWEEP_EVERY_S

        runs, old = {}, 0
        async for run in self._api.each(self._url, "workflow_runs"):
            runs[run.text("id")] = _slimmed(run)
            age_s = cursor.settled - seconds(run, "created_at")
            old += age_s > 0
            if age_s > LIFETIME_S or old >= MOST_OLD_RUNS or (len(runs) >= PAGE and not is_sweep()):
                break
        return runs, is_sweep()

    async def _new_attempts(self, run: Fields, cursor: Cursor) -> list[Fields]:
        """The list shows only a run's latest attempt."""
        if seconds(run, "updated_at") < cursor.settled:
            return []
        run_id, latest = run.text("id"), attempt_number(run)
        attempts = [
            run if number == latest else await self._unless_deleted(f"{run_id}/attempts/{number}")
            for number in range(cursor.done.get(run_id, 0) + 1, _finished_attempts(run) + 1)
        ]
        return [each for each in attempts if each and seconds(each, "updated_at") >= cursor.settled]

    async def _unless_deleted(self, path: str) -> Fields | None:
        try:
            return await self._api.get(f"{self._url}/{path}")
        except Rejected:
            return None
