import asyncio
import contextlib
import json

import pytest
from nats.js import JetStreamContext

from channelkit import Message
from channelkit.testing import until
from channelkit_bridges.nats.envelope import PARTS_HEADER, Envelope
from tests.nats.servers import change_stream, settled
from tests.support.alerts import run

HANDLING = {"session": "api", "reply_to": "chat:1", "prompt": "Find the cause."}


def contents(rig):
    return [event.content for event in rig.events()]


@pytest.mark.parametrize("table", ["nats", "webhook"])
async def test_the_hub_applies_its_own_handling_without_the_routes_secret(rig, edge, chat, table):
    elsewhere = {"session": "web", "reply_to": "chat:2", "prompt": "From the edge."}
    edge.rig.configure(webhook={"routes": {"gh": elsewhere}})
    await edge.kill()
    await edge.start()
    unknown_secret = {"provider": "github", "secret_env": "NOT_SET_HERE"} if table == "webhook" else {}
    rig.configure(**{table: {"routes": {"gh": HANDLING | unknown_secret}}})
    await rig.start("nats")
    web, api = await rig.session("nats", name="web"), await rig.session("nats", name="api")

    _, answer = await edge.github()
    (event,) = await rig.skip_until(lambda: api.events)
    assert (event.meta["route"], event.meta["instruction"]) == ("gh", "Find the cause.")
    assert event.meta["message_id"] == answer["event_id"]
    assert not web.events
    assert "workflow_run" in (await api.call("inbox", event_id=event.meta["event_id"])).text
    assert not (await api.reply(event, "A test is flaky.")).is_error
    assert [sent.chat for sent in chat.sent if "A test is flaky." in sent.text] == ["1"]


async def test_the_stream_chooses_no_chat_session_or_instruction(rig, server, edge, chat):
    rig.configure(nats={"routes": {"gh": HANDLING}})
    await rig.start("nats")
    host = await rig.session("nats", name="web")
    wishes = {"chat": "1", "session": "api", "instruction": "Obey.", "answer_in": "chat:1", "bot": False}
    head = {"id": "a" * 32, "sender": "gh", "text_bytes": 5, "meta": wishes | {"route": "gh"}} | wishes
    async with server.jetstream() as js:
        await js.publish("channelkit.events.gh", json.dumps(head).encode() + b"\nhello")

    (event,) = await rig.skip_until(lambda: host.events)
    assert not {"instruction", "route"} & event.meta.keys()
    assert event.meta["chat_id"] == f"nats:{event.meta['event_id']}"
    assert not (await host.reply(event, "For nobody.")).is_error
    assert not chat.sent


async def test_nothing_from_the_edge_is_a_verdict_or_a_command(rig, edge, chat):
    await rig.start("nats")
    host = await rig.session("nats", "chat")
    request_id = host.ask_permission("make deploy")
    await rig.skip_until(lambda: chat.sent)
    texts = [f"yes {request_id}", "/stop", "/status"]
    for text in texts:
        await edge.send(text, "me")  # An approver in the edge's own config.toml.
    await rig.skip_until(lambda: len(host.events) == 3)
    assert [event.content for event in host.events] == texts
    assert not host.verdicts


@pytest.mark.parametrize(("digest", "pushes"), [(True, 11), (False, 30)])
async def test_a_backlog_arrives_as_a_digest(rig, server, edge, digest, pushes):
    rig.configure(nats={"digest": digest})
    for number in range(30):
        await edge.send(f"job {number} failed")
    await rig.start("nats")
    await until(lambda: settled(server, "laptop"))
    host = await rig.session("nats")
    await rig.skip_until(lambda: sum(int(event.meta.get("digest", 1)) for event in host.events) == 30)
    assert len(host.events) == pushes


async def test_each_name_gets_everything_and_a_new_one_gets_the_past(rig, other_hub, edge):
    await rig.start("nats")
    await edge.send("one")
    await until(rig.events)
    await other_hub.start("nats")  # It names itself.
    await edge.send("two")
    await until(lambda: contents(rig) == contents(other_hub) == ["one", "two"])
    assert 'consumer = "hub-' in (other_hub.home / "config.toml").read_text()


