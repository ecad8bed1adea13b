"""Plain senders: tokens, bodies, verdicts and the pages to GET."""

import asyncio
import gzip
import json
import zlib

import pytest
from prometheus_client.parser import text_string_to_metric_families

from channelkit.store import schema
from channelkit.testing import until
from tests.support.crowd import answer as answer_to
from tests.support.crowd import get
from tests.support.webhook_client import TOKENS
from tests.webhook.routes import ACCEPTED
from tests.webhook.signing import SECRET


@pytest.fixture
async def hub(rig, webhook):
    await rig.start("webhook")


@pytest.fixture
async def open_hub(rig, webhook):
    rig.configure(webhook={"auth": "none", "approvers": ["anonymous", "me"]})


async def test_the_body_is_the_content_whatever_its_type_and_path(rig, webhook, hub):
    bodies = {
        "application/x-www-form-urlencoded": "a+b=100%25&c",
        "application/json": '{"not": json',
        "text/xml": "<a>é 🚀</a>\r\n",
        "application/octet-stream": "[" * 5000,
    }
    for kind, text in bodies.items():
        status, answer = await webhook.post(text.encode(), path="/any/path?x=1", headers={"Content-Type": kind})
        assert (status, answer) == (202, {"event_id": rig.events()[-1].event_id, "status": "accepted"})
    assert [(event.content, event.sender) for event in rig.events()] == [(text, "ci") for text in bodies.values()]
    assert rig.events()[0].meta.items() >= {"path": "/any/path", "method": "POST"}.items()


async def test_encodings_are_undone(rig, webhook, hub):
    async def chunked():
        for piece in (b"caf\xc3", b"\xa9"):
            yield piece

    for body, headers in [
        ("café".encode("utf-8-sig"), {}),
        ("café".encode("latin-1"), {"Content-Type": "text/plain; charset=ISO-8859-1"}),
        ("café".encode("utf-16"), {"Content-Type": "text/plain; charset=utf-16"}),
        (gzip.compress("café".encode()), {"Content-Encoding": "gzip"}),
        (zlib.compress("café".encode()), {"Content-Encoding": "deflate"}),
        (chunked(), {}),
        ("café".encode(), {"Expect": "100-continue"}),
    ]:
        assert (await webhook.post(body, headers=headers))[0] == 202
    assert [event.content for event in rig.events()] == ["café"] * 7


async def test_a_body_that_is_cut_inside_a_character_is_stored(rig, webhook, routes):
    await routes.start()
    for body, charset, text in [
        ("✓ passed ✗".encode()[1:-1], "", "\ufffd\ufffd passed \ufffd"),
        (b"caf\xe9 \0", "", "caf\ufffd \0"),
        (("é" * 200_000).encode()[1:], "; charset=UTF8", "\ufffd" + "é" * 199_999),
        ("café".encode("utf-16")[:-1], "; charset=utf-16", "caf\ufffd"),
    ]:
        assert (await webhook.post(body, headers={"Content-Type": f"text/plain{charset}"}))[0] == 202
        assert rig.events()[-1].content == text
    assert await routes.post("hmac", "✗ failed".encode()[2:]) == ACCEPTED
    assert rig.events()[-1].content == "\ufffd failed"


async def test_a_body_is_read_in_the_charset_that_it_names_and_none_is_guessed(rig, webhook, hub):
    assert (await webhook.post("hi".encode("utf-16")))[0] == 202
    assert rig.events()[-1].content == "\ufffd\ufffdh\0i\0"
    # UTF-7 can spell half of a surrogate pair, which UTF-8 cannot store.
    assert (await webhook.post(b"half +2AA-", headers={"Content-Type": "text/plain; charset=utf-7"}))[0] == 202
    assert rig.events()[-1].content.startswith("half ")


async def test_bad_bodies_get_a_400_that_names_the_cause(rig, webhook, hub):
    zipped = {"Content-Encoding": "gzip"}
    for body, headers, cause in [
        (b"", {}, "empty"),
        (b" \r\n", {}, "empty"),
        (b"\x81" * 300_000, {"Content-Type": "text/plain; charset=cp1252"}, "256 KiB"),
        (b"x", {"Content-Type": "text/plain; charset=nonsense"}, "charset"),
        (b"x", {"Content-Type": "text/plain; charset=hex"}, "charset"),
        (b"x-", {"Content-Type": "text/plain; charset=punycode"}, "charset"),
        (b"\\n", {"Content-Type": "text/plain; charset=unicode_escape"}, "charset"),
        (b"not gzip", zipped, "Content-Encoding"),
        (gzip.compress(b"cut short")[:-6], zipped, "Content-Encoding"),
        (gzip.compress(b"one") + b"more", zipped, "Content-Encoding"),
        (b"x", {"Content-Encoding": "br"}, "gzip or deflate"),
    ]:
        status, answer = await webhook.post(body, headers=headers)
        assert (status, cause in answer.get("error", "")) == (400, True), (body, headers)
    assert rig.events() == []


