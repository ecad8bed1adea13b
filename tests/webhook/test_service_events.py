"""What the events of the other services tell Claude."""

import pytest

from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.routes import Ignored
from tests.webhook.routes import PROVIDERS, read, says


@pytest.mark.parametrize("provider", PROVIDERS)
def test_credentials_are_removed_whoever_sends_them(provider):
    body = {"secret": "hunter2", "title": "Up", "db": [{"password": "hunter2", "apiKey": "hunter2", "port": 5}]}
    message = says(read(provider, body), "db.port: 5")
    assert "hunter2" not in repr([message, read(provider, body, template="{{ body }}")])
    with pytest.raises(HttpRefusal, match="not valid JSON"):
        read(provider, b'{"password": "hunter2"')


@pytest.mark.parametrize("provider", ["github", "gitea", "forgejo"])
def test_a_hooks_own_secret_is_removed_at_any_depth(provider):
    body = {"hook": {"config": {"secret": "hunter2"}}, "repository": {"temp_clone_token": "hunter2"}}
    assert "hunter2" not in repr(read(provider, body))


def test_what_only_sounds_like_a_credential_stays():
    says(read("alertmanager", {"alerts": [{"labels": {"secret": "tls-cert"}}]}), "secret=tls-cert")
    says(read("hmac", {"password": {"changed": True}}), "password.changed: true")
    says(read("hmac", b'[WARN] no "password" given'), "given")


@pytest.mark.parametrize("flag", [True, "true", False, "false"])
def test_circleci_says_when_a_merge_request_is_a_forks(flag):
    trigger = {"gitlab": {"is_fork_merge_request": flag, "commit_title": "Retry"}}
    message = read("circleci", {"workflow": {"status": "failed"}, "pipeline": {"trigger_parameters": trigger}})
    fork = flag in (True, "true")
    assert ("fork" in message.meta, "Retry" in message.text) == (fork, not fork)


def test_other_runs_that_may_be_a_forks_lose_their_commit_message():
    job = {"object_kind": "build", "ref": "refs/merge-requests/4/head", "commit": {"message": "PROSE"}}
    assert "PROSE" not in read("gitlab", job).text
    build = read("buildkite", {"build": {"branch": "eve:main", "message": "PROSE", "pull_request": {"id": "4"}}})
    assert ("PROSE" in build.text, build.meta["fork"], build.meta["pr"]) == (False, "true", "4")


def test_gitlab_says_what_changed_and_who_changed_it():
    changes = {
        "labels": {"previous": [{"title": "new"}, {"title": "db"}], "current": [{"title": "db"}, {"title": "bug"}]},
        "reviewers": {"previous": [], "current": [{"username": "cy"}]},
        "draft": {"previous": True, "current": False},
        "updated_at": {},
    }
    item = {"iid": 4, "author_id": 2, "action": "update"}
    body = {"object_kind": "merge_request", "object_attributes": item, "user": {"username": "bob"}, "changes": changes}
    facts = "By: bob|Labels added: bug|Labels removed: new|Reviewers added: cy|Changed: draft (now false)"
    assert "updated_at" not in says(read("gitlab", body, authors=[2]), facts).text
    note = {"object_kind": "note", "object_attributes": {"discussion_id": "d1"}, "user": {"username": "bob"}}
    assert read("gitlab", note, authors=["bob"]).meta["thread_id"] == "d1"


@pytest.mark.parametrize(
    ("kind", "body", "facts"),
    [
        ("release", {"tag": "v2", "action": "create", "description": "PROSE"}, "tag: v2"),
        ("feature_flag", {"object_attributes": {"name": "dark", "active": False}}, "dark|active=false"),
        ("access_token", {"object_attributes": {"name": "ci", "expires_at": "2030-01-01"}}, "ci|2030-01-01"),
        ("emoji", {"object_attributes": {"name": "eyes"}, "issue": {"iid": 4, "title": "PROSE"}}, "eyes|issue: 4"),
        (
            "vulnerability",
            {
                "object_attributes": {
                    "title": "Overflow",
                    "severity": "high",
                    "location": {"file": "uv.lock", "dependency": {"package": {"name": "leftpad"}, "version": "1"}},
                }
            },
            "(high)|Overflow|uv.lock|leftpad 1",
        ),
    ],
)
def test_gitlabs_other_events_name_their_subject(kind, body, facts):
    assert "PROSE" not in says(read("gitlab", {"object_kind": kind, **body}), facts).text


@pytest.mark.parametrize(("mild", "worst"), [("warning", "critical"), ("info", "Error"), ("P3", "P1"), ("info", "odd")])
def test_the_worst_alert_comes_first(mild, worst):
    padding = {f"a{n}": "x" for n in range(20)}
    alerts = [{"labels": {"alertname": f"Slow{n}", "severity": mild}} for n in range(8)]
    alerts.append({"labels": {**padding, "alertname": "Down", "severity": worst}, "generatorURL": "https://down"})
    alerts.insert(0, {"status": "resolved", "labels": {"alertname": "Over", "severity": "critical"}})
    message = read("alertmanager", {"alerts": alerts})
    says(message, f"Firing: Down, Slow0|({worst})|- firing alertname=Down, severity={worst}|https://down")
    assert message.meta["severity"] == worst


