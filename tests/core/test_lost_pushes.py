"""A push that died with a connection is written again, wherever its event has been meanwhile."""

from channelkit.testing import until
from tests.support.steps import rejoined


async def test_an_event_comes_back_to_a_session_that_never_got_it(rig, chat):
    first = await rig.session("chat", drops=True)
    await chat.say("hello")
    await until(lambda: first.dropped)
    second = await rig.session("chat", busy=True)
    await rig.skip_until(lambda: second.events)

    await rig.stop()
    await rig.start("chat")
    await rejoined(rig)
    await rig.clock.advance(3)
    first.drops = False
    assert rig.events()[0].state == "pushed"
    await second.close()

    (event,) = await rig.skip_until(lambda: first.events)
    assert (event.content, event.meta["redelivered"], len(second.events)) == ("hello", "true", 1)
