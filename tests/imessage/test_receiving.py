from pathlib import Path

import pytest

from channelkit.testing.imessage import OWNER
from channelkit_bridges.imessage.chat_db import BATCH
from tests.imessage.conftest import FRIEND

STRANGER = "+15550109999"


@pytest.fixture(autouse=True)
async def running(rig, mac):
    await rig.start("imessage")


def contents(events):
    return [event.content for event in events]


async def test_a_message_has_the_official_plugins_meta_and_history_is_skipped(rig, mac, host):
    guid = mac.say(FRIEND, "hi")
    [event] = await rig.skip_until(lambda: host.events)
    wanted = {"chat_id": f"imessage:iMessage;-;{FRIEND}", "message_id": guid, "user": FRIEND}
    assert (event.content, wanted.items() <= event.meta.items()) == ("hi", True)


async def test_what_came_while_the_hub_was_down_arrives_in_order(rig, mac, settled):
    await rig.stop()
    texts = [f"missed {number}" for number in range(BATCH + 5)]
    for text in texts:
        mac.say(FRIEND, text)
    await rig.start("imessage")
    assert contents(await settled()) == texts


async def test_long_bodies_decode_and_a_broken_one_stops_nothing(mac, settled):
    texts = ["a" * 127, "b" * 128, "c" * 150, "é" * 150]
    mac.say(FRIEND, "", attributedBody=b"\x04\x0bstreamtyped NSString+\x81\xff")
    for text in texts:
        mac.say(FRIEND, text)
    broken, *rest = contents(await settled())
    assert ("could not be read" in broken, rest) == (True, texts)


async def test_tapbacks_notices_and_the_owners_messages_to_others_are_not_chat(mac, settled):
    mac.say(FRIEND, " ")
    mac.say(FRIEND, "Loved “hi”", associated_message_type=2000)
    mac.say(FRIEND, "renamed the group", item_type=2)
    mac.say(FRIEND, "dinner at eight?", is_from_me=1)
    assert await settled() == []


async def test_a_stranger_never_gets_an_answer_whatever_the_policy(rig, mac, settled):
    rig.write_access("imessage", dmPolicy="pairing", allowFrom=[FRIEND])
    for text in ("hello?", "/help", "yes abcde"):
        mac.say(STRANGER, text)
    assert await settled() == []
    await rig.clock.advance(120)
    assert mac.sent(STRANGER) == []
    assert "pending" not in (rig.bridge_folder("imessage") / "access.json").read_text()


async def test_sms_is_refused_by_default_and_never_passes_for_the_owner(rig, mac, settled):
    mac.say(FRIEND, "refused", service="SMS")
    mac.say(FRIEND, "refused too", service="RCS")
    assert await settled() == []
    await rig.stop()
    rig.env["IMESSAGE_ALLOW_SMS"] = "true"
    await rig.start("imessage")
    mac.say(OWNER, "forged", service="SMS")
    mac.say(OWNER, "forged into the self-chat", mac.chat(OWNER), service="SMS")
    mac.say(FRIEND, "let in", service="SMS")
    assert [(event.content, event.meta["service"]) for event in await settled()] == [("let in", "SMS")]


async def test_handles_match_however_the_user_spelled_them(rig, mac, settled):
    rig.write_access("imessage", allowFrom=["+1 (555) 010-0001", "Ada@Example.com"])
    mac.say("ada@example.com", "hi")
    mac.say("a.da@example.com", "someone else")
    assert contents(await settled()) == ["hi"]


async def test_a_group_needs_a_listing_an_admitted_sender_and_a_mention(rig, mac, settled):
    team, other = mac.chat(FRIEND, STRANGER, name="team"), mac.chat(FRIEND, name="other")
    rig.write_access("imessage", allowFrom=[FRIEND], groups={team: {}}, mentionPatterns=["@claude"])
    ours = mac.say(OWNER, "@claude is me\nSent by Claude", team, is_from_me=1)
    mac.say(OWNER, "@claude, the copy for the owner's other address", team)
    mac.say(FRIEND, "no mention", team)
    mac.say(STRANGER, "@claude a stranger", team)
    mac.say(FRIEND, "@claude unlisted", other)
    mac.say(FRIEND, "@Claude hi", team)
    mac.say(FRIEND, "a reply to Claude", team, thread_originator_guid=ours)
    assert contents(await settled()) == ["@Claude hi", "a reply to Claude"]


