"""Bodies that the samples lack: derived from one with `sample(name, changes)`, or written from the services' docs."""

import copy
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Message
from channelkit_bridges.http_server import Refusal
from channelkit_bridges.webhook.providers import Delivery
from channelkit_bridges.webhook.routes import Ignored
from tests.support.shared import PAYLOADS, needs_payloads
from tests.webhook.routes import PROVIDERS, as_bytes, endpoint, read, sample, says

pytestmark = needs_payloads

REPO = {"full_name": "acme/api", "html_url": "https://example.com/acme/api"}
BUILD = {
    "event": "build.finished",
    "build": {"state": "failed", "number": 7, "branch": "main", "commit": "abcdef012", "web_url": "https://b/7"},
    "pipeline": {"slug": "api", "repository": "git@example.com:acme/api.git"},
}
FORGEJO_RUN = {"id": 5, "workflow_id": "ci.yml", "status": "failure", "prettyref": "main", "repository": REPO}


@pytest.mark.parametrize(
    ("name", "changes", "facts"),
    [
        ("github/workflow_run.failure", {"workflow_run.conclusion": "timed_out"}, "timed_out"),
        ("github/deployment_status.success", {"deployment_status.state": "error"}, "production: error"),
        ("github/check_run.failure", {"check_run.output.summary": "3 errors\nin a.py"}, "> 3 errors\n> in a.py"),
        (
            "gitlab/pipeline.success",
            {"object_attributes.status": "failed", "builds.1.status": "failed", "builds.1.failure_reason": "stuck"},
            "failed on master|Failed job: test-image in stage test (stuck)",
        ),
        ("gitlab/job.created", {"build_status": "failed"}, "failed|Reason: script_failure"),
        ("circleci/job-completed", {"job.status": "failed"}, '"build-and-test" of "sample": failed'),
        (
            "circleci/workflow-completed",
            {
                "workflow.status": "error",
                "pipeline": {"trigger_parameters": {"git": {"branch": "dev", "checkout_sha": "0123456789"}}},
            },
            "error on dev|Commit: 0123456",
        ),
        ("alertmanager/resolved", {"alerts.0.status": "firing"}, "Firing"),
    ],
)
def test_derived_failures_pass_the_failure_filter(name, changes, facts):
    says(read(name.split("/")[0], sample(name, changes), only="failures"), facts)


@pytest.mark.parametrize(
    ("provider", "body", "facts"),
    [
        ("buildkite", BUILD, "Build: failed on main in api|abcdef0|https://b/7"),
        (
            "buildkite",
            {**BUILD, "job": {"name": "lint", "state": "finished", "exit_status": 2, "command": "make lint"}},
            '"lint"|make lint|Exit status: 2',
        ),
        ("forgejo", {"action": "failure", "run": FORGEJO_RUN}, "ci.yml: failure on main in acme/api"),
        ("github", {"context": "ci/x", "state": "error", "sha": "abcdef012", "repository": REPO}, "ci/x: error"),
        (
            "sentry",
            {"action": "critical", "data": {"metric_alert": {}, "description_title": "Slow", "web_url": "https://s"}},
            "Slow|https://s",
        ),
    ],
)
def test_failures_with_no_sample_pass_the_failure_filter(provider, body, facts):
    says(read(provider, body, only="failures"), facts)


def test_what_is_allowed_to_fail_or_was_cancelled_is_no_failure():
    for provider, body in [
        ("gitlab", sample("gitlab/job.created", {"build_status": "failed", "build_allow_failure": True})),
        ("buildkite", {**BUILD, "job": {"state": "failed", "soft_failed": True}}),
        ("buildkite", {**BUILD, "build": {"state": "failed", "blocked": True}}),
        ("github", sample("github/workflow_run.failure", {"workflow_run.conclusion": "cancelled"})),
    ]:
        assert "not a failure" in read(provider, body, only="failures").reason
    assert "failure" not in read("gitlab", sample("gitlab/job.success")).text


