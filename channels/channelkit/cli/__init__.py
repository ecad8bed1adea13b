"""The `channelkit` command. Each subcommand is a module, imported when it is used."""

import pkgutil
from importlib.metadata import entry_points
from typing import Any

import click

from channelkit import __version__
from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain

_BUILT_IN = (
    *("start", "demo", "setup", "status", "doctor", "send", "ask", "events", "audit", "away", "back", "open"),
    *("access", "serve", "hub", "stop", "salvage", "hooks", "service", "uninstall"),
)
_ADDED = "channelkit.commands"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_BUILT_IN, *sorted(entry_points(group=_ADDED).names - set(_BUILT_IN))]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _BUILT_IN:
            found = pkgutil.resolve_name(f"channelkit.cli.{cmd_name}:command")
        else:
            found = next((point.load() for point in entry_points(group=_ADDED, name=cmd_name)), None)
        return found if isinstance(found, click.Command) else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click leaves quietly, as `| head` expects.
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else explain(error)
            raise click.ClickException(cause) from None
        except ChannelError as error:
            raise click.ClickException(explain(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def cli() -> None:
    """Push alerts and chat into a Claude Code session, and approve its tool calls from elsewhere."""
