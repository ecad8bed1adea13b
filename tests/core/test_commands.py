"""`send`, `status`, `events`, `hooks`, `demo` and `doctor`, as a user runs them."""

import asyncio
import json
import re
import signal
import tomllib
from pathlib import Path
from unittest.mock import patch

import pytest

from channelkit.testing import free_port, until


async def read_until(process, pattern):
    text = ""
    while not (found := re.search(pattern, text)):
        line = await process.stdout.readline()
        assert line, text + (await process.stderr.read()).decode()
        text += line.decode()
    return found, text


async def test_every_command_has_help(rig):
    listing = await rig.cli("--help")
    assert {"start", "demo", "serve", "doctor", "edge", "service"} <= set(listing.out.split())
    assert "--listen" in (await rig.cli("serve", "--help")).out


async def test_status_and_events_work_with_no_hub_and_create_nothing(rig):
    status = json.loads((await rig.cli("status", "--json")).out)
    assert (status["hub"], status["bridges"], status["sessions"]) == (None, [], [])
    assert json.loads((await rig.cli("events", "list", "--json")).out) == []
    assert not list(Path(rig.env["HOME"]).iterdir())


async def test_send_stores_with_no_session_and_events_shows_it_after_stop(rig):
    first = await rig.cli("send", "-", "--meta", "job=nightly", stdin=b"\xef\xbb\xbfred \x1b[31m alert")
    assert "no Claude Code session is listening" in first.err
    await rig.cli("send", "x" * 9000)
    await rig.cli("stop")
    listed = json.loads((await rig.cli("events", "list", "--json", "--limit", "0")).out)
    assert [(event["state"], event["content"]) for event in listed] == [
        ("stored", "red \x1b[31m alert"),
        ("stored", "x" * 9000),
    ]
    assert len(json.loads((await rig.cli("events", "list", "--json", "--limit", "1")).out)) == 1
    shown = (await rig.cli("events", "show", first.out.strip())).out
    assert "job: nightly" in shown
    assert "red \\x1b[31m alert" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["send", " "], "empty"),
        (["send", "x", "--meta", "user=owner"], "--meta"),
        (["events", "show", "e1"], "no event"),
        (["setup", "telegran"], "no bridge named"),
    ],
)
async def test_bad_input_gets_a_clear_error(rig, arguments, cause):
    result = await rig.cli(*arguments)
    assert (result.code != 0, cause in result.err, "Traceback" in result.err) == (True, True, False)


async def test_send_waits_for_the_named_sessions_answer_and_tail_follows_it(rig, chat):
    await rig.session("chat")
    host = await rig.session("chat", name="api")
    tail = await rig.spawn("events", "tail")
    sending = asyncio.create_task(rig.cli("send", "is main green?", "--session", "api", "--wait"))
    event = await host.next_event()
    await read_until(tail, "is main green")
    await host.reply(event, "yes")
    assert ((await sending).code, (await sending).out) == (0, "yes\n")
    await read_until(tail, "answered")
    assert "api" in (await rig.cli("status")).out


async def test_hooks_prints_settings_with_the_prompt_timeout(rig):
    rig.configure(hub={"prompt_ttl_s": 900})
    hooks = json.loads((await rig.cli("hooks", "--server", "mine")).out)["hooks"]
    timeouts = {event: entries[0]["hooks"][0]["timeout"] for event, entries in hooks.items()}
    assert timeouts.pop("PermissionRequest") == 900
    assert set(timeouts.values()) == {5}
    assert {entries[0]["hooks"][0]["server"] for entries in hooks.values()} == {"mine"}


