"""Nothing that a person sends is dropped, or changed in meaning."""

import re
from pathlib import Path

import pytest

from channelkit.testing.telegram import TelegramFault
from channelkit_bridges.telegram import contents, formatting
from tests.telegram.spec import TYPES, needs_spec, sample

GROUP = -1007
FORWARD = {"type": "hidden_user", "date": 1, "sender_user_name": "Grace"}
UNAVAILABLE = TelegramFault.bad_request("wrong file_id or the file is temporarily unavailable")


def over(text, part, kind, **fields):
    return {"type": kind, "offset": text.index(part), "length": len(part), **fields}


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


@pytest.mark.parametrize(
    ("text", "styles", "read"),
    [
        ("drop orders orders_tmp", [("orders", "strikethrough")], "drop ~~orders~~ orders_tmp"),
        ("open init.py", [("init", "italic")], "open __init__.py"),
        ("a  b  c", [(" b ", "spoiler")], "a || b || c"),
        ("run rm -r a now", [("rm -r a", "code")], "run `rm -r a` now"),
        ("a b c", [("a ", "bold"), ("b c", "bold"), ("b", "italic")], "**a __b__ c**"),
        ("a\nb c", [("a\nb", "blockquote"), ("a\nb", "strikethrough")], "> ~~a\n> b~~ c"),
        ("no abcde see init.py", [("abcde", "code"), ("init", "italic")], "no abcde see __init__.py"),
        ("/use api", [("api", "code")], "/use api"),
        ("x ``` y", [("x ``` y", "pre")], "````\nx ``` y\n````"),
    ],
)
def test_formatting_is_written_out(text, styles, read):
    assert formatting.write_out(text, [over(text, *style) for style in styles]) == read


@pytest.mark.parametrize("kind", ["bold", "italic", "underline", "spoiler", "code", "pre"])
async def test_a_formatted_verdict_counts_and_a_struck_or_quoted_one_does_not(rig, host, ada, stored, kind):
    request_id = host.ask_permission("make deploy")
    await rig.skip_until(lambda: ada.chat.find(request_id))
    yes, no = f"yes {request_id}", f"no {request_id}"
    for part, void in ((yes, "strikethrough"), ("es", "strikethrough"), (yes, "blockquote")):
        ada.say(yes, entities=[over(yes, part, void), over(yes, yes, kind)])
    ada.say(rich_message={"blocks": [paragraph({"type": "strikethrough", "text": yes})]})
    ada.say(rich_message={"blocks": [{"type": "blockquote", "blocks": [paragraph(yes)]}]})
    ada.say(no, entities=[over(no, request_id, kind)])
    assert await host.verdict(request_id) == "deny"
    assert len(await stored()) == 5


async def test_a_formatted_command_stays_one(rig, host, ada, stored, allow_groups):
    allow_groups(GROUP)
    ada.say("/help", entities=[over("/help", "/help", "code")])
    ada.say("/help", entities=[over("/help", "/help", "pre")])
    ada.say(rich_message={"blocks": [paragraph({"type": "bold", "text": "/help"})]})
    ada.within(GROUP).say("@fake_bot /help", entities=[over("@fake_bot /help", "@fake_bot /help", "bold")])
    ada.say("/stop", entities=[over("/stop", "/stop", "strikethrough")])
    assert [event.content for event in await stored()] == ["~~/stop~~"]


async def test_a_rich_message_arrives_with_its_files_and_its_mention(telegram, host, ada, allow_groups):
    allow_groups(GROUP)
    telegram.files["shot"] = b"jpeg"
    photo = [{"file_id": "shot", "file_unique_id": "shot", "width": 9, "height": 9}]
    task = {"label": "•", "has_checkbox": True, "is_checked": True, "blocks": [paragraph("back up"), paragraph("all")]}
    blocks = [
        paragraph({"type": "mention", "text": "@fake_bot", "username": "fake_bot"}, " do this"),
        {"type": "heading", "size": 2, "text": "Plan"},
        {"type": "list", "items": [task]},
        {"type": "table", "cells": [[{"text": "a|b"}, {}], [{"text": "1"}, {"text": "2"}]]},
        paragraph("10", {"type": "superscript", "text": "6"}, " ", {"type": "url", "text": "CI", "url": "https://c.i"}),
        {"type": "collage", "blocks": [{"type": "photo", "photo": photo}], "caption": {"text": "red"}},
        {"type": "hologram", "text": "new"},
    ]
    ada.within(GROUP).say(rich_message={"blocks": blocks})
    event = await host.next_event()
    assert event.content.split("\n\n") == [
        "do this",
        "## Plan",
        "• [x] back up\n  all",
        "| a\\|b |  |\n| 1 | 2 |",
        "10<superscript>6</superscript> CI (https://c.i)",
        "(photo)\nred",
        "(hologram, which this channel cannot show)\nnew",
    ]
    assert Path(event.meta["image_path"]).read_bytes() == b"jpeg"


