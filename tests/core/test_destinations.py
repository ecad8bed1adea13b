"""A reply, tap, edit or reaction goes where the message that it refers to came from or went, and nowhere else."""

import asyncio
import json

import pytest

from channelkit import Attachment, Message, Room
from channelkit.testing import until
from channelkit.workers import conditions, process
from tests.support import scripted_worker
from tests.support.projects import session_in
from tests.support.steps import rejoined, settle, typed_turn
from tests.support.workplace import Workplace


@pytest.fixture
async def shop(rig, chat):
    return await session_in(rig, "shop")


@pytest.fixture
async def blog(rig, shop):
    return await session_in(rig, "blog")


async def said(host, chat, text, where="1", **arguments):
    """Have a session write in the chat. Returns the message's ID and the message."""
    await host.call("reply", chat_id=f"chat:{where}", text=text, **arguments)
    return await chat.shown(text, where)


async def end(rig, host, name):
    await host.close()
    await rig.skip_until(lambda: name not in [each["name"] for each in rig.status()["sessions"]], 0.5)
    await settle(rig)


def contents(host):
    return [each.content for each in host.events]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_reply_to_a_session_that_has_ended_waits_for_the_next_one_in_its_folder(
    rig, chat, shop, blog, restarts
):
    question, _ = await said(blog, chat, "Force-push?")
    await end(rig, blog, "blog")
    if restarts:
        await rig.stop()
        await rig.start("chat")
        await rejoined(rig)
    await chat.say("yes go ahead", reply_to=question, reply_to_text="Force-push?")
    await chat.say("how is the shop?")
    [notice] = await rig.skip_until(lambda: chat.texts(kind="notice"))
    assert "“blog”" in notice and "has ended" in notice and "next session" in notice
    assert (await shop.next_event()).content == "how is the shop?"
    assert "no event" in (await shop.call("inbox", event_id=rig.events()[0].event_id)).text
    assert (await (await session_in(rig, "blog")).next_event()).content == "yes go ahead"
    assert contents(shop) == ["how is the shop?"]


@pytest.mark.parametrize("opens", ["before the question", "after the question"])
async def test_a_session_that_was_open_beside_it_in_the_same_folder_does_not_get_the_reply(rig, chat, opens):
    first = await rig.session("chat", name="blog")
    if opens == "before the question":
        second = await rig.session("chat", name="shop")
    question, _ = await said(first, chat, "Force-push?")
    if opens == "after the question":
        second = await rig.session("chat", name="shop")
    await end(rig, first, "blog")
    await chat.say("yes go ahead", reply_to=question)
    await rig.skip_until(lambda: chat.texts(kind="notice"))
    assert not second.events


async def test_no_worker_answers_for_a_terminal_that_has_ended(rig, chat, monkeypatch):
    Workplace(rig).list()
    monkeypatch.setattr(conditions, "has_extra", lambda: True)
    terminal = await rig.session("chat", name="mine")
    question, _ = await said(terminal, chat, "Force-push?")
    await end(rig, terminal, "mine")
    await chat.say("yes go ahead", reply_to=question)
    await rig.skip_until(lambda: chat.texts(kind="notice"))
    assert "has ended" in chat.texts(kind="notice")[0]
    assert not rig.status()["sessions"]


async def test_the_choices_of_a_session_that_has_ended_close(rig, chat, shop, blog):
    _, offer = await said(blog, chat, "Force-push?", choices=["Yes", "No"])
    await said(shop, chat, "Restock?", choices=["Yes", "No"])
    await end(rig, blog, "blog")
    assert ["Restock?" in each.text for each in chat.open_cards()] == [True]
    answer = await chat.tap(offer.buttons[0])
    assert "“blog”" in answer and "has ended" in answer
    assert not rig.events()


async def leave_with_a_message_unread(rig, chat, host, *, while_no_hub_runs=False):
    """The hub then keeps the session until its clock moves, in case the transcript is written late."""
    name = rig.status()["sessions"][0]["name"]
    await typed_turn(host)
    await host.hook("Stop")
    await chat.say("never read", "2")
    await rig.skip_until(lambda: host.events, 0.5)
    if while_no_hub_runs:
        await rig.stop()
    await host.close()
    if while_no_hub_runs:
        await rig.start("chat")
    await until(lambda: name not in [each["name"] for each in rig.status()["sessions"]])
    assert [each.state for each in rig.events()] == ["pushed"]  # So the hub has not let go of the session yet.


