"""Builds the summaries of CI runs, pushes and comments, so that they read alike whichever service reports them.

The providers for code hosts and CI services pick the facts out of their own bodies, and pass them to these functions.
In each, `what` starts the title, and `ids` become attributes of the event.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from channelkit import Part, Report
from channelkit_bridges.webhook.providers.base import Author, Summary
from channelkit_bridges.webhook.providers.fields import Fields, at_most, join_words, labelled

# These limit how many commits, and how many failed jobs or steps, a summary lists.
MOST_COMMITS = 5
MOST_FAILURES = 10
SHORT_SHA = 7
"""How many characters of a commit's hash are shown."""
_PASSED = ("success", "passed", "built")


@dataclass(frozen=True, slots=True, kw_only=True)
class CodeContext:
    """The repository, branch and commit that an event is about."""

    repo: str
    repo_id: str = ""
    """The service's ID for the repository, which stays the same when it is renamed."""
    branch: str = ""
    sha: str = ""
    subject: str = ""
    """The first line of the commit message."""
    fork: bool = False
    """Whether the code comes from a fork, and so may be a stranger's."""
    possible_fork_pr: str = ""
    """The number of the pull request that the code comes from, if the service does not say whose branch that is."""

    @property
    def is_untrusted(self) -> bool:
        return self.fork or bool(self.possible_fork_pr)

    @property
    def place(self) -> str:
        """Returns words such as "on main in acme/api", for a title."""
        branch = join_words("a fork's", self.branch or "branch") if self.fork else self.branch
        if self.possible_fork_pr:
            branch = f"pull request #{self.possible_fork_pr}"
        return join_words(labelled("on", branch), labelled("in", self.repo))

    @property
    def meta(self) -> dict[str, str]:
        return {"repo": self.repo, "branch": self.branch, "sha": self.sha}

    @property
    def commit(self) -> str:
        """Returns the summary's line about the commit, or "" if nothing is known about it."""
        # A stranger may have written a fork's commit message. It is left out, as the route's `authors` leaves out
        # strangers' words elsewhere.
        return labelled("Commit:", join_words(self.sha[:SHORT_SHA], "" if self.is_untrusted else self.subject))


@dataclass(frozen=True, slots=True, kw_only=True)
class RunPlace:
    """Which runs are runs of the same thing, and where this one stands among them."""

    ids: tuple[float, ...]
    """Numbers that are higher for a run of newer code, and then for a later attempt."""
    finished_at: float = 0
    """This orders two results that have the same `ids`."""
    trigger: str = ""
    """What started the run. A push and its pull request test different code, so neither speaks for the other."""
    workflow: str = ""
    """A lasting ID for what was run, if its name can differ from run to run."""
    code_origin: str = ""
    """Whose code was run, if that is known without the commit, such as the name of a fork."""
    shard: str = ""
    """Which share of the work it did, if several jobs with one name run side by side."""
    head_sha: str = ""
    """The head of the branch at `finished_at`, if the body names it. It outranks other commits, whatever their `ids`.
    """
    is_ambiguous: bool = False
    """True if the body would look the same for a run of something else. Such a run is not followed as an incident,
    since its passing must not hide that other thing's failure.
    """


def run_summary(
    what: str,
    state: str,
    code: CodeContext,
    lines: Sequence[str],
    *,
    event: str,
    failed: bool,
    ids: Mapping[str, str],
    run: RunPlace,
    link: str,
) -> Summary:
    """Returns the summary of a CI run, a job, a check or a deployment.

    Only a newer run that has passed ends a failure. One that was skipped or cancelled, or has not finished, does not.
    """
    # Two forks can have branches with the same name. So for a fork, or with no branch, the commit must be the same too.
    code_origin = run.code_origin or (code.sha if code.fork or not code.branch else "")
    cause = [run.workflow or what, run.trigger, code.repo_id or code.repo, code.branch, code.fork, code_origin]
    occurrence = f"{run.ids} {code.sha} {ids.get('job_id', '')}"
    result = Part(
        failed,
        run.shard,
        order=(*run.ids, run.finished_at),
        revision=code.sha,
        head=run.head_sha,
        occurrence=occurrence,
    )
    report = Report(
        (result,) if failed or state in _PASSED else (),
        name=join_words(what, code.place),
        detail=code.commit,
        link=link,
        is_run=True,
        workflow="" if run.is_ambiguous else run.workflow or what,
    )
    return Summary(
        join_words(f"{what}:", state or "no status", code.place),
        [code.commit, *lines, link],
        event=event,
        meta={**code.meta, "status": state, **ids},
        failed=failed,
        fork=code.fork,
        may_be_fork=bool(code.possible_fork_pr),
        repo_id=code.repo_id,
        cause="" if run.is_ambiguous else json.dumps(cause),
        report=report,
    )


def push_summary(code: CodeContext, pusher: str, body: Fields, link: str, *, event: str) -> Summary:
    """Returns the summary of a push. GitHub, GitLab and Gitea all send the same `ref`, `after` and `commits`."""
    ref = body.line("ref")
    sha = body.line("after")
    name = ref.removeprefix("refs/heads/").replace("refs/tags/", "tag ", 1)
    # A push that deletes a branch or a tag has all zeros as its new commit.
    deleted = bool(body["deleted"]) or set(sha) == {"0"}
    commits = [join_words("-", each.line("id")[:SHORT_SHA], each.subject("message")) for each in body["commits"]]
    total = body.line("total_commits_count", "total_commits") or str(len(commits))
    if deleted:
        verb = "Deletion of"
    elif body["forced"]:
        verb = "Forced push to"
    else:
        verb = "Push to"
    return Summary(
        join_words(verb, name or "a branch", labelled("in", code.repo), labelled("by", pusher)),
        [f"Commits: {total}" if commits else "", *at_most(commits, MOST_COMMITS), link],
        event=event,
        meta={**code.meta, "branch": name if ref.startswith("refs/heads/") else "", "sha": "" if deleted else sha},
        repo_id=code.repo_id,
    )


def writing_summary(
    what: str, code: CodeContext, author: Author, lines: Sequence[str], *, event: str, ids: Mapping[str, str]
) -> Summary:
    """Returns the summary of something that a person wrote, such as a comment. The route's `authors` applies to it."""
    return Summary(
        join_words(what, labelled("in", code.repo)),
        [labelled("Author:", author.name or author.id), *lines],
        event=event,
        meta={**code.meta, "author": author.name, **ids},
        author=author,
        fork=code.fork,
        repo_id=code.repo_id,
    )


def other_summary(
    what: str, code: CodeContext, actor: str, lines: Sequence[str], *, event: str, ids: Mapping[str, str] | None = None
) -> Summary:
    """Returns the summary of any other event in a repository. `actor` is the user who caused it."""
    return Summary(
        join_words(what, labelled("in", code.repo)),
        [labelled("By:", actor), *lines],
        event=event,
        meta={**code.meta, **(ids or {})},
        fork=code.fork,
        repo_id=code.repo_id,
    )


def known_to_differ(one: str, other: str) -> bool:
    """Returns whether both values are known (not empty) and are different."""
    return bool(one and other and one != other)
