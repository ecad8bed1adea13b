"""`channelkit salvage`, which rebuilds a damaged database. A hub does the same by itself when it meets damage."""

import click

from channelkit.cli import local_state
from channelkit.cli.hub_client import take_over
from channelkit.store import schema
from channelkit.store.commits import DatabaseDamaged
from channelkit.store.salvage import salvage


@click.command()
def command() -> None:
    """Copy what can be read of a damaged database into a new one. The old file is kept, and sessions carry on."""
    try:
        schema.check_pages(local_state.database())
        click.echo("There is no damage in the database.")
    except DatabaseDamaged:
        held = take_over()
        try:
            outcome = salvage(local_state.database())
        finally:
            held.release()
        click.echo(outcome[0].upper() + outcome[1:].replace("\n", ".\n", 1))
