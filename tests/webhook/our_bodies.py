"""Small bodies made up for these tests, with only the fields that a provider reads, and what each must become.

A name is `<provider>/<kind>`. Rarer kinds are written out in test_github_events.py and test_service_events.py.
"""

import json
from dataclasses import dataclass, field

SHA, SUBJECT = "5e1f0c4" + "a" * 33, "Round the fares"
MESSAGE = f"{SUBJECT}\n\nThey were a cent off."
COMMIT = f"Commit: 5e1f0c4 {SUBJECT}"
CODE = {"repo": "tern/ferry", "branch": "trunk", "sha": SHA}
AUTHORS = {"gitea": ["ines"], "forgejo": ["ines"], "gitlab": ["ines"], "sentry": ["21"], "pagerduty": ["U21"]}


@dataclass(frozen=True)
class Case:
    header: str
    """The value of the provider's event header."""
    body: dict
    lines: list = field(default_factory=list)
    """All that Claude is shown. A ping has none."""
    meta: dict = field(default_factory=dict)
    """Every attribute but `route`."""
    failed: bool = False


def _github():
    site = "https://forge.example/tern/ferry"
    repo = {"id": 40, "full_name": "tern/ferry", "html_url": site, "default_branch": "trunk"}
    ines = {"login": "ines", "id": 21}
    about = {"repository": repo, "sender": ines}
    head = {"head_branch": "trunk", "head_sha": SHA}
    pulls = [{"number": 18, "head": {"repo": {"id": 40}}, "base": {"repo": {"id": 40}}}]
    run = {"id": 600, "name": "Nightly", "conclusion": "failure", "html_url": f"{site}/runs/600", **head}
    run |= {"event": "push", "actor": ines, "path": "nightly.yml", "run_attempt": 2, "head_repository": dict(repo)}
    run |= {"head_commit": {"message": MESSAGE}}
    steps = [{"number": 1, "name": "Fetch", "conclusion": "success"}]
    steps += [{"number": 2, "name": "Compile", "conclusion": "failure"}]
    job = {"id": 601, "run_id": 600, "name": "arm", "workflow_name": "Nightly", "conclusion": "failure", **head}
    job |= {"steps": steps, "run_attempt": 1, "html_url": f"{site}/jobs/601"}
    check = {"id": 602, "name": "spelling", "conclusion": "failure", "head_sha": SHA, "pull_requests": pulls}
    check |= {"check_suite": {"head_branch": "trunk"}, "details_url": f"{site}/checks/602"}
    check |= {"output": {"title": "2 typos", "summary": "fare\nharbour"}}
    suite = {"id": 603, "app": {"name": "Proofer"}, "conclusion": "success", "pull_requests": pulls, **head}
    suite |= {"head_commit": {"message": MESSAGE}}
    deployed = {"state": "success", "environment": "dock", "environment_url": "https://dock.example"}
    deployment = {"deployment": {"id": 604, "ref": "trunk", "sha": SHA}, "deployment_status": deployed}
    status = {"context": "audit", "state": "error", "sha": SHA, "branches": [{"name": "trunk"}]}
    status |= {"description": "No licence", "target_url": "https://audit.example/1"}
    push = {"ref": "refs/heads/trunk", "after": SHA, "commits": [{"id": SHA, "message": MESSAGE}]}
    hers = {"user": ines, "author_association": "MEMBER"}
    issue = {"number": 17, "title": "Late boats", "body": "Since May.", "html_url": f"{site}/17", **hers}
    pull = {"number": 18, "title": "New fares", "body": None, "html_url": f"{site}/18", **hers}
    pull |= {"head": {"ref": "fares", "sha": SHA, "repo": repo}, "base": {"ref": "trunk", "repo": repo}}
    comment = {"id": 605, "body": "Tides, I think.", "html_url": f"{site}/c/605", **hers}
    review = {"id": 606, "state": "approved", "body": "Good.", "html_url": f"{site}/r/606", **hers}
    leak = {"alert": {"number": 3, "secret_type": "ssh_key"}}
    leak |= {"location": {"details": {"path": "id.pem", "start_line": 1}}}
    written = {"repo": "tern/ferry", "author": "ines"}
    on_pull = {**written, "branch": "fares", "sha": SHA, "pr": "18"}
    return {
        "ping": Case("ping", {"zen": "Mind the gap.", "hook_id": 1}),
        "workflow_run": Case(
            "workflow_run",
            {"action": "completed", "workflow_run": run, **about},
            [
                'Workflow "Nightly": failure on trunk in tern/ferry',
                *(COMMIT, "Trigger: push by ines", "File: nightly.yml", "Attempt: 2", f"{site}/runs/600"),
            ],
            {"event": "workflow_run", **CODE, "status": "failure", "run_id": "600"},
            failed=True,
        ),
        "workflow_job": Case(
            "workflow_job",
            {"action": "completed", "workflow_job": job, **about},
            [
                'Job "arm" of "Nightly": failure on trunk in tern/ferry',
                *("Commit: 5e1f0c4", "Failed step 2: Compile", f"{site}/jobs/601"),
            ],
            {"event": "workflow_job", **CODE, "status": "failure", "run_id": "600", "job_id": "601"},
            failed=True,
        ),
        "check_run": Case(
            "check_run",
            {"action": "completed", "check_run": check, **about},
            [
                "Check spelling: failure on trunk in tern/ferry",
                *("Commit: 5e1f0c4", "Result: 2 typos", "> fare", "> harbour", f"{site}/checks/602"),
            ],
            {"event": "check_run", **CODE, "status": "failure", "check_run_id": "602", "pr": "18"},
            failed=True,
        ),
        "check_suite": Case(
            "check_suite",
            {"action": "completed", "check_suite": suite, **about},
            ["Check suite Proofer: success on trunk in tern/ferry", COMMIT, site],
            {"event": "check_suite", **CODE, "status": "success", "check_suite_id": "603", "pr": "18"},
        ),
        "deployment_status": Case(
            "deployment_status",
            {"action": "created", **deployment, **about},
            [
                "Deployment to dock: success on trunk in tern/ferry",
                *("Commit: 5e1f0c4", "Deployed at: https://dock.example", site),
            ],
            {"event": "deployment_status", **CODE, "status": "success", "deployment_id": "604"},
        ),
        "status": Case(
            "status",
            {**status, **about},
            ["Status audit: error on trunk in tern/ferry", "Commit: 5e1f0c4", "> No licence", status["target_url"]],
            {"event": "status", **CODE, "status": "error"},
            failed=True,
        ),
        "push": Case(
            "push",
            {**push, "compare": f"{site}/diff", **about},
            ["Push to trunk in tern/ferry by ines", "Commits: 1", f"- 5e1f0c4 {SUBJECT}", f"{site}/diff"],
            {"event": "push", **CODE},
        ),
        "issues": Case(
            "issues",
            {"action": "opened", "issue": issue, **about},
            ["Issue #17 opened in tern/ferry", "Author: ines", "Title: Late boats", "> Since May.", f"{site}/17"],
            {"event": "issues", **written, "issue": "17"},
        ),
        "issue_comment": Case(
            "issue_comment",
            {"action": "created", "issue": issue, "comment": comment, **about},
            [
                "Comment created on issue #17 in tern/ferry",
                *("Author: ines", "Title: Late boats", "> Tides, I think.", f"{site}/c/605"),
            ],
            {"event": "issue_comment", **written, "issue": "17", "comment_id": "605"},
        ),
        "pull_request": Case(
            "pull_request",
            {"action": "closed", "pull_request": pull | {"merged": True}, **about},
            [
                "Pull request #18 merged in tern/ferry",
                *("Author: ines", "Title: New fares", "Merges fares into trunk", f"{site}/18"),
            ],
            {"event": "pull_request", **on_pull},
        ),
        "review": Case(
            "pull_request_review",
            {"action": "submitted", "pull_request": pull, "review": review, **about},
            [
                "Review approved on pull request #18 in tern/ferry",
                *("Author: ines", "Title: New fares", "> Good.", f"{site}/r/606"),
            ],
            {"event": "pull_request_review", **on_pull, "review_id": "606"},
        ),
        "review_comment": Case(
            "pull_request_review_comment",
            {"action": "created", "pull_request": pull, "comment": comment | {"path": "fare.py", "line": 9}, **about},
            [
                "Comment created on pull request #18 in tern/ferry",
                *("Author: ines", "Title: New fares", "File: fare.py:9", "> Tides, I think.", f"{site}/c/605"),
            ],
            {"event": "pull_request_review_comment", **on_pull, "comment_id": "605"},
        ),
        "secret_location": Case(
            "secret_scanning_alert_location",
            {"action": "created", **leak, **about},
            ["Secret scanning alert #3 created in tern/ferry", "By: ines", "Kind: ssh_key", "Found in: id.pem:1"],
            {"event": "secret_scanning_alert_location", "repo": "tern/ferry", "alert": "3"},
        ),
    }


