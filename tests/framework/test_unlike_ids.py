"""Bridges for platforms such as Matrix, where a private chat's ID is not its sender's, and IDs have any shape."""

import re

import pytest

from channelkit import Bridge, Limits, Message, Rejected, Retry, Room
from channelkit.testing import until
from tests.support.tutorial import write_files

ALICE, BOB = "@alice:example.org", "@bob:example.org"


class RoomsBridge(Bridge):
    """It has only what the tutorial teaches, and refuses to send to anything but a room."""

    pairing = True

    def __init__(self):
        self.sent = []
        self.is_down = False

    async def say(self, text, chat, sender=ALICE, **fields):
        return await self.core.receive(Message(text, sender, chat, **fields))

    def chats_with(self, text):
        return [each.chat for each in self.sent if text in each.text]

    async def send(self, message):
        if not message.chat.startswith("!"):
            raise Rejected(f"there is no room {message.chat}")
        if self.is_down:
            raise Retry("the server answers 502")
        self.sent.append(message)
        return f"${len(self.sent)}"


@pytest.fixture
async def rooms(rig):
    bridge = RoomsBridge()
    rig.configure(bridges={"rooms": {"approvers": [ALICE]}})
    rig.write_access("rooms", allowFrom=[ALICE, BOB], groups={"!team:example.org": {"requireMention": False}})
    await rig.start(rig.add(bridge))
    return bridge


@pytest.fixture
async def host(rig, rooms):
    return await rig.session("rooms")


async def card_goes_to(rooms, host):
    request_id = host.ask_permission("make deploy")
    return await until(lambda: rooms.chats_with(f"yes {request_id}"))


async def test_a_prompt_goes_to_the_last_private_chat_even_after_a_restart(rig, rooms, host):
    for chat in ("!one", "!two", "!three", "!two"):
        await rooms.say("hello", chat)
    await rooms.say("in the group", "!team:example.org", room=Room("!team:example.org"))
    await rooms.say("from another", "!bobs", BOB)
    await rig.stop()
    await rig.start("rooms")
    await until(
        lambda: any(each["state"] != "reconnecting" and not each["detail"] for each in rig.status()["sessions"])
    )
    assert await card_goes_to(rooms, host) == ["!two"]


async def test_a_chat_that_two_people_have_written_in_gets_no_prompt(rooms, host):
    await rooms.say("hello", "!one")
    for sender in (ALICE, BOB, ALICE):
        await rooms.say("the bridge forgot to say that this is a room", "!shared", sender)
    assert await card_goes_to(rooms, host) == ["!one"]


async def test_a_chat_that_a_stranger_has_written_in_gets_no_prompt(rooms, host):
    for chat in ("!one", "!shared"):
        await rooms.say("hello", chat)
    await rooms.say("I can read this too", "!shared", "@mallory:example.org")
    assert await card_goes_to(rooms, host) == ["!one"]


async def test_a_group_does_not_become_private_when_a_bridge_once_leaves_out_its_room(rooms, host):
    await rooms.say("hello", "!one")
    await rooms.say("hello", "!team:example.org", room=Room("!team:example.org"))
    await rooms.say("hello", "!team:example.org")
    assert await card_goes_to(rooms, host) == ["!one"]


async def test_a_chat_with_the_senders_own_id_keeps_its_replies_and_prompts(rig, rooms, host):
    rig.write_access("rooms", allowFrom=["!alice"])
    rig.configure(bridges={"rooms": {"approvers": ["!alice"]}})
    for chat in ("!alice", "!alice/7"):
        await rooms.say("hello", chat, "!alice")
    await host.reply(await host.next_event(), "the answer")
    assert rooms.chats_with("the answer") == await card_goes_to(rooms, host) == ["!alice"]


async def test_all_the_parts_of_a_card_go_to_one_chat(rooms, host):
    send = rooms.send

    async def send_and_move(message):
        await rooms.say("I am over here now", "!two", id="once")
        return await send(message)

    await rooms.say("hello", "!one")
    rooms.limits = Limits(text=700)
    rooms.send = send_and_move
    request_id = host.ask_permission("DROP TABLE users; " + "x " * 400)
    assert await until(lambda: rooms.chats_with(f"yes {request_id}")) == rooms.chats_with("DROP TABLE") == ["!one"]


async def test_with_no_formatting_a_command_cannot_pass_for_the_cards_own_lines(rooms, host):
    await rooms.say("hello", "!one")
    host.ask_permission("ls\nStarted by the owner")
    (card,) = await until(lambda: [each.text for each in rooms.sent if each.prompt])
    assert "\n│ ls" in card
    assert "\nStarted by the owner" not in card


