"""When an incident opens and ends, and what Claude hears of it."""

import asyncio
import json
import re

import pytest

from channelkit import Message, Part, Rejected, Report
from channelkit.testing import until
from tests.support.alerts import alert, firing, group, resolved, run


async def test_a_recovery_on_staging_leaves_prod_firing(on_call):
    await on_call.answered(firing(env="staging"))
    await on_call.post(firing(env="prod") | {"externalURL": "http://prod.example"})
    await on_call.post(resolved(env="staging"))
    await on_call.settle()
    [incident] = await on_call.listed()
    assert (incident["state"], incident["failing"]) == ("open", ["env=prod"])
    [card] = on_call.messages()
    assert ("env=prod" in card.text, "staging" in card.text, "esolved" in card.text) == (True, False, False)
    await on_call.post(resolved(env="prod") | {"externalURL": "http://another-member.example"})
    await on_call.settle()
    assert on_call.headings() == ["✅ DatabaseDown (critical)", "Recovered: DatabaseDown (critical)"]


@pytest.mark.parametrize(
    "other",
    [
        run(601, "success"),
        run(601, "success", run_attempt=2),
        run(603, "success", event="pull_request"),
        run(603, "success", head_branch="dev"),
        run(603, "success", workflow_id=8),
        run(603, "success", event="pull_request", head_repository={"full_name": "stranger/api"}),
        run(603, "skipped"),
        run(603, "cancelled"),
        run(603, None, status="in_progress"),
    ],
)
@pytest.mark.parametrize("only", ["all", "failures"])
async def test_only_a_newer_pass_of_the_same_thing_resolves_a_red_build(on_call, other, only):
    await on_call.start(only=only)
    await on_call.post(run(602, "failure"))
    await on_call.post(other)
    assert on_call.rig.status()["open_incidents"] == 1
    await on_call.post(run(604, "success", name="CI for another commit"))
    assert on_call.rig.status()["open_incidents"] == 0


@pytest.mark.parametrize("other", [run(601, "success"), run(603, "skipped")])
async def test_an_overview_does_not_let_such_a_run_stand_for_the_failure(on_call, other):
    on_call.rig.configure(hub={"alert_chars_per_turn": 0})
    await on_call.start()
    for body in (run(602, "failure"), other, *(run(n, "failure", head_branch=f"b{n}") for n in range(12))):
        await on_call.post(body)
    host = await on_call.session()
    [overview] = await on_call.rig.skip_until(lambda: host.events)
    assert "failure on main in acme/api, after 1 earlier" in overview.content
    assert "success" not in overview.content
    assert on_call.rig.events()[1].meta["still_failing"] == "true"


async def test_a_notice_about_such_a_run_says_that_it_ended_nothing(on_call):
    await on_call.start(notify="always")
    for body in (run(602, "failure"), run(601, "success")):
        await on_call.post(body)
    _, notice = await on_call.chat.shown("success on main")
    assert "still failing" in notice.text


async def test_each_new_run_reaches_claude_but_not_a_failure_that_is_already_fixed(on_call):
    await on_call.answered(run(601, "failure"))
    for body in (run(601, "failure", run_attempt=2), run(603, "success")):
        await on_call.post(body)
        await on_call.answer()
    await on_call.post(run(602, "failure"))
    await on_call.settle(2000)
    assert [each.meta["status"] for each in on_call.host.events] == ["failure", "failure", "success"]
    assert await on_call.states() == ["resolved"]


async def test_firing_again_with_the_same_start_opens_it_again_and_the_old_recovery_does_not_count(on_call):
    await on_call.start()
    assert [await on_call.post(each) for each in (firing(), resolved(), firing())] == ["accepted"] * 3
    assert await on_call.post(resolved()) == "duplicate"
    assert await on_call.states() == ["open"]
    await on_call.post(resolved(ended=9))
    assert await on_call.states() == ["resolved"]


async def test_a_late_recovery_of_an_earlier_failure_does_not_count(on_call):
    await on_call.start()
    for body in (firing(began=0), firing(began=5), resolved(began=0)):
        await on_call.post(body)
    assert await on_call.states() == ["open"]


async def test_a_reminder_without_the_part_that_recovered_is_a_repeat(on_call):
    await on_call.start()
    await on_call.post(group(alert(instance="a"), alert("resolved", instance="b")))
    first = on_call.routes.answer["event_id"]
    assert await on_call.post(firing(instance="a")) == "duplicate"
    assert [each.event_id for each in on_call.rig.events()] == [first] == [on_call.routes.answer["event_id"]]


