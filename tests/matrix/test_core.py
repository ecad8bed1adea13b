"""Rules of the core that matter on a real server, where a private chat can gain members and nothing has buttons."""

from channelkit.testing import until
from tests.matrix.people import checked


async def test_no_reply_goes_to_a_private_chat_that_a_stranger_has_joined(alice, mallory, chat, host):
    checked(await alice.client.room_invite(chat, mallory.id))
    checked(await mallory.client.join(chat))
    assert (await host.reply(host.events[0], "for Alice alone")).is_error


async def test_closing_a_card_does_not_show_it_to_a_stranger_who_has_joined(rig, alice, mallory, chat, host):
    request_id = host.ask_permission("deploy the secret project")
    await alice.sees("secret project")
    checked(await alice.client.room_invite(chat, mallory.id))
    checked(await mallory.client.join(chat))
    other = await alice.open_chat()
    await alice.say(other, f"no {request_id}")
    await alice.sees(f"{request_id}: deny", other)
    await until(lambda: not rig._hub._parts.store.outbox.queued_lanes())
    assert sum("secret project" in text for text in await alice.texts(chat)) == 1


async def test_the_help_offers_no_button(alice, chat):
    await alice.say(chat, "/help")
    assert "button" not in (await alice.sees("/pending")).body


async def test_the_hint_for_a_near_miss_works_in_a_group(alice, chat, group, host):
    request_id = host.ask_permission("make deploy")
    await alice.sees("make deploy")
    mention = {"m.mentions": {"user_ids": [alice.bot_id]}}
    await alice.say(group, f"Bot: yes {request_id}", mention)
    hint = await alice.sees(f"yes {request_id}", group)
    assert "in our private chat" in hint.body
    await alice.say(chat, f"yes {request_id}")
    assert await host.verdict(request_id) == "allow"


async def test_setup_does_not_call_a_bridge_with_no_token_ready(rig, bot):
    (rig.bridge_folder("matrix") / ".env").unlink()
    assert "MATRIX_TOKEN" in (await rig.cli("setup", "matrix")).out
    assert "MATRIX_TOKEN is not set" in (await rig.cli("doctor")).out


async def test_a_room_cannot_be_an_approver_and_a_person_cannot_be_a_group(rig, bot):
    for words in (["approver", "add", "!room:example.org"], ["group", "add", "@alice:example.org"]):
        assert "is not an ID" in (await rig.cli("access", "matrix", *words)).err
