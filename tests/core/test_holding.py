"""Events wait for the end of a turn, and each turn gets one audience."""

import json

import pytest

from channelkit import Attachment, Author, Message
from channelkit.clock import iso
from channelkit.testing import until
from tests.support.steps import held, open_dialog, rejoined, settle, typed_turn


@pytest.fixture
async def host(rig, chat):
    """Busy with a prompt from its terminal."""
    return await typed_turn(await rig.session("chat", hooks=True))


def why(chat, receipt):
    return chat.core.event(receipt.event_id).why


async def test_a_message_waits_for_the_turn_and_its_sender_is_told_once(rig, chat, host):
    receipt = await chat.say("one")
    await rig.skip_until(chat.texts)
    await chat.say("two")
    await rig.clock.advance(200)
    (notice,) = chat.texts()
    assert all(each in notice for each in ("busy", "/now", "/stop"))
    assert (host.events, why(chat, receipt)) == (
        [],
        "Claude is busy in the session “project”; it will be sent when the turn ends",
    )

    await host.hook("Stop", last_assistant_message="PRIVATE")
    first, second = await host.next_event(), await host.next_event()
    assert [(each.content, each.mid_turn) for each in (first, second)] == [("one", False), ("two", False)]
    await host.hook("Stop", last_assistant_message="Both done.")
    await chat.shown("Both done.")
    assert "PRIVATE" not in str(chat.texts())


async def test_stop_is_offered_only_to_an_approver(rig, chat, host):
    await chat.say("hello", sender="2")
    (notice,) = await rig.skip_until(lambda: chat.texts("2"))
    assert ("/now" in notice, "/stop" in notice) == (True, False)


async def test_each_turn_gets_one_audience_and_people_go_first(rig, chat, host):
    await chat.core.receive(Message("alert a", "1", answer_in="chat:2", digest_key="a"))
    await chat.core.receive(Message("alert b", "1", answer_in="chat:1", digest_key="b"))
    await chat.say("from two", sender="2")
    await chat.say("from one")
    await host.hook("Stop")
    for count, (content, to) in enumerate(
        [("from two", "2"), ("from one", "1"), ("alert a", "2"), ("alert b", "1")], 1
    ):
        assert (await host.next_event()).content == content
        await settle(rig)
        assert len(host.events) == count
        await host.hook("Stop", last_assistant_message=f"about {content}")
        await chat.shown(f"about {content}", to)
    assert not any(each.mid_turn for each in host.events)


async def test_a_talkative_person_does_not_starve_alerts(chat, host):
    await chat.core.receive(Message("disk full", "1", digest_key="monitor"))
    for number in range(4):
        await chat.say(f"message {number}")
        await host.hook("Stop")
        await host.next_event()
    assert [each.content for each in host.events] == ["message 0", "message 1", "message 2", "disk full"]


async def test_now_pushes_only_the_senders_own_messages(rig, chat, host):
    await chat.say("/now")
    await chat.shown("No message of yours is waiting")
    await chat.say("not mine", sender="2")
    await chat.say("urgent")
    await chat.say("/now")
    await chat.shown("running turn")
    await host.next_event()
    await settle(rig)
    assert [(each.content, each.mid_turn) for each in host.events] == [("urgent", True)]


async def test_stop_ends_the_turn_and_the_waiting_message_starts_its_own(rig, chat, host):
    await host.hook("Stop")
    await chat.say("long job")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    await chat.say("do this instead")
    await chat.say("/stop")
    await chat.shown("next tool call")
    assert (await host.hook("PreToolUse", tool_name="Bash"))["continue"] is False
    await rig.skip_until(lambda: len(host.events) == 2)
    assert not host.events[1].mid_turn
    await host.call("inbox")
    assert await host.hook("PreToolUse", tool_name="Bash") is None


async def test_the_setting_gives_the_old_behaviour(rig, chat, host):
    rig.configure(hub={"hold_while_busy": False})
    await chat.say("hello")
    assert (await host.next_event()).mid_turn


async def test_without_hooks_nothing_is_held(rig, chat):
    host = await rig.session("chat", busy=True)
    await chat.say("one")
    await chat.say("two", sender="2")
    assert [(await host.next_event()).content for _ in range(2)] == ["one", "two"]


async def test_a_blocked_caller_waits_a_minute_at_most(rig, webhook):
    await rig.start("webhook")
    host = await typed_turn(await rig.session("webhook", hooks=True))
    await webhook.send("nobody waits for this")
    event_id = await webhook.send("is it safe?")
    assert "busy" in (await webhook.get(f"/events/{event_id}?wait=0.1"))[1]["why"]
    await rig.clock.advance(30)
    assert not host.events
    await rig.clock.advance(30)
    await host.next_event()
    await settle(rig)
    assert [(each.content, each.mid_turn) for each in host.events] == [("is it safe?", True)]


async def test_a_probe_never_waits(rig, host):
    await rig.cli("send", "--meta", "event=probe", "are you there?")
    assert (await host.next_event()).mid_turn


async def test_the_reason_for_a_denial_never_waits(chat, host):
    await chat.shown(request_id := host.ask_permission("rm -rf build"))
    await chat.say(f"no {request_id} keep the build")
    assert "keep the build" in (await host.next_event()).content


async def test_events_wait_through_a_restart_of_the_hub(rig, chat, host):
    await chat.say("hello")
    await rig.stop()
    await rig.start("chat")
    await rejoined(rig)
    await settle(rig)
    assert not host.events
    await host.hook("Stop")
    assert not (await host.next_event()).mid_turn


