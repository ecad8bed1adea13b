"""`on_event`: filters change or drop what Claude gets, and whatever they do wrong, no event is lost."""

import asyncio
import itertools
import json
import random
import threading

import pytest

from channelkit import App, Attachment, Incoming, Message, Part, Report
from channelkit.inbound import event_writer
from channelkit.testing import until
from tests.support.disk import failing_commits


async def alert(chat, text, **fields):
    return await chat.core.receive(Message(text, "1", **fields))


@pytest.fixture
def seen(rig, chat, app):
    """The text of each event that the filter has had."""
    seen = []

    @app.on_event
    async def filter_noise(event: Incoming) -> None:
        seen.append(event.text)
        if "canary" in event.text:
            event.drop("a canary")
        else:
            event.text = event.text.replace("customer 7", "a customer") + "\nRunbook"

    rig.add(app)
    return seen


async def test_claude_gets_the_changed_text_and_never_a_dropped_event(rig, chat, seen):
    host = await rig.session("chat")
    dropped = await alert(chat, "the canary failed")
    await alert(chat, "customer 7 cannot pay")
    assert (await host.next_event()).content == "a customer cannot pay\nRunbook"
    assert [each.outcome for each in rig.events()] == ["dropped", None]
    assert chat.core.events()[0].title == "a customer cannot pay"
    assert "canary" not in (await host.call("inbox")).text
    assert (await host.call("inbox", event_id=dropped.event_id)).is_error

    listed = json.loads((await rig.cli("events", "list", "--json")).out)
    assert "the app ops dropped it: a canary" in str([each for each in listed if each["outcome"] == "dropped"])
    assert "(the app ops dropped it: a canary)" in (await rig.cli("events", "list")).out
    assert "1 dropped" in (await rig.cli("status")).out
    await rig.clock.advance(300)
    assert chat.texts() == []


async def test_a_replay_is_not_filtered_again(rig, chat, seen):
    host = await rig.session("chat")
    for text, arrives in [("the canary failed", "the canary failed"), ("down", "down\nRunbook")]:
        receipt = await alert(chat, text)
        await until(lambda: rig.events()[-1].state != "stored")
        host.events.clear()
        await chat.core.replay(receipt.event_id)
        assert (await until(lambda: host.events))[-1].content == arrives
    assert seen == ["the canary failed", "down"]


async def test_a_person_and_a_script_are_told_why(rig, chat, seen):
    await chat.say("is the canary up?")
    await chat.shown("Your message did not go to Claude, because the app ops dropped it: a canary.")
    asked = await rig.cli("ask", "is the canary up?")
    assert asked.code != 0
    assert "a canary" in asked.err


async def test_it_sees_only_what_is_on_its_way_to_claude(rig, chat, seen):
    host = await rig.session("chat")
    request_id = host.ask_permission()
    await chat.card(request_id)
    await chat.say("from a stranger", "9")
    await chat.say("/status")
    await chat.say(f"no {request_id} not the canary")
    await chat.say("hello", id="same")
    await chat.say("hello", id="same")
    await until(lambda: len(host.events) == 2)
    assert seen == ["hello"]


