"""What Claude sends: the gate, the outbox, files, choices and the other tools."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

import pytest

from channelkit import Attachment, BadFormatting, Rate, Rejected, Retry, Room
from channelkit.testing import until
from tests.support.steps import settle

THREE_PARTS = "\n\n".join(letter * 1500 for letter in "abc")


@pytest.fixture
async def host(rig, chat):
    return await rig.session("chat")


def reply(host, text, chat_id="chat:1", **arguments):
    return asyncio.create_task(host.call("reply", chat_id=chat_id, text=text, **arguments))


def first_letters(chat):
    return [text[0] for text in chat.texts()]


async def test_replies_go_only_where_the_gate_would_admit(rig, chat, host):
    assert (await reply(host, "hi")).text == "sent (id: m0)"
    assert not (await reply(host, "hi", chat_id=2)).is_error
    for chat_id in ("chat:7", "chat:room", "nowhere:1", "local:e1"):
        assert (await reply(host, "hi", chat_id)).is_error
    assert [message.chat for message in chat.sent] == ["1", "2"]


async def test_a_short_rate_limit_is_waited_out_in_order(rig, chat, host):
    chat.failures = [None, Retry("429", 2)]
    replying = reply(host, THREE_PARTS)
    await rig.skip_until(replying.done, step_s=0.25)
    assert (replying.result().text, first_letters(chat)) == ("sent 3 parts (ids: m0, m1, m2)", ["a", "b", "c"])


async def test_a_long_rate_limit_is_reported_and_a_restart_repeats_nothing(rig, chat, host):
    chat.failures = [None, Retry("429", 1000)]
    result = await reply(host, THREE_PARTS)
    assert "sent 1 of 3 parts (ids: m0); 2 queued" in result.text
    await rig.stop()
    await rig.start("chat")
    await rig.clock.advance(900)
    assert first_letters(chat) == ["a"]
    await rig.skip_until(lambda: len(chat.sent) == 3, step_s=50)
    assert first_letters(chat) == ["a", "b", "c"]


async def test_a_queued_reply_is_dropped_when_access_is_withdrawn(rig, chat, host):
    chat.failures = [Retry("429", 1000)]
    await reply(host, "a secret", "chat:2")
    rig.write_access("chat", allowFrom=["1"])
    await rig.skip_until(lambda: not rig.status()["queued_messages"], step_s=200)
    assert not chat.sent
    assert "was not sent" in (await host.call("inbox")).text


async def test_sends_keep_within_the_platforms_rate(rig, chat, host):
    chat.limits = replace(chat.limits, per_chat=Rate(1, 100))
    replying = reply(host, THREE_PARTS)
    await until(lambda: chat.sent)
    await rig.skip_until(replying.done, step_s=5)
    assert "sent 1 of 3" in replying.result().text
    await rig.skip_until(lambda: len(chat.sent) == 3, step_s=20)


async def test_refused_formatting_is_sent_once_more_as_plain_text(chat, host):
    chat.failures = [BadFormatting("cannot parse")]
    await reply(host, "**v1.2** [docs](https://example.com/a)")
    assert (chat.attempts, chat.texts(), chat.sent[0].spans) == (2, ["v1.2 docs (https://example.com/a)"], ())


async def test_a_refusal_says_what_was_sent(chat, host):
    chat.failures = [None, Rejected("blocked")]
    result = await reply(host, THREE_PARTS)
    assert result.is_error
    assert "sent 2 of 3 parts" in result.text


async def test_a_very_long_answer_becomes_a_file(chat, host):
    text = "a line of the answer\n" * 3000
    await reply(host, text)
    assert (chat.files, len(chat.sent)) == ({"answer.md": text.encode()}, 3)


async def test_files_must_resolve_into_an_allowed_folder(rig, chat, host, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("dummy")
    (rig.project / "link.txt").symlink_to(secret)
    (rig.project / "report.txt").write_text("fine")
    (rig.project / "big.bin").write_bytes(b"x" * 1_000_001)
    os.mkfifo(rig.project / "pipe")
    for name in ("link.txt", "../secret.txt", "missing", "big.bin", "pipe", ".", "a\0b"):
        assert (await reply(host, "here", files=["report.txt", name])).is_error
    assert not chat.sent
    rig.configure(hub={"file_roots": [str(tmp_path)]})
    for path in (rig.home / "config.toml", rig.bridge_folder("chat") / "access.json"):
        assert "never sent" in (await reply(host, "here", files=[str(path)])).text
    await reply(host, "", files=["report.txt", "link.txt"])
    assert chat.files == {"report.txt": b"fine", "secret.txt": b"dummy"}
    await until(lambda: not list((rig.home / "outbox").iterdir()))


async def test_a_choice_reaches_the_session_that_offered_it_once(rig, chat, host):
    second = await rig.session("chat", name="docs")
    await reply(second, "Where?", choices=["staging", "prod"])
    _, offer = await chat.shown("[docs]")
    assert "not allowed" in await chat.tap(offer.buttons[1], sender="7", chat="1")
    await chat.tap(offer.buttons[0])
    await chat.tap(offer.buttons[1])
    assert (await second.next_event()).content == "staging"
    assert not (await chat.shown("→ staging"))[1].buttons
    assert (len(second.events), host.events) == (1, [])


async def test_edit_react_and_history(chat, host):
    await chat.say("line one\nline two", id="40")
    await reply(host, "working", reply_to="40")
    assert (
        await host.call("edit_message", chat_id="chat:1", message_id="m0", text="**done**")
    ).text == "edited (id: m0)"
    assert (await host.call("react", chat_id="chat:1", message_id=40, emoji="👍")).text == "reacted"
    assert (chat.texts(), chat.sent[0].reply_to, chat.reactions) == (["done"], "40", [("1", "40", "👍")])
    lines = (await host.call("fetch_messages", channel="chat:1")).text.splitlines()
    assert [line.partition("] ")[2] for line in lines] == ["user1: line one ⏎ line two  (id: 40)", "me: done  (id: m0)"]


async def test_history_leaves_out_a_sender_who_has_been_removed(rig, chat, host):
    rig.write_access("chat", groups={"room": {"allowFrom": ["1", "2"], "requireMention": False}})
    await chat.say("from one", "1", room=Room("room"))
    await chat.say("from two", "2", room=Room("room"))
    rig.write_access("chat", groups={"room": {"allowFrom": ["1"]}})
    history = (await host.call("fetch_messages", chat_id="chat:room")).text
    assert ("from one" in history, "from two" in history) == (True, False)


async def test_attachments_are_fetched_only_after_the_gate(rig, chat, host):
    chat.downloads = {"ours": b"log", "theirs": b"x"}
    await chat.say("", "7", attachments=(Attachment(file_id="theirs", eager=True),))
    await chat.say("", attachments=(Attachment(file_id="ours", name="../../evil.log"),))
    assert (await host.next_event()).meta["attachment_file_id"] == "ours"
    assert (await host.call("download_attachment", file_id="theirs")).is_error
    path = Path((await host.call("download_attachment", file_id="ours")).text)
    assert (list((rig.home / "inbox").iterdir()), path.read_bytes()) == ([path], b"log")


async def test_a_hanging_download_stalls_neither_its_message_nor_the_next(rig, chat, host):
    await chat.say("", attachments=(Attachment(file_id="never", kind="voice", eager=True),))
    await chat.say("next")
    await rig.skip_until(lambda: len(host.events) == 2, step_s=4)
    assert [event.content for event in host.events] == ["(voice message)", "next"]
    assert host.events[0].meta["attachment_problem"]


async def test_typing_lasts_while_claude_has_the_message_and_not_before(rig, chat):
    await chat.say("anyone there?")
    await rig.skip_until(lambda: chat.sent)
    await chat.say("hello?")
    await rig.clock.advance(10)
    assert (["is waiting" in text for text in chat.texts()], chat.typed_in) == ([True], [])
    host = await rig.session("chat")
    await host.next_event()
    await rig.skip_until(lambda: len(chat.typed_in) >= 5)
    await host.reply(await host.next_event(), "here")
    count = len(chat.typed_in)
    await rig.clock.advance(20)
    assert len(chat.typed_in) == count


async def test_without_hooks_an_unanswered_sender_gets_one_notice(rig, chat, host):
    await chat.say("hello")
    await rig.skip_until(lambda: rig.events()[0].state == "seen")
    await rig.clock.advance(1000)
    assert ["not replied" in text for text in chat.texts()] == [True]


async def test_chat_commands(chat, host):
    for command, sender, expected in [
        ("/clear", "1", "not available from chat"),
        ("/status", "2", "listening"),
        ("/help", "1", "/sessions"),
        ("/sessions", "2", "Only an approver"),
        ("/stop", "1", "no hooks"),
    ]:
        assert (await chat.say(command, sender)).status == "handled"
        await chat.shown(expected, sender)
    await chat.say("/etc/hosts is wrong")
    assert (await host.next_event()).content == "/etc/hosts is wrong"


async def test_a_symlinked_env_file_is_not_sent(rig, chat):
    real = rig.project / "chat.env"
    real.write_text("CHAT_TOKEN=made-up-token-123\n")
    link = rig.bridge_folder("chat") / ".env"
    link.symlink_to(real)
    host = await rig.session("chat")
    result = await host.call("reply", chat_id="chat:2", text="here", files=[str(link)])
    assert result.is_error, chat.files


async def test_the_sender_learns_that_a_kept_message_expired(rig, chat):
    await chat.say("do it on Monday")
    await rig.clock.advance(5)
    await chat.shown("will be sent to Claude as soon as possible")
    await rig.clock.advance(90000)
    assert rig.events()[0].state == "expired"
    await rig.session("chat")
    await chat.say("/status")
    await settle(rig)
    assert any("expire" in text or "not delivered" in text for text in chat.texts()), chat.texts()


async def test_a_markup_that_a_bridge_declares_is_offered_and_passed_on(rig, chat):
    chat.markups = ("html",)
    host = await rig.session("chat")
    for tool in ("reply", "edit_message"):
        assert "html" in (await host.tools())[tool]["inputSchema"]["properties"]["format"]["enum"]
    assert not (await host.call("reply", chat_id="chat:1", text="<b>a</b> *b*", format="html")).is_error
    assert (chat.sent[0].text, chat.sent[0].markup) == ("<b>a</b> *b*", "html")
    assert not (await host.call("edit_message", chat_id="chat:1", message_id="m0", text="<i>", format="html")).is_error
    assert (chat.sent[0].text, chat.sent[0].markup) == ("<i>", "html")
    assert "html" in (await host.call("reply", chat_id="chat:1", text="a", format="rtf")).text
    assert len(chat.sent) == 1


async def test_a_file_may_be_named_from_the_home_folder(rig, chat):
    rig.project = Path(rig.env["HOME"], "project")
    rig.project.mkdir()
    (rig.project / "out.png").write_text("png")
    (rig.project / "../.netrc").write_text("secret")
    host = await rig.session("chat")
    sent = [
        await host.call("reply", chat_id="chat:1", text="x", files=[f"~/{each}"])
        for each in ("project/out.png", ".netrc")
    ]
    assert ([each.is_error for each in sent], chat.files) == ([False, True], {"out.png": b"png"})


async def test_where_tabs_become_spaces_code_that_needs_them_comes_as_a_file_too(rig, chat):
    chat.limits = replace(chat.limits, keeps_tabs=False)
    host = await rig.session("chat")
    await host.call("reply", chat_id="chat:1", text="```make\nall:\n\techo\n```\n```go\n\tx()\n```")
    assert chat.files == {"code.txt": b"all:\n\techo\n"}
