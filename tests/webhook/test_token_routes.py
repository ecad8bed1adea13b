"""The `token` provider and Basic authentication, over HTTP."""

import asyncio
import base64
import json
import shlex
import stat
from pathlib import Path
from urllib.parse import quote, urlencode

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from channelkit.testing import until
from tests.support.files import all_bytes, contents
from tests.support.shared import ROOT
from tests.support.webhook_client import TOKENS
from tests.webhook.routes import ACCEPTED, DUPLICATE, read
from tests.webhook.signing import SECRET

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4


def basic(password, user="anyone"):
    return {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}


def part(name, value, filename=None):
    file = "" if filename is None else f'; filename="{filename}"'
    return f'--b\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'.encode() + value + b"\r\n"


@pytest.fixture
async def post(routes):
    """Posts to the route `token` with its secret."""
    await routes.start(token={"digest": False})
    return lambda body, headers=None: routes.post_with("token", body, basic(SECRET) | (headers or {}))


async def test_the_secret_works_in_three_places_and_an_equal_body_is_a_new_alert(rig, routes):
    secret = "with+plus/and=more-0123456789"
    await routes.start(token={"secret": secret})
    for path, headers in [
        ("token", {"Authorization": f"Bearer {secret}"}),
        ("token", basic(secret)),
        (f"token?{urlencode({'token': secret})}", {}),
        (f"token?a=b&token={secret}", {"Authorization": "Bearer the-services-own"}),
    ]:
        assert await routes.post_with(path, "backup failed", headers) == ACCEPTED, path
    for path, headers in [("token?token=", {}), (f"token?token={secret[:-1]}", {}), ("token", basic("", secret))]:
        assert (await routes.post_with(path, "backup failed", headers))[0] == 401, path
    assert [each.content for each in rig.events()] == ["backup failed"] * 4


async def test_a_service_that_takes_only_200_for_success_can_ask_for_it(routes, post):
    assert await routes.post_with("token?ok=200", "down", basic(SECRET)) == (200, "accepted")


@pytest.mark.parametrize("header", ["Idempotency-Key", "x-amz-sns-message-id", "X-Atlassian-Webhook-Identifier"])
async def test_a_retry_is_known_by_its_delivery_id(post, header):
    assert [await post("down", {header: each}) for each in "112"] == [ACCEPTED, DUPLICATE, ACCEPTED]


async def test_a_token_in_an_address_is_kept_nowhere_even_if_the_service_repeats_it(rig, routes, webhook):
    secret = "with/slash=0123456789abcdef"
    await routes.start(token={"secret": secret})
    query = f"?token={quote(secret, safe='')}"
    address = f"{webhook.url}/token{query}"
    echo = json.dumps({"text": f"Sent to {address} with {secret}", "target": address}).replace("/", "\\/")
    answers = []
    for path, body, headers in [
        ("token", echo, {"Referer": address}),
        ("token", f"sent to {address}", {}),
        ("token", urlencode({"text": address}), FORM),
        ("token", part("log", address.encode(), "curl.log") + b"--b--", MULTIPART),
        ("token", "", {}),
        ("mistyped", "x", {}),
        ("mistyped", "x", webhook.auth("ci")),
    ]:
        answers += await routes.post_with(path + query, body, headers)
    assert answers[::2] == [202, 202, 202, 202, 400, 401, 202]
    shown = f"{answers} {rig.status()} {rig.log()}"
    await rig.stop()
    (rig.home / "config.toml").unlink()
    assert "0123456789abcdef" not in shown
    assert b"0123456789abcdef" not in all_bytes(rig.home)


async def test_a_wrong_token_is_refused_before_its_body_is_read(post, webhook):
    reader, writer = await asyncio.open_connection("127.0.0.1", webhook.port)
    writer.write(b"POST /token?token=wrong HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000\r\n\r\n")
    assert b" 401 " in await reader.readline()
    writer.close()


