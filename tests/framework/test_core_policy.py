"""What the core decides for every bridge: quotes, eager downloads, problem lists and backoff."""

import pytest

from channelkit import Attachment, Author, Retry, Room
from channelkit.api.backoff import backoff_s


@pytest.mark.parametrize(
    ("author", "shown"),
    [
        (None, False),
        (Author("2", name="bob"), True),
        (Author(own=True), True),
        (Author("7", name="mallory"), False),
        (Author(name="mallory"), False),
    ],
)
async def test_a_quote_and_its_authors_name_pass_the_gate(rig, chat, author, shown):
    await chat.say("this", reply_to="9", reply_to_text="quoted", reply_to_author=author)
    [event] = rig.events()
    assert ("quoted" in str(event), "reply_to_withheld" in event.meta) == (shown, not shown)
    assert event.meta.get("reply_to_user") == ("bob" if author and author.id == "2" else None)


@pytest.mark.parametrize(("bot", "shown"), [(False, True), (True, False)])
async def test_an_open_group_admits_the_quotes_of_people_and_not_of_bots(rig, chat, bot, shown):
    rig.write_access("chat", groups={"room": {"requireMention": False, "allowFrom": ["*"]}})
    await chat.say("this", room=Room("room"), reply_to_text="quoted", reply_to_author=Author("7", bot=bot))
    assert ("quoted" in str(rig.events())) == shown


@pytest.mark.parametrize(
    ("fields", "fetched"),
    [
        ({"kind": "photo"}, True),
        ({"kind": "voice"}, True),
        ({"pasted": True}, True),
        ({}, False),
        ({"kind": "photo", "size": 21 * 2**20}, False),
        ({"kind": "photo", "problem": "it is gone"}, False),
        ({"kind": "photo", "eager": False}, False),
        ({"eager": True, "size": 21 * 2**20}, True),
    ],
)
async def test_what_is_the_message_itself_is_fetched_at_once(rig, chat, fields, fetched):
    host = await rig.session("chat")
    chat.downloads["f"] = b"content"
    await chat.say("look", attachments=(Attachment(file_id="f", **fields),))
    assert bool((await host.next_event()).meta.keys() & {"image_path", "file_path"}) == fetched


async def test_problems_are_listed_by_topic_until_cleared_or_lapsed(rig, chat):
    def shown():
        return rig.bridge_status("chat")["detail"]

    chat.core.report("old")
    chat.core.report("lasting")
    chat.core.report("passing", topic="flood", for_s=100)
    assert (shown(), rig.bridge_status("chat")["state"]) == ("lasting | passing", "degraded")
    await rig.clock.advance(101)
    assert shown() == "lasting"
    chat.core.report(None)
    assert rig.bridge_status("chat")["state"] == "running"
    for number in range(100):
        chat.core.report(str(number), topic=str(number))
    assert shown() == "95 | 96 | 97 | 98 | 99"


def test_backoff_doubles_with_jitter_up_to_a_cap_unless_the_platform_names_a_time():
    for failures, longest_s in [(1, 1), (2, 2), (5, 16), (6, 30), (10**6, 30)]:
        waits = {backoff_s(failures, Retry("down")) for _ in range(20)}
        assert len(waits) > 1
        assert longest_s / 2 <= min(waits) <= max(waits) <= longest_s
    assert backoff_s(1, Retry("slow down", after_s=300)) == 300