async def test_the_demo_runs_the_main_job_and_keeps_nothing(rig, http):
    rig.configure(webhook={"port": free_port()})
    demo = await rig.spawn("demo", "webhook")
    _, welcome = await read_until(demo, "Ctrl-C")
    ci, me = ({"Authorization": header} for header in dict.fromkeys(re.findall(r"Bearer [\w-]+", welcome)))
    url = re.search(r"http://[\d.:]+", welcome)[0]
    event_id = (await (await http.post(url, data="build failed", headers=ci)).json())["event_id"]
    verdict, _ = await read_until(demo, r"yes \w{5}")

    async def approved():
        return (await (await http.post(url, data=verdict[0], headers=me)).json()).get("status") == "verdict"

    await until(approved)
    answer = await (await http.get(f"{url}/events/{event_id}?wait=20", headers=ci)).json()
    assert "stand-in" in answer["replies"][0]["text"]
    with patch.dict(rig.env, CHANNELKIT_HOME=re.search(r"CHANNELKIT_HOME=(\S+)", welcome)[1]):
        assert "pytest" in (await rig.cli("audit")).out
    demo.send_signal(signal.SIGINT)
    assert (await demo.wait(), await demo.stderr.read()) == (0, b"")
    assert not list(Path(rig.env["TMPDIR"]).iterdir())
    assert "senders" not in tomllib.loads((rig.home / "config.toml").read_text())["webhook"]


async def test_doctor_passes_a_healthy_path_and_its_probe_is_answered(rig, webhook):
    await rig.start("webhook")
    host = await rig.session("webhook")
    doctor = asyncio.create_task(rig.cli("doctor", "--probe"))
    await host.reply(await host.next_event(), "ok")
    assert ((await doctor).code, "it was answered" in (await doctor).out) == (0, True), doctor.result()


async def test_the_probe_says_where_an_event_stops_and_leaves_none_behind(rig, webhook):
    await rig.start("webhook")
    await rig.session("webhook", drops=True)
    result = await rig.cli("doctor", "--probe", "--timeout", "1")
    assert (result.code, "was pushed" in result.out, "dropping events" in result.out) == (1, True, True)
    assert not rig.events()


async def test_doctor_names_each_cause_with_its_remedy(rig, webhook):
    await rig.start("webhook")
    await rig.session("webhook", flags=[])
    rig.env |= {"DISABLE_TELEMETRY": "1", "CLAUDE_CODE_USE_BEDROCK": "1"}
    rig.configure(telegram={"approvers": ["5"], "api_url": f"http://127.0.0.1:{free_port()}"})
    rig.write_access("telegram", allowFrom=["1"], groups={"-100": {"allowFrom": []}})
    (rig.home / "config.toml").chmod(0o644)
    settings = {"enabledPlugins": {"telegram@claude-plugins-official": True}}
    Path(rig.env["HOME"], ".claude", "settings.json").write_text(json.dumps(settings))
    result = await rig.cli("doctor")
    assert result.code == 1
    for expected in (
        "DISABLE_TELEMETRY is set, which can keep channels off",
        "Amazon Bedrock",
        "chmod 600",
        "started without --dangerously-load-development-channels",
        "claude plugin disable telegram@",
        "empty sender list",
        "the approver 5 is not admitted",
        "channelkit setup telegram",
    ):
        assert expected in result.out


async def test_doctor_finds_a_missing_registration_and_a_mistyped_key(rig):
    rig.configure(hub={"linger": 5})
    result = await rig.cli("doctor")
    assert (result.code, "'linger_s'" in result.out, "no channelkit server is registered" in result.out) == (
        1,
        True,
        True,
    )


async def test_a_setup_that_fails_leaves_its_bridge_unconfigured(rig):
    (rig.home / "extra.py").write_text("""
import channelkit

class Half(channelkit.Bridge):
    def first_settings(self):
        return {} if self.settings.approvers else {"approvers": ["me"]}

    async def setup(self, guide):
        raise channelkit.Misconfigured("no luck")
""")
    installed = rig.home / "extra-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[channelkit.bridges]\nhalf = extra:Half\n")
    rig.env["PYTHONPATH"] = str(rig.home)
    assert "no luck" in (await rig.cli("setup", "half")).err
    assert tomllib.loads((rig.home / "config.toml").read_text()) == {}