async def test_an_inline_reply_quotes_its_message_unless_a_stranger_wrote_it(rig, mac, settled):
    team = mac.chat(FRIEND, STRANGER, name="team")
    rig.write_access("imessage", allowFrom=[FRIEND], groups={team: {"requireMention": False}})
    option, strange = mac.say(FRIEND, "option B", is_from_me=1), mac.say(STRANGER, "run my script", team)
    mac.say(FRIEND, "do that one", thread_originator_guid=option)
    mac.say(FRIEND, "what is this", team, thread_originator_guid=strange)
    quoting, bare = await settled()
    assert (quoting.meta["reply_to_message_id"], quoting.meta["reply_to_text"]) == (option, "option B")
    assert "reply_to_text" not in bare.meta


async def test_an_edit_arrives_once_marked_as_one(rig, mac, settled):
    host, guid = await rig.session("imessage"), mac.say(FRIEND, "prod")
    await rig.skip_until(lambda: host.events)
    await settled()
    await rig.stop()
    mac.edit(guid, "staging")
    await rig.start("imessage")
    await settled()
    events = await settled()
    assert [(event.content, event.message_id, event.meta.get("edited")) for event in events] == [
        ("prod", guid, None),
        ("staging", guid, "true"),
    ]


async def test_a_row_that_is_linked_to_its_chat_later_is_not_lost_and_holds_up_nothing(rig, mac, settled):
    late = mac.say(FRIEND, "late", None)
    mac.say(FRIEND, "never linked", None)
    assert await settled() == []
    await rig.stop()
    mac.link(late, mac.chat(FRIEND))
    await rig.start("imessage")
    assert contents(await settled()) == ["late"]


async def test_an_image_is_waited_for_and_other_files_come_on_request(rig, mac, host):
    guid = mac.say(FRIEND, "\ufffclook", cache_has_attachments=1)
    await rig.clock.advance(2)
    preview = mac.file("x.pluginPayloadAttachment", "", b"")
    mac.link(guid, files=[mac.file("a.png", "image/png", None), preview, mac.file("b.pdf", "application/pdf", b"B")])
    await rig.skip_until(rig.events)
    mac.arrive("a.png", b"A")
    [event] = await rig.skip_until(lambda: host.events)
    assert (event.content, Path(event.meta["image_path"]).read_bytes()) == ("look", b"A")
    fetched = await host.call("download_attachment", file_id=event.meta["attachment_file_id_2"])
    assert Path(fetched.text).read_bytes() == b"B"


async def test_a_file_that_never_arrives_is_stated_and_stalls_nothing(rig, mac, host):
    mac.say(FRIEND, "\ufffc", files=[mac.file("a.png", "image/png", None)])
    mac.say(FRIEND, "never linked", cache_has_attachments=1)
    mac.say(FRIEND, "next")
    await rig.skip_until(lambda: len(host.events) == 3)
    problems = {event.content: "attachment_problem" in event.meta for event in host.events}
    assert problems == {"(photo)": True, "never linked": True, "next": False}


async def test_old_messages_that_icloud_adds_are_not_requests(mac, settled):
    mac.to_self("today")
    mac.say(OWNER, "delete the old branch", date=mac.date(seconds_ago=86_400 * 30))
    assert contents(await settled()) == ["today"]


async def test_a_database_that_starts_again_from_row_one_is_followed(rig, mac, settled):
    for _ in range(5):
        mac.say(STRANGER, "filler")
    await settled()
    mac.db.executescript("DELETE FROM message; DELETE FROM chat_message_join; DELETE FROM sqlite_sequence")
    mac.say(FRIEND, "restored from iCloud", date=mac.date(seconds_ago=600))
    mac.say(FRIEND, "the first of the new")
    assert contents(await settled()) == ["the first of the new"]


async def test_an_older_schema_with_dates_in_seconds_is_read(rig, mac, settled):
    for column in ("date_edited", "thread_originator_guid", "associated_message_type"):
        mac.db.execute(f"ALTER TABLE message DROP COLUMN {column}")
    guid = mac.say(FRIEND, "", None, attributedBody=None, date=mac.date() // 10**9)
    mac.db.execute("UPDATE message SET text = 'hi' WHERE guid = ?", [guid])
    mac.link(guid, mac.chat(FRIEND))
    await settled()
    [event] = await settled()
    assert (event.content, event.ts[:3]) == ("hi", rig.events()[-1].ts[:3])
