"""Replies and edits name the earlier message by its GUID. AppleScript does not give the GUID of one that we send."""

from channelkit_bridges.imessage import IMessageBridge
from tests.imessage.conftest import FRIEND
from tests.support.projects import session_in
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


async def test_a_reply_to_our_message_goes_to_the_project_that_wrote_it(rig, mac):
    await rig.start("imessage")
    shop, blog = [await session_in(rig, name, "imessage") for name in ("shop", "blog")]
    mac.say(FRIEND, "hello")
    [event] = await rig.skip_until(lambda: shop.events)
    for host in (blog, shop):
        await host.reply(event, "Force-push?")
    question = mac.say(FRIEND, next(each for each in mac.sent() if "[blog]" in each), is_from_me=1)
    mac.say(FRIEND, "yes go ahead", thread_originator_guid=question)
    assert (await rig.skip_until(lambda: blog.events))[0].content == "yes go ahead"
