"""What GitHub's and Gitea's events tell Claude, and what they must not."""

import pytest

from channelkit_bridges.webhook.providers import Delivery, Fields
from channelkit_bridges.webhook.routes import Ignored
from tests.webhook.routes import endpoint, read, says

REPO = {"id": 1, "full_name": "acme/api", "html_url": "https://h/acme/api", "default_branch": "main"}
MEMBER = {"user": {"login": "ann", "id": 2}, "author_association": "MEMBER"}
STRANGER = {"user": {"login": "eve", "id": 3}, "author_association": "NONE"}
TOPIC = {"number": 4, "title": "Retry", "html_url": "https://h/4", **MEMBER}
FORKS_RUN = {"id": 9, "event": "pull_request", "head_repository": {"full_name": "eve/api"}, "display_title": "PROSE"}
# `run-name` can put a pull request's title into the name of a run.
FORKS_RUN["name"] = "PROSE"
HEADERS = "push status workflow_run workflow_job check_run check_suite deployment repository_dispatch issues release"


def github(event, body, provider="github", **keys):
    return read(provider, {"repository": REPO, "sender": {"login": "bob"}, **body}, event, **keys)


def pull(head, base):
    return {"number": 4, "head": {"repo": {"id": head}}, "base": {"repo": {"id": base}}}


@pytest.mark.parametrize("event", ["workflow_job", ""])
def test_a_job_that_deploys_is_a_job(event):
    body = {"workflow_job": {"name": "ship", "conclusion": "failure"}, "deployment": {"environment": "live"}}
    says(github(event, {"action": "completed", **body}, only="failures"), 'Job "ship": failure|Environment: live')


def test_the_header_decides_between_the_things_in_a_body():
    body = {"action": "requested", "environment": "live", "workflow_run": {"id": 9, "conclusion": "failure"}}
    review = body | {"comment": "PROSE", "reviewers": [{"type": "Team", "reviewer": {"name": "ops"}}]}
    message = says(github("deployment_review", review), "deployment_review requested|live|ops")
    assert (message.meta["run_id"], "PROSE" in message.text) == ("9", False)
    assert isinstance(github("deployment_review", review, only="failures"), Ignored)
    says(github("workflow_run", body | {"deployment": {"id": 1}}), "Workflow: failure")


@pytest.mark.parametrize("event", ["", *HEADERS.split()])
def test_no_header_gets_a_stranger_past_authors_or_the_fork_rule(event):
    written = {**TOPIC, **STRANGER, "title": "PROSE", "body": "PROSE"}
    for key in ("issue", "pull_request", "discussion", "comment", "review", "sub_issue", "blocked_issue"):
        assert "`authors`" in github(event, {key: written}).reason
    for body in (
        {"workflow_run": FORKS_RUN, "workflow": {"name": "CI"}},
        {"workflow_run": FORKS_RUN, "workflow": {"name": "CI"}, "deployment": {"id": 1}, "check_run": {"id": 2}},
        {"check_suite": {"head_branch": None, "pull_requests": [], "head_commit": {"message": "PROSE"}}},
        {"check_run": {"check_suite": {"head_branch": None, "pull_requests": []}}},
    ):
        message = says(github(event, body), "comes from a fork")
        assert "PROSE" not in message.text


@pytest.mark.parametrize(
    ("branch", "pulls", "shown", "doubted", "pr"),
    [
        ("fix", [pull(1, 1)], True, False, "4"),
        ("fix", [], False, True, None),
        ("main", [], False, False, None),
        ("main", [pull(1, 77)], True, False, None),  # Someone is merging our branch into their fork.
    ],
)
def test_a_suite_keeps_its_commit_message_only_if_the_branch_is_known_to_be_ours(branch, pulls, shown, doubted, pr):
    suite = {"head_branch": branch, "pull_requests": pulls, "head_commit": {"message": "Retry"}}
    message = github("check_suite", {"check_suite": suite})
    assert ("Retry" in message.text, "may be a fork's" in message.text) == (shown, doubted)
    assert (message.meta.get("fork"), message.meta.get("pr")) == (None, pr)


