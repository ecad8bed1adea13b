"""The gate's rules and access.json, case by case, with no hub."""

import json

import pytest

from channelkit import Message, Misconfigured, Rejected, Room
from channelkit.access import gate, pairing
from channelkit.access.access_file import AccessFile, set_listed
from channelkit.access.bridge_handle import Bridges
from channelkit.api.bridge import Publishes
from channelkit.config.config_file import ConfigFile
from channelkit.store import schema
from channelkit.testing import FakeChat, Rig

ROOM, THREAD = Room("room"), Room("thread", "room")
LISTED = {"allowFrom": ["1"]}


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.fixture
def gated(rig):
    """Makes a handle whose bridge trusts the sender t and has the approver 1."""

    def make(name="chat", bridge=None, **access):
        bridge = bridge or FakeChat()
        bridge.name, bridge.trusted_senders = name, lambda: ["t"]
        rig.configure(bridges={name: {"approvers": ["1"]}})
        rig.write_access(name, **access)
        handle = Bridges(ConfigFile(rig.home), rig.clock).add(name, rig.env)
        handle.loaded, handle.access = bridge, AccessFile(name, rig.env)
        handle.bind(bridge, first_start=True)
        return handle

    return make


def groups(**rules):
    return LISTED | {"groups": {name: {"allowFrom": senders} for name, senders in rules.items()}}


@pytest.mark.parametrize(
    ("access", "room", "admitted"),
    [
        (LISTED, None, "1 t"),
        ({"allowFrom": [1, " 2 "]}, None, "1 2 t"),
        ({"allowFrom": ["*", ""]}, None, "t"),
        (LISTED | {"dmPolicy": "disabled"}, None, "t"),
        (LISTED, ROOM, ""),
        (groups(room=[]), ROOM, "1 t"),
        (groups(room=[]) | {"dmPolicy": "disabled"}, ROOM, ""),
        (groups(room=["2"]), ROOM, "2"),
        (groups(room=["*"]), ROOM, "1 2 3 t *"),
        (groups(room=["2"]), THREAD, "2"),
        (groups(room=["2"], thread=[]), THREAD, "2"),
        (groups(room=["2"], thread=["3"]), THREAD, "3"),
        (groups(thread=["3"]), THREAD, "3"),
        (groups(**{"": ["2"]}), ROOM, ""),
    ],
)
def test_who_is_admitted(gated, access, room, admitted):
    handle = gated(**access)
    assert [each for each in ("1", "2", "3", "t", "*", "") if gate.admits(handle, each, room)] == admitted.split()


def test_a_bot_must_be_listed_by_its_own_id(gated):
    handle = gated(**groups(room=["*", "2"]))
    assert [gate.admits(handle, each, ROOM, bot=True) for each in "23"] == [True, False]


def test_a_bridge_without_settings_admits_nobody_and_has_no_approver(gated):
    handle = gated(**LISTED)
    handle.has_settings = False
    assert (gate.admits(handle, "1"), gate.approvers(handle)) == (False, [])


@pytest.mark.parametrize(
    ("rules", "addressed"),
    [
        ({}, False),
        ({"room": {}}, False),
        ({"room": {"requireMention": False}}, True),
        ({"room": {"requireMention": False}, "thread": {}}, False),
        ({"room": {}, "thread": {"requireMention": False}}, True),
    ],
)
def test_a_thread_follows_its_own_mention_rule_or_else_its_rooms(gated, rules, addressed):
    assert gate.is_addressed(gated(groups=rules), Message("hi", "1", "thread", room=THREAD)) is addressed


async def test_only_a_matching_pattern_is_a_mention(gated):
    handle = gated(**groups(room=[]), mentionPatterns=["hey bot", "x" * 1001, "(y{50}){50}"])
    texts = "Hey Bot!", "hello", "x" * 1001, "y" * 2500
    found = [await gate.with_mention(handle, Message(text, "1", "room", room=ROOM)) for text in texts]
    assert [each.mentioned for each in found] == [True, False, False, False]