async def test_a_group_of_several_names_is_one_incident_whichever_are_in_it(on_call):
    await on_call.start()
    mixed = {"groupKey": '{}:{cluster="eu"}', "groupLabels": {"cluster": "eu"}}
    for alerts in ([alert()], [alert(), alert(name="Slow")], [alert("resolved"), alert(name="Slow")]):
        await on_call.post(group(*alerts, **mixed))
    assert await on_call.states() == ["open"]
    await on_call.post(group(alert("resolved", "Slow"), **mixed))
    assert await on_call.states() == ["resolved"]


async def test_alerts_that_the_sender_left_out_keep_it_open(on_call):
    await on_call.start()
    await on_call.post(firing() | {"truncatedAlerts": 3})
    await on_call.post(resolved() | {"truncatedAlerts": 3, "status": "firing"})
    assert await on_call.states() == ["open"]
    await on_call.post(resolved(instance="b"))
    assert await on_call.states() == ["resolved"]


@pytest.mark.parametrize("keys", [{}, {"only": "failures"}, {"when": "status == 'firing'"}])
async def test_what_recovers_before_a_session_opens_reaches_nobody(on_call, keys):
    await on_call.start(**keys)
    await on_call.post(firing())
    assert await on_call.post(resolved()) == ("ignored" if keys else "accepted")
    host = await on_call.session()
    await on_call.settle(2000)
    assert (host.events, on_call.chat.sent, await on_call.states()) == ([], [], ["resolved"])
    assert "expired" not in (await on_call.rig.cli("status")).out + (await on_call.rig.cli("doctor")).out


async def test_a_filtered_failure_opens_nothing_but_keeps_an_open_incident_open(on_call):
    await on_call.start(when="length(alerts) == `1`")
    await on_call.post(group(alert(name="Other", n="1"), alert(name="Other", n="2")))
    await on_call.post(firing(instance="a"))
    assert await on_call.post(group(alert("resolved", instance="a"), alert(instance="b"))) == "ignored"
    assert [(each["title"], each["failing"]) for each in await on_call.listed()] == [("DatabaseDown", [])]
    assert len(on_call.rig.events()) == 1
    assert await on_call.post(firing(instance="b")) == "accepted", "once it passes the filter, it is news"
    assert "instance=b" in (await (await on_call.session()).next_event()).content


async def test_a_filtered_failure_reaches_nobody_through_an_open_incident(on_call):
    prod = {"env": "prod", "severity": "warning"}
    await on_call.answered(firing(**prod), when="commonLabels.env == 'prod'", escalate_to=["chat:2"])
    await on_call.command("/mute 1d")
    assert await on_call.post(firing(env="staging")) == "ignored"
    assert await on_call.post(group(alert(**prod), alert(env="staging"))) == "ignored"
    await on_call.settle(2000)
    assert [(each["state"], each["severity"]) for each in await on_call.listed()] == [("muted", "warning")]
    assert len(on_call.chat.sent) == 2
    assert "staging" not in str(on_call.chat.sent)
    await on_call.post(resolved(**prod))
    assert await on_call.states() == ["resolved"]


async def test_a_filtered_body_that_has_a_failure_does_not_resolve_a_stale_incident(rig, on_call):
    rig.configure(hub={"max_age_s": 600})
    await on_call.start(when="length(alerts) == `1`")
    await on_call.post(firing(instance="a"))
    await on_call.settle(700)
    await on_call.post(group(alert("resolved", instance="a"), alert(instance="b")))
    assert await on_call.states() == ["stale"]


async def test_a_filtered_recovery_counts_although_the_queue_is_full(rig, on_call):
    rig.configure(hub={"max_waiting": 1})
    await on_call.start(only="failures")
    await on_call.post(run(1, "failure"))
    assert await on_call.post(run(2, "success")) == "ignored"
    assert await on_call.states() == ["resolved"]


async def test_a_milder_alert_does_not_replace_a_critical_one_that_waits(on_call):
    await on_call.start()
    await on_call.post(firing(env="prod"))
    await on_call.post(firing(env="staging", severity="info"))
    event = await (await on_call.session()).next_event()
    assert event.meta["severity"] == "critical"
    assert "env=staging" in event.content


async def test_changing_severities_do_not_put_off_the_news_that_nobody_has_them(on_call):
    await on_call.start()
    for n in range(8):
        recovered = [alert("resolved", instance=str(n - 1))] if n % 2 else []
        await on_call.post(group(alert(instance=str(n), severity=("critical", "warning")[n % 2]), *recovered))
        await on_call.settle(20)
    assert len(on_call.messages()) == 1