async def test_a_checklist_arrives_and_so_does_what_is_done_to_it(running, ada, stored):
    tasks = [{"id": 1, "text": "test", "completion_date": 5}, {"id": 2, "text": "ship"}]
    listed = ada.say(checklist={"title": "Release", "tasks": tasks})["message"]
    ada.say(checklist_tasks_done={"checklist_message": listed, "marked_as_done_task_ids": [2]})
    ada.say(checklist_tasks_added={"tasks": [{"id": 3, "text": "tell"}]})
    ada.say("why?", reply_to=listed["message_id"], reply_to_checklist_task_id=2)
    events = await stored()
    assert [event.content for event in events[:3]] == [
        "(checklist) Release\n- [x] test\n- [ ] ship",
        "(checklist: marked task 2 as done)",
        "(checklist: added tasks)\n- [ ] tell",
    ]
    assert [event.meta["reply_to_text"] for event in (events[1], events[3])] == [events[0].content, "ship"]


@needs_spec
def test_every_field_of_a_message_is_read_named_or_known_to_say_nothing():
    fields = {field["name"]: field for field in TYPES["Message"]["fields"]}
    assert fields.keys() >= contents.METADATA_FIELDS | contents.SERVICE_FIELDS
    for name in fields.keys() - contents.METADATA_FIELDS - contents.SERVICE_FIELDS:
        for whole in (False, True):
            message = {name: sample(fields[name]["types"][0], name, whole=whole)}
            assert contents.text(message) or contents.attachments(message), name
    for name in contents.SERVICE_FIELDS:
        assert not contents.text({name: sample(fields[name]["types"][0])})
    assert "hologram" in contents.text({"hologram": {}})
    assert "paid media" in contents.text({"paid_media": {"paid_media": []}, "caption": "look"})


@needs_spec
def test_every_kind_of_entity_is_written_out_or_known_to_be_in_the_text():
    kinds = re.findall(r'"(\w+)" \(', TYPES["MessageEntity"]["fields"][0]["description"])
    plain = {
        kind
        for kind in [*kinds, "new"]
        if formatting.write_out("x", [over("x", "x", kind, url="u", unix_time=1)]) == "x"
    }
    assert plain == {
        *("mention", "hashtag", "cashtag", "bot_command", "url", "email", "phone_number"),
        *("text_mention", "custom_emoji"),
    }


@needs_spec
def test_every_part_of_a_rich_message_is_read():
    inline = [paragraph(sample(kind, whole=True)) for kind in TYPES["RichText"]["subtypes"]]
    for block in (*inline, *(sample(kind, whole=True) for kind in TYPES["RichBlock"]["subtypes"])):
        message = {"rich_message": {"blocks": [paragraph("x"), block]}}
        text = contents.text(message)
        words = re.findall(
            r"«[\w.]*\.(?:text|credit|summary|caption|label|expression|url|alternative_text)»", str(block)
        )
        assert "cannot show" not in text and [word for word in words if word not in text] == []
        assert bool(contents.attachments(message)) == ("file_id" in str(block))


def test_a_poll_keeps_its_description_and_pictures_and_a_live_photo_its_film():
    photo = [{"file_id": "p", "file_unique_id": "p", "width": 9, "height": 9}]
    options = [{"text": "A", "media": {"photo": photo}}, {"text": "B", "media": {"link": {"url": "https://b.c"}}}]
    poll = {"poll": {"question": "Which?", "description": "By noon", "options": options}}
    assert contents.text(poll) == "(poll: Which? A (photo) / B (https://b.c))\nBy noon"
    assert [file.file_id for file in contents.attachments(poll)] == ["p"]
    live = {"photo": photo, "live_photo": {"file_id": "v", "photo": photo}}
    assert [(file.file_id, file.kind) for file in contents.attachments(live)] == [("p", "photo"), ("v", "video")]


