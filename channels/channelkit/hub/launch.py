"""`python -m channelkit.hub.launch HOME`: the detached hub that a connector starts."""

import gc
import os
import sys

from channelkit.api.errors import ChannelError
from channelkit.ipc.lock import claim


def main(home: str) -> None:
    if not (held := claim(home)):
        return
    os.chdir(home)  # A project's folder may be deleted or unmounted while the hub lives.
    gc.disable()
    from channelkit.hub.process import run_hub

    try:
        if run_hub(home, held, resident=False) == "recovering":
            os.execv(sys.executable, sys.orig_argv)
    except ChannelError as error:
        sys.exit(str(error))
    os._exit(0)  # A bridge's stray thread must not keep a hub that has let go of everything.


if __name__ == "__main__":
    main(sys.argv[1])
