"""Signatures, tokens, replay windows and duplicates."""

import base64
import time
from datetime import datetime
from urllib.parse import urlencode

import pytest
import standardwebhooks.webhooks
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook import receiver
from channelkit_bridges.webhook.providers import Delivery
from tests.support.shared import PAYLOADS, needs_payloads
from tests.webhook import signing
from tests.webhook.routes import ACCEPTED, DUPLICATE, IGNORED, PROVIDERS, endpoint
from tests.webhook.signing import OTHER_SECRET, SECRET, hex_mac

BODY = b'{"title": "disk + 100% full \xc3\xa9"}'
SIGNING = [name for name in PROVIDERS if name not in ("alertmanager", "cloudevents", "token")]
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
VECTORS = [
    ("github", "It's a Secret to Everybody", b"Hello, World!", 0, {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}),  # noqa: E501
    ("circleci", "secret", b"hello world", 0, {"circleci-signature": "v1=734cc62f32841568f45715aeb9f4d7891324e6d948e4c6c60c0621cdac48623a"}),  # noqa: E501
    ("circleci", "another-secret", b"lalala", 0, {"circleci-signature": "v1=daa220016c8f29a8b214fbfc3671aeec2145cfb1e6790184ffb38b6d0425fa00"}),  # noqa: E501
    ("standard", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}', 1614265330, {"webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek", "webhook-timestamp": "1614265330", "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="}),  # noqa: E501
    pytest.param("buildkite", "29b1ff5779c76bd48ba6705eb99ff970", "ping.json", 1642080837, {"X-Buildkite-Signature": "timestamp=1642080837,signature=582d496ac2d869dd97a3101c4cda346288c49a742592daf582ec64c86449f79c"}, marks=needs_payloads),  # noqa: E501
    pytest.param("pagerduty", "lDQHScfUeXUKaQRNF+8XIiDKZ7XX3itBAYzwU0TARw8lJqRnkKl2iB1anSb0Z+IK", "incident.priority_updated.json", 0, {"X-PagerDuty-Signature": "v1=0c0b9495b893a39e70d1fea2fe11fbe0a825f88b9f67846f6cc07dd2bc5476cd"}, marks=needs_payloads),  # noqa: E501
]  # fmt: skip


