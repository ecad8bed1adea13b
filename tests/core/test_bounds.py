"""What a sender, a user's pattern or Claude can make large."""

import asyncio
import json
import re
import threading

import pytest
from pydantic import BaseModel

from channelkit import Bridge, Room, Tool
from channelkit.access.policy import Policy
from channelkit.claude import transcript
from channelkit.outbound.markdown import from_markdown
from channelkit.outbound.rich_text import RichText


@pytest.mark.parametrize(
    "source",
    [
        "|" * 251 + "\n" + "|-" * 250 + "|\n" + "a\n" * 7000,
        ("> " + "|" * 251 + "\n> " + "|-" * 250 + "|\n" + "> a\n" * 10 + "\n") * 20,
        "*a* " * 20_000,
        "- a\n" * 20_000,
        "[a](http://a) " * 7000,
        "**b** " + "![" * 18 + "a:" * 40_000,
    ],
    ids=["cells", "many tables", "emphasis", "items", "links", "brackets"],
)
def test_markdown_with_too_many_pieces_is_plain_text(source):
    assert from_markdown(source) == RichText(source)


def test_a_long_answer_of_the_usual_kind_is_still_formatted():
    table = "| a | b | c |\n|---|---|---|\n" + "| one | two | three |\n" * 20
    code = "```py\n" + "some_name[key] = other_name * 2\n" * 40 + "```\n"
    section = f"## Title\n\nSome **bold** words and `code`, in a sentence of ordinary length.\n\n{table}\n{code}\n"
    assert sum(span.style == "pre" for span in from_markdown(section * 10).spans) == 20


async def test_mention_patterns_run_off_the_loop_and_keep_the_order(rig, chat, monkeypatch):
    rig.write_access("chat", groups={"room": {"allowFrom": ["1"]}}, mentionPatterns=["^hey"])
    may_match, matches = threading.Event(), Policy.matches_mention
    monkeypatch.setattr(Policy, "matches_mention", lambda policy, text: may_match.wait(10) and matches(policy, text))
    said = [("hey first", False), ("second", True), ("unaddressed", False)]
    receipts = asyncio.gather(*(chat.say(text, room=Room("room"), mentioned=named) for text, named in said))
    await rig.clock.advance(1)
    assert not receipts.done()
    may_match.set()
    assert [receipt.status for receipt in await receipts] == ["accepted", "accepted", "refused"]
    assert [event.content for event in rig.events()] == ["hey first", "second"]


@pytest.mark.parametrize("pattern", ["((a{1000}){1000}){1000}", "a{99999999}", "a" * 1001, "(" * 400 + ")" * 400])
async def test_a_pattern_that_is_costly_to_compile_is_skipped_and_named(rig, chat, pattern):
    rig.write_access("chat", groups={"room": {"allowFrom": ["1"]}}, mentionPatterns=[pattern, r"^hey \d{1,4}"])
    assert (await chat.say("hey 7", room=Room("room"))).status == "accepted"
    assert "mentionPatterns" in rig.bridge_status("chat")["detail"]


async def pages(host, **arguments):
    offset = 0
    while offset is not None:
        text = (await host.call("inbox", offset=offset, **arguments)).text
        more = re.search(r"call again with offset (\d+)", text[-200:])
        offset = more and int(more[1])
        yield text


async def test_inbox_gives_a_large_event_in_pages(rig, chat):
    host = await rig.session("chat")
    receipt = await chat.say("c" * 130_000, original="o" * 70_000)
    read = [page async for page in pages(host, event_id=receipt.event_id)]
    assert (len(read), max(map(len, read)) < 61_000) == (4, True)
    assert [sum(map(len, re.findall(f"{letter}{{9,}}", "".join(read)))) for letter in "co"] == [130_000, 70_000]
    assert "past the end" in (await host.call("inbox", event_id=receipt.event_id, offset=10**30)).text


async def test_inbox_lists_a_backlog_in_pages(rig, chat):
    sent = await asyncio.gather(*(chat.say(str(number), "12"[number % 7 == 0]) for number in range(250)))
    host = await rig.session("chat", flags=[])
    listed = [found async for page in pages(host) for found in re.findall(r"^- (\w+)", page, re.MULTILINE)]
    assert sorted(listed) == [receipt.event_id for receipt in sent]
    assert not (await host.call("inbox", offset=10**30)).is_error


async def test_a_bridges_tool_result_is_cut(rig):
    class Talkative(Bridge):
        def tools(self):
            return [Tool("dump", "Dump.", type("Nothing", (BaseModel,), {}), lambda _: asyncio.sleep(0, "x" * 10**6))]

    await rig.start(name := rig.add(Talkative()))
    text = (await (await rig.session(name)).call("dump")).text
    assert (len(text) < 501_000, text.endswith("of 1,000,000 characters.]")) == (True, True)


def test_an_enormous_transcript_line_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(transcript, "READ_AT_ONCE_BYTES", 1000)
    tag = '<channel source="c" event_id="e{}">'
    lines = [
        {"type": "user", "message": {"content": tag.format(n) + "x" * size}} for n, size in enumerate([9, 5000, 9])
    ]
    (path := tmp_path / "transcript.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    readings = [transcript.read(str(path), 0)]
    while readings[-1].more:
        readings.append(transcript.read(str(path), readings[-1].offset))
    assert [tag for reading in readings for tag in reading.entered] == ["e0", "e2"]
    assert len(readings) > 3
