"""Every accepted event reaches a session, or stays where it can be found."""

import json
import re

import pytest

from channelkit import Unavailable
from channelkit.claude.client import DEVELOPMENT_FLAG as FLAG
from channelkit.testing import until


def states(rig):
    return [event.state for event in rig.events()]


def session_states(rig):
    return [session["state"] for session in rig.status()["sessions"]]


async def leave(rig, host):
    present = len(session_states(rig))
    await host.close()
    await until(lambda: len(session_states(rig)) < present)
    await rig.clock.advance(1.5)


async def test_an_event_moves_from_stored_to_answered(rig, chat):
    await chat.say("hello")
    assert states(rig) == ["stored"]
    host = await rig.session("chat", busy=True)
    event = await host.next_event()
    await rig.clock.advance(1)
    assert states(rig) == ["pushed"]
    host.see(event, joins_turn=True)
    await rig.skip_until(lambda: states(rig) == ["seen"])
    await host.reply(event, "hi")
    assert states(rig) == ["answered"]


async def test_a_backlog_waits_for_the_client_to_be_ready_and_keeps_its_order(rig, chat):
    for text in "abc":
        await chat.say(text)
    host = await rig.session("chat")
    assert [(await host.next_event()).content for _ in "abc"] == ["a", "b", "c"]
    assert not host.dropped


async def test_a_session_that_drops_pushes_gives_them_up_to_one_that_listens(rig, chat):
    deaf = await rig.session("chat", drops=True)
    await chat.say("alpha")
    await until(lambda: deaf.dropped)
    host = await rig.session("chat")
    assert not host.events
    await rig.skip_until(lambda: host.events, step_s=5)
    assert session_states(rig) == ["unresponsive", "listening"]
    await chat.say("beta")
    await until(lambda: len(host.events) == 2)
    assert [(event.content, event.meta.get("redelivered")) for event in host.events] == [
        ("alpha", "true"),
        ("beta", None),
    ]
    assert len(deaf.dropped) == 1


async def test_a_busy_session_is_not_unresponsive(rig, chat):
    host = await rig.session("chat", busy=True)
    other = await rig.session("chat")
    await chat.say("wait for me")
    await host.next_event()
    await rig.clock.advance(60)
    assert (session_states(rig), other.events) == (["listening", "listening"], [])


async def test_an_unseen_event_is_listed_reported_and_redelivered(rig, chat):
    host = await rig.session("chat", busy=True)
    await chat.say("one")
    await chat.say("two")
    one, two = await host.next_event(), await host.next_event()
    host.see(one)
    await host.reply(one, "done")
    assert states(rig) == ["answered", "pushed"]
    listing = (await host.call("inbox")).text
    assert two.event_id in listing
    assert one.event_id not in listing
    await rig.skip_until(lambda: chat.texts(kind="notice"), step_s=10)
    await rig.clock.advance(100)
    assert ["has not seen" in notice for notice in chat.texts(kind="notice")] == [True]

    await leave(rig, host)
    again = await (await rig.session("chat")).next_event()
    assert (again.event_id, again.meta["redelivered"]) == (two.event_id, "true")


async def test_an_id_in_a_tool_result_or_in_another_sessions_transcript_is_no_evidence(rig, chat):
    host, other = await rig.session("chat", busy=True), await rig.session("chat")
    await chat.say("one")
    event = await host.next_event()
    host.record({"type": "user", "message": {"content": [{"type": "tool_result", "content": host.tag(event)}]}})
    host.record({"type": "assistant", "message": {"content": [{"type": "text", "text": host.tag(event)}]}})
    other.see(event)
    with host.transcript_path.open("a") as transcript:
        transcript.write('not json event_id=\n[1, "event_id="]\n')
        whole = json.dumps({"type": "user", "message": {"content": [{"type": "text", "text": host.tag(event)}]}}) + "\n"
        transcript.write(whole[:-5])
        transcript.flush()
        await other.call("inbox")
        await host.call("inbox")
        assert states(rig) == ["pushed"]
        transcript.write(whole[-5:])
    await rig.skip_until(lambda: states(rig) == ["seen"])


async def test_the_transcript_is_found_again_after_clear_without_hooks(rig, chat):
    host = await rig.session("chat")
    await chat.say("before")
    await rig.skip_until(lambda: states(rig) == ["seen"])
    host.clear()
    await chat.say("after")
    await rig.skip_until(lambda: states(rig) == ["seen", "seen"])


async def test_with_no_transcript_a_reply_is_evidence_for_the_oldest_event_only(rig, chat):
    host = await rig.session("chat", transcript=False)
    await chat.say("one")
    await chat.say("two")
    await host.next_event()
    await host.reply(await host.next_event(), "done")
    assert states(rig) == ["answered", "pushed"]


