"""What a session gets after a night of alerts, and how soon a waiting message follows the end of a turn."""

import asyncio
import json
import subprocess
import time
from statistics import median

import aiohttp

from channelkit.testing import FakeHost, Pushed, free_port, until
from devtools.bench.instruments import Poster, Stdio, median_time
from devtools.bench.stage import CHANNELKIT, TOKEN, Stage, bare_aiohttp, ms, report, stage

SIZES = (5000, 50_000)
SOURCES = 50
ALERT_CHARACTERS = 2000
CRITICAL = [f"{service}Down" for service in ("Database", "Payments", "Login", "Search", "Queue")]
MOST_CHARACTERS = 24_000
POSTERS = 16
ROUNDS, SAMPLES = 5, 60
PUSH = b"notifications/claude/channel"


def measure() -> None:
    for size in SIZES:
        with stage() as this:
            asyncio.run(_night(this, size))
    with stage() as this, bare_aiohttp() as bare_port:
        this.rig.configure(webhook={"digest": False})
        with this.session("webhook") as session:
            bare, poster = Poster(bare_port), this.poster()
            rounds = [
                (median_time(bare.round_trip, 200), median(_stop_to_push(poster, session) for _ in range(SAMPLES)))
                for _ in range(ROUNDS)
            ]
    base, seconds = (median(column) for column in zip(*rounds, strict=True))
    figure = f"{ms(seconds)}: {seconds / base:.1f}× a bare round trip"
    report("From the end of a turn to the next push", figure, "≤ 20×", seconds <= 20 * base)


def _alert(number: int, size: int) -> str:
    """Of 50 kinds on 200 hosts. Each critical one comes once."""
    step, offset = divmod(number, size // len(CRITICAL))
    title = f"[critical] {CRITICAL[step]}" if offset == 7 else f"[warning] Noise{number % 50} on web-{number % 200}"
    return f"{title}\n".ljust(ALERT_CHARACTERS, "x")


async def _post_all(port: int, size: int) -> None:
    async def post_some(first: int) -> None:
        for number in range(first, size, POSTERS):
            headers = {"Authorization": f"Bearer {TOKEN}-{number % SOURCES}"}
            async with http.post(f"http://127.0.0.1:{port}/", data=_alert(number, size), headers=headers) as answer:
                assert answer.status == 202, await answer.text()

    async with aiohttp.ClientSession() as http:
        await asyncio.gather(*map(post_some, range(POSTERS)))


async def _pushing_everything(this: Stage, size: int) -> int:
    """The characters of content that the Bun receiver pushes."""
    with this.bun(port := free_port()) as receiver:
        Poster(port)
        reading = asyncio.to_thread(
            lambda: sum(len(json.loads(receiver.read(PUSH))["params"]["content"]) for _ in range(size))
        )
        return (await asyncio.gather(reading, _post_all(port, size)))[0]


async def _night(this: Stage, size: int) -> None:
    senders = {f"source{number}": {"token": f"{TOKEN}-{number}"} for number in range(SOURCES)}
    page_port, rig = free_port(), this.rig
    rig.configure(webhook={"senders": senders}, fakechat={"port": page_port, "token": TOKEN})
    with subprocess.Popen(
        [CHANNELKIT, "hub"], env=rig.env, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as hub:
        try:
            Poster(this.port), Poster(page_port)
            await _post_all(this.port, size)
            await _write_on_page(this, page_port, "good morning")
            host = await rig.session("webhook", "fakechat", hooks=True)
            pushes, took_s = await _work_through(host, size + 1)
            await host.close()
        finally:
            hub.terminate()
    characters, theirs = sum(len(host.tag(each)) for each in pushes), await _pushing_everything(this, size)
    named = sum(any(name in each.content for each in pushes) for name in CRITICAL)
    first = pushes[0].content == "good morning"
    report(
        f"{size:,} alerts of 2 kB from {SOURCES} sources, and one chat message",
        f"{characters:,} characters in {len(pushes)} pushes (Bun: {theirs:,}); "
        f"the person {'first' if first else 'late'}; {named} of {len(CRITICAL)} critical causes named; "
        f"the overview took {ms(took_s)}",
        f"≤ {MOST_CHARACTERS:,}; first; all",
        characters <= MOST_CHARACTERS and first and named == len(CRITICAL),
    )


async def _write_on_page(this: Stage, port: int, text: str) -> None:
    headers, before = {"Authorization": f"Bearer {TOKEN}"}, this.rig.status()["events"]["stored"]
    async with aiohttp.ClientSession(headers=headers) as http, http.ws_connect(f"http://127.0.0.1:{port}/ws") as page:
        await page.send_json({"type": "msg", "text": text})
        await until(lambda: this.rig.status()["events"]["stored"] > before)


async def _work_through(host: FakeHost, count: int) -> tuple[list[Pushed], float]:
    """Ends each turn at once. Returns the pushes, and the time from the last end of a turn to the last push."""
    await host.next_event()
    while sum(int(each.meta.get("digest", 1)) for each in host.events) < count:
        began = time.perf_counter()
        await host.hook("Stop")
        await host.next_event()
    return host.events, time.perf_counter() - began


def _stop_to_push(poster: Poster, session: Stdio) -> float:
    session.request("tools/call", _hook("UserPromptSubmit", prompt="typed"))
    poster.round_trip()
    began = time.perf_counter()
    session.notify("tools/call", _hook("Stop"), id=2)
    session.read(PUSH)
    return time.perf_counter() - began


def _hook(event: str, **fields: str) -> dict[str, object]:
    return {"name": "_hook", "arguments": {"event": event, "transcript_path": "", **fields}}
