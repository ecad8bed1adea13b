"""The webhook provider for GitLab's pipelines, jobs, deployments, pushes, vulnerabilities, issues and comments.

A body names its own kind in `object_kind`. GitLab calls a comment a note, and a job a build. A topic here is an issue
or a merge request.
"""

from dataclasses import replace

from channelkit_bridges.webhook.providers import code_events, plain_facts, standard
from channelkit_bridges.webhook.providers.base import (
    Author,
    Delivery,
    Provider,
    RouteOptions,
    Summary,
    equal_in_constant_time,
)
from channelkit_bridges.webhook.providers.code_events import MOST_FAILURES, CodeContext, RunPlace, known_to_differ
from channelkit_bridges.webhook.providers.fields import (
    Fields,
    at_most,
    bracketed,
    comma_list,
    file_and_line,
    join_words,
    labelled,
    quoted,
)

_TOPICS = {"merge_request": ("merge request", "!", "mr"), "issue": ("issue", "#", "issue")}
"""Maps each kind of topic to its noun, the sign before its number, and the attribute that gives Claude the number."""
_WRITTEN = ("note", "issue", "work_item", "merge_request")
"""The kinds of event that hold what a person wrote."""
_VERBS = {"open": "opened", "close": "closed", "reopen": "reopened", "update": "updated", "merge": "merged"}
_CONTEXT = ("object_kind", "action", "user", "project", "repository", "commit", "object_attributes")
"""The keys of a body that give the event's context. They are not listed as facts of an event of an unknown kind."""
_LISTS = {"labels": "title", "assignees": "username", "reviewers": "username"}
"""Maps each list that can change on a topic to the field that names its items."""
_BOOKKEEPING = ("id", "iid", "author_id", "project_id", "state_id", "relative_position")
"""The fields whose changes are not worth reporting."""


class GitLab(Provider):
    """GitLab sends the secret as a token, or signs as Standard Webhooks does if the secret starts with `whsec_`."""

    label = "GitLab"
    proof_headers = ("webhook-signature", "X-Gitlab-Token")
    event_header = "X-Gitlab-Event"
    secret_fields = frozenset({"variables", "inputs"})
    knows_authors = True
    steps = """\
In the project, open Settings > Webhooks > Add new webhook:
  URL:           {url}
  Secret token:  {secret}
  Trigger:       Pipeline events
If GitLab offers a signing token, prefer it: generate one, and run this command again with --secret whsec_..."""

    def __init__(self, route: RouteOptions) -> None:
        super().__init__(route)
        for secret in route.secrets:
            if secret.startswith(standard.PREFIX):
                standard.check_secret(secret)

    def verify(self, delivery: Delivery, secret: str) -> bool:
        if secret.startswith(standard.PREFIX) and delivery.header("webhook-signature"):
            return standard.is_signed(delivery, secret)
        return equal_in_constant_time(secret, delivery.header("X-Gitlab-Token"))

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        return (delivery.header("webhook-id", "Idempotency-Key") or delivery.fingerprint,)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        kind = body.line("object_kind")
        if kind == "vulnerability":
            return _summarise_vulnerability(body)
        if kind in _WRITTEN or "object_attributes.author_id" in body:
            return self._summarise_writing(body, kind)
        if kind in ("push", "tag_push"):
            return code_events.push_summary(
                _project(body), body.line("user_username"), body, _page_url(body, "commit", "after"), event=kind
            )
        if kind == "pipeline":
            return _summarise_pipeline(body)
        if kind == "build":
            return _summarise_job(body)
        if kind == "deployment":
            return _summarise_deployment(body)
        if not kind:
            return super().summarise(delivery, body)
        lines = [
            *plain_facts.lines(Fields({kind: body["object_attributes"].value})),
            *plain_facts.lines(body.without(*_CONTEXT)),
            body.link("object_attributes.url", "object_attributes.awarded_on_url", "url", "project.web_url"),
        ]
        what = join_words(self.label, kind, body.line("object_attributes.action", "action"))
        code = _project(body)
        ids = {"project_id": _project_id(body)}
        return code_events.other_summary(what, code, body.line("user.username"), lines, event=kind, ids=ids)

    def _summarise_writing(self, body: Fields, kind: str) -> Summary:
        """Summarises a comment, or a change to an issue, a merge request or another item that has an author."""
        item = body["object_attributes"]
        is_note = kind == "note"
        action = item.line("action")
        if is_note:
            topic_key = next((key for key in _TOPICS if body[key]), "")
            topic = body[topic_key] if topic_key else body["commit"]
        else:
            topic_key = kind
            topic = item
        noun, sign, id_key = _TOPICS.get(topic_key, (item.line("noteable_type").lower() or "item", "#", "iid"))
        number = topic.line("iid")
        name = join_words(noun, sign + number if number else "")
        code = replace(
            _project(body),
            branch=topic.line("source_branch"),
            sha=topic.line("last_commit.id") or item.line("commit_id"),
            fork=_from_fork(topic),
        )
        author = _author(item, body["user"], is_new=action in ("open", "create") or (is_note and not action))
        # Someone other than a comment's author may have written the title of its topic.
        may_show_title = not is_note or self.trusts(_author(topic, body["user"], is_new=False))
        actor = body.line("user.username")
        lines = [
            labelled("By:", "" if actor == author.name else actor),
            labelled("Title:", topic.line("title")) if may_show_title else "",
            f"Merges {code.branch} into {topic.line('target_branch')}" if code.branch and not is_note else "",
            *_change_lines(body["changes"], action),
            labelled("File:", file_and_line(item.line("position.new_path"), item.line("position.new_line"))),
            item.quote("note", "description"),
            item.link("url"),
        ]
        what = f"Comment on {name}" if is_note else join_words(name.capitalize(), _VERBS.get(action, action))
        ids = {
            id_key: number,
            "project_id": _project_id(body),
            "note_id": item.line("id") if is_note else "",
            "thread_id": item.line("discussion_id"),
        }
        return code_events.writing_summary(what, code, author, lines, event=kind, ids=ids)


