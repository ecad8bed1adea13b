"""The `channelkit` command. Each subcommand's module is imported only when it is used, so that the others cost no time.

A command's docstring is its `--help` text. Other packages can add a command through the entry point group
`channelkit.commands`.
"""

import pkgutil
from importlib.metadata import entry_points
from typing import Any

import click

from channelkit import __version__
from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain

_BUILT_IN = {
    "start": "start:command",
    "demo": "demo:command",
    "setup": "setup:command",
    "status": "status:command",
    "doctor": "doctor:command",
    "send": "script_commands:send",
    "ask": "script_commands:ask",
    "incidents": "incidents:incidents",
    "summary": "incidents:summary",
    "tasks": "tasks:command",
    "resume": "resume:command",
    "events": "events:command",
    "audit": "audit:command",
    "away": "away:away",
    "back": "away:back",
    "open": "open:command",
    "access": "access:command",
    "serve": "serve:command",
    "hub": "hub:run",
    "stop": "hub:stop",
    "salvage": "salvage:command",
    "hooks": "hooks:command",
    "service": "service:command",
    "uninstall": "uninstall:command",
}
"""Where each command is in this package, in the order of `--help`."""
_ADDED = "channelkit.commands"


class _LazyCommandGroup(click.Group):
    """A click group that loads its commands on demand, and prints our errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_BUILT_IN, *sorted(entry_points(group=_ADDED).names - set(_BUILT_IN))]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _BUILT_IN:
            found = pkgutil.resolve_name(f"channelkit.cli.{_BUILT_IN[cmd_name]}")
        else:
            found = next((point.load() for point in entry_points(group=_ADDED, name=cmd_name)), None)
        return found if isinstance(found, click.Command) else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click then exits quietly, as `| head` expects.
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else explain(error)
            raise click.ClickException(cause) from None
        except ChannelError as error:
            raise click.ClickException(explain(error)) from None


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def cli() -> None:
    """Push alerts and chat into a Claude Code session, and approve its tool calls from elsewhere."""
