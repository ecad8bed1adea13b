"""The webhook providers for Gitea and Forgejo. Their bodies follow GitHub's, so they extend the GitHub provider."""

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Author, Delivery, Summary
from channelkit_bridges.webhook.providers.code_events import CodeContext, RunPlace
from channelkit_bridges.webhook.providers.fields import Fields, join_words, labelled
from channelkit_bridges.webhook.providers.github import GitHub


class Gitea(GitHub):
    """Gitea differs from GitHub in its headers, in what it signs, and in how it names an author."""

    label = "Gitea"
    proof_headers = ("X-Gitea-Signature",)
    event_header = "X-Gitea-Event"
    id_header = "X-Gitea-Delivery"
    secret_fields = GitHub.secret_fields | {"authorization_header"}
    steps = """\
In the repository, open Settings > Webhooks > Add Webhook, and choose your server's own type:
  Target URL:   {url}
  HTTP method:  POST
  Secret:       {secret}
  Trigger on:   Custom events: Workflow Run, or Status if another service runs your CI
For a loopback or LAN address, add it to ALLOWED_HOST_LIST under [webhook] in the server's app.ini."""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        # Unlike GitHub, Gitea signs the JSON itself, even when it sends the JSON as a form field.
        return Delivery(delivery.form_payload, {}).is_signed(secret, delivery.header(*self.proof_headers))

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        """Returns a hash of the JSON, and the delivery's ID. A webhook is a duplicate if either has been seen."""
        return Delivery(delivery.form_payload, {}).fingerprint, delivery.header(self.id_header)

    def author(self, item: Fields, body: Fields) -> Author:
        # A review has no `user`, so its author is the event's sender. Gitea does not say who is a project's member.
        # So only the repository's owner counts without being listed, and nobody does if that is an organisation.
        user = body["sender"] if item.value is body["review"].value else item["user"]
        is_the_owner = user.number("id") > 0 and user.line("id") == body.line("repository.owner.id")
        return Author(user.line("login", "username"), user.line("id"), is_the_owner)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        # In the event about a new fork, Gitea has the two repositories the other way round from GitHub.
        if (
            isinstance(body.value, dict)
            and body["forkee"]
            and body.line("repository.parent.id") == body.line("forkee.id")
        ):
            body = Fields(body.value | {"repository": body["forkee"].value, "forkee": body["repository"].value})
        return super().summarise(delivery, body)


class Forgejo(Gitea):
    """Forgejo is a fork of Gitea, with its own headers and its own layout for the runs of Actions."""

    label = "Forgejo"
    proof_headers = ("X-Forgejo-Signature",)
    event_header = "X-Forgejo-Event"
    id_header = "X-Forgejo-Delivery"
    # A run's `event_payload` holds the whole event that started it, including its inputs.
    secret_fields = Gitea.secret_fields | {"event_payload"}

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        run = body["run"]
        if not run:
            return super().summarise(delivery, body)
        code = CodeContext(
            repo=run.line("repository.full_name"),
            repo_id=run.line("repository.id"),
            branch=run.line("prettyref"),
            sha=run.line("commit_sha"),
            subject=run.line("title"),
            fork=bool(run["is_fork_pull_request"]),
        )
        state = body.line("run.status", "action")
        return code_events.run_summary(
            join_words("Workflow", run.line("workflow_id")),
            state,
            code,
            [labelled("By:", run.line("trigger_user.login"))],
            event=self.event(delivery) or "action_run",
            failed=state == "failure",
            ids={"run_id": run.line("id")},
            run=RunPlace(
                ids=(run.number("id"), run.time("started")),
                finished_at=run.time("stopped"),
                trigger=run.line("trigger_event", "event").removesuffix("_sync"),
            ),
            link=run.link("html_url"),
        )
