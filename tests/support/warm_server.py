"""Runs commands and hubs in forks of a process that has done the imports, which are most of their cost.

Each is still a process of its own, with the environment, folder and streams of its order, and nothing else.
The server takes orders on the socket whose descriptor is its argument. When its stdin closes, it kills what still
runs, and ends.
"""

import gc
import json
import os
import pkgutil
import resource
import runpy
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from channelkit.config.config_file import installed

READ_AT_START = ("PYTHON", "LC_", "TZ")
"""The interpreter reads these variables as it starts, so a fork would not notice them."""
WARM_COMMANDS = [[sys.executable, "-P", "-m", module] for module in ("channelkit", "channelkit.hub.launch")]
IMPORTED_ON_USE = ("anyio._backends._asyncio", "certifi", "dotenv", "encodings.utf_8_sig", "filelock", "httpcore")
NOT_FOR_HUBS = ("channelkit.testing.", "channelkit.voice.transcriber_process", "channelkit.workers.agent")
start_hubs_at = runpy.run_path(str(Path(__file__).with_name("warm_order.py")))["start_hubs_at"]


def warm_up():
    gc.disable()
    for package in ("channelkit", "channelkit_bridges"):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            if not module.name.startswith(NOT_FOR_HUBS):
                import_module(module.name)
    for name in IMPORTED_ON_USE:
        with suppress(ImportError):  # They only save time, and a dependency may rename one.
            import_module(name)
    installed(), installed("channelkit.default_bridges")
    build_models(import_module("pydantic").BaseModel)
    runpy.run_path(str(Path(__file__).with_name("quick_database.py")))["install"]()
    gc.collect()
    gc.freeze()


def build_models(base):
    """Our models are built on their first use, which each fork would otherwise pay for."""
    for model in base.__subclasses__():
        if model.__module__.startswith("channelkit"):
            model.model_rebuild(raise_errors=False)
        build_models(model)


class Server:
    def __init__(self, listener):
        self._listener = listener
        self._reports = {}
        """For each process that still runs, the socket on which its exit code is wanted."""
        self._woken, self._wake = socket.socketpair()
        self._wake.setblocking(False)

    def serve(self):
        start_hubs_at(self._listener.getsockname())
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C ends the tests, and they end this.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake.fileno())
        while 0 not in (ready := select.select([0, self._woken, self._listener], [], [])[0]):
            if self._woken in ready:
                self._woken.recv(4096)
                self._report_exits()
            if self._listener in ready:
                self._take_order(self._listener.accept()[0])
        for pid in self._reports:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def _report_exits(self):
        for pid in list(self._reports):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                with self._reports.pop(pid) as report, suppress(OSError):
                    report.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))

    def _take_order(self, report):
        """The fork reads the order, so that a caller that is suspended halfway holds up no other."""
        if pid := os.fork():
            self._reports[pid] = report
            with suppress(OSError):
                report.sendall(b"%d\n" % pid)
            return
        code = 1
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            for inherited in (self._listener, self._woken, self._wake, *self._reports.values()):
                inherited.close()
            with report, report.makefile("rb") as lines:
                streams = socket.recv_fds(report, 1, 3)[1]
                order = json.loads(lines.readline())
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
                os.close(stream)
            code = run(**order)
        finally:
            os._exit(code)


def run(command, env, folder, new_session=False, patience_s=None, most_descriptors=None):
    """`patience_s` is how long a command waits for a silent hub."""
    if new_session:
        os.setsid()
    if most_descriptors:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    if patience_s:
        import_module("channelkit.cli.hub_client").PATIENCE_S = patience_s
    os.chdir(folder)
    if command[:4] not in WARM_COMMANDS or needs_a_new_interpreter(env):
        os.execve(command[0], command, env)
    os.environ.clear()
    os.environ.update(env)
    if folders := python_path(env):
        sys.path[:0] = folders
        installed.cache_clear()
    sys.orig_argv, sys.argv = command, command[3:]
    # The streams that it has inherited remember what kind of file they were.
    sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w", 1, errors="backslashreplace")
    try:
        if python_path(env) and find_spec("sitecustomize"):
            import_module("sitecustomize")
        if command[3] == "channelkit.hub.launch":
            import_module("channelkit.hub.launch").main(command[4])
        else:
            gc.enable()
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


def python_path(env):
    return [folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder]


def needs_a_new_interpreter(env):
    if env.get("LANG", "C.UTF-8") != "C.UTF-8":
        return True
    if any(name.startswith(READ_AT_START) for name in env.keys() - {"PYTHONPATH"}):
        return True
    replacements = {module.name for module in pkgutil.iter_modules(python_path(env))}
    return any(name in sys.modules for name in replacements)


if __name__ == "__main__":
    warm_up()
    Server(socket.socket(fileno=int(sys.argv[1]))).serve()