async def test_a_reply_that_comes_before_a_late_transcript_still_counts(rig, chat):
    host = await rig.session("chat", busy=True)
    await chat.say("one")
    await host.reply(event := await host.next_event(), "done")
    host.see(event)
    await rig.skip_until(lambda: states(rig) == ["answered"])


async def test_a_reply_counts_for_what_a_transcript_shows_that_could_not_yet_be_found(rig, chat, monkeypatch):
    def no_descriptors(*_):
        raise OSError(24, "Too many open files")

    host = await rig.session("chat")
    with monkeypatch.context() as patch:
        patch.setattr("os.scandir", no_descriptors)
        await chat.say("one")
        await chat.say("two")
        await until(lambda: len(host.events) == 2)
        await host.reply(host.events[1], "both done")
    await rig.skip_until(lambda: states(rig)[1] != "pushed")
    assert states(rig) == ["answered", "answered"]


async def test_a_reply_counts_for_what_an_unreadable_transcript_shows_afterwards(rig, chat, monkeypatch):
    def no_descriptors(*_):
        raise OSError(24, "Too many open files")

    host = await rig.session("chat")
    await chat.say("one")
    await rig.skip_until(lambda: states(rig) == ["seen"])
    with monkeypatch.context() as patch:
        patch.setattr("channelkit.claude.transcript.open", no_descriptors, raising=False)
        await chat.say("two")
        await until(lambda: len(host.events) == 2)
        await host.reply(host.events[1], "both done")
    await rig.skip_until(lambda: states(rig)[1] != "pushed")
    assert states(rig) == ["answered", "answered"]


async def test_after_three_sessions_an_event_is_unconfirmed_and_can_be_replayed(rig, chat):
    receipt = await chat.say("poison")
    for _ in range(3):
        deaf = await rig.session("chat", drops=True)
        await until(lambda deaf=deaf: deaf.dropped)
        await leave(rig, deaf)
    await until(lambda: states(rig) == ["unconfirmed"])
    host = await rig.session("chat")
    assert receipt.event_id in (await host.call("inbox")).text
    assert not host.events
    assert (await rig.cli("events", "replay", receipt.event_id)).code == 0
    assert (await host.next_event()).event_id == receipt.event_id


async def test_an_old_event_expires_and_is_kept(rig, chat):
    rig.configure(hub={"max_age_s": 100})
    receipt = await chat.say("old")
    await rig.skip_until(lambda: states(rig) == ["expired"], step_s=50)
    host = await rig.session("chat")
    await chat.say("new")
    assert (await host.next_event()).content == "new"
    await chat.core.replay(receipt.event_id)
    assert (await host.next_event()).content == "old"


async def test_an_event_waits_for_as_long_as_its_bridge_asks(rig, chat):
    rig.configure(hub={"max_age_s": 100})
    await chat.say("plain", "2")
    await chat.say("kept", keep_s=5000)
    await rig.skip_until(lambda: states(rig) == ["expired", "stored"], step_s=50)
    await rig.clock.advance(1000)
    assert states(rig) == ["expired", "stored"]
    await rig.skip_until(lambda: states(rig) == ["expired", "expired"], step_s=1000)


async def test_retention_deletes_nothing_that_still_waits(rig, chat):
    rig.configure(hub={"keep_days": 1, "max_age_s": 3 * 86400})
    host = await rig.session("chat")
    await chat.say("seen")
    await rig.skip_until(lambda: states(rig) == ["seen"])
    await leave(rig, host)
    await chat.say("never seen")
    await rig.clock.advance(2 * 86400)
    await until(lambda: [event.content for event in rig.events()] == ["never seen"])


async def test_past_max_waiting_new_events_are_refused_and_none_is_dropped(rig, chat):
    rig.configure(hub={"max_waiting": 2})
    await rig.clock.advance(1.1)
    await chat.say("one")
    await chat.say("two")
    with pytest.raises(Unavailable, match="max_waiting"):
        await chat.say("three")
    assert states(rig) == ["stored", "stored"]


@pytest.mark.parametrize(
    ("flags", "serve", "state"),
    [
        ([], [], "not_enabled"),
        ([FLAG, "server:channelkit", "-p"], [], "not_enabled"),
        ([FLAG, "server:other"], ["--server", "mine"], "not_enabled"),
        ([FLAG, "plugin:telegram@official"], [], "not_enabled"),
        ([f"{FLAG}=server:mine"], ["--server", "mine"], "listening"),
        ([FLAG, "server:other", "server:mine", "--model", "x"], ["--server=mine"], "listening"),
        (["--channels", "plugin:channelkit@market"], ["--server", "plugin:channelkit:kit"], "listening"),
        (["-p", "--channels", "plugin:channelkit@market"], ["--server", "plugin:channelkit:kit"], "listening"),
        ([], ["--listen"], "listening"),
    ],
)
async def test_the_clients_command_line_decides_whether_it_gets_pushes(rig, chat, flags, serve, state):
    host = await rig.session("chat", *serve, flags=flags)
    receipt = await chat.say("hello")
    await rig.clock.advance(1)
    assert session_states(rig) == [state]
    if state == "listening":
        await host.next_event()
    else:
        assert receipt.event_id in (await host.call("inbox")).text
        assert (states(rig), host.events) == (["stored"], [])


