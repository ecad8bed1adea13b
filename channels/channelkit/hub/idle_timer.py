"""Decides when a hub that a session started should leave, which is `hub.linger_s` after its last caller has gone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from channelkit.clock import Clock, Signal, iso, moment, span
from channelkit.config.config_file import ConfigFile

# However short `hub.linger_s` is, whoever started the hub is given this long to connect.
FIRST_CONNECTION_S = 5
KEEP_RUNNING = "`channelkit service install` keeps it running"


class IdleTimer:
    """Counts the callers and workers that are using the hub, and times how long it has had none."""

    def __init__(self, clock: Clock, config_file: ConfigFile) -> None:
        self._clock = clock
        self._config_file = config_file
        self._caller_left = Signal(clock)
        self._began = clock.steady()
        self._idle_since: float | None = None
        self._holders = 0
        self._lingers = False

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps the hub running for as long as the `with` block lasts."""
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            self._idle_since = self._clock.steady()
            self._caller_left.fire()

    async def wait_for_end(self) -> None:
        """Waits until the hub has been unused for long enough."""
        self._lingers = True
        while not self.is_over:
            await self._caller_left.wait(3600 if self._holders else min(self._end() - self._clock.steady(), 10))

    @property
    def is_over(self) -> bool:
        return not self._holders and self._end() <= self._clock.steady()

    def described(self, *, has_sessions: bool) -> dict[str, Any]:
        """Says when the hub will leave, for `status`."""
        if not self._lingers:
            return {"leaves_at": None, "leaves": ""}
        end = None if has_sessions else self._clock.wall(self._end())
        when = f"on {moment(end)}" if end else f"{span(self._config_file.hub.linger_s)} after the last session ends"
        return {
            "leaves_at": end and iso(end),
            "leaves": f"The hub will stop {when}, and alerts will then be refused; {KEEP_RUNNING}.",
        }

    def _end(self) -> float:
        """Returns when the hub will leave, if nobody else comes and everyone who is here goes now."""
        linger_s = self._config_file.hub.linger_s
        if self._holders:
            return self._clock.steady() + linger_s
        if self._idle_since is None:
            return self._began + max(linger_s, FIRST_CONNECTION_S)
        return self._idle_since + linger_s