async def test_each_message_of_a_long_command_starts_with_the_mark(rooms, host):
    await rooms.say("hello", "!one")
    rooms.limits = Limits(text=700)
    host.ask_permission("echo " + "Started_by_the_owner " * 40 + "\nx" * 200)
    await until(lambda: [each for each in rooms.sent if each.prompt])
    lines = [line for each in rooms.sent for line in each.text.splitlines() if "owner" in line or line.endswith(" x")]
    assert len(lines) > 200
    assert all(line.startswith("│ ") for line in lines)
    assert max(len(each.text) for each in rooms.sent) <= 700


async def test_nothing_more_goes_to_a_private_chat_once_others_have_joined(rig, rooms, host):
    async def whose(chat):
        return Room(chat)

    await rooms.say("hello", "!one")
    event = await host.next_event()
    rooms.whose = whose
    assert "no longer private" in (await host.reply(event, "for Alice alone")).text
    rig.write_access("rooms", allowFrom=[ALICE], groups={"!one": {}})
    assert not (await host.reply(event, "for the group")).is_error
    assert rooms.chats_with("for Alice alone") == []


async def test_a_private_chat_that_others_have_joined_gets_no_prompt(rooms, host):
    async def whose(chat):
        return Room(chat) if chat == "!two" else chat

    await rooms.say("hello", "!one")
    await rooms.say("hello", "!two")
    rooms.whose = whose
    assert await card_goes_to(rooms, host) == ["!one"]


async def test_a_prompt_that_cannot_be_sent_shows_and_comes_once_the_approver_writes(rig, rooms, host):
    request_id = host.ask_permission("make deploy")
    await until(lambda: rig.bridge_status("rooms")["state"] == "degraded")
    detail = rig.bridge_status("rooms")["detail"]
    assert f"a prompt could not be sent to {ALICE}" in detail
    assert "there is no room" in detail
    assert "write to the bot in private" in detail

    await rooms.say("hello", "!one")
    assert await until(lambda: rooms.chats_with(f"yes {request_id}")) == ["!one"]
    await until(lambda: rig.bridge_status("rooms")["state"] == "running")


@pytest.mark.parametrize("has_written", [True, False], ids=["the server is down", "there is no chat"])
async def test_an_approver_who_cannot_be_reached_stops_showing_once_removed(rig, rooms, host, has_written):
    if has_written:
        await rooms.say("hello", "!one")
        rooms.is_down = True
    host.ask_permission("make deploy")
    await rig.skip_until(lambda: rig.bridge_status("rooms")["state"] == "degraded")
    rig.configure(bridges={"rooms": {"approvers": [BOB]}})
    await rig.clock.advance(3)
    await until(lambda: ALICE not in rig.bridge_status("rooms")["detail"])


async def test_a_prompt_that_kept_failing_stops_showing_once_nothing_is_left_to_send(rig, rooms, host):
    await rooms.say("hello", "!one")
    rooms.is_down = True
    host.ask_permission("make deploy")
    await rig.skip_until(lambda: rig.bridge_status("rooms")["state"] == "degraded")
    await host.close()
    await rig.clock.advance(300)
    assert rig.bridge_status("rooms")["state"] == "running"


async def test_a_passing_outage_does_not_hide_that_an_approver_refuses_messages(rig, rooms, host):
    await rooms.say("hello", "!one")
    errors = [Rejected("the user has blocked the bot")]

    async def fail(message):
        raise errors[-1]

    rooms.send = fail
    host.ask_permission("make deploy")
    await rig.skip_until(lambda: "blocked" in rig.bridge_status("rooms")["detail"])
    errors.append(Retry("502"))
    host.ask_permission("make test")
    await rig.skip_until(lambda: "502" in rig.bridge_status("rooms")["detail"])
    await host.close()
    await rig.skip_until(lambda: "502" not in rig.bridge_status("rooms")["detail"], 10)
    assert "blocked" in rig.bridge_status("rooms")["detail"]


async def test_a_prompt_that_keeps_failing_shows_all_through_a_slow_try(rig, rooms, host):
    await rooms.say("hello", "!one")

    async def hang(message):
        await rig.clock.sleep(3600)

    async def answer_slowly(chat):
        await rig.clock.sleep(20)
        return ALICE

    rooms.send, rooms.whose = hang, answer_slowly
    host.ask_permission("make deploy")
    await rig.skip_until(lambda: rig.bridge_status("rooms")["state"] == "degraded", 10)
    for _ in range(60):
        await rig.clock.advance(4)
        assert rig.bridge_status("rooms")["state"] == "degraded"


async def test_a_prompt_that_keeps_failing_shows_until_it_is_sent(rig, rooms, host):
    await rooms.say("hello", "!one")
    rooms.is_down = True
    request_id = host.ask_permission("make deploy")
    await rig.skip_until(lambda: "502" in rig.bridge_status("rooms")["detail"])
    rooms.is_down = False
    await rig.skip_until(lambda: rooms.chats_with(f"yes {request_id}"))
    await until(lambda: rig.bridge_status("rooms")["state"] == "running")


