"""Every service with a notion of recovery reports to the same model, and so can another package's provider."""

import json
import random

import pytest

from channelkit import Message
from channelkit_bridges.nats.envelope import Envelope, read
from channelkit_bridges.nats.settings import NatsSettings
from channelkit_bridges.webhook.providers import Delivery, Provider, Summary
from channelkit_bridges.webhook.routes import Ignored
from tests.support.alerts import at, firing, resolved, run
from tests.webhook.routes import endpoint

REPOSITORY = {"repository": {"full_name": "acme/api", "default_branch": "main"}}
HEAD = {"head_branch": "main"}


def either(is_failing, bad, good):
    return bad if is_failing else good


def job(n, bad):
    return {
        "workflow_job": {"id": n, "run_id": n, "name": "arm", "conclusion": either(bad, "failure", "success"), **HEAD}
    }


def check(n, bad):
    suite = {"id": n, **HEAD}
    return {
        "check_run": {
            "id": 9 - n,
            "name": "lint",
            "conclusion": either(bad, "failure", "success"),
            "check_suite": suite,
        }
    }


def status(n, bad):
    commit = {"commit": {"committer": {"date": at(n)}}}
    return {
        "id": 9 - n,
        "context": "ci",
        "state": either(bad, "error", "success"),
        "commit": commit,
        "branches": [{"name": "main"}],
    }


def deployment(n, bad):
    return {
        "deployment": {"id": n, "ref": "main"},
        "deployment_status": {"state": either(bad, "failure", "success"), "environment": "prod"},
    }


def pages(n, bad):
    return {"id": n, "build": {"status": either(bad, "errored", "built"), "commit": str(n)}}


def forgejo(n, bad):
    return {"run": {"id": n, "workflow_id": "ci.yml", "status": either(bad, "failure", "success"), "prettyref": "main"}}


def pipeline(n, bad):
    return {
        "object_kind": "pipeline",
        "object_attributes": {"id": n, "status": either(bad, "failed", "success"), "ref": "main"},
    }


def gitlab_job(n, bad):
    return {"object_kind": "build", "pipeline_id": n, "build_status": either(bad, "failed", "success"), "ref": "main"}


def gitlab_deployment(n, bad):
    return {"object_kind": "deployment", "deployment_id": n, "status": either(bad, "failed", "success"), "ref": "main"}


def buildkite(n, bad):
    return {
        "event": "build.finished",
        "build": {"number": n, "state": either(bad, "failed", "passed"), "branch": "main"},
    }


def circleci(n, bad):
    workflow = {"name": "ci", "status": either(bad, "failed", "success")}
    return {"id": str(n), "workflow": workflow, "pipeline": {"number": n, "vcs": {"branch": "main"}}}


def pagerduty(n, bad):
    kind = either(bad, "incident.triggered", "incident.resolved")
    return {"event": {"event_type": kind, "occurred_at": at(n), "data": {"id": "Q1", "title": "Down"}}}


def sentry_issue(n, bad):
    return {"action": either(bad, "unresolved", "resolved"), "data": {"issue": {"id": "5", "count": str(n)}}}


def sentry_error(n, bad):
    return {"data": {"event": {"event_id": str(n), "issue_id": "5"}}} if bad else sentry_issue(n, bad)


def sentry_metric(n, bad):
    return {"action": either(bad, "critical", "resolved"), "data": {"metric_alert": {"id": n, "alert_rule": {"id": 7}}}}


def monitor(n, bad):
    return either(bad, firing, resolved)(began=n)


def workflow(n, bad):
    return run(n, either(bad, "failure", "success"))


SOURCES = [
    *(("github", each) for each in (workflow, job, check, status, deployment, pages)),
    *(("gitlab", each) for each in (pipeline, gitlab_job, gitlab_deployment)),
    *(("sentry", each) for each in (sentry_issue, sentry_error, sentry_metric)),
    *(("gitea", workflow), ("forgejo", forgejo), ("buildkite", buildkite), ("circleci", circleci)),
    *(("pagerduty", pagerduty), ("alertmanager", monitor), ("grafana", monitor)),
]


async def deliver(chat, route, body, number=0, *, now=100, through_the_edge=False):
    outcome = route.to_message(Delivery(json.dumps(body).encode(), {"Sentry-Hook-Timestamp": str(number)}, now=now))
    message = outcome.for_its_incident if isinstance(outcome, Ignored) else outcome
    if message and through_the_edge:
        envelope = Envelope.of(message)
        message = read(envelope.subject, envelope.data, chat.core.now(), NatsSettings())
    if message:
        await chat.core.receive(message)
    return chat.core.status()["open_incidents"]


