"""CircleCI."""

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Delivery, Provider, Summary, versioned
from channelkit_bridges.webhook.providers.code_events import Source, differ
from channelkit_bridges.webhook.providers.fields import Fields, labelled, quoted, words

_FAILURES = ("failed", "error", "unauthorized")


class CircleCI(Provider):
    label = "CircleCI"
    proof_headers = ("circleci-signature",)
    event_header = "circleci-event-type"
    steps = """\
Open Project Settings > Webhooks > Add Webhook:
  Receiver URL:  {url}
  Secret token:  {secret}
  Events:        Workflow Completed; or Job Completed, which names the job"""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return delivery.is_signed(secret, *versioned(delivery.header(*self.proof_headers), "v1"))

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        return (body.text("id") or delivery.fingerprint,)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        event, workflow, job = body.line("type") or self.event(delivery), body["workflow"], body["job"]
        if event == "ping":
            return Summary("Ping", ping=True)
        if not (workflow or job):
            return super().summarise(delivery, body)
        # Which of the two is there depends on how the project is connected.
        vcs, git = body["pipeline.vcs"], body["pipeline.trigger_parameters.git"]
        # Older bodies do not say whether it is a fork, and so do not get their commit message shown.
        gitlab = body["pipeline.trigger_parameters.gitlab"]
        source = Source(
            repo=body.line("project.slug", "project.name"),
            branch=vcs.line("branch", "tag") or git.line("branch", "tag"),
            sha=vcs.line("revision") or git.line("checkout_sha"),
            subject=vcs.subject("commit.subject")
            or (gitlab.subject("commit_title") if "is_fork_merge_request" in gitlab else ""),
            fork=differ(vcs.line("origin_repository_url"), vcs.line("target_repository_url"))
            or gitlab.line("is_fork_merge_request") == "true",
        )
        name, state = quoted(workflow.line("name")), (job or workflow).line("status")
        what = words("Job", quoted(job.line("name")), labelled("of", name)) if job else words("Workflow", name)
        ids = {"pipeline": body.line("pipeline.number"), "workflow_id": workflow.line("id"), "job": job.line("number")}
        return code_events.run(
            what, state, source, [workflow.link("url")], event=event, failed=state in _FAILURES, ids=ids
        )
