"""Tasks when something changes while their events wait: the settings, the model, or the person's mind."""

import asyncio

import pytest

from channelkit.testing import until
from tests.github.conftest import github, polled, repo  # noqa: F401
from tests.slack.conftest import running, slack  # noqa: F401
from tests.support.steps import settle
from tests.tasks.conftest import PATIENCE_S


async def only_place_taken(night):
    night.rig.configure(hub={"max_tasks": 1})
    await night.alert(night.wait, "2", answer_in="chat:2")
    await night.heard("t1")


async def test_a_public_comment_gets_its_bridges_mode(night, rig, repo, polled):  # noqa: F811
    await night.listed(mode="ask")
    rig.configure(github={"mode": "investigate"})
    await polled()
    repo.comment(repo.open(2, "Add a cache", "x", pull=True), 1, "@claude is this safe?")
    await polled()
    await night.heard("t1")
    assert night.place.tasks()["t1"]["mode"] == "investigate"


@pytest.mark.parametrize(("mode", "count"), [("ask", 2), ("fix", 24)])
async def test_two_senders_never_share_a_task(night, mode, count):
    await night.listed(mode=mode)
    await asyncio.gather(*(night.alert(f"from sender {1 + n % 2}", str(1 + n % 2)) for n in range(count)))
    await night.outcomes(*["answered"] * count)
    for task in night.place.tasks():
        heard = "".join(night.place.heard(task))
        assert not ("from sender 1" in heard and "from sender 2" in heard)


async def test_a_refused_alert_that_is_replayed_is_refused_again(night, rig):
    await night.alert("", meta={"branch": "main", "sha": "a" * 40})
    await night.outcomes("blocked")
    await night.workers_gone()
    await rig.cli("events", "replay", rig.events()[0].event_id)
    assert await until(lambda: rig.events()[0].outcome, PATIENCE_S) == "blocked"


@pytest.mark.parametrize(("old", "new"), [("projects.api", "projects.shop"), ('"fix"', '"ask"')])
async def test_what_waits_follows_a_project_that_is_renamed_or_gets_another_mode(night, rig, chat, old, new):
    await only_place_taken(night)
    await chat.say("/use api")
    await chat.say("hello")
    await night.alert("")
    await night.states(t1="running", t2="queued", t3="queued")
    config = rig.home / "config.toml"
    config.write_text(config.read_text().replace(old, new))
    night.go.touch()
    await night.outcomes("answered", "answered", "answered")
    later = {(task["project"], task["mode"]) for name, task in night.place.tasks().items() if name != "t1"}
    assert later == {("shop", "fix") if "shop" in new else ("api", "ask")}


async def test_a_new_mode_does_not_turn_the_alerts_that_wait_into_a_storm(night, rig):
    await only_place_taken(night)
    for number in range(12):
        await night.alert(f"alert {number}", digest_key="ci")
        await rig.clock.advance(3)
        await until(lambda number=number: len(night.place.tasks()) == number + 2)
    await night.listed(mode="investigate")
    await until(lambda: [each["mode"] for each in night.place.tasks().values()].count("investigate") == 12)


async def test_once_a_project_works_in_copies_a_reply_to_an_old_task_does_not_run_in_the_checkout(night, chat):
    await night.listed(mode="ask")
    await chat.say("/use api")
    await chat.say("say: First")
    _, answer = await chat.shown(await night.told("First"))
    await night.listed(mode="investigate")
    await night.reply_to(answer, "run: touch written")
    await night.outcomes("answered", "answered")
    assert not (night.place.folder / "written").exists()


async def test_a_reply_to_a_task_whose_sender_chose_its_mode_continues_it(night, chat):
    await night.listed(mode="investigate")
    await night.alert("say: First", mode="fix")
    _, answer = await chat.shown(await night.told("First"))
    await night.reply_to(answer, "And then?")
    await night.heard("t1", 2)


async def test_the_threads_of_a_slack_channel_inherit_a_project_chosen_at_its_top(night, rig, slack, running):  # noqa: F811
    rig.write_access("slack", allowFrom=["U1"], groups={"C1": {"requireMention": False}})
    slack.say("U1", " /use api", "C1")
    await until(lambda: slack.sent("C1"))
    slack.say("U1", "hello", "C1")
    await night.outcomes("answered")


async def test_new_redirects_a_slack_thread_although_each_message_quotes_its_first(night, rig, slack, running):  # noqa: F811
    rig.write_access("slack", allowFrom=["U1"], groups={"C1": {"requireMention": False}})
    terminal = await rig.session("slack", name="mine")
    first = slack.say("U1", "first", "C1")
    terminal.see(await terminal.next_event())
    slack.say("U1", " /new api", "C1", thread_ts=first["ts"])
    slack.say("U1", "for the new task", "C1", thread_ts=first["ts"])
    assert "for the new task" in (await night.heard("t1"))[0]


async def test_alerts_that_wait_for_a_place_share_a_notice(night, rig, chat):
    await only_place_taken(night)
    for number in range(8):
        await night.alert(f"alert {number}", digest_key="ci")
        await rig.clock.advance(2)
    await rig.skip_until(lambda: chat.texts("1"))
    await settle(rig)
    assert [each[:8] for each in chat.texts("1")] == ["8 alerts"]


async def test_stop_withdraws_what_a_task_has_yet_to_begin(night, chat):
    await only_place_taken(night)
    await chat.say("/use api")
    await chat.say("Delete it")
    await chat.say("/stop Keep it")
    await night.told("had not begun")
    night.go.touch()
    await night.outcomes("answered", "cancelled", "answered")


async def test_stop_reaches_the_task_that_new_has_replaced(night, chat):
    await chat.say("/use api")
    await chat.say(night.wait)
    await night.heard("t1")
    await chat.say("/new")
    await night.told("t1 is still working")
    await chat.say("/stop")
    await night.outcomes("stopped")


async def test_a_message_from_just_before_new_stays_out_of_the_new_conversation(night, chat):
    for text in ("/use api", "OLD TOPIC", "/new", "new topic"):
        await chat.say(text)
    await night.outcomes("answered", "answered")
    assert "OLD TOPIC" not in "".join(night.place.heard("t2"))


async def test_now_does_not_claim_to_have_reached_a_worker_that_is_leaving(night, chat):
    await chat.say("/use api")
    await chat.say(night.wait)
    await night.heard("t1")
    for text in ("/model haiku", "use staging", "/now"):
        await chat.say(text)
    await night.told("cannot be sent yet")


async def test_a_task_stays_critical_while_its_critical_alert_waits(night):
    await night.listed(mode="ask")
    await only_place_taken(night)
    for sender, severity in (("2", "warning"), ("1", "info"), ("1", "critical"), ("1", "info")):
        await night.alert(f"run: echo {severity} >> {night.go}-order", sender, meta={"severity": severity})
        await night.rig.clock.advance(1)
        await settle(night.rig)
    night.go.touch()
    await night.outcomes(*["answered"] * 5)
    assert night.go.with_name("go-order").read_text().split()[0] != "warning"
