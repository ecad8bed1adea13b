"""Only an approver approves, only once, and only what they were shown."""

import asyncio

import pytest

from channelkit import Bridge, Rejected, Room, Unavailable
from channelkit.testing import until
from tests.support.steps import settle


@pytest.fixture
async def host(rig, chat):
    return await rig.session("chat", name="api")


async def prompt(chat, host, command="make deploy", **options):
    request_id = host.ask_permission(command, **options)
    _, card = await chat.shown(f"yes {request_id}")
    return request_id, card


async def test_a_prompt_goes_to_approvers_alone_and_shows_everything(chat, host):
    request_id, card = await prompt(chat, host, "rm -rf *build* `x`")
    assert chat.sent == [card]
    assert all(part in card.text for part in ("api", "Bash", "Run a command", request_id, "rm -rf *build* `x`"))
    assert [button.label for button in card.buttons] == ["Allow", "Deny"]


async def test_with_no_approver_nothing_is_sent(rig, chat, host):
    rig.configure(bridges={"chat": {"approvers": []}})
    request_id = host.ask_permission()
    await until(lambda: rig.status()["open_prompts"])
    assert (await chat.say(f"yes {request_id}")).status == "forbidden"
    assert (chat.texts(kind="prompt"), host.verdicts) == ([], [])


async def test_a_long_preview_arrives_whole_with_the_buttons_last(chat, host):
    preview = '{"command": "' + "echo **x** " * 820 + "\u202e; echo TAIL"
    await prompt(chat, host, preview=preview)
    whole = "".join(chat.texts())
    assert preview.replace("\u202e", "<U+202E>") in whole
    assert "may not be all of it" in whole
    assert [bool(part.buttons) for part in chat.sent] == [False] * (len(chat.sent) - 1) + [True]


async def test_buttons_never_arrive_without_the_whole_command(rig, chat, host):
    chat.failures = [None, Rejected("blocked")]
    host.ask_permission("x" * 5000)
    await until(lambda: chat.attempts == 2)
    await rig.clock.advance(5)
    assert not any(message.buttons for message in chat.sent)


async def test_typed_verdicts(chat, host):
    request_id, _ = await prompt(chat, host, request_id="abcde")
    assert (await chat.say("yes abcde", sender="2")).status == "forbidden"
    assert (await chat.say("yes abcde", sender="9")).status == "refused"
    assert (await chat.say("yes abcde", forwarded=True)).status == "forbidden"
    assert (await chat.say("yes abcde", edited=True)).status == "forbidden"
    assert (await chat.say("yes abcde but only staging")).status == "stale"
    assert (await chat.say("Yes ABCDE")).status == "verdict"
    assert (await chat.say("no abcde")).status == "stale"
    for text in ("no worry", "yes maybe", "no sorry"):
        await chat.say(text)
        assert (await host.next_event()).content == text
    assert host.verdicts == [(request_id, "allow")]
    await chat.shown("Only an approver", "2")


async def test_a_member_of_an_open_group_cannot_approve(rig, chat, host):
    rig.write_access("chat", allowFrom=["1"], groups={"room": {"requireMention": False, "allowFrom": ["*"]}})
    request_id, card = await prompt(chat, host)
    assert (await chat.say(f"yes {request_id}", sender="7", room=Room("room"))).status == "forbidden"
    assert "not allowed" in await chat.tap(card.buttons[0], sender="7")
    await host.call("inbox")
    assert (host.verdicts, host.events, chat.texts("room", "prompt")) == ([], [], [])


async def test_the_first_verdict_wins_and_every_copy_closes(rig, chat, host):
    rig.configure(bridges={"chat": {"approvers": ["1", "2"]}})
    request_id, card = await prompt(chat, host)
    await chat.shown(request_id, "2")
    answers = await asyncio.gather(
        chat.tap(card.buttons[1], "2"), chat.tap(card.buttons[0], "1"), chat.tap(card.buttons[1], "2")
    )
    assert ["no longer open" in answer for answer in answers] == [False, True, True]
    for approver in "12":
        _, closed = await chat.shown("deny sent by user2", approver)
        assert not closed.buttons
        assert "make deploy" in closed.text
    await host.verdict(request_id)
    await host.call("inbox")
    assert host.verdicts == [(request_id, "deny")]


async def test_revocation_applies_to_a_prompt_already_sent(rig, chat, host):
    _, card = await prompt(chat, host)
    rig.write_access("chat", allowFrom=["2"])
    assert "not allowed" in await chat.tap(card.buttons[0])
    rig.write_access("chat", allowFrom=["1"])
    rig.configure(bridges={"chat": {"approvers": ["2"]}})
    assert "Only an approver" in await chat.tap(card.buttons[0])
    assert not host.verdicts


async def test_expiry_closes_a_prompt_and_sends_no_verdict(rig, chat, host):
    _, card = await prompt(chat, host)
    await rig.clock.advance(86500)
    await chat.shown("expired")
    assert "no longer open" in await chat.tap(card.buttons[0])
    assert not host.verdicts


async def test_a_prompt_closes_with_its_session(chat, host):
    request_id, _ = await prompt(chat, host)
    await host.close()
    await chat.shown("the session has ended")
    assert (await chat.say(f"yes {request_id}")).status == "stale"


