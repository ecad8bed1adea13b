"""The gate, access.json, pairing and the `access` command."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from channelkit import Room
from channelkit.config.env_file import bridge_environment
from channelkit.testing import FakeChat, until
from tests.support.steps import settle

ROOM = Room("room")


@pytest.fixture
def access(rig, chat):
    """The `access` command. It knows a bridge that lives only in this process as it knows a standalone one."""
    (rig.home / "standalone" / "chat").mkdir(parents=True)

    async def run(*arguments, code=0):
        result = await rig.cli("access", "chat", *arguments)
        assert result.code == code, result
        return result.out + result.err

    return run


def access_json(rig):
    return rig.bridge_folder("chat") / "access.json"


async def admitted(chat, sender, **fields):
    return (await chat.say("hello", sender, **fields)).status == "accepted"


async def test_pairing_by_command_works_without_a_restart(rig, chat, access):
    assert not await admitted(chat, "7")
    _, offer = await chat.shown("Pairing required", "7")
    await access("pair", re.search(r"pair (\w{6})", offer.text)[1])
    await chat.shown("Paired!", "7")
    assert await admitted(chat, "7")
    assert not chat.core.approves("7")
    assert [event.sender for event in rig.events()] == ["7"]


async def test_pairing_is_capped_and_expires(rig, chat):
    for sender in "777789AB":
        await chat.say("hi", sender)
    await until(lambda: len(chat.sent) == 4)
    assert sorted(message.chat for message in chat.sent) == ["7", "7", "8", "9"]
    await rig.clock.advance(3601)
    await chat.say("hi", "B")
    await chat.shown("Pairing required", "B")
    assert [entry["senderId"] for entry in json.loads(access_json(rig).read_text())["pending"].values()] == ["B"]


@pytest.mark.parametrize(
    ("groups", "sender", "room", "mentioned", "expected"),
    [
        ({}, "1", ROOM, True, False),
        ({"room": {}}, "1", ROOM, True, True),
        ({"room": {}}, "1", ROOM, False, False),
        ({"room": {"allowFrom": []}}, "7", ROOM, True, False),
        ({"room": {"allowFrom": ["*"], "requireMention": False}}, "7", ROOM, False, True),
        ({"room": {"allowFrom": [7]}}, "7", ROOM, True, True),
        ({"room": {"allowFrom": [7]}}, "1", ROOM, True, False),
        ({"room": {"allowFrom": [7]}}, "7", None, True, False),
        ({"room": {"allowFrom": [7]}, "thread": {"requireMention": False}}, "7", Room("thread", "room"), False, True),
    ],
)
async def test_group_rules(rig, chat, groups, sender, room, mentioned, expected):
    rig.write_access("chat", allowFrom=["1"], groups=groups)
    assert await admitted(chat, sender, room=room, mentioned=mentioned) == expected


async def test_mention_patterns_skip_the_broken_and_the_slow(rig, chat):
    rig.write_access("chat", allowFrom=["1"], groups={"room": {}}, mentionPatterns=["(", "(a|a)+$", "^hey claude"])
    assert (await chat.say("Hey Claude " + "a" * 60 + "!", room=ROOM)).status == "accepted"
    assert (await chat.say("hey you", room=ROOM)).status == "refused"


async def test_disabled_admits_nobody_and_a_star_is_no_wildcard_in_private(rig, chat):
    rig.write_access("chat", dmPolicy="disabled", allowFrom=["1"], groups={"room": {"allowFrom": ["*"]}})
    assert not await admitted(chat, "1")
    assert not await admitted(chat, "1", room=ROOM, mentioned=True)
    rig.write_access("chat", dmPolicy="allowlist", allowFrom=["*"])
    assert not await admitted(chat, "7")
    assert not chat.sent


async def test_a_broken_file_is_kept_and_the_last_good_copy_applies(rig, chat, access):
    broken = b'{\n  "allowFrom": ["1", "7"],\n  "groups": {'
    assert await admitted(chat, "2")
    access_json(rig).write_bytes(broken)
    assert await admitted(chat, "2")
    assert not await admitted(chat, "7")
    assert "line 3" in rig.bridge_status("chat")["detail"]
    assert "line 3" in await access("allow", "7", code=1)
    await rig.stop()
    await rig.start("chat")
    assert not await admitted(chat, "1")
    assert (access_json(rig).read_bytes(), chat.texts("7")) == (broken, [])


async def test_a_file_as_people_save_it_reads_like_a_clean_one_and_keeps_unknown_keys(rig, chat, access):
    access_json(rig).write_bytes(b'\xef\xbb\xbf{\r\n // me\r\n "allowFrom": [7,],\r\n "theirs": {"x": 1},\r\n}')
    assert await admitted(chat, "7")
    await access("allow", "8")
    assert json.loads(access_json(rig).read_text()) == {"allowFrom": ["7", "8"], "theirs": {"x": 1}}
    assert access_json(rig).stat().st_mode & 0o777 == 0o600


async def test_commands_that_run_together_lose_no_change(rig, access):
    await asyncio.gather(*(access("allow", sender) for sender in "3456"))
    assert sorted(json.loads(access_json(rig).read_text())["allowFrom"]) == list("123456")


async def test_the_access_command(rig, chat, access):
    await access("group", "add", "-100", "--no-mention", "--allow", "1,7")
    await access("approver", "add", "8")
    await access("set", "ackReaction", "👀")
    assert await admitted(chat, "7", room=Room("-100"))
    assert chat.core.approves("8")
    await until(lambda: chat.reactions)
    await access("remove", "1")
    assert not await admitted(chat, "1", room=Room("-100"))
    assert "Approvers: 8" in await access()
    assert "replyToMode" in await access("set", "replyToMode", "sometimes", code=1)
    assert "not an ID" in await access("allow", "8,9", code=1)


async def test_static_mode_reads_once_and_never_pairs(rig, chat):
    await rig.stop()
    rig.env["CHAT_ACCESS_MODE"] = "static"
    await rig.start("chat")
    rig.write_access("chat", allowFrom=["7"])
    before = access_json(rig).read_bytes()
    assert (await admitted(chat, "1"), await admitted(chat, "7")) == (True, False)
    assert (access_json(rig).read_bytes(), chat.texts("7")) == (before, [])


async def test_a_custom_config_folder_leaves_the_default_untouched(rig, tmp_path):
    rig.env["CLAUDE_CONFIG_DIR"] = str(tmp_path / "custom")
    assert (await rig.cli("access", "telegram", "approver", "add", "111")).code == 0
    assert json.loads((tmp_path / "custom/channels/telegram/access.json").read_text()) == {"allowFrom": ["111"]}
    assert not list(Path(rig.env["HOME"]).iterdir())


@pytest.mark.parametrize(
    "saved",
    [b"TOKEN=1:a", b"\xef\xbb\xbfTOKEN=1:a\r\n", b'# mine\nexport TOKEN="1:a"  # bot\n', b"\nTOKEN = '1:a'\n"],
)
def test_env_files_as_people_save_them(rig, saved):
    (rig.bridge_folder("chat") / ".env").write_bytes(saved)
    assert bridge_environment("chat", rig.env)["TOKEN"] == "1:a"
    assert bridge_environment("chat", rig.env | {"TOKEN": "real"})["TOKEN"] == "real"


async def test_a_removed_senders_waiting_messages_are_not_delivered(rig, chat):
    await chat.say("send me the project", sender="2")
    rig.write_access("chat", allowFrom=["1"])
    host = await rig.session("chat")
    await chat.say("hello")
    await until(lambda: any(event.content == "hello" for event in host.events))
    assert [event.content for event in host.events] == ["hello"]


async def test_static_mode_in_the_env_file(rig):
    chat = FakeChat()
    rig.add(chat)
    (rig.bridge_folder("chat") / ".env").write_text("CHAT_ACCESS_MODE=static\n")
    rig.write_access("chat", allowFrom=["1"])
    await rig.start("chat")
    await chat.say("hi", sender="9")
    await settle(rig)
    assert not chat.texts("9")


async def test_access_remove_edits_the_file_that_the_hub_reads(rig, tmp_path):
    (rig.home / "mine.py").write_text("from channelkit import Bridge\nclass B(Bridge): pass\n")
    chat = FakeChat()
    rig.add(chat)
    rig.configure(bridges={"chat": {"factory": "mine:B"}})
    (rig.bridge_folder("chat") / ".env").write_text(f"CHAT_STATE_DIR={tmp_path}/elsewhere\n")
    rig.write_access("chat", allowFrom=["1", "2"])
    await rig.start("chat")
    done = await rig.cli("access", "chat", "remove", "2")
    assert (await chat.say("hi", sender="2")).status == "refused", done


async def test_a_change_of_nothing_does_not_configure_a_bridge(rig):
    assert (await rig.cli("access", "telegram", "remove", "5")).code == 0
    assert not (rig.home / "config.toml").exists()