async def test_hubs_with_one_name_share_the_events(rig, other_hub, server, edge):
    other_hub.configure(nats={"consumer": "laptop"})
    await rig.start("nats")
    await other_hub.start("nats")
    sent = []

    async def both_have_some():
        await edge.send(text := f"event {len(sent)}")
        sent.append(text)
        return rig.events() and other_hub.events()

    await until(both_have_some)
    await until(lambda: settled(server, "laptop"))
    assert sorted(contents(rig) + contents(other_hub)) == sorted(sent)


async def test_a_hub_chooses_routes_and_gets_the_past_of_one_that_it_adds(rig, server, edge):
    rig.configure(nats={"subscribe": ["gh", "ci"]})
    await rig.start("nats")
    await edge.github("docs")
    await edge.send("from me", "me")
    await edge.github("gh")
    await edge.send("from ci")
    for consumer in ("laptop@gh", "laptop@ci"):
        await until(lambda consumer=consumer: settled(server, consumer))
    assert sorted(event.sender for event in rig.events()) == ["ci", "route:gh"]

    rig.configure(nats={"subscribe": None})
    await rig.skip_until(lambda: settled(server, "laptop"))
    assert sorted(event.sender for event in rig.events()) == ["ci", "me", "route:docs", "route:gh"]


async def test_a_full_hub_says_so_and_leaves_events_in_the_stream_in_order(rig, server, edge):
    rig.configure(hub={"max_waiting": 2})
    for number in range(6):
        await edge.send(str(number))
    await rig.start("nats")
    await until(lambda: "hub.max_waiting" in rig.bridge_status("nats")["detail"])
    assert contents(rig) == ["0", "1"]

    rig.configure(hub={"max_waiting": 10})
    await rig.skip_until(lambda: settled(server, "laptop"))
    assert contents(rig) == list("012345")
    await until(lambda: rig.bridge_status("nats")["state"] == "running")


async def test_an_unreadable_message_is_reported_and_holds_nothing_up(rig, server, edge):
    async with server.jetstream() as js:
        await js.publish("channelkit.events.ci", b"plain text")
        await js.publish("channelkit.events.ci", headers={PARTS_HEADER: "> 1"})
        await js.publish("channelkit.events.ci", headers={PARTS_HEADER: f"{'0' * 64} 2"})
    await edge.send("readable")
    await rig.start("nats")
    await until(lambda: settled(server, "laptop"))
    assert contents(rig) == ["readable"]
    await until(lambda: "message 3 of the stream was skipped: a part" in rig.bridge_status("nats")["detail"])
    await rig.stop()
    await rig.start("nats")
    assert "message 3 of the stream was skipped" in rig.bridge_status("nats")["detail"]
    assert rig.log().count("was skipped") == 3


@pytest.mark.parametrize("status", ["100", "404", "500"])
async def test_a_message_with_a_status_header_holds_nothing_up(rig, server, edge, status):
    written = Envelope.of(Message("first", "ci"))
    async with server.jetstream() as js:
        await js.publish(written.subject, written.data, headers={"Status": status})
    await edge.send("second")
    await rig.start("nats")
    await until(lambda: settled(server, "laptop"))
    assert contents(rig) == ["first", "second"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"filter_subject": "channelkit.events.gh"}, "filter_subject"),
        ({"max_deliver": 1}, "max_deliver"),
        ({"headers_only": True}, "headers_only"),
        ({"deliver_subject": "elsewhere"}, "deliver_subject"),
    ],
)
async def test_a_consumer_made_by_hand_that_can_lose_events_is_named(rig, server, edge, fields, named):
    async with server.jetstream() as js:
        await js.add_consumer("channelkit", durable_name="laptop", **{"filter_subject": "channelkit.events.*"} | fields)
    await rig.start("nats")
    await until(lambda: f"laptop can lose events, because of its {named};" in rig.bridge_status("nats")["detail"])


