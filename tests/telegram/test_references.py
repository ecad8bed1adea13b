"""Replies, edits, reactions and taps name the earlier message as the core knows it."""

import pytest

from channelkit_bridges.telegram import TelegramBridge
from tests.support.projects import session_in
from tests.support.references import BUTTON, Watch, named, referred_to

GROUP = -1001234


@pytest.fixture
async def watch(rig, monkeypatch, allow_groups):
    allow_groups(GROUP, requireMention=False)
    watch = Watch(rig, monkeypatch, TelegramBridge)
    await rig.start("telegram")
    return watch


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(("chat", "topic"), [(111, None), (111, 7), (GROUP, None), (GROUP, 55)])
async def test_each_kind_names_its_message(rig, ada, watch, chat, topic, restarts):
    ada = ada.within(chat, topic)
    ada.say("prod")
    theirs = named(await watch.next())
    ours = await watch.send(theirs[0], "Ready?", buttons=(BUTTON,))
    if restarts:
        await rig.stop()
        await rig.start("telegram")
    for earlier in (ours, theirs):
        ada.say("this one", reply_to=int(earlier[1]))
        assert referred_to(await watch.next()) == earlier
        ada.react(int(earlier[1]), "👍")
        assert referred_to(await watch.next()) == earlier
    ada.edit(int(theirs[1]), "staging")
    assert referred_to(await watch.next()) == theirs
    for stub in (False, True):
        ada.tap(ada.chat.find("Ready?"), BUTTON.label, stub=stub)
        tap = await watch.next()
        assert (tap.chat, tap.data) == (ours[0], BUTTON.data)


async def test_a_reply_from_another_topic_names_its_message_and_one_from_another_chat_does_not(ada, watch):
    ada.within(GROUP, 55)
    ours = await watch.send(f"{GROUP}/55", "Ready?")
    ada = ada.within(GROUP, 56)
    origin = {"type": "user", "date": 1, "sender_user": ada.api.user()}
    outside = {"origin": origin, "chat": ada.chat.as_json(), "message_id": int(ours[1])}
    ada.say("this one", external_reply=outside)
    assert referred_to(await watch.next()) == ours
    ada.within(111).say("this one", external_reply=outside)
    assert (await watch.next()).reply_to == ""


async def test_a_reply_from_a_topic_to_a_message_in_general_goes_to_its_project(rig, ada, watch):
    shop, blog = await session_in(rig, "shop", "telegram"), await session_in(rig, "blog", "telegram")
    in_general, in_topic = ada.within(GROUP), ada.within(GROUP, 55)
    await blog.call("reply", chat_id=f"telegram:{GROUP}", text="Force-push?")
    in_topic.say("/use shop")
    in_topic.say("how is the shop?")
    await shop.next_event()
    origin = {"type": "user", "date": 1, "sender_user": ada.api.user()}
    question = {"origin": origin, "chat": in_general.chat.as_json(), "message_id": in_general.chat.find("Force").id}
    in_topic.say("yes go ahead", external_reply=question)
    assert (await blog.next_event()).content == "yes go ahead"
