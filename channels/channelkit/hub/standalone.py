"""`channelkit.run`, which lets a program serve its own bridge as an MCP server, with no separate hub.

The process runs the ordinary connector in a thread, and the ordinary hub in its main thread. They have a state folder
of their own, but share config.toml with the real hub.
"""

import asyncio
import os
import signal
import sys
import threading
from pathlib import Path

from channelkit.api.bridge import Bridge
from channelkit.api.errors import ChannelError
from channelkit.config.config_file import ConfigFile
from channelkit.config.registry import check_name, default_name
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


def run(bridge: Bridge) -> None:
    """Serves one bridge on stdio until Claude Code leaves, and then exits. It takes `serve`'s options from `sys.argv`.

    If a second session runs the same program, it shares the first one's bridge, and takes the bridge over when the
    first ends.
    """
    try:
        bridge.name = check_name(default_name(bridge))
    except ChannelError as error:
        sys.exit(str(error))
    home = home_folder(os.environ)
    state = private_folder(Path(private_folder(home), STANDALONE, bridge.name))
    starter = _InProcess(state)
    hello = (parse_serve_arguments(sys.argv[1:]) or {}) | {"bridges": [bridge.name], "replace_older": False}
    stdin, stdout = claim_stdio()
    sys.stdout = sys.stderr

    def leave_with_the_client() -> None:
        Connector(state, hello, starter, stdout).run(stdin)
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait(LEAVE_S)
        os._exit(0)

    def exit_soon_after(hub: Hub) -> None:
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
                own = {bridge.name: bridge}
                why = run_hub(
                    state,
                    held,
                    resident=False,
                    config_file=ConfigFile(Path(home)),
                    own_bridges=own,
                    started=exit_soon_after,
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


def _exit_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
