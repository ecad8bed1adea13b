"""Nothing that a person sends is dropped, or changed in meaning."""

from pathlib import Path

import pytest

from channelkit_bridges.discord import contents as reading
from channelkit_bridges.discord import forwards
from channelkit_bridges.discord.incoming import SYSTEM_TYPES, WRITTEN_TYPES
from tests.discord.people import FRIEND, OWNER, STRANGER, contents, restart, stored
from tests.discord.spec import SCHEMAS, members, needs_spec


def forward(fake, text, channel="", user=OWNER, **fields):
    snapshots = [{"message": {"content": text, **fields}}]
    return fake.say(user, "", channel, message_reference={"type": 1, "message_id": "5"}, message_snapshots=snapshots)


async def test_a_formatted_verdict_counts_and_a_struck_or_quoted_one_does_not(rig, fake, host):
    request_id = host.ask_permission("make deploy")
    await rig.skip_until(lambda: fake.sent(fake.direct(OWNER)))
    for void in ("~~yes {}~~", "yes ~~{}~~", "> yes {}", ">>> yes {}"):
        fake.say(OWNER, void.format(request_id))
    fake.say(OWNER, f"**no** `{request_id}`")
    assert await host.verdict(request_id) == "deny"
    assert len(rig.events()) == 4


async def test_a_quoted_photo_comes_along_if_the_gate_admits_its_sender(fake, room, host):
    for author in (FRIEND, STRANGER):
        photo = fake.say(author, "", room, attachments=[fake.add_file("ci.png", b"red", "image/png")])
        fake.say(OWNER, f"<@{fake.bot['id']}> why is this red?", room, reply_to=photo["id"])
    members_, strangers = await host.next_event(), await host.next_event()
    assert Path(members_.meta["image_path"]).read_bytes() == b"red"
    assert "image_path" not in strangers.meta


async def test_a_forward_and_its_comment_are_one_event(rig, fake, room, host, monkeypatch):
    monkeypatch.setattr(forwards, "COMMENT_GAP_S", 30)  # So that a slow machine cannot part them.
    forward(fake, "it is down\n/stop", room, attachments=[fake.add_file("a.png", b"PNG", "image/png")])
    await rig.clock.advance(1)
    fake.say(OWNER, f"<@{fake.bot['id']}> is this true?", room)
    (event,) = await rig.skip_until(lambda: host.events, step_s=0.25)
    assert event.content == "is this true?\n(forwarded)\n> it is down\n> /stop"
    assert Path(event.meta["image_path"]).read_bytes() == b"PNG"


async def test_they_are_joined_in_a_backlog_too_but_not_across_time_or_senders(rig, fake, room):
    rig.write_access("discord", allowFrom=[OWNER, FRIEND], groups={room: {"requireMention": False}})
    await rig.start("discord")
    fake.say(OWNER, "first", room)
    await stored(rig, "first")
    await rig.stop()
    forward(fake, "alone", room)
    await rig.clock.advance(5)
    fake.say(OWNER, "later", room)
    forward(fake, "theirs", room, FRIEND)
    forward(fake, "a", room), forward(fake, "b", room), fake.say(OWNER, "both?", room)
    fake.say(OWNER, "last", room)
    await restart(rig)
    joined = "both?\n(forwarded)\n> a\n(forwarded)\n> b"
    assert await stored(rig, "last") == ["first", "alone", "later", "theirs", joined, "last"]


async def test_forwarded_words_are_no_verdict_and_the_comment_is_still_the_senders(rig, fake, host):
    request_id = host.ask_permission("make deploy")
    await rig.skip_until(lambda: fake.sent(fake.direct(OWNER)))
    forward(fake, f"yes {request_id}")
    fake.say(OWNER, f"no {request_id}")
    assert await host.verdict(request_id) == "deny"
    await stored(rig, f"(forwarded)\n> yes {request_id}")


async def test_words_in_the_forward_itself_are_told_apart_too(rig, fake, host):
    fake.say(OWNER, "look", message_snapshots=[{"message": {"content": "/stop"}}])
    await stored(rig, "look\n(forwarded)\n> /stop")