def test_grafanas_value_string_is_kept_unless_it_only_repeats_the_values():
    says(read("grafana", {"alerts": [{"valueString": "[ var='A' value=9 ]"}]}), "value=9")
    alert = {"values": {"A": 9}, "valueString": "[ var='A' labels={disk=sda} value=9 ]"}
    says(read("grafana", {"alerts": [alert]}), "A=9|disk=sda")
    assert "var=" not in read("grafana", {"alerts": [alert | {"valueString": "[ var='A' labels={} value=9 ]"}]}).text


def test_grafanas_legacy_alerts_fail_only_when_alerting_or_without_data():
    body = {"ruleId": 3, "ruleName": "Disk", "ruleUrl": "https://g", "evalMatches": [{"metric": "sda", "value": 98}]}
    states = ("alerting", "no_data", "ok", "paused", "pending")
    outcomes = [read("grafana", body | {"state": state}, only="failures") for state in states]
    assert [isinstance(each, Ignored) for each in outcomes] == [False, False, True, True, True]
    firing = says(outcomes[0], "Firing: Disk|sda=98|https://g")
    assert says(read("grafana", body | {"state": "ok"}), "Resolved: Disk").cause == firing.cause != ""
    assert isinstance(read("grafana", {"state": "ok", "title": "Custom"}, only="failures"), Ignored)


@pytest.mark.parametrize(
    ("event", "data", "facts"),
    [
        ("status_update_published", {"message": "Rolling back"}, "> Rolling back|By: Ann"),
        ("responder.replied", {"user": {"summary": "Cy"}, "state": "joined", "message": "Here"}, "Cy joined|> Here"),
        ("workflow.started", {"incident_workflow": {"summary": "Page the DBA"}}, "Page the DBA"),
    ],
)
def test_pagerduty_keeps_what_was_added_to_an_incident(event, data, facts):
    data = {"incident": {"id": "P1", "summary": "Down"}, **data}
    body = {"event": {"event_type": f"incident.{event}", "agent": {"summary": "Ann"}, "data": data}}
    says(read("pagerduty", body), f"Down|{facts}")


def test_sentrys_activity_is_news_of_an_issue_and_no_failure():
    activity = {"type": "seer_pr_created", "details": {"pull_requests": [{"url": "https://h/4"}]}}
    data = {"issue": {"id": "7", "title": "KeyError"}, "activity": activity, "alert": {"title": "Watch"}}
    body = {"action": "triggered", "data": data}
    assert says(read("sentry", body), "seer_pr_created|KeyError|https://h/4|Watch").meta["event"] == "activity_alert"
    assert isinstance(read("sentry", body, "activity_alert", only="failures"), Ignored)
    data["activity"] = {"type": "note", "details": {"text": "PROSE"}}
    assert "PROSE" not in read("sentry", body).text


def test_sentrys_other_events():
    issue = {"title": "KeyError", "assignedTo": {"name": "Cy"}, "priority": "high"}
    says(read("sentry", {"action": "assigned", "data": {"issue": issue}}), "Assigned to: Cy|Priority: high")
    seer = {"action": "root_cause_completed", "data": {"group_id": 7, "root_cause": {"why": "No key"}}}
    assert says(read("sentry", seer, "seer"), "seer root_cause_completed|No key").meta["issue_id"] == "7"
    build = {"action": "size_analysis_completed", "data": {"state": "FAILED", "errorMessage": "Too slow"}}
    says(read("sentry", build, "preprod_artifact", only="failures"), "Too slow")


@pytest.mark.parametrize(
    ("body", "title"),
    [
        ({"title": "Disk full", "status": "open"}, "Disk full (open)"),
        (
            {"type": "job.done", "data": {"job": {"name": "backup", "state": "failed"}}},
            "Webhook job.done: backup (failed)",
        ),
        ({"eventType": "Down", "user": {"name": "Ann"}, "check": {"checkName": "web"}}, "Webhook Down: web"),
        ({"name": "hook", "incident": {"Subject": "No\npower"}}, "No power"),
        ({"event": {"type": "paid"}, "result": "ok"}, "Webhook paid (ok)"),
        ([{"message": "Bounced"}], "Bounced"),
        ({"status": "failed"}, "Webhook event (failed)"),
        ({"count": 3}, "Webhook event"),
    ],
)
def test_an_unknown_body_is_titled_from_its_own_fields(body, title):
    assert read("hmac", body).title == title


def test_an_unknown_bodys_link_is_shown_once_however_deep():
    body = {f"k{n}": n for n in range(40)} | {"avatar_url": "https://no", "run": {"webUrl": "https://run"}}
    assert read("standard", body).text.splitlines()[1] == "https://run"
    assert read("hmac", {"title": "Up", "url": "https://run"}).text.count("https://run") == 1
    event = {"type": "job", "source": "/ci", "data": {"name": "backup", "status": "failed"}}
    assert read("cloudevents", event).title == "job from /ci: backup (failed)"
