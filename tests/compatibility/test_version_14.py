"""A hub opens what 0.3 stored, and goes on with the work. version_14.py says what the database holds."""

import hashlib
import json
import sqlite3
import time
from contextlib import closing

import pytest

from channelkit import Outgoing
from channelkit.testing import FakeChat, until
from channelkit_bridges.fakechat.credentials import Credential, sign
from tests.compatibility import version_14
from tests.fakechat.conftest import client, push_service  # noqa: F401
from tests.support.alerts import alert, group, run
from tests.webhook.routes import Routes

STATES = {
    "i1": "stale",
    "i2": "open",
    "i3": "open",
    "i4": "acknowledged",
    "i5": "muted",
    "i6": "resolved",
    "i7": "open",
}


@pytest.fixture
def rows(rig):
    return version_14.write(rig.home / "channelkit.db")


@pytest.fixture
async def chat(rig, rows):
    """A hub on the database, whose chat still has a place for each earlier message, since the hub edits its cards."""
    chat = FakeChat()
    earlier = [each for each in rows["outbox"] if (each["bridge"], each["state"]) == ("chat", "sent")]
    chat.sent += [Outgoing(chat="1", text="an earlier message") for _ in earlier]
    rig.configure(bridges={rig.add(chat): {"approvers": ["1"]}})
    rig.write_access("chat", allowFrom=["1", "2"])
    await rig.start("chat")
    return chat


async def cli_json(rig, *arguments):
    return json.loads((await rig.cli(*arguments, "--json")).out)


async def incident_states(rig):
    return {each["id"]: each["state"] for each in await cli_json(rig, "incidents", "--all")}


def test_the_released_migrations_and_rows_are_unchanged():
    digest = hashlib.sha256(b"".join(each.read_bytes() for each in version_14.MIGRATIONS)).hexdigest()
    assert digest == "6803df4d27604ce029c98c369c48f45759a921e9404bf7b6112265c8af777491"
    digest = hashlib.sha256(version_14.ROWS.read_bytes()).hexdigest()
    assert digest == "9a64da2a153acfb15040f86e822042000fa6189a1c144a6fcc1d102ef478a9f5"