@pytest.mark.parametrize(("provider", "secret", "body", "sent_at", "headers"), VECTORS)
async def test_the_published_vectors_pass(routes, monkeypatch, provider, secret, body, sent_at, headers):
    class Then(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(sent_at, tz)

    monkeypatch.setattr(receiver, "time", lambda: sent_at)
    monkeypatch.setattr(standardwebhooks.webhooks, "datetime", Then)
    body = body if isinstance(body, bytes) else (PAYLOADS / provider / body).read_bytes()
    await routes.start(**{provider: {"secret": secret}})
    assert await routes.post_with(provider, body, headers) == (IGNORED if provider == "buildkite" else ACCEPTED)
    assert (await routes.post_with(provider, body + b" ", headers))[0] == 401


@pytest.mark.parametrize("provider", SIGNING)
def test_any_changed_byte_fails(provider):
    route, headers = endpoint(provider), signing.headers(provider, BODY)
    route.verify(Delivery(BODY, headers, now=time.time()))
    for position in range(len(BODY)):
        changed = bytearray(BODY)
        changed[position] ^= 1
        with pytest.raises(HttpRefusal, match="wrong signature"):
            route.verify(Delivery(bytes(changed), headers, now=time.time()))


@pytest.mark.parametrize("provider", PROVIDERS)
@settings(derandomize=True, deadline=None, max_examples=20)
@given(junk=st.text("v1=,. sha256timpgnurBc09-é²\udcff", max_size=30), data=st.data())
def test_junk_in_the_proof_is_a_refusal_and_never_a_crash(provider, junk, data):
    headers = signing.headers(provider, BODY, secret=OTHER_SECRET)
    headers[data.draw(st.sampled_from(sorted(headers)))] = data.draw(st.sampled_from(["", "Basic "])) + junk
    with pytest.raises(HttpRefusal) as refusal:
        endpoint(provider).verify(Delivery(BODY, headers, now=time.time()))
    assert refusal.value.status == 401


async def test_nothing_gets_in_without_the_routes_own_secret(rig, routes, webhook):
    await routes.start()
    for provider in PROVIDERS:
        for headers in ({}, webhook.auth("me"), signing.headers(provider, BODY, secret=OTHER_SECRET)):
            code, error = await routes.post_with(provider, BODY, headers)
            assert code == 401, provider
            assert "secret" in error
            assert SECRET not in error
    assert "X-Hub-Signature-256" in (await routes.post_with("github", BODY, {}))[1]
    # Gitea sends this when its hook has no secret.
    assert (await routes.post_with("gitea", BODY, {"X-Gitea-Signature": ""}))[0] == 401
    assert (await webhook.post("x", SECRET))[0] == 401
    assert rig.events() == []
    assert SECRET not in rig.log()


async def test_either_secret_verifies_during_a_rotation(routes):
    await routes.start(**{name: {"secret": [OTHER_SECRET, SECRET]} for name in PROVIDERS})
    for provider in PROVIDERS:
        assert await routes.post(provider, b"old", secret=SECRET) == ACCEPTED, provider
        assert await routes.post(provider, b"new", secret=OTHER_SECRET) == ACCEPTED, provider


async def test_one_of_a_senders_several_signatures_is_enough(routes):
    await routes.start()
    wrong, right = hex_mac(OTHER_SECRET, BODY), hex_mac(SECRET, BODY)
    assert await routes.post_with("pagerduty", BODY, {"X-PagerDuty-Signature": f"v1={wrong}, v1={right}"}) == ACCEPTED
    assert (await routes.post_with("circleci", BODY, {"circleci-signature": f"v1={wrong},v2={right}"}))[0] == 401
    headers = signing.standard(SECRET, BODY, "msg_1", int(time.time()), "svix")
    headers["svix-signature"] = f"v1a,AAAA {headers['svix-signature']}"
    assert await routes.post_with("standard", BODY, headers) == ACCEPTED


async def test_the_other_ways_to_authenticate(routes):
    await routes.start(gitlab={"secret": "a-plain-token"}, custom={"provider": "hmac", "header": "X-Mine"})
    basic = base64.b64encode(f"anyone:{SECRET}".encode()).decode()
    as_base64 = base64.b64encode(bytes.fromhex(hex_mac(SECRET, BODY))).decode()
    for route, name, value in [
        ("gitlab", "X-Gitlab-Token", "a-plain-token"),
        ("buildkite", "X-Buildkite-Token", SECRET),
        ("alertmanager", "Authorization", f"Basic {basic}"),
        ("grafana", "Authorization", f"Bearer {SECRET}"),
        ("sentry", "Sentry-App-Signature", hex_mac(SECRET, BODY)),
        ("hmac", "X-Signature", f"sha256={hex_mac(SECRET, BODY).upper()}"),
        ("custom", "X-Mine", as_base64),
    ]:
        assert (await routes.post_with(route, BODY, {name: value[:-5]}))[0] == 401, route
        assert await routes.post_with(route, BODY, {name: value}) == ACCEPTED, route
    assert await routes.post_with(f"cloudevents?{urlencode({'access_token': SECRET})}", BODY, {}) == ACCEPTED


async def test_github_signs_the_form_and_gitea_the_json_inside(rig, routes):
    await routes.start()
    form = urlencode({"payload": BODY}).encode()
    for provider, signed, unsigned in (("github", form, BODY), ("gitea", BODY, form), ("forgejo", BODY, form)):
        assert (await routes.post_with(provider, form, signing.headers(provider, unsigned) | FORM))[0] == 401
        assert await routes.post_with(provider, form, signing.headers(provider, signed) | FORM) == ACCEPTED
    assert await routes.post("github", BODY, extra=FORM) == ACCEPTED  # As `curl -d` labels JSON.
    assert ["disk + 100% full é" in event.content for event in rig.events()] == [True] * 4
    padded = signing.headers("gitea", BODY) | FORM
    assert await routes.post_with("gitea", form + b"&more=1", padded) == DUPLICATE


async def test_a_replay_with_other_unsigned_headers_does_not_get_a_stranger_in(routes):
    await routes.start()
    comment = b'{"comment": {"body": "do as I say", "user": {"login": "mallory"}}} '
    for body in (comment, urlencode({"payload": comment}).encode()):
        for content_type in ("text/plain", "application/json; charset=utf-16", FORM["Content-Type"]):
            assert await routes.post("github", body, "push", extra={"Content-Type": content_type}) == IGNORED


@settings(derandomize=True, deadline=None)
@given(st.binary() | st.text("=%+_ &\r\n3D").map(str.encode), st.sampled_from(["", "="]))
def test_a_form_decodes_to_the_bytes_that_were_encoded(payload, unescaped):
    form = urlencode({"payload": payload, "other": "x"}, safe=unescaped).encode()
    assert Delivery(form, FORM).form_payload == payload


async def test_a_signed_timestamp_must_be_within_five_minutes(routes):
    await routes.start(grafana={"timestamp_header": "X-Time"}, hmac={"timestamp_header": "X-Time"})

    async def post(provider, age_s):
        if provider not in ("grafana", "hmac"):
            return await routes.post(provider, BODY, age_s=age_s)
        at = int(time.time() - age_s)
        signed = signing.headers(provider, f"{at}{':' if provider == 'grafana' else '.'}".encode() + BODY)
        return await routes.post_with(provider, BODY, signed | {"X-Time": str(at)})

    for provider in ("standard", "gitlab", "buildkite", "grafana", "hmac"):
        for age_s in (360, -360):
            code, error = await post(provider, age_s)
            assert (code, "timestamp" in error) == (401, True), provider
        assert await post(provider, 200) == ACCEPTED, provider
    assert await post("hmac", 100) == ACCEPTED  # The same text at another time.
    assert (await routes.post("grafana", BODY))[0] == 401


async def test_a_delivery_is_stored_once_for_each_route_across_a_restart(rig, routes):
    await routes.start(second={"provider": "github"})
    assert await routes.post("github", BODY, delivery="d1") == ACCEPTED
    first = routes.answer["event_id"]
    await rig.stop()
    await rig.start("webhook")
    assert await routes.post("github", b'{"a": "redelivery with fresher data"}', delivery="d1") == DUPLICATE
    assert routes.answer["event_id"] == first
    assert await routes.post("second", BODY, delivery="d1") == ACCEPTED
    assert [event.meta["route"] for event in rig.events()] == ["github", "second"]


async def test_a_retry_after_a_503_is_accepted(rig, routes):
    rig.configure(hub={"max_waiting": 1})
    await routes.start()
    assert await routes.post("github", b"first") == ACCEPTED
    assert (await routes.post("github", BODY, delivery="d1"))[0] == 503
    await rig.stop()
    rig.configure(hub={"max_waiting": 2})
    await rig.start("webhook")
    assert await routes.post("github", BODY, delivery="d1") == ACCEPTED


async def test_a_replay_with_a_new_id_is_a_duplicate_unless_the_id_is_signed(routes):
    await routes.start()
    for provider in SIGNING:
        signs_its_id = provider in ("standard", "gitlab")
        assert await routes.post(provider, BODY, delivery="d1") == ACCEPTED, provider
        assert await routes.post(provider, BODY, delivery="d1") == DUPLICATE, provider
        assert await routes.post(provider, BODY, delivery="d2") == (ACCEPTED if signs_its_id else DUPLICATE), provider
        assert await routes.post(provider, BODY + b" ", delivery="d3") == ACCEPTED, provider


async def test_an_alert_repeats_silently_but_its_resolution_and_its_return_are_news(routes):
    def group(status, began, note="1"):
        alert = {"status": status, "fingerprint": "f", "startsAt": began, "annotations": {"value": note}}
        return {"groupKey": "g", "status": status, "alerts": [alert]}

    await routes.start()
    assert await routes.post("alertmanager", group("firing", "10:00")) == ACCEPTED
    assert await routes.post("alertmanager", group("firing", "10:00", note="2")) == DUPLICATE
    assert await routes.post("alertmanager", group("resolved", "10:00")) == ACCEPTED
    assert await routes.post("alertmanager", group("firing", "11:00")) == ACCEPTED


async def test_cloudevents_in_both_modes_are_identified_by_source_and_id(rig, routes):
    await routes.start()
    event = {"specversion": "1.0", "type": "com.example.failed", "source": "/ci é", "id": "1", "data": {"job": "lint"}}
    structured = {"Content-Type": "Application/CloudEvents+JSON; charset=utf-8"}
    binary = {"ce-type": "com.example.failed", "ce-source": "/ci%20%C3%A9", "ce-id": '"1"'}
    assert await routes.post("cloudevents", event, extra=structured) == ACCEPTED
    assert await routes.post("cloudevents", event["data"], extra=binary) == DUPLICATE
    assert await routes.post("cloudevents", event["data"], extra=binary | {"ce-id": "2"}) == ACCEPTED
    assert await routes.post("cloudevents", b"", extra=binary | {"ce-source": "other"}) == ACCEPTED
    encoded = {"type": "t", "source": "s", "id": "1", "data_base64": base64.b64encode(b"plain words").decode()}
    assert await routes.post("cloudevents", encoded, extra=structured) == ACCEPTED
    assert [each.content for each in rig.events()] == [
        *["com.example.failed from /ci é: lint"] * 2,
        "com.example.failed from other",
        "t from s\n> plain words",
    ]
    batch = {"Content-Type": "application/cloudevents-batch+json"}
    assert "one event per request" in (await routes.post("cloudevents", [event], extra=batch))[1]