@pytest.mark.parametrize("sign", ["transcript", "dialog", "failure", "blocked prompt", "none"])
async def test_a_turn_that_ends_with_no_stop_releases_what_waits(rig, chat, host, sign):
    await chat.say("hello")
    await rig.clock.advance(2)
    now = iso(rig.clock.now())
    if sign == "transcript":
        content = [{"type": "text", "text": "[Request interrupted by user]"}]
        host.record({"type": "user", "timestamp": now, "message": {"content": content}})
    elif sign == "dialog":
        (await held(host, tool_name="Bash", tool_input={"command": "ls"})).cancel()
    elif sign == "failure":
        await host.hook("StopFailure", error="rate_limit")
    elif sign == "blocked prompt":
        content = "UserPromptSubmit operation blocked by hook:\nno\n\nOriginal prompt: typed"
        host.record({"type": "system", "preventContinuation": True, "timestamp": now, "content": content})
    began = rig.clock.now()
    await rig.skip_until(lambda: host.events, 100 if sign == "none" else 0.25)
    assert (rig.clock.now() - began > 500) == (sign == "none")


async def test_a_session_that_drops_pushes_never_looks_busy_for_long(rig, chat, host):
    await host.hook("Stop")
    host.drops = True
    await chat.say("one")
    await chat.say("two", sender="2")
    await rig.skip_until(lambda: len(host.dropped) == 2)


async def test_an_edit_replaces_a_message_that_still_waits(rig, chat, host):
    await chat.say("deploy to prod", id="7")
    await chat.say("deploy to staging", id="7", edited=True)
    await host.hook("Stop")
    await host.next_event()
    await settle(rig)
    assert [each.content for each in (*host.events, *rig.events())] == ["deploy to staging"] * 2


async def test_an_edit_of_a_seen_message_has_its_quote_and_files(rig, chat):
    host = await rig.session("chat")
    chat.downloads["f1"] = b"jpeg"
    photo = Attachment(file_id="f1", kind="photo")
    await chat.say(
        "prod", id="7", reply_to="3", reply_to_text="where?", reply_to_author=Author("1"), attachments=(photo,)
    )
    first = await host.next_event()
    await chat.say("staging", id="7", edited=True)
    edit = await host.next_event()
    assert (edit.meta["reply_to_text"], edit.meta["image_path"]) == ("where?", first.meta["image_path"])


async def test_nobody_edits_another_persons_waiting_message(rig, chat, host):
    await chat.say("mine", id="7", chat="shared")
    await chat.say("theirs", sender="2", id="7", chat="shared", edited=True)
    assert [each.content for each in rig.events()] == ["mine", "theirs"]


async def test_a_cancelled_event_is_kept_and_never_pushed(rig, chat, host):
    event_id = (await chat.say("never mind")).event_id
    await chat.say("this one")
    listed = json.loads((await rig.cli("events", "list", "--json", "--search", "NEVER", "--bridge", "chat")).out)
    assert [(each["event_id"], "busy" in each["why"]) for each in listed] == [(event_id, True)]
    assert (await rig.cli("events", "cancel", event_id)).out == f"{event_id} is cancelled.\n"
    await rig.skip_until(lambda: "cancelled" in str(chat.texts()))
    await host.hook("Stop")
    assert (await host.next_event()).content == "this one"
    (listed,) = json.loads((await rig.cli("events", "list", "--json", "--state", "expired")).out)
    assert listed["why"].startswith("it was cancelled")
    again = await rig.cli("events", "cancel", event_id)
    assert (again.code, "is not waiting: it is cancelled" in again.err) == (1, True)
    assert "there is no event" in (await rig.cli("events", "cancel", "e1")).err
    await rig.cli("events", "replay", event_id)
    await host.hook("Stop")
    await until(lambda: host.events[-1].content == "never mind")


async def test_a_background_subagent_does_not_hide_an_esc(rig, chat, host):
    await host.hook("PreToolUse", tool_name="Agent")
    await rig.clock.advance(1)
    content = [{"type": "text", "text": "[Request interrupted by user]"}]
    host.record({"type": "user", "timestamp": iso(rig.clock.now()), "message": {"content": content}})
    await rig.clock.advance(1)
    await host.hook("PreToolUse", tool_name="Read", agent_id="a1")
    await chat.say("hello")
    for _ in range(6):
        await rig.clock.advance(300)
        await host.hook("PreToolUse", tool_name="Read", agent_id="a1")
    assert host.events


async def test_an_edit_replaces_the_file_of_a_waiting_message(rig, chat, host):
    chat.downloads |= {"wrong": b"jpeg", "right": b"jpeg"}
    await chat.say("see this", id="7", attachments=(Attachment(file_id="wrong", kind="photo"),))
    await chat.say("this one", id="7", edited=True, attachments=(Attachment(file_id="right", kind="photo"),))
    await settle(rig)
    await host.hook("Stop")
    await host.next_event()
    assert host.events[-1].meta["attachment_file_id"] == "right"


async def test_inbox_does_not_offer_what_was_cancelled(rig, chat, host):
    await rig.cli("events", "cancel", event_id := (await chat.say("drop the database")).event_id)
    assert "drop" not in (await host.call("inbox")).text
    assert "cancelled" in (await host.call("inbox", event_id=event_id)).text


async def test_a_session_is_busy_for_as_long_as_its_dialog_is_open_and_a_while_after(rig, chat, host):
    call, request_id = await open_dialog(host, "make deploy")
    await chat.card(request_id)
    await chat.say("and then?")
    await rig.clock.advance(1000)
    await chat.say(f"yes {request_id}")
    await call
    await rig.clock.advance(590)
    await host.call("inbox")
    assert not host.events
    await host.hook("Stop")
    assert not (await host.next_event()).mid_turn
