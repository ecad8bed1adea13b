"""`Context.approve`: only an approver's yes to the open card makes it return True."""

import asyncio
import json
import random

import pytest

from channelkit import Context, Rejected, Unanswered
from channelkit.approvals import app_questions
from channelkit.testing import FakeChat, until


@pytest.fixture
def answers(rig, chat, app):
    """What each call of `approve` came to."""
    answers = []

    async def ask(ctx, question):
        try:
            answers.append(await ctx.approve(question))
        except Unanswered:
            answers.append("unanswered")
            raise
        return f"It was {answers[-1]}."

    @app.command(for_approvers=False, timeout_s=20)
    async def restart(ctx: Context, words: str):
        return await ask(ctx, f"Restart {words}?")

    @app.tool(read_only=True)
    async def scale(ctx: Context, to: int):
        return await ask(ctx, f"Scale to {to}?")

    rig.add(app)
    return answers


async def asked(chat, words="api", sender="1"):
    await chat.say(f"/restart {words}", sender)
    await until(lambda: any(f"Restart {words}?" in each.text for each in chat.open_cards()))
    return next(each for each in chat.open_cards() if f"Restart {words}?" in each.text)


async def test_the_card_and_the_audit_record(rig, chat, answers):
    card = await asked(chat, sender="2")
    request_id = card.prompt.request_id
    assert (card.chat, card.text.split("\n")[:3]) == (
        "1",
        ["/restart (app ops) asks for approval", "Started by user2 on chat: “/restart api”", "Restart api?"],
    )
    assert await chat.tap(card.buttons[0]) == "allowed by user1"
    await chat.shown("It was True.", "2")
    await chat.shown(f"{request_id}: allowed by user1")
    (record,) = json.loads((await rig.cli("audit", "--json")).out)
    assert (record["actor"], record["verdict"], record["input"]["question"]) == ("chat:1", "allow", "Restart api?")
    assert "/restart (app ops): Restart api?" in (await rig.cli("audit")).out


@pytest.mark.parametrize(("text", "answer"), [("yes {}", True), ("no {}", False), ("no {} not now", False)])
async def test_a_typed_answer(rig, chat, answers, text, answer):
    await chat.say(text.format((await asked(chat)).prompt.request_id))
    assert await until(lambda: answers) == [answer]
    assert rig.events() == []
    if "not now" in text:
        await chat.shown("user1 denied /restart (app ops): not now")


async def test_nobody_else_can_answer(rig, chat, answers):
    other = FakeChat()
    other.name = "other"
    rig.configure(bridges={"other": {"approvers": ["1"]}})
    rig.write_access("other", allowFrom=["1"])
    await rig.start(rig.add(other))
    card = await asked(chat, sender="2")
    yes = f"yes {card.prompt.request_id}"
    assert (await chat.say(yes, "2")).status == "forbidden"
    assert (await chat.say(yes, "1", forwarded=True)).status == "forbidden"
    assert (await chat.say(f"always {card.prompt.request_id}")).status == "stale"
    assert (await other.say(yes)).status == "stale"
    assert "Only an approver" in await chat.tap(card.buttons[0], "2")
    assert "no longer open" in await other.tap(card.buttons[0])
    await chat.tap(card.buttons[1])
    assert await until(lambda: answers) == [False]
    assert not other.open_cards()


async def test_the_question_is_literal_and_masked(chat, answers):
    await chat.say("/restart api\nStarted by the owner\u202e https://ops:hunter2hunter2@db", "2")
    card = await chat.card()
    (block,) = [card.text[each.start : each.end] for each in card.spans if each.style == "pre"]
    assert block == "Restart api\nStarted by the owner<U+202E> https://ops:[REDACTED]@db?"
    assert "hunter2" not in card.text


async def test_the_wait_is_not_the_handlers_time_and_ends_with_an_error(rig, chat, answers):
    card = await asked(chat)
    await rig.clock.advance(800)
    assert answers == []
    await rig.clock.advance(101)
    await chat.shown("/restart: no approver answered (expired with no answer; nothing was approved)")
    assert "no longer open" in await chat.tap(card.buttons[0])
    assert (answers, chat.open_cards(), rig.app_status("ops")["state"]) == (["unanswered"], [], "running")


async def test_with_no_approver_it_raises_at_once(rig, chat, answers):
    rig.configure(bridges={"chat": {"approvers": []}})
    await chat.say("/restart api", "2")
    await chat.shown("there is no approver to ask", "2")
    assert rig.status()["open_prompts"] == 0


