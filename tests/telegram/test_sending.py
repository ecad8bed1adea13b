"""What Claude sends, as Telegram takes it."""

import struct
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Outgoing
from channelkit.outbound.markdown import from_markdown
from channelkit.testing import until
from channelkit.testing.telegram import TelegramFault
from channelkit.testing.telegram.texts import checked_text, covered
from channelkit_bridges.telegram import TelegramBridge, entities

FAMILY = "👨‍👩‍👧‍👦"


def png(width, height, size=100):
    return (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)).ljust(size, b"\0")


async def test_markdown_becomes_entities_and_the_rest_stays(ada, reply):
    result = await reply("😀 **v1.2** (a_b) x<y! List<String> [`run`](https://ci.example/1)\n```py\nx = 1\n```")
    (sent,) = ada.chat.sent
    assert (result.text, sent.text) == (f"sent (id: {sent.id})", "😀 v1.2 (a_b) x<y! List<String> run\n\nx = 1")
    assert [sent.styled(kind) for kind in ("bold", "text_link", "code", "pre")] == [["v1.2"], ["run"], [], ["x = 1"]]
    assert (sent.entities[1]["url"], sent.entities[2]["language"]) == ("https://ci.example/1", "py")
    assert sent.fields["link_preview_options"] == {"is_disabled": True}


async def test_only_a_silent_message_comes_with_no_notification(rig, ada):
    await rig.start(rig.add(bridge := TelegramBridge()))
    for silent in (False, True):
        await bridge.send(Outgoing("111", "news", silent=silent))
    assert [bool(each.fields.get("disable_notification")) for each in ada.chat.sent] == [False, True]


async def test_refused_formatting_is_sent_once_more_as_plain_text(telegram, ada, reply):
    telegram.faults.add("sendMessage", TelegramFault.bad_request("ENTITIES_TOO_LONG"))
    await reply("**see** [the page](https://e.example/x)")
    assert [(each.text, each.entities) for each in ada.chat.sent] == [("see the page (https://e.example/x)", [])]
    assert telegram.calls["sendMessage"] == 2


async def test_markdownv2_is_telegrams_to_parse(ada, reply):
    await reply(r"*v1\.2*", format="markdownv2")
    await reply("*v1.2*", format="markdownv2")
    assert [(each.text, each.styled("bold")) for each in ada.chat.sent] == [("v1.2", ["v1.2"]), ("*v1.2*", [])]


@pytest.mark.parametrize(
    "text", ["a" * 4095 + FAMILY, "a" * 4090 + FAMILY, "😀" * 3000], ids=["family", "inside", "astral"]
)
async def test_a_split_keeps_emoji_whole(ada, reply, text):
    await reply(text)
    first, second = ada.chat.texts()
    assert first + second == text and second.startswith((FAMILY, "😀"))


async def test_each_part_of_a_long_code_block_is_a_block(ada, reply):
    code = "\n".join(f"line_{number} = compute({number})" for number in range(300))
    await reply(f"```python\n{code}\n```")
    assert len(ada.chat.sent) > 1
    assert "".join(block for each in ada.chat.sent for block in each.styled("pre")) == code


@pytest.mark.parametrize(("rows", "width"), [(3, 1), (40, 30)])
async def test_every_cell_of_a_table_arrives(ada, reply, rows, width):
    cells = [[f"r{row}c{column}".ljust(width, "x") for column in range(3)] for row in range(rows)]
    lines = ["|".join(row) for row in (["a", "b", "c"], ["---"] * 3, *cells)]
    await reply("\n".join(f"|{line}|" for line in lines))
    read = "".join(ada.chat.texts())
    assert [cell for row in cells for cell in row if cell not in read] == []


async def test_no_link_is_lost_to_the_limit_on_entities(ada, reply):
    addresses = [f"https://e.example/{number}" for number in range(150)]
    await reply(" ".join(f"[x]({address})" for address in addresses))
    assert [entity["url"] for each in ada.chat.sent for entity in each.entities] == addresses


PIECES = ["**", "*", "~~", "`", "\n```\n", "\n> ", "[", "](https://e.example)", " ", "\n", "a", "😀", FAMILY, "@name"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.sampled_from(["111", "-100"]))
def test_entities_are_valid_and_cover_what_their_spans_do(source, chat):
    rich = from_markdown(f"x{source}")
    text, found = entities.lay_out(Outgoing(chat, rich.text, spans=rich.spans))
    text, taken = checked_text({"text": text, "entities": found})
    shown = [covered(text, entity) for entity in taken]
    for span in rich.spans:
        if span.style not in ("code", "link"):
            shown.remove(text[span.start : span.end])
    literal = [entity for entity in taken if entity["type"] in ("code", "pre", "text_link")]
    assert all(a["offset"] + a["length"] <= b["offset"] for a, b in pairwise(literal))


