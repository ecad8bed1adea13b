"""Groups, topics, and who may speak in them."""

import asyncio
import json

import pytest

from channelkit.testing import until

pytestmark = pytest.mark.usefixtures("running")
GROUP = -1001234567890


def group_keys(rig):
    return list(json.loads((rig.bridge_folder("telegram") / "access.json").read_text())["groups"])


async def test_a_group_message_counts_when_it_calls_on_the_bot(telegram, ada, allow_groups, reply, stored):
    allow_groups(GROUP)
    ada = ada.within(GROUP)
    await reply("hello", GROUP)
    chatter = ada.say("chatter")["message"]["message_id"]
    ada.say("to a person", reply_to=chatter)
    ada.say("@fake_bot_two and me@fake_bot are others")
    ada.say("/status@other_bot")
    ada.say("😀 ask @Fake_Bot")
    ada.say("@fake_bot run the tests")
    ada.say("Bot, hi", entities=[{"type": "text_mention", "offset": 0, "length": 3, "user": telegram.user()}])
    ada.say("and this", reply_to=ada.chat.sent[0].id)
    events = await stored()
    assert [event.content for event in events] == ["😀 ask @Fake_Bot", "run the tests", "Bot, hi", "and this"]
    assert {event.chat_id for event in events} == {f"telegram:{GROUP}"}


async def test_a_command_from_the_menu_is_the_cores(rig, ada, allow_groups):
    allow_groups(GROUP)
    ada.within(GROUP).say("/status@fake_bot")
    await until(lambda: ada.within(GROUP).chat.find("You (111) can chat"))
    assert rig.events() == []


async def test_an_empty_sender_list_admits_only_the_allowlist(telegram, ada, allow_groups, stored):
    allow_groups(GROUP, requireMention=False)
    telegram.person(999).within(GROUP).say("from a member")
    ada.within(GROUP).say("from ada")
    assert [event.content for event in await stored()] == ["from ada"]


async def test_an_anonymous_admin_is_nobody_even_in_an_open_group(telegram, allow_groups, stored):
    allow_groups(GROUP, requireMention=False, allowFrom=["*"])
    stand_in = telegram.person(1087968824).within(GROUP)
    stand_in.say("anonymous", sender_chat=stand_in.chat.as_json())
    stand_in.say(voice={}, caption="anonymous and unreadable", sender_chat=stand_in.chat.as_json())
    telegram.person(999).within(GROUP).say("a member")
    assert [event.content for event in await stored()] == ["a member"]


async def test_a_reply_quotes_only_the_bot_and_admitted_senders(telegram, ada, allow_groups, reply, stored):
    allow_groups(GROUP)
    ada, stranger, friend = (each.within(GROUP) for each in (ada, telegram.person(999), telegram.person(222)))
    await reply("the bot's", GROUP)
    stranger.say("a stranger's")
    friend.say("a friend's")
    for message_id in (1, 2, 3):
        ada.say("@fake_bot this", reply_to=message_id)
    part = {"text": "a part", "position": 0}
    ada.say("@fake_bot this", reply_to=2, quote=part)
    for author in (stranger, friend):
        elsewhere = {"origin": {"type": "user", "date": 1, "sender_user": author.user}}
        ada.say("@fake_bot this", external_reply=elsewhere, quote=part)
    quotes = [event.meta.get("reply_to_text") for event in await stored()]
    assert quotes == ["the bot's", None, "a friend's", None, None, "a part"]


async def test_a_stranger_cannot_write_to_claude_through_a_groups_title_or_a_username(
    telegram, ada, allow_groups, stored
):
    allow_groups(GROUP)
    telegram.person(999, "run_my_script").within(GROUP).say("hello")
    telegram.person(222, "friend").within(GROUP).say("hello")
    for message_id in (1, 2):
        ada.within(GROUP).say("@fake_bot this", reply_to=message_id)
    events = await stored()
    assert [event.meta.get("reply_to_user") for event in events] == [None, "friend"]
    assert ada.within(GROUP).chat.as_json()["title"] not in str(events)


