"""Has a rig take its commands and hubs from `warm_server.py`, in place of starting Python for each."""

import asyncio
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from channelkit.testing import Rig
from tests.support import warm_order

PROGRAM = [sys.executable, "-P", "-m", "channelkit"]
PATIENT = {"patience_s": 120, "hangs_after_s": 60, "replaced_after_s": 120, "handover_s": 60, "tick_s": 0.2}
"""With these timeouts, a connector does not take a busy machine for a hub that hangs."""


class WarmServer:
    """One serves all of a run's workers. It starts at the first order, so a run that needs none pays nothing."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")  # A socket's path must be short.
        self.address = str(Path(self._folder.name, "orders"))
        self._listener = socket.create_server(self.address, family=socket.AF_UNIX, backlog=128)
        self._until_closed, self._open = socket.socketpair()
        self._thread = threading.Thread(target=self._run_when_needed, daemon=True)
        self._thread.start()

    def close(self):
        self._open.close()
        self._thread.join()
        self._folder.cleanup()

    def _run_when_needed(self):
        with self._listener, self._until_closed:
            if self._listener in select.select([self._listener, self._until_closed], [], [])[0]:
                command = [
                    sys.executable,
                    "-P",
                    Path(__file__).with_name("warm_server.py"),
                    str(self._listener.fileno()),
                ]
                env, passed = {"LANG": "C.UTF-8"}, [self._listener.fileno()]
                subprocess.run(command, stdin=self._until_closed, env=env, pass_fds=passed, check=False)


class WarmStart:
    """It replaces the rig's `spawn` and `host`, which act as before for any program but the usual one."""

    def __init__(self, rig, address, timeouts):
        self.address = address
        self.most_descriptors = None
        """The limit for each process that is spawned from now on."""
        self._rig, self._timeouts = rig, timeouts
        rig.spawn, rig.host = self.spawn, self.host

    async def spawn(self, *arguments):
        rig = self._rig
        if rig.program != PROGRAM:
            return await Rig.spawn(rig, *arguments)
        options = {"patience_s": self._timeouts["replaced_after_s"], "most_descriptors": self.most_descriptors}
        child = await WarmProcess.start(self.address, [*PROGRAM, *arguments], rig.env, rig.project, **options)
        rig._children.append(child)
        return child

    async def host(self, command, *, env=None, **options):
        runs_this_code = "PYTHONPATH" not in {**self._rig.env, **(env or {})}
        if command[:5] == [*PROGRAM, "serve"] and runs_this_code:
            command = [*PROGRAM[:2], warm_order.__file__, self.address, json.dumps(self._timeouts), *command[5:]]
        return await Rig.host(self._rig, command, env=env, **options)


class WarmProcess:
    """What tests use of `asyncio.subprocess.Process`, for a process that is the server's child."""

    returncode = None

    @classmethod
    async def start(cls, address, command, env, folder, **options):
        self = cls()
        (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe()
        their_in, our_in = os.pipe()
        theirs = [their_in, their_out, their_err]
        report = warm_order.send_order(address, command, env, folder, theirs, **options)
        for descriptor in theirs:
            os.close(descriptor)
        loop = asyncio.get_running_loop()
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(our_in, "wb")
        )
        self.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
        self.stdout, self.stderr = await _reader_of(our_out), await _reader_of(our_err)
        lines, asking = await asyncio.open_connection(sock=report)
        self.pid = int(await lines.readline())
        self._ended = asyncio.create_task(self._await_exit(lines, asking))
        return self

    async def _await_exit(self, lines, asking):
        self.returncode = int(await lines.readline())
        asking.close()
        self.stdin.close()

    async def wait(self):
        await asyncio.shield(self._ended)
        return self.returncode

    async def communicate(self, given=None):
        if given is not None:
            self.stdin.write(given)
            self.stdin.close()
        out, err, _ = await asyncio.gather(self.stdout.read(), self.stderr.read(), self.wait())
        return out, err

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


async def _reader_of(descriptor):
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, os.fdopen(descriptor, "rb"))
    return reader
