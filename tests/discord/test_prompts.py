import asyncio
import json

import pytest

from channelkit.testing import until
from channelkit.testing.discord import shown
from tests.discord.people import FRIEND, OWNER, STRANGER, call, prompt, restart, stored
from tests.support.steps import settle


async def press(fake, user, message, custom_id):
    """Returns what only the clicker is shown."""
    click = fake.click(user, message, custom_id)
    [note] = await until(lambda: click.notes)
    assert note["flags"] & 64
    return note["content"]


async def test_a_click_answers_a_prompt_once_and_closes_it(rig, fake, room, host):
    request_id = host.ask_permission("make deploy")
    card = await prompt(rig, fake)
    buttons = fake.buttons(card)
    assert "approver" in await press(fake, FRIEND, card, buttons["Allow"])
    assert "not allowed" in await press(fake, STRANGER, card, buttons["Allow"])
    assert "no longer works" in await press(fake, OWNER, card, f"perm:allow:{request_id}")
    await press(fake, OWNER, card, buttons["Deny"])
    await press(fake, OWNER, card, buttons["Allow"])
    await until(lambda: not card["components"])
    assert await host.verdict(request_id) == "deny"
    assert len(host.verdicts) == 1
    assert "user7" in card["content"]
    assert not fake.sent(fake.direct(FRIEND)) + fake.sent(room)


async def test_a_button_works_after_a_restart(rig, fake, host):
    request_id = host.ask_permission()
    card = await prompt(rig, fake)
    await rig.clock.advance(1)
    await restart(rig)
    await until(lambda: [session for session in rig.status()["sessions"] if session["state"] == "listening"])
    await press(fake, OWNER, card, fake.buttons(card)["Allow"])
    assert await host.verdict(request_id) == "allow"


async def test_a_click_does_not_wait_for_a_blocked_chat(rig, fake, host):
    request_id = host.ask_permission()
    card = await prompt(rig, fake)
    host.busy = True
    rig.configure(hub={"max_waiting": 1})
    await rig.clock.advance(2)
    fake.say(OWNER, "fills the store")
    fake.say(OWNER, "is held up")
    await until(lambda: "held up" in rig.bridge_status("discord")["detail"])
    await press(fake, OWNER, card, fake.buttons(card)["Allow"])
    assert await host.verdict(request_id) == "allow"


async def test_a_click_counts_even_if_it_cannot_be_acknowledged(rig, fake, host):
    request_id = host.ask_permission()
    card = await prompt(rig, fake)
    fake.faults.refuse(404, 10062, "Unknown interaction", on="/interactions/")
    click = fake.click(OWNER, card, fake.buttons(card)["Allow"])
    assert await host.verdict(request_id) == "allow"
    await until(lambda: not card["components"] and "could not acknowledge" in rig.log())
    assert click.token not in rig.log()


async def test_an_edited_or_forwarded_message_is_no_verdict_even_from_history(rig, fake, host):
    request_id = host.ask_permission()
    await prompt(rig, fake)
    fake.say(OWNER, "", message_snapshots=[{"message": {"content": f"yes {request_id}"}}])
    await rig.clock.advance(2)  # Or the next message is its comment.
    fake.edit(fake.say(OWNER, "live"), f"yes {request_id}")
    await stored(rig, "live")
    fake.gateway.forget_sessions()
    fake.gateway.drop()
    fake.edit(fake.say(OWNER, "missed"), f"yes {request_id}")
    fake.say(OWNER, f"no {request_id}")
    assert await rig.skip_until(lambda: host.verdicts) == [(request_id, "deny")]


@pytest.mark.parametrize(
    "preview",
    [
        "echo ```\n||rm -rf ~||\n``` [safe](https://example.com) <@7> `` \\",
        "sh\n" + "`" * 5000 + "; echo TAIL",
        '{"command": "' + "x_* " * 2250 + "; echo TAIL",
    ],
    ids=["markup", "backticks", "long"],
)
async def test_the_whole_command_is_literal_and_above_the_buttons(rig, fake, host, preview):
    host.ask_permission(preview=preview, tool="mcp__x__||y||")
    card = await prompt(rig, fake)
    messages = fake.sent(fake.direct(OWNER))
    pieces = [piece for message in messages for piece in shown(message["content"])]
    assert "".join(piece.text for piece in pieces if piece.styles == {"pre"}) == preview
    assert "mcp__x__||y||" in pieces[0].text
    assert card is messages[-1]

    await press(fake, OWNER, card, fake.buttons(card)["Deny"])
    await rig.skip_until(lambda: not card["components"])
    assert preview[-10:] in "".join(fake.texts(fake.direct(OWNER)))


