"""The summary of a body whose layout no provider knows, judged by what a phone shows first."""
# ruff: noqa: E501  (one row per body)

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit.delivery.titles import LONGEST_TITLE
from channelkit.notices.alerts import LONGEST_TEXT
from tests.support.shared import OTHER_PAYLOADS, needs_other_payloads
from tests.webhook.routes import read, says
from tests.webhook.soundness import assert_sound

UUID = "6f2ad239-fce7-4b54-81fe-873d4fcf5c78"
NOISE = {
    "id": UUID,
    "site_id": 7_000_001,
    "created_at": "2026-03-01T10:00:00Z",
    "timestamp": 1_772_359_200,
    "avatar_url": "https://cdn.example/ines.png",
    "color": "#ff0000",
    "digest": "9fec847784abb10b2fa567ee63b85bd238955d0e",
    "links": {"self": {"href": "https://api.example/2.0/things/1"}},
    "actor": {"name": "Ines", "uuid": UUID, "message": "Gone fishing", "url": "https://example.com/ines"},
    "config": {f"switch_{number}": "on" for number in range(40)},
}
ERROR = "no space left on device"


@needs_other_payloads
@pytest.mark.parametrize(
    ("name", "in_the_title", "on_the_phone", "noise"),
    [
        ("netlify.deploy-failed", "jepsen|non-zero exit code: 127", "master|production|app.netlify", "5b64d|6f2ad|2018-"),
        ("slack-style.attachments", "Build|succeeded", "Requested by: Some user|00:02:03", "good|mrkdwn|short|without value"),
        ("sns.cloudwatch-alarm", "TestInvoke|Threshold Crossed|ALARM", "(0.0)|NetworkOut", '95df01b4|arn:|Signature|{"'),
        ("bitbucket.commit-status", "Unit Tests (Python)|SUCCESSFUL", "team_name/repo_name|BUILD-792", "avatar|a54f16da|api.bit"),
    ],
)  # fmt: skip
def test_a_public_sample_says_what_happened_first(name, in_the_title, on_the_phone, noise):
    message = read("token", (OTHER_PAYLOADS / f"{name}.json").read_bytes())
    assert [each for each in in_the_title.split("|") if each not in message.title[:LONGEST_TITLE]] == []
    assert [each for each in on_the_phone.split("|") if each not in message.text[:LONGEST_TEXT]] == []
    assert [each for each in noise.split("|") if each in message.text] == []


@pytest.mark.parametrize(
    "layout",
    [
        {"name": "backup", "error_message": ERROR},
        {"name": "backup", "title": "Tidy up the imports, and more. " * 9, "errorMessage": ERROR},
        {"job": {"name": "backup", "result": {"error": {"code": 28, "message": ERROR}}}},
        {"data": [{"task_name": "backup", "failure_reason": ERROR}]},
        {"service": "backup", "errors": [ERROR]},
        {"service": "backup", "errors": [{"detail": ERROR}]},
        {"Subject": "backup", "Message": {"NewStateReason": ERROR, "NewStateValue": "ALARM"}},
        {"embeds": [{"title": "backup", "fields": [{"name": "Error", "value": ERROR}]}]},
        {"checks": [*[{"name": "ping", "status": "ok"}] * 200, {"name": "backup", "status": "failed", "reason": ERROR}]},
        {"monitor": {"name": "backup"}, "heartbeat": {"msg": ERROR}},
    ],
)  # fmt: skip
@pytest.mark.parametrize("provider", ["token", "standard"])
def test_what_went_wrong_is_in_the_title_in_any_layout_and_the_noise_is_nowhere(provider, layout):
    message = read(provider, NOISE | layout)
    assert (ERROR in message.title, len(message.title) <= LONGEST_TITLE) == (True, True), message.title
    assert "backup" in message.text[:LONGEST_TEXT]
    noise = UUID, "7000001", "2026", "1772", ".png", "ff0000", "9fec8477", "api.example", "fishing", "/ines", "switch"
    assert [each for each in noise if each in message.text] == []


