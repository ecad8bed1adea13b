"""Which prompt each happening closes or answers, and through what. Each test takes the hub's steps itself."""

import asyncio
import json

import pytest

from channelkit import Rejected
from channelkit.approvals import calls as limits
from channelkit.approvals.posts import LONGEST_POST
from channelkit.approvals.previews import DEEPEST_INPUT
from channelkit.approvals.states import CloseCause
from channelkit.testing import until
from channelkit.testing.waiting import PATIENCE_S
from tests.support.bare_hub import Client
from tests.support.prompt_steps import ADA, answer, ask, cards, dialog, note, now, plan, post, questions, unclosed


async def test_a_dismissed_hook_closes_its_own_prompt_alone(bare):
    (hook, first), (other, second) = await dialog(bare, "a", "aaaaa"), await dialog(bare, "b", "bbbbb")
    await bare.commit(bare.parts.calls.dismiss, bare.sessions["api"], hook)
    assert (now(bare, first).cause, hook.decision.result()) == (CloseCause.NOT_RUN, None)
    assert now(bare, second).is_open and not other.decision.done()


@pytest.mark.parametrize(("failed", "cause"), [(False, CloseCause.RAN), (True, CloseCause.FAILED)])
async def test_a_tool_that_ran_closes_its_prompt_unless_it_has_a_twin(bare, failed, cause):
    prompts = [(await dialog(bare, command, letter * 5))[1] for command, letter in zip("xxy", "abc", strict=True)]
    for command in "xy":
        given = {"command": command}
        await bare.commit(bare.parts.calls.tool_ran, bare.sessions["api"], "Bash", given.copy, failed=failed)
    assert [now(bare, each).cause for each in prompts] == ["", "", cause]


@pytest.mark.parametrize(
    ("commands", "how", "at_terminal", "causes"),
    [
        ("x", "", True, [CloseCause.NOT_RUN]),
        ("xy", "first denied here", True, [CloseCause.NOT_RUN] * 2),
        ("x", "first denied here", False, [CloseCause.NOT_RUN]),
        ("x", "first allowed here", True, [CloseCause.NOT_RUN]),
        ("x", "of a subagent", False, [""]),
        ("xx", "", False, [CloseCause.DIALOG_CLOSED] * 2),
        ("xx", "first denied here", False, [CloseCause.NOT_RUN, CloseCause.DIALOG_CLOSED]),
    ],
)
async def test_a_call_that_never_ran_was_denied_at_the_terminal_unless_here(bare, commands, how, at_terminal, causes):
    prompts = [
        (await dialog(bare, command, letter * 5, of_subagent=how == "of a subagent"))[1]
        for command, letter in zip(commands, "ab", strict=False)
    ]
    if how.startswith("first"):
        await answer(bare, prompts[0], "deny" if "denied" in how else "allow")
    assert await bare.commit(bare.parts.calls.end_batch, bare.sessions["api"]) is at_terminal
    assert [now(bare, each).cause for each in prompts] == causes


@pytest.mark.parametrize("subagents_run", [True, False])
async def test_a_turns_end_closes_its_prompts_but_not_a_post_nor_a_running_subagents(bare, subagents_run):
    prompts = [
        (await dialog(bare, "a", "aaaaa"))[1],
        (await dialog(bare, "b", "bbbbb"))[1],
        (await dialog(bare, "c", "ccccc", of_subagent=True))[1],
        await ask(bare, "with no hook", "ddddd"),
        await post(bare),
        await ask(bare, "of another session", "eeeee", "docs"),
    ]
    await answer(bare, prompts[1], "deny")
    await bare.commit(bare.parts.calls.end_turn, bare.sessions["api"], subagents_run=subagents_run)
    unsure = "" if subagents_run else CloseCause.TURN_ENDED
    assert [now(bare, each).cause for each in prompts] == [
        CloseCause.TURN_ENDED,
        CloseCause.NOT_RUN,
        unsure,
        unsure,
        "",
        "",
    ]


