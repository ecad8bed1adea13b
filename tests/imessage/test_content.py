"""Nothing that is sent is dropped, or changed in meaning."""

from pathlib import Path

import pytest

from channelkit.testing.imessage import OWNER, attributed_body
from channelkit_bridges.imessage.chat_db import ChatDb
from tests.imessage.conftest import FRIEND

STRIKE = "__kIMTextStrikethroughAttributeName"
PREVIEW = {"balloon_bundle_id": "com.apple.messages.URLBalloonProvider"}
LINK = "https://x.test/a"
STRANGER = "+15550109999"


async def first_event(rig, host):
    """Its files are waited for in real time, or the clock would outrun a slow `sips`."""
    await rig.skip_until(rig.events)
    return await host.next_event()


async def test_strikethrough_a_hidden_address_and_a_subject_are_kept(mac, host, settled):
    link = {"__kIMLinkAttributeName": LINK}
    pieces = ("😀 drop ", ("orders ", {STRIKE: 1}), ("tmp", {STRIKE: 0}), " ", ("docs", link), " ", ("x.test/a", link))
    guid = mac.say(FRIEND, "", attributedBody=attributed_body(*pieces), subject="Urgent")
    with mac.db:
        mac.db.execute("UPDATE message SET text = '😀 drop orders tmp docs x.test/a' WHERE guid = ?", [guid])
    mac.say(FRIEND, "this", thread_originator_guid=guid)
    first, reply = await settled()
    assert first.content == reply.meta["reply_to_text"] == f"Urgent\n😀 drop ~~orders~~ tmp docs ({LINK}) x.test/a"


async def test_what_is_struck_through_or_spoken_is_no_verdict(rig, mac, host):
    request_id = host.ask_permission()
    await rig.skip_until(mac.sent)
    yes = f"yes {request_id}"
    struck = attributed_body((yes, {STRIKE: 1}))
    for body in (struck, struck[:-9], attributed_body("yes ", (request_id, {STRIKE: 1}))):
        for copy in (1, 0):
            mac.say(OWNER, "", attributedBody=body, is_from_me=copy)
    spoken = attributed_body(("\ufffc", {"IMAudioTranscription": yes}))
    mac.say(OWNER, "", attributedBody=spoken, files=[mac.file("Audio Message.caf", "", b"V")])
    mac.to_self(f"no {request_id}")
    assert await rig.skip_until(lambda: host.verdicts) == [(request_id, "deny")]
    assert len(rig.events()) == 4


@pytest.mark.parametrize("transcript", ["ship it", ""])
async def test_a_voice_message_has_its_transcript_apart_from_its_text(rig, mac, transcript):
    body = attributed_body(("\ufffc", {"IMAudioTranscription": transcript} if transcript else {}))
    guid = mac.say(FRIEND, "", attributedBody=body, is_audio_message=1, files=[mac.file("Audio.caf", "", b"V")])
    [row] = await ChatDb(rig.env).with_guids([guid])
    assert (row.shown, [(file.kind, file.transcript) for file in row.files]) == ("", [("voice", transcript)])


@pytest.mark.parametrize(("name", "mime"), [("IMG_1.HEIC", "image/heic"), ("a.heif", ""), ("scan.tiff", "image/tiff")])
async def test_a_picture_that_claude_cannot_read_comes_as_a_jpeg_beside_the_original(rig, mac, host, name, mime):
    mac.say(FRIEND, "\ufffc", files=[mac.file(name, mime, b"pixels")])
    meta = (await first_event(rig, host)).meta
    assert (Path(meta["image_path"]).suffix, Path(meta["image_path"]).read_bytes()) == (".jpg", b"JPEG of pixels")
    original = await host.call("download_attachment", file_id=meta["attachment_file_id_2"])
    assert Path(original.text).read_bytes() == b"pixels"


@pytest.mark.parametrize("has_sips", [True, False])
async def test_a_conversion_that_fails_is_stated(rig, mac, host, has_sips):
    if not has_sips:
        Path(rig.env["PATH"], "sips").unlink()
    mac.say(FRIEND, "look", files=[mac.file("a.heic", "image/heic", b"")])
    assert "sips" in (await first_event(rig, host)).meta["attachment_problem"]


@pytest.mark.parametrize(
    ("rows", "whole"),
    [
        (["read", LINK], f"read\n{LINK}"),
        ([LINK, "is down"], f"{LINK}\nis down"),
        ([f"read {LINK}", LINK], f"read {LINK}"),
        ([f"read {LINK}/b", LINK], f"read {LINK}/b\n{LINK}"),
    ],
)
async def test_a_text_and_its_link_preview_are_one_event(rig, still_clock, mac, host, settled, rows, whole):
    for text in rows:
        for copy in (1, 0):
            preview = {**PREVIEW, "cache_has_attachments": 1} if text == LINK else {}
            mac.say(OWNER, text, is_from_me=copy, **preview)
        await rig.clock.advance(1)
    assert [event.content for event in await settled()] == [whole]


