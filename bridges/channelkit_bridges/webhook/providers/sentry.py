"""The webhook provider for Sentry's integration platform, which reports errors, issues, alerts and comments."""

import re
from dataclasses import replace

from channelkit import Part, Report
from channelkit_bridges.webhook.providers.base import Author, Delivery, Provider, Summary
from channelkit_bridges.webhook.providers.fields import Fields, file_and_line, join_words, labelled
from channelkit_bridges.webhook.providers.guessing import GuessedSummary

TOP_FRAMES = 5
"""How many frames of an error's stack a summary shows."""
_FAILURES = ("created", "unresolved", "triggered", "critical", "warning")
"""The values of a body's `action` that count as a failure."""
_SENT_AT = "Sentry-Hook-Timestamp"
"""The header by which webhooks are put in order, since their bodies have no time of their own."""
_TAGS = ("environment", "release", "server_name", "transaction")


class Sentry(Provider):
    """Sentry signs the body with HMAC-SHA256, using the client secret that it issues for the integration."""

    label = "Sentry"
    proof_headers = ("Sentry-Hook-Signature", "Sentry-App-Signature")
    event_header = "Sentry-Hook-Resource"
    # These hold a stack frame's local variables, and the credentials of the request that failed.
    secret_fields = frozenset({"vars", "cookies", "headers", "env"})
    knows_authors = True
    issues_secret = True
    steps = """\
Open Settings > Custom Integrations, and create an internal integration:
  Webhook URL:  {url}
  Turn on Alert Rule Action, or subscribe to issues.
Sentry then shows its Client Secret."""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return delivery.is_signed(secret, delivery.header(*self.proof_headers))

    def content(self, delivery: Delivery) -> bytes:
        # Some of Sentry's requests have no body. Refusing them would count as an error against the integration.
        return delivery.raw or b"{}"

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        # An issue that is reopened twice can give the same body twice. The second must not be taken for a duplicate, or
        # the issue would stay resolved.
        reopened_at = delivery.header(_SENT_AT) if body.line("action") == "unresolved" else ""
        return (delivery.fingerprint + reopened_at,)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        event = self.event(delivery)
        data = body["data"]
        action = body.line("action")
        # The header is not signed. A time in the future would make all later news about the issue look old.
        sent_at = min(Fields(delivery.header(_SENT_AT)).number(), int(delivery.now))
        order = (sent_at,) if sent_at else ()
        if not body or "installation" in data:
            return Summary("Installation", ping=True)
        if "comment" in data:
            issue_id = data.line("issue_id")
            title = join_words(
                "Comment", action, labelled("on issue", issue_id), labelled("in", data.line("project_slug"))
            )
            # An actor's name is a display name that anyone can choose, so only the ID is matched against `authors`.
            author = Author(id=body.line("actor.id"))
            lines = [labelled("Author:", body.line("actor.name")), data.quote("comment")]
            meta = {"issue_id": issue_id}
            return Summary(title, lines, event=event or "comment", meta=meta, author=author)
        error = data["event"] or data["error"]
        if error:
            return _summarise_error(error, data.line("triggered_rule"), event or "event_alert", order)
        if data["activity"]:
            return _summarise_activity(data, event or "activity_alert")
        issue = data["issue"]
        if issue:
            return _summarise_issue(issue, action, event or "issue", order)
        if "metric_alert" in data:
            return _summarise_metric_alert(data, action, event or "metric_alert", sent_at)
        if not (data and action):
            return super().summarise(delivery, body)
        # What remains are the findings of Seer, which is Sentry's AI agent, and the results of mobile builds.
        guess = GuessedSummary(data)
        meta = {"issue_id": data.line("group_id")}
        title = guess.title(self.label, join_words(event, action))
        failed = data.line("state") == "FAILED"
        return Summary(title, guess.lines(title), event=event, meta=meta, failed=failed)


def _summarise_metric_alert(data: Fields, action: str, event: str, sent_at: float) -> Summary:
    alert = data["metric_alert"]
    title = data.line("description_title", "metric_alert.title") or join_words("Metric alert", action)
    lines = [data.quote("description_text"), data.link("web_url")]
    meta = {"status": action, "alert_id": alert.line("id")}
    failed = action in _FAILURES
    # Each time that a rule fires, its alert has a new and higher ID.
    result = Part(failed, severity=action if failed else "", order=(alert.number("id"), sent_at))
    report = Report(
        (result,) if failed or action == "resolved" else (),
        name=alert.line("alert_rule.name", "title") or title,
        detail=data.line("description_text"),
        link=data.link("web_url"),
    )
    cause = labelled("rule", alert.line("alert_rule.id")) or labelled("alert", meta["alert_id"])
    return Summary(title, lines, event=event, meta=meta, failed=failed, cause=cause, report=report)