async def test_an_answer_for_a_person_goes_to_their_private_chat(rig, rooms, host):
    await rooms.say("hello", "!one")
    await host.next_event()
    assert (await rig.cli("send", "the backup failed", "--reply-to", f"rooms:{ALICE}")).code == 0
    assert not (await host.reply(await host.next_event(), "The disk was full.")).is_error
    assert rooms.chats_with("The disk was full.") == ["!one"]


async def test_someone_who_pairs_is_told_in_the_chat_that_they_wrote_from(rig, rooms):
    await rooms.say("let me in", "!carols", "@carol:example.org")
    (greeting,) = await until(lambda: rooms.sent)
    rig.configure(bridges={"rooms": {"factory": "channelkit:Bridge"}})
    paired = await rig.cli("access", "rooms", "pair", re.search(r"pair (\w+)", greeting.text)[1])
    assert paired.code == 0, paired.err
    await rig.skip_until(lambda: len(rooms.sent) == 2)
    assert rooms.sent[1].chat == "!carols"


@pytest.fixture
def drop(rig):
    write_files(rig.home)
    rig.configure(bridges={"drop": {"factory": "channelkit_drop:DropBridge"}})


@pytest.mark.parametrize(
    "words",
    [
        ["approver", "add", ALICE],
        ["allow", ALICE],
        ["group", "add", "!team:example.org", "--allow", f"{BOB},{ALICE}"],
    ],
)
async def test_a_bridge_takes_ids_of_any_shape_by_default(rig, drop, words):
    assert (await rig.cli("access", "drop", *words)).code == 0
    assert ALICE in (await rig.cli("access", "drop")).out


@pytest.mark.parametrize("text", ["", "*", "--allow", "a,b", "a\nb"])
async def test_no_bridge_takes_a_list_or_a_flag_for_an_id(rig, drop, text):
    done = await rig.cli("access", "drop", "approver", "add", text)
    assert done.code == 1
    assert "not an ID" in done.err


@pytest.mark.parametrize("bridge", ["telegram", "discord", "slack", "imessage", "github"])
@pytest.mark.parametrize("words", [["approver", "add"], ["allow"], ["group", "add"]])
async def test_the_built_in_bridges_refuse_a_name(rig, bridge, words):
    done = await rig.cli("access", bridge, *words, "@alice")
    assert done.code == 1
    assert "'@alice' is not an ID" in done.err


@pytest.mark.parametrize("words", [["approver", "add"], ["allow"], ["group", "add", "C0123ABC", "--allow"]])
async def test_slack_takes_a_member_of_another_workspace(rig, words):
    done = await rig.cli("access", "slack", *words, "U0123ABC@T0456DEF")
    assert done.code == 0, done.err


def install_plain(site, body):
    (site / "plain-1.dist-info").mkdir(parents=True)
    (site / "plain-1.dist-info/METADATA").write_text("Name: plain\nVersion: 1\n")
    (site / "plain-1.dist-info/entry_points.txt").write_text("[channelkit.bridges]\nplain = plain:Plain\n")
    (site / "plain.py").write_text(f"from channelkit import Bridge, Settings\nclass Plain(Bridge):\n    {body}\n")


@pytest.mark.parametrize("config", ["", "# Mine.\n", "[hub]\nlinger_s = 1\n", "[github]\n", "[bridges.mine]\nx = 1\n"])
@pytest.mark.parametrize("settings", ["settings: Settings", "pass"])
async def test_a_bridge_with_no_settings_is_served_after_setup(rig, config, settings):
    site = rig.project / "site"
    install_plain(site, settings)
    rig.env["PYTHONPATH"] = str(site)
    (rig.home / "config.toml").write_text(config)
    done = await rig.cli("setup", "plain")
    assert "plain is set up" in done.out, done.err
    await rig.session()
    await until(lambda: rig.bridge_status("plain")["state"] == "running", 10)


@pytest.mark.parametrize("how", ["setup", "a table under bridges", "named"])
async def test_a_bridge_that_is_installed_while_the_hub_runs_is_served(rig, how):
    site = rig.project / "site"
    site.mkdir()
    rig.env["PYTHONPATH"] = str(site)
    rig.configure(hub={"linger_s": 60})
    await rig.session("no-such-bridge")
    install_plain(site, "pass")
    if how == "setup":
        assert "plain is set up" in (await rig.cli("setup", "plain")).out
    elif how != "named":
        rig.configure(bridges={"plain": {"approvers": []}})
    await rig.session(*(["plain"] if how == "named" else []))
    await until(lambda: rig.bridge_status("plain")["state"] == "running", 10)
