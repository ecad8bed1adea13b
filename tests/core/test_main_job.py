"""The whole round trip, with real processes and real `curl`. CI also runs this against installed copies."""

import asyncio
import json
import os
import shutil
import tomllib

import pytest

from channelkit.testing import free_port, until
from tests.support.shared import PAYLOADS, needs_payloads

CURL = shutil.which("curl")
pytestmark = pytest.mark.skipif(not CURL, reason="curl is not installed")


@pytest.fixture
def warm_start():
    """None, so that every process starts as it does for a user."""


async def curl(token, *arguments):
    return await asyncio.create_subprocess_exec(
        *(CURL, "-sS", "-H", f"Authorization: Bearer {token}", *arguments), env={}, stdout=asyncio.subprocess.PIPE
    )


async def curl_json(token, *arguments):
    return json.loads((await (await curl(token, *arguments)).communicate())[0])


async def round_trip(rig, body_argument):
    if installed := os.environ.get("CHANNELKIT_UNDER_TEST"):
        rig.program = [installed]
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    rig.configure(webhook={"port": port})
    host = await rig.session("webhook")
    await until(lambda: rig.bridge_status("webhook")["state"] == "running")
    senders = tomllib.loads((rig.home / "config.toml").read_text())["webhook"]["senders"]
    ci, me = senders["ci"]["token"], senders["me"]["token"]

    accepted = await curl_json(ci, "--data-binary", body_argument, url)
    event = await host.next_event()
    assert (accepted["status"], event.event_id) == ("accepted", accepted["event_id"])

    request_id = host.ask_permission("pytest -x")
    stream = await curl(me, "-N", f"{url}/events")
    while not (line := await stream.stdout.readline()).startswith(b"data: "):
        assert line
    stream.kill()
    await stream.communicate()
    prompt = json.loads(line[6:])
    assert (prompt["request_id"], json.loads(prompt["input_preview"])) == (request_id, {"command": "pytest -x"})
    assert "error" in await curl_json(ci, "-d", f"no {request_id}", url)
    assert (await curl_json(me, "-d", f"yes {request_id}", url))["status"] == "verdict"
    assert await host.verdict(request_id) == "allow"

    assert not (await host.reply(event, "A flaky test; **re-run** it.")).is_error
    assert await curl_json(ci, f"{url}/events/{event.event_id}?wait=10") == {
        "event_id": event.event_id,
        "state": "answered",
        "outcome": "answered",
        "replies": [{"text": "A flaky test; **re-run** it."}],
        "why": "",
        "done": True,
        "answer": "A flaky test; **re-run** it.",
        "failure": None,
    }
    assert (host.verdicts, host.events, host.unsolicited) == ([(request_id, "allow")], [event], [])
    return host, event


async def test_an_alert_is_answered_and_a_tool_call_approved(rig):
    _, event = await round_trip(rig, "build failed on main")
    assert event.content == "build failed on main"
    assert event.meta.keys() == {"event_id", "bridge", "chat_id", "user", "user_id", "ts", "path", "method"}


@needs_payloads
async def test_a_real_github_failure_is_cut_in_the_event_and_whole_in_inbox(rig):
    path = PAYLOADS / "github" / "workflow_run.failure.json"
    host, event = await round_trip(rig, f"@{path}")
    assert event.content.startswith(path.read_text()[:8000])
    assert "Call inbox" in event.content[8000:8200]
    assert path.read_text() in (await host.call("inbox", event_id=event.event_id)).text