@pytest.mark.parametrize(
    ("action", "more", "facts"),
    [
        ("labeled", {"label": {"name": "needs fix"}}, "labeled|Label: needs fix|By: bob"),
        ("assigned", {"assignee": {"login": "cy"}}, "Assignee: cy"),
        ("review_requested", {"requested_reviewer": {"login": "cy"}}, "Reviewer: cy"),
        ("review_requested", {"requested_team": {"name": "Ops", "slug": "ops"}}, "Reviewing team: ops"),
        ("milestoned", {"milestone": {"title": "v2"}}, "Milestone: v2"),
        ("dequeued", {"reason": "CI_FAILURE"}, "Reason: CI_FAILURE"),
        ("synchronize", {"before": "a" * 40, "after": "b" * 40}, "Commits: aaaaaaa..bbbbbbb"),
        ("edited", {"changes": {"title": {"from": "Old"}, "base": {}}}, "Changed: title, base"),
        ("transferred", {"changes": {"new_issue": {"html_url": "https://h/new"}}}, "Moved to: https://h/new"),
    ],
)
def test_an_action_names_what_it_was_done_with(action, more, facts):
    says(github("pull_request", {"action": action, "pull_request": TOPIC, **more}), facts)


def test_gitea_names_no_label_or_assignee_so_the_current_ones_are_listed():
    issue = TOPIC | {"labels": [{"name": "bug"}, {"name": "db"}], "assignees": [{"login": "cy"}]}
    message = github("issues", {"action": "label_updated", "issue": issue}, "gitea", authors=["ann"])
    says(message, "Labels: bug, db|Assignees: cy")


@pytest.mark.parametrize(("writer", "shown"), [(MEMBER, True), (STRANGER, False)])
def test_a_thread_an_answer_and_a_related_issue_are_named_and_quoted_only_if_trusted(writer, shown):
    note = {"id": 8, "path": "a.py", "line": 3, "body": "WORDS", "html_url": "https://h/4#r8", **writer}
    thread = {"action": "resolved", "pull_request": TOPIC, "thread": {"node_id": "T_1", "comments": [note]}}
    resolved = github("pull_request_review_thread", thread)
    says(resolved, "Review thread resolved on pull request #4|a.py:3|https://h/4#r8|By: bob")
    assert resolved.meta.items() >= {"thread_id": "T_1", "comment_id": "8", "pr": "4"}.items()
    answered = says(github("discussion", {"action": "answered", "discussion": TOPIC, "answer": note}), "4#r8")
    parent = {"number": 1, "title": "WORDS", "html_url": "https://h/1", **writer}
    related = github("sub_issues", {"action": "parent_issue_added", "sub_issue": TOPIC, "parent_issue": parent})
    says(related, "Issue #4 parent issue added|Parent: #1|https://h/1")
    assert ["WORDS" in each.text for each in (resolved, answered, related)] == [shown] * 3


FLAW = {
    "package": {"ecosystem": "pip", "name": "leftpad"},
    "vulnerable_version_range": "< 2",
    "first_patched_version": {"identifier": "2.0"},
}
ADVISORY = {"ghsa_id": "GHSA-1", "cve_id": "CVE-1", "summary": "Overflow", "severity": "high"}


