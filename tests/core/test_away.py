"""A turn typed at the terminal reaches one approver's private chat while away mode is on, and nobody otherwise."""

import asyncio

import pytest

from channelkit import Attachment, Message, Room, Unavailable
from channelkit.testing import FakeChat, until
from tests.support.files import all_bytes
from tests.support.steps import decision, held, rejoined, settle, typed_turn

QUESTION = {"question": "Where to?", "options": [{"label": "A"}, {"label": "B"}]}


@pytest.fixture
async def host(rig, chat):
    rig.configure(bridges={"chat": {"approvers": ["1", "3"]}})
    rig.write_access("chat", allowFrom=["1", "2", "3"], groups={"room": {"requireMention": False}})
    return await rig.session("chat", name="api", hooks=True)


@pytest.fixture
async def away(rig, chat, host):
    """A fresh session, with away mode on for user 1, after the turn that its probe began."""
    await chat.say("/away")
    await host.next_event()
    await host.hook("Stop", last_assistant_message="Noted.")
    await rig.skip_until(chat.texts)
    assert "Away mode is on" in chat.texts()[0]
    return host


async def finish(rig, host, text="The secret result."):
    await host.hook("Stop", last_assistant_message=text)
    await settle(rig)


def readers(chat, text="secret result"):
    return [each.chat for each in chat.sent if text in each.text]


async def test_each_typed_turn_goes_to_that_chat_alone_until_back(rig, chat, away):
    for _ in range(2):
        await finish(rig, await typed_turn(away))
    await chat.say("/back")
    await finish(rig, await typed_turn(away))
    assert (readers(chat), readers(chat, "Noted"), len(away.events)) == (["1", "1"], [], 1)


async def test_it_covers_the_running_turn_and_none_that_has_ended(rig, chat, host):
    await finish(rig, await typed_turn(host), "An earlier result.")
    await typed_turn(host)
    await chat.say("/away")
    await host.next_event()
    await finish(rig, host)
    assert (readers(chat), readers(chat, "earlier")) == (["1"], [])


@pytest.mark.parametrize("who", [{"sender": "2"}, {"room": Room("room")}, {"forwarded": True}])
async def test_only_an_approver_in_private_turns_it_on(rig, chat, host, who):
    await chat.say("/away", **who)
    await finish(rig, await typed_turn(host))
    assert (readers(chat), rig.status()["sessions"][0]["away"]) == ([], "")


async def test_progress_failures_and_denials_go_there_too(rig, chat, away):
    await typed_turn(away)
    await away.hook("PreToolUse", tool_name="Bash")
    await rig.skip_until(lambda: chat.texts(kind="progress"), 5)
    await away.hook("PermissionDenied", tool_name="Bash", tool_input={"command": "git push"}, reason="Risky")
    await away.hook("StopFailure", error="rate_limit")
    await settle(rig)
    assert [readers(chat, each) for each in ("Finished: Bash", "git push", "rate or usage limit")] == [["1"]] * 3


async def test_a_first_question_in_a_fresh_session_reaches_that_approver(rig, chat, host):
    await chat.say("/away")
    await typed_turn(host)
    call = await held(host, tool_name="AskUserQuestion", tool_input={"questions": [QUESTION]})
    await chat.tap((await chat.shown("Where to?"))[1].buttons[1])
    assert (await decision(call))["updatedInput"]["answers"] == {"Where to?": "B"}
    assert readers(chat, "Where to?") == ["1"]


async def test_another_chats_turn_is_not_copied_but_its_failure_is(rig, chat, away):
    for event, fields in (("Stop", {"last_assistant_message": "For two."}), ("StopFailure", {"error": "rate_limit"})):
        await chat.say("hello", sender="2")
        await away.next_event()
        await away.hook(event, **fields)
        await settle(rig)
    assert (readers(chat, "For two"), sorted(readers(chat, "usage limit"))) == (["2"], ["1", "2"])