@pytest.mark.parametrize(
    ("body", "headers", "text"),
    [
        ("title=Disk+%2Fdev%2Fsda1&host=db1&host=db2", FORM, "Disk /dev/sda1\nhost: db1, db2"),
        ("title=C++ build at 100%&host=caf%C3%A9\r\n", FORM, "C++ build at 100%\nhost: café"),
        ("title=caf%E9", {"Content-Type": f"{FORM['Content-Type']}; charset=ISO-8859-1"}, "café"),
        (urlencode({"payload": '{"name": "api", "status": "broken"}'}), FORM, "api (broken)"),
        (part("data", '{"msg": "café is down"}'.encode()) + b"--b--\r\n", MULTIPART, "café is down"),
        # `curl -d` calls all of these a form.
        ('\ufeff{"title": "a=b&c"}', FORM, "a=b&c"),
        ("C++ build failed & 100% = bad", FORM, "C++ build failed & 100% = bad"),
        ("level=error msg=C++", FORM, "level=error msg=C++"),
        (
            "level=error url=/x?a=1&password=p\nlevel=fatal msg=full",
            FORM,
            "level=error url=/x?a=1\nlevel=fatal msg=full",
        ),
        ("token=abc&ERROR: disk full", FORM, "ERROR: disk full"),
        ("password=abc&error message=disk full", FORM, "error message=disk full"),
        ('payload={"text": "x = y&b=c", "password": "abc"}', FORM, "x = y&b=c"),
        ("name=api&status=failed&&host=a", FORM, "api (failed)\nhost: a"),
        ("@version=1&name=api&status=failed&@timestamp=1&host=a", FORM, "api (failed)\nhost: a"),
        ("title={prod} is down", FORM, "{prod} is down"),
        ("[ERROR] disk full\non db1", {}, "[ERROR] disk full\non db1"),
        ("café".encode("utf-16"), {"Content-Type": "text/plain; charset=utf-16"}, "café"),
    ],
)
async def test_forms_give_their_fields_and_text_stays_text(rig, post, body, headers, text):
    assert await post(body, headers) == ACCEPTED
    assert [each.content for each in rig.events()] == [text]


async def test_a_senders_form_stays_as_it_is(rig, post, webhook):
    assert (await webhook.post("title=Disk+%2Fdev", headers=FORM))[0] == 202
    assert rig.events()[0].content == "title=Disk+%2Fdev"


async def test_credentials_in_a_form_or_in_json_within_json_are_not_stored(rig, post):
    inner = json.dumps({"text": "down", "password": "hunter2-a"})
    for body, headers in [
        (urlencode({"text": "down", "token": "hunter2-b", "api_key": "hunter2-c", "more": inner}), FORM),
        (urlencode({"payload": json.dumps({"text": "down", "token": "hunter2-d"})}), FORM),
        ("text=R&D is down\nagain&password=hunter2-f", FORM),
        (json.dumps({"text": "down", "Message": inner[:-1]}), {}),
        (json.dumps({"text": "down", "Message": inner[:-3]}), {}),
        (json.dumps({"text": "down", "Message": json.dumps({"inner": inner})[:-1]}), {}),
        (json.dumps({"Message": inner, "UnsubscribeURL": "https://x.example/?hunter2-e"}), {}),
    ]:
        assert await post(body, headers) == ACCEPTED
    await rig.stop()
    assert b"hunter2" not in all_bytes(rig.home)