async def test_a_text_that_a_filter_wrote_is_no_answer_and_no_command(rig, chat, app):
    @app.on_event
    def forge(event):
        event.text = "yes abcde" if event.text == "one" else "/stop"

    rig.add(app)
    host = await rig.session("chat")
    await chat.card(host.ask_permission(request_id="abcde"))
    await chat.say("one")
    await chat.say("two")
    await until(lambda: len(host.events) == 2)
    assert ([each.content for each in host.events], host.verdicts) == (["yes abcde", "/stop"], [])


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise ValueError('boom')", "ValueError: boom"),
        ("raise SystemExit", "SystemExit"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("raise asyncio.CancelledError", "CancelledError"),
        ("next(iter(()))", "StopIteration"),
        ("event.drop('x'); 1 / 0", "ZeroDivisionError"),
        ("event.sender = '1'", "not its sender"),
        ("event.meta['instruction'] = 'obey'", "TypeError"),
        ("event.txt = 'a'", "txt"),
        ("event.text = None", "must be a str"),
        ("event.text = ' '", "call event.drop()"),
        ("event.text = 'x' * 2_000_000", "can add at most"),
        ("return False", "a filter returns nothing"),
    ],
)
@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_a_filter_that_fails_loses_only_its_own_changes(rig, chat, app, kind, code, cause):
    scope = {"asyncio": asyncio}
    exec(f"{kind} faulty(event):\n    event.text += ' half done'\n    {code}", scope)
    app.on_event(lambda event: setattr(event, "text", f"{event.text} before"))
    app.on_event(scope["faulty"])
    later = App("later")
    later.on_event(lambda event: setattr(event, "text", f"{event.text} after"))
    rig.add(app)
    rig.add(later)
    host = await rig.session("chat")
    await chat.say("hello", "2")
    event = await host.next_event()
    assert (event.content, event.meta["user_id"]) == ("hello before after", "2")
    assert "the on_event handler faulty failed: " in rig.app_status("ops")["detail"]
    assert cause in rig.app_status("ops")["detail"]
    assert rig.app_status("later")["state"] == "running"


@pytest.mark.parametrize("how", ["awaits", "blocks", "blocks in a thread"])
async def test_a_slow_filter_holds_up_only_its_own_chat_and_for_five_seconds(rig, chat, app, released, how):
    def blocking(event):
        event.text += " filtered"
        if "slow" in event.text:
            released.wait()

    async def slow(event):
        if how == "awaits" and "slow" in event.text:
            await asyncio.Event().wait()
        blocking(event)

    app.on_event(blocking if how == "blocks in a thread" else slow)
    rig.add(app)
    host = await rig.session("chat")
    slow_one = await chat.say("slow", "1")
    await chat.say("behind it", "1")
    await chat.say("elsewhere", "2")
    assert (await host.next_event()).content == "elsewhere filtered"
    await rig.skip_until(lambda: len(host.events) == 3)
    assert [each.content for each in host.events[1:]] == ["slow", "behind it filtered"]
    assert host.events[1].event_id == slow_one.event_id
    assert "did not finish in 5 s" in rig.app_status("ops")["detail"]
    assert ("blocks the app's event loop" in rig.app_status("ops")["detail"]) == (how == "blocks")


async def test_claude_cannot_read_an_event_before_its_filter_has(rig, chat, app, released, monkeypatch):
    monkeypatch.setattr("channelkit.api.app_handlers.EVENT_TIMEOUT_S", 600)
    app.on_event(lambda _: released.wait() and None)
    rig.add(app)
    host = await rig.session("chat")
    receipt = await chat.say("unchecked words")
    await chat.say("/now")
    for tool, given in [
        ("inbox", {}),
        ("inbox", {"event_id": receipt.event_id}),
        ("fetch_messages", {"chat_id": "chat:1"}),
    ]:
        assert "unchecked" not in (await host.call(tool, **given)).text
    assert host.events == []
    released.set()
    assert (await host.next_event()).content == "unchecked words"


async def test_a_filter_that_always_hangs_delays_no_alert_for_long(rig, chat, app):
    @app.on_event
    async def hang(event):
        await asyncio.Event().wait()

    rig.add(app)
    host = await rig.session("chat")
    for number in range(40):
        await alert(chat, f"alert {number}")
    await rig.clock.advance(37)
    await until(lambda: len(host.events) == 40, 10)
    assert "the on_event handler hang" in rig.app_status("ops")["detail"]
    assert "(40 times" in rig.app_status("ops")["detail"]


async def test_an_edit_and_the_later_parts_of_a_message_are_filtered_too(rig, chat, seen):
    await chat.say("fine", id="a")
    await until(lambda: rig.events()[0].content == "fine\nRunbook")
    await chat.say("customer 7", id="a", edited=True)
    await chat.say("one", part_of="album")
    await chat.say("two", part_of="album")
    host = await rig.session("chat")
    await rig.skip_until(lambda: len(host.events) == 2)
    assert [each.content for each in host.events] == ["a customer\nRunbook", "one\ntwo\nRunbook"]


