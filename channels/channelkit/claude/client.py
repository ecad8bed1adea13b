"""Finds the Claude Code process that started a connector, and reads from its command line whether the channel is on.

Claude Code does not tell a server whether it was enabled as a channel. Without the right flag, it drops every event in
silence. In this module, the client is that Claude Code process.
"""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

import psutil

from channelkit.sessions.session import ClientProcess

DEVELOPMENT_FLAG = "--dangerously-load-development-channels"
PLUGIN = "channelkit"
MANAGED_FOLDER = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
STOP_FLAG_FETCHING = ("DISABLE_TELEMETRY", "DO_NOT_TRACK", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
"""Each of these variables keeps Claude Code from fetching the feature flag that turns channels on."""
_PROVIDERS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Google Cloud",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
}
# These programs may stand between Claude Code and the connector, so they are skipped when looking for the client.
_LAUNCHERS = {
    *("uv", "uvx", "pipx", "poetry", "pdm", "hatch", "pipenv", "conda", "mamba", "micromamba", "pixi", "mise"),
    *("sh", "bash", "dash", "zsh", "fish", "ksh", "env", "direnv", "nohup", "timeout", "op", "doppler"),
}
# A connector whose parent is one of these has been orphaned.
_ADOPTERS = frozenset(("init", "systemd", "launchd", "tini"))
# These are the paths that npm, Homebrew and the native installer give Claude Code. If an interpreter runs it, it is not
# recognised.
_PROGRAM = re.compile(r".*/(claude(\.exe)?|claude/versions/[\d.]+)")

IdentifyClient = Callable[[int, Mapping[str, str]], ClientProcess]
"""A function that finds the client, given its connector's process ID and environment. `client_of` is the usual one."""


def switches_in(env: Mapping[str, object]) -> dict[str, tuple[str, str]]:
    """Returns each variable in `env` that may keep channels off, with what it does and the remedy."""
    flags = "which can keep channels off: it stops Claude Code from fetching the flag that turns them on"
    where = "in your shell and under `env` in Claude Code's settings, and start a new session"
    switches = {name: (flags, f"Unset {name}, {where}") for name in STOP_FLAG_FETCHING if env.get(name)}
    for name, provider in _PROVIDERS.items():
        if str(env.get(name, "")).lower() not in ("", "0", "false"):
            switches[name] = f"and {provider} accounts have no channels", f"Unset {name}, and sign in to Claude"
    return switches


def started_at(pid: int) -> float:
    """Returns when a process started, or 0 if it is gone. That tells it apart from a later process with the same ID."""
    try:
        process = psutil.Process(pid)
        return 0 if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.Error:
        return 0


def client_of(connector_pid: int, env: Mapping[str, str]) -> ClientProcess:
    """Returns the client of a connector. If none can be identified, the connector itself stands for it."""
    session_id = env.get("CLAUDE_CODE_SESSION_ID", "")
    try:
        process = psutil.Process(connector_pid).parent()
        while process and _names(process) & _LAUNCHERS:
            process = process.parent()
        if process and process.pid != 1 and not _names(process) & _ADOPTERS:
            arguments = process.cmdline()[1:]
            # A program that sets its own title overwrites its arguments.
            overwritten = bool(arguments) and not any(arguments)
            known_arguments = None if overwritten else arguments
            if not session_id:
                return ClientProcess(_own_identity(connector_pid), known_arguments, connector_pid, "", env)
            identity = f"{process.pid}:{process.create_time():.0f}:{session_id}"
            return ClientProcess(identity, known_arguments, process.pid, _program(process), env)
    except psutil.Error:
        pass
    return ClientProcess(_own_identity(connector_pid), None, connector_pid, "", env)


def is_claude_code(program: str) -> bool:
    return bool(_PROGRAM.fullmatch(program))


def _program(process: psutil.Process) -> str:
    """Returns the process's executable if that is Claude Code, and otherwise an empty string."""
    try:
        path = process.exe()
        return path if is_claude_code(path) else ""
    except psutil.Error:
        return ""


def _own_identity(connector_pid: int) -> str:
    return f"connector:{connector_pid}:{started_at(connector_pid):.0f}"


def _names(process: psutil.Process) -> set[str]:
    return {process.name(), *(os.path.basename(program) for program in process.cmdline()[:1])}


def why_channel_is_off(arguments: Sequence[str], server: str, env: Mapping[str, str]) -> str:
    """Returns why this command line leaves the server's channel off, or an empty string if it turns it on or may do.

    `server` is the name under which Claude Code runs the connector. It is empty if that is not known.
    """
    options = list(takewhile(lambda argument: argument != "--", arguments))
    # Claude Code is also in print mode if its output goes to a pipe, and only this variable shows that.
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
    """Returns the values that follow these flags, such as `server:webhook`."""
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
    """Returns whether an entry names this server or, if the server's name is not known, whether it could."""
    if not server:
        return entry.startswith(("server:", f"plugin:{PLUGIN}@"))
    if server.startswith("plugin:") and entry.startswith(f"plugin:{server.split(':')[1]}@"):
        return True
    return entry == f"server:{server}"
