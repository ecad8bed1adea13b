"""Only clear words decide, however they are dressed."""

import pytest

from channelkit.approvals import words
from tests.support.steps import decision, open_dialog, rejoined


@pytest.mark.parametrize(
    "text",
    [
        *(
            "Yes, abcde",
            "yes `abcde`",
            "`yes abcde`",
            "“yes abcde”",
            "Yes abcde.",
            "YES ABCDE!",
            "yes: abcde",
            "y abcde\n",
        ),
        *(
            "yes\u00a0abcde",
            "\u200eyes abcde\u200f",
            "*yes* **abcde**",
            "ｙｅｓ　ａｂｃｄｅ。",
            "Yes. Abcde",
            "yes - abcde",
            "```\nyes abcde\n```",
        ),
    ],
)
def test_a_dressed_yes_is_a_yes(text):
    assert words.typed(text) == ("allow", "abcde", "", "")


@pytest.mark.parametrize(
    "text", ["yes abcde?", "No, abcde is fine", "no abcde ?", "> yes abcde", "yes abcdef", "yesabcde"]
)
def test_a_question_a_quote_or_talk_is_no_verdict(text):
    assert (found := words.typed(text)) is None or found.meaning == "unclear"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        *((each, "") for each in ("no", "No.", "n", "Nope!", "👎🏽")),
        *(
            (each, each)
            for each in ("no, use staging", "No. Use staging", "no - not now", "Nope: too risky", "ｎｏ，later")
        ),
        *((each, None) for each in ("use staging instead", "Don’t do it", "claro, adelante", "no hay problema", "да")),
        *((each, None) for each in ("no-op is fine", "no.txt is the file", "n/a", "nothing, go on", "note: fine")),
        *((each, None) for each in ("yes please", "Yes", "ok go ahead", "sounds good", "no problem", "👍", "ja bitte")),
        *((each, None) for each in ("not a problem, go ahead", "no need to ask, yes", "go right ahead", "looks safe")),
        *((each, None) for each in ("what does this do?", "why is that needed", "wait", "hmm", "no?", "…")),
    ],
)
def test_a_reply_denies_only_if_it_is_clear(text, reason):
    assert words.reason_in_reply(text) == reason


@pytest.mark.parametrize("text", ["yes please", "what does this do?", "claro, adelante"])
async def test_an_unclear_reply_leaves_the_prompt_open_and_says_how_to_answer(chat, hooked, text):
    call, request_id = await open_dialog(hooked, "make deploy")
    message_id, _ = await chat.shown(request_id)
    await chat.say(text, reply_to=message_id)
    await chat.shown(f"send exactly “yes {request_id}”")
    assert not call.done()
    await chat.say(f"Yes, `{request_id}`.")
    assert await decision(call) == {"behavior": "allow"}


@pytest.mark.parametrize("text", ["ok abcde", "abcde", "abcde yes", "yes please abcde", "👍 abcde", "yes ab\u200bcde"])
async def test_anything_else_with_the_id_gets_a_notice_that_names_it(chat, hooked, text):
    call, _ = await open_dialog(hooked, "make deploy", request_id="abcde")
    await chat.card("abcde")
    assert not (await chat.say(text, sender="2")).detail
    await chat.say(text)
    await chat.shown("send exactly “yes abcde”")
    assert not call.done()


async def test_a_no_with_a_long_reason_is_not_silently_lost(chat, hooked):
    call, request_id = await open_dialog(hooked, "make deploy")
    await chat.card(request_id)
    await chat.say(f"no {request_id} it failed last time:\n" + "Traceback line\n" * 600)
    assert (await decision(call))["message"].startswith("it failed last time")


@pytest.mark.parametrize("restart", [False, True])
async def test_one_tap_makes_an_unclear_reply_the_reason_for_a_denial(rig, chat, hooked, restart):
    call, request_id = await open_dialog(hooked, "make deploy")
    message_id, _ = await chat.shown(request_id)
    await chat.say("use staging", reply_to=message_id)
    [button] = (await chat.shown("the prompt is still open"))[1].buttons
    assert button.label == "Deny with “use staging”"
    assert "Only an approver" in await chat.tap(button, sender="2")
    if restart:  # A new card then replaces the first, and the button denies that one.
        await rig.stop()
        await rig.start("chat")
        await rejoined(rig)
        await rig.skip_until(lambda: len(chat.texts(kind="prompt")) == 2)
    assert "deny sent by user1" in await chat.tap(button)
    if restart:
        assert await hooked.verdict(request_id) == "deny"
        await rig.skip_until(lambda: "use staging" in hooked.events[-1].content)
    else:
        assert await decision(call) == {"behavior": "deny", "message": "use staging"}
    assert "no longer open" in await chat.tap(button)
