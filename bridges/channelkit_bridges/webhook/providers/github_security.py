"""GitHub's security alerts and advisories."""

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Summary
from channelkit_bridges.webhook.providers.fields import (
    MOST_LISTED,
    Fields,
    bracketed,
    file_and_line,
    labelled,
    some,
    words,
)
from channelkit_bridges.webhook.providers.github_runs import source


def dependency_alert(body: Fields, event: str) -> Summary:
    alert = body["alert"]
    advice = alert["security_advisory"]
    lines = [
        labelled("Summary:", advice.line("summary")),
        _identifiers(advice or alert),
        _package(alert["security_vulnerability"] or alert["dependency"] or alert),
        labelled("File:", words(alert.line("dependency.manifest_path"), bracketed(alert.line("dependency.scope")))),
    ]
    severity = alert.line("security_vulnerability.severity", "security_advisory.severity", "severity")
    return _alert("Dependabot", severity, lines, body, event)


def code_alert(body: Fields, event: str) -> Summary:
    rule, found = body["alert.rule"], body["alert.most_recent_instance"]
    lines = [
        labelled("Rule:", words(rule.line("id"), labelled("of", body.line("alert.tool.name")))),
        labelled("Summary:", rule.line("description")),
        labelled("File:", file_and_line(found.line("location.path"), found.line("location.start_line"))),
        labelled("Ref:", body.line("ref") or found.line("ref")),
    ]
    return _alert("Code scanning", rule.line("security_severity_level", "severity"), lines, body, event)


def secret_alert(body: Fields, event: str) -> Summary:
    alert, found = body["alert"], body["location.details"]
    lines = [
        labelled("Kind:", alert.line("secret_type_display_name", "secret_type")),
        labelled("Validity:", alert.line("validity")),
        "It has leaked publicly." if alert["publicly_leaked"] else "",
        labelled("Push protection bypassed by:", alert.line("push_protection_bypassed_by.login")),
        labelled(
            "Found in:", file_and_line(found.line("path"), found.line("start_line")) or body.line("location.type")
        ),
        labelled("Commit:", found.line("commit_sha")),
    ]
    return _alert("Secret scanning", "", lines, body, event)


def advisory(body: Fields, event: str, *, trusted: bool = False) -> Summary:
    """Anyone can report one, so its words wait until it is published, unless its author is `trusted`."""
    report = body["repository_advisory"]
    item = report or body["security_advisory"]
    lines = [_identifiers(item), labelled("Author:", item.line("author.login"))]
    if trusted or not report or report.line("state") == "published":
        packages = some([_package(each) for each in item["vulnerabilities"]], MOST_LISTED)
        lines += [labelled("Summary:", item.line("summary")), *packages]
    severity = item.line("severity")
    what, ids = words("Advisory", body.line("action"), bracketed(severity)), {"severity": severity}
    link = item.link("html_url") or next((each.link("url") for each in item["references"]), "")
    return code_events.other(what, source(body), "", [*lines, link], event=event, ids=ids)


def _alert(finder: str, severity: str, lines: list[str], body: Fields, event: str) -> Summary:
    alert = body["alert"]
    number = alert.line("number")
    what = words(finder, "alert", number and f"#{number}", body.line("action"), bracketed(severity))
    lines = [
        *lines,
        labelled("Reason:", alert.line("dismissed_reason", "dismiss_reason", "resolution")),
        labelled("Assignee:", body.line("assignee.login")),
        alert.link("html_url", "external_reference"),
    ]
    ids = {"alert": number, "severity": severity, "status": alert.line("state")}
    return code_events.other(what, source(body), body.line("sender.login"), lines, event=event, ids=ids)


def _identifiers(item: Fields) -> str:
    return labelled("Advisory:", words(item.line("ghsa_id"), item.line("cve_id", "external_identifier")))


def _package(flaw: Fields) -> str:
    name = words(flaw.line("package.name", "affected_package_name"), bracketed(flaw.line("package.ecosystem")))
    affected = words(name, flaw.line("vulnerable_version_range", "affected_range"))
    fixed = flaw.line("first_patched_version.identifier", "patched_versions", "fixed_in")
    return labelled("Package:", f"{affected}, fixed in {fixed}" if affected and fixed else affected)
