"""The fake GitHub's endpoints under /repos/OWNER/NAME: what each answers, and the permission that it needs.

The server looks up each request in `ENDPOINTS`, and turns the handler's result into an HTTP response.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from channelkit.testing.github.repository import OWNER, FakeRepository
from channelkit.testing.github.shapes import Json

LONGEST_COMMENT = 65_536


class InvalidRequest(Exception):
    """A handler raises this to have the server answer with HTTP 422."""


@dataclass(frozen=True, slots=True)
class PagedItems:
    """A handler's result that the server sends one page at a time."""

    items: list[Json]
    key: str = ""
    """If this is set, each page is an object with the items under this key and a `total_count`. Otherwise it is an
    array.
    """


@dataclass(frozen=True, slots=True)
class LogRedirect:
    """A handler's result for which the server redirects to a job's log."""

    job_id: int


def _list_runs(repo: FakeRepository, _query: Json) -> PagedItems:
    """Lists the latest attempt of each run, starting with the run that was created last."""
    return PagedItems([attempts[-1] for attempts in reversed(repo.runs.values())], "workflow_runs")


def _list_comments(comments: list[Json], query: Mapping[str, str]) -> PagedItems:
    if "sort" not in query:
        return PagedItems(comments)
    field = f"{query['sort']}_at"
    newest_first = query.get("direction") != "asc"
    return PagedItems(sorted(comments, key=lambda comment: (comment[field], comment["id"]), reverse=newest_first))


def _list_annotations(repo: FakeRepository, _query: Json, job: int) -> PagedItems:
    place = {"path": ".github", "start_line": 1, "end_line": 1, "blob_href": "", "annotation_level": "failure"}
    unused = dict.fromkeys(("start_column", "end_column", "title", "raw_details"))
    return PagedItems([place | unused | {"message": message} for message in repo.annotations.get(job, ())])


def _checked_text(repo: FakeRepository, body: Json, number: int) -> str:
    """Returns a new comment's text. Raises `InvalidRequest` if it is empty or too long, or if the issue is locked."""
    if repo.issues[number]["locked"] or not 0 < len(body.get("body", "")) <= LONGEST_COMMENT:
        raise InvalidRequest
    return str(body["body"])


def _post_comment(repo: FakeRepository, body: Json, number: int) -> Json:
    return repo.comment(number, OWNER, _checked_text(repo, body, number))


def _post_reply(repo: FakeRepository, body: Json, number: int, thread: int) -> Json:
    """Adds a reply to a review thread. As on GitHub, `thread` must be the thread's first comment, not a reply."""
    comments_by_id = {comment["id"]: comment for comment in repo.review_comments}
    if "in_reply_to_id" in comments_by_id[thread]:
        raise InvalidRequest
    return repo.review_comment(number, OWNER, _checked_text(repo, body, number), thread=thread)


# This maps a method and a path, in which N stands for a number, to the permission needed and the handler.
# A handler is called with the repository, the request's JSON body or else its query, and the numbers in the path.
# If it raises `LookupError`, the answer is 404.
ENDPOINTS: dict[tuple[str, str], tuple[str, Callable[..., Any]]] = {
    ("GET", "actions/runs"): ("actions=read", _list_runs),
    ("GET", "actions/runs/N"): ("actions=read", lambda repo, _, run: repo.runs[run][-1]),
    ("GET", "actions/runs/N/attempts/N"): ("actions=read", lambda repo, _, run, n: repo.runs[run][n - 1]),
    ("GET", "actions/runs/N/attempts/N/jobs"): (
        "actions=read",
        lambda repo, _, *key: PagedItems(repo.jobs[key], "jobs"),
    ),
    ("GET", "actions/jobs/N/logs"): ("actions=read", lambda _, __, job: LogRedirect(job)),
    # On GitHub, only a classic token can have this permission.
    ("GET", "check-runs/N/annotations"): ("checks=read", _list_annotations),
    ("GET", "issues/comments"): ("issues=read", lambda repo, query: _list_comments(repo.comments, query)),
    ("GET", "issues/N"): ("issues=read", lambda repo, _, number: repo.issues[number]),
    ("GET", "pulls/comments"): ("pull_requests=read", lambda repo, query: _list_comments(repo.review_comments, query)),
    ("GET", "pulls/N/reviews/N"): ("pull_requests=read", lambda repo, _, __, review: repo.reviews[review]),
    ("POST", "issues/N/comments"): ("issues=write", _post_comment),
    ("POST", "pulls/N/comments/N/replies"): ("pull_requests=write", _post_reply),
}