async def test_a_message_that_joins_a_typed_turn_is_answered_only_in_the_away_chat(rig, chat, away):
    await typed_turn(away)
    for sender in "12":
        await chat.say("and this", sender=sender)
        await chat.say("/now", sender=sender)
        await away.next_event()
    await away.hook("PostToolBatch")
    await finish(rig, away)
    assert (readers(chat), readers(chat, "without replying")) == (["1"], ["2"])


async def test_with_the_channel_off_it_says_so_and_nothing_is_sent(rig, chat, host):
    host.drops = True
    for _ in range(2):
        await chat.say("/away")
    await rig.skip_until(lambda: readers(chat, "seems to be off"))
    await typed_turn(host)
    assert await host.hook("Stop", last_assistant_message="The secret result.") is None
    await chat.say("/back")
    await settle(rig)
    assert (readers(chat), len(host.dropped), rig.events()) == ([], 1, [])


async def test_an_answer_that_waits_is_not_sent_to_someone_who_no_longer_approves(rig, chat, away):
    chat.failures, before = [Unavailable("down")], chat.attempts
    await (await typed_turn(away)).hook("Stop", last_assistant_message="The secret result.")
    await until(lambda: chat.attempts > before)
    rig.configure(bridges={"chat": {"approvers": ["3"]}})
    await rig.skip_until(lambda: not rig.status()["queued_messages"] and not rig.status()["sessions"][0]["away"])
    rig.configure(bridges={"chat": {"approvers": ["1"]}})
    await finish(rig, await typed_turn(away))
    assert not readers(chat)


async def test_while_a_file_is_broken_there_is_only_a_notice(rig, chat, away):
    good = (path := rig.bridge_folder("chat") / "access.json").read_text()
    path.write_text("{")
    for _ in range(2):
        await finish(rig, await typed_turn(away))
    assert (readers(chat), readers(chat, "access.json")) == ([], ["1"])
    path.write_text(good)
    await finish(rig, await typed_turn(away))
    assert readers(chat) == ["1"]


async def test_it_outlives_the_hub_and_ends_with_the_session(rig, chat, away):
    await typed_turn(away)
    await rig.stop()
    await rig.start("chat")
    await rejoined(rig)
    await finish(rig, away)
    await away.close()
    await chat.shown("has ended, so away mode is off")
    await finish(rig, await typed_turn(await rig.session("chat", name="api", hooks=True)))
    assert readers(chat) == ["1"]


async def test_the_terminal_shows_that_it_is_on(rig, chat, away):
    assert "chat:1" in (await away.hook("UserPromptSubmit", prompt="typed"))["systemMessage"]
    assert await away.hook("PreToolUse", tool_name="Bash") is None
    assert "away: chat:1" in (await rig.cli("status")).out
    await chat.say("/away", sender="3")
    await rig.skip_until(lambda: readers(chat, "Away mode is on") == ["1", "3"])
    assert "chat:3" in (await away.hook("PreToolUse", tool_name="Bash"))["systemMessage"]
    assert readers(chat, "another chat") == ["1"]


async def test_another_session_does_not_read_it_in_history(rig, chat, away):
    await finish(rig, await typed_turn(away))
    other = await rig.session("chat", name="docs")
    histories = [(await each.call("fetch_messages", chat_id="chat:1")).text for each in (away, other)]
    assert ["secret result" in each for each in histories] == [True, False]


async def test_from_the_command_line(rig, chat, host):
    await rig.session("chat", name="docs")
    for arguments, error in (
        ((), "--session"),
        (("--session", "api"), "--to"),
        (("--session", "api", "--to", "chat:2"), "approver"),
        (("--session", "api", "--to", "chat:room"), "approver"),
        (("--session", "api", "--to", "telegram:1"), "does not serve"),
    ):
        done = await rig.cli("away", *arguments)
        assert (done.code, error in done.err) == (1, True), done
    asking = asyncio.create_task(rig.cli("away", "--session", "api", "--to", "chat:3"))
    await host.next_event()
    assert "chat:3" in (await asking).out
    await host.hook("Stop")
    await finish(rig, await typed_turn(host))
    assert "off" in (await rig.cli("back")).out
    await finish(rig, await typed_turn(host))
    assert readers(chat) == ["3"]