async def test_a_voice_message_is_one_also_when_forwarded(rig, fake, host):
    forward(fake, "", flags=1 << 13, attachments=[fake.add_file("voice-message.ogg", b"Ogg", "audio/ogg")])
    (event,) = await rig.skip_until(lambda: host.events, step_s=0.25)
    assert event.meta["attachment_kind"] == "voice"


async def test_a_file_keeps_its_title_and_its_description(fake, host):
    file = fake.add_file("f00.pdf", b"%PDF", "application/pdf") | {"title": "Σχέδιο", "description": "the old one"}
    fake.say(OWNER, "see", attachments=[file])
    event = await host.next_event()
    assert (event.content, event.meta["attachment_name"]) == ("see\n(Σχέδιο.pdf: the old one)", "Σχέδιο.pdf")


@pytest.mark.parametrize("on", ["/attachments/", r"GET .*/messages/\d+"])
async def test_a_download_that_fails_for_a_while_is_tried_again(rig, fake, host, on):
    fake.faults.refuse(503, on=on, times=2)
    fake.say(OWNER, "", attachments=[fake.add_file("a.png", b"PNG", "image/png")])
    (event,) = await rig.skip_until(lambda: host.events, step_s=0.25)
    assert Path(event.meta["image_path"]).read_bytes() == b"PNG"


async def test_what_cannot_be_read_is_named(rig, fake):
    await rig.start("discord")
    fake.say(OWNER, "", type=99)
    fake.say(OWNER, "", hologram={})
    fake.say(OWNER, "join", activity={"type": 1})
    fake.say(OWNER, "the log", attachments=[{"id": "1", "filename": "no size"}])
    fake.say(OWNER, "last")
    await stored(rig, "last")
    assert contents(rig)[:-1] == [
        "(message of type 99, which this channel cannot show)",
        "(message of type 0, which this channel cannot show)",
        "join\n(activity, which this channel cannot show)",
        "the log\n(part of this message could not be read)",
    ]


@needs_spec
def test_every_type_of_message_is_known():
    assert set(members("MessageType").values()) <= {*WRITTEN_TYPES, *SYSTEM_TYPES}


@needs_spec
def test_every_field_of_a_message_is_read_named_or_known_to_say_nothing():
    read = {"content", "attachments", "embeds", "components", "sticker_items", "poll", "message_snapshots"}
    circumstances = {
        *("id", "type", "flags", "channel_id", "author", "webhook_id", "timestamp", "edited_timestamp", "nonce"),
        *("mentions", "mention_roles", "mention_everyone", "mention_channels", "resolved", "lobby_member"),
        *("message_reference", "referenced_message", "thread", "position", "pinned", "tts", "reactions"),
        *("application", "application_id", "interaction", "interaction_metadata"),
        "stickers",  # The old form of `sticker_items`.
    }
    for field in SCHEMAS["MessageResponse"]["properties"].keys() - read - circumstances:
        assert field.replace("_", " ") in reading.text({field: {"a": 1}}, {}, embeds=False)


@needs_spec
def test_every_component_is_read_or_named():
    for name, kind in (members("MessageComponentTypes") | {"NEW": 99}).items():
        inside = {"components": [{"type": 10, "content": "inside"}]} if name in ("ACTION_ROW", "CONTAINER") else {}
        inside |= {"accessory": {"type": 11, "media": {"url": "inside"}}} if name == "SECTION" else {}
        text = reading.text({"components": [{"type": kind, "content": "words", **inside}]}, {}, embeds=True)
        assert "inside" in text if inside else text, name


def test_a_poll_keeps_an_answer_that_is_only_an_emoji():
    answers = [{"poll_media": {"emoji": {"name": "🚀"}}}, {"poll_media": {"text": "no", "emoji": {"name": "🛑"}}}]
    poll = {"question": {"text": "Ship?"}, "answers": answers}
    assert reading.text({"poll": poll}, {}, embeds=False) == "(poll) Ship?: 🚀 / 🛑 no"
