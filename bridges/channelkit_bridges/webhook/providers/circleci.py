"""The webhook provider for CircleCI, which reports finished workflows and jobs."""

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Delivery, Provider, Summary, values_in_header
from channelkit_bridges.webhook.providers.code_events import CodeContext, RunPlace, known_to_differ
from channelkit_bridges.webhook.providers.fields import Fields, join_words, labelled, quoted

_FAILURES = ("failed", "error", "unauthorized")


class CircleCI(Provider):
    """CircleCI signs the body with HMAC-SHA256, and puts the delivery's ID in the body."""

    label = "CircleCI"
    proof_headers = ("circleci-signature",)
    event_header = "circleci-event-type"
    steps = """\
Open Project Settings > Webhooks > Add Webhook:
  Receiver URL:  {url}
  Secret token:  {secret}
  Events:        Workflow Completed; or Job Completed, which names the job"""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return delivery.is_signed(secret, *values_in_header(delivery.header(*self.proof_headers), "v1"))

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        return (body.text("id") or delivery.fingerprint,)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        event = body.line("type") or self.event(delivery)
        workflow = body["workflow"]
        job = body["job"]
        if event == "ping":
            return Summary("Ping", ping=True)
        if not (workflow or job):
            return super().summarise(delivery, body)
        # A body has one of these two, depending on how the project is connected to CircleCI.
        vcs = body["pipeline.vcs"]
        git = body["pipeline.trigger_parameters.git"]
        gitlab = body["pipeline.trigger_parameters.gitlab"]
        # Older bodies from GitLab projects do not say whether the code is a fork's, so their commit title is left out.
        gitlab_subject = gitlab.subject("commit_title") if "is_fork_merge_request" in gitlab else ""
        repositories_differ = known_to_differ(vcs.line("origin_repository_url"), vcs.line("target_repository_url"))
        code = CodeContext(
            repo=body.line("project.slug", "project.name"),
            branch=vcs.line("branch", "tag") or git.line("branch", "tag"),
            sha=vcs.line("revision") or git.line("checkout_sha"),
            subject=vcs.subject("commit.subject") or gitlab_subject,
            fork=repositories_differ or gitlab.line("is_fork_merge_request") == "true",
        )
        name = quoted(workflow.line("name"))
        state = (job or workflow).line("status")
        what = (
            join_words("Job", quoted(job.line("name")), labelled("of", name)) if job else join_words("Workflow", name)
        )
        ids = {"pipeline": body.line("pipeline.number"), "workflow_id": workflow.line("id"), "job": job.line("number")}
        place = RunPlace(
            ids=(body.number("pipeline.number"), workflow.time("created_at"), job.number("number")),
            finished_at=body.time("happened_at"),
            trigger=body.line("pipeline.trigger.type"),
        )
        return code_events.run_summary(
            what, state, code, [], event=event, failed=state in _FAILURES, ids=ids, run=place, link=workflow.link("url")
        )
