"""Writes, loads and removes the hub's service, for systemd on Linux and for launchd on macOS."""

import os
import plistlib
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from channelkit.api.errors import Misconfigured
from channelkit.hub.watchdog import SILENCE_S

RESTART_AFTER_S = 5
COMMAND_TIMEOUT_S = 120
# launchd's `bootout` returns while the job is still leaving, which may take its ExitTimeOut of 20 s.
UNLOAD_TIMEOUT_S = 25


class ServiceManager(ABC):
    """One service under one of those managers."""

    program: str
    path: Path
    """The file that defines the service."""
    output: str
    """Words that tell the user how to read what the service has printed."""
    advice: str
    """Words that tell the user when the service runs."""

    @abstractmethod
    def definition(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        """Returns the text of the service's file. It restarts only after a failure, so that `channelkit stop`
        stops it.
        """

    @abstractmethod
    def load(self) -> None:
        """Starts the service from its file, now and at each login. If it is running, it is restarted."""

    @abstractmethod
    def remove(self) -> None:
        """Stops the service, and deletes its file."""

    def _attempt(self, *arguments: str) -> str:
        """Runs the manager's program. Returns what went wrong, or an empty string."""
        command = [self.program, *arguments]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=COMMAND_TIMEOUT_S, check=False
            )
        except subprocess.TimeoutExpired:
            return f"`{' '.join(command)}` did not finish in {COMMAND_TIMEOUT_S} s"
        said = (done.stderr or done.stdout).decode(errors="replace").strip() or f"status {done.returncode}"
        return f"`{' '.join(command)}` failed: {said}" if done.returncode else ""

    def _run(self, *arguments: str) -> None:
        problem = self._attempt(*arguments)
        if problem:
            raise Misconfigured(problem)


class Systemd(ServiceManager):
    """A unit of systemd's user session."""

    program = "systemctl"
    advice = "It runs while you are logged in. To run it from boot: loginctl enable-linger"

    def __init__(self, name: str) -> None:
        self._unit = f"{name}.service"
        self.path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user", self._unit)
        self.output = f"`journalctl --user -u {name}`"

    def definition(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        lines = [
            "# `channelkit service install` rewrites this file. Make changes with `systemctl --user edit`.",
            "[Unit]",
            "Description=channelkit hub",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            f"ExecStart={' '.join(map(_unit_word, command))}",
            *(f"Environment={_unit_word(f'{name}={value}')}" for name, value in env.items()),
            "Restart=on-failure",
            f"RestartSec={RESTART_AFTER_S}",
            f"WatchdogSec={SILENCE_S}",
            "WatchdogSignal=SIGKILL",  # The default signal would leave a core dump, with every secret in it.
            "UMask=0077",
            "OOMPolicy=continue",  # Otherwise the hub is stopped when one of a task's commands runs out of memory.
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join(lines) + "\n"

    def load(self) -> None:
        problem = self._attempt("--user", "daemon-reload")
        if problem:
            raise Misconfigured(
                f"{problem}\nThe service needs systemd's user session: log in as this user, not through su or sudo. "
                "In WSL, turn systemd on in /etc/wsl.conf.\n"
                "Without a service, leave `channelkit hub --takeover` running."
            )
        self._run("--user", "enable", self._unit)
        self._run("--user", "restart", self._unit)

    def remove(self) -> None:
        self._run("--user", "disable", "--now", self._unit)
        self.path.unlink()
        self._run("--user", "daemon-reload")


def _unit_word(text: str) -> str:
    """Quotes one word for a unit file. systemd.syntax(7) reads C escapes inside quotes, and systemd.unit(5) expands
    `%`.
    """
    escaped = text.translate({ord("\\"): "\\\\", ord('"'): '\\"', ord("%"): "%%", ord("\n"): "\\n", ord("\r"): "\\r"})
    return f'"{escaped}"'


class Launchd(ServiceManager):
    """A launch agent of launchd."""

    program = "launchctl"
    advice = "It runs while you are logged in and the Mac is awake."
    # launchd would never rotate a file of the hub's output, so none is kept beside the hub's own log.
    output = "what `channelkit hub --takeover` prints"

    def __init__(self, name: str) -> None:
        self._label = f"local.{name}"
        self._domain = f"gui/{os.getuid()}"
        self._job = f"{self._domain}/{self._label}"
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{self._label}.plist"

    def definition(self, command: Sequence[str], env: Mapping[str, str]) -> str:
        job = {
            "Label": self._label,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(env),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": RESTART_AFTER_S,
            "Umask": 0o077,
        }
        return plistlib.dumps(job).decode()

    def load(self) -> None:
        self._unload()
        self._run("enable", self._job)
        self._run("bootstrap", self._domain, str(self.path))

    def remove(self) -> None:
        self._unload()
        self.path.unlink()

    def _is_loaded(self) -> bool:
        return not self._attempt("print", self._job)

    def _unload(self) -> None:
        if not self._is_loaded():
            return
        problem = self._attempt("bootout", self._job)
        deadline = time.monotonic() + UNLOAD_TIMEOUT_S
        while self._is_loaded():
            if time.monotonic() > deadline:
                raise Misconfigured(problem or f"launchd has not unloaded {self._job}")
            time.sleep(0.1)


def is_available() -> bool:
    return any(shutil.which(kind.program) for kind in (Launchd, Systemd))


def find(name: str) -> ServiceManager:
    for manager in (Launchd(name), Systemd(name)):
        if shutil.which(manager.program):
            return manager
    raise Misconfigured("neither systemctl nor launchctl is on PATH; have your own supervisor run `channelkit hub`")