async def test_everything_but_healthz_needs_a_token(rig, webhook, http, hub):
    token = TOKENS["ci"]
    for method, path in [("POST", "/"), ("GET", "/events"), ("GET", "/events/e1"), ("GET", "/metrics")]:
        for credentials in (None, "Bearer", f"Bearer {token[:-1]}", f"Basic {token}", token, "Bearer é"):
            headers = {"Authorization": credentials} if credentials else {}
            async with http.request(
                method, f"{webhook.url}{path}?token={token}", data="x", headers=headers
            ) as response:
                challenges = 'Basic realm="channelkit", Bearer' if method == "POST" else "Bearer"
                assert (response.status, response.headers["WWW-Authenticate"]) == (401, challenges)
                assert token[:-1] not in (await response.json())["error"]
    assert await webhook.get("/healthz", None) == (200, {"status": "ok"})
    assert rig.events() == []
    assert token not in rig.log()


async def test_a_long_header_is_read_and_one_that_is_too_long_is_not_logged(rig, webhook, http, hub):
    assert (await webhook.post("x", headers={"Cookie": "a=" + "b" * 30_000}))[0] == 202
    async with http.post(webhook.url, data="x", headers={"Cookie": "private=" + "b" * 70_000}) as response:
        assert response.status == 400
    assert "private=" not in rig.log()


async def test_a_token_works_through_any_tunnel(webhook, hub):
    headers = {"Host": "x.example.com", "Origin": "https://example.com", "X-Forwarded-For": "203.0.113.1"}
    assert (await webhook.post("x", None, headers=headers | {"Authorization": f"bearer  {TOKENS['ci']}"}))[0] == 202


async def test_other_methods_and_pages_are_json_errors(webhook, http, hub):
    async with http.put(webhook.url, data="x", headers=webhook.auth("ci")) as response:
        assert (response.status, "POST" in (await response.json())["error"]) == (405, True)
    assert (await webhook.get("/"))[0] == 404


async def test_an_idempotency_key_is_the_senders_own_and_holds_under_a_race(rig, webhook, hub):
    key = {"Idempotency-Key": "run-1"}
    answers = await asyncio.gather(*(webhook.post(f"try {n}", headers=key) for n in range(10)))
    assert sorted((status, answer["status"]) for status, answer in answers) == [(200, "duplicate")] * 9 + [ACCEPTED]
    assert {answer["event_id"] for _, answer in answers} == {rig.events()[0].event_id}
    assert (await webhook.post("mine", "me", headers=key))[0] == 202
    assert await webhook.send("same") != await webhook.send("same")


@pytest.mark.parametrize(
    ("path", "header", "keys"),
    [
        ("/", b"Idempotency-Key", (b"caf\xe9", b"caf\xe8", b"caf?", b"caf\\udce9", b"636166e9", b"caf\xc3\xa9")),
        ("/cloudevents", b"Idempotency-Key", (b"caf\xe9", b"caf\xe8", b"caf?")),
        ("/cloudevents", b"ce-id", (b"caf\xe9", b"caf\xe8", b"caf%E7", b"caf%E6", b"caf%C3%A9")),
    ],
)
async def test_keys_that_differ_in_any_byte_are_different(webhook, routes, crowd, path, header, keys):
    await routes.start()
    request = get(path, TOKENS["ci"] if path == "/" else SECRET, "Content-Length: 1").replace(b"GET", b"POST")
    for status in (b"202", b"200"):
        for key in keys:
            client = await crowd.join(webhook.port, request[:-2] + header + b": " + key + b"\r\n\r\nx")
            assert (await answer_to(client)).split()[1] == status, key


async def test_a_key_is_stored_as_the_first_release_stored_it(rig, webhook, hub):
    await webhook.post("x", headers={"Idempotency-Key": "café-1"})
    with schema.reading(rig.home / schema.FILE_NAME) as store:
        assert store.dedupe.seq_of("webhook", "ci\x1fcafé-1")