@pytest.mark.parametrize(
    ("fields", "may"),
    [({}, True), ({"chat": ""}, False), ({"sender": ""}, False), ({"room": ROOM}, False), ({"bot": True}, False)],
)
def test_only_a_person_in_private_may_pair(gated, fields, may):
    assert gate.may_pair(gated(), Message(**{"text": "hi", "sender": "9", "chat": "9"} | fields)) is may


@pytest.mark.parametrize("obstacle", ["no file", "no pairing", "static", "allowlist", "broken"])
def test_nobody_may_pair(gated, obstacle):
    handle = gated(dmPolicy="allowlist" if obstacle == "allowlist" else "pairing")
    handle.policy()
    handle.bridge.pairing, handle.access.static = obstacle != "no pairing", obstacle == "static"
    if obstacle == "broken":
        handle.access.path.write_text("{")
    if obstacle == "no file":
        handle.access = None
    assert not gate.may_pair(handle, Message("hi", "9", "9"))


def test_an_approver_must_be_admitted_on_a_bridge_that_can_approve_and_is_not_public(gated):
    unable, public = FakeChat(), FakeChat()
    unable.can_approve, public.publish, public.may_publish = lambda: False, print, print
    handles = gated(**LISTED), gated("b"), gated("c", unable, **LISTED), gated("d", public, **LISTED)
    assert list(map(gate.approvers, handles)) == [["1"], [], [], []]


@pytest.mark.parametrize("bound", [True, False])
def test_prompts_are_asked_for_only_by_a_bridge_that_can_or_may_yet_approve(gated, bound):
    handle = gated(**LISTED)
    handle.bridge.can_approve, handle.has_settings = lambda: False, bound
    assert handle.relays_prompts() is not bound


@pytest.mark.parametrize("ask", [gate.approvers, gate.last_known_approvers])
def test_a_revocation_holds_from_the_next_question(rig, gated, ask):
    handle = gated(allowFrom=["1", "2"])
    rig.configure(bridges={"chat": {"approvers": ["2"]}})
    assert ask(handle) == ["2"]


@pytest.mark.parametrize("broken", ["access.json", "config.toml", "its table"])
def test_while_a_file_is_broken_nobody_approves_and_the_approver_is_told_why(rig, gated, broken):
    handle = gated(**LISTED)
    assert (handle.config_error(), gate.refusal(handle, "1", "no"), gate.refusal(handle, "2", "no")) == ("", "", "no")
    if broken == "its table":
        rig.configure(bridges={"chat": {"aprovers": []}})
    else:
        (handle.access.path if broken == "access.json" else rig.home / broken).write_text("{")
    assert broken.replace("its table", "aprovers") in handle.config_error()
    assert (gate.approvers(handle), gate.last_known_approvers(handle)) == ([], ["1"])
    assert "Nobody can approve" in gate.refusal(handle, "1", "no")


def test_nobody_approves_on_a_bridge_that_must_restart_for_its_new_settings(rig, gated):
    handle = gated(**LISTED)
    (rig.bridge_folder("chat") / ".env").write_text("CHAT_TOKEN=another\n")
    assert (gate.approvers(handle), "restarting" in handle.config_error()) == ([], True)


def test_the_usual_chat_is_on_a_platform_rather_than_a_page_or_a_stream(gated):
    platform, page, stream, nobodys = (*(gated(name, **LISTED) for name in "abc"), gated("d"))
    for handle in (page, stream):
        handle.bridge.access_file, handle.access, handle.bridge.trusted_senders = False, None, lambda: ["1"]
    stream.bridge.edit = None
    assert gate.usual_chats([stream, page, platform]) == [(platform, "1")]
    assert gate.usual_chats([stream, page, nobodys]) == [(page, "1")]
    platform.bridge.edit = None
    assert platform.is_for_people
    platform.bridge.send = None
    assert not platform.is_for_people


