"""Each message says which session or task it belongs to, and an approver's can choose one."""

import pytest

from channelkit import Message, Rejected, Room
from channelkit.testing import until
from tests.tasks.conftest import FIX, night  # noqa: F401


async def session_in(rig, folder, **options):
    path = rig.project.parent / folder
    path.mkdir(parents=True, exist_ok=True)
    rig.project, usual = path, rig.project
    try:
        return await rig.session("chat", **options)
    finally:
        rig.project = usual


def conversation(chat, name):
    return next(each for each in chat.core.conversations("1") if each.name == name)


async def test_a_message_goes_to_the_session_that_it_names_and_its_answer_says_so(rig, chat):
    api, docs = await session_in(rig, "api"), await session_in(rig, "docs")
    wanted = conversation(chat, "docs")
    receipt = await chat.say("build the docs", to=wanted.id)
    await docs.reply(await docs.next_event(), "Built.")
    assert chat.core.event(receipt.event_id).conversation == chat.sent[-1].conversation == wanted
    assert api.events == []


async def test_choosing_a_conversation_for_one_message_does_not_move_the_chat(rig, chat):
    api, docs = await session_in(rig, "api"), await session_in(rig, "docs")
    await chat.say("hello")
    await api.next_event()
    await chat.say("for docs", to=conversation(chat, "docs").id)
    await docs.next_event()
    await chat.say("for api")
    assert (await api.next_event()).content == "for api"
    assert chat.core.conversation_of("1") == conversation(chat, "api")


async def test_a_message_for_a_closed_session_is_refused_until_it_is_open_again(rig, chat):
    first = await session_in(rig, "a/api")
    wanted = conversation(chat, "api")
    await first.close()
    await rig.skip_until(lambda: not rig.status()["sessions"])
    others = await session_in(rig, "a/api", name="prod"), await session_in(rig, "b/api")
    with pytest.raises(Rejected, match="has closed"):
        await chat.say("deploy", to=wanted.id)
    await others[1].close()
    await rig.skip_until(lambda: len(rig.status()["sessions"]) == 1)
    again = await session_in(rig, "a/api")
    await chat.say("deploy", to=wanted.id)
    assert ((await again.next_event()).content, others[0].events) == ("deploy", [])


async def test_parts_and_commands_stay_with_the_conversation_that_they_name(rig, chat):
    hosts = [await session_in(rig, name, hooks=True, transcript=False) for name in ("api", "docs")]
    api, docs = (conversation(chat, name).id for name in ("api", "docs"))
    for to in (api, docs):
        await chat.say(f"for {to}", to=to, part_of="album")
    assert [(await host.next_event()).content for host in hosts] == [f"for {api}", f"for {docs}"]
    with pytest.raises(Rejected, match="cannot begin with a command"):
        await chat.say("/stop", to="new:api")
    await chat.say("later", to=docs)
    await chat.say("/now", to=api)
    await chat.shown("No message of yours is waiting")


async def test_two_tasks_do_not_merge_when_their_project_gets_another_mode(night, chat):  # noqa: F811
    for text in ("say: one", "say: two"):
        await chat.say(text, to="new:api")
    await night.states(t1="idle", t2="idle")
    await night.listed(mode="investigate")
    await until(lambda: night.rig.status()["projects"][0]["mode"] == "investigate")
    receipts = [await chat.say(f"say: more for {to}", to=to) for to in ("t1", "t2", "t1")]
    await night.outcomes(*["answered"] * 5)
    assert [chat.core.event(each.event_id).conversation.task for each in receipts] == ["t3", "t4", "t3"]


async def test_only_an_approver_in_private_chooses_and_an_unknown_choice_is_refused(rig, chat):
    rig.write_access("chat", allowFrom=["1", "2"], groups={"room": {"requireMention": False}})
    await session_in(rig, "api")
    to = conversation(chat, "api").id
    refused = [
        await chat.say("hi", "2", to=to),
        await chat.say("/stop", "2", to=to),
        await chat.say("hi", chat="room", room=Room("room"), to=to),
        await chat.say("hi", bot=True, to=to),
        await chat.core.receive(Message("an alert", "1", to=to)),
    ]
    assert {each.status for each in refused} <= {"forbidden", "refused"}
    for unknown in ("s0", "t7", "new:nowhere", "api"):
        with pytest.raises(Rejected):
            await chat.say("hi", to=unknown)
    assert rig.events() == []


async def test_a_closed_session_is_called_by_the_name_that_the_user_chose(rig, chat):
    await session_in(rig, "a/api")
    second = await session_in(rig, "b/api")
    await chat.say("/use api-2")
    await second.close()
    await rig.skip_until(lambda: len(rig.status()["sessions"]) == 1)
    event = chat.core.event((await chat.say("hello")).event_id)
    assert event.why.startswith("the session “api-2” is not listening") and event.conversation.name == "api-2"
    await chat.say("/use api")
    await until(lambda: any("will still go to “api-2”" in text for text in chat.texts()))