async def test_a_full_store_is_a_503_with_retry_after(rig, webhook, http):
    rig.configure(hub={"max_waiting": 1})
    await rig.start("webhook")
    await webhook.send("one")
    async with http.post(webhook.url, data="two", headers=webhook.auth("ci")) as response:
        assert (response.status, response.headers["Retry-After"]) == (503, "5")
        assert "max_waiting" in (await response.json())["error"]


async def test_only_an_approvers_token_gives_a_verdict(rig, webhook, routes):
    rig.configure(webhook={"approvers": ["me", "route:me"]})
    await routes.start(me={"provider": "hmac"})
    host = await rig.session("webhook")
    async with webhook.stream("me") as entries:
        request_id = host.ask_permission()
        await until(lambda: entries)
    assert rig.status()["open_prompts"] == 1
    assert (await webhook.post(f"yes {request_id}", "ci"))[0] == 403
    assert await routes.post("me", f"yes {request_id}".encode()) == ACCEPTED
    assert (await host.next_event()).meta["user_id"] == "route:me"
    status, answer = await webhook.post(f"No {request_id.upper()}\n", "me")
    assert (status, answer["status"]) == (200, "verdict")
    assert await host.verdict(request_id) == "deny"
    assert (await webhook.post(f"yes {request_id}", "me"))[0] == 409
    assert (await webhook.post("yes maybe", "me"))[0] == 202
    assert (await host.next_event()).content == "yes maybe"
    assert host.verdicts == [(request_id, "deny")]


async def test_metrics_are_prometheus_text(webhook, http, hub):
    for _ in range(2):
        await webhook.post("x", headers={"Idempotency-Key": "k"})
    async with http.get(f"{webhook.url}/metrics", headers=webhook.auth("ci")) as response:
        assert response.content_type == "text/plain"
        families = text_string_to_metric_families(await response.text())
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["channelkit_events_accepted_total", "webhook"] == 1
    assert values["channelkit_events_refused_total", "webhook", "duplicate"] == 1
    assert values["channelkit_events_waiting",] == 1


async def test_without_auth_local_programs_get_in_and_browsers_and_proxies_do_not(rig, webhook, routes, open_hub):
    await routes.start()
    for host in ("localhost:1", "127.0.0.1", "[::1]:8788"):
        assert (await webhook.post("x", None, headers={"Host": host}))[0] == 202
    for name, value, cause in [
        ("Origin", "https://example.com", "browser"),
        ("Origin", "null", "browser"),
        ("Sec-Fetch-Site", "none", "browser"),
        ("X-Forwarded-For", "203.0.113.1", "proxy"),
        ("Forwarded", "for=203.0.113.1", "proxy"),
        ("Host", "example.com", "Host"),
        ("Host", "127.0.0.1.example.com", "Host"),
        ("Host", "localhost:x", "Host"),
    ]:
        status, answer = await webhook.post("x", None, headers={name: value})
        assert (status, cause in answer.get("error", "")) == (403, True), value
        async with webhook.http.get(f"{webhook.url}/events", headers={name: value}) as response:
            assert response.status == 403
    assert [event.sender for event in rig.events()] == ["anonymous"] * 3
    # A route still wants its signature, and with it may be reached through a tunnel.
    assert (await routes.post_with("github", b"x", {}))[0] == 401
    assert await routes.post("github", b"x", extra={"X-Forwarded-For": "203.0.113.1"}) == ACCEPTED


async def test_without_auth_nobody_approves(rig, webhook, open_hub):
    await rig.start("webhook")
    host = await rig.session("webhook")
    assert "claude/channel/permission" not in host.initialized["capabilities"]["experimental"]
    async with webhook.stream(None) as entries:
        request_id = host.ask_permission()
        await host.tools()
        assert (await webhook.post(f"yes {request_id}", "me"))[1].get("status") != "verdict"
        await webhook.send("hello", None)
        await host.reply(await until(lambda: next((e for e in host.events if e.content == "hello"), None)), "hi")
        await until(lambda: entries)
    assert ([entry["type"] for entry in entries], host.verdicts) == (["reply"], [])


async def test_the_port_is_taken_up_once_it_is_free(rig, webhook):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", webhook.port):
        await rig.start("webhook")
        assert f"port {webhook.port} is in use" in json.dumps(rig.bridge_status("webhook"))
    await rig.skip_until(webhook.is_up)
