"""The program that a connector runs to start a hub: `python -m channelkit.hub.launch STATE_FOLDER`.

Connectors outlive an upgrade, and start this module by its name. So that name must never change.
"""

import gc
import os
import sys

from channelkit.api.errors import ChannelError
from channelkit.ipc.lock import claim


def main(home: str) -> None:
    # The lock and the socket come first, before any slow import, so that the connector can connect at once.
    held = claim(home)
    if not held:
        return
    os.chdir(home)  # The hub must not stay in a project's folder, which may be deleted or unmounted while it runs.
    gc.disable()  # This makes the imports faster. `run_hub` turns the collector on again.
    from channelkit.hub.process import run_hub

    try:
        if run_hub(home, held, resident=False) == "recovering":
            os.execv(sys.executable, sys.orig_argv)
    except ChannelError as error:
        sys.exit(str(error))
    os._exit(0)  # A thread that a bridge has left running must not keep the process alive.


if __name__ == "__main__":
    main(sys.argv[1])
