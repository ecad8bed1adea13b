"""Makes this process the hub: logs, signals and the event loop."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import structlog

from channelkit.api.bridge import Bridge
from channelkit.clock import Clock
from channelkit.config.config_file import ConfigFile
from channelkit.hub import logs
from channelkit.hub.hub import Farewell, Hub
from channelkit.hub.watchdog import Watchdog
from channelkit.ipc.lock import Claim
from channelkit.store import schema
from channelkit.store.commits import Damaged

log = structlog.get_logger()


def run_hub(
    state: str,
    held: Claim,
    *,
    resident: bool,
    config_file: ConfigFile | None = None,
    own_bridges: Mapping[str, Bridge] | None = None,
    started: Callable[[Hub], None] = lambda hub: None,
) -> Farewell:
    """A `resident` hub runs every configured bridge, never lingers out, logs to stderr as well, and ends if it hangs.

    After `recovering`, the caller starts it again.
    """
    config = config_file or ConfigFile(Path(state))
    watchdog = Watchdog(os.environ)
    if resident:
        watchdog.start()

    async def serve() -> Farewell:
        hub = Hub(Path(state), config, dict(os.environ), Clock(), resident=resident, own_bridges=own_bridges)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, hub.leave, "ending")
        started(hub)
        return await hub.serve(held, lingers=not resident and not own_bridges, at_each_beat=watchdog.note_alive)

    farewell: Farewell = "ending"
    try:
        logs.configure(Path(state, "logs"), config.or_defaults().hub.log_level, to_stderr=resident)
        # Modules live for ever, so the collector need never look at them.
        gc.freeze()
        gc.enable()
        # While a thread parses a large body, the loop waits this long after each query or system call.
        sys.setswitchinterval(0.001)
        farewell = asyncio.run(serve())
    except Damaged:
        from channelkit.store.salvage import salvage

        watchdog.stop_expecting()
        log.error("database salvaged", outcome=salvage(Path(state, schema.FILE_NAME)))
        farewell = "recovering"
    finally:
        held.release(successor_expected=farewell not in ("ending", "stopped"))
    return farewell
