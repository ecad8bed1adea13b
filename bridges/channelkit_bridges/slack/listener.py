"""Receives from Slack for as long as the bridge runs.

`SlackListener` keeps one Socket Mode connection open, and queues the envelopes in which Slack delivers events. It
acknowledges an envelope only after the core has stored what it holds. Whenever messages may have been missed, it has
`SlackCatchUp` read them from history.
"""

import asyncio
import contextlib
import logging
from collections.abc import Iterator

from channelkit import ChannelError, Core, Reconnection, Retry, Unavailable
from channelkit_bridges.slack.app import Json
from channelkit_bridges.slack.catch_up import SlackCatchUp
from channelkit_bridges.slack.event_handler import SlackEventHandler
from channelkit_bridges.slack.socket_mode import RECHECK_S, SlackSocket
from channelkit_bridges.slack.workspace import SlackWorkspace

log = logging.getLogger(__name__)

# Each queue holds this many envelopes. Any more are dropped unacknowledged, and their messages are read from history.
MOST_WAITING = 10_000
CATCH_UP_AGAIN_S = 10
OTHER_PROGRAM = (
    "another program is connected to this Slack app and takes some of its messages; stop it, or give it its own app"
)

_EnvelopeQueue = asyncio.Queue[tuple[SlackSocket, Json] | None]
"""Holds envelopes with the socket to acknowledge them on. None only wakes the task that reads the queue."""


@contextlib.contextmanager
def _skipping_malformed() -> Iterator[None]:
    """Logs and suppresses the errors that a payload of an unknown shape causes.

    Such a payload would fail again on every retry, and hold up the others.
    """
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        log.warning("a Slack payload could not be read", exc_info=True)


class SlackListener:
    """Receives one Slack app's events. The bridge calls `connect`, `run` and `close` in turn."""

    def __init__(self, workspace: SlackWorkspace, core: Core) -> None:
        self._workspace = workspace
        self._core = core
        self._handler = SlackEventHandler(workspace, core)
        self._catch_up = SlackCatchUp(workspace, core, self._handle_missed)
        # Button presses have their own queue, so that an approval never waits while history is being read.
        self._events: _EnvelopeQueue = asyncio.Queue(MOST_WAITING)
        self._presses: _EnvelopeQueue = asyncio.Queue(MOST_WAITING)
        self._socket: SlackSocket | None = None
        self._catch_up_at = 0.0
        """The earliest time at which history may be read, on the hub's monotonic clock."""

    async def connect(self) -> None:
        """Opens the first socket, and reports in `channelkit status` if another program has one too."""
        await self._catch_up.save()
        connections = await self._open()
        self._core.report(OTHER_PROGRAM if connections > 1 else None, topic="rival")

    async def run(self) -> None:
        """Handles events until cancelled, or until one of the listener's tasks fails. It then raises that failure."""
        jobs = (self._stay_connected, self._handle_events, self._handle_presses, self._watch_tokens)
        tasks = [asyncio.create_task(job()) for job in jobs]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def close(self) -> None:
        socket = self._socket
        self._socket = None
        if socket:
            await socket.hang_up()

    async def _open(self) -> int:
        """Opens a new socket, and has history read once it is open. Returns how many connections the app now has."""
        url = await self._workspace.api.socket_url()
        self._socket = SlackSocket(self._workspace.api, url, self._enqueue)
        # The gap is recorded before any envelope arrives, or a new message could mark the missed ones as handled.
        self._catch_up.open_gap()
        self._catch_up_at = float("inf")
        connections = await self._socket.open()
        # It is recorded again, because a reading of history that began before this moment cannot cover all of it.
        self._catch_up.open_gap()
        self._catch_up_at = 0
        with contextlib.suppress(asyncio.QueueFull):
            self._events.put_nowait(None)  # This wakes `_handle_events`, which reads the history.
        return connections

    async def _stay_connected(self) -> None:
        """Opens a new socket whenever the last one is lost, which is routine: Slack replaces each after a few hours.

        If a new one cannot be opened, the error is raised and the hub restarts the bridge.
        """
        reconnection = Reconnection(self._core.monotonic, self._core.sleep)
        while self._socket:
            reconnection.connected()
            await self._socket.wait_until_lost()
            await self.close()
            await reconnection.pause()
            # Slack may still count the socket that was lost, so a higher count does not prove that another program is
            # connected.
            if await self._open() == 1:
                self._core.report(None, topic="rival")

    async def _watch_tokens(self) -> None:
        """Waits until Slack refuses a token in any request, and raises that error, which stops the bridge."""
        raise await asyncio.shield(self._workspace.api.token_refused)

    def _enqueue(self, socket: SlackSocket, envelope: Json) -> None:
        queue = self._presses if envelope.get("type") == "interactive" else self._events
        try:
            queue.put_nowait((socket, envelope))
        except asyncio.QueueFull:
            self._catch_up.open_gap()

    async def _handle_events(self) -> None:
        """Handles queued events in order. Before each one, it reads any missed messages from history if that is due."""
        while True:
            if self._catch_up.is_behind and self._core.monotonic() >= self._catch_up_at:
                await self._try_catching_up()
            self._report_unreadable()
            try:
                async with asyncio.timeout(RECHECK_S if self._catch_up.is_behind else None):
                    queued = await self._events.get()
            except TimeoutError:
                continue
            if queued:
                await self._handle_event(*queued)

    async def _handle_event(self, socket: SlackSocket, envelope: Json) -> None:
        """Handles and acknowledges one event. After a temporary failure, the message is left to be read from
        history.
        """
        event = envelope["payload"].get("event")
        try:
            with _skipping_malformed():
                await self._handler.on_event(event)
                match event:
                    case {"type": "message" | "app_mention", "channel": str(channel), "ts": str(ts)}:
                        await self._catch_up.record_live_message(channel, ts)
        except (Retry, Unavailable) as error:
            self._catch_up.open_gap()
            self._postpone_catch_up(error)
        else:
            await socket.acknowledge(envelope)

    async def _handle_missed(self, channel: str, raw: Json) -> None:
        with _skipping_malformed():
            await self._handler.on_message(channel, raw)

    async def _try_catching_up(self) -> None:
        try:
            await self._catch_up.run()
            self._core.report(None, topic="delay")
        except ChannelError as error:
            self._postpone_catch_up(error)

    def _postpone_catch_up(self, error: ChannelError) -> None:
        """Reports that messages are delayed, and puts off reading history, for as long as Slack asked if it did."""
        asked_s = error.after_s if isinstance(error, Retry) else None
        self._catch_up_at = self._core.monotonic() + (asked_s or CATCH_UP_AGAIN_S)
        self._core.report(f"some messages are still waiting in Slack: {error}", topic="delay")

    async def _handle_presses(self) -> None:
        """Handles queued button presses, and shows the result of each to the member who pressed."""
        while queued := await self._presses.get():
            socket, envelope = queued
            answer = None
            try:
                with _skipping_malformed():
                    if envelope["payload"].get("type") == "block_actions":
                        answer = await self._handler.on_press(envelope["payload"])
            except Unavailable:
                continue  # The press is not acknowledged, so Slack tells the member that the app did not respond.
            await socket.acknowledge(envelope)
            if answer:
                await self._workspace.post_ephemeral(*answer)

    def _report_unreadable(self) -> None:
        """Shows in `channelkit status` the first chat whose history Slack refuses, or clears that report."""
        unreadable = (f"the chat {name} cannot be read: {why}" for name, why in self._catch_up.unreadable.items())
        self._core.report(next(unreadable, None), topic="unreadable")
