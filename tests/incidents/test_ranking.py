"""The worst alert comes first, wherever its severity is written, and a person reads times in their own zone."""

import asyncio
import json

import pytest

from channelkit import Message
from channelkit.clock import with_local_times
from channelkit.delivery import overview as overviews
from channelkit.delivery.ranking import Rank, rank_of
from channelkit.testing import until
from tests.support.alerts import firing
from tests.webhook.routes import read


async def only_overview(rig, *bridges):
    host = await rig.session(*bridges)
    await rig.skip_until(lambda: any("digest" in each.meta for each in host.events))
    return host, next(each for each in host.events if "digest" in each.meta)


@pytest.mark.parametrize("keys", [("severity", "title"), ("level", "message"), ("severity", "what")])
async def test_indented_json_is_named_and_ranked(rig, webhook, keys):
    await rig.start("webhook")
    for values in [*(("info", f"Cache {n} is warm") for n in range(21)), ("critical", "The database is gone")]:
        await webhook.send(json.dumps(dict(zip(keys, values, strict=True)), indent=2))
    _, overview = await only_overview(rig, "webhook")
    heading, first = overview.content.splitlines()[1:3]
    assert (heading, "The database is gone" in first) == ("Critical:", True)


async def test_indented_json_from_any_bridge_has_a_title(chat):
    receipt = await chat.core.receive(Message('{\n  "level": "critical"\n}', "1"))
    assert chat.core.event(receipt.event_id).title == '{ "level": "critical" }'


def pagerduty(priority, urgency="high"):
    data = {"id": "Q1", "title": "Checkout", "priority": priority and {"summary": priority}, "urgency": urgency}
    return read("pagerduty", {"event": {"event_type": "incident.triggered", "data": data}})


@pytest.mark.parametrize(
    ("message", "rank"),
    [
        (read("hmac", {"title": "Checkout", "severity": "critical", "status": "open"}), Rank.CRITICAL),
        (read("hmac", {"title": "Checkout failed", "severity": "low", "status": "open"}), Rank.OTHER),
        (read("cloudevents", {"type": "a", "data": {"severity": "SEV-1", "status": "open"}}), Rank.CRITICAL),
        (pagerduty("P1"), Rank.CRITICAL),
        (pagerduty("P2"), Rank.FAILING),
        (pagerduty("P3"), Rank.WARNING),
        (pagerduty("P5"), Rank.OTHER),
        (pagerduty(None), Rank.FAILING),
    ],
)
def test_a_severity_outranks_a_status(message, rank):
    assert rank_of(message.title, message.meta) is rank


@pytest.mark.parametrize("severity", ["critical", "error"])
async def test_the_answer_to_a_large_overview_is_headed_by_its_worst_alert(rig, chat, severity):
    def send(title, severity):
        return chat.core.receive(Message(title, "1", digest_key="ci", answer_in="chat:2", meta={"severity": severity}))

    await asyncio.gather(*(send("Slow", "warning") for _ in range(2500)), send("The database is gone", severity))
    host, overview = await only_overview(rig, "chat")
    await host.reply(overview, "On it.")
    assert (await chat.shown("On it.", "2"))[1].text.startswith("Re: The database is gone (and 2,")


async def test_past_the_limit_on_groups_every_alert_is_still_counted_and_a_critical_one_named(rig, chat, monkeypatch):
    monkeypatch.setattr(overviews, "MOST_GROUPS", 5)
    titles = [f"{'xyz'[n % 3] * (n + 1)} failed" for n in range(60)] + ["DatabaseDown is critical"]
    await asyncio.gather(*(chat.core.receive(Message(each, "1", digest_key="ci")) for each in titles))
    host, overview = await only_overview(rig, "chat")
    lines = [line for line in overview.content.splitlines() if line.startswith("- ")]
    assert "DatabaseDown" in lines[0] and "other kinds, such as" in lines[1] and len(lines) == 12
    assert sum(int(line.split()[1]) for line in lines) == int(overview.meta["digest"])
    assert f"holds {lines[1].split()[1]} events" in (await host.call("inbox", event_id=overview.event_id, group=2)).text


async def test_a_critical_incident_does_not_wait_behind_warnings(on_call):
    await on_call.start(notify="always")
    for number in range(9):
        await on_call.post(firing(f"Slow{number}", severity="warning"))
        await on_call.rig.clock.advance(5)
    await on_call.post(firing())
    await on_call.chat.shown("DatabaseDown")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("(began 2026-03-01T21:10:04.123456789Z)", "(began 2026-03-02 02:40 IST)"),
        ("at 2026-03-01 21:10:04 UTC.", "at 2026-03-02 02:40 IST."),
        ('"2026-03-01T22:10+01:00"', '"2026-03-02 02:40 IST"'),
        ("2026-03-01 21:10:04.5 +0000 UTC", "2026-03-02 02:40 IST"),
        *((each, each) for each in ("2026-03-01T21:10:04", "2026-13-01T21:10Z", "0001-01-01T00:00:00+09:00")),
        *((each, each) for each in ("https://x.test/?from=2026-03-01T21:10:04Z", "db-2026-03-01T21:10Z.sql")),
    ],
)
def test_a_time_with_a_zone_becomes_local_unless_it_is_part_of_a_name(zone, text, shown):
    zone("Asia/Kolkata")
    assert with_local_times(text) == shown


async def test_notices_headings_and_listings_give_local_times(rig, chat, zone):
    zone("Asia/Kolkata")
    title = "Backup of 2026-03-01T21:10:04.123456789Z failed"
    await chat.core.receive(Message(title, "1", answer_in="chat:2", notify="always", sent_at=1772399404))
    await until(lambda: chat.sent)
    host = await rig.session("chat")
    await host.reply(event := await host.next_event(), "Retried.")
    assert event.content == title
    assert ["Backup of 2026-03-02 02:40 IST failed" in each for each in chat.texts("2")] == [True, True]
    for command in (["events", "list"], ["events", "show", event.event_id]):
        assert "2026-03-02 02:40:04" in (await rig.cli(*command)).out
    assert json.loads((await rig.cli("events", "list", "--json")).out)[0]["ts"] == "2026-03-01T21:10:04Z"
