"""Real NATS servers, edges and hubs on loopback, for the tests and for devtools/bench/edge.py."""

import asyncio
import contextlib
import hashlib
import hmac
import json
import re
import shutil
import sqlite3
import subprocess
import uuid

import aiohttp
import nats

from channelkit import load_bridge
from channelkit.testing import Rig, free_port, until
from channelkit_bridges.edge.process import running

NATS_SERVER = shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin")
TOKENS = {"ci": "token-of-ci-0123456789", "me": "token-of-me-0123456789"}
SECRET = "secret-of-the-routes-0123456789"
MIB = 2**20


def nats_version():
    printed = subprocess.run([NATS_SERVER, "--version"], capture_output=True, text=True, check=True).stdout
    return tuple(map(int, re.findall(r"\d+", printed)[:2]))


async def listens(port):
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    writer.close()
    return True


class Program:
    """A child process with its output in a file."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.process = None

    async def spawn(self, *command, env=None):
        self.respawn = lambda: self.spawn(*command, env=env)
        with (self.folder / "output").open("ab") as output:
            self.process = await asyncio.create_subprocess_exec(
                *command, env=env or {}, cwd=self.folder, stdout=output, stderr=output
            )

    async def wait_for(self, condition, timeout_s=60):
        async def looks():
            assert self.process.returncode is None, self.output
            return await condition() or await asyncio.sleep(0.05)  # Each look opens a connection.

        await until(looks, timeout_s)

    async def kill(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    @property
    def output(self):
        return (self.folder / "output").read_text()


class Nats(Program):
    def __init__(self, folder):
        super().__init__(folder)
        self.port, self.monitor_port, self.cluster_port = free_port(), free_port(), free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.config = ""

    async def start(self):
        (self.folder / "nats.conf").write_text(
            f'server_name: n{self.port}\nlisten: "127.0.0.1:{self.port}"\nhttp: "127.0.0.1:{self.monitor_port}"\n'
            f'jetstream {{ store_dir: "{self.folder}" }}\n{self.config}\n'
        )
        await self.spawn(NATS_SERVER, "--config", "nats.conf")
        await self.wait_for(lambda: listens(self.port))

    def join(self, nodes):
        routes = json.dumps([f"nats://127.0.0.1:{node.cluster_port}" for node in nodes])
        self.config = f'cluster {{ name: test, listen: "127.0.0.1:{self.cluster_port}", routes: {routes} }}'

    @contextlib.asynccontextmanager
    async def jetstream(self, **options):
        client = await nats.connect(self.url, **options)
        try:
            yield client.jetstream()
        finally:
            await client.close()

    async def connections(self, http):
        async with http.get(f"http://127.0.0.1:{self.monitor_port}/connz") as response:
            return [each.get("name") for each in (await response.json())["connections"] or ()]


class Sender:
    """Posts as scripts and GitHub do. Each call gives the status and the JSON answer."""

    def __init__(self, http, url):
        self.http, self.url = http, url

    async def post(self, data, sender="ci", key=None):
        headers = {"Authorization": f"Bearer {TOKENS.get(sender, sender)}"} | ({"Idempotency-Key": key} if key else {})
        async with self.http.post(self.url, data=data, headers=headers) as response:
            return response.status, await response.json()

    async def send(self, text, sender="ci"):
        status, answer = await self.post(text, sender)
        assert status == 202, answer
        return answer["event_id"]

    async def github(self, route="gh", payload=None, secret=SECRET, delivery=None):
        run = {"name": "CI", "conclusion": "failure", "head_branch": f"branch-{uuid.uuid4().hex}"}
        body = json.dumps(payload or {"action": "completed", "workflow_run": run}).encode()
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Event": "workflow_run",
            "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
            "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest(),
        }
        async with self.http.post(f"{self.url}/{route}", data=body, headers=headers) as response:
            return response.status, await response.json()

    async def get(self, path, sender=None):
        headers = {"Authorization": f"Bearer {TOKENS[sender]}"} if sender else {}
        async with self.http.get(self.url + path, headers=headers) as response:
            return response.status, await response.text()

    async def is_ready(self):
        with contextlib.suppress(aiohttp.ClientError):
            return (await self.get("/readyz"))[0] == 200
        return False


class Edge(Sender):
    """An edge with a home of its own, the senders `ci` and `me`, and the GitHub routes `gh` and `docs`."""

    def __init__(self, folder, http, url):
        self.port, self.program, self.rig = free_port(), Program(folder), Rig(folder)
        super().__init__(http, f"http://127.0.0.1:{self.port}")
        senders = {name: {"token": token} for name, token in TOKENS.items()}
        routes = {name: {"provider": "github", "secret": SECRET} for name in ("gh", "docs")}
        webhook = {"port": self.port, "approvers": ["me"], "senders": senders, "routes": routes}
        self.rig.configure(webhook=webhook, nats={"url": url})
        self._in_process = contextlib.AsyncExitStack()

    async def start(self):
        """In this process, which is quicker."""
        settings = (load_bridge(name, self.rig.env).settings for name in ("webhook", "nats"))
        await self._in_process.enter_async_context(running(*settings))

    async def spawn(self):
        await self.program.spawn(*self.rig.program, "edge", env=self.rig.env)
        await self.program.wait_for(self.is_ready)

    async def kill(self):
        await self._in_process.aclose()
        await self.program.kill()


class Hub(Program):
    """`channelkit hub`, as a process, with only the nats bridge."""

    def __init__(self, folder, **settings):
        super().__init__(folder)
        self.rig = Rig(folder)
        self.rig.configure(nats=settings)

    async def start(self):
        await self.spawn(*self.rig.program, "hub", env=self.rig.env)

    def count(self):
        uri = f"{(self.rig.home / 'channelkit.db').as_uri()}?mode=ro"
        with contextlib.suppress(sqlite3.OperationalError), contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
            return db.execute("SELECT count(*) FROM events").fetchone()[0]
        return 0

    def contents(self):
        return [event.content for event in self.rig.events()]


async def settled(server, consumer):
    """Whether a consumer has acknowledged all that the stream holds for it."""
    async with server.jetstream() as js:
        with contextlib.suppress(nats.errors.Error):
            info = await js.consumer_info("channelkit", consumer, timeout=1)
            return not info.num_pending and not info.num_ack_pending
    return False


async def stream(server):
    async with server.jetstream() as js:
        return await js.stream_info("channelkit")


async def change_stream(server, **fields):
    """As an operator might."""
    async with server.jetstream() as js:
        await js.update_stream((await js.stream_info("channelkit")).config, **fields)


async def purge(server, **which):
    async with server.jetstream() as js:
        await js.purge_stream("channelkit", **which)
