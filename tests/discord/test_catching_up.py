"""Nothing is missed, repeated or reordered, however the bridge was away."""

import json
import random

import pytest

from channelkit.testing import until
from channelkit.testing.discord.state import FORUM, TEXT
from channelkit_bridges.discord import receiver
from tests.discord.people import FRIEND, OWNER, contents, restart, stored

HISTORY = r"GET .*/messages$"


def numbered(count, start=0):
    return [f"m{number}" for number in range(start, start + count)]


def listed(rig):
    return json.loads((rig.bridge_folder("discord") / "access.json").read_text()).get("groups", {})


async def ran_once(rig, fake, meanwhile=lambda: None):
    await rig.start("discord")
    # Two requests for each contact and channel: where it stands, and what has come since.
    followed = 2 + sum(channel["type"] == TEXT and channel["id"] in listed(rig) for channel in fake.channels.values())
    await until(lambda: sum(request.endswith("/messages") for request in fake.rest.requests) >= 2 * followed)
    meanwhile()
    fake.say(OWNER, "first")
    await stored(rig, "first")
    await rig.stop()
    fake.rest.requests.clear()


async def test_what_was_said_before_the_first_start_is_not_delivered(rig, fake, room):
    for channel in (fake.direct(OWNER), room, fake.add_thread(room)):
        fake.say(OWNER, f"<@{fake.bot['id']}> old", channel)
    await ran_once(rig, fake)
    await restart(rig)
    fake.say(OWNER, f"<@{fake.bot['id']}> new", room)
    assert await stored(rig, "new") == ["first", "new"]


async def test_three_pages_of_missed_messages_come_in_order_and_before_live_ones(rig, fake):
    await ran_once(rig, fake)
    page = f"GET /api/v10/channels/{fake.direct(OWNER)}/messages"
    for text in numbered(210):
        fake.say(OWNER, text)
    reached, release = fake.faults.hold(on=page, skip=1)
    await restart(rig)
    await reached.wait()
    fake.say(OWNER, "live")
    fake.say(FRIEND, "another chat does not wait")
    assert await stored(rig, "another chat does not wait") == ["first", *numbered(100), "another chat does not wait"]
    release.set()
    assert (await stored(rig, "live"))[102:] == [*numbered(110, 100), "live"]
    assert list(fake.rest.requests).count(page) <= 4


async def test_a_live_message_does_not_move_the_cursor_past_an_unfinished_backfill(rig, fake):
    await ran_once(rig, fake)
    for text in numbered(110):
        fake.say(OWNER, text)
    reached, _ = fake.faults.hold(on=f"GET .*/{fake.direct(OWNER)}/messages", skip=1)
    await restart(rig)
    await reached.wait()
    fake.say(OWNER, "live")
    fake.say(FRIEND, "raises the floor")
    await stored(rig, "raises the floor")
    await restart(rig)
    assert (await stored(rig, "live"))[102:] == [*numbered(10, 100), "live"]


@pytest.mark.parametrize("another_gap", [False, True])
async def test_edits_during_a_backfill_end_with_the_latest_wording(rig, fake, another_gap):
    await ran_once(rig, fake)
    fake.faults.rate_limit(600, on=f"GET .*/{fake.direct(OWNER)}/messages")
    await restart(rig)
    await until(lambda: "rate limit" in rig.bridge_status("discord")["detail"])
    message = fake.say(OWNER, "to prod")
    for text in ("to test", "to staging"):
        await rig.clock.advance(1)
        fake.edit(message, text)
    fake.say(FRIEND, "all of that is queued")
    await stored(rig, "all of that is queued")
    if another_gap:
        await fake.gateway.close(4009)
        await rig.skip_until(lambda: len(fake.gateway.logins) == 3)
    fake.say(OWNER, "last")
    fake.say(FRIEND, "and so is that")
    await stored(rig, "and so is that")
    await rig.clock.advance(600)
    assert (await stored(rig, "last"))[3:] == ["to staging", "last"]


async def test_a_missed_mention_of_the_bots_role_counts_before_the_server_is_described(rig, fake, room):
    await ran_once(rig, fake)
    fake.say(OWNER, f"<@&{fake.bot_role}> missed", room)
    fake.in_guild = False
    await restart(rig)
    assert await stored(rig, "missed") == ["first", "missed"]


@pytest.mark.parametrize("most_queued", [1000, 3])
async def test_messages_wait_in_order_while_the_store_is_full(rig, fake, monkeypatch, most_queued):
    monkeypatch.setattr(receiver, "MOST_QUEUED", most_queued)
    rig.configure(hub={"max_waiting": 1})
    await rig.start("discord")
    for text in numbered(12):
        fake.say(OWNER, text)
    await until(lambda: "hub.max_waiting" in rig.bridge_status("discord")["detail"])
    rig.configure(hub={"max_waiting": 100})
    assert await stored(rig, "m11") == numbered(12)
    assert rig.bridge_status("discord")["state"] == "running"


async def test_what_the_full_store_refused_is_fetched_after_a_restart(rig, fake, room):
    rig.configure(hub={"max_waiting": 1})
    await ran_once(rig, fake)
    await restart(rig)
    thread = fake.add_thread(room)
    fake.say(OWNER, f"<@{fake.bot['id']}> refused", thread)
    fake.say(OWNER, "/help")
    await rig.skip_until(lambda: any("/status" in text for text in fake.texts(fake.direct(OWNER))))
    await rig.stop()
    rig.configure(hub={"max_waiting": 100})
    await restart(rig)
    assert await stored(rig, "refused") == ["first", "refused"]