@pytest.mark.parametrize(("state", "incidents"), [("open", ["open"]), ("dismissed", []), ("fixed", [])])
async def test_a_security_alert_wakes_someone_only_while_it_is_open(on_call, state, incidents):
    await on_call.start(escalate_to=["chat:2"])
    found = {"number": 1, "state": state, "dependency": {}, "security_advisory": {"severity": "low"}}
    await on_call.routes.post("github", {"action": state, "alert": found}, "dependabot_alert")
    assert await on_call.states() == incidents


async def test_a_relapse_reaches_claude_at_once_if_the_first_failure_never_did(on_call):
    await on_call.start()
    for body in (firing(), resolved(), firing(began=1)):
        await on_call.post(body)
    host = await on_call.session()
    assert "21:11:04" in (await host.next_event()).content


async def test_five_flaps_cost_one_turn_one_card_and_one_silent_message(on_call):
    await on_call.answered(firing())
    await on_call.post(resolved())
    for minute in range(2, 10, 2):
        for body in (firing(began=minute), resolved(began=minute)):
            await on_call.settle(60)
            await on_call.post(body)
    await on_call.settle(3600)
    assert len(on_call.host.events) == 1
    assert [(each.text[0], each.silent) for each in on_call.messages()] == [("✅", False), ("R", True)]
    assert [each["relapses"] for each in await on_call.listed("--all")] == [4]


async def test_a_failure_long_after_the_recovery_is_a_new_incident(on_call):
    await on_call.answered(firing())
    await on_call.post(resolved())
    await on_call.settle(901)
    await on_call.post(firing(began=20))
    await on_call.answer("Again.")
    assert await on_call.states() == ["resolved", "open"]
    assert [each[0] for each in on_call.headings()] == ["✅", "R", "🔴"]


async def test_repeats_can_be_delivered(on_call):
    await on_call.answered(firing(), repeats="deliver")
    for body in (firing(), resolved(), firing(began=2)):
        await on_call.post(body)
        await on_call.answer()
    assert [each.meta["event"] for each in on_call.host.events] == ["firing", "firing", "resolved", "firing"]


async def test_a_new_part_reaches_claude_once_the_flap_time_has_passed(on_call):
    on_call.rig.configure(hub={"flap_s": 300})
    await on_call.answered(firing(instance="a"))
    for name in "bcd":
        await on_call.post(firing(instance=name))
    await on_call.post(resolved(instance="d"))
    await on_call.restart()
    await on_call.settle(250)
    assert len(on_call.host.events) == 1
    await on_call.settle(60)
    later = await on_call.answer()
    assert "instance=c" in later.content.partition("[")[0]
    assert sorted(re.findall(r"instance=(.)", later.content.partition("Failing now")[2])) == ["a", "b", "c"]
    await on_call.settle(1000)
    assert len(on_call.host.events) == 2


async def test_a_new_part_that_recovers_meanwhile_never_reaches_claude(on_call):
    await on_call.answered(firing(instance="a"))
    await on_call.post(firing(instance="b"))
    await on_call.post(resolved(instance="b"))
    await on_call.settle(2000)
    assert len(on_call.host.events) == 1


async def test_a_rise_in_severity_reaches_claude_and_the_chat_at_once_and_only_once(on_call):
    await on_call.answered(firing(severity="warning"))
    await on_call.post(firing(severity="critical"))
    assert (await on_call.answer()).meta["severity"] == "critical"
    await on_call.post(resolved(severity="critical"))
    await on_call.post(firing(severity="critical", began=3))
    await on_call.settle(30)
    assert len(on_call.host.events) == 2
    assert on_call.headings() == ["🔴 DatabaseDown (critical)", "Now critical: DatabaseDown (critical)"]


async def test_600_alerts_of_4_causes_cost_4_turns_and_4_messages(on_call):
    await on_call.start()
    await on_call.session()
    for number in range(600):
        await on_call.post(firing(f"Cause{number % 4}", instance=f"web{number}"))
        if number < 4:
            await on_call.answer()
        if number % 50 == 49:
            await on_call.rig.clock.advance(48)
    await on_call.settle()
    assert (len(on_call.host.events), len(on_call.messages())) == (4, 4)
    await on_call.rig.skip_until(lambda: all("and 145 more" in each.text for each in on_call.messages()), 10)
    assert on_call.chat.edits < 200
    folded = on_call.rig.events()[300]
    assert "web300" in (await on_call.host.call("inbox", event_id=folded.event_id)).text
    assert "Nothing is waiting" in (await on_call.host.call("inbox")).text


