"""Runs a hub in this process: it sets up the log, the signal handlers and the event loop, and repairs a damaged
database.
"""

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
from channelkit.hub.hub import ExitReason, Hub
from channelkit.hub.watchdog import Watchdog
from channelkit.ipc.lock import HubLock
from channelkit.store import schema
from channelkit.store.commits import DatabaseDamaged

log = structlog.get_logger()


def run_hub(
    state: str,
    held: HubLock,
    *,
    resident: bool,
    config_file: ConfigFile | None = None,
    own_bridges: Mapping[str, Bridge] | None = None,
    started: Callable[[Hub], None] = lambda hub: None,
) -> ExitReason:
    """Runs a hub until it leaves, and returns why. If that is `recovering`, the caller should start it again.

    A `resident` hub is one that runs as a service. It starts every configured bridge, never leaves for being idle, logs
    to stderr as well, and ends its own process if it hangs.
    """
    config = config_file or ConfigFile(Path(state))
    watchdog = Watchdog(os.environ)
    if resident:
        watchdog.start()

    async def serve() -> ExitReason:
        hub = Hub(Path(state), config, dict(os.environ), Clock(), resident=resident, own_bridges=own_bridges)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, hub.leave, "ending")
        started(hub)
        return await hub.serve(held, lingers=not resident and own_bridges is None, at_each_beat=watchdog.note_alive)

    exit_reason: ExitReason = "ending"
    try:
        logs.configure(Path(state, "logs"), config.or_defaults().hub.log_level, to_stderr=resident)
        # The modules that have been imported live for ever, so the garbage collector need never look at them.
        gc.freeze()
        gc.enable()
        # While a thread parses a large body, the event loop waits this long to get the interpreter back after each
        # system call.
        sys.setswitchinterval(0.001)
        exit_reason = asyncio.run(serve())
    except DatabaseDamaged:
        from channelkit.store.salvage import salvage

        watchdog.stop_expecting()
        log.error("database salvaged", outcome=salvage(Path(state, schema.FILE_NAME)))
        exit_reason = "recovering"
    finally:
        held.release(successor_expected=exit_reason not in ("ending", "stopped"))
    return exit_reason