async def test_a_link_that_comes_during_a_slow_poll_still_joins_its_text(rig, mac, host, monkeypatch):
    with_guids = ChatDb.with_guids

    async def slow_once(db, guids):
        monkeypatch.setattr(ChatDb, "with_guids", with_guids)
        mac.say(FRIEND, LINK, date=written, **PREVIEW)
        await rig.clock.advance(3)
        return await with_guids(db, guids)

    monkeypatch.setattr(ChatDb, "with_guids", slow_once)
    mac.say(FRIEND, "read", date=(written := mac.date()))
    assert (await first_event(rig, host)).content == f"read\n{LINK}"


async def test_a_link_joins_only_its_own_senders_text_of_the_same_moment(rig, mac, settled):
    team = mac.chat(FRIEND, STRANGER, name="team")
    rig.write_access("imessage", allowFrom=[FRIEND], groups={team: {}}, mentionPatterns=["@claude"])
    await rig.start("imessage")
    await rig.stop()
    mac.say(FRIEND, "earlier", date=mac.date(seconds_ago=30))
    mac.say(FRIEND, LINK, **PREVIEW)
    mac.say(FRIEND, "@claude read", team)
    mac.say(STRANGER, f"{LINK}/stranger", team, **PREVIEW)
    mac.say(FRIEND, f"{LINK}/team", team, **PREVIEW)
    await rig.clock.advance(30)
    await rig.start("imessage")
    assert [event.content for event in await settled()] == ["earlier", LINK, f"@claude read\n{LINK}/team"]


async def test_a_message_that_waits_for_its_link_survives_a_restart(rig, mac, settled):
    await rig.start("imessage")
    mac.say(FRIEND, "waiting")
    await rig.clock.advance(1.5)
    await rig.stop()
    await rig.start("imessage")
    assert [event.content for event in await settled()] == ["waiting"]


async def test_an_apps_message_is_named(mac, host, settled):
    mac.say(FRIEND, "\ufffd", balloon_bundle_id="com.apple.messages.MSMessageExtensionBalloonPlugin:0:com.apple.Polls")
    assert "com.apple.Polls" in (await settled())[0].content


@pytest.mark.parametrize("author", [FRIEND, STRANGER])
async def test_a_quoted_photo_comes_if_its_author_is_admitted(rig, mac, host, author):
    team = mac.chat(FRIEND, STRANGER, name="team")
    rig.write_access("imessage", allowFrom=[FRIEND], groups={team: {}}, mentionPatterns=["@claude"])
    photo = mac.say(author, "\ufffc", team, files=[mac.file("a.png", "image/png", b"A")])
    mac.say(FRIEND, "@claude why is this red?", team, thread_originator_guid=photo)
    assert ("image_path" in (await first_event(rig, host)).meta) == (author == FRIEND)


async def test_a_group_that_was_listed_before_macos_26_still_works(rig, mac, host):
    mac.prefix, listed = "any", "iMessage;+;chat-team"
    team, other = mac.chat(FRIEND, name="team"), mac.chat(FRIEND, name="other")
    rig.write_access("imessage", allowFrom=[FRIEND], groups={listed: {"requireMention": False}})
    mac.say(FRIEND, "unlisted", other)
    mac.say(FRIEND, "hi", team)
    assert (await first_event(rig, host)).content == "hi"
    for chat in (listed, team):
        assert (await host.call("reply", chat_id=f"imessage:{chat}", text="ok")).text == "sent"
        assert "hi" in (await host.call("chat_messages", chat_guid=chat)).text
    assert [call.recipient for call in mac.calls()] == [team, team]


async def test_two_groups_that_differ_in_their_service_are_not_one(rig, mac, host, settled):
    rig.write_access("imessage", allowFrom=[FRIEND], groups={"SMS;+;chat-team": {"requireMention": False}})
    mac.say(FRIEND, "unlisted", mac.chat(FRIEND, name="team"))
    assert await settled() == []


async def test_an_sms_chat_is_recognised_on_macos_26(rig, mac, host):
    mac.prefix = "any"
    chat = mac.chat(FRIEND, service="SMS")
    mac.fail_next_send(-1728)
    await host.call("reply", chat_id=f"imessage:{chat}", text="by SMS")
    assert "service type is SMS" in mac.calls()[-1].script
    await host.call("reply", chat_id=f"imessage:{FRIEND}", text="by iMessage")
    assert mac.calls()[-1].recipient == f"iMessage;-;{FRIEND}"