@pytest.fixture
def chat(chat):
    chat.trusted_senders = lambda: ["route:r"]
    return chat


@pytest.mark.parametrize("through_the_edge", [False, True])
async def test_only_later_good_news_resolves(chat, through_the_edge):
    for provider, body_of in SOURCES:
        for only in ("all", "failures"):
            route = endpoint(provider, only=only)
            route._name = name = f"{provider}-{body_of.__name__}-{only}"
            chat.trusted_senders = lambda name=name: [f"route:{name}"]
            open_after = [
                await deliver(chat, route, REPOSITORY | body_of(n, bad), n, through_the_edge=through_the_edge)
                for n, bad in ((2, True), (1, False), (3, False), (4, True), (5, False))
            ]
            assert open_after == [1, 1, 0, 1, 0], name


async def test_a_retried_pipeline_and_a_legacy_grafana_rule_recover(chat):
    retried = [pipeline(1, bad) | {"builds": [{"id": n}]} for n, bad in enumerate((True, True, False))]
    assert [await deliver(chat, endpoint("gitlab"), each) for each in retried] == [1, 1, 0]
    assert [each.outcome for each in chat.core.events()] == [None, "superseded", "superseded"]
    legacy = [{"ruleName": "Slow", "ruleId": 1, "state": each} for each in ("alerting", "no_data", "paused", "ok")]
    assert [await deliver(chat, endpoint("grafana"), each) for each in legacy] == [1, 1, 1, 0]


async def test_a_sentry_issue_that_is_reopened_twice_with_one_body_is_open(chat):
    words = [(1, True), (2, False), (3, True)]
    assert [await deliver(chat, endpoint("sentry"), sentry_issue(0, bad), n) for n, bad in words] == [1, 0, 1]


async def test_sentrys_unsigned_time_cannot_put_a_recovery_in_the_future(chat):
    route = endpoint("sentry")
    assert await deliver(chat, route, sentry_issue(1, True), 1) == 1
    assert await deliver(chat, route, sentry_issue(2, False), "9e18", now=100.5) == 0
    assert await deliver(chat, route, sentry_issue(3, True), 100, now=100.9) == 1


def changed(body, **fields):
    """Returns a body with more fields in its last value, which is the run."""
    *_, key = body
    return body | {key: body[key] | fields}


def actions_suite(n, bad):
    conclusion = either(bad, "failure", "success")
    return {"check_suite": {"id": n, "conclusion": conclusion, "app": {"slug": "github-actions"}, **HEAD}}


def actions_check(n, bad):
    return changed(check(n, bad), app={"slug": "github-actions"})


def job_of_the_same_attempt(n, bad):
    return changed(job(n, bad), run_id=1)


def job_that_may_be_a_forks(n, bad):
    return job(n, bad) | {"repository": {"full_name": "acme/api", "forks_count": 1}}


def child_pipeline(n, bad):
    return changed(pipeline(n, bad), source="parent_pipeline")


def job_of_a_child_pipeline(n, bad):
    return gitlab_job(n, bad) | {"source_pipeline": {"pipeline_id": 1}}


def shard(n, bad, build=7):
    fields = {"name": "tests", "state": either(bad, "failed", "passed"), "parallel_group_index": n - 1}
    return buildkite(build, bad) | {"event": "job.finished", "job": fields | {"finished_at": at(n)}}


def step_with_no_key(n, bad):
    return changed(shard(n, bad), parallel_group_index=None, created_at=at(n))


def retried_job_of_a_matrix(n, bad):
    return changed(step_with_no_key(n, bad), step_key="tests", matrix={"python": f"3.1{n}"}, retries_count=n - 1)


def check_of_another_app(n, bad):
    return changed(check(n, bad), app={"id": n})


NAMESAKES = [
    *(("github", each) for each in (actions_suite, actions_check, job_of_the_same_attempt, job_that_may_be_a_forks)),
    *(("github", check_of_another_app), ("gitlab", child_pipeline), ("gitlab", job_of_a_child_pipeline)),
    *(("buildkite", each) for each in (shard, step_with_no_key, retried_job_of_a_matrix)),
]


@pytest.mark.parametrize(("provider", "body_of"), NAMESAKES)
@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
async def test_a_pass_of_something_else_with_the_same_name_hides_no_failure(chat, provider, body_of, order):
    for n in order:
        await deliver(chat, endpoint(provider, only="failures"), REPOSITORY | body_of(n, bad=n == 1))
    assert [each.outcome for each in chat.core.events()] == [None]


async def test_a_build_recovers_once_each_shard_that_failed_has_passed(chat):
    bodies = [shard(1, True), shard(2, True), shard(1, False, build=8), shard(2, False, build=8)]
    assert [await deliver(chat, endpoint("buildkite"), each) for each in bodies] == [1, 1, 1, 0]


