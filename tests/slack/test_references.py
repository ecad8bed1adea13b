"""Replies, edits, reactions and taps name the earlier message as the core knows it."""

import pytest

from channelkit.testing import until
from channelkit_bridges.slack import SlackBridge
from tests.support.references import BUTTON, Watch, named, referred_to


@pytest.fixture
async def watch(rig, monkeypatch, slack):
    rig.write_access("slack", allowFrom=["U1"], groups={"C1": {"requireMention": False}})
    watch = Watch(rig, monkeypatch, SlackBridge)
    await start(rig, slack)
    return watch


async def start(rig, slack):
    await rig.start("slack")
    event = slack.emit({"type": "app_home_opened"})
    await until(lambda: slack.confirmed(event))


@pytest.mark.parametrize("channel", ["D1", "C1"])
async def test_a_reply_and_an_edit_name_a_persons_message(slack, watch, channel):
    first = slack.say("U1", "prod", channel)
    theirs = named(await watch.next())
    reply = slack.say("U1", "this one", channel, thread_ts=first["ts"])
    in_thread = await watch.next()
    assert referred_to(in_thread) == theirs
    slack.edit(first, "staging")
    assert referred_to(await watch.next()) == theirs
    slack.edit(reply, "that one")
    assert referred_to(await watch.next()) == named(in_thread)


@pytest.mark.parametrize("trouble", ["none", "the look-up fails", "the hub restarts"])
@pytest.mark.parametrize("kind", ["text", "file"])
@pytest.mark.parametrize("channel", ["D1", "C1"])
async def test_a_reply_and_a_reaction_name_our_message(rig, slack, watch, tmp_path, channel, kind, trouble):
    (file := tmp_path / "ci.log").write_text("red")
    content = {"file": file} if kind == "file" else {"text": "Ready?"}
    on_top = await watch.send(channel, **content)
    in_thread = await watch.send(f"{channel}/{slack.sent(channel)[0]['ts']}", **content)
    first, second = (each["ts"] for each in slack.sent(channel))
    await until(slack.all_acknowledged)
    if trouble == "the hub restarts":
        await rig.stop()
        await start(rig, slack)
    for _ in range(3 if trouble == "the look-up fails" else 0):
        slack.fail("conversations.replies", "ratelimited", status=429)
    slack.say("U1", "this one", channel, thread_ts=first)
    assert referred_to(await watch.next()) == on_top
    for ts, ours in ((first, on_top), (second, in_thread)):
        slack.react("U1", channel, ts, "+1")
        assert referred_to(await watch.next()) == ours


async def test_a_tap_has_its_buttons_data_and_chat(slack, watch):
    thread = slack.workspace.add("C1", {"user": "U1", "text": "prod"})["ts"]
    for chat in ("D1", "C1", f"C1/{thread}"):
        await watch.send(chat, "Ready?", buttons=(BUTTON,))
        slack.press("U1", chat[:2], slack.sent(chat[:2])[-1], BUTTON.label)
        tap = await watch.next()
        assert (tap.chat, tap.data) == (chat, BUTTON.data)
