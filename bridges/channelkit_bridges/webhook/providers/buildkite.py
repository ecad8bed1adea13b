"""The webhook provider for Buildkite, which reports builds and jobs."""

import re

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import (
    Delivery,
    Provider,
    Summary,
    equal_in_constant_time,
    values_in_header,
)
from channelkit_bridges.webhook.providers.code_events import CodeContext, RunPlace, known_to_differ
from channelkit_bridges.webhook.providers.fields import Fields, join_words, labelled, quoted

_FAILURES = ("failed", "failing", "timed_out")


class Buildkite(Provider):
    """Buildkite either signs the time and the body with the secret, or sends the secret itself as a token."""

    label = "Buildkite"
    proof_headers = ("X-Buildkite-Signature", "X-Buildkite-Token")
    event_header = "X-Buildkite-Event"
    # A pipeline's `configuration` is YAML that includes its variables. Anyone who has `webhook_url` can start builds.
    secret_fields = frozenset({"env", "meta_data", "configuration", "webhook_url", "access_token", "token"})
    steps = """\
Open Settings > Notification Services, and add a Webhook:
  Webhook URL:  {url}
  Token:        {secret}
  Send the token as X-Buildkite-Signature.
  Events:       build.finished; or job.finished, which names the step that failed"""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        header = delivery.header("X-Buildkite-Signature")
        if not header:
            return equal_in_constant_time(secret, delivery.header("X-Buildkite-Token"))
        timestamp = next(iter(values_in_header(header, "timestamp")), "")
        delivery.check_age(timestamp)
        return delivery.is_signed(secret, *values_in_header(header, "signature"), before=f"{timestamp}.")

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        event = body.line("event") or self.event(delivery)
        build = body["build"]
        job = body["job"]
        if event == "ping":
            return Summary("Ping", ping=True)
        if not (build or job):
            return super().summarise(delivery, body)
        # Buildkite names a fork's branch `owner:branch`. Git allows no colon in the name of an ordinary branch.
        is_fork = ":" in build.line("branch") or known_to_differ(
            _owner_and_name(build.line("pull_request.repository")), _owner_and_name(body.line("pipeline.repository"))
        )
        code = CodeContext(
            repo=body.line("pipeline.slug", "pipeline.name"),
            branch=build.line("branch"),
            sha=build.line("commit"),
            subject=build.subject("message"),
            fork=is_fork,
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
        ]
        place = RunPlace(
            # Jobs of one attempt can share a name. So among them a failure sorts last, and no pass can hide it.
            ids=(build.number("number"), job.number("retries_count"), bool(job) and failed),
            finished_at=(job or build).time("finished_at"),
            trigger=build.line("source"),
            shard=join_words(job.line("step_key"), job.line("parallel_group_index"), *job["matrix"].outline()),
        )
        return code_events.run_summary(
            join_words("Job", quoted(job.line("name", "label"))) if job else "Build",
            state,
            code,
            lines,
            event=event,
            failed=failed and not job["soft_failed"] and state != "canceled",
            ids={"build": build.line("number"), "job_id": job.line("id"), "pr": build.line("pull_request.id")},
            run=place,
            link=job.link("web_url") or build.link("web_url"),
        )


def _owner_and_name(repository: str) -> str:
    """Returns the `owner/name` part of a repository's address, which is the same for SSH and HTTPS."""
    return "/".join(re.split("[:/]", repository.lower().removesuffix(".git"))[-2:])
