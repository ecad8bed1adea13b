"""`doctor`'s checks that this project uses the bridges that are set up, and that what `setup` saved is right."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from channelkit.api.bridge import Bridge
from channelkit.api.errors import ChannelError
from channelkit.api.guide import Finding
from channelkit.api.redaction import explain
from channelkit.cli import project_server, registrations
from channelkit.cli.project_server import ProjectServer
from channelkit.cli.project_settings import ProjectSettingsFile
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile


def findings(config_file: ConfigFile) -> Iterator[Finding]:
    servers = project_server.registered_here()
    left_out = [set(bridges_left_out(server, config_file)) for server in servers]
    for name in sorted(set.intersection(*left_out)) if servers else ():
        yield Finding(
            "warning",
            f"{name} is set up, but this project does not use it, so no message or prompt passes between them",
            f"Run `channelkit setup {name} --connect` in this folder",
        )
    yield from duplicate_servers()
    yield from _saved_settings(servers, config_file)


def duplicate_servers() -> Iterator[Finding]:
    """Checks that a project which `setup` has prepared runs channelkit only once."""
    with contextlib.suppress(ChannelError):
        added = ProjectSettingsFile().additions()
        if not added:
            return
        others = [each.name for each in project_server.registered_here() if each.name != added.server]
        for name in others:
            if not registrations.why_not_started(os.environ, name):
                text = f"Claude Code also runs channelkit here as the server {name}, so Claude has each tool twice"
                yield Finding("warning", text, f"Disable it with /mcp, or run `claude mcp remove {shlex.quote(name)}`")
        for name, is_enabled in registrations.our_plugins(os.environ).items():
            if is_enabled:
                text = "Claude Code also runs channelkit's plugin here, so Claude has each tool twice"
                yield Finding("warning", text, f"Run `claude plugin disable {shlex.quote(name)} --scope local`")


def rules_only_at_the_top() -> Finding | None:
    """Returns a warning if Claude Code would run the project's server in folders where its rules do not apply."""
    why = registrations.why_local_settings_stay_at_the_top()
    if not why:
        return None
    top = registrations.project_folder()
    remedy = "In any other folder, use `channelkit start`"
    if top == Path.home().resolve():
        remedy += ", or run `git init` there and set it up as a project of its own"
    text = f"Claude Code applies this project's hooks and rules only when you start it in {top}, because {why}"
    return Finding("warning", text, remedy)


def bridges_left_out(server: ProjectServer, config_file: ConfigFile) -> list[str]:
    """Returns the configured bridges that this server's sessions neither serve nor answer on."""
    config = config_file.current()
    served = config.chosen(list(server.bridges))
    companions = [name for bridge in loadable_bridges(served, config_file) for name in bridge.companions()]
    return [name for name in config.configured() if name not in (*served, *companions)]


def loadable_bridges(names: Sequence[str], config_file: ConfigFile) -> list[Bridge]:
    """Returns those of the bridges that can be loaded. `doctor` reports each of the others under its own name."""
    bridges = []
    for name in names:
        with contextlib.suppress(ChannelError):
            bridges.append(registry.bind(registry.create(name, config_file), config_file, os.environ))
    return bridges


def _saved_settings(servers: Sequence[ProjectServer], config_file: ConfigFile) -> Iterator[Finding]:
    """Checks that the hooks and rules that `setup` has saved are those that it would save now."""
    file = ProjectSettingsFile()
    try:
        added = file.additions()
        if not added:
            if any(each.was_set_up for each in servers):
                yield Finding(
                    "warning",
                    f"channelkit's hooks and rules are not in {file.path}, so a plain `claude` runs without them",
                    "Run `channelkit setup` in this folder, or start Claude Code with `channelkit start`",
                )
            return
        server = next((each for each in servers if each.name == added.server), None)
        bridges = loadable_bridges(config_file.current().chosen(list(server.bridges)), config_file) if server else []
        is_current = server and file.is_current(server.name, bridges, config_file)
    except ChannelError as error:
        yield Finding("problem", explain(error), "Correct that, and run `channelkit setup` in this folder")
        return
    limit = rules_only_at_the_top()
    if limit and Path.cwd() != file.folder:
        yield limit
    elif is_current:
        yield Finding("ok", f"channelkit's hooks and rules are in {file.path}")
    else:
        yield Finding(
            "warning",
            f"channelkit's hooks and rules in {file.path} are out of date",
            "Run `channelkit setup` in this folder, and then start Claude Code again",
        )
