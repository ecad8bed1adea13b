"""Summarises GitHub's webhooks about runs, jobs, checks, deployments and pushes, for the GitHub provider.

It also decides whether an event is about a fork's code. Anyone can write a fork's commit messages, so summaries leave
those out.
"""

import re

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Summary
from channelkit_bridges.webhook.providers.code_events import MOST_FAILURES, CodeContext, RunPlace, known_to_differ
from channelkit_bridges.webhook.providers.fields import MOST_LISTED, Fields, at_most, join_words, labelled, quoted

FAILURES = ("failure", "timed_out", "startup_failure", "error", "errored")
_STARTED_BY_WRITERS = {"push", "pull_request", "merge_group", "schedule", "workflow_dispatch", "release", "deployment"}
"""The triggers that need write access, unless the run is a fork's. Anyone may cause others, such as a comment."""
_PULL_REQUEST_REF = re.compile(r"@refs/pull/([0-9]+)/head$")


def repo_name(body: Fields) -> str:
    return body.line("repository.full_name", "repository.name")


def code_context(body: Fields, branch: str = "", sha: str = "", subject: str = "") -> CodeContext:
    """Returns the repository and the given commit, and says whether they are a fork's.

    That is decided from the whole body, whatever kind of event the unsigned header says it is.
    """
    # Gitea never names a run's head repository. It gives the number of a pull request at the end of the run's path.
    pull = None if "workflow_run.head_repository" in body else _PULL_REQUEST_REF.search(body.line("workflow_run.path"))
    fork = not pull and (_run_is_from_fork(body) if body["workflow_run"] else _check_is_from_fork(body))
    return CodeContext(
        possible_fork_pr=pull[1] if pull else "",
        repo=repo_name(body),
        repo_id=body.line("repository.id"),
        branch=branch,
        sha=sha,
        subject=subject,
        fork=fork,
    )


def _run_is_from_fork(body: Fields) -> bool:
    head = body.line("workflow_run.head_repository.full_name")
    if not head:
        # A pull request's `head_repository` is null if its fork has been deleted.
        return body.line("workflow_run.event").startswith("pull_request")
    return known_to_differ(head, repo_name(body))


def _check_is_from_fork(body: Fields) -> bool:
    """Returns whether the body has a check run or a check suite that is about a fork's code."""
    pulls = _pull_requests(body["check_run"] or body["check_suite"], body)
    suite = body["check_suite"] or body["check_run.check_suite"]
    if suite:
        pulls += _pull_requests(suite, body)
        # For a push to a fork, the Checks API gives no branch and no pull requests.
        if not (pulls or suite["head_branch"]):
            return True
    return any(known_to_differ(pull.line("head.repo.id"), pull.line("base.repo.id")) for pull in pulls)


def _pull_requests(item: Fields, body: Fields) -> list[Fields]:
    """Returns the pull requests of a run or a check.

    GitHub also lists pull requests in other repositories that would merge a branch of this one. Those are left out.
    """
    own = body.line("repository.id")
    return [
        pull
        for pull in item["pull_requests"]
        if not (pull.line("head.repo.id") == own and known_to_differ(pull.line("base.repo.id"), own))
    ]


def _ci_summary(
    what: str, item: Fields, body: Fields, code: CodeContext, lines: list[str], event: str, run: RunPlace, **ids: str
) -> Summary:
    """Returns the summary of a run, job, check or deployment, with the state, link and pull requests of `item`."""
    state = item.line("conclusion", "state", "status")
    ids["pr"] = ",".join(pull.line("number") for pull in _pull_requests(item, body)[:MOST_LISTED])
    ids["pr"] = ids["pr"] or code.possible_fork_pr
    link = item.link("html_url", "log_url", "target_url", "details_url")
    link = _unless_a_home_page(link, body) or body.link("repository.html_url")
    return code_events.run_summary(
        what, state, code, lines, event=event, failed=state in FAILURES, ids=ids, run=run, link=link
    )


def _unless_a_home_page(link: str, body: Fields) -> str:
    """Returns the link, or the commit's if it is the server's home page, which Gitea gives when it has no link."""
    home = body.link("repository.html_url").removesuffix(repo_name(body))
    return body.link("commit.url", "head_commit.url") if link and link == home else link