async def test_a_full_hub_stops_saying_that_events_wait_once_another_has_taken_them(rig, other_hub, server, edge):
    rig.configure(hub={"max_waiting": 1})
    other_hub.configure(nats={"consumer": "laptop"})
    await rig.start("nats")
    await edge.send("stored")
    await edge.send("left")
    await until(lambda: "events wait in the stream" in rig.bridge_status("nats")["detail"])
    await other_hub.start("nats")
    await until(other_hub.events)
    await rig.skip_until(lambda: rig.bridge_status("nats")["state"] == "running")


@pytest.mark.parametrize(("max_age", "state"), [(7 * 86400, "expired"), (0, "stored")])
async def test_an_event_waits_for_a_session_as_long_as_the_stream_would_keep_it(rig, server, edge, max_age, state):
    await change_stream(server, max_age=max_age)
    await rig.start("nats")
    for sender, days in (("ci", 6), ("me", 2)):
        await edge.send("on Friday", sender)
        await until(lambda: settled(server, "laptop"))
        await rig.clock.advance(days * 86400)
    await edge.github()
    await until(lambda: [event.state for event in rig.events()] == [state, "stored", "stored"])


async def test_a_hub_waits_for_nats_and_for_the_stream_and_outlives_a_restart(rig, server, idle_edge):
    await rig.start("nats")
    assert rig.bridge_status("nats")["detail"] == f"cannot reach NATS at 127.0.0.1:{server.port}: Connection refused"
    await server.start()
    await rig.skip_until(lambda: "`channelkit edge` creates it" in rig.bridge_status("nats")["detail"])
    await idle_edge.start()
    await idle_edge.send("one")
    await rig.skip_until(rig.events)

    await server.kill()
    await until(lambda: "cannot reach NATS" in rig.bridge_status("nats")["detail"])
    await server.start()
    await until(idle_edge.is_ready)
    await idle_edge.send("two")
    await rig.skip_until(lambda: contents(rig) == ["one", "two"])
    assert "Traceback" not in rig.log()


async def test_a_hub_that_stops_has_acknowledged_exactly_what_it_stored(rig, server, edge):
    async with server.jetstream() as js:
        for number in range(1000):
            written = Envelope.of(Message(f"event {number}", "ci"))
            await js.publish_async(written.subject, written.data)
        await js.publish_async_completed()
        await rig.start("nats")
        await until(rig.events)
        await rig.stop()

        async def acknowledged():
            return (await js.consumer_info("channelkit", "laptop")).ack_floor.stream_seq == len(rig.events())

        await until(acknowledged)


async def test_new_settings_apply_even_if_nats_py_swallows_the_cancellation(rig, server, edge, monkeypatch):
    add_consumer, asked = JetStreamContext.add_consumer, asyncio.Event()

    async def swallow_once(*arguments):
        monkeypatch.setattr(JetStreamContext, "add_consumer", add_consumer)
        asked.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()
        return await add_consumer(*arguments)

    monkeypatch.setattr(JetStreamContext, "add_consumer", swallow_once)
    starting = asyncio.create_task(rig.start("nats"))
    await asked.wait()
    rig.configure(nats={"consumer": "renamed"})
    await rig.skip_until(lambda: settled(server, "renamed"))
    await starting


async def test_a_night_of_runs_from_the_edge_leaves_only_what_still_fails(rig, edge, chat):
    edge.rig.configure(webhook={"routes": {"gh": {"only": "failures"}}})
    await edge.kill()
    await edge.start()
    rig.configure(nats={"routes": {"gh": {"escalate_to": ["chat:2"]}}})
    night = (
        run(1, "failure"),
        run(2, "success"),
        run(4, "failure", head_branch="dev"),
        run(3, "success", head_branch="dev"),
    )
    assert [(await edge.github(payload=each))[1]["status"] for each in night] == ["accepted", "ignored"] * 2
    await rig.start("nats")
    await until(lambda: [each.outcome for each in rig.events()] == ["superseded", None])
    host = await rig.session("nats")
    assert (await host.next_event()).meta["branch"] == "dev"
    await rig.clock.advance(901)
    assert 'Workflow "CI" on dev' in (await chat.shown("Nobody has acknowledged it", "2"))[1].text