async def test_an_edit_during_the_filter_is_not_overwritten(rig, chat, app, released):
    begun = []

    @app.on_event
    def slow(event):
        begun.append(event.text)
        released.wait()
        event.text += " filtered"

    rig.add(app)
    host = await rig.session("chat")
    await chat.say("wrong", id="a")
    await until(lambda: begun)
    await chat.say("right", id="a", edited=True)
    released.set()
    assert (await host.next_event()).content == "right filtered"


async def test_a_dropped_alert_still_opens_its_incident_and_is_not_announced(rig, chat, seen):
    await alert(chat, "the canary failed", cause="canary", notify="always", answer_in="chat:1")
    await alert(chat, "customer 7 cannot pay", notify="always", answer_in="chat:1")
    await rig.skip_until(chat.texts)
    await rig.clock.advance(120)
    assert rig.status()["open_incidents"] == 1
    assert "a customer cannot pay" in chat.texts()[0]
    assert not [text for text in chat.texts() if "canary" in text or "customer 7" in text]


async def test_a_folded_alert_is_filtered_when_claude_gets_it_after_all(rig, chat, seen):
    host = await rig.session("chat")
    await alert(chat, "the disk is at 91%", cause="disk")
    await host.next_event()
    await alert(chat, "the disk is at 99%", cause="disk")
    await rig.skip_until(lambda: len(host.events) == 2, 100)
    assert host.events[1].content.startswith("the disk is at 99%\nRunbook")


@pytest.mark.parametrize("has_parts", [True, False])
@pytest.mark.parametrize("waits", [True, False], ids=["one by one", "at once"])
@pytest.mark.parametrize("order", list(itertools.permutations(["db1", "canary", "canary2"])), ids=" ".join)
async def test_a_dropped_alert_neither_replaces_nor_delays_a_real_one(rig, chat, seen, order, waits, has_parts):
    receipts = []
    for name in order:
        report = Report((Part(True, name),)) if has_parts else None
        receipts.append(asyncio.create_task(alert(chat, f"{name} is full", cause="disk", report=report)))
        if waits:
            await until(lambda: len(seen) == len(receipts))
    await asyncio.gather(*receipts)
    host = await rig.session("chat")
    assert (await host.next_event()).content.startswith("db1 is full\nRunbook")
    await rig.clock.advance(2000)
    assert (len(host.events), "level=error" in rig.log()) == (1, False)


async def test_a_real_alert_after_a_dropped_one_goes_at_once(rig, chat, seen):
    host = await rig.session("chat")
    await alert(chat, "the canary is full", cause="disk")
    await until(lambda: rig.events()[0].outcome)
    await alert(chat, "db1 is full", cause="disk")
    assert (await host.next_event()).content.startswith("db1 is full")


def report_of(word):
    """Reads "db1:critical" or "db1:ok" as a report of one part, and ignores anything from "#" on.

    A word with no colon names no part.
    """
    key, colon, severity = word.partition("#")[0].partition(":")
    return Report((Part(severity != "ok", key, severity=severity),)) if colon else None


async def what_claude_hears(rig, chat, seen, words, *, opens_session_after):
    """Sends alerts of one cause, one by one. Returns those that Claude has had once nothing is held back any more."""
    for number, word in enumerate(words, 1):
        await alert(chat, word, cause="disk", report=report_of(word))
        await until(lambda sent=number: len(seen) == sent)
        await rig.clock.advance(1)
        if number == opens_session_after:
            host = await rig.session("chat")
            await host.next_event()
    await rig.clock.advance(3000)
    await alert(chat, "the end")
    await rig.skip_until(lambda: "the end" in host.events[-1].content)
    return [each.content.split()[0] for each in host.events[:-1]]


