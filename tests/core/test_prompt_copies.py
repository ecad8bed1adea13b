"""What an approver's chat and the record hold of a prompt. Each test takes the hub's steps itself."""

from dataclasses import replace

import pytest

from channelkit import Rejected
from channelkit.access import gate
from channelkit.approvals import audit
from channelkit.approvals.states import CloseCause
from channelkit.store.table import LAST_SEQ
from channelkit.testing import until
from tests.support.prompt_steps import ADA, answer, ask, dialog, note, plan, post, questions, unclosed
from tests.support.steps import preview_of


async def delivered(bare):
    await bare.send_notices()
    await until(lambda: not bare.parts.store.outbox.count_queued())
    return bare.chat.sent


@pytest.mark.parametrize("can_edit", [True, False])
async def test_a_decided_card_loses_its_buttons_or_else_its_chat_is_told_once(bare, can_edit):
    if not can_edit:
        bare.chat.edit = None
    prompt = await ask(bare, "make", "aaaaa")
    await delivered(bare)
    await bare.chat.say("/pending")
    await delivered(bare)
    await answer(bare, prompt)
    told = [each for each in await delivered(bare) if each.text.endswith("aaaaa: allow sent by Ada")]
    assert [(each.kind, each.prompt.outcome) for each in told] == [
        (kind, "allow sent by Ada") for kind in (["prompt"] * 2 if can_edit else ["notice"])
    ]
    assert len(bare.chat.open_cards()) == (0 if can_edit else 2)


async def test_a_card_that_is_decided_before_it_goes_out_is_never_sent(bare):
    bare.chat.failures = [OSError("down")] * 100
    prompt = await ask(bare, "make", "aaaaa")
    await until(lambda: bare.chat.attempts)
    await bare.chat.say("/pending")
    assert len(bare.parts.store.outbox.on_topic(prompt.token)) == 1
    await answer(bare, prompt)
    bare.chat.failures.clear()
    await bare.rig.skip_until(lambda: not bare.parts.store.outbox.count_queued())
    assert not bare.chat.texts(kind="prompt")


@pytest.mark.parametrize("lost", ["refused by the platform", "rolled back"])
async def test_a_card_that_was_lost_is_offered_again(bare, lost):
    if lost == "rolled back":
        await post(bare)
        await bare.stop_hub()
        bare.rig.write_access("chat", allowFrom=["2"])
        bare.rig.configure(bridges={"chat": {"approvers": ["2"]}})
        await bare.start_hub()
        bare.parts.supervisor.start_due()
        with pytest.raises(ZeroDivisionError):
            await bare.commit(lambda: (bare.parts.posts.review(), 1 / 0))
        await bare.commit(bare.parts.posts.review)
    else:
        bare.chat.failures = [Rejected("blocked")]
        await ask(bare, "make", "aaaaa")
        await delivered(bare)
        await ask(bare, "make", "aaaaa")
    await delivered(bare)
    assert len(bare.chat.texts("2" if lost == "rolled back" else "1", "prompt")) == 1


async def test_pending_repeats_no_prompt_that_is_decided(bare):
    prompt = await ask(bare, "make", "aaaaa")
    await delivered(bare)
    await answer(bare, prompt)
    await bare.chat.say("/pending")
    await delivered(bare)
    assert not bare.chat.open_cards()


async def test_a_card_shows_a_posts_whole_text_and_the_rule_that_always_would_grant(bare):
    await post(bare, "Thank *you*")
    await dialog(bare, "make all", "aaaaa")
    public, call = await delivered(bare)
    assert "chat:1\nThank *you*" in public.text and "always" not in public.text
    assert ("Bash(make a)" in call.text, call.buttons[-1].label) == (True, "Allow for this session")


async def test_the_record_has_each_prompt_once_with_its_input_and_who_decided(bare):
    store, before = bare.parts.store, bare.rig.clock.now()
    await answer(bare, (await dialog(bare, "granted", "aaaaa"))[1], always=True)
    await answer(bare, overtaken := await ask(bare, "previewed", "bbbbb"), "deny")
    await bare.commit(lambda: bare.parts.prompts.advance(store.prompts.get(overtaken.token), CloseCause.RAN))
    (await dialog(bare, "replaced", "ccccc"))[0].decide()
    await bare.commit(bare.parts.relay.review)
    await post(bare), await plan(bare), await questions(bare, "Where?")
    records = list(audit.records(store, before))
    assert [
        [each[key] for key in ("input", "whole", "verdict", "actor", "actor_name", "rule")] for each in records
    ] == [
        [{"command": "granted"}, True, "allow", "chat:1", "Ada", "Bash(make a)"],
        [{"command": "previewed"}, False, "deny", "terminal", None, None],
        [{"command": "replaced"}, True, None, None, None, None],
        [{"chat_id": "chat:1", "text": "Thanks"}, True, None, None, None, None],
        [{"plan": "Do it"}, True, None, None, None, None],
        [{"question": "Where?", "options": "1. A"}, True, None, None, None, None],
    ]
    assert [each["outcome"] for each in records[::2]] == ["allow sent by Ada for this session", "open", "open"]
    assert [each["position"] for each in await audit.search(store, audit.AuditFilter("ccccc"), LAST_SEQ, 9)] == [
        unclosed(bare)[1].seq
    ]
    assert not list(audit.records(store, bare.rig.clock.now() + 1))


