"""A bridge has an ability only if it has that ability's methods. Data of the same name is its own business."""

import pytest

from channelkit import Bridge, Message
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api import bridge as contracts
from channelkit.clock import Clock
from channelkit.config.config_file import ConfigFile

ABILITIES = [each for each in vars(contracts).values() if getattr(each, "_is_runtime_protocol", False)]


def methods_of(ability):
    return [name for name in vars(ability) if not name.startswith("_")]


@pytest.mark.parametrize("ability", ABILITIES)
@pytest.mark.parametrize(("value", "expected"), [([], False), ("text", False), (0, False), (None, False), (id, True)])
def test_every_way_of_asking_agrees(rig, ability, value, expected):
    handle = BridgeHandle("mine", ConfigFile(rig.home), {}, Clock())
    for name in methods_of(ability):
        members = dict.fromkeys(methods_of(ability), id) | {name: value}
        in_class, in_instance = type("Mine", (Bridge,), members)(), Bridge()
        vars(in_instance).update(members)
        assert issubclass(type(in_class), ability) == expected
        for bridge in (in_class, in_instance):
            handle.loaded = bridge
            assert (isinstance(bridge, ability), handle.has(ability)) == (expected, expected)


def test_a_bridge_that_inherits_from_an_ability_stays_an_ordinary_class():
    class Explicit(Bridge, contracts.Sends):
        async def send(self, message):
            return None

    assert isinstance(Explicit(), contracts.Sends)
    assert not isinstance(DiaryBridge(), Explicit)
    assert not issubclass(DiaryBridge, Explicit)


class DiaryBridge(Bridge):
    access_file = False

    def __init__(self):
        self.history, self.edit, self.react, self.download, self.typing = [], "", {}, 0, False
        self.page, self.with_token = 1, True

    def trusted_senders(self):
        return ["1"]

    async def send(self, message):
        self.history.append(message.text)


async def test_claude_is_offered_no_tool_for_such_data(rig):
    await rig.start(rig.add(bridge := DiaryBridge()))
    host = await rig.session("diary")
    await bridge.core.receive(Message("hello", "1", "1"))
    assert not (await host.reply(await host.next_event(), "hi")).is_error
    assert (bridge.history, sorted(await host.tools())) == (["hi"], ["inbox", "reply"])


async def test_fetch_messages_falls_back_to_what_is_stored(rig, chat):
    chat.history = []
    host = await rig.session("chat")
    await chat.say("remember this")
    result = await host.call("fetch_messages", chat_id=(await host.next_event()).chat_id)
    assert (result.is_error, "remember this" in result.text) == (False, True)


async def test_commands_do_not_call_such_data(rig):
    (rig.home / "paged.py").write_text(
        "from channelkit import Bridge\n\n"
        "class Paged(Bridge):\n    access_file = False\n    page = 1\n    with_token = True\n"
        "    def trusted_senders(self):\n        return ['me']\n"
    )
    rig.configure(bridges={"paged": {"factory": "paged:Paged"}})
    await rig.start("paged")
    opened, rotated = await rig.cli("open", "--no-browser"), await rig.cli("access", "paged", "rotate", "me")
    assert (opened.code, opened.err) == (0, "")
    assert (rotated.code, "Traceback" in rotated.err) == (1, False)