async def test_a_sessions_end_closes_all_of_its_own_and_frees_its_hooks(bare):
    hook, _ = await dialog(bare, "a", "aaaaa")
    await post(bare)
    other = await post(bare, name="docs")
    await bare.commit(bare.parts.calls.close_all, bare.sessions["api"], CloseCause.SESSION_ENDED)
    assert (unclosed(bare), hook.decision.result()) == ([other], None)


async def test_a_second_try_closes_only_the_same_call_that_was_denied(bare):
    prompts = [(await dialog(bare, command, command * 5))[1] for command in "abc"]
    for prompt in prompts[:2]:
        await answer(bare, prompt, "deny")
    for command in "ac":
        await note(bare, command)
    assert [now(bare, each).cause for each in prompts] == [CloseCause.NOT_RUN, "", ""]


@pytest.mark.parametrize(
    ("given", "is_kept"),
    [
        ({"a": ["x"]}, True),
        (["x"], False),
        ({"a": "x" * limits.LONGEST_INPUT}, False),
        ({"a": json.loads("[" * DEEPEST_INPUT + "1" + "]" * DEEPEST_INPUT)}, False),
        (json.loads('{"a":' * (DEEPEST_INPUT + 1) + "1" + "}" * (DEEPEST_INPUT + 1)), False),
    ],
)
async def test_an_input_past_the_limits_is_not_kept(bare, given, is_kept):
    await note(bare, given)
    assert [bool(each.strings) for each in bare.parts.store.calls.of_session(bare.sessions["api"].seq)] == [is_kept]


@pytest.mark.parametrize("lacks", ["a channel", "an approver"])
async def test_an_input_is_not_kept_where_no_prompt_can_need_it(bare, lacks):
    if lacks == "a channel":
        bare.sessions["api"].saved.listens = []
    else:
        bare.rig.configure(bridges={"chat": {"approvers": []}})
    await note(bare, "private")
    assert [each.strings for each in bare.parts.store.calls.of_session(bare.sessions["api"].seq)] == [""]


@pytest.mark.parametrize("when", ["before the verdict", "during its commit"])
async def test_a_card_whose_hook_has_gone_decides_nothing_and_gives_way_to_the_preview(bare, when):
    hook, prompt = await dialog(bare, "make", "aaaaa")
    if when == "before the verdict":
        hook.decide()
        with pytest.raises(Rejected, match="just closed"):
            await answer(bare, prompt)
        await bare.commit(bare.parts.relay.review)
    else:
        answered = answer(bare, prompt)
        hook.decide()
        await answered
        await bare.rig.skip_until(lambda: now(bare, prompt).cause)
    (fresh,) = unclosed(bare)
    assert (bare.verdicts, now(bare, prompt).cause, fresh.is_open, fresh.actor) == ([], CloseCause.REPLACED, True, "")
    assert [each.whole for each in cards(bare, fresh)] == [False]
    assert bare.parts.store.prompts.input_of(fresh) == '{"command": "make"}'
    assert [each.token for each in bare.parts.store.calls.of_session(fresh.session)] == [fresh.token]
    await answer(bare, fresh)
    assert bare.verdicts == [("api", "aaaaa", "allow")]


async def test_a_hook_that_comes_after_the_preview_went_out_carries_no_verdict_and_no_grant(bare):
    prompt, hook = await ask(bare, "make a", "aaaaa"), await note(bare, "make a")
    await ask(bare, "make a", "aaaaa")
    with pytest.raises(Rejected, match="cannot be allowed for the whole session"):
        await answer(bare, prompt, always=True)
    await answer(bare, prompt)
    assert (bare.verdicts, hook.decision.result()) == ([("api", "aaaaa", "allow")], None)


async def test_a_preview_that_went_out_before_a_restart_is_not_answered_through_a_later_hook(bare):
    prompt = await ask(bare, "make a", "aaaaa")
    await bare.stop_hub()
    await bare.start_hub()
    hook = await note(bare, "make a")
    await bare.commit(bare.parts.relay.review)
    await answer(bare, prompt)
    assert (bare.verdicts, hook.decision.result()) == ([("api", "aaaaa", "allow")], None)


