"""What only real bodies can show: that the providers fit them, and how much smaller a summary is."""
# ruff: noqa: E501  (one row per sample)

import statistics

from tests.support.shared import PAYLOADS, needs_payloads
from tests.webhook.routes import ACCEPTED, IGNORED, read
from tests.webhook.soundness import assert_survives_damage

pytestmark = needs_payloads

HELLO = "Codertocat/Hello-World"
# The event header, what the text must say, and what meta must hold. None: a ping.
EXPECTED = {
    "alertmanager/firing": ("", "Firing|high_memory_load|warning|job=docker_nodes|usage with 23.28%|internal:9093", {"event": "firing"}),
    "alertmanager/resolved": ("", "Resolved|High CPU Temperature|host=andromeda|34.75C|http://cobalt:9090/graph", {"fingerprint": "a1bc48475b20e73d"}),
    "buildkite/job.promised_exit_status": ("job.promised_exit_status", "failing|exit status: 1|2 failed after retries", {"job_id": "01234567-89ab-cdef-0123-456789abcdef"}),
    "buildkite/ping": ("ping", None, None),
    "circleci/job-completed": ("job-completed", "build-and-test|success|main|circleci-webhook-test|a5e30a9|https://app.circleci.com/", {"job": "6", "pipeline": "4"}),
    "circleci/ping": ("ping", None, None),
    "circleci/workflow-completed": ("workflow-completed", "sample|success|main|Update Webhook URL|https://app.circleci.com/", {"workflow_id": "7381218b-d04c-4aa3-b8b8-8c00a9319d1f"}),
    "forgejo/push": ("push", "main|Test-CI/multi-line-secrets|test-user|29be01c add some text|/compare/", {"branch": "main"}),
    "gitea/issue_comment": ("issue_comment", "issue #1|example/example|> example|#issuecomment-2", {"issue": "1", "comment_id": "2"}),
    "gitea/pull_request": ("pull_request", "Pull request #2 opened|example2|Title: update|fork|/pulls/2", {"pr": "2", "fork": "true"}),
    "gitea/push": ("push", "master|example/example|67b5658|/compare/", {"sha": "67b56589a45103f891bdee7c0546e5d40bc02001"}),
    "github/check_run.failure": ("check_run", f"Octocoders-linter|failure|changes|{HELLO}|ec26c3e|/runs/128620228", {"check_run_id": "128620228", "pr": "2"}),
    "github/check_run.success": ("check_run", "Octocoders-linter|success", {"status": "success"}),
    "github/deployment_status.success": ("deployment_status", f"production|success|master|{HELLO}|f95f852", {"deployment_id": "145988746"}),
    "github/issue_comment.created": ("issue_comment", "issue #1|Codertocat|Spelling error|You are totally right|#issuecomment-492700400", {"comment_id": "492700400"}),
    "github/issues.opened": ("issues", f"Issue #1 opened|{HELLO}|Spelling error|accidently spelled|/issues/1", {"issue": "1"}),
    "github/ping": ("ping", None, None),
    "github/pull_request.opened": ("pull_request", "Pull request #2 opened|Update the README|changes into master|/pull/2", {"pr": "2"}),
    "github/pull_request_review_comment.created": ("pull_request_review_comment", "pull request #2|README.md:265|more emoji|#discussion_r284312630", {"comment_id": "284312630"}),
    "github/push.new_branch": ("push", f"master|{HELLO}|6113728 Initial commit|/commit/6113728", {"branch": "master"}),
    "github/workflow_job.failure": ("workflow_job", "linters|CodeQL|failure|main|3484a3f|Run yarn run format-check|/runs/1291536064", {"job_id": "289782451", "run_id": "2202229078"}),
    "github/workflow_job.success": ("workflow_job", "linters|success", {"status": "success"}),
    "github/workflow_run.failure": ("workflow_run", "Workflow 1|failure|automation/bors/try|Kobzol/bors-kindergarten|c9abcad|test.yml|/actions/runs/4900979072", {"run_id": "4900979072"}),
    "github/workflow_run.requested": ("workflow_run", '"test"|queued|master|octo-org/octo-repo', {"status": "queued"}),
    "github/workflow_run.success": ("workflow_run", '"test"|success|check workflow run event payload', {"run_id": "289782451"}),
    "github/workflow_run.success_with_pr": ("workflow_run", "success|/actions/runs/289782451", {"pr": "2"}),
    "gitlab/job.created": ("Job Hook", '"test"|created|gitlab-script-trigger|gitlab-org/gitlab-test|/-/jobs/1977', {"job_id": "1977", "pipeline_id": "2366"}),
    "gitlab/job.success": ("Job Hook", "auto_deploy:start|success|main|95d49d1|/-/jobs/3580121225", {"project_id": "31537070"}),
    "gitlab/merge_request": ("Merge Request Hook", "Merge request !1 opened|user1|MS-Viewport|ms-viewport into master|/merge_requests/1", {"mr": "1"}),
    "gitlab/note.issue": ("Note Hook", "issue #17|user1|> Hello world|#note_1241", {"issue": "17"}),
    "gitlab/note.merge_request": ("Note Hook", "merge request !1|root|> This MR needs work.|#note_1244", {"mr": "1"}),
    "gitlab/pipeline.success": ("Pipeline Hook", "success|master|gitlab-org/gitlab-test|bcbb5ec|/-/pipelines/31", {"pipeline_id": "31"}),
    "gitlab/push": ("Push Hook", "master|mike/diaspora|jsmith|Commits: 4|da15608 fixed readme", {"branch": "master"}),
    "grafana/firing": ("", "Firing|Memory (copy)|High memory usage|grafana_folder=device|A=2473545728|viewPanel=2", {"alertname": "Memory (copy)"}),
    "pagerduty/incident.priority_updated": ("", "#2 priority updated|A little bump|API Service|P1|/incidents/PGR0VU2", {"incident_id": "PGR0VU2"}),
    "pagerduty/incident.resolved": ("", "#6 resolved|Test Incident|/incidents/PCPZE64", {"event": "incident.resolved"}),
    "pagerduty/incident.triggered": ("", "#9 triggered|Test Incident 3|pig208|urgency high|/incidents/PFQZPSY", {"service_id": "PA2P440"}),
    "sentry/event_alert.triggered": ("event_alert", "Exception: Custom exception!|trigger-exception.py:7 in <module>|raise Exception|/issues/1635244907/", {"issue_id": "1635244907"}),
    "sentry/issue.created": ("issue", "Custom exception!|zulip-integration-testing|TESTING-2|trigger-exception.py", {"issue_id": "1635244907"}),
}  # fmt: skip
FAILURES = {
    *("alertmanager/firing", "buildkite/job.promised_exit_status", "grafana/firing", "pagerduty/incident.triggered"),
    *("github/check_run.failure", "github/workflow_job.failure", "github/workflow_run.failure"),
    *("sentry/event_alert.triggered", "sentry/issue.created", "pagerduty/incident.priority_updated"),
}
AUTHORS = {"gitea": ["example", "example2"], "gitlab": ["user1", "root"]}


