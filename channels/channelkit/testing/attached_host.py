"""A faster `FakeHost`, whose connector runs on the test's own event loop.

A plain `FakeHost` starts two Python processes, one for Claude Code and one for `channelkit serve`. `Rig.session` uses
this one instead whenever the hub runs in the test's process.
"""

import asyncio
import contextlib
import json
import os
import shutil
import signal
from collections.abc import Mapping

from channelkit import __version__
from channelkit.ipc.connector import STOPPED, Forwarder, parse_serve_arguments
from channelkit.ipc.locations import home_folder, socket_path
from channelkit.ipc.socket import BEAT, LONGEST_LINE_BYTES, encode
from channelkit.sessions.session import ClientProcess
from channelkit.testing.host import FakeHost

RECONNECT_S = 0.005


class AttachedHost(FakeHost):
    """A stand-in for Claude Code and its connector together. Its `command` is only the arguments of `serve`.

    The connector's own `Forwarder` handles each line, and reaches the hub through its real socket. Unlike `channelkit
    serve`, this never starts or replaces a hub.

    A hub watches its sessions' processes, so `process` is an idle `cat` that stands for both. Suspending it suspends
    the session as far as the hub can see, and its end closes the connection.
    """

    client: ClientProcess | None = None
    """What the hub would learn by looking at a real Claude Code process."""

    async def _launch(self, env: Mapping[str, str]) -> None:
        asked = parse_serve_arguments(list(self._command))
        assert asked is not None, f"`serve` does not take {self._command}"
        self.process = await asyncio.create_subprocess_exec(
            shutil.which("cat", path=os.defpath) or "cat",
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )
        pid = self.process.pid
        self.client = ClientProcess(f"{pid}:{self.session_id}", list(self._flags), pid, "", env)
        self._partial_line = b""
        loop = asyncio.get_running_loop()
        # As with a real pipe, a line arrives only after the code that caused it has returned.
        self._forwarder = Forwarder(lambda line: loop.call_soon(self._take_line, line))
        hello = {"version": __version__, "pid": pid, "folder": os.path.realpath(self._cwd), "env": env, **asked}
        self._reading = asyncio.create_task(self._live(home_folder(env), encode(hello)))

    def write(self, line: bytes) -> None:
        *whole, self._partial_line = (self._partial_line + line).split(b"\n")
        for each in whole:
            if len(each) >= LONGEST_LINE_BYTES:
                self._forwarder.refuse_long_line()
            else:
                self._forwarder.from_client(each)
        if self._reading.done():
            self._fail_pending()

    def signal_server(self, number: int) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    async def close(self) -> None:
        self.signal_server(signal.SIGKILL)
        await self._reading

    async def _live(self, home: str, hello: bytes) -> None:
        """Stays connected to the hub for as long as the stand-in process lives."""
        async with asyncio.TaskGroup() as group:
            connected = group.create_task(self._stay_connected(home, hello))
            await self.process.wait()
            connected.cancel()
        self._fail_pending()

    async def _stay_connected(self, home: str, hello: bytes) -> None:
        while True:
            last_word = ""
            with contextlib.suppress(OSError, asyncio.IncompleteReadError):
                reader, writer = await asyncio.open_unix_connection(socket_path(home), limit=2**27)
                with contextlib.closing(writer):
                    writer.write(hello)
                    if json.loads(await reader.readuntil())["channelkit"] == "welcome":
                        await self._repeat_handshake(reader, writer)
                        last_word = await self._forward(reader, writer)
            if last_word == "stopped":
                self._forwarder.give_up_waiting(STOPPED)
            await asyncio.sleep(RECONNECT_S)

    async def _repeat_handshake(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._forwarder.initialize:
            writer.write(self._forwarder.initialize)
            while await reader.readuntil() == BEAT:
                pass
            writer.write(self._forwarder.initialized)

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str:
        """Passes lines both ways until the hub has gone. Returns the word with which it said why it left."""

        def send(line: bytes) -> None:
            if writer.is_closing():
                raise BrokenPipeError
            writer.write(line)

        last_word = ""
        self._forwarder.resume(send)
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while True:
                last_word = self._forwarder.from_hub(await reader.readuntil()) or last_word
        self._forwarder.lose("went away")
        return last_word
