"""The summary, and the schedules that send it or ask Claude something."""

import json
from datetime import datetime, timedelta

import pytest

from channelkit import Message, Misconfigured
from channelkit.config.config_file import Config
from channelkit.config.schedule_settings import next_run
from channelkit.testing import FakeChat
from tests.support.alerts import firing, resolved


async def test_the_summary_sorts_the_night(rig, on_call):
    await on_call.answered(firing("Fixed"))
    await on_call.post(resolved("Fixed"))
    for name in ("Broken", "Known"):
        await on_call.post(firing(name))
        await on_call.answer()
    await on_call.command("/ack i3")
    await on_call.chat.say("my private words")
    await on_call.host.next_event()
    await on_call.host.hook("StopFailure", error="rate_limit")
    on_call.host.ask_permission("deploy --private-flag")
    await on_call.routes.post("grafana", firing("Blip"))
    await on_call.host.next_event()
    await on_call.routes.post("grafana", resolved("Blip"))
    store = rig._hub._parts.store
    await store.commit(lambda: store.costs.add(store.next_seq(), "api", 0.42))
    await on_call.settle()

    text = await on_call.command("/summary")
    assert [line.partition(":")[0] for line in text.splitlines()[2:] if line] == [
        *("Needs you", "• i2 Broken (critical)", "• 1 prompt waiting for an answer. An approver can send /pending."),
        "• A message on chat",
        *("Still failing, and acknowledged or muted", "• i3 Known (critical)"),
        *("Recovered after Claude looked into it", "• i1 Fixed (critical)"),
        *("Recovered by itself", "• i4 Blip (critical)"),
        "Claude answered 3 events. Workers cost $0.42.",
    ]
    assert "private" not in text
    again = await on_call.command("/summary")
    assert "Broken" in again and "Fixed" not in again and "$0.00" in again
    assert "Fixed" in await on_call.command("/summary", "3")

    await rig.stop()
    assert "i4 Blip" in (await rig.cli("summary")).out
    fields = json.loads((await rig.cli("summary", "--json")).out)
    assert [[each["title"] for each in fields[key]] for key in ("open", "answered", "recovered")] == [
        ["Broken"],
        ["Fixed"],
        ["Blip"],
    ]
    assert (fields["cost_usd"], fields["unhandled"][0]["outcome"]) == (0.42, "failed")
    assert json.loads((await rig.cli("summary", "--json", "--since", "2099-01-01")).out)["answered"] == []
    assert [line.split()[:3] for line in (await rig.cli("incidents")).out.splitlines()] == [
        ["i2", "open", "Broken"],
        ["i3", "acknowledged", "Known"],
    ]


async def test_both_commands_work_before_anything_is_stored(rig):
    assert (await rig.cli("incidents")).out == "No incident is open.\n"
    assert (await rig.cli("incidents", "--json")).out == "[]\n"
    assert "Nothing needs you." in (await rig.cli("summary")).out
    assert "2026-03-01" in (await rig.cli("summary", "--since", "yesterday")).err


def in_two_hours(rig):
    moment = datetime.fromtimestamp(rig.clock.now()).astimezone() + timedelta(hours=2)
    return f"{moment.minute} {moment.hour} * * *"


async def test_a_summary_needs_no_session_and_starts_its_chats_bridge(rig):
    rig.add(chat := FakeChat())
    rig.write_access("chat", allowFrom=["1"])
    rig.configure(schedules={"morning": {"cron": in_two_hours(rig), "reply_to": "chat:1", "summary": True}})
    await rig.start()
    await rig.clock.advance(7000)
    assert chat.sent == []
    await rig.clock.advance(300)
    await chat.shown("Nothing needs you.")
    assert rig.events() == []


@pytest.mark.parametrize("missed_by", ["sleep", "no hub"])
async def test_missed_runs_happen_once_and_a_restart_repeats_none(rig, chat, missed_by):
    rig.configure(schedules={"morning": {"cron": in_two_hours(rig), "summary": True}})
    await rig.clock.advance(5)
    if missed_by == "no hub":
        await rig.stop()
    rig.clock.suspend(3 * 86400)
    for _ in range(2):
        await rig.start("chat")
        await rig.clock.advance(100)
        await rig.stop()
    assert [each[:13] for each in chat.texts()] == ["Summary since"]


