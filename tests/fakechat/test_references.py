"""Replies, edits, reactions and taps name the earlier message as the core knows it."""

from channelkit_bridges.fakechat import FakechatBridge
from tests.support.references import BUTTON, Watch, named, referred_to


async def test_each_kind_names_its_message(rig, monkeypatch, client):
    watch = Watch(rig, monkeypatch, FakechatBridge)
    await rig.start("fakechat")
    socket = await client.connect()
    await socket.ask(id="u1", text="prod")
    theirs = named(await watch.next())
    ours = await watch.send(theirs[0], "Ready?", buttons=(BUTTON,), key="k1")
    shown = await socket.expect(text="Ready?")
    for earlier, shown_id in ((ours, shown["id"]), (theirs, "u1")):
        await socket.ask(text="this one", replyTo=shown_id)
        assert referred_to(await watch.next()) == earlier
        await socket.ask(type="reaction", id=shown_id, emoji="👍")
        assert referred_to(await watch.next()) == earlier
    await socket.ask(type="edit", id="u1", text="staging")
    assert referred_to(await watch.next()) == theirs
    await socket.ask(type="tap", data=shown["buttons"][0]["data"])
    tap = await watch.next()
    assert (tap.chat, tap.data) == (ours[0], BUTTON.data)
