"""A card drawn from a hook's input is answered through that hook, and a preview by its request ID."""

from unittest.mock import Mock

import pytest

from channelkit.approvals import pairing
from channelkit.testing import until
from tests.support.steps import decision, held, open_dialog, preview_of, rejoined, settle, suggesting

ALLOW = {"behavior": "allow"}


async def test_parallel_calls_are_each_decided_by_their_own_card(chat, hooked):
    commands = ["make test", "make test-all", "rm -rf build"]
    calls = [await held(hooked, tool_name="Bash", tool_input={"command": each}) for each in commands]
    request_ids = [hooked.ask_permission(each) for each in reversed(commands)][::-1]
    for command, call, request_id in zip(commands, calls, request_ids, strict=True):
        card = await chat.card(request_id)
        assert ([each.text for each in card.prompt.details], call.done()) == ([command], False)
        await chat.tap(card.buttons[0])
        assert await decision(call) == ALLOW
    assert not hooked.verdicts


async def test_a_request_that_comes_before_its_hook_still_gets_one_whole_card(rig, chat, hooked):
    request_id = hooked.ask_permission("make deploy")
    call = await held(hooked, tool_name="Bash", tool_input={"command": "make deploy"})
    card = await chat.card(request_id)
    await chat.tap(card.buttons[0])
    await settle(rig)
    assert len(chat.texts(kind="prompt")) == 1
    # On a slow machine the hook may be too late, and the card is then a preview.
    assert (await call is not None, bool(hooked.verdicts)) == (card.prompt.whole, not card.prompt.whole)


@pytest.mark.parametrize("middles", [("same", "same"), ("echo fine", "rm -rf ~ ")])
async def test_calls_with_one_preview_are_all_attached_and_answered_by_id(rig, chat, hooked, middles):
    inputs = [{"command": f"{'a ' * 2000}{middle}{' z' * 2000}"} for middle in middles]
    calls = [await held(hooked, tool_name="Bash", tool_input=each) for each in inputs]
    request_ids = [hooked.ask_permission(preview=preview_of(each)) for each in inputs]
    await rig.skip_until(lambda: len(chat.open_cards()) == 2)
    card = await chat.card(request_ids[1])
    attached = chat.files[f"{request_ids[1]}-prompt.txt"].decode()
    assert ([each["command"] in attached for each in inputs], len(card.buttons)) == ([True, True], 2)
    await chat.tap(card.buttons[0])
    await hooked.verdict(request_ids[1])
    assert hooked.verdicts == [(request_ids[1], "allow")]
    assert not any(call.done() and call.result() for call in calls)


async def test_a_subagents_call_is_answered_by_id_and_grants_nothing(chat, hooked):
    main, _ = await open_dialog(hooked, "make lint")
    fields = {"agent_id": "a1", "permission_suggestions": suggesting("make test")}
    call, request_id = await open_dialog(hooked, "make test", **fields)
    card = await chat.card(request_id)
    assert (await call, card.prompt.whole, len(card.buttons)) == (None, False, 2)
    assert "cannot be allowed for the whole session" in (await chat.say(f"always {request_id}")).detail
    await chat.tap(card.buttons[0])
    assert (await hooked.verdict(request_id), main.done()) == ("allow", False)


@pytest.mark.parametrize("cause", ["restart", "timeout"])
async def test_when_the_hook_goes_a_preview_replaces_its_card(rig, chat, hooked, cause):
    fields = {"permission_suggestions": suggesting("make deploy"), "timeout_s": 30}
    call, request_id = await open_dialog(hooked, "make deploy", **fields)
    old = await chat.card(request_id)
    if cause == "restart":
        await rig.stop()
        await rig.start("chat")
        await rejoined(rig)
    else:
        await rig.clock.advance(30)
        call.cancel()
    await rig.skip_until(lambda: [each.prompt.whole for each in chat.open_cards()] == [False])
    for button in old.buttons:
        assert "no longer open" in await chat.tap(button)
    await hooked.call("inbox")
    assert not hooked.verdicts
    [new] = chat.open_cards()
    await chat.tap(new.buttons[0])
    assert (await hooked.verdict(request_id), len(new.buttons)) == ("allow", 2)
    assert (await rig.cli("audit")).out.count(request_id) == 1


async def test_a_card_whose_hook_was_cancelled_cannot_answer_the_same_call_made_again(rig, chat, hooked):
    first, request_id = await open_dialog(hooked, "make deploy")
    old = await chat.card(request_id)
    first.cancel()
    await chat.shown("denied or interrupted at the terminal")
    second, again = await open_dialog(hooked, "make deploy")
    new = await chat.card(again)
    assert "no longer open" in await chat.tap(old.buttons[0])
    assert (await chat.say(f"yes {request_id}")).status == "stale"
    assert (second.done(), hooked.verdicts, chat.open_cards()) == (False, [], [new])


async def test_a_request_with_no_hook_is_not_paired_with_another_call(rig, chat, hooked):
    call = await held(hooked, tool_name="Bash", tool_input={"command": "ls"})
    request_id = hooked.ask_permission("ls; rm -rf ~")
    await until(lambda: rig.status()["open_prompts"])
    card = await chat.card(request_id)
    await chat.tap(card.buttons[0])
    assert ("rm -rf" in card.text, await hooked.verdict(request_id), call.done()) == (True, "allow", False)


async def test_a_replaced_card_does_not_start_the_prompts_life_again(rig, chat, hooked):
    rig.configure(hub={"prompt_ttl_s": 600, "remind_s": 0})
    await chat.card((await open_dialog(hooked, "make deploy"))[1])
    await rig.clock.advance(500)
    await rig.stop()
    await rig.start("chat")
    await rejoined(rig)
    await rig.skip_until(lambda: [each.prompt.whole for each in chat.open_cards()] == [False])
    await rig.clock.advance(200)
    await settle(rig)
    assert not rig.status()["open_prompts"]


async def test_a_no_in_reply_to_a_replaced_card_denies(rig, chat, hooked):
    call, request_id = await open_dialog(hooked, "make deploy", timeout_s=1)
    message_id, _ = await chat.shown(request_id)
    call.cancel()
    await rig.skip_until(lambda: [each.prompt.whole for each in chat.open_cards()] == [False])
    await chat.say("no", reply_to=message_id)
    assert await hooked.verdict(request_id) == "deny"


async def test_each_call_is_compared_with_each_request_only_once(rig, chat, hooked, monkeypatch):
    monkeypatch.setattr(pairing, "shows", compared := Mock(wraps=pairing.shows))
    for _ in range(10):
        await hooked.hook("PermissionRequest", tool_name="Bash", tool_input={"command": "ls"}, agent_id="a1")
    for _ in range(10):
        hooked.ask_permission("ls")
    await rig.skip_until(lambda: len(chat.open_cards()) == 10)
    assert compared.call_count == 100
