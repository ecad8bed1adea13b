"""A repository on the fake GitHub.

A test calls its methods to do what people and workflows would do there. They build the JSON objects that the fake's
endpoints then serve.
"""

from collections.abc import Callable, Iterator, Mapping

from channelkit.testing.github import shapes
from channelkit.testing.github.shapes import SHA, SITE, Json, node, stamp, user

OWNER = 1
"""The ID of the user who owns the token."""
DEFAULT_LOG = "2026-01-01T00:00:00.0000000Z ##[error]Process completed with exit code 1.\n"
"""The log that a finished job gets if the test gives none."""
CANCELLED_LOG = "2026-01-01T00:00:00.0000000Z ##[error]The operation was canceled.\n"
OUT_OF_TIME = "The job has exceeded the maximum execution time of 10m0s"


class FakeRepository:
    """Holds one repository's workflow runs, issues and comments. `FakeGitHub.add` creates it."""

    def __init__(self, name: str, now: Callable[[], float], ids: Iterator[int]) -> None:
        self.name = name
        self._shape = shapes.repository(name) | {"id": next(ids)}
        self._now = now
        self._ids = ids
        self.runs: dict[int, list[Json]] = {}
        """The attempts of each run, oldest first, by the run's ID."""
        self.jobs: dict[tuple[int, int], list[Json]] = {}
        """The jobs of each finished attempt, by the run's ID and the attempt's number."""
        self.logs: dict[int, bytes] = {}
        """Each job's log, by the job's ID."""
        self.annotations: dict[int, list[str]] = {}
        """The messages of each job's annotations, by the job's ID."""
        self.issues: dict[int, Json] = {}
        """The issues and pull requests, by number."""
        self.comments: list[Json] = []
        self.review_comments: list[Json] = []
        self.reviews: dict[int, Json] = {}

    def rename(self, name: str) -> None:
        """Changes its name, in its existing runs too. Its ID stays. A test calls `FakeGitHub.rename`."""
        self.name = name
        self._shape |= shapes.repository(name) | {"id": self._shape["id"]}

    def start(self, branch: str = "main", *, workflow: str = "CI", fork: str = "", subject: str = "Add a cache") -> int:
        """Starts a workflow run, and returns its ID.

        `subject` is the commit's message. With `fork`, the run is for a pull request from the repository of that name.
        """
        run_id = next(self._ids)
        links = "html jobs logs check_suite cancel rerun artifacts workflow"
        run = node(run_id, f"{self.name}/actions/runs/{run_id}", links) | self._times()
        run |= {"name": workflow, "workflow_id": sum(workflow.encode()), "path": ".github/workflows/ci.yml"}
        run |= {"run_number": len(self.runs) + 1, "run_attempt": 1, "status": "in_progress", "conclusion": None}
        run |= {"head_branch": branch, "head_sha": SHA, "head_commit": shapes.commit(subject), "display_title": subject}
        run |= {"repository": self._shape, "head_repository": shapes.repository(fork) if fork else self._shape}
        run |= {"event": "pull_request" if fork else "push", "actor": user(OWNER), "pull_requests": []}
        self.runs[run_id] = [run]
        return run_id

    def finish(self, run: int, conclusion: str = "failure", logs: Mapping[str, str | None] | None = None) -> int:
        """Ends a run's latest attempt with `conclusion`, and returns the run's ID.

        `logs` names the jobs that end that way, each with its log, or with None if the log has expired. By default
        there is one, called "test". The attempt also gets a job called "lint", which passes.
        """
        attempt = self.runs[run][-1]
        attempt |= {"status": "completed", "conclusion": conclusion, "updated_at": stamp(self._now())}
        jobs = [self._job(attempt, "lint", "success")]
        self.jobs[run, len(self.runs[run])] = jobs
        if logs is None:
            logs = {"test": DEFAULT_LOG}
        for name, log in logs.items():
            jobs.append(self._job(attempt, name, conclusion))
            if log is not None:
                self.logs[jobs[-1]["id"]] = log.encode()
        return run

    def cancel(self, run: int, reason: str, *, log: str = CANCELLED_LOG, job: str = "test") -> int:
        """Ends a job as GitHub does when it is cancelled or runs out of time, and returns the run's ID.

        `reason` is its annotation, such as `OUT_OF_TIME`. The run ends as cancelled too, unless it has already ended.
        """
        attempt = self.runs[run][-1]
        if attempt["status"] != "completed":
            self.finish(run, "cancelled", {})
        cancelled: Json = self._job(attempt, job, "cancelled") | {"completed_at": stamp(self._now())}
        self.jobs[run, len(self.runs[run])].append(cancelled)
        self.logs[cancelled["id"]] = log.encode()
        self.annotations[cancelled["id"]] = [reason, "The operation was canceled."]
        return run

    def rerun(self, run: int) -> int:
        """Starts another attempt, and returns the run's ID. The run keeps its `created_at` and its place in the
        list.
        """
        attempts = self.runs[run]
        again = {"run_attempt": len(attempts) + 1, "status": "in_progress", "conclusion": None}
        attempts.append(attempts[-1] | again | {"updated_at": stamp(self._now())})
        return run

    def open(self, author: int = OWNER, title: str = "A bug", body: str | None = None, *, pull: bool = False) -> int:
        """Opens an issue, or with `pull` a pull request, and returns its number."""
        number = len(self.issues) + 1
        issue = node(next(self._ids), f"{self.name}/issues/{number}", "html comments events labels repository")
        issue |= {"number": number, "title": title, "body": body, "user": user(author), "state": "open"}
        issue |= {"locked": False, "comments": 0, "labels": [], "assignee": None, "milestone": None, "closed_at": None}
        if pull:
            issue["pull_request"] = dict.fromkeys(("url", "html_url", "diff_url", "patch_url"), issue["url"])
        self.issues[number] = issue | self._times()
        return number

    def comment(self, number: int, author: int, body: str) -> Json:
        """Adds a comment by the user with the ID `author` to an issue or pull request, and returns it."""
        self.comments.append(self._comment(number, author, body) | {"issue_url": f"{SITE}/{self.name}/issues/{number}"})
        return self.comments[-1]

    def review_comment(self, number: int, author: int, body: str, *, thread: int = 0, draft: bool = False) -> Json:
        """Adds a comment on a line of a pull request, in a review of its own, and returns it.

        `thread` is the ID of the comment that it replies to. The review of a `draft` stays pending until `submit`.
        """
        pull = f"{SITE}/{self.name}/pull/{number}"
        review: Json = {"id": next(self._ids), "node_id": "R", "user": user(author), "body": "", "state": "PENDING"}
        review |= {"html_url": pull, "pull_request_url": pull, "commit_id": SHA, "author_association": "NONE"}
        self.reviews[review["id"]] = review | shapes.links("html", "pull_request")
        comment = self._comment(number, author, body) | shapes.links("self", "html", "pull_request")
        comment |= {"pull_request_url": pull, "pull_request_review_id": review["id"]}
        comment |= {"path": "app/cache.py", "line": 2, "diff_hunk": "@@ -1,2 +1,2 @@\n def ttl():\n+    return -1"}
        comment |= {"commit_id": SHA, "original_commit_id": SHA}
        if thread:
            comment["in_reply_to_id"] = thread
        self.review_comments.append(comment)
        if not draft:
            self.submit(comment)
        return comment

    def submit(self, comment: Json) -> None:
        """Submits the review that holds a draft comment."""
        now = stamp(self._now())
        comment["updated_at"] = now
        self.reviews[comment["pull_request_review_id"]] |= {"state": "COMMENTED", "submitted_at": now}

    def edit(self, comment: Json, body: str) -> None:
        comment |= {"body": body, "updated_at": stamp(self._now())}

    def _times(self) -> Json:
        return dict.fromkeys(("created_at", "updated_at"), stamp(self._now()))

    def _comment(self, number: int, author: int, body: str) -> Json:
        comment_id = next(self._ids)
        comment = node(comment_id, f"{self.name}/issues/{number}#comment-{comment_id}") | self._times()
        return comment | {"user": user(author), "body": body, "author_association": "NONE"}

    def _job(self, run: Json, name: str, conclusion: str) -> Json:
        job_id = next(self._ids)
        steps = [
            {"number": position, "name": step, "status": "completed", "conclusion": result}
            for position, step, result in ((1, "Set up job", "success"), (2, f"Run make {name}", conclusion))
        ]
        return (
            node(job_id, f"{self.name}/actions/runs/{run['id']}/job/{job_id}", "html run check_run")
            | {"name": name, "status": "completed", "conclusion": conclusion, "steps": steps, "labels": []}
            | {"run_id": run["id"], "workflow_name": run["name"], "head_branch": run["head_branch"], "head_sha": SHA}
            | {"created_at": run["created_at"], "started_at": run["created_at"], "completed_at": run["updated_at"]}
            | dict.fromkeys(("runner_id", "runner_name", "runner_group_id", "runner_group_name"))
        )
