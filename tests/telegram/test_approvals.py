"""Prompts, buttons and pairing on the phone."""

import asyncio
import re
from functools import partial

import pytest

from channelkit.testing import until
from channelkit.testing.telegram import TelegramFault
from tests.support.steps import open_dialog, typed_turn


async def prompt(rig, host, person, command="make deploy", **options):
    request_id = host.ask_permission(command, **options)
    return request_id, await rig.skip_until(lambda: person.chat.find(f"yes {request_id}"))


async def answer_to(telegram, query_id):
    return await until(lambda: telegram.tap_answers[query_id])


async def test_a_stranger_pairs_from_the_terminal(rig, telegram, host):
    newcomer = telegram.person(333)
    newcomer.say("/start")
    offer = await until(lambda: newcomer.chat.find("Pairing required"))
    paired = await rig.cli(*re.search(r"channelkit (.*)", offer.text)[1].split())
    assert paired.code == 0, paired.err
    await rig.skip_until(lambda: newcomer.chat.find("Paired!"))
    newcomer.say("hello")
    assert (await host.next_event()).content == "hello"


async def test_a_tap_answers_once_and_closes_the_prompt(rig, telegram, host, ada):
    bo = telegram.person(222)
    request_id, card = await prompt(rig, host, ada)
    allow, deny = card.buttons
    assert [(each["text"], each["style"]) for each in card.buttons] == [("Allow", "success"), ("Deny", "danger")]
    assert (card.styled("pre"), bo.chat.sent) == (["make deploy"], [])
    await answer_to(telegram, ada.tap(card, data=allow["callback_data"]))
    await rig.skip_until(lambda: not card.buttons)
    assert "ada" in card.text.splitlines()[-1]
    assert await answer_to(telegram, ada.tap(card, data=deny["callback_data"]))
    assert host.verdicts == [(request_id, "allow")]


async def test_a_tap_counts_by_who_tapped(rig, telegram, host, ada):
    request_id, card = await prompt(rig, host, ada)
    assert "Only an approver" in await answer_to(telegram, telegram.person(222).within(111).tap(card, "Allow"))
    assert "not allowed" in await answer_to(telegram, telegram.person(999).within(111).tap(card, "Allow"))
    assert "no longer works" in await answer_to(telegram, ada.tap(card, data=f"perm:allow:{request_id}"))
    ada.tap(card, "Deny", stub=True)
    await host.verdict(request_id)
    assert host.verdicts == [(request_id, "deny")]


async def test_a_tap_counts_even_if_it_cannot_be_acknowledged(rig, telegram, host, ada):
    telegram.faults.add(
        "answerCallbackQuery", TelegramFault.bad_request("query is too old"), TelegramFault(socket="hang")
    )
    for _ in range(2):
        request_id, card = await prompt(rig, host, ada)
        ada.tap(card, "Allow")
        assert await host.verdict(request_id) == "allow"
    ada.say("still polling")
    assert (await host.next_event()).content == "still polling"
    assert rig.bridge_status("telegram")["state"] == "running"


async def test_only_an_approvers_own_fresh_words_are_a_verdict(rig, telegram, host, ada, stored):
    await prompt(rig, host, ada, request_id="abcde")
    telegram.person(222).say("yes abcde")
    ada.say("yes abcde", forward_origin={"type": "user", "date": 1, "sender_user": ada.user})
    ada.say("yes abcde", via_bot=telegram.user())
    ada.edit(ada.say("no worry")["message"]["message_id"], "yes abcde")
    ada.say("yes maybe")
    assert [event.content for event in await stored()] == ["no worry", "yes maybe"]
    assert host.verdicts == []
    ada.say("Yes ABCDE")
    assert await host.verdict("abcde") == "allow"


async def test_a_long_command_is_shown_whole_with_the_buttons_last(rig, host, ada):
    preview = "*x* <b>😀 " * 1000 + "; echo TAIL"
    await prompt(rig, host, ada, preview=preview)
    assert "".join(block for each in ada.chat.sent for block in each.styled("pre")) == preview
    assert [bool(each.buttons) for each in ada.chat.sent] == [False] * (len(ada.chat.sent) - 1) + [True]


async def test_a_choice_in_a_topic_arrives_as_a_message_from_there(rig, telegram, host, ada, allow_groups, reply):
    allow_groups(-1007)
    ada = ada.within(-1007, 55)
    await reply("Where to?", "-1007/55", choices=["staging", "production"])
    (offer,) = ada.chat.sent
    assert len(offer.fields["reply_markup"]["inline_keyboard"]) == 2
    assert await answer_to(telegram, ada.tap(offer, "staging", stub=True)) == "Sent: staging"
    event = await host.next_event()
    assert (event.content, event.chat_id) == ("staging", "telegram:-1007/55")
    await rig.skip_until(lambda: not offer.buttons)


async def test_a_question_is_answered_with_a_button(rig, running, ada):
    host = await rig.session("telegram", hooks=True)
    ada.say("pick for me")
    await host.next_event()
    await rig.skip_until(lambda: rig.events()[0].state == "seen")
    question = {"question": "Which one?", "options": [{"label": "A"}, {"label": "B"}]}
    asking = asyncio.create_task(
        host.hook("PermissionRequest", tool_name="AskUserQuestion", tool_input={"questions": [question]})
    )
    ada.tap(await rig.skip_until(lambda: ada.chat.find("Which one?")), "B")
    decision = (await asking)["hookSpecificOutput"]["decision"]
    assert decision["updatedInput"]["answers"] == {"Which one?": "B"}


@pytest.mark.parametrize("kind", ["blockquote", "expandable_blockquote"])
async def test_a_quote_decides_nothing(rig, host, ada, kind):
    request_id, card = await prompt(rig, host, ada)
    quote = [{"type": kind, "offset": 0, "length": 9}]
    ada.say(f"yes {request_id}", entities=quote)
    ada.say(f"no\n{request_id} is what she wrote", entities=[quote[0] | {"length": 8}], reply_to=card.id)
    heard = [(await host.next_event()).content for _ in range(2)]
    assert (heard, host.verdicts) == ([f"> yes {request_id}", f"> no\n> {request_id} is what she wrote"], [])


async def test_a_tab_a_diff_and_a_long_write_as_the_phone_shows_them(rig, running, ada):
    host = await typed_turn(await rig.session("telegram", hooks=True))
    edit = {"file_path": "a.py", "old_string": "x = 1", "new_string": "x = 2"}
    for call in (("cut -d'\t'", "Bash"), (edit, "Edit"), ({"file_path": "b", "content": "line\n" * 5000}, "Write")):
        _, request_id = await open_dialog(host, *call)
        await rig.skip_until(partial(ada.chat.find, f"yes {request_id}"))
    command, diff, _, last = ada.chat.sent
    assert (command.styled("pre"), diff.styled("pre")) == (["cut -d'⇥'"], ["-x = 1\n+x = 2"])
    assert [each["language"] for each in diff.fields["entities"] if each["type"] == "pre"] == ["diff"]
    assert [bool(each.buttons) for each in ada.chat.sent] == [True, True, False, True]
    assert f"{request_id}-prompt.txt" in last.text