def _gitea():
    site = "https://tea.example/tern/ferry"
    repo, ines = {"full_name": "tern/ferry"}, {"username": "ines", "id": 21}
    about = {"repository": repo, "sender": {"login": "ines", "id": 21}}
    pull = {"number": 18, "title": "New fares", "user": ines, "html_url": f"{site}/18"}
    pull |= {"head": {"ref": "fares", "sha": SHA, "repo": repo}, "base": {"ref": "trunk", "repo": repo}}
    comment = {"id": 605, "body": "Too dear.", "user": ines, "html_url": f"{site}/c/605"}
    written = {"repo": "tern/ferry", "author": "ines", "pr": "18"}
    return {
        "push": Case(
            "push",
            {"ref": "refs/tags/v3", "after": SHA, "commits": [], "compare_url": f"{site}/diff", **about},
            ["Push to tag v3 in tern/ferry by ines", f"{site}/diff"],
            {"event": "push", "repo": "tern/ferry", "sha": SHA},
        ),
        "pull_request": Case(
            "pull_request",
            {"action": "opened", "pull_request": pull, **about},
            [
                "Pull request #18 opened in tern/ferry",
                *("Author: ines", "Title: New fares", "Merges fares into trunk", f"{site}/18"),
            ],
            {"event": "pull_request", **written, "branch": "fares", "sha": SHA},
        ),
        "issue_comment": Case(
            "issue_comment",
            {"action": "created", "is_pull": True, "issue": {"number": 18}, "comment": comment, **about},
            ["Comment created on pull request #18 in tern/ferry", "Author: ines", "> Too dear.", f"{site}/c/605"],
            {"event": "issue_comment", **written, "comment_id": "605"},
        ),
    }


