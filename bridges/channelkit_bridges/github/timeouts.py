"""Tells a job that ran out of time from one that was cancelled on purpose. GitHub calls both `cancelled`.

The reason is only in the job's annotations. A fine-grained token has no permission for those, so then it is inferred
from the job's times. A wrong guess costs one needless alert, whereas silence would hide a build that hangs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from channelkit_bridges.github.api import GitHubClient
from channelkit_bridges.github.failures import SKIPPABLE_ERRORS
from channelkit_bridges.github.items import attempt_number, has_passed, unix_time
from channelkit_bridges.webhook.providers import Fields

MOST_JOBS = 50
"""How many of a run's cancelled jobs are looked into."""
STOPS_WITHIN_S = 30
"""How soon after its limit, which is a whole number of minutes, a job is taken to stop."""
CANCELLED_WITHIN_S = 90
"""How soon a job is taken to stop after a newer run has replaced its own, or after another job has failed."""
USUAL_IF_UNKNOWN_S = 299
"""With no passing run to compare with, a job's limit is taken to be at least five minutes."""

_OUT_OF_TIME = "exceeded the maximum execution time"
_WHOLE_RUN_CANCELLED = ("was canceled by", "higher priority waiting request")


@dataclass(frozen=True, slots=True)
class TimedOutJobs:
    """The jobs of one attempt that ran out of time, and how that is known."""

    jobs: list[Fields]
    explanation: str = ""


@dataclass(frozen=True, slots=True)
class OtherRuns:
    """The listed runs that a cancelled run can be compared with."""

    of_its_workflow: Sequence[Fields]
    of_its_cause: Sequence[Fields]
    """Those that also have its branch and its trigger."""


async def find(api: GitHubClient, repo: str, run: Fields, jobs: list[Fields], others: OtherRuns) -> TimedOutJobs:
    """Looks into the cancelled ones among a run's jobs."""
    cancelled = [job for job in jobs if job.text("conclusion") == "cancelled" and job["steps"]]
    cancelled = sorted(cancelled, key=lambda job: unix_time(job, "completed_at"))[:MOST_JOBS]
    try:
        return await _from_annotations(api, repo, cancelled)
    except SKIPPABLE_ERRORS:
        pass
    causes = [
        *(unix_time(other, "created_at") for other in others.of_its_cause if other.number("id") > run.number("id")),
        *(unix_time(job, "completed_at") for job in jobs if job.text("conclusion") == "failure"),
    ]
    suspects = [job for job in cancelled if _stopped_on_the_minute(job) and not _follows_any(job, causes)]
    # A person who cancels a run usually does so early. A job that hangs outlasts its usual time.
    usual_s = await _usual_durations(api, repo, others) if suspects else {}
    likely = [job for job in suspects if _duration_s(job) > usual_s.get(job.text("name"), USUAL_IF_UNKNOWN_S)]
    if not likely:
        return TimedOutJobs([])
    return TimedOutJobs(
        likely,
        f"GitHub says only that it was cancelled, after {_duration_s(likely[0]) // 60:.0f} min. That looks like its "
        "time limit, though a person may have cancelled it.",
    )


async def _from_annotations(api: GitHubClient, repo: str, cancelled: list[Fields]) -> TimedOutJobs:
    found = []
    explanation = ""
    for job in cancelled:
        # A job is also a check run, with the same ID.
        path = f"/repos/{repo}/check-runs/{job.text('id')}/annotations"
        messages = [annotation.line("message") async for annotation in api.iterate(path)]
        reason = next((each for each in messages if _OUT_OF_TIME in each), "")
        if reason:
            found.append(job)
            explanation = explanation or f"GitHub says: {reason}"
        elif any(words in each for each in messages for words in _WHOLE_RUN_CANCELLED):
            break  # The jobs that ended later were cancelled with this one.
    return TimedOutJobs(found, explanation)


async def _usual_durations(api: GitHubClient, repo: str, others: OtherRuns) -> dict[str, float]:
    """Returns how long each job took, by its name, in the newest run that passed. It is empty if that is not known."""
    newest = _newest_pass(others.of_its_cause) or _newest_pass(others.of_its_workflow)
    try:
        jobs = await api.jobs_of(repo, newest.text("id"), attempt_number(newest)) if newest else []
    except SKIPPABLE_ERRORS:
        return {}
    return {job.text("name"): _duration_s(job) for job in jobs}


def _newest_pass(runs: Sequence[Fields]) -> Fields | None:
    return max(filter(has_passed, runs), key=lambda each: each.number("id"), default=None)


def _duration_s(job: Fields) -> float:
    """Returns how long a job ran until it was told to stop, or else until its end. Cleaning up can take long."""
    stopped = next((step for step in job["steps"] if step.text("conclusion") == "cancelled"), job)
    return (unix_time(stopped, "completed_at") or unix_time(job, "completed_at")) - unix_time(job, "started_at")


def _stopped_on_the_minute(job: Fields) -> bool:
    minutes, seconds = divmod(_duration_s(job), 60)
    return minutes >= 1 and seconds <= STOPS_WITHIN_S


def _follows_any(job: Fields, times: list[float]) -> bool:
    stopped_at = unix_time(job, "started_at") + _duration_s(job)
    return any(0 <= stopped_at - each <= CANCELLED_WITHIN_S for each in times)