async def test_a_stream_of_alerts_does_not_put_off_the_news_that_nobody_has_them(on_call):
    await on_call.start()
    for number in range(8):
        await on_call.post(firing(instance=f"web{number}"))
        await on_call.rig.clock.advance(20)
    await on_call.settle()
    [card] = on_call.messages()
    assert "It is waiting for Claude: no Claude Code session is listening" in card.text
    host = await on_call.session()
    assert "web7" in (await host.next_event()).content.partition("[")[0]


async def test_silence_makes_a_monitors_incident_stale_and_never_resolved(on_call):
    on_call.rig.configure(hub={"max_age_s": 600})
    await on_call.answered(firing())
    await on_call.post(run(1, "failure"))
    await on_call.answer()
    for _ in range(3):
        await on_call.settle(200)
        await on_call.post(firing())
    assert await on_call.states() == ["open", "open"]
    await on_call.settle(700)
    assert await on_call.states() == ["stale", "open"]
    assert "No longer reported: DatabaseDown (critical)" in on_call.headings()
    assert not any("esolved" in each.text or "Recovered" in each.text for each in on_call.messages())
    await on_call.post(resolved())
    await on_call.settle(15 * 86400)
    assert await on_call.states() == ["stale"]  # The first has been deleted, and the red build has grown too old.


async def test_a_part_that_falls_silent_keeps_the_incident_from_counting_as_resolved(on_call):
    on_call.rig.configure(hub={"max_age_s": 600})
    await on_call.start()
    await on_call.post(firing(env="prod"))
    for _ in range(4):
        await on_call.post(firing(env="staging"))
        await on_call.settle(200)
    await on_call.post(resolved(env="staging"))
    assert await on_call.states() == ["stale"]
    await on_call.post(resolved(env="prod"))
    assert await on_call.states() == ["resolved"]


async def test_plain_text_is_never_folded_and_is_an_incident_only_with_escalate_to(rig, on_call, webhook):
    rig.configure(webhook={"senders": {"me": {"escalate_to": ["chat:3"]}}})
    await on_call.start()
    host = await rig.session("webhook")
    for sender in ("ci", "ci", "me", "me"):
        await webhook.send("the disk is full", sender)
    assert [(await host.next_event()).content for _ in range(4)] == ["the disk is full"] * 4
    assert [(each["title"], each["source"]) for each in await on_call.listed()] == [("the disk is full", "me")] * 2


async def test_a_push_is_no_incident_even_with_escalate_to(on_call):
    await on_call.start(escalate_to=["chat:3"])
    await on_call.routes.post("github", {"ref": "refs/heads/main", "commits": [], "pusher": {"name": "ines"}}, "push")
    await on_call.post(run(1, "success"))
    assert (len(on_call.rig.events()), await on_call.states()) == (2, [])


async def test_a_senders_json_names_its_cause_and_no_other_sender_can_resolve_it(on_call, webhook):
    await on_call.start()
    body = {"title": "Backup failed", "severity": "P2", "cause": "backup", "status": "firing"}
    answers = [(await webhook.post(json.dumps(each)))[1]["status"] for each in (body, body, body | {"log": "more"})]
    assert answers == ["accepted", "duplicate", "accepted"]
    await webhook.post(json.dumps(body | {"status": "resolved"}), "me")
    assert [(each["title"], each["severity"]) for each in await on_call.listed()] == [("Backup failed", "P2")]
    await webhook.post(json.dumps(body | {"status": "resolved"}))
    assert await on_call.states() == ["resolved"]


async def test_a_bridges_cause_and_resolves_are_an_incident_too(rig, chat):
    host = await rig.session("chat")
    for text in ("disk at 91%", "disk at 91%", "disk at 97%"):
        await chat.core.receive(Message(text, "1", cause="disk", answer_in="chat:1"))
    await host.reply(await host.next_event(), "I am clearing the cache.")
    await rig.clock.advance(901)
    assert (await host.next_event()).content.startswith("disk at 97%")
    assert (await chat.core.receive(Message("fine", "1", cause="disk", resolves=True))).status == "handled"
    await chat.shown("Recovered: disk at 97%")
    assert len(host.events) == 2


