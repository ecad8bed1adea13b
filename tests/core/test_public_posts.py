"""Where strangers read, nothing appears but a reply that an approver has seen and allowed."""

import json

import pytest

from channelkit import Bridge, Message, Rejected
from tests.support.steps import rejoined, settle


class Forum(Bridge):
    name = "forum"

    def __init__(self):
        self.posted, self.is_open = [], True

    def may_publish(self):
        return self.is_open

    async def publish(self, message):
        self.posted.append((message.chat, message.text))

    async def say(self, text, **fields):
        return await self.core.receive(Message(text, "7", "acme/api#1", **fields))


@pytest.fixture
async def forum(rig, chat):
    rig.configure(bridges={"forum": {"approvers": ["7"]}})
    rig.write_access("forum", allowFrom=["7"])
    await rig.start(rig.add(forum := Forum()))
    return forum


@pytest.fixture
async def asked(rig, forum):
    host = await rig.session("forum", "chat", hooks=True)
    await forum.say("why does it fail?")
    return host, await host.next_event()


async def test_a_yes_posts_exactly_what_the_card_shows_even_after_the_turn_and_a_restart(rig, chat, forum, asked):
    host, event = asked
    assert "not posted yet" in (await host.reply(event, f"A *typo*.\u202e ghp_{'a1' * 18} <!-- x -->")).text
    await host.hook("Stop", last_assistant_message="I proposed an answer.")
    _, card = await chat.shown("forum:acme/api#1")
    await rig.stop()
    await rig.start("chat", "forum")
    await rejoined(rig)
    await chat.tap(card.buttons[0], sender="2")
    await forum.say(f"yes {card.prompt.request_id}")
    await settle(rig)
    assert not forum.posted
    for _ in range(2):
        await chat.tap(card.buttons[0])
    await settle(rig)
    assert forum.posted == [("acme/api#1", "A *typo*.<U+202E> [REDACTED] <!-- x -->")]
    assert (forum.posted[0][1] in card.text, len(chat.sent)) == (True, 1)
    assert json.loads((await rig.cli("audit", "--json")).out)[0]["actor"] == "chat:1"


@pytest.mark.parametrize("end", ["no", "always", "switched off", "session ends", "no approver"])
async def test_anything_else_posts_nothing(rig, chat, forum, asked, end):
    host, event = asked
    if end == "no approver":
        rig.configure(bridges={"chat": {"approvers": []}})
        assert (await host.reply(event, "A typo.")).is_error
    else:
        await host.reply(event, "A typo.")
        request_id = (await chat.shown("A typo."))[1].prompt.request_id
        forum.is_open = end != "switched off"
        if end == "session ends":
            await host.close()
            await chat.shown("nothing was posted")
        await chat.say(f"{end if end in ('no', 'always') else 'yes'} {request_id}")
    await settle(rig)
    assert not forum.posted


@pytest.mark.parametrize("answer_in", ["", "chat:2"])
async def test_notices_final_texts_and_replies_that_may_not_be_posted_go_to_a_person(rig, chat, forum, answer_in):
    forum.is_open = False
    await forum.say("/status", answer_in=answer_in)
    await rig.skip_until(lambda: chat.sent, 20)
    host = await rig.session("forum", "chat", hooks=True)
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")
    await rig.clock.advance(20)
    await host.hook("Stop", last_assistant_message="The final text.")
    await forum.say("and this?", answer_in=answer_in)
    assert "not posted" in (await host.reply(await host.next_event(), "The reply.")).text
    assert (await host.call("reply", chat_id="forum:acme/api#2", text="unasked")).is_error
    await settle(rig)
    assert [text.splitlines()[1] for text in chat.texts(answer_in[-1:] or "1")] == [
        "/status",
        "The final text.",
        "The reply.",
    ]
    assert not forum.posted


async def test_good_news_withdraws_bad_news_that_waits_and_never_reaches_claude(rig, chat):
    async def alert(text, cause, **fields):
        return (await chat.core.receive(Message(text, "1", cause=cause, **fields))).status

    await alert("main failed", "main")
    await alert("dev failed", "dev")
    assert [await alert(f"{each} passed", each, resolves=True) for each in ("main", "docs")] == ["handled", "handled"]
    host = await rig.session("chat")
    assert (await host.next_event()).content == "dev failed"
    assert [each.outcome for each in rig.events()][:1] == ["superseded"] and len(rig.events()) == 2
    assert await alert("dev passed", "dev", resolves=True) == "handled"


async def test_a_comment_goes_to_its_repositorys_checkout(rig, forum):
    other = await rig.session("forum", name="docs")
    rig.project /= "api"
    (rig.project / ".git").mkdir(parents=True)
    (rig.project / ".git/config").write_text('[remote "origin"]\nurl = https://github.com/acme/api.git\n')
    checkout = await rig.session("forum")
    await forum.say("why?", meta={"repo": "acme/api"})
    assert ((await checkout.next_event()).content, other.events) == ("why?", [])


async def test_nobody_can_be_made_an_approver_there(rig):
    done = await rig.cli("access", "github", "approver", "add", "1")
    assert (done.code, (rig.home / "config.toml").exists()) == (1, False)


async def test_a_post_whose_card_never_arrived_cannot_be_allowed(rig, chat, forum, asked):
    session, event = asked
    chat.failures.append(Rejected("the platform refused the card"))
    await session.reply(event, "Words that no approver has seen.")
    await settle(rig)
    assert not [each for each in chat.sent if "no approver has seen" in each.text]
    (prompt,) = json.loads((await rig.cli("audit", "--json")).out)
    assert "reached no approver" in (await chat.say(f"yes {prompt['request_id']}")).detail
    await settle(rig)
    assert not forum.posted
