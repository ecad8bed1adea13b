"""Faults of the core that show against a real server. Remove a test's `xfail` with the fix."""

import asyncio

import pytest

from channelkit.testing import until
from tests.matrix.people import checked


def fault(reason):
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


@fault("the gate trusts the stored owner of a chat, and does not ask `whose` again")
async def test_no_reply_goes_to_a_private_chat_that_a_stranger_has_joined(alice, mallory, chat, host):
    checked(await alice.client.room_invite(chat, mallory.id))
    checked(await mallory.client.join(chat))
    assert (await host.reply(host.events[0], "for Alice alone")).is_error


@fault("an edit goes to the card's chat without asking `whose`, and repeats the whole command")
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


@fault("a bridge that lets `Unavailable` end `run`, as the tutorial teaches, cannot send either")
async def test_claude_can_answer_while_too_many_events_wait(rig, alice, chat, host):
    host.busy = True
    rig.configure(hub={"max_waiting": 1})
    await rig.clock.advance(2)
    for text in ("one", "two", "three"):
        await alice.say(chat, text)
    await until(lambda: "max_waiting" in rig.bridge_status("matrix")["detail"])
    result = await asyncio.wait_for(host.reply(host.events[0], "an answer"), 120)
    assert result.text.startswith("sent (id")


@fault("/help offers buttons whatever `Limits.buttons` is")
async def test_the_help_offers_no_button(alice, chat):
    await alice.say(chat, "/help")
    assert "button" not in (await alice.sees("/pending")).body


@fault("the hint asks for words that the gate then drops, since they do not mention the bot")
async def test_the_hint_for_a_near_miss_works_in_a_group(alice, chat, group, host, stored):
    request_id = host.ask_permission("make deploy")
    await alice.sees("make deploy")
    mention = {"m.mentions": {"user_ids": [alice.bot_id]}}
    await alice.say(group, f"Bot: yes {request_id}", mention)
    hint = await alice.sees(f"yes {request_id}", group)
    await alice.say(group, f"yes {request_id}")
    await alice.say(group, "did that work?", mention)
    await stored("did that work?")
    assert host.verdicts or "private" in hint.body


@fault("`setup` and `doctor` do not look at `Bridge.credentials`")
async def test_setup_does_not_call_a_bridge_with_no_token_ready(rig, bot):
    (rig.bridge_folder("matrix") / ".env").unlink()
    assert "MATRIX_TOKEN" in (await rig.cli("setup", "matrix")).out