async def test_claude_may_not_write_to_a_room_while_the_bridge_is_disabled_nor_to_a_chat_of_a_stranger(rig, gated):
    handle = gated(**groups(room=[]))
    store = schema.open_for_writing(rig.home / schema.FILE_NAME, rig.clock)
    await store.commit(lambda: store.chats.note_owner("chat", "1", "9", None))
    assert await gate.check_chat(store, handle, "room") == ROOM
    with pytest.raises(Rejected):
        await gate.check_chat(store, handle, "1")
    rig.write_access("chat", **groups(room=[]), dmPolicy="disabled")
    with pytest.raises(Rejected):
        await gate.check_chat(store, handle, "room")
    store.close()


def test_a_static_file_is_read_once_and_one_that_was_never_good_admits_nobody(rig):
    rig.write_access("chat", **LISTED)
    static, watched = AccessFile("chat", rig.env | {"CHAT_ACCESS_MODE": "static"}), AccessFile("chat", rig.env)
    assert static.current().allow_from == watched.current().allow_from == ["1"]
    rig.write_access("chat", allowFrom=["2"])
    assert (static.current().allow_from, watched.current().allow_from) == (["1"], ["2"])
    static.path.write_text("{")
    assert AccessFile("chat", rig.env).current().dm_policy == "disabled"


@pytest.mark.parametrize("text", ['{"allowFrom": [], "allowFrom": ["9"]}', "[]", '{"allowFrom": [true]}'])
def test_an_ambiguous_file_is_broken(rig, text):
    (rig.bridge_folder("chat") / "access.json").write_text(text)
    assert AccessFile("chat", rig.env).current().dm_policy == "disabled"


@pytest.mark.parametrize(("before", "after"), [({"allowFrom": 5}, []), ({}, 5)])
def test_an_invalid_file_is_neither_rewritten_nor_written(rig, before, after):
    rig.write_access("chat", **before)
    with pytest.raises(Misconfigured), (access := AccessFile("chat", rig.env)).changing() as keys:
        keys["allowFrom"] = after
    assert json.loads(access.path.read_text()) == before


def test_a_change_keeps_the_other_senders_and_a_copy_of_the_comments(rig):
    access = AccessFile("chat", rig.env)
    with access.changing() as keys:
        set_listed(keys, "1", True)
    assert not (copy := access.folder / "access.json.with-comments").exists()
    access.path.write_text(commented := '{"allowFrom": [1, 2], "groups": null} // mine')
    with access.changing():
        pass
    assert access.path.read_text() == commented
    with access.changing() as keys:
        set_listed(keys, "3", True)
        set_listed(keys, "1", False)
    assert (access.current().allow_from, copy.read_text()) == (["2", "3"], commented)


@pytest.mark.parametrize("admit", [True, False])
def test_a_code_is_settled_once(rig, admit):
    access = AccessFile("chat", rig.env)
    code, other = (pairing.offer_code(access, each, each, 0) for each in "89")
    with pytest.raises(Rejected):
        pairing.settle_code(access, code, pairing.CODE_LIFE_S, admit=admit)
    assert pairing.settle_code(access, code, 1, admit=admit) == "8"
    assert (access.current().allow_from, list(access.current().pending)) == (["8"] * admit, [other])
    assert [list(pairing.newly_paired(access)) for _ in range(2)] == [[("8", "8")] * admit, []]


def test_a_bridge_that_is_missing_or_has_no_settings_keeps_no_prompt_from_the_others(rig, gated):
    bridges, good, unbound = Bridges(ConfigFile(rig.home), rig.clock), gated(), gated("unbound")
    bridges |= {"chat": good, "unbound": unbound}
    unbound.has_settings, good.bridge.companions = False, lambda: ["absent"]
    assert bridges.with_companions(["gone", "unbound", "chat"]) == [good]


def test_an_ability_takes_all_of_its_methods(gated):
    (handle := gated()).bridge.publish = print
    assert not handle.has(Publishes)
