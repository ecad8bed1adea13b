"""`channelkit start`, which runs Claude Code with the channel turned on.

It registers `channelkit serve` as an MCP server of this project, and prints how to try each bridge. It then replaces
itself with `claude`, passing the flag for the channel, and settings that hold channelkit's hooks and permission rules.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import select
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from channelkit.api.bridge import Bridge, IssuesTokens
from channelkit.api.errors import Misconfigured
from channelkit.api.guide import Finding
from channelkit.api.redaction import redact
from channelkit.claude import permissions
from channelkit.claude.client import DEVELOPMENT_FLAG, why_channel_is_off
from channelkit.claude.hook_settings import hook_settings
from channelkit.cli import local_state, registrations
from channelkit.cli.checkup import apps, claude_code
from channelkit.cli.terminal import inert, say
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import read_text, replace_text
from channelkit.ipc.locations import run_folder
from channelkit.workers import user_rules

# Claude Code's documentation calls its example channel `webhook`, so a session that serves only the webhook uses that
# name.
DOCUMENTED_SERVER = "webhook"
USUAL_SERVER = "channelkit"
CHECK_TIMEOUT_S = 3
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
    chosen = config_file.current().chosen(names)
    claude = shutil.which("claude")
    if not claude:
        from channelkit.cli import demo

        for name in names:
            registry.create(name, config_file)
        click.echo("Claude Code is not installed: there is no `claude` on PATH. Running `channelkit demo` instead.")
        click.echo(f"To try the bridges that you named, run `channelkit demo {' '.join(names)}`.\n" if names else "")
        ctx.invoke(demo.command)
        return
    bridges = local_state.ready_bridges(config_file, chosen)
    server = server_for(chosen)
    arguments, theirs = _take_settings(ctx.meta["claude"])
    settings = _settings_argument(theirs, our_settings(server, bridges, config_file, os.getcwd()))
    register(claude, server, [*chosen, "--server", server, *(["--name", session] if session else [])])
    # The flag takes a list. So another option must follow it, or it would swallow the user's prompt.
    arguments = [DEVELOPMENT_FLAG, f"server:{server}", "--settings", settings, *arguments]
    off_because = why_channel_is_off(arguments, server, {})
    if off_because:
        # Claude Code runs in print mode, so a script reads the output. The welcome and its tokens must stay out of
        # that.
        click.echo(inert(f"{off_because}. Events wait, and Claude can read them with its inbox tool."), err=True)
    else:
        _show_welcome(bridges)
    sys.stdout.flush()
    os.execv(claude, [claude, *arguments])


def _show_welcome(bridges: Sequence[Bridge]) -> None:
    """Prints how to try each bridge, and any problem that is quick to find, and gives the user time to read that."""
    for welcome in filter(None, (bridge.welcome() for bridge in bridges)):
        say(f"{welcome}\n")
    for finding in (*claude_code.switches(os.environ, []), *asyncio.run(_problems(bridges))):
        _warn(finding)
    say("Claude Code will ask you to confirm the development channel. If nothing arrives: channelkit doctor")
    if sys.stdin.isatty() and sys.stdout.isatty():
        say(f"`channelkit open` prints new links and the curl lines. Press Enter to go on, or wait {READING_S} s.")
        if select.select([sys.stdin], [], [], READING_S)[0]:
            os.read(sys.stdin.fileno(), 4096)


async def _problems(bridges: Sequence[Bridge]) -> list[Finding]:
    """Checks the bridges that listen on this machine. A chat platform's checks would take too long."""

    async def problems_of(bridge: Bridge) -> list[Finding]:
        with contextlib.suppress(Exception):
            findings = await asyncio.wait_for(bridge.check(), CHECK_TIMEOUT_S)
            problems = [each for each in findings if each.level == "problem"]
            return [Finding(each.level, f"{bridge.name}: {each.text}", each.remedy) for each in problems]
        return []

    found = await asyncio.gather(*(problems_of(bridge) for bridge in bridges if isinstance(bridge, IssuesTokens)))
    return [finding for each in found for finding in each]


