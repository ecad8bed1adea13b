"""What a person sees of an incident."""

from dataclasses import replace

import pytest

from channelkit import Limits, Rejected, Retry
from channelkit.testing import until
from tests.support.alerts import alert, firing, group, resolved, run
from tests.support.projects import session_in
from tests.support.steps import open_dialog


async def test_the_card_comes_with_the_answer_and_gives_local_times(on_call, zone):
    zone("Asia/Kolkata")
    await on_call.answered(firing(instance="db1"))
    [card] = on_call.messages()
    assert card.text.splitlines() == [
        "🔴 DatabaseDown (critical)",
        "Failing since Mon 2 Mar 02:40 IST. Incident i1, from alertmanager.",
        "• instance=db1",
        "No connections are accepted",
        "https://prometheus.example/graph",
        "",
        "Claude:",
        "I restarted it.",
    ]
    assert ([each.label for each in card.buttons], card.silent) == (["Acknowledge", "Mute 1 h"], False)


async def test_with_notify_always_it_comes_at_once_and_the_answer_is_edited_in(on_call):
    await on_call.start(notify="always")
    await on_call.post(firing())
    await on_call.chat.shown("It is waiting for Claude: no Claude Code session is listening")
    await on_call.session()
    await on_call.answer()
    [card] = on_call.messages()
    assert card.text.endswith("graph\n\nClaude:\nI restarted it.")


async def test_with_notify_never_the_chat_gets_only_the_answer(on_call):
    await on_call.answered(firing(), notify="never")
    await on_call.settle(2000)
    await on_call.post(resolved())
    await on_call.settle()
    assert on_call.chat.texts() == ["Re: Firing: DatabaseDown (critical)\nI restarted it."]


async def test_with_no_reply_to_the_approvers_get_the_card_only_if_claude_does_not_get_the_alert(on_call):
    await on_call.start(reply_to=None)
    await on_call.post(firing())
    await on_call.settle(61)
    await on_call.session()
    await on_call.answer("Words for the sender alone.")
    await on_call.post(firing("Slow"))
    await on_call.answer()
    await on_call.settle(2000)
    assert [(each.chat, each.text[0]) for each in on_call.chat.sent] == [("1", "🔴"), ("3", "🔴")]
    assert all(each.text.endswith("Its answer is not shown in this chat.") for each in on_call.chat.sent)


async def test_a_removed_approver_reads_no_more_edits(rig, on_call):
    await on_call.start(reply_to=None, notify="always")
    await on_call.post(firing(instance="a"))
    await on_call.settle()
    rig.configure(bridges={"chat": {"approvers": ["1"]}})
    await on_call.post(firing(instance="b"))
    await on_call.settle()
    assert ["instance=b" in on_call.messages(each)[0].text for each in "13"] == [True, False]


async def test_the_chat_hears_once_that_a_fix_has_not_worked_and_then_that_it_has(on_call):
    await on_call.answered(firing())
    await on_call.settle(880)
    assert len(on_call.messages()) == 1
    await on_call.settle(5000)
    await on_call.post(resolved())
    await on_call.settle()
    assert [(each.text.partition(":")[0], each.silent) for each in on_call.messages()[1:]] == [
        ("Still failing after Claude's answer", False),
        ("Recovered", True),
    ]
    assert not on_call.chat.open_cards()


@pytest.mark.parametrize("pause_s", [5, 2000])
async def test_recovered_is_never_the_last_word_about_what_is_failing(on_call, pause_s):
    on_call.rig.configure(hub={"flap_s": 1500})
    await on_call.start(reply_to=None)
    await on_call.post(firing())
    await on_call.settle(61)
    await on_call.session()
    await on_call.answer()
    await on_call.post(resolved())
    await on_call.settle(pause_s)
    await on_call.post(firing(began=40))
    if pause_s > 900:
        await on_call.answer()
    await on_call.settle(890)
    assert on_call.headings()[-1].startswith("Recovered")
    await on_call.settle(20)
    assert on_call.headings()[-1] == "It came back, and is still failing: DatabaseDown (critical)"


async def test_an_answer_that_comes_after_the_recovery_brings_one_card_that_says_so(on_call):
    await on_call.start()
    host = await on_call.session()
    await on_call.post(firing())
    await host.next_event()
    await host.call("inbox")
    await on_call.post(resolved())
    await host.hook("Stop", last_assistant_message="It was a blip.")
    await on_call.chat.shown("It was a blip.")
    await on_call.settle(2000)
    assert on_call.headings() == ["✅ DatabaseDown (critical)"]


