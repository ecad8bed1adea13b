"""The webhook provider for version 3 of PagerDuty's webhooks, which mostly report incidents."""

from channelkit import Part, Report
from channelkit_bridges.webhook.providers.base import Author, Delivery, Provider, Summary, values_in_header
from channelkit_bridges.webhook.providers.fields import Fields, comma_list, join_words, labelled
from channelkit_bridges.webhook.providers.guessing import GuessedSummary

MOST_ASSIGNEES = 5
_FAILURES = ("incident.triggered", "incident.reopened", "incident.escalated")
_REPORTS = (*_FAILURES, "incident.resolved", "incident.priority_updated")
"""The events that change how an incident stands. Claude gets the others, such as notes, each by itself."""
_NOT_OUTLINED = (
    "incident",
    "content",
    "message",
    "user",
    "state",
    "escalation_policy",
    "id",
    "type",
    "self",
    "trimmed",
)
"""The keys of an event's data that are not listed, because other lines cover them or they add nothing."""


class PagerDuty(Provider):
    """PagerDuty signs the body with HMAC-SHA256, using a secret that it issues."""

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
        return delivery.is_signed(secret, *values_in_header(delivery.header(*self.proof_headers), "v1"))

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        event = body.line("event.event_type")
        data = body["event.data"]
        if event == "pagey.ping":
            return Summary("Ping", ping=True)
        if not event.startswith("incident."):
            if not event:
                return super().summarise(delivery, body)
            return self.summarise_guess(GuessedSummary(data), data, event)
        # A note or a responder's answer refers to its incident. For other events, the data is the incident.
        incident = data["incident"] or data
        number = incident.line("number")
        is_note = "content" in data
        what = join_words("Incident", f"#{number}" if number else "", event.removeprefix("incident.").replace("_", " "))
        facts = {
            "status": incident.line("status"),
            "urgency": incident.line("urgency"),
            "priority": incident.line("priority.summary"),
        }
        lines = [
            labelled("Service:", incident.line("service.summary")),
            ", ".join(f"{name} {value}" for name, value in facts.items() if value),
            labelled(
                "Assigned to:", comma_list((each.line("summary") for each in incident["assignees"]), MOST_ASSIGNEES)
            ),
            labelled("By:", body.line("event.agent.summary")),
            labelled("Responder:", join_words(data.line("user.summary"), data.line("state")) if data["user"] else ""),
            labelled("Merged into:", incident.line("resolve_reason.incident.id")),
            data.quote("content", "message"),
            # Workflows, tasks, roles and custom fields each have their own layout, so their values are simply listed.
            *(data.without(*_NOT_OUTLINED).outline() if data["incident"] else ()),
            incident.link("html_url"),
        ]
        name = incident.line("title", "summary") or "untitled"
        is_resolved = event == "incident.resolved" or (event not in _FAILURES and facts["status"] == "resolved")
        report = Report(
            (Part(not is_resolved, order=(body.time("event.occurred_at"),)),),
            name=name,
            detail=labelled("Service:", incident.line("service.summary")),
            link=incident.link("html_url"),
        )
        severity = facts["priority"] or facts["urgency"]
        return Summary(
            f"{what}: {name}",
            lines,
            event=event,
            meta={"incident_id": incident.line("id"), "service_id": incident.line("service.id"), "severity": severity},
            failed=event in _REPORTS and not is_resolved,
            cause=incident.line("id") if event in _REPORTS else "",
            report=report if event in _REPORTS else Report(),
            # The ID is given as the name, because `authors` matches an entry against IDs only if it is all digits.
            author=Author(body.line("event.agent.id")) if is_note else None,
        )
