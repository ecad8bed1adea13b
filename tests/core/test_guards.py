"""Guards that no ordinary conversation leans on, and whose loss would therefore go unnoticed."""

import pytest

from channelkit import Retry, Unavailable
from channelkit.testing import until
from tests.support.chat import ChatBridge
from tests.support.disk import failing_commits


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
    other = ChatBridge()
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
