"""Buildkite, with a token or a signature."""

import re

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Delivery, Provider, Summary, same, versioned
from channelkit_bridges.webhook.providers.code_events import Source, differ
from channelkit_bridges.webhook.providers.fields import Fields, labelled, quoted, words

_FAILURES = ("failed", "failing", "timed_out")


class Buildkite(Provider):
    label = "Buildkite"
    proof_headers = ("X-Buildkite-Signature", "X-Buildkite-Token")
    event_header = "X-Buildkite-Event"
    # A pipeline's `configuration` is YAML with its variables in it, and whoever has `webhook_url` can start builds.
    secret_fields = frozenset({"env", "meta_data", "configuration", "webhook_url", "access_token", "token"})
    steps = """\
Open Settings > Notification Services, and add a Webhook:
  Webhook URL:  {url}
  Token:        {secret}
  Send the token as X-Buildkite-Signature.
  Events:       build.finished; or job.finished, which names the step that failed"""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        if not (header := delivery.header("X-Buildkite-Signature")):
            return same(secret, delivery.header("X-Buildkite-Token"))
        delivery.check_age(timestamp := "".join(versioned(header, "timestamp")[:1]))
        return delivery.is_signed(secret, *versioned(header, "signature"), before=f"{timestamp}.")

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        event, build, job = body.line("event") or self.event(delivery), body["build"], body["job"]
        if event == "ping":
            return Summary("Ping", ping=True)
        if not (build or job):
            return super().summarise(delivery, body)
        source = Source(
            repo=body.line("pipeline.slug", "pipeline.name"),
            branch=build.line("branch"),
            sha=build.line("commit"),
            subject=build.subject("message"),
            # Git allows no colon in a branch's name: `owner:branch` is how Buildkite names a fork's.
            fork=":" in build.line("branch")
            or differ(_path(build.line("pull_request.repository")), _path(body.line("pipeline.repository"))),
        )
        state = "blocked" if build["blocked"] and not job else (job or build).line("state")
        if state == "running" and job["promised_exit_status"]:
            state = "failing"
        failed = state in _FAILURES or bool(job["exit_status"])
        lines = [
            labelled("Command:", job.line("command")),
            labelled("Exit status:", job.line("exit_status")),
            labelled("Promised exit status:", job.line("promised_exit_status")),
            labelled("Reason:", body.line("promised_exit_status_reason")),
            labelled("Unblocked by:", job.line("unblocked_by.name")),
            "It is allowed to fail." if job["soft_failed"] else "",
            job.link("web_url") or build.link("web_url"),
        ]
        return code_events.run(
            words("Job", quoted(job.line("name", "label"))) if job else "Build",
            state,
            source,
            lines,
            event=event,
            failed=failed and not job["soft_failed"] and state != "canceled",
            ids={"build": build.line("number"), "job_id": job.line("id"), "pr": build.line("pull_request.id")},
        )


def _path(repository: str) -> str:
    """`owner/name`, which is the same in a repository's SSH and HTTPS addresses."""
    return "/".join(re.split("[:/]", repository.lower().removesuffix(".git"))[-2:])
