"""Loads the bridges and keeps them running. It restarts one that fails, or whose settings change.

Each bridge runs in a task of its own, so one that fails affects no other. All sessions share one instance of each
bridge.
"""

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
from channelkit.background import Background, as_failure
from channelkit.clock import Clock
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import Unreadable
from channelkit.ipc.locations import bridge_folder
from channelkit.outbound.sender import OutboxSender
from channelkit.schedule import NEVER
from channelkit.sessions.session import Sessions

log = structlog.get_logger()

CLOSE_TIMEOUT_S = 5


class Supervisor:
    """Starts, restarts and stops the bridges."""

    def __init__(
        self,
        *,
        clock: Clock,
        config_file: ConfigFile,
        bridges: Bridges,
        sessions: Sessions,
        sender: OutboxSender,
        background: Background,
        core_for: Callable[[BridgeHandle], Core],
        own_bridges: Mapping[str, Bridge],
    ) -> None:
        self._clock = clock
        self._config_file = config_file
        self._bridges = bridges
        self._sessions = sessions
        self._sender = sender
        self._background = background
        self._core_for = core_for
        self._own_bridges = own_bridges
        self._keepers: dict[str, asyncio.Task[None]] = {}
        """For each bridge, the task that runs it and restarts it."""
        self._running: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """Each bridge's lock is held from when it starts until it has closed, so that two runs never overlap."""
        self._started_with: dict[str, object] = {}
        """The state of each bridge's files when it was last started."""
        self._named: Counter[str] = Counter()
        """How many connected sessions have asked for each bridge by name."""
        self._had_table: set[str] = set()
        """The bridges that have had a table in config.toml. Such a bridge is stopped if its table is removed."""
        self._had_settings: set[str] = set()
        """The bridges that have had valid settings, and so are past their first start."""
        self._due: set[str] = set()
        """The bridges that `start_due` will start."""
        self._proven: set[str] = set()
        """The bridges that have run, and have not since been found misconfigured."""
        self._closed = False

    def request(self, name: str, env: Mapping[str, str]) -> str:
        """Loads a bridge for a session or a command with this environment. It is started at the next `start_due`.

        Returns why that caller may not use the bridge, or an empty string if it may.
        """
        handle = self._bridges.get(name)
        if handle:
            conflict = self._conflict(handle, env)
            moves = handle.access and str(handle.access.folder) != bridge_folder(name, env)
            in_use = any(session.serves(name) and session.present for session in self._sessions)
            # A bridge that is down may be started with the new environment. But while a session uses it, an outage must
            # not let in another bot or allowlist.
            if not handle.is_down or (conflict and in_use and (moves or name in self._proven)):
                return conflict
            if self._can_replace(handle, env):
                handle.env = env
            if handle.phase == "removed":
                self._had_table.discard(name)
                self._had_settings.discard(name)
                handle.loaded = None  # This is a first start again, so the bridge gets a new instance.
            handle.enter("starting")
        else:
            handle = self._bridges.add(name, env)
        self._due.add(name)
        try:
            # A bridge that is still closing gets its settings when it restarts.
            if not self._running[name].locked():
                self._prepare(handle)
        except Exception as error:
            self._fail(handle, error)
        return ""

    def start_if_absent(self, name: str, env: Mapping[str, str]) -> None:
        """Starts a bridge that no session has asked for, because a message has to be sent through it."""
        self._request_if_absent(name, env)
        self.start_due()

    def start_due(self) -> None:
        """Starts the bridges that have been requested. If one is running, it is restarted."""
        while self._due and not self._closed:
            name = self._due.pop()
            earlier = self._keepers.get(name)
            if earlier:
                earlier.cancel()
            self._keepers[name] = self._background.spawn(self._keep(self._bridges[name]))

    @contextlib.contextmanager
    def named(self, names: Sequence[str]) -> Iterator[None]:
        """Marks bridges as named by a session for the length of a `with` block. They then run even with no table in
        config.toml.
        """
        self._named.update(names)
        try:
            yield
        finally:
            self._named -= Counter(names)

    def review(self) -> float:
        """Applies any change to config.toml and the `.env` files. The hub's schedule calls this."""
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
        """Returns whether a session has named the bridge, or another's alerts are answered or escalated on it."""
        others = [other for other in self._bridges if other != name]
        if any(name in _escalation_bridges(self._bridges[other]) for other in others):
            return True
        return name in self._named or self._bridges[name] in self._bridges.with_companions(others)

    def _remove(self, handle: BridgeHandle) -> None:
        async def unbind() -> None:
            async with self._running[handle.name]:
                handle.has_settings = False
                handle.enter("removed", "its table was removed from config.toml")
                log.info("bridge removed", bridge=handle.name)

        if handle.phase != "removed" and not self._closed:
            self._keepers[handle.name].cancel()
            self._keepers[handle.name] = self._background.spawn(unbind())

    def _prepare(self, handle: BridgeHandle) -> Bridge:
        """Loads a bridge, gives it its settings, and requests those where its alerts are answered or escalated."""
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
        handle.bind(bridge, first_start=handle.name not in self._had_settings)
        self._had_settings.add(handle.name)
        if self._config_file.or_defaults().mentions(handle.name):
            self._had_table.add(handle.name)
        for other in (*bridge.companions(), *_escalation_bridges(handle)):
            self._request_if_absent(other, handle.env)
        return bridge

    def _request_if_absent(self, name: str, env: Mapping[str, str]) -> None:
        if name not in self._bridges or self._bridges[name].phase == "removed":
            self.request(name, env)

    async def _keep(self, handle: BridgeHandle) -> None:
        """Runs a bridge again and again, with longer and longer pauses, until it is found to be misconfigured."""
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
        """Runs a bridge until it fails, closes it, and returns the error."""
        bridge = None
        try:
            bridge = self._prepare(handle)
            self.start_due()
            handle.enter("running", await bridge.connect() or "")
            self._proven.add(handle.name)
            log.info("bridge running", bridge=handle.name)
            await bridge.run()
            # A bridge whose `run` has returned has nothing more to receive, but may still have to send. So this waits
            # for ever.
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
        """Returns whether a failed bridge may be restarted with this environment.

        A session that has no token must not take away the one that the bridge is retrying with.
        """
        if not handle.has_settings:
            return True
        try:
            _, merged = registry.resolve(handle.bridge, self._config_file.current(), env)
        except ChannelError:
            return False
        return _present(handle.bridge.credentials, merged) >= _present(handle.bridge.credentials, handle.bridge.env)

    def _conflict(self, handle: BridgeHandle, env: Mapping[str, str]) -> str:
        """Returns why this environment cannot share the running bridge, or an empty string if it can."""
        if not handle.has_settings:
            return ""
        bridge = handle.bridge
        other = ""
        if bridge.access_file and bridge_folder(handle.name, env) != bridge_folder(handle.name, handle.env):
            other = "state folder"
        # An environment that lacks a secret cannot be resolved. That is no conflict, since it brings no other secret.
        with contextlib.suppress(ChannelError):
            config = self._config_file.current()
            ours, our_env = registry.resolve(bridge, config, handle.env)
            theirs, their_env = registry.resolve(bridge, config, env)
            if ours != theirs or any(
                their_env[key] != our_env.get(key) for key in _present(bridge.credentials, their_env)
            ):
                other = "token"
        remedy = "give this session its own CHANNELKIT_HOME, or run `channelkit stop` to start afresh"
        return f"the {handle.name} bridge is already running with another {other}; {remedy}" if other else ""


def _escalation_bridges(handle: BridgeHandle) -> set[str]:
    return {chat_id.partition(":")[0] for chat_id in handle.bridge.escalation_chats()} if handle.has_settings else set()


def _present(variables: Iterable[str], env: Mapping[str, str]) -> set[str]:
    return {variable for variable in variables if env.get(variable)}
