"""What each endpoint under /repos/OWNER/NAME answers, and the permission that it needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from channelkit.testing.github.repository import OWNER, Repository
from channelkit.testing.github.shapes import Json

LONGEST_COMMENT = 65_536


class Invalid(Exception):
    """HTTP 422."""


@dataclass(frozen=True, slots=True)
class Listing:
    """Served in pages. With a `key`, they are objects that also have a `total_count`."""

    items: list[Json]
    key: str = ""


@dataclass(frozen=True, slots=True)
class Log:
    job: int


def _runs(repo: Repository, _: Json) -> Listing:
    return Listing([attempts[-1] for attempts in reversed(repo.runs.values())], "workflow_runs")


def _comments(comments: list[Json], query: Mapping[str, str]) -> Listing:
    if "sort" not in query:
        return Listing(comments)
    order = f"{query['sort']}_at"
    return Listing(
        sorted(comments, key=lambda each: (each[order], each["id"]), reverse=query.get("direction") != "asc")
    )


def _text(repo: Repository, given: Json, number: int) -> str:
    if repo.issues[number]["locked"] or not 0 < len(given.get("body", "")) <= LONGEST_COMMENT:
        raise Invalid
    return str(given["body"])


def _reply(repo: Repository, given: Json, number: int, thread: int) -> Json:
    if "in_reply_to_id" in {each["id"]: each for each in repo.review_comments}[thread]:
        raise Invalid
    return repo.review_comment(number, OWNER, _text(repo, given, number), thread=thread)


# A handler gets the repository, the query or the body, and the path's numbers. A LookupError is a 404.
ENDPOINTS: dict[tuple[str, str], tuple[str, Callable[..., Any]]] = {
    ("GET", "actions/runs"): ("actions=read", _runs),
    ("GET", "actions/runs/N"): ("actions=read", lambda repo, _, run: repo.runs[run][-1]),
    ("GET", "actions/runs/N/attempts/N"): ("actions=read", lambda repo, _, run, n: repo.runs[run][n - 1]),
    ("GET", "actions/runs/N/attempts/N/jobs"): ("actions=read", lambda repo, _, *key: Listing(repo.jobs[key], "jobs")),
    ("GET", "actions/jobs/N/logs"): ("actions=read", lambda _, __, job: Log(job)),
    ("GET", "issues/comments"): ("issues=read", lambda repo, query: _comments(repo.comments, query)),
    ("GET", "issues/N"): ("issues=read", lambda repo, _, number: repo.issues[number]),
    ("GET", "pulls/comments"): ("pull_requests=read", lambda repo, query: _comments(repo.review_comments, query)),
    ("GET", "pulls/N/reviews/N"): ("pull_requests=read", lambda repo, _, __, review: repo.reviews[review]),
    ("POST", "issues/N/comments"): ("issues=write", lambda repo, body, n: repo.comment(n, OWNER, _text(repo, body, n))),
    ("POST", "pulls/N/comments/N/replies"): ("pull_requests=write", _reply),
}
