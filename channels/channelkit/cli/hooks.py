"""`channelkit hooks`, which prints the hook settings for a user who keeps their Claude Code settings by hand."""

import click

from channelkit.claude.hook_settings import hook_settings
from channelkit.cli import local_state
from channelkit.cli.terminal import print_json
from channelkit.config.config_file import ConfigFile


@click.command()
@click.option(
    "--server", default="channelkit", show_default=True, metavar="NAME", help="The server's name in Claude Code."
)
def command(server: str) -> None:
    """Print the Claude Code settings that hold channelkit's hooks."""
    print_json(hook_settings(server, ConfigFile(local_state.home()).current().hub.prompt_ttl_s))