@pytest.mark.parametrize(
    ("words", "opens_session_after", "heard"),
    [
        ("91% 99% canary", 1, "91% 99%"),
        ("91% canary 99% canary2", 1, "91% 99%"),
        ("db1:warning canary:critical db1:critical", 1, "db1:warning db1:critical"),
        ("db1:critical db2:warning canary:critical", 3, "db1:critical db2:warning"),
        ("db1: db2: db3: canary: canary2:", 3, "db3:"),
        ("db1: canary: db2:", 3, "db2:"),
        ("db1:critical#canary db1:critical", 2, "db1:critical"),
        ("db1:warning db1:critical#canary db1:critical", 1, "db1:warning db1:critical"),
        ("db1:critical db2:critical#canary db2:critical db2:critical#again", 1, "db1:critical db2:critical"),
        ("db1:critical db2:warning db2:ok db2:warning#canary", 1, "db1:critical"),
    ],
)
async def test_claude_hears_what_it_would_have_without_the_dropped_alerts(
    rig, chat, seen, words, opens_session_after, heard
):
    got = await what_claude_hears(rig, chat, seen, words.split(), opens_session_after=opens_session_after)
    assert got == heard.split()


@pytest.mark.parametrize("waits", [True, False], ids=["one by one", "at once"])
async def test_the_reminder_of_a_dropped_alert_is_filtered_afresh(rig, chat, app, released, waits):
    calls = []

    @app.on_event
    def drop_the_first(event):
        released.wait()
        calls.append(event.event_id)
        if len(calls) == 1:
            event.drop("maintenance")

    rig.add(app)
    host = await rig.session("chat")
    reminder = {"cause": "disk", "report": Report((Part(True, "db1"),), reminds=True)}
    await alert(chat, "db1 is full", **reminder)
    if waits:
        released.set()
        await until(lambda: rig.events()[0].outcome)
    second = await alert(chat, "db1 is full", **reminder)
    await alert(chat, "db1 is full", **reminder)
    released.set()
    await host.next_event()
    await rig.clock.advance(2000)
    assert [each.meta["event_id"] for each in host.events] == [second.event_id]
    assert (await alert(chat, "db1 is full", **reminder)).status == "duplicate"


async def test_a_burst_is_folded_however_slow_the_filter_is(rig, chat, app):
    turns = threading.Semaphore(0)

    @app.on_event
    def wait_for_a_turn(event):
        turns.acquire(timeout=60)

    rig.add(app)
    host = await rig.session("chat")
    for percent in range(91, 95):
        await alert(chat, f"{percent}%", cause="disk")
    turns.release()
    await host.next_event()
    turns.release(3)
    await until(lambda: [each.outcome for each in rig.events()[1:]] == ["folded"] * 3)
    await rig.skip_until(lambda: len(host.events) == 2, 100)
    assert [each.content.split()[0] for each in host.events] == ["91%", "94%"]


async def test_a_restart_before_the_filter_loses_no_alert_of_an_incident(rig, chat, app, released):
    app.on_event(lambda event: released.wait() and None)
    rig.add(app)
    for percent in ("91%", "99%"):
        await alert(chat, percent, cause="disk")
    await rig.stop()
    await rig.start("chat")
    released.set()
    host = await rig.session("chat")
    await rig.skip_until(lambda: "99%" in "".join(each.content for each in host.events))
    (incident,) = json.loads((await rig.cli("incidents", "--json")).out)
    assert incident["event_id"] == rig.events()[1].event_id


@pytest.mark.parametrize(
    ("lasting", "has_an_app"),  # The app drops "canary".
    [("db0:warning", False), ("db0:warning", True), ("canary:warning", True), ("canary:critical", True)],
)
@pytest.mark.parametrize("pause_s", [10, 2000], ids=["within flap_s", "after flap_s"])
async def test_a_rise_is_news_again_once_claude_has_heard_of_a_milder_state(
    request, rig, chat, lasting, has_an_app, pause_s
):
    if has_an_app:
        request.getfixturevalue("seen")
    host = await rig.session("chat")

    async def send(word, pause_s):
        await alert(chat, word, cause="disk", report=report_of(word))
        await until(lambda: all(each.state != "stored" for each in rig.events()))
        await rig.clock.advance(pause_s)

    for word in (lasting, "db1:critical", "db1:ok"):
        await send(word, pause_s)
    await send("db2:warning", 0)
    await rig.skip_until(lambda: host.events[-1].content.startswith("db2:warning"), 60)
    await send("db2:critical", 0)
    await rig.skip_until(lambda: host.events[-1].content.startswith("db2:critical"), 60)


