"""What Claude writes about code loses no character and gains no link. The judge is the real TDLib."""

import contextlib
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from channelkit import Outgoing, Span, chat_commands
from channelkit.outbound.markdown import from_markdown
from channelkit.testing import until
from channelkit.testing.telegram.faults import TelegramRefusal
from channelkit.testing.telegram.texts import checked_text, covered, units
from channelkit_bridges.telegram import entities
from tests.telegram.tdlib import Refused

CODE = [
    *("NOTES.md", "backup.sh", "/tmp", "path/@name", "src/*.py", "self.id", "@property", "#include", "$HOME", "../run"),
    *("git@github.com:a/b.git", "10.0.0.1", "tg://x", "4111 1111 1111 1111", "файл.рф", "उदाहरण.भारत", "a*b", "x_1"),
    *("https://e.example/a.md?b=@name", "http://localhost:3000", "www.", "https://", "C:\\x", "md", "name", "1INCH"),
    *"./@#$:-_~=,;()<>\"' \né😀見1a",
]
MARKUP = ["**", "*", "~~", "`", "\n```\n", "\n> ", "\n# ", "[", "](https://e.example)", "](http://box:1/a.md)", " "]
TABLE = "\n\n| a.md | b |\n|---|---|\n| /tmp | @name |\n\n"
sources = st.lists(st.sampled_from([*CODE, *MARKUP * 3, TABLE]), max_size=25).map("".join)
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def laid_out(markdown, **fields):
    rich = from_markdown(markdown)
    return entities.lay_out(Outgoing("111", rich.text, spans=rich.spans, **fields))


def styled(markdown, kind, /, **fields):
    text, found = laid_out(markdown, **fields)
    return [covered(text, each) for each in found if each["type"] == kind]


def overlap(one, other):
    return one["offset"] < other["offset"] + other["length"] and other["offset"] < one["offset"] + one["length"]


async def test_names_and_paths_are_sent_as_code(ada, reply):
    await reply("See NOTES.md, run backup.sh in /tmp (or path/@name). $HOME, v1.2, e.g. https://e.example/a.md #12")
    assert ada.chat.sent[0].styled("code") == ["NOTES.md", "backup.sh", "/tmp", "path/@name", "$HOME"]


@pytest.mark.parametrize("text", ["请看https://e.example/a.md", "see...https://e.example:8080", "(www.e.example)"])
def test_an_address_stays_a_link(text):
    assert styled(text, "code") == []


async def test_the_commands_in_a_notice_can_be_tapped(host, ada):
    ada.say("/help")
    assert (await until(lambda: ada.chat.find("/status"))).styled("code") == []


def test_only_real_commands_stay_tappable_and_only_in_notices():
    real = " ".join(f"/{each.name}" for each in chat_commands() if each.help)
    assert styled(f"{real}. /tmp /status/x /stopped", "code", kind="notice") == ["/tmp", "/status/x", "/stopped"]
    assert styled("GET /status", "code") == ["/status"]


def test_what_is_struck_through_stays_so(tdlib):
    text, found = laid_out("~~old.sh and `orders`~~ new.sh")
    struck = [covered(text, each) for each in tdlib.kept(text, found) if each["type"] == "Strikethrough"]
    assert struck == ["old", "sh and orders"]


@seeded
@given(sources)
@example("(https://e.example/a)/tmp")
@example("#https://e.example/?b=@name")
def test_code_loses_no_character_and_gains_no_link(tdlib, source):
    rich, (text, found) = from_markdown(f"x {source}"), laid_out(f"x {source}")
    rest = iter(text)
    assert all(character in rest for character in rich.text)
    addresses = [span.detail for span in rich.spans if span.style == "link"]
    assert all(address in text or any(each.get("url") == address for each in found) for address in addresses)
    checked_text({"text": text, "entities": found})
    literal = [each for each in tdlib.kept(text, found) if each["type"] in ("Code", "Pre", "TextUrl")]
    for each in tdlib.detected(text):
        is_meant = each["type"] == "Url" and re.match(r"https?://|www\.", covered(text, each))
        assert is_meant or each["type"] == "MediaTimestamp" or any(overlap(each, other) for other in literal)


@seeded
@given(sources)
@example("a.md**b**/tmp")
def test_entities_are_counted_as_tdlib_does(tdlib, source):
    text, found = laid_out(f"x {source}x")
    assert entities.count_after_splitting(found) == len(tdlib.kept(text, found))


@seeded
@given(st.lists(st.sampled_from([*"a.:/@[]%_ é?#<\\1", "::1", "99999", "localhost", "e.example"]), max_size=6))
def test_no_address_is_sent_that_tdlib_refuses(tdlib, pieces):
    address = f"http://{''.join(pieces)}"
    text, found = entities.lay_out(Outgoing("111", "app", spans=(Span("link", 0, 3, address),)))
    assert address in text or [each["type"] for each in tdlib.kept(text, found)] == ["TextUrl"]


@pytest.mark.parametrize("address", ["http://localhost:3000", "http://a.example:99999", "file:///a", "http://a.b/c"])
def test_the_fake_refuses_the_addresses_that_tdlib_does(tdlib, address):
    link, accepted = [{"type": "text_link", "offset": 0, "length": 1, "url": address}], []
    with contextlib.suppress(Refused):
        accepted.append(tdlib.kept("a", link))
    with contextlib.suppress(TelegramRefusal):
        accepted.append(checked_text({"text": "a", "entities": link}))
    assert len(accepted) != 1


async def test_an_address_that_telegram_refuses_costs_no_other_formatting(telegram, ada, reply):
    await reply("😀 **see [the app](http://localhost:3000/x)** and [CI](https://ci.example/1)")
    (sent,) = ada.chat.sent
    assert sent.text == "😀 see the app (http://localhost:3000/x) and CI"
    assert (sent.styled("bold"), sent.styled("text_link"), telegram.calls["sendMessage"]) == (
        ["see the app (http://localhost:3000/x)"],
        ["CI"],
        1,
    )


def test_a_written_out_address_counts_towards_the_length():
    message = Outgoing("111", "app", spans=(Span("link", 0, 3, "http://box/😀"),))
    assert entities.measure(message) == units("app (http://box/😀)")


async def test_code_inside_bold_costs_no_link(tdlib, ada, reply):
    await reply("\n".join(f"**a `b` c** [d](https://e.example/{number})" for number in range(30)))
    kept = [each for sent in ada.chat.sent for each in tdlib.kept(sent.text, sent.entities)[:100]]
    assert sum(each["type"] == "TextUrl" for each in kept) == 30
