"""A hub's peak memory and longest stall under inputs far past its limits. To add a case, add a function to `CASES`."""

import asyncio
import http.client
import json
import resource
import socket
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from threading import Event

import aiohttp
import psutil

from channelkit.testing import FakeHost, free_port, until
from devtools.bench.instruments import timed
from devtools.bench.stage import MIB, TOKEN, Stage, ms, report, stage

MOST_MIB, LONGEST_STALL_S = 200, 0.5
CAPS = {resource.RLIMIT_AS: 2048 * MIB, resource.RLIMIT_NOFILE: 1024}
UPGRADE = f"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}=="
ROUTES = {
    "loops": {"template": "{% for a in body.a %}{% for b in body.a %}{% endfor %}{% endfor %}"},
    "memory": {"template": "{{ 'x' * 10**10 }}"},
    "when": {"when": "to_string(a" + " | [@, @]" * 20 + ")"},
    "plain": {},
}


class Scene:
    """A capped hub of its own, with a session. A case prepares what it needs, and then enters `watched`."""

    host: FakeHost

    def __init__(self, this: Stage, name: str) -> None:
        self.stage, self.name, self.page_port = this, name, free_port()
        routes = {name: {"provider": "alertmanager", "secret": f"{TOKEN}-2", **keys} for name, keys in ROUTES.items()}
        this.rig.configure(webhook={"routes": routes}, fakechat={"port": self.page_port, "token": TOKEN})
        self.sockets = ExitStack()

    async def play(self, case: "Case") -> None:
        rig = self.stage.rig
        try:
            self.host = await rig.session("webhook", "fakechat")
            await until(lambda: all(bridge["state"] == "running" for bridge in rig.status()["bridges"]))
            for limit, most in CAPS.items():
                self.stage.hub().rlimit(limit, (most, most))
            with self.sockets:
                await case(self)
        finally:
            await rig.close()

    async def post(self, path: str, body: str) -> None:
        headers = {"Authorization": f"Bearer {TOKEN}{'-2' if path else ''}"}
        url = f"http://127.0.0.1:{self.stage.port}/{path}"
        async with aiohttp.request("POST", url, data=body, headers=headers) as response:
            assert response.ok, await response.text()

    async def connect(self, port: int, sent: bytes = b"") -> None:
        """A connection that sends this, reads nothing, and stays until the case ends."""
        client, loop = self.sockets.enter_context(socket.socket()), asyncio.get_running_loop()
        client.setblocking(False)
        await loop.sock_connect(client, ("127.0.0.1", port))
        with suppress(ConnectionError):
            await loop.sock_sendall(client, sent)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """A stall is timed on the hub's own socket, and `/healthz` adds a newcomer's wait for a place."""
        hub, over = self.stage.hub(), Event()

        def worst(look: Callable[[], float]) -> float:
            found = look()
            while not over.wait(0.005):
                found = max(found, look())
            return found

        looks = (partial(_rss_mib, hub), partial(timed, self.stage.rig.status), partial(timed, self._ask_health))
        with ThreadPoolExecutor() as threads:
            figures = threads.map(worst, looks)
            try:
                yield
            finally:
                over.set()
        mib, stall_s, health_s = figures
        figure = f"{mib:.0f} MiB, stall {ms(stall_s)} (slowest `/healthz` {ms(health_s)})"
        report(
            self.name, figure, f"≤ {MOST_MIB} MiB, < {LONGEST_STALL_S} s", mib <= MOST_MIB and stall_s < LONGEST_STALL_S
        )

    def _ask_health(self) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", self.stage.port, timeout=60)) as connection:
            connection.request("GET", "/healthz")
            assert connection.getresponse().status == 200


Case = Callable[[Scene], Awaitable[None]]


def _rss_mib(hub: psutil.Process) -> float:
    """With its helper processes."""
    total = hub.memory_info().rss
    with suppress(psutil.NoSuchProcess):
        # Until a child has called exec, it shows its parent's memory.
        total += sum(child.memory_info().rss for child in hub.children() if child.cmdline() != hub.cmdline())
    return total / MIB