async def test_several_replies_share_the_card_and_claude_can_edit_only_its_own_words(on_call):
    await on_call.start()
    host = await on_call.session()
    await on_call.post(firing())
    event = await host.next_event()
    assert (await host.reply(event, "Looking.")).text == "sent (id: m0)"
    await host.reply(event, "It was the **disk**.")
    assert not (await host.call("edit_message", chat_id="chat:1", message_id="m0", text="It was DNS.")).is_error
    [card] = on_call.messages()
    assert card.text.startswith("🔴 DatabaseDown") and card.text.endswith("Claude:\nLooking.\n\nIt was DNS.")
    assert on_call.rig.events()[0].replies == ("Looking.", "It was DNS.")
    assert "too long" in (await host.call("edit_message", chat_id="chat:1", message_id="m0", text="x" * 1900)).text


@pytest.mark.parametrize("arguments", [{"text": "word " * 380}, {"text": "Roll back?", "choices": ["Yes", "No"]}])
async def test_an_answer_that_does_not_suit_a_card_comes_whole_beside_a_silent_one(on_call, arguments):
    await on_call.start()
    host = await on_call.session()
    await on_call.post(firing())
    await host.reply(await host.next_event(), **arguments)
    await host.hook("Stop")
    await on_call.settle()
    answer, card = on_call.messages()
    assert (arguments["text"].strip() in answer.text, answer.silent, card.silent) == (True, False, True)
    assert card.text.endswith("Claude's answer is in another message.")
    await on_call.settle(900)
    assert on_call.headings()[-1].startswith("Still failing")


async def test_one_answer_to_two_incidents_rings_once_and_each_gets_its_card(on_call):
    await on_call.start()
    await on_call.post(firing("Slow", severity="warning"))
    await on_call.post(firing())
    await on_call.session()
    await on_call.host.next_event()
    await on_call.answer("Both come from the disk.")
    assert [(each.text[2:6], "the disk" in each.text, each.silent) for each in on_call.messages()] == [
        ("Data", True, False),
        ("Slow", False, True),
    ]


async def test_an_answer_is_not_lost_if_its_card_has_been_deleted(on_call, monkeypatch):
    await on_call.start(notify="always")
    await on_call.post(firing())
    await on_call.settle()

    async def edit(message_id, message):
        raise Rejected("the message to edit was not found")

    host = await on_call.session(busy=True)
    event = await host.next_event()
    monkeypatch.setattr(on_call.chat, "edit", edit)
    await host.reply(event, "I restarted it.")
    await on_call.chat.shown("I restarted it.")


async def test_a_failure_after_claude_has_answered_rings_if_claude_cannot_take_it(on_call):
    await on_call.answered(run(1, "failure"))
    await on_call.host.close()
    await on_call.post(run(2, "failure"))
    await on_call.settle(130)
    assert on_call.headings()[1].startswith("1 alert waiting for Claude")
    assert "Claude, about an earlier alert:" in on_call.messages()[0].text


async def test_a_reply_to_the_card_goes_to_the_session_that_had_the_alert(rig, on_call):
    await on_call.start(session="ops")
    other = await rig.session("chat", name="other")
    await on_call.session(name="ops")
    await on_call.post(firing())
    first = await on_call.answer()
    await on_call.chat.say("why?", reply_to="m0")
    assert (await on_call.host.next_event()).meta["reply_to_event_id"] == first.event_id
    assert (other.events, on_call.headings()[0]) == ([], "[ops] 🔴 DatabaseDown (critical)")


async def test_a_card_shows_no_credential_and_no_more_than_a_template_does(on_call):
    await on_call.routes.start(
        alertmanager={"reply_to": "chat:1", "notify": "always"},
        grafana={"reply_to": "chat:2", "notify": "always", "template": "Something is wrong\nAsk the team"},
    )
    leaky = alert(dsn="postgres://app:hunter2-hunter2@db/app", note="a\u202eb\n✅ Resolved")
    leaky["annotations"]["summary"] = "cannot reach postgres://app:hunter2-hunter2@db/app"
    for route in ("alertmanager", "grafana"):
        await on_call.routes.post(route, group(leaky))
    await on_call.settle()
    [card], [templated] = on_call.messages("1"), on_call.messages("2")
    assert "db/app" in card.text and "<U+202E>" in card.text
    assert "hunter2" not in card.text + str(await on_call.listed()) and "\n✅" not in card.text
    assert "Ask the team" in templated.text and "db/app" not in templated.text and "graph" not in templated.text


async def test_a_card_that_outgrows_its_message_keeps_the_answer(on_call):
    on_call.chat.limits = Limits(text=1000, buttons=5)
    await on_call.answered(firing())
    await on_call.post(group(*(alert(instance=f"{n}" + "x" * 190, zone="y" * 190) for n in range(9))))
    await on_call.settle()
    assert on_call.messages()[0].text.endswith("I restarted it.")


