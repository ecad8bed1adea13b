"""`Rig`, which gives a test a scratch home, and runs a hub, sessions and commands in it.

Nothing that it starts can see the real user's files or environment.
"""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
import tomlkit

from channelkit.api.app import App
from channelkit.api.bridge import Bridge
from channelkit.api.messages import Event
from channelkit.claude.client import client_of
from channelkit.clock import Clock
from channelkit.config.config_file import ConfigFile, merge
from channelkit.config.files import read_text, replace_text
from channelkit.config.registry import default_name
from channelkit.ipc.locations import bridge_folder, home_folder, private_folder
from channelkit.ipc.lock import claim, is_claimed
from channelkit.sessions.session import ClientProcess
from channelkit.store import schema
from channelkit.testing.attached_host import AttachedHost
from channelkit.testing.chat import FakeChat
from channelkit.testing.clock import SkippingClock
from channelkit.testing.host import FakeHost
from channelkit.testing.idleness import watch_calls, watch_threads
from channelkit.testing.waiting import until

if TYPE_CHECKING:
    from channelkit.hub.hub import Hub


@dataclass(frozen=True, slots=True)
class Completed:
    """The exit code and the output of a `channelkit` command."""

    code: int
    out: str
    err: str


class Rig:
    """One test's scratch machine.

    After `start`, the hub runs in the test's own process, on `clock`, which can skip ahead. Without `start`, a session
    starts a real hub as another process, in real time.
    """

    def __init__(self, folder: Path) -> None:
        self.env = {
            "HOME": private_folder(folder / "home"),
            "TMPDIR": private_folder(folder / "tmp"),
            "PATH": private_folder(folder / "bin"),
            "LANG": "C.UTF-8",
        }
        """The whole environment of everything that the rig starts. A test may add to it."""
        self.project = Path(private_folder(folder / "project"))
        self.clock = SkippingClock()
        self.program = [sys.executable, "-P", "-m", "channelkit"]
        self._own_bridges: dict[str, Bridge] = {}
        self._own_apps: list[App] = []
        self._hosts: list[FakeHost] = []
        self._children: list[asyncio.subprocess.Process] = []
        self._hub: Hub | None = None

    @property
    def home(self) -> Path:
        """channelkit's state folder."""
        return Path(private_folder(home_folder(self.env)))

    def configure(self, **tables: Mapping[str, object]) -> None:
        """Merges tables into config.toml. A value of None removes its key."""
        document = tomlkit.parse(read_text(self.home / "config.toml") or "")
        merge(document, tables)
        replace_text(self.home / "config.toml", tomlkit.dumps(document))

    def bridge_folder(self, bridge: str) -> Path:
        return Path(private_folder(bridge_folder(bridge, self.env)))

    def write_access(self, bridge: str, **keys: object) -> None:
        """Replaces a bridge's access.json."""
        replace_text(self.bridge_folder(bridge) / "access.json", json.dumps(keys))

    def add(self, bridge: Bridge | App) -> str:
        """Makes the in-process hub use this very instance of a bridge or an app. Returns its name."""
        if isinstance(bridge, App):
            self._own_apps.append(bridge)
            if self._hub:
                self._hub.apps.add(bridge)
            return bridge.name
        bridge.name = default_name(bridge)
        self._own_bridges[bridge.name] = bridge
        return bridge.name

    async def chat(self) -> FakeChat:
        """Starts the hub with a `FakeChat` named `chat`, in which the users 1 and 2 may write, and 1 approves."""
        chat = FakeChat()
        self.configure(bridges={self.add(chat): {"approvers": ["1"]}})
        self.write_access(chat.name, allowFrom=["1", "2"])
        await self.start(chat.name)
        return chat

    async def start(self, *bridges: str) -> None:
        """Starts the hub in this process, or starts more bridges in it, and waits until each is running or has
        failed.
        """
        from channelkit.hub import logs
        from channelkit.hub.hub import Hub

        if not self._hub:
            held = claim(str(self.home), guest=True)
            assert held, "a hub is already running"
            self._held = held
            watch_threads()
            logs.configure(self.home / "logs", "debug", to_stderr=False)
            self._hub = Hub(
                self.home,
                ConfigFile(self.home),
                self.env,
                self.clock,
                own_bridges=self._own_bridges,
                identify=self._identify,
            )
            self._hub.apps.add(*self._own_apps)
            watch_calls(self._hub.apps.calls)
            self._serving = asyncio.create_task(self._hub.serve(held, lingers=False))
        for name in bridges:
            self._hub.supervisor.request(name, dict(self.env))
        self._hub.supervisor.start_due()
        await self._hub.apps.loaded()
        await until(lambda: all(self.bridge_status(name)["state"] != "starting" for name in bridges))

    async def stop(self) -> None:
        """Stops the in-process hub. Its sessions stay, and join again after the next `start`."""
        hub = self._hub
        if hub:
            self._hub = None
            hub.leave("stopped")
            await self._serving
            self._held.release()

    async def session(
        self, *bridges: str, name: str = "", env: Mapping[str, str] | None = None, attach: bool = True, **options: Any
    ) -> FakeHost:
        """Starts a fake Claude Code session that serves these bridges.

        With the in-process hub, the two seconds in which nothing is pushed are skipped. The session's connector then
        runs in this process too, unless `attach` is False.
        """
        arguments = [*bridges, *(["--name", name] if name else [])]
        if self._hub and attach:
            host = await self._start_host(AttachedHost, arguments, env, **options)
        else:
            host = await self.host([*self.program, "serve", *arguments], env=env, **options)
        if self._hub:
            await self.clock.advance(2.1)
        return host

    async def host(
        self, command: list[str], *, env: Mapping[str, str] | None = None, handshake: bool = True, **options: Any
    ) -> FakeHost:
        """Starts a fake Claude Code session on any server, such as a program that calls `channelkit.run`."""
        return await self._start_host(FakeHost, command, env, handshake, **options)

    async def _start_host(
        self,
        kind: type[FakeHost],
        command: list[str],
        env: Mapping[str, str] | None,
        handshake: bool = True,
        **options: Any,
    ) -> FakeHost:
        clock = self.clock if self._hub else Clock()
        host = kind(command, env={**self.env, **(env or {})}, cwd=self.project, clock=clock, **options)
        self._hosts.append(host)
        await host.start(handshake=handshake)
        return host

    def _identify(self, pid: int, env: Mapping[str, str]) -> ClientProcess:
        for host in reversed(self._hosts):
            if isinstance(host, AttachedHost) and host.client and host.client.pid == pid:
                return host.client
        return client_of(pid, env)

    async def spawn(self, *arguments: str) -> asyncio.subprocess.Process:
        """Starts a `channelkit` command with pipes. It is killed at the end of the test if it is still running."""
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(
            *self.program, *arguments, env=self.env, cwd=self.project, stdin=pipe, stdout=pipe, stderr=pipe
        )
        self._children.append(child)
        return child

    async def cli(self, *arguments: str, stdin: bytes = b"") -> Completed:
        """Runs a `channelkit` command to its end."""
        child = await self.spawn(*arguments)
        out, err = await child.communicate(stdin)
        return Completed(await child.wait(), out.decode(), err.decode())

    async def skip_until(self, condition: Callable[[], Any | Awaitable[Any]], step_s: float = 1) -> Any:
        """Works like `until`, but skips the clock ahead by `step_s` each time that the condition is still false."""

        async def look() -> Any:
            try:
                return await until(condition, 0.02)
            except AssertionError:
                await self.clock.advance(step_s)

        return await until(look)

    def status(self) -> dict[str, Any]:
        """Returns what `channelkit status --json` prints."""
        from channelkit.cli.hub_client import HubClient

        if self._hub:
            return self._hub.status.now()
        remote = HubClient.if_answering(self.env, any_version=True)
        if not remote:
            return {"hub": None, "bridges": [], "apps": [], "sessions": []}
        with remote:
            return remote.ask("status")

    def bridge_status(self, bridge: str) -> dict[str, Any]:
        absent = {"state": "absent", "detail": ""}
        return next((each for each in self.status()["bridges"] if each["name"] == bridge), absent)

    def app_status(self, app: str) -> dict[str, Any]:
        absent = {"state": "absent", "detail": ""}
        return next((each for each in self.status()["apps"] if each["name"] == app), absent)

    def events(self) -> list[Event]:
        """Returns the events that are on disk, oldest first."""
        with schema.reading(self.home / schema.FILE_NAME) as store:
            return [store.events.public(row, whole=True) for row in store.event_history.after(0, -1)] if store else []

    def log(self) -> str:
        return "".join(path.read_text() for path in sorted(self.home.glob("logs/*")))

    async def kill_hub(self) -> None:
        """Kills the hub with SIGKILL, if it is a process of its own."""
        hub = self.status()["hub"]
        if hub and hub["pid"] != os.getpid():
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(hub["pid"])
                process.kill()
                await until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)

    async def close(self) -> None:
        await asyncio.gather(*(host.close() for host in self._hosts))
        for child in self._children:
            if child.returncode is None:
                child.kill()
            await child.communicate()
        await self.stop()
        while is_claimed(str(self.home)):
            await self.kill_hub()
            await asyncio.sleep(0.01)
