"""PagerDuty's v3 webhooks."""

from channelkit_bridges.webhook.providers.base import Author, Delivery, Provider, Summary, versioned
from channelkit_bridges.webhook.providers.fields import Fields, labelled, listed, words
from channelkit_bridges.webhook.providers.headline import Headline

MOST_ASSIGNEES = 5
_FAILURES = ("incident.triggered", "incident.reopened", "incident.escalated")
_SHOWN = ("incident", "content", "message", "user", "state", "escalation_policy", "id", "type", "self", "trimmed")


class PagerDuty(Provider):
    label = "PagerDuty"
    proof_headers = ("X-PagerDuty-Signature",)
    id_header = "X-Webhook-Id"
    knows_authors = True
    issues_secret = True
    steps = """\
Open Integrations > Generic Webhooks (v3) > New Webhook:
  Webhook URL:  {url}
PagerDuty then shows the secret, once."""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return delivery.is_signed(secret, *versioned(delivery.header(*self.proof_headers), "v1"))

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        event, data = body.line("event.event_type"), body["event.data"]
        if event == "pagey.ping":
            return Summary("Ping", ping=True)
        if not event.startswith("incident."):
            if not event:
                return super().summarise(delivery, body)
            headline = Headline.of(data)
            return Summary(headline.after(words(self.label, event)), headline.above(data.outline()), event=event)
        # A note or a responder's answer names its incident; other events are the incident.
        incident = data["incident"] or data
        number, is_note = incident.line("number"), "content" in data
        what = words("Incident", number and f"#{number}", event.removeprefix("incident.").replace("_", " "))
        facts = {
            "status": incident.line("status"),
            "urgency": incident.line("urgency"),
            "priority": incident.line("priority.summary"),
        }
        lines = [
            labelled("Service:", incident.line("service.summary")),
            ", ".join(f"{name} {value}" for name, value in facts.items() if value),
            labelled("Assigned to:", listed((each.line("summary") for each in incident["assignees"]), MOST_ASSIGNEES)),
            labelled("By:", body.line("event.agent.summary")),
            labelled("Responder:", words(data.line("user.summary"), data.line("state")) if data["user"] else ""),
            labelled("Merged into:", incident.line("resolve_reason.incident.id")),
            data.quote("content", "message"),
            # Workflows, tasks, roles and custom fields each have a layout of their own.
            *(data.without(*_SHOWN).outline() if data["incident"] else ()),
            incident.link("html_url"),
        ]
        return Summary(
            f"{what}: {incident.line('title', 'summary') or 'untitled'}",
            lines,
            event=event,
            meta={"incident_id": incident.line("id"), "service_id": incident.line("service.id")},
            failed=event in _FAILURES,
            cause=incident.line("id") if event in (*_FAILURES, "incident.resolved") else "",
            author=Author(body.line("event.agent.id")) if is_note else None,
        )