async def test_chats_that_began_while_away_are_found(rig, fake, room):
    forum, unlisted = fake.add_channel(FORUM), fake.add_channel()
    groups = {each: {"requireMention": False} for each in (room, forum)}
    rig.write_access("discord", allowFrom=[OWNER, FRIEND], groups=groups)
    await ran_once(rig, fake)
    rig.write_access("discord", allowFrom=[OWNER, FRIEND, "10"], groups=groups)
    archived, foreign = fake.add_thread(room), fake.add_thread(unlisted)
    fake.channels[archived]["thread_metadata"]["archived"] = True
    fake.say("10", "a new contact")
    chats = {"thread": fake.add_thread(room), "post": fake.add_thread(forum), "archived": archived, "foreign": foreign}
    for text, channel in chats.items():
        fake.say(OWNER, text, channel)
    await restart(rig)
    await rig.skip_until(lambda: len(rig.events()) == 5)
    assert set(contents(rig)) == {"first", "a new contact", "thread", "post", "archived"}
    assert not [request for request in fake.rest.requests if foreign in request or unlisted in request]


async def test_a_live_message_does_not_hide_a_thread_that_is_not_yet_found(rig, fake, room):
    await ran_once(rig, fake)
    fake.say(OWNER, f"<@{fake.bot['id']}> missed", fake.add_thread(room))
    reached, _ = fake.faults.hold(on="/threads/active")
    await restart(rig)
    await reached.wait()
    fake.say(OWNER, "live")
    await stored(rig, "live")
    await restart(rig)
    assert await stored(rig, "missed") == ["first", "live", "missed"]


async def test_a_channel_that_is_added_later_does_not_bring_its_past(rig, fake):
    channel = fake.add_channel()
    await ran_once(rig, fake, lambda: fake.say(OWNER, "while it was not listed", channel))
    rig.write_access("discord", allowFrom=[OWNER], groups={channel: {"requireMention": False}})
    fake.say(OWNER, "listed", channel)
    await restart(rig)
    assert await stored(rig, "listed") == ["first", "listed"]


async def test_a_backfill_outlasts_rate_limits_and_server_errors(rig, fake):
    await ran_once(rig, fake)
    fake.say(OWNER, "missed")
    fake.faults.rate_limit(5, on=HISTORY, times=2)
    fake.faults.refuse(502, on=HISTORY, times=2)
    fake.faults.web_page(200, on=HISTORY)
    await restart(rig)
    fake.say(OWNER, "live")
    assert await stored(rig, "live") == ["first", "missed", "live"]


@pytest.mark.parametrize("path", ["", "/messages"])
async def test_a_backfill_outlasts_a_refusal_that_is_not_discords(rig, fake, path):
    await ran_once(rig, fake)
    fake.say(OWNER, "missed")
    for _ in range(3):
        fake.faults.web_page(403, on=f"GET .*/{fake.direct(OWNER)}{path}$")
    await restart(rig)
    fake.say(OWNER, "live")
    assert await stored(rig, "live") == ["first", "missed", "live"]


async def test_an_unreadable_channel_shows_in_status_until_it_is_mended(rig, fake, room):
    fake.hidden.add(room)
    await rig.start("discord")
    await until(lambda: "let it view the channel" in rig.bridge_status("discord")["detail"])
    fake.say(OWNER, "other chats work")
    await stored(rig, "other chats work")
    fake.hidden.clear()
    await rig.skip_until(lambda: rig.bridge_status("discord")["state"] == "running", step_s=20)


@pytest.mark.parametrize("seed", range(3))
async def test_any_mix_of_failures_loses_and_reorders_nothing(rig, fake, room, seed):
    rig.write_access("discord", allowFrom=[OWNER, FRIEND], groups={room: {"requireMention": False}})
    await ran_once(rig, fake)
    await restart(rig)
    dice = random.Random(seed)
    said = {fake.direct(OWNER): ["first"], room: []}
    for text in numbered(60):
        match dice.randrange(15):
            case 0:
                await restart(rig)
            case 1:
                fake.gateway.drop()
            case 2:
                fake.gateway.forget_sessions()
                fake.gateway.drop()
            case 3:
                fake.faults.refuse(500, on="GET .*/(channels|guilds)/")
            case 4:
                said[fake.add_thread(room)] = []
            case 5 | 6:
                rig.configure(hub={"max_waiting": dice.choice([1, 1000])})
            case 7 | 8 | 9 | 10 | 11:
                await rig.clock.advance(3)
        fake.say(OWNER, text, channel := dice.choice(list(said)))
        said[channel].append(text)
    rig.configure(hub={"max_waiting": 1000})
    await rig.skip_until(lambda: len(contents(rig)) >= 61, step_s=10)
    events = rig.events()
    assert {chat: [event.content for event in events if event.chat_id == f"discord:{chat}"] for chat in said} == said


async def test_a_killed_hub_loses_and_repeats_nothing(rig, fake):
    host = await rig.session("discord")
    await until(lambda: fake.gateway.logins and rig.bridge_status("discord")["state"] == "running")
    fake.say(OWNER, "first")
    await host.next_event()
    for text in numbered(250):
        fake.say(OWNER, text)
    await until(lambda: len(contents(rig)) > 20)
    await rig.kill_hub()
    fake.say(OWNER, "last")
    await until(lambda: contents(rig)[-1] == "last", 90)
    assert contents(rig) == ["first", *numbered(250), "last"]
