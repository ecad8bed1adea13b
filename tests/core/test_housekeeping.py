"""`open`, tokens and `uninstall`."""

import json
from pathlib import Path

import pytest

from channelkit.testing import free_port
from tests.support.webhook_client import TOKENS


@pytest.fixture
def page(rig):
    rig.configure(fakechat={"port": (port := free_port()), "token": "token-of-the-page-0123456789"})
    return f"http://127.0.0.1:{port}/#code="


async def test_open_prints_the_lines_and_opens_the_page_only_while_it_is_ours(rig, webhook, page):
    (browser := Path(rig.env["PATH"], "browser")).write_text('#!/bin/sh\necho "$1" >>"$0.log"\n')
    browser.chmod(0o700)
    rig.env["BROWSER"] = str(browser)
    assert "fakechat is not running" in (await rig.cli("open")).out
    await rig.start("webhook", "fakechat")
    done = await rig.cli("open")
    assert all(each in done.out for each in (page, "curl", TOKENS["ci"]))
    await rig.cli("open", "--no-browser")
    (opened,) = Path(f"{browser}.log").read_text().splitlines()
    assert opened.startswith(page)
    assert "token-of-the-page" not in opened + done.out


async def test_a_token_is_made_replaced_and_revoked_by_the_time_the_command_returns(rig, webhook):
    async def access(*arguments):
        done = await rig.cli("access", "webhook", *arguments)
        assert done.code == 0, done
        return done.out.split()[-1]

    async def statuses(*tokens):
        return [(await webhook.post("x", each))[0] for each in tokens]

    rig.configure(webhook={"approvers": ["me", "cron"]})
    await rig.start("webhook")
    first = await access("allow", "cron")
    await access("allow", "cron")
    assert (await statuses(first), rig.bridge_status("webhook")["approvers"]) == ([202], 1)
    assert first in (await rig.cli("open")).out
    second = await access("rotate", "cron")
    assert await statuses(first, second) == [401, 202]
    await access("remove", "cron")
    await access("remove", "me")
    assert (await statuses(second, "me", "ci"), rig.bridge_status("webhook")["approvers"]) == ([401, 401, 202], 0)
    assert first not in rig.log()


async def test_a_token_from_a_variable_that_this_shell_lacks_can_be_replaced_and_revoked(rig, webhook):
    rig.configure(webhook={"senders": {name: {"token_env": f"TOKEN_{name}"} for name in "AB"}})
    assert [(await rig.cli("access", "webhook", *each)).code for each in (("rotate", "A"), ("remove", "B"))] == [0, 0]
    assert "TOKEN_" not in (rig.home / "config.toml").read_text()


async def test_the_pages_token_is_replaced(rig, page, http):
    await rig.start("fakechat")
    link = (await rig.cli("access", "fakechat", "rotate")).out.split()[-1]
    assert link.startswith(page)
    old = await http.get(page.replace("#code=", "history?token=token-of-the-page-0123456789"))
    assert old.status == 401


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("webhook rotate", "ci, me"),
        ("webhook rotate nobody", "ci, me"),
        ("webhook remove nobody", "no sender"),
        ("webhook allow route:ci", "that is a route"),
        ("fakechat allow friend", "one token"),
        ("telegram rotate", "setup telegram"),
    ],
)
async def test_what_has_no_token_is_refused_and_nothing_changes(rig, webhook, page, arguments, words):
    before = (rig.home / "config.toml").read_text()
    done = await rig.cli("access", *arguments.split())
    assert (done.code, words in done.err, (rig.home / "config.toml").read_text()) == (1, True, before)


async def test_uninstall_keeps_the_data_and_purge_deletes_only_ours(rig, webhook):
    home = rig.home
    await rig.session("webhook")
    await rig.cli("send", "kept")
    for name in (
        theirs := ["channelkit.db.backup", "inbox/letter.txt", "logs/app.log", "my_bridge.py", "run/deploy.sh"]
    ):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text("")
    (token := rig.bridge_folder("telegram") / ".env").write_text("")
    assert (await rig.cli("uninstall")).code == 0
    assert ([each.content for each in rig.events()], rig.status()["hub"]) == (["kept"], None)
    assert (await rig.cli("uninstall", "--purge")).code == 0
    left = sorted(str(each.relative_to(home)) for each in home.rglob("*") if not each.is_dir())
    assert (left, token.exists()) == (theirs, True)


async def test_uninstall_leaves_another_programs_server(rig):
    entry = {"command": "/home/me/channelkit/.venv/bin/mkdocs-mcp", "args": ["serve"]}
    folder = Path(rig.env.get("CLAUDE_CONFIG_DIR") or rig.env["HOME"])
    folder.mkdir(exist_ok=True, parents=True)
    (folder / ".claude.json").write_text(json.dumps({"mcpServers": {"docs": entry}}))
    assert "mcp remove docs" not in (await rig.cli("uninstall")).out


async def test_remove_does_not_claim_that_a_token_is_dead_while_it_works(rig, webhook):
    await rig.start("webhook")
    rig.configure(webhook={"senders": {"cron": {"token_env": "NOT_IN_THE_HUB"}}})
    done = await rig.cli("access", "webhook", "remove", "ci")
    claims = done.code == 0 or "no longer works" in done.out
    assert not claims or (await webhook.post("x", "ci"))[0] == 401, done
