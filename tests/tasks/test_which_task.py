"""Which task gets an event, and when that task runs."""

import asyncio
import json
import os

import pytest

from channelkit import Message, Room
from channelkit.testing import until
from channelkit.workers import sandbox
from tests.support.steps import settle
from tests.tasks.conftest import PATIENCE_S

CHECK_MACHINE = sandbox.check_machine


@pytest.mark.parametrize("mode", ["ask", "fix"])
async def test_a_private_chat_and_each_topic_have_conversations_of_their_own(night, chat, mode):
    await night.listed(mode=mode)
    await chat.say("/new api")
    await chat.say("in private")
    await night.told("Done.")
    for topic in "ab":
        await night.in_topic(topic, "/new api")
        await night.in_topic(topic, f"in topic {topic}")
        await night.told("Done.", f"room/{topic}")
    await night.in_topic("a", "again")
    first, again = await night.heard("t2", 2)
    assert "in topic a" in first and "again" in again and len(set(night.place.heard("t2", "conversation"))) == 1
    assert [len(night.place.heard(each)) for each in ("t1", "t3")] == [1, 1]
    assert len({night.place.heard(each, "conversation")[0] for each in ("t1", "t2", "t3")}) == 3


async def test_a_topic_inherits_its_rooms_project_and_use_takes_a_project_with_no_worker(night, chat):
    await chat.say("/use api", room=Room("room"))
    await night.told("now talks to “api”", "room")
    await night.in_topic("a", "hello", "2")
    await chat.say("hello", "2", chat="thread", room=Room("thread", "room"))
    await night.told("Done.", "room/a")
    await night.told("Done.", "thread")
    await night.states(t1="idle", t2="idle")


@pytest.mark.parametrize(("mode", "count"), [("ask", 4), ("investigate", 5), ("fix", 5)])
async def test_each_incident_has_a_task_and_in_ask_mode_a_senders_other_alerts_share_one(night, mode, count):
    await night.listed(mode=mode)
    alerts = [("1", "db", "a"), ("1", "disk", "b"), ("1", "db", "c"), ("1", "", "d"), ("1", "", "e"), ("2", "", "f")]
    for number, (sender, cause, text) in enumerate(alerts, 1):
        await night.alert(f"alert {text}", sender, cause=cause, repeats="deliver", meta={"severity": "warning"})
        await night.outcomes(*["answered"] * number)
    assert len(night.place.tasks()) == count
    assert ["alert a" in each or "alert c" in each for each in night.place.heard("t1")] == [True, True]


async def test_a_storm_is_one_overview_and_one_task(night):
    await night.alert("the first", digest_key="ci", cause="first")
    await night.states(t1="queued")
    await asyncio.gather(*(night.alert(f"alert {number}", digest_key="ci", cause=str(number)) for number in range(200)))
    await until(lambda: all(each.outcome for each in night.rig.events()), PATIENCE_S)
    storm = next(name for name, task in night.place.tasks().items() if task["title"].startswith("Many alerts"))
    assert (
        len(night.place.tasks()) <= 2 and len(night.place.heard(storm)) == 1 and "digest" in night.place.heard(storm)[0]
    )


async def test_a_slow_flood_cannot_queue_tasks_without_end(night, rig):
    rig.configure(hub={"max_tasks": 1})
    await night.listed()
    await night.alert(night.wait, "2")
    await night.heard("t1")
    for number in range(25):
        await night.alert(f"alert {number}", digest_key="ci")
        await rig.clock.advance(11)
    await until(lambda: any(each["title"].startswith("Many") for each in night.place.tasks().values()))
    assert len(night.place.tasks()) == 1 + 20 + 1


async def test_tasks_run_side_by_side_up_to_the_limit_and_the_worst_goes_next(night, rig, chat):
    rig.configure(hub={"max_tasks": 2})
    await night.listed()
    await night.alert(night.wait)
    await night.alert(f"wait: {night.go}-not-yet")
    await night.states(t1="running", t2="running")
    for number, severity in enumerate(("info", "warning", "critical"), 3):
        await night.alert(f"run: echo {severity} >> {night.go}-order", meta={"severity": severity})
        await until(lambda number=number: night.place.states().get(f"t{number}") == "queued")
    await chat.say("/use api")
    await chat.say("hello")
    await night.told("as many tasks are running as hub.max_tasks allows, which is 2")
    night.go.touch()
    await night.states(t1="idle", t2="running", t3="idle", t4="idle", t5="idle", t6="idle")
    assert night.go.with_name("go-order").read_text().split() == ["critical", "warning", "info"]


async def test_an_idle_worker_gives_up_its_place_at_once(night, rig):
    rig.configure(hub={"max_tasks": 1})
    await night.listed()
    await night.alert("one")
    await night.outcomes("answered")
    await night.alert("two", meta={"severity": "critical"})
    await night.outcomes("answered", "answered")


