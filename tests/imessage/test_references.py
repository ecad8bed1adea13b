"""Replies and edits name the earlier message by its GUID. AppleScript does not give the GUID of one that we send."""

from channelkit_bridges.imessage import IMessageBridge
from tests.imessage.conftest import FRIEND
from tests.support.references import Watch, named, referred_to


async def test_a_reply_and_an_edit_name_a_persons_message_and_ours_has_no_id(rig, monkeypatch, mac):
    watch = Watch(rig, monkeypatch, IMessageBridge)
    await rig.start("imessage")
    guid = mac.say(FRIEND, "prod")
    theirs = named(await watch.next())
    mac.say(FRIEND, "this one", thread_originator_guid=guid)
    assert referred_to(await watch.next()) == theirs
    mac.edit(guid, "staging")
    assert referred_to(await watch.next()) == theirs
    assert await watch.send(theirs[0], "Ready?") == (theirs[0], None)