async def test_a_question_goes_to_claude_with_the_summary_and_only_the_newest_waits(rig, chat):
    await chat.core.receive(Message("disk full", "1", cause="disk", notify="never", session="elsewhere"))
    question = "Which of these should I look at first?"
    keys = {"cron": "0 * * * *", "reply_to": "chat:2", "summary": True, "text": question, "session": "ops"}
    rig.configure(schedules={"hourly": keys})
    await rig.skip_until(lambda: len(rig.events()) == 3, 1200)
    other, host = await rig.session("chat"), await rig.session("chat", name="ops")
    event = await host.next_event()
    assert (event.meta["instruction"], event.meta["schedule"], "i1 disk full" in event.content) == (
        question,
        "hourly",
        True,
    )
    await host.reply(event, "The disk.")
    await chat.shown(f"Re: {question}\nThe disk.", "2")
    assert ([each.outcome for each in rig.events()[1:3]], other.events) == (["superseded", "answered"], [])


def runs(cron, start, count):
    moment = datetime.fromisoformat(start).timestamp()
    for _ in range(count):
        moment = next_run(cron, moment)
        yield datetime.fromtimestamp(moment).astimezone().strftime("%d %H:%M %Z")


@pytest.mark.parametrize("name", ["Europe/Berlin", "CET-1CEST,M3.5.0,M10.5.0/3"])
def test_a_change_to_or_from_summer_time(zone, name):
    zone(name)
    assert list(runs("0 7 * * *", "2027-03-27T00:00Z", 2)) == ["27 07:00 CET", "28 07:00 CEST"]
    assert list(runs("30 2 * * *", "2027-03-27T00:00Z", 3)) == ["27 02:30 CET", "28 03:00 CEST", "29 02:30 CEST"]
    assert list(runs("30 2 * * *", "2027-10-30T12:00Z", 2)) == ["31 02:30 CEST", "01 02:30 CET"]
    assert list(runs("30 2 * * *", "2027-10-31T01:10Z", 1)) == ["01 02:30 CET"]
    assert list(runs("0 * * * *", "2027-10-30T23:30Z", 3)) == ["31 02:00 CEST", "31 02:00 CET", "31 03:00 CET"]


async def test_a_hub_keeps_to_the_local_hour_across_a_change_to_summer_time(rig, chat, zone):
    zone("Europe/Berlin")
    year = datetime.fromtimestamp(rig.clock.now()).astimezone().year + 1
    sunday = max(day for day in range(25, 32) if datetime.fromisoformat(f"{year}-03-{day}").weekday() == 6)
    rig.clock.suspend(datetime.fromisoformat(f"{year}-03-{sunday - 1}T05:00Z").timestamp() - rig.clock.now())
    rig.configure(schedules={"morning": {"cron": "0 7 * * *", "text": "Good morning"}})
    for wait_s in (3300, 600, 22 * 3600, 3000, 600):
        await rig.clock.advance(wait_s)
    assert [each.ts[8:15] for each in rig.events()] == [f"{sunday - 1}T06:0", f"{sunday}T05:0"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('cron = "0 25 * * *"\nsummary = true', "schedules.morning.cron: bad hour in '0 25 * * *'"),
        ('cron = "0 7 31 2 *"\nsummary = true', "bad day-of-month"),
        ('cron = "0 7 * * mon-fry"\nsummary = true', "bad day-of-week"),
        ('cron = "@daily"\nsummary = true', "it needs 5 fields, and has 1"),
        ('cron = "* * * * * *"\nsummary = true', "it needs 5 fields, and has 6"),
        ('cron = "0 7 * * *"', "it would do nothing"),
        ('cron = "0 7 * * *"\nsumary = true', "did you mean 'summary'?"),
        ('cron = "0 7 * * *"\nsummary = true\nreply_to = "111"', "<bridge>:<chat>"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(table, cause):
    with pytest.raises(Misconfigured) as refusal:
        Config(f"[schedules.morning]\n{table}")
    assert cause in str(refusal.value)


async def test_doctor_says_when_each_runs_and_checks_its_chat(rig):
    rig.configure(schedules={"morning": {"cron": "0 7 * * *", "summary": True, "reply_to": "fakechat:webb"}})
    report = (await rig.cli("doctor")).out
    assert "morning next runs on" in report and "07:00" in report
    assert "morning has the reply_to fakechat:webb, which cannot be told" in report


async def test_a_scheduled_summary_quotes_a_sender_only_to_an_approver(rig, on_call, webhook):
    chats = {"approver": "chat:1", "group": "chat:room"}
    schedules = {name: {"cron": "*/10 * * * *", "summary": True, "reply_to": chat} for name, chat in chats.items()}
    rig.configure(hub={"max_age_s": 60}, schedules=schedules)
    await on_call.start()
    await webhook.send("Draft my resignation", "me")
    for _ in range(14):
        await on_call.settle(100)
    await on_call.chat.shown("• Draft my resignation: expired")
    await on_call.chat.shown("• A message on webhook: expired", "room")
    assert "resignation" not in str(on_call.chat.texts("room"))