def _attempt(item: Fields) -> str:
    """Returns the line that numbers a repeated attempt, or "" for the first, which Gitea calls 0."""
    return labelled("Attempt:", item.line("run_attempt")) if item.number("run_attempt") > 1 else ""


def summarise_workflow_run(body: Fields, event: str) -> Summary:
    run = body["workflow_run"]
    subject = run.subject("head_commit.message", "display_title")
    code = code_context(body, run.line("head_branch"), run.line("head_sha"), subject)
    lines = [
        labelled("Fork:", run.line("head_repository.full_name") if code.fork else ""),
        labelled("Trigger:", join_words(run.line("event"), labelled("by", run.line("actor.login")))),
        labelled("File:", run.line("path")),
        _attempt(run),
    ]
    # With `run-name`, a run's own name can hold the title of a stranger's pull request or issue. So if a stranger could
    # have started the run, the workflow's name is preferred.
    if not code.is_untrusted and run.line("event") in _STARTED_BY_WRITERS:
        name = body.line("workflow_run.name", "workflow.name")
    else:
        name = body.line("workflow.name") or body.line("workflow_run.name")
    what = join_words("Workflow", quoted(name))
    place = RunPlace(
        ids=(run.number("id"), run.number("run_number"), run.number("run_attempt")),
        finished_at=run.time("updated_at", "completed_at"),
        trigger=run.line("event").removesuffix("_sync"),  # Gitea adds that for a pull request's later commits.
        # In Gitea, the path ends with the branch or the pull request, after an @.
        workflow=run.line("workflow_id") or run.line("path").partition("@")[0],
        code_origin=run.line("head_repository.full_name") if code.fork and code.branch else code.possible_fork_pr,
    )
    return _ci_summary(what, run, body, code, lines, event, place, run_id=run.line("id"))


def summarise_workflow_job(body: Fields, event: str) -> Summary:
    job = body["workflow_job"]
    what = join_words("Job", quoted(job.line("name")), labelled("of", quoted(job.line("workflow_name"))))
    lines = [
        *_failed_steps(job),
        labelled("Environment:", body.line("deployment.environment")),
        _attempt(job),
    ]
    code = code_context(body, job.line("head_branch"), job.line("head_sha"))
    place = RunPlace(
        # Jobs of one attempt can share a name. So among them a failure sorts last, and no pass can hide it.
        ids=(job.number("run_id"), job.number("run_attempt"), job.line("conclusion") in FAILURES),
        # The body does not say whether the branch is a fork's.
        is_ambiguous=body.number("repository.forks_count") > 0,
    )
    return _ci_summary(what, job, body, code, lines, event, place, run_id=job.line("run_id"), job_id=job.line("id"))


def _failed_steps(job: Fields) -> list[str]:
    steps = list(job["steps"])
    failed = [step for step in steps if step.line("conclusion") in FAILURES]
    # Gitea counts steps from 0, and version 1.25 gives every step its job's result.
    first_number = 0 if steps and steps[0].line("number") == "0" else 1
    if first_number == 0 and len(failed) == len(steps) > 1:
        return ["The webhook does not say which step failed."]
    numbers = (f"{step.number('number') + 1 - first_number:.0f}" if step.line("number") else "" for step in failed)
    lines = [
        f"{join_words('Failed step', number)}: {step.line('name')}"
        for number, step in zip(numbers, failed, strict=True)
    ]
    return at_most(lines, MOST_FAILURES)