def _forgejo():
    run = {"id": 600, "workflow_id": "nightly.yml", "status": "failure", "prettyref": "trunk", "commit_sha": SHA}
    run |= {"title": SUBJECT, "repository": {"full_name": "tern/ferry"}, "trigger_user": {"login": "ines"}}
    return {
        "action_run": Case(
            "action_run_failure",
            {"action": "failure", "run": run | {"html_url": "https://jo.example/600"}},
            ["Workflow nightly.yml: failure on trunk in tern/ferry", COMMIT, "By: ines", "https://jo.example/600"],
            {"event": "action_run_failure", **CODE, "status": "failure", "run_id": "600"},
            failed=True,
        ),
        **_gitea(),
    }


def _gitlab():
    site = "https://lab.example/tern/ferry"
    project = {"project": {"id": 40, "path_with_namespace": "tern/ferry", "web_url": site}}
    about = {**project, "user": {"id": 21, "username": "ines"}}
    built = {**project, "commit": {"message": MESSAGE}}
    jobs = [
        {"id": 601, "name": "arm", "stage": "compile", "status": "failed", "failure_reason": "runner_lost"},
        {"id": 602, "name": "x86", "stage": "compile", "status": "success"},
        {"id": 603, "name": "spelling", "status": "failed", "allow_failure": True},
    ]
    pipeline = {"object_attributes": {"id": 600, "status": "failed", "ref": "trunk", "sha": SHA}, "builds": jobs}
    job = {"build_id": 602, "build_name": "x86", "build_stage": "compile", "build_status": "success", "ref": "trunk"}
    job |= {"sha": SHA, "pipeline_id": 600, "build_failure_reason": "runner_lost"}
    deployment = {"status": "failed", "environment": "dock", "deployable_id": 604, "deployable_url": f"{site}/604"}
    deployment |= {"ref": "trunk", "short_sha": SHA[:8], "commit_title": SUBJECT}
    push = {"ref": "refs/heads/trunk", "after": SHA, "user_username": "ines", "total_commits_count": 30}
    push |= {"commits": [{"id": SHA, "message": MESSAGE}]}
    issue = {"iid": 17, "title": "Late boats", "description": "Since May.", "author_id": 21, "url": f"{site}/17"}
    merge = {"iid": 18, "title": "New fares", "author_id": 21, "last_commit": {"id": SHA}, "url": f"{site}/18"}
    merge |= {"source_branch": "fares", "target_branch": "trunk", "source_project_id": 40, "target_project_id": 40}
    note = {"id": 605, "note": "Too dear.", "author_id": 21, "url": f"{site}/n/605"}
    on_a_line = note | {"position": {"new_path": "fare.py", "new_line": 9}}
    written = {"repo": "tern/ferry", "author": "ines", "project_id": "40"}
    on_merge = {**written, "branch": "fares", "sha": SHA, "mr": "18"}
    ran = {**CODE, "project_id": "40"}
    return {
        "pipeline": Case(
            "Pipeline Hook",
            {"object_kind": "pipeline", **pipeline, **built},
            [
                "Pipeline: failed on trunk in tern/ferry",
                *(COMMIT, "Failed job: arm in stage compile (runner_lost)", f"{site}/-/pipelines/600"),
            ],
            {"event": "pipeline", **ran, "status": "failed", "pipeline_id": "600", "job_id": "601"},
            failed=True,
        ),
        "job": Case(
            "Job Hook",
            {"object_kind": "build", **job, **built},
            ['Job "x86": success on trunk in tern/ferry', COMMIT, "Stage: compile", f"{site}/-/jobs/602"],
            {"event": "build", **ran, "status": "success", "pipeline_id": "600", "job_id": "602"},
        ),
        "deployment": Case(
            "Deployment Hook",
            {"object_kind": "deployment", **deployment, **project},
            ["Deployment to dock: failed on trunk in tern/ferry", COMMIT, f"{site}/604"],
            {"event": "deployment", **ran, "sha": SHA[:8], "status": "failed", "job_id": "604"},
            failed=True,
        ),
        "push": Case(
            "Push Hook",
            {"object_kind": "push", **push, **project},
            ["Push to trunk in tern/ferry by ines", "Commits: 30", f"- 5e1f0c4 {SUBJECT}", f"{site}/-/commit/{SHA}"],
            {"event": "push", **CODE},
        ),
        "tag_push": Case(
            "Tag Push Hook",
            {"object_kind": "tag_push", "ref": "refs/tags/v3", "after": "0" * 40, "user_username": "ines", **project},
            ["Deletion of tag v3 in tern/ferry by ines", site],
            {"event": "tag_push", "repo": "tern/ferry"},
        ),
        "issue": Case(
            "Issue Hook",
            {"object_kind": "issue", "object_attributes": issue | {"action": "reopen"}, **about},
            ["Issue #17 reopened in tern/ferry", "Author: ines", "Title: Late boats", "> Since May.", f"{site}/17"],
            {"event": "issue", **written, "issue": "17"},
        ),
        "merge_request": Case(
            "Merge Request Hook",
            {"object_kind": "merge_request", "object_attributes": merge | {"action": "open"}, **about},
            [
                "Merge request !18 opened in tern/ferry",
                *("Author: ines", "Title: New fares", "Merges fares into trunk", f"{site}/18"),
            ],
            {"event": "merge_request", **on_merge},
        ),
        "issue_note": Case(
            "Note Hook",
            {"object_kind": "note", "object_attributes": note, "issue": issue, **about},
            ["Comment on issue #17 in tern/ferry", "Author: ines", "Title: Late boats", "> Too dear.", note["url"]],
            {"event": "note", **written, "issue": "17", "note_id": "605"},
        ),
        "merge_request_note": Case(
            "Note Hook",
            {"object_kind": "note", "object_attributes": on_a_line, "merge_request": merge, **about},
            [
                "Comment on merge request !18 in tern/ferry",
                *("Author: ines", "Title: New fares", "File: fare.py:9", "> Too dear.", note["url"]),
            ],
            {"event": "note", **on_merge, "note_id": "605"},
        ),
    }


