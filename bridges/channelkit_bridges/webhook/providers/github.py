"""The webhook provider for GitHub, which verifies a webhook and picks the function that summarises its kind.

The `X-GitHub-Event` header names the kind of event. GitHub does not sign that header, so only the body decides who
wrote something and whether it is about a fork's code. The GitHub bridge, which polls the API, uses this provider's
summaries too.
"""

from collections.abc import Callable

from channelkit_bridges.webhook.providers import code_events, github_runs, github_security, github_writing, plain_facts
from channelkit_bridges.webhook.providers.base import Author, Delivery, Provider, Summary, values_in_header
from channelkit_bridges.webhook.providers.fields import Fields, join_words

MEMBERS = ("OWNER", "MEMBER", "COLLABORATOR")
"""The values of `author_association` for people who are trusted without being listed in a route's `authors`."""
_CONTEXT = ("action", "repository", "sender", "organization", "installation", "enterprise", "workflow_run")
"""The keys of a body that give the event's context. `_summarise_other` lists only what is under the other keys."""
# This maps each kind of event to the fields that identify it (separated by spaces, and one is enough) and to the
# function that summarises it. Without a header, the first kind that fits the body is taken. So the order matters: a
# job's body can also hold its deployment, and a deployment's body can hold its run and its check.
_KINDS: dict[str, tuple[str, Callable[[Fields, str], Summary]]] = {
    "workflow_job": ("workflow_job", github_runs.summarise_workflow_job),
    "deployment_status": ("deployment_status", github_runs.summarise_deployment),
    "deployment": ("deployment", github_runs.summarise_deployment),
    "workflow_run": ("workflow_run", github_runs.summarise_workflow_run),
    "check_run": ("check_run", github_runs.summarise_check),
    "check_suite": ("check_suite", github_runs.summarise_check),
    "status": ("context", github_runs.summarise_commit_status),
    "push": ("pusher commits", github_runs.summarise_push),
    "page_build": ("build.status", github_runs.summarise_page_build),
    "repository_dispatch": ("client_payload", github_runs.summarise_dispatch),
    "dependabot_alert": ("alert.dependency", github_security.summarise_dependency_alert),
    "repository_vulnerability_alert": ("alert.affected_package_name", github_security.summarise_dependency_alert),
    "code_scanning_alert": ("alert.rule", github_security.summarise_code_alert),
    "secret_scanning_alert": ("alert.secret_type", github_security.summarise_secret_alert),
    "secret_scanning_alert_location": ("location", github_security.summarise_secret_alert),
    "security_advisory": ("security_advisory", github_security.summarise_advisory),
}


class GitHub(Provider):
    """GitHub signs the body with HMAC-SHA256, and sends either JSON or a form with the JSON in it."""

    label = "GitHub"
    proof_headers = ("X-Hub-Signature-256",)
    event_header = "X-GitHub-Event"
    id_header = "X-GitHub-Delivery"
    secret_fields = frozenset({"inputs", "secret", "temp_clone_token"})
    knows_authors = True
    steps = """\
In the repository, open Settings > Webhooks > Add webhook:
  Payload URL:   {url}
  Content type:  application/json
  Secret:        {secret}
  Events:        Workflow runs; or Workflow jobs, which name the step that failed"""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return delivery.is_signed(secret, *values_in_header(delivery.header(*self.proof_headers), "sha256"))

    def content(self, delivery: Delivery) -> bytes:
        return delivery.form_payload

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        event = self.event(delivery)
        # Only the body of a ping has `zen`.
        if event == "ping" or "zen" in body:
            return Summary("Ping", ping=True)
        key = github_writing.written_key(body)
        if key:
            author = self.author(body[key], body)
            return github_writing.summarise(body, event, author, lambda item: self.trusts(self.author(item, body)))
        report = body["repository_advisory"]
        if report:
            trusted = self.trusts(Author(report.line("author.login"), report.line("author.id")))
            return github_security.summarise_advisory(body, event or "repository_advisory", trusted=trusted)
        kind = _kind(event, body)
        if kind:
            _, summarise_kind = _KINDS[kind]
            return summarise_kind(body, kind)
        if "repository" in body or "sender" in body or _kind("", body):
            return self._summarise_other(body, event)
        return super().summarise(delivery, body)

    def author(self, item: Fields, body: Fields) -> Author:
        """Returns who wrote `item`, which is a comment, a review, an issue or the like within `body`."""
        return Author(item.line("user.login"), item.line("user.id"), item.line("author_association") in MEMBERS)

    def _summarise_other(self, body: Fields, event: str) -> Summary:
        """Summarises an event that has no function of its own, with names, states and links but no free text."""
        return code_events.other_summary(
            join_words(self.label, event or "event", body.line("action")),
            github_runs.code_context(body),
            body.line("sender.login"),
            [*plain_facts.lines(body.without(*_CONTEXT)), body.link("workflow_run.html_url", "repository.html_url")],
            event=event,
            ids={"run_id": body.line("workflow_run.id")},
        )


def _kind(event: str, body: Fields) -> str:
    """Returns the key of `_KINDS` for this webhook, or "" if it has none.

    `event` is the value of the header. One that is not in `_KINDS` gives "". Otherwise the result is `event` if the
    body fits that kind. If it does not, or there is no header, the result is the first kind that the body does fit.
    """
    if event and event not in _KINDS:
        return ""
    fitting = [kind for kind, (fields, _) in _KINDS.items() if any(field in body for field in fields.split())]
    return event if event in fitting else next(iter(fitting), "")
