"""What the client's process shows: who it is, and whether it was launched with this channel."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

import psutil

from channelkit.sessions.session import Client

DEVELOPMENT_FLAG = "--dangerously-load-development-channels"
PLUGIN = "channelkit"
MANAGED_FOLDER = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
STOP_FLAG_FETCHING = ("DISABLE_TELEMETRY", "DO_NOT_TRACK", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
_PROVIDERS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Google Cloud",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
}
_LAUNCHERS = {
    *("uv", "uvx", "pipx", "poetry", "pdm", "hatch", "pipenv", "conda", "mamba", "micromamba", "pixi", "mise"),
    *("sh", "bash", "dash", "zsh", "fish", "ksh", "env", "direnv", "nohup", "timeout", "op", "doppler"),
}
_ADOPTERS = frozenset(("init", "systemd", "launchd", "tini"))
# As npm, Homebrew and the native installer name it. An interpreter that runs it is not known to be Claude Code.
_PROGRAM = re.compile(r".*/(claude(\.exe)?|claude/versions/[\d.]+)")

IdentifyClient = Callable[[int, Mapping[str, str]], Client]
"""Finds the client, given its connector's process ID and environment. `client_of` is the usual one."""


def switches_in(env: Mapping[str, object]) -> dict[str, tuple[str, str]]:
    """Each variable that may keep channels off: what it does, and the remedy."""
    flags = "a likely cause: it stops Claude Code from fetching the flag that turns channels on"
    where = "in your shell and under `env` in Claude Code's settings, and start a new session"
    return {name: (flags, f"Unset {name}, {where}") for name in STOP_FLAG_FETCHING if env.get(name)} | {
        name: (f"and {provider} accounts have no channels", f"Unset {name}, and sign in to Claude")
        for name, provider in _PROVIDERS.items()
        if str(env.get(name, "")).lower() not in ("", "0", "false")
    }


def started_at(pid: int) -> float:
    """With its ID, this tells a process from any later one. 0 if it is gone."""
    try:
        process = psutil.Process(pid)
        return 0 if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.Error:
        return 0


def client_of(connector_pid: int, env: Mapping[str, str]) -> Client:
    session_id = env.get("CLAUDE_CODE_SESSION_ID", "")
    try:
        process = psutil.Process(connector_pid).parent()
        while process and _names(process) & _LAUNCHERS:
            process = process.parent()
        if process and process.pid != 1 and not _names(process) & _ADOPTERS:
            arguments = process.cmdline()[1:]
            # A program that sets its title overwrites its arguments.
            overwritten = bool(arguments) and not any(arguments)
            identity = f"{process.pid}:{process.create_time():.0f}:{session_id}" if session_id else ""
            known = None if overwritten else arguments
            program = _program(process) if session_id else ""
            return Client(
                identity or _own_identity(connector_pid),
                known,
                process.pid if identity else connector_pid,
                program,
                env,
            )
    except psutil.Error:
        pass
    return Client(_own_identity(connector_pid), None, connector_pid, "", env)


def is_claude_code(program: str) -> bool:
    return bool(_PROGRAM.fullmatch(program))


def _program(process: psutil.Process) -> str:
    try:
        return path if is_claude_code(path := process.exe()) else ""
    except psutil.Error:
        return ""


def _own_identity(connector_pid: int) -> str:
    return f"connector:{connector_pid}:{started_at(connector_pid):.0f}"


def _names(process: psutil.Process) -> set[str]:
    return {process.name(), *(os.path.basename(program) for program in process.cmdline()[:1])}


def why_channel_is_off(arguments: Sequence[str], server: str, env: Mapping[str, str]) -> str:
    """Empty if the command line turns the channel on, or may do."""
    options = list(takewhile("--".__ne__, arguments))
    # Output that goes to a pipe also means print mode, which only this variable shows.
    prints = env.get("CLAUDE_CODE_ENTRYPOINT") == "sdk-cli" or any(
        option == "--print" or re.fullmatch(r"-[cv]?p[cv]?", option) for option in options
    )
    flags = ("--channels",) if prints else ("--channels", DEVELOPMENT_FLAG)
    if any(_names_server(entry, server) for entry in _channel_entries(options, flags)):
        return ""
    if prints:
        return "Claude Code runs in print mode (-p), which has only the channels that --channels names"
    entry = f"{server.rpartition(':')[0]}@MARKETPLACE" if server.startswith("plugin:") else f"server:{server or 'NAME'}"
    return f"Claude Code was started without {DEVELOPMENT_FLAG} {entry}"


def _channel_entries(options: Sequence[str], flags: Sequence[str]) -> list[str]:
    values: list[str] = []
    collecting = False
    for option in options:
        if option.startswith("-"):
            flag, _, option = option.partition("=")  # noqa: PLW2901
            collecting = flag in flags
        if collecting:
            values += option.replace(",", " ").split()
    return values


def _names_server(entry: str, server: str) -> bool:
    if not server:
        return entry.startswith(("server:", f"plugin:{PLUGIN}@"))
    if server.startswith("plugin:") and entry.startswith(f"plugin:{server.split(':')[1]}@"):
        return True
    return entry == f"server:{server}"
