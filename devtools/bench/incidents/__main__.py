"""Runs one case on whichever channelkit is first on the path, and prints its figures as JSON.

Usage: `python -m devtools.bench.incidents flaps|storm|titles|causes`
"""

import asyncio
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import aiohttp
import psutil

import channelkit
from channelkit.testing import Rig, free_port, until
from devtools.bench.instruments import timed
from devtools.bench.stage import MIB, ROOT, TOKEN
from devtools.bench.week.monitor import STORM
from devtools.bench.week.phone import WatchedTelegram
from devtools.bench.week.world import World
from tests.support.alerts import firing, resolved

DISTINCT_ALERTS = 100_000
POSTERS = 16
PATIENCE_S = 900


async def flaps(world: World) -> None:
    """The alert fires and resolves five times, a minute apart. Then an hour passes."""
    for minute in range(0, 10, 2):
        for body in (firing(began=minute), resolved(began=minute, ended=minute + 1)):
            await world.post("alerts", body)
            await world.run_until(world.now() + 60)
    await world.run_until(world.now() + 3600)


async def storm(world: World) -> None:
    """Each second, one more host fails in one of four ways."""
    for number in range(600):
        await world.post("alerts", firing(STORM[number % 4], instance=f"host-{number}"))
        await world.run_until(number + 1)


async def on_the_skipping_clock(rig: Rig, case) -> dict:
    async with WatchedTelegram(rig.clock) as telegram, aiohttp.ClientSession() as http:
        world = World(rig, telegram, http)
        await world.begin()
        await world.open_session("api")
        await case(world)
        received = world.phone.received
        cards = sum("Incident i" in each.text and "Claude:" in each.text for each in received)
        turns = world.sessions["api"].turns
        notifications = world.phone.count("sound")
        await world.close_session("api")
        await rig.stop()
        return {"turns": turns, "messages": len(received), "cards": cards, "notifications": notifications}


def _word(number: int) -> str:
    """Returns letters in place of digits, since titles that differ only in their numbers are cheaper to group."""
    return str(number).translate(str.maketrans("0123456789", "ghijklmnop"))


async def on_a_real_hub(rig: Rig, *, has_causes: bool) -> dict:
    """The alerts wait, and their chat is told so. Then a session gets them all, and answers."""
    port = free_port()
    keys = {"reply_to": "webhook:me"}
    senders = {"ci": {"token": TOKEN, **keys}, "me": {"token": f"{TOKEN}-me"}}
    routes = {"alerts": {"provider": "alertmanager", "secret": f"{TOKEN}-alerts", **keys}}
    rig.configure(webhook={"port": port, "senders": senders, "routes": routes})
    await rig.spawn("hub")
    await until(lambda: rig.bridge_status("webhook")["state"] == "running")
    hub, over = psutil.Process(rig.status()["hub"]["pid"]), Event()

    def worst(look) -> float:
        found = look()
        while not over.wait(0.02):
            found = max(found, look())
        return found

    async def post_some(first: int) -> None:
        path, token = ("alerts", f"{TOKEN}-alerts") if has_causes else ("", TOKEN)
        headers = {"Authorization": f"Bearer {token}"}
        for number in range(first, DISTINCT_ALERTS, POSTERS):
            name = f"Job_{_word(number)}"
            body = json.dumps(firing(name, severity="warning")) if has_causes else f"{name} has failed"
            async with http.post(f"http://127.0.0.1:{port}/{path}", data=body, headers=headers) as answer:
                assert answer.status == 202, await answer.text()

    async def until_idle() -> None:
        while True:
            used_s = sum(hub.cpu_times()[:2])
            await asyncio.sleep(3)
            if sum(hub.cpu_times()[:2]) - used_s < 0.9:
                return

    with ThreadPoolExecutor() as threads:
        figures = threads.map(worst, (lambda: hub.memory_info().rss / MIB, lambda: timed(rig.status)))
        try:
            began = time.monotonic()
            async with aiohttp.ClientSession() as http:
                await asyncio.gather(*map(post_some, range(POSTERS)))
            per_s = DISTINCT_ALERTS / (time.monotonic() - began)
            await asyncio.sleep(60)  # That is `hub.escalate_s`.
            await until_idle()
            host = await rig.session("webhook", hooks=True, transcript=False)
            taken = 0
            while taken < DISTINCT_ALERTS:
                event = await host.next_event(PATIENCE_S)
                taken += int(event.meta.get("digest", 1))
                await host.call("inbox", event_id=event.event_id)
                await host.hook("Stop", last_assistant_message="The runners are down.")
            await until_idle()
        finally:
            over.set()
    mib, stall_s = figures
    return {"mib": mib, "stall_s": stall_s, "per_s": per_s}


async def main(case: str) -> dict:
    # This is beside the checkout, since /tmp may be memory, where a commit costs nothing.
    with tempfile.TemporaryDirectory(dir=ROOT / ".tools") as folder:
        rig = Rig(Path(folder))
        rig.env["PYTHONPATH"] = str(Path(channelkit.__file__).parents[1])  # Other processes are of the same version.
        try:
            if case in ("titles", "causes"):
                return await on_a_real_hub(rig, has_causes=case == "causes")
            return await on_the_skipping_clock(rig, {"flaps": flaps, "storm": storm}[case])
        finally:
            await rig.close()


print(json.dumps(asyncio.run(main(sys.argv[1]))))