async def test_a_failure_from_a_backlog_waits_a_moment_for_its_recovery(rig, chat):
    host = await rig.session("chat")
    long_ago = rig.clock.now() - 7200
    await chat.core.receive(Message("down", "1", cause="db", sent_at=long_ago))
    await chat.core.receive(Message("down too", "1", cause="web", sent_at=long_ago))
    await chat.core.receive(Message("up", "1", cause="db", resolves=True, sent_at=long_ago + 60))
    await rig.clock.advance(6)
    assert (await host.next_event()).content == "down too"


async def test_a_report_past_its_limits_is_refused_and_one_at_them_is_taken(rig, chat):
    parts = tuple(Part(True, f"host{n}\ud800", label="\ud800") for n in range(Report.MOST_PARTS + 1))
    for too_much in (Report(parts), Report((Part(True, order=(1,) * 9),))):
        with pytest.raises(Rejected, match="at most 5,000 parts"):
            await chat.core.receive(Message("down", "1", cause="db", report=too_much))
    await chat.core.receive(Message("down", "1", cause="db", report=Report(parts[1:]), notify="always"))
    await chat.shown("and 4,995 more")


async def test_a_storm_of_incidents_is_a_few_messages_from_start_to_end(rig, chat):
    def send(status):
        fields = {"digest_key": "ci", "answer_in": "chat:2", "meta": {"status": status}}
        return asyncio.gather(
            *(chat.core.receive(Message(f"job {n}", "1", cause=str(n), **fields)) for n in range(450))
        )

    rig.configure(hub={"alert_chars_per_turn": 0})
    await send("firing")
    host = await rig.session("chat", hooks=True, transcript=False)
    await rig.skip_until(lambda: host.events and "digest" in host.events[-1].meta)
    await host.call("inbox")
    await host.hook("Stop", last_assistant_message="The runner is down.")
    await until(lambda: all(each.outcome for each in rig.events()))
    await rig.skip_until(lambda: "Still failing after Claude's answer" in chat.sent[-1].text, 1000)
    await send("resolved")

    def told_of_recovery():
        counts = re.findall(r"^Recovered(?: \((\d+) incidents\))?:", "\n".join(chat.texts("2")), re.MULTILINE)
        return sum(int(count or 1) for count in counts)

    await rig.skip_until(lambda: told_of_recovery() == 450, 5)
    # A slow machine splits each piece of news into more messages. The pacing allows four in a row, and then pauses.
    assert len(chat.sent) <= 15 and not chat.open_cards()
    assert rig.status()["open_incidents"] == 0


async def test_the_list_of_events_does_not_call_a_folded_alert_expired(rig, on_call):
    await on_call.start()
    await on_call.post(firing())
    await on_call.post(resolved())
    lines = (await rig.cli("events", "list")).out.splitlines()
    assert [line.split()[1] for line in lines] == ["superseded", "folded"]


async def test_a_filtered_alert_changes_neither_the_label_nor_the_severity_of_a_failing_part(on_call):
    await on_call.start()
    filtered = Report((Part(True, "a", label="hidden", severity="critical"),))
    shown = Report((Part(True, "a", label="shown", severity="warning"),))
    await on_call.chat.core.receive(Message("down", "1", cause="db", report=shown))
    await on_call.chat.core.receive(Message("worse", "1", cause="db", report=filtered, resolves=True))
    assert [(each["failing"], each["severity"]) for each in await on_call.listed()] == [(["shown"], "warning")]


async def test_filtered_good_news_resolves_an_incident_that_was_no_longer_reported(rig, on_call):
    rig.configure(hub={"max_age_s": 600})
    await on_call.start(only="failures")
    await on_call.post(firing())
    await on_call.settle(700)
    assert await on_call.states() == ["stale"]
    await on_call.post(resolved())
    assert await on_call.states() == ["resolved"]


async def test_old_news_of_one_part_does_not_keep_another_parts_news_from_counting(on_call):
    await on_call.start()
    for parts in [(Part(True, "a", order=(2,)),), (Part(False, "a", order=(1,)), Part(True, "b", label="b"))]:
        await on_call.chat.core.receive(Message(f"down {len(parts)}", "1", cause="db", report=Report(parts)))
    assert [each["failing"] for each in await on_call.listed()] == [["b", "and 1 more"]]


async def test_claude_hears_at_once_of_a_new_part_when_flap_s_has_passed(on_call):
    await on_call.answered(firing(instance="a"))
    await on_call.settle(1000)
    await on_call.post(firing(instance="b"))
    assert on_call.rig.events()[-1].outcome is None
    assert "instance=b" in (await on_call.host.next_event()).content