def _author(item: Fields, actor: Fields, *, is_new: bool) -> Author:
    """Returns who wrote `item`. `actor` is the user who caused the event, and so wrote an item that `is_new`.

    If the author is someone other than the actor, GitLab sends only the author's ID.
    """
    author_id = item.line("author_id")
    if is_new or (author_id and author_id == actor.line("id")):
        return Author(actor.line("username"), actor.line("id"))
    return Author(id=author_id)


def _change_lines(changes: Fields, action: str) -> list[str]:
    """Returns the lines that say what changed. GitLab calls most actions `update`, with the details in `changes`."""
    lines = []
    for key, name in _LISTS.items():
        old, new = (dict.fromkeys(each.line(name) for each in changes[key][when]) for when in ("previous", "current"))
        lines.append(labelled(f"{key.capitalize()} added:", comma_list(each for each in new if each not in old)))
        lines.append(labelled(f"{key.capitalize()} removed:", comma_list(each for each in old if each not in new)))
    others = (
        join_words(key, f"(now {change.line('current')})" if isinstance(change["current"].value, bool) else "")
        for key, change in changes.without(*_LISTS, *_BOOKKEEPING).items()
        if not key.endswith(("_at", "_by_id"))
    )
    return [*lines, labelled("Changed:", comma_list(others) if action == "update" else "")]


def _project(body: Fields) -> CodeContext:
    name = body.line("project.path_with_namespace", "project_name", "repository.name")
    return CodeContext(repo=name, repo_id=_project_id(body))


def _project_id(body: Fields) -> str:
    return body.line("project.id", "project_id")


def _page_url(body: Fields, section: str, id_path: str) -> str:
    """Returns the URL of a commit, pipeline or job, or that of the project if the ID is missing or all zeros."""
    home = body.link("project.web_url", "repository.homepage")
    number = body.line(id_path)
    return f"{home}/-/{section}/{number}" if home and number.strip("0") else home


def _from_fork(merge_request: Fields) -> bool:
    return known_to_differ(merge_request.line("source_project_id"), merge_request.line("target_project_id"))


def _code_context(body: Fields, item: Fields) -> CodeContext:
    # The body of a job or a deployment lacks its merge request, which may be a fork's. The commit message is then
    # left out.
    may_be_fork = item.line("ref").startswith("refs/merge-requests/") and not body["merge_request"]
    return replace(
        _project(body),
        branch=item.line("ref"),
        sha=item.line("sha", "short_sha"),
        subject="" if may_be_fork else body.subject("commit.message", "commit_title"),
        fork=_from_fork(body["merge_request"]),
    )


