"""Finds and registers the MCP server through which Claude Code runs `channelkit serve` in the current project."""

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from channelkit.api.errors import Misconfigured
from channelkit.api.guide import Finding
from channelkit.cli import registrations
from channelkit.cli.server_environment import assigned_in, expanded, variables_in
from channelkit.cli.terminal import warn
from channelkit.ipc.connector import parse_serve_arguments

# Claude Code's documentation calls its example channel `webhook`, so users know it as `server:webhook`.
DOCUMENTED_SERVER = "webhook"
USUAL_SERVER = "channelkit"
OUR_NAMES = (DOCUMENTED_SERVER, USUAL_SERVER)
"""The names under which channelkit registers itself. A project has at most one of them."""
SET_UP_VARIABLE = "CHANNELKIT_SET_UP"
"""`setup` puts this variable in the server's entry, to mark the project as set up. The project's settings file cannot
show that, since the user may decline it and git may delete it.
"""
_KEPT_KEYS = ("type", "command", "args", "env")
"""`claude mcp add` can write only these keys of an entry."""


def this_program() -> list[str]:
    """Returns the words that run this installation of channelkit, whatever the `PATH` is."""
    script = Path(sys.executable).with_name("channelkit")
    return [str(script)] if script.exists() else [sys.executable, "-P", "-m", "channelkit"]


@dataclass(frozen=True, slots=True)
class ProjectServer:
    """One entry of `channelkit serve` among Claude Code's MCP servers."""

    name: str
    bridges: Sequence[str]
    """The bridges that it names. With none, it serves every configured bridge."""
    session: str = ""
    listens: bool = False
    program: Sequence[str] = field(default_factory=this_program)
    """The words before `serve`. They may include a launcher, such as one that supplies secrets."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The environment variables that the entry gives it. They may be secrets."""
    has_wrong_arguments: bool = False
    """True if `serve` would refuse the entry's arguments. Nothing is then known of its bridges."""

    @property
    def was_set_up(self) -> bool:
        return SET_UP_VARIABLE in self.variables

    @property
    def command(self) -> list[str]:
        words = [*self.program, "serve", *self.bridges, "--server", self.name]
        if self.session:
            words += "--name", self.session
        if self.listens:
            words.append("--listen")
        return words


def registered_here() -> list[ProjectServer]:
    """Returns the channelkit servers of every scope that apply in the current folder."""
    return _read(registrations.servers(os.environ))


def current() -> ProjectServer | None:
    """Returns the channelkit server that the user has registered for this project, or else for all projects.

    It is never one from .mcp.json. Anyone who can commit can write that file, and so could choose a program to run, or
    who reaches the project.
    """
    for entries in (registrations.local_servers(os.environ), registrations.servers_of_user(os.environ)):
        servers = _read(entries)
        if servers:
            return next((each for each in servers if each.name in OUR_NAMES), servers[0])
    return None


def _read(entries: Mapping[str, Any]) -> list[ProjectServer]:
    servers = []
    for name, entry in entries.items():
        split = registrations.split_at_serve(entry)
        if not split:
            continue
        program, arguments = split
        given = parse_serve_arguments(arguments) or {}
        has_a_launcher = len(program) > 1 and shutil.which(expanded(program[0], os.environ))
        servers.append(
            ProjectServer(
                name,
                bridges=cast(list[str], given.get("bridges", [])),
                session=str(given.get("name", "")),
                listens=bool(given.get("listen")),
                program=program if has_a_launcher else this_program(),
                variables=variables_in(entry),
                has_wrong_arguments=not given,
            )
        )
    return servers


def name_for(bridges: Sequence[str]) -> str:
    """Returns the name under which to serve these bridges here.

    A project keeps the name that it has, since the user's own command line and rules depend on it.
    """
    for server in filter(None, (current(), *registered_here())):
        if server.name in OUR_NAMES and not registrations.why_not_started(os.environ, server.name):
            return server.name
    return DOCUMENTED_SERVER if list(bridges) == [DOCUMENTED_SERVER] else USUAL_SERVER


def check_name_is_free(name: str) -> None:
    local = registrations.local_servers(os.environ)
    if name in local and not registrations.is_ours(local[name]):
        raise Misconfigured(
            f"this project has another MCP server named {name}; remove it with `claude mcp remove {name}`"
        )