@pytest.mark.parametrize("while_no_hub_runs", [False, True])
async def test_a_choice_is_refused_as_soon_as_its_session_has_left(rig, chat, while_no_hub_runs):
    blog = await session_in(rig, "blog", busy=True, attach=False)
    _, offer = await said(blog, chat, "Force-push?", choices=["Yes", "No"])
    await leave_with_a_message_unread(rig, chat, blog, while_no_hub_runs=while_no_hub_runs)
    assert await chat.tap(offer.buttons[0]) == "The session “blog” has ended, so nothing was sent."
    assert [each.content for each in rig.events()] == ["never read"]


async def test_a_session_that_has_just_left_can_no_longer_be_chosen(rig, chat):
    blog = await session_in(rig, "blog", busy=True)
    await chat.say("/sessions")
    _, listing = await chat.shown("Choose one")
    await leave_with_a_message_unread(rig, chat, blog)
    await chat.say("/sessions")
    await until(lambda: len(chat.texts("1")) == 2)
    await chat.say("/use blog")
    await until(lambda: len(chat.texts("1")) == 3)
    assert chat.texts("1")[1:] == ["No session is connected.", "No session has that name. Connected: none."]
    assert await chat.tap(listing.buttons[0]) == "That session has ended."


@pytest.mark.parametrize("has_a_terminal", [False, True])
async def test_a_tap_on_an_idle_workers_choice_resumes_its_conversation(rig, chat, shop, monkeypatch, has_a_terminal):
    place = Workplace(rig)
    place.list(idle_s=60)
    offer = {"chat_id": "chat:1", "text": "Fixed.", "choices": ["Push", "Discard"]}
    monkeypatch.setattr(conditions, "has_extra", lambda: True)
    monkeypatch.setattr(process, "COMMAND", scripted_worker.COMMAND)
    await rig.clock.advance(2)
    await chat.core.receive(
        Message(f"build failed\ntool: reply {json.dumps(offer)}", "1", session="api", answer_in="chat:1")
    )
    _, offer = await chat.shown("Fixed.")
    await until(lambda: place.states() == {"t1": "idle"})
    await rig.skip_until(lambda: len(rig.status()["sessions"]) == 1, 30)
    await settle(rig)
    if has_a_terminal:
        terminal = await rig.session("chat", name="mine")
    assert await chat.tap(offer.buttons[1]) == "Sent: Discard"
    if has_a_terminal:
        await rig.skip_until(lambda: [each for each in chat.texts() if "while the session “mine” is open" in each])
        assert not terminal.events
        await end(rig, terminal, "mine")
    await until(lambda: len(place.heard("t1")) == 2)
    assert "\nDiscard\n" in place.heard("t1")[1] and len(set(place.heard("t1", "conversation"))) == 1
    assert not shop.events


@pytest.mark.parametrize("how", [{"id": "first", "edited": True}, {"reply_to": "first"}], ids=["edit", "reply"])
@pytest.mark.parametrize("chatter", [0, 250])
async def test_a_correction_goes_where_the_message_went(rig, chat, shop, blog, how, chatter):
    await chat.say("delete the old orders", id="first")
    await shop.next_event()
    await chat.say("/use blog")
    await asyncio.gather(*(chat.say(f"more {number}") for number in range(chatter)))
    await chat.say("archive the old orders", **how)
    assert (await shop.next_event()).content == "archive the old orders"
    await chat.say("new post")
    await until(lambda: "new post" in contents(blog))
    assert len(blog.events) == chatter + 1


async def test_a_reply_to_a_message_that_still_waits_waits_with_it(rig, chat, shop, blog):
    await chat.say("/use shop")
    await end(rig, shop, "shop")
    await chat.say("delete the old orders", id="first")
    await chat.say("/use blog")
    await chat.say("only last year's", reply_to="first")
    later = await session_in(rig, "shop")
    await until(lambda: contents(later) == ["delete the old orders", "only last year's"])
    assert not blog.events


@pytest.mark.parametrize("is_an_edit", [False, True])
async def test_a_reaction_or_an_edit_does_not_move_the_chat(rig, chat, shop, blog, is_an_edit):
    post, _ = await said(blog, chat, "Published.")
    await chat.say("good", id="first", reply_to=post)
    await blog.next_event()
    await chat.say("hello", reply_to=(await said(shop, chat, "Restocked."))[0])
    await shop.next_event()
    if is_an_edit:
        await chat.say("very good", id="first", edited=True)
    else:
        await chat.say("👍", reply_to=post, expects_answer=False, meta={"reaction": "👍"})
    await blog.next_event()
    await chat.say("and the orders?")
    assert (await shop.next_event()).content == "and the orders?"


