import click

from channelkit.cli.remote import end_hub


@click.command()
def command() -> None:
    """Stop the hub. Stored events are kept, and open sessions rejoin the next one."""
    click.echo(end_hub("stop"))