def _alerts(status, *, grafana=False):
    labels = {"alertname": "BilgeHigh", "severity": "page"}
    alert = {"status": status, "labels": labels | {"boat": "puffin"}, "annotations": {"depth": "40 cm"}}
    alert |= {"fingerprint": "b11ce", "startsAt": "2031-05-06T07:08:09Z", "generatorURL": "https://graph.example/1"}
    if grafana:
        alert |= {"values": {"depth": 40}, "panelURL": "", "dashboardURL": "https://board.example/2"}
    group = {"status": status, "groupKey": "harbour", "alerts": [alert], "commonLabels": labels}
    return Case(
        "",
        group | {"commonAnnotations": {"advice": "Pump it"}},
        [
            f"{status.capitalize()}: BilgeHigh (page)",
            *("Labels: severity=page", "advice: Pump it", f"- {status} boat=puffin (began 2031-05-06T07:08:09Z)"),
            "  depth: 40 cm",
            *(["  values: depth=40", "https://board.example/2"] if grafana else []),
            "https://graph.example/1",
        ],
        {"event": status, "alertname": "BilgeHigh", "severity": "page", "fingerprint": "b11ce"},
        failed=status == "firing",
    )


def _sentry():
    link = "https://errors.example/issues/77/"
    frames = [{"filename": "lib.py", "lineno": 1}]
    frames += [{"filename": "fare.py", "lineno": 9, "function": "split", "context_line": "  a / b", "in_app": True}]
    error = {"event_id": "e5", "title": "No passengers", "level": "fatal", "culprit": "fare.split", "web_url": link}
    error |= {"tags": [["environment", "dock"], ["os", "plan9"]], "release": "v3"}
    error |= {"exception": {"values": [{"stacktrace": {"frames": frames}}]}}
    issue = {"id": "77", "shortId": "FERRY-C", "title": "No passengers", "level": "fatal", "culprit": "fare.split"}
    issue |= {"status": "unresolved", "count": "12", "project": {"slug": "ferry"}, "permalink": link}
    metric = {"metric_alert": {"id": 8}, "description_title": "Slow tills", "description_text": "9 s", "web_url": link}
    comment = {"comment": "Mine.", "issue_id": 77, "project_slug": "ferry"}
    return {
        "ping": Case("installation", {"action": "created", "data": {"installation": {"status": "installed"}}}),
        "event_alert": Case(
            "event_alert",
            {"action": "triggered", "data": {"event": error, "triggered_rule": "Any crash"}},
            [
                *("No passengers", "fatal at fare.split", "environment=dock, release=v3", "Rule: Any crash"),
                *("Stack, innermost first:", "- fare.py:9 in split | a / b", link),
            ],
            {"event": "event_alert", "issue_id": "77", "sentry_event": "e5"},
            failed=True,
        ),
        "error": Case(
            "error",
            {"action": "created", "data": {"error": {"event_id": "e6", "issue_id": "78", "message": "Till jammed"}}},
            ["Till jammed"],
            {"event": "error", "issue_id": "78", "sentry_event": "e6"},
            failed=True,
        ),
        "issue": Case(
            "issue",
            {"action": "created", "data": {"issue": issue}},
            ["Issue created in ferry: No passengers", "FERRY-C fatal at fare.split", "Events: 12", link],
            {"event": "issue", "project": "ferry", "issue_id": "77", "status": "unresolved"},
            failed=True,
        ),
        "metric_alert": Case(
            "metric_alert",
            {"action": "critical", "data": metric},
            ["Slow tills", "> 9 s", link],
            {"event": "metric_alert", "status": "critical", "alert_id": "8"},
            failed=True,
        ),
        "comment": Case(
            "comment",
            {"action": "created", "data": comment, "actor": {"id": 21, "name": "Ines"}},
            ["Comment created on issue 77 in ferry", "Author: Ines", "> Mine."],
            {"event": "comment", "issue_id": "77"},
        ),
    }


