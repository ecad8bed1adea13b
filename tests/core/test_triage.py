"""What the core gives a page: words with a tap, search, and an event in full."""

import asyncio

import pytest

from channelkit import Attachment, Message, Tap
from channelkit.hub import bridge_core
from tests.support.steps import decision, held, open_dialog


async def tap(chat, button, text):
    return await chat.core.tap(Tap(button.data, "1", "1", text=text))


async def test_words_go_with_deny_and_hold_back_allow(chat, hooked):
    call, request_id = await open_dialog(hooked, "make deploy")
    allow, deny = (await chat.card(request_id)).buttons
    assert ("Nothing was sent" in await tap(chat, allow, "only staging"), call.done()) == (True, False)
    await tap(chat, deny, "is it safe?")
    assert (await decision(call))["message"] == "is it safe?"


async def test_without_hooks_they_follow_as_a_message(rig, chat):
    host = await rig.session("chat")
    await tap(chat, (await chat.card(host.ask_permission())).buttons[1], "use staging")
    assert "use staging" in (await host.next_event()).content


@pytest.mark.parametrize(("pressed", "answer"), [([0, 1, 3], "A, 5 replicas, 2"), ([2], "2"), ([3], "2")])
async def test_an_own_answer_is_taken_as_it_is_with_whatever_is_ticked(chat, hooked, pressed, answer):
    question = {"question": "How many?", "multiSelect": True, "options": [{"label": "A"}, {"label": "5 replicas"}]}
    call = await held(hooked, tool_name="AskUserQuestion", tool_input={"questions": [question]})
    _, card = await chat.shown("How many?")
    for position in pressed:
        await tap(chat, card.buttons[position], "2")
    assert (await decision(call))["updatedInput"]["answers"] == {"How many?": answer}


async def test_search_filters_pages_and_lets_the_hub_go_on(rig, chat, monkeypatch):
    monkeypatch.setattr(bridge_core, "SEARCHED_AT_ONCE", 10)
    for number in range(95):
        text = f"Build {number} " + ("x" * 9000 + "FAILED 100%_" if number % 30 == 0 else "passed")
        await chat.core.receive(Message(text, "1", meta={"route": "ci" if number else "old"}))
    searching = asyncio.create_task(chat.core.search("failed 100%_", route="ci", limit=2))
    await asyncio.sleep(0)
    assert not searching.done()
    assert [each.title[:8] for each in await searching] == ["Build 90", "Build 60"]
    [rest] = await chat.core.search("failed", route="ci", before=searching.result()[-1].event_id)
    await chat.core.cancel(rest.event_id)
    assert [each.event_id for each in await chat.core.search(state="expired", bridge="chat")] == [rest.event_id]
    assert len({each.group for each in await chat.core.search("passed")}) == 1


async def test_an_event_in_full_with_its_edited_or_shared_answer(rig, chat):
    host, file = await rig.session("chat", name="api"), Attachment(name="a.log", problem="gone")
    await chat.say("look", original="{}", attachments=(file,))
    await host.reply(pushed := await host.next_event(), "Wrong.")
    await host.call("edit_message", chat_id="chat:1", message_id="m0", text="Right.")
    event = chat.core.event(pushed.event_id)
    assert (event.replies, event.original, event.files[0].name, event.session) == (("Right.",), "{}", "a.log", "api")
    assert (chat.core.session_of("1"), event.answer_is_shared) == ("api", False)
    await asyncio.gather(*(chat.core.receive(Message("x" * 2000, "1", digest_key="ci")) for _ in range(40)))
    await rig.skip_until(lambda: "digest" in host.events[-1].meta)
    await host.reply(host.events[-1], "All noise.")
    assert chat.core.events(limit=1)[0].answer_is_shared


async def test_the_record_is_searched_newest_first(chat, hooked):
    for command in ("make deploy", "ls", "make Docs"):
        await chat.card((await open_dialog(hooked, command))[1])
    [newest] = await chat.core.audit("MAKE d", limit=1)
    [older] = await chat.core.audit("make", before=newest["position"])
    assert [each["input"]["command"] for each in (newest, older)] == ["make Docs", "make deploy"]


async def test_a_heading_keeps_a_replys_own_markdown(rig, chat):
    chat.markups = ("markdown",)
    host, _ = await rig.session("chat", name="a_*b*"), await rig.session("chat")
    await host.call("reply", chat_id="chat:1", text="# Title")
    assert (chat.sent[0].markup, chat.sent[0].text) == ("markdown", "**\\[a\\_\\*b\\*\\]**\n\n# Title")