async def _crowd(scene: Scene, count: int, port: int, sent: bytes) -> None:
    with scene.watched():
        for _ in range(count // 100):
            await asyncio.gather(*(scene.connect(port, sent) for _ in range(100)))
        await scene.post("", "still served")
        await asyncio.sleep(5)


async def unfinished_headers(scene: Scene) -> None:
    await _crowd(scene, 600, scene.stage.port, b"POST / HTTP/1.1\r\n" + (b"X: " + b"x" * 65_000 + b"\r\n") * 120)


async def idle(scene: Scene) -> None:
    await _crowd(scene, 11_000, scene.stage.port, b"")


async def never_reading(scene: Scene, *, page: bool) -> None:
    for _ in range(115):
        await scene.post("", "x")
    chat_id = "fakechat:web" if page else (await scene.host.next_event()).chat_id
    for event in scene.stage.rig.events():
        target = {"chat_id": chat_id} if page else {"chat_id": chat_id, "reply_to": event.event_id}
        assert not (result := await scene.host.call("reply", text="x" * 2_000_000, **target)).is_error, result
    path, more = ("/ws?after=0", UPGRADE) if page else ("/events", "Last-Event-ID: 0")
    request = f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n{more}\r\n\r\n"
    await _crowd(scene, 100, scene.page_port if page else scene.stage.port, request.encode())


async def posts(scene: Scene, *, route: str, body: object, times: int = 10) -> None:
    text = json.dumps(body)
    with scene.watched():
        await asyncio.gather(*(scene.post(route, text) for _ in range(times)))


async def empty_columns(scene: Scene) -> None:
    table = "|" * 251 + "\n" + "|-" * 250 + "|\n" + "a\n" * 250 + "\n"
    with scene.watched():
        for tables in (12, 79, 120):  # The second is the longest that is still parsed.
            assert not (await scene.host.call("reply", chat_id="fakechat:web", text=table * tables)).is_error


async def markdown(scene: Scene) -> None:
    table = "|" * 251 + "\n" + "|-" * 250 + "|\n" + "a\n" * 250 + "\n"
    await scene.post("", "x")
    chat_id = (await scene.host.next_event()).chat_id
    with scene.watched():
        for text in (table * 12, table * 79, table * 120, "![" * 18 + "a:" * 49_000, "a\n" * 49_000, "🇩🇪" * 500_000):
            assert not (await scene.host.call("reply", chat_id=chat_id, text=text)).is_error


async def backlog(scene: Scene) -> None:
    for _ in range(10):
        await scene.post("", "x" * 5_000_000)
    with scene.watched():
        for event in (await scene.host.next_event(), None):
            assert not (await scene.host.call("inbox", event_id=event.event_id if event else "")).is_error


LIST = {"a": list(range(80_000))}
CASES: dict[str, Case] = {
    "600 connections, each with 120 unfinished 65 kB headers": unfinished_headers,
    "11,000 idle connections": idle,
    "100 `/events` clients that never read, replaying 230 MB": partial(never_reading, page=False),
    "100 WebSockets that never read, replaying 230 MB": partial(never_reading, page=True),
    "A template that loops over two 80,000-item lists, 10 times": partial(posts, route="loops", body=LIST),
    "A template that makes a 10 GB string, 10 times": partial(posts, route="memory", body=LIST),
    "A `when` that copies such a list a million times, 10 times": partial(posts, route="when", body=LIST),
    "30,000 alerts in a body, 10 times": partial(posts, route="plain", body={"alerts": [{}] * 30_000}),
    "2,000 numbers of 4,000 digits in a body": partial(posts, route="plain", body=[10**4000] * 2000, times=1),
    "Replies of up to 150,000 characters of tables with 250 empty columns, on the page": empty_columns,
    "The same tables, and other costly Markdown, to a chat": markdown,
    "`inbox` on ten events of 5 million characters": backlog,
}


def measure() -> None:
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(12_000, hard_limit), hard_limit))
    for name, case in CASES.items():
        with stage() as this:
            asyncio.run(Scene(this, name).play(case))