def _pagerduty():
    link = "https://pager.example/Q5"
    incident = {"id": "Q5", "number": 31, "title": "Ramp stuck", "urgency": "low", "html_url": link}
    incident |= {"service": {"id": "S2", "summary": "Ramps"}, "assignees": [{"summary": "Otto"}]}

    def case(status, priority, facts):
        data = incident | {"status": status, "priority": priority}
        severity = priority["summary"] if priority else "low"
        return Case(
            "",
            {"event": {"event_type": f"incident.{status}", "agent": None, "data": data}},
            [f"Incident #31 {status}: Ramp stuck", "Service: Ramps", facts, "Assigned to: Otto", link],
            {"event": f"incident.{status}", "incident_id": "Q5", "service_id": "S2", "severity": severity},
            failed=status == "triggered",
        )

    note = {"content": "Oiled it.", "incident": {"id": "Q5", "summary": "Ramp stuck", "html_url": link}}
    return {
        "ping": Case("", {"event": {"event_type": "pagey.ping"}}),
        "triggered": case("triggered", {"summary": "P4"}, "status triggered, urgency low, priority P4"),
        "resolved": case("resolved", None, "status resolved, urgency low"),
        "note": Case(
            "",
            {"event": {"event_type": "incident.annotated", "agent": {"id": "U21", "summary": "Ines"}, "data": note}},
            ["Incident annotated: Ramp stuck", "By: Ines", "> Oiled it.", link],
            {"event": "incident.annotated", "incident_id": "Q5"},
        ),
    }