async def test_two_sessions_with_one_id(rig, chat, host):
    other = await rig.session("chat", name="docs")
    await prompt(chat, host, "first", request_id="abcde")
    other.ask_permission("second", request_id="abcde")
    _, card = await chat.shown("second")
    assert "More than one session" in (await chat.say("yes abcde")).detail
    await chat.tap(card.buttons[0])
    assert await other.verdict("abcde") == "allow"
    assert (await chat.say("yes abcde")).status == "stale"
    assert (await chat.say("no abcde@api")).status == "verdict"
    assert await host.verdict("abcde") == "deny"


async def test_an_old_button_cannot_answer_a_new_prompt_with_its_id(chat, host):
    _, old = await prompt(chat, host, "ls", request_id="abcde")
    host.ask_permission("rm -rf /", request_id="abcde")
    await chat.shown("rm -rf")
    assert "no longer open" in await chat.tap(old.buttons[0])
    assert not host.verdicts


async def test_a_button_works_after_a_hub_restart(rig, chat, host):
    request_id, card = await prompt(chat, host)
    await rig.stop()
    await rig.start("chat")
    assert "allow sent" in await chat.tap(card.buttons[0])
    assert await host.verdict(request_id) == "allow"


async def test_unanswered_prompts_are_bounded(rig, chat, host):
    rig.configure(bridges={"chat": {"approvers": []}})
    for _ in range(3):
        for _ in range(100):
            host.ask_permission()
        await host.call("inbox")
    assert 0 < rig.status()["open_prompts"] <= 50


async def test_claude_cannot_edit_a_prompt_or_forge_its_buttons(chat, host):
    request_id, _ = await prompt(chat, host)
    assert (await host.call("edit_message", chat_id="chat:1", message_id="m0", text="ls")).is_error
    await host.call("reply", chat_id="chat:1", text="Continue?", choices=[f"yes {request_id}"])
    await chat.tap(chat.sent[-1].buttons[0])
    assert (await host.next_event()).meta["choice"] == "true"
    assert not host.verdicts


async def test_a_prompt_does_not_wait_behind_a_slow_reply(chat, host):
    chat.send, send = (lambda message: asyncio.Event().wait() if message.kind == "reply" else send(message)), chat.send
    stuck = asyncio.create_task(host.call("reply", chat_id="chat:1", text="a slow upload"))
    _, card = await prompt(chat, host)
    assert chat.sent == [card]
    assert not stuck.done()
    stuck.cancel()


async def test_send_is_never_a_verdict(rig, chat, host):
    request_id, _ = await prompt(chat, host)
    await rig.cli("send", f"yes {request_id}")
    assert (await host.next_event()).meta["bridge"] == "local"
    assert not host.verdicts


async def test_a_typed_id_does_not_allow_a_prompt_that_was_never_shown(rig, chat):
    host = await rig.session("chat", name="api")
    host.ask_permission("ls", request_id="abcde")
    await chat.shown("abcde")
    chat.failures = [Unavailable("down")] * 50
    host.ask_permission("make deploy", request_id="abcde")
    await host.call("inbox")
    await chat.say("yes abcde")
    await host.call("inbox")
    assert not any("make deploy" in text for text in chat.texts())
    assert not host.verdicts


async def test_a_reason_reaches_the_session_whose_route_answers_in_the_chat(rig, chat):
    class Alerts(Bridge):
        name = "alerts"

        def companions(self):
            return ["chat"]

    rig.add(Alerts())
    await rig.start("alerts")
    ci = await rig.session("alerts", name="ci")
    other = await rig.session("chat", name="other")
    request_id = ci.ask_permission("make deploy")
    await chat.shown(request_id)
    await chat.say(f"no {request_id} use staging instead")
    await ci.verdict(request_id)
    assert "use staging" in (await ci.next_event()).content
    assert not other.events


async def test_variation_selectors_are_written_out(rig, chat):
    host = await rig.session("chat")
    hidden = "".join(chr(0xE0100 + b) for b in b"hidden") + "\ufe01\u180b\u17b4"
    request_id = host.ask_permission(f"echo a{hidden}")
    _, card = await chat.shown(request_id)
    assert not set(hidden) & set(card.text)


async def test_a_verdict_whose_caller_is_cancelled_is_sent_or_not_claimed(rig, chat):
    host = await rig.session("chat")
    request_id = host.ask_permission()
    _, card = await chat.shown(request_id)
    tap = asyncio.create_task(chat.tap(card.buttons[0]))
    await asyncio.sleep(0)
    tap.cancel()
    await settle(rig)
    await host.call("inbox")
    assert bool(host.verdicts) == ("allow sent" in chat.texts()[0]), chat.texts()


async def test_an_id_that_is_one_letter_off_is_chat_and_the_approver_is_told(chat, host):
    await prompt(chat, host, request_id="fftgr")
    assert not (await chat.say("yes fftgq", sender="2")).detail
    assert (await chat.say("yes fftgq")).status == "accepted"
    await chat.shown("No prompt has the ID fftgq")
    assert not host.verdicts