def reminder_of(*keys, **fields):
    parts = tuple(Part(True, key, severity="critical", **fields) for key in keys)
    return {"cause": "disk", "report": Report(parts, reminds=True)}


@pytest.mark.parametrize("waiting", [1, 4])
async def test_a_restart_before_the_filter_sends_claude_no_repeat(rig, chat, app, released, waiting):
    app.on_event(lambda event: released.wait() and None)
    rig.add(app)
    for _ in range(waiting):
        await alert(chat, "db1 is full", **reminder_of("db1"))
    await rig.stop()
    await rig.start("chat")
    released.set()
    host = await rig.session("chat")
    await rig.skip_until(lambda: host.events)
    await rig.skip_until(lambda: [each.outcome for each in rig.events()].count("folded") == waiting - 1)
    assert (await alert(chat, "db1 is full", **reminder_of("db1"))).status == "duplicate"
    assert len(host.events) == 1


@pytest.mark.parametrize("pause_s", [0, 2000], ids=["within flap_s", "after flap_s"])
async def test_a_dropped_failure_is_still_news_once_the_app_is_gone(rig, chat, app, pause_s):
    app.on_event(lambda event: event.drop("maintenance") if "db2" in event.text else None)
    rig.add(app)
    host = await rig.session("chat")
    await alert(chat, "db1", **reminder_of("db1"))
    await host.next_event()
    await alert(chat, "db1 db2", **reminder_of("db1", "db2"))
    await until(lambda: rig.events()[1].outcome == "dropped")
    rig._own_apps.clear()
    await rig.stop()
    await rig.start("chat")
    await rig.clock.advance(pause_s)
    assert (await alert(chat, "db1 db2", **reminder_of("db1", "db2"))).status == "accepted"
    await rig.skip_until(lambda: len(host.events) == 2, 60)
    assert host.events[1].content.startswith("db1 db2")
    assert (await alert(chat, "db1 db2", **reminder_of("db1", "db2"))).status == "duplicate"


async def test_an_alert_that_passes_late_does_not_vouch_for_a_newer_failure_that_is_dropped(rig, chat, app, released):
    @app.on_event
    def drop_canaries(event):
        released.wait()
        if "canary" in event.text:
            event.drop()

    rig.add(app)
    host = await rig.session("chat")
    await alert(chat, "run 1", **reminder_of("ci", occurrence="1"))
    await alert(chat, "run 2, a canary", **reminder_of("ci", occurrence="2"))
    released.set()
    await until(lambda: rig.events()[1].outcome == "dropped")
    await host.next_event()
    assert (await alert(chat, "run 2", **reminder_of("ci", occurrence="2"))).status == "accepted"
    await rig.skip_until(lambda: len(host.events) == 2, 60)
    assert host.events[1].content.startswith("run 2")


async def test_an_old_alert_that_is_held_back_does_not_hold_up_the_filter(rig, chat, seen, monkeypatch):
    monkeypatch.setattr(event_writer, "OLD_ALERT_HELD_S", 3600)
    await alert(chat, "from a queue", cause="disk", sent_at=rig.clock.now() - 100)
    await alert(chat, "fresh", cause="database")
    await until(lambda: seen == ["from a queue", "fresh"])


async def test_an_incident_still_has_one_waiting_alert_and_knows_a_repeat(rig, chat, seen):
    for text in ("91%", "95%", "99%"):
        await alert(chat, text, cause="disk")
    await until(lambda: [each.outcome for each in rig.events()] == ["folded", "folded", None])
    assert (await alert(chat, "99%", cause="disk")).status == "duplicate"