def _buildkite():
    build = {"number": 600, "state": "failed", "branch": "trunk", "commit": SHA, "message": MESSAGE}
    about = {"build": build | {"web_url": "https://kite.example/600"}}
    about |= {"pipeline": {"slug": "ferry", "repository": "git@forge.example:tern/ferry.git"}}
    job = {"id": "j1", "name": "arm", "command": "make arm", "web_url": "https://kite.example/j1"}
    promise = {"job": job | {"state": "running", "promised_exit_status": 3}, "promised_exit_status_reason": "No disk"}
    meta = {**CODE, "repo": "ferry", "status": "failed", "build": "600"}
    return {
        "ping": Case("ping", {"event": "ping"}),
        "build": Case(
            "build.finished",
            {"event": "build.finished", **about},
            ["Build: failed on trunk in ferry", COMMIT, "https://kite.example/600"],
            {"event": "build.finished", **meta},
            failed=True,
        ),
        "job": Case(
            "job.finished",
            {"event": "job.finished", "job": job | {"state": "finished", "exit_status": 2}, **about},
            ['Job "arm": finished on trunk in ferry', COMMIT, "Command: make arm", "Exit status: 2", job["web_url"]],
            {"event": "job.finished", **meta, "status": "finished", "job_id": "j1"},
            failed=True,
        ),
        "promise": Case(
            "job.promised_exit_status",
            {"event": "job.promised_exit_status", **promise, **about},
            [
                'Job "arm": failing on trunk in ferry',
                *(COMMIT, "Command: make arm", "Promised exit status: 3", "Reason: No disk", job["web_url"]),
            ],
            {"event": "job.promised_exit_status", **meta, "status": "failing", "job_id": "j1"},
            failed=True,
        ),
    }


