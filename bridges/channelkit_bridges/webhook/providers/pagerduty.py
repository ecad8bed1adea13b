"""PagerDuty's v3 webhooks."""

from channelkit_bridges.webhook.providers.base import Author, Delivery, Provider, Summary, versioned
from channelkit_bridges.webhook.providers.fields import Fields, labelled, some, words

MOST_ASSIGNEES = 5
_FAILURES = ("incident.triggered", "incident.reopened", "incident.escalated")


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
            other = super().summarise(delivery, body)
            return Summary(words(self.label, event), data.outline(), event=event) if event else other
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
            labelled(
                "Assigned to:",
                ", ".join(some([each.line("summary") for each in incident["assignees"]], MOST_ASSIGNEES)),
            ),
            data.quote("content"),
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