async def test_what_is_ticked_shows_on_every_later_copy_and_a_tick_that_is_rolled_back_does_not_count(bare):
    options = [{"label": "A", "description": "the first"}, {"label": "B"}]
    hook, (prompt,) = await questions(bare, "Which?", options=options, multiSelect=True, header="Tests")
    assert "Tests: Which?\n1. A: the first\n2. B" in (await delivered(bare))[0].text
    await bare.chat.tap(f"q:{prompt.token}:0")
    assert [each.label for each in (await delivered(bare))[0].buttons] == ["✓ A", "B", "Other…", "Done"]
    with pytest.raises(ZeroDivisionError):
        await bare.commit(lambda: (bare.parts.questions.tap(prompt, "1", "", ADA), 1 / 0))
    await bare.chat.say("/pending")
    await delivered(bare)
    assert [[each.label for each in card.buttons[:2]] for card in bare.chat.open_cards()] == [["✓ A", "B"]]
    await bare.chat.tap(f"q:{prompt.token}:1")
    await delivered(bare)
    assert len(bare.chat.open_cards()) == 1
    await bare.chat.tap(f"q:{prompt.token}:done")
    assert hook.decision.result()["updatedInput"]["answers"] == {"Which?": "A, B"}


@pytest.mark.parametrize(("room", "labels"), [(2, ["Allow", "Deny"]), (1, [])])
async def test_with_room_for_few_buttons_a_card_never_has_allow_alone(bare, room, labels):
    bare.chat.limits = replace(bare.chat.limits, buttons=room)
    await dialog(bare, "make a", "aaaaa")
    await questions(bare, "Which?", options=[{"label": each} for each in "ABC"])
    assert [[each.label for each in card.buttons] for card in await delivered(bare)] == [labels, []]


async def test_a_card_whose_input_is_in_a_file_says_that_it_is_not_whole_and_only_a_preview_warns_of_a_cut(bare):
    await note(bare, given := {"path": "a\nb", "mode": "w", "command": "x " * 2000})
    session = bare.sessions["api"]
    await bare.commit(bare.parts.relay.ask, session, session.connections[0], "aaaaa", "Bash", "", preview_of(given))
    await ask(bare, "a [9 elided ] z", "bbbbb")
    await post(bare, "a ⋯ z")
    _, attached, *rest = await delivered(bare)
    assert (attached.prompt.whole, attached.prompt.details) == (False, ())
    assert bare.chat.files["aaaaa-prompt.txt"].decode("utf-8-sig") == f"path:\na\nb\nmode: w\n{given['command']}\n"
    assert ["cut part of this call out" in each.text for each in (attached, *rest)] == [False, True, False]


async def test_an_approver_is_told_once_for_each_time_that_a_broken_file_keeps_a_prompt_from_them(bare):
    async def review():
        await bare.commit(bare.parts.approver_cards.review, 0)
        return [each.kind for each in await delivered(bare)]

    assert gate.approvers(bare.parts.bridges["chat"]) == ["1"]
    for number, request_id in enumerate(("aaaaa", "bbbbb")):
        (bare.rig.bridge_folder("chat") / "access.json").write_text("{")
        await ask(bare, "make", request_id)
        assert await review() == await review() == ["notice", "prompt"] * number + ["notice"]
        bare.rig.write_access("chat", allowFrom=["1"])
        assert await review() == ["notice", "prompt"] * (number + 1)


async def test_a_card_names_each_field_and_is_not_repeated_while_reminders_are_off(bare):
    session = bare.sessions["api"]
    for request_id, given in (("aaaaa", {"script": "a\nb"}), ("bbbbb", {"command": "x " * 2000})):
        await note(bare, given)
        await bare.commit(
            bare.parts.relay.ask, session, session.connections[0], request_id, "Bash", "", preview_of(given)
        )
    assert "script:\na\nb" in (await delivered(bare))[0].text
    await bare.commit(bare.parts.approver_cards.review, 0)
    assert len(await delivered(bare)) == 3
