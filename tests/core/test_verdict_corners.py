"""Which prompt a typed answer means, and what its sender is told when it means none."""

from channelkit.approvals.states import CloseCause
from channelkit.testing import until
from tests.support.prompt_steps import dialog, unclosed
from tests.support.steps import open_dialog, settle, suggesting


async def test_an_answer_that_names_another_session_or_comes_too_late_is_told_why(rig, chat):
    host = await rig.session("chat", name="api")
    await chat.card(host.ask_permission(request_id="abcde"))
    assert (await chat.say("yes abcde@web")).detail == "Prompt abcde is not open here."
    assert "forwarded or edited" in (await chat.say("yes abcde", edited=True)).detail
    await chat.say("no abcde@api.")
    assert (await chat.say("yes abcde")).detail == "Prompt abcde is not open: deny sent by user1."
    assert await host.verdict("abcde") == "deny"


async def test_an_id_that_two_sessions_use_is_refused_with_what_to_send(rig, chat):
    for name in ("api", "web"):
        (await rig.session("chat", name=name)).ask_permission(request_id="abcde")
    await until(lambda: len(chat.open_cards()) == 2)
    told = (await chat.say("yes abcde")).detail
    assert "“yes abcde@api”" in told and "“yes abcde@web”" in told


async def test_always_with_an_id_that_is_used_again_allows_nothing_until_its_new_card_has_arrived(rig, chat, hooked):
    await open_dialog(hooked, "make a", request_id="abcde")
    await chat.card("abcde")
    await chat.say("no abcde")
    await settle(rig)
    chat.failures = [OSError("down")] * 100
    call, _ = await open_dialog(hooked, "make b", request_id="abcde", permission_suggestions=suggesting("make b"))
    await until(lambda: rig.status()["open_prompts"])
    assert "has not reached you" in (await chat.say("always abcde")).detail and not call.done()


async def test_a_reply_to_a_replaced_card_is_chat_once_the_new_card_has_closed(bare):
    hook, _ = await dialog(bare, "make deploy", "bbbbb")
    first, _ = await bare.chat.shown("yes bbbbb")
    hook.decide()
    await bare.commit(bare.parts.relay.review)
    await bare.commit(bare.parts.prompts.advance, *unclosed(bare), CloseCause.EXPIRED)
    assert (await bare.chat.say("no, use staging", reply_to=first)).status == "accepted"
    assert not bare.verdicts