async def test_a_prompt_says_when_its_incident_has_resolved_and_stops_if_it_relapses(on_call):
    await on_call.start()
    host = await on_call.session()
    await on_call.post(firing())
    await host.next_event()
    call, request_id = await open_dialog(host, "systemctl restart postgres")
    before = await on_call.chat.card(request_id)
    await on_call.post(resolved())
    _, noted = await on_call.chat.shown("“DatabaseDown” has since resolved")
    assert (noted.buttons, noted.prompt.note in noted.text) == (before.buttons, True)
    await on_call.post(firing(began=2))
    await until(lambda: replace(on_call.messages()[0], key=before.key) == before)
    await on_call.post(resolved(began=2))
    await on_call.chat.shown("has since resolved")
    await on_call.chat.tap(before.buttons[0])
    assert (await call)["hookSpecificOutput"]["decision"]["behavior"] == "allow"


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("x " * 65 + "cannot reach postgres://app:Zq8hunter2Wv7hunter3Kp@db/app", "hunter3Kp"),
        ("x " * 69 + "token ghp_" + "A1b2C3d4E5" * 3 + "F6g7H8", "F6g7H8"),
        ("-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcw\n-----END PRIVATE KEY-----", "MIIEvQ"),
    ],
    ids=["address", "token", "key"],
)
async def test_a_credential_that_runs_past_the_title_is_masked(rig, on_call, webhook, text, secret):
    rig.configure(webhook={"senders": {"ci": {"escalate_to": ["chat:2"], "reply_to": "chat:1", "notify": "always"}}})
    await on_call.start()
    await webhook.send(text)
    await on_call.settle(5)
    [card] = on_call.chat.texts()
    assert "Incident i1" in card
    assert secret not in card


async def test_a_run_of_answers_does_not_leave_recovered_as_the_last_word(on_call):
    await on_call.answered(run(1, "failure"), only="failures")
    await on_call.post(run(2, "success"))
    await on_call.settle(60)
    for number in (3, 4):
        await on_call.post(run(number, "failure"))
        await on_call.answer()
        await on_call.settle(600)
    assert any(each.startswith("Recovered") for each in on_call.headings())
    assert on_call.headings()[-1].startswith("It came back, and is still failing")


async def test_replies_about_a_run_stay_together_and_are_not_taken_for_a_later_runs(on_call):
    await on_call.start()
    await on_call.post(run(1, "failure"))
    host = await on_call.session()
    first_run = await host.next_event()
    await host.reply(first_run, "It is flaky.")
    await on_call.post(run(2, "failure"))
    await host.reply(first_run, "Ignore it.")
    await on_call.chat.shown("Claude, about an earlier alert:\nIt is flaky.\n\nIgnore it.")


async def test_an_answer_that_the_chat_has_not_had_is_not_replaced(on_call):
    await on_call.start()
    host = await on_call.session()
    on_call.chat.failures = [Retry("down", after_s=600)]
    for number, text in ((1, "I reverted the migration."), (2, "The same as before.")):
        await on_call.post(run(number, "failure"))
        await host.next_event()
        await host.call("inbox")
        await host.hook("Stop", last_assistant_message=text)
        await until(lambda number=number: sum(each.state == "answered" for each in on_call.rig.events()) == number)
    await on_call.rig.clock.advance(700)
    await on_call.chat.shown("The same as before.")
    await on_call.chat.shown("I reverted the migration.")


@pytest.mark.parametrize("filler", ["a ", "a,"], ids=["words", "one word"])
@pytest.mark.parametrize(
    "credential", ["postgres://app:Zq8hunter2Wv7hunter3Kp@db/app", "PGPASSWORD='Zq8 Wv7 Kp3 Xw4 Tz8 Vc3'"]
)
async def test_a_notice_shows_no_half_of_a_credential_at_the_end_of_a_title(rig, on_call, webhook, filler, credential):
    rig.configure(webhook={"senders": {"ci": {"reply_to": "chat:1"}}})
    await on_call.start()
    for first in ("a", "b"):
        await webhook.send(first + filler * 65 + credential)
    await on_call.settle(100)
    _, notice = await on_call.chat.shown("2 alerts")
    assert filler * 64 in notice.text
    assert "Zq8" not in notice.text


@pytest.mark.parametrize("length", range(155, 200, 15))
async def test_a_card_shows_no_half_of_a_credential_from_a_field_that_its_provider_has_cut(on_call, length):
    await on_call.start(notify="always")
    leaky = alert()
    leaky["annotations"]["summary"] = (
        f"{'w' * (length - 10)} postgres://app:Zq8hunter2Wv7hunter3KpXw4Tz8Vc3Hd9Yp6Jf@db/app"
    )
    await on_call.post(group(leaky))
    await on_call.settle()
    [card] = on_call.chat.texts()
    assert "wwww" in card and "Zq8" not in card


