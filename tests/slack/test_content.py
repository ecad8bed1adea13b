"""Nothing that is sent is dropped, or changed in meaning."""

from pathlib import Path

import pytest

from channelkit.testing import until
from channelkit.testing.slack import BOT_USER
from channelkit_bridges.slack import history
from channelkit_bridges.slack.content import attachment


def run(text, **style):
    return {"type": "text", "text": text, "style": style}


def box(*elements, kind="section", **fields):
    return {"type": f"rich_text_{kind}", "elements": list(elements), **fields}


def rich(*boxes):
    return {"type": "rich_text", "elements": list(boxes)}


def table(*rows):
    cells = [[{"type": "raw_text", "text": each} if isinstance(each, str) else each for each in row] for row in rows]
    return {"fallback": "[no preview available]", "blocks": [{"type": "table", "rows": cells}]}


async def test_a_pasted_table_arrives_and_so_does_an_edit_of_it(slack, host):
    sent = slack.say("U1", "which?", attachments=[table(["a|b", rich(box(run("x<y>\nz")))], [None, "2"])])
    assert (await host.next_event()).content == "which?\n| a\\|b | x<y> z |\n|  | 2 |"
    slack.emit(slack.workspace.revise("D1", sent["ts"], {"attachments": [table(["3"])], "edited": {"ts": "2"}}))
    assert (await host.next_event()).content == "which?\n| 3 |"


async def test_a_comment_and_all_that_it_forwards_are_one_event(slack, host):
    photo = slack.workspace.add_file("a.png", b"A", mimetype="image/png")
    inner = {"message": {"blocks": [rich(box(run("old", strike=True), run(" new")))]}}
    shared = {"is_share": True, "is_msg_unfurl": True, "from_url": "https://x.test", "text": "~old~ new"}
    shared |= {"message_blocks": [inner], "files": [photo], "attachments": [table(["1"])]}
    slack.say("U1", "fix this", attachments=[shared])
    event = await host.next_event()
    assert (event.content, event.meta["forwarded"]) == ("fix this\nForwarded: ~~old~~ new\n| 1 |", "true")
    assert Path(event.meta["image_path"]).read_bytes() == b"A"


async def test_a_bots_message_that_is_only_blocks_arrives(rig, slack, host):
    rig.write_access("slack", groups={"C1": {"allowFrom": ["BCI"]}})
    button = {"type": "button", "text": {"type": "plain_text", "text": "Log"}, "url": "https://x.test/1", "value": "v"}
    blocks = [
        rich(box({"type": "user", "user_id": BOT_USER}, run(" red"))),
        {"type": "markdown", "text": "List<String>"},
        {"type": "image", "alt_text": "graph", "image_url": "https://x.test/g.png"},
        {"type": "actions", "elements": [button]},
        {"type": "hologram", "caption": "new"},
    ]
    slack.emit(slack.workspace.add("C1", {"subtype": "bot_message", "bot_id": "BCI", "text": "", "blocks": blocks}))
    assert (await host.next_event()).content.splitlines() == [
        *("@claude red", "List<String>", "(Slack image: graph, https://x.test/g.png)"),
        *("(Slack button: Log, https://x.test/1)", "(Slack hologram: new)"),
    ]


async def test_formatting_is_kept(slack, host):
    link = {"type": "link", "url": "https://x.test/a|b", "text": "docs", "style": {"strike": True}}
    blocks = rich(
        box({"type": "user", "user_id": BOT_USER}, run(" drop "), run("orders ", strike=True), link, run(" tmp\n")),
        box(box(run("a", code=True)), box(run("b", bold=True)), kind="list", style="ordered", offset=2, indent=1),
        box(run("so\nthey say"), kind="quote"),
        box(run("x &amp; <y>"), kind="preformatted"),
    )
    slack.mention("U1", "a fallback", blocks=[blocks])
    assert (await host.next_event()).content.splitlines() == [
        *("drop ~~orders docs (https://x.test/a|b)~~ tmp", "  3. `a`", "  4. *b*"),
        *("> so", "> they say", "```", "x &amp; <y>", "```"),
    ]