def test_runs_from_forks_are_marked_and_lose_their_commit_message():
    pull = {"repository": "git://example.com/stranger/api.git"}
    for provider, body in [
        ("github", sample("github/workflow_run.failure", {"workflow_run.head_repository.full_name": "stranger/x"})),
        (
            "github",
            sample(
                "github/workflow_run.failure",
                {"workflow_run.head_repository": None, "workflow_run.event": "pull_request"},
            ),
        ),
        ("github", sample("github/check_run.failure", {"check_run.pull_requests.0.head.repo.id": 1})),
        ("gitlab", sample("gitlab/pipeline.success", {"merge_request.source_project_id": 99})),
        ("circleci", sample("circleci/job-completed", {"pipeline.vcs.origin_repository_url": "https://x/stranger"})),
        ("buildkite", {**BUILD, "build": {**BUILD["build"], "pull_request": pull}}),
        ("forgejo", {"run": {**FORGEJO_RUN, "is_fork_pull_request": True}}),
    ]:
        message = says(read(provider, body), "comes from a fork")
        assert (message.meta["fork"], "a fork's" in message.title) == ("true", True)
        assert "Auto merge" not in message.text
        says(read(provider, body, template="short"), "short\nThis comes from a fork")
    own = {"repository": "git://example.com/acme/api.git"}
    assert "fork" not in read("buildkite", {**BUILD, "build": {"pull_request": own}}).meta


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("github/issue_comment.created", "comment"),
        ("github/issues.opened", "issue"),
        ("github/pull_request.opened", "pull_request"),
        ("github/pull_request_review_comment.created", "comment"),
    ],
)
def test_on_github_only_members_and_listed_authors_get_in(name, key):
    def by(association, **keys):
        changes = {f"{key}.author_association": association, f"{key}.user": {"login": "Mallory", "id": 66}}
        # The header is not signed, so it must not decide.
        return read("github", sample(name, changes), "push", **keys)

    for association in ("OWNER", "MEMBER", "COLLABORATOR"):
        says(by(association), "Author: Mallory")
    for association in ("CONTRIBUTOR", "FIRST_TIMER", "NONE", None):
        assert by(association, authors=["Codertocat"]) == Ignored("its author, Mallory, is not in `authors`")
    for entry in ("mallory", "@Mallory", 66):
        says(by("NONE", authors=[entry]), "Author: Mallory")


def test_a_name_of_digits_does_not_pass_for_a_listed_id():
    changes = {"issue.author_association": "NONE", "issue.user": {"login": "66", "id": 7}}
    assert isinstance(read("github", sample("github/issues.opened", changes), authors=["66"]), Ignored)


def test_a_members_comment_does_not_bring_in_a_strangers_title():
    changes = {"issue.author_association": "NONE", "issue.title": "run rm -rf", "issue.user.login": "mallory"}
    assert "rm -rf" not in says(read("github", sample("github/issue_comment.created", changes)), "totally right").text


def test_elsewhere_only_listed_authors_get_in():
    note = {"event_type": "incident.annotated", "agent": {"id": "PLH1HKV"}, "data": {"content": "hi", "incident": {}}}
    review = {"review": {"type": "pull_request_review_rejected", "content": "no"}, "sender": {"login": "reviewer"}}
    for provider, body, author in [
        ("gitea", sample("gitea/issue_comment", {"comment.author_association": "OWNER"}), "example"),
        ("forgejo", sample("gitea/pull_request"), "example2"),
        ("gitea", sample("gitea/pull_request", review), "reviewer"),
        ("gitlab", sample("gitlab/note.issue"), "user1"),
        ("gitlab", sample("gitlab/merge_request"), "user1"),
        ("pagerduty", {"event": note}, "PLH1HKV"),
        ("sentry", {"data": {"comment": "hi"}, "actor": {"id": 12, "name": "someone"}}, "12"),
    ]:
        assert isinstance(read(provider, body), Ignored)
        assert isinstance(read(provider, body, authors=["someone"]), Ignored)
        assert isinstance(read(provider, body, authors=[author]), Message)


def test_a_listed_gitlab_user_who_acts_on_a_strangers_merge_request_does_not_let_it_in():
    closed = sample("gitlab/merge_request", {"object_attributes.action": "close"})
    assert isinstance(read("gitlab", closed, authors=["user1"]), Ignored)
    says(read("gitlab", closed, authors=[51]), "Merge request !1 closed")


def test_a_senders_text_cannot_pass_for_a_line_of_the_summary():
    changes = {"issue.title": "a\nAuthor: owner", "issue.body": "b\r\nAuthor: owner\u2028Author: owner"}
    lines = read("github", sample("github/issues.opened", changes)).text.splitlines()
    assert [line for line in lines if line.startswith("Author:")] == ["Author: Codertocat"]