async def test_a_buildkite_job_or_build_recovers_when_it_is_retried(chat):
    builds = [changed(buildkite(7, bad), finished_at=at(n)) for n, bad in enumerate((True, False))]
    jobs = [step_with_no_key(1, True), changed(step_with_no_key(2, False), retries_count=1)]
    assert [await deliver(chat, endpoint("buildkite"), each) for each in builds + jobs] == [1, 0, 1, 0]


def of_commit(n, bad, minute, *, head):
    """Returns a status of the commit that was made in minute `n`, set while the commit `head` led the branch."""
    branches = [{"name": "main", "commit": {"sha": f"{head:040}"}}]
    return status(n, bad) | {"id": minute, "sha": f"{n:040}", "updated_at": at(minute), "branches": branches}


def of_the_head(n, bad, minute):
    return of_commit(n, bad, minute, head=n)


async def test_the_status_of_a_newer_commit_counts_although_it_was_made_before_the_last_pass(chat):
    bodies = [of_the_head(2, False, 10), of_commit(1, True, 11, head=6), of_commit(5, True, 12, head=6)]
    bodies.append(of_the_head(6, False, 30))
    assert [await deliver(chat, endpoint("github"), each) for each in bodies] == [0, 0, 1, 0]


@pytest.mark.parametrize("through_the_edge", [False, True])
async def test_a_reset_to_an_older_commit_that_passes_resolves_a_status(chat, through_the_edge):
    bodies = [status(4, True), of_the_head(5, True, 10), of_the_head(1, False, 20)]
    route = endpoint("github")
    assert [await deliver(chat, route, each, through_the_edge=through_the_edge) for each in bodies] == [1, 1, 0]


async def test_a_status_of_a_commit_on_several_branches_is_about_the_default_one(chat):
    cut_from_main = {"name": "a-feature", "commit": {"sha": "2" * 40}}
    failure = of_the_head(1, True, 10)
    failure["branches"].insert(0, cut_from_main)
    bodies = [failure, of_the_head(2, False, 20) | {"branches": [cut_from_main]}, of_the_head(3, False, 30)]
    assert [await deliver(chat, endpoint("github"), REPOSITORY | each) for each in bodies] == [1, 1, 0]


async def test_the_status_of_a_branchs_head_counts_although_its_commit_is_older(chat):
    bodies = [of_the_head(2, False, 10), of_the_head(1, True, 20), status(2, False), of_the_head(3, False, 30)]
    assert [await deliver(chat, endpoint("github"), each) for each in bodies] == [0, 1, 1, 0]


@pytest.mark.parametrize("head_fails", [True, False])
async def test_after_a_reset_a_late_status_of_the_abandoned_commit_changes_nothing(chat, head_fails):
    bodies = [of_the_head(1, head_fails, 20), of_the_head(5, not head_fails, 10)]
    assert [await deliver(chat, endpoint("github"), each) for each in bodies] == [head_fails] * 2


@pytest.mark.parametrize("head_fails", [True, False])
@pytest.mark.parametrize("head_arrives_first", [True, False])
async def test_an_ancestor_with_a_later_date_does_not_overrule_the_head(chat, head_fails, head_arrives_first):
    bodies = [of_the_head(1, head_fails, 10), of_commit(5, not head_fails, 11, head=1)]
    for each in bodies if head_arrives_first else reversed(bodies):
        open_incidents = await deliver(chat, endpoint("github"), each)
    assert open_incidents == head_fails


async def test_while_the_head_has_no_status_a_late_pass_ends_no_later_failure(chat):
    abandoned = of_the_head(5, False, 10)
    bodies = [of_commit(2, True, 30, head=3), of_the_head(1, True, 20), abandoned, of_the_head(3, False, 40)]
    assert [await deliver(chat, endpoint("github"), each) for each in bodies] == [1, 1, 1, 0]


@pytest.mark.parametrize("child_fails", [True, False])
async def test_commits_that_were_rebased_together_are_ordered_by_their_author_dates(chat, child_fails):
    child = of_commit(2, child_fails, 10, head=3)
    parent = of_commit(1, not child_fails, 11, head=3)
    for written, body in enumerate((parent, child)):
        body["commit"] = {"commit": {"committer": {"date": at(9)}, "author": {"date": at(written)}}}
    assert [await deliver(chat, endpoint("github"), each) for each in (child, parent)] == [child_fails] * 2


