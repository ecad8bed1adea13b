"""What counts as a verdict, for which prompt, and whose chat gets a card: the corners."""

import pytest

from channelkit import Message
from channelkit.approvals import words
from channelkit.testing import FakeChat, until
from tests.support.steps import decision, held, open_dialog, settle, typed_turn

QUESTION = {"question": "Where to?", "options": [{"label": "A"}, {"label": "B"}]}


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("yes hello", None),
        ("maybe abcde", None),
        ("> yes abcde", None),
        ("no abcde?", "unclear"),
        ("no abcde@api?", "unclear"),
        ("no abcde why not use staging?", "deny"),
        ("no abcde 👎", "deny"),
        ("No, abcde is fine", "unclear"),
        ("No, abcde ", "deny"),
        ("No, abcde: too risky", "deny"),
        ("No, abcde@api too risky", "deny"),
        ("answer abcde ?", "answer"),
    ],
)
def test_words(text, meaning):
    assert getattr(words.typed(text), "meaning", None) == meaning


@pytest.fixture
async def other(rig, chat):
    """A second bridge, with the same approver, that the sessions do not serve."""
    bridge = FakeChat()
    bridge.name = "other"
    rig.configure(bridges={"other": {"approvers": ["1"]}})
    rig.write_access("other", allowFrom=["1"])
    await rig.start(rig.add(bridge))
    return bridge


async def test_nothing_but_an_approvers_own_clear_answer_decides(rig, chat):
    host = await rig.session("chat")
    await chat.card(request_id := host.ask_permission())
    card_id, card = await chat.shown(request_id)
    await chat.say(f"yes {request_id}", bot=True)
    await chat.say("not this one", reply_to=card_id, expects_answer=False)
    await chat.say("> not this one", reply_to=card_id)
    await chat.say("", reply_to=card_id)
    await chat.say("not this " * 1000, reply_to=card_id)
    assert "not recognised" in await chat.tap(card.buttons[0].data.replace("allow", "0"))
    assert "no longer open" in await chat.tap(f"p:{'0' * 24}:allow")
    assert (rig.status()["open_prompts"], len(rig.events())) == (1, 5)
    await chat.say(f"no {request_id} " + "because " * 2000)
    assert await host.verdict(request_id) == "deny"
    assert (await chat.say("not that either", reply_to=card_id)).status == "accepted"


async def test_a_bridge_that_the_session_does_not_serve_neither_shows_nor_answers_its_prompt(rig, chat, other):
    host = await rig.session("chat")
    card = await chat.card(request_id := host.ask_permission("make secret"))
    await other.say("/pending")
    assert "no longer open" in await other.tap(card.buttons[0])
    assert (await other.say(f"yes {request_id}")).status == "stale"
    assert not (await other.say(f"is {request_id} fine")).detail
    await other.shown("No prompt is open")
    await settle(rig)
    assert (host.verdicts, other.texts(kind="prompt")) == ([], [])


async def test_the_same_request_from_two_sessions_is_two_prompts(rig, chat):
    first, second = [await rig.session("chat", name=name) for name in ("api", "web")]
    for host in (first, second):
        host.ask_permission(request_id="abcde")
        await host.call("inbox")
    await until(lambda: len(chat.open_cards()) == 2)
    await chat.tap(chat.open_cards()[1].buttons[0])
    assert (await second.verdict("abcde"), first.verdicts) == ("allow", [])
    await second.close()
    await until(lambda: len(rig.status()["sessions"]) == 1)
    assert rig.status()["open_prompts"] == 1


async def test_an_id_that_is_used_again_allows_nothing_until_its_new_card_has_arrived(rig, chat):
    host = await rig.session("chat")
    await chat.card(host.ask_permission("ls", request_id="abcde"))
    await chat.say("yes abcde")
    await settle(rig)
    chat.failures = [OSError("down")] * 100
    host.ask_permission("ls", request_id="abcde")
    await until(lambda: rig.status()["open_prompts"])
    assert "has not reached you" in (await chat.say("yes abcde")).detail
    await chat.say("no abcde")
    await until(lambda: host.verdicts == [("abcde", "allow"), ("abcde", "deny")])


async def test_a_malformed_or_enormous_request_is_not_relayed(rig, chat):
    host = await rig.session("chat")
    host.ask_permission(request_id="hello"), host.ask_permission("x" * 200_001)
    await chat.card(host.ask_permission())
    assert rig.status()["open_prompts"] == 1


async def test_a_question_takes_only_an_answer_and_one_option_unless_it_allows_several(rig, chat, hooked):
    call = await held(hooked, tool_name="AskUserQuestion", tool_input={"questions": [QUESTION]})
    _, card = await chat.shown("Where to?")
    request_id, data = card.prompt.request_id, card.buttons[0].data[:-1]
    for text in ("yes {}", "yes {} A", "answer {}", "answer {} 1,2", "answer {} " + "x" * 8001):
        assert (await chat.say(text.format(request_id))).status == "stale"
    for action in ("done", "other", "2", "allow"):
        assert "Pick an option" in await chat.tap(data + action)
    await chat.say(f"answer {request_id} 1 or so")
    assert (await decision(call))["updatedInput"]["answers"] == {"Where to?": "1 or so"}


async def test_in_away_mode_a_terminal_turns_question_is_private_and_its_permission_prompt_is_not(rig, chat, hooked):
    rig.configure(bridges={"chat": {"approvers": ["1", "2"]}})
    await chat.say("/away")
    await held(hooked, tool_name="AskUserQuestion", tool_input={"questions": [QUESTION]})
    await chat.shown("Where to?", "2")
    await hooked.hook("Stop")
    await typed_turn(hooked)
    await held(hooked, tool_name="AskUserQuestion", tool_input={"questions": [QUESTION | {"question": "Secret?"}]})
    await chat.shown("Secret?")
    await chat.card((await open_dialog(hooked, "make"))[1], "2")
    await chat.say("/pending", sender="2")
    await settle(rig)
    assert "Secret?" not in str(chat.texts("2"))


async def test_a_reason_reaches_claude_once_and_only_if_there_is_one(rig, chat, hooked):
    call, request_id = await open_dialog(hooked, "make")
    await chat.card(request_id)
    await chat.say(f"no {request_id} use staging")
    assert await decision(call) == {"behavior": "deny", "message": "use staging"}
    for reason in ("", " not now"):
        await rig.skip_until(lambda: not chat.open_cards())
        request_id = hooked.ask_permission(f"ls{reason}")
        await rig.skip_until(chat.open_cards)
        await chat.say(f"no {request_id}{reason}")
    assert [each.content.partition(": ")[2] for each in rig.events()[1:]] == ["not now"]


async def test_a_tag_that_was_never_pushed_to_a_session_shows_nothing_and_gets_no_final_text(rig, chat):
    first, second = [await rig.session("chat", name=name, hooks=True, drops=True) for name in ("api", "web")]
    await chat.core.receive(Message("hello", "1", "1", session="api"))
    await until(lambda: first.dropped)
    second.see(first.dropped[0])
    await second.hook("Stop", last_assistant_message="PRIVATE")
    await settle(rig)
    assert [each["channel_on"] for each in rig.status()["sessions"]] == [False, False]
    assert ("PRIVATE" in str(chat.texts()), rig.events()[0].state) == (False, "pushed")
