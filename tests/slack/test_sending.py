from itertools import chain
from pathlib import Path

import pytest

from channelkit import Outgoing
from channelkit.testing import until
from channelkit.testing.slack import shown_text
from channelkit_bridges.slack import outgoing_blocks
from tests.support import code_talk
from tests.support.steps import finished

FAMILY = "👨‍👩‍👧‍👦"


@pytest.fixture
def reply(rig, host):
    return lambda text, chat="D1", **more: finished(rig, host.call("reply", chat_id=f"slack:{chat}", text=text, **more))


def containers(message):
    return message["blocks"][0]["elements"]


async def test_markdown_becomes_rich_text_and_pings_nobody(slack, reply):
    await reply("**v1.2** (a_b) x<y! @everyone <!channel> <@U2> [docs](https://x.test/a) https://x.test/b.")
    [section] = containers(slack.sent("D1")[0])
    assert section["elements"] == [
        {"type": "text", "text": "v1.2", "style": {"bold": True}},
        {"type": "text", "text": " (a_b) x<y! @everyone <!channel> <@U2> "},
        {"type": "link", "text": "docs", "url": "https://x.test/a"},
        {"type": "text", "text": " "},
        {"type": "link", "text": "https://x.test/b", "url": "https://x.test/b"},
        {"type": "text", "text": "."},
    ]
    assert slack.workspace.pings == []
    assert [given["unfurl_links"] for method, given in slack.calls if method == "chat.postMessage"] == [False]


async def test_refused_formatting_is_sent_once_more_as_plain_text(slack, reply):
    slack.fail("chat.postMessage", "invalid_blocks")
    assert not (await reply("**bold**")).is_error
    assert [containers(each)[0]["elements"] for each in slack.sent("D1")] == [[{"type": "text", "text": "bold"}]]


@pytest.mark.parametrize(
    "text",
    ["a" * 2999 + FAMILY, "a" * 2996 + FAMILY, "😀" * 3000, "<&>" * 1000],
    ids=["family", "inside", "astral", "escapes"],
)
async def test_long_text_is_split_within_slacks_limits(slack, reply, text):
    assert not (await reply(text, format="text")).is_error
    assert "".join(slack.texts("D1")) == text
    assert sum(FAMILY in part for part in slack.texts("D1")) == text.count(FAMILY)


async def test_every_part_of_long_code_is_a_code_block_and_tables_keep_their_cells(slack, reply):
    lines = [f"line {number} = `{number}` * 2" for number in range(300)]
    await reply("```python\n" + "\n".join(lines) + "\n```")
    assert {box["type"] for each in slack.sent("D1") for box in containers(each)} == {"rich_text_preformatted"}
    assert "".join(slack.texts("D1")).splitlines() == lines
    rows = [[f"r{row}c{column}" for column in range(3)] for row in range(40)]
    await reply("\n".join("|".join(row) for row in [rows[0], ["-"] * 3, *rows[1:]]).replace("-", "---"), "D2")
    assert all(cell in slack.texts("D2")[0] for row in rows for cell in row)


async def test_a_rate_limit_delays_parts_without_losing_or_repeating_any(slack, reply):
    slack.fail("chat.postMessage", "ratelimited", status=429, retry_after=2, after=1)
    text = "a" * 3000 + "b" * 3000 + "c"
    assert (await reply(text)).text.startswith("sent 3 parts")
    assert "".join(slack.texts("D1")) == text
    slack.fail("chat.postMessage", "ratelimited", status=429, retry_after=1000, after=1)
    assert (await reply(text, "D2")).text.startswith("sent 1 of 3 parts")


async def test_every_part_and_file_of_an_answer_stays_in_the_thread(rig, slack, host):
    asked = slack.mention("U1", "report?")
    (file := rig.project / "report é.bin").write_bytes(content := bytes(range(256)) * 4000)
    slack.fail("upload", status=503)
    result = await finished(rig, host.reply(await host.next_event(), "x" * 3001, files=[str(file)]))
    assert result.text.startswith("sent 3 parts")
    assert [each["thread_ts"] for each in slack.sent("C1")] == [asked["ts"]] * 3
    [shared] = slack.sent("C1")[-1]["files"]
    assert (shared["name"], slack.workspace.contents[shared["id"]]) == (file.name, content)