async def test_a_launcher_between_client_and_connector_is_looked_past(rig, chat):
    await rig.host(["/bin/sh", "-c", '"$@"; true', "sh", *rig.program, "serve", "chat"], flags=[])
    assert session_states(rig) == ["not_enabled"]


async def test_a_new_terminal_takes_nothing_over(rig, chat):
    first = await rig.session("chat")
    without_flag, third = await rig.session("chat", flags=[]), await rig.session("chat")
    assert [session["name"] for session in rig.status()["sessions"]] == ["project", "project-2", "project-3"]
    for number in range(20):
        await chat.say(str(number))
    await until(lambda: len(first.events) == 20)
    await leave(rig, first)
    await chat.say("next")
    assert (await third.next_event()).content == "next"
    assert not without_flag.events


async def test_an_event_goes_only_to_a_session_that_serves_its_bridge_and_has_its_name(rig, chat, webhook):
    alerts, api = await rig.session("webhook"), await rig.session("chat", name="api")
    receipt = await chat.say("for the docs session", session="docs")
    await rig.clock.advance(1)
    for host in (alerts, api):
        assert not host.events
        assert receipt.event_id not in (await host.call("inbox")).text
        assert (await host.call("inbox", event_id=receipt.event_id)).is_error
    assert (await alerts.call("reply", chat_id="chat:1", text="not my bridge")).is_error
    assert (await (await rig.session("chat", name="docs")).next_event()).event_id == receipt.event_id


async def test_after_a_restart_only_a_push_that_left_no_trace_is_repeated(rig, chat):
    host = await rig.session("chat", busy=True)
    await chat.say("queued")
    await host.next_event()
    host.drops = True
    await chat.say("lost")
    await until(lambda: host.dropped)
    host.drops = False
    await rig.stop()
    await rig.start("chat")
    await rig.skip_until(lambda: len(host.events) == 2, step_s=0.25)
    await rig.clock.advance(5)
    assert [(event.content, event.meta.get("redelivered")) for event in host.events] == [
        ("queued", None),
        ("lost", "true"),
    ]
    assert [session["name"] for session in rig.status()["sessions"]] == ["project"]


async def test_a_flood_becomes_digests_that_cover_every_event(rig, webhook):
    await rig.start("webhook")
    host = await rig.session("webhook")
    ids = [await webhook.send(f"disk full on host {number}") for number in range(250)]
    await rig.skip_until(lambda: set(states(rig)) == {"seen"}, step_s=2)
    assert len(host.events) <= 15
    listed = [event.event_id for event in host.events if "digest" not in event.meta]
    for digest in (event for event in host.events if "digest" in event.meta):
        for offset in range(0, int(digest.meta["digest"]), 100):
            page = await host.call("inbox", event_id=digest.event_id, offset=offset)
            listed += re.findall(r"^- (\w+)", page.text, re.MULTILINE)
        await host.reply(digest, "all the same fault")
    assert listed == ids
    assert (await webhook.get(f"/events/{ids[100]}"))[1]["replies"] == [{"text": "all the same fault"}]


async def test_people_are_never_digested(rig, chat):
    for number in range(60):
        await chat.say(str(number), digest_key="ignored")
    host = await rig.session("chat")
    await until(lambda: len(host.events) == 60)
    assert [event.content for event in host.events] == list(map(str, range(60)))


@pytest.mark.parametrize("joins_turn", [False, True])
async def test_a_final_text_does_not_answer_what_an_earlier_turn_read_unnoticed(rig, chat, monkeypatch, joins_turn):
    def no_descriptors(*_):
        raise OSError(24, "Too many open files")

    rig.configure(hub={"hold_while_busy": False})
    host = await rig.session("chat", busy=True)
    await host.hook("Stop")
    with monkeypatch.context() as patch:
        patch.setattr("channelkit.claude.transcript.open", no_descriptors, raising=False)
        await chat.say("one")
        host.see(await host.next_event(), joins_turn=joins_turn)  # The hooks of its turn are lost.
        for text in ("two", "three"):
            await rig.clock.advance(1)
            await chat.say(text)
            event = await host.next_event()
            await host.hook("UserPromptSubmit", prompt=host.tag(event))
            host.see(event)
            if text == "two":
                await host.hook("Stop")
    await host.hook("Stop", last_assistant_message="That is three.")
    await rig.skip_until(lambda: all(each.outcome for each in rig.events()))
    assert [each.outcome == "answered" for each in rig.events()] == [False, False, True]
