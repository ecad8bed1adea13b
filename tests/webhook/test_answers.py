"""`GET /events` and `GET /events/<id>`."""

import asyncio

import pytest

from channelkit.testing import until


@pytest.fixture
async def host(rig, webhook):
    await rig.start("webhook")
    return await rig.session("webhook")


async def answer(webhook, host, text, sender="ci"):
    event_id = await webhook.send("alert", sender)
    assert not (await host.reply(await host.next_event(), text)).is_error
    return event_id


async def test_a_stream_has_its_own_senders_replies_as_written(webhook, host):
    await answer(webhook, host, "before anyone listened")
    text = "**two**\nlines\u2028data: x\n\nid: 9"
    async with webhook.stream("ci") as ci, webhook.stream("me") as me:
        event_id = await answer(webhook, host, text)
        await answer(webhook, host, "for me", "me")
        await until(lambda: ci and me)
    assert ci == [{"id": ci[0]["id"], "type": "reply", "text": text, "event_id": event_id}]
    assert [entry["text"] for entry in me] == ["for me"]


async def test_last_event_id_resumes_across_a_restart(rig, webhook, host):
    async with webhook.stream("ci") as first:
        await answer(webhook, host, "one")
        await until(lambda: first)
    await answer(webhook, host, "two")
    await answer(webhook, host, "three")
    await rig.stop()
    await rig.start("webhook")
    async with webhook.stream("ci", {"Last-Event-ID": first[0]["id"]}) as rest:
        await until(lambda: len(rest) == 2)
    assert [entry["text"] for entry in rest] == ["two", "three"]


async def test_a_backlog_longer_than_a_page_arrives_whole(webhook, host, monkeypatch):
    monkeypatch.setattr("channelkit_bridges.webhook.feeds.PAGE", 2)
    for number in range(5):
        await answer(webhook, host, f"reply {number}")
    async with webhook.stream("ci", {"Last-Event-ID": "0"}) as entries:
        await until(lambda: len(entries) == 5)
    assert [entry["text"] for entry in entries] == [f"reply {number}" for number in range(5)]


async def test_prompts_go_to_approvers_even_late_ones_and_then_close(rig, webhook, host):
    async with webhook.stream("ci") as ci, webhook.stream("me") as me:
        closed, still_open = host.ask_permission("ls"), host.ask_permission("make")
        await until(lambda: len(me) == 2)
        await webhook.post(f"yes {closed}", "me")
        await until(lambda: len(me) == 3)
        await answer(webhook, host, "done")
        await until(lambda: ci)
    assert [(each["type"], each["request_id"]) for each in me] == [
        ("prompt", closed),
        ("prompt", still_open),
        ("prompt_closed", closed),
    ]
    assert [entry["type"] for entry in ci] == ["reply"]
    async with webhook.stream("me") as late:
        await until(lambda: late)
    assert [entry["request_id"] for entry in late] == [still_open]

    rig.configure(webhook={"approvers": []})
    async with webhook.stream("me", {"Last-Event-ID": "0"}) as former:
        await answer(webhook, host, "for me", "me")
        await until(lambda: former)
    assert [entry["type"] for entry in former] == ["reply"]


async def test_a_quiet_stream_is_kept_alive(rig, webhook, http):
    await rig.start("webhook")
    async with http.get(f"{webhook.url}/events", headers=webhook.auth("ci")) as response:
        assert response.content_type == "text/event-stream"
        assert await response.content.readuntil(b"\n\n") == b': connected as "ci"\n\n'
        await rig.clock.advance(16)
        assert await response.content.readuntil(b"\n\n") == b": still here\n\n"


async def test_wait_returns_with_the_answer(webhook, host):
    event_id = await webhook.send("alert")
    waiting = asyncio.create_task(webhook.get(f"/events/{event_id}?wait=600"))
    event = await host.next_event()
    assert (await webhook.get(f"/events/{event_id}"))[1]["replies"] == []
    assert not waiting.done()
    await host.reply(event, "fixed")
    outcome = {"event_id": event_id, "state": "answered", "replies": [{"text": "fixed"}], "why": ""}
    assert await waiting == (200, outcome | {"outcome": "answered", "done": True, "answer": "fixed", "failure": None})


async def test_wait_ends_with_the_state_when_nobody_answers(rig, webhook):
    await rig.start("webhook")
    event_id = await webhook.send("alert")
    waiting = asyncio.create_task(webhook.get(f"/events/{event_id}?wait=300"))
    await rig.skip_until(waiting.done, 100)
    why = "no Claude Code session is listening; run `channelkit start`"
    nothing = {"outcome": None, "replies": [], "done": False, "answer": None, "failure": None}
    assert await waiting == (200, {"event_id": event_id, "state": "stored", "why": why} | nothing)


async def test_each_event_of_a_digest_gets_its_answer(rig, webhook):
    await rig.start("webhook")
    ids = [await webhook.send(f"alert {number}") for number in range(15)]
    host = await rig.session("webhook")
    digest = await rig.skip_until(lambda: next((event for event in host.events if "digest" in event.meta), None))
    async with webhook.stream("ci") as entries:
        await host.reply(digest, "one cause")
        await until(lambda: entries)
    assert entries[0]["event_ids"] == ids[10:]
    assert (await webhook.get(f"/events/{ids[-1]}?wait=5"))[1]["replies"] == [{"text": "one cause"}]


async def test_an_event_is_its_senders_alone_and_bad_parameters_are_named(rig, webhook, http):
    await rig.start("webhook")
    event_id = await webhook.send("alert")
    assert (await webhook.get(f"/events/{event_id}", "me"))[0] == 404
    for unknown in ("e1", "nonsense", "e" + "f" * 40, "%00"):
        assert (await webhook.get(f"/events/{unknown}"))[0] == 404
    for wait in ("soon", "-1", "nan", "inf", ""):
        assert await webhook.get(f"/events/{event_id}?wait={wait}") == (
            400,
            {"error": "wait must be a number of seconds"},
        )
    for last in ("x", "-1", "9" * 19, "9" * 30):
        async with http.get(f"{webhook.url}/events", headers=webhook.auth("ci") | {"Last-Event-ID": last}) as response:
            assert response.status == 400, last
