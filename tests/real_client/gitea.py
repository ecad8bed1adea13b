"""A real Gitea on loopback, on which the user ada owns the private repository acme/api."""

import asyncio
import contextlib
import os
import pwd
import shutil
import signal
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import aiohttp

from channelkit.testing import free_port, until
from tests.support.shared import ROOT

BINARY = ROOT / ".tools/gitea/bin/gitea"
USER, PASSWORD = "ada", "password-of-ada-0123456789"
PATIENCE_S = 90
SETTINGS = """
RUN_USER = {account}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[picture]
DISABLE_GRAVATAR = true
[openid]
ENABLE_OPENID_SIGNIN = false
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    """It runs inside `async with`. Whatever it prints is shown when a test fails."""

    def __init__(self):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.remote = f"{self.url}/acme/api.git"
        self._cleanup = contextlib.AsyncExitStack()
        # Gitea refuses to run as root.
        self._account = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")

    async def __aenter__(self):
        async with contextlib.AsyncExitStack() as cleanup:
            self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gitea-", dir="/tmp")))
            self._http = await cleanup.enter_async_context(aiohttp.ClientSession())
            self._install()
            await self._run("migrate")
            await self.add_user(USER)
            self._server = await self._spawn("web")
            cleanup.push_async_callback(self._stop)
            await until(self._is_up, PATIENCE_S)
            await self.call("orgs", username="acme")
            await self.call("orgs/acme/repos", name="api", private=True, default_branch="main")
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._cleanup.aclose()

    def remote_with(self, password=PASSWORD):
        """The repository's address, with ada's login in it."""
        return self.remote.replace("//", f"//{USER}:{password}@")

    async def add_user(self, name):
        """Every user has the same password."""
        account = "--username", name, "--password", PASSWORD, "--email", f"{name}@example.com"
        await self._run("admin", "user", "create", *account, "--must-change-password=false")

    async def token(self, scope):
        return (await self.call(f"users/{USER}/tokens", name=scope, scopes=[scope]))["sha1"]

    async def send_webhooks_to(self, url, secret, events=("status",), repo="acme/api"):
        config = {"url": url, "content_type": "json", "secret": secret}
        await self.call(f"repos/{repo}/hooks", type="gitea", active=True, events=events, config=config)

    async def set_status(self, commit, state, description):
        """Plays CI. Gitea then sends its webhook."""
        run = {"context": "tests", "description": description, "target_url": f"https://ci.example.com/{commit[:7]}"}
        await self.call(f"repos/acme/api/statuses/{commit}", state=state, **run)

    async def protect(self, branch):
        await self.call("repos/acme/api/branch_protections", rule_name=branch, enable_push=False)

    async def page(self, link):
        """What ada sees at a link once she has signed in, or None if it does not open."""
        assert link.startswith(f"{self.url}/")
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
            login = {"user_name": USER, "password": PASSWORD}
            async with browser.post(f"{self.url}/user/login", data=login, raise_for_status=True):
                pass
            async with browser.get(link) as response:
                return await response.text() if response.ok else None

    def _install(self):
        # The checkout may be in a folder that only root can enter, and Gitea's git hooks run this program again.
        shutil.copy(BINARY, self._folder)
        (self._folder / "app.ini").write_text(SETTINGS.format(account=self._account.pw_name, port=self._port))
        for path in (self._folder, self._folder / "app.ini"):
            os.chown(path, self._account.pw_uid, -1)

    async def _spawn(self, *arguments):
        other_user = {"user": self._account.pw_uid, "group": self._account.pw_gid, "extra_groups": []}
        return await asyncio.create_subprocess_exec(
            *(self._folder / "gitea", "--work-path", self._folder, "--config", self._folder / "app.ini", *arguments),
            env={"HOME": str(self._folder), "USER": self._account.pw_name, "PATH": os.defpath},
            cwd=self._folder,
            start_new_session=True,
            **({} if os.getuid() else other_user),
        )

    async def _run(self, *arguments):
        command = await self._spawn(*arguments)
        assert not await command.wait(), f"gitea {arguments[0]} has failed"

    async def _stop(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._server.pid, signal.SIGKILL)
        await self._server.wait()

    async def _is_up(self):
        assert self._server.returncode is None, "Gitea has ended"
        with contextlib.suppress(aiohttp.ClientError):
            async with self._http.get(f"{self.url}/api/healthz") as response:
                return response.ok
        return False

    async def call(self, path, method="POST", user=USER, **fields):
        """Calls Gitea's API."""
        address = f"http://{user}:{PASSWORD}@127.0.0.1:{self._port}/api/v1/{path}"
        async with self._http.request(method, address, json=fields) as response:
            assert response.ok, await response.text()
            return await response.json(content_type=None)


class ScriptedRunner:
    """Takes jobs from Gitea Actions as a runner does, and reports whatever results the test names. It runs nothing."""

    def __init__(self, gitea, http):
        self._gitea, self._http, self._login = gitea, http, {}

    async def register(self):
        token = (await self._gitea.call("repos/acme/api/actions/runners/registration-token"))["token"]
        runner = (await self._call("Register", name="scripted", token=token, labels=["linux"]))["runner"]
        self._login = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    async def finish_a_job(self, *results_of_steps):
        async def next_task():
            return (await self._call("FetchTask")).get("task")

        task = await until(next_task, PATIENCE_S)
        now = datetime.now(UTC).isoformat()
        steps = [
            {"id": number, "result": f"RESULT_{result.upper()}", "startedAt": now, "stoppedAt": now}
            for number, result in enumerate(results_of_steps)
        ]
        result = "RESULT_FAILURE" if "failure" in results_of_steps else "RESULT_SUCCESS"
        await self._call("UpdateTask", state={"id": task["id"], "result": result, "stoppedAt": now, "steps": steps})

    async def _call(self, method, **fields):
        address = f"{self._gitea.url}/api/actions/runner.v1.RunnerService/{method}"
        async with self._http.post(address, json=fields, headers=self._login) as response:
            assert response.ok, await response.text()
            return await response.json()
