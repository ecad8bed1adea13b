"""The hub's main loop: it accepts callers on its socket, sends them a heartbeat, and shuts down in order.

A caller is either a connector, which links one Claude Code session to the hub, or a `channelkit` command. Its first
line says which. The work itself is done by the parts that `wiring.py` builds.
"""

import asyncio
import contextlib
import json
import socket
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

import structlog

from channelkit import __version__
from channelkit.api.bridge import Bridge, Sends
from channelkit.api.redaction import explain
from channelkit.background import Background
from channelkit.claude.client import IdentifyClient, client_of
from channelkit.claude.connection import Hello, McpConnection
from channelkit.claude.connector_stream import ConnectorStream
from channelkit.clock import Clock
from channelkit.config.config_file import ConfigFile
from channelkit.config.registry import LOCAL
from channelkit.hub.wiring import Wiring
from channelkit.ipc.lock import HubLock
from channelkit.ipc.socket import BEAT, GREETING_TIMEOUT_S, LONGEST_LINE_BYTES, encode
from channelkit.schedule import NEVER
from channelkit.store import rescue
from channelkit.store.commits import DatabaseDamaged

log = structlog.get_logger()

ExitReason = Literal["ending", "stopped", "handing_over", "outdated", "recovering"]
"""Why a hub leaves.

- `ending`: it has been idle, or has had a signal. A connector starts another at once.
- `stopped`: the user ran `channelkit stop`. Its connectors start no other.
- `handing_over`: a service is taking its place. Its connectors wait for that one.
- `outdated`: a newer version has connected.
- `recovering`: its files have moved or are damaged, and it will start again.
"""

# The heartbeat is most of what an idle hub costs. After twice this much silence, a connector answers hooks without the
# hub.
HEARTBEAT_S = 1.5
STATE_FILES_CHECKED_S = 5
HANDSHAKE_S = 1
"""A new connector's bridges are started after this long at the latest, so that their imports do not delay its
handshake.
"""
ACCEPT_AGAIN_S = 0.05
WARN_AGAIN_S = 60
TOO_OLD = (
    "this session still runs channelkit 0.1, which the newer hub cannot serve; open a new session, and no event is lost"
)