async def test_replies_go_only_to_admitted_chats(slack, reply):
    for chat in ("D9", "U9", "C2", "D9/1.000000", "#general"):
        assert (await reply("psst", chat)).is_error
    assert not (await reply("by user ID", "U2")).is_error
    assert [given["channel"] for method, given in slack.calls if method == "chat.postMessage"] == ["D2"]


async def test_a_missing_scope_is_named(slack, reply):
    slack.scopes.remove("chat:write")
    assert "add the scope chat:write" in (await reply("hi")).text


async def test_claude_edits_and_reacts(rig, slack, host, reply):
    asked = slack.say("U1", "hi")
    await reply("working")
    ts = slack.sent("D1")[0]["ts"]
    await finished(rig, host.call("edit_message", chat_id="slack:D1", message_id=ts, text="done <!here>"))
    assert (slack.texts("D1"), slack.workspace.pings) == (["done <!here>"], [])
    for emoji in ("👍🏽", "👍", ":eyes:", "🚀", "❤️"):
        assert (await host.call("react", chat_id="slack:D1", message_id=asked["ts"], emoji=emoji)).text == "reacted"
    assert [name for _, _, name in slack.workspace.reactions] == ["+1::skin-tone-4", "+1", "eyes", "rocket", "heart"]
    for emoji in ("👍👍", "é", ":no_such:"):
        assert "Slack name" in (await host.call("react", chat_id="slack:D1", message_id=asked["ts"], emoji=emoji)).text
    await until(slack.all_acknowledged)
    assert len(rig.events()) == 1


async def test_history_leaves_out_strangers_and_offers_old_files(slack, host, reply):
    file = slack.workspace.add_file("old.txt", b"old")
    first = slack.say("U2", "with a file", "C1", files=[file], subtype="file_share")
    slack.say("U9", "from a stranger", "C1")
    await reply("ours", "C1")
    for number in range(230):
        slack.workspace.add("C1", {"user": "U1", "text": f"reply {number}", "thread_ts": first["ts"]})
    lines = (await host.call("fetch_messages", chat_id="slack:C1")).text.splitlines()
    assert ["user2: with a file" in lines[0], "me: ours" in lines[1], "1 from senders" in lines[2]] == [True] * 3
    fetched = await host.call("download_attachment", chat_id="slack:C1", message_id=first["ts"])
    assert Path(fetched.text.splitlines()[1].split()[0]).read_bytes() == b"old"
    thread = await host.call("fetch_messages", chat_id=f"slack:C1/{first['ts']}", limit=2)
    assert [line.split(": ")[1].split("  ")[0] for line in thread.text.splitlines()] == ["reply 228", "reply 229"]


async def test_images_come_with_the_message_and_other_files_on_request(slack, host):
    add = slack.workspace.add_file
    files = [add("a.png", b"A", mimetype="image/png"), add("b.pdf", b"B"), add("huge.iso", size=2**31)]
    slack.say("U1", "caption", files=files, subtype="file_share")
    event = await host.next_event()
    assert (event.content, Path(event.meta["image_path"]).read_bytes()) == ("caption", b"A")
    assert "larger than 100 MiB" in event.meta["attachment_problem_3"]
    fetched = await host.call("download_attachment", file_id=event.meta["attachment_file_id_2"])
    assert Path(fetched.text).read_bytes() == b"B"


async def test_a_hanging_download_does_not_stall_the_chat(rig, slack, host):
    slack.downloads.clear()
    voice = slack.workspace.add_file("clip.m4a", b"V", mimetype="audio/mp4", subtype="slack_audio")
    slack.say("U1", "", files=[voice, slack.workspace.add_file("a.png", b"A", mimetype="image/png")])
    slack.say("U1", "next")
    await rig.skip_until(lambda: len(host.events) == 2)
    assert [event.content for event in host.events] == ["(voice message) (photo)", "next"]
    assert "attachment_problem_2" in host.events[0].meta


async def test_the_token_goes_only_to_slack_and_a_sign_in_page_is_not_a_file(slack, host):
    elsewhere = slack.workspace.add_file("a.doc", b"A")
    # The same server under another name, so that a request would succeed.
    elsewhere["url_private"] = elsewhere["url_private"].replace("127.0.0.1", "localhost")
    slack.say("U1", "two files", files=[elsewhere, slack.workspace.add_file("b.doc", b"B")])
    await host.next_event()
    assert "not stored in Slack" in (await host.call("download_attachment", file_id="F1")).text
    slack.fail("download", status=302)
    assert "HTTP 302" in (await host.call("download_attachment", file_id="F2")).text


