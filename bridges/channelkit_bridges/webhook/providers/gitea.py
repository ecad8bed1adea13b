"""Gitea and Forgejo, whose bodies follow GitHub's."""

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Author, Delivery, Summary
from channelkit_bridges.webhook.providers.code_events import Source
from channelkit_bridges.webhook.providers.fields import Fields, labelled, words
from channelkit_bridges.webhook.providers.github import GitHub


class Gitea(GitHub):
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
For a loopback or LAN address, add it to ALLOWED_HOST_LIST under [webhook] in the server's app.ini."""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        # Unlike GitHub, it signs the JSON before any form encoding.
        return Delivery(delivery.form_payload, {}).is_signed(secret, delivery.header(*self.proof_headers))

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        return Delivery(delivery.form_payload, {}).fingerprint, delivery.header(self.id_header)

    def author(self, item: Fields, body: Fields) -> Author:
        # A review names no user of its own, and nothing here says who is a member.
        user = body["sender"] if item.value is body["review"].value else item["user"]
        return Author(user.line("login", "username"), user.line("id"))


class Forgejo(Gitea):
    label = "Forgejo"
    proof_headers = ("X-Forgejo-Signature",)
    event_header = "X-Forgejo-Event"
    id_header = "X-Forgejo-Delivery"
    # A run carries the whole event that started it, inputs included.
    secret_fields = Gitea.secret_fields | {"event_payload"}

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        if not (run := body["run"]):
            return super().summarise(delivery, body)
        source = Source(
            repo=run.line("repository.full_name"),
            branch=run.line("prettyref"),
            sha=run.line("commit_sha"),
            subject=run.line("title"),
            fork=bool(run["is_fork_pull_request"]),
        )
        state = body.line("run.status", "action")
        return code_events.run(
            words("Workflow", run.line("workflow_id")),
            state,
            source,
            [labelled("By:", run.line("trigger_user.login")), run.link("html_url")],
            event=self.event(delivery) or "action_run",
            failed=state == "failure",
            ids={"run_id": run.line("id")},
        )