async def test_a_quoted_photo_comes_along_if_the_gate_admits_its_sender(telegram, host, ada, allow_groups):
    allow_groups(GROUP)
    for author in (222, 999):
        photo = telegram.person(author).within(GROUP).attach("photo", b"red")["message"]
        ada.within(GROUP).say("@fake_bot why is this red?", reply_to=photo["message_id"])
    origin = {"type": "user", "date": 1, "sender_user": ada.user}
    ada.say("and this?", external_reply={"origin": origin, "photo": photo["photo"]})
    members, strangers, elsewhere = [await host.next_event() for _ in range(3)]
    assert [Path(each.meta["image_path"]).read_bytes() for each in (members, elsewhere)] == [b"red"] * 2
    assert "image_path" not in strangers.meta and telegram.calls["getFile"] == 2


async def test_an_album_has_the_file_that_it_quotes_once(rig, host, ada):
    first = ada.attach("document", b"log")["message"]["message_id"]
    for _ in range(2):
        ada.attach("document", b"x", media_group_id="7", reply_to=first)
    await rig.skip_until(lambda: len(host.events) == 2)
    assert host.events[1].meta["attachment_count"] == "3"


async def test_a_comment_and_what_it_forwards_are_one_event(rig, telegram, host, ada, stored, allow_groups):
    allow_groups(GROUP)
    ada, answer = ada.within(GROUP), telegram.updates.poll

    async def forward_once_the_comment_is_out(fields):
        updates = await answer(fields)
        if len(ada.chat.messages) == 1:
            at = ada.chat.messages[1]["date"]
            ada.say("it is down\n/stop", forward_origin=FORWARD, date=at)
            ada.attach("document", b"log", forward_origin=FORWARD, date=at)
        return updates

    telegram.updates.poll = forward_once_the_comment_is_out
    ada.within(111).say("so that the next poll is the one above")
    await stored()
    ada.say("@fake_bot is this true?")
    _, event = await stored()
    assert event.content == "is this true?\n(forwarded from Grace)\n> it is down\n> /stop\n(forwarded from Grace)"
    await rig.skip_until(lambda: len(host.events) == 2)
    assert host.events[1].meta["attachment_kind"] == "document"


async def test_forwarded_words_are_no_verdict_and_the_comment_is_still_the_senders(rig, host, ada, stored):
    request_id = host.ask_permission("make deploy")
    await rig.skip_until(lambda: ada.chat.find(request_id))
    ada.say("yes")
    for text in (request_id, f"yes {request_id}", "/stop"):
        ada.say(text, forward_origin=FORWARD)
    ada.say(f"no {request_id}")
    ada.say("why", forward_origin=FORWARD)
    assert await host.verdict(request_id) == "deny"
    assert [event.content.count("forwarded from") for event in await stored()] == [3, 1]


async def test_a_later_forward_or_anothers_is_an_event_of_its_own(running, telegram, ada, stored, allow_groups):
    allow_groups(GROUP, requireMention=False)
    at = ada.within(GROUP).say("hello")["message"]["date"]
    telegram.person(222).within(GROUP).say("theirs", forward_origin=FORWARD)
    ada.within(GROUP).say("later", forward_origin=FORWARD, date=at + 5)
    assert [event.content for event in await stored()] == ["hello", "theirs", "later"]


@pytest.mark.parametrize(("method", "fault"), [("getFile", UNAVAILABLE), ("file", TelegramFault(502, "Bad Gateway"))])
async def test_a_download_that_fails_for_a_while_is_tried_again(rig, telegram, host, ada, method, fault):
    telegram.faults.add(method, fault, fault)
    ada.attach("photo", b"jpeg")
    (event,) = await rig.skip_until(lambda: host.events, step_s=0.25)
    assert Path(event.meta["image_path"]).read_bytes() == b"jpeg"


async def test_a_file_that_stays_unavailable_is_reported(rig, telegram, host, ada):
    telegram.faults.always("getFile", UNAVAILABLE)
    ada.attach("photo", b"jpeg")
    (event,) = await rig.skip_until(lambda: host.events, step_s=0.25)
    assert "temporarily unavailable" in event.meta["attachment_problem"]


async def test_the_sender_too_is_told_of_what_cannot_be_shown(rig, host, ada):
    ada.say(rich_message={"blocks": [{"type": "hologram"}]})
    await host.next_event()
    assert "hologram" in (await rig.skip_until(lambda: ada.chat.find("cannot be passed on"))).text