async def test_what_is_struck_through_quoted_or_of_an_unknown_kind_is_no_verdict(rig, slack, host):
    request_id = host.ask_permission()
    await rig.skip_until(lambda: slack.sent("D1"))
    yes = f"yes {request_id}"
    for boxed in (
        box(run(yes, strike=True)),
        box(run("yes", strike=True), run(f" {request_id}")),
        box(run("yes "), run(request_id, strike=True, code=True)),
        box(run(yes), kind="quote"),
    ):
        slack.say("U1", yes, blocks=[rich(boxed)])
    slack.say("U1", f"~{yes}~")
    slack.say("U1", yes, subtype="something_new")
    slack.say("U1", "", subtype="yes", attachments=[table([yes])])
    slack.say("U1", "", blocks=[{"type": "yes", "text": request_id}])
    slack.say("U1", "", blocks=[rich(box(run(f"no {request_id}", bold=True)))])
    assert await host.verdict(request_id) == "deny"


async def test_a_mention_is_a_name_in_messages_quotes_and_history(rig, slack, host):
    slack.workspace.names["U7"] = "Ada\nL"
    slack.say("U9", "<@U8>", "C1", raw=True)
    first = slack.say("U2", "ask <@U7>", "C1", raw=True)
    slack.mention("U1", "", thread_ts=first["ts"], blocks=[rich(box(run("or "), {"type": "user", "user_id": "U6"}))])
    event = await host.next_event()
    assert (event.content, event.meta["reply_to_text"]) == ("or @user6", "ask @Ada L")
    assert "ask @Ada L" in (await host.call("fetch_messages", chat_id="slack:C1")).text
    assert "U8" not in [given["user"] for method, given in slack.calls if method == "users.info"]


async def test_the_start_of_a_very_long_thread_is_not_passed_off_as_its_latest_messages(slack, host, monkeypatch):
    monkeypatch.setattr(history, "MOST_MESSAGES", 3)
    slack.workspace.largest_page = 2
    first = slack.say("U2", "the start", "C1")
    slack.mention("U1", "reply 0", thread_ts=first["ts"])
    chat_id = (await host.next_event()).meta["chat_id"]
    assert "reply 0" in (await host.call("fetch_messages", chat_id=chat_id, limit=1)).text

    for number in range(1, 6):
        slack.workspace.add("C1", {"user": "U1", "text": f"reply {number}", "thread_ts": first["ts"]})
    assert "too long to read" in (await host.call("fetch_messages", chat_id=chat_id, limit=1)).text


async def test_a_name_that_could_not_be_looked_up_is_asked_for_again(slack, host):
    slack.say("U1", "hi")
    await host.next_event()
    slack.fail("users.info", status=500)
    for shown in ("@U7", "@user7"):
        slack.say("U1", "<@U7>", raw=True)
        assert (await host.next_event()).content == shown


@pytest.mark.parametrize("author", ["U2", "U9"])
async def test_the_files_of_a_threads_first_message_come_if_its_author_is_admitted(slack, host, author):
    photo = slack.workspace.add_file("a.png", b"A", mimetype="image/png")
    first = slack.say(author, "", "C1", files=[photo], subtype="file_share")
    slack.mention("U1", "why is this red?", thread_ts=first["ts"])
    assert ("image_path" in (await host.next_event()).meta) == (author == "U2")
    slack.say("U1", "and now?", "C1", thread_ts=first["ts"])
    await host.next_event()
    assert len(slack.fetched) == (author == "U2")


@pytest.mark.parametrize(("has_more", "transcript"), [(False, "yes abcde"), (True, "")])
def test_a_voice_clip_has_slacks_transcript_if_that_is_whole(has_more, transcript):
    heard = {"status": "complete", "preview": {"content": "yes abcde", "has_more": has_more}}
    clip = attachment({"id": "F1", "subtype": "slack_audio", "transcription": heard})
    assert (clip.kind, clip.transcript) == ("voice", transcript)


async def test_a_block_of_an_unexpected_shape_does_not_take_the_message_with_it(rig, slack, running):
    slack.say("U1", "hi", blocks=[{"type": "table", "rows": 3}])
    await until(slack.all_acknowledged)
    assert [event.content for event in rig.events()] == ["hi\n(Slack table, which this channel cannot show)"]
