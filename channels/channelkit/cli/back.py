import click

from channelkit.cli.remote import Remote
from channelkit.cli.terminal import say


@click.command()
@click.option("--session", default="", metavar="NAME", help="By default, every session.")
def command(session: str) -> None:
    """Turn away mode off."""
    with Remote.started() as remote:
        names = remote.ask("back", session=session)["sessions"]
    say(f"Away mode is off for {', '.join(names)}." if names else "Away mode was off already.")
