import click

from channelkit.cli.remote import stop_hub


@click.command()
def command() -> None:
    """Stop the hub. Stored events are kept, and open sessions rejoin the next one."""
    click.echo(stop_hub())