def test_the_generator_fills_every_table(tmp_path):
    rows = version_14.write(path := tmp_path / "channelkit.db")
    with closing(sqlite3.connect(path)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        counts = {name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}
        assert counts == {name: len(each) for name, each in rows.items()}
        assert not db.execute("PRAGMA foreign_key_check").fetchall()


async def test_a_version_14_database_opens_whole(rig, rows, chat):
    events = {event.event_id: event for event in rig.events()}
    assert {key: each.content for key, each in events.items()} == {
        f"e{row['seq']:x}": row["head"] for row in rows["events"]
    }
    ended = {f"e{row['seq']:x}": row["outcome"] for row in rows["events"] if row["outcome"]}
    assert {key: events[key].outcome for key in ended} == ended
    assert set(ended.values()) == {"answered", "cancelled", "expired", "failed", "folded", "superseded"}
    replies = [reply for key in events for reply in chat.core.event(key).replies]
    assert replies == ["Add, do not subtract", "The disk on db1 is full."]
    assert (await chat.say("again", id="publish")).status == "duplicate"

    incidents = {each["id"]: each for each in await cli_json(rig, "incidents", "--all")}
    assert {key: each["state"] for key, each in incidents.items()} == STATES
    assert (incidents["i3"]["failing"], incidents["i4"]["acknowledged_by"]) == (["instance=db1"], "user1")
    assert (await cli_json(rig, "summary"))["cost_usd"] == 0.01
    _, edit, _ = await cli_json(rig, "audit")
    assert (edit["actor"], edit["input"]["new_string"]) == ("chat:1", "max = 9")


async def test_what_was_owed_is_sent_and_what_waited_is_delivered(rig, chat, webhook):
    await chat.shown("A queued notice")
    await chat.shown("An owed notice")
    await rig.skip_until(lambda: any("certificate expires" in each for each in chat.texts()), 10)
    assert sum("An owed notice" in each for each in chat.texts()) == 1

    await Routes(rig, webhook).start()
    ops = await rig.session("webhook", name="ops")
    for words in ("DiskFull", "SlowPages", "certificate expires", "The backup failed"):
        await rig.skip_until(lambda words=words: any(words in each.content for each in ops.events))
    docs = await rig.session("chat", name="docs")
    await rig.skip_until(lambda: len(docs.events) == 2)
    pushed, stored = docs.events
    assert (pushed.content, pushed.meta["redelivered"]) == ("publish the manual", "true")
    assert "build.log" in docs.tag(stored)
    assert (await chat.say("yes fghij", id="new")).status == "stale"


async def test_good_news_resolves_the_incidents_that_were_open(rig, chat, webhook):
    routes = Routes(rig, webhook)
    await routes.start(github={"reply_to": "chat:1"}, alertmanager={"reply_to": "chat:1"})
    await routes.post("alertmanager", group(alert("resolved", instance="db1")))
    await routes.post("github", run(2, "success", head_branch="feature"), "workflow_run")
    assert await incident_states(rig) == STATES | {"i2": "resolved", "i3": "resolved"}
    await rig.skip_until(lambda: any("Recovered" in each and "DatabaseDown" in each for each in chat.texts()))
    await rig.skip_until(lambda: any("✅ DatabaseDown" in each for each in chat.texts()))
    card_id, _ = await chat.shown("✅ DatabaseDown")
    assert card_id == "m5", "the card that the earlier hub sent is edited in place"


async def test_the_review_is_still_open_and_its_button_works(rig, rows, chat):
    await rig.clock.advance(2 * 86400)
    [task] = await cli_json(rig, "tasks")
    assert (task["id"], task["state"]) == ("t1", "review")
    review = (await cli_json(rig, "audit"))[0]
    assert (review["request_id"], review["outcome"]) == (version_14.REVIEW_ID, "open")

    await chat.say("/pending", id="new")
    assert "+    return a + b" in (await chat.card(version_14.REVIEW_ID)).text
    await chat.tap(f"p:{rows['changes'][0]['token']}:deny")
    assert "discarded" in (await cli_json(rig, "audit"))[0]["outcome"]


async def test_the_page_keeps_its_sign_ins_subscription_and_timelines(rig, client, push_service):  # noqa: F811
    device = push_service.device()
    subscription = {"endpoint": device.endpoint, **device.subscription["keys"]}
    rows = version_14.write(rig.home / "channelkit.db", client.port, subscription)
    notes = {each["key"]: json.loads(each["value"]) for each in rows["notes"]}
    rig.configure(fakechat={"token": version_14.PAGE_TOKEN})
    await rig.start("fakechat")

    def key_of(browser):
        signing_key = sign(version_14.PAGE_TOKEN, f"keys 127.0.0.1 {client.port}")
        return Credential.new("key", time.time() + 86400, browser).with_secret(signing_key)

    [used], [signed_out], [subscribed] = notes["used_links"], notes["signed_out"], notes["push_subscriptions"]
    # The link was used a day before the dump, so it has also expired. A hub that had forgotten it would say only that.
    link = Credential("link", *used).with_secret(version_14.PAGE_TOKEN)
    assert "already been used" in (await client.sign_in(link))["error"]
    assert "error" in await client.sign_in(key_of(signed_out))
    assert "key" in await client.sign_in(key_of(subscribed))
    assert version_14.REVIEW_ID in [each.get("prompt", {}).get("request_id") for each in await client.history()]
    assert "max = 9" in json.dumps(await client.get("/timelines/i3"))
    assert "sed -i" in json.dumps(await client.get("/timelines/t1"))

    (await rig.session("fakechat", name="new")).ask_permission()
    await until(lambda: any(each["body"] == "Session new" for each in device.received))
