"""`channelkit start`, which runs Claude Code with the channel turned on.

It registers `channelkit serve` as an MCP server of this project, and prints how to try each bridge. It then replaces
itself with `claude`, passing the flag for the channel, and settings that hold channelkit's hooks and permission rules.
"""

import hashlib
import json
import os
import select
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from channelkit.api.bridge import Bridge
from channelkit.api.errors import Misconfigured
from channelkit.api.guide import Finding
from channelkit.claude.client import DEVELOPMENT_FLAG, why_channel_is_off
from channelkit.cli import local_state, project_server
from channelkit.cli.checkup import apps, launch
from channelkit.cli.project_server import ProjectServer
from channelkit.cli.project_settings import ProjectSettingsFile
from channelkit.cli.session_settings import merged, our_settings
from channelkit.cli.terminal import inert, say, warn
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import read_text, replace_text
from channelkit.ipc.locations import run_folder

READING_S = 15
"""How long the user is given to read the welcome, before Claude Code takes over the screen."""


class _SplitsAtDashes(click.Command):
    """A click command that keeps the arguments after `--` apart, for Claude Code."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        position = args.index("--") if "--" in args else len(args)
        ctx.meta["claude"] = args[position + 1 :]
        return super().parse_args(ctx, args[:position])


@click.command(cls=_SplitsAtDashes)
@click.argument("names", nargs=-1, metavar="[BRIDGE]... [-- CLAUDE_ARGS]")
@click.option("--name", "session", metavar="SESSION", help="The session's name. The default is its folder's.")
@click.pass_context
def command(ctx: click.Context, names: tuple[str, ...], session: str | None) -> None:
    """Register the channel, and run Claude Code with it."""
    config_file = local_state.checked_config()
    claude = shutil.which("claude")
    if not claude:
        from channelkit.cli import demo

        for name in names:
            registry.create(name, config_file)
        click.echo("Claude Code is not installed: there is no `claude` on PATH. Running `channelkit demo` instead.")
        click.echo(f"To try the bridges that you named, run `channelkit demo {' '.join(names)}`.\n" if names else "")
        ctx.invoke(demo.command)
        return
    server = server_to_launch(config_file, names, session or "")
    bridges = local_state.ready_bridges(config_file, server.bridges)
    arguments, theirs = _take_settings(ctx.meta["claude"])
    settings = _settings_argument(theirs, our_settings(server.name, bridges, config_file, os.getcwd()))
    apps.warn_of_problems(config_file, bridges)
    ProjectSettingsFile().update_ours(server.name, bridges, config_file)
    project_server.register(claude, server)
    # The flag takes a list. So another option must follow it, or it would swallow the user's prompt.
    arguments = [DEVELOPMENT_FLAG, f"server:{server.name}", "--settings", settings, *arguments]
    off_because = why_channel_is_off(arguments, server.name, {})
    if off_because:
        # Claude Code runs in print mode, so a script reads the output. The welcome and its tokens must stay out of
        # that.
        click.echo(inert(f"{off_because}. Events wait, and Claude can read them with its inbox tool."), err=True)
    else:
        _show_welcome(bridges)
    sys.stdout.flush()
    os.execv(claude, [claude, *arguments])


def server_to_launch(config_file: ConfigFile, names: Sequence[str] = (), session: str = "") -> ProjectServer:
    """Returns the server that `start` or `resume` should register here. `names` are the bridges that the user named.

    A project that `setup` has prepared keeps its server, since the user has chosen which bridges may reach it.
    """
    prepared = project_server.current()
    if not prepared or not (prepared.was_set_up or ProjectSettingsFile().additions()):
        chosen = config_file.current().chosen(list(names))
        return ProjectServer(project_server.name_for(chosen), chosen, session)
    project_server.check_arguments(prepared)
    chosen = config_file.current().chosen(list(names or prepared.bridges))
    for name in prepared.bridges:
        if name not in chosen:
            warn(Finding("warning", f"this project no longer uses {name}", "`channelkit setup` connects it again"))
    return replace(prepared, bridges=chosen, session=session or prepared.session)


def _show_welcome(bridges: Sequence[Bridge]) -> None:
    """Prints how to try each bridge, and any problem that is quick to find, and gives the user time to read that."""
    launch.show_how_to_try(bridges)
    say("Claude Code will ask you to confirm the development channel. If nothing arrives: channelkit doctor")
    if sys.stdin.isatty() and sys.stdout.isatty():
        say(f"`channelkit open` prints new links and the curl lines. Press Enter to go on, or wait {READING_S} s.")
        if select.select([sys.stdin], [], [], READING_S)[0]:
            os.read(sys.stdin.fileno(), 4096)


def _take_settings(arguments: list[str]) -> tuple[list[str], str]:
    """Takes the user's own `--settings` out of Claude Code's arguments, and returns the rest and its value.

    Claude Code reads only the last `--settings`, so the user's has to be merged with ours.
    """
    rest: list[str] = []
    settings = "{}"
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        if flag == "--settings":
            settings = value if equals else next(remaining, "")
        else:
            rest += [argument, *remaining] if argument == "--" else [argument]
    return rest, settings


def _settings_argument(theirs: str, ours: dict[str, Any]) -> str:
    """Returns the value for `--settings`. `theirs` is the user's value, which is either JSON or a file's path."""
    in_file = bool(theirs) and not theirs.lstrip().startswith("{")
    text = read_text(Path(theirs)) if in_file else theirs
    if text is None:
        raise Misconfigured(f"--settings: there is no file {theirs}")
    try:
        settings = json.loads(text)
        if not isinstance(settings, dict):
            raise ValueError("this is not an object")
    except (ValueError, RecursionError) as error:
        raise Misconfigured(f"--settings takes a JSON object, or the path of a file that holds one: {error}") from None
    both = json.dumps(merged(settings, ours))
    if not in_file:
        return both
    # The user's file may hold keys, and every user of the machine can read a command line. So the result goes into a
    # private file.
    source = hashlib.sha256(json.dumps([os.path.abspath(theirs), ours]).encode()).hexdigest()[:16]
    copy = Path(run_folder(str(local_state.home())), f"settings-{source}.json")
    replace_text(copy, both)
    return str(copy)