class Hub:
    """One run of the hub."""

    def __init__(
        self,
        state: Path,
        config_file: ConfigFile,
        env: Mapping[str, str],
        clock: Clock,
        *,
        resident: bool = False,
        own_bridges: Mapping[str, Bridge] | None = None,
        identify: IdentifyClient = client_of,
    ) -> None:
        """`state` is the folder for the database.

        A `resident` hub runs as a service, and starts every configured bridge without being asked. `own_bridges` are
        those of a program that calls `channelkit.run`.
        """
        self._parts = parts = Wiring(state, config_file, clock, {} if own_bridges is None else own_bridges, env)
        self.supervisor = parts.supervisor
        self.status = parts.status
        self.bridges = parts.bridges
        self.apps = parts.apps
        # A session's bridges are started shortly after it joins. Its next request is `tools/list`, which should not
        # wait for their imports.
        parts.sessions.changed.watchers.append(lambda: clock.call_later(0.05, self.supervisor.start_due))
        self._config_file = config_file
        self._clock = clock
        self._env = env
        self._identify = identify
        self._resident = resident
        self._standalone = bool(own_bridges) or state != config_file.path.parent
        self._callers = Background()
        self._writers: set[asyncio.StreamWriter] = set()
        self._beating: set[asyncio.StreamWriter] = set()
        """The callers that have been welcomed, and so get the heartbeat."""
        self._exit_reason: asyncio.Future[ExitReason] = asyncio.get_running_loop().create_future()

    def leave(self, why: ExitReason) -> None:
        """Makes `serve` shut down and return."""
        if not self._exit_reason.done():
            self._exit_reason.set_result(why)

    async def serve(
        self, held: HubLock, *, lingers: bool, at_each_beat: Callable[[], object] | None = None
    ) -> ExitReason:
        """Runs the hub until it leaves, and returns why. With `lingers`, it leaves by itself once it has been idle for
        a while.
        """
        held.listener.setblocking(False)
        accepting = asyncio.create_task(self._accept(held.listener))
        log.info("hub started", version=__version__)
        self._parts.store.state_files.add(*held.paths)
        held.announce_serving()
        background = self._parts.background
        self._parts.schedule.add(self._check_state_files, self._start_configured)
        self._upkeep = (
            background.keep(partial(self._keep_beating, at_each_beat)),
            background.keep(self._parts.schedule.run),
        )
        for loop in self._parts.loops:
            background.keep(loop)
        if lingers:
            background.spawn(self._linger())
        try:
            return await asyncio.shield(self._exit_reason)
        finally:
            self.leave("ending")
            # Otherwise asyncio may accept one more caller, whom nobody would serve.
            asyncio.get_running_loop().remove_reader(held.listener)
            accepting.cancel()
            await asyncio.wait([accepting])
            held.listener.close()
            await self._shut_down(self._exit_reason.result())

    async def _accept(self, listener: socket.socket) -> None:
        """Accepts callers. asyncio's own server is not used, since it logs a hundred tracebacks whenever descriptors
        run out.
        """
        quiet_until = 0.0
        while True:
            try:
                caller, _ = await asyncio.get_running_loop().sock_accept(listener)
                streams = await asyncio.open_unix_connection(sock=caller, limit=LONGEST_LINE_BYTES + 1)
            except OSError as error:
                now = self._clock.elapsed()
                if now >= quiet_until:
                    quiet_until = now + WARN_AGAIN_S
                    log.warning("callers must wait", problem=explain(error))
                await asyncio.sleep(ACCEPT_AGAIN_S)
            else:
                self._callers.spawn(self._stay_for(self._serve_caller(*streams)))

    async def _stay_for(self, caller: Awaitable[None]) -> None:
        with self._parts.idle_timer.held():
            await caller

    async def _shut_down(self, why: ExitReason) -> None:
        await self._parts.app_contexts.close()
        await self.supervisor.close()
        for task in self._upkeep:
            task.cancel()
        self._parts.lifecycle.suspend()
        for writer in self._writers:
            ConnectorStream.say(writer, "handing_over" if why in ("outdated", "recovering") else why)
            writer.close()
        await self._callers.cancel()
        await self._parts.background.cancel()
        self.apps.close()
        store = self._parts.store
        if store.state_files.problem():
            rescue.close_displaced(store, self._parts.database)
        else:
            store.close()
        log.info("hub left", why=why)
        if store.is_damaged and why == "recovering":
            raise DatabaseDamaged(store.problem)

    async def _serve_caller(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        try:
            async with asyncio.timeout(GREETING_TIMEOUT_S):
                hello = Hello.model_validate(json.loads(await reader.readline()))
            if hello.replace_older and hello.version != __version__ and _is_newer(hello.version):
                self.leave("outdated")
                # A resident hub restarts itself. Otherwise this connector starts the new hub, and the other connectors
                # wait for that.
                ConnectorStream.say(writer, "handing_over" if self._resident else "ending")
            elif self._exit_reason.done():
                ConnectorStream.say(writer, "ending")
            elif hello.version.startswith("0.1."):
                await _turn_away(hello, reader, writer)
            elif hello.control:
                await self._serve_control(hello, reader, writer)
            else:
                with self.supervisor.named(hello.bridges):
                    await self._serve_connector(hello, reader, writer)
        except (OSError, ValueError) as error:
            # The error's text is left out, since it would quote the caller's first line, with its whole environment.
            log.debug("caller dropped", error=type(error).__name__)
        finally:
            self._writers.discard(writer)
            self._beating.discard(writer)
            self._parts.schedule.note_change()  # This caller may have been the last one that needed some bridge.
            writer.close()

    def _welcome(self, hello: Hello, writer: asyncio.StreamWriter) -> None:
        if hello.killed_hub:
            log.warning("the last hub hung, and a session ended it", pid=hello.killed_hub)
        writer.write(encode({"channelkit": "welcome", "version": __version__}))
        self._beating.add(writer)
        self._beat()

    def _beat(self) -> None:
        for writer in self._beating:
            if not writer.is_closing() and not writer.transport.get_write_buffer_size():
                writer.write(BEAT)

    async def _serve_connector(self, hello: Hello, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        names = [name for name in self._config_file.or_defaults().chosen(hello.bridges) if name != LOCAL]
        refusals = {name: self.supervisor.request(name, hello.env) for name in names}
        # A standalone program with a one-way bridge has no use for the `reply` tool.
        two_way = not self._standalone or any(
            each.has(Sends) or (each.has_settings and each.bridge.companions())
            for each in (self.bridges[name] for name in names if not refusals[name])
        )
        connection = McpConnection(
            self._parts.handlers,
            stream=ConnectorStream(reader, writer),
            hello=hello,
            bridges=self.bridges,
            refusals=refusals,
            two_way=two_way,
            identify=self._identify,
        )
        self._clock.call_later(HANDSHAKE_S, self.supervisor.start_due)
        self._welcome(hello, writer)
        await connection.serve()

    async def _serve_control(self, hello: Hello, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answers a `channelkit` command's requests."""
        self._welcome(hello, writer)
        stream = ConnectorStream(reader, writer)
        pending = Background()

        async def answer(request: dict[str, object]) -> None:
            try:
                stream.write({"result": await self._parts.control.answer(request, hello.env)})
            except Exception as error:
                stream.write({"error": explain(error)})

        try:
            # Requests are answered in tasks while this goes on reading, so that a long wait ends when its caller goes.
            while line := await reader.readline():
                match json.loads(line):
                    case {"do": "stop"}:
                        self.leave("stopped")
                    case {"do": "hand_over"}:
                        self.leave("handing_over")
                    case dict(request):
                        pending.spawn(answer(request))
        finally:
            await pending.cancel()

    async def _linger(self) -> None:
        """Makes the hub leave once it has been idle for `hub.linger_s`, after telling people what is still waiting."""
        while not self._exit_reason.done():
            await self._parts.idle_timer.wait_for_end()
            await self._parts.dispatcher.send_before_leaving()
            if self._parts.idle_timer.is_over:
                self.leave("ending")

    async def _keep_beating(self, at_each_beat: Callable[[], object] | None) -> None:
        """Shows the callers that the hub is alive, and checks two things that nothing announces: sleep, and edited
        files.
        """
        parts = self._parts
        while True:
            self._beat()
            if at_each_beat:
                at_each_beat()
            # After the machine has slept, this makes every part look again at what is due.
            parts.sessions.allow_for_sleep()
            if parts.files.has_changed():
                parts.schedule.note_change()
            await self._clock.sleep(HEARTBEAT_S)

    def _check_state_files(self) -> float:
        """Makes the hub leave if its files have been moved or its database is damaged. Returns when to check again."""
        store = self._parts.store
        problem = store.state_files.problem() or (store.problem if store.is_damaged else "")
        if problem and not self._exit_reason.done():
            log.error("the hub cannot go on", problem=problem)
            self.leave("recovering" if store.state_files.is_unchanged(self._parts.database.parent) else "ending")
        return self._clock.steady() + STATE_FILES_CHECKED_S

    def _start_configured(self) -> float:
        """Starts any configured bridge that a resident hub is not running yet."""
        config = self._config_file.or_defaults()
        # The default bridges are only for a first start. Removing the last table from config.toml must not bring them
        # up.
        wanted = config.configured() if len(self.bridges) > 1 else config.chosen()
        missing = [name for name in wanted if name not in self.bridges]
        if self._resident and missing:
            for name in missing:
                self.supervisor.request(name, self._env)
            self.supervisor.start_due()
        return NEVER


async def _turn_away(hello: Hello, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answers each request from a caller of version 0.1, which this hub cannot serve, with an error that says so."""
    log.warning("a caller was turned away", pid=hello.pid, problem=TOO_OLD)
    ConnectorStream.say(writer, "welcome")  # Without a welcome, the caller would show nothing that the hub says.
    while line := await reader.readline():
        match json.loads(line):
            case {"do": _}:
                writer.write(encode({"error": TOO_OLD}))
            case {"id": request_id, "method": _}:
                error = {"code": -32603, "message": TOO_OLD}
                writer.write(encode({"jsonrpc": "2.0", "id": request_id, "error": error}))


def _is_newer(version: str) -> bool:
    from packaging.version import InvalidVersion, Version

    with contextlib.suppress(InvalidVersion):
        return Version(version) > Version(__version__)
    return False
