"""What reaches Claude from Matrix, and that nothing is lost or repeated on the way."""

import secrets
import stat

import pytest

from channelkit.testing import until
from tests.matrix.people import ENCRYPTION, checked, edit_of, reply_to


def contents(rig):
    return [event.content for event in rig.events()]


async def test_only_an_admitted_sender_s_invitation_is_accepted(rig, alice, mallory, chat, stored):
    unwanted = await mallory.create_room()
    wanted = await alice.open_chat(encrypted=False)
    await alice.say(wanted, "in the clear")
    assert (await stored("in the clear")).chat_id == f"matrix:{wanted}"
    assert not await mallory.has_bot(unwanted)


async def test_a_group_needs_a_mention_or_a_reply_to_the_bot(rig, alice, group, stored):
    host = await rig.session("matrix")
    await alice.say(group, "among ourselves")
    await alice.say(group, "Bot: look", {"m.mentions": {"user_ids": [alice.bot_id]}})
    await host.reply(await host.next_event(), "I have looked")
    await alice.say(group, "and then?", reply_to((await alice.sees("I have looked")).event_id))
    assert (await stored("and then?")).meta["reply_to_text"] == "I have looked"
    assert contents(rig) == ["Bot: look", "and then?"]
    assert rig.bridge_status("matrix")["state"] == "running"


async def test_a_stranger_s_words_do_not_come_inside_a_friend_s_quote(rig, alice, mallory, group, stored):
    first = await mallory.say(group, "his words\n\nand more")
    second = await alice.say(group, f"> <{mallory.id}> his words\n> \n> and more\n\nI doubt it", reply_to(first))
    mention = {"m.mentions": {"user_ids": [alice.bot_id]}}
    await alice.say(group, f"> <{alice.id}> I doubt it\n\nwell?", reply_to(second) | mention)
    assert (await stored("well?")).meta["reply_to_text"] == "I doubt it"
    assert "his words" not in str(rig.events())


async def test_an_edit_is_marked_and_counts_only_from_the_author(rig, alice, mallory, group, stored):
    rig.write_access("matrix", allowFrom=[alice.id, mallory.id], groups={group: {"requireMention": False}})
    host = await rig.session("matrix")
    original = await alice.say(group, "deploy to prod")
    await host.next_event()
    await mallory.say(group, "* delete prod", edit_of(original, "delete prod"))
    await alice.say(group, "* deploy to staging", edit_of(original, "deploy to staging"))
    edit = await stored("deploy to staging")
    assert (edit.message_id, edit.meta["edited"]) == (original, "true")
    assert "delete prod" not in str(rig.events())


async def test_odd_events_do_not_stop_the_bridge(rig, alice, stored):
    await rig.start("matrix")
    chat = await alice.open_chat(encrypted=False)
    state = checked(await alice.client.room_put_state(chat, "m.room.topic", {"topic": "x"})).event_id
    for more in (
        *(reply_to(event_id) for event_id in (5, "", "..", "$unknown", "$" + "x" * 30_000, state)),
        {"m.relates_to": "text"},
        {"m.relates_to": {"rel_type": "m.replace"}},
        {"m.new_content": 5},
        {"m.mentions": {"user_ids": []}, "msgtype": "m.image"},
    ):
        await alice.say(chat, "odd", more)
    await alice.say(chat, "the last")
    await stored("the last")
    assert "bridge failed" not in rig.log()


@pytest.mark.parametrize("fields", [{"sender_key": "A" * 43, "device_id": "LOST"}, {}], ids=["old form", "new form"])
async def test_a_message_that_cannot_be_decrypted_is_reported(rig, alice, chat, fields):
    content = {**ENCRYPTION["content"], "ciphertext": "AwgA", "session_id": secrets.token_hex(8), **fields}
    await alice.post_as_it_is(chat, "m.room.encrypted", content)
    await alice.sees("not encrypted for the bot")
    assert "not encrypted for the bot" in rig.bridge_status("matrix")["detail"]


async def test_the_sender_of_a_file_is_told_that_it_was_left_out(alice, chat):
    await alice.say(chat, "notes.txt", {"msgtype": "m.file", "url": "mxc://example.test/x"})
    await alice.sees("cannot be passed on: a file")


async def test_history_from_before_the_first_start_is_not_replayed(rig, alice, bot, synapse, http, stored):
    chat = await alice.create_room(encrypted=False)
    login = {"Authorization": f"Bearer {bot['access_token']}"}
    await http.post(f"{synapse.url}/_matrix/client/v3/join/{chat}", json={}, headers=login, raise_for_status=True)
    await alice.say(chat, "old")
    await rig.start("matrix")
    await alice.say(chat, "new")
    await stored("new")
    assert contents(rig) == ["new"]


async def test_a_new_room_is_read_from_the_invitation_on(rig, alice, stored):
    await rig.start("matrix")
    await rig.stop()
    chat = checked(await alice.client.room_create(initial_state=[ENCRYPTION])).room_id
    await alice.say(chat, "before the invitation")
    checked(await alice.client.room_invite(chat, alice.bot_id))
    await alice.say(chat, "before the bot joined")
    await rig.start("matrix")
    await stored("before the bot joined")
    assert contents(rig) == ["before the bot joined"]


async def test_a_backlog_longer_than_a_sync_or_a_page_arrives_in_order(rig, alice, chat, bot, stored):
    await alice.say(chat, "first")
    await stored("first")
    await rig.stop()
    texts = [f"message {number}" for number in range(55)]
    for text in texts:
        content = {"msgtype": "m.text", "body": text}
        checked(await alice.client.room_send(chat, "m.room.message", content, ignore_unverified_devices=True))
    await rig.start("matrix")
    await stored(texts[-1])
    assert contents(rig) == ["first", *texts]

    keys = rig.bridge_folder("matrix") / "private"
    assert stat.S_IMODE(keys.stat().st_mode) == 0o700
    assert [path.name for path in keys.glob("*.db")] == [f"{bot['user_id']}_{bot['device_id']}.db"]
    assert "message 1" not in rig.log()


async def test_a_quick_restart_does_not_read_a_refused_message_again(rig, alice, mallory, group, stored):
    """For two minutes, Synapse answers a repeat of a sync from its cache, with the position of that time."""
    rules = {group: {"requireMention": False}}
    rig.write_access("matrix", allowFrom=[alice.id], groups=rules)
    await rig.stop()
    await rig.start("matrix")
    await mallory.say(group, "refused")
    await alice.say(group, "first")
    await stored("first")
    await alice.say(group, "second")  # Once this is stored, the position after the first has been saved.
    await stored("second")
    await rig.stop()
    rig.write_access("matrix", allowFrom=[alice.id, mallory.id], groups=rules)
    await rig.start("matrix")
    await alice.say(group, "third")
    await stored("third")
    assert contents(rig) == ["first", "second", "third"]


async def test_nothing_is_lost_while_the_store_is_full_or_the_server_fails(rig, alice, chat, proxy):
    rig.configure(hub={"max_waiting": 1})
    await rig.clock.advance(2)
    for text in ("one", "two", "three"):
        await alice.say(chat, text)
    await until(lambda: "max_waiting" in rig.bridge_status("matrix")["detail"])
    proxy.fail_next("/messages", 502)
    rig.configure(hub={"max_waiting": 10})
    await rig.skip_until(lambda: len(rig.events()) == 3)
    assert contents(rig) == ["one", "two", "three"]
