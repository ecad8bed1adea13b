"""GitLab, with a secret token or a signing token."""

from channelkit_bridges.webhook.providers import code_events, plain_facts, standard
from channelkit_bridges.webhook.providers.base import Author, Delivery, Provider, RouteOptions, Summary, same
from channelkit_bridges.webhook.providers.code_events import MOST_FAILURES, Source, differ
from channelkit_bridges.webhook.providers.fields import (
    Fields,
    bracketed,
    file_and_line,
    labelled,
    listed,
    quoted,
    some,
    words,
)

_TOPICS = {"merge_request": ("merge request", "!", "mr"), "issue": ("issue", "#", "issue")}
_WRITTEN = ("note", "issue", "work_item", "merge_request")
_VERBS = {"open": "opened", "close": "closed", "reopen": "reopened", "update": "updated", "merge": "merged"}
_CONTEXT = ("object_kind", "action", "user", "project", "repository", "commit", "object_attributes")
_LISTS = {"labels": "title", "assignees": "username", "reviewers": "username"}
_BOOKKEEPING = ("id", "iid", "author_id", "project_id", "state_id", "relative_position")


class GitLab(Provider):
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
        return same(secret, delivery.header("X-Gitlab-Token"))

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        return (delivery.header("webhook-id", "Idempotency-Key") or delivery.fingerprint,)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        kind = body.line("object_kind")
        if kind == "vulnerability":
            return _vulnerability(body)
        if kind in _WRITTEN or "object_attributes.author_id" in body:
            return self._writing(body, kind)
        if kind in ("push", "tag_push"):
            return code_events.push(
                _repo(body), body.line("user_username"), body, _page(body, "commit", "after"), event=kind
            )
        if summarise := {"pipeline": _pipeline, "build": _job, "deployment": _deployment}.get(kind):
            return summarise(body)
        if not kind:
            return super().summarise(delivery, body)
        lines = [
            *plain_facts.lines(Fields({kind: body["object_attributes"].value})),
            *plain_facts.lines(body.without(*_CONTEXT)),
            body.link("object_attributes.url", "object_attributes.awarded_on_url", "url", "project.web_url"),
        ]
        what = words(self.label, kind, body.line("object_attributes.action", "action"))
        source, ids = Source(repo=_repo(body)), {"project_id": _project_id(body)}
        return code_events.other(what, source, body.line("user.username"), lines, event=kind, ids=ids)

    def _writing(self, body: Fields, kind: str) -> Summary:
        item, is_note = body["object_attributes"], kind == "note"
        action = item.line("action")
        topic_key = next((key for key in _TOPICS if body[key]), "") if is_note else kind
        topic = body[topic_key or "commit"] if is_note else item
        noun, sign, id_key = _TOPICS.get(topic_key, (item.line("noteable_type").lower() or "item", "#", "iid"))
        number = topic.line("iid")
        name = words(noun, number and sign + number)
        source = Source(
            repo=_repo(body),
            branch=topic.line("source_branch"),
            sha=topic.line("last_commit.id") or item.line("commit_id"),
            fork=_from_fork(topic),
        )
        author = _author(item, body["user"], is_new=action in ("open", "create") or (is_note and not action))
        titled = not is_note or self.trusts(_author(topic, body["user"], is_new=False))
        actor = body.line("user.username")
        lines = [
            labelled("By:", "" if actor == author.name else actor),
            labelled("Title:", topic.line("title")) if titled else "",
            f"Merges {source.branch} into {topic.line('target_branch')}" if source.branch and not is_note else "",
            *_changes(body["changes"], action),
            labelled("File:", file_and_line(item.line("position.new_path"), item.line("position.new_line"))),
            item.quote("note", "description"),
            item.link("url"),
        ]
        what = f"Comment on {name}" if is_note else words(name.capitalize(), _VERBS.get(action, action))
        ids = {
            id_key: number,
            "project_id": _project_id(body),
            "note_id": item.line("id") if is_note else "",
            "thread_id": item.line("discussion_id"),
        }
        return code_events.writing(what, source, author, lines, event=kind, ids=ids)


def _author(item: Fields, actor: Fields, *, is_new: bool) -> Author:
    """`user` is whoever acted. Of an author who is someone else, GitLab sends only the ID."""
    author_id = item.line("author_id")
    if is_new or (author_id and author_id == actor.line("id")):
        return Author(actor.line("username"), actor.line("id"))
    return Author(id=author_id)