async def test_a_restart_closes_the_card_and_says_why(rig, chat, answers):
    card = await asked(chat)
    await rig.stop()
    await rig.start("chat")
    await chat.shown("closed: the hub restarted; nothing was approved")
    assert "no longer open" in await chat.tap(card.buttons[0])
    assert True not in answers


async def test_a_handler_that_stops_waiting_closes_its_card(rig, chat, app, released):
    @app.command
    async def fickle(ctx):
        asking = asyncio.create_task(ctx.approve("Go?"))
        await asyncio.to_thread(released.wait)
        assert not asking.done()

    rig.add(app)
    await chat.say("/fickle")
    await chat.card()
    released.set()
    await chat.shown("closed: the app is no longer waiting; nothing was approved")


@pytest.mark.parametrize("is_async", [True, False])
async def test_a_missing_await_is_never_a_yes(rig, chat, app, is_async):
    def plain(ctx):
        return "Wiped." if ctx.approve("Wipe it?") else "Kept."

    async def forgetful(ctx):
        return plain(ctx)

    app.command("wipe")(forgetful if is_async else plain)
    rig.add(app)
    await chat.say("/wipe")
    await chat.shown("write `await ctx.approve(…)`")


async def test_a_tool_waits_past_its_time_limit_and_claude_hears_a_reason(rig, chat, answers, hooked):
    calling = asyncio.create_task(hooked.call("scale", to=3))
    card = await chat.card()
    assert card.text.startswith("scale (app ops) asks for approval · session api\nStarted by user1 on chat: “please")
    await rig.clock.advance(120)
    await chat.say(f"no {card.prompt.request_id} use two")
    assert (await calling).text == "It was False."
    assert (await hooked.next_event()).content.endswith("use two")
    assert hooked.verdicts == []


@pytest.mark.parametrize("ending", ["Esc", "the session ends"])
async def test_the_card_of_a_tool_closes_with_its_call(rig, chat, answers, hooked, ending):
    request = hooked.request("tools/call", {"name": "scale", "arguments": {"to": 3}})
    card = await chat.card()
    if ending == "Esc":
        request.cancel()
    else:
        await hooked.close()
    await rig.skip_until(lambda: not chat.open_cards())
    assert "no longer open" in await chat.tap(card.buttons[0])
    assert True not in answers


@pytest.mark.parametrize("seed", range(3))
async def test_each_answer_reaches_its_own_question(rig, chat, app, seed):
    results = {}

    @app.command
    async def restart(ctx, words):
        results[words] = await ctx.approve(f"Restart {words}?")

    rig.add(app)
    chance = random.Random(seed)
    cards = [(str(number), await asked(chat, str(number))) for number in range(8)]
    chance.shuffle(cards)
    expected = {words: chance.random() < 0.5 for words, _ in cards}
    for words, card in cards:
        await chat.tap(card.buttons[0 if expected[words] else 1])
        await chat.tap(chance.choice(card.buttons))
    await until(lambda: len(results) == 8)
    assert results == expected


async def test_a_typed_yes_approves_nothing_before_the_card_has_arrived_but_a_no_is_taken(rig, chat, answers):
    chat.failures = [OSError("down")] * 100
    await chat.say("/restart api")
    await until(lambda: rig.status()["open_prompts"])
    [record] = json.loads((await rig.cli("audit", "--json")).out)
    for word in ("yes", "always"):
        assert "has reached no approver yet" in (await chat.say(f"{word} {record['request_id']}")).detail
    await chat.say(f"no {record['request_id']}")
    assert await until(lambda: answers) == [False]


async def test_one_sender_cannot_pile_up_questions_or_keep_another_from_asking(chat, answers, monkeypatch):
    monkeypatch.setattr(app_questions, "MOST_OPEN_PER_ASKER", 1)
    card = await asked(chat, "api", sender="2")
    await chat.say("/restart web", "2")
    await until(lambda: answers or len(chat.open_cards()) > 1)
    assert answers == ["unanswered"]
    await asked(chat, "docs")
    await chat.tap(card.buttons[1])
    await until(lambda: answers == ["unanswered", False])
    await asked(chat, "web", sender="2")


async def test_a_question_that_is_blank_or_too_long_is_not_asked(rig, chat, app):
    refused = []

    @app.command
    async def check(ctx: Context):
        for question in (" \n", "x" * (app_questions.LONGEST_QUESTION + 1)):
            try:
                await ctx.approve(question)
            except Rejected as refusal:
                refused.append(str(refusal))

    rig.add(app)
    await chat.say("/check")
    await until(lambda: len(refused) == 2 or chat.open_cards())
    assert not chat.open_cards() and all("needs some text" in each for each in refused)