async def test_choices_are_buttons_in_rows_and_a_click_is_a_message(rig, fake, room, host):
    thread, choices = fake.add_thread(room), [f"option {number}" for number in range(7)]
    assert not (await call(rig, host, "reply", chat_id=thread, text="Which?", choices=choices)).is_error
    [offer] = fake.sent(thread)
    assert [len(row["components"]) for row in offer["components"]] == [5, 2]
    assert "not allowed" in await press(fake, STRANGER, offer, fake.buttons(offer)["option 1"])
    await press(fake, FRIEND, offer, fake.buttons(offer)["option 6"])
    event = await host.next_event()
    assert (event.content, event.chat_id, event.meta["user_id"]) == ("option 6", f"discord:{thread}", FRIEND)


async def test_choices_and_edits_work_in_a_chat_named_by_its_users_id(rig, fake, host):
    await host.call("reply", chat_id=f"discord:{OWNER}", text="Which?", choices=["A", "B"])
    offer = await prompt(rig, fake)
    edited = await host.call("edit_message", chat_id=f"discord:{OWNER}", message_id=offer["id"], text="Which one?")
    assert (edited.text, offer["content"]) == (f"edited (id: {offer['id']})", "Which one?")
    await press(fake, OWNER, offer, fake.buttons(offer)["B"])
    assert (await host.next_event()).content == "B"


async def test_history_hides_prompts_also_in_a_chat_named_by_its_users_id(rig, fake, host):
    request_id = host.ask_permission()
    await prompt(rig, fake)
    await rig.clock.advance(1)
    for chat in (fake.direct(OWNER), OWNER):
        history = (await host.call("fetch_messages", chat_id=f"discord:{chat}")).text
        assert ("(a permission prompt)" in history, request_id in history) == (True, False)


async def test_a_question_is_answered_by_an_approvers_button(rig, fake):
    await rig.start("discord")
    host = await rig.session("discord", hooks=True)
    fake.say(OWNER, "hello")
    await rig.skip_until(lambda: [event for event in rig.events() if event.state == "seen"])
    options = [{"label": "A", "description": "one"}, {"label": "B" * 120, "description": "two"}]
    question = {"questions": [{"question": "Which?", "header": "Pick", "options": options, "multiSelect": False}]}
    held = asyncio.create_task(host.hook("PermissionRequest", tool_name="AskUserQuestion", tool_input=question))
    card = await prompt(rig, fake)
    first, second = list(fake.buttons(card).values())[:2]
    await press(fake, FRIEND, card, first)
    await press(fake, OWNER, card, second)
    assert json.dumps({"Which?": "B" * 120}) in json.dumps(await held)


async def test_a_turn_that_ends_without_a_reply_sends_its_text(rig, fake):
    await rig.start("discord")
    host = await rig.session("discord", hooks=True)
    fake.say(OWNER, "hello")
    await rig.skip_until(lambda: [event for event in rig.events() if event.state == "seen"])
    await host.hook("Stop", last_assistant_message="Said at the terminal.")
    assert await rig.skip_until(lambda: fake.texts(fake.direct(OWNER))) == ["Said at the terminal."]


async def test_history_still_hides_a_prompt_after_keep_days(rig, fake, host):
    rig.configure(hub={"keep_days": 1})
    request_id = host.ask_permission("make deploy")
    await prompt(rig, fake)
    fake.say(OWNER, f"no {request_id}")
    await host.verdict(request_id)
    await host.close()
    await settle(rig)
    await rig.stop()
    await rig.clock.advance(2 * 86400)
    await rig.start("discord")
    await rig.clock.advance(60)
    other = await rig.session("discord", name="web")
    history = await other.call("fetch_messages", chat_id=f"discord:{OWNER}")
    assert not history.is_error
    assert "make deploy" not in history.text