def summarise_check(body: Fields, event: str) -> Summary:
    key = "check_run" if "check_run" in body else "check_suite"
    item = body[key]
    branch = item.line("head_branch", "check_suite.head_branch")
    # A fork can have a branch of any name, and only a pull request says whose branch it is. Without one, the commit
    # message is left out.
    has_pull_request = bool(item["pull_requests"])
    subject = item.subject("head_commit.message") if has_pull_request else ""
    code = code_context(body, branch, item.line("head_sha"), subject)
    may_be_fork = branch and not (has_pull_request or code.fork) and branch != body.line("repository.default_branch")
    lines = [
        "No pull request is listed, so the branch may be a fork's." if may_be_fork else "",
        labelled("Requested action:", body.line("requested_action.identifier")),
        labelled("Run again by:", body.line("sender.login") if body.line("action") == "rerequested" else ""),
        labelled("Result:", item.line("output.title")),
        item.quote("output.summary"),
    ]
    what = join_words("Check" if key == "check_run" else "Check suite", item.line("name", "app.name"))
    # Each commit has a suite of its own. So a suite's ID orders the commits, even if an old one's check is run again.
    place = RunPlace(
        ids=(item.number("check_suite.id"), item.number("id")),
        finished_at=item.time("completed_at", "updated_at"),
        workflow=join_words(what, item.line("app.id")),  # Two apps can each have a check of this name.
        # Other apps have one suite for a commit. Actions has one for each workflow, and does not say which.
        is_ambiguous=item.line("app.slug") == "github-actions" or item.line("app.name") == "GitHub Actions",
    )
    return _ci_summary(what, item, body, code, lines, event, place, **{f"{key}_id": item.line("id")})


def summarise_deployment(body: Fields, event: str) -> Summary:
    item = body["deployment"]
    state = body["deployment_status"]
    what = join_words(
        "Deployment", labelled("to", body.line("deployment_status.environment", "deployment.environment"))
    )
    code = code_context(body, item.line("ref"), item.line("sha"))
    lines = [labelled("Task:", "" if item.line("task") == "deploy" else item.line("task"))]
    # A fork's workflow can write the description and the payload, so for a fork they are left out.
    if not code.fork:
        lines.append((state or item).quote("description"))
        if not state:
            lines += _payload_lines(item["payload"])
    lines.append(labelled("Deployed at:", state.link("environment_url")))
    ids = {"deployment_id": item.line("id"), "run_id": body.line("workflow_run.id")}
    place = RunPlace(ids=(item.number("id"),), finished_at=state.time("created_at"), trigger=item.line("task"))
    return _ci_summary(what, state or Fields({"state": body.line("action")}), body, code, lines, event, place, **ids)


def summarise_commit_status(body: Fields, event: str) -> Summary:
    # The commit message is left out, because this body does not say whether the commit is a fork's.
    branch = _branch_of_status(body)
    code = code_context(body, branch.line("name"), body.line("sha"))
    place = RunPlace(
        # An older commit's status can be set later, and so have a higher ID. The commit's date therefore comes first.
        # A rebase gives several commits the same date, and keeps their author dates.
        ids=(
            body.time("commit.commit.committer.date", "commit.timestamp"),
            body.time("commit.commit.author.date"),
            body.number("id"),
        ),
        finished_at=body.time("updated_at", "created_at"),
        head_sha=branch.line("commit.sha"),
    )
    what = join_words("Status", body.line("context"))
    return _ci_summary(what, body, body, code, [body.quote("description")], event, place)


def _branch_of_status(body: Fields) -> Fields:
    """Returns the branch that a status is about. GitHub also lists those that were later started from its commit."""
    branches = list(body["branches"])
    default = [each for each in branches if each.line("name") == body.line("repository.default_branch")]
    headed = [each for each in branches if each.line("commit.sha") == body.line("sha")]
    return next(iter(default or headed or branches), Fields({}))


def summarise_page_build(body: Fields, event: str) -> Summary:
    build = body["build"]
    code = code_context(body, sha=build.line("commit"))
    place = RunPlace(ids=(body.number("id"),), finished_at=build.time("updated_at"), code_origin="the site")
    return _ci_summary("Pages build", build, body, code, [build.quote("error.message")], event, place)


def summarise_dispatch(body: Fields, event: str) -> Summary:
    """Summarises a `repository_dispatch`. Its payload is shown, since only someone with write access can send one."""
    what = join_words("Dispatch", quoted(body.line("action")))
    code = code_context(body, body.line("branch"))
    return code_events.other_summary(
        what, code, body.line("sender.login"), _payload_lines(body["client_payload"]), event=event
    )


def _payload_lines(value: Fields) -> list[str]:
    return [f"Payload {line}" for line in value.outline()]


def summarise_push(body: Fields, event: str) -> Summary:
    pusher = body.line("sender.login", "pusher.login", "pusher.name")
    link = _unless_a_home_page(body.link("compare", "compare_url"), body)
    return code_events.push_summary(code_context(body), pusher, body, link, event=event)
