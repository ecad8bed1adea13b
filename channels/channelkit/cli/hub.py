"""`channelkit hub` and `channelkit stop`, which run the hub in the foreground and stop it.

Most users never need them, since a session starts a hub by itself. The service runs `channelkit hub --takeover`.
"""

import os
import sys

import click

from channelkit.cli import local_state
from channelkit.cli.hub_client import hub_exists, stop_hub, take_over
from channelkit.ipc.lock import claim


@click.command()
@click.option("--takeover", is_flag=True, help="Replace a hub that is already running. Its sessions carry on.")
def run(takeover: bool) -> None:
    """Run the hub in the foreground, with every configured bridge."""
    from channelkit.hub.process import run_hub

    config_file = local_state.checked_config()
    home = str(local_state.home())
    held = None
    if takeover:
        held = take_over()
    elif not hub_exists(home):
        held = claim(home)
    if not held:
        raise click.ClickException(f"a hub is already running for {home}; use --takeover, or `channelkit stop` first")
    # After an upgrade or a repair, the process starts itself again, with whichever version is now installed.
    if run_hub(home, held, resident=True, config_file=config_file) in ("outdated", "recovering"):
        os.execv(sys.executable, [sys.executable, "-P", "-m", "channelkit", "hub", "--takeover"])
    sys.stdout.flush()
    os._exit(0)  # A thread that a bridge or an app has left running must not keep the process alive.


@click.command()
def stop() -> None:
    """Stop the hub. Stored events are kept, and open sessions rejoin the next one."""
    click.echo(stop_hub())