def variables_for(name: str) -> dict[str, str]:
    """Returns the variables that the project's server of this name takes over from the entries that it replaces.

    If there is no local entry, they come from the user's entry for all projects.
    """
    entries = _replaced_by(name, registrations.local_servers(os.environ))
    entries = entries or _replaced_by(name, registrations.servers_of_user(os.environ))
    return {key: value for entry in entries.values() for key, value in variables_in(entry).items()}


def all_variables_for(name: str, built_on: ProjectServer | None) -> dict[str, str]:
    """Returns every variable that the new server of this name gets from its entry.

    `built_on` is the earlier server whose variables and launcher it keeps, if there is one.
    """
    if not built_on:
        return variables_for(name)
    return {**variables_for(name), **built_on.variables, **assigned_in(built_on.program)}


def check_arguments(server: ProjectServer) -> None:
    """Raises `Misconfigured` if the entry is mistyped. Its bridges are then unknown, so nothing can be built on it."""
    if server.has_wrong_arguments:
        raise Misconfigured(
            f"this project's server {server.name} gives `channelkit serve` an option that it does not take; "
            f"correct that, or remove the server with `claude mcp remove {shlex.quote(server.name)}`"
        )


def check_entries_agree() -> None:
    """Raises `Misconfigured` if the project has different entries under our two names, since only one can stay."""
    servers = _read(_replaced_by(DOCUMENTED_SERVER, registrations.local_servers(os.environ)))
    if len({tuple(replace(each, name=DOCUMENTED_SERVER).command) for each in servers}) > 1:
        raise Misconfigured(
            f"this project has two different channelkit servers, {DOCUMENTED_SERVER} and {USUAL_SERVER}; "
            "remove the one that you do not want with `claude mcp remove NAME`"
        )


def register(claude: str, server: ProjectServer) -> None:
    """Makes this the project's local server of its name. `claude` is the path of the Claude Code command."""
    check_name_is_free(server.name)
    earlier = _replaced_by(server.name, registrations.local_servers(os.environ))
    variables = {**variables_for(server.name), **server.variables}
    # An entry that is right already is left alone, so that it cannot go missing for a session that is starting in
    # another terminal.
    if list(earlier) == [server.name]:
        entry = earlier[server.name]
        if (registrations.words_of(entry), variables_in(entry)) == (server.command, variables):
            return
    try:
        for name in dict.fromkeys((*earlier, server.name)):
            registrations.run_claude(claude, "mcp", "remove", name, "--scope", "local")
        problem = _add(claude, server.name, server.command, variables)
        if problem:
            raise Misconfigured(f"`claude mcp add` failed: {problem}")
    except (Misconfigured, KeyboardInterrupt):
        _put_back(claude, earlier)
        raise
    lost = [key for entry in earlier.values() for key in entry if key not in _KEPT_KEYS]
    if lost:
        text = f"the server's entry was written anew, without these keys: {', '.join(lost)}"
        warn(Finding("warning", text, f"If you need them, add them again in {registrations.account_file(os.environ)}"))


def _put_back(claude: str, entries: Mapping[str, Any]) -> None:
    """Registers again those of the entries that have been removed, and warns of each for which that fails."""
    for name, entry in entries.items():
        variables = variables_in(entry)
        with contextlib.suppress(Misconfigured):
            if name not in registrations.local_servers(os.environ):
                _add(claude, name, registrations.words_of(entry), variables)
        if name not in registrations.local_servers(os.environ):
            text = f"this project's server {name} was removed, and could not be put back"
            warn(Finding("warning", text, f"Its variables were: {', '.join(variables)}" if variables else ""))


def _replaced_by(name: str, entries: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of the entries that a server of this name replaces.

    They include one of ours under the other name. It would run a second server, whose tools have no allow rules.
    """
    return {each: entries[each] for each in (*OUR_NAMES, name) if registrations.is_ours(entries.get(each))}


def _add(claude: str, name: str, command: Sequence[str], variables: Mapping[str, str]) -> str:
    """Adds a local server. Returns what went wrong, or an empty string."""
    options = (f"--env={key}={value}" for key, value in variables.items())
    return registrations.run_claude(claude, "mcp", "add", name, *options, "--", *command)
