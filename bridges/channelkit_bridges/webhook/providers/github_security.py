"""Summarises GitHub's webhooks about security alerts and advisories, for the GitHub provider."""

from channelkit_bridges.webhook.providers import code_events
from channelkit_bridges.webhook.providers.base import Summary
from channelkit_bridges.webhook.providers.fields import (
    MOST_LISTED,
    Fields,
    at_most,
    bracketed,
    file_and_line,
    join_words,
    labelled,
)
from channelkit_bridges.webhook.providers.github_runs import code_context


def summarise_dependency_alert(body: Fields, event: str) -> Summary:
    alert = body["alert"]
    advisory = alert["security_advisory"]
    lines = [
        labelled("Summary:", advisory.line("summary")),
        _advisory_line(advisory or alert),
        _package_line(alert["security_vulnerability"] or alert["dependency"] or alert),
        labelled(
            "File:", join_words(alert.line("dependency.manifest_path"), bracketed(alert.line("dependency.scope")))
        ),
    ]
    severity = alert.line("security_vulnerability.severity", "security_advisory.severity", "severity")
    return _alert_summary("Dependabot", severity, lines, body, event)


def summarise_code_alert(body: Fields, event: str) -> Summary:
    rule = body["alert.rule"]
    found = body["alert.most_recent_instance"]
    lines = [
        labelled("Rule:", join_words(rule.line("id"), labelled("of", body.line("alert.tool.name")))),
        labelled("Summary:", rule.line("description")),
        labelled("File:", file_and_line(found.line("location.path"), found.line("location.start_line"))),
        labelled("Ref:", body.line("ref") or found.line("ref")),
    ]
    return _alert_summary("Code scanning", rule.line("security_severity_level", "severity"), lines, body, event)


def summarise_secret_alert(body: Fields, event: str) -> Summary:
    alert = body["alert"]
    found = body["location.details"]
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
    return _alert_summary("Secret scanning", "", lines, body, event)


def summarise_advisory(body: Fields, event: str, *, trusted: bool = False) -> Summary:
    """Summarises a global advisory, or an advisory of the repository.

    Anyone can report one to a repository. So its summary and packages are left out until it is published, unless its
    author is `trusted`.
    """
    report = body["repository_advisory"]
    item = report or body["security_advisory"]
    lines = [_advisory_line(item), labelled("Author:", item.line("author.login"))]
    if trusted or not report or report.line("state") == "published":
        packages = at_most([_package_line(each) for each in item["vulnerabilities"]], MOST_LISTED)
        lines += [labelled("Summary:", item.line("summary")), *packages]
    severity = item.line("severity")
    what = join_words("Advisory", body.line("action"), bracketed(severity))
    ids = {"severity": severity}
    link = item.link("html_url") or next((each.link("url") for each in item["references"]), "")
    return code_events.other_summary(what, code_context(body), "", [*lines, link], event=event, ids=ids)


def _alert_summary(scanner: str, severity: str, lines: list[str], body: Fields, event: str) -> Summary:
    """Returns the summary of an alert from any scanner. The facts that they all send follow `lines`."""
    alert = body["alert"]
    number = alert.line("number")
    what = join_words(scanner, "alert", f"#{number}" if number else "", body.line("action"), bracketed(severity))
    lines = [
        *lines,
        labelled("Reason:", alert.line("dismissed_reason", "dismiss_reason", "resolution")),
        labelled("Assignee:", body.line("assignee.login")),
        alert.link("html_url", "external_reference"),
    ]
    ids = {"alert": number, "severity": severity, "status": alert.line("state")}
    return code_events.other_summary(what, code_context(body), body.line("sender.login"), lines, event=event, ids=ids)


def _advisory_line(item: Fields) -> str:
    return labelled("Advisory:", join_words(item.line("ghsa_id"), item.line("cve_id", "external_identifier")))


def _package_line(flaw: Fields) -> str:
    """Returns the line that names the vulnerable package, its affected versions and the version that fixes it."""
    name = join_words(flaw.line("package.name", "affected_package_name"), bracketed(flaw.line("package.ecosystem")))
    affected = join_words(name, flaw.line("vulnerable_version_range", "affected_range"))
    fixed = flaw.line("first_patched_version.identifier", "patched_versions", "fixed_in")
    return labelled("Package:", f"{affected}, fixed in {fixed}" if affected and fixed else affected)