async def test_a_card_does_not_split_a_long_first_line_between_its_heading_and_its_text(rig, on_call, webhook):
    rig.configure(webhook={"senders": {"ci": {"escalate_to": ["chat:2"], "reply_to": "chat:1", "notify": "always"}}})
    await on_call.start()
    line = " ".join(["the disk is full"] * 12)
    await webhook.send(line)
    await on_call.settle(5)
    [card] = on_call.chat.texts()
    assert line in card.splitlines()


@pytest.mark.parametrize("author_has_ended", [False, True])
async def test_a_reply_to_a_card_goes_to_the_session_whose_answer_it_shows(rig, on_call, author_has_ended):
    card = await on_call.answered(run(1, "failure"))
    author = on_call.host
    (rig.project.parent / "api/.git").mkdir(parents=True)
    (rig.project.parent / "api/.git/config").write_text('[remote "origin"]\nurl = https://github.com/acme/api\n')
    other = await session_in(rig, "api", "webhook", "chat")
    await on_call.post(run(2, "failure"))
    await other.next_event()
    if author_has_ended:
        await author.close()
    await on_call.settle(5)
    await on_call.chat.say("yes do it", reply_to=card)
    if author_has_ended:
        author = await on_call.session()
    assert (await author.next_event()).content == "yes do it"
    assert len(other.events) == 1


async def test_a_reply_to_a_card_skips_a_session_that_was_open_before_its_author(rig, on_call):
    await on_call.start()
    await on_call.post(firing())
    other = await rig.session("chat")
    author = await on_call.session()
    await on_call.answer("Shall I restart it?")
    card, _ = await on_call.chat.shown("Shall I restart it?")
    await author.close()
    await on_call.chat.say("yes do it", reply_to=card)
    await rig.skip_until(lambda: "only the next session in its folder" in on_call.chat.sent[-1].text)
    assert not other.events


async def test_a_card_has_no_half_of_a_long_token_or_of_a_signed_link(on_call):
    await on_call.start(notify="always")
    filler = "q7Rk2Lm9Xw4TzB8nVc3H" * 60
    leaky = alert() | {"generatorURL": f"https://logs.example/1.txt?X-Amz-Security-Token={filler}"}
    leaky["annotations"]["summary"] = (
        f"refused eyJhbGciOiJIUzI1NiJ9.eyJ{filler}.Yp6Jf1Gs5Ua0EiKoq7Rk2Lm9Xw4TzB8nVc3HYp6Jf1G"
    )
    await on_call.post(group(leaky))
    await on_call.settle()
    [card] = on_call.chat.texts()
    assert "refused" in card and "q7Rk" not in card and "logs.example" not in card


@pytest.mark.parametrize("case", ["a red build", "acknowledged"])
async def test_a_reminder_that_is_no_news_makes_no_sound(on_call, case):
    await on_call.answered(run(1, "failure") if case == "a red build" else firing())
    if case == "acknowledged":
        await on_call.command("/ack")
    await on_call.rig.skip_until(lambda: "Still failing after" in on_call.headings()[-1], 100)
    assert on_call.messages()[-1].silent


async def test_a_long_flap_recovers_once_although_claude_answers_again_on_the_card(on_call):
    await on_call.answered(firing())
    await on_call.post(resolved())
    await on_call.settle(600)
    await on_call.post(firing(began=10))
    await on_call.settle(305)
    await on_call.answer("I restarted it again.")
    await on_call.post(resolved(began=10))
    await on_call.settle(5)
    assert [each.partition(":")[0] for each in on_call.headings()[1:]] == ["Recovered"]
    assert "after failing 2 times" in on_call.messages()[0].text


async def test_a_count_of_hosts_that_keeps_growing_is_edited_about_once_a_minute(on_call):
    hosts = [alert(instance=f"db{number}") for number in range(30)]
    await on_call.answered(group(*hosts[:6]))
    shown = set()
    for count in range(7, 31):
        await on_call.post(group(*hosts[:count]))
        await on_call.settle(5)
        shown.add(on_call.messages()[0].text)
    await on_call.rig.skip_until(lambda: "and 25 more" in on_call.messages()[0].text, 10)
    assert len(shown) < 10


async def test_the_reminder_makes_a_sound_once_a_build_has_failed_again(on_call):
    await on_call.answered(run(1, "failure"))
    await on_call.post(run(2, "failure"))
    await on_call.answer("My fix did not work.")
    await on_call.rig.skip_until(lambda: "Still failing after" in on_call.headings()[-1], 100)
    assert not on_call.messages()[-1].silent
