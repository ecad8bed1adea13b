"""Replies, edits, reactions and taps name the earlier message as the core knows it."""

import pytest

from channelkit_bridges.discord import DiscordBridge
from tests.discord.people import OWNER
from tests.support.references import BUTTON, Watch, named, referred_to


@pytest.fixture
def watch(rig, monkeypatch, room):
    return Watch(rig, monkeypatch, DiscordBridge)


@pytest.mark.parametrize("place", ["private", "channel", "thread"])
async def test_each_kind_names_its_message(rig, fake, room, watch, place):
    chat = {"private": fake.direct(OWNER), "channel": room, "thread": fake.add_thread(room)}[place]
    await rig.start("discord")
    first = fake.say(OWNER, f"<@{fake.bot['id']}> prod", chat)
    theirs = named(await watch.next())
    ours = await watch.send(chat, "Ready?", buttons=(BUTTON,))
    shown = fake.sent(chat)[-1]
    for earlier, raw in ((ours, shown), (theirs, first)):
        fake.say(OWNER, "this one", chat, reply_to=raw["id"])
        assert referred_to(await watch.next()) == earlier
    fake.edit(first, f"<@{fake.bot['id']}> staging")
    assert referred_to(await watch.next()) == theirs
    fake.react(OWNER, shown, "👍")
    assert referred_to(await watch.next()) == ours
    fake.click(OWNER, shown, fake.buttons(shown)[BUTTON.label])
    tap = await watch.next()
    assert (tap.chat, tap.data) == (chat, BUTTON.data)


@pytest.mark.parametrize("auto_thread", [False, True])
async def test_a_message_in_a_thread_names_the_one_that_it_was_opened_on(rig, fake, room, watch, auto_thread):
    rig.configure(discord={**fake.settings, "auto_thread": auto_thread})
    await rig.start("discord")
    first = fake.say(OWNER, f"<@{fake.bot['id']}> prod", room)
    theirs = named(await watch.next())
    fake.say(OWNER, "this one", first["id"] if auto_thread else fake.add_thread(room, on=first))
    assert referred_to(await watch.next()) == theirs
    ours = await watch.send(room, "Ready?")
    fake.say(OWNER, "that one", fake.add_thread(room, on=fake.sent(room)[-1]))
    assert referred_to(await watch.next()) == ours
