import os

import click

from channelkit.api.errors import Rejected
from channelkit.cli.remote import Remote
from channelkit.cli.terminal import say


@click.command()
@click.option("--session", default="", metavar="NAME", help="By default, the one in this folder, or the only one.")
@click.option("--to", default="", metavar="BRIDGE:CHAT", help="An approver's private chat. By default, the only one.")
def command(session: str, to: str) -> None:
    """Send a session's terminal turns to your chat."""
    if not (remote := Remote.if_running()):
        raise Rejected("no session is connected; run `channelkit start`")
    with remote:
        away = remote.ask("away", session=session, folder=os.getcwd(), to=to)
    if not away["to"]:
        raise Rejected("away mode was turned off again meanwhile")
    if not away["on"]:
        raise Rejected(
            f"the channel of the session {away['session']} seems to be off: it showed no sign of a test event. "
            f"Nothing goes to {away['to']} until it does. `channelkit doctor` says why"
        )
    say(f"Away mode is on: the turns of {away['session']} go to {away['to']} until `channelkit back`.")
    if not away["hooks"]:
        say("Warning: no hook has fired there yet, and without hooks nothing is sent. `channelkit start` sets them.")
