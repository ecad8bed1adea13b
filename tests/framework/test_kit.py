"""What the test kit promises of its clock and of an attached host."""

import signal

import psutil
import pytest

from channelkit.clock import Clock
from channelkit.testing import SkippingClock, until


@pytest.fixture
def clock(monkeypatch):
    """It moves only when time is skipped."""
    monkeypatch.setattr(Clock, "elapsed", lambda _: 0.0)
    return SkippingClock()


async def test_the_clock_stops_at_each_alarm(clock):
    rung_at = []
    for seconds in (7000, 3, 3.5, 90_000):
        clock.call_later(seconds, lambda: rung_at.append(clock.elapsed()))
    await clock.advance(86_400)
    assert (rung_at, clock.elapsed()) == ([3, 3.5, 7000], 86_400)


async def test_a_heartbeat_does_not_make_a_long_skip_slow(clock):
    beats = []

    def beat():
        beats.append(clock.call_later(1, beat))

    beat()
    await clock.advance(10)
    assert len(beats) == 11
    await clock.advance(30 * 86_400)
    assert 11 < len(beats) <= 11 + 41


@pytest.mark.parametrize("attach", [True, False])
async def test_a_session_rejoins_a_new_hub_and_ends_with_its_process(rig, chat, attach):
    host = await rig.session("chat", attach=attach)
    assert len(psutil.Process(host.process.pid).children()) == (0 if attach else 1)
    await rig.stop()
    assert (await host.call("inbox")).is_error
    await rig.start("chat")
    await chat.say("still there?")
    assert (await rig.skip_until(lambda: host.events))[0].content == "still there?"
    host.signal_server(signal.SIGTERM)
    await until(lambda: not rig.status()["sessions"])