@pytest.mark.parametrize(
    ("body", "title"),
    [
        ({"attachments": [{"fields": [{"title": "Host", "value": "db1"}], "text": "Disk full"}]}, "Disk full"),
        ({"attachments": [{"fields": [{"title": "Host", "value": None}], "fallback": "Disk full"}]}, "Disk full"),
        ({"sections": [{"facts": [{"name": "Host", "value": "db1"}], "text": "Disk full"}]}, "Disk full"),
        ({"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "<https://x.example|Disk> full"}}]}, "Disk full"),
        ({"check_name": "web", "previous_state": "DOWN", "current_state": "UP"}, "web (UP)"),
        ({"name": "api", "phase": "COMPLETED", "build": {"status": "FAILURE"}}, "api (FAILURE)"),
        ({"name": "api", "status": "resolved", "history": [{"status": "firing"}]}, "api (resolved)"),
        ({"incident": {"name": "Slow", "status": "identified", "parts": [{"status": "operational"}]}}, "Slow (identified)"),
        ({"item": "ping", "trigger": "The agent on web1 is unreachable"}, "The agent on web1 is unreachable"),
        ({"description": "DOWN: web1, reason: HTTP 502", "check": {"error": "HTTP 502"}}, "DOWN: web1, reason: HTTP 502"),
        ({"job": "backup", "status": "aborted", "last_result": "success"}, "backup (aborted)"),
        ({"monitor": "api", "status": "up", "last_status": "down"}, "api (up)"),
        ({"monitor": "api", "from_state": "ok", "to_state": "no_data"}, "api (no_data)"),
        ({"service": "nginx", "state": "inactive", "desired_state": "up"}, "nginx (inactive)"),
        ([{"name": "db", "ok": True}, {"name": "api", "ok": False}], "api (ok: false)"),
        ([{"name": "db", "status": "ok"}, {"name": "api", "status": "odd"}], "api (odd)"),
        ({"services": {"db": {"status": "up"}, "api": {"status": "down"}}}, "api (down)"),
        ({"job": "backup", "success": "false"}, "backup (success: false)"),
        ({"job": "deploy", "status": "done", "exit_code": 2}, "deploy (exit code: 2)"),
        ({"text": "Deploy", "image_pull_error": "nginx:9 not found"}, "nginx:9 not found"),
        ({"job": "validate", "config": {"error": "no DATABASE_URL"}}, "validate: no DATABASE_URL"),
        ({"job": "etl", "error": "Traceback (most recent call last):\n" + '  File "error.py"\n' * 999 + "KeyError: 'id'"}, "etl: KeyError: 'id'"),
        ({"job": "sync", "stderr": "Warning: Permanently added 'nas'\nsending files\nNo space left"}, "sync: No space left"),
        ({"job": "nightly", "log": "step ok\n" * 2000 + "FATAL: out of memory\nbye"}, "nightly: FATAL: out of memory"),
        ({"name": "api", "healthy": False}, "api (healthy: false)"),
        ({"name": "api", "status": "passed", "error": "none", "errors": 0}, "api (passed)"),
        ({"title": "Backup", "message": "", "type": "failure", "version": "1.0"}, "Backup (failure)"),
        ({"issue": {"fields": {"summary": "No login", "status": {"name": "Open"}}}}, "No login (Open)"),
    ],
)  # fmt: skip
def test_the_title_is_the_message_and_its_present_state(body, title):
    assert read("token", body).title == title


def test_a_small_body_loses_nothing_but_noise():
    body = {"title": "Disk full", "message": "/var is at 98%\nand rising", "host": "db1", "free_mb": 12, "id": UUID}
    assert read("token", body).text == "Disk full\n> /var is at 98%\n> and rising\nhost: db1\nfree_mb: 12"


def test_a_large_body_gives_where_it_happened_and_says_that_there_is_more():
    body = {"name": "api", "details": {f"gauge_{n}": n for n in range(99)} | {"environment": "production"}}
    message = says(read("token", body), "environment: production|inbox")
    assert (len(message.text.splitlines()) < 20, json.loads(message.original)) == (True, body)


def test_a_body_of_nothing_but_ids_still_shows_them():
    message = says(read("token", {"order_id": UUID, "auth": {"token": "hunter2", "signature": "hunter2"}}), UUID)
    assert "hunter2" not in message.text


@pytest.mark.parametrize("more", [{}, {"data": {"rows": 0}}, {"id": "7", "source": "cron"}])
def test_a_top_level_type_on_a_cloudevents_route_does_not_hide_the_rest(more):
    body = {"version": "1.0", "title": "Backup failed", "message": ERROR, "type": "failure", **more}
    says(read("cloudevents", body), f"Backup failed|{ERROR}")


KEYS = [
    "title",
    "name",
    "value",
    "text",
    "message",
    "error",
    "status",
    "type",
    "url",
    "links",
    "fields",
    "user",
    "id",
    "commit",
    "ok",
    "Message",
]
TEXTS = st.text(max_size=8) | st.sampled_from(
    ["failed", "https://x.example/a", "[a](b)", "%%%", '{"error": "x"}', "w" * 500]
)
BODIES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=6),
    max_leaves=25,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.dictionaries(st.sampled_from(KEYS), BODIES, max_size=6))
def test_any_object_has_a_title_that_fits_a_phone_and_a_summary_that_claude_gets_whole(body):
    message = read("hmac", body)
    assert_sound(message)
    assert (len(message.title) <= LONGEST_TITLE, "\n" in message.title, len(message.text) < 8000) == (True, False, True)


@pytest.mark.parametrize(
    ("body", "is_good"),
    [
        ({"check_name": "web", "current_state": "UP", "previous_state": "DOWN"}, True),
        ({"title": "Backup failed", "status": "resolved", "error": "disk full"}, True),
        ({"title": "Backup failed", "error": "disk full", "http_status": "OK"}, False),
        ({"status": "ok", "checks": [{"name": "db", "status": "down"}]}, False),
        ({"event": "backup.failed", "name": "Backup", "status": "success"}, False),
        ({"title": "Port 443 unreachable on web1", "state": "closed"}, False),
        ({"name": "sync", "status": "success", "error": "3 rows were lost"}, False),
        ({"status": "ok", "title": "Nightly", "message": "backup failed"}, False),
        ({"status": "success", "errors": 3}, False),
        ({"status": "ok", "error": True}, False),
        ({"status": "ok", "checks": {"db": "down"}}, False),
        ({"status": "passed", "message": "0 failed, no errors", "errors": 0, "error": False, "timeout": 30}, True),
        ({"name": "web", "to_state": "up", "from_state": "down", "severity": "critical"}, True),
    ],
)
def test_a_body_is_good_news_that_wakes_nobody_only_if_nothing_in_it_disagrees(body, is_good):
    message = read("token", body)
    assert (message.report is not None, "status" in message.meta) == (is_good, is_good)


def test_a_small_body_keeps_the_short_values_that_tell_it_from_the_next():
    body = {"title": "Payment failed", "order_id": "8812", "version": "2.4.1", "env": {"name": "prod"}, "user_id": 77}
    assert read("hmac", body).text == "Payment failed\norder_id: 8812\nversion: 2.4.1\nenv.name: prod"


def test_json_that_does_not_parse_arrives_whole_under_a_title_with_its_words():
    text = '{\n  "title": "Disk "db1" is full",\n}'
    message = read("token", text.encode())
    assert ("is full" in message.title, text in message.text) == (True, True)