def _summarise_activity(data: Fields, event: str) -> Summary:
    """Summarises an alert about activity on an issue.

    The body's action is always `triggered`. Here that means only that something was done about the issue, so it is not
    treated as a failure.
    """
    kind = data.line("activity.type")
    issue = _summarise_issue(data["issue"], join_words("activity", kind), event, ())
    # Only the details of Seer's activity are shown. Others may hold a person's words without saying whose they are.
    details = data["activity.details"].outline() if kind.startswith("seer_") else []
    return replace(issue, lines=[labelled("Rule:", data.line("alert.title")), *details, *issue.lines])


def _summarise_issue(issue: Fields, action: str, event: str, order: tuple[float, ...]) -> Summary:
    project = issue.line("project.slug")
    lines = [
        join_words(issue.line("shortId"), issue.line("level"), labelled("at", issue.line("culprit"))),
        labelled("File:", issue.line("metadata.filename")),
        labelled("Events:", issue.line("count")),
        labelled("Priority:", issue.line("priority")),
        labelled("Assigned to:", issue.line("assignedTo.name")),
        issue.link("web_url", "permalink"),
    ]
    title = f"{join_words('Issue', action, labelled('in', project))}: {issue.line('title') or 'untitled'}"
    meta = {"project": project, "issue_id": issue.line("id"), "status": issue.line("status")}
    failed = action in _FAILURES
    if not failed and action != "resolved":
        return Summary(title, lines, event=event, meta=meta)
    report = Report(
        (Part(failed, severity=issue.line("level"), order=order),),
        name=join_words(issue.line("title") or "An issue", labelled("in", project)),
        detail=labelled("At", issue.line("culprit")),
        link=issue.link("web_url", "permalink"),
    )
    cause = labelled("issue", meta["issue_id"])
    return Summary(title, lines, event=event, meta=meta, failed=failed, cause=cause, report=report)


def _summarise_error(error: Fields, rule: str, event: str, order: tuple[float, ...]) -> Summary:
    # The last exception in the list is the one that was raised, and its last frame is where it was raised.
    exceptions = list(error["exception.values"])
    frames = list((exceptions[-1] if exceptions else error)["stacktrace.frames"])[::-1]
    top = ([frame for frame in frames if frame["in_app"]] or frames)[:TOP_FRAMES]
    pairs = ([part.line() for part in tag] for tag in error["tags"])
    tags = {pair[0]: pair[1] for pair in pairs if len(pair) == 2}
    known = {name: error.line(name) or tags.get(name) for name in _TAGS}
    link = error.link("web_url")
    lines = [
        join_words(error.line("level"), labelled("at", error.line("culprit"))),
        ", ".join(f"{name}={value}" for name, value in known.items() if value),
        labelled("Rule:", rule),
        "Stack, innermost first:" if top else "",
        *map(_frame_line, top),
        link,
    ]
    in_link = re.search(r"/issues/(\d+)", link)
    # Sentry's event ID is named `sentry_event`, because the hub uses the attribute `event_id` for its own ID.
    meta = {
        "issue_id": error.line("issue_id") or (in_link[1] if in_link else ""),
        "sentry_event": error.line("event_id"),
    }
    # Sentry may not be set to send the issue's resolution. So each error counts as a new failure of its issue, or a
    # regression could go unheard.
    failure = Part(True, severity=error.line("level"), order=order, occurrence=meta["sentry_event"])
    report = Report((failure,), detail=labelled("At", error.line("culprit")), link=link)
    title = error.line("title", "message") or "Sentry error"
    cause = labelled("issue", meta["issue_id"])
    return Summary(title, lines, event=event, meta=meta, failed=True, cause=cause, report=report)


def _frame_line(frame: Fields) -> str:
    place = file_and_line(frame.line("filename", "abs_path", "module"), frame.line("lineno"))
    return join_words("-", place, labelled("in", frame.line("function")), labelled("|", frame.line("context_line")))
