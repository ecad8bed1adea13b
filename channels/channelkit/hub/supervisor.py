"""Loads bridges, keeps them running, and restarts one when its settings change. No failure spreads."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import structlog

from channelkit.access.access_file import AccessFile
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.backoff import Reconnection
from channelkit.api.bridge import Bridge
from channelkit.api.core import Core
from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.redaction import explain, first_cause
from channelkit.clock import Clock
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import Unreadable
from channelkit.ipc.locations import bridge_folder
from channelkit.outbound.sender import OutboxSender
from channelkit.schedule import NEVER
from channelkit.sessions.session import Sessions
from channelkit.tasks import Tasks, as_failure

log = structlog.get_logger()

CLOSE_TIMEOUT_S = 5


class Supervisor:
    def __init__(
        self,
        clock: Clock,
        config_file: ConfigFile,
        bridges: Bridges,
        sessions: Sessions,
        sender: OutboxSender,
        tasks: Tasks,
        core_for: Callable[[BridgeHandle], Core],
        own_bridges: Mapping[str, Bridge],
    ) -> None:
        self._clock = clock
        self._config_file = config_file
        self._bridges = bridges
        self._sessions = sessions
        self._sender = sender
        self._tasks = tasks
        self._core_for = core_for
        self._own_bridges = own_bridges
        self._keepers: dict[str, asyncio.Task[None]] = {}
        self._running: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._started_with: dict[str, object] = {}
        self._named: Counter[str] = Counter()
        self._had_table: set[str] = set()
        self._ever_bound: set[str] = set()
        self._due: set[str] = set()
        self._proven: set[str] = set()
        """Bridges that have run, and have not since been found misconfigured."""
        self._closed = False

    def request(self, name: str, env: Mapping[str, str]) -> str:
        """Have a bridge loaded, to run at the next `start_due`. Returns why this environment may not share it."""
        if handle := self._bridges.get(name):
            conflict = self._conflict(handle, env)
            moves = handle.access and str(handle.access.folder) != bridge_folder(name, env)
            in_use = any(session.serves(name) and session.present for session in self._sessions)
            # An outage is no opening for another bot or allowlist.
            if not handle.is_down or (conflict and in_use and (moves or name in self._proven)):
                return conflict
            if self._can_replace(handle, env):
                handle.env = env
            if handle.phase == "removed":
                self._had_table.discard(name)
                self._ever_bound.discard(name)
                handle.loaded = None  # This is a first start again, for the bridge too.
            handle.enter("starting")
        else:
            handle = self._bridges.add(name, env)
        self._due.add(name)
        try:
            # A bridge that is still closing is bound again when it restarts.
            if not self._running[name].locked():
                self._prepare(handle)
        except Exception as error:
            self._fail(handle, error)
        return ""

    def start_due(self) -> None:
        while self._due and not self._closed:
            name = self._due.pop()
            if earlier := self._keepers.get(name):
                earlier.cancel()
            self._keepers[name] = self._tasks.spawn(self._keep(self._bridges[name]))

    @contextlib.contextmanager
    def named(self, names: Sequence[str]) -> Iterator[None]:
        """While a session names a bridge, it runs with or without a table."""
        self._named.update(names)
        try:
            yield
        finally:
            self._named -= Counter(names)

    def review(self) -> float:
        """Apply changes to config.toml and `.env`."""
        config = self._config_file.or_defaults()
        for name in list(self._keepers):
            handle = self._bridges[name]
            handle.review()
            if config.mentions(name):
                self._had_table.add(name)
            elif name in self._had_table and not self._is_needed(name):
                self._remove(handle)
                continue
            if (handle.outdated or handle.is_down) and handle.files() != self._started_with.get(name):
                log.info("settings changed", bridge=name)
                self._started_with[name] = handle.files()
                self._due.add(name)
                self.start_due()
        return NEVER

    async def close(self) -> None:
        self._closed = True
        for keeper in self._keepers.values():
            keeper.cancel()
        if self._keepers:
            await asyncio.wait(self._keepers.values(), timeout=2 * CLOSE_TIMEOUT_S)

    def _is_needed(self, name: str) -> bool:
        others = (other for other in self._bridges if other != name)
        return name in self._named or self._bridges[name] in self._bridges.with_companions(others)

    def _remove(self, handle: BridgeHandle) -> None:
        async def unbind() -> None:
            async with self._running[handle.name]:
                handle.bound = False
                handle.enter("removed", "its table was removed from config.toml")
                log.info("bridge removed", bridge=handle.name)

        if handle.phase != "removed" and not self._closed:
            self._keepers[handle.name].cancel()
            self._keepers[handle.name] = self._tasks.spawn(unbind())

    def _prepare(self, handle: BridgeHandle) -> Bridge:
        self._started_with[handle.name] = handle.files()
        if handle.loaded is None:
            handle.loaded = self._own_bridges.get(handle.name) or registry.create(handle.name, self._config_file)
        bridge = handle.loaded
        if bridge.access_file and (
            not handle.access or str(handle.access.folder) != bridge_folder(handle.name, handle.env)
        ):
            handle.access = AccessFile(handle.name, handle.env)
            handle.access.current()
        bridge.core = self._core_for(handle)
        handle.bind(bridge, first_start=handle.name not in self._ever_bound)
        self._ever_bound.add(handle.name)
        if self._config_file.or_defaults().mentions(handle.name):
            self._had_table.add(handle.name)
        for companion in bridge.companions():
            if companion not in self._bridges or self._bridges[companion].phase == "removed":
                self.request(companion, handle.env)
        return bridge

    async def _keep(self, handle: BridgeHandle) -> None:
        restarts = Reconnection(self._clock.steady, self._clock.sleep, first_at_once=False)
        while True:
            restarts.connected()
            async with self._running[handle.name]:
                error = await self._run_once(handle)
            if isinstance(error, Misconfigured) and not isinstance(error, Unreadable):
                self._proven.discard(handle.name)
                return
            await restarts.pause(error)

    async def _run_once(self, handle: BridgeHandle) -> BaseException:
        """Returns what ended the bridge."""
        bridge = None
        try:
            bridge = self._prepare(handle)
            self.start_due()
            handle.enter("running", await bridge.connect() or "")
            self._proven.add(handle.name)
            log.info("bridge running", bridge=handle.name)
            await bridge.run()
            # One that has nothing more to receive may still have to send.
            return await asyncio.get_running_loop().create_future()  # type: ignore[no-any-return]
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            self._fail(handle, first_cause(as_failure(error)))
            return first_cause(error)
        finally:
            if handle.phase == "running":
                handle.enter("starting")
            if bridge:
                await self._close(handle, bridge)

    async def _close(self, handle: BridgeHandle, bridge: Bridge) -> None:
        await self._sender.finish(handle.name, 1)
        try:
            async with asyncio.timeout(CLOSE_TIMEOUT_S):
                await bridge.close()
        except Exception as error:
            log.warning("bridge did not close cleanly", bridge=handle.name, problem=explain(error))

    def _fail(self, handle: BridgeHandle, error: BaseException) -> None:
        problem = explain(error)
        if problem != handle.detail:
            unexpected = not isinstance(error, ChannelError | OSError)
            log.error("bridge failed", bridge=handle.name, problem=problem, exc_info=unexpected and error)
        handle.enter("failed", problem)

    def _can_replace(self, handle: BridgeHandle, env: Mapping[str, str]) -> bool:
        """A session that brings no token must not take away the one that a failed bridge is retrying with."""
        if not handle.bound:
            return True
        try:
            _, merged = registry.resolve(handle.bridge, self._config_file.current(), env)
        except ChannelError:
            return False
        return _present(handle.bridge.credentials, merged) >= _present(handle.bridge.credentials, handle.bridge.env)

    def _conflict(self, handle: BridgeHandle, env: Mapping[str, str]) -> str:
        if not handle.bound:
            return ""
        bridge, other = handle.bridge, ""
        if bridge.access_file and bridge_folder(handle.name, env) != bridge_folder(handle.name, handle.env):
            other = "state folder"
        with contextlib.suppress(ChannelError):  # An environment that lacks a secret brings no other one.
            config = self._config_file.current()
            ours, our_env = registry.resolve(bridge, config, handle.env)
            theirs, their_env = registry.resolve(bridge, config, env)
            if ours != theirs or any(
                their_env[key] != our_env.get(key) for key in _present(bridge.credentials, their_env)
            ):
                other = "token"
        remedy = "give this session its own CHANNELKIT_HOME, or run `channelkit stop` to start afresh"
        return other and f"the {handle.name} bridge is already running with another {other}; {remedy}"


def _present(variables: Iterable[str], env: Mapping[str, str]) -> set[str]:
    return {variable for variable in variables if env.get(variable)}
