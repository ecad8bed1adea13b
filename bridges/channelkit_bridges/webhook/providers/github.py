"""GitHub.

The event header decides the kind of event. It is not signed, so the body alone decides who wrote it, and
whether it is of a fork's code.
"""

from collections.abc import Callable

from channelkit_bridges.webhook.providers import code_events, github_runs, github_security, github_writing, plain_facts
from channelkit_bridges.webhook.providers.base import Author, Delivery, Provider, Summary, versioned
from channelkit_bridges.webhook.providers.fields import Fields, words

MEMBERS = ("OWNER", "MEMBER", "COLLABORATOR")
_CONTEXT = ("action", "repository", "sender", "organization", "installation", "enterprise", "workflow_run")
# Each kind, the fields of which its body has one, and its summary. Without a header the first that fits is taken:
# a job comes with its deployment, and a deployment with its run and its check.
_KINDS: dict[str, tuple[str, Callable[[Fields, str], Summary]]] = {
    "workflow_job": ("workflow_job", github_runs.workflow_job),
    "deployment_status": ("deployment_status", github_runs.deployment),
    "deployment": ("deployment", github_runs.deployment),
    "workflow_run": ("workflow_run", github_runs.workflow_run),
    "check_run": ("check_run", github_runs.check),
    "check_suite": ("check_suite", github_runs.check),
    "status": ("context", github_runs.status),
    "push": ("pusher commits", github_runs.push),
    "page_build": ("build.status", github_runs.page_build),
    "repository_dispatch": ("client_payload", github_runs.dispatch),
    "dependabot_alert": ("alert.dependency", github_security.dependency_alert),
    "repository_vulnerability_alert": ("alert.affected_package_name", github_security.dependency_alert),
    "code_scanning_alert": ("alert.rule", github_security.code_alert),
    "secret_scanning_alert": ("alert.secret_type", github_security.secret_alert),
    "secret_scanning_alert_location": ("location", github_security.secret_alert),
    "security_advisory": ("security_advisory", github_security.advisory),
}


class GitHub(Provider):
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
        return delivery.is_signed(secret, *versioned(delivery.header(*self.proof_headers), "sha256"))

    def content(self, delivery: Delivery) -> bytes:
        return delivery.form_payload

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        event = self.event(delivery)
        if event == "ping" or "zen" in body:
            return Summary("Ping", ping=True)
        if key := github_writing.written_key(body):
            author = self.author(body[key], body)
            return github_writing.summarise(body, event, author, lambda item: self.trusts(self.author(item, body)))
        if report := body["repository_advisory"]:
            trusted = self.trusts(Author(report.line("author.login"), report.line("author.id")))
            return github_security.advisory(body, event or "repository_advisory", trusted=trusted)
        if kind := _kind(event, body):
            return _KINDS[kind][1](body, kind)
        if "repository" in body or "sender" in body or _kind("", body):
            return self._other(body, event)
        return super().summarise(delivery, body)

    def author(self, item: Fields, body: Fields) -> Author:
        return Author(item.line("user.login"), item.line("user.id"), item.line("author_association") in MEMBERS)

    def _other(self, body: Fields, event: str) -> Summary:
        return code_events.other(
            words(self.label, event or "event", body.line("action")),
            github_runs.source(body),
            body.line("sender.login"),
            [*plain_facts.lines(body.without(*_CONTEXT)), body.link("workflow_run.html_url", "repository.html_url")],
            event=event,
            ids={"run_id": body.line("workflow_run.id")},
        )


def _kind(event: str, body: Fields) -> str:
    """The header's kind. If there is none, or the body cannot be of that kind, the one that the body fits."""
    if event and event not in _KINDS:
        return ""
    fitting = [kind for kind, (fields, _) in _KINDS.items() if any(field in body for field in fields.split())]
    return event if event in fitting else next(iter(fitting), "")
