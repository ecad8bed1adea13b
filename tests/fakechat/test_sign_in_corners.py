"""Corners of signing in and out, on the hub's side and with no browser."""

import time
from contextlib import nullcontext
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp.test_utils import make_mocked_request

from channelkit_bridges.fakechat import page_auth
from channelkit_bridges.fakechat.credentials import one_time_link, sign
from channelkit_bridges.fakechat.settings import FakechatSettings
from tests.fakechat.client import TOKEN
from tests.fakechat.test_sign_in import DAY_S, bearer, restart


async def status(client, browser, method="GET", path="/history"):
    return (await client.request(method, path, bearer(browser["pass"]))).status


def id_of(browser):
    return browser["pass"].rpartition(".")[2]


async def test_the_hub_proves_that_it_knows_the_secret_and_refuses_a_wrong_one(running):
    challenge = (await running.get("/sign-in"))["challenge"]
    proof = await running.proof(f"token.{TOKEN}")
    nonce = proof["Authorization"].split(".")[1]
    answer = await (await running.request("POST", "/sign-in", proof)).json()
    assert answer["signature"] == sign(TOKEN, f"hub {challenge} {nonce}")
    assert "not this page's token" in (await running.sign_in("token.wrong"))["error"]
    assert "expired" in (await running.sign_in(one_time_link(running.url, TOKEN, time.time() - 60)))["error"]


async def test_a_pass_works_only_for_its_own_browser(running):
    first, second = [await running.sign_in(running.link) for _ in range(2)]
    renamed = {"pass": first["pass"].replace(id_of(first), id_of(second))}
    assert [await status(running, each) for each in (first, second, renamed)] == [200, 200, 401]


async def test_signing_out_also_ends_what_the_browser_had_before_its_last_link(running):
    async def sign_in_as(claimed):
        proof = await running.proof(running.link)
        return await (await running.request("POST", f"/sign-in?browser={claimed}", proof)).json()

    earlier = await running.sign_in(running.link)
    assert await status(running, await sign_in_as(id_of(earlier)), "POST", "/sign-out") == 200
    assert "signed out" in (await running.sign_in(earlier["key"]))["error"]
    for claimed in (id_of(earlier), "no-id"):
        anew = await sign_in_as(claimed)
        assert id_of(anew) != claimed and await status(running, anew) == 200
    assert (await running.request("POST", "/sign-out")).status == 400


async def test_a_sign_out_is_remembered_for_twice_the_life_of_a_key(rig, running):
    async def sign_in_and_out():
        browser = await running.sign_in(f"token.{TOKEN}")
        assert await status(running, browser, "POST", "/sign-out") == 200
        return browser

    first = await sign_in_and_out()
    await rig.clock.advance(179 * DAY_S)
    await sign_in_and_out()
    await restart(rig)
    # Its key has expired by now, but its ID is still not given out again.
    proof = await running.proof(f"token.{TOKEN}")
    anew = await (await running.request("POST", f"/sign-in?browser={id_of(first)}", proof)).json()
    assert id_of(anew) != id_of(first)


async def test_past_the_limit_a_new_ticket_replaces_the_oldest(running, monkeypatch):
    monkeypatch.setattr(page_auth, "MOST_TICKETS", 2)
    oldest, kept, _ = [(await running.sign_in(running.link))["ticket"] for _ in range(3)]
    with pytest.raises(aiohttp.WSServerHandshakeError):
        await running.connect(headers={}, protocols=["fakechat", f"ticket.{oldest}"])
    await running.connect(headers={}, protocols=["fakechat", f"ticket.{kept}"])


async def test_a_malformed_host_is_refused_and_only_the_outside_origin_may_use_the_outside_host(rig, client):
    rig.configure(fakechat={"origin": "https://chat.example.test"})
    await rig.start("fakechat")
    for headers, wanted in (
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "CHAT.example.test"}, 200),
        ({"Host": "a b"}, 403),
        ({"Host": "chat.example.test", "Origin": "http://chat.example.test"}, 403),
    ):
        assert (await client.request("GET", "/sign-in", headers)).status == wanted, headers


@pytest.mark.parametrize(
    ("listens_on", "host", "is_admitted"),
    [
        ("Desk.Example.test", "desk.example.test:8787", True),
        ("desk.example.test", "other.example.test", False),
        ("0.0.0.0", "0.0.0.0:8787", False),
        ("::", "[::]:8787", False),
    ],
)
def test_a_request_may_name_the_address_that_is_listened_on_unless_that_means_all(listens_on, host, is_admitted):
    core = SimpleNamespace(recall=lambda key, default: default)
    auth = page_auth.PageAuth(core, FakechatSettings(host=listens_on, token=TOKEN), 8787)
    with nullcontext() if is_admitted else pytest.raises(page_auth.HttpRefusal, match="Host is not one"):
        auth.check_host_and_origin(make_mocked_request("GET", "/", {"Host": host}))


async def test_a_link_that_has_left_the_list_of_used_ones_is_not_revived_by_others_of_its_age(running, monkeypatch):
    monkeypatch.setattr(page_auth, "MOST_USED_LINKS", 2)
    soon = time.time() + 1000
    twins = [one_time_link(running.url, TOKEN, soon) for _ in range(2)]
    for link in (*twins, one_time_link(running.url, TOKEN, soon + 20)):
        assert "key" in await running.sign_in(link)
    for link in twins:
        assert list(await running.sign_in(link)) == ["error"]
    assert "key" in await running.sign_in(one_time_link(running.url, TOKEN, soon + 10))