def _circleci():
    vcs = {"branch": "trunk", "revision": SHA, "commit": {"subject": SUBJECT}}
    vcs |= dict.fromkeys(("origin_repository_url", "target_repository_url"), "https://forge.example/tern/ferry")
    about = {"project": {"slug": "tern/ferry"}, "pipeline": {"number": 600, "vcs": vcs}}
    workflow = {"id": "w1", "name": "nightly", "url": "https://circle.example/w1"}
    job = {"number": 601, "name": "arm", "status": "failed"}
    meta = {**CODE, "pipeline": "600", "workflow_id": "w1"}
    return {
        "ping": Case("ping", {"id": "c0", "type": "ping"}),
        "workflow": Case(
            "workflow-completed",
            {"id": "c1", "type": "workflow-completed", "workflow": workflow | {"status": "success"}, **about},
            ['Workflow "nightly": success on trunk in tern/ferry', COMMIT, workflow["url"]],
            {"event": "workflow-completed", **meta, "status": "success"},
        ),
        "job": Case(
            "job-completed",
            {"id": "c2", "type": "job-completed", "workflow": workflow, "job": job, **about},
            ['Job "arm" of "nightly": failed on trunk in tern/ferry', COMMIT, workflow["url"]],
            {"event": "job-completed", **meta, "status": "failed", "job": "601"},
            failed=True,
        ),
    }


_SAILING = {"name": "Noon boat", "status": "late"}
_BY_PROVIDER = {
    "github": _github(),
    "gitea": _gitea(),
    "forgejo": _forgejo(),
    "gitlab": _gitlab(),
    "alertmanager": {status: _alerts(status) for status in ("firing", "resolved")},
    "grafana": {status: _alerts(status, grafana=True) for status in ("firing", "resolved")},
    "sentry": _sentry(),
    "pagerduty": _pagerduty(),
    "buildkite": _buildkite(),
    "circleci": _circleci(),
    "standard": {
        "event": Case(
            "",
            {"type": "sailing.changed", "data": _SAILING},
            ["Webhook sailing.changed: Noon boat (late)"],
            {"event": "sailing.changed"},
        )
    },
    "cloudevents": {
        "event": Case(
            "",
            {"type": "sailing.changed", "source": "/pier", "id": "s1", "subject": "puffin", "data": _SAILING},
            ["sailing.changed from /pier: Noon boat (late)", "Subject: puffin"],
            {"event": "sailing.changed", "ce_id": "s1", "ce_source": "/pier"},
        )
    },
    "token": {"event": Case("", _SAILING | {"pier": 4}, ["Noon boat (late)", "pier: 4"], {"status": "late"})},
    "hmac": {"event": Case("", _SAILING, ["Noon boat (late)"])},
}
CASES = {f"{provider}/{kind}": case for provider, cases in _BY_PROVIDER.items() for kind, case in cases.items()}


def provider_of(name):
    return name.partition("/")[0]


def ours(name, changes=None):
    """A body, with `changes` made to it by dotted path."""
    # Through JSON, since a body can hold one object in two places, and a change is meant for one of them.
    body = json.loads(json.dumps(CASES[name].body))
    for path, value in (changes or {}).items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        node = body
        for key in parents:
            node = node[key]
        node[last] = value
    return body