async def test_a_short_flood_wait_repeats_and_reorders_nothing(telegram, ada, reply):
    telegram.faults.add("sendMessage", None, TelegramFault.flood(2))
    result = await reply("a" * 4096 + "b" * 4096 + "c")
    assert (result.text, [text[0] for text in ada.chat.texts()]) == ("sent 3 parts (ids: 1, 2, 3)", ["a", "b", "c"])


async def test_a_long_flood_wait_is_reported_and_honoured(rig, telegram, ada, reply, problem):
    telegram.faults.add("sendMessage", None, TelegramFault.flood(1000))
    result = await reply("a" * 4096 + "b" * 4096 + "c")
    assert result.text.startswith("sent 1 of 3 parts (ids: 1); 2 queued")
    await problem("flood control")
    await rig.clock.advance(900)
    assert telegram.calls["sendMessage"] == 2
    await rig.skip_until(lambda: len(ada.chat.sent) == 3, step_s=5)
    assert [text[0] for text in ada.chat.texts()] == ["a", "b", "c"]
    await problem()


async def test_a_closed_chat_is_explained_and_stops_no_other(telegram, ada, reply, problem):
    telegram.person(222).chat.closed = "bot was blocked by the user"
    result = await reply("hello", "222")
    assert result.is_error and "unblock" in result.text
    await problem("chat 222: the user has blocked the bot")
    assert not (await reply("hello")).is_error
    assert telegram.calls["sendMessage"] == 2
    telegram.chat(222).closed = ""
    telegram.person(222).say("back again")
    await problem()


async def test_someone_who_never_pressed_start_is_explained(reply):
    assert "must press Start" in (await reply("hello", "222")).text


async def test_only_an_allowed_chat_can_be_written_to(telegram, reply):
    for chat in (telegram.person(999).chat.id, "@ada", "0111", "111/x", "-1005"):
        assert (await reply("hello", chat)).is_error
    assert telegram.calls["sendMessage"] == 0


async def test_images_go_as_photos_unless_telegram_would_refuse(rig, ada, reply):
    files = {"a.PNG": png(800, 600), "big.png": png(800, 600, 11 * 2**20), "tall.png": png(10, 9000), "b.txt": b"text"}
    for name, content in files.items():
        (rig.project / name).write_bytes(content)
    assert not (await reply("files", files=[str(rig.project / name) for name in files])).is_error
    assert [each.kind for each in ada.chat.sent[1:]] == ["photo", "document", "document", "document"]
    assert {each.file_name: each.content for each in ada.chat.sent[1:]} == files


async def test_a_quote_of_a_deleted_message_does_not_stop_the_reply(ada, reply):
    assert not (await reply("about that", reply_to="77")).is_error
    assert ada.chat.sent[0].fields["reply_parameters"]["message_id"] == 77


async def test_an_edit_replaces_the_text_and_may_change_nothing(host, ada, reply):
    await reply("working")
    for _ in range(2):
        result = await host.call("edit_message", chat_id="telegram:111", message_id="1", text="**done**")
        assert result.text == "edited (id: 1)"
    assert [(each.text, each.styled("bold")) for each in ada.chat.sent] == [("done", ["done"])]


async def test_reactions_come_from_telegrams_list(rig, host, ada):
    rig.write_access("telegram", allowFrom=["111"], ackReaction="👀")
    ada.say("hello")
    await until(lambda: ada.chat.reactions == {1: "👀"})
    assert not (await host.call("react", chat_id="111", message_id="1", emoji="❤️")).is_error
    refused = await host.call("react", chat_id="111", message_id="1", emoji="✅")
    assert refused.is_error and "👍" in refused.text
    assert ada.chat.reactions == {1: "❤"}


async def test_typing_is_renewed_until_the_reply(rig, host, ada, reply):
    ada.say("think hard")
    await host.next_event()
    await rig.skip_until(lambda: len(ada.chat.typing) >= 6)
    await reply("done")
    await rig.clock.advance(1)
    shown = len(ada.chat.typing)
    await rig.clock.advance(20)
    assert len(ada.chat.typing) == shown


async def test_without_a_session_there_is_a_notice_and_no_typing(rig, running, ada):
    ada.say("anyone?")
    await rig.skip_until(lambda: ada.chat.find("Your message is waiting"))
    assert ada.chat.typing == []
