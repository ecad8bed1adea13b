"""The files in examples/, run as their docstrings say, and those of docs/reference/apps.md.

tests/matrix runs the Matrix bridge.
"""

import ast
import shutil
import sys
from pathlib import Path

import pytest

from channelkit.testing import free_port, until
from tests.support.shared import ROOT
from tests.support.tutorial import write_files

EXAMPLES = ROOT / "examples"
TOKENS = {"me": "token-of-me-0123456789", "ci": "token-of-ci-0123456789"}


async def test_the_classic_webhook_has_replies_and_the_permission_relay(rig, http):
    port = free_port()
    url = f"http://127.0.0.1:{port}/"
    rig.configure(bridges={"classic": {"tokens": TOKENS, "approvers": ["me"], "port": port}})
    host = await rig.host([sys.executable, str(EXAMPLES / "classic_webhook.py")], server="webhook")

    async def post(token, text):
        try:
            async with http.post(url, data=text, headers={"Authorization": f"Bearer {token}"}) as response:
                return response.status, (await response.text()).strip()
        except OSError:
            return None

    assert (await until(lambda: post("wrong", "hello")))[0] == 401
    assert (await http.get(url)).status == 401
    assert await post(TOKENS["me"], "run the tests") == (200, "accepted")
    event = await host.next_event()
    async with http.get(url, headers={"Authorization": f"Bearer {TOKENS['me']}"}) as stream:
        request_id = host.ask_permission("pytest -x")
        assert b"pytest -x" in await stream.content.readuntil(f"yes {request_id}".encode())
        assert await post(TOKENS["ci"], f"yes {request_id}") == (200, "forbidden")
        assert await post(TOKENS["me"], f"yes {request_id}") == (200, "verdict")
        assert await host.verdict(request_id) == "allow"
        await host.reply(event, "All **green**.")
        await stream.content.readuntil(b"All green.")
    assert [each.content for each in host.events] == ["run the tests"]


def test_the_classic_webhook_is_short():
    tree = ast.parse((EXAMPLES / "classic_webhook.py").read_text())
    assert sum(isinstance(node, ast.stmt) for node in ast.walk(tree)) < 45


@pytest.fixture
async def on_call(rig, monkeypatch):
    """A chat, in a hub that has loaded the example from config.toml, and whose `systemctl` only prints its words."""
    shutil.copy(EXAMPLES / "on_call.py", rig.home)
    systemctl = Path(rig.env["PATH"], "systemctl")
    systemctl.write_text('#!/bin/sh\necho "systemctl $*"\n')
    systemctl.chmod(0o700)
    monkeypatch.setenv("PATH", rig.env["PATH"])
    monkeypatch.setattr(sys, "path", sys.path[:])
    rig.configure(hub={"apps": ["on_call:app"]})
    return await rig.chat()


async def test_the_on_call_app_has_a_tool_a_command_and_a_filter(rig, on_call):
    host = await rig.session("chat")
    assert (await host.call("service_status", service="api")).text == "systemctl --user status api"
    assert (await host.call("service_status", service="--all")).is_error

    await on_call.say("/restart everything")
    await on_call.shown("one of these: api, worker.")
    await on_call.say("/restart api")
    await on_call.tap((await on_call.card()).buttons[0])
    await on_call.shown("systemctl --user restart api")

    for text in ("the canary failed", "the disk is full"):
        await rig.cli("send", text)
    assert (await host.next_event()).content == "the disk is full\nRunbook: docs/on-call.md"
    assert rig.app_status("on-call")["state"] == "running"


async def test_the_app_of_the_guide_passes_its_own_test(rig):
    write_files(rig.project, ROOT / "docs/reference/apps.md")
    rig.program = [sys.executable, "-m", "pytest"]
    done = await rig.cli("-p", "channelkit.testing.fixtures", "-o", "asyncio_mode=auto")
    assert "1 passed" in done.out, done.out