async def test_a_verdict_goes_to_the_server_that_asked_or_else_to_one_that_is_enabled_and_relays(bare):
    session, connect = bare.sessions["api"], bare.parts.sessions.connect
    mute, off = Client("mute", bare.verdicts, relays=False), Client("off", bare.verdicts, enabled=False)
    others = [mute, off, Client("on", bare.verdicts)]
    await bare.commit(connect, session, [*others, Client("asker", bare.verdicts)])
    prompts = [await ask(bare, letter, letter * 5, asker=-1) for letter in "abc"]
    await ask(bare, "d", "ddddd", "docs")
    await answer(bare, prompts[0])
    await bare.commit(connect, session, others)
    await answer(bare, prompts[1])
    await bare.commit(connect, session, [mute])
    with pytest.raises(Rejected, match="not connected"):
        await answer(bare, prompts[2])
    await bare.commit(bare.parts.sessions.forget, session)
    with pytest.raises(Rejected, match="not connected"):
        await answer(bare, prompts[2])
    assert [name for name, *_ in bare.verdicts] == ["asker", "on"]


async def test_a_question_takes_no_verdict_and_a_post_no_grant(bare):
    _, (question,) = await questions(bare, "Where?")
    for prompt, how in ((question, {}), (await post(bare), {"always": True})):
        with pytest.raises(Rejected):
            await answer(bare, prompt, **how)
        assert (now(bare, prompt).is_open, bare.verdicts) == (True, [])


async def test_a_plan_opens_for_its_own_call_and_is_answered_through_its_hook_alone(bare):
    earlier = await note(bare, "make")
    for unfit in ("", "x" * 200_001):
        await plan(bare, unfit)
    hook = await plan(bare)
    (prompt,) = unclosed(bare)
    await bare.commit(bare.parts.relay.review)
    answered = answer(bare, prompt)
    hook.decide()
    await answered
    await bare.rig.clock.advance(1)
    assert ([each.token for each in unclosed(bare)], bare.verdicts) == ([prompt.token], [])
    assert not earlier.decision.done()


async def test_a_restart_closes_questions_and_plans_and_keeps_the_rest(bare):
    kept = [await ask(bare, "a", "aaaaa"), await post(bare)]
    await plan(bare)
    await questions(bare, "Where?")
    await bare.commit(bare.parts.prompts.close_held, bare.parts.kinds_that_end_with_the_hub)
    assert unclosed(bare) == kept


@pytest.mark.parametrize("text", ["x" * 2001, " " * LONGEST_POST + "x", "no approver"], ids=["split", "long", "alone"])
async def test_a_post_that_nobody_could_see_whole_is_refused(bare, text):
    if text == "no approver":
        bare.rig.configure(bridges={"chat": {"approvers": []}})
    if len(text) > LONGEST_POST:
        bare.chat.measure = lambda _: 1
    with pytest.raises(Rejected):
        await post(bare, text)
    assert not unclosed(bare)


async def test_a_typed_yes_posts_nothing_before_the_text_has_arrived_but_a_no_is_taken(bare):
    bare.chat.failures = [OSError("down")] * 100
    prompt = await post(bare)
    assert "reached no approver" in (await bare.chat.say(f"yes {prompt.request_id}")).detail
    assert "denied" in (await bare.chat.say(f"no {prompt.request_id}")).detail


async def test_a_tap_with_too_many_words_or_with_words_beside_allow_decides_nothing(bare):
    prompt = await ask(bare, "a", "aaaaa")
    for action, text in (("deny", "x" * 8001), ("allow", "but carefully")):
        assert "Nothing was sent" in await bare.chat.tap(f"p:{prompt.token}:{action}", text=text)
    assert (now(bare, prompt).is_open, bare.verdicts) == (True, [])


