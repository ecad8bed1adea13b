"""Each provider against our own bodies: what Claude gets, what is filtered, what is a repeat and what is one cause."""

import json

import pytest

from channelkit import Message
from channelkit_bridges.webhook.providers import Delivery
from channelkit_bridges.webhook.routes import Ignored
from tests.support.files import all_bytes
from tests.webhook import signing
from tests.webhook.our_bodies import AUTHORS, CASES, ours, provider_of
from tests.webhook.routes import ACCEPTED, DUPLICATE, IGNORED, PROVIDERS, as_bytes, endpoint, read
from tests.webhook.soundness import assert_survives_damage


def outcome(name, changes=None, **keys):
    provider = provider_of(name)
    return read(provider, ours(name, changes), CASES[name].header, authors=AUTHORS.get(provider, []), **keys)


def names_of(provider):
    return [name for name in CASES if provider_of(name) == provider]


def test_every_provider_has_a_body_of_ours():
    covered = {provider_of(name) for name, case in CASES.items() if case.lines}
    assert covered == set(PROVIDERS), "give each provider a body in tests/webhook/our_bodies.py"


@pytest.mark.parametrize("name", CASES)
def test_a_body_becomes_exactly_its_summary_and_attributes(name):
    case, message = CASES[name], outcome(name)
    if case.lines:
        assert (message.title, message.text.splitlines()) == (case.lines[0], case.lines)
        assert message.meta == {**case.meta, "route": "r"}
    else:
        assert message == Ignored("it is a ping")


@pytest.mark.parametrize("provider", [name for name in PROVIDERS if endpoint(name).provider.knows_failures])
def test_only_failures_passes_just_the_failures(provider):
    passed = [name for name in names_of(provider) if isinstance(outcome(name, only="failures"), Message)]
    assert passed == [name for name in names_of(provider) if CASES[name].failed]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_missing_null_and_mistyped_fields_are_never_an_error(provider):
    for name in names_of(provider):
        assert_survives_damage(provider, as_bytes(ours(name)), AUTHORS.get(provider, []), rounds=25)


async def test_every_body_needs_its_signature_and_reaches_a_session_once(rig, routes):
    # Each body has a route of its own, so that none is folded into another's incident.
    names = {name: name.replace("/", "-") for name in CASES}
    keys = {
        provider: {"provider": provider, "digest": False, "authors": AUTHORS.get(provider, [])}
        for provider in PROVIDERS
    }
    await routes.start(**{route: keys[provider_of(name)] for name, route in names.items()})
    host = await rig.session("webhook")
    for name, case in CASES.items():
        route = names[name]
        assert (await routes.post(route, case.body, case.header, secret=signing.OTHER_SECRET))[0] == 401, name
        answers = [await routes.post(route, case.body, case.header, delivery=name) for _ in range(2)]
        assert answers == ([ACCEPTED, DUPLICATE] if case.lines else [IGNORED, IGNORED]), name
        if case.lines and "resolved" not in name:
            event = await host.next_event()
            assert event.content.splitlines() == case.lines
            assert event.meta.items() >= {**case.meta, "route": route}.items(), name


async def test_inbox_has_the_original_less_its_secret_fields(rig, routes):
    await routes.start()
    host = await rig.session("webhook")

    async def original(name, body):
        assert await routes.post(provider_of(name), body) == ACCEPTED
        answer = await host.call("inbox", event_id=(await host.next_event()).event_id)
        return answer.text.partition("Original body (untrusted):\n")[2]

    spaced = json.dumps(ours("github/workflow_run"), indent=3)
    assert await original("github/workflow_run", spaced.encode()) == spaced
    for name, path in [
        ("gitlab/pipeline", "object_attributes.variables"),
        ("sentry/event_alert", "data.event.exception.values.0.stacktrace.frames.1.vars"),
    ]:
        assert json.loads(await original(name, ours(name, {path: {"pin": "hunter2"}}))) == ours(name)
    on_disk = all_bytes(rig.home)
    assert (b"context_line" in on_disk, b"hunter2" in on_disk) == (True, False)


@pytest.mark.parametrize(
    ("name", "changes", "same_id", "is_repeat"),
    [
        *((name, {"extra": 1}, True, True) for name in ("github/push", "gitea/push", "forgejo/push", "gitlab/push")),
        *((name, {"extra": 1}, True, True) for name in ("pagerduty/triggered", "standard/event")),
        *((name, {"extra": 1}, True, False) for name in ("sentry/issue", "buildkite/build", "hmac/event")),
        ("circleci/job", {"extra": 1}, False, True),
        ("circleci/job", {"id": "c3"}, True, False),
        ("cloudevents/event", {"data.status": "gone"}, False, True),
        ("cloudevents/event", {"source": "/quay"}, True, False),
    ],
)
def test_what_makes_a_changed_body_a_repeat(name, changes, same_id, is_repeat):
    def keys(body, delivery):
        raw = as_bytes(body)
        headers = signing.headers(provider_of(name), raw, CASES[name].header, delivery=delivery)
        return set(endpoint(provider_of(name)).to_message(Delivery(raw, headers)).dedupe_keys)

    assert bool(keys(ours(name), "d1") & keys(ours(name, changes), "d1" if same_id else "d2")) == is_repeat


@pytest.mark.parametrize(
    ("name", "later", "another"),
    [
        (
            "github/workflow_run",
            {"workflow_run.id": 700, "workflow_run.head_sha": "f" * 40, "workflow_run.conclusion": "success"},
            {"workflow_run.head_branch": "fares"},
        ),
        ("github/workflow_job", {"workflow_job.conclusion": "success"}, {"workflow_job.name": "x86"}),
        ("forgejo/action_run", {"run.id": 700, "run.status": "success"}, {"run.workflow_id": "weekly.yml"}),
        ("gitlab/pipeline", {"object_attributes.status": "success"}, {"project.id": 41}),
        ("alertmanager/firing", {"alerts.0.status": "resolved"}, {"groupKey": "open sea"}),
        ("grafana/firing", {"alerts.0.status": "resolved"}, {"groupKey": "open sea"}),
        ("sentry/issue", {"action": "resolved"}, {"data.issue.id": "78"}),
        ("sentry/metric_alert", {"action": "resolved"}, {"data.metric_alert.id": 9}),
        ("pagerduty/triggered", {"event.event_type": "incident.resolved"}, {"event.data.id": "Q6"}),
        ("buildkite/build", {"build.number": 700, "build.state": "passed"}, {"pipeline.slug": "tug"}),
        ("circleci/job", {"job.number": 701, "job.status": "success"}, {"job.name": "x86"}),
    ],
)
def test_an_overview_folds_later_news_of_one_thing_and_keeps_another_apart(name, later, another):
    first, same, other = (outcome(name, changes).cause for changes in (None, later, another))
    assert first == same != other
    assert first and other


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *((name, None) for name in ("github/push", "github/issue_comment", "gitlab/issue")),
        ("sentry/issue", {"action": "assigned"}),
        ("pagerduty/triggered", {"event.event_type": "incident.acknowledged"}),
    ],
)
def test_what_does_not_replace_earlier_news_has_no_cause(name, changes):
    assert outcome(name, changes).cause == ""
