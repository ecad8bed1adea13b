"""What is on disk about an event, and which reply answers it. Each test takes the hub's steps itself."""

import math

import pytest

from channelkit import Message
from channelkit.delivery.outcomes import LATE_HOOK_S
from channelkit.sessions.observations import Interrupted, PromptSubmitted, ToolStarted, TurnEnded
from channelkit.store import ids


async def pushed(bare, name="api", **fields):
    """A message whose platform ID is its number, from 1. Returns its tag."""
    store, session = bare.parts.store, bare.sessions[name].seq
    seqs = [ids.event_seq(tag := (await bare.chat.say("hello", **fields)).event_id)]
    await bare.commit(store.events.mark_pushed, seqs, session, store.clock.steady())
    await bare.commit(store.pushes.add, session, seqs, None)
    return tag


async def reply(bare, text="hi", quoted="", name="api"):
    number = bare.parts.store.next_seq()
    await bare.commit(bare.parts.evidence.record_answer_in_chat, bare.sessions[name], "chat", "1", quoted, number, text)


def see(bare, *tags):
    return bare.commit(bare.parts.evidence.note_entered, bare.sessions["api"], tags)


def replies(bare):
    store = bare.parts.store
    return [" ".join(store.events.public(each, whole=False).replies) for each in store.event_history.after(0, 9)]


@pytest.mark.parametrize(
    ("sign", "answered"),
    [
        ("none", ["", ""]),
        ("seen", ["", "hi"]),
        ("opening", ["", "hi"]),
        ("quoted", ["", "hi"]),
        ("no hooks", ["hi", ""]),
    ],
)
async def test_a_reply_answers_what_claude_is_known_to_have_read(bare, sign, answered):
    evidence, session = bare.parts.evidence, bare.sessions["api"]
    session.saved.has_hooks = sign != "no hooks"
    _, second = await pushed(bare), await pushed(bare)
    if sign == "seen":
        await see(bare, second)
    if sign == "opening":
        await bare.commit(evidence.observe, session, PromptSubmitted(evidence.inputs([second]), False, True))
    await reply(bare, quoted="2" * (sign == "quoted"))
    assert (replies(bare), session.saved.responsive) == (answered, sign == "no hooks")


async def test_a_message_that_a_reply_quotes_joins_the_turns_audience(bare):
    session = bare.sessions["api"]
    await bare.commit(bare.parts.evidence.observe, session, ToolStarted("reply", False))
    tag = await pushed(bare)
    await reply(bare, quoted="1")
    assert [each.tag for each in session.turn.inputs] == [tag]


async def test_a_further_reply_joins_the_last_message_that_this_session_answered(bare):
    for name in ("api", "docs"):
        await pushed(bare, name)
        await reply(bare, name, name=name)
    bare.sessions["api"].saved.has_hooks = True
    await pushed(bare)
    await reply(bare, "more")
    assert replies(bare) == ["api more", "docs", ""]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_reply_that_is_ahead_of_the_transcript_answers_only_its_chats_earlier_messages(bare, restarts):
    bare.rig.write_access("chat", allowFrom=["1", "2"])
    bare.sessions["api"].saved.transcript = "somewhere"
    tags = [await pushed(bare), await pushed(bare, sender="2")]
    await reply(bare)
    assert replies(bare) == ["", ""]
    if restarts:
        await bare.stop_hub()
        await bare.start_hub()
        bare.parts.supervisor.start_due()
    await see(bare, *tags, await pushed(bare))
    assert replies(bare) == ["hi", "", ""]


@pytest.mark.parametrize("has_hooks", [True, False])
async def test_only_with_hooks_is_an_end_of_the_turn_expected_for_an_alert(bare, has_hooks):
    store, session = bare.parts.store, bare.sessions["api"]
    session.saved.has_hooks = has_hooks
    bare.parts.sessions.mark_ready(session, session.connections[0])
    tag = (await bare.chat.core.receive(Message("build failed", "1"))).event_id
    await bare.commit(bare.parts.evidence.observe, session, ToolStarted("Bash", False))
    await see(bare, tag)
    for observation, has_ended in ((ToolStarted("Bash", False), False), (Interrupted(math.inf), has_hooks)):
        await bare.commit(bare.parts.evidence.observe, session, observation)
        await store.clock.advance(LATE_HOOK_S)
        await bare.commit(bare.parts.outcomes.review)
        assert store.events.find(tag).outcome == ("interrupted" if has_ended else "")


async def test_half_a_surrogate_pair_loses_no_message_and_a_row_comes_back_with_its_types(bare):
    event = bare.parts.store.events.find((await bare.chat.say("é \ud83d")).event_id)
    assert (event.head, event.bot is False, event.expects_answer is True) == ("é ?", True, True)


async def test_a_message_joins_only_the_turn_that_first_reads_it_and_a_queued_one_starts_its_own(bare):
    evidence, session = bare.parts.evidence, bare.sessions["api"]
    first, queued = await pushed(bare), await pushed(bare)
    await bare.commit(evidence.observe, session, ToolStarted("Bash", False))
    await see(bare, first)
    for observation in (PromptSubmitted(evidence.inputs([queued]), False, True), TurnEnded()):
        await bare.commit(evidence.observe, session, observation)
    await bare.commit(evidence.note_entered, session, [queued], {queued: bare.rig.clock.steady()})
    await see(bare, first)
    assert [each.tag for each in session.turn.inputs] == [queued]


async def test_a_reply_that_quotes_nothing_does_not_answer_a_message_that_has_no_id(bare):
    bare.sessions["api"].saved.has_hooks = True
    await pushed(bare, id="")
    await reply(bare)
    assert replies(bare) == [""]


async def test_past_the_limit_an_answered_alert_keeps_its_state_and_is_owed_no_notice(bare, monkeypatch):
    monkeypatch.setattr("channelkit.sessions.evidence.MOST_ANSWERED", 1)
    tags = [(await bare.chat.core.receive(Message("failed", "1", answer_in="chat:1"))).event_id for _ in range(2)]
    await see(bare, *tags)
    await bare.commit(
        bare.parts.evidence.record_answer, bare.sessions["api"], list(map(ids.event_seq, tags)), 1, "mended"
    )
    events = map(bare.parts.store.events.find, tags)
    assert [(each.state, each.outcome) for each in events] == [("answered", "answered"), ("seen", "answered")]
    assert not bare.parts.store.notices.queues()