async def test_a_typed_id_is_ambiguous_only_for_a_minute_after_its_twin_in_another_session_closed(bare):
    await answer(bare, await ask(bare, "a", "aaaaa", "docs"), "deny")
    await ask(bare, "a", "aaaaa")
    assert "More than one session" in (await bare.chat.say("no aaaaa")).detail
    await bare.rig.clock.advance(61)
    assert (await bare.chat.say("no aaaaa")).status == "verdict"


async def test_a_reply_to_a_replaced_card_denies_the_prompt_that_replaced_it(bare):
    bystander, (hook, prompt) = await ask(bare, "a", "aaaaa"), await dialog(bare, "b", "bbbbb")
    card_id, _ = await bare.chat.shown("yes bbbbb")
    hook.decide()
    await bare.commit(bare.parts.relay.review)
    await bare.chat.say("no, not on a Friday", reply_to=card_id)
    assert (bare.verdicts, now(bare, bystander).is_open) == ([("api", prompt.request_id, "deny")], True)


async def test_questions_are_sent_together_once_each_of_their_own_is_answered(bare):
    asked, session = bare.parts.questions, bare.sessions["api"]
    await answer(bare, await ask(bare, "a", "aaaaa"))
    (other, _), (hook, (first, second)) = await questions(bare, "Who?"), await questions(bare, "Where?", "When?")
    await bare.commit(asked.write_in, first, "here", ADA)
    with pytest.raises(Rejected, match="no longer open"):
        await bare.commit(asked.write_in, now(bare, first), "there", ADA)
    assert not hook.decision.done() and not asked.were_answered_by_an_approver(session)
    await bare.commit(asked.write_in, second, "now", ADA)
    assert hook.decision.result()["updatedInput"]["answers"] == {"Where?": "here", "When?": "now"}
    assert not other.decision.done()
    assert [asked.were_answered_by_an_approver(each) for each in bare.sessions.values()] == [True, False]
    await questions(bare, "Why?")
    assert not asked.were_answered_by_an_approver(session)


@pytest.mark.parametrize("how", ["closed", "cancelled", "forgotten"])
async def test_a_question_whose_hook_has_gone_takes_no_answer_and_leaves_the_others_open(bare, how):
    asked = bare.parts.questions
    (hook, (gone,)), (_, (other,)) = await questions(bare, "Who?"), await questions(bare, "Where?")
    if how == "closed":
        await bare.commit(asked.close, bare.sessions["api"], CloseCause.HOOK_GONE, hook)
        assert hook.decision.result() is None
    else:
        asked.forget(hook) if how == "forgotten" else hook.decide()
    with pytest.raises(Rejected, match="no longer open"):
        await bare.commit(asked.write_in, now(bare, gone), "me", ADA)
    assert "here" in await bare.commit(asked.write_in, now(bare, other), "here", ADA)


@pytest.mark.parametrize("always", [False, True])
async def test_only_always_grants_the_rule(bare, always):
    hook, prompt = await dialog(bare, "make a", "aaaaa")
    await answer(bare, prompt, always=always)
    assert ("updatedPermissions" in hook.decision.result(), bool(now(bare, prompt).rule)) == (always, always)


async def test_a_prompt_that_closes_as_its_hook_goes_is_not_opened_again(bare):
    hook, prompt = await dialog(bare, "make", "aaaaa")
    answered, _ = answer(bare, prompt), hook.decide()
    await asyncio.gather(answered, bare.commit(bare.parts.calls.close_all, bare.sessions["api"], CloseCause.TURN_ENDED))
    await bare.rig.clock.advance(1)
    assert (unclosed(bare), bare.verdicts) == ([], [])


@pytest.mark.parametrize(("hooked", "reason", "events"), [(True, "no", 0), (False, "no", 1), (False, "", 0)])
@pytest.mark.parametrize("how", ["typed", "tapped"])
async def test_a_reason_becomes_a_message_only_if_no_hook_carries_it(bare, how, hooked, reason, events):
    hook, prompt = hooked and await note(bare, "make"), await ask(bare, "make", "aaaaa")
    chat = bare.chat
    await (chat.say(f"no aaaaa {reason}") if how == "typed" else chat.tap(f"p:{prompt.token}:deny", text=reason))
    assert len(bare.parts.store.events.newest(None, 9)) == events
    assert not hooked or hook.decision.result() == {"behavior": "deny", "message": reason}