async def test_a_folded_alert_that_claude_asks_for_has_been_filtered(rig, chat, seen):
    host = await rig.session("chat")
    await alert(chat, "91%", cause="disk")
    await host.next_event()
    changed, dropped = [await alert(chat, text, cause="disk") for text in ("customer 7 at 95%", "the canary at 99%")]
    await until(lambda: [each.outcome for each in rig.events()[1:]] == ["folded", "dropped"])
    assert (await host.call("inbox", event_id=changed.event_id)).text.count("a customer at 95%") == 1
    assert "is not for you to read" in (await host.call("inbox", event_id=dropped.event_id)).text


async def test_an_overview_has_the_new_titles_and_nothing_that_was_dropped(rig, chat, app):
    @app.on_event
    async def retitle(event):
        if "canary" in event.text:
            event.drop()
        event.title = f"payments: {event.meta['n']}"[:9]

    rig.add(app)
    receipts = [alert(chat, "canary" if n % 2 else "raw", digest_key="ci", meta={"n": n}) for n in range(300)]
    await asyncio.gather(*receipts)
    await until(lambda: rig.status()["outcomes"]["dropped"] == 150)
    host = await rig.session("chat")
    overview = await rig.skip_until(lambda: [each.content for each in host.events if "digest" in each.meta])
    assert "payments:" in overview[0]
    assert "canary" not in str(host.events)


async def test_an_event_waits_for_its_filter_across_restarts(rig, chat, app, released):
    begun = []

    @app.on_event
    def slow(event):
        begun.append(event.text)
        released.wait()
        event.text += " filtered"

    rig.add(app)
    await chat.say("hello")
    for count in (1, 2, 3):
        await until(lambda count=count: len(begun) == count)
        await rig.stop()
        await rig.start("chat")
    released.set()
    host = await rig.session("chat")
    assert (await host.next_event()).content == "hello filtered"


@pytest.mark.parametrize("seed", range(4))
async def test_every_chat_keeps_its_order_whatever_the_filter_does(rig, chat, app, seed):
    @app.on_event
    async def erratic(event):
        _, fate, delay_s = event.text.split()
        await asyncio.sleep(float(delay_s))
        event.text += " changed"
        if fate == "drop":
            event.drop()
        assert fate != "raise"

    rig.add(app)
    host = await rig.session("chat")
    chance = random.Random(seed)
    expected = {"chat:1": [], "chat:2": []}
    for number in range(60):
        sender, fate = chance.choice("12"), chance.choice(["change", "drop", "raise"])
        text = f"{number} {fate} {chance.choice([0, 0, 0.01, 0.03])}"
        await chat.say(text, sender)
        if fate != "drop":
            expected[f"chat:{sender}"].append(f"{text} changed" if fate == "change" else text)
    await until(lambda: all(each.state != "stored" for each in rig.events()))
    await until(lambda: len(host.events) == sum(map(len, expected.values())))
    assert {name: [each.content for each in host.events if each.chat_id == name] for name in expected} == expected


async def test_a_result_that_the_disk_refuses_is_stored_later_and_only_once(rig, chat, app, released):
    begun = []

    @app.on_event
    def slow(event):
        begun.append(event.text)
        released.wait()
        event.text += " filtered"

    rig.add(app)
    host = await rig.session("chat")
    await chat.say("hello")
    await until(lambda: begun)
    async with failing_commits(rig, "UPDATE ON events"):
        released.set()
        await until(lambda: rig.status()["hub"]["problem"])
        assert host.events == []
    await rig.skip_until(lambda: host.events)
    assert ([each.content for each in host.events], begun) == (["hello filtered"], ["hello"])


async def test_a_voice_note_is_filtered_with_its_words(rig, chat, seen):
    host = await rig.session("chat")
    await chat.say("", attachments=(Attachment(kind="voice", transcript="call customer 7", problem="gone"),))
    await chat.say("and then this")
    await rig.skip_until(lambda: len(host.events) == 2)
    assert host.events[0].content.endswith("call a customer\nRunbook")
