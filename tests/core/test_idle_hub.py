"""An idle hub does nothing but beat. Its parts run after a change, or when they have said that they are due."""

import asyncio

from channelkit.schedule import AFTER_A_CHANGE_S, NEVER, Schedule
from channelkit.testing import SkippingClock, until
from tests.support.steps import settle


async def test_an_idle_hub_with_a_session_asks_its_database_nothing(rig, chat, hooked):
    await hooked.hook("Stop", last_assistant_message="Done.")
    await chat.shown("Done.")
    await rig.clock.advance(400)
    await settle(rig)
    statements = []
    rig._hub._parts.store._connection.set_trace_callback(statements.append)
    await rig.clock.advance(30)
    assert statements == []


async def test_a_review_runs_when_it_is_due_and_once_after_a_burst_of_changes():
    clock, runs = SkippingClock(), []
    schedule, began = Schedule(clock), clock.steady()

    def review(name, due_in_s):
        runs.append(name)
        if name == "broken" and runs.count(name) == 1:
            raise OSError("once")
        return began + due_in_s if clock.steady() < began + due_in_s else NEVER

    schedule.add(lambda: review("broken", 0), lambda: review("later", 1000), lambda: review("never", 0))
    running = asyncio.create_task(schedule.run())
    await until(lambda: runs)
    await clock.advance(2000)
    assert runs == ["broken", "later", "never", "broken", "later"]
    for _ in range(100):
        schedule.note_change()
    await clock.advance(AFTER_A_CHANGE_S + 100)
    assert runs[5:] == ["broken", "later", "never"]
    running.cancel()