def raw(name):
    return (PAYLOADS / f"{name}.json").read_bytes()


async def deliver(rig, routes, names):
    """The session, and what it was pushed for each sample."""
    await routes.start(
        **{
            name: {"digest": False, "repeats": "deliver", "authors": AUTHORS.get(name, [])}
            for name in {n.split("/")[0] for n in names}
        }
    )
    host, pushed = await rig.session("webhook"), {}
    for name in names:
        event, facts, _ = EXPECTED[name]
        assert await routes.post(name.split("/")[0], raw(name), event) == (ACCEPTED if facts else IGNORED), name
        if facts:
            pushed[name] = await host.next_event()
    return host, pushed


async def test_every_sample_tells_what_a_person_would_need(rig, routes):
    assert {f"{path.parent.name}/{path.stem}" for path in PAYLOADS.glob("*/*.json")} == EXPECTED.keys()
    _, pushed = await deliver(rig, routes, EXPECTED)
    for name, event in pushed.items():
        _, facts, meta = EXPECTED[name]
        assert [fact for fact in facts.split("|") if fact not in event.content] == [], name
        assert event.meta.items() >= {**meta, "route": name.split("/")[0]}.items(), name
        assert "None" not in event.content, name
    assert pushed["github/issues.opened"].meta["event"] == "issues"


async def test_the_median_github_sample_is_28_times_smaller_with_its_tag(rig, routes):
    host, pushed = await deliver(rig, routes, [name for name in EXPECTED if name.startswith("github/")])
    ratios = [len(raw(name)) / len(host.tag(event).encode()) for name, event in pushed.items()]
    print(f"{len(ratios)} samples: median {statistics.median(ratios):.1f}, least {min(ratios):.1f}")
    bare = [len(raw(name)) / len(event.content.encode()) for name, event in pushed.items()]
    print(f"without the tag: median {statistics.median(bare):.1f}, least {min(bare):.1f}")
    assert statistics.median(ratios) >= 28
    assert min(bare) >= 29


def test_only_failures_passes_just_the_failed_samples():
    for name, (event, _, _) in EXPECTED.items():
        provider = name.split("/")[0]
        outcome = read(provider, raw(name), event, only="failures", authors=AUTHORS.get(provider, []))
        assert hasattr(outcome, "text") == (name in FAILURES), name


def test_a_damaged_sample_is_never_an_error():
    for name in EXPECTED:
        provider = name.split("/")[0]
        assert_survives_damage(provider, raw(name), AUTHORS.get(provider, []), rounds=5)
