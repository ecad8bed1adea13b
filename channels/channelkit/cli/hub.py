import os
import sys

import click

from channelkit.cli import local_state
from channelkit.cli.remote import hub_exists, take_over
from channelkit.ipc.lock import claim


@click.command()
@click.option("--takeover", is_flag=True, help="Replace a hub that is already running. Its sessions carry on.")
def command(takeover: bool) -> None:
    """Run the hub in the foreground, with every configured bridge."""
    from channelkit.hub.process import run_hub

    config_file, home = local_state.checked_config(), str(local_state.home())
    held = None
    if takeover:
        held = take_over()
    elif not hub_exists(home):
        held = claim(home)
    if not held:
        raise click.ClickException(f"a hub is already running for {home}; use --takeover, or `channelkit stop` first")
    if run_hub(home, held, resident=True, config_file=config_file) in ("outdated", "recovering"):
        os.execv(sys.executable, [sys.executable, "-P", "-m", "channelkit", "hub", "--takeover"])
