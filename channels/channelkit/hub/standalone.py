"""`channelkit.run`, which lets a program serve its own bridges and apps as an MCP server, with no separate hub.

The process runs the ordinary connector in a thread, and the ordinary hub in its main thread. They have a state folder
of their own, but share config.toml with the real hub.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from channelkit.api.app import App
from channelkit.api.bridge import Bridge
from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.claude.permissions import GUARDED_VARIABLE, UNASKED_VARIABLE
from channelkit.config.config_file import ConfigFile
from channelkit.config.registry import LOCAL, check_name, default_name
from channelkit.hub.hub import Hub
from channelkit.hub.process import run_hub
from channelkit.ipc.connector import Connector, claim_stdio, parse_serve_arguments
from channelkit.ipc.locations import STANDALONE, home_folder, private_folder
from channelkit.ipc.lock import claim
from channelkit.ipc.socket import HubStarter

# Claude Code kills a server about 0.5 s after it asks it to leave.
LEAVE_S = 0.15


class _InProcess(HubStarter):
    """Takes the place of `HubStarter`. It asks the main thread to run the hub, and starts no process."""

    def __init__(self, home: str) -> None:
        super().__init__(home)
        self.wanted = threading.Event()

    def start(self) -> None:
        self.wanted.set()


def run(bridge: Bridge | App, *more: Bridge | App) -> None:
    """Serves bridges and apps as one stdio server until Claude Code leaves, and then exits.

    The first one names the state folder, and `serve`'s options are taken from `sys.argv`. If a second session runs the
    same program, it shares the first one's hub, and takes that over when the first ends.
    """
    try:
        own = _bridges_by_name([bridge, *more])
    except ChannelError as error:
        sys.exit(str(error))
    apps = [each for each in (bridge, *more) if isinstance(each, App)]
    home = home_folder(os.environ)
    state = private_folder(Path(private_folder(home), STANDALONE, bridge.name))
    # A project's settings give these to every server, but they describe only the rules for `channelkit serve`.
    for variable in (GUARDED_VARIABLE, UNASKED_VARIABLE):
        os.environ.pop(variable, None)
    starter = _InProcess(state)
    hello = (parse_serve_arguments(sys.argv[1:]) or {}) | {"bridges": list(own) or [LOCAL], "replace_older": False}
    stdin, stdout = claim_stdio()
    sys.stdout = sys.stderr

    def leave_with_the_client() -> None:
        Connector(state, hello, starter, stdout).run(stdin)
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait(LEAVE_S)
        os._exit(0)

    def prepare(hub: Hub) -> None:
        hub.apps.add(*apps)

        def leave() -> None:
            hub.leave("ending")
            threading.Timer(2 * LEAVE_S, os._exit, [0]).start()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, leave)

    _exit_on_signals()
    threading.Thread(target=leave_with_the_client, daemon=True).start()
    while starter.wanted.wait():
        starter.wanted.clear()
        held = claim(state, guest=True)
        if held:
            try:
                why = run_hub(
                    state,
                    held,
                    resident=False,
                    config_file=ConfigFile(Path(home)),
                    own_bridges=own,
                    started=prepare,
                )
            except ChannelError as error:
                sys.exit(str(error))
            if why == "ending":
                os._exit(0)
            if why == "recovering":
                starter.wanted.set()
            else:
                starter.wanted.clear()
            _exit_on_signals()


def _bridges_by_name(given: Sequence[object]) -> dict[str, Bridge]:
    """Names the bridges among `run`'s arguments. Raises `Misconfigured` for anything but a bridge or an app."""
    bridges: dict[str, Bridge] = {}
    for each in given:
        if isinstance(each, App):
            continue
        if not isinstance(each, Bridge):
            raise Misconfigured(f"channelkit.run takes instances of Bridge and App, and not {each!r}")
        each.name = check_name(default_name(each))
        if each.name in bridges:
            raise Misconfigured(f"two bridges are named {each.name}; give one another `name`")
        bridges[each.name] = each
    return bridges


def _exit_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