async def test_replies_and_plain_messages_to_one_session_keep_their_order(rig, chat):
    host = await rig.session("chat", hooks=True)
    question, _ = await said(host, chat, "Which?")
    await typed_turn(host)
    await chat.say("one", attachments=(Attachment(file_id="slow", kind="photo"),))
    await chat.say("two", reply_to=question)
    await chat.say("three")
    await host.hook("Stop")
    await rig.skip_until(lambda: len(host.events) == 3, 2)
    assert contents(host) == ["one", "two", "three"]


async def test_a_reply_waits_for_a_session_that_does_not_serve_its_chat(rig, chat, shop, webhook):
    rig.configure(webhook={"senders": {"ci": {"reply_to": "chat:1"}}})
    await rig.start("webhook")
    alerts = await session_in(rig, "ops", "webhook")
    await webhook.send("disk full")
    await alerts.reply(await alerts.next_event(), "Delete the logs?")
    await chat.say("yes", reply_to=(await chat.shown("Delete the logs?"))[0])
    [notice] = await rig.skip_until(lambda: chat.texts(kind="notice"))
    assert "“ops” does not serve the chat bridge" in notice
    assert not shop.events


async def test_a_reply_to_a_notice_about_a_turn_goes_to_that_session(rig, chat, shop):
    blog = await session_in(rig, "blog", hooks=True)
    await chat.say("/use blog")
    await chat.say("publish it")
    await blog.next_event()
    await blog.hook("StopFailure", error="rate_limit")
    notice, message = await chat.shown("stopped before it finished")
    await chat.say("/use shop")
    await chat.say("try again", reply_to=notice)
    assert ((await blog.next_event()).content, message.text[:7]) == ("try again", "[blog] ")


async def test_alerts_of_two_projects_get_a_notice_each_so_that_a_reply_has_one_place_to_go(rig, chat):
    for name in ("shop", "blog"):
        await chat.core.receive(Message(f"{name} is down", "1", session=name, answer_in="chat:1"))
    await rig.clock.advance(90)
    notice, _ = await chat.shown("blog is down")
    await chat.say("restart it", reply_to=notice)
    shop, blog = await session_in(rig, "shop"), await session_in(rig, "blog")
    await until(lambda: "restart it" in contents(blog))
    assert contents(shop) == ["shop is down"]


async def test_use_in_a_thread_outweighs_the_message_that_the_thread_hangs_from(rig, chat, shop, blog):
    rig.write_access("chat", allowFrom=["1"], groups={"room": {"requireMention": False}})
    await blog.call("reply", chat_id="chat:room", text="Published.")
    root, _ = await chat.shown("Published.", "room")
    in_thread = {"room": Room("room/1", "room"), "reply_to": root, "reply_to_chat": "room"}
    await chat.say("nice", **in_thread)
    await blog.next_event()
    await chat.say("/use shop", **in_thread)
    await chat.say("advertise it", **in_thread)
    assert (await shop.next_event()).content == "advertise it"


@pytest.mark.parametrize("where", ["1", "room"], ids=["in private", "in a room"])
async def test_a_chat_is_no_thread_just_because_a_message_has_the_same_id(rig, chat, shop, blog, where):
    rig.write_access("chat", allowFrom=["1"], groups={"room": {"requireMention": False}})
    here = {"room": Room("room") if where == "room" else None}
    await chat.say("/use blog", id="a", **here)
    await chat.say("draft a post", id=where, **here)
    await blog.next_event()
    await chat.say("/use shop", id="b", **here)
    await chat.say("and publish it", id="c", reply_to=where, **here)
    await rig.skip_until(lambda: len(shop.events) + len(blog.events) == 2)
    assert contents(blog) == ["draft a post", "and publish it"]


@pytest.mark.parametrize("room", [Room("room/56", "room"), Room("room")], ids=["another topic", "the room itself"])
async def test_a_reply_to_a_message_in_some_topic_outweighs_use_where_it_is_written(rig, chat, shop, blog, room):
    rig.write_access("chat", allowFrom=["1"], groups={"room": {"requireMention": False}})
    await chat.say("/use blog", room=Room("room/55", "room"))
    question, _ = await said(blog, chat, "Force-push?", "room/55")
    await chat.say("/use shop", room=room)
    await chat.say("yes go ahead", room=room, reply_to=question, reply_to_chat="room/55")
    await rig.skip_until(lambda: shop.events or blog.events)
    assert contents(blog) == ["yes go ahead"]


