"""Makes sure that a hub which runs as a service is replaced if it hangs, even when no session is open to notice.

Under systemd, the hub reports that it is alive, and systemd kills it when the reports stop. launchd and most other
supervisors have no such watchdog. So the hub also ends itself, with a failure that makes them start it again.
"""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Mapping

SILENCE_S = 60
"""A hub whose event loop has done nothing for this long counts as hung."""
CHECKS_PER_SILENCE = 6


class Watchdog:
    """A thread that ends the process if `note_alive` stops being called."""

    def __init__(self, env: Mapping[str, str]) -> None:
        # sd_watchdog_enabled(3) describes these variables.
        is_for_us = env.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        given_us = env.get("WATCHDOG_USEC", "") if is_for_us else ""
        self._silence_s = int(given_us) / 1e6 if given_us.isdecimal() and int(given_us) else SILENCE_S
        self._address = env.get("NOTIFY_SOCKET", "") if given_us else ""
        self._missed_checks: int | None = None
        """This is None while the hub is starting or repairing its database, which may take any time."""

    def start(self) -> None:
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def note_alive(self) -> None:
        """The event loop calls this at each heartbeat."""
        self._missed_checks = 0

    def stop_expecting(self) -> None:
        self._missed_checks = None

    def _watch(self) -> None:
        # Checks are counted, and not seconds, since time in which the machine slept says nothing about the hub.
        while True:
            self._tell_systemd()
            time.sleep(self._silence_s / CHECKS_PER_SILENCE)
            if self._missed_checks is not None:
                self._missed_checks += 1
                if self._missed_checks > CHECKS_PER_SILENCE:
                    self._end_process()

    def _tell_systemd(self) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier:
                notifier.sendto(b"WATCHDOG=1", socket.MSG_DONTWAIT, address)

    def _end_process(self) -> None:
        """Exits at once. Whatever the hub has accepted is on disk. The log is not used, since it may be what hangs."""
        with contextlib.suppress(OSError):
            os.set_blocking(2, False)
            os.write(2, b"channelkit: the hub has hung, and is ending so that it can be started again\n")
        os._exit(1)
