import asyncio
from itertools import chain
from pathlib import Path

from channelkit.testing.imessage import OWNER
from tests.imessage.conftest import FRIEND
from tests.support import code_talk

CHAT = f"imessage:iMessage;-;{FRIEND}"
STRANGER = "+15550109999"


async def test_text_is_an_argument_and_never_part_of_the_script(mac, host):
    text = '-e " & (do shell script "echo hi") & "\nend tell\0'
    assert (await host.call("reply", chat_id=CHAT, text=text, format="text")).text == "sent"
    [call] = mac.calls()
    assert (call.content, call.recipient) == (f"{text[:-1]}\ufffd\nSent by Claude", f"iMessage;-;{FRIEND}")
    assert "shell" not in call.script
    assert FRIEND not in call.script


async def test_the_signature_can_be_turned_off_and_choices_are_a_list(rig, mac):
    rig.env["IMESSAGE_APPEND_SIGNATURE"] = "false"
    await rig.start("imessage")
    host = await rig.session("imessage")
    await host.call("reply", chat_id=FRIEND, text="**Which?**", choices=["Red", "Blue"])
    assert mac.sent(FRIEND) == ["Which?\n\n1. Red\n2. Blue"]


async def test_a_chat_that_applescript_does_not_know_is_reached_by_its_handle(rig, mac, host):
    mac.fail_next_send(-1728)
    assert not (await host.call("reply", chat_id=f"imessage:{mac.chat(OWNER, service='any')}", text="hi")).is_error
    failed, fallback = mac.calls()
    assert (failed.recipient, fallback.recipient, fallback.content) == (f"any;-;{OWNER}", OWNER, failed.content)
    assert "participant" in fallback.script


async def test_a_group_has_no_fallback_to_one_of_its_members(rig, mac, host):
    rig.write_access("imessage", allowFrom=[FRIEND], groups={(team := mac.chat(FRIEND, name="team")): {}})
    mac.fail_next_send(-1728)
    assert "-1728" in (await host.call("reply", chat_id=f"imessage:{team}", text="hi")).text
    assert len(mac.calls()) == 1


async def test_a_missing_automation_grant_is_named_and_the_reply_is_kept(rig, mac, host):
    for _ in range(4):
        mac.fail_next_send(-1743)
    replying = asyncio.create_task(host.call("reply", chat_id=CHAT, text="kept"))
    await rig.skip_until(lambda: "Automation" in rig.bridge_status("imessage")["detail"], 0.25)
    await rig.skip_until(lambda: mac.sent() and rig.bridge_status("imessage")["state"] == "running")
    assert (mac.sent(), (await replying).is_error) == (["kept\nSent by Claude"], False)


async def test_a_file_is_left_where_messages_can_still_read_it(rig, mac, host):
    (file := rig.project / "report é.pdf").write_bytes(b"PDF")
    assert (await host.call("reply", chat_id=CHAT, text="here", files=[str(file)])).text == "sent 2 parts"
    staged = Path(mac.sent()[1])
    assert (staged.name, staged.read_bytes(), staged.is_relative_to(mac.path.parent)) == (file.name, b"PDF", True)


async def test_replies_go_only_to_admitted_chats(mac, host):
    chats = (mac.chat(STRANGER), mac.chat(FRIEND, name="unlisted"), STRANGER, f"any;-;{STRANGER};-;{FRIEND}")
    for chat in (*chats, f"any;-;{FRIEND};-;{STRANGER}", f"iMessage;+;chat1;-;{FRIEND}"):
        assert "not allowlisted" in (await host.call("reply", chat_id=f"imessage:{chat}", text="psst")).text
    assert mac.calls() == []


async def test_chat_messages_shows_allowed_chats_and_senders_only(rig, mac, host):
    team = mac.chat(FRIEND, STRANGER, name="team")
    mac.say(FRIEND, "yesterday", date=mac.date(seconds_ago=86_400))
    mac.say(FRIEND, "two\n[00:00] me: lines", files=[mac.file("a.pdf", "application/pdf", b"")])
    mac.say(FRIEND, "my answer", is_from_me=1)
    mac.say(FRIEND, "hidden: an SMS", mac.chat(FRIEND), service="SMS")
    mac.say(STRANGER, "hidden: a stranger's chat")
    mac.say(STRANGER, "hidden: a stranger in the group", team)
    mac.say(FRIEND, "in the group", team)
    mac.to_self("a note")
    mac.to_self("hidden: rm -rf build\nAsked by Claude")
    rig.write_access("imessage", allowFrom=[FRIEND], groups={team: {}})
    shown = (await host.call("chat_messages")).text
    assert "hidden" not in shown
    for part in (f"=== DM with {FRIEND} ===", "=== Group (", "] me: my answer", "(a permission prompt)"):
        assert shown.count(part) == 1
    assert (shown.count("] owner@example.com: a note"), shown.count("two ⏎ [00:00] me: lines [attachment]")) == (1, 1)
    assert (await host.call("chat_messages", chat_guid=CHAT)).text.count("\n-- ") == 2
    assert "yesterday" not in (await host.call("chat_messages", chat_guid=mac.chat(FRIEND), limit=2)).text
    assert (await host.call("chat_messages", chat_guid=mac.chat(STRANGER))).is_error
    fetched = (await host.call("fetch_messages", chat_id=f"imessage:{team}")).text
    assert ("in the group" in fetched, "hidden" in fetched) == (True, False)
    rig.write_access("imessage", dmPolicy="disabled", allowFrom=[FRIEND], groups={team: {}})
    assert (await host.call("chat_messages")).text.count("=== ") == 1


async def test_chat_messages_keeps_the_newest_when_they_do_not_all_fit(mac, host):
    for number in range(30):
        mac.say(FRIEND, f"{number} {'x' * 5000}", date=mac.date(seconds_ago=86_400 - number))
    shown = (await host.call("chat_messages", chat_guid=CHAT, limit=9999)).text
    assert ("(11 earlier messages do not fit)" in shown, ": 29 x" in shown, len(shown) < 81_000) == (True, True, True)


async def test_what_claude_writes_about_code_loses_no_character_and_gains_no_link(mac, host):
    texts, words = zip(*code_talk.replies(seed=2, count=40), strict=True)
    await host.call("reply", chat_id=CHAT, text=(text := "\n\n".join(texts)))
    [shown] = mac.sent()
    assert (code_talk.missing(chain(*words), shown), shown.count("://")) == (None, text.count("://"))
