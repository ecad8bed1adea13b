"""A real Synapse on loopback, with federation off, and a proxy that can make the bot's requests to it fail."""

import contextlib
import json
import os
import subprocess
import time
import urllib.request

from aiohttp import ClientSession, DummyCookieJar, web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from channelkit.testing import free_port
from tests.real_client import isolation
from tests.support.shared import ROOT

PYTHON = ROOT / ".tools/synapse/bin/python"
PATIENCE_S = 180
NO_LIMIT = {"per_second": 10_000, "burst_count": 10_000}


def _settings(folder, port):
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
    return {
        "server_name": "example.test",
        "listeners": [listener],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(folder / "media"),
        "signing_key": f"ed25519 a_test {'A' * 43}",
        "macaroon_secret_key": "only for tests",
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "rc_message": NO_LIMIT,
        "rc_registration": NO_LIMIT,
        "rc_room_creation": NO_LIMIT,
        "rc_login": {"address": NO_LIMIT, "account": NO_LIMIT},
        "rc_joins": {"local": NO_LIMIT},
        "rc_invites": {"per_room": NO_LIMIT, "per_user": NO_LIMIT, "per_issuer": NO_LIMIT},
    }


class Synapse:
    """It runs inside `with`, in a network namespace that has only loopback if this machine allows one."""

    def __init__(self, folder):
        self._folder = folder
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        (self._folder / "homeserver.yaml").write_text(json.dumps(_settings(self._folder, self._port)))
        namespace = isolation.loopback_only() if isolation.is_possible() else contextlib.nullcontext()
        with namespace, open(self._folder / "output", "w") as output, contextlib.ExitStack() as on_failure:
            self._process = subprocess.Popen(
                [PYTHON, "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"],
                cwd=self._folder,
                env={"HOME": str(self._folder), "PATH": os.defpath},
                stdout=output,
                stderr=output,
            )
            on_failure.push(self)
            self._wait_until_up()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _wait_until_up(self):
        deadline = time.monotonic() + PATIENCE_S
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), direct.open(f"{self.url}/health", timeout=10):
                return
            time.sleep(0.1)
        raise AssertionError(f"Synapse did not start:\n{(self._folder / 'output').read_text()[-3000:]}")

    @contextlib.contextmanager
    def network(self):
        """Moves the calling thread, and so all that it starts, into Synapse's namespace for a while."""
        if not isolation.is_possible():
            yield
            return
        with open("/proc/thread-self/ns/net") as outside, open(f"/proc/{self._process.pid}/ns/net") as inside:
            isolation._call("setns", inside.fileno(), isolation.CLONE_NEWNET)
            try:
                yield
            finally:
                isolation._call("setns", outside.fileno(), isolation.CLONE_NEWNET)


class Proxy:
    """Passes the bot's requests on to Synapse, and records their paths. It runs inside `async with`."""

    def __init__(self, target):
        self.paths = []
        self.open_syncs = 0
        self.repeats_history = False
        """While this is set, a request for a room's new messages gets the old ones too."""
        self._target = target
        self._failures = []

    async def __aenter__(self):
        self._http = ClientSession(cookie_jar=DummyCookieJar())
        self._server = RawTestServer(self._answer)
        await self._server.start_server()
        self.url = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *_):
        await self._server.close()
        await self._http.close()

    def fail_next(self, part_of_path, status, *, after_passing_on=False, **fields):
        """The error quotes the request's token, to show up any leak."""
        self._failures.append((part_of_path, status, after_passing_on, fields))

    async def _answer(self, request):
        self.paths.append(request.path)
        failure = next((each for each in self._failures if each[0] in request.path), None)
        if not failure:
            return await self._pass_on(request)
        self._failures.remove(failure)
        _, status, after_passing_on, fields = failure
        if after_passing_on:
            await self._pass_on(request)
        error = {"errcode": "M_UNKNOWN", "error": f"not with {request.headers['Authorization']}", **fields}
        return web.json_response(error, status=status)

    async def _pass_on(self, request):
        url = URL(self._target + request.raw_path, encoded=True)
        if self.repeats_history and request.path.endswith("/messages"):
            url = url.without_query_params("to")
        headers = {"Authorization": request.headers["Authorization"]}
        is_sync = request.path.endswith("/sync")
        self.open_syncs += is_sync
        try:
            async with self._http.request(request.method, url, data=await request.read(), headers=headers) as answer:
                return web.Response(body=await answer.read(), status=answer.status, content_type="application/json")
        finally:
            self.open_syncs -= is_sync