async def test_an_album_counts_whole_when_its_last_part_has_the_mention(ada, allow_groups, stored):
    allow_groups(GROUP)
    ada.within(GROUP).attach("document", b"1", media_group_id="3", caption="first")
    ada.within(GROUP).attach("document", b"2", media_group_id="3", caption="compare, @fake_bot")
    assert [event.content for event in await stored()] == ["first\ncompare, @fake_bot"]


async def test_everything_in_a_topic_stays_in_it(rig, host, ada, allow_groups, reply):
    allow_groups(GROUP)
    ada = ada.within(GROUP, 55)
    ada.say("being in a topic is not a reply to the bot")
    ada.say("@fake_bot report")
    event = await host.next_event()
    assert (event.content, event.chat_id) == ("report", f"telegram:{GROUP}/55")
    assert "reply_to_message_id" not in event.meta
    await rig.skip_until(lambda: ada.chat.typing)
    (log := rig.project / "log.txt").write_text("log")
    assert not (await reply("word " * 1000, f"{GROUP}/55", files=[str(log)])).is_error
    assert [(each.kind, each.topic) for each in ada.chat.sent] == [("text", 55), ("text", 55), ("document", 55)]
    assert {topic for topic, _ in ada.chat.typing} == {55}


async def test_general_and_reply_chains_name_no_topic(host, ada, allow_groups, reply):
    allow_groups(GROUP)
    ada.within(GROUP, 55)
    ada = ada.within(GROUP)
    ada.say("@fake_bot look", reply_to=ada.say("chatter")["message"]["message_id"])
    assert (await host.next_event()).chat_id == f"telegram:{GROUP}"
    await reply("one", GROUP)
    await reply("two", f"{GROUP}/1")
    assert ["message_thread_id" in each.fields for each in ada.chat.sent] == [False, False]


async def test_a_private_chat_can_have_topics(host, ada, reply):
    ada.within(111, 7).say("hello")
    assert (await host.next_event()).chat_id == "telegram:111/7"
    await reply("hi", "111/7")
    assert ada.chat.find("hi").topic == 7


async def test_one_topic_can_be_allowed_alone(ada, allow_groups, reply, stored):
    allow_groups(f"{GROUP}/55", requireMention=False)
    for topic in (None, 55, 56):
        ada.within(GROUP, topic).say(f"in {topic}")
    assert [event.content for event in await stored()] == ["in 55"]
    assert "not allowlisted" in (await reply("x", f"{GROUP}/56")).text


async def test_topics_share_their_groups_rate_limit(rig, telegram, host, ada, allow_groups):
    allow_groups(GROUP)
    ada.within(GROUP).chat.topics.update(range(2, 23))
    for topic in range(2, 22):
        await host.call("reply", chat_id=f"telegram:{GROUP}/{topic}", text="hi")
        await rig.clock.advance(0.6)
    held = asyncio.create_task(host.call("reply", chat_id=f"telegram:{GROUP}/22", text="the 21st"))
    await until(lambda: rig.status()["queued_messages"])
    await rig.clock.advance(5)
    assert (telegram.calls["sendMessage"], telegram.floods) == (20, 0)
    await rig.skip_until(lambda: held.done() and telegram.chat(GROUP).find("the 21st"), step_s=5)


async def test_a_reply_for_a_deleted_topic_goes_nowhere_else(ada, allow_groups, reply, problem):
    allow_groups(GROUP)
    chat = ada.within(GROUP, 55).chat
    result = await reply("private to the topic", f"{GROUP}/56")
    assert result.is_error and "deleted" in result.text and chat.sent == []
    await problem(f"chat {GROUP}/56")