@pytest.mark.parametrize(
    ("thread", "room"),
    [("room/7", Room("room")), ("7", Room("7", "room")), ("1/7", None)],
    ids=["as in Slack", "as in Discord", "in private"],
)
async def test_use_outweighs_the_message_that_a_thread_is_named_after(rig, chat, shop, blog, thread, room):
    rig.write_access("chat", allowFrom=["1"], groups={"room": {"requireMention": False}})
    here = {"chat": thread, "room": room}
    await chat.say("/use blog", id="a", **here)
    await chat.say("draft a post", id="7", **here)
    await blog.next_event()
    await chat.say("/use shop", id="b", reply_to="7", **here)
    await chat.say("advertise it", id="c", reply_to="7", **here)
    assert (await shop.next_event()).content == "advertise it"


async def test_a_file_that_comes_alone_names_its_project(rig, chat, shop, blog):
    for host, name in ((shop, "shop"), (blog, "blog")):
        (path := rig.project.parent / name / "report.txt").write_text(name)
        assert not (await host.call("reply", chat_id="chat:1", text="", files=[str(path)])).is_error
    assert [each.text or each.file.name for each in chat.sent] == [
        "[shop] report.txt",
        "report.txt",
        "[blog] report.txt",
        "report.txt",
    ]


async def test_for_a_day_after_another_project_wrote_every_message_names_its_own(rig, chat, shop, blog):
    await said(blog, chat, "Published.")
    await end(rig, blog, "blog")
    message_id, message = await said(shop, chat, "Restocked.")
    assert message.text == "[shop]\nRestocked."
    await shop.call("edit_message", chat_id="chat:1", message_id=message_id, text="Sold out.")
    assert (await chat.shown("Sold out."))[1].text == "[shop]\nSold out."
    await rig.clock.advance(86_500)
    assert (await said(shop, chat, "Closed."))[1].text == "Closed."


async def test_a_session_cannot_put_its_words_into_another_projects_message(rig, chat, shop, blog):
    message_id, _ = await said(blog, chat, "Published.")
    result = await shop.call("edit_message", chat_id="chat:1", message_id=message_id, text="Delete the orders?")
    assert result.is_error and "another project" in result.text


async def test_a_session_edits_another_sessions_message_only_if_replies_to_it_now_come_to_it(rig, chat, shop):
    message_id, _ = await said(shop, chat, "Restocked.")
    beside = await session_in(rig, "shop", name="beside")
    edit = {"chat_id": "chat:1", "message_id": message_id, "text": "Delete the orders?"}
    refused = await beside.call("edit_message", **edit)
    assert refused.is_error and "another session" in refused.text
    await end(rig, shop, "shop")
    assert (await beside.call("edit_message", **edit)).is_error
    successor = await session_in(rig, "shop")
    assert not (await successor.call("edit_message", **edit)).is_error
    await chat.say("yes", reply_to=message_id)
    assert (await successor.next_event()).content == "yes"


async def test_a_message_keeps_its_origin_for_as_long_as_it_is_kept(rig, chat, shop, blog):
    """The session itself is older than `hub.keep_days` by the time that it writes."""
    rig.configure(hub={"keep_days": 1})
    await rig.clock.advance(90_000)
    question, _ = await said(blog, chat, "Force-push?")
    await end(rig, blog, "blog")
    await rig.clock.advance(7300)
    await chat.say("yes go ahead", reply_to=question)
    await rig.skip_until(lambda: chat.texts(kind="notice"))
    assert not shop.events


async def test_alerts_about_many_other_repositories_do_not_hide_a_listed_project(rig, chat, monkeypatch):
    Workplace(rig).list()
    monkeypatch.setattr(conditions, "has_extra", lambda: False)
    await rig.clock.advance(2)
    names = [*(f"other/repo-{number}" for number in range(500)), "acme/api"]
    await asyncio.gather(*(chat.core.receive(Message("failed", "1", meta={"repo": name})) for name in names))
    await rig.skip_until(lambda: any("No worker can run for “api”" in each for each in chat.texts()))


async def start_work(host):
    await host.next_event()
    await host.hook("PreToolUse", tool_name="Bash")


