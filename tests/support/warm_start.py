"""Runs `channelkit` commands in forks of a process that has done the imports, which are most of a command's cost.

Each command is still a process of its own, with the rig's environment, folder and pipes, and nothing else.
"""

import asyncio
import gc
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib import import_module
from importlib.metadata import entry_points

from channelkit.testing.rig import Completed, Rig

PROGRAM = [sys.executable, "-P", "-m", "channelkit"]
READ_AT_START = ("PYTHON", "LC_", "TZ", "SSL_")
"""By the interpreter or by an import, so a fork would not notice them."""


class WarmStart:
    _server = None

    @cached_property
    def _orders(self):
        ours, theirs = socket.socketpair()
        with theirs:
            self._server = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env={"LANG": "C.UTF-8"})
        return ours

    def close(self):
        if self._server:
            self._orders.close()
            self._server.wait()

    async def cli(self, rig, *arguments, stdin=b""):
        if rig.program != PROGRAM or rig.env["LANG"] != "C.UTF-8" or any(e.startswith(READ_AT_START) for e in rig.env):
            return await Rig.cli(rig, *arguments, stdin=stdin)
        with ExitStack() as cleanup:
            order, their_order = socket.socketpair()
            (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
            socket.send_fds(self._orders, [b"!"], theirs := [their_in, their_out, their_err, their_order.detach()])
            for descriptor in theirs:
                os.close(descriptor)
            report, asking = await asyncio.open_connection(sock=order)
            cleanup.callback(asking.close)  # Which kills a command that still runs.
            asking.write(json.dumps([list(map(str, arguments)), rig.env, str(rig.project)]).encode() + b"\n")
            feeding, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, os.fdopen(our_in, "wb"))
            feeding.write(stdin)
            feeding.close()
            out, err = await asyncio.gather(_read_all(our_out, cleanup), _read_all(our_err, cleanup))
            return Completed(int(await report.readline()), out.decode(), err.decode())


async def _read_all(descriptor, cleanup):
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(descriptor, "rb")
    )
    cleanup.callback(transport.close)
    return await reader.read()


def _serve():
    gc.disable()
    for module in pkgutil.walk_packages(import_module("channelkit.cli").__path__, "channelkit.cli."):
        import_module(module.name)
    for point in entry_points(group="channelkit.bridges"):
        point.load()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    orders = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(orders, 1, 4)[1]:
        if not os.fork():
            try:
                orders.close()
                _supervise(*descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(*descriptors):
    """The command may replace its process, as `start` does, so another reports its exit code."""
    *streams, order = descriptors
    arguments, env, folder = json.loads(os.fdopen(order, "rb", closefd=False).readline())
    signal.signal(signal.SIGCHLD, lambda *_: (os.write(order, b"%d\n" % _exit_code()), os._exit(0)))
    if not (command := os.fork()):
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        for descriptor in descriptors:
            os.close(descriptor)
        os._exit(_run(arguments, env, folder))
    for stream in streams:
        os.close(stream)
    with suppress(OSError):
        os.read(order, 1)
    os.kill(command, signal.SIGKILL)


def _exit_code():
    return os.waitstatus_to_exitcode(os.wait()[1])


def _run(arguments, env, folder):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    sys.argv = ["channelkit", *arguments]
    # The streams that it has inherited remember what kind of file they were.
    sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w", 1, errors="backslashreplace")
    try:
        import_module("channelkit.__main__").main()
    except SystemExit as leaving:
        if isinstance(leaving.code, str):
            print(leaving.code, file=sys.stderr)
        return 1 if isinstance(leaving.code, str) else leaving.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
    return 0


if __name__ == "__main__":
    _serve()
