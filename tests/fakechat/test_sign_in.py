"""The hub's side of signing in: links, keys, passes and tickets."""

import asyncio
import time

import aiohttp
import pytest

from channelkit import Unavailable
from channelkit.api.redaction import redact
from channelkit.hub.bridge_core import BridgeCore
from channelkit.testing.waiting import free_port, until
from channelkit_bridges.fakechat import FakechatBridge, page_auth
from channelkit_bridges.fakechat.credentials import Credential, one_time_link, sign
from tests.fakechat.client import TOKEN

DAY_S = 86400


def bearer(value):
    return {"Authorization": f"Bearer {value}"}


async def restart(rig):
    await rig.stop()
    await rig.start("fakechat")


async def test_of_simultaneous_uses_of_a_link_one_succeeds_and_a_restart_does_not_revive_it(rig, running):
    link = running.link
    answers = await asyncio.gather(*(running.sign_in(link) for _ in range(10)))
    assert sum("key" in answer for answer in answers) == 1
    await restart(rig)
    for spelling in (link, link.replace("link-", "link-0")):
        assert "already been used" in (await running.sign_in(spelling))["error"]


async def test_a_link_is_not_revived_when_the_list_of_used_ones_overflows(running, monkeypatch):
    monkeypatch.setattr(page_auth, "MOST_USED_LINKS", 3)
    links = [one_time_link(running.url, TOKEN, time.time() + 1000 + number) for number in range(6)]
    for link in links:
        assert "key" in await running.sign_in(link)
    errors = [(await running.sign_in(link))["error"] for link in links]
    assert ["expired" in error for error in errors] == [True] * 3 + [False] * 3


async def test_a_link_whose_use_cannot_be_stored_signs_nobody_in_and_is_not_lost(running, monkeypatch):
    async def full(*_):
        raise Unavailable("the disk is full")

    link = running.link
    with monkeypatch.context() as patch:
        patch.setattr(BridgeCore, "remember", full)
        assert await running.sign_in(link) == {"error": "the disk is full"}
    assert "key" in await running.sign_in(link)


async def test_an_altered_link_is_refused_and_does_not_use_up_the_real_one(running):
    link = running.link
    expiry = link.split("-")[1]
    for altered in (link[:-1], link.replace(expiry, str(int(expiry) + 1)), link.replace("link-", "key-"), "x.y", "."):
        assert list(await running.sign_in(altered)) == ["error"]
    for header in ("", "Proof", "Proof é", f"Bearer {TOKEN}"):
        assert (await running.request("POST", "/sign-in", {"Authorization": header})).status == 401
    assert (await running.request("GET", "/history", bearer(link.partition("#code=")[2]))).status == 401
    assert "key" in await running.sign_in(link)


async def test_a_key_outlives_the_hub_and_nothing_that_a_browser_sends_does(rig, running):
    browser = await running.sign_in(running.link)
    proof = await running.proof(browser["key"])
    assert (await running.request("GET", "/history", bearer(browser["pass"]))).status == 200
    assert (await running.request("POST", "/sign-in", bearer(browser["pass"]))).status == 401
    await restart(rig)
    assert (await running.request("POST", "/sign-in", proof)).status == 401
    assert (await running.request("GET", "/history", bearer(browser["pass"]))).status == 401
    with pytest.raises(aiohttp.WSServerHandshakeError):
        await running.connect(headers={}, protocols=["fakechat", f"ticket.{browser['ticket']}"])
    assert "key" in await running.sign_in(browser["key"])
    assert TOKEN not in str(browser)
    assert redact(browser["pass"]).startswith("[secret].")
    assert not any(browser[part][-32:] in rig.log() for part in ("key", "pass", "ticket"))


async def test_a_hub_that_has_let_go_of_its_port_takes_no_pass_on_a_connection_that_is_still_open(rig, running):
    browser = await running.sign_in(running.link)
    proof = await running.proof(browser["key"])
    uploading, upload = await asyncio.open_connection("127.0.0.1", running.port)
    upload.write(
        f"POST /upload?token={TOKEN} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 7\r\n"
        "Content-Type: application/x-www-form-urlencoded\r\n\r\n".encode()
    )
    await running.get("/healthz")
    stopping = asyncio.create_task(rig.stop())

    async def refused():
        return (await running.request("GET", "/history", bearer(browser["pass"]))).status == 503

    await until(refused)
    assert (await running.request("POST", "/sign-in", proof)).status == 503
    upload.write(b"text=hi")
    await uploading.read()
    upload.close()
    await stopping


async def test_a_key_lasts_90_days_from_the_last_visit(rig, running):
    first = (await running.sign_in(running.link))["key"]
    await rig.clock.advance(89 * DAY_S)
    renewed = (await running.sign_in(first))["key"]
    await rig.clock.advance(89 * DAY_S)
    assert "has not opened the page for 90 days" in (await running.sign_in(first))["error"]
    assert "key" in await running.sign_in(renewed)


async def test_a_key_does_not_follow_the_hub_to_another_port(rig, running):
    key = (await running.sign_in(running.link))["key"]
    await rig.stop()
    rig.configure(fakechat={"port": (port := free_port())})
    running.url = f"http://127.0.0.1:{port}"
    await rig.start("fakechat")
    assert "host or port" in (await running.sign_in(key))["error"]


async def test_a_ticket_opens_one_socket_soon_and_nothing_else(rig, running):
    used, late = [(await running.sign_in(running.link))["ticket"] for _ in range(2)]
    assert (await running.request("GET", "/history", {"Sec-WebSocket-Protocol": f"ticket.{used}"})).status == 401
    socket = await running.connect(headers={}, protocols=["fakechat", f"ticket.{used}"])
    assert (socket.raw.protocol, (await socket.ask(type="ping"))["type"]) == ("fakechat", "ack")
    for ticket, wait_s in ((used, 0), (late, page_auth.TICKET_S)):
        await rig.clock.advance(wait_s)
        with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
            await running.connect(headers={}, protocols=["fakechat", f"ticket.{ticket}"])
        assert refusal.value.status == 401


async def test_the_old_cookie_admits_nobody_and_is_removed(running):
    name = f"fakechat_{running.port}"
    cookie = {"Cookie": f"other=1; {name}={sign(TOKEN, 'cookie')}"}
    for path, status in (("/", 200), ("/history", 401)):
        response = await running.request("GET", path, cookie)
        assert (response.status, list(response.cookies)) == (status, [name])
        assert (response.cookies[name].value, response.cookies[name]["max-age"]) == ("", "0")
    assert not (await running.request("GET", f"/?token={TOKEN}", {})).cookies


async def test_with_no_token_nobody_gets_in(rig, client, monkeypatch):
    monkeypatch.setattr(FakechatBridge, "first_settings", lambda _: {})
    rig.configure(fakechat={"token": None})
    await rig.start("fakechat")
    key = Credential.new("key", time.time() + 60).with_secret(sign("", f"keys 127.0.0.1 {client.port}"))
    for credential in ("token.", one_time_link(client.url, "", time.time() + 60), key):
        assert list(await client.sign_in(credential)) == ["error"]
