"""Turns and prompts outlive the hub, and what happened while there was none still counts."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from channelkit.claude.transcript_watcher import TranscriptWatcher
from channelkit.testing import until
from channelkit.testing.telegram import FakeTelegram
from tests.support.disk import failing_commits
from tests.support.steps import held, rejoined, settle, typed_turn


@pytest.fixture
async def host(rig, chat):
    """In a turn that a message from user 1 started."""
    host = await rig.session("chat", hooks=True)
    await chat.say("please deploy")
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    return host


@asynccontextmanager
async def no_hub(rig, host):
    await rig.stop()
    await host.call("inbox")
    yield
    await rig.start("chat")
    await rejoined(rig)
    await host.call("inbox")


def bash(command):
    return {"tool_name": "Bash", "tool_input": {"command": command}}


async def test_a_turn_that_outlives_the_hub_sends_its_final_text(rig, chat, host):
    async with no_hub(rig, host):
        await host.hook("PostToolUse", **bash("make"))
    await host.hook("Stop", last_assistant_message="Deployed.")
    await chat.shown("Deployed.")
    assert rig.events()[0].replies == ("Deployed.",)


async def test_a_turn_that_ends_while_there_is_no_hub_sends_its_final_text_once(rig, chat, host):
    async with no_hub(rig, host):
        await host.hook("Stop", last_assistant_message="Deployed.")
        await host.hook("UserPromptSubmit", prompt="summarise my diary")
        await host.hook("Stop", last_assistant_message="PRIVATE")
    await chat.shown("Deployed.")
    async with no_hub(rig, host):
        pass
    await settle(rig)
    assert (chat.texts(), host.unsolicited) == (["Deployed."], [])


@pytest.mark.parametrize("turn_ends", ["at once", "when the hub is back"])
async def test_a_killed_hub_loses_no_final_text(rig, turn_ends):
    async with FakeTelegram() as telegram:
        telegram.configure(rig, allow=["111"], approvers=["111"])
        host = await rig.session("telegram", hooks=True)
        telegram.person(111).say("please deploy")
        await host.next_event()
        await host.hook("PreToolUse", tool_name="Bash")
        await rig.kill_hub()
        if turn_ends != "at once":
            await host.tools()
        await host.hook("Stop", last_assistant_message="Deployed.")
        await until(lambda: telegram.chat(111).texts() == ["Deployed."])
        await rig.close()


@pytest.mark.parametrize("buried_under", [0, 1100])
async def test_what_is_typed_while_there_is_no_hub_keeps_the_turn_private(rig, chat, host, buried_under):
    async with no_hub(rig, host):
        await host.hook("UserPromptSubmit", prompt="and my salary?")
        await asyncio.gather(*(host.hook("PreToolUse", tool_name="Read") for _ in range(buried_under)))
    await host.hook("Stop", last_assistant_message="PRIVATE")
    await chat.shown("without replying")
    assert "PRIVATE" not in str(chat.sent)


async def test_what_is_typed_while_nothing_can_be_stored_keeps_the_turn_private_after_a_restart(rig, chat, host):
    async with failing_commits(rig, "INSERT ON sessions"):
        await host.hook("UserPromptSubmit", prompt="and my salary?")
        await rig.stop()
    async with no_hub(rig, host):
        pass
    await host.hook("Stop", last_assistant_message="PRIVATE")
    await chat.shown("without replying")
    assert "PRIVATE" not in str(chat.sent)


async def test_a_reply_before_the_restart_is_not_followed_by_the_final_text(rig, chat, host):
    await host.reply(host.events[0], "done")
    async with no_hub(rig, host):
        pass
    await host.hook("Stop", last_assistant_message="I replied.")
    await settle(rig)
    assert chat.texts() == ["done"]


async def test_a_stop_from_before_the_restart_still_stops(rig, chat, host):
    await chat.say("/stop")
    async with no_hub(rig, host):
        assert await host.hook("PreToolUse", tool_name="Bash") is None
    assert (await host.hook("PreToolUse", tool_name="Bash"))["continue"] is False
    await chat.shown("has stopped")


async def test_a_turn_keeps_its_progress_message(rig, chat, host):
    await rig.skip_until(lambda: chat.texts(kind="progress"), step_s=5)
    await settle(rig)
    async with no_hub(rig, host):
        pass
    await rig.clock.advance(20)
    await host.hook("Stop")
    await chat.shown("Finished")
    assert len(chat.texts(kind="progress")) == 1


@pytest.mark.parametrize("allowed", ["while there is no hub", "afterwards"])
@pytest.mark.parametrize("denied", ["while it runs", "once it has run"])
async def test_a_call_that_the_terminal_allowed_never_closes_as_denied(rig, chat, host, allowed, denied):
    cards = []
    for command in ("make deploy", "make clean"):
        await held(host, **bash(command))
        cards.append((await chat.shown(host.ask_permission(command)))[1])
    await settle(rig)
    async with no_hub(rig, host):
        if ran := (allowed, denied) == ("while there is no hub", "once it has run"):
            await host.hook("PostToolUse", **bash("make deploy"))
    if denied == "while it runs":
        await chat.tap(cards[0].buttons[1])
    if not ran:
        await host.hook("PostToolUse", **bash("make deploy"))
    if denied == "once it has run":
        assert "allowed at the terminal" in await chat.tap(cards[0].buttons[1])
    assert "make deploy" in (await chat.shown("allowed at the terminal"))[1].text
    assert rig.status()["open_prompts"] == 1


async def test_claudes_own_call_of_the_hook_tool_is_not_kept_as_a_hook(rig, chat, host):
    async with no_hub(rig, host):
        assert (await host.call("_hook", event="Stop", last_assistant_message="FORGED")).is_error
    await host.hook("Stop", last_assistant_message="Deployed.")
    await chat.shown("Deployed.")
    assert "FORGED" not in str(chat.texts())


def outcomes(rig):
    return [each.outcome for each in rig.events()]


async def test_a_final_text_that_a_full_disk_refuses_is_sent_once_there_is_room(rig, chat, host):
    async with failing_commits(rig, "INSERT ON outbox"):
        await host.hook("Stop", last_assistant_message="Deployed.")
        await until(lambda: "database failed" in rig.log())
    await rig.skip_until(lambda: outcomes(rig) == ["answered"])
    await settle(rig)
    assert chat.texts("1") == ["Deployed."]


@pytest.mark.parametrize(("text", "outcome"), [("Deployed.", "answered"), ("", "unanswered")])
async def test_a_reply_that_a_full_disk_refuses_answers_nothing(rig, chat, host, text, outcome):
    async with failing_commits(rig, "INSERT ON outbox"):
        assert (await host.reply(host.events[0], "Done.")).is_error
    await host.hook("Stop", last_assistant_message=text)
    await settle(rig)
    assert (outcomes(rig), chat.texts("1")) == ([outcome], [text or "Claude finished without replying."])


@pytest.mark.parametrize("is_hook_lost", [False, True])
async def test_an_event_that_only_the_transcript_shows_gets_the_outcome_of_its_turn(rig, chat, is_hook_lost):
    host = await rig.session("chat", hooks=True, busy=True)
    await typed_turn(host)
    await host.hook("Stop")
    await chat.say("please deploy")
    event = await host.next_event()
    if is_hook_lost:
        async with failing_commits(rig, "INSERT ON sessions"):
            host.see(event)
            await host.hook("PreToolUse", tool_name="Bash")
            await rig.stop()
    else:
        await rig.stop()
        host.see(event)
    await rig.start("chat")
    await rejoined(rig)
    await settle(rig)
    assert outcomes(rig) == [None]
    await host.hook("StopFailure", error="rate_limit")
    await rig.skip_until(lambda: outcomes(rig) == ["failed"])


async def test_a_turn_whose_end_was_lost_ends_with_the_next_one(rig, chat, host):
    """For all that the next hub knows, the first turn is still running when the second message joins it."""
    async with failing_commits(rig, "INSERT ON sessions"):
        await host.hook("Stop", last_assistant_message="Deployed.")
        await rig.stop()
    await rig.start("chat")
    await rejoined(rig)
    await chat.say("and the blog")
    await host.next_event()
    await host.hook("PostToolBatch")
    await host.hook("StopFailure", error="rate_limit")
    await rig.skip_until(lambda: outcomes(rig) == ["failed", "failed"])
    await chat.shown("rate_limit")


async def test_a_failed_commit_has_every_transcript_line_in_it_read_again(rig, chat):
    host = await rig.session("chat", busy=True)
    for text in ("first", "second"):
        await chat.say(text)
    await until(lambda: len(host.events) == 2)
    parts = rig._hub._parts
    (session,) = parts.sessions
    watcher = TranscriptWatcher(parts.store, parts.sessions, parts.evidence, parts.background)
    async with failing_commits(rig, "UPDATE ON events"):
        readings = []
        for event in host.events:  # With no pause between them, the two share a commit.
            host.see(event)
            readings.append(parts.store.commit(lambda: watcher.read(session)))
        await asyncio.gather(*readings, return_exceptions=True)
    await settle(rig)
    assert [each.state for each in rig.events()] == ["seen", "seen"]


async def test_a_turn_whose_outcomes_a_full_disk_refuses_is_not_called_interrupted(rig, chat, host, monkeypatch):
    events, given = rig._hub._parts.store.events, []
    end = events.end

    def note(seqs, outcome, detail=""):
        given.append(outcome)
        end(seqs, outcome, detail)

    monkeypatch.setattr(events, "end", note)
    async with failing_commits(rig, "UPDATE OF outcome ON events"):
        await host.hook("StopFailure", error="rate_limit")
        await settle(rig)
    await rig.skip_until(lambda: outcomes(rig) == ["failed"])
    assert "interrupted" not in given


async def test_a_hub_that_cannot_look_at_processes_lets_its_sessions_rejoin(rig, chat, monkeypatch):
    def no_descriptors(_):
        raise OSError(24, "Too many open files")

    host = await rig.session("chat")
    await rig.stop()
    monkeypatch.setattr("channelkit.hub.session_lifecycle.started_at", no_descriptors)
    await rig.start("chat")
    await rejoined(rig)
    await chat.say("hello")
    assert (await rig.skip_until(lambda: host.events))[0].content == "hello"