async def test_a_typed_yes_needs_a_card_that_has_arrived_only_for_a_post_or_a_reused_id(bare):
    bare.rig.configure(bridges={"chat": {"approvers": ["1", "2"]}})
    bare.rig.write_access("chat", allowFrom=["1", "2"])
    bare.chat.failures = [Rejected("blocked")] * 2
    await ask(bare, "a", "aaaaa")
    assert (await bare.chat.say("yes aaaaa")).status == "verdict"
    await until(lambda: not bare.parts.store.outbox.count_queued())
    bare.chat.failures = [Rejected("blocked")]
    for prompt in (await ask(bare, "b", "aaaaa"), await post(bare)):
        await until(lambda prompt=prompt: any(row.message_id for row in bare.parts.store.outbox.on_topic(prompt.token)))
        assert (await bare.chat.say(f"yes {prompt.request_id}")).status == "verdict"


async def test_a_post_stays_open_while_its_bridge_is_gone(bare):
    prompt = await post(bare)
    del bare.parts.bridges["chat"]
    with pytest.raises(Rejected, match="nothing was posted"):
        await answer(bare, prompt)
    assert now(bare, prompt).is_open


async def test_a_made_up_id_is_one_that_no_prompt_has(bare, monkeypatch):
    await ask(bare, "a", "aaaaa")
    letters = iter("aaaaabbbbb")
    monkeypatch.setattr("secrets.choice", lambda _: next(letters))
    assert (await post(bare)).request_id == "bbbbb"


async def test_past_the_limit_the_oldest_call_is_left_to_the_terminal(bare):
    hooks = [await note(bare, str(number)) for number in range(limits.MOST_CALLS + 1)]
    assert [each.decision.done() for each in hooks] == [True] + [False] * limits.MOST_CALLS


@pytest.mark.parametrize(
    ("several", "text", "meant"), [(False, "2", "2"), (False, "1", "2"), (False, "3", "C"), (True, "1, 3", "2, C")]
)
async def test_a_number_stands_for_its_option_unless_it_is_an_options_own_label(bare, several, text, meant):
    hook, (prompt,) = await questions(bare, "How many?", options=[{"label": e} for e in "25C"], multiSelect=several)
    await bare.commit(bare.parts.questions.write_in, prompt, text, ADA)
    assert (hook.decision.result()["updatedInput"]["answers"], unclosed(bare)) == ({"How many?": meant}, [])


async def test_questions_that_cannot_be_shown_are_left_to_the_terminal(bare):
    hook, _ = await questions(bare, "Where?", options="here")
    assert (hook.decision.result(), unclosed(bare)) == (None, [])


@pytest.mark.parametrize("how", ["typed", "tapped"])
async def test_an_approvers_verdict_waits_for_its_session_to_reconnect(bare, how, monkeypatch):
    monkeypatch.setattr("channelkit.approvals.verdicts.RECONNECT_WAIT_S", 10 * PATIENCE_S)
    prompt, chat, connections = await ask(bare, "make", "aaaaa"), bare.chat, bare.sessions["api"].connections
    for session in bare.sessions.values():
        await bare.commit(bare.parts.sessions.connect, session, [])
    given = asyncio.ensure_future(chat.say("yes aaaaa") if how == "typed" else chat.tap(f"p:{prompt.token}:allow"))
    await bare.rig.clock.advance(1)
    await bare.commit(bare.parts.sessions.connect, bare.sessions["api"], connections)
    await until(given.done)
    assert bare.verdicts == [("api", "aaaaa", "allow")]


async def test_a_call_that_had_no_prompt_and_never_ran_was_denied_at_the_terminal(bare):
    await note(bare, "make")
    assert await bare.commit(bare.parts.calls.end_batch, bare.sessions["api"])
