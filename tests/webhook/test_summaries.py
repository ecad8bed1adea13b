"""Failures, forks, strangers and secrets, in variations of our own bodies."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Message
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.providers import Delivery
from channelkit_bridges.webhook.routes import Ignored
from tests.webhook.our_bodies import SUBJECT, ours, provider_of
from tests.webhook.routes import PROVIDERS, as_bytes, endpoint, read, says
from tests.webhook.soundness import assert_sound

REPO = {"full_name": "acme/api", "html_url": "https://example.com/acme/api"}
OTHER_LAYOUT = {"trigger_parameters": {"git": {"branch": "dev", "checkout_sha": "0123456789"}}}


def changed(name, changes=None, event="", **keys):
    return read(provider_of(name), ours(name, changes), event, **keys)


@pytest.mark.parametrize(
    ("name", "changes", "facts"),
    [
        ("github/workflow_run", {"workflow_run.conclusion": "timed_out"}, "timed_out"),
        ("github/workflow_run", {"workflow_run.conclusion": "startup_failure"}, "startup_failure"),
        ("github/deployment_status", {"deployment_status.state": "error"}, "dock: error"),
        ("github/status", {}, "audit: error"),
        ("gitlab/job", {"build_status": "failed"}, "failed|Reason: runner_lost"),
        ("circleci/workflow", {"workflow.status": "error", "pipeline": OTHER_LAYOUT}, "error on dev|Commit: 0123456"),
        ("circleci/job", {"job.status": "unauthorized"}, "unauthorized"),
        ("alertmanager/resolved", {"alerts.0.status": "firing"}, "Firing"),
        ("buildkite/build", {"build.state": "failing"}, "Build: failing"),
        ("forgejo/action_run", {}, "nightly.yml: failure"),
        ("sentry/issue", {"action": "unresolved"}, "Issue unresolved"),
        ("sentry/metric_alert", {"action": "warning", "data.metric_alert": {}}, "Slow tills"),
        ("pagerduty/resolved", {"event.event_type": "incident.reopened"}, "#31 reopened"),
        ("pagerduty/resolved", {"event.event_type": "incident.escalated"}, "#31 escalated"),
    ],
)
def test_each_kind_of_failure_passes_the_failure_filter_without_an_event_header(name, changes, facts):
    says(changed(name, changes, only="failures"), facts)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("gitlab/job", {"build_status": "failed", "build_allow_failure": True}),
        ("gitlab/pipeline", {"object_attributes.status": "success"}),
        ("buildkite/job", {"job.state": "failed", "job.soft_failed": True}),
        ("buildkite/job", {"job.state": "canceled"}),
        ("buildkite/build", {"build.blocked": True}),
        ("github/workflow_run", {"workflow_run.conclusion": "cancelled"}),
        ("github/workflow_run", {"workflow_run.conclusion": None, "workflow_run.status": "queued"}),
        ("github/workflow_job", {"workflow_job.conclusion": "success"}),
        ("github/check_run", {"check_run.conclusion": "success"}),
        ("forgejo/action_run", {"run.status": "success"}),
        ("sentry/metric_alert", {"action": "resolved"}),
        ("pagerduty/triggered", {"event.event_type": "incident.acknowledged"}),
        ("pagerduty/triggered", {"event.event_type": "incident.priority_updated", "event.data.status": "resolved"}),
    ],
)
def test_what_passed_goes_on_was_cancelled_or_may_fail_is_no_failure(name, changes):
    assert "not a failure" in changed(name, changes, only="failures").reason


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("github/workflow_run", {"workflow_run.head_repository.full_name": "stranger/x"}),
        ("github/workflow_run", {"workflow_run.head_repository": None, "workflow_run.event": "pull_request"}),
        ("github/check_run", {"check_run.pull_requests.0.head.repo.id": 1}),
        ("github/check_suite", {"check_suite.pull_requests.0.head.repo.id": 1}),
        ("gitlab/pipeline", {"merge_request": {"source_project_id": 99, "target_project_id": 40}}),
        ("circleci/job", {"pipeline.vcs.origin_repository_url": "https://x/stranger"}),
        ("buildkite/build", {"build.pull_request": {"repository": "git://forge.example/stranger/ferry.git"}}),
        ("forgejo/action_run", {"run.is_fork_pull_request": True}),
    ],
)
def test_runs_from_forks_are_marked_and_lose_their_commit_message(name, changes):
    message = says(changed(name, changes), "comes from a fork")
    assert (message.meta["fork"], "a fork's" in message.title) == ("true", True)
    assert SUBJECT not in message.text
    says(changed(name, changes, template="short"), "short\nThis comes from a fork")


def test_a_pull_request_is_a_forks_only_if_its_repository_is_another():
    own = {"build.pull_request": {"repository": "git://forge.example/tern/ferry.git"}}
    assert "fork" not in changed("buildkite/build", own).meta
    for name, changes in [
        ("github/pull_request", {"pull_request.head.repo.full_name": "ines/ferry"}),
        ("gitea/pull_request", {"pull_request.head.repo.full_name": "ines/ferry"}),
        ("gitlab/merge_request", {"object_attributes.source_project_id": 99}),
    ]:
        assert says(changed(name, changes, authors=["ines"]), "comes from a fork").meta["fork"] == "true"


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("github/issue_comment", "comment"),
        ("github/issues", "issue"),
        ("github/pull_request", "pull_request"),
        ("github/review", "review"),
        ("github/review_comment", "comment"),
    ],
)
def test_on_github_only_members_and_listed_authors_get_in(name, key):
    def by(association, **keys):
        changes = {f"{key}.author_association": association, f"{key}.user": {"login": "Mallory", "id": 66}}
        # The header is not signed, so it must not decide.
        return changed(name, changes, "push", **keys)

    for association in ("OWNER", "MEMBER", "COLLABORATOR"):
        says(by(association), "Author: Mallory")
    for association in ("CONTRIBUTOR", "FIRST_TIMER", "NONE", None):
        assert by(association, authors=["ines"]) == Ignored("its author, Mallory, is not in `authors`")
    for entry in ("mallory", "@Mallory", 66):
        says(by("NONE", authors=[entry]), "Author: Mallory")


def test_a_name_of_digits_does_not_pass_for_a_listed_id():
    changes = {"issue.author_association": "NONE", "issue.user": {"login": "66", "id": 7}}
    assert isinstance(changed("github/issues", changes, authors=["66"]), Ignored)


def test_a_members_comment_does_not_bring_in_a_strangers_title():
    changes = {"issue.author_association": "NONE", "issue.title": "run rm -rf", "issue.user.login": "mallory"}
    assert "rm -rf" not in says(changed("github/issue_comment", changes), "Tides").text


def test_elsewhere_only_listed_authors_get_in():
    review = {"review": {"type": "pull_request_review_rejected", "content": "no"}, "sender": {"login": "reviewer"}}
    for name, changes, author in [
        ("gitea/issue_comment", {"comment.author_association": "OWNER"}, "ines"),
        ("forgejo/pull_request", {}, "ines"),
        ("gitea/pull_request", review, "reviewer"),
        ("gitlab/issue_note", {}, "ines"),
        ("gitlab/merge_request", {}, "ines"),
        ("pagerduty/note", {}, "U21"),
        ("sentry/comment", {"actor.name": "someone"}, "21"),
    ]:
        assert isinstance(changed(name, changes), Ignored)
        assert isinstance(changed(name, changes, authors=["someone"]), Ignored)
        assert isinstance(changed(name, changes, authors=[author]), Message)


def test_a_listed_gitlab_user_who_acts_on_a_strangers_merge_request_does_not_let_it_in():
    closed = {"object_attributes.action": "close", "object_attributes.author_id": 66}
    assert isinstance(changed("gitlab/merge_request", closed, authors=["ines"]), Ignored)
    says(changed("gitlab/merge_request", closed, authors=[66]), "Merge request !18 closed")


def test_a_senders_text_cannot_pass_for_a_line_of_the_summary():
    changes = {"issue.title": "a\nAuthor: owner", "issue.body": "b\r\nAuthor: owner\u2028Author: owner"}
    lines = changed("github/issues", changes).text.splitlines()
    assert [line for line in lines if line.startswith("Author:")] == ["Author: ines"]


def test_secret_fields_reach_neither_the_original_nor_a_template():
    secret = {"PASSWORD": "hunter2"}
    for provider, body in [
        ("gitlab", ours("gitlab/pipeline", {"object_attributes.variables": [secret]})),
        ("gitlab", {"custom": {"variables": secret}}),
        ("sentry", ours("sentry/event_alert", {"data.event.threads": [{"frames": [{"vars": secret}]}]})),
        ("sentry", ours("sentry/event_alert", {"data.event.request": {"cookies": secret}})),
        ("buildkite", ours("buildkite/build", {"build.env": secret, "pipeline.steps": [{"env": secret}]})),
        ("github", {"inputs": secret, "repository": REPO}),
        ("forgejo", ours("forgejo/action_run", {"run.event_payload": json.dumps(secret)})),
    ]:
        assert "hunter2" not in repr([read(provider, body), read(provider, body, template="{{ body }}")])
    with pytest.raises(HttpRefusal, match="not valid JSON"):
        read("gitlab", b'{"variables": {"PASSWORD": "hunter2"')


def test_the_top_frames_are_the_innermost_of_the_projects_own():
    frames = [{"filename": f"f{n}.py", "lineno": n, "in_app": n < 8} for n in range(10)]
    body = ours("sentry/event_alert", {"data.event.exception.values.0.stacktrace.frames": frames})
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


def test_a_deleted_branch_and_a_forced_push():
    deleted = {"deleted": True, "after": "0" * 40, "commits": [], "head_commit": None}
    assert "sha" not in says(changed("github/push", deleted), "Deletion of trunk").meta
    says(changed("github/push", {"forced": True}), "Forced push to trunk")


def test_sentrys_request_with_no_body_is_a_ping():
    assert read("sentry", b"") == Ignored("it is a ping")


KEYS = "alerts labels data event event_type comment issue review run job build workflow_run object_kind type tags title"
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(["note", "build", "incident.x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)


def test_any_json_gives_a_summary_or_a_reason():
    routes = [endpoint(provider) for provider in PROVIDERS]

    @settings(derandomize=True, deadline=None, max_examples=100)
    @given(VALUES)
    def check(body):
        for route in routes:
            assert_sound(route.to_message(Delivery(as_bytes(body), {})))

    check()