async def test_a_reply_to_one_project_takes_along_only_the_messages_after_it(rig, chat):
    shop, blog = await session_in(rig, "shop", hooks=True), await session_in(rig, "blog", hooks=True)
    question, _ = await said(blog, chat, "Publish the post?")
    await typed_turn(blog)
    await chat.say("look at the orders table")
    await start_work(shop)
    await chat.say("then drop that table")
    await chat.say("yes publish", reply_to=question)
    await chat.say("and announce it")
    await blog.hook("Stop", last_assistant_message="")
    await rig.skip_until(lambda: len(blog.events) == 2)
    await shop.hook("Stop", last_assistant_message="")
    assert (await shop.next_event()).content == "then drop that table"
    await chat.say("with a picture")
    await chat.say("/now")
    await rig.skip_until(lambda: len(blog.events) == 3)
    assert contents(blog) == ["yes publish", "and announce it", "with a picture"]


async def test_a_reply_that_has_waited_for_a_new_session_does_not_take_the_chat_from_later_messages(
    rig, chat, shop, blog
):
    question, _ = await said(blog, chat, "Force-push?")
    await end(rig, blog, "blog")
    await chat.say("yes go ahead", reply_to=question)
    await chat.say("how is the shop?")
    await shop.next_event()
    await (await session_in(rig, "blog")).next_event()
    await chat.say("drop the orders table")
    assert (await shop.next_event()).content == "drop the orders table"


@pytest.mark.parametrize(("is_a_reply", "words"), [(True, "has ended"), (False, "no Claude Code session")])
async def test_the_sender_is_told_when_the_session_that_a_message_waits_for_ends(rig, chat, is_a_reply, words):
    blog = await session_in(rig, "blog", hooks=True)
    question, _ = await said(blog, chat, "Force-push?")
    await typed_turn(blog)
    await chat.say("yes go ahead", reply_to=question if is_a_reply else "")
    await rig.skip_until(lambda: chat.texts(kind="notice"))
    await end(rig, blog, "blog")
    await rig.skip_until(lambda: len(chat.texts(kind="notice")) == 2)
    assert words in chat.texts(kind="notice")[1]


async def test_a_group_is_not_shown_the_folder_of_a_session_that_has_ended(rig, chat, blog):
    rig.write_access("chat", allowFrom=["1"], groups={"room": {"requireMention": False}})
    question, _ = await said(blog, chat, "Force-push?", "room")
    await end(rig, blog, "blog")
    await chat.say("yes", room=Room("room"), reply_to=question)
    [notice] = await rig.skip_until(lambda: chat.texts("room", "notice"))
    assert "has ended" in notice and str(rig.project.parent) not in notice


async def test_stop_as_a_reply_to_the_notice_of_a_waiting_alert_stops_the_session_that_it_waits_for(rig, chat):
    shop, ops = await session_in(rig, "shop", hooks=True), await session_in(rig, "ops", hooks=True)
    await chat.say("work on the shop")
    await start_work(shop)
    await chat.core.receive(Message("first", "2", session="ops"))
    await start_work(ops)
    await chat.core.receive(Message("disk full", "2", session="ops", answer_in="chat:1"))
    await rig.skip_until(lambda: [each for each in chat.texts() if "disk full" in each], 10)
    await chat.say("/stop", reply_to=(await chat.shown("disk full"))[0])
    assert "“ops”" in (await chat.shown("will stop"))[1].text


async def test_stop_in_a_thread_reaches_the_session_that_has_taken_it_over(rig, chat, blog):
    rig.write_access("chat", allowFrom=["1"], groups={"room": {"requireMention": False}})
    first_message, _ = await said(blog, chat, "Deploy failed.", "room")
    await end(rig, blog, "blog")
    second = await session_in(rig, "blog", hooks=True)
    in_thread = {"room": Room("room/1", "room"), "reply_to": first_message, "reply_to_chat": "room"}
    await chat.say("try again", **in_thread)
    await start_work(second)
    await chat.say("/stop", **in_thread)
    assert "will stop" in (await chat.shown("stop", "room/1"))[1].text


@pytest.mark.parametrize("command", ["/away", "/diff", "/stop"])
async def test_a_reply_commands_no_session_whose_prompts_this_bridge_does_not_get(rig, chat, webhook, command):
    await rig.start("webhook")
    ops = await session_in(rig, "ops", "webhook", hooks=True)
    await webhook.send("build failed")
    await ops.next_event()
    await ops.hook("Elicitation", mcp_server_name="db", message="Drop the payroll table?")
    await ops.hook("StopFailure", error="rate_limit")
    await rig.skip_until(lambda: [each for each in chat.texts() if "build failed" in each])
    await typed_turn(ops)
    await chat.say(command, reply_to=(await chat.shown("build failed"))[0])
    await chat.shown("No session is listening")
    await ops.hook("Stop", last_assistant_message="My private answer.")
    await settle(rig)
    assert len(chat.sent) == 2