@pytest.mark.parametrize("seed", range(25))
async def test_the_last_status_of_the_head_decides_in_whatever_order_they_arrive(chat, seed):
    """The branch gets pushes and resets, and its commits' dates are in no order. Any of them may get a status."""
    dice = random.Random(seed)
    first, *unpushed = dice.sample(range(12), 12)
    branch = [first]
    bodies = []

    def set_status(commit):
        bodies.append(of_commit(commit, dice.random() < 0.5, 20 + len(bodies), head=branch[-1]))

    for commit in unpushed:
        if dice.random() < 0.3:
            del branch[dice.randint(1, len(branch)) :]
        else:
            branch.append(commit)
        set_status(dice.choice([branch[-1], dice.choice(branch)]))
    del branch[dice.randint(1, len(branch)) :]
    set_status(branch[-1])
    head_fails = bodies[-1]["state"] == "error"
    for commit in branch[:-1]:
        set_status(commit)

    bodies += dice.sample(bodies, 4)
    dice.shuffle(bodies)
    open_incidents = [await deliver(chat, endpoint("github"), each) for each in bodies]
    assert open_incidents[-1] == head_fails


async def test_a_status_that_passes_after_the_head_has_moved_on_resolves_it(chat):
    run_again = of_commit(7, False, 40, head=8)
    bodies = [of_the_head(1, True, 10), of_commit(5, False, 20, head=7), of_the_head(7, True, 30), run_again]
    assert [await deliver(chat, endpoint("github"), each) for each in bodies] == [1, 0, 1, 0]


async def test_a_late_copy_of_an_earlier_heads_status_changes_nothing(chat):
    bodies = [of_the_head(2, True, 20), of_the_head(1, False, 10), status(1, True)]
    assert [await deliver(chat, endpoint("github"), each) for each in bodies] == [1, 1, 1]
    assert [each.outcome for each in chat.core.events()].count(None) == 2  # The failure, and the pass as an event.


class Acme(Provider):
    """It uses only what version 0.2 offered."""

    def summarise(self, delivery, body):
        state = body.line("state")
        return Summary(f"Job nightly: {state}", failed=state == "failed", cause="nightly")


@pytest.mark.parametrize("only", ["all", "failures"])
async def test_a_provider_that_gives_only_a_cause(chat, only):
    route = endpoint("github", only=only)
    route.provider = Acme(route.provider.route)
    words = ("failed", "running", "not ok", "passed")
    assert [await deliver(chat, route, {"state": each}) for each in words] == [1, 1, 1, 0]


async def test_an_envelope_cannot_choose_whom_an_alert_wakes():
    envelope = Envelope.of(Message("down", "route:r", escalate_to=("chat:2",), repeats="deliver"))
    settings = NatsSettings.model_validate({"routes": {"r": {"escalate_to": ["chat:3"]}}})
    message = read(envelope.subject, envelope.data, 0, settings)
    assert (message.escalate_to, message.repeats) == (("chat:3",), "fold")


def test_a_status_is_about_the_branch_that_its_commit_leads():
    failure = of_the_head(1, True, 10)
    failure["branches"].insert(0, {"name": "feature", "commit": {"sha": "2" * 40}})
    for repository in ({}, REPOSITORY):
        message = endpoint("github").to_message(Delivery(json.dumps(repository | failure).encode(), {}))
        assert message.title.startswith("Status ci: error on main")


def in_repository(provider, name, body):
    """Adds the name and the ID of a repository to a body, as that provider's service does."""
    if provider == "gitlab":
        return body | {"project": {"id": 7, "path_with_namespace": name}}
    repository = {"repository": {"id": 7, "full_name": name}}
    if provider == "forgejo":
        return {"run": body["run"] | repository}
    return {"workflow_run": body["workflow_run"] | {"head_repository": {"full_name": name}}} | repository


@pytest.mark.parametrize("through_the_edge", [False, True])
@pytest.mark.parametrize(
    ("provider", "body_of"), [("github", workflow), ("gitea", workflow), ("gitlab", pipeline), ("forgejo", forgejo)]
)
async def test_a_renamed_repository_keeps_its_incident_and_its_checkout(
    rig, chat, open_in, provider, body_of, through_the_edge
):
    async def post(name, number, bad):
        body = in_repository(provider, name, body_of(number, bad))
        return await deliver(chat, endpoint(provider), body, through_the_edge=through_the_edge)

    web, api = await open_in("web", "git@host:acme/web"), await open_in("api", "git@host:acme/api")
    assert await post("acme/api", 1, True) == 1
    await api.next_event()
    assert await post("acme/service", 2, False) == 0
    assert ((await api.next_event()).meta["repo"], web.events) == ("acme/service", [])
    assert "acme/api has been renamed to acme/service" in (await rig.cli("status")).out
