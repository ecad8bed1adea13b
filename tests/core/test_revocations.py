"""A mistake in a settings file does not keep alive a token or a sender that the same edit took away."""

import json
from contextlib import suppress

import aiohttp
import pytest

from channelkit import Room
from channelkit.testing import free_port
from tests.support.webhook_client import TOKENS
from tests.webhook import signing
from tests.webhook.routes import Routes

TYPOS = {
    "under [hub]": {"hub": {"linger": 1}},
    "in a table's name": {"telegrm": {"approvers": []}},
    "in the bridge's table": {"webhook": {"prot": 1}},
    "in another sender": {"webhook": {"senders": {"me": {"sesion": "api"}}}},
}


async def becomes(rig, status, request):
    """Wait until the request gets this status. The bridge may be restarting meanwhile."""

    async def has_it():
        with suppress(aiohttp.ClientError):
            return (await request())[0] == status

    await rig.skip_until(has_it)


@pytest.mark.parametrize("typo", TYPOS)
async def test_a_removed_token_is_refused_and_the_others_go_on(rig, webhook, typo):
    await rig.start("webhook")
    rig.configure(**TYPOS[typo])
    rig.configure(webhook={"senders": {"ci": None}})
    await becomes(rig, 401, lambda: webhook.post("hello", "ci"))
    await becomes(rig, 202, lambda: webhook.post("hello", "me"))
    assert rig.bridge_status("webhook")["approvers"] == 0

    # A file that can no longer be parsed does not bring the token back.
    (rig.home / "config.toml").write_text("[[[")
    await rig.skip_until(lambda: "not valid TOML" in rig.status()["hub"]["problem"])
    await rig.clock.advance(2)
    await becomes(rig, 202, lambda: webhook.post("hello", "me"))
    assert (await webhook.post("hello", "ci"))[0] == 401


@pytest.mark.parametrize("typo", TYPOS)
@pytest.mark.parametrize("verb", ["rotate", "remove"])
async def test_a_typo_does_not_stop_the_command_that_takes_a_token_away(rig, webhook, typo, verb):
    await rig.start("webhook")
    rig.configure(**TYPOS[typo])
    done = await rig.cli("access", "webhook", verb, "ci")
    assert (done.code, "nobody can approve until" in done.out) == (0, True)
    assert (await webhook.post("hello", "ci"))[0] == 401
    if verb == "rotate":
        assert (await webhook.post("hello", done.out.split()[-1]))[0] == 202


async def test_rotating_the_pages_token_with_a_typo_under_hub_shuts_the_old_one_out(rig, http):
    rig.configure(fakechat={"port": (port := free_port()), "token": "the-token-of-the-page"})
    await rig.start("fakechat")

    async def status():
        async with http.get(f"http://127.0.0.1:{port}/history?token=the-token-of-the-page") as response:
            return response.status

    assert await status() == 200
    rig.configure(hub={"linger": 1})
    done = await rig.cli("access", "fakechat", "rotate")
    assert (done.code, "signed out" in done.out, await status()) == (0, True, 401)


async def test_a_typo_in_a_senders_own_table_does_not_lock_it_out(rig, webhook):
    await rig.start("webhook")
    rig.configure(webhook={"senders": {"ci": {"token": None, "tokn": TOKENS["ci"]}}})
    await rig.skip_until(lambda: "tokn" in rig.bridge_status("webhook")["detail"])
    await rig.clock.advance(2)
    assert (await webhook.post("hello", "ci"))[0] == 202


async def test_a_token_that_is_taken_out_of_the_env_file_is_refused(rig, webhook):
    (env_file := rig.bridge_folder("webhook") / ".env").write_text(f"CI_TOKEN={TOKENS['ci']}\n")
    rig.configure(webhook={"senders": {"ci": {"token": None, "token_env": "CI_TOKEN"}}})
    await rig.start("webhook")
    await webhook.send("hello")
    env_file.write_text("")
    await becomes(rig, 401, lambda: webhook.post("hello", "ci"))


async def test_a_routes_replaced_secret_is_refused(rig, webhook):
    routes = Routes(rig, webhook)
    await routes.start(github={})
    assert signing.SECRET in (rig.home / "config.toml").read_text()
    rig.configure(hub={"linger": 1}, webhook={"routes": {"github": {"secret": "another-secret-0123456789"}}})
    await becomes(rig, 401, lambda: routes.post("github", {"zen": "hi"}, "ping"))


async def test_whoever_an_allowlist_with_a_mistake_no_longer_lists_is_refused(rig, chat):
    groups = {"room1": {"allowFrom": ["1", "2"]}, "room2": {}, "room3": {"allowFrom": ["2"]}}
    rig.write_access("chat", allowFrom=["1", "2"], groups=groups)
    assert chat.core.admits("2")
    groups = {"room1": {"allowFrom": ["1"]}, "room3": {"allowFrom": []}}
    rig.write_access("chat", allowFrom=["1", "3"], groups=groups, chunkMode="lines")
    places = [None, Room("room1"), Room("room2"), Room("room3")]
    admitted = {sender: [chat.core.admits(sender, place) for place in places] for sender in "123"}
    assert admitted == {"1": [True, True, False, False], "2": [False] * 4, "3": [False] * 4}

    (rig.bridge_folder("chat") / "access.json").write_text(json.dumps({"allowFrom": ["2"]})[:-1])
    assert not chat.core.admits("2")
    rig.write_access("chat", allowFrom=["2"])
    assert chat.core.admits("2")


async def test_a_groups_new_list_narrows_its_old_one_despite_a_mistake(rig, chat):
    rig.write_access("chat", allowFrom=["1", "2"], groups={"room1": {}, "room2": {"allowFrom": ["*"]}})
    assert chat.core.admits("2", Room("room1"))
    only_one = {"allowFrom": ["1"]}
    rig.write_access("chat", allowFrom=["1", "2"], groups={"room1": only_one, "room2": only_one}, chunkMode="lines")
    for room in ("room1", "room2"):
        assert [chat.core.admits(sender, Room(room)) for sender in "12"] == [True, False]


@pytest.mark.parametrize("edit", [{"token": False}, {"token": "a-new-token", "old_token": TOKENS["ci"]}])
async def test_a_token_that_is_switched_off_or_set_aside_is_refused(rig, webhook, edit):
    await rig.start("webhook")
    rig.configure(webhook={"senders": {"ci": edit}})
    await becomes(rig, 401, lambda: webhook.post("hello", "ci"))
    assert (await webhook.post("hello", "False"))[0] == 401
    assert (await webhook.post("hello", "a-new-token"))[0] == (202 if edit["token"] else 401)


async def test_a_token_replaced_in_an_env_file_with_a_bad_line_is_refused(rig, webhook):
    (env_file := rig.bridge_folder("webhook") / ".env").write_text(f"CI_TOKEN={TOKENS['ci']}\n")
    rig.configure(webhook={"senders": {"ci": {"token": None, "token_env": "CI_TOKEN"}}})
    await rig.start("webhook")
    env_file.write_text("CI_TOKEN=a-new-token\nnot a setting\n")
    await becomes(rig, 202, lambda: webhook.post("hello", "a-new-token"))
    assert (await webhook.post("hello", "ci"))[0] == 401


async def test_asking_for_tokens_again_takes_effect_despite_a_typo_under_hub(rig, webhook):
    rig.configure(webhook={"auth": "none"})
    await rig.start("webhook")
    await webhook.send("hello", None)
    rig.configure(hub={"linger": 1}, webhook={"auth": "token"})
    await becomes(rig, 401, lambda: webhook.post("hello", None))