def _summarise_pipeline(body: Fields) -> Summary:
    pipeline = body["object_attributes"]
    state = pipeline.line("status")
    broken = [job for job in body["builds"] if job.line("status") == "failed" and not job["allow_failure"]]
    jobs = [
        join_words("Failed job:", job.line("name"), labelled("in stage", job.line("stage")), _failure_reason(job))
        for job in broken
    ]
    link = pipeline.link("url") or _page_url(body, "pipelines", "object_attributes.id")
    ids = {
        "project_id": _project_id(body),
        "pipeline_id": pipeline.line("id"),
        "job_id": ",".join(job.line("id") for job in broken[:MOST_FAILURES]),
        "mr": body.line("merge_request.iid"),
    }
    what = join_words("Pipeline", quoted(pipeline.line("name")))
    place = RunPlace(
        # A pipeline that is retried keeps its ID, but gets new jobs.
        ids=(pipeline.number("id"), max((job.number("id") for job in body["builds"]), default=0)),
        finished_at=pipeline.time("finished_at"),
        trigger=pipeline.line("source"),
        # One pipeline can start several others, and only a name tells them apart.
        is_ambiguous=pipeline.line("source") == "parent_pipeline" and not pipeline.line("name"),
    )
    return code_events.run_summary(
        what,
        state,
        _code_context(body, pipeline),
        at_most(jobs, MOST_FAILURES),
        event="pipeline",
        failed=state == "failed",
        ids=ids,
        run=place,
        link=link,
    )


def _summarise_job(body: Fields) -> Summary:
    state = body.line("build_status")
    allowed = bool(body["build_allow_failure"])
    lines = [labelled("Stage:", body.line("build_stage")), labelled("Environment:", body.line("environment.name"))]
    if state == "failed":  # GitLab sends a failure reason even for a job that passed.
        lines += [labelled("Reason:", body.line("build_failure_reason")), "It is allowed to fail." if allowed else ""]
    return code_events.run_summary(
        join_words("Job", quoted(body.line("build_name"))),
        state,
        _code_context(body, body),
        lines,
        event="build",
        failed=state == "failed" and not allowed,
        ids={"project_id": _project_id(body), "pipeline_id": body.line("pipeline_id"), "job_id": body.line("build_id")},
        run=RunPlace(
            ids=(body.number("pipeline_id"), body.number("build_id")),
            finished_at=body.time("build_finished_at"),
            # Another pipeline with the same parent can have a job of this name.
            is_ambiguous=bool(body["source_pipeline"]),
        ),
        link=_page_url(body, "jobs", "build_id"),
    )


def _summarise_deployment(body: Fields) -> Summary:
    what = join_words("Deployment", labelled("to", body.line("environment")))
    state = body.line("status")
    ids = {"project_id": _project_id(body), "job_id": body.line("deployable_id")}
    return code_events.run_summary(
        what,
        state,
        _code_context(body, body),
        [],
        event="deployment",
        failed=state == "failed",
        ids=ids,
        run=RunPlace(ids=(body.number("deployment_id", "deployable_id"),), finished_at=body.time("status_changed_at")),
        link=body.link("deployable_url", "project.web_url"),
    )


def _summarise_vulnerability(body: Fields) -> Summary:
    item = body["object_attributes"]
    severity = item.line("severity")
    found = item["location"]
    lines = [
        labelled("Summary:", item.line("title")),
        labelled("Advisory:", comma_list(each.line("name") for each in item["identifiers"])),
        labelled("Package:", join_words(found.line("dependency.package.name"), found.line("dependency.version"))),
        labelled("File:", file_and_line(found.line("file", "image"), found.line("start_line"))),
        item.link("url"),
    ]
    what = join_words("Vulnerability", item.line("state"), bracketed(severity))
    ids = {"project_id": item.line("project_id"), "severity": severity, "status": item.line("state")}
    return code_events.other_summary(what, _project(body), "", lines, event="vulnerability", ids=ids)


def _failure_reason(job: Fields) -> str:
    return bracketed(job.line("failure_reason"))