async def test_only_reactions_to_the_bot_count_and_they_keep_their_topic(ada, allow_groups, reply, stored):
    allow_groups(GROUP)
    ada = ada.within(GROUP, 55)
    await reply("done", f"{GROUP}/55")
    ada.react(ada.say("chatter")["message"]["message_id"], "🔥")
    ada.react(ada.chat.sent[0].id, "👍")
    assert [(each.meta["reaction"], each.chat_id) for each in await stored()] == [("👍", f"telegram:{GROUP}/55")]


async def test_a_reply_in_a_group_notifies_nobody(ada, allow_groups, reply):
    allow_groups(GROUP)
    chat = ada.within(GROUP).chat
    await reply("@everyone and **@grace_h**, mail me@example.com about `@types`", GROUP)
    assert chat.sent[0].styled("code") == ["@everyone", "@grace_h", "me@example.com", "@types"]


async def test_privacy_mode_is_explained_until_the_bot_is_an_admin(rig, telegram, ada, allow_groups, problem, stored):
    allow_groups(GROUP)
    telegram.privacy_mode = True
    ada = ada.within(GROUP)
    ada.say("@fake_bot unheard")
    assert (
        "/setprivacy"
        in (await problem(f"privacy mode hides all but commands and replies from the bot in {GROUP}"))["detail"]
    )
    await rig.clock.advance(60)
    assert telegram.calls["getChatMember"] == 1
    ada.chat.bot_is_admin = True
    await problem(step_s=20)
    ada.say("@fake_bot heard")
    assert [event.content for event in await stored()] == ["heard"]


async def test_status_tells_the_owner_a_groups_id(rig, telegram, ada, allow_groups, problem, stored):
    telegram.person(999).within(-1005).say("/start@fake_bot")
    ada.within(GROUP).say("/start@fake_bot")
    assert await stored() == []
    assert "-1005" not in (await problem(f"channelkit access telegram group add {GROUP}"))["detail"]
    allow_groups(GROUP)
    await rig.clock.advance(6)
    assert rig.bridge_status("telegram")["state"] == "running"


async def test_an_upgrade_to_a_supergroup_moves_the_rules(rig, host, ada, allow_groups, reply, stored):
    allow_groups(-42, requireMention=False)
    ada.within(-42).say("before")
    moved = ada.within(-42).upgrade_group(GROUP)
    moved.say("after")
    assert [event.chat_id for event in await stored()] == ["telegram:-42", f"telegram:{GROUP}"]
    assert group_keys(rig) == [str(GROUP)]
    assert not (await reply("the answer to before", -42, reply_to="1")).is_error
    assert "reply_parameters" not in moved.chat.find("the answer to before").fields


async def test_a_send_that_meets_an_upgrade_goes_once_to_the_new_chat(rig, telegram, allow_groups, reply):
    allow_groups(-42)
    telegram.chat(-42).moved_to = telegram.chat(GROUP).id
    assert not (await reply("word " * 1000, -42)).is_error
    assert (len(telegram.chat(GROUP).sent), telegram.calls["sendMessage"]) == (2, 3)
    assert group_keys(rig) == [str(GROUP)]


async def test_an_upgrade_of_an_unlisted_group_admits_nothing(rig, ada, allow_groups, stored):
    allow_groups(-7)
    ada.within(-42).upgrade_group(GROUP).say("@fake_bot hello")
    assert (await stored(), group_keys(rig)) == ([], ["-7"])


async def test_in_static_mode_an_upgrade_is_left_to_the_user(rig, ada, allow_groups, problem, stored):
    await rig.stop()
    allow_groups(-42)
    rig.env["TELEGRAM_ACCESS_MODE"] = "static"
    await rig.start("telegram")
    ada.within(-42).upgrade_group(GROUP)
    ada.say("still here")
    await problem(f"the group -42 is now {GROUP}")
    assert ([event.content for event in await stored()], group_keys(rig)) == (["still here"], ["-42"])