def _changes(changes: Fields, action: str) -> list[str]:
    """GitLab calls most actions `update`, and lists what is different."""
    lines = []
    for key, name in _LISTS.items():
        old, new = (dict.fromkeys(each.line(name) for each in changes[key][when]) for when in ("previous", "current"))
        lines.append(labelled(f"{key.capitalize()} added:", listed(each for each in new if each not in old)))
        lines.append(labelled(f"{key.capitalize()} removed:", listed(each for each in old if each not in new)))
    others = (
        words(key, f"(now {change.line('current')})" if isinstance(change["current"].value, bool) else "")
        for key, change in changes.without(*_LISTS, *_BOOKKEEPING).items()
        if not key.endswith(("_at", "_by_id"))
    )
    return [*lines, labelled("Changed:", listed(others) if action == "update" else "")]


def _repo(body: Fields) -> str:
    return body.line("project.path_with_namespace", "project_name", "repository.name")


def _project_id(body: Fields) -> str:
    return body.line("project.id", "project_id")


def _page(body: Fields, section: str, id_path: str) -> str:
    home, number = body.link("project.web_url", "repository.homepage"), body.line(id_path)
    return f"{home}/-/{section}/{number}" if home and number.strip("0") else home


def _from_fork(merge_request: Fields) -> bool:
    return differ(merge_request.line("source_project_id"), merge_request.line("target_project_id"))


def _source(body: Fields, item: Fields) -> Source:
    # Jobs and deployments come without their merge request, which may be a fork's.
    doubted = item.line("ref").startswith("refs/merge-requests/") and not body["merge_request"]
    return Source(
        repo=_repo(body),
        branch=item.line("ref"),
        sha=item.line("sha", "short_sha"),
        subject="" if doubted else body.subject("commit.message", "commit_title"),
        fork=_from_fork(body["merge_request"]),
    )


def _pipeline(body: Fields) -> Summary:
    pipeline = body["object_attributes"]
    state = pipeline.line("status")
    broken = [job for job in body["builds"] if job.line("status") == "failed" and not job["allow_failure"]]
    jobs = [
        words("Failed job:", job.line("name"), labelled("in stage", job.line("stage")), _reason(job)) for job in broken
    ]
    link = pipeline.link("url") or _page(body, "pipelines", "object_attributes.id")
    ids = {
        "project_id": _project_id(body),
        "pipeline_id": pipeline.line("id"),
        "job_id": ",".join(job.line("id") for job in broken[:MOST_FAILURES]),
        "mr": body.line("merge_request.iid"),
    }
    what, lines = words("Pipeline", quoted(pipeline.line("name"))), [*some(jobs, MOST_FAILURES), link]
    return code_events.run(
        what, state, _source(body, pipeline), lines, event="pipeline", failed=state == "failed", ids=ids
    )


def _job(body: Fields) -> Summary:
    state, allowed = body.line("build_status"), bool(body["build_allow_failure"])
    lines = [labelled("Stage:", body.line("build_stage")), labelled("Environment:", body.line("environment.name"))]
    if state == "failed":  # A job that passed has a failure reason too.
        lines += [labelled("Reason:", body.line("build_failure_reason")), "It is allowed to fail." if allowed else ""]
    return code_events.run(
        words("Job", quoted(body.line("build_name"))),
        state,
        _source(body, body),
        [*lines, _page(body, "jobs", "build_id")],
        event="build",
        failed=state == "failed" and not allowed,
        ids={"project_id": _project_id(body), "pipeline_id": body.line("pipeline_id"), "job_id": body.line("build_id")},
    )


def _deployment(body: Fields) -> Summary:
    what, state = words("Deployment", labelled("to", body.line("environment"))), body.line("status")
    ids = {"project_id": _project_id(body), "job_id": body.line("deployable_id")}
    lines = [body.link("deployable_url", "project.web_url")]
    return code_events.run(
        what, state, _source(body, body), lines, event="deployment", failed=state == "failed", ids=ids
    )


def _vulnerability(body: Fields) -> Summary:
    item = body["object_attributes"]
    severity, found = item.line("severity"), item["location"]
    lines = [
        labelled("Summary:", item.line("title")),
        labelled("Advisory:", listed(each.line("name") for each in item["identifiers"])),
        labelled("Package:", words(found.line("dependency.package.name"), found.line("dependency.version"))),
        labelled("File:", file_and_line(found.line("file", "image"), found.line("start_line"))),
        item.link("url"),
    ]
    what = words("Vulnerability", item.line("state"), bracketed(severity))
    ids = {"project_id": item.line("project_id"), "severity": severity, "status": item.line("state")}
    return code_events.other(what, Source(repo=_repo(body)), "", lines, event="vulnerability", ids=ids)


def _reason(job: Fields) -> str:
    return bracketed(job.line("failure_reason"))