@pytest.mark.parametrize(
    ("event", "alert", "facts"),
    [
        (
            "dependabot_alert",
            {"dependency": {"manifest_path": "uv.lock"}, "security_advisory": ADVISORY, "security_vulnerability": FLAW},
            "Dependabot alert #5 created (high)|Overflow|GHSA-1|CVE-1|leftpad (pip) < 2, fixed in 2.0|uv.lock",
        ),
        (
            "repository_vulnerability_alert",
            {"affected_package_name": "leftpad", "affected_range": "< 2", "fixed_in": "2.0", "severity": "high"},
            "(high)|leftpad < 2, fixed in 2.0",
        ),
        (
            "code_scanning_alert",
            {
                "rule": {"id": "py/sqli", "description": "Injection", "security_severity_level": "high"},
                "most_recent_instance": {"location": {"path": "db.py", "start_line": 7}},
            },
            "Code scanning alert #5 created (high)|py/sqli|Injection|db.py:7",
        ),
        ("secret_scanning_alert", {"secret_type": "aws_key", "secret": "hunter2"}, "Secret scanning alert #5|aws_key"),
    ],
)
def test_a_security_alert_says_what_is_wrong_where_and_how_badly(event, alert, facts):
    for header in (event, ""):
        body = {"action": "created", "alert": {"number": 5, "html_url": "https://h/5", **alert}}
        message = says(github(header, body), f"{facts}|https://h/5")
        assert (message.meta["alert"], message.meta["event"]) == ("5", event)
        assert "hunter2" not in repr(message)


def test_an_advisory_that_a_stranger_reported_arrives_without_their_words():
    report = ADVISORY | {"vulnerabilities": [FLAW], "author": {"login": "eve"}, "state": "triage"}
    body = {"action": "reported", "repository_advisory": report}
    for event in ("repository_advisory", "security_advisory", "other"):
        text = says(github(event, body), "GHSA-1|high").text
        assert "Overflow" not in text
        assert "leftpad" not in text
    says(github("repository_advisory", body, authors=["eve"]), "Overflow|leftpad")
    says(github("repository_advisory", {"repository_advisory": report | {"state": "published"}}), "Overflow")
    public = ADVISORY | {"vulnerabilities": [FLAW], "references": [{"url": "https://a"}]}
    says(read("github", {"security_advisory": public}), "Overflow|leftpad|https://a")


@pytest.mark.parametrize(
    ("event", "body", "facts"),
    [
        ("repository_dispatch", {"action": "ship", "client_payload": {"to": {"env": "live"}}}, "ship|to.env: live|bob"),
        ("deployment", {"deployment": {"task": "migrate", "payload": {"db": "eu"}}}, "Task: migrate|db: eu"),
        ("check_run", {"check_run": {"id": 1}, "requested_action": {"identifier": "fix"}}, "Requested action: fix"),
        ("page_build", {"build": {"status": "errored", "error": {"message": "No theme"}}}, "errored|> No theme"),
        ("member", {"member": {"login": "cy"}, "changes": {"permission": {"to": "admin"}}}, "member: cy|admin"),
        ("milestone", {"milestone": {"title": "v2", "number": 3, "description": "PROSE"}}, "v2"),
        ("gollum", {"pages": [{"action": "edited", "summary": "PROSE", "html_url": "https://w"}]}, "edited|https://w"),
        ("package", {"package": {"name": "api", "package_version": {"version": "1.2"}}}, "api|1.2"),
        ("merge_group", {"merge_group": {"head_sha": "abc", "head_commit": {"message": "PROSE"}}}, "head_sha=abc"),
        ("create", {"ref": "v2", "ref_type": "tag", "description": "PROSE"}, "ref: v2|ref_type: tag"),
        ("wiki", {"page": "Home", "comment": "PROSE"}, "page: Home"),
    ],
)
def test_other_events_carry_their_payload_person_or_package(event, body, facts):
    assert "PROSE" not in says(github(event, body), facts).text


def test_a_body_put_together_from_the_rest_api_needs_no_header_action_or_sender():
    provider, delivery = endpoint("github").provider, Delivery(b"", {})
    run = {"name": "CI", "conclusion": "failure", "head_branch": "main", "head_repository": REPO}
    summary = provider.summarise(delivery, Fields({"workflow_run": run, "repository": REPO}))
    assert (summary.title, summary.event) == ('Workflow "CI": failure on main in acme/api', "workflow_run")
    summary = provider.summarise(delivery, Fields({"comment": STRANGER, "issue": TOPIC, "repository": REPO}))
    assert (summary.title, summary.author.name) == ("Comment on issue #4 in acme/api", "eve")