def server_for(bridges: list[str]) -> str:
    """Returns the name of the MCP server for a session that serves these bridges."""
    return DOCUMENTED_SERVER if bridges == [DOCUMENTED_SERVER] else USUAL_SERVER


def serve_command(arguments: list[str]) -> list[str]:
    script = Path(sys.executable).with_name("channelkit")
    program = [str(script)] if script.exists() else [sys.executable, "-P", "-m", "channelkit"]
    return [*program, "serve", *arguments]


def register(claude: str, server: str, serve_arguments: list[str]) -> None:
    """Makes this project's local MCP server of that name run `channelkit serve` with these arguments."""
    local = registrations.local_servers(os.environ)
    if server in local and not registrations.is_ours(local[server]):
        raise Misconfigured(
            f"this project has another MCP server named {server}; remove it with `claude mcp remove {server}`"
        )
    wanted = serve_command(serve_arguments)
    # An entry of ours under the other name would run a second server, whose tools have no allow rules. So that is
    # removed.
    other = USUAL_SERVER if server == DOCUMENTED_SERVER else DOCUMENTED_SERVER
    earlier = {name: local[name] for name in (other, server) if registrations.is_ours(local.get(name))}
    # An entry that is right already is left alone, so that it cannot go missing for a session that is starting in
    # another terminal.
    if list(earlier) == [server] and [earlier[server]["command"], *earlier[server]["args"]] == wanted:
        return
    variables = {key: value for entry in earlier.values() for key, value in (entry.get("env") or {}).items()}
    for name in dict.fromkeys((*earlier, server)):
        registrations.run_claude(claude, "mcp", "remove", name, "--scope", "local")
    options = (f"--env={key}={value}" for key, value in variables.items())
    problem = registrations.run_claude(claude, "mcp", "add", server, *options, "--", *wanted)
    if problem:
        raise Misconfigured(f"`claude mcp add` failed: {problem}")


def our_settings(server: str, bridges: Sequence[Bridge], config_file: ConfigFile, folder: str | None) -> dict[str, Any]:
    """Returns the Claude Code settings that channelkit adds for this session.

    The user's rules for `folder` may let an app's tool run unasked. Pass None if its files cannot be trusted.
    """
    settings = {
        "permissions": permissions.rules(server, bridges, config_file, os.environ),
        **hook_settings(server, config_file.hub.prompt_ttl_s),
    }
    settings = dict(merged(settings, _settings_for_apps(server, bridges, config_file, folder)))
    # channelkit's own plugin is turned off, since it would be a second server, with every configured bridge.
    plugins = {name: False for name, enabled in registrations.our_plugins(os.environ).items() if enabled}
    if plugins:
        settings["enabledPlugins"] = plugins
    return settings


def _settings_for_apps(
    server: str, bridges: Sequence[Bridge], config_file: ConfigFile, folder: str | None
) -> dict[str, Any]:
    """Returns the settings that guard the apps' tools, and warns of any app that has a mistake."""
    catalog, findings = apps.examine(config_file, bridges)
    for finding in findings:
        if finding.level == "problem":
            _warn(finding)
    allowed: list[str] = []
    if catalog.tools and folder:
        with contextlib.suppress(Misconfigured):  # Claude Code reports a broken settings file itself.
            allowed = user_rules.read(folder, os.environ)["allow"]
    return {"permissions": catalog.permission_rules(server, allowed), "env": catalog.variables()}


def _warn(finding: Finding) -> None:
    click.secho(inert(redact(f"Warning: {finding.text}.\n  {finding.remedy}\n")), fg="yellow", err=True)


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


def merged(theirs: Any, ours: Any) -> Any:
    """Merges two settings values. Objects are merged by key, lists are joined, and otherwise ours wins."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: merged(theirs.get(key), value) for key, value in ours.items()}
    return theirs + ours if isinstance(theirs, list) and isinstance(ours, list) else ours
