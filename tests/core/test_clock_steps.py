"""Setting the machine's clock changes no interval."""

import time

import pytest

from channelkit import Message, Retry
from channelkit.testing import until

HOUR_S, DAY_S, YEAR_S = 3600, 86400, 365 * 86400


@pytest.fixture
def set_clock(monkeypatch):
    real = time.time
    return lambda ahead_s: monkeypatch.setattr(time, "time", lambda: real() + ahead_s)


async def restart(rig):
    await rig.stop()
    await rig.start("chat")


@pytest.mark.parametrize("restarts", ["never", "with the wrong time", "with each time"])
async def test_after_a_write_with_the_clock_a_year_ahead_things_still_expire(rig, chat, set_clock, restarts):
    rig.configure(hub={"keep_days": 1})
    set_clock(YEAR_S)
    if restarts != "never":
        await restart(rig)
    await chat.core.append("log", {"text": "from the future"})
    set_clock(0)
    if restarts == "with each time":
        await restart(rig)
    host = await rig.session("chat")
    await chat.say("for nobody", session="away")
    await chat.shown(host.ask_permission())
    await rig.clock.advance(HOUR_S)
    assert (rig.status()["open_prompts"], rig.events()[0].state) == (1, "stored")
    await rig.clock.advance(DAY_S)
    await chat.shown("expired with no answer")
    await rig.skip_until(lambda: rig.events()[0].state == "expired" and not chat.core.read("log"), step_s=HOUR_S)


@pytest.mark.parametrize("step_s", [-HOUR_S, -YEAR_S, YEAR_S])
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_step_neither_stalls_nor_expires_what_is_under_way(rig, chat, set_clock, step_s, restarts):
    host = await rig.session("chat")
    for number in range(30):
        await chat.core.receive(Message(f"alert {number}", "1", digest_key="ci"))
    await chat.say("first part", part_of="album", expects_answer=False)
    chat.failures = [Retry("rate limited", after_s=5)]
    request_id = host.ask_permission()
    await until(lambda: chat.attempts)
    set_clock(step_s)
    await chat.core.remember("cursor", 1)
    if restarts:
        await restart(rig)
    began = rig.clock.now()
    await rig.skip_until(lambda: chat.sent and {event.state for event in rig.events()} == {"seen"})
    assert rig.clock.now() - began < HOUR_S / 2
    assert (await chat.say(f"yes {request_id}")).status == "verdict"


async def test_time_without_a_hub_counts(rig, chat, set_clock):
    await chat.say("hello")
    await rig.stop()
    set_clock(2 * DAY_S)
    await rig.start("chat")
    await until(lambda: rig.events()[0].state == "expired")
