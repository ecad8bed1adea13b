"""Guards that no ordinary conversation leans on, and whose loss would therefore go unnoticed."""

from dataclasses import replace

import pytest

from channelkit import Rate, Retry, Unavailable
from channelkit.testing import FakeChat, until
from tests.support.disk import failing_commits
from tests.support.files import all_bytes
from tests.support.steps import held


@pytest.mark.parametrize("word", ["ok", "Yes!", "sure", "👍"])
async def test_a_bare_assent_in_reply_to_a_prompt_decides_nothing(rig, chat, word):
    host = await rig.session("chat")
    request_id = host.ask_permission()
    message_id, _ = await chat.shown(request_id)
    assert (await chat.say(word, reply_to=message_id)).status == "stale"
    await chat.shown(f"send exactly “yes {request_id}”")
    await host.call("inbox")
    assert (host.verdicts, host.events, rig.status()["open_prompts"]) == ([], [], 1)


async def test_an_approver_on_a_bridge_that_the_session_does_not_relay_to_cannot_answer(rig, chat):
    other = FakeChat()
    other.name = "other"
    rig.configure(bridges={"other": {"approvers": ["1"]}})
    rig.write_access("other", allowFrom=["1"])
    await rig.start(rig.add(other))
    host = await rig.session("chat")
    request_id = host.ask_permission()
    _, card = await chat.shown(request_id)
    assert (await other.say(f"yes {request_id}")).status == "stale"
    assert "no longer open" in await other.tap(card.buttons[0])
    await host.call("inbox")
    assert (host.verdicts, rig.status()["open_prompts"]) == ([], 1)


async def test_a_queued_prompt_is_not_sent_to_an_approver_who_was_revoked_meanwhile(rig, chat):
    host = await rig.session("chat")
    chat.failures = [Retry("rate limited", after_s=100)]
    host.ask_permission("cat secrets")
    await until(lambda: chat.attempts)
    rig.configure(bridges={"chat": {"approvers": []}})
    await rig.skip_until(lambda: not rig.status()["queued_messages"], step_s=50)
    assert not chat.sent


async def test_a_verdict_is_not_sent_before_it_is_on_disk(rig, chat):
    host = await rig.session("chat")
    request_id = host.ask_permission()
    _, card = await chat.shown(request_id)
    async with failing_commits(rig, "UPDATE ON prompts"):
        with pytest.raises(Unavailable):
            await chat.tap(card.buttons[0])
        await host.call("inbox")
        assert not host.verdicts
    await chat.tap(card.buttons[1])
    await host.verdict(request_id)
    assert host.verdicts == [(request_id, "deny")]


async def test_a_push_is_not_sent_before_it_is_on_disk(rig, chat):
    await chat.say("hello", expects_answer=False)
    async with failing_commits(rig, "INSERT ON pushes"):
        host = await rig.session("chat")
        await rig.skip_until(lambda: "database failed" in rig.log())
        await host.call("inbox")
        assert not host.events
    await rig.skip_until(lambda: rig.events()[0].state == "seen")
    assert [event.meta.get("redelivered") for event in host.events] == [None]


@pytest.mark.parametrize("mark", ["isSidechain", "isCompactSummary"])
async def test_a_subagents_transcript_line_or_a_summary_is_no_evidence(rig, chat, mark):
    host = await rig.session("chat", busy=True)
    await chat.say("hello")
    event = await host.next_event()
    host.record({"type": "user", mark: True, "message": {"content": host.tag(event)}})
    await host.call("inbox")
    assert rig.events()[0].state == "pushed"


@pytest.mark.parametrize("tie", ["addressed", "use"])
async def test_an_unresponsive_session_keeps_the_events_that_name_it(rig, chat, tie):
    deaf, other = await rig.session("chat", name="api", drops=True), await rig.session("chat", name="docs")
    await chat.say("for anyone", "2")
    if tie == "use":
        await chat.say("/use api")
    await chat.say("for api", session="api" * (tie == "addressed"))
    await until(lambda: len(deaf.dropped) == 2)
    # Given up, it would come straight back to the same session, so the write itself is what must not happen.
    async with failing_commits(rig, "UPDATE OF state ON events WHEN old.head = 'for api'"):
        await rig.skip_until(lambda: other.events or "database failed" in rig.log(), step_s=5)
    assert [event.content for event in other.events] == ["for anyone"]
    assert "database failed" not in rig.log()


async def test_a_denial_with_a_reason_is_sent_though_the_store_is_full(rig, chat):
    rig.configure(hub={"max_waiting": 1})
    host = await rig.session("chat", busy=True)
    await chat.say("fills the store")
    await chat.shown(request_id := host.ask_permission("rm -rf build"))
    await chat.say(f"no {request_id} keep the build")
    assert await host.verdict(request_id) == "deny"


async def test_a_calls_input_is_not_stored_when_nobody_can_be_asked(rig, chat):
    rig.configure(bridges={"chat": {"approvers": []}})
    host = await rig.session("chat", hooks=True)
    await host.hook("PermissionRequest", tool_name="Bash", tool_input={"command": "login --password HUNTER2"})
    assert b"HUNTER2" not in all_bytes(rig.home, "channelkit.db*")


async def test_a_prompt_that_waits_for_its_turn_to_be_sent_passes_the_gate_again(rig, chat, monkeypatch):
    monkeypatch.setattr(chat, "limits", replace(chat.limits, per_chat=Rate(1, 40)))
    host = await rig.session("chat")
    await chat.shown(host.ask_permission("first"))
    host.ask_permission("second")
    await until(lambda: rig.status()["queued_messages"] == 1)
    await rig.clock.advance(2)
    rig.configure(bridges={"chat": {"approvers": []}})
    await rig.skip_until(lambda: not rig.status()["queued_messages"], step_s=20)
    assert len(chat.texts(kind="prompt")) == 1


async def test_an_answer_to_a_question_is_not_sent_before_it_is_on_disk(rig, chat):
    host = await rig.session("chat", hooks=True)
    await chat.say("ask me")
    await host.next_event()
    question = {"question": "Which one?", "options": [{"label": "A"}, {"label": "B"}]}
    asking = await held(host, tool_name="AskUserQuestion", tool_input={"questions": [question]})
    _, card = await chat.shown("Which one?")
    async with failing_commits(rig, "UPDATE ON prompts"):
        with pytest.raises(Unavailable):
            await chat.tap(card.buttons[0])
    await chat.tap(card.buttons[1])
    assert (await asking)["hookSpecificOutput"]["decision"]["updatedInput"]["answers"] == {"Which one?": "B"}
