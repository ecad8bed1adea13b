"""Runs, pushes and discussions read alike, whichever service reports them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from channelkit_bridges.webhook.providers.base import Author, Summary
from channelkit_bridges.webhook.providers.fields import Fields, labelled, some, words

MOST_COMMITS = 5
MOST_FAILURES = 10
SHORT_SHA = 7


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """The code that an event is about."""

    repo: str
    branch: str = ""
    sha: str = ""
    subject: str = ""
    fork: bool = False

    @property
    def place(self) -> str:
        branch = words("a fork's", self.branch or "branch") if self.fork else self.branch
        return words(labelled("on", branch), labelled("in", self.repo))

    @property
    def meta(self) -> dict[str, str]:
        return {"repo": self.repo, "branch": self.branch, "sha": self.sha}

    @property
    def commit(self) -> str:
        # A fork's commit message is a stranger's prose, which `authors` keeps out everywhere else.
        return labelled("Commit:", words(self.sha[:SHORT_SHA], "" if self.fork else self.subject))


def run(
    what: str, state: str, source: Source, lines: Sequence[str], *, event: str, failed: bool, ids: Mapping[str, str]
) -> Summary:
    return Summary(
        words(f"{what}:", state or "no status", source.place),
        [source.commit, *lines],
        event=event,
        meta={**source.meta, "status": state, **ids},
        failed=failed,
        fork=source.fork,
        cause=f"{what} {source.place} {source.sha if source.fork or not source.branch else ''}",
    )


def push(repo: str, pusher: str, body: Fields, link: str, *, event: str) -> Summary:
    """GitHub, GitLab and Gitea agree on `ref`, `after` and `commits`."""
    ref, sha = body.line("ref"), body.line("after")
    name = ref.removeprefix("refs/heads/").replace("refs/tags/", "tag ", 1)
    deleted = bool(body["deleted"]) or set(sha) == {"0"}
    commits = [words("-", each.line("id")[:SHORT_SHA], each.subject("message")) for each in body["commits"]]
    total = body.line("total_commits_count", "total_commits") or str(len(commits))
    verb = "Deletion of" if deleted else "Forced push to" if body["forced"] else "Push to"
    return Summary(
        words(verb, name or "a branch", labelled("in", repo), labelled("by", pusher)),
        [f"Commits: {total}" if commits else "", *some(commits, MOST_COMMITS), link],
        event=event,
        meta={"repo": repo, "branch": name if ref.startswith("refs/heads/") else "", "sha": "" if deleted else sha},
    )


def writing(
    what: str, source: Source, author: Author, lines: Sequence[str], *, event: str, ids: Mapping[str, str]
) -> Summary:
    return Summary(
        words(what, labelled("in", source.repo)),
        [labelled("Author:", author.name or author.id), *lines],
        event=event,
        meta={**source.meta, "author": author.name, **ids},
        author=author,
        fork=source.fork,
    )


def other(
    what: str, source: Source, actor: str, lines: Sequence[str], *, event: str, ids: Mapping[str, str] | None = None
) -> Summary:
    return Summary(
        words(what, labelled("in", source.repo)),
        [labelled("By:", actor), *lines],
        event=event,
        meta={**source.meta, **(ids or {})},
        fork=source.fork,
    )


def differ(one: str, other: str) -> bool:
    return bool(one and other and one != other)