async def test_a_closed_session_is_told_apart_from_a_later_one_that_has_taken_its_name(rig, chat):
    first = await session_in(rig, "a/api")
    await chat.say("/use api")
    await first.close()
    await rig.skip_until(lambda: not rig.status()["sessions"])
    await session_in(rig, "b/api")
    assert "is in another folder" in chat.core.event((await chat.say("hello")).event_id).why


async def test_cancelling_what_a_session_has_warns_that_claude_may_still_read_it(rig, chat):
    host = await rig.session("chat", busy=True)
    event_id = (await chat.say("drop the table")).event_id
    await host.next_event()
    assert await chat.core.cancel(event_id)
    assert "may still read it" in chat.core.event(event_id).why
    await rig.skip_until(chat.texts)
    assert chat.texts() == ["Your message was cancelled, but a session has it already, and may still read it."]


async def test_each_new_task_is_apart_from_the_others_and_from_the_chat(night, chat):  # noqa: F811
    for text in ("say: one", "say: two"):
        await chat.say(text, to="new:api", id=text)
    assert (await chat.say("say: one", to="new:api", id="say: one")).status == "duplicate"
    await night.states(t1="idle", t2="idle")
    await chat.say("say: one again", to="t1")
    assert "one again" in (await night.heard("t1", 2))[1] and len(night.place.heard("t2")) == 1
    await night.told("one again")
    assert [(each.task, each.title) for each in chat.core.conversations("1")] == [
        ("t1", "say: one"),
        ("t2", "say: two"),
    ]
    assert (chat.sent[-1].conversation.task, chat.core.conversation_of("1")) == ("t1", None)
    await chat.say("/model haiku", to="t2")
    await night.told("“api-t2” uses haiku")


async def test_another_chats_task_cannot_be_written_to(night, chat):  # noqa: F811
    await night.in_topic("7", "/use api")
    await night.in_topic("7", "say: hello")
    await night.states(t1="idle")
    assert chat.core.conversations("1") == []
    with pytest.raises(Rejected, match="belongs to another chat"):
        await chat.say("what did they say?", to="t1")


async def test_a_tasks_timeline_has_its_calls_and_each_review(night, chat):  # noqa: F811
    card = await night.review(f"ask: rm -r /\n{FIX}")
    await night.press(card, "Deny")
    await night.press(await night.card(other_than=card), "Discard")
    entries = chat.core.timeline("t1")["entries"]
    assert [each["kind"] for each in entries] == ["alert", "call", "prompt", "call", "call", "review", "answer"]
    assert [each["result"] for each in entries if each["kind"] == "call"] == ["not_run", "ran", "ran"]
    assert [each["kind"] for each in chat.core.timeline(entries[0]["event_id"])["entries"]][-2] == "review"
    assert (entries[-2]["check"], entries[-2]["outcome"]) == ("passed", "discarded by user1")


async def test_a_waiting_message_goes_only_to_a_later_session_with_the_same_name(rig, chat):
    staging = await session_in(rig, "shop", name="staging", hooks=True, transcript=False)
    to = conversation(chat, "staging").id
    await chat.say("first", to=to)
    await staging.next_event()
    await staging.hook("PreToolUse", tool_name="Read")
    await chat.say("drop the database", to=to)
    await staging.close()
    await rig.skip_until(lambda: not rig.status()["sessions"])
    production = await session_in(rig, "shop", name="production")
    assert "only the next session with that name in its folder" in str(rig.status()["waiting"])
    again = await session_in(rig, "shop", name="staging")
    await rig.skip_until(lambda: again.events)
    assert "drop the database" in again.events[0].content
    assert production.events == []


async def test_a_session_that_no_longer_uses_this_bridge_cannot_be_chosen(rig, chat, webhook):
    first = await rig.session("chat", name="api")
    to = conversation(chat, "api").id
    await first.close()
    await rig.skip_until(lambda: not rig.status()["sessions"])
    await rig.session("webhook", name="api")
    with pytest.raises(Rejected, match="closed"):
        await chat.say("deploy", to=to)


async def test_two_tasks_from_the_new_command_each_get_one_successor_in_another_mode(night, chat):  # noqa: F811
    for answered in (1, 2):
        await chat.say("/new api")
        await chat.say("say: hello")
        await night.outcomes(*["answered"] * answered)
    await night.states(t1="idle", t2="idle")
    await night.listed(mode="investigate")
    await until(lambda: night.rig.status()["projects"][0]["mode"] == "investigate")
    successors = []
    for to in ("t1", "t2", "t1", "t2"):
        receipt = await chat.say("say: more", to=to)
        await night.outcomes(*["answered"] * (3 + len(successors)))
        successors.append(chat.core.event(receipt.event_id).conversation.task)
    assert successors == ["t3", "t4", "t3", "t4"]


async def test_a_stop_for_one_task_leaves_the_chats_other_task_running(night, chat):  # noqa: F811
    await chat.say("/new api")
    await chat.say("say: one")
    await night.outcomes("answered")
    await chat.say("/new api")
    await chat.say(f"{night.wait}\nsay: two")
    await night.states(t1="idle", t2="running")
    await chat.say("/stop", to="t1")
    await until(lambda: "The task “api-t1” is not running, so there is nothing to stop." in chat.texts())
    await night.states(t1="idle", t2="running")