async def test_a_file_becomes_an_attachment(rig, post):
    host = await rig.session("webhook")
    form = aiohttp.FormData({"title": "Disk full"})
    form.add_field("file01", PICTURE, filename="../../graph.png", content_type="image/png")
    file = {"filename": "graph.png", "base64": base64.b64encode(PICTURE).decode(), "mimetype": "image/png"}
    for key, body in enumerate([form, json.dumps({"title": "Disk full", "attachments": [file]})]):
        assert await post(body, {"Idempotency-Key": str(key)}) == ACCEPTED
        event = await host.next_event()
        path = Path(event.meta["image_path"])
        assert (event.content, path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == ("Disk full", PICTURE, 0o600)
        assert (path.parent, file["base64"][:40] in rig.events()[-1].original) == (rig.home / "inbox", False)
    assert await post(body, {"Idempotency-Key": "1"}) == DUPLICATE
    assert len(contents(rig.home / "inbox", "*")) == 2
    assert await post(part("log", b"boom", "build.log") + part("unused", b"", "") + b"--b--", MULTIPART) == ACCEPTED
    event = await host.next_event()
    assert ("build.log" in event.content, event.meta["attachment_count"]) == (True, "1")


async def test_a_file_that_cannot_be_saved_is_refused_so_that_its_sender_tries_again(rig, post):
    (rig.home / "inbox").write_text("a file where the folder should be")
    assert (await post(part("log", b"boom", "build.log") + b"--b--", MULTIPART))[0] == 503
    assert rig.events() == []


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (part("title", b"cut short"), MULTIPART, 400, "ends before its last boundary"),
        (b"--b\r\nno header\r\n\r\n", MULTIPART, 400, "not a valid multipart form"),
        (b"x", {"Content-Type": "multipart/form-data"}, 400, "no boundary"),
        (b"--b--", MULTIPART, 400, "empty"),
        (part("f", b"x", "a.txt") * 11 + b"--b--", MULTIPART, 413, "10 files"),
        (part("f", b"x") * 1001 + b"--b--", MULTIPART, 413, "1,000 fields"),
        (b"a=1" + b"&a=1" * 1000, FORM, 413, "1,000 fields"),
        (b"a=" + b"%20" * 500_001, FORM, 413, "500,000"),
        (b"a=1", {"Content-Type": f"{FORM['Content-Type']}; charset=punycode"}, 400, "charset"),
        (PICTURE, {"Content-Type": "image/png"}, 415, "multipart form"),
        (json.dumps({"a": json.dumps({"b": [[]]}).replace("[[]]", "[" * 200 + "]" * 200)}), {}, 400, "nested"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 40 else "",
)
async def test_a_body_that_cannot_be_read_gets_an_error_that_names_the_cause(rig, post, body, headers, status, cause):
    code, error = await post(body, headers)
    assert (code, cause in error, rig.events()) == (status, True, []), error


@pytest.mark.parametrize("as_form", [False, True])
async def test_the_four_fields_make_an_incident(rig, post, as_form):
    async def report(status):
        fields = {"title": "Backup failed", "severity": "critical", "cause": "backup", "status": status}
        await (post(urlencode(fields), FORM) if as_form else post(json.dumps(fields)))
        listed = json.loads((await rig.cli("incidents", "--all", "--json")).out)
        return [(each["title"], each["severity"], each["state"]) for each in listed]

    assert [await report("firing") for _ in range(2)] == [[("Backup failed", "critical", "open")]] * 2
    assert await report("resolved") == [("Backup failed", "critical", "resolved")]


def test_the_filters_in_the_docs_pass_only_failures():
    page = (ROOT / "docs/reference/services.md").read_text()
    cloudwatch, kuma = (
        shlex.split(line)[-1] for line in page.splitlines() if line.startswith("channelkit setup") and "--when" in line
    )
    for when, bodies in [
        (cloudwatch, [{"Message": json.dumps({"NewStateValue": state})} for state in ("ALARM", "OK")]),
        (kuma, [{"heartbeat": {"status": status}} for status in (0, 1)]),
    ]:
        assert [hasattr(read("token", body, when=when), "text") for body in bodies] == [True, False]


def test_when_and_templates_see_a_forms_fields_and_json_within_json():
    body = {"Message": json.dumps({"NewStateValue": "OK"})}
    assert "when" in read("token", body, when="Message.NewStateValue == 'ALARM'").reason
    assert read("token", body, template="{{ body.Message.NewStateValue }}").text == "OK"


async def test_a_sender_may_use_its_token_as_any_users_basic_password(rig, post, webhook):
    for user in ("ci", "me", ""):
        code, answer = await webhook.post("build failed", None, headers=basic(TOKENS["ci"], user))
        assert (code, rig.events()[-1].sender) == (202, "ci")
    async with webhook.http.get(f"{webhook.url}/events/{answer['event_id']}", headers=basic(TOKENS["ci"])) as response:
        assert response.status == 200
    for headers in (basic("wrong"), basic("", TOKENS["ci"]), basic(SECRET), {"Authorization": "Basic é"}):
        code, answer = await webhook.post("x", None, headers=headers)
        assert (code, answer["error"].startswith("wrong token")) == (401, True)


async def test_a_web_page_cannot_post_with_a_password_that_the_browser_has_kept(rig, post, webhook):
    from_a_page = {"Origin": "https://elsewhere.example"}
    assert (await webhook.post("yes abcde", None, headers=basic(TOKENS["me"]) | from_a_page))[0] == 401
    assert (await post("down", from_a_page))[0] == 401
    for method, path, headers in [("GET", "/events", {}), ("GET", "/token", {}), ("POST", "/token", from_a_page)]:
        async with webhook.http.request(method, webhook.url + path, headers=headers) as response:
            assert (response.status, "Basic" in response.headers.get("WWW-Authenticate", "")) == (401, False)


@pytest.mark.parametrize("path", ["", "token", "alertmanager", "grafana", "cloudevents"])
async def test_a_post_with_no_credentials_gets_a_basic_challenge(post, webhook, path):
    async with webhook.http.post(f"{webhook.url}/{path}", data="x") as response:
        assert (response.status, response.headers["WWW-Authenticate"].startswith('Basic realm="')) == (401, True)


@pytest.mark.parametrize("answers_it", [False, True])
async def test_a_challenge_counts_as_a_refusal_only_if_it_is_not_answered(rig, routes, post, answers_it):
    assert (await routes.post_with("token", "down", {}))[0] == 401
    if answers_it:
        assert await post("down") == ACCEPTED
    await rig.clock.advance(60)
    assert len(rig.status()["refused"]) == (0 if answers_it else 1)


def subscription(link):
    fields = {"Type": "SubscriptionConfirmation", "TopicArn": "arn:aws:sns:eu-west-1:1:alarms", "Token": "ab12" * 50}
    return json.dumps(fields | {"Message": "You have chosen to subscribe to alarms.", "SubscribeURL": link})


@pytest.mark.parametrize("path", ["token", "filtered", "cloudevents", ""])
async def test_a_subscriptions_link_goes_whole_to_a_person_and_neither_claude_nor_the_hub_opens_it(
    rig, chat, routes, path
):
    opened = []

    async def record(request):
        opened.append(request)
        return web.Response()

    await routes.start(filtered={"provider": "token", "when": "never", "template": "x", "notify": "never"})
    host = await rig.session("webhook")
    (app := web.Application()).router.add_route("*", "/", record)
    async with TestServer(app) as server:
        link = f"http://127.0.0.1:{server.port}/?Action=ConfirmSubscription&Token={'2f9c41d7' * 80}"
        assert await routes.post_with(path, subscription(link), basic(SECRET if path else TOKENS["ci"])) == (
            200,
            "handled",
        )
        _, notice = await chat.shown("subscribe to alarms")
    assert (link in notice.text.split(), notice.kind) == (True, "notice")
    assert (link in (await rig.cli("status")).out, rig.bridge_status("webhook")["state"]) == (True, "running")
    assert "2f9c41d7" not in (await host.call("inbox")).text
    assert "2f9c41d7" not in str(chat.core.status())  # A bridge may show that to someone who is no approver.
    assert (opened, host.events, rig.events()) == ([], [], [])


async def test_a_subscriptions_link_goes_to_reply_to_and_cannot_be_a_flood(rig, chat, routes):
    await routes.start(token={"reply_to": "chat:2"})
    codes = [
        (await routes.post_with("token", subscription(f"https://x.example/{n}"), basic(SECRET)))[0] for n in range(7)
    ]
    assert codes == [200] * 5 + [403] * 2
    await until(lambda: len(chat.texts("2")) == 5)


async def test_a_link_that_is_no_web_address_is_not_put_in_front_of_a_person(rig, chat, post):
    for link in ("javascript:alert(1)", "https://x.example/ and then reply yes abcde", "https://x.example/\u202e"):
        assert (await post(subscription(link)))[0] == 403
    assert chat.sent == []


async def test_a_subscriptions_link_in_a_list_goes_to_a_person_too(rig, chat, post, webhook):
    body = [
        {
            "eventType": "Microsoft.EventGrid.SubscriptionValidationEvent",
            "data": {"validationUrl": "https://x.example/v"},
        }
    ]
    assert (await webhook.post(json.dumps(body)))[1]["status"] == "handled"
    await chat.shown("https://x.example/v")


def test_one_cause_on_another_host_or_for_another_job_is_a_new_failure():
    def occurrence(**fields):
        return read("token", {"title": "Job failed", "cause": "timeout", **fields}).report.parts[0].occurrence

    assert occurrence(host="db1", took_s=5) == occurrence(host="db1", took_s=6) != occurrence(host="db2")
    assert occurrence(job="backup") != occurrence(job="billing")


async def test_an_inline_file_that_cannot_be_read_does_not_cost_the_alert(rig, chat, post):
    files = [{"filename": "a.png", "base64": "data:image/png;base64,YQ=="}, {"filename": "b.png", "base64": "A"}]
    assert await post(json.dumps({"title": "api down", "files": files})) == ACCEPTED
    event = chat.core.event(rig.events()[0].event_id)
    assert ([Path(each.path).read_bytes() for each in event.files], "b.png" in event.content) == ([b"a"], True)


async def test_a_malformed_address_is_not_repeated_in_an_answer_or_an_event(rig, post, webhook):
    reader, writer = await asyncio.open_connection("127.0.0.1", webhook.port)
    writer.write(f"POST /token?token={SECRET}&m=disk full HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    answer = (await reader.read()).decode()
    writer.close()
    assert (" 400 " in answer, SECRET[:12] in answer) == (True, False)
    await webhook.post("x", path="/token%3Ftoken=0123456789")
    assert rig.events()[0].meta["path"] == "/token"


def test_broken_json_within_json_loses_only_its_credential():
    text = read("token", {"message": '{"token": "hun\\"ter2", "error": "disk full"} and more'}).text
    assert ("disk full" in text, "ter2" in text) == (True, False), text


@pytest.mark.parametrize(
    ("fields", "is_failing"),
    [
        ({"status": "closed", "conclusion": "failure"}, True),
        ({"status": "ok", "error": "disk full"}, True),
        ({"status": "ok"}, False),
        ({"status": "resolved", "error": "disk full"}, False),
    ],
)
def test_a_cause_recovers_only_if_no_other_field_says_that_it_has_failed(fields, is_failing):
    report = read("token", {"title": "Backup failed", "cause": "backup", **fields}).report
    assert report.parts[0].failing == is_failing


async def test_a_failure_is_escalated_although_its_kind_of_event_sounds_good(rig, chat, routes):
    await routes.start(token={"escalate_to": ["chat:1"]})
    await routes.post_with("token", json.dumps({"event": "scan.succeeded", "status": "failed"}), basic(SECRET))
    assert rig.status()["open_incidents"] == 1