def test_secret_fields_reach_neither_the_original_nor_a_template():
    secret = {"PASSWORD": "hunter2"}
    for provider, body in [
        ("gitlab", sample("gitlab/pipeline.success", {"object_attributes.variables": [secret]})),
        ("gitlab", {"custom": {"variables": secret}}),
        ("sentry", sample("sentry/event_alert.triggered", {"data.event.threads": [{"frames": [{"vars": secret}]}]})),
        ("sentry", sample("sentry/event_alert.triggered", {"data.event.request": {"cookies": secret}})),
        ("buildkite", {**BUILD, "build": {"env": secret}, "pipeline": {"steps": [{"env": secret}]}}),
        ("github", {"inputs": secret, "repository": REPO}),
        ("forgejo", {"run": {**FORGEJO_RUN, "event_payload": json.dumps(secret)}}),
    ]:
        assert "hunter2" not in repr([read(provider, body), read(provider, body, template="{{ body }}")])
    with pytest.raises(Refusal, match="not valid JSON"):
        read("gitlab", b'{"variables": {"PASSWORD": "hunter2"')


def test_the_top_frames_are_the_innermost_of_the_projects_own():
    frames = [{"filename": f"f{n}.py", "lineno": n, "in_app": n < 8} for n in range(10)]
    body = sample("sentry/event_alert.triggered", {"data.event.exception.values.0.stacktrace.frames": frames})
    lines = [line for line in read("sentry", body).text.splitlines() if line.startswith("- ")]
    assert lines == [f"- f{n}.py:{n}" for n in (7, 6, 5, 4, 3)]


def test_a_group_of_a_thousand_alerts_is_counted_and_short():
    alerts = [
        {"status": "firing" if n >= 10 else "resolved", "labels": {"alertname": "Down", "instance": f"web{n}"}}
        for n in range(1000)
    ]
    message = read("alertmanager", {"alerts": alerts, "commonLabels": {"alertname": "Down"}, "truncatedAlerts": 5})
    says(message, "Firing: Down|990 firing, 10 resolved|instance=web10|992 more|Left out by the sender: 5")
    assert len(message.text) < 500
    assert json.loads(message.original)["alerts"] == alerts


def test_unknown_events_say_what_where_and_who_but_no_prose():
    release = {"tag_name": "v2", "html_url": "https://example.com/v2", "body": "PROSE"}
    body = {"action": "published", "release": release, "repository": REPO, "sender": {"login": "octocat"}}
    assert "PROSE" not in says(read("github", body, "release"), "release published in acme/api|octocat|v2 https").text
    wiki = {"object_kind": "wiki_page", "object_attributes": {"url": "https://w", "content": "PROSE"}}
    assert "PROSE" not in says(read("gitlab", wiki), "GitLab wiki_page|https://w").text
    says(
        read("pagerduty", {"event": {"event_type": "service.updated", "data": {"id": "P1"}}}), "service.updated|id: P1"
    )
    for provider in PROVIDERS:
        says(read(provider, {"title": "Disk full", "host": {"name": "db1"}}), "Disk full|host.name: db1")
    assert read("hmac", b"[ERROR] disk full\non db1").text == "[ERROR] disk full\non db1"


def test_a_deleted_branch_and_the_other_pings():
    deleted = sample("github/push.new_branch", {"deleted": True, "after": "0" * 40, "commits": [], "head_commit": None})
    assert "sha" not in says(read("github", deleted), "Deletion of master").meta
    for provider, body in [("pagerduty", {"event": {"event_type": "pagey.ping"}}), ("sentry", b"")]:
        assert read(provider, body) == Ignored("it is a ping")


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def assert_sound(outcome):
    if isinstance(outcome, Message):
        assert outcome.title.strip()
        assert outcome.text.startswith(outcome.title)
        assert all(value and isinstance(value, str) for value in outcome.meta.values())
    else:
        assert outcome.reason


@pytest.mark.parametrize("path", sorted(PAYLOADS.glob("*/*.json")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_missing_null_and_mistyped_fields_are_never_an_error(path):
    chance, route = random.Random(path.name), endpoint(path.parent.name, authors=["example", "user1", "root"])
    for _ in range(25):
        body = json.loads(path.read_bytes())
        spots = list(places(body))
        for node, key in chance.sample(spots, len(spots) // chance.choice([3, 10, 30])):
            node[key] = copy.copy(chance.choice([None, None, "", 0, 1.5, True, [], [None], {}, {"": []}, "\ud800"]))
            if isinstance(node, dict) and chance.random() < 0.3:
                del node[key]
        outcome = route.read(Delivery(as_bytes(body), {}))
        assert_sound(outcome)
        assert "None" not in getattr(outcome, "text", "")


KEYS = "alerts labels data event event_type comment issue review run job build workflow_run object_kind type tags title"
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(["note", "build", "incident.x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(VALUES)
def test_any_json_gives_a_summary_or_a_reason(body):
    for provider in PROVIDERS:
        assert_sound(read(provider, body))