async def test_a_typed_turns_tool_names_do_not_reach_a_sender_whose_message_joins_it(rig, chat, host):
    await typed_turn(host)
    await host.hook("PreToolUse", tool_name="mcp__hr__dismiss_employee")
    await chat.say("hello", sender="2")
    await chat.say("/now", sender="2")
    await host.next_event()
    await host.hook("PostToolBatch")
    await rig.clock.advance(20)
    await settle(rig)
    assert not readers(chat, "dismiss_employee")


class WithHistory(FakeChat):
    async def history(self, chat, limit):
        def files(each):
            return (Attachment(file_id=each.file.name, name=each.file.name),) if each.file else ()

        self.downloads |= self.files
        return [Message(each.text, "", chat, id=f"m{n}", attachments=files(each)) for n, each in enumerate(self.sent)]


async def test_another_session_cannot_download_a_long_away_answer(rig):
    rig.add(chat := WithHistory())
    rig.configure(bridges={"chat": {"approvers": ["1"]}})
    rig.write_access("chat", allowFrom=["1"])
    await rig.start("chat")
    typed = await rig.session("chat", name="api", hooks=True)
    await chat.say("/away")
    await typed.next_event()
    await typed.hook("Stop")
    await finish(rig, await typed_turn(typed), "The secret result. " * 2000)
    await until(lambda: any(each.file for each in chat.sent))
    other = await rig.session("chat", name="docs")
    assert "for an approver only" in (await other.call("fetch_messages", chat_id="chat:1")).text
    [message_id] = [f"m{n}" for n, each in enumerate(chat.sent) if each.file]
    said = (await other.call("download_attachment", chat_id="chat:1", message_id=message_id)).text
    assert b"secret result" not in all_bytes(rig.home / "inbox", "*.md"), said


@pytest.mark.parametrize("change", ["moved", "removed"])
async def test_an_open_question_follows_away_mode(rig, chat, away, change):
    await typed_turn(away)
    call = await held(away, tool_name="AskUserQuestion", tool_input={"questions": [QUESTION]})
    await chat.shown("Where to?")
    if change == "moved":
        await chat.say("/away", sender="3")
    else:
        rig.configure(bridges={"chat": {"approvers": ["3"]}})
        await rig.skip_until(lambda: not rig.status()["sessions"][0]["away"])
    await chat.say("/pending", sender="3")
    await settle(rig)
    call.cancel()
    assert "3" in readers(chat, "Where to?"), chat.texts("3")


async def test_an_away_answer_outlasts_a_moment_in_which_the_platform_is_down(rig, chat, host):
    asking = asyncio.create_task(rig.cli("away", "--to", "chat:3"))
    await host.next_event()
    await asking
    await host.hook("Stop")
    await settle(rig)

    async def down(_):
        raise Unavailable("down")

    chat.whose = down
    await (await typed_turn(host)).hook("Stop", last_assistant_message="The secret result.")
    await rig.clock.advance(3)
    del chat.whose
    await rig.clock.advance(120)
    await settle(rig)
    assert readers(chat) == ["3"]


@pytest.mark.parametrize("notify", ["unhandled", "never"])
async def test_a_failed_turn_about_an_alert_is_told_once(rig, chat, away, notify):
    await chat.core.receive(Message("disk full", "1", answer_in="chat:1", notify=notify))
    await away.next_event()
    await away.hook("StopFailure", error="rate_limit")
    await rig.skip_until(lambda: readers(chat, "usage limit"))
    await settle(rig)
    assert readers(chat, "usage limit") == ["1"]
