"""`channelkit open`, which prints how to reach each bridge, and opens the chat page in a browser."""

import webbrowser

import click

from channelkit.api.bridge import HasPage
from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain
from channelkit.cli import local_state, status
from channelkit.cli.terminal import say


@click.command()
@click.option("--no-browser", is_flag=True, help="Only print.")
def command(no_browser: bool) -> None:
    """Open the chat page, and print new links and the curl lines."""
    config_file = local_state.checked_config()
    now = status.current()
    running = {each["name"]: each["state"] in ("running", "degraded") for each in now["bridges"]}
    pages = []
    for name in config_file.current().chosen([*config_file.current().configured(), *running]):
        try:
            [bridge] = local_state.ready_bridges(config_file, [name])
        except ChannelError as error:
            say(f"{name}: {explain(error)}\n")
            continue
        welcome = bridge.welcome()
        if welcome:
            say(welcome)
            if not running.get(name):
                say(f"{name} is not running just now. Run `channelkit start`, or `channelkit doctor` to find out why.")
            say("")
        # If the bridge is not running, another program may have its port, and would be given the link.
        if isinstance(bridge, HasPage) and running.get(name):
            pages.append(bridge.page())
    if pages and not no_browser and not webbrowser.open(pages[0]):
        say("No browser was found here, so open the link yourself.")
