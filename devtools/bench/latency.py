"""One thing at a time: POST to notification, tap to verdict, and a hook."""

import asyncio
import itertools
import time
from statistics import median
from string import ascii_lowercase

import aiohttp

from channelkit.testing import free_port, until
from channelkit.testing.telegram import FakeTelegram
from devtools.bench.instruments import Poster, Stdio, median_time, timed
from devtools.bench.stage import TOKEN, Stage, bare_aiohttp, ms, report, stage

ROUNDS = 5
SAMPLES = 200
TELEGRAM_TAPS = 15
HOOK = {"name": "_hook", "arguments": {"event": "PreToolUse", "tool_name": "Bash", "transcript_path": ""}}
_REQUEST_IDS = map("".join, itertools.product(ascii_lowercase[:10], repeat=5))


def measure() -> None:
    with stage() as this, bare_aiohttp() as bare_port:
        page_port = free_port()
        this.rig.configure(hub={"hold_while_busy": False})  # The timed hook begins a turn that never ends.
        this.rig.configure(webhook={"digest": False}, fakechat={"port": page_port, "token": TOKEN})
        with this.session("webhook", "fakechat") as session:
            bare, poster = Poster(bare_port), this.poster()
            rounds = [
                (
                    median_time(bare.round_trip, SAMPLES),
                    median(_post_to_push(poster, session) for _ in range(SAMPLES)),
                    asyncio.run(_page_tap(page_port, session)),
                    median_time(lambda: session.request("tools/call", HOOK), SAMPLES),
                )
                for _ in range(ROUNDS)
            ]
        telegram_tap = asyncio.run(_telegram_tap(this))
    base, push, page_tap, hook = (median(column) for column in zip(*rounds, strict=True))
    report("A bare aiohttp round trip", ms(base))
    for name, seconds, most in (
        ("POST to notification", push, 20),
        ("Tap to verdict, fakechat", page_tap, 20),
        ("Tap to verdict, Telegram (with the fake's own time)", telegram_tap, 20),
        ("A hook with nothing to decide", hook, 5),
    ):
        report(name, f"{ms(seconds)}: {seconds / base:.1f}×", f"≤ {most}×", seconds <= most * base)


def _post_to_push(poster: Poster, session: Stdio) -> float:
    seconds = timed(lambda: (poster.send(), session.read(b"notifications/claude/channel")))
    poster.finish()
    return seconds


def _ask(session: Stdio) -> str:
    fields = {"request_id": next(_REQUEST_IDS), "tool_name": "Bash", "description": "", "input_preview": "ls"}
    session.notify("notifications/claude/channel/permission_request", fields)
    return fields["request_id"]


async def _page_tap(port: int, session: Stdio) -> float:
    times = []
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(headers=headers) as http, http.ws_connect(f"http://127.0.0.1:{port}/ws") as page:
        for _ in range(SAMPLES // 5):
            _ask(session)
            while not (buttons := (await page.receive_json()).get("buttons")):
                pass
            await asyncio.sleep(0.005)
            began = time.perf_counter()
            await page.send_json({"type": "tap", "data": buttons[0]["data"]})
            session.read(b"claude/channel/permission")
            times.append(time.perf_counter() - began)
    return median(times)


async def _telegram_tap(this: Stage) -> float:
    times = []
    async with FakeTelegram() as telegram:
        telegram.configure(this.rig, allow=["111"], approvers=["111"])
        owner = telegram.person(111)
        with this.session("telegram") as session:
            for count in range(1, TELEGRAM_TAPS + 1):
                _ask(session)
                await until(lambda count=count: len(owner.chat.sent) == count and telegram.updates.waiting)
                verdict = asyncio.ensure_future(asyncio.to_thread(_when_read, session))
                await asyncio.sleep(0.05)
                began = time.perf_counter()
                owner.tap(owner.chat.sent[-1], "Allow")
                times.append(await verdict - began)
    return median(times)


def _when_read(session: Stdio) -> float:
    session.read(b"claude/channel/permission")
    return time.perf_counter()
