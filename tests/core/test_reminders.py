"""A prompt that has scrolled away comes back, and a denial that opens no prompt is told."""

import pytest

from channelkit import Room
from channelkit.api import redaction
from tests.support.steps import decision, open_dialog, rejoined, settle, typed_turn

DENIED = {"tool_name": "Bash", "tool_input": {"command": "git push --force"}, "reason": "Rewrites history"}


async def test_pending_repeats_the_open_prompts_to_an_approver_in_private(rig, chat, hooked):
    rig.write_access("chat", allowFrom=["1", "2"], groups={"room": {"requireMention": False}})
    await chat.say("/pending")
    await chat.shown("No prompt is open")
    call, request_id = await open_dialog(hooked, "make deploy")
    await chat.card(request_id)
    await chat.say("/pending", sender="2")
    await chat.say("/pending", room=Room("room"))
    _, again = await chat.shown("Still waiting")
    await settle(rig)
    assert [each for each in chat.sent if each.buttons] == [again]
    assert not any("make deploy" in text for where in ("2", "room") for text in chat.texts(where))
    await chat.tap(again.buttons[0])
    assert await decision(call) == {"behavior": "allow"}


@pytest.mark.parametrize(("remind_s", "copies"), [(600, 2), (0, 1)])
async def test_an_open_prompt_is_repeated_once_even_across_a_restart(rig, chat, remind_s, copies):
    rig.configure(hub={"remind_s": remind_s})
    host = await rig.session("chat")
    await chat.card(host.ask_permission("make deploy"))
    await chat.tap((await chat.card(host.ask_permission("ls"))).buttons[0])
    await rig.clock.advance(500)
    assert len(chat.sent) == 2
    await rig.clock.advance(200)
    await settle(rig)
    await rig.stop()
    await rig.start("chat")
    await rejoined(rig)
    await rig.clock.advance(2000)
    await settle(rig)
    assert ["make deploy" in text for text in chat.texts()] == [True, False, True][: copies + 1]


async def test_a_denial_by_auto_mode_is_told_a_few_times_in_a_turn(rig, chat, hooked):
    for _ in range(10):
        await hooked.hook("PermissionDenied", permission_mode="auto", **DENIED)
    await settle(rig)
    assert len(told := chat.texts(kind="notice")) == 3
    assert all(each in told[0] for each in ("Auto mode denied", "git push --force", "Rewrites history"))
    await chat.say("/status")
    await chat.shown("permission mode is auto")
    assert "auto" in (await rig.cli("status")).out


async def test_a_denied_call_is_shown_to_no_one_who_could_not_have_approved_it(rig, chat):
    host = await typed_turn(await rig.session("chat", hooks=True))
    await host.hook("PermissionDenied", **DENIED)
    await host.hook("Stop")
    await chat.say("push it", sender="2")
    await host.next_event()
    await host.hook("PermissionDenied", **DENIED)
    await settle(rig)
    assert [(each.chat, each.text) for each in chat.sent] == [("2", "Auto mode denied Claude the use of Bash.")]


async def test_a_denial_notice_is_masked_before_it_is_cut(rig, chat, hooked, monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", [secret := "0123456789abcdefghijklmnopqrstuvwxyz"])
    command = f"A=ghp_{'a' * 558} B={secret} deploy"
    await hooked.hook("PermissionDenied", tool_name="Bash", tool_input={"command": command}, reason="Risky")
    _, notice = await chat.shown("Auto mode denied")
    assert secret[:20] not in notice.text
