"""Only an approver's own, new, encrypted words answer a prompt, and only a private chat gets one."""

import pytest

from channelkit.testing import until
from tests.matrix.people import checked, edit_of, reply_to


async def test_a_reply_to_the_card_denies_with_a_reason_and_closes_it(rig, alice, chat, host):
    request_id = host.ask_permission("make deploy \\\n  ENV=prod")
    card = await alice.sees("│ make deploy \\\n│   ENV=prod")
    await alice.say(chat, "no, use staging", reply_to(card.event_id))
    assert await host.verdict(request_id) == "deny"
    await until(lambda: "use staging" in rig.events()[-1].content)
    closed = await alice.sees(f"ENV=prod\n{request_id}: deny")
    assert closed.source["content"]["m.relates_to"] == {"rel_type": "m.replace", "event_id": card.event_id}
    assert closed.source["content"]["m.new_content"]["body"] == closed.body


async def test_nothing_but_a_typed_answer_counts(rig, alice, mallory, chat, group, host, stored):
    earlier = await alice.say(chat, "let me think")
    request_id = host.ask_permission("make deploy")
    card = await alice.sees("make deploy")
    yes = {"msgtype": "m.text", "body": f"yes {request_id}"}
    thumb = {"m.relates_to": {"rel_type": "m.annotation", "event_id": card.event_id, "key": "👍"}}

    await alice.post(chat, "m.reaction", thumb | yes)
    await alice.post_as_it_is(chat, "m.room.message", yes)
    await alice.say(chat, yes["body"], edit_of(earlier, yes["body"]))
    await alice.say(chat, yes["body"], {"msgtype": "m.notice"})
    await mallory.say(group, yes["body"], {"m.mentions": {"user_ids": [alice.bot_id]}})
    await alice.say(group, "the last in the group", {"m.mentions": {"user_ids": [alice.bot_id]}})
    await alice.say(chat, "the last in private")
    await stored("the last in the group")
    await stored("the last in private")
    await alice.sees("edited message cannot answer")
    await alice.sees("not encrypted for the bot")
    assert [event.meta.get("bot") for event in rig.events() if event.content == yes["body"]] == ["true"]

    await alice.say(chat, f"no {request_id}")
    assert await host.verdict(request_id) == "deny"


async def test_what_another_s_device_encrypted_does_not_count_as_the_sender_s(rig, alice, mallory, group, host, stored):
    """To the bridge, this is the same as a homeserver that puts Alice's name on Mallory's message."""
    rig.write_access("matrix", allowFrom=[alice.id], groups={group: {"requireMention": False}})
    request_id = host.ask_permission("make deploy")
    await alice.sees("make deploy")
    await mallory.say(group, "this shares his key with the bot")
    encrypted = mallory.client.encrypt(group, "m.room.message", {"msgtype": "m.text", "body": f"yes {request_id}"})
    await alice.post_as_it_is(group, *encrypted)
    await stored("(unreadable)")
    assert not host.verdicts


@pytest.mark.parametrize("change", ["an invitee", "a member who has left", "open to all", "alice left", "bot removed"])
async def test_a_chat_that_is_no_longer_private_gets_no_prompt(rig, alice, mallory, chat, host, stored, change):
    latest = await alice.open_chat()
    await alice.say(latest, "in the latest chat")
    await stored("in the latest chat")
    if change == "open to all":
        checked(await alice.client.room_put_state(latest, "m.room.join_rules", {"join_rule": "public"}))
    elif change == "alice left":
        checked(await alice.client.room_leave(latest))
    elif change == "bot removed":
        checked(await alice.client.room_kick(latest, alice.bot_id))
    else:
        checked(await alice.client.room_invite(latest, mallory.id))
    if change == "a member who has left":
        checked(await mallory.client.join(latest))
        checked(await mallory.client.room_leave(latest))
    await alice.open_chat()  # Once the bot has joined this, it has also heard of the change.
    host.ask_permission("make deploy")
    await alice.sees("make deploy", chat)
    assert not await alice.texts(latest)


async def test_a_group_that_shrinks_to_two_is_still_a_group(rig, alice, mallory, chat, group, host, stored):
    checked(await mallory.client.room_leave(group))
    await alice.say(group, "not for the bot")
    await alice.say(group, f"{alice.bot_id} still there?")
    await stored(f"{alice.bot_id} still there?")
    assert "not for the bot" not in str(rig.events())
    host.ask_permission("make deploy")
    await alice.sees("make deploy", chat)
    assert not await alice.texts(group)


async def test_with_no_private_chat_a_prompt_waits_until_the_approver_writes(rig, alice, chat):
    host = await rig.session("matrix")
    host.ask_permission("make deploy")
    await until(lambda: "write to the bot in private" in rig.bridge_status("matrix")["detail"])
    await alice.say(chat, "hello")
    await alice.sees("make deploy", chat)
