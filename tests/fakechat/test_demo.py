"""The bare `channelkit demo`, as someone who opens its link sees it. Each test runs the real command."""

import asyncio
import json
import re
import shlex
import signal
import socket
import time
from pathlib import Path
from unittest.mock import patch

import pytest

from channelkit.testing import until

LABEL = "[stand-in, not Claude]"


class Visit:
    """A running demo, and one browser that has opened its link."""

    def __init__(self, rig, process, printed, page):
        self.rig, self.process, self.printed, self.page = rig, process, printed, page

    async def cli_json(self, *arguments):
        with patch.dict(self.rig.env, CHANNELKIT_HOME=re.search(r"CHANNELKIT_HOME=(\S+)", self.printed)[1]):
            return json.loads((await self.rig.cli(*arguments, "--json")).out)

    async def incident_states(self):
        return [each["state"] for each in await self.cli_json("incidents", "--all")]

    async def shown(self, words):
        """Waits for a message or an edit with these words, and returns the first."""
        return await until(lambda: next((each for each in self.page.frames if words in each.get("text", "")), None))

    async def card(self, number=1):
        def cards():
            return [each for each in self.page.frames if (each["type"], each.get("kind")) == ("msg", "prompt")]

        return (await until(lambda: cards()[number - 1 :]))[0]

    async def press(self, label, number=1, **fields):
        [button] = [each for each in (await self.card(number))["buttons"] if label in each["label"]]
        await self.page.ask(type="tap", data=button["data"], **fields)


async def started(rig, client, *arguments):
    rig.env["FAKECHAT_PORT"] = str(client.port)
    process = await rig.spawn("demo", *arguments)
    printed = (await asyncio.wait_for(process.stdout.readuntil(b"Ctrl-C"), 120)).decode()
    printed += (await process.stdout.readline()).decode()
    browser = await client.sign_in(re.search(r"http\S+#code=\S+", printed)[0])
    page = await client.connect(headers={"Authorization": f"Bearer {browser['pass']}"})
    return Visit(rig, process, printed, page)


@pytest.fixture
async def visit(rig, client):
    visit = await started(rig, client)
    yield visit
    if visit.process.returncode is None:
        visit.process.send_signal(signal.SIGINT)
    await visit.process.wait()


async def test_the_command_for_another_link_works_in_a_terminal_without_the_demos_variables(rig, client, visit):
    words = shlex.split(re.search(r"For another: (.*)", visit.printed)[1])
    with patch.dict(rig.env):
        del rig.env["FAKECHAT_PORT"]
        rig.env.update(word.split("=", 1) for word in words if "=" in word)
        assert f":{client.port}/" in (await rig.cli("open", "--no-browser")).out


async def test_it_prints_one_link_and_allow_brings_the_answer_and_then_the_recovery(rig, visit):
    assert len(re.findall(r"https?://", visit.printed)) == 1
    assert len([line for line in visit.printed.splitlines() if line]) <= 6

    card = await visit.card()
    assert re.search(r"^-.*\n\+", card["text"], re.MULTILINE)
    assert "script" in card["text"]
    await visit.shown("Build failed")
    await visit.shown("Claude has read it")
    [incident] = await visit.cli_json("incidents")
    assert incident["state"] == "open"
    assert [each["bridge"] for each in await visit.cli_json("events", "list")] == ["webhook"]

    await visit.press("Allow")
    answer, recovery = await visit.shown("You allowed"), await visit.shown("Recovered")
    assert (answer["type"], LABEL in answer["text"]) == ("msg", True), "an edit of the first card is out of sight"
    assert answer["seq"] < recovery["seq"]
    assert await visit.incident_states() == ["resolved"]

    await visit.shown("/summary")
    await visit.page.ask(text="hello")
    await visit.press("Allow", 2)
    await visit.shown("I got “hello”")

    visit.process.send_signal(signal.SIGINT)
    rest, errors = await visit.process.communicate()
    assert (visit.process.returncode, rest.strip(), errors) == (0, b"", b"")
    assert not list(Path(rig.env["TMPDIR"]).iterdir())


@pytest.mark.parametrize("reason", ["", "ask Dana first"])
async def test_deny_leaves_the_build_failing_until_the_user_asks_again(visit, reason):
    await visit.press("Deny", text=reason)
    answer = await visit.shown("You denied")
    assert reason in answer["text"]
    await visit.shown("**again**")
    assert await visit.incident_states() == ["open"]

    await visit.page.ask(text="Again")
    await visit.press("Allow", 2)
    await visit.shown("Recovered")
    assert await visit.incident_states() == ["resolved"]


async def test_the_link_is_not_the_one_that_lasts_only_minutes(visit):
    expires_at = int(re.search(r"#code=\D*(\d{10})", visit.printed)[1])
    assert expires_at > time.time() + 23 * 3600


async def test_the_printed_curl_line_brings_an_alert_to_the_page(visit, http):
    await visit.press("Allow")
    await visit.shown("Recovered")
    _, _, header, _, text, address = shlex.split(re.search(r"curl .*", visit.printed)[0])
    posted = await http.post(f"http://{address}", data=text, headers=dict([header.split(": ")]))
    assert posted.status == 202
    await visit.press("Deny", 2)
    await visit.shown(f"I got “{text}”")


async def test_a_named_bridge_gets_no_sample_alert(rig, client):
    visit = await started(rig, client, "fakechat")
    await visit.page.ask(text="hello")
    assert "pytest" in (await visit.card())["text"]
    assert await visit.incident_states() == []
    visit.process.send_signal(signal.SIGINT)
    assert await visit.process.wait() == 0


async def test_if_the_page_cannot_start_it_says_why_and_offers_the_webhook(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        rig.env["FAKECHAT_PORT"] = str(taken.getsockname()[1])
        process = await rig.spawn("demo")
        printed = (await asyncio.wait_for(process.stdout.readuntil(b"Ctrl-C"), 120)).decode()
    assert "fakechat did not start" in printed
    assert "curl" in printed
    assert "A build has failed" not in printed
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 0