async def test_an_unanswered_card_holds_up_no_other_copy_and_stop_ends_only_its_own_task(night):
    for topic in "ab":
        await night.in_topic(topic, "/new api")
    await night.in_topic("a", "ask: make deploy")
    assert "waiting for approval from user1" in await night.told("waiting for approval", "room/a")
    assert "deploy" not in "".join(night.chat.texts("room/a"))
    await night.in_topic("b", night.wait)
    await night.states(t1="waiting", t2="running")
    await night.in_topic("b", "/stop")
    await night.outcomes(None, "stopped")
    await night.in_topic("b", "/stop")
    await night.told("nothing to stop", "room/b")
    await night.press(await night.card(), "Allow")
    await night.outcomes("answered", "stopped")


async def test_in_ask_mode_a_topic_is_told_what_it_waits_for_and_cannot_stop_that(night):
    await night.listed(mode="ask")
    await night.in_topic("a", "/use api")
    await night.in_topic("a", "ask: make deploy")
    card = await night.card()
    await night.in_topic("b", "/use api")
    await night.in_topic("b", "hello")
    await night.told("only one task at a time can run in “api”, and the task t1 is waiting for an approver", "room/b")
    await night.in_topic("b", "/stop")
    await night.told("had not begun", "room/b")
    await night.press(card, "Allow")
    await night.outcomes("answered", "cancelled")


async def test_with_a_terminal_open_alerts_go_to_tasks_and_messages_to_the_terminal_until_new(night, rig, chat):
    terminal = await rig.session("chat", name="api")
    await chat.say("/use api")
    await night.alert("by its repository")
    await night.alert("by its name", session="api")
    await night.outcomes("answered", "answered")
    await chat.say("for the terminal")
    assert (await terminal.next_event()).content == "for the terminal"
    await chat.say("/new api")
    await chat.say("for the task")
    assert "for the task" in (await night.heard("t3"))[0]
    await chat.say("/use api")
    await chat.say("for the terminal again")
    await night.alert("in the checkout", mode="ask")
    await until(lambda: len(terminal.events) == 3)
    assert len(night.place.tasks()) == 3


async def test_doctors_probe_still_reaches_the_terminal(night, rig):
    terminal = await rig.session("chat", name="api")
    await rig.cli("send", "a test", "--session", "api", "--meta", "event=probe")
    assert (await terminal.next_event()).content == "a test"


async def test_no_task_stands_in_for_a_terminal_that_drops_what_it_is_sent(night, rig, chat):
    await rig.session("chat", name="mine", drops=True)
    await chat.say("hello")
    await rig.skip_until(lambda: rig.status()["sessions"][0]["state"] == "unresponsive", 10)
    await night.alert("say: Hello")
    await night.told("seems to have refused the channel of the session “mine”")
    assert not night.place.processes()


async def test_only_the_users_settings_choose_a_mode(night, rig, webhook):
    await night.listed(mode="ask")
    rig.configure(webhook={"senders": {"ci": {"session": "api", "mode": "investigate"}, "me": {"session": "api"}}})
    await rig.start("webhook")
    await webhook.send("one")
    await night.outcomes("answered")
    await webhook.post(json.dumps({"text": "two", "mode": "fix", "meta": {"mode": "fix"}}).encode(), "me")
    await night.outcomes("answered", "answered")
    rig.configure(schedules={"often": {"cron": "* * * * *", "text": "three", "session": "api", "mode": "fix"}})
    await rig.skip_until(lambda: "t3" in night.place.tasks(), 20)
    assert [night.place.tasks()[each]["mode"] for each in ("t1", "t2", "t3")] == ["investigate", "ask", "fix"]


async def test_with_no_sandbox_no_copy_starts_and_a_person_is_told_what_to_install(night, monkeypatch):
    monkeypatch.setattr(sandbox, "check_machine", CHECK_MACHINE)
    await night.alert("one")
    await night.told("apt install bubblewrap socat")
    await night.alert("two", mode="ask")
    await night.outcomes(None, "answered")


async def test_a_sandbox_that_cannot_run_is_told_with_its_complaint(night, rig, monkeypatch):
    monkeypatch.setattr(sandbox, "check_machine", CHECK_MACHINE)
    for name in ("bwrap", "socat"):
        program = os.path.join(rig.env["PATH"], name)
        night.place.env_file.with_name("program").write_text("#!/bin/sh\necho 'setting up uid map: denied' >&2; exit 1")
        night.place.env_file.with_name("program").rename(program).chmod(0o755)
    await night.alert("one")
    assert "AppArmor" in await night.told("setting up uid map: denied")


async def test_a_reply_to_an_alerts_answer_resumes_that_task_and_not_the_chats(night, chat):
    await chat.say("/use api")
    await night.alert("say: It was the disk.")
    _, answer = await chat.shown(await night.told("It was the disk."))
    await night.let_workers_leave()
    await night.reply_to(answer, "which disk?")
    assert "which disk?" in (await night.heard("t1", 2))[1]
    await chat.say("something else")
    assert "something else" in (await night.heard("t2"))[0]


