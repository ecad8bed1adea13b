"""`channelkit away` and `channelkit back`, which turn away mode on and off.

In away mode, the turns that are typed at a session's terminal are also sent to an approver's private chat.
"""

import os

import click

from channelkit.api.errors import Rejected
from channelkit.cli.hub_client import HubClient
from channelkit.cli.terminal import say


@click.command()
@click.option("--session", default="", metavar="NAME", help="By default, the one in this folder, or the only one.")
@click.option("--to", default="", metavar="BRIDGE:CHAT", help="An approver's private chat. By default, the only one.")
def away(session: str, to: str) -> None:
    """Send a session's terminal turns to your chat."""
    client = HubClient.if_running()
    if not client:
        raise Rejected("no session is connected; run `channelkit start`")
    with client:
        result = client.ask("away", session=session, folder=os.getcwd(), to=to)
    if not result["to"]:
        raise Rejected("away mode was turned off again meanwhile")
    if not result["on"]:
        raise Rejected(
            f"the channel of the session {result['session']} seems to be off: it showed no sign of a test event. "
            f"Nothing goes to {result['to']} until it does. Run `channelkit doctor` to find out why"
        )
    say(f"Away mode is on: the turns of {result['session']} go to {result['to']} until `channelkit back`.")
    if not result["hooks"]:
        say("Warning: no hook has fired there yet, and nothing is sent without hooks. `channelkit setup` adds them.")


@click.command()
@click.option("--session", default="", metavar="NAME", help="By default, every session.")
def back(session: str) -> None:
    """Turn away mode off."""
    with HubClient.started() as client:
        names = client.ask("back", session=session)["sessions"]
    say(f"Away mode is off for {', '.join(names)}." if names else "Away mode was off already.")
