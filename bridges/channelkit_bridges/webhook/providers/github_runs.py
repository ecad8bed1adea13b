"""GitHub's runs, checks, deployments and pushes, and whether they are of a fork's code."""

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Summary
from channelkit_bridges.webhook.providers.code_events import MOST_FAILURES, Source, differ
from channelkit_bridges.webhook.providers.fields import MOST_LISTED, Fields, labelled, quoted, some, words

FAILURES = ("failure", "timed_out", "startup_failure", "error", "errored")
_STARTED_BY_WRITERS = {"push", "pull_request", "merge_group", "schedule", "workflow_dispatch", "release", "deployment"}


def repo(body: Fields) -> str:
    return body.line("repository.full_name", "repository.name")


def source(body: Fields, branch: str = "", sha: str = "", subject: str = "") -> Source:
    """Whether it is a fork's follows from the whole body, whatever kind of event the header calls it."""
    fork = _run_is_a_forks(body) if body["workflow_run"] else _check_is_a_forks(body)
    return Source(repo=repo(body), branch=branch, sha=sha, subject=subject, fork=fork)


def _run_is_a_forks(body: Fields) -> bool:
    # A fork that has been deleted is null.
    head = body.line("workflow_run.head_repository.full_name")
    return differ(head, repo(body)) or (not head and body.line("workflow_run.event").startswith("pull_request"))


def _check_is_a_forks(body: Fields) -> bool:
    """For a push to a fork, the Checks API gives no branch and no pull requests."""
    pulls = _pulls(body["check_run"] or body["check_suite"], body)
    if suite := body["check_suite"] or body["check_run.check_suite"]:
        pulls += _pulls(suite, body)
        if not (pulls or suite["head_branch"]):
            return True
    return any(differ(pull.line("head.repo.id"), pull.line("base.repo.id")) for pull in pulls)


def _pulls(item: Fields, body: Fields) -> list[Fields]:
    """GitHub also lists pull requests in other repositories that merge a branch of this one."""
    own = body.line("repository.id")
    return [
        pull
        for pull in item["pull_requests"]
        if not (pull.line("head.repo.id") == own and differ(pull.line("base.repo.id"), own))
    ]


def _ci(what: str, item: Fields, body: Fields, code: Source, lines: list[str], event: str, **ids: str) -> Summary:
    state = item.line("conclusion", "state", "status")
    ids["pr"] = ",".join(pull.line("number") for pull in _pulls(item, body)[:MOST_LISTED])
    link = item.link("html_url", "log_url", "target_url", "details_url") or body.link("repository.html_url")
    return code_events.run(what, state, code, [*lines, link], event=event, failed=state in FAILURES, ids=ids)


def _attempt(item: Fields) -> str:
    return "" if item.line("run_attempt") == "1" else labelled("Attempt:", item.line("run_attempt"))


def workflow_run(body: Fields, event: str) -> Summary:
    run = body["workflow_run"]
    subject = run.subject("head_commit.message", "display_title")
    code = source(body, run.line("head_branch"), run.line("head_sha"), subject)
    lines = [
        labelled("Fork:", run.line("head_repository.full_name") if code.fork else ""),
        labelled("Trigger:", words(run.line("event"), labelled("by", run.line("actor.login")))),
        labelled("File:", run.line("path")),
        _attempt(run),
    ]
    # With `run-name`, a run's own name can hold the title of a stranger's pull request or issue.
    is_ours = not code.fork and run.line("event") in _STARTED_BY_WRITERS
    name = ("" if is_ours else body.line("workflow.name")) or body.line("workflow_run.name", "workflow.name")
    what = words("Workflow", quoted(name))
    return _ci(what, run, body, code, lines, event, run_id=run.line("id"))


def workflow_job(body: Fields, event: str) -> Summary:
    job = body["workflow_job"]
    steps = [
        f"{words('Failed step', step.line('number'))}: {step.line('name')}"
        for step in job["steps"]
        if step.line("conclusion") in FAILURES
    ]
    what = words("Job", quoted(job.line("name")), labelled("of", quoted(job.line("workflow_name"))))
    lines = [*some(steps, MOST_FAILURES), labelled("Environment:", body.line("deployment.environment")), _attempt(job)]
    code = source(body, job.line("head_branch"), job.line("head_sha"))
    return _ci(what, job, body, code, lines, event, run_id=job.line("run_id"), job_id=job.line("id"))


def check(body: Fields, event: str) -> Summary:
    key = "check_run" if "check_run" in body else "check_suite"
    item = body[key]
    branch = item.line("head_branch", "check_suite.head_branch")
    # Only a pull request says whose branch it is. A fork can have a branch of any name.
    known = bool(item["pull_requests"])
    code = source(body, branch, item.line("head_sha"), item.subject("head_commit.message") if known else "")
    doubted = branch and not (known or code.fork) and branch != body.line("repository.default_branch")
    lines = [
        "No pull request is listed, so the branch may be a fork's." if doubted else "",
        labelled("Requested action:", body.line("requested_action.identifier")),
        labelled("Run again by:", body.line("sender.login") if body.line("action") == "rerequested" else ""),
        labelled("Result:", item.line("output.title")),
        item.quote("output.summary"),
    ]
    what = words("Check" if key == "check_run" else "Check suite", item.line("name", "app.name"))
    return _ci(what, item, body, code, lines, event, **{f"{key}_id": item.line("id")})


def deployment(body: Fields, event: str) -> Summary:
    item, state = body["deployment"], body["deployment_status"]
    what = words("Deployment", labelled("to", body.line("deployment_status.environment", "deployment.environment")))
    code = source(body, item.line("ref"), item.line("sha"))
    lines = [
        labelled("Task:", "" if item.line("task") == "deploy" else item.line("task")),
        # A fork's workflow can fill these in.
        *([] if code.fork else [(state or item).quote("description"), *([] if state else payload(item["payload"]))]),
        labelled("Deployed at:", state.link("environment_url")),
    ]
    ids = {"deployment_id": item.line("id"), "run_id": body.line("workflow_run.id")}
    return _ci(what, state or Fields({"state": body.line("action")}), body, code, lines, event, **ids)


def status(body: Fields, event: str) -> Summary:
    # The message is left out: nothing here says whether the commit is a fork's.
    code = source(body, next((each.line("name") for each in body["branches"]), ""), body.line("sha"))
    return _ci(words("Status", body.line("context")), body, body, code, [body.quote("description")], event)


def page_build(body: Fields, event: str) -> Summary:
    build = body["build"]
    return _ci(
        "Pages build", build, body, source(body, sha=build.line("commit")), [build.quote("error.message")], event
    )


def dispatch(body: Fields, event: str) -> Summary:
    """It takes write access to send one, so its payload is the project's own."""
    what, code = words("Dispatch", quoted(body.line("action"))), source(body, body.line("branch"))
    return code_events.other(what, code, body.line("sender.login"), payload(body["client_payload"]), event=event)


def payload(value: Fields) -> list[str]:
    return [f"Payload {line}" for line in value.outline()]


def push(body: Fields, event: str) -> Summary:
    pusher = body.line("sender.login", "pusher.login", "pusher.name")
    return code_events.push(repo(body), pusher, body, body.link("compare", "compare_url"), event=event)