async def test_a_task_can_read_neither_another_tasks_events_nor_its_words_in_a_chat(night, chat):
    theirs = (await night.alert("say: THE ANSWER")).event_id
    await night.told("THE ANSWER")
    await chat.say("/use api")
    await chat.say("MY OWN WORDS")
    await night.heard("t2")
    history = 'tool: fetch_messages {"chat_id": "chat:1"}'
    await chat.say(f'{history}\ntool: inbox {{"event_id": "{theirs}"}}')
    own_chat, event = await night.heard("t2", 2, "result")
    assert "MY OWN WORDS" in own_chat and "THE ANSWER" not in own_chat and "has no event" in event
    await night.alert(history)
    assert "only the chat that it is for" in (await night.heard("t3", 1, "result"))[0]


async def test_clear_and_model_act_on_this_chats_task_only(night):
    for topic in "ab":
        await night.in_topic(topic, "/use api")
        await night.in_topic(topic, "one")
        await night.told("Done.", f"room/{topic}")
    await night.in_topic("a", "/clear")
    await night.in_topic("a", "/model haiku")
    for topic in "ab":
        await night.in_topic(topic, "two")
    await night.outcomes(*["answered"] * 4)
    assert [len(set(night.place.heard(each, "conversation"))) for each in ("t1", "t2")] == [2, 1]
    assert [night.place.heard(each, "model")[-1] for each in ("t1", "t2")] == ["haiku", ""]


async def test_the_busy_notice_offers_now_which_works_and_help_has_every_command(night, chat):
    await chat.say("/use api")
    await chat.say(night.wait)
    await night.heard("t1")
    await chat.say("use staging")
    await night.told("Send /now")
    await chat.say("/now")
    assert "use staging" in (await night.heard("t1", 2))[1] and night.place.states() == {"t1": "running"}
    night.go.touch()
    await night.outcomes("answered", "answered")
    await chat.say("/help")
    help_text = await night.told("/help:")
    assert [name for name in ("clear", "model", "tasks", "now", "diff", "new") if f"/{name}" not in help_text] == []


async def test_a_script_never_joins_a_tasks_running_turn(night, rig):
    await night.listed(mode="ask")
    await rig.cli("send", night.wait, "--session", "api")
    await night.heard("t1")
    asking = asyncio.create_task(rig.cli("ask", "say: Mine.", "--session", "api", "--timeout", "600"))
    await until(lambda: len(rig.events()) == 2, PATIENCE_S)
    await rig.clock.advance(100)
    await settle(rig)
    assert len(night.place.heard("t1")) == 1
    night.go.touch()
    assert (await asking).out.strip() == "Mine."


async def test_tasks_lists_them_with_buttons_and_a_group_sees_only_its_own_title(night, chat):
    review = await night.review()
    await night.in_topic("a", "/use api")
    await night.in_topic("a", f"paint it\nrun: echo green > colour.txt\n{night.wait}")
    await until(lambda: "t2" in night.place.tasks() and (night.place.copy("t2") / "colour.txt").exists(), PATIENCE_S)
    await night.in_topic("a", "/tasks")
    assert await night.told("t1", "room/a") == "▶ t2 · api · paint it: Claude is working\n• t1: has a change to review"
    await night.in_topic("a", "/tasks", "2")
    await night.told("Only an approver", "room/a")
    await chat.say("/tasks")
    _, listing = await chat.shown("The build failed: has a change to review")
    assert await night.press(listing, "Stop t2", sender="2") == "Only an approver can do that."
    await night.press(listing, "Show the card of t1")
    await until(lambda: review not in chat.sent and night.prompts())
    await night.press(listing, "Diff of t2")
    assert b"+green" in await until(lambda: chat.files.get("uncommitted.diff"), PATIENCE_S)
    await night.press(listing, "Stop t2")
    await night.outcomes("answered", "stopped")


async def test_diff_shows_this_tasks_copy_in_private_even_when_it_is_idle(night, chat):
    (night.place.folder / "mine.txt").write_text("the user's own work")
    await night.in_topic("a", "/use api")
    await night.in_topic("a", "run: echo green > colour.txt")
    await night.card()
    await night.let_workers_leave()
    await night.in_topic("a", "/diff")
    patch = await until(lambda: chat.files.get("uncommitted.diff"), PATIENCE_S)
    assert b"+green" in patch and b"own work" not in patch
    await night.told("in private", "room/a")
    assert not [each for each in chat.sent if each.chat != "1" and (each.file or "colour" in each.text)]


async def test_a_worker_that_ignores_stop_is_killed_and_its_turn_is_not_repeated(night, rig, chat):
    await chat.core.receive(Message("hang:", "1", session="api", answer_in="chat:1"))
    await night.states(t1="running")
    await chat.say("/stop")
    await rig.clock.advance(30)
    await night.outcomes("stopped")
    await night.workers_gone()
