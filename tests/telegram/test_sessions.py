"""Real hubs, several sessions, and the whole way from an alert to a phone."""

import asyncio
import hashlib
import hmac
import json
import sqlite3
from contextlib import closing, suppress

import pytest

from channelkit.testing import free_port, until
from channelkit.testing.telegram import FakeTelegram, TelegramFault
from tests.webhook.our_bodies import ours

FORUM = -1001234567890


@pytest.fixture
async def real_time(rig):
    """The fake for a hub that is a process of its own."""
    async with FakeTelegram() as fake:
        fake.configure(rig, allow=["111"], approvers=["111"])
        yield fake


def count_events(rig):
    """Much cheaper than `rig.events`, which would take the processor from the hub."""
    address = f"file:{rig.home / 'channelkit.db'}?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, uri=True)) as db:
        return db.execute("SELECT count(*) FROM events").fetchone()[0]
    return 0


async def test_killing_the_hub_between_storing_and_confirming_loses_and_repeats_nothing(rig, real_time):
    ada, texts = real_time.person(111), [f"update {number}" for number in range(250)]
    for text in texts:
        ada.say(text)
    for answered_polls, stored in ((1, 30), (2, 130)):
        # A poll brings 100. The one that would confirm the last of them never gets through.
        real_time.faults.add("getUpdates", *[None] * answered_polls, TelegramFault(socket="hang"))
        hub = await rig.spawn("hub")
        await until(lambda stored=stored: count_events(rig) >= stored, 60)
        hub.kill()
        await hub.wait()
        real_time.faults.clear()
        assert count_events(rig) + len(real_time.updates) > len(texts)
    await rig.start("telegram")
    await until(lambda: not len(real_time.updates), 60)
    assert [event.content for event in rig.events()] == texts
    assert real_time.token not in rig.log()


async def test_three_sessions_share_one_poller(rig, real_time):
    ada = real_time.person(111)
    a = await rig.session("telegram", name="a")
    ada.say("0")
    await a.next_event()
    b = await rig.session("telegram", name="b", flags=[])
    c = await rig.session("telegram", name="c")
    for number in range(1, 20):
        ada.say(str(number))
    await until(lambda: len(a.events) == 20 and {event.state for event in rig.events()} == {"seen"})
    await a.close()
    ada.say("next")
    await c.next_event()
    assert [event.content for event in a.events] == [str(number) for number in range(20)]
    assert (b.events, b.dropped, [event.content for event in c.events]) == ([], [], ["next"])
    assert (real_time.updates.overlaps, real_time.calls["getMe"]) == (0, 1)


async def test_ten_sessions_on_one_bot_get_only_their_own(rig, telegram, running, ada, allow_groups):
    allow_groups(FORUM, requireMention=False)
    hosts = await asyncio.gather(*(rig.session("telegram", name=f"s{number}") for number in range(10)))
    topics = [ada.within(FORUM, 100 + number) for number in range(10)]
    for number, topic in enumerate(topics):
        topic.say(f"/use@fake_bot s{number}")
    for round_ in range(2):
        for number, topic in enumerate(topics):
            topic.say(f"{round_} for s{number}")
    await rig.skip_until(lambda: sum(len(host.events) for host in hosts) == 20)

    for host in hosts:
        host.ask_permission(request_id="abcde")  # The same ID in all, so only the button tells them apart.
    for number, topic in enumerate(topics):
        card = await rig.skip_until(lambda number=number: ada.chat.find(f"session s{number}"))
        ada.tap(card, "Deny" if number % 3 else "Allow")
        replying = asyncio.create_task(hosts[number].reply(hosts[number].events[0], f"from s{number}"))
        await rig.skip_until(replying.done)
        # Behind the group's rate limit, the tool returns while the reply is still queued.
        reply = await rig.skip_until(lambda topic=topic, number=number: topic.chat.find(f"from s{number}"))
        assert reply.topic == topic.topic

    await until(lambda: all(host.verdicts for host in hosts))
    for number, host in enumerate(hosts):
        assert [event.content for event in host.events] == [f"0 for s{number}", f"1 for s{number}"]
        assert host.verdicts == [("abcde", "deny" if number % 3 else "allow")]
    assert telegram.updates.overlaps == 0


async def test_a_failed_github_run_is_approved_and_answered_on_telegram(rig, real_time, http):
    ada, port, secret = real_time.person(111), free_port(), "the-secret-of-the-route"
    route = {"provider": "github", "secret": secret, "only": "failures", "reply_to": "telegram:111"}
    rig.configure(webhook={"port": port, "routes": {"gh": route}})
    host = await rig.session("webhook", "telegram")
    await until(lambda: {bridge["state"] for bridge in rig.status()["bridges"]} == {"running"})

    body = json.dumps(ours("github/workflow_run")).encode()
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Event": "workflow_run",
        "X-GitHub-Delivery": "delivery-1",
        "X-Hub-Signature-256": f"sha256={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}",
    }
    async with http.post(f"http://127.0.0.1:{port}/gh", data=body, headers=headers) as response:
        assert response.status == 202
    alert, run = await host.next_event(), json.loads(body)["workflow_run"]
    assert run["html_url"] in alert.content

    request_id = host.ask_permission(f"gh run view {run['id']} --log-failed")
    card = await until(lambda: ada.chat.find(f"gh run view {run['id']} --log-failed"))
    ada.tap(card, "Allow")
    assert await host.verdict(request_id) == "allow"

    assert not (await host.reply(alert, "A flaky test: **re-run** it.")).is_error
    answer = ada.chat.find("A flaky test: re-run it.")
    heading, _, emphasis = answer.styled("bold")
    assert run["name"] in heading and emphasis == "re-run"
    await until(lambda: not card.buttons)
    assert [event.state for event in rig.events()] == ["answered"]
