"""`on_outcome`: each event that ends reaches the handlers, also across a restart."""

import asyncio

import pytest

from channelkit import Event, Message
from channelkit.testing import until


@pytest.fixture
def ended(rig, chat, app):
    ended = []

    @app.on_outcome
    async def faulty(event):
        raise OSError("the tracker is down")

    @app.on_outcome
    async def record(event: Event) -> None:
        ended.append((event.content, event.outcome, event.answer))

    @app.on_event
    def drop_noise(event):
        if event.text == "noise":
            event.drop()

    rig.add(app)
    return ended


async def test_each_ending_is_given_once_although_another_handler_fails(rig, chat, ended):
    await chat.say("noise")
    await until(lambda: ended)
    await chat.core.cancel((await chat.say("never mind")).event_id)
    host = await rig.session("chat", hooks=True, transcript=False)
    await chat.core.receive(Message("the build failed", "1"))
    await host.next_event()
    await host.call("inbox")
    await host.hook("Stop", last_assistant_message="A typo.")
    await rig.skip_until(lambda: len(ended) == 3)
    await rig.stop()
    await rig.start("chat")
    await rig.clock.advance(60)
    assert ended == [
        ("noise", "dropped", ""),
        ("never mind", "cancelled", ""),
        ("the build failed", "answered", "A typo."),
    ]


async def test_a_handler_that_fails_is_named(rig, chat, ended):
    await chat.say("noise")
    await until(lambda: ended)
    assert "the on_outcome handler faulty failed: OSError: the tracker is down" in rig.app_status("ops")["detail"]
    await rig.clock.advance(86401)
    assert rig.app_status("ops")["state"] == "running"


async def test_an_outcome_that_is_owed_outlives_restarts(rig, chat, app, released):
    begun, finished = [], []

    @app.on_outcome
    async def record(event):
        begun.append(event.content)
        await asyncio.to_thread(released.wait)
        finished.append(event.content)

    rig.add(app)
    for text in ("one", "two"):
        await chat.core.cancel((await chat.say(text)).event_id)
    for count in (1, 2, 3):
        await until(lambda count=count: len(begun) == count)
        await rig.stop()
        await rig.start("chat")
    released.set()
    await until(lambda: len(finished) == 2)
    assert finished == ["one", "two"]
