"""Claude is never left thinking that an incident is milder than it is, with or without a filter."""

import random
import re

import pytest

from channelkit.api.reports import severity_rank
from channelkit.testing import until
from tests.apps.test_filters import alert, reminder_of, report_of

AFTER_FLAP_S = 2000


class Monitor:
    """Sends alerts of one cause, each written as `report_of` reads it, and shows what Claude has had."""

    def __init__(self, rig, chat, host):
        self.rig, self.chat, self.host = rig, chat, host

    async def send(self, words, pause_s=0):
        for word in words.split():
            await self.send_without_waiting(word)
            await self.delivered()
            await self.rig.clock.advance(pause_s)

    async def send_without_waiting(self, word):
        await alert(self.chat, word, cause="disk", report=report_of(word))

    async def delivered(self):
        await until(lambda: all(each.state != "stored" for each in self.rig.events()))

    async def heard(self):
        """Returns the texts that Claude has had once nothing is held back any more."""
        await self.rig.clock.advance(AFTER_FLAP_S)
        await alert(self.chat, "the end")
        await self.rig.skip_until(lambda: self.host.events and self.host.events[-1].content == "the end")
        return [each.content for each in self.host.events[:-1]]

    async def words_heard(self):
        return [text.split()[0] for text in await self.heard()]


@pytest.fixture
def monitor(rig, chat, app, released):
    """Opens a session. The app drops an alert that says "canary", and holds one that says "slow" until released."""

    @app.on_event
    def filter_noise(event):
        if "slow" in event.text:
            released.wait()
        if "canary" in event.text:
            event.drop()

    async def start(*, has_an_app=True):
        if has_an_app:
            rig.add(app)
        return Monitor(rig, chat, await rig.session("chat"))

    return start


@pytest.mark.parametrize("has_an_app", [False, True])
@pytest.mark.parametrize(
    ("words", "last_heard"),
    [
        ("db1:critical db1:ok db1:warning db1:critical#again", "db1:critical#again"),
        ("db0:warning db1:critical db1:ok db2:warning db2:critical", "db2:critical"),
        ("db1:critical db2:critical db2:warning", "db2:warning"),
        ("db1:critical db2:warning db1:warning db1:critical", "db2:warning"),
        ("db1:critical db2:warning db3:critical db2:info", "db3:critical"),
        ("db1:critical db1:ok db2:critical db3:warning", "db2:critical"),
        ("db1:critical db2:warning db3:warning", "db3:warning"),
    ],
)
async def test_the_worst_failure_that_was_held_back_is_sent_as_it_is_now(monitor, has_an_app, words, last_heard):
    monitor = await monitor(has_an_app=has_an_app)
    await monitor.send(words, 10)
    assert (await monitor.words_heard())[-1] == last_heard


async def test_a_mild_alert_says_that_its_incident_is_worse(monitor):
    monitor = await monitor(has_an_app=False)
    await monitor.send("db0:warning db1:critical db1:ok db0:critical db3:warning", 10)
    last = (await monitor.heard())[-1]
    assert last.startswith("db3:warning") and "Its severity is now critical." in last


async def test_a_dropped_rise_does_not_hide_another_parts_rise(monitor):
    monitor = await monitor()
    await monitor.send("db0:warning db1:critical db1:ok db0:critical#canary db2:warning db2:critical", AFTER_FLAP_S)
    assert (await monitor.words_heard())[-2:] == ["db2:warning", "db2:critical"]


async def test_a_dropped_rise_of_a_failure_that_is_held_back_does_not_hide_its_repeat(monitor):
    monitor = await monitor()
    await monitor.send("db0:warning db1:critical db1:ok db2:warning", 10)
    await monitor.send("db2:critical#canary", AFTER_FLAP_S)
    await monitor.send("db2:critical")
    assert (await monitor.words_heard())[-2:] == ["db2:warning", "db2:critical"]


async def test_a_dropped_rise_does_not_make_the_old_severity_news_again(monitor):
    monitor = await monitor()
    await monitor.send("db0:warning", AFTER_FLAP_S)
    await monitor.send("db0:critical#canary db1:info db0:warning#again", 10)
    assert await monitor.words_heard() == ["db0:warning", "db1:info"]


async def test_the_repeats_of_a_dropped_fall_are_not_stored(rig, monitor):
    monitor = await monitor()
    await monitor.send("db0:critical" + " db0:warning#canary" * 4, 10)
    assert len(rig.events()) == 2


async def test_a_rise_that_arrives_while_the_warning_is_in_the_filter_is_sent(monitor, released):
    monitor = await monitor()
    await monitor.send("db0:warning db1:critical db1:ok", AFTER_FLAP_S)
    for word in ("db2:warning#slow", "db2:critical"):
        await monitor.send_without_waiting(word)
    released.set()
    await monitor.delivered()
    assert (await monitor.words_heard())[-1] == "db2:critical"


async def test_an_alert_that_a_route_filters_does_not_vouch_for_a_dropped_failure(rig, chat, monitor):
    monitor = await monitor()
    await alert(chat, "db1", **reminder_of("db1"))
    await alert(chat, "db1 db2 canary", **reminder_of("db1", "db2"))
    await monitor.delivered()
    rig._own_apps.clear()
    await rig.stop()
    await rig.start("chat")
    await alert(chat, "db1 db2 filtered", resolves=True, **reminder_of("db1", "db2"))
    assert (await alert(chat, "db1 db2", **reminder_of("db1", "db2"))).status == "accepted"
    await rig.skip_until(lambda: monitor.host.events[-1].content.startswith("db1 db2"), 60)


@pytest.mark.parametrize("has_an_app", [False, True])
@pytest.mark.parametrize("seed", range(6))
async def test_after_any_history_and_a_reminder_the_last_that_claude_heard_is_bad_enough(monitor, has_an_app, seed):
    monitor = await monitor(has_an_app=has_an_app)
    chance = random.Random(seed)
    severities = {"db0": "info"}
    await monitor.send("db0:info")
    for _ in range(12):
        for _ in range(chance.randint(1, 4)):
            key = chance.choice(["db1", "db2", "db3"])
            severities[key] = chance.choice(["ok", "ok", "warning", "error", "critical"])
            await monitor.send(f"{key}:{severities[key]}{chance.choice(['', '', '#canary'])}", 10)
        await monitor.rig.clock.advance(AFTER_FLAP_S)
        await monitor.delivered()
        failing = {key: severity for key, severity in severities.items() if severity != "ok"}
        await monitor.send(" ".join(f"{key}:{severity}" for key, severity in failing.items()))
        worst = min(map(severity_rank, failing.values()))

        def has_heard_of_the_worst(worst=worst):
            named = re.findall("critical|error|warning|info", monitor.host.events[-1].content)
            return min(map(severity_rank, named)) <= worst

        await monitor.rig.skip_until(has_heard_of_the_worst, 60)