async def test_an_external_file_cannot_aim_the_token_at_slacks_own_api(slack, host):
    external = slack.workspace.add_file("a.doc", is_external=True)
    external["url_private"] = f"{slack.api_url}conversations.history?channel=D2"
    # In a shared channel, the event says nothing of a file but its ID.
    slack.say("U1", "a file", files=[{"id": external["id"], "file_access": "check_file_info"}])
    await host.next_event()
    assert "not stored in Slack" in (await host.call("download_attachment", file_id="F1")).text


@pytest.mark.parametrize("chat", ["D1", "U1", "thread"])
async def test_a_choice_is_a_button_whose_press_arrives_once(rig, slack, host, reply, chat):
    channel = "C1" if chat == "thread" else "D1"
    if chat == "thread":
        chat = f"C1/{slack.say('U9', 'topic', 'C1')['ts']}"
    await reply("Which?", chat, choices=["Red", "Blue"])
    offer = dict(slack.sent(channel)[0])
    for user in ("U9", "U1", "U1"):
        slack.press(user, channel, offer, "Blue")
    await until(lambda: len(slack.workspace.ephemeral_messages) == 3)
    assert [(event.content, event.chat_id) for event in rig.events()] == [("Blue", f"slack:{chat.replace('U', 'D')}")]
    await rig.skip_until(lambda: len(slack.sent(channel)[0]["blocks"]) == 1)
    assert shown_text(slack.sent(channel)[0]) == "Which?\n→ Blue"


async def test_what_claude_writes_about_code_loses_no_character_and_gains_no_link(slack, reply):
    texts, words = zip(*code_talk.replies(seed=1, count=80), strict=True)
    await reply("\n\n".join(texts))
    assert code_talk.missing(chain(*words), "".join(slack.texts("D1"))) is None
    boxes = [box for posted in slack.sent("D1") for box in containers(posted)]
    assert [element for box in boxes for element in box["elements"] if element["type"] != "text"] == []
    assert slack.workspace.pings == []


@pytest.mark.parametrize(
    "address", ["https://x.test/Rust_(language)", "http://localhost:3000/a?b=1&c=%20#d", "https://x.test/é"]
)
@pytest.mark.parametrize("sentence", ["{}", "See {}.", "(at {}), then", 'url="{}"', "见{}。"])
def test_a_bare_address_is_linked_whole(address, sentence):
    [section] = containers(outgoing_blocks.content(Outgoing("D1", sentence.format(address))))
    assert [each["url"] for each in section["elements"] if each["type"] == "link"] == [address]


async def test_reactions_have_slacks_own_names(slack, host):
    names = {"💪": "muscle", "🚧": "construction", FAMILY: "man-woman-girl-boy", "🇳🇴": "flag-no", "1️⃣": "one"}
    names |= {"✔": "heavy_check_mark", "👩🏿‍💻": "female-technologist::skin-tone-6", ":party-parrot:": "party-parrot"}
    slack.workspace.emoji |= {name.partition("::")[0] for name in names.values()}
    asked = slack.say("U1", "hi")
    await host.next_event()
    for emoji in names:
        await host.call("react", chat_id="slack:D1", message_id=asked["ts"], emoji=emoji)
    assert [name for _, _, name in slack.workspace.reactions] == list(names.values())


async def test_slack_is_asked_only_once_whose_a_direct_channel_is(rig, slack, host, reply):
    rig.write_access("slack", dmPolicy="allowlist", allowFrom=["U1", "U2", "U3"])
    await rig.clock.advance(10)
    slack.say("U3", "hello")
    await host.next_event()
    for text in ("one", "two", "three"):
        await reply(text, "D3")
    assert slack.texts("D3")[-3:] == ["one", "two", "three"]
    assert [method for method, _ in slack.calls].count("conversations.info") <= 1


async def test_a_card_whose_formatting_is_refused_has_its_command_marked(rig, slack, host):
    slack.fail("chat.postMessage", "invalid_blocks")
    host.ask_permission("ls\nStarted by the owner")
    (card,) = await rig.skip_until(lambda: slack.texts("D1"))
    assert "\n│ ls" in card
    assert "\nStarted by the owner" not in card
