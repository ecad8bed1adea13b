"""Host, Origin and token, and what a browser is allowed to do with an answer."""

import io

import aiohttp
import pytest

from channelkit import Message
from channelkit.testing.waiting import until
from tests.fakechat.client import BEARER, TOKEN

ROUTES = [
    *(("GET", path) for path in ("/ws", "/history", "/about", "/events", "/events/e1", "/files/1-a.png")),
    *(("GET", path) for path in ("/audit", "/events?ids=e1")),
    *(("POST", path) for path in ("/upload", "/events/replay?ids=e1", "/events/cancel?ids=e1")),
]
OUTSIDE = "https://chat.example.test"


async def statuses(client, headers):
    return {(await client.request(method, path, headers)).status for method, path in ROUTES}


async def test_every_route_needs_the_token(running):
    wrong = ({"Authorization": value} for value in ("Bearer", "Bearer wrong", "Bearer é", f"Basic {TOKEN}"))
    for headers in ({}, {"Cookie": f"fakechat_{running.port}={TOKEN}"}, *wrong):
        assert await statuses(running, headers) == {401}
    for path in ("/history?token=wrong", "/history?token="):
        assert (await running.request("GET", path, {})).status == 401


async def test_a_script_may_put_the_token_in_the_address(running):
    form = {"file": io.BytesIO(b"boom")}
    assert (await running.request("POST", f"/upload?token={TOKEN}", {}, data=form)).status == 204
    (sent,) = (await (await running.request("GET", f"/history?token={TOKEN}", {})).json())["frames"]
    assert (await running.request("GET", f"{sent['file']['url']}?token={TOKEN}", {})).body == b"boom"


async def test_a_foreign_host_or_origin_is_refused_whatever_the_token(running):
    hosts = (
        "evil.test",
        f"127.0.0.1.evil.test:{running.port}",
        "localhost@evil.test",
        "evil.test/localhost",
        "0.0.0.0",
    )
    origins = ("https://evil.test", "null", "", "http://127.0.0.1:1", f"https://127.0.0.1:{running.port}")
    for foreign in (*({"Host": host} for host in hosts), *({"Origin": origin} for origin in origins)):
        assert await statuses(running, foreign) == await statuses(running, foreign | BEARER) == {403}
        for method, path in (("GET", "/"), ("GET", "/static/main.js"), ("GET", "/sign-in"), ("POST", "/sign-in")):
            assert (await running.request(method, path, foreign)).status == 403


async def test_the_websocket_handshake_is_checked(running):
    for headers, status in (({}, 401), (BEARER | {"Origin": "https://evil.test"}, 403)):
        with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
            await running.connect(headers=headers)
        assert refusal.value.status == status
    socket = await running.connect(f"?after=0&token={TOKEN}", {"Origin": running.url})
    assert (await socket.ask(type="ping"))["type"] == "ack"


async def test_the_page_has_a_strict_policy_and_works_through_a_forwarded_port(running):
    forwarded = {"Host": "localhost:9", "Origin": "http://localhost:9"}
    assert "key" in await running.sign_in(running.link, forwarded)
    page = await running.request("GET", "/", forwarded)
    assert page.status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]


async def test_a_new_token_ends_open_sockets_keys_and_links(rig, running):
    browser, socket = await running.sign_in(running.link), await running.connect()
    rig.configure(fakechat={"token": "another-token-0123456789"})
    await rig.skip_until(socket.reading.done)
    await until(lambda: rig.bridge_status("fakechat")["state"] == "running")
    for headers in (BEARER, {"Authorization": f"Bearer {browser['pass']}"}):
        assert await statuses(running, headers) == {401}
    assert "The token has changed" in (await running.sign_in(browser["key"]))["error"]
    assert "older than the token" in (await running.sign_in(running.link))["error"]


async def test_an_outside_origin_is_admitted_through_either_kind_of_proxy(rig, client):
    rig.configure(fakechat={"origin": "HTTPS://Chat.Example.Test:443/"})
    await rig.start("fakechat")
    for proxy in ({"Host": "chat.example.test"}, {"X-Forwarded-Proto": "https"}):
        assert "key" in await client.sign_in(client.link, proxy | {"Origin": OUTSIDE})
        assert (await client.upload(headers=BEARER | proxy | {"Origin": OUTSIDE}, text="hi")).status == 204
        assert await statuses(client, BEARER | proxy | {"Origin": "http://chat.example.test"}) == {403}


async def test_only_plain_images_are_served_inline(running):
    kinds = {"a.html": None, "b.svg": None, "c.js": None, "d.PNG": "image/png", "截图.jpg": "image/jpeg"}
    await running.upload([(name, b"<script>alert(1)</script>") for name in kinds])
    (sent,) = await running.history()
    assert [file["name"] for file in sent["files"]] == list(kinds)
    for file in sent["files"]:
        headers, image = (await running.request("GET", file["url"])).headers, kinds[file["name"]]
        assert headers["Content-Type"] == (image or "application/octet-stream")
        assert headers["Content-Disposition"] == ("inline" if image else "attachment")
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert "sandbox" in headers["Content-Security-Policy"]


async def test_files_come_only_from_the_inbox(rig, running):
    await running.upload([("../../config.toml", b"mine")])
    assert (await running.request("GET", (await running.history())[0]["file"]["url"])).body == b"mine"
    (rig.home / "inbox" / "1-link").symlink_to(rig.home / "config.toml")
    assert (await running.request("GET", f"/files/1-{'é' * 200}")).status == 404
    for path in ("/files/..%2Fconfig.toml", "/files/1-link", "/files/1-%00", "/files/", "/static/..%2Fapp.py"):
        assert (await running.request("GET", path)).status == 404


async def test_an_owner_who_no_longer_approves_sees_no_prompt_and_cannot_answer(rig, running, host):
    socket = await running.connect()
    request_id = host.ask_permission("make deploy")
    card = await socket.expect(kind="prompt")
    assert (await rig.cli("access", "fakechat", "approver", "rm", "web")).code == 0
    await rig.clock.advance(2)
    assert await running.history() == []
    assert (await running.request("GET", "/audit")).status == 403
    assert "Only an approver" in (await socket.ask(type="tap", data=card["buttons"][0]["data"]))["text"]
    assert (await socket.ask(text=f"yes {request_id}"))["status"] == "forbidden"
    later = await running.connect()
    await later.expect(kind="notice")
    assert "make deploy" not in str(later.frames)
    assert host.verdicts == []


async def test_an_owner_who_no_longer_approves_cannot_read_a_prompt_by_quoting_it(rig, running, host):
    socket = await running.connect()
    host.ask_permission("make deploy")
    card = await socket.expect(kind="prompt")
    rig.configure(fakechat={"approvers": []})
    await rig.skip_until(lambda: any(frame.get("approves") is False for frame in socket.frames))
    await socket.ask(id="mine", text="what was that?", replyTo=card["id"])
    assert (await socket.expect(type="msg", id="mine"))["quote"] == ""
    assert (await socket.ask(type="reaction", id=card["id"], emoji="👍"))["type"] == "error"


async def test_an_owner_who_does_not_approve_cannot_replay_or_cancel(rig, chat, client):
    rig.configure(fakechat={"approvers": []})
    await rig.start("fakechat")
    event_id = (await chat.core.receive(Message("Disk is full", "1"))).event_id
    for path in (f"/events/cancel?ids={event_id}", f"/events/replay?ids={event_id}"):
        refused = await client.request("POST", path)
        assert (refused.status, b"only an approver" in refused.body) == (403, True)
    assert (await client.get(f"/events/{event_id}"))["state"] == "stored"
