"""Simulates one week on whichever channelkit is first on the path. It prints the figures, and saves the conversation.

Usage: `python -m devtools.bench.week SEED failures|all FILE`, where the second word is the routes' setting `only`.
"""

import asyncio
import json
import random
import sys
import tempfile
from pathlib import Path

import aiohttp

import channelkit
from channelkit.testing import Rig
from devtools.bench.week import people, settings
from devtools.bench.week.conversation import written_out
from devtools.bench.week.figures import figures_of
from devtools.bench.week.forge import Forge
from devtools.bench.week.phone import WatchedTelegram
from devtools.bench.week.story import Story
from devtools.bench.week.times import WEEK_S
from devtools.bench.week.workers import scripted_workers
from devtools.bench.week.world import World


async def live(world: World, chance: random.Random) -> dict[str, object]:
    forge = Forge(world)
    owner = people.PhoneUser(world.phone, people.owners_choice, people.WAKING_HOURS, world.now, chance)
    on_call = people.PhoneUser(
        world.teammates_phone, people.choice_about_an_outage, people.ALL_HOURS, world.now, chance
    )
    world.actors += forge, owner, on_call
    story = Story(world, forge, chance)
    with world.real_work.watching_processes():
        async with scripted_workers(world) as workers:
            await world.begin()
            for moment, happen in story.timeline():
                await world.run_until(moment)
                await happen()
            await world.run_until(WEEK_S)
            assert all(each.is_idle for each in (*world.all_sessions, *workers)), "a turn has never ended"
            return figures_of(world, story, forge, workers)


async def main(folder: Path, seed: int, only: str, file: Path) -> dict[str, object]:
    rig = Rig(folder)
    rig.env["PYTHONPATH"] = str(Path(channelkit.__file__).parents[1])  # Other processes are of the same version.
    async with WatchedTelegram(rig.clock) as telegram, aiohttp.ClientSession() as http:
        world = World(rig, telegram, http)
        settings.configure(world, only)
        try:
            return await live(world, random.Random(seed))
        finally:
            owners = written_out("The owner's phone", world.phone.entries)
            teammates = written_out("The teammate's phone", world.teammates_phone.entries)
            await rig.close()
            file.write_text(f"{owners}\n{teammates}")


with tempfile.TemporaryDirectory() as scratch:
    print(json.dumps(asyncio.run(main(Path(scratch), int(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))))
