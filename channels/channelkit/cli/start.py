import hashlib
import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from channelkit.api.bridge import Bridge
from channelkit.api.errors import Misconfigured
from channelkit.claude import permissions
from channelkit.claude.client import DEVELOPMENT_FLAG, why_channel_is_off
from channelkit.claude.hook_settings import hook_settings
from channelkit.cli import local_state, registrations, welcome
from channelkit.cli.terminal import inert
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import read_text, replace_text
from channelkit.ipc.locations import run_folder

# The name in Claude Code's own documentation, for the channel that it describes there.
DOCUMENTED_SERVER = "webhook"
USUAL_SERVER = "channelkit"


class _SplitsAtDashes(click.Command):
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
    if not (claude := shutil.which("claude")):
        from channelkit.cli import demo

        for name in names:
            registry.create(name, config_file)
        click.echo("Claude Code is not installed: there is no `claude` on PATH. Running `channelkit demo` instead.")
        click.echo(f"To try the bridges that you named, run `channelkit demo {' '.join(names)}`.\n" if names else "")
        ctx.invoke(demo.command)
        return
    bridges = local_state.ready_bridges(config_file, chosen)
    server = DOCUMENTED_SERVER if chosen == [DOCUMENTED_SERVER] else USUAL_SERVER
    arguments, theirs = _take_settings(ctx.meta["claude"])
    settings = _settings_argument(theirs, _settings(server, bridges, config_file))
    _register(claude, server, [*chosen, "--server", server, *(["--name", session] if session else [])])
    # The flag takes a list, so an option must follow it, or it would swallow the user's prompt.
    arguments = [DEVELOPMENT_FLAG, f"server:{server}", "--settings", settings, *arguments]
    if off_because := why_channel_is_off(arguments, server, {}):
        # The output is a script's to read, so the welcome and its tokens stay out of it.
        click.echo(inert(f"{off_because}. Events wait, and Claude can read them with its inbox tool."), err=True)
    else:
        welcome.show(bridges)
    sys.stdout.flush()
    os.execv(claude, [claude, *arguments])


def _register(claude: str, server: str, serve_arguments: list[str]) -> None:
    local = registrations.local_servers(os.environ)
    if server in local and not registrations.is_ours(local[server]):
        raise Misconfigured(
            f"this project has another MCP server named {server}; remove it with `claude mcp remove {server}`"
        )
    script = Path(sys.executable).with_name("channelkit")
    program = [str(script)] if script.exists() else [sys.executable, "-P", "-m", "channelkit"]
    wanted = [*program, "serve", *serve_arguments]
    # Our entry under the other name would run a second server, whose tools have no allow rules.
    other = USUAL_SERVER if server == DOCUMENTED_SERVER else DOCUMENTED_SERVER
    earlier = {name: local[name] for name in (other, server) if registrations.is_ours(local.get(name))}
    # Left alone, it cannot go missing for a session that is starting in another terminal.
    if list(earlier) == [server] and [earlier[server]["command"], *earlier[server]["args"]] == wanted:
        return
    variables = {key: value for entry in earlier.values() for key, value in (entry.get("env") or {}).items()}
    for name in dict.fromkeys((*earlier, server)):
        registrations.run_claude(claude, "mcp", "remove", name, "--scope", "local")
    options = (f"--env={key}={value}" for key, value in variables.items())
    if problem := registrations.run_claude(claude, "mcp", "add", server, *options, "--", *wanted):
        raise Misconfigured(f"`claude mcp add` failed: {problem}")


def _settings(server: str, bridges: Sequence[Bridge], config_file: ConfigFile) -> dict[str, Any]:
    settings = {
        "permissions": permissions.rules(server, bridges, config_file, os.environ),
        **hook_settings(server, config_file.hub.prompt_ttl_s),
    }
    # The plugin would be a second server too, with every configured bridge.
    plugins = {name: False for name, enabled in registrations.our_plugins(os.environ).items() if enabled}
    return settings | ({"enabledPlugins": plugins} if plugins else {})


def _take_settings(arguments: list[str]) -> tuple[list[str], str]:
    """Claude Code reads only the last `--settings`, so the user's own is taken out, to be merged with ours."""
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
    in_file = bool(theirs) and not theirs.lstrip().startswith("{")
    if (text := read_text(Path(theirs)) if in_file else theirs) is None:
        raise Misconfigured(f"--settings: there is no file {theirs}")
    try:
        if not isinstance(settings := json.loads(text), dict):
            raise ValueError("this is not an object")
    except (ValueError, RecursionError) as error:
        raise Misconfigured(f"--settings takes a JSON object, or the path of a file that holds one: {error}") from None
    merged = json.dumps(_merged(settings, ours))
    if not in_file:
        return merged
    # The file may hold keys, and every user of the machine can read a command line.
    source = hashlib.sha256(json.dumps([os.path.abspath(theirs), ours]).encode()).hexdigest()[:16]
    copy = Path(run_folder(str(local_state.home())), f"settings-{source}.json")
    replace_text(copy, merged)
    return str(copy)


def _merged(theirs: Any, ours: Any) -> Any:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: _merged(theirs.get(key), value) for key, value in ours.items()}
    return theirs + ours if isinstance(theirs, list) and isinstance(ours, list) else ours
